"""`pqlab trace` on the command line, and replays of a sweep."""

import pyarrow as pa
import pytest
from pytest import approx

import pqlab
from pqlab.storage.sample_store import SampleStore, encode_part
from pqlab.storage.schema import SCHEMA
from pqlab.trace.selection import select_sample


def run_trace(tmp_path, *variants, **keys):
    return pqlab.trace(*variants, **{"out": tmp_path / "trace", "rtt": "200ms", **keys})


def test_trace_command_prints_summary_and_writes_escaped_html(cli):
    (cli.directory / "e.toml").write_text(
        '[variants."<b>$x$"]\ngroup = "X25519"\nsignature = "ed25519"\n'
        '[sweep]\nrtt = ["100ms", "200ms"]\n'
    )
    assert "choose among 100ms, 200ms" in cli.run_expecting_error("trace", "--from=e.toml")
    stdout = cli("trace", "--from=e.toml", "--rtt=0.2s").stdout
    assert "rtt 200ms" in stdout
    assert "CertificateVerify" in stdout
    page_html = (cli.directory / "results/trace/trace.html").read_text()
    assert "&lt;b&gt;$x$" in page_html
    assert "<b>$x$" not in page_html


@pytest.mark.parametrize(
    ("trace_options", "expected_message"),
    [
        ({"drop": "client:0"}, "counting from 1"),
        ({"drop": "4"}, "write client:4"),
        ({"sample": "p95"}, "needs a results directory"),
        ({"size": "1GiB"}, "limited to 16MiB"),
        ({"loss": ["0%", "1%"]}, "a trace has one loss"),
        ({"server_command": "nginx"}, "runs an external program"),
    ],
)
def test_invalid_argument_is_rejected_and_writes_nothing(tmp_path, trace_options, expected_message):
    with pytest.raises(pqlab.InputError, match=expected_message):
        run_trace(tmp_path, "classical", **trace_options)
    assert not list(tmp_path.iterdir())


def test_non_empty_output_directory_is_rejected(tmp_path):
    (tmp_path / "trace.pcap").write_text("mine")
    with pytest.raises(pqlab.InputError, match="holds other files"):
        run_trace(tmp_path, "classical", out=tmp_path)


def test_replay_reproduces_packet_losses_and_ttlb(tmp_path):
    experiment_keys = {
        "rtt": "200ms",
        "loss": ["0%", "5%"],
        "size": "30kB",
        "samples": 12,
        "seed": 7,
    }
    experiment = pqlab.comparison("classical", "pq", link="userspace", **experiment_keys)
    sweep_results = pqlab.run(experiment, tmp_path / "sweep", report=False, progress=False)
    sample_rows = sweep_results.samples.query("variant == 'pq' and loss_pct == 5").sort_values(
        "ttlb_ms"
    )
    for raw_sample, stored_row in [
        ("p100", sample_rows.iloc[-1]),
        (int(sample_rows.iloc[6]["sample"]), sample_rows.iloc[6]),
    ]:
        trace_result = run_trace(
            tmp_path, "pq", source=sweep_results.path, loss="5%", sample=raw_sample
        )
        replayed_row = trace_result.samples.iloc[0]
        for column in ("sample", "link_drops", "client_retransmits", "server_retransmits"):
            assert replayed_row[column] == stored_row[column]
        # Linux rounds a timer up by as much as an eighth of its length.
        timer_slack_ms = trace_result.time.loc["pq", "loss recovery"] / 8
        assert replayed_row["ttlb_ms"] == approx(
            stored_row["ttlb_ms"], abs=timer_slack_ms + stored_row["ttlb_ms"] / 100
        )
        assert f"took {stored_row['ttlb_ms']:,.2f} ms in the sweep" in trace_result.notes[1]
    assert sample_rows.iloc[-1]["link_drops"] > 0
    with pytest.raises(pqlab.InputError, match="holds no sample 12 of pq"):
        run_trace(tmp_path, "pq", source=sweep_results.path, loss="5%", sample=12)


def test_percentile_matches_the_report_in_a_partial_run_with_a_failure(tmp_path):
    sweep_results = pqlab.compare("pq", rtt="200ms", samples=6, out=tmp_path, report=False)
    # Sample 4 is still in progress, and sample 1 failed after its last byte.
    sample_rows = sweep_results.samples.sort_values("sample").assign(
        ttlb_ms=[430, 400, 420, 440, 0, 410.0]
    )
    sample_rows.loc[sample_rows["sample"] == 1, "status"] = "failed"
    store = SampleStore(tmp_path / "samples.parquet")
    provenance = store.read_provenance()
    for part_path in store.path.iterdir():
        part_path.unlink()
    store.write_part(
        encode_part(pa.Table.from_pandas(sample_rows.query("sample != 4"), SCHEMA), provenance)
    )
    results = pqlab.load(tmp_path)
    (cell,) = results.experiment.cells
    sample_indices = [
        select_sample(cell, raw_sample, results).sample_index
        for raw_sample in ("p25", "p50", "p100", 5)
    ]
    assert sample_indices == [2, 0, 1, 5]
