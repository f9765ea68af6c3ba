"""Mutual TLS, external programs, experimental code, unseeded links and missing CPU times."""

import re
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from pqlab_analysis import (
    FigureSpec,
    PublishedSpec,
    build_published_table,
    build_summary,
    build_terminal_table,
    describe_findings,
    render_figures,
    write_comparison,
    write_report,
)

BAR_FIGURE = FigureSpec(name="bars", kind="bars", x="variant", show="time")
CLIENT_CHAIN_METADATA = {"client_chain_bytes": 8046, "client_chain_certificates": 2}
HQC_METADATA = {"experimental": [{"name": "hqc128", "note": "the 2023 code"}]}


@pytest.fixture
def make_mutual_study(make_study):
    """The client's chain adds 20 ms to the server's handshake, and nothing to the client's."""

    def build_study(*sweeps, keys=None, metadata=CLIENT_CHAIN_METADATA, **study_fields):
        variants = {"plain": {}, "mutual": {"client_signature": "mldsa44", **(keys or {})}}
        study = make_study(*sweeps, variants=variants, **study_fields)
        study.run["variants"] = {"mutual": metadata}
        study.samples.loc[study.samples.variant == "mutual", "server_handshake_ms"] += 20
        return study

    return build_study


def join_lines(text):
    return " ".join(text.split())


def test_mutual_tls_is_compared_by_server_handshake(make_mutual_study, render_text):
    study = make_mutual_study()
    text = render_text(build_terminal_table(study))
    assert re.search(r"^variant +handshake +server handshake +added", text)
    assert re.search(r"^mutual +70\.0\d +107\.5 +\+20\.0 +\+22\.\d%", text, re.MULTILINE)
    assert "Differences are in server handshake time, against plain." in join_lines(text)
    assert describe_findings(study)[0].startswith(
        "mutual against plain. Added to the median server handshake time: +20.0 ms"
    )
    assert list(render_figures(study)) == ["server_handshake", "handshake"]
    median_rows = build_summary(study).query("variant == 'mutual' and percentile == 50")
    assert median_rows.set_index("metric").added_ms.round().to_dict() == {
        "handshake": 0,
        "server_handshake": 20,
        "ttfb": 0,
        "ttlb": 0,
    }


def test_cell_without_request_compares_server_handshake_in_mixed_size_sweep(
    make_mutual_study, render_text
):
    text = render_text(build_terminal_table(make_mutual_study({"size_bytes": [0, 1000]})))
    added_times_ms = re.findall(r"^ +mutual +107\.5 +\S+ +(\S+)", text, re.MULTILINE)
    assert [round(float(value.replace("−", "-"))) for value in added_times_ms] == [20, 0]
    assert "(TTLB) or, with no request, in server handshake time" in join_lines(text)


def test_server_handshake_is_accepted_in_specs_and_comparisons(
    make_mutual_study, render_text, tmp_path
):
    cell_selector = {"variant": "mutual"}
    published_spec = PublishedSpec(
        source="s", metric="server_handshake", show="added", select=cell_selector, value=20
    )
    figure_spec = FigureSpec(name="f", metric="server_handshake", kind="bars", x="variant")
    study = make_mutual_study(published=[published_spec], figures=[figure_spec])
    assert build_published_table(study).ours.round().tolist() == [20]
    x_label = render_figures(study)["f"].axes[0].get_xlabel()
    assert x_label == "Median server handshake increase (%)"
    slower_study = make_mutual_study(metadata=CLIENT_CHAIN_METADATA | {"client_chain_bytes": 9000})
    slower_study.samples["server_handshake_ms"] += 5
    text = join_lines(render_text(write_comparison(study, slower_study, tmp_path)))
    assert re.search(r"mutual, run B 70\.0\d 112\.5 \+5\.00", text)
    assert "in mutual (run B): mldsa44, 2 certificates, 9,000 bytes." in text


@pytest.mark.parametrize(
    ("keys", "metadata", "expected_description"),
    [
        ({}, CLIENT_CHAIN_METADATA, "mldsa44, 2 certificates, 8,046 bytes"),
        ({}, {"chain_bytes": 726}, "mldsa44, 2 certificates, size not recorded"),
        ({"client_intermediates": 0}, {}, "mldsa44, one certificate, size not recorded"),
        ({"resume": True}, CLIENT_CHAIN_METADATA, "mldsa44, not sent when a session is resumed"),
    ],
)
def test_table_and_report_include_client_chain_description(
    make_mutual_study, render_text, read_page, tmp_path, keys, metadata, expected_description
):
    study = make_mutual_study(keys=keys, metadata=metadata, figures=[BAR_FIGURE])
    expected_sentence = f"The client's chain in mutual: {expected_description}."
    assert expected_sentence in join_lines(render_text(build_terminal_table(study)))
    write_report(study, tmp_path)
    assert f"Client's chain: {expected_description}" in read_page(tmp_path / "report.html")


def test_null_server_handshake_of_an_external_program_is_not_a_failure(
    make_study, render_text, read_page, tmp_path
):
    variants = {
        "plain": {},
        "curl": {"client_command": ("curl",)},
        "mutual": {"client_signature": "ed25519"},
    }
    study = make_study(variants=variants)
    study.samples.loc[study.samples.variant == "curl", "server_handshake_ms"] = np.nan
    summary = write_report(study, tmp_path)
    assert (summary.failed == 0).all()
    assert summary.query("variant == 'curl' and metric == 'server_handshake'").value_ms.isna().all()
    terminal_text = render_text(build_terminal_table(study))
    assert re.search(r"^curl +70\.0\d$", terminal_text, re.MULTILINE)
    findings_text = " ".join(describe_findings(study))
    for text in (join_lines(terminal_text), findings_text, read_page(tmp_path / "report.html")):
        assert "not recorded with an external program" in text
    assert not re.search("unknown|failed", terminal_text + findings_text)


@pytest.mark.parametrize("variant", ["plain", "mutual"])
def test_server_handshake_that_times_out_is_a_failure(make_mutual_study, variant):
    study = make_mutual_study()
    study.samples.loc[study.samples.variant == variant, "server_handshake_ms"] = np.nan
    summary_rows = build_summary(study).query(
        "variant == @variant and metric == 'server_handshake'"
    )
    assert (summary_rows.failed == 40).all()
    assert "server handshake time: unknown, since too many" in describe_findings(study)[0]


def test_every_output_lists_experimental_code(make_study, render_text, read_page, tmp_path):
    published_spec = PublishedSpec(source="s", select={"variant": "pq"}, value=1)
    unaffected_figure = BAR_FIGURE.model_copy(
        update={"name": "other", "select": [{"variant": "classical"}]}
    )
    study = make_study(
        run={"variants": {"pq": HQC_METADATA}},
        figures=[BAR_FIGURE, unaffected_figure],
        published=[published_spec],
    )
    write_report(study, tmp_path)
    comparison_text = render_text(write_comparison(make_study(), study, tmp_path))
    for text in (
        render_text(build_terminal_table(study)),
        " ".join(describe_findings(study)),
        read_page(tmp_path / "report.html"),
        read_page(tmp_path / "comparison.html"),
        comparison_text,
    ):
        assert "Experimental code in pq: hqc128 (the 2023 code)." in join_lines(text)
    figures = render_figures(study)
    assert "experimental code: hqc128 (the 2023 code)" in join_lines(
        figures["bars"].get_supxlabel()
    )
    assert "experimental" not in figures["other"].get_supxlabel()
    for name in ("summary.csv", "figures/bars.csv"):
        summary_rows = pd.read_csv(tmp_path / name, keep_default_na=False)
        assert set(zip(summary_rows.variant, summary_rows.experimental, strict=True)) == {
            ("classical", ""),
            ("pq", "hqc128"),
        }
    summary_rows = pd.read_csv(tmp_path / "comparison.csv").dropna(subset="experimental")
    assert set(zip(summary_rows.variant, summary_rows.run, strict=True)) == {("pq", "B")}
    assert "hqc128" in pd.read_csv(tmp_path / "published.csv").conditions[0]


def test_summary_and_footnote_list_experimental_code_of_baseline(make_study):
    figure_spec = FigureSpec(name="f", kind="bars", x="variant")
    study = make_study(run={"variants": {"classical": HQC_METADATA}}, figures=[figure_spec])
    assert set(build_summary(study).query("variant == 'pq'").experimental) == {"hqc128 (baseline)"}
    assert "hqc128" in render_figures(study)["f"].get_supxlabel()


@pytest.fixture
def unseeded_study(make_study):
    """In each cell the time of rank r is r ms, and 5 of the 100 samples took two attempts."""
    study = make_study({"loss_pct": [0.0, 1.0]}, sample_count=100, run={"seeded": False})
    times_ms = study.samples["sample"] + 1.0
    attempt_counts = np.where(study.samples["sample"] % 20, 1, 2)
    study.samples = study.samples.assign(
        handshake_ms=times_ms, ttlb_ms=times_ms, attempts=attempt_counts
    )
    return study


def get_median_bounds(summary):
    summary_rows = summary.query("variant == 'pq' and metric == 'handshake' and percentile == 50")
    return summary_rows[["ci_low_ms", "ci_high_ms", "added_ci_low", "added_ci_high"]].to_numpy()


def test_unseeded_link_widens_intervals_only_in_stochastic_cells(unseeded_study, render_text):
    seeded_study = replace(unseeded_study, run={"seeded": True})
    bound_shifts_ms = get_median_bounds(build_summary(unseeded_study)) - get_median_bounds(
        build_summary(seeded_study)
    )
    assert bound_shifts_ms.tolist() == [[0, 0, 0, 0], [-5, 5, -10, 10]]
    expected_warning = "draws: 10 in 2 of 4 cells, and up to 5% of one cell."
    assert expected_warning in describe_findings(unseeded_study)[-1]
    assert expected_warning in join_lines(render_text(build_terminal_table(unseeded_study)))
    assert "not seeded" not in " ".join(describe_findings(seeded_study))


def test_comparison_widens_intervals_only_for_unseeded_run(unseeded_study, tmp_path):
    write_comparison(replace(unseeded_study, run={"seeded": True}), unseeded_study, tmp_path)
    summary_rows = pd.read_csv(tmp_path / "comparison.csv").query("loss_pct == 1")
    assert get_median_bounds(summary_rows)[:, :2].tolist() == [[40, 61], [35, 66]]


def test_reports_omit_null_cpu_times(make_study, read_page, tmp_path):
    study = make_study(figures=[BAR_FIGURE])
    study.samples[["client_cpu_ms", "server_cpu_ms"]] = np.nan
    write_report(study, tmp_path)
    write_comparison(make_study(), study, tmp_path)
    for name in ("report.html", "comparison.html"):
        text = read_page(tmp_path / name)
        assert "Added bytes" in text
        assert not re.search(r"Added CPU time|\bnan\b", text)
    assert "400 16,500 Sweep" in read_page(tmp_path / "report.html")
