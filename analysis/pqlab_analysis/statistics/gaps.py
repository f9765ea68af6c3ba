"""Finds gaps between modes within the interval of a percentile."""

from collections.abc import Sequence

import numpy as np

from .distribution import NO_BASELINE, Distribution, DistributionBatch, iterate_batches
from .ranks import TAIL_PROBABILITY, BoolArray, FloatArray, compute_bound_ranks

_MIN_DOMINANT_STEP_FRACTION = 1 / 3
_MIN_GAP_MEDIAN_STEPS = 10
"""Within one mode, the largest of 20 steps is about 5 times their median."""


def _compute_steps(
    batch: DistributionBatch, percentile: int, tail_probability: float
) -> FloatArray:
    """By row, the steps between consecutive samples in the interval. That to a failure is 0."""
    if batch.sample_count < 2:
        return np.zeros((len(batch.times), 1))
    (lower_rank,), (upper_rank,) = compute_bound_ranks(
        batch.sample_count, percentile, (tail_probability,)
    )
    start_column, end_column = (
        rank * batch.time_count // batch.sample_count for rank in (lower_rank, upper_rank)
    )
    with np.errstate(invalid="ignore"):
        steps = np.diff(batch.times[:, start_column : end_column + 1], axis=1)
    return np.where(np.isfinite(steps), steps, 0)


def has_dominant_step(
    batch: DistributionBatch, percentile: int, tail_probability: float
) -> BoolArray:
    """By row, whether one step makes up much of the percentile's interval."""
    steps = _compute_steps(batch, percentile, tail_probability)
    return np.greater(steps.max(axis=1), _MIN_DOMINANT_STEP_FRACTION * steps.sum(axis=1))


def find_gap_widths(distributions: Sequence[Distribution], percentile: int) -> FloatArray:
    """For each distribution, the widest gap in the percentile's 95% interval; 0 if it has none."""
    gap_widths = np.zeros(len(distributions))
    for indices, batch, _ in iterate_batches(distributions, [NO_BASELINE] * len(distributions)):
        steps = _compute_steps(batch, percentile, TAIL_PROBABILITY)
        max_steps = steps.max(axis=1)
        is_gap = max_steps >= _MIN_GAP_MEDIAN_STEPS * np.median(steps, axis=1)
        gap_widths[indices] = max_steps * is_gap
    return gap_widths
