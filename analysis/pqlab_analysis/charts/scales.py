"""The positions of levels along a chart's axis, and its tick labels."""

from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.ticker import FuncFormatter, LogLocator, MaxNLocator, NullFormatter

from ..schema import DimensionValue, format_value, get_axis, is_number
from ..statistics.ranks import FloatArray
from . import style

MIN_LOG_SCALE_RATIO = 20
"""Values that span this factor may need a logarithmic scale."""
_MIN_LOG_SCALE_STEP_RATIO = 8
_MAX_SYMMETRIC_DECADES = 2
_MIN_TICK_SPACING = 1 / 12
"""As a fraction of the axis. The labels of closer ticks overlap."""


class AxisScale(NamedTuple):
    """The x positions of a dimension's levels in a line chart."""

    positions: FloatArray
    off_scale_count: int
    """The number of leading levels that are not on the numeric scale, which no line may reach."""
    is_log: bool = False


def compute_scale(levels: Sequence[DimensionValue], scale_name: str = "auto") -> AxisScale:
    """Numbers are placed to scale. Names are detached, and so is zero on a logarithmic scale."""
    numbers = np.array([level for level in levels if is_number(level)], float)
    if np.count_nonzero(numbers > 0 if scale_name == "log" else numbers >= 0) < 2:
        return AxisScale(np.arange(len(levels), dtype=float), off_scale_count=len(levels))
    is_log = _needs_log_scale(numbers) if scale_name == "auto" else scale_name == "log"
    positions = np.log(numbers[numbers > 0]) if is_log else numbers
    off_scale_count = len(levels) - len(positions)
    off_scale_positions = positions[0] - np.ptp(positions) / 4 * np.arange(off_scale_count, 0, -1)
    return AxisScale(np.r_[off_scale_positions, positions], off_scale_count, is_log)


def _needs_log_scale(numbers: FloatArray) -> bool:
    level_differences = np.diff(numbers)
    if numbers[0] == 0 and level_differences.min() >= _MIN_TICK_SPACING * numbers[-1]:
        return False
    has_wide_range = numbers[-1] >= MIN_LOG_SCALE_RATIO * numbers[numbers > 0][0]
    return bool(
        has_wide_range
        and level_differences.max() >= _MIN_LOG_SCALE_STEP_RATIO * level_differences.min()
    )


def format_axis_labels(dimension: str, levels: Sequence[DimensionValue]) -> tuple[str, list[str]]:
    """The axis title and tick labels. A unit that all levels share moves to the title."""
    title = get_axis(dimension).title
    labels = [format_value(dimension, level) for level in levels]
    if all(map(is_number, levels)) and dimension != "percentile":
        split_labels = [label.replace("%", " %").partition(" ") for label in labels]
        units = {unit for number, _, unit in split_labels if number != "0"}
        if len(units) == 1 and (unit := units.pop()):
            return f"{title} ({unit})", [number for number, _, _ in split_labels]
    return title, labels


def label_x_axis(
    axes: Axes,
    dimension: str,
    levels: Sequence[DimensionValue],
    width_inches: float,
    scale: AxisScale | None = None,
) -> None:
    """Labels as many levels as fit. With no `scale`, their positions are their indices."""
    positions = scale.positions.tolist() if scale else range(len(levels))
    title, labels = format_axis_labels(dimension, levels)
    tick_indices = _select_ticks(positions, labels, width_inches)
    axes.set_xticks(
        [positions[index] for index in tick_indices], [labels[index] for index in tick_indices]
    )
    suffix = ", log scale" if scale and scale.is_log else ""
    axes.set_xlabel(style.wrap_text(title + suffix, width_inches + 0.4))


def _select_ticks(
    positions: Sequence[float], labels: Sequence[str], width_inches: float
) -> list[int]:
    """The indices of labels that do not overlap, at a constant stride on an even scale."""
    position_range = (positions[-1] - positions[0]) or 1
    characters_per_unit = style.estimate_character_count(width_inches) / position_range
    stride = 1
    if len({round(right - left, 6) for left, right in pairwise(positions)}) == 1:
        characters_per_step = (positions[1] - positions[0]) * characters_per_unit
        stride = int((max(map(len, labels)) + 1) / characters_per_step) + 1
    tick_indices = [0]
    for index in range(stride, len(positions), stride):
        min_distance = (len(labels[index]) + len(labels[tick_indices[-1]])) / 2 + 1
        if (positions[index] - positions[tick_indices[-1]]) * characters_per_unit >= min_distance:
            tick_indices.append(index)
    return tick_indices


def make_tick_formatter() -> FuncFormatter:
    return FuncFormatter(
        lambda value, _: f"{value:,.10g}".replace("-", "−") if abs(value) > 1e-9 else "0"
    )


def configure_value_ticks(axis: Axis, max_bins: int) -> None:
    """Sets round ticks and a grid on an axis that shows measured values."""
    axis.set_major_locator(MaxNLocator(max_bins, steps=[1, 2, 2.5, 5, 10]))
    axis.set_major_formatter(make_tick_formatter())
    axis.grid(True)


def compute_linear_threshold(values: FloatArray) -> float:
    """The power of ten below which a symmetric logarithmic scale of `values` is linear."""
    magnitudes = np.abs(values[values != 0])
    if not len(magnitudes):
        return 1.0
    min_magnitude = max(magnitudes.min(), magnitudes.max() / 10**_MAX_SYMMETRIC_DECADES)
    return float(10 ** np.floor(np.log10(min_magnitude)))


def configure_log_ticks(axis: Axis) -> None:
    """For an axis whose scale and limits are set."""
    if axis.get_scale() == "log":
        low, high = axis.get_view_interval()
        if high < 4 * low:
            axis.set_major_locator(MaxNLocator(4, steps=[1, 2, 5, 10]))
        else:
            subs = (1, 2, 5) if high < 20 * low else (1, 3) if high < 300 * low else (1,)
            axis.set_major_locator(LogLocator(subs=subs))
    axis.set_major_formatter(make_tick_formatter())
    axis.set_minor_formatter(NullFormatter())
