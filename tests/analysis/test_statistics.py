"""Percentiles and intervals, against tables, theory and simulation."""

import numpy as np
import pytest
from scipy.stats import binom, norm

from pqlab_analysis.statistics.distribution import NO_BASELINE, Distribution, pool_distributions
from pqlab_analysis.statistics.estimate import QUANTITY_SLICES, Estimate
from pqlab_analysis.statistics.intervals import (
    compute_cdf_interval,
    estimate_percentiles,
    estimate_simultaneous_intervals,
)
from pqlab_analysis.statistics.ranks import compute_bound_ranks


def make_distributions(time_arrays_ms, redrawn_count=0):
    return [Distribution(np.sort(row), redrawn_count) for row in time_arrays_ms]


def estimate_cell(times_ms, baseline_times_ms=(), percentile=50, seed=1, redrawn_count=0):
    treatment_distributions = make_distributions([times_ms], redrawn_count)
    baseline_distributions = make_distributions([baseline_times_ms])
    return Estimate(
        *estimate_percentiles(treatment_distributions, baseline_distributions, [percentile], seed)[
            0, 0
        ]
    )


def make_multimodal_sampler(loss_probability, noise_ms=0.2):
    """200 ms, plus a retransmission timeout for each of six packets that is lost."""
    return lambda rng, array_shape: (
        rng.normal(200, noise_ms, array_shape)
        + 1000 * rng.binomial(6, loss_probability, array_shape)
    )


# With loss probabilities near 0.109 and 0.017, the median and p90 lie at the edge of a mode.
SAMPLER_PAIRS = {
    "smooth": (
        lambda rng, array_shape: rng.lognormal(5, 0.5, array_shape),
        lambda rng, array_shape: rng.lognormal(5.2, 0.7, array_shape),
    ),
    "skewed against narrow": (
        make_multimodal_sampler(0),
        lambda rng, array_shape: 200 + rng.exponential(100, array_shape),
    ),
    "median at a gap": (make_multimodal_sampler(0.10), make_multimodal_sampler(0.115)),
    "p90 at a gap": (make_multimodal_sampler(0.016), make_multimodal_sampler(0.0185)),
    "ties": (make_multimodal_sampler(0.05, noise_ms=0), make_multimodal_sampler(0.1, noise_ms=0)),
}


def compute_percentile(times_ms, percentile):
    return np.percentile(times_ms, percentile, method="inverted_cdf")


def compute_true_values(rng, samplers, percentile):
    baseline_ms, treatment_ms = (
        compute_percentile(sampler(rng, 400_000), percentile) for sampler in samplers
    )
    increase_pct = (treatment_ms / baseline_ms - 1) * 100
    return {"time": treatment_ms, "added": treatment_ms - baseline_ms, "increase": increase_pct}


def compute_miss_rate(estimates, quantity, true_value):
    _, lower_bounds, upper_bounds = estimates[:, QUANTITY_SLICES[quantity]].T
    return ((true_value < lower_bounds) | (true_value > upper_bounds)).mean()


@pytest.mark.parametrize("sampler_pair_name", SAMPLER_PAIRS)
@pytest.mark.parametrize(
    ("sample_count", "percentile"),
    [(6, 50), (13, 75), (36, 50), (36, 90), (100, 90), (400, 50), (400, 99)],
)
def test_interval_coverage_is_at_least_93_percent(sampler_pair_name, sample_count, percentile):
    rng, samplers = np.random.default_rng(3), SAMPLER_PAIRS[sampler_pair_name]
    true_values = compute_true_values(rng, samplers, percentile)
    baseline_distributions, treatment_distributions = (
        make_distributions(sampler(rng, (2000, sample_count))) for sampler in samplers
    )
    estimates = estimate_percentiles(
        treatment_distributions, baseline_distributions, [percentile], seed=1
    )[:, 0]
    assert np.isfinite(estimates).all()
    for quantity, true_value in true_values.items():
        assert compute_miss_rate(estimates, quantity, true_value) <= 0.07, quantity


@pytest.mark.parametrize("sampler_pair_name", SAMPLER_PAIRS)
@pytest.mark.parametrize(("sample_count", "percentile"), [(20, 50), (200, 50), (200, 90)])
def test_simultaneous_miss_rate_is_divided_by_family_size(
    sampler_pair_name, sample_count, percentile
):
    rng, samplers, family_size = np.random.default_rng(4), SAMPLER_PAIRS[sampler_pair_name], 10
    true_values = compute_true_values(rng, samplers, percentile)
    baseline_distributions, treatment_distributions = (
        make_distributions(sampler(rng, (8000, sample_count))) for sampler in samplers
    )
    estimates = estimate_simultaneous_intervals(
        treatment_distributions, baseline_distributions, percentile, family_size
    )
    assert np.isfinite(estimates).all()
    for quantity, true_value in true_values.items():
        assert compute_miss_rate(estimates, quantity, true_value) <= 0.06 / family_size, quantity


@pytest.mark.parametrize("family_size", [None, 24, 10_000])
def test_interval_width_matches_normal_theory(family_size):
    rng = np.random.default_rng(1)
    baseline_distributions, treatment_distributions = (
        make_distributions(rng.normal(100, 1, (200, 1000))) for _ in range(2)
    )
    if family_size:
        estimates = estimate_simultaneous_intervals(
            treatment_distributions, baseline_distributions, 50, family_size
        )
    else:
        estimates = estimate_percentiles(
            treatment_distributions, baseline_distributions, [50], seed=1
        )[:, 0]
    # The standard error of a normal sample's median is sigma * sqrt(pi / 2n).
    expected_width_ms = 2 * norm.isf(0.025 / (family_size or 1)) * np.sqrt(np.pi / 2 / 1000)
    assert np.mean(estimates[:, 2] - estimates[:, 1]) == pytest.approx(expected_width_ms, rel=0.1)
    assert np.mean(estimates[:, 5] - estimates[:, 4]) == pytest.approx(
        expected_width_ms * 2**0.5, rel=0.15
    )


@pytest.mark.parametrize("sample_counts", [(100, 100, 100), (20, 100, 500)])
def test_pooled_interval_coverage_is_at_least_93_percent(sample_counts):
    rng = np.random.default_rng(2)
    samplers = [make_multimodal_sampler(loss_probability) for loss_probability in (0.3, 0.05, 0)]
    true_value = compute_percentile(
        np.concatenate([sampler(rng, 200_000) for sampler in samplers]), 75
    )
    sampler_count_pairs = list(zip(samplers, sample_counts, strict=True))
    pooled_distributions = [
        pool_distributions(
            make_distributions(sampler(rng, count) for sampler, count in sampler_count_pairs)
        )
        for _ in range(500)
    ]
    estimates = estimate_percentiles(pooled_distributions, [NO_BASELINE] * 500, [75], seed=1)[:, 0]
    assert np.isfinite(estimates[:, :3]).all()
    assert compute_miss_rate(estimates, "time", true_value) <= 0.07


@pytest.mark.parametrize(
    ("percentile", "min_sample_count"), [(50, 6), (75, 13), (90, 36), (95, 72), (99, 368)]
)
def test_interval_is_nan_below_minimum_sample_count(percentile, min_sample_count):
    sufficient_times_ms, insufficient_times_ms = (
        np.arange(1.0, min_sample_count + 1),
        np.arange(1.0, min_sample_count),
    )
    assert not np.isnan(estimate_cell(sufficient_times_ms, sufficient_times_ms, percentile)).any()
    estimate = estimate_cell(insufficient_times_ms, sufficient_times_ms, percentile)
    assert estimate.value_ms == compute_percentile(insufficient_times_ms, percentile)
    assert np.isnan([estimate.ci_low_ms, estimate.ci_high_ms, estimate.increase_ci_low]).all()
    assert not estimate_cell(
        sufficient_times_ms, insufficient_times_ms, percentile
    ).has_difference_interval


@pytest.mark.parametrize(
    ("sample_count", "expected_ranks"),
    [(6, (1, 6)), (20, (6, 15)), (100, (40, 61)), (1_000_000, (499_020, 500_981))],
)
def test_median_bound_ranks_match_the_binomial_tables(sample_count, expected_ranks):
    assert tuple(np.concatenate(compute_bound_ranks(sample_count, 50))) == expected_ranks


@pytest.mark.parametrize("sample_count", [50, 1000, 100_000])
def test_bound_ranks_match_scipy_at_a_small_tail_probability(sample_count):
    (lower_rank,), (upper_rank,) = compute_bound_ranks(sample_count, 90, (1e-8,))
    assert lower_rank == binom.ppf(1e-8, sample_count, 0.9)
    assert upper_rank == binom.isf(1e-8, sample_count, 0.9) + 1


def test_failed_samples_sort_last():
    times_ms, baseline_times_ms = np.r_[np.arange(1.0, 91), [np.inf] * 10], np.arange(1.0, 101)
    assert estimate_cell(times_ms).value_ms == 50
    p90_estimate = estimate_cell(times_ms, baseline_times_ms, 90)
    assert (p90_estimate.value_ms, p90_estimate.increase_pct) == (90, 0)
    assert p90_estimate.ci_low_ms < 90
    assert np.isnan([p90_estimate.ci_high_ms, p90_estimate.increase_ci_high]).all()
    assert np.isnan(estimate_cell(times_ms, times_ms, 95)[:9]).all()
    assert np.isnan(estimate_cell(baseline_times_ms, times_ms, 95)[3:9]).all()


def test_bootstrap_depends_on_the_seed_and_not_on_other_cells():
    times_ms, baseline_times_ms, other_times_ms = np.random.default_rng(0).exponential(9, (3, 500))
    estimate = estimate_cell(times_ms, baseline_times_ms)
    assert estimate == estimate_cell(times_ms, baseline_times_ms)
    assert estimate != estimate_cell(times_ms, baseline_times_ms, seed=2)
    treatment_distributions = make_distributions([other_times_ms, times_ms])
    baseline_distributions = make_distributions([times_ms, baseline_times_ms])
    assert (
        tuple(
            estimate_percentiles(treatment_distributions, baseline_distributions, [50], seed=1)[
                1, 0
            ]
        )
        == estimate[:9]
    )


def test_pooled_cells_have_equal_weight():
    cell_times_ms = [np.full(1000, 10.0), np.full(10, 20.0), np.full(10, 30.0)]
    pooled_distribution = pool_distributions(make_distributions(cell_times_ms))
    assert pooled_distribution.times.tolist() == [10] * 10 + [20] * 10 + [30] * 10
    pooled_distribution = pool_distributions(make_distributions([[1.0, 5], [2, np.inf]]))
    assert pooled_distribution.times.tolist() == [1, 2, 5, np.inf]


def test_redrawn_samples_shift_each_bound_by_their_count():
    # The time of rank r is r ms, so a shift in rank is the same shift in time.
    times_ms = np.arange(1.0, 101)
    unshifted_estimate, shifted_estimate = (
        estimate_cell(times_ms, times_ms, redrawn_count=count) for count in (0, 7)
    )
    assert shifted_estimate[:3] == (50, 40 - 7, 61 + 7)
    assert shifted_estimate[3:6] == (
        0,
        unshifted_estimate.added_ci_low - 7,
        unshifted_estimate.added_ci_high + 7,
    )
    assert shifted_estimate.increase_ci_low < unshifted_estimate.increase_ci_low
    (reversed_estimate,) = estimate_percentiles(
        make_distributions([times_ms]), make_distributions([times_ms], 7), [50], seed=1
    )[0]
    assert tuple(reversed_estimate[:6]) == (*unshifted_estimate[:3], *shifted_estimate[3:6])


def test_bound_shifted_outside_sample_range_is_nan():
    times_ms = np.arange(1.0, 101)
    estimate = estimate_cell(times_ms, times_ms, percentile=90, redrawn_count=7)
    assert estimate.ci_low_ms == 84 - 7
    assert np.isnan([estimate.ci_high_ms, estimate.added_ci_high]).all()


def test_redrawn_fraction_widens_pools_and_cdf_bands():
    cell_distributions = [Distribution(np.arange(100.0), 10), Distribution(np.arange(50.0), 0)]
    assert pool_distributions(cell_distributions).redrawn_count == 5
    cumulative_fractions = np.array([0.5])
    lower_bounds, upper_bounds = compute_cdf_interval(
        cumulative_fractions, Distribution(cell_distributions[0].times)
    )
    assert np.ravel(
        compute_cdf_interval(cumulative_fractions, cell_distributions[0])
    ) == pytest.approx([lower_bounds[0] - 0.1, upper_bounds[0] + 0.1])


def test_widening_restores_coverage_when_slow_samples_are_redrawn():
    rng, array_shape = np.random.default_rng(5), (500, 1000)
    first_attempt_times_ms = rng.exponential(100, array_shape)
    # A host stall hits a sample with a probability proportional to its duration.
    is_invalid = rng.random(array_shape) < first_attempt_times_ms / 800
    times_ms = np.where(is_invalid, rng.exponential(100, array_shape), first_attempt_times_ms)
    baseline_distributions = make_distributions(rng.exponential(100, array_shape))

    def compute_miss_rates(redrawn_counts):
        treatment_distributions = list(
            map(Distribution, np.sort(times_ms), redrawn_counts, strict=True)
        )
        estimates = estimate_percentiles(
            treatment_distributions, baseline_distributions, [75], seed=1
        )[:, 0]
        assert np.isfinite(estimates).all()
        true_time_ms = 100 * np.log(4)
        return compute_miss_rate(estimates, "time", true_time_ms), compute_miss_rate(
            estimates, "added", 0
        )

    assert min(compute_miss_rates([0] * len(times_ms))) > 0.3
    assert max(compute_miss_rates(is_invalid.sum(axis=1).tolist())) <= 0.05
