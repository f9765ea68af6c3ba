"""The base class of all figure kinds: panels, styled series, a legend and a footnote."""

from abc import ABC, abstractmethod
from collections import defaultdict
from collections.abc import Sequence
from functools import cached_property
from typing import Literal, NamedTuple

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from ..baseline import ComparisonGrid
from ..cells import CoordinateKey
from ..formatting import (
    GAP_MARK,
    WINDOW_GAIN_MARK,
    WINDOW_GAIN_NOTE,
    format_count,
    format_ms,
    format_number,
)
from ..schema import METRICS, DimensionValue, format_coordinates, format_value
from ..statistics.ranks import FloatArray
from . import scales, style
from .data import PlotMark
from .layout import FigureLayout

MAX_BANDS = 6
"""With more series than this, bands cannot be distinguished."""
# An unresolved whisker may extend the scale by at most this multiple of the other values' range.
_MAX_WHISKER_EXTENSION = 1


class SeriesStyle(NamedTuple):
    colour: str
    marker: str
    pattern_index: int
    """An index into `style.DASH_PATTERNS` or `style.HATCH_PATTERNS`."""


class Plot(ABC):
    """Draws one figure. Every panel has all of the figure's levels, since panels share labels."""

    margin_inches = 0.6
    """The part of a panel's width that its labels take."""
    unresolved_label = "hollow"

    def __init__(self, layout: FigureLayout, marks: list[PlotMark], grid: ComparisonGrid) -> None:
        self.layout, self.spec, self.marks, self.grid = layout, layout.spec, marks, grid
        self.panels = self.group_marks(layout.panels, marks)
        self.series = list(self.group_marks(layout.series, marks))
        self.legend_handles: dict[CoordinateKey, Artist] = {}
        """By series. `draw_panel` fills it."""

    @abstractmethod
    def draw_panel(self, axes: Axes, marks: list[PlotMark], width_inches: float) -> None:
        """`width_inches` is the panel's width without its labels."""

    @abstractmethod
    def describe_encoding(self) -> str:
        """The caption's explanation of the marks."""

    @property
    def value_axis(self) -> Literal["x", "y"]:
        return "y"

    def get_panel_size(self) -> tuple[float, bool]:
        """A panel's height in inches, and whether it needs more than the default width."""
        panel_count = len(self.panels)
        return (1.95 if panel_count <= 3 else 1.5), panel_count == 1 and len(
            self.series
        ) > MAX_BANDS

    def draw_figure(self, footnote: str) -> Figure:
        figure, panels, column_count = style.create_panel_grid(
            len(self.panels), *self.get_panel_size()
        )
        panel_width_inches = figure.get_figwidth() / column_count
        title_width_inches = panel_width_inches - (0.3 if self.value_axis == "y" else 0.6)
        for index, (axes, (key, marks)) in enumerate(zip(panels, self.panels.items(), strict=True)):
            self.draw_panel(axes, marks, panel_width_inches - self.margin_inches)
            title = format_coordinates(dict(zip(self.layout.panels, key, strict=True)))
            axes.set_title(style.wrap_text(title, title_width_inches))
            if index % column_count:
                self.hide_y_labels(axes)
            if index + column_count < len(panels):
                axes.set_xlabel("")
        title_line_count = max(len(axes.get_title().splitlines()) for axes in panels)
        style.reserve_text_lines(figure, title_line_count * -(-len(panels) // column_count))
        self.add_legend(figure, panels)
        self.apply_value_scale(panels)
        if footnote:
            style.add_footnote(figure, footnote)
        return figure

    def hide_y_labels(self, axes: Axes) -> None:
        axes.set_ylabel("")

    def add_legend(self, figure: Figure, panels: list[Axes]) -> None:
        if dimensions := self.layout.series:
            labels = [
                format_coordinates(dict(zip(dimensions, key, strict=True))) for key in self.series
            ]
            style.add_legend(figure, [self.legend_handles[key] for key in self.series], labels)

    @cached_property
    def finite_values(self) -> FloatArray:
        """The values that the value axis shows, without their bounds."""
        values = np.concatenate([np.atleast_1d(mark.values[..., 0]) for mark in self.marks])
        finite_values: FloatArray = values[np.isfinite(values)]
        return finite_values

    def needs_log_scale(self) -> bool:
        """The meaning of `value_scale = "auto"`."""
        return False

    @cached_property
    def scale_name(self) -> Literal["linear", "log", "symlog"]:
        """A logarithmic scale is symmetric if it must show zero or a negative value."""
        requested_scale = self.spec.value_scale
        if requested_scale == "linear" or not len(self.finite_values):
            return "linear"
        is_positive = min([self.finite_values.min(), *(self.spec.value_limits or [])]) > 0
        if requested_scale == "log":
            return "log" if is_positive else "symlog"
        return "log" if is_positive and self.needs_log_scale() else "linear"

    def apply_value_scale(self, panels: list[Axes]) -> None:
        """Sets the scale and the limits of the value axis, after all panels are drawn."""
        name = self.value_axis
        for axes in panels if self.scale_name != "linear" else []:
            options = {}
            if self.scale_name == "symlog":
                options["linthresh"] = scales.compute_linear_threshold(self.finite_values)
            getattr(axes, f"set_{name}scale")(self.scale_name, **options)
            axes.autoscale(axis=name)
        # A panel without values has arbitrary limits.
        limits = [
            getattr(axes, f"get_{name}lim")()
            for axes, marks in zip(panels, self.panels.values(), strict=True)
            if any(np.isfinite(mark.values[..., 0]).any() for mark in marks)
        ]
        for axes in panels:
            if self.spec.value_limits:
                axes.set(**{f"{name}lim": self.spec.value_limits})
            elif self.spec.shared_scale and limits:
                axes.set(**{f"{name}lim": self._clip_limits(np.min(limits), np.max(limits))})
            if self.scale_name != "linear":
                scales.configure_log_ticks(getattr(axes, f"{name}axis"))

    def _clip_limits(self, low: float, high: float) -> tuple[float, float]:
        """Keeps the whisker of one unresolved value from compressing all resolved ones."""
        if self.scale_name != "linear" or len({mark.is_unresolved for mark in self.marks}) < 2:
            return low, high
        values = np.concatenate(
            [[0], *(mark.values[:1] if mark.is_unresolved else mark.values for mark in self.marks)]
        )
        min_value, max_value = np.nanmin(values), np.nanmax(values)
        margin = _MAX_WHISKER_EXTENSION * (max_value - min_value) or high - low
        return max(low, min_value - margin), min(high, max_value + margin)

    def list_notes(self, precision_pct: float) -> list[str]:
        """The footnote's clauses on the scale and the marks."""
        low, high = self.spec.value_limits or (-np.inf, np.inf)
        outside_count = np.count_nonzero((self.finite_values < low) | (self.finite_values > high))
        has_unresolved, has_gain, has_gap = np.any([mark[2:] for mark in self.marks], axis=0)
        has_own_scales = not self.spec.shared_scale and len(self.panels) > 1
        is_used_by_note = {
            "each panel has its own scale": has_own_scales,
            f"{format_count(int(outside_count), 'value')} outside the limits": outside_count,
            f"{self.unresolved_label}: not resolved to ±{precision_pct:g}"
            + (" points" if self.spec.shows_difference else "%"): has_unresolved,
            f"{WINDOW_GAIN_MARK} transfer {WINDOW_GAIN_NOTE}": has_gain,
            f"{GAP_MARK} beside a retransmission gap": has_gap,
        }
        return [note for note, is_used in is_used_by_note.items() if is_used]

    def label_value_axis(self, axes: Axes, width_inches: float) -> None:
        """Adds the ticks, title and zero line of the axis that shows the measured values."""
        if self.value_axis == "x":
            scales.configure_value_ticks(axes.xaxis, 4)
            axes.set_xlabel(style.wrap_text(self.value_title, width_inches + 0.2))
        else:
            scales.configure_value_ticks(axes.yaxis, 5)
            axes.set_ylabel(style.wrap_text(self.value_title, self.get_panel_size()[0] - 0.1))
        if self.scale_name != "log":
            draw_line = axes.axvline if self.value_axis == "x" else axes.axhline
            draw_line(0, color="#999999", lw=0.6, zorder=1)

    @property
    def scale_suffix(self) -> str:
        return {"linear": "", "log": ", log scale", "symlog": ", symmetric log scale"}[
            self.scale_name
        ]

    @cached_property
    def value_title(self) -> str:
        """For example "Median TTLB increase (%)"."""
        metric, statistic = METRICS[self.spec.metric], ""
        if len(statistics := self.get_levels("percentile")) == 1:
            statistic = format_value("percentile", statistics[0]).replace("p50", "median") + " "
        name = statistic + metric.short_title
        unit = f" ({metric.unit})" if metric.unit == "ms" else ""
        title = {
            "rate": "handshakes a second per server core",
            "added": f"{name} added{unit}",
            "increase": f"{name} increase (%)",
        }.get(self.spec.show, name.replace("handshake", "handshake time") + unit)
        return (
            title if title.startswith("p") else title[0].upper() + title[1:]
        ) + self.scale_suffix

    def format_value_label(self, value: float) -> str:
        return format_number(value) if self.spec.shows_difference else format_ms(value)

    def describe_missing_values(self) -> str:
        """A value without an interval would otherwise look exact."""
        if not any(np.isnan(mark.values).any() for mark in self.marks):
            return ""
        return (
            " Where one is missing, there were too few samples, too many failures or no baseline."
        )

    def group_marks(
        self, dimensions: Sequence[str], marks: Sequence[PlotMark]
    ) -> dict[CoordinateKey, list[PlotMark]]:
        """The marks by their values of `dimensions`, in sorted order."""
        groups = defaultdict(list)
        for mark in marks:
            groups[tuple([mark.coordinates[name] for name in dimensions])].append(mark)
        keys = sorted(
            groups, key=lambda key: list(map(self.grid.get_sort_key, dimensions, key, strict=True))
        )
        return {key: groups[key] for key in keys}

    def get_levels(self, dimension: str) -> list[DimensionValue]:
        return [level for (level,) in self.group_marks([dimension], self.marks)]

    @cached_property
    def series_styles(self) -> dict[CoordinateKey, SeriesStyle]:
        """Of two series dimensions, the first sets the colour and the second the pattern."""
        dimensions, pattern_count = self.layout.series, len(style.DASH_PATTERNS)
        levels = [self.get_levels(name) for name in dimensions]
        is_factorial = len(dimensions) == 2 and len(levels[1]) <= pattern_count
        styles = {}
        for series_index, key in enumerate(self.series):
            index = levels[0].index(key[0]) if is_factorial else series_index
            colour = style.COLOURS[index % len(style.COLOURS)]
            # Curves often coincide, and a dashed one leaves the one beneath it visible.
            pattern_index = levels[1].index(key[1]) if is_factorial else index % pattern_count
            if dimensions == ["variant"] or (is_factorial and dimensions[0] == "variant"):
                colour, index = self.get_variant_style(key[0])
            if dimensions == ["variant"] and self.spec.kind != "bars":
                pattern_index = (index + 1) % pattern_count
            # An unresolved point has no line, so its marker alone must identify the series.
            index = series_index if is_factorial else index
            marker = style.MARKERS[index % len(style.MARKERS)]
            styles[key] = SeriesStyle(colour, marker, pattern_index)
        return styles

    def get_variant_style(self, variant: DimensionValue) -> tuple[str, int]:
        """The colour and style index, which are equal in all figures. The baseline is grey."""
        palette = (*style.COLOURS, style.GREY)
        if variant not in self._coloured_variants:
            return style.GREY, -1
        index = self._coloured_variants.index(variant)
        return palette[index % len(palette)], index

    @cached_property
    def _coloured_variants(self) -> list[DimensionValue]:
        plotted_dimensions = [*self.layout.series, *self.layout.panels, self.layout.x]
        labels: list[DimensionValue] = [
            self.grid.format_variant(name, plotted_dimensions) for name in self.grid.variants
        ]
        labels = list(dict.fromkeys(labels))
        if len(labels) > len(style.COLOURS) + 1:
            labels = self.get_levels("variant")
        return [label for label in labels if label != self.grid.baseline.get("variant")]
