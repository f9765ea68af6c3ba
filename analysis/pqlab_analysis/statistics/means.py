"""Estimates of means and of their differences.

A mean's error is a sum of one term for each sample index, its *influence*. Subtracting the
baseline's influences index by index gives the variance that resampling pairs would, in closed form,
and an index that only one cell has contributes only that cell's term.
"""

from collections.abc import Sequence
from statistics import NormalDist
from typing import NamedTuple

import numpy as np

from .estimate import mask_unknown_values
from .ranks import TAIL_PROBABILITY, FloatArray

MIN_SAMPLE_COUNT = 6
_PRIOR_OUTLIERS_PER_Z_SQUARED = 0.65
"""At 95%, the variance allows for 2.5 outliers more than were observed."""


class MeanBatch(NamedTuple):
    """Each field has a row for each cell or pool."""

    values: FloatArray
    influences: FloatArray
    """By sample index. NaN if there are too few samples for an interval."""
    redraw_bias_bounds: FloatArray


def compute_means(values: FloatArray, redrawn_counts: FloatArray) -> MeanBatch:
    """`values` is by cell and sample index: NaN if not recorded, infinity if never reached."""
    is_recorded = ~np.isnan(values)
    counts = is_recorded.sum(axis=1)
    with np.errstate(invalid="ignore", divide="ignore"):
        means = np.where(is_recorded, values, 0).sum(axis=1) / counts
        influences = np.where(is_recorded, (values - means[:, None]) / counts[:, None], 0)
        influences[counts < MIN_SAMPLE_COUNT] = np.nan
        return MeanBatch(means, influences, redrawn_counts * np.ptp(influences, axis=1))


def combine_means(
    batches: Sequence[MeanBatch], weights: Sequence[float | FloatArray], is_paired: bool
) -> MeanBatch:
    """The weighted sum of `batches`, row by row."""
    widths = [batch.influences.shape[1] for batch in batches]
    offsets = np.zeros(len(widths), np.int64) if is_paired else np.cumsum([0, *widths[:-1]])
    row_count = len(batches[0].values)
    influences = np.zeros((row_count, max(offsets + widths)))
    values, bias_bounds = np.zeros((2, row_count))
    with np.errstate(invalid="ignore"):
        for batch, weight, offset, width in zip(batches, weights, offsets, widths, strict=True):
            values += weight * batch.values
            influences[:, offset : offset + width] += np.reshape(weight, (-1, 1)) * batch.influences
            bias_bounds += np.abs(weight) * batch.redraw_bias_bounds
    return MeanBatch(values, influences, bias_bounds)


def _divide_or_zero(numerators: FloatArray, denominators: FloatArray) -> FloatArray:
    return np.divide(numerators, denominators, np.zeros_like(numerators), where=denominators != 0)


def _compute_squared_outlier_influences(batch: MeanBatch) -> FloatArray:
    """The squared influence of the samples that dominate the variance."""
    squares = batch.influences**2
    return _divide_or_zero((squares**2).sum(axis=1), squares.sum(axis=1))


def _compute_margins(
    batch: MeanBatch, squared_outlier_influences: FloatArray, z_score: float
) -> FloatArray:
    """The offsets of the estimate, its lower bound and its upper bound from the estimate.

    Under loss a few retransmission timeouts dominate a mean, and a normal interval is too narrow.
    So the variance includes outliers that may have been missed, and the bound on the side of the
    skew moves by the first Cornish-Fisher term.
    """
    squares = batch.influences**2
    variances = squares.sum(axis=1)
    prior_variances = _PRIOR_OUTLIERS_PER_Z_SQUARED * z_score**2 * squared_outlier_influences
    margins = z_score * np.sqrt(variances + prior_variances) + batch.redraw_bias_bounds
    third_moments = (squares * batch.influences).sum(axis=1)
    shifts = _divide_or_zero(third_moments, variances) * (2 * z_score**2 + 1) / 6
    return np.column_stack(
        [np.zeros_like(margins), shifts.clip(max=0) - margins, shifts.clip(min=0) + margins]
    )


def estimate_means(
    treatment: MeanBatch, baseline: MeanBatch | None, is_paired: bool, family_size: int = 1
) -> FloatArray:
    """Rows of `ESTIMATE_FIELDS`, such that `family_size` intervals hold with 95% confidence."""
    z_score = -NormalDist().inv_cdf(TAIL_PROBABILITY / family_size)
    estimates = np.full((len(treatment.values), 3, 3), np.nan)
    with np.errstate(invalid="ignore", divide="ignore"):
        outliers = _compute_squared_outlier_influences(treatment)
        estimates[:, 0] = treatment.values[:, None] + _compute_margins(treatment, outliers, z_score)
        estimates[:, 0] = estimates[:, 0].clip(min=0)
        if baseline is not None:
            baseline_outliers = _compute_squared_outlier_influences(baseline)

            def compute_difference_margins(factors: float | FloatArray) -> FloatArray:
                """For `treatment - factors * baseline`."""
                difference = combine_means([treatment, baseline], [1, -factors], is_paired)
                # Either cell's outlier may occur without its pair's, even if none was seen to.
                max_outliers = np.maximum(outliers, factors**2 * baseline_outliers)
                return _compute_margins(difference, max_outliers, z_score)

            ratios = treatment.values / baseline.values
            added_values = treatment.values - baseline.values
            estimates[:, 1] = added_values[:, None] + compute_difference_margins(1)
            # The delta method.
            ratio_margins = compute_difference_margins(ratios) / baseline.values[:, None]
            estimates[:, 2] = 100 * (ratios[:, None] - 1 + ratio_margins)
    estimates[:, :, 0][~np.isfinite(estimates[:, :, 0])] = np.nan
    return mask_unknown_values(estimates.reshape(len(estimates), -1))
