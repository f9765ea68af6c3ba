"""Cumulative distributions: the fraction of connections that had finished by each time."""

from functools import cached_property
from typing import Literal

import numpy as np
from matplotlib.axes import Axes

from ..schema import METRICS, TIME_METRICS
from . import scales, style
from .data import PlotMark
from .plot import Plot

_WHISKER_COUNT = 5


class CdfPlot(Plot):
    def describe_encoding(self) -> str:
        marks = "Bands" if self.has_bands else "Whiskers"
        interval_note = "" if self.spec.intervals == "none" else f"{marks} are 95% intervals. "
        return interval_note + "A curve ends below 100% if some connections failed."

    @cached_property
    def has_bands(self) -> bool:
        """The bands of two curves overlap at least at their ends."""
        if self.spec.intervals != "auto":
            return self.spec.intervals == "bands"
        return all(len(marks) == 1 for marks in self.panels.values())

    def needs_log_scale(self) -> bool:
        values = self.finite_values
        return bool(values.max() > scales.MIN_LOG_SCALE_RATIO * values.min())

    @property
    def value_axis(self) -> Literal["x", "y"]:
        return "x"

    def draw_panel(self, axes: Axes, marks: list[PlotMark], width_inches: float) -> None:
        for key, (mark,) in self.group_marks(self.layout.series, marks).items():
            colour, _, pattern_index = self.series_styles[key]
            times, fractions, lower_bounds, upper_bounds = mark.values.T
            (self.legend_handles[key],) = axes.step(
                np.r_[times[0], times],
                np.r_[0, fractions],
                where="post",
                color=colour,
                linestyle=style.DASH_PATTERNS[pattern_index],
            )
            if self.has_bands:
                band_options = style.get_band_options(colour)
                axes.fill_between(times, lower_bounds, upper_bounds, step="post", **band_options)
            elif self.spec.intervals != "none":
                # Each series has its whiskers at other fractions, so that they do not overlap.
                offset = (self.series.index(key) + 0.5) / len(self.series)
                rows = fractions.searchsorted((np.arange(_WHISKER_COUNT) + offset) / _WHISKER_COUNT)
                rows = rows[rows < len(times)]
                axes.errorbar(
                    times[rows],
                    fractions[rows],
                    np.abs([lower_bounds[rows], upper_bounds[rows]] - fractions[rows]),
                    fmt="none",
                    color=colour,
                    elinewidth=0.7,
                    capsize=1.5,
                    capthick=0.7,
                )
        scales.configure_value_ticks(axes.xaxis, 4)
        metric = METRICS[self.spec.metric]
        unit = " (ms)" if metric.unit == "ms" else ""
        x_label = metric.title[0].upper() + metric.title[1:] + unit + self.scale_suffix
        axes.set_xlabel(style.wrap_text(x_label, width_inches + 0.2))
        axes.set_ylim(0, 1.02)
        axes.set_yticks([0, 0.25, 0.5, 0.75, 1], ["0", "25", "50", "75", "100"])
        y_label = (
            "Connections finished (%)" if self.spec.metric in TIME_METRICS else "Connections (%)"
        )
        axes.set_ylabel(style.wrap_text(y_label, self.get_panel_size()[0] - 0.1))
        axes.yaxis.grid(True)
