"""The terminal table, findings and pages."""

import csv
import re
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from pqlab_analysis import (
    Analysis,
    AnalysisError,
    FigureSpec,
    build_summary,
    build_terminal_table,
    describe_findings,
    render_figures,
    write_comparison,
    write_kernels_report,
    write_report,
)

# Declaring one small figure keeps tests that are not about figures quick.
BAR_FIGURES = [
    FigureSpec(name="bars", kind="bars", x="variant", show="time", select={"size_bytes": 0})
]


def test_report_is_one_page_that_starts_with_the_findings(make_study, tmp_path, read_page):
    study = make_study({"size_bytes": [0, 51200]}, run={"cpu": "Zen 5", "tcp": {"wmem": 4096}})
    summary = write_report(study, tmp_path)
    report_text = read_page(tmp_path / "report.html")
    introduction_text = report_text[: report_text.index("Figures")]
    assert re.search(
        r"handshake time: \+35\.1 ms \(\+50\.\d%\), from 70\.\d+ to 105\.1 ms", introduction_text
    )
    assert "0 by the client, +13,500 by the server" in introduction_text
    assert "CPU time on this host: +0.14 ms by the client" in introduction_text
    assert "tcp.wmem 4096" in report_text
    assert not re.search(r'(src|href)="(?!data:)', (tmp_path / "report.html").read_text("utf-8"))
    file_names = {path.name for path in (tmp_path / "figures").iterdir()}
    assert {
        f"{name}.{suffix}" for name in ("handshake", "ttlb") for suffix in ("png", "pdf", "csv")
    } <= file_names
    stored_summary = pd.read_csv(tmp_path / "summary.csv")
    np.testing.assert_allclose(stored_summary.increase_pct, summary.increase_pct, atol=1e-6)


def test_output_is_independent_of_sample_order(make_study, render_text):
    study = make_study({"size_bytes": [0, 51200], "rtt_ms": [5.0, 50.0]})
    shuffled_study = replace(study, samples=study.samples.sample(frac=1, random_state=1))
    assert render_text(build_terminal_table(Analysis(shuffled_study))) == render_text(
        build_terminal_table(study)
    )
    assert describe_findings(shuffled_study) == describe_findings(study)


@pytest.mark.parametrize("status", ["failed", "timeout"])
def test_categorical_and_string_columns_produce_identical_output(
    make_study, tmp_path, status, render_text
):
    string_study = make_study(
        {"size_bytes": [0, 1000], "loss_unit": ["packet", "batch"]}, figures=BAR_FIGURES
    )
    string_study.samples.loc[:1, "status"] = status
    string_study.samples.loc[:1, "error"] = ["reset", "bad certificate"]
    column_names = ["variant", "network", "loss_unit", "status", "error", "negotiated_group"]
    string_study.samples = string_study.samples.astype(dict.fromkeys(column_names, "str"))
    categorical_study = replace(
        string_study, samples=string_study.samples.astype(dict.fromkeys(column_names, "category"))
    )
    categorical_study.samples["variant"] = categorical_study.samples.variant.cat.set_categories(
        ["pq", "x", "classical"]
    )

    def collect_output(study, directory):
        write_report(study, directory)
        pq_study = replace(study, samples=study.samples.query("variant == 'pq'"))
        terminal_outputs = (
            render_text(build_terminal_table(study)),
            render_text(write_comparison(study, pq_study, directory)),
        )
        contents_by_file_name = {path.name: path.read_bytes() for path in directory.rglob("*.*")}
        return terminal_outputs, describe_findings(study), contents_by_file_name

    assert collect_output(categorical_study, tmp_path / "packed") == collect_output(
        string_study, tmp_path / "plain"
    )
    pd.testing.assert_frame_equal(build_summary(categorical_study), build_summary(string_study))


def test_terminal_table_marks_insignificant_and_unknown_values(
    make_study, fail_samples, render_text
):
    study = make_study(variants={"a": {}, "copy": {}, "pq": {"chain_size": 16000}, "broken": {}})
    fail_samples(study, "variant == 'broken'")
    lines_by_variant = {
        line.split()[0]: line for line in render_text(build_terminal_table(study)).splitlines()
    }
    assert "n.s." in lines_by_variant["copy"]
    assert "n.s." not in lines_by_variant["pq"]
    assert lines_by_variant["broken"].split()[-2:] == ["unknown", "40"]
    assert "40 of 160 connections failed" in describe_findings(study)[-1]


def test_terminal_table_displays_in_a_notebook(make_study):
    study = make_study(variants={"classical": {}, "<b>pq": {}})
    mime_bundle = build_terminal_table(study)._repr_mimebundle_([], [])
    assert "&lt;b&gt;pq" in mime_bundle["text/html"]


def test_terminal_table_does_not_truncate_a_long_name(make_study, render_text):
    variant_name = "SecP384r1MLKEM1024+mldsa87[chain_size=16kB,kernels=portable]"
    terminal_text = render_text(
        build_terminal_table(make_study(variants={"a": {}, variant_name: {"chain_size": 16000}}))
    )
    assert re.search(rf"^{re.escape(variant_name)}\n +105\.1 +\+35\.1", terminal_text, re.MULTILINE)


def test_variants_are_ranked_by_increase(make_study):
    chain_sizes = {"base": 1000, "c": 50000, "a": 1000, "d": 110000, "b": 20000}
    study = make_study(
        variants={name: {"chain_size": chain_bytes} for name, chain_bytes in chain_sizes.items()}
    )
    assert re.search(
        r"least first: a \S+, b \+50\.\d%, c \+101%, d \+151%", describe_findings(study)[0]
    )


def test_failing_variant_is_ranked_last(make_study, fail_samples):
    chain_sizes = {"base": 1000, "broken": 1000, "a": 1000, "b": 1000, "c": 1000, "d": 20000}
    study = make_study(
        variants={name: {"chain_size": chain_bytes} for name, chain_bytes in chain_sizes.items()}
    )
    fail_samples(study, "variant == 'broken'")
    assert re.search(r", d \+50\.\d%, broken unknown\.", describe_findings(study)[0])


def test_findings_without_a_baseline_count_unknown_cells(make_study):
    study = make_study({"rtt_ms": [100.0, 200.0]}, variants={"a": {}})
    study.samples.loc[study.samples.rtt_ms == 200, ["handshake_ms", "ttlb_ms"]] = np.nan
    assert describe_findings(study)[0].endswith(
        "Median handshake time: 200.0 ms. In 1 of 2 cells too many connections failed to know it."
    )


def test_variant_names_are_escaped_in_every_output(make_study, tmp_path, render_text, read_page):
    variant_names = [
        "=1+1",
        "<img src=x>",
        "[/bold]:smile:",
        r"$\nosuch$",
        "_quiet",
        "../up",
        "3-4",
        "né,e",
    ]
    study = make_study(
        {"size_bytes": [0, 1, 2]}, variants={name: {} for name in variant_names}, sample_count=6
    )
    study.figures = [FigureSpec(name="lines", x="size", show="time"), *BAR_FIGURES]
    study.title = study.notes = "<script>"
    write_report(study, tmp_path / "out")
    page_html = (tmp_path / "out/report.html").read_text("utf-8")
    assert "<img src=x>" not in page_html
    assert "<script>" not in page_html
    assert [path.name for path in tmp_path.iterdir()] == ["out"]
    for path in tmp_path.rglob("*.csv"):
        stored_names = {
            row["variant"] for row in csv.DictReader(path.read_text("utf-8").splitlines())
        }
        baseline_names = set() if path.name == "overview.csv" else {"'=1+1"}
        assert stored_names == {"'3-4", *baseline_names, *variant_names} - {"=1+1", "3-4"}
    legend = render_figures(study)["lines"].legends[0]
    assert [text.get_text() for text in legend.get_texts()] == variant_names
    assert not any(text.get_parse_math() for text in legend.get_texts())
    terminal_text, text = (
        render_text(build_terminal_table(study)),
        read_page(tmp_path / "out/report.html"),
    )
    assert [name for name in variant_names if name not in terminal_text or name not in text] == []


def test_partial_run_is_marked_and_skips_unmeasured_figures(
    make_study, tmp_path, render_text, read_page
):
    unmeasured_figure = FigureSpec(name="later", x="size", select={"rtt_ms": 200.0})
    study = make_study({"variant": "pq"}, partial=True, figures=[*BAR_FIGURES, unmeasured_figure])
    write_report(study, tmp_path)
    assert "run is partial" in read_page(tmp_path / "report.html")
    assert "run is partial" in render_text(build_terminal_table(study))
    (figure,) = render_figures(study).values()
    assert figure.get_supxlabel().startswith("PARTIAL RUN")


@pytest.mark.parametrize("row_count", [0, 1, 240])
def test_report_is_written_for_run_without_completed_samples(
    make_study, tmp_path, row_count, render_text, read_page
):
    study = make_study({"loss_pct": 100.0, "size_bytes": [0, 1, 2]}, partial=True)
    null_times = dict.fromkeys(
        ["handshake_ms", "server_handshake_ms", "ttfb_ms", "ttlb_ms"], np.nan
    )
    study.samples = study.samples.assign(status="timeout", **null_times).head(row_count)
    assert write_report(study, tmp_path).value_ms.isna().all()
    assert ("connections failed" in read_page(tmp_path / "report.html")) == bool(row_count)
    assert "partial" in render_text(build_terminal_table(study))


def test_report_removes_only_stale_automatic_figures(make_study, tmp_path):
    (tmp_path / "figures").mkdir()
    for name in ("ttlb-cdf.png", "mine.png"):
        (tmp_path / "figures" / name).touch()
    write_report(make_study(figures=BAR_FIGURES), tmp_path)
    assert {path.stem for path in (tmp_path / "figures").iterdir()} == {"bars", "mine"}


def test_large_sweep_limits_table_rows_and_panels(make_study, render_text):
    sweep = {
        "rtt_ms": [5.0 * step for step in range(1, 26)],
        "loss_pct": [0.0, 1.0, 2.0, 3.0],
        "initcwnd": [4, 10, 20],
        "size_bytes": [0, 1000, 50_000, 200_000],
    }
    study = make_study(sweep, sample_count=6)
    terminal_text = render_text(build_terminal_table(study))
    assert len(terminal_text.splitlines()) < 200
    assert "of 2,400 cells" in " ".join(terminal_text.split())
    assert max(len(figure.axes) for figure in render_figures(study).values()) <= 8


def test_handshake_finding_includes_network_without_minimum_size(make_study):
    study = make_study({"rtt_ms": 10.0}, {"rtt_ms": 300.0, "size_bytes": [1000, 2000]})
    assert "handshake time: best +10.1 ms, worst +300 ms" in describe_findings(study)[0]


def test_failure_warning_includes_most_frequent_error(make_study):
    study = make_study()
    study.samples.loc[:2, ["status", "error"]] = "failed", "bad certificate"
    study.samples.loc[3, ["status", "error"]] = "failed", "reset"
    assert describe_findings(study)[-1].endswith("The most frequent error, in 3: bad certificate")


def test_comparison_matches_cells_and_lists_metadata_differences(
    make_study, tmp_path, render_text, read_page
):
    old_study = make_study(
        {"rtt_ms": [10.0, 20.0]}, run={"cpu": "Zen 4", "link": "netem", "wall_s": 1}
    )
    new_study = make_study(
        {"rtt_ms": [20.0, 30.0]}, run={"cpu": "Zen 5", "link": "netem", "wall_s": 2}
    )
    new_study.samples.loc[new_study.samples.variant == "pq", ["handshake_ms", "ttlb_ms"]] *= 1.1
    terminal_text = render_text(write_comparison(old_study, new_study, tmp_path, ("old", "new")))
    assert "cpu: Zen 4 → Zen 5" in terminal_text
    assert "only one run has them: 4." in terminal_text
    assert "netem" not in terminal_text
    assert "wall_s" not in terminal_text
    assert "on this host" not in read_page(tmp_path / "comparison.html")
    assert "cpu Zen 4 Zen 5" in read_page(tmp_path / "comparison.html")
    comparison_rows = pd.read_csv(tmp_path / "comparison.csv").query(
        "metric == 'ttlb' and percentile == 50"
    )
    assert set(comparison_rows.rtt_ms) == {20}
    assert comparison_rows[comparison_rows.run == "new"].increase_pct.round().tolist() == [0, 10]
    with pytest.raises(AnalysisError, match="no cell in common"):
        write_comparison(old_study, make_study(), tmp_path)


def test_kernel_speedups_are_computed_from_operations_per_second(tmp_path, render_text):
    times_ns = {
        ("X25519", "keygen"): {"portable": 12e3, "aws-lc": 5e3, "ifma": 2e3, "keygen-only": 1e3},
        ("X25519", "derive"): {"portable": 38e3, "aws-lc": 15e3, "ifma": 8e3},
        ("ed25519", "sign"): {"portable": 12e3, "aws-lc": 6e3},
        ("ed25519", "verify"): {"aws-lc": 23e3},
    }
    column_names = ["algorithm", "operation", "kernels", "ns_per_op", "ci_low_ns", "ci_high_ns"]
    benchmark_rows = [
        dict(
            zip(column_names, (*key, kernels, time_ns, time_ns * 0.99, time_ns * 1.01), strict=True)
        )
        for key, times_by_kernels in times_ns.items()
        for kernels, time_ns in times_by_kernels.items()
    ]
    terminal_text = " ".join(
        render_text(write_kernels_report(benchmark_rows, {"cpu": "Zen 5"}, tmp_path, {})).split()
    )
    assert (
        "signing, aws-lc over portable: +100% (+96.0 to +104) here, +108% published"
        in terminal_text
    )
    assert "verification, aws-lc over portable: not measured" in terminal_text
    assert pd.read_csv(tmp_path / "kernels.csv")[column_names].to_dict("records") == benchmark_rows
    chart_rows = pd.read_csv(tmp_path / "figures/x25519.csv", index_col="kernels")
    assert chart_rows.gain_pct.to_dict() == {"portable": 0, "aws-lc": 150, "ifma": 400}
    assert chart_rows.published_gain_pct["aws-lc"] == 113
    assert len(list((tmp_path / "figures").glob("*.pdf"))) == 3


def test_kernels_report_marks_experimental_code(tmp_path, render_text, read_page):
    timing_fields = {"operation": "keygen", "ns_per_op": 2e3, "ci_low_ns": 1e3, "ci_high_ns": 3e3}
    benchmark_rows = [
        {"algorithm": name, "kernels": "liboqs", **timing_fields} for name in ("MLKEM768", "hqc128")
    ]
    experimental_notes = {"hqc128": "the 2023 code", "falcon512": "not measured"}
    terminal_text = render_text(
        write_kernels_report(benchmark_rows, {}, tmp_path, experimental_notes)
    )
    assert [line.split()[0] for line in terminal_text.splitlines() if line.endswith("*")] == [
        "hqc128"
    ]
    for output_text in (" ".join(terminal_text.split()), read_page(tmp_path / "kernels.html")):
        assert "* Experimental code: hqc128 (the 2023 code). The" in output_text
    kernels_table = pd.read_csv(tmp_path / "kernels.csv", keep_default_na=False)
    assert kernels_table.experimental.tolist() == ["", "hqc128"]


def test_timeout_warning_reports_unequal_cell_timeouts(make_study):
    study = make_study()
    study.samples.loc[0, "status"] = "timeout"
    study.samples["timeout_s"] = 60.0
    assert "timeouts range" not in describe_findings(study)[-1]
    study.samples.loc[study.samples["variant"] == "pq", "timeout_s"] = 120.0
    assert "The cells' timeouts range from 60 to 120 s" in describe_findings(study)[-1]
