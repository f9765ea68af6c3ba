"""Selects the figures for an experiment that declares none."""

from collections import Counter
from dataclasses import dataclass, field, replace
from typing import Any, Self

from ..baseline import ComparisonGrid
from ..cells import select_evenly_spaced_items
from ..schema import (
    BODY_AXES,
    HANDSHAKE_METRICS,
    METRICS,
    DimensionValue,
    format_value,
    get_axis,
    is_number,
)
from ..specs import FigureSpec
from ..statistics.analysis import Analysis
from ..statistics.ranks import has_enough_samples

FIGURE_NAMES = [
    metric + suffix
    for metric in (*HANDSHAKE_METRICS, "ttlb")
    for suffix in ("", "-increase", "-heatmap", "-cdf")
]
_MAX_PANELS = {"lines": 8, "bars": 8, "cdf": 6, "heatmap": 4}
_MAX_VARIANTS = 12
_MAX_VARIANTS_WITH_DETAIL = 3
# Of two axes with a similar number of levels, readers expect the response size on the x axis.
_X_AXIS_WEIGHTS = {"size_bytes": 2.5}


def select_automatic_figures(analysis: Analysis) -> list[FigureSpec]:
    grid = analysis.grid
    if not grid.rows:
        return []
    all_cells = _CellSelection(grid, list(grid.all_cells))
    has_p90_interval = has_enough_samples(int(analysis.sample_counts.max()), 90)
    handshake_cells = all_cells.filter_body_size(0)

    def build_specs(selection: _CellSelection, metric: str, is_detailed: bool) -> list[FigureSpec]:
        specs = _build_trend_specs(selection, metric, has_p90_interval)
        return specs + _build_detail_specs(selection, metric) if is_detailed else specs

    has_request = analysis.has_request()
    specs = []
    if analysis.mutual_tls_variants:
        specs += build_specs(handshake_cells, "server_handshake", not has_request)
    if has_request:
        specs += build_specs(all_cells, "ttlb", True)
    return specs + build_specs(handshake_cells, "handshake", not has_request)


@dataclass(frozen=True)
class _CellSelection:
    """A subset of the cells, and the `select` table that matches it."""

    grid: ComparisonGrid
    cells: list[int]
    selector: dict[str, list[DimensionValue]] = field(default_factory=dict)
    captioned_dimensions: tuple[str, ...] = ()
    """The dimensions of `selector` whose filter the caption must state."""

    def get_levels(self, name: str) -> list[DimensionValue]:
        return self.grid.get_levels(name, self.cells)

    def count_groups(self, dimensions: list[str]) -> int:
        return len(self.grid.group_cells(self.cells, dimensions))

    def filter_levels(
        self, name: str, levels: list[DimensionValue], is_captioned: bool = True
    ) -> Self:
        return replace(
            self,
            cells=[cell for cell in self.cells if self.grid.get_value(cell, name) in levels],
            selector=self.selector | {name: levels},
            captioned_dimensions=self.captioned_dimensions + (name,) * is_captioned,
        )

    def filter_treatments(self) -> Self:
        return replace(self, cells=sorted(set(self.cells) & set(self.grid.treatment_cells)))

    def filter_body_size(self, level_index: int) -> Self:
        """Keeps the smallest (`level_index` 0) or the largest (-1) request and response."""
        selection = self
        other_dimensions = ["variant", *self.grid.find_varying_axes(self.cells, BODY_AXES)]
        for name in BODY_AXES:
            if name in self.grid.axes and name not in self.grid.baseline:
                levels = [selection.get_levels(name)[level_index]]
                group_count = selection.filter_levels(name, levels).count_groups(other_dimensions)
                has_omitted_network = group_count < selection.count_groups(other_dimensions)
                selection = selection.filter_levels(name, levels, is_captioned=has_omitted_network)
        return selection

    def find_numeric_dimensions(self) -> dict[str, int]:
        """The numeric dimensions that vary while all others are fixed, the best x axis first.

        Each maps to the maximum number of points of a line along it.
        """
        grid, point_counts = self.grid, {}
        varying_axes = grid.find_varying_axes(self.cells)
        for name in varying_axes + grid.expanded_keys:
            cells = [cell for cell in self.cells if is_number(grid.get_value(cell, name))]
            other_axes = [axis for axis in varying_axes if axis != name]
            line_lengths: Counter[object] = Counter()
            for (variant, *key), line_cells in grid.group_cells(
                cells, ["variant", *other_axes]
            ).items():
                line_lengths[grid.format_variant(variant, [name]), *key] += len(line_cells)
            if (max_length := max(line_lengths.values(), default=0)) > 1:
                point_counts[name] = max_length
        return dict(
            sorted(
                point_counts.items(), key=lambda item: -item[1] * _X_AXIS_WEIGHTS.get(item[0], 1)
            )
        )

    def downsample_levels(self, kind: str, plotted_dimensions: list[str]) -> Self:
        """Keeps evenly spaced levels of the other dimensions, within the limits of `kind`."""
        selection, grid, max_panels = self, self.grid, _MAX_PANELS[kind]
        labels = {
            variant: grid.format_variant(variant, plotted_dimensions)
            for variant in self.get_levels("variant")
        }
        distinct_labels = list(dict.fromkeys(labels.values()))
        # A heatmap has no series, so each variant needs its own panels.
        max_variants = max_panels if kind == "heatmap" else _MAX_VARIANTS
        selected_labels = select_evenly_spaced_items(distinct_labels, max_variants)
        if selected_labels != distinct_labels:
            variants = [variant for variant, label in labels.items() if label in selected_labels]
            selection = selection.filter_levels("variant", variants)
        if kind == "heatmap":
            max_panels //= len(selected_labels)
        while True:
            panel_axes = grid.find_varying_axes(selection.cells, plotted_dimensions)
            if selection.count_groups(panel_axes) <= max_panels:
                return selection
            # Network presets cannot be interpolated, so they are removed last.
            weights = {
                name: len(selection.get_levels(name)) / (1 + (name == "network"))
                for name in panel_axes
            }
            name = max(weights, key=weights.__getitem__)
            levels = selection.get_levels(name)
            selected_levels = select_evenly_spaced_items(levels, min(len(levels) - 1, max_panels))
            selection = selection.filter_levels(name, selected_levels)

    def format_caption(self) -> str:
        filters = [
            f"{get_axis(name).key} = " + ", ".join(format_value(name, level) for level in levels)
            for name, levels in self.selector.items()
            if name in self.captioned_dimensions
        ]
        return f"Only {'; '.join(filters)}. The table's CSV file has every cell." if filters else ""


def _build_trend_specs(
    selection: _CellSelection, metric: str, has_p90_interval: bool
) -> list[FigureSpec]:
    """The figures of the increase and of the time."""
    specs, title = [], METRICS[metric].title
    if len((treatment_selection := selection.filter_treatments()).cells) > 1:
        options = _select_trend_options(treatment_selection, "increase", has_p90_interval)
        specs.append(
            _build_spec(
                treatment_selection, metric, "-increase", title=f"Increase in {title}", **options
            )
        )
    options = _select_trend_options(selection, "time", has_p90_interval)
    return [*specs, _build_spec(selection, metric, "", title=title.capitalize(), **options)]


def _build_detail_specs(selection: _CellSelection, metric: str) -> list[FigureSpec]:
    """A heatmap if two numeric dimensions vary, and a CDF if a link is stochastic."""
    specs, title, treatment_selection = [], METRICS[metric].title, selection.filter_treatments()
    heatmap_selection = treatment_selection if treatment_selection.cells else selection
    dimensions = [
        name
        for name, point_count in heatmap_selection.find_numeric_dimensions().items()
        if point_count > 2
    ]
    if len(dimensions) > 1:
        prefix, quantity = (
            ("Increase in", "increase") if treatment_selection.cells else ("Map of", "time")
        )
        options = {"kind": "heatmap", "x": dimensions[0], "y": dimensions[1], "show": quantity}
        heatmap_title = f"{prefix} {title} across two axes"
        specs.append(
            _build_spec(heatmap_selection, metric, "-heatmap", title=heatmap_title, **options)
        )
    # Without loss or jitter, a CDF is one vertical line.
    if stochastic_cells := list(filter(selection.grid.is_stochastic, selection.cells)):
        max_size_selection = replace(selection, cells=stochastic_cells).filter_body_size(-1)
        specs.append(
            _build_spec(max_size_selection, metric, "-cdf", "cdf", title=f"Distribution of {title}")
        )
    return specs


def _select_trend_options(
    selection: _CellSelection, quantity: str, has_p90_interval: bool
) -> dict[str, Any]:
    """Lines along the best numeric dimension, or bars if there is none."""
    grid, point_counts = selection.grid, selection.find_numeric_dimensions()
    varying_axes = grid.find_varying_axes(selection.cells)
    is_within_variant_limit = len(selection.get_levels("variant")) <= _MAX_VARIANTS_WITH_DETAIL
    # The times of different networks do not fit one scale, but their increases do.
    if "network" in varying_axes and quantity != "time" and is_within_variant_limit:
        return {"kind": "bars", "x": "network", "show": quantity}
    is_stochastic = any(map(grid.is_stochastic, selection.cells))
    has_p90 = has_p90_interval and is_within_variant_limit and is_stochastic
    options = {"show": quantity, "percentiles": [50, 90] if has_p90 else [50]}
    x_dimension = next(iter(point_counts), None)
    if x_dimension and (
        point_counts[x_dimension] > 2 or selection.count_groups(varying_axes) > _MAX_PANELS["bars"]
    ):
        return {"kind": "lines", "x": x_dimension, **options}
    return {"kind": "bars", "x": "variant", **options}


def _build_spec(
    selection: _CellSelection, metric: str, suffix: str, kind: str, **options: Any
) -> FigureSpec:
    grid, plotted_dimensions = (
        selection.grid,
        [options[role] for role in ("x", "y") if role in options],
    )
    # If the baseline is one of two levels of an axis, both levels share a panel.
    varying_axes = grid.find_varying_axes(selection.cells, plotted_dimensions)
    baseline_axes = [name for name in varying_axes if name in grid.baseline]
    is_paired = len(baseline_axes) == 1 and len(selection.get_levels(baseline_axes[0])) == 2
    series_count = 2 * len(selection.get_levels("variant"))
    if is_paired and series_count <= _MAX_VARIANTS and kind != "heatmap":
        series = baseline_axes if "variant" in plotted_dimensions else ["variant", *baseline_axes]
        options |= {"series": series, "percentiles": 50}
        plotted_dimensions += baseline_axes

    selection = selection.downsample_levels(kind, plotted_dimensions)
    options |= {"select": selection.selector, "caption": selection.format_caption()}
    if kind == "cdf":
        # One selector cannot always describe the stochastic cells, so each gets its own.
        groups = grid.group_cells(selection.cells, grid.varying_axes).values()
        options["select"] = [
            selection.selector | grid.get_coordinates(group[0], grid.varying_axes)
            for group in groups
        ]
        options["panels"] = grid.find_varying_axes(selection.cells, plotted_dimensions)
    return FigureSpec.model_validate(
        {"name": metric + suffix, "metric": metric, "kind": kind} | options
    )
