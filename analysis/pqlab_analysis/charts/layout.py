"""Assigns cells to a figure's panels, series and positions.

It needs no samples, so figure tables can be validated before a run.
"""

from collections import defaultdict
from dataclasses import dataclass
from typing import NamedTuple

from ..baseline import ComparisonGrid
from ..cells import Coordinates
from ..errors import AnalysisError, error_context
from ..schema import get_axis
from ..selection import resolve_pooled_axes, validate_pools
from ..specs import FigureSpec

_MAX_PANELS = _MAX_SERIES = 24


class LayoutPoint(NamedTuple):
    """One mark of a figure, or one curve of a CDF."""

    coordinates: Coordinates
    cells: list[int]
    """More than one if they are pooled."""


@dataclass(frozen=True)
class FigureLayout:
    spec: FigureSpec
    x: str
    y: str
    """`x` or `y` is empty if the figure's kind does not use it."""
    series: list[str]
    panels: list[str]
    pooled_axes: list[str]
    points: list[LayoutPoint]
    cells: list[int]


def compute_layout(spec: FigureSpec, grid: ComparisonGrid) -> FigureLayout:
    with error_context(f"figure {spec.name}"):
        layout = _assign_dimensions(spec, grid)
        _validate_layout(layout, grid)
    return layout


def _assign_dimensions(spec: FigureSpec, grid: ComparisonGrid) -> FigureLayout:
    def resolve_name(name: str) -> str:
        return name if name == "percentile" and spec.kind != "cdf" else grid.resolve_dimension(name)

    x, y = (resolve_name(name) if name else "" for name in (spec.x, spec.y))
    series, panels = (list(map(resolve_name, names)) for names in (spec.series, spec.panels))
    pooled_axes = resolve_pooled_axes(grid, spec)
    assigned_dimensions = [name for name in (x, y, *series, *panels, *pooled_axes) if name]
    if duplicate_names := [
        name for name in assigned_dimensions if assigned_dimensions.count(name) > 1
    ]:
        key = get_axis(duplicate_names[0]).key
        raise AnalysisError(f"{key} is used twice among x, y, series, panels and pool")
    cells = _select_cells(spec, grid)

    # Every other varying dimension becomes series or panels: nothing is pooled implicitly.
    assigned_variant_keys = [
        name
        for name in assigned_dimensions
        if name in grid.variant_keys and name not in grid.columns
    ]
    variant_labels = {
        name: grid.format_variant(name, assigned_variant_keys) for name in grid.variants
    }
    percentiles = [None] if spec.kind == "cdf" else sorted(spec.statistics, key=str)
    level_counts = {
        "variant": len({variant_labels[grid.get_variant(cell)] for cell in cells}),
        "percentile": len(percentiles),
    }
    unassigned_dimensions = [
        name
        for name, item_count in level_counts.items()
        if item_count > 1 and name not in assigned_dimensions
    ]
    unassigned_axes = grid.find_varying_axes(cells, assigned_dimensions)
    if spec.kind == "heatmap" or series:
        panels += unassigned_dimensions + unassigned_axes
    elif spec.kind == "cdf":
        series = unassigned_dimensions + unassigned_axes
    else:
        series, panels = unassigned_dimensions, panels + unassigned_axes

    dimensions = [name for name in (*panels, *series, y, x) if name]
    cells_by_point = defaultdict(list)
    for cell in cells:
        coordinates = grid.get_coordinates(cell, dimensions)
        coordinates["variant"] = variant_labels[grid.get_variant(cell)]
        for percentile in percentiles:
            cells_by_point[tuple((coordinates | {"percentile": percentile}).items())].append(cell)
    points = [
        LayoutPoint(dict(coordinate_items), point_cells)
        for coordinate_items, point_cells in cells_by_point.items()
    ]
    return FigureLayout(spec, x, y, series, panels, pooled_axes, points, cells)


def _select_cells(spec: FigureSpec, grid: ComparisonGrid) -> list[int]:
    cells = grid.select_cells(spec.select)
    if spec.shows_difference:
        # A cell without a baseline stays as a blank; a baseline has no difference to show.
        cells = [cell for cell in cells if not grid.is_baseline(cell)]
        if not set(cells) & set(grid.treatment_cells):
            raise AnalysisError('no selected cell has a baseline to differ from: try show = "time"')
    if not cells:
        raise AnalysisError("select matches no cell")
    return cells


def _validate_layout(layout: FigureLayout, grid: ComparisonGrid) -> None:
    def group_points(dimensions: list[str]) -> list[list[list[int]]]:
        groups = defaultdict(list)
        for point in layout.points:
            groups[tuple(point.coordinates[name] for name in dimensions)].append(point.cells)
        return list(groups.values())

    if layout.pooled_axes:
        for panel in group_points(layout.panels):
            validate_pools(grid, layout.pooled_axes, panel)
    for role, dimensions, max_count in (
        ("panels", layout.panels, _MAX_PANELS),
        ("series", layout.series, _MAX_SERIES),
    ):
        if (item_count := len(group_points(dimensions))) > max_count:
            keys = ", ".join(get_axis(name).key for name in dimensions)
            raise AnalysisError(
                f"{item_count} {role} exceed the limit of {max_count}:"
                f" select or pool some of {keys}"
            )
