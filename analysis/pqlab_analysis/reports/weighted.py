"""Ranks the options by the median time that they add over the user's `[weights]`."""

from dataclasses import dataclass, replace
from math import isnan

import numpy as np

from ..cells import CoordinateKey
from ..errors import AnalysisError
from ..formatting import format_list
from ..options import OptionGrid
from ..schema import format_coordinates, get_axis
from ..statistics.analysis import Analysis
from ..statistics.estimate import Interval
from ..statistics.extremes import partition_intervals_into_tiers
from ..statistics.window_gain import has_window_gain


@dataclass(frozen=True)
class WeightedCost:
    added_ms: Interval
    """A weighted sum of simultaneous bounds holds however the cells are correlated."""
    increase_pct: float
    is_resolved: bool
    """Whether the weighted 95% bounds of the cells are within the precision."""
    has_window_gain: bool
    rank: int = 0
    """From 1. Options whose order the intervals do not establish have the same rank."""


def rank_options(analysis: Analysis, options: OptionGrid) -> dict[str, WeightedCost]:
    """By label, least first, without the options that lack a median in some cell of the mix."""
    try:
        fractions = options.compute_condition_fractions()
    except AnalysisError:
        if analysis.study.partial:
            return {}
        raise
    costs = {
        label: cost
        for label, cells in options.cells_by_label.items()
        if (cost := _compute_cost(analysis, options, cells, fractions))
    }
    labels, ranked_costs = list(costs), dict[str, WeightedCost]()
    for tier in partition_intervals_into_tiers([cost.added_ms for cost in costs.values()]):
        rank = len(ranked_costs) + 1
        for index in sorted(tier, key=lambda index: costs[labels[index]].added_ms.value):
            ranked_costs[labels[index]] = replace(costs[labels[index]], rank=rank)
    return ranked_costs


def _compute_cost(
    analysis: Analysis, options: OptionGrid, cells: list[int], fractions: dict[CoordinateKey, float]
) -> WeightedCost | None:
    cells = [cell for cell in cells if options.get_condition(cell) in fractions]
    metrics = {cell: analysis.get_primary_metric([cell]) for cell in cells}
    estimates = [analysis.get_simultaneous_estimate(*item) for item in metrics.items()]
    if len(cells) < len(fractions) or any(isnan(estimate.added_ms) for estimate in estimates):
        return None
    weights = np.array([fractions[options.get_condition(cell)] for cell in cells])
    added_ms = Interval(*(weights @ [item.get_interval("added") for item in estimates]).tolist())
    baseline_ms = float(weights @ [item.value_ms - item.added_ms for item in estimates])
    _, low_ms, high_ms = weights @ [
        analysis.get_estimate(*item).get_interval("added") for item in metrics.items()
    ]
    max_margin_ms = baseline_ms * analysis.study.precision_pct / 100
    return WeightedCost(
        added_ms,
        100 * added_ms.value / baseline_ms,
        bool(added_ms.value - low_ms <= max_margin_ms >= high_ms - added_ms.value),
        any(has_window_gain(analysis, *item) for item in metrics.items()),
    )


def describe_mix(options: OptionGrid) -> str:
    """For example "4g (60%) and 3g (40%); equal weights for size"."""
    clauses = [
        format_list(
            f"{format_coordinates(level.coordinates)} ({100 * level.fraction:.3g}%)"
            for level in levels
        )
        for levels in options.weights.values()
    ]
    if keys := [get_axis(name).key for name in options.find_unweighted_axes()]:
        clauses.append(f"equal weights for {format_list(keys)}")
    return "; ".join(clauses)
