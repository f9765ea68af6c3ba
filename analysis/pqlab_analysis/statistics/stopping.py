"""The stopping rule: how many samples each cell needs (see "Precision" in docs/statistics.md)."""

import numpy as np

from ..schema import TIME_METRICS
from ..study import Study
from .analysis import Analysis, as_analysis
from .estimate import ADDED_INDEX, TIME_INDEX, compute_half_widths
from .ranks import (
    GUARD_FAMILY_SIZE,
    TAIL_PROBABILITY,
    BoolArray,
    FloatArray,
    IntArray,
    compute_bound_ranks,
)

_MAX_GUARD_RATIO = 1.7
"""On smooth data the guard interval is 1.43 times as wide as the 95% interval."""
_MIN_GROWTH = 1.4
_MAX_GROWTH_RANGE = (2, 4)
_SMALL_ROUND_COUNT = 1024
"""A round that ends below this count is mostly idle time, so growth up to it may be faster."""
_COUNTS_PER_OCTAVE = 4
"""Counts are rounded up to this geometric grid, so that cells share bootstrap replicates."""


def compute_required_counts(study: Study | Analysis, max_count: int) -> IntArray:
    """By cell, the sample count after the next round. A finished cell keeps its count.

    A baseline and all cells that are compared with it get the same count. They then stay
    interleaved, so that the host's drift between rounds cannot become a difference.

    The half-width of an interval falls with the square root of the count, which predicts the
    count. Beside a gap it falls in one step at an unknown count, so growth is limited.
    """
    analysis = as_analysis(study)
    counts, growth_factors = analysis.sample_counts, np.zeros(len(analysis.sample_counts))
    for metric in TIME_METRICS:
        for percentile in analysis.study.key_percentiles:
            growth_factors = np.maximum(
                growth_factors, _predict_growth(analysis, metric, percentile)
            )
    is_unfinished = growth_factors > 1
    max_growth_factors = (_SMALL_ROUND_COUNT / counts).clip(*_MAX_GROWTH_RANGE)
    growth_factors = growth_factors.clip(_MIN_GROWTH, max_growth_factors)
    grid_steps = np.ceil((np.log2(counts * growth_factors) * _COUNTS_PER_OCTAVE).round(2))
    predicted_counts = np.round(2 ** (grid_steps / _COUNTS_PER_OCTAVE)).astype(np.int64)
    # A round that would leave less than the minimum growth is merged with the last one.
    predicted_counts[predicted_counts * _MIN_GROWTH > max_count] = max_count
    counts_by_baseline = np.zeros_like(counts)
    np.maximum.at(counts_by_baseline, analysis.reference_cells, predicted_counts * is_unfinished)
    return np.maximum(counts, counts_by_baseline[analysis.reference_cells])


def _predict_growth(analysis: Analysis, metric: str, percentile: int) -> FloatArray:
    """By cell, the factor by which its count must grow; at most 1 if it is finished.

    Every round is another chance for a 95% interval to miss a mode, and to look narrow because it
    does. So the wider guard interval must be within the precision too, or else no wider than on
    smooth data, which bounds that chance over all rounds.
    """
    is_failing = _find_failing_cells(analysis, metric, percentile)
    if (is_unknowable := is_failing | is_failing[analysis.reference_cells]).all():
        return np.zeros(len(is_unknowable))
    precision_pct, is_treatment = analysis.study.precision_pct, analysis.treatment_mask
    estimates = analysis.get_estimates(metric, percentile)
    baseline_ms = estimates[:, TIME_INDEX] - estimates[:, ADDED_INDEX]
    with np.errstate(invalid="ignore", divide="ignore"):
        bias_pct = np.nan_to_num(
            100 * analysis.get_bias_bounds_ms(metric, percentile) / baseline_ms
        )
    # If the bias alone exceeds the precision, only the sampling error is brought within it.
    allowed_errors = np.where(bias_pct < precision_pct, precision_pct - bias_pct, precision_pct)

    def compute_error_ratios(family_size: int) -> FloatArray:
        value_errors, increase_errors = compute_half_widths(
            analysis.get_estimates(metric, percentile, family_size)
        )
        errors = np.where(is_treatment, increase_errors - bias_pct, value_errors)
        return np.where(np.isnan(errors), np.inf, errors / allowed_errors)

    error_ratios, guard_ratios = map(compute_error_ratios, (1, GUARD_FAMILY_SIZE))
    has_hidden_gap = guard_ratios > np.maximum(1, _MAX_GUARD_RATIO * error_ratios)
    # A gap that only the guard interval reaches is about to leave it.
    growth_factors = np.maximum(error_ratios**2, _MIN_GROWTH * has_hidden_gap)
    return np.where(is_unknowable, 0, growth_factors)


def _find_failing_cells(analysis: Analysis, metric: str, percentile: int) -> BoolArray:
    """By cell, whether even the guard interval's lower bound is a sample that has no time."""
    counts = analysis.sample_counts
    tail_probabilities = (TAIL_PROBABILITY / GUARD_FAMILY_SIZE,)
    lower_ranks = [
        compute_bound_ranks(count, percentile, tail_probabilities)[0][0]
        for count in counts.tolist()
    ]
    return np.greater(lower_ranks, counts - analysis.count_missing_values(metric))
