"""The overview's figure: a point for each cell, on one scale of added time.

The page draws it as inline SVG with relative positions, so that it is legible at any width.
"""

from dataclasses import dataclass
from math import isnan
from typing import NamedTuple

from matplotlib.ticker import MaxNLocator

from ..charts.scales import make_tick_formatter
from ..charts.style import COLOURS
from ..formatting import UNRESOLVED_MARK, format_difference
from ..schema import format_coordinates
from ..statistics.estimate import Estimate
from ..statistics.window_gain import has_window_gain
from .overview import Overview
from .overview_text import TIME_TITLES
from .worst_case import format_conditions

_MAX_COLOURS = 6
_MARGIN_PCT = 7
"""Of a panel's width, on each side, for the tick labels and the points at the limits."""


class Point(NamedTuple):
    x_pct: float
    y_pct: float
    colour: str
    is_unresolved: bool
    has_window_gain: bool


@dataclass(frozen=True)
class OverviewChart:
    panel_titles: list[str]
    tick_labels: dict[float, str]
    """By position, in per cent of a panel's width."""
    colours: dict[str, str]
    """By the level that they stand for."""
    panels_by_label: dict[str, list[dict[Point, str]]]
    """For each row and panel, the description of each point. Coinciding points are merged."""

    @property
    def points(self) -> list[Point]:
        return [*panel for panels in self.panels_by_label.values() for panel in panels]


def build_overview_chart(overview: Overview) -> OverviewChart | None:
    """None if no difference is known."""
    analysis, rows, axes = (
        overview.analysis,
        overview.displayed_rows,
        overview.options.condition_axes,
    )
    grid = analysis.grid
    added_times_ms = [
        estimate.added_ms
        for row in rows
        for estimates in row.medians.values()
        for estimate in estimates.values()
        if not isnan(estimate.added_ms)
    ]
    if not added_times_ms:
        return None
    low_ms, high_ms = min(0, *added_times_ms), max(0, *added_times_ms)
    high_ms = high_ms if high_ms > low_ms else 1

    def get_position(time_ms: float) -> float:
        fraction = (time_ms - low_ms) / (high_ms - low_ms)
        return round(2 * (_MARGIN_PCT + fraction * (100 - 2 * _MARGIN_PCT))) / 2

    cells = [*row.cells for row in rows]
    colour_axes = [name for name in axes if len(grid.get_levels(name, cells)) <= _MAX_COLOURS][:1]
    levels = [grid.get_levels(name, cells) for name in colour_axes] or [[None]]
    level_indices = {level: index for index, level in enumerate(levels[0])}

    def build_panel(metric: str, estimates: dict[int, Estimate]) -> dict[Point, str]:
        points: dict[Point, str] = {}
        for cell, estimate in estimates.items():
            if isnan(estimate.added_ms):
                continue
            index = level_indices[grid.get_value(cell, colour_axes[0]) if colour_axes else None]
            point = Point(
                get_position(estimate.added_ms),
                round(15 + 70 * (index + 0.5) / len(level_indices)),
                COLOURS[index],
                not estimate.resolved,
                has_window_gain(analysis, cell, metric),
            )
            if point not in points:
                amount = format_difference(estimate) + UNRESOLVED_MARK * point.is_unresolved
                points[point] = f"{format_conditions(grid, cell, axes)} {amount}".strip()
        return points

    ticks_ms = MaxNLocator(3, steps=[1, 2, 2.5, 5, 10], min_n_ticks=2).tick_values(low_ms, high_ms)
    format_tick = make_tick_formatter()
    return OverviewChart(
        [TIME_TITLES[metric] for metric in overview.metrics],
        {get_position(tick): format_tick(tick) for tick in ticks_ms if low_ms <= tick <= high_ms},
        {
            format_coordinates({name: level}): COLOURS[index]
            for name in colour_axes
            for level, index in level_indices.items()
        },
        {row.label: [build_panel(*item) for item in row.medians.items()] for row in rows},
    )
