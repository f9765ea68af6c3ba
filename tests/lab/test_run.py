"""Complete runs, from Python and from the command line."""

import json
import os
import pty
import subprocess
from pathlib import Path

import nbclient
import nbformat
import pandas as pd
import pytest

import pqlab
from pqlab import InputError
from pqlab.config.catalog import get_experimental_notes
from pqlab.execution.plan import build_assignment, build_plan
from pqlab.execution.runner_process import start_runner
from pqlab.storage import sample_store
from pqlab.storage.schema import ROW_COLUMNS, SCHEMA


def run_comparison(*variants, out="out", **experiment_keys):
    return pqlab.compare(*variants, out=out, report=False, **experiment_keys)


def test_compare_measures_reports_and_stores_a_repeatable_experiment(cli, read_complete_run):
    process = cli("compare", "classical", "pq", "--rtt=100ms", "--size=0,10kB", "--samples=8")
    directory = Path("results/compare")
    sample_rows = read_complete_run(directory, cell_count=4, sample_count=8)
    assert list(sample_rows.columns) == SCHEMA.names
    assert (sample_rows["status"] == "ok").all()
    assert (sample_rows["handshake_ms"] >= 200).all()
    assert (sample_rows["ttlb_ms"][sample_rows["size_bytes"] > 0] >= 300).all()
    negotiated_groups = set(
        zip(sample_rows["variant"], sample_rows["negotiated_group"], strict=True)
    )
    assert negotiated_groups == {("classical", "X25519"), ("pq", "X25519MLKEM768")}

    run_metadata = json.loads((directory / "run.json").read_text())
    assert (run_metadata["format"], run_metadata["complete"]) == (2, True)
    assert (run_metadata["link"], run_metadata["seeded"]) == ("userspace", True)
    assert run_metadata["kernel_hz"] in (100, 250, 300, 1000)
    assert run_metadata["serial_s"] == pytest.approx(sample_rows["ttlb_ms"].sum() / 1000)
    assert run_metadata["wall_s"] > 0.3
    assert {"pqlab", "aws-lc", "liboqs", "linux"} == run_metadata["versions"].keys()
    assert set(pd.read_csv(directory / "summary.csv")["variant"]) == {"classical", "pq"}
    assert list(directory.glob("figures/*.png"))
    assert str(directory / "report.html") in process.stdout
    assert "\x1b" not in process.stdout + process.stderr
    assert "\r" not in process.stdout + process.stderr

    repeated_results = pqlab.run(directory / "experiment.toml", "again", report=False)
    assert repeated_results.experiment == pqlab.load(directory).experiment
    assert repeated_results.experiment.link == "userspace"

    assert "again" in cli("report", directory, "again", "--out", "both").stdout
    assert list(Path("both").glob("*.html"))


def test_samples_match_pandas_and_modifying_them_changes_no_result(monkeypatch):
    monkeypatch.setattr(sample_store, "_MIN_BATCH_ROWS", 1)
    for sample_count in 2, 4, 6:
        results = run_comparison("pq", "classical", rtt="100ms", samples=sample_count)
    samples = results.samples
    pd.testing.assert_frame_equal(samples, pd.read_parquet("out/samples.parquet"))
    assert samples.query("variant == 'pq'")["variant"].value_counts().to_dict() == {"pq": 6}
    samples.loc[:, "ttlb_ms"] = 0.0
    assert (results.summary.query("percentile == 50")["value_ms"] >= 200).all()
    assert "category" not in set(map(str, results.summary.dtypes))
    results.summary["value_ms"] = 0.0
    assert pd.read_csv(results.write_report().with_name("summary.csv"))["value_ms"].min() >= 200

    categorical_samples = results.study.samples
    assert categorical_samples.memory_usage(deep=True).sum() < samples.memory_usage(deep=True).sum()
    assert list(categorical_samples.groupby("variant").size().items()) == [
        ("classical", 6),
        ("pq", 6),
    ]


def test_tilde_expands_to_the_home_directory(monkeypatch):
    monkeypatch.setenv("HOME", str(Path("home").absolute()))
    run_comparison("pq", rtt="100ms", samples=2, out="~/out")
    pqlab.load("~/out").write_report("~/page")
    assert pqlab.estimate("~/out/experiment.toml", "~/out").missing == 0
    assert [path.name for path in Path().iterdir()] == ["home"]
    assert Path("home/page/report.html").exists()


def test_results_remain_readable_after_working_directory_change(monkeypatch):
    results = run_comparison("pq", rtt="100ms", samples=2)
    report_path = results.path.resolve() / "report.html"
    Path("elsewhere").mkdir()
    monkeypatch.chdir("elsewhere")
    assert len(results.samples) == 2
    assert results.write_report() == report_path


def test_manual_documents_every_column_and_metadata_key():
    results = run_comparison("pq", rtt="100ms", samples=2)
    docs_directory = Path(__file__).parents[2] / "docs"
    manual_text = (docs_directory / "results.md").read_text() + (
        docs_directory / "statistics.md"
    ).read_text()
    field_names = [*results.samples, *results.summary, *results.run, *results.run["variants"]["pq"]]
    assert [name for name in field_names if f"`{name}`" not in manual_text] == []


def test_runner_executes_multiple_assignments_and_emits_schema_columns():
    experiment = pqlab.comparison("pq", rtt="100ms")
    (cell,) = experiment.cells
    with start_runner(build_plan(experiment)) as runner:
        # The second has no sample, and the third is large enough for another shard.
        for start_index, end_index in (0, 2), (2, 2), (5, 45), (50, 53):
            assignment, row_batches = (
                build_assignment([cell], {cell: [(start_index, end_index)]}),
                [],
            )
            assert (
                runner.estimate_assignment(assignment)["serial_s"]
                >= (end_index - start_index) * 0.2
            )
            runner.measure_assignment(assignment, row_batches.append)
            sample_rows = list(map(json.loads, b"".join(row_batches).splitlines()))
            assert sorted(row["sample"] for row in sample_rows) == list(
                range(start_index, end_index)
            )
            assert all(row.keys() == {"cell", *ROW_COLUMNS} for row in sample_rows)


def test_automatic_timeout_of_a_cell_is_independent_of_other_cells():
    single_cell_results = run_comparison("classical", rtt="100ms", samples=1, out="alone")
    multi_cell_results = run_comparison("classical", rtt=["100ms", "4s"], samples=1, out="mixed")
    timeouts_s = multi_cell_results.samples.set_index("rtt_ms")["timeout_s"]
    assert single_cell_results.samples["timeout_s"].item() == timeouts_s[100] < timeouts_s[4000]
    assert multi_cell_results.run["timeout_s"] == timeouts_s[4000]
    assert 'timeout = "auto"' in Path("mixed/experiment.toml").read_text()


def test_every_use_of_experimental_code_is_recorded_and_printed(cli):
    classical_variant = {"group": "X25519", "signature": "ed25519"}
    algorithms_by_key = {
        "group": "hqc128",
        "key_shares": "frodo640aes",
        "signature": "falcon512",
        "ca_signature": "mayo1",
        "client_signature": "falcon1024",
    }
    variants = {key: classical_variant | {key: name} for key, name in algorithms_by_key.items()}
    experiment = {"variants": {"classical": {}, **variants}, "sweep": {"rtt": "300ms"}}
    recorded_variants = pqlab.run(experiment, "out", samples=2, report=False).run["variants"]
    experimental_notes = get_experimental_notes()
    assert {name: variant["experimental"] for name, variant in recorded_variants.items()} == {
        "classical": [],
        **{
            key: [{"name": name, "note": experimental_notes[name]}]
            for key, name in algorithms_by_key.items()
        },
    }
    report_stdout = cli("report", "out").stdout
    assert [
        name for name in algorithms_by_key.values() if experimental_notes[name] not in report_stdout
    ] == []
    assert experimental_notes["hqc128"] in cli("trace", "hqc128+ed25519", "--rtt=300ms").stdout


def test_serial_mode_limits_open_connections_to_one():
    run_metadata = run_comparison("classical", samples=4, rtt="100ms", serial=True).run
    assert run_metadata["peak_open"] == 1
    assert run_metadata["wall_s"] > run_metadata["serial_s"] >= 0.8


def test_dry_run_prints_counts_and_writes_nothing(cli):
    stdout = cli("compare", "--size", "0,1kB", "--samples", 5000, "--dry-run").stdout
    estimate_fields = dict(line.split(":", 1) for line in stdout.splitlines())
    assert (estimate_fields["Cells"].strip(), estimate_fields["Connections"].strip()) == (
        "6",
        "30,000",
    )
    assert {"Time", "Disk"} <= estimate_fields.keys()
    assert list(Path().iterdir()) == []


def test_runner_validation_error_includes_variant_and_creates_no_directory(cli):
    error_message = cli.run_expecting_error("compare", "pq", "--chain-size", "1kB", "--out", "out")
    assert error_message.startswith("pqlab: variant pq: chain_size: ")
    assert not Path("out").exists()


def run_presets(**report_options):
    experiment = {"samples": 6, "variants": ["classical", "hybrid", "pq"], **report_options}
    return pqlab.run(experiment, "out", progress=False).path


def test_published_difference_is_omitted_under_another_baseline():
    published_spec = {"select": {"variant": "pq"}, "value": 1, "source": "A paper", "show": "added"}
    directory = run_presets(published=[published_spec])
    for baseline, is_included in (("classical", True), ("hybrid", False)):
        report_path = pqlab.load(directory, baseline).write_report()
        assert ("A paper" in report_path.read_text()) == is_included
        assert (directory / "published.csv").exists() == is_included


def test_baseline_that_invalidates_a_figure_does_not_modify_report(read_files):
    figure_spec = {"name": "pq", "kind": "bars", "x": "variant", "select": {"variant": "pq"}}
    directory = run_presets(figure=[figure_spec])
    files_before = read_files(directory)
    with pytest.raises(InputError, match="figure pq: no selected cell has a baseline"):
        pqlab.load(directory, "pq").write_report()
    assert read_files(directory) == files_before


def test_total_packet_loss_produces_timeouts_and_null_percentiles():
    results = run_comparison("classical", "pq", loss="100%", timeout="300ms", samples=6)
    assert (results.samples["status"] == "timeout").all()
    assert set(results.samples["timeout_s"]) == {results.run["timeout_s"]} == {0.3}
    assert results.summary["value_ms"].isna().all()
    assert (results.summary["failed"] == 6).all()


def test_handshake_at_9600_bits_per_second_includes_its_serialization_time():
    sample_rows = run_comparison("classical", bandwidth="9600 bit/s", samples=2).samples
    assert (sample_rows["status"] == "ok").all()
    assert (sample_rows["handshake_ms"] > sample_rows["server_handshake_bytes"] * 8 / 9.6).all()


def test_handshake_at_zero_rtt_includes_cpu_and_serialization_time():
    sample_rows = run_comparison("classical", rtt=0, bandwidth="1Mbit", samples=2).samples
    assert (sample_rows["status"] == "ok").all()
    assert (sample_rows["handshake_ms"] > sample_rows["server_handshake_bytes"] * 8 / 1000).all()
    assert (sample_rows["server_handshake_ms"] > sample_rows["client_cpu_ms"]).all()


def test_transfer_at_maximum_rate_matches_slow_start_round_trip_count():
    experiment_keys = {"rtt": "100ms", "bandwidth": "100Gbit", "size": "50KiB"}
    sample_rows = run_comparison("classical", samples=2, **experiment_keys).samples
    assert (sample_rows["status"] == "ok").all()
    # TCP, TLS, and three windows: 10, 20 and the rest of 36 segments.
    assert (sample_rows["ttlb_ms"] // 100).tolist() == [5, 5]


def test_variant_name_with_metacharacters_is_treated_as_literal(cli):
    variant_name = "=1+1 <b>[bold]$\\frac$/../x"
    variant_keys = {"group": "X25519", "signature": "ed25519"}
    experiment = {
        "samples": 6,
        "variants": {"pq": {}, variant_name: variant_keys},
        "sweep": {"rtt": "100ms"},
    }
    assert set(pqlab.run(experiment, "out", report=False).samples["variant"]) == {
        "pq",
        variant_name,
    }
    assert variant_name in cli("report", "out").stdout
    assert "1 <b>" not in Path("out/report.html").read_text()
    assert not pd.read_csv("out/summary.csv")["variant"].str.startswith("=").any()
    assert [path.name for path in Path().iterdir()] == ["out"]


def test_progress_bar_is_rendered_on_tty(cli):
    master_fd, slave_fd = pty.openpty()
    argv = cli.build_argv("compare", "classical", "--rtt", "400ms", "--samples", 2)
    env = os.environ | {"TERM": "xterm"}
    subprocess.run(
        argv, stdout=subprocess.DEVNULL, stderr=slave_fd, env=env, check=True, timeout=300
    )
    assert b"% measured" in os.read(master_fd, 2**16)
    os.close(master_fd)
    os.close(slave_fd)


def test_results_render_in_a_notebook():
    cell_sources = [
        "import pqlab\npqlab.compare('classical', 'pq', rtt='100ms', samples=6, out='out')",
        "results = pqlab.load('out')\nresults.summary",
        "next(iter(results.figures.values()))",
    ]
    notebook = nbformat.v4.new_notebook(cells=list(map(nbformat.v4.new_code_cell, cell_sources)))
    nbclient.NotebookClient(notebook, timeout=300, kernel_name="python3").execute()
    results_output, summary_output, figure_output = (
        cell.outputs[-1]["data"] for cell in notebook.cells
    )
    assert "pq" in results_output["text/html"].replace("pqlab", "")
    assert "increase_pct" in summary_output["text/html"]
    assert "image/png" in figure_output
