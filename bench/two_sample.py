"""A Kolmogorov-Smirnov test that tolerates the small shifts that CPU time causes."""

import numpy as np
from numpy.typing import ArrayLike

MAX_RELATIVE_SHIFT = 0.005


def compute_p_value(first_times_ms: ArrayLike, second_times_ms: ArrayLike) -> float:
    """Tests that neither set of times is more than `MAX_RELATIVE_SHIFT` above the other."""
    first_sorted, second_sorted = np.sort(first_times_ms), np.sort(second_times_ms)
    distance = 0.0
    for lower_ms, upper_ms in (first_sorted, second_sorted), (second_sorted, first_sorted):
        lower_counts = np.searchsorted(lower_ms, lower_ms, side="right")
        upper_counts = np.searchsorted(upper_ms, lower_ms * (1 + MAX_RELATIVE_SHIFT), side="right")
        distance = max(distance, max(lower_counts / len(lower_ms) - upper_counts / len(upper_ms)))
    effective_size = 1 / (1 / len(first_sorted) + 1 / len(second_sorted))
    return min(1.0, float(2 * np.exp(-2 * effective_size * distance**2)))
