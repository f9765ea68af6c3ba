"""Paired intervals, means and the stopping rule, against known distributions."""

from typing import NamedTuple

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from scipy.optimize import brentq

from pqlab_analysis import Analysis, Study, build_means, build_summary, compute_required_counts
from pqlab_analysis.statistics import stopping
from pqlab_analysis.statistics.estimate import QUANTITY_SLICES, Interval
from pqlab_analysis.statistics.summary import compute_handshake_rate


class LossModel(NamedTuple):
    """A normal time, plus `step_ms` for each packet that is lost."""

    loss_probability: float
    packet_count: int = 4
    step_ms: float = 1000
    base_ms: float = 200
    noise_ms: float = 1

    def compute_percentile(self, percentile):
        loss_counts = np.arange(self.packet_count + 1)
        weights = stats.binom.pmf(loss_counts, self.packet_count, self.loss_probability)
        modes = stats.norm(self.base_ms + self.step_ms * loss_counts, self.noise_ms)
        return brentq(lambda time_ms: weights @ modes.cdf(time_ms) - percentile / 100, 0, 1e5)

    def compute_statistic(self, statistic):
        if statistic == "mean":
            return self.base_ms + self.step_ms * self.packet_count * self.loss_probability
        return self.compute_percentile(statistic)


def make_timeout_model(timeout_probability, **fields):
    return LossModel(timeout_probability, packet_count=1, **fields)


def draw_paired_times(models, rng, shape, noise_correlation=0.0):
    """By model, trial and sample index. The models share each packet's draw, as lanes do."""
    packet_draws = rng.random((max(model.packet_count for model in models), *shape), np.float32)
    shared_noise = rng.normal(size=shape) * noise_correlation**0.5
    return np.stack(
        [
            model.base_ms
            + model.step_ms * (packet_draws[: model.packet_count] < model.loss_probability).sum(0)
            + model.noise_ms
            * (shared_noise + rng.normal(size=shape) * (1 - noise_correlation) ** 0.5)
            for model in models
        ]
    )


def build_trial_study(times_ms, counts=None, is_paired=True, **study_fields):
    """Each trial is a value of `size_bytes`. `counts` is broadcast to models and trials."""
    counts = np.broadcast_to(times_ms.shape[2] if counts is None else counts, times_ms.shape[:2])
    mask = np.arange(counts.max()) < counts[..., np.newaxis]
    variant_codes, trials, sample_indices = np.nonzero(mask)
    names = ["baseline", "treatment"][: len(times_ms)]
    samples = pd.DataFrame(
        {
            "variant": pd.Categorical.from_codes(variant_codes, names),
            "size_bytes": trials,
            "loss_pct": 1.0,
            "rtt_ms": 100.0,
            "sample": sample_indices,
            "status": pd.Categorical.from_codes(np.zeros_like(trials), ["ok", "timeout"]),
            "handshake_ms": times_ms[..., : counts.max()][mask],
        }
    )
    return Study(samples, {name: {} for name in names}, run={"paired": is_paired}, **study_fields)


def compute_miss_rates(estimates, models, statistic):
    """For the treatment's value, added time and increase. An unknown bound is a miss."""
    baseline_ms, treatment_ms = (model.compute_statistic(statistic) for model in models)
    true_values = treatment_ms, treatment_ms - baseline_ms, 100 * (treatment_ms / baseline_ms - 1)
    return [
        1 - ((estimates[:, columns][:, 1] <= value) & (value <= estimates[:, columns][:, 2])).mean()
        for columns, value in zip(QUANTITY_SLICES.values(), true_values, strict=True)
    ]


def run_stopping_rule(times_ms, first_count, **study_fields):
    """Returns the analysis of the samples that the rule took."""
    counts = np.full(times_ms.shape[1], first_count)
    active_trials = np.arange(len(counts))
    while len(active_trials):
        study = build_trial_study(times_ms[:, active_trials], counts[active_trials], **study_fields)
        required_counts = compute_required_counts(study, times_ms.shape[2])[:: len(times_ms)]
        has_grown = required_counts > counts[active_trials]
        counts[active_trials] = required_counts
        active_trials = active_trials[has_grown]
    return Analysis(build_trial_study(times_ms, counts, **study_fields))


# The models, and the correlation of their noise. p90 is at a gap if 10% of samples time out.
SCENARIOS = {
    "smooth": ([LossModel(0, 0, noise_ms=40), LossModel(0, 0, base_ms=240, noise_ms=60)], 0),
    "smooth and correlated": ([LossModel(0, 0, noise_ms=40), LossModel(0, 0, noise_ms=60)], 0.9),
    "overlapping modes": (
        [LossModel(0.1, 8, 60, noise_ms=20), LossModel(0.1, 9, 60, noise_ms=20)],
        0,
    ),
    "one more packet": ([LossModel(0.024, 4), LossModel(0.024, 5)], 0),
    "both just below a gap": ([make_timeout_model(0.095), make_timeout_model(0.098)], 0),
    "gap between the cells": ([make_timeout_model(0.0998), make_timeout_model(0.1002)], 0),
    "treatment just above a gap": ([make_timeout_model(0.01), make_timeout_model(0.102)], 0),
    "gap as wide as the precision": (
        [
            make_timeout_model(0.01, step_ms=13, noise_ms=0.1),
            make_timeout_model(0.102, step_ms=13, noise_ms=0.1),
        ],
        0,
    ),
    "gap narrower than the precision": (
        [make_timeout_model(0.01, step_ms=8), make_timeout_model(0.102, step_ms=8)],
        0,
    ),
    "rare mode": ([make_timeout_model(0.005), make_timeout_model(0.01)], 0),
}


@pytest.mark.parametrize("scenario_name", SCENARIOS)
def test_coverage_under_the_stopping_rule_is_at_least_93_percent(scenario_name):
    models, noise_correlation = SCENARIOS[scenario_name]
    times_ms = draw_paired_times(models, np.random.default_rng(1), (400, 1500), noise_correlation)
    analysis = run_stopping_rule(times_ms, 64)
    for percentile in (50, 90):
        estimates = analysis.get_estimates("handshake", percentile)[1::2]
        assert max(compute_miss_rates(estimates, models, percentile)) <= 0.07
        is_resolved = analysis.get_flags("handshake", percentile)[:, 0]
        assert (is_resolved | (analysis.sample_counts == 1500)).all()


def test_guard_interval_prevents_false_stops_beside_a_gap(monkeypatch):
    """The true p90 is above the gap, so each stop below `max_count` is a false one."""
    model = make_timeout_model(0.101)
    times_ms = draw_paired_times([model], np.random.default_rng(2), (400, 2900))

    def compute_false_stop_rate():
        analysis = run_stopping_rule(times_ms, 256, key_percentiles=(90,))
        values_ms = analysis.get_estimates("handshake", 90)[:, 0]
        return ((analysis.sample_counts < 2900) & (values_ms < 1000)).mean()

    assert compute_false_stop_rate() <= 0.01
    monkeypatch.setattr(stopping, "_MAX_GUARD_RATIO", np.inf)
    assert compute_false_stop_rate() > 0.025


def test_stopping_rule_takes_about_the_count_that_normal_theory_needs():
    models = [LossModel(0, 0, noise_ms=40)] * 2
    times_ms = draw_paired_times(models, np.random.default_rng(3), (40, 6000))
    analysis = run_stopping_rule(times_ms, 64, key_percentiles=(50,), precision_pct=2)
    # The variance of the difference of two normal medians is pi * sigma² / n.
    expected_count = np.pi * (1.96 * 40 / (0.02 * 200)) ** 2
    assert expected_count < analysis.sample_counts.mean() < 2 * expected_count
    assert (analysis.sample_counts[::2] == analysis.sample_counts[1::2]).all()


def test_stopping_rule_ends_where_failures_or_lag_prevent_the_precision():
    times_ms = draw_paired_times([LossModel(0, 0)] * 2, np.random.default_rng(4), (3, 256))
    times_ms[1, 0, ::3] = times_ms[1, 1, ::10] = np.nan
    study = build_trial_study(times_ms)
    study.samples["residual_lag_ms"] = 30 * study.samples.eval(
        "size_bytes == 2 and variant == 'treatment'"
    )
    # p90 is among the failures in trial 0, and may or may not be in trial 1.
    assert compute_required_counts(study, 5000).tolist() == [256, 256, 1024, 1024, 256, 256]
    summary = build_summary(study).query("metric == 'handshake' and percentile == 90")
    assert summary["resolved"].tolist() == [True, False] * 3


@pytest.mark.parametrize(
    "scenario_name", ["smooth and correlated", "overlapping modes", "gap between the cells"]
)
@pytest.mark.parametrize("counts", [(64, 64), (400, 400), (600, 150)])
def test_paired_coverage_is_at_least_93_percent(scenario_name, counts):
    models, noise_correlation = SCENARIOS[scenario_name]
    times_ms = draw_paired_times(models, np.random.default_rng(5), (600, 600), noise_correlation)
    analysis = Analysis(build_trial_study(times_ms, np.array(counts)[:, np.newaxis]))
    for statistic in (50, 90, "mean"):
        for family_size, max_miss_rate in ((1, 0.07), (10, 0.012)):
            estimates = analysis.get_estimates("handshake", statistic, family_size)[1::2]
            assert max(compute_miss_rates(estimates, models, statistic)) <= max_miss_rate


def test_paired_widths_match_resampling_pairs_and_unpaired_runs_ignore_the_pairs():
    models, noise_correlation = SCENARIOS["smooth and correlated"]
    times_ms = draw_paired_times(models, np.random.default_rng(6), (8, 4000), noise_correlation)
    for statistic, function, tolerance in ((50, np.median, 0.2), ("mean", np.mean, 0.05)):
        for is_paired in (True, False):
            estimates = Analysis(build_trial_study(times_ms, is_paired=is_paired)).get_estimates(
                "handshake", statistic
            )
            low, high = stats.bootstrap(
                tuple(times_ms),
                lambda baseline, treatment, axis, function=function: (
                    function(treatment, axis) - function(baseline, axis)
                ),
                paired=is_paired,
                axis=-1,
                n_resamples=300,
                batch=50,
                method="percentile",
                rng=1,
            ).confidence_interval
            assert np.diff(estimates[1::2, 4:6]).mean() == pytest.approx(
                (high - low).mean(), rel=tolerance
            )


@pytest.mark.parametrize("statistic", [50, "mean"])
def test_pool_of_cells_with_shared_seeds_is_no_narrower_than_one_cell(statistic):
    times_ms = draw_paired_times(
        [LossModel(0, 0, noise_ms=40)] * 2, np.random.default_rng(7), (1, 400), 0.8
    )
    for is_paired, expected_ratio in ((True, 1), (False, 1 / 3)):
        analysis = Analysis(build_trial_study(times_ms.repeat(9, axis=1), is_paired=is_paired))
        pool = analysis.estimate_pool(range(1, 18, 2), "handshake", statistic)
        cell = analysis.get_estimate(1, "handshake", statistic)
        for quantity in QUANTITY_SLICES:
            (pool_value, *pool_bounds), (value, *bounds) = (
                estimate.get_interval(quantity) for estimate in (pool, cell)
            )
            assert pool_value == pytest.approx(value)
            assert np.ptp(pool_bounds) / np.ptp(bounds) == pytest.approx(expected_ratio, rel=0.35)


def test_beside_gap_marks_only_a_percentile_at_a_retransmission_gap():
    models = [make_timeout_model(0.02), make_timeout_model(0.1)]
    study = build_trial_study(draw_paired_times(models, np.random.default_rng(8), (1, 1000)))
    rows = build_summary(study).query("beside_gap")
    assert rows[["variant", "metric", "percentile", "resolved"]].to_numpy().tolist() == [
        ["treatment", "handshake", 90, False]
    ]
    study.samples["loss_pct"] = 0.0
    assert not build_summary(study)["beside_gap"].any()


def test_means_table_matches_pandas_and_keeps_unknown_values_blank(make_study, fail_samples):
    study = make_study({"loss_pct": [0.0, 5.0], "size_bytes": 51200}, run={"paired": True})
    study.samples["server_packets"] = study.samples["server_handshake_bytes"] // 1000
    study.samples.loc[study.samples["sample"] < 10, "client_cpu_ms"] = np.nan
    fail_samples(study, "variant == 'pq' and loss_pct == 5 and sample == 3")
    means = build_means(study).set_index(["quantity", "loss_pct", "variant"]).sort_index()
    expected_ms = study.samples.groupby(["loss_pct", "variant"])["ttlb_ms"].mean()
    times = means.loc["ttlb_ms"]
    assert times["value"].tolist()[:3] == pytest.approx(expected_ms.tolist()[:3])
    assert times["added"].tolist()[:2] == pytest.approx(
        [0, expected_ms.iloc[1] - expected_ms.iloc[0]]
    )
    assert times.iloc[3][["value", "ci_low", "added", "increase_pct"]].isna().all()
    assert times["failed"].tolist() == [0, 0, 0, 1]
    packets = means.loc["server_packets", 0, "pq"]
    assert packets[["value", "added", "added_ci_low", "added_ci_high"]].tolist() == pytest.approx(
        [16, 13, 13, 13]
    )
    assert packets["resolved"]
    assert means.loc["client_cpu_ms", "n"].tolist() == [30] * 4
    assert means.loc["client_wire_bytes", "n"].eq(0).all()
    assert means.loc["client_wire_bytes", "value"].isna().all()
    assert means["handshakes_per_core_s"].dropna().tolist() == pytest.approx([20_000] * 4)
    assert compute_handshake_rate(Interval(0.5, 0.25, 1)) == (2000, 1000, 4000)
