"""What simultaneous intervals establish about the range and the order of several values."""

from collections.abc import Sequence
from math import inf, isnan
from statistics import median

from .estimate import Interval


def _get_bounds(interval: Interval) -> tuple[float, float]:
    """The bounds, with infinity in place of NaN."""
    _, low, high = interval
    return -inf if isnan(low) else low, inf if isnan(high) else high


def compute_extreme_bounds(intervals: Sequence[Interval]) -> tuple[float, float]:
    """An upper bound of the smallest true value, and a lower bound of the largest.

    If the first is not below the second, all true values may be equal.
    """
    lower_bounds, upper_bounds = zip(*map(_get_bounds, intervals), strict=True)
    return min(upper_bounds), max(lower_bounds)


def find_maximum_candidates(intervals: Sequence[Interval]) -> list[int]:
    """The indices of the values that may be the largest."""
    _, threshold = compute_extreme_bounds(intervals)
    return [
        index for index, interval in enumerate(intervals) if _get_bounds(interval)[1] >= threshold
    ]


def compute_median_interval(intervals: Sequence[Interval]) -> Interval:
    """The median of the values. It is monotonic in each, so the bounds' medians bound it."""
    lower_bounds, upper_bounds = zip(*map(_get_bounds, intervals), strict=True)
    return Interval(
        median(interval.value for interval in intervals), median(lower_bounds), median(upper_bounds)
    )


def partition_intervals_into_tiers(intervals: Sequence[Interval]) -> list[list[int]]:
    """Indices in ascending tiers: each interval lies wholly above all those of earlier tiers."""
    bounds = list(map(_get_bounds, intervals))
    tiers: list[list[int]] = []
    max_upper_bound = -inf
    for index in sorted(range(len(bounds)), key=bounds.__getitem__):
        low, high = bounds[index]
        if not tiers or low > max_upper_bound:
            tiers.append([])
        tiers[-1].append(index)
        max_upper_bound = max(max_upper_bound, high)
    return [sorted(tier) for tier in tiers]
