"""Runs to a precision, paired lane seeds and the wire counters, on the real runner."""

import json
from dataclasses import replace
from pathlib import Path

import pandas as pd
import pytest

import pqlab
from pqlab import Experiment, InputError
from pqlab.execution import job, stopping
from pqlab.execution.plan import build_plan, get_initial_sample_counts
from pqlab.execution.runner_process import start_runner

# Jitter makes a difference as noisy as loss does, with no retransmission timeout to wait for.
NOISY_KEYS = {"rtt": "60ms", "jitter": ["0ms", "10ms"], "size": 0}


def parse_experiment(text):
    Path("study.toml").write_bytes(f'{text}\nvariants = ["classical", "hybrid"]'.encode())
    return Experiment.from_file(Path("study.toml"))


def run_noisy_sweep(out="out", **settings):
    experiment = pqlab.comparison("classical", "hybrid", **NOISY_KEYS)
    return pqlab.run(experiment, out, report=False, **settings)


def get_sample_counts(results):
    """By cell, after asserting that no index is missing or repeated."""
    indices = results.samples.groupby(["jitter_ms", "variant"])["sample"]
    assert indices.max().add(1).tolist() == indices.size().tolist() == indices.nunique().tolist()
    return indices.size().tolist()


@pytest.mark.parametrize(
    "text",
    [
        'precision = "2%"\npercentiles = [50, 95]\nmax_samples = 5000',
        '\ufeffPrecision = " 2 % "\r\npercentiles = ["P95", "p50", 95]\r\nmax-samples = 5_000\r',
        'precision = "2.0％"\npercentiles = "95, 50"\nmax_samples = "5000"',
    ],
)
def test_precision_keys_parse_as_typed_and_round_trip(text):
    experiment = parse_experiment(text)
    Path("stored.toml").write_bytes(experiment.to_toml())
    for parsed in (experiment, Experiment.from_file(Path("stored.toml"))):
        assert (parsed.samples, parsed.precision) == (None, 2)
        assert (parsed.percentiles, parsed.max_samples) == ((50, 95), 5000)


@pytest.mark.parametrize(
    ("text", "expected_message"),
    [
        ("precision = 0.05", 'precision: 0.05 is ambiguous: write "0.05%" or "5%"'),
        ("precision = 5", 'precision: 5 has no unit: write "5%"'),
        ('precision = "0%"', "out of range; allowed: 0.01% to 100%"),
        ("percentiles = [50, 99.9]", "99.9 is not allowed; expected any of 50, 75, 90, 95, 99"),
        ("percentiles = []", "percentiles: the list is empty"),
        ("samples = 10\nmax_samples = 20", "give only one of them"),
    ],
)
def test_invalid_precision_keys_are_rejected(text, expected_message):
    with pytest.raises(InputError, match=expected_message):
        parse_experiment(text)


def test_flags_switch_between_a_fixed_count_and_a_precision():
    default_experiment, fixed_experiment = parse_experiment(""), parse_experiment("samples = 7")
    assert (default_experiment.precision, default_experiment.max_samples) == (5, 20_000)
    assert get_initial_sample_counts(default_experiment) == [64, 64]
    assert get_initial_sample_counts(default_experiment.with_settings(samples=9)) == [9, 9]
    assert get_initial_sample_counts(fixed_experiment.with_settings(seed=2)) == [7, 7]
    assert get_initial_sample_counts(fixed_experiment.with_settings(precision="1%")) == [64, 64]
    assert get_initial_sample_counts(fixed_experiment.with_settings(max_samples=9)) == [9, 9]
    assert parse_experiment('samples = 7\nprecision = "1%"').samples == 7
    assert pqlab.comparison().max_samples == 1000
    assert Experiment.from_file(pqlab.PAPER).samples == 1000


def test_first_round_bounds_every_drawn_percentile_and_is_equal_for_compared_cells():
    figure = {"name": "tail", "x": "loss", "percentiles": 99}
    experiment = pqlab.comparison("pq", "hybrid", loss=["0%", "1%"], figure=figure)
    assert experiment.key_percentiles == (50, 90, 99)
    # 0.99 ** 597 is the first power below the guard interval's tail probability of 0.0025.
    assert set(get_initial_sample_counts(experiment)) == {597}
    for baseline, expected_counts in ((None, [64, 256]), ("loss=0%", [256, 256])):
        experiment = pqlab.comparison("pq", loss=["0%", "1%"], baseline=baseline)
        assert get_initial_sample_counts(experiment) == expected_counts


def test_run_samples_until_resolved_and_can_be_resumed_and_tightened(monkeypatch, capsys):
    def interrupt_run(*_):
        raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr(stopping.StoppingRule, "find_required_counts", interrupt_run)
        with pytest.raises(KeyboardInterrupt):
            run_noisy_sweep(precision="20%")
    first_round = pqlab.load("out")
    assert first_round.partial
    assert get_sample_counts(first_round) == [64, 64, 256, 256]

    results = run_noisy_sweep(precision="20%")
    assert not results.partial
    assert get_sample_counts(results) == [64, 64, 256, 256]
    assert results.summary.query("percentile in (50, 90)")["resolved"].all()
    assert (results.run["paired"], results.run["samples"]) == (True, None)

    results = run_noisy_sweep(precision="0.3%", max_samples=400)
    assert "Measuring 4 cells to a precision of 0.3% (at most 400" in capsys.readouterr().err
    assert get_sample_counts(results)[2:] == [400, 400]
    key_rows = results.summary.query("percentile in (50, 90)")
    assert (key_rows["resolved"] | (key_rows["n"] == 400)).all()
    assert not key_rows["resolved"].all()
    assert not results.partial

    # A fixed count is then a minimum, and does not raise every cell to the largest.
    sample_counts = get_sample_counts(results)
    results = run_noisy_sweep(samples=70)
    assert get_sample_counts(results) == [max(count, 70) for count in sample_counts]
    assert not results.partial


def test_later_round_is_announced_and_respects_the_connection_limit(monkeypatch, capsys):
    monkeypatch.setattr(stopping, "MAX_CONNECTIONS", 700)
    results = run_noisy_sweep(precision="0.3%")
    assert 690 < sum(get_sample_counts(results)) <= 700
    assert "Round 2: " in capsys.readouterr().err
    assert not results.summary.query("percentile in (50, 90)")["resolved"].all()


def test_next_round_starts_while_stragglers_are_open(monkeypatch):
    def record_straggler_count(self, assigned_counts):
        straggler_counts.append(sum(assigned_counts) - len(pqlab.load("out").samples))
        return find_required_counts(self, assigned_counts)

    straggler_counts, find_required_counts = [], stopping.StoppingRule.find_required_counts
    monkeypatch.setattr(stopping.StoppingRule, "find_required_counts", record_straggler_count)
    # About one sample in a hundred waits for two timeouts of 1 s, and ends long after the others.
    keys = {"rtt": "20ms", "loss": "5%", "size": 0, "timeout": "2.5s"}
    results = pqlab.compare("classical", "hybrid", max_samples=400, out="out", report=False, **keys)
    assert get_sample_counts(results) == [400, 400]
    assert straggler_counts[0] > 0
    assert straggler_counts[-1] == 0


@pytest.mark.parametrize(
    ("trigger_name", "expected_start_count"), [("started", 1), ("finished", 2)]
)
def test_runner_measures_an_extension_during_or_after_an_assignment(
    trigger_name, expected_start_count
):
    def extend_once(event):
        event_names.append(event["event"])
        if event["event"] == trigger_name and event_names.count(trigger_name) == 1:
            runner.extend_assignment({"samples": [[(2, 5)]]})

    event_names, batches = [], []
    with start_runner(build_plan(pqlab.comparison("classical", rtt="400ms", size=0))) as runner:
        runner.measure_assignment({"samples": [[(0, 2)]]}, batches.append, extend_once)
    rows = map(json.loads, b"".join(batches).splitlines())
    assert sorted(row["sample"] for row in rows) == [0, 1, 2, 3, 4]
    assert event_names.count("started") == expected_start_count


def test_dry_run_gives_the_first_round_and_the_limit(cli):
    output = cli("compare", "--loss", "0%,1%", "--size", "0", "--dry-run").stdout
    assert "Connections: 960, and up to 6,000 " in output
    assert not Path("results").exists()
    estimate = pqlab.estimate(pqlab.comparison(size=0, samples=5))
    assert (estimate.missing, estimate.max_missing) == (15, 15)


def run_lossy_twins(out, sample_count):
    """Returns the results, and the fraction of indices at which both had a drop or neither had."""
    variants = {name: {"group": "X25519", "signature": "ed25519"} for name in "ab"}
    sweep = {"rtt": "20ms", "loss": "10%", "size": 0}
    experiment = {"variants": variants, "sweep": sweep, "timeout": "500ms"}
    results = pqlab.run(experiment, out, samples=sample_count, report=False)
    has_drop = results.samples.pivot(index="sample", columns="variant", values="link_drops") > 0
    return results, has_drop["a"].eq(has_drop["b"]).mean()


def test_paired_cells_lose_the_same_packets():
    results, agreement = run_lossy_twins("out", 100)
    assert results.study.is_paired
    assert 0.2 < results.samples["link_drops"].gt(0).mean() < 0.8
    assert agreement > 0.9


def test_unpaired_run_stays_unpaired_when_extended(monkeypatch, capsys):
    def build_unpaired_provenance(self, host):
        provenance = build_provenance(self, host)
        del provenance["run"]["paired"]
        return provenance

    build_provenance = job.Job._build_provenance
    with monkeypatch.context() as patch:
        patch.setattr(job.Job, "_build_provenance", build_unpaired_provenance)
        run_lossy_twins("out", 1)
    assert "paired" not in json.loads(Path("out/run.json").read_text())
    results, agreement = run_lossy_twins("out", 100)
    assert "are not paired, so new ones are not either" in capsys.readouterr().err
    assert results.run["paired"] is results.study.is_paired is results.experiment.is_paired is False
    assert agreement < 0.75

    paired_results = pqlab.run(replace(results.experiment, samples=1), "paired", report=False)
    assert paired_results.run["paired"]
    next(Path("paired/samples.parquet").glob("*.parquet")).copy("out/samples.parquet/x.parquet")
    with pytest.raises(InputError, match=r"paired is false in .* and true in x.parquet"):
        pqlab.load("out")


def test_wire_counters_match_a_trace_and_their_means_are_written():
    keys = {"rtt": "20ms", "size": "20KiB"}
    results = pqlab.compare("hybrid", samples=6, out="out", **keys)
    means = pd.read_csv("out/means.csv").set_index("quantity")["value"]
    assert means.to_dict() == pytest.approx(results.samples[means.index].mean().to_dict(), abs=1e-6)
    (connection,) = pqlab.trace("hybrid", out="trace", **keys).report.connections
    for side, packets in connection.sent_packets.items():
        # The trace goes on until the connection is closed, and the counters end at the last byte.
        frame_sizes = [len(frame) for packet in packets for frame in packet.frames]
        packet_count = connection.row[f"{side}_packets"]
        assert len(frame_sizes) - 3 <= packet_count <= len(frame_sizes)
        assert connection.row[f"{side}_wire_bytes"] == sum(frame_sizes[:packet_count])
    # Ethernet, IPv4 and TCP with timestamps are 66 bytes, and TLS adds 22 to each record.
    payload_bytes = means["server_wire_bytes"] - 66 * means["server_packets"]
    handshake_bytes = results.samples["server_handshake_bytes"].mean()
    assert 0 < payload_bytes - handshake_bytes - 20 * 1024 < 300
