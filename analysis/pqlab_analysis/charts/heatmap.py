"""Heatmaps: a value across two dimensions, with one colour scale for all panels."""

from functools import cached_property

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import PolyCollection
from matplotlib.colorizer import Colorizer
from matplotlib.colors import LogNorm, Normalize, SymLogNorm
from matplotlib.figure import Figure

from . import scales, style
from .data import PlotMark
from .plot import Plot

_MAX_LABELLED_ROWS = 12
_VALUE_LABEL_LENGTH = 5
_HOLE_CORNERS = 0.4 * np.array([(-1, -1), (1, -1), (1, 1), (-1, 1)])


class HeatmapPlot(Plot):
    margin_inches = 0.95

    def describe_encoding(self) -> str:
        bracket_note = (
            " A number in brackets is not significant." if self.spec.shows_difference else ""
        )
        return "Grey is unknown or not measured." + bracket_note

    @cached_property
    def _colour_limits(self) -> tuple[float, float]:
        """Unresolved values do not widen the scale, unless no value is resolved."""
        if self.spec.value_limits:
            return self.spec.value_limits[0], self.spec.value_limits[1]
        values = np.array([mark.values[0] for mark in self.marks if not mark.is_unresolved])
        values = values[np.isfinite(values)] if np.isfinite(values).any() else self.finite_values
        if not len(values) or (self.spec.shows_difference and self.scale_name != "log"):
            return values.min(initial=0), values.max(initial=0)
        return values.min(), values.max()

    @cached_property
    def _colorizer(self) -> Colorizer:
        """For differences, white is zero, red slower and blue faster."""
        low, high = self._colour_limits
        colour_map = "viridis"
        if self.spec.shows_difference and self.scale_name == "log":
            colour_map = "Reds"
        elif self.spec.shows_difference:
            colour_map, high = "RdBu_r", max(abs(low), abs(high), 1e-9)
            low = -high
        if self.scale_name == "symlog":
            threshold = scales.compute_linear_threshold(self.finite_values)
            return Colorizer(colour_map, SymLogNorm(threshold, vmin=low, vmax=high))
        norm_type = LogNorm if self.scale_name == "log" else Normalize
        return Colorizer(colour_map, norm_type(low, high))

    def draw_panel(self, axes: Axes, marks: list[PlotMark], width_inches: float) -> None:
        x_dimension, y_dimension = self.layout.x, self.layout.y
        x_levels, y_levels = self.get_levels(x_dimension), self.get_levels(y_dimension)
        matrix = np.full((len(y_levels), len(x_levels)), np.nan)
        mark_by_tile = {
            (
                x_levels.index(mark.coordinates[x_dimension]),
                y_levels.index(mark.coordinates[y_dimension]),
            ): mark
            for mark in marks
        }
        for (column, row), mark in mark_by_tile.items():
            matrix[row, column] = mark.values[0]
        axes.set_facecolor("#d9d9d9")
        tile_boundaries = (np.arange(len(levels) + 1) - 0.5 for levels in (x_levels, y_levels))
        axes.pcolormesh(*tile_boundaries, matrix, colorizer=self._colorizer)
        holes = [tile + _HOLE_CORNERS for tile, mark in mark_by_tile.items() if mark.is_unresolved]
        axes.add_collection(
            PolyCollection(holes, facecolors="white", edgecolors=style.GREY, lw=0.3)
        )
        max_columns = style.estimate_character_count(width_inches) // _VALUE_LABEL_LENGTH
        has_label_space = len(x_levels) <= max_columns and len(y_levels) <= _MAX_LABELLED_ROWS
        symbols = []
        for (column, row), mark in mark_by_tile.items():
            if has_label_space and np.isfinite(mark.values[0]):
                self._label_tile(axes, column, row, mark)
            elif mark.symbols:
                symbols.append((mark.symbols, self._select_label_colour(mark), column, row))
        style.draw_symbols(axes, symbols, offset_points=(-1.5, -2))
        scales.label_x_axis(axes, x_dimension, x_levels, width_inches)
        title, labels = scales.format_axis_labels(y_dimension, y_levels)
        stride = -(-len(y_levels) // _MAX_LABELLED_ROWS)
        axes.set_yticks(range(0, len(y_levels), stride), labels[::stride])
        axes.set_ylabel(title)

    def _select_label_colour(self, mark: PlotMark) -> str:
        tile_colour = tuple(self._colorizer.to_rgba(mark.values[0]))
        return style.select_text_colour("white" if mark.is_unresolved else tile_colour)

    def _label_tile(self, axes: Axes, column: int, row: int, mark: PlotMark) -> None:
        value, low, high = mark.values
        text = self.format_value_label(value)
        if self.spec.shows_difference and not (low > 0 or high < 0):
            text = f"({text})"
        text, colour = text + mark.symbols, self._select_label_colour(mark)
        axes.text(
            column, row, text, ha="center", va="center", size=5.5, color=colour, in_layout=False
        )

    def add_legend(self, figure: Figure, panels: list[Axes]) -> None:
        mesh, (low, high) = panels[0].collections[0], self._colour_limits
        colorbar = figure.colorbar(mesh, ax=panels, label=self.value_title, aspect=30, pad=0.02)
        colorbar.formatter = scales.make_tick_formatter()
        if self.spec.shows_difference and low < high:
            colorbar.ax.set_ylim(low, high)
        if self.scale_name != "linear":
            scales.configure_log_ticks(colorbar.ax.yaxis)

    def apply_value_scale(self, panels: list[Axes]) -> None:
        """All panels already use one colorizer."""
