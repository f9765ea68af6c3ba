"""The ranks of the order statistics that estimate and bound a percentile. Ranks count from 1."""

from functools import lru_cache
from math import asin, ceil, log, pi
from statistics import NormalDist

import numpy as np
from numpy.typing import NDArray

FloatArray = NDArray[np.float64]
IntArray = NDArray[np.int64]
BoolArray = NDArray[np.bool_]

TAIL_PROBABILITY = 0.025
"""The probability that one bound of a 95% interval excludes the true value."""
GUARD_FAMILY_SIZE = 10
"""The stopping rule also checks the interval with 1/10 of that probability, its guard interval."""
REPLICATE_COUNT = 4000
_TAIL_SPLIT_COUNT = 17


def get_min_sample_count(percentile: int, family_size: int = 1) -> int:
    """The fewest samples whose maximum is an upper bound of the percentile."""
    return ceil(log(TAIL_PROBABILITY / family_size, percentile / 100))


def has_enough_samples(sample_count: int, percentile: int) -> bool:
    return sample_count >= get_min_sample_count(percentile)


def get_percentile_rank(sample_count: int, percentile: int) -> int:
    return -(-sample_count * percentile // 100)


@lru_cache(maxsize=4096)
def compute_bound_ranks(
    sample_count: int, percentile: int, tail_probabilities: tuple[float, ...] = (TAIL_PROBABILITY,)
) -> tuple[IntArray, IntArray]:
    """For each tail probability, the ranks of the lower and of the upper bound.

    A rank of 0 or `sample_count + 1` means that no sample is such a bound.
    """
    success_counts = np.arange(1, sample_count + 1)

    def compute_lower_ranks(probability: float) -> IntArray:
        log_ratios = np.log(
            (sample_count - success_counts + 1) / success_counts * probability / (1 - probability)
        )
        log_pmf = sample_count * np.log1p(-probability) + np.r_[0, np.cumsum(log_ratios)]
        return np.searchsorted(np.cumsum(np.exp(log_pmf)), tail_probabilities, "right")

    # By symmetry, since 1 - CDF would lose the precision of a small tail probability.
    upper_ranks = sample_count + 1 - compute_lower_ranks(1 - percentile / 100)
    return compute_lower_ranks(percentile / 100), upper_ranks


@lru_cache(maxsize=1024)
def split_tail_probability(tail_probability: float, correlation: float = 0) -> tuple[float, ...]:
    """Tail probabilities Φ(-z cos θ), for θ from 0 to π/2 + asin(`correlation`).

    Φ(-z) is `tail_probability`. Element i and element -1 - i belong to a point on the ellipse
    z1² + 2 r z1 z2 + z2² = (1 - r²) z², where r is `correlation`.
    """
    normal_distribution = NormalDist()
    z_scores = normal_distribution.inv_cdf(tail_probability) * np.cos(
        np.linspace(0, pi / 2 + asin(correlation), _TAIL_SPLIT_COUNT)
    )
    return tuple(map(normal_distribution.cdf, z_scores.tolist()))


@lru_cache(maxsize=1024)
def draw_bootstrap_ranks(
    treatment_count: int, baseline_count: int, percentile: int, seed: int, correlation: float = 0
) -> tuple[IntArray, IntArray, IntArray]:
    """The distinct bootstrap replicates, as three arrays.

    They hold the number of treatment samples below the true percentile, the same number for the
    baseline, and how often that pair was drawn. A resampled pair has one outcome for both cells
    with probability `correlation`, and independent outcomes otherwise, as has an unpaired sample.
    """
    treatment_rng, baseline_rng, pair_rng = (
        np.random.default_rng([seed % 2**64, sample_count, percentile, stream_index])
        for stream_index, sample_count in enumerate((treatment_count, baseline_count, 0))
    )
    level, pair_count = percentile / 100, min(treatment_count, baseline_count)
    shared_counts = pair_rng.binomial(pair_count, correlation, REPLICATE_COUNT)
    shared_ranks = pair_rng.binomial(shared_counts, level)
    treatment_ranks = shared_ranks + treatment_rng.binomial(treatment_count - shared_counts, level)
    baseline_ranks = shared_ranks + baseline_rng.binomial(baseline_count - shared_counts, level)
    encoded_pairs, frequencies = np.unique(
        treatment_ranks * (baseline_count + 1) + baseline_ranks, return_counts=True
    )
    return encoded_pairs // (baseline_count + 1), encoded_pairs % (baseline_count + 1), frequencies
