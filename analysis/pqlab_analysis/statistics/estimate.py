"""The result of estimating one percentile or mean."""

from math import isnan
from typing import NamedTuple

import numpy as np

from .ranks import FloatArray


class Interval(NamedTuple):
    """A point estimate and its confidence bounds. NaN is unknown, or unbounded."""

    value: float
    low: float
    high: float


class Estimate(NamedTuple):
    """One percentile or mean of one cell, and its difference from the baseline's.

    The fields that end in `_ms` are in the metric's unit.
    """

    value_ms: float
    ci_low_ms: float
    ci_high_ms: float
    added_ms: float
    added_ci_low: float
    added_ci_high: float
    increase_pct: float
    increase_ci_low: float
    increase_ci_high: float
    resolved: bool = False
    """Whether the increase's 95% interval is within the precision; if it has none, the value's."""
    value_resolved: bool = False
    """Whether the value's own 95% interval is within the precision."""
    beside_gap: bool = False
    """Whether a retransmission gap lies within the value's own 95% interval."""

    def is_resolved(self, quantity: str) -> bool:
        """`quantity` is "time", "added" or "increase"."""
        return self.value_resolved if quantity == "time" else self.resolved

    @property
    def is_significant(self) -> bool:
        """Whether the interval of the difference excludes zero."""
        return self.added_ci_low > 0 or self.added_ci_high < 0

    @property
    def has_difference_interval(self) -> bool:
        return not (isnan(self.added_ci_low) and isnan(self.added_ci_high))

    def get_interval(self, quantity: str) -> Interval:
        """`quantity` is "time", "added" or "increase"."""
        return Interval(*tuple(self)[QUANTITY_SLICES[quantity]])


ESTIMATE_FIELDS = Estimate._fields[:9]
FLAG_FIELDS = Estimate._fields[9:]
# The index in ESTIMATE_FIELDS of each point estimate. Its lower and upper bound follow it.
TIME_INDEX, ADDED_INDEX, INCREASE_INDEX = 0, 3, 6
QUANTITY_SLICES = {
    "time": slice(TIME_INDEX, TIME_INDEX + 3),
    "added": slice(ADDED_INDEX, ADDED_INDEX + 3),
    "increase": slice(INCREASE_INDEX, INCREASE_INDEX + 3),
}


def mask_unknown_values(estimates: FloatArray) -> FloatArray:
    """Sets to NaN each infinite bound, and everything derived from an unknown value."""
    estimates[~np.isfinite(estimates)] = np.nan
    estimates[np.isnan(estimates[..., TIME_INDEX])] = np.nan
    estimates[np.isnan(estimates[..., ADDED_INDEX]), ADDED_INDEX:] = np.nan
    return estimates


def compute_half_widths(estimates: FloatArray) -> tuple[FloatArray, FloatArray]:
    """The distance to the farther bound: in per cent of the value, and in points of the increase.

    Both are NaN if a bound is unknown.
    """
    value_margins, increase_margins = (
        np.abs(estimates[..., index + 1 : index + 3] - estimates[..., [index]]).max(axis=-1)
        for index in (TIME_INDEX, INCREASE_INDEX)
    )
    with np.errstate(invalid="ignore", divide="ignore"):
        relative_margins = 100 * value_margins / estimates[..., TIME_INDEX]
    return np.where(value_margins == 0, 0, relative_margins), increase_margins
