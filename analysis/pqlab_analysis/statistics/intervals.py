"""Estimates of percentiles and of their differences, with per-cell or simultaneous intervals.

Results are arrays whose last dimension is `ESTIMATE_FIELDS`, with NaN for an unknown value.
"""

from collections.abc import Iterator, Sequence
from math import sqrt

import numpy as np

from .distribution import Distribution, DistributionBatch, iterate_batches
from .estimate import ADDED_INDEX, ESTIMATE_FIELDS, INCREASE_INDEX, TIME_INDEX, mask_unknown_values
from .pairing import estimate_correlations
from .ranks import (
    REPLICATE_COUNT,
    TAIL_PROBABILITY,
    FloatArray,
    IntArray,
    compute_bound_ranks,
    draw_bootstrap_ranks,
    has_enough_samples,
    split_tail_probability,
)

_TAIL_REPLICATE_COUNT = round(TAIL_PROBABILITY * REPLICATE_COUNT)
_DIFFERENCE_INDICES = (ADDED_INDEX, INCREASE_INDEX)


def _compute_differences(treatment: FloatArray, baseline: FloatArray) -> tuple[FloatArray, ...]:
    """The time added in ms, and the increase in per cent."""
    with np.errstate(invalid="ignore", divide="ignore"):
        return treatment - baseline, (treatment / baseline - 1) * 100


def _compute_tail_quantiles(replicates: FloatArray, frequencies: IntArray) -> FloatArray:
    """Each row's TAIL_PROBABILITY quantile. NaN could be any value, so it sorts first."""
    replicates = np.where(np.isnan(replicates), -np.inf, replicates)
    # Every frequency is at least 1, so the quantile is among this many smallest values.
    candidate_count = min(_TAIL_REPLICATE_COUNT, replicates.shape[1])
    columns = np.argpartition(replicates, candidate_count - 1, axis=1)[:, :candidate_count]
    rows = np.arange(len(replicates))[:, np.newaxis]
    columns = columns[rows, np.argsort(replicates[rows, columns], axis=1)]
    is_in_tail = np.cumsum(frequencies[columns], axis=1) < _TAIL_REPLICATE_COUNT
    quantiles: FloatArray = replicates[rows, columns[rows, is_in_tail.sum(axis=1, keepdims=True)]]
    return quantiles[:, 0]


def _group_rows_by_correlation(correlations: FloatArray) -> Iterator[tuple[float, IntArray]]:
    for correlation in np.unique(correlations).tolist():
        yield correlation, np.flatnonzero(correlations == correlation)


def _compute_point_estimates(
    treatment: DistributionBatch, baseline: DistributionBatch, percentile: int
) -> FloatArray:
    values = treatment.get_percentiles(percentile)
    estimates = np.full((len(values), len(ESTIMATE_FIELDS)), np.nan)
    estimates[:, TIME_INDEX] = values
    estimates[:, ADDED_INDEX], estimates[:, INCREASE_INDEX] = _compute_differences(
        values, baseline.get_percentiles(percentile)
    )
    return estimates


def _estimate_batch(
    treatment: DistributionBatch, baseline: DistributionBatch, percentile: int, seed: int
) -> FloatArray:
    treatment_count, baseline_count = treatment.sample_count, baseline.sample_count
    estimates = _compute_point_estimates(treatment, baseline, percentile)
    if has_enough_samples(treatment_count, percentile):
        lower_ranks, upper_ranks = compute_bound_ranks(treatment_count, percentile)
        estimates[:, [TIME_INDEX + 1]] = treatment.get_lower_bounds(lower_ranks)
        estimates[:, [TIME_INDEX + 2]] = treatment.get_upper_bounds(upper_ranks)
    if not has_enough_samples(min(treatment_count, baseline_count), percentile):
        return estimates
    correlations = estimate_correlations(treatment, baseline, percentile)
    for correlation, rows in _group_rows_by_correlation(correlations):
        treatment_ranks, baseline_ranks, frequencies = draw_bootstrap_ranks(
            treatment_count, baseline_count, percentile, seed, correlation
        )
        # The percentile lies between the sample of the drawn rank and the next. Each bound takes
        # the more conservative one, which keeps the coverage if a gap between modes lies there.
        lower_replicates = _compute_differences(
            treatment.get_lower_bounds(treatment_ranks.clip(min=1), rows),
            baseline.get_upper_bounds((baseline_ranks + 1).clip(max=baseline_count), rows),
        )
        upper_replicates = _compute_differences(
            treatment.get_upper_bounds((treatment_ranks + 1).clip(max=treatment_count), rows),
            baseline.get_lower_bounds(baseline_ranks.clip(min=1), rows),
        )
        for index, lower_values, upper_values in zip(
            _DIFFERENCE_INDICES, lower_replicates, upper_replicates, strict=True
        ):
            estimates[rows, index + 1] = _compute_tail_quantiles(lower_values, frequencies)
            estimates[rows, index + 2] = -_compute_tail_quantiles(-upper_values, frequencies)
    return estimates


def estimate_percentiles(
    treatments: Sequence[Distribution],
    baselines: Sequence[Distribution],
    percentiles: Sequence[int],
    seed: int,
) -> FloatArray:
    """Estimates by cell and percentile, with 95% intervals. NO_BASELINE gives NaN differences.

    A cell's result depends only on its own distribution, its baseline's and `seed`.
    """
    estimates = np.empty((len(treatments), len(percentiles), len(ESTIMATE_FIELDS)))
    for indices, treatment, baseline in iterate_batches(treatments, baselines):
        for column, percentile in enumerate(percentiles):
            estimates[indices, column] = _estimate_batch(treatment, baseline, percentile, seed)
    return mask_unknown_values(estimates)


def estimate_simultaneous_intervals(
    treatments: Sequence[Distribution],
    baselines: Sequence[Distribution],
    percentile: int,
    family_size: int,
) -> FloatArray:
    """Estimates by cell, such that `family_size` intervals all hold with 95% confidence.

    This is Bonferroni's correction. The bootstrap has too few replicates for so small a tail
    probability, so each bound of a difference is its extreme over the pairs of one-sample bounds
    whose normal scores lie on the ellipse of `split_tail_probability`.
    """
    tail_probability = TAIL_PROBABILITY / family_size
    estimates = np.empty((len(treatments), len(ESTIMATE_FIELDS)))

    def compute_bounds(
        batch: DistributionBatch, rows: IntArray, correlation: float
    ) -> tuple[FloatArray, FloatArray]:
        lower_ranks, upper_ranks = compute_bound_ranks(
            batch.sample_count, percentile, split_tail_probability(tail_probability, correlation)
        )
        return batch.get_lower_bounds(lower_ranks, rows), batch.get_upper_bounds(upper_ranks, rows)

    for indices, treatment, baseline in iterate_batches(treatments, baselines):
        table = _compute_point_estimates(treatment, baseline, percentile)
        # The larger cell's unpaired samples dilute the correlation of the two ranks.
        min_count, max_count = sorted([treatment.sample_count, baseline.sample_count])
        correlations = estimate_correlations(treatment, baseline, percentile, tail_probability)
        correlations *= sqrt(min_count / max(max_count, 1))
        for correlation, rows in _group_rows_by_correlation(correlations):
            lower_bounds, upper_bounds = compute_bounds(treatment, rows, correlation)
            baseline_lower_bounds, baseline_upper_bounds = compute_bounds(
                baseline, rows, correlation
            )
            table[rows, TIME_INDEX + 1] = lower_bounds[:, 0]
            table[rows, TIME_INDEX + 2] = upper_bounds[:, 0]
            for index, lower_differences, upper_differences in zip(
                _DIFFERENCE_INDICES,
                _compute_differences(lower_bounds, baseline_upper_bounds[:, ::-1]),
                _compute_differences(upper_bounds, baseline_lower_bounds[:, ::-1]),
                strict=True,
            ):
                table[rows, index + 1] = lower_differences.min(axis=1)
                table[rows, index + 2] = upper_differences.max(axis=1)
        estimates[indices] = table
    return mask_unknown_values(estimates)


def merge_intervals(estimates: FloatArray, other_estimates: FloatArray) -> FloatArray:
    """`estimates`, with each interval extended to contain that of `other_estimates`."""
    merged_estimates = estimates.copy()
    merged_estimates[..., 1::3] = np.minimum(estimates[..., 1::3], other_estimates[..., 1::3])
    merged_estimates[..., 2::3] = np.maximum(estimates[..., 2::3], other_estimates[..., 2::3])
    return merged_estimates


def widen_intervals_by_bias(estimates: FloatArray, bias_bound_ms: FloatArray | float) -> FloatArray:
    """Moves both bounds of each difference outward, for a systematic error of `bias_bound_ms`."""
    baseline_ms = estimates[..., TIME_INDEX] - estimates[..., ADDED_INDEX]
    margins = bias_bound_ms, 100 * bias_bound_ms / np.where(baseline_ms == 0, np.nan, baseline_ms)
    widened_estimates = estimates.copy()
    for index, margin in zip(_DIFFERENCE_INDICES, margins, strict=True):
        widened_estimates[..., index + 1] -= margin
        widened_estimates[..., index + 2] += margin
    return widened_estimates


def compute_cdf_interval(
    fractions: FloatArray, distribution: Distribution
) -> tuple[FloatArray, FloatArray]:
    """Wilson's 95% interval for each value of the CDF, widened by the redrawn fraction."""
    sample_count = len(distribution.times)
    z_squared_per_sample = 1.96**2 / distribution.effective_count
    centres = (fractions + z_squared_per_sample / 2) / (1 + z_squared_per_sample)
    half_widths = np.sqrt(
        z_squared_per_sample * fractions * (1 - fractions) + z_squared_per_sample**2 / 4
    ) / (1 + z_squared_per_sample)
    half_widths += distribution.redrawn_count / sample_count
    return (centres - half_widths).clip(0, 1), (centres + half_widths).clip(0, 1)
