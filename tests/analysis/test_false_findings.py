"""The family-wise error rate and the power of the findings, in seeded simulations."""

import re
from dataclasses import replace

import numpy as np
import pytest

from pqlab_analysis import describe_findings

SWEEP_24_CELLS = {"rtt_ms": [10.0 * step for step in range(1, 7)], "loss_pct": [1.0, 2.0, 3.0, 4.0]}
TIME_SAMPLERS = {
    "unimodal": lambda rng, sample_count: rng.lognormal(5, 0.3, sample_count),
    # The median lies at the edge of the first mode.
    "multimodal": lambda rng, sample_count: (
        rng.normal(200, 2, sample_count) + 1000 * rng.binomial(6, 0.105, sample_count)
    ),
}
TRIAL_COUNT = 200


def resample_times(study, sampler, rng, scale_factors=1.0):
    """A copy of `study` in which every cell has the same distribution, times `scale_factors`.

    Its precision is so low that no estimate is omitted from the findings as unresolved.
    """
    times_ms = sampler(rng, len(study.samples)) * scale_factors
    return replace(
        study,
        samples=study.samples.assign(handshake_ms=times_ms, ttlb_ms=times_ms),
        precision_pct=1e9,
    )


def has_reported_difference(findings):
    """Whether a sentence ranks variants, names a cell, or calls any difference significant."""
    finding_text = " ".join(findings)
    sentences = re.findall(r"Added to the .*?(?= Added | No increase |$)", finding_text)
    assert sentences
    return (
        "least first" in finding_text
        or "largest percentage" in finding_text
        or "orst case" in finding_text
        or not all(
            re.search(r"(In (\d+) of \2 cells it|which) cannot be told from zero", sentence)
            for sentence in sentences
        )
    )


@pytest.mark.parametrize("sampler", TIME_SAMPLERS.values(), ids=TIME_SAMPLERS)
@pytest.mark.parametrize(
    ("sweep", "variant_count"),
    [(SWEEP_24_CELLS, 2), ({"loss_pct": 1.0}, 8)],
    ids=["cells", "variants"],
)
def test_false_finding_rate_is_at_most_5_percent(make_study, sampler, sweep, variant_count):
    variants = {f"v{index}": {} for index in range(variant_count)}
    study, rng = make_study(sweep, variants=variants, sample_count=100), np.random.default_rng(11)
    false_finding_count = sum(
        has_reported_difference(describe_findings(resample_times(study, sampler, rng)))
        for _ in range(TRIAL_COUNT)
    )
    assert false_finding_count <= 0.05 * TRIAL_COUNT


@pytest.mark.parametrize("sampler", TIME_SAMPLERS.values(), ids=TIME_SAMPLERS)
def test_findings_report_no_maximum_cell_for_equal_increases(make_study, sampler):
    study, rng = make_study(SWEEP_24_CELLS, sample_count=100), np.random.default_rng(12)
    scale_factors = np.where(study.samples.variant == "pq", 1.5, 1)
    findings = [
        describe_findings(resample_times(study, sampler, rng, scale_factors))[0] for _ in range(60)
    ]
    assert sum("largest percentage" in finding_text for finding_text in findings) <= 3


@pytest.mark.parametrize(
    ("sampler", "scale_factor"),
    [(TIME_SAMPLERS["unimodal"], 1.5), (TIME_SAMPLERS["multimodal"], 50)],
    ids=TIME_SAMPLERS,
)
def test_findings_identify_cell_with_largest_true_increase(make_study, sampler, scale_factor):
    study, rng = make_study(SWEEP_24_CELLS, sample_count=400), np.random.default_rng(13)
    is_slower = study.samples.eval("variant == 'pq' and rtt_ms == 30 and loss_pct == 2")
    scale_factors = np.where(is_slower, scale_factor, 1)
    findings = [
        describe_findings(resample_times(study, sampler, rng, scale_factors))[0] for _ in range(20)
    ]
    assert (
        sum(
            "largest percentage is for 30 ms RTT, 2% loss." in finding_text
            for finding_text in findings
        )
        >= 19
    )


def test_ranking_matches_true_order_and_ties_equal_variants(make_study):
    scale_factors = {"base": 1, "d": 4, "b": 2, "a": 1, "c": 2}
    study = make_study(variants={name: {} for name in scale_factors}, sample_count=400)
    scale_factors = study.samples.variant.map(scale_factors)
    study = resample_times(
        study, TIME_SAMPLERS["unimodal"], np.random.default_rng(14), scale_factors
    )
    ranking_sentence = describe_findings(study)[0]
    assert re.search(
        r"least first: a \S+, b \S+ ≈ c \S+, d \S+\. Variants joined by ≈", ranking_sentence
    )


def test_findings_replace_imprecise_extremum_with_confidence_bound(make_study):
    study = make_study({"rtt_ms": [10.0, 20.0, 30.0]}, sample_count=400)
    scale_factors = np.where(study.samples.eval("variant == 'pq' and rtt_ms == 30"), 1.5, 1)
    study = resample_times(
        study, TIME_SAMPLERS["unimodal"], np.random.default_rng(15), scale_factors
    )
    bounds_match = re.search(
        r"\(best \+([\d.]+)% or less, worst \+([\d.]+)% or more\)", describe_findings(study)[0]
    )
    # The true increases are 0, 0 and 50%.
    assert 0 < float(bounds_match[1]) < float(bounds_match[2]) < 50
