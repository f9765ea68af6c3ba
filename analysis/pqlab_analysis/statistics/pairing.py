"""How closely the samples of a cell follow those of its baseline with the same lane seeds.

The interval of a percentile depends on the data only through which samples lie below it. So the
correlation that matters is that of the two cells' indicators "sample i is below the percentile".
"""

from math import sqrt

import numpy as np

from .distribution import DistributionBatch
from .gaps import has_dominant_step
from .ranks import TAIL_PROBABILITY, FloatArray, IntArray

_PRIOR_DISCORDANT_PAIRS = 2
"""Added to the observed count, so that observing none does not give a degenerate interval."""
_STEPS_PER_OCTAVE = 4
"""1 - correlation is rounded up to this grid, so that cells share bootstrap replicates."""


def estimate_correlations(
    treatment: DistributionBatch,
    baseline: DistributionBatch,
    percentile: int,
    tail_probability: float = TAIL_PROBABILITY,
) -> FloatArray:
    """By row, a conservative correlation from 0 to 1 over the indices that both cells have.

    It is 0 if either percentile's interval at `tail_probability` has a gap between modes. The
    two cells' gaps may lie at levels too close for the pairs to separate, with the percentile
    between them, and the true difference is then the whole gap.
    """
    if treatment.sample_indices is None or baseline.sample_indices is None:
        return np.zeros(len(treatment.times))
    cell_count = treatment.template.pooled_cell_count
    design_effect = min(treatment.template.design_effect, baseline.template.design_effect)
    pair_count = min(treatment.time_count, baseline.time_count) // cell_count
    center_level = percentile / 100
    standard_error = sqrt(center_level * (1 - center_level) / pair_count)
    # The true percentile is at an unknown level near the estimate's, so neighbours count too.
    levels = [
        level
        for level in (center_level - standard_error, center_level, center_level + standard_error)
        if 0 < level < 1
    ]
    variance_ratios = np.zeros(len(treatment.times))
    for level in levels:
        count_differences = (
            _count_samples_below(treatment.sample_indices, level)[:, :pair_count]
            - _count_samples_below(baseline.sample_indices, level)[:, :pair_count]
        )
        discordant_counts = (count_differences**2).sum(axis=1) + _PRIOR_DISCORDANT_PAIRS
        unpaired_count = 2 * pair_count * cell_count * design_effect * level * (1 - level)
        variance_ratios += discordant_counts / unpaired_count / len(levels)
    grid_steps = np.ceil(np.log2(variance_ratios.clip(max=1)) * _STEPS_PER_OCTAVE)
    has_gap = np.logical_or(
        *(has_dominant_step(batch, percentile, tail_probability) for batch in (treatment, baseline))
    )
    return np.where(has_gap, 0, 1 - 2 ** (grid_steps / _STEPS_PER_OCTAVE))


def _count_samples_below(sample_indices: IntArray, level: float) -> IntArray:
    """By row and sample index, the samples among the smallest fraction `level`."""
    row_count, time_count = sample_indices.shape
    row_offsets = np.arange(row_count)[:, np.newaxis] * time_count
    flat_indices = sample_indices[:, : round(level * time_count)] + row_offsets
    counts = np.bincount(flat_indices.ravel(), minlength=sample_indices.size)
    return counts.reshape(sample_indices.shape)
