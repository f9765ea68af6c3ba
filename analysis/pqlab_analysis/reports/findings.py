"""The findings: sentences that state what the simultaneous intervals support.

Every sentence reads `Analysis.get_simultaneous_estimate`, so that the probability of any false
claim in a report is at most 5%. `Analysis.family_size` must count each estimate that is read.
An unresolved estimate is never quoted, though a bound of it may be.
"""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from math import isnan
from statistics import median

import numpy as np

from ..baseline import ComparisonGrid
from ..formatting import (
    UNKNOWN_LABEL,
    WINDOW_GAIN_NOTE,
    format_difference,
    format_ms,
    format_signed_number,
)
from ..schema import METRICS, format_coordinates
from ..statistics.analysis import Analysis, as_analysis
from ..statistics.estimate import Estimate, Interval
from ..statistics.extremes import (
    compute_extreme_bounds,
    compute_median_interval,
    find_maximum_candidates,
    partition_intervals_into_tiers,
)
from ..statistics.window_gain import has_window_gain
from ..study import Study
from .overview import build_overview
from .overview_text import describe_overview
from .ranges import format_extremes
from .warnings import describe_warnings
from .worst_case import filter_cells_with_metric

_MIN_RANKED_VARIANTS = 4
_MIN_CELLS_FOR_MEDIAN = 9
_MAX_FINDINGS = 12
_MAX_LISTED_CELLS = 3
_MIN_EXTREME_BOUND_RATIO = 1.1
_ALL_UNKNOWN_MESSAGE = "unknown, since too many connections failed."
_SOME_UNKNOWN_MESSAGE = "too many connections failed to know it"
_UNRESOLVED_MESSAGE = "not resolved"
_GAP_MESSAGE = "it lies beside a retransmission gap"
_NOT_RECORDED_MESSAGE = "not recorded with an external program"


def describe_findings(study: Study | Analysis) -> list[str]:
    """Plain text, a paragraph each."""
    analysis = as_analysis(study)
    overview = build_overview(analysis)
    paragraphs = [
        describe_ranking(analysis),
        *(
            f"{title}. {' '.join(sentences)}"
            for title, sentences in describe_comparisons(analysis).items()
        ),
        " ".join(describe_overview(overview)) if overview else "",
        *describe_warnings(analysis),
        *describe_omissions(analysis),
    ]
    return list(filter(None, paragraphs))


def describe_comparisons(analysis: Analysis) -> dict[str, list[str]]:
    """Sentences by heading, for each group of cells that is compared with the baseline."""
    grid = analysis.grid
    if not grid.treatment_cells:
        return _describe_absolute_times(analysis)
    return {
        f"{treatment_label} against {grid.baseline_label}": [
            *_describe_time_differences(analysis, cells),
            *_describe_window_gain(analysis, cells),
            *_describe_costs(analysis, cells),
        ]
        for treatment_label, cells in list(_group_treatments(grid).items())[:_MAX_FINDINGS]
    }


def describe_omissions(analysis: Analysis) -> list[str]:
    grid = analysis.grid
    finding_labels = _group_treatments(grid) or grid.get_levels("variant", grid.all_cells)
    noun = "comparisons" if grid.treatment_cells else "variants"
    omitted_count = len(finding_labels) - _MAX_FINDINGS
    return [f"{omitted_count:,} further {noun} are in the CSV file."] if omitted_count > 0 else []


def describe_ranking(analysis: Analysis) -> str:
    """Variants in order of cost, over the conditions that all share; empty if none is known."""
    grid, metric = analysis.grid, analysis.get_primary_metric()
    if list(grid.baseline) != ["variant"] or grid.expanded_keys or analysis.study.weights:
        return ""
    cells = grid.sort_cells_by_variant(
        filter_cells_with_metric(analysis, grid.treatment_cells, metric)
    )
    increases: dict[str, dict[int | None, Interval]] = defaultdict(dict)
    unresolved_variants = set()
    for cell in cells:
        estimate, variant = analysis.get_simultaneous_estimate(cell, metric), grid.get_variant(cell)
        if estimate.resolved:
            increases[variant][grid.baseline_cells[cell]] = estimate.get_interval("increase")
        elif not isnan(estimate.increase_pct):
            unresolved_variants.add(variant)
    if not _MIN_RANKED_VARIANTS <= len(increases) <= _MAX_FINDINGS:
        return ""
    if not (shared_baselines := set.intersection(*map(set, increases.values()))):
        return ""
    median_increases = [
        compute_median_interval([increase_by_baseline[baseline] for baseline in shared_baselines])
        for increase_by_baseline in increases.values()
    ]
    if len(tiers := partition_intervals_into_tiers(median_increases)) == 1:
        return ""
    labels = [
        f"{variant} {format_signed_number(increase.value, '%')}"
        for variant, increase in zip(increases, median_increases, strict=True)
    ]
    ranking_entries = [" ≈ ".join(labels[index] for index in tier) for tier in tiers]
    # A variant that mostly fails has the highest cost, and must not be omitted.
    ranking_entries += [
        f"{variant} {_UNRESOLVED_MESSAGE if variant in unresolved_variants else UNKNOWN_LABEL}"
        for variant in grid.get_levels("variant", cells)
        if variant not in increases
    ]
    statistic = "Typical increase" if len(shared_baselines) > 1 else "Increase"
    has_ties = len(tiers) < len(labels)
    has_gain = any(
        has_window_gain(analysis, cell, metric)
        for cell in cells
        if grid.baseline_cells[cell] in shared_baselines
    )
    return (
        f"{statistic} in the median {METRICS[metric].title} over {grid.baseline_label},"
        f" least first: {', '.join(ranking_entries)}."
        + (" Variants joined by ≈ are not ranked against each other." if has_ties else "")
        + (f" In some cells the transfer is {WINDOW_GAIN_NOTE}." if has_gain else "")
    )


def _group_treatments(grid: ComparisonGrid) -> dict[str, list[int]]:
    """The treatment cells by label, in the finest grouping that has few enough groups."""
    groups: dict[str, list[int]] = {}
    for merged_keys, axes in (
        ([], grid.baseline_axes),
        (grid.expanded_keys, grid.baseline_axes),
        (grid.expanded_keys, []),
    ):
        groups = defaultdict(list)
        for cell in grid.sort_cells_by_variant(grid.treatment_cells):
            treatment_label = grid.format_variant(grid.get_variant(cell), merged_keys)
            if axes:
                treatment_label += f", {format_coordinates(grid.get_coordinates(cell, axes))}"
            groups[treatment_label].append(cell)
        if len(groups) <= (_MAX_FINDINGS if merged_keys else _MAX_FINDINGS // 2):
            break
    return groups


def _describe_time_differences(analysis: Analysis, cells: Sequence[int]) -> Iterator[str]:
    grid = analysis.grid
    # The handshake ends before the response starts, so the smallest size represents all sizes.
    other_dimensions = ["variant", *grid.find_varying_axes(cells, ["size_bytes"])]
    min_size_cells = [
        group[0] for group in grid.group_cells(sorted(cells), other_dimensions).values()
    ]
    for metric in analysis.handshake_metrics:
        difference = _describe_difference(analysis, min_size_cells, metric)
        yield f"Added to the median {METRICS[metric].title}: {difference}"

    max_size_bytes = grid.get_levels("size_bytes", cells)[-1]
    max_size_cells = [
        cell for cell in cells if grid.get_value(cell, "size_bytes") == max_size_bytes
    ]
    metric = analysis.get_primary_metric(max_size_cells)
    title = METRICS[metric].title
    if metric == "ttlb":
        if "size_bytes" in grid.varying_axes:
            title += f" of a {format_coordinates({'size_bytes': max_size_bytes})}"
        difference = _describe_difference(analysis, max_size_cells, metric)
        yield f"Added to the median {title}: {difference}"
    stochastic_cells = list(filter(grid.is_stochastic, max_size_cells))
    p90_estimates = (
        analysis.get_simultaneous_estimate(cell, metric, 90) for cell in stochastic_cells
    )
    if any(estimate.has_difference_interval for estimate in p90_estimates):
        difference = _describe_difference(analysis, stochastic_cells, metric, 90)
        yield f"Added to the p90 {title}, under loss or jitter: {difference}"


def _describe_difference(
    analysis: Analysis, cells: Sequence[int], metric: str, percentile: int = 50
) -> str:
    """One metric's difference in one cell, or its range over several."""
    if not (recorded_cells := filter_cells_with_metric(analysis, cells, metric)):
        return f"{_NOT_RECORDED_MESSAGE}."
    estimates = {
        cell: analysis.get_simultaneous_estimate(cell, metric, percentile)
        for cell in recorded_cells
    }
    known_cells = [cell for cell in estimates if not isnan(estimates[cell].increase_pct)]
    if not known_cells:
        return _ALL_UNKNOWN_MESSAGE
    resolved_estimates = [estimates[cell] for cell in known_cells if estimates[cell].resolved]
    unresolved_estimates = [estimates[cell] for cell in known_cells if not estimates[cell].resolved]
    unresolved_clause = _UNRESOLVED_MESSAGE + _describe_unresolved_bound(unresolved_estimates)
    gap_count = sum(
        any(
            analysis.get_estimate(item, metric, percentile).beside_gap
            for item in (cell, *analysis.grid.get_baselines([cell]))
        )
        for cell in known_cells
    )
    # The table shows per-cell intervals, so the sentence says why it is the more cautious.
    is_stricter_than_table = any(
        analysis.get_estimate(cell, metric, percentile).is_significant != estimate.is_significant
        for cell, estimate in estimates.items()
        if estimate.resolved
    )
    correction_clause = (
        f", allowing for {analysis.family_size:,} comparisons" if is_stricter_than_table else ""
    )
    if len(cells) == 1:
        text = unresolved_clause
        if resolved_estimates:
            text = _describe_single_difference(resolved_estimates[0]) + correction_clause
        return text + (f"; {_GAP_MESSAGE}." if gap_count else ".")

    unbounded_count = sum(not estimate.has_difference_interval for estimate in resolved_estimates)
    significant_count = sum(estimate.is_significant for estimate in resolved_estimates)
    counts_by_clause = {
        f"it cannot be told from zero{correction_clause}": len(resolved_estimates)
        - significant_count
        - unbounded_count,
        f"there are too few samples to tell{correction_clause}": unbounded_count,
        f"it is {unresolved_clause}": len(unresolved_estimates) if resolved_estimates else 0,
        _GAP_MESSAGE: gap_count,
        _SOME_UNKNOWN_MESSAGE: len(recorded_cells) - len(known_cells),
        f"it is {_NOT_RECORDED_MESSAGE}": len(cells) - len(recorded_cells),
    }
    text = _describe_extremes(resolved_estimates) if resolved_estimates else unresolved_clause
    text += _describe_max_increase(analysis.grid, estimates)
    return " ".join([f"{text}.", *_describe_cell_counts(counts_by_clause, len(cells))])


def _describe_extremes(estimates: list[Estimate]) -> str:
    added_text, increase_text = (
        format_extremes(
            [estimate.get_interval(quantity) for estimate in estimates],
            partial(format_signed_number, unit=unit),
        )
        for quantity, unit in (("added", " ms"), ("increase", "%"))
    )
    if len(estimates) >= _MIN_CELLS_FOR_MEDIAN and "worst" in increase_text:
        median_increase_pct = median(estimate.increase_pct for estimate in estimates)
        increase_text += f", typically {format_signed_number(median_increase_pct, '%')}"
    return f"{added_text} ({increase_text})"


def _describe_unresolved_bound(estimates: list[Estimate]) -> str:
    """An unresolved difference may still be certainly large, which must not go unreported."""
    low_ms = max((item.added_ci_low for item in estimates if item.added_ci_low > 0), default=0)
    scope = " in one cell" if len(estimates) > 1 else ""
    return f", but at least {format_signed_number(low_ms, ' ms')}{scope}" if low_ms else ""


def _describe_cell_counts(counts_by_clause: dict[str, int], cell_count: int) -> list[str]:
    """`counts_by_clause` maps a clause to the number of cells to which it applies."""
    return [
        f"In {matching_count:,} of {cell_count:,} cells {clause}."
        for clause, matching_count in counts_by_clause.items()
        if matching_count
    ]


def _describe_single_difference(estimate: Estimate) -> str:
    baseline_ms = estimate.value_ms - estimate.added_ms
    text = format_difference(estimate)
    if estimate.value_resolved:
        text += f", from {format_ms(baseline_ms)} to {format_ms(estimate.value_ms)} ms"
    if not estimate.has_difference_interval:
        return f"{text}, with too few samples to tell it from zero"
    return text if estimate.is_significant else f"{text}, which cannot be told from zero"


def _describe_max_increase(grid: ComparisonGrid, estimates: dict[int, Estimate]) -> str:
    """Names the cells that may have the largest increase, if they are few and it is positive."""
    cells = list(estimates)
    increases = [estimate.get_interval("increase") for estimate in estimates.values()]
    min_bound, max_bound = compute_extreme_bounds(increases)
    candidates = [cells[index] for index in find_maximum_candidates(increases)]
    if (
        max_bound <= max(0, _MIN_EXTREME_BOUND_RATIO * min_bound)
        or len(candidates) > _MAX_LISTED_CELLS
    ):
        return ""
    dimensions = ["variant"] if len(grid.get_levels("variant", cells)) > 1 else []
    dimensions += grid.find_varying_axes(cells)
    labels = [format_coordinates(grid.get_coordinates(cell, dimensions)) for cell in candidates]
    return f"; the largest percentage is for {', or for '.join(labels)}"


def _describe_window_gain(analysis: Analysis, cells: Sequence[int]) -> Iterator[str]:
    if gain_count := sum(has_window_gain(analysis, cell, "ttlb") for cell in cells):
        scope = f"In {gain_count:,} of {len(cells):,} cells the" if len(cells) > 1 else "The"
        yield f"{scope} transfer is {WINDOW_GAIN_NOTE}."


def _describe_costs(analysis: Analysis, cells: Sequence[int]) -> Iterator[str]:
    """The added bytes and CPU time of a handshake: each variant's median over its cells."""
    grid, costs = analysis.grid, analysis.median_costs
    added_costs = costs.loc[list(cells)] - costs.loc[grid.get_baselines(cells)].to_numpy()
    median_added_costs = added_costs.groupby(
        np.array([grid.get_variant(cell) for cell in cells])
    ).median()

    def format_byte_count(value: float) -> str:
        return f"{value:+,.0f}".replace("-", "−") if round(value) else "0"

    def format_values(values: list[float], formatter: Callable[[float], str], unit: str) -> str:
        low_text, high_text = (formatter(extreme(values)) + unit for extreme in (min, max))
        return high_text if low_text == high_text else f"{high_text} at most, {low_text} at least,"

    cpu_label = "Added CPU time" if "run" in grid.axes else "Added CPU time on this host"
    for label, column_suffix, formatter, unit in (
        ("Added bytes in each handshake", "handshake_bytes", format_byte_count, ""),
        (cpu_label, "cpu_ms", format_signed_number, " ms"),
    ):
        clauses = [
            f"{format_values(values, formatter, unit)} by the {side}"
            for side in ("client", "server")
            if (values := median_added_costs[f"{side}_{column_suffix}"].dropna().tolist())
        ]
        if clauses:
            yield f"{label}: {', '.join(clauses)}."


def _describe_absolute_times(analysis: Analysis) -> dict[str, list[str]]:
    grid = analysis.grid
    metrics = analysis.handshake_metrics + ["ttlb"] * analysis.has_request()

    def describe_metric(cells: list[int], metric: str) -> str:
        label = f"Median {METRICS[metric].title}"
        if not filter_cells_with_metric(analysis, cells, metric):
            return f"{label}: {_NOT_RECORDED_MESSAGE}."
        estimates = [analysis.get_simultaneous_estimate(cell, metric) for cell in cells]
        if not (known_count := sum(not isnan(estimate.value_ms) for estimate in estimates)):
            return f"{label}: {_ALL_UNKNOWN_MESSAGE}"
        intervals = [item.get_interval("time") for item in estimates if item.value_resolved]
        text = _UNRESOLVED_MESSAGE
        if intervals:
            text = format_extremes(intervals, lambda time_ms: f"{format_ms(time_ms)} ms")
        counts_by_clause = {
            f"it is {_UNRESOLVED_MESSAGE}": known_count - len(intervals) if intervals else 0,
            _GAP_MESSAGE: sum(estimate.beside_gap for estimate in estimates),
            _SOME_UNKNOWN_MESSAGE: len(cells) - known_count,
        }
        return " ".join([f"{label}: {text}.", *_describe_cell_counts(counts_by_clause, len(cells))])

    groups = grid.group_cells(grid.sort_cells_by_variant(grid.all_cells), ["variant"])
    return {
        f"{variant}, with no baseline to compare": [
            describe_metric(cells, metric) for metric in metrics
        ]
        for (variant,), cells in list(groups.items())[:_MAX_FINDINGS]
    }
