"""Finds the cell in which an option adds the most to a median time."""

from collections.abc import Sequence
from dataclasses import dataclass
from math import inf, isnan

from ..baseline import ComparisonGrid
from ..formatting import format_count
from ..schema import HANDSHAKE_METRICS, format_coordinates
from ..statistics.analysis import Analysis
from ..statistics.estimate import Estimate
from ..statistics.extremes import compute_extreme_bounds, find_maximum_candidates
from ..statistics.window_gain import has_window_gain

_TIE_FRACTION = 0.01
"""Added times within this fraction of the largest are equal for the purpose of naming a cell."""


@dataclass(frozen=True)
class WorstCase:
    """`status` says what is known of the largest added time among an option's cells.

    - "measured": it is that of `estimate`, the largest of the resolved cells.
    - "bounded": an unresolved cell adds at least `low_ms`, which no resolved cell does.
    - "unresolved": no cell is resolved.
    - "failed": most connections of a cell failed or timed out.
    """

    status: str
    estimate: Estimate
    location: str
    """The conditions of the cell; empty if they do not vary."""
    low_ms: float
    high_ms: float
    """With `low_ms`, the simultaneous bounds of the largest added time in any of the cells."""
    unresolved_count: int
    is_provisional: bool
    """Whether an unresolved cell may be worse."""
    has_window_gain: bool

    @property
    def sort_key(self) -> float:
        keys = {"failed": inf, "bounded": self.low_ms, "measured": self.estimate.added_ms}
        return keys.get(self.status, -inf)


def filter_cells_with_metric(analysis: Analysis, cells: Sequence[int], metric: str) -> list[int]:
    """The cells in which, and in whose baseline, `metric` is recorded."""
    return [
        cell
        for cell in cells
        if all(
            analysis.is_metric_recorded(cell_index, metric)
            for cell_index in (cell, *analysis.grid.get_baselines([cell]))
        )
    ]


def estimate_medians(analysis: Analysis, cells: Sequence[int], metric: str) -> dict[int, Estimate]:
    """By cell, without those in which `metric` is not recorded or only repeats the handshake."""
    return {
        cell: analysis.get_simultaneous_estimate(cell, metric)
        for cell in filter_cells_with_metric(analysis, cells, metric)
        if metric in HANDSHAKE_METRICS or analysis.has_request([cell])
    }


def find_worst_case(
    analysis: Analysis, estimates: dict[int, Estimate], metric: str, condition_axes: Sequence[str]
) -> WorstCase:
    """`estimates` is the result of `estimate_medians`, and is not empty."""
    intervals = {cell: estimate.get_interval("added") for cell, estimate in estimates.items()}
    _, low_ms = compute_extreme_bounds(list(intervals.values()))
    high_ms = max(inf if isnan(interval.high) else interval.high for interval in intervals.values())
    resolved_cells = [cell for cell, estimate in estimates.items() if estimate.resolved]
    max_added_ms = max((intervals[cell].value for cell in resolved_cells), default=-inf)
    tie_margin_ms = _TIE_FRACTION * abs(max_added_ms) if resolved_cells else 0
    min_tied_ms, max_tied_ms = max_added_ms - tie_margin_ms, max_added_ms + tie_margin_ms

    if candidates := [cell for cell, estimate in estimates.items() if isnan(estimate.value_ms)]:
        status = "failed"
    elif low_ms > max(0, max_tied_ms):
        status, candidates = (
            "bounded",
            [cell for cell in estimates if intervals[cell].low == low_ms],
        )
    elif resolved_cells:
        status = "measured"
        resolved_cells.sort(key=lambda cell: -intervals[cell].value)
        indices = set(find_maximum_candidates([intervals[cell] for cell in resolved_cells]))
        candidates = [
            cell
            for index, cell in enumerate(resolved_cells)
            if index in indices or intervals[cell].value >= min_tied_ms
        ]
    else:
        status, candidates = "unresolved", list(estimates)

    # The handshake ends before the response starts.
    axes = [
        name for name in condition_axes if name != "size_bytes" or metric not in HANDSHAKE_METRICS
    ]
    worst_cell = candidates[0]
    return WorstCase(
        status,
        estimates[worst_cell],
        "" if status == "unresolved" else _format_location(analysis.grid, candidates, axes),
        low_ms,
        high_ms,
        unresolved_count=len(estimates) - len(resolved_cells),
        is_provisional=any(
            not (estimate.resolved or estimate.added_ci_high <= max_tied_ms)
            for estimate in estimates.values()
        ),
        has_window_gain=status == "measured" and has_window_gain(analysis, worst_cell, metric),
    )


def format_conditions(grid: ComparisonGrid, cell: int, axes: Sequence[str]) -> str:
    return format_coordinates(grid.get_coordinates(cell, axes)).replace(" response", "")


def _format_location(grid: ComparisonGrid, candidates: list[int], axes: Sequence[str]) -> str:
    """The values that all `candidates` share, or else the first one and the number of others."""
    shared_axes = [name for name in axes if len(grid.get_levels(name, candidates)) == 1]
    if shared_axes or not axes:
        return format_conditions(grid, candidates[0], shared_axes)
    other_count = len(grid.group_cells(candidates, axes)) - 1
    return f"{format_conditions(grid, candidates[0], axes)} or {format_count(other_count, 'other')}"
