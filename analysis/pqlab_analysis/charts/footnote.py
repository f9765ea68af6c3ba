"""The footnote that states a figure's conditions, so that it can be read without its report."""

from ..baseline import ComparisonGrid
from ..cells import Coordinates
from ..formatting import format_experimental_notes
from ..schema import (
    DEFAULT_SOURCE_AXES,
    HANDSHAKE_METRICS,
    TIME_METRICS,
    format_coordinates,
    format_value,
    get_axis,
)
from ..statistics.analysis import Analysis
from .layout import FigureLayout

_REQUIRED_AXES = ("bandwidth_mbit", "rtt_ms", "loss_pct")
_AXES_OMITTED_IF_ZERO = ("network", "jitter_ms", "size_bytes", "request_bytes")
# Each key has no effect while the axis that it maps to is zero.
_ENABLING_AXES = {
    "loss_unit": "loss_pct",
    "loss_burst": "loss_pct",
    "jitter_distribution": "jitter_ms",
}


def format_footnote(analysis: Analysis, layout: FigureLayout) -> str:
    grid, cells = analysis.grid, layout.cells
    variants = {point.coordinates["variant"] for point in layout.points}
    variant_clause = str(variants.pop()) if len(variants) == 1 else ""
    if layout.spec.shows_difference:
        variant_clause = (
            f"{variant_clause + ' against' if variant_clause else 'Against'} {grid.baseline_label}"
        )
        cells = cells + grid.get_baselines(cells)
    clauses = [variant_clause, format_coordinates(_get_constant_axes(grid, layout))]
    for name in layout.pooled_axes:
        levels = (format_value(name, level) for level in grid.get_levels(name, layout.cells))
        clauses.append(f"pooled {get_axis(name).key.replace('rtt', 'RTT')}: {', '.join(levels)}")
    if not all(analysis.is_metric_recorded(cell, layout.spec.metric) for cell in cells):
        is_time = layout.spec.metric in TIME_METRICS
        clauses.append("not recorded " + ("with an external program" if is_time else "where blank"))
    if experimental_notes := analysis.get_experimental_code(cells):
        clauses.append(f"experimental code: {format_experimental_notes(experimental_notes)}")
    return "; ".join(filter(None, clauses))


def _get_constant_axes(grid: ComparisonGrid, layout: FigureLayout) -> Coordinates:
    """The axes that have one value in the figure, without defaults and those of no effect."""
    levels_by_axis = {name: grid.get_levels(name, layout.cells) for name in grid.axes}
    plotted_dimensions = (layout.x, layout.y, *layout.series, *layout.panels, *layout.pooled_axes)

    def is_axis_relevant(name: str) -> bool:
        if name == "size_bytes" and layout.spec.metric in HANDSHAKE_METRICS:
            return False
        if name in _ENABLING_AXES and levels_by_axis.get(_ENABLING_AXES[name]) == [0]:
            return False
        if name in _AXES_OMITTED_IF_ZERO:
            return any(levels_by_axis[name])
        if name in _REQUIRED_AXES or name in grid.varying_axes:
            return True
        if name in DEFAULT_SOURCE_AXES:
            return levels_by_axis[name] != levels_by_axis[DEFAULT_SOURCE_AXES[name]]
        if name == "jitter_distribution" and len(levels_by_axis["jitter_ms"]) == 1:
            return True
        return levels_by_axis[name] != [get_axis(name).default]

    return {
        name: values[0]
        for name, values in levels_by_axis.items()
        if len(values) == 1 and name not in plotted_dimensions and is_axis_relevant(name)
    }
