"""Results that earlier releases stored open with all their samples.

pqlab 0.1.0 wrote both fixtures. `format1` is a copy without hidden files, and `format1-mutual`
includes `.as-measured.toml`.
"""

import json
import re
import shutil
from pathlib import Path

import pandas as pd
import pyarrow.parquet as pq
import pytest

import pqlab
from pqlab import InputError
from pqlab.config.sweep import CELL_COLUMNS
from pqlab.storage.run_metadata import FORMAT

FORMAT_1_DIRECTORY = Path(__file__).with_name("format1")
FORMAT_1_MUTUAL_DIRECTORY = Path(__file__).with_name("format1-mutual")
# Removed to simulate a release that lacked them: one axis and one column of each type.
REMOVED_KEYS_PATTERN = "network|uplink|loss_unit|queue|mtu"
REMOVED_AXIS_COLUMNS = ["network", "uplink_mbit", "loss_unit", "queue_packets", "queue_ms", "mtu"]
REMOVED_ROW_COLUMNS = ["link_drops", "negotiated_cipher", "resumed"]


def copy_fixture(fixture_directory, include_hidden=True):
    ignore_filter = None if include_hidden else shutil.ignore_patterns(".*")
    return Path(shutil.copytree(fixture_directory, "old", ignore=ignore_filter))


def test_format_1_directory_loads_all_samples(cli):
    copy_fixture(FORMAT_1_DIRECTORY)
    results = pqlab.load("old")
    assert (len(results.samples), results.partial, results.run["seeded"]) == (80, False, True)
    assert (results.samples["timeout_s"] == 60).all()
    assert results.samples["residual_lag_ms"].equals(results.samples["lag_ms"])
    assert not results.samples["offload"].any()
    assert (
        results.samples.filter(regex="_wire_bytes|(client|server)_packets").count().tolist()
        == [0] * 4
    )
    assert not results.study.is_paired
    assert "reno" not in results.run["tcp"].values()
    stored_samples = pd.read_parquet("old/samples.parquet")
    pd.testing.assert_frame_equal(results.samples[stored_samples.columns], stored_samples)
    cli("report", "old", "--baseline", "variant=pq")
    summary = pd.read_csv("old/summary.csv").query("metric == 'handshake' and percentile == 50")
    assert (summary["n"] == 20).all()
    assert (summary["added_ms"][summary["variant"] == "classical"] < -50).all()


def test_newer_format_version_is_rejected(cli):
    path = copy_fixture(FORMAT_1_DIRECTORY) / "run.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | {"format": FORMAT + 1}))
    assert f"is in format {FORMAT + 1}" in cli.run_expecting_error("report", "old")


def test_extending_format_1_directory_is_rejected(read_files):
    files_before = read_files(copy_fixture(FORMAT_1_DIRECTORY))
    with pytest.raises(InputError, match=r"pqlab 0\.1\.0.*cannot be extended"):
        pqlab.run("old/experiment.toml", "old", samples=30)
    assert read_files("old") == files_before


@pytest.mark.parametrize("include_hidden", [True, False])
def test_format_1_mutual_ttlb_without_request_equals_client_handshake_time(include_hidden):
    results = pqlab.load(copy_fixture(FORMAT_1_MUTUAL_DIRECTORY, include_hidden))
    loaded_samples, stored_samples = results.samples, pd.read_parquet("old/samples.parquet")
    has_request = stored_samples["size_bytes"] > 0
    is_mutual_without_request = (stored_samples["variant"] == "mutual") & ~has_request
    assert is_mutual_without_request.sum() == 10
    assert (stored_samples["ttlb_ms"] == stored_samples["server_handshake_ms"])[
        is_mutual_without_request
    ].all()

    expected_samples = stored_samples.copy()
    for column in "ttfb_ms", "ttlb_ms":
        expected_samples[column] = stored_samples[column].where(
            has_request, stored_samples["handshake_ms"]
        )
    pd.testing.assert_frame_equal(loaded_samples[stored_samples.columns], expected_samples)
    median_rows = results.summary.query(
        "variant == 'mutual' and metric == 'ttlb' and percentile == 50"
    )
    assert median_rows["added_ms"].abs().max() < 2


def test_format_1_caveat_lists_known_bugs_of_its_release(cli):
    directory = copy_fixture(FORMAT_1_MUTUAL_DIRECTORY, include_hidden=False)
    assert "Added CPU time" in " ".join(pqlab.load(directory).findings)
    assert "pqlab 0.1.0: its queue also counted propagating packets" in pqlab.load(directory).caveat
    trace_process = cli("trace", "pq", "--from=old", "--size=0", "--out=trace")
    assert "queue model was different" in " ".join(trace_process.stdout.split())

    for path in directory / "experiment.toml", directory / "run.json":
        path.write_text(path.read_text().replace('"userspace"', '"netem"'))
    results = pqlab.load(directory)
    assert results.samples["client_cpu_ms"].notna().all()
    assert "CPU time" not in " ".join(results.findings)
    assert "CPU times under netem include other lanes' work" in results.caveat


def test_format_1_results_list_experimental_code(cli):
    variant_metadata = pqlab.load(copy_fixture(FORMAT_1_MUTUAL_DIRECTORY)).run["variants"]
    assert [entry["name"] for entry in variant_metadata["falcon"]["experimental"]] == ["falcon512"]
    assert variant_metadata["pq"]["experimental"] == []
    assert variant_metadata["falcon"]["experimental"][0]["note"] in cli("report", "old").stdout


@pytest.mark.parametrize(
    ("include_hidden", "old_text", "new_text", "expected_message"),
    [
        (True, "intermediates = 1", "intermediates = 2", "intermediates is 1 in .as-measured"),
        (False, "mldsa44", "mldsa87", "signature is mldsa44 in the samples and mldsa87"),
        (False, 'client_signature = "ed25519"', "", "client_signature is ed25519 in the samples"),
        (False, "seed = 1", "seed = 2", "seed is 1 in run.json and 2"),
        (False, '"200ms"', '"201ms"', "a cell that experiment.toml lacks .*rtt_ms=200"),
    ],
)
def test_edited_format_1_experiment_is_rejected(
    include_hidden, old_text, new_text, expected_message
):
    experiment_path = copy_fixture(FORMAT_1_MUTUAL_DIRECTORY, include_hidden) / "experiment.toml"
    experiment_path.write_text(experiment_path.read_text().replace(old_text, new_text))
    with pytest.raises(InputError, match=expected_message):
        pqlab.load("old").write_report()


def test_format_1_report_tolerates_duplicate_part_and_truncated_run_json(cli):
    part_path = copy_fixture(FORMAT_1_DIRECTORY) / "samples.parquet/part-000001.parquet"
    shutil.copy(part_path, part_path.with_stem("part-000001 (1)"))
    Path("old/run.json").write_text((FORMAT_1_DIRECTORY / "run.json").read_text()[:100])
    assert "old/run.json is damaged" in cli("report", "old").stdout
    pd.testing.assert_frame_equal(pqlab.load("old").summary, pqlab.load(FORMAT_1_DIRECTORY).summary)


def test_format_1_journal_is_read_and_upgraded():
    results = pqlab.load(copy_fixture(FORMAT_1_MUTUAL_DIRECTORY))
    cell = next(cell for cell in results.experiment.cells if cell.variant == "mutual")
    journal_header = {
        "worker": "w",
        "columns": CELL_COLUMNS,
        "cells": [[cell.variant, *cell.point]],
    }
    # The client finished, but the server's handshake timed out.
    journal_row = {"cell": 0, "sample": 10, "status": "timeout", "handshake_ms": 401.5}
    journal_path = Path("old/samples.parquet/_part-000099.jsonl")
    journal_path.write_text(f"{json.dumps(journal_header)}\n{json.dumps(journal_row)}\n")
    (upgraded_row,) = pqlab.load("old").samples.query("worker == 'w'").to_dict("records")
    assert (upgraded_row["status"], upgraded_row["ttlb_ms"]) == ("ok", 401.5)
    assert pd.isna(upgraded_row["server_handshake_ms"])


def test_missing_axis_loads_as_default_and_missing_column_as_null():
    experiment_path = copy_fixture(FORMAT_1_DIRECTORY) / "experiment.toml"
    experiment_path.write_text(
        re.sub(f"^({REMOVED_KEYS_PATTERN}) = .*", "", experiment_path.read_text(), flags=re.M)
    )
    for part_path in Path("old").glob("samples.parquet/part-*"):
        table = pq.read_table(part_path).drop_columns([*REMOVED_AXIS_COLUMNS, *REMOVED_ROW_COLUMNS])
        pq.write_table(table, part_path)
    older_results, original_results = pqlab.load("old"), pqlab.load(FORMAT_1_DIRECTORY)
    assert older_results.samples[REMOVED_ROW_COLUMNS].isna().all(axis=None)
    sample_frames = (
        results.samples.drop(columns=REMOVED_ROW_COLUMNS)
        for results in (older_results, original_results)
    )
    pd.testing.assert_frame_equal(*sample_frames)
    pd.testing.assert_frame_equal(older_results.summary, original_results.summary)
    older_results.write_report()
    older_results.write_comparison(original_results, "both")
    assert len(pd.read_csv("both/comparison.csv")) == 2 * len(original_results.summary)
