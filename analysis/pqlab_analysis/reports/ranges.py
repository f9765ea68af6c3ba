"""Formats the extremes of several estimates, without overstating them.

The largest of many noisy estimates exceeds the largest true value. So an extreme is printed only
if the simultaneous intervals confirm it to within _RELATIVE_TOLERANCE, and otherwise its bound is
printed.
"""

from collections.abc import Callable, Sequence
from statistics import median

from ..statistics.estimate import Interval
from ..statistics.extremes import compute_extreme_bounds

_RELATIVE_TOLERANCE = 0.1


def is_within_tolerance(value: float, bound: float) -> bool:
    return abs(value - bound) <= _RELATIVE_TOLERANCE * abs(value)


def format_extremes(intervals: Sequence[Interval], formatter: Callable[[float], str]) -> str:
    """For example "best 1, worst 9", "best 2 or less, worst 7 or more", or "typically 5".

    The last is for values that may all be equal. "1 to 9" would read as a confidence interval.
    """
    values = [interval.value for interval in intervals]
    min_bound, max_bound = compute_extreme_bounds(intervals)
    low_text, high_text = formatter(min(values)), formatter(max(values))
    is_min_confirmed = is_within_tolerance(min(values), min_bound)
    is_max_confirmed = is_within_tolerance(max(values), max_bound)
    if low_text == high_text:
        return low_text
    if min_bound >= max_bound:
        return f"typically {formatter(median(values))}"
    low_text = low_text if is_min_confirmed else f"{formatter(min_bound)} or less"
    high_text = high_text if is_max_confirmed else f"{formatter(max_bound)} or more"
    return f"best {low_text}, worst {high_text}"
