"""Bar charts: vertical for a numeric dimension, and horizontal for a categorical one."""

from functools import cached_property
from typing import Any, Literal

import numpy as np
from matplotlib.axes import Axes
from matplotlib.patches import Patch

from ..formatting import UNRESOLVED_MARK
from ..schema import DimensionValue, format_value, is_number
from ..statistics.ranks import FloatArray
from . import scales, style
from .data import PlotMark
from .plot import Plot

_MAX_NARROW_LABEL_LENGTH = 28
_VALUE_LABEL_LENGTH = 6
_LINE_HEIGHT_INCHES = 0.135


class BarPlot(Plot):
    unresolved_label = f"hollow or {UNRESOLVED_MARK}"

    def describe_encoding(self) -> str:
        if self.spec.intervals == "none":
            return ""
        return "Whiskers are 95% intervals." + self.describe_missing_values()

    @cached_property
    def x_levels(self) -> list[DimensionValue]:
        return self.get_levels(self.layout.x)

    @cached_property
    def is_horizontal(self) -> bool:
        return not all(map(is_number, self.x_levels))

    @property
    def value_axis(self) -> Literal["x", "y"]:
        return "x" if self.is_horizontal else "y"

    @property
    def _category_labels(self) -> list[str]:
        return [format_value(self.layout.x, level) for level in self.x_levels]

    @cached_property
    def _wrapped_labels(self) -> list[str]:
        return [style.wrap_text(label, 1.7) for label in self._category_labels]

    @property
    def _level_height_inches(self) -> float:
        return 0.08 + 0.11 * len(self.series)

    @cached_property
    def _level_boundaries(self) -> FloatArray:
        """A level takes one unit of its axis, or more if its label has several lines."""
        line_counts = [label.count("\n") + 1 for label in self._wrapped_labels]
        label_sizes = np.multiply(line_counts, _LINE_HEIGHT_INCHES / self._level_height_inches)
        return np.r_[0, np.cumsum(np.maximum(1, label_sizes * self.is_horizontal))] - 0.5

    def get_panel_size(self) -> tuple[float, bool]:
        if not self.is_horizontal:
            return super().get_panel_size()
        height_inches = 0.45 + float(np.ptp(self._level_boundaries)) * self._level_height_inches
        has_long_label = max(map(len, self._category_labels)) > _MAX_NARROW_LABEL_LENGTH
        return height_inches, len(self.panels) > 1 and has_long_label

    def draw_panel(self, axes: Axes, marks: list[PlotMark], width_inches: float) -> None:
        x_dimension, level_count, bar_width = (
            self.layout.x,
            len(self.x_levels),
            0.8 / len(self.series),
        )
        centres = (self._level_boundaries[:-1] + self._level_boundaries[1:]) / 2
        draw_bars = axes.barh if self.is_horizontal else axes.bar
        draw_whiskers = axes.hlines if self.is_horizontal else axes.vlines
        label_length = level_count * len(self.series) * _VALUE_LABEL_LENGTH
        has_label_space = label_length <= style.estimate_character_count(width_inches)
        for key, series_marks in self.group_marks(self.layout.series, marks).items():
            colour, _, pattern_index = self.series_styles[key]
            levels = [mark.coordinates[x_dimension] for mark in series_marks]
            positions = centres[[self.x_levels.index(level) for level in levels]]
            positions += (self.series.index(key) + 0.5) * bar_width - 0.4
            values, lower_bounds, upper_bounds = np.array([mark.values for mark in series_marks]).T
            colours = [colour] * len(series_marks)
            if x_dimension == "variant":
                colours = [self.get_variant_style(level)[0] for level in levels]
                colour = "#888888"
            hatch = style.HATCH_PATTERNS[pattern_index]
            options: dict[str, Any] = {"hatch": hatch, "edgecolor": "white", "lw": 0}
            bars = draw_bars(positions, values, bar_width * 0.92, color=colours, **options)
            for bar, bar_colour, mark in zip(bars, colours, series_marks, strict=True):
                if mark.is_unresolved:
                    bar.set(facecolor="white", edgecolor=bar_colour, linewidth=0.7)
            if self.spec.intervals == "none":
                upper_bounds = values
            else:
                draw_whiskers(positions, lower_bounds, upper_bounds, color="black", lw=0.7)
            self.legend_handles[key] = Patch(facecolor=colour, **options)
            label_positions = np.fmax(values, upper_bounds)
            for position, mark, label_position in zip(
                positions, series_marks, label_positions, strict=True
            ):
                value, text = mark.values[0], mark.symbols
                # Without a label, an unknown value would look like zero.
                if self.is_horizontal or has_label_space or np.isnan(value):
                    text = (
                        self.format_value_label(value) + UNRESOLVED_MARK * mark.is_unresolved + text
                    )
                if text:
                    label_position = value if mark.is_unresolved else label_position
                    self._label_bar(axes, position, text, label_position, not has_label_space)
        if self.is_horizontal:
            if max(map(len, self._category_labels)) > _MAX_NARROW_LABEL_LENGTH:
                width_inches = min(width_inches, 1.5)
            axes.set_yticks(centres, self._wrapped_labels)
            axes.tick_params(axis="y", length=0)
            axes.set(ylim=(self._level_boundaries[-1], -0.5), xmargin=0.25)
        else:
            scales.label_x_axis(axes, x_dimension, self.x_levels, width_inches)
            axes.set(xlim=(-0.55, level_count - 0.45), ymargin=0.1)
        self.label_value_axis(axes, width_inches)

    def apply_value_scale(self, panels: list[Axes]) -> None:
        """On a logarithmic scale, bars start at a power of ten well below the smallest value."""
        super().apply_value_scale(panels)
        if self.scale_name == "log" and not self.spec.value_limits:
            origin = 10 ** np.floor(np.log10(self.finite_values.min() / 2))
            for axes in panels:
                axis = axes.xaxis if self.is_horizontal else axes.yaxis
                high = axis.get_view_interval()[1]
                axes.set(**{f"{self.value_axis}lim": (origin, high * (high / origin) ** 0.1)})
                scales.configure_log_ticks(axis)

    def hide_y_labels(self, axes: Axes) -> None:
        super().hide_y_labels(axes)
        axes.tick_params(labelleft=not self.is_horizontal)

    def _label_bar(
        self, axes: Axes, position: float, text: str, label_position: float, is_rotated: bool
    ) -> None:
        origin = self.finite_values.min() if self.scale_name == "log" else 0
        label_position = np.fmax(label_position, origin)
        if limits := self.spec.value_limits:
            label_position = min(max(label_position, limits[0]), limits[1])
        options: dict[str, Any] = {"textcoords": "offset points", "fontsize": 6}
        # The label of an unresolved value lies on its whisker.
        if UNRESOLVED_MARK in text:
            options["bbox"] = {"facecolor": "white", "alpha": 0.8, "lw": 0, "pad": 0.3}
        if self.is_horizontal:
            axes.annotate(text, (label_position, position), (2, 0), va="center_baseline", **options)
        else:
            options |= {"ha": "center", "va": "bottom", "rotation": 90 if is_rotated else 0}
            axes.annotate(text, (position, label_position), (0, 1.5), **options)
