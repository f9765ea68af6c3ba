"""Line charts. A line implies a slope, so it joins only points on a numeric scale."""

from functools import cached_property
from itertools import combinations
from typing import Any

import numpy as np
from matplotlib.axes import Axes

from ..cells import CoordinateKey
from ..schema import DimensionValue
from ..statistics.ranks import FloatArray
from . import scales, style
from .data import PlotMark
from .plot import MAX_BANDS, Plot

_MAX_LARGE_MARKERS = 12
_MIN_VISIBLE_BAND_FRACTION = 0.02
"""Of the value range. A narrower band is covered by its own line."""
_SERIES_OFFSET_FRACTION = 0.015
"""Of the x range, between the whiskers of adjacent series."""
_MAX_LINEAR_PANEL_RATIO = 8


class LinePlot(Plot):
    def describe_encoding(self) -> str:
        if self.spec.intervals == "none":
            return ""
        marks = "Bands or whiskers" if self.has_bands else "Whiskers"
        return f"{marks} are 95% intervals." + self.describe_missing_values()

    def needs_log_scale(self) -> bool:
        """Whether a shared linear scale would flatten one panel."""
        if self.spec.shows_difference or not self.spec.shared_scale:
            return False
        panel_maxima = [
            np.fmax.reduce([mark.values[0] for mark in marks]) for marks in self.panels.values()
        ]
        return bool(np.nanmax(panel_maxima) > _MAX_LINEAR_PANEL_RATIO * np.nanmin(panel_maxima))

    @cached_property
    def has_bands(self) -> bool:
        if self.spec.intervals != "auto":
            return self.spec.intervals == "bands"
        return len(self.series) <= MAX_BANDS and not any(
            map(self._has_overlapping_intervals, self.panels.values())
        )

    def _has_overlapping_intervals(self, marks: list[PlotMark]) -> bool:
        """Whether two series' intervals overlap at a level, or cross between two levels."""
        min_width = _MIN_VISIBLE_BAND_FRACTION * np.ptp(np.r_[0, self.finite_values])
        bounds = np.full((len(self.series), len(self.x_levels), 2), np.nan)
        for series_bounds, series_marks in zip(
            bounds, self.group_marks(self.layout.series, marks).values(), strict=False
        ):
            for mark in series_marks:
                level = mark.coordinates[self.layout.x]
                columns = self.x_levels.index(level) if level in self.x_levels else slice(None)
                series_bounds[columns] = mark.values[1:]
        visible_bounds = [item for item in bounds if (np.diff(item) > min_width).any()]
        return any(
            (first[:, 0] <= second[:, 1]).any() and (second[:, 0] <= first[:, 1]).any()
            for first, second in combinations(visible_bounds, 2)
        )

    @cached_property
    def x_levels(self) -> list[DimensionValue]:
        """A variant that leaves the x key unset is independent of it, and has no x position."""
        levels = self.get_levels(self.layout.x)
        if self.layout.x in self.grid.columns or levels == [None]:
            return levels
        return [level for level in levels if level is not None]

    @cached_property
    def scale(self) -> scales.AxisScale:
        return scales.compute_scale(self.x_levels, self.spec.x_scale)

    def draw_panel(self, axes: Axes, marks: list[PlotMark], width_inches: float) -> None:
        positions, off_scale_count, _ = self.scale
        off_scale_levels, on_scale_levels = (
            self.x_levels[:off_scale_count],
            self.x_levels[off_scale_count:],
        )
        for key, series_marks in self.group_marks(self.layout.series, marks).items():
            mark_by_level = {mark.coordinates[self.layout.x]: mark for mark in series_marks}
            if None in mark_by_level and None not in self.x_levels:
                self._draw_constant_line(axes, key, mark_by_level[None])
            position_by_level = dict(
                zip(self.x_levels, positions + self._get_series_offset(key), strict=True)
            )
            for levels, is_connected in ((off_scale_levels, False), (on_scale_levels, True)):
                if levels := [level for level in levels if level in mark_by_level]:
                    self._draw_points(
                        axes,
                        key,
                        np.array([position_by_level[level] for level in levels]),
                        [mark_by_level[level] for level in levels],
                        is_connected,
                    )
        if off_scale_levels and on_scale_levels:
            separator_position = positions[off_scale_count - 1 : off_scale_count + 1].mean()
            axes.axvline(separator_position, color="#999999", lw=0.6, ls=":")
        margin = np.ptp(positions) / 16 if on_scale_levels else 0.5
        axes.set_xlim(positions[0] - margin, positions[-1] + margin)
        scales.label_x_axis(axes, self.layout.x, self.x_levels, width_inches, self.scale)
        self.label_value_axis(axes, width_inches)

    def _get_series_offset(self, key: CoordinateKey) -> float:
        """Series without bands are offset along x, so that their whiskers do not overlap."""
        positions, off_scale_count, _ = self.scale
        has_lines = off_scale_count < len(positions)
        has_whiskers = not self.has_bands and self.spec.intervals != "none"
        if len(self.series) == 1 or (has_lines and not has_whiskers):
            return 0
        offset_range = 0.5
        if has_lines:
            preferred_range = _SERIES_OFFSET_FRACTION * np.ptp(positions) * (len(self.series) - 1)
            offset_range = min(preferred_range, np.diff(positions).min() / 3)
        return float(offset_range * (self.series.index(key) / (len(self.series) - 1) - 0.5))

    def _draw_constant_line(self, axes: Axes, key: CoordinateKey, mark: PlotMark) -> None:
        """An unresolved value has no line, but a hollow marker at each level."""
        if mark.is_unresolved or not self.has_bands or mark.symbols:
            positions = self.scale.positions + self._get_series_offset(key)
            self._draw_points(axes, key, positions, [mark] * len(positions), is_connected=True)
            return
        (colour, _, pattern_index), (value, low, high) = self.series_styles[key], mark.values
        dashes = style.DASH_PATTERNS[pattern_index]
        self.legend_handles[key] = axes.axhline(value, color=colour, linestyle=dashes)
        if np.isfinite(low + high):
            axes.axhspan(low, high, **style.get_band_options(colour))

    def _draw_points(
        self,
        axes: Axes,
        key: CoordinateKey,
        positions: FloatArray,
        marks: list[PlotMark],
        is_connected: bool,
    ) -> None:
        colour, marker, pattern_index = self.series_styles[key]
        values, lower_bounds, upper_bounds = np.array([mark.values for mark in marks]).T
        is_unresolved = np.array([mark.is_unresolved for mark in marks])
        marker_size = 3.2 if len(self.x_levels) <= _MAX_LARGE_MARKERS else 1.8
        # The baseline's marker is larger, so that another one cannot hide it.
        marker_size *= 1.6 if colour == style.GREY else 1
        options: dict[str, Any] = {"color": colour, "marker": marker, "markeredgewidth": 0.7}
        (line,) = axes.plot(
            positions,
            np.where(is_unresolved, np.nan, values),
            linestyle=style.DASH_PATTERNS[pattern_index] if is_connected else "",
            markersize=marker_size,
            **options,
        )
        if is_connected or key not in self.legend_handles:
            self.legend_handles[key] = line
        if is_unresolved.any():
            options |= {"linestyle": "", "markerfacecolor": "white", "zorder": 2.1}
            axes.plot(
                positions[is_unresolved],
                values[is_unresolved],
                markersize=max(marker_size, 3) * 1.2,
                **options,
            )
        low, high = self.spec.value_limits or (-np.inf, np.inf)
        style.draw_symbols(
            axes,
            (
                (mark.symbols, colour, position, mark.values[0])
                for position, mark in zip(positions, marks, strict=True)
                if mark.symbols and low <= mark.values[0] <= high
            ),
        )
        if self.spec.intervals == "none":
            return
        # A band needs two adjacent resolved points.
        is_resolved = np.isfinite(lower_bounds + upper_bounds) & ~is_unresolved
        has_resolved_neighbour = np.r_[False, is_resolved[:-1]] | np.r_[is_resolved[1:], False]
        is_in_band = is_resolved & has_resolved_neighbour & (self.has_bands and is_connected)
        if is_in_band.any():
            band_options = style.get_band_options(colour)
            axes.fill_between(positions, lower_bounds, upper_bounds, is_in_band, **band_options)
        if not is_in_band.all():
            whiskers = (array[~is_in_band] for array in (positions, lower_bounds, upper_bounds))
            axes.vlines(*whiskers, color=colour, lw=0.7)
