"""summary.csv, and the matching of cells to baselines."""

import numpy as np
import pytest

from pqlab_analysis import Analysis, AnalysisError, build_summary, find_comparison_groups


def get_medians(study, metric="ttlb"):
    summary = build_summary(study)
    return summary[(summary.metric == metric) & (summary.percentile == 50)]


def infer_baselines(study, *key_columns):
    """Each cell's baseline, recovered from the summary's numbers, as values of these columns."""
    median_rows = get_medians(study)
    cell_keys = list(median_rows[list(key_columns)].itertuples(index=False, name=None))
    baseline_by_cell = {}
    for cell_key, baseline_ms in zip(
        cell_keys, median_rows.value_ms - median_rows.added_ms, strict=True
    ):
        matching_indices = np.flatnonzero(np.abs(median_rows.value_ms - baseline_ms) < 1e-9)
        baseline_by_cell[cell_key] = (
            cell_keys[matching_indices.item()] if len(matching_indices) else None
        )
    return baseline_by_cell


def test_summary_has_the_documented_columns_and_correct_values(make_study):
    study = make_study({"size_bytes": [0, 51200], "loss_pct": 5.0}, sample_count=101)
    study.samples = study.samples.sample(frac=1, random_state=1)
    summary = build_summary(study)
    assert len(summary) == 4 * 4 * 5
    assert list(summary.variant.unique()) == ["classical", "pq"]
    assert list(summary.columns[-17:-6]) == [
        *("metric", "percentile", "n", "failed", "value_ms", "ci_low_ms", "ci_high_ms"),
        *("added_ms", "increase_pct", "increase_ci_low", "increase_ci_high"),
    ]
    for row in summary.itertuples():
        treatment_ms, baseline_ms = (
            study.samples.query(f"variant == '{name}' and size_bytes == {row.size_bytes}")[
                f"{row.metric}_ms"
            ].quantile(row.percentile / 100)
            for name in (row.variant, "classical")
        )
        assert row.value_ms == pytest.approx(treatment_ms)
        assert row.increase_pct == pytest.approx((treatment_ms / baseline_ms - 1) * 100, abs=1e-9)


def test_body_timeout_preserves_handshake_time(make_study):
    study = make_study({"size_bytes": 1000})
    is_timed_out = (study.samples.variant == "pq") & (study.samples["sample"] < 25)
    study.samples.loc[is_timed_out, ["status", "ttlb_ms"]] = "timeout", np.nan
    handshake_row, ttlb_row = (
        get_medians(study, metric).iloc[1] for metric in ("handshake", "ttlb")
    )
    assert (handshake_row.n, handshake_row.failed, round(handshake_row.value_ms)) == (40, 0, 105)
    assert (ttlb_row.n, ttlb_row.failed) == (40, 25)
    assert np.isnan([ttlb_row.value_ms, ttlb_row.increase_pct]).all()


def test_difference_in_lag_is_not_significant(make_study):
    study = make_study(
        {"rtt_ms": [35.0, 36.0]}, variants={"a": {}, "lagging": {}, "slower": {}}, sample_count=400
    )
    samples = study.samples
    samples["residual_lag_ms"] = 0.02 + 0.1 * (samples.variant == "lagging")
    samples["ttlb_ms"] += samples.residual_lag_ms + 0.1 * (samples.variant == "slower")
    median_rows = get_medians(study).query("variant != 'a'")
    assert median_rows.added_ms.tolist() == pytest.approx([0.1] * 4, abs=0.01)
    assert median_rows.distinguishable.tolist() == [False, True] * 2
    assert (median_rows.increase_ci_low > 0).tolist() == [False, True] * 2
    analysis = Analysis(study)
    for variant, is_significant in ("lagging", False), ("slower", True):
        pooled_estimate = analysis.estimate_pool(
            analysis.grid.select_cells([{"variant": variant}]), "ttlb", 75
        )
        assert pooled_estimate.is_significant == is_significant


def test_distinguishable_is_false_for_identical_variants(make_study):
    study = make_study(variants={"a": {}, "copy": {}, "pq": {"chain_size": 16000}})
    median_rows = get_medians(study)
    assert median_rows.distinguishable.isna().tolist() == [True, False, False]
    assert median_rows.distinguishable.tolist()[1:] == [False, True]


def test_cell_without_a_baseline_has_no_difference(make_study):
    study = make_study({"rtt_ms": 35.0}, {"variant": "pq", "rtt_ms": 36.0})
    baseline_by_cell = infer_baselines(study, "variant", "rtt_ms")
    assert (baseline_by_cell["pq", 35], baseline_by_cell["pq", 36]) == (("classical", 35), None)


def test_null_axis_value_is_a_distinct_level(make_study):
    study = make_study({"loss_burst": [None, 3.0]})
    study.samples = study.samples.query("variant == 'pq' or loss_burst == 3")
    assert get_medians(study).added_ms.notna().tolist() == [False, True, True]


def test_unknown_axis_distinguishes_cells(make_study):
    assert get_medians(make_study({"ecn": [False, True]})).n.tolist() == [40] * 4


def test_baseline_axis_also_sets_the_axis_that_inherits_it(make_study):
    study = make_study({"initcwnd": [10, 20]}, baseline={"initcwnd": 10})
    assert infer_baselines(study, "variant", "initcwnd")["pq", 20] == ("pq", 10)
    study.baseline = {"variant": "classical", "initcwnd": 10}
    assert set(infer_baselines(study, "variant", "initcwnd").values()) == {("classical", 10)}


def test_explicitly_set_axis_does_not_inherit_the_baseline_value(make_study):
    sweep = {"variant": "pq", "initcwnd": [10, 20], "client_initcwnd": [10, 20]}
    baseline_by_cell = infer_baselines(
        make_study(sweep, baseline={"initcwnd": 10}), "initcwnd", "client_initcwnd"
    )
    assert (baseline_by_cell[20, 20], baseline_by_cell[20, 10]) == ((10, 20), (10, 10))


def test_correlated_axes_are_not_matched(make_study):
    study = make_study({}, {"bandwidth_mbit": 1.0, "rtt_ms": 200.0})
    study.baseline = {"bandwidth_mbit": 1000.0}
    assert infer_baselines(study, "variant", "bandwidth_mbit")["pq", 1] is None


def test_preset_baseline_overrides_only_preset_axes(make_study):
    fibre_sweep = {"network": "fibre", "rtt_ms": 4.0, "loss_pct": [0.0, 1.0]}
    satellite_sweep = {"network": "geo", "rtt_ms": 650.0, "queue_packets": None, "queue_ms": 650.0}
    study = make_study(
        fibre_sweep, satellite_sweep | {"loss_pct": [1.0, 2.0]}, baseline={"network": "fibre"}
    )
    baseline_by_cell = infer_baselines(study, "variant", "network", "loss_pct")
    assert (baseline_by_cell["pq", "geo", 1], baseline_by_cell["pq", "geo", 2]) == (
        ("pq", "fibre", 1),
        None,
    )


def test_queue_in_ms_is_the_baseline_of_a_queue_in_packets(make_study):
    study = make_study({}, {"queue_packets": None, "queue_ms": 50.0}, baseline={"queue_ms": 50.0})
    assert get_medians(study).added_ms.notna().all()


@pytest.mark.parametrize(
    ("baseline", "expected_baseline"),
    [
        ({}, "a[kernels=x]"),
        ({"variant": "a"}, "a[kernels=y]"),
        ({"kernels": "x"}, "b[kernels=x]"),
        ({"variant": "a", "kernels": "x"}, "a[kernels=x]"),
    ],
)
def test_baseline_is_matched_among_expanded_variants(make_study, baseline, expected_baseline):
    variants = {
        f"{name}[kernels={kernels}]": {"kernels": kernels} for name in "ab" for kernels in "xy"
    }
    study = make_study(variants=variants, baseline=baseline)
    assert infer_baselines(study, "variant")["b[kernels=y]",] == (expected_baseline,)


@pytest.mark.parametrize(
    ("baseline", "expected_message"),
    [
        ({"variant": "clasical"}, "baseline: no cell has variant = clasical: did you mean"),
        ({"initcwnd": 20}, "baseline: no cell has initcwnd = 20: expected one of 10"),
        ({"initcwn": 10}, "did you mean 'initcwnd'"),
    ],
)
def test_baseline_that_matches_no_cell_is_rejected(make_study, baseline, expected_message):
    with pytest.raises(AnalysisError, match=expected_message):
        build_summary(make_study(baseline=baseline))


@pytest.mark.parametrize(
    ("baseline", "group_columns"),
    [({}, ["rtt_ms", "initcwnd"]), ({"initcwnd": 20}, ["rtt_ms"]), ({"rtt_ms": 9.0}, ["initcwnd"])],
)
def test_comparison_groups_join_cells_with_their_baselines(make_study, baseline, group_columns):
    study = make_study({"rtt_ms": [9.0, 35.0], "initcwnd": [4, 10, 20]}, sample_count=1)
    cells = study.samples.loc[:, :"network"]
    group_indices = find_comparison_groups(cells.to_dict("records"), study.variants, {}, baseline)
    assert group_indices == cells.groupby(group_columns, sort=False).ngroup().tolist()


def test_baseline_keys_are_not_parsed_from_variant_name(make_study):
    variants = {f"a[kernels={name}]": {"kernels": name} for name in "xy"}
    study = make_study(variants=variants, variant_origins={}, baseline={"kernels": "x"})
    with pytest.raises(AnalysisError, match="no variant has a list for kernels"):
        build_summary(study)
