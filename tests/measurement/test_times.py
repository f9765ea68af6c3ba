"""Real sweeps against what the link's arithmetic allows.

A time is never below its physical bound. Apart from lag, it exceeds that only by CPU time and
whole round trips, so these tests count round trips instead of comparing durations.
"""

import os
import signal
import time
from pathlib import Path

import pytest

import pqlab

RTT_MS = 100


@pytest.fixture
def measure_samples(tmp_path):
    def run_comparison(*variants, **experiment_keys):
        experiment_keys = {
            "rtt": f"{RTT_MS}ms",
            "samples": 6,
            "link": "userspace",
        } | experiment_keys
        output_directory = tmp_path / str(len(list(tmp_path.iterdir())))
        experiment = pqlab.comparison(*variants, **experiment_keys)
        return pqlab.run(experiment, output_directory, report=False, progress=False).samples

    return run_comparison


def count_round_trips(times_ms):
    return set(times_ms // RTT_MS)


def test_milestone_times_match_expected_round_trip_counts(measure_samples):
    samples = measure_samples("classical", "hybrid", size="1kB")
    assert count_round_trips(samples.connect_ms) == {1}
    assert count_round_trips(samples.handshake_ms) == {2}
    assert count_round_trips(samples.server_handshake_ms - RTT_MS / 2) == {2}
    assert count_round_trips(samples.ttfb_ms) == count_round_trips(samples.ttlb_ms) == {3}
    assert set(samples.negotiated_group) == {"X25519", "X25519MLKEM768"}


def test_ttlb_equals_handshake_time_without_request(measure_samples):
    server_only_samples, mutual_samples = (
        measure_samples("hybrid"),
        measure_samples("hybrid", client_signature="ed25519"),
    )
    assert server_only_samples.ttlb_ms.equals(server_only_samples.handshake_ms)
    assert mutual_samples.ttlb_ms.equals(
        mutual_samples.handshake_ms
    ) and mutual_samples.ttfb_ms.equals(mutual_samples.handshake_ms)
    assert (mutual_samples.server_handshake_ms > mutual_samples.handshake_ms + RTT_MS / 2 - 1).all()
    assert set(mutual_samples.negotiated_client_signature) == {"ed25519"}


def test_flight_exceeding_initcwnd_adds_one_round_trip(measure_samples):
    samples = measure_samples("hybrid", chain_size="16kB", initcwnd=[10, 20])
    assert samples.groupby("initcwnd").handshake_ms.agg(count_round_trips).to_dict() == {
        10: {3},
        20: {2},
    }


def test_initcwnd_100_is_not_clamped(measure_samples):
    samples = measure_samples("classical", size="140kB", request_size="140kB", initcwnd=100)
    assert count_round_trips(samples.ttlb_ms) == {3}


def test_hello_retry_adds_one_round_trip(measure_samples):
    samples = measure_samples("hybrid", key_shares="X25519")
    assert samples.hello_retry.all()
    assert count_round_trips(samples.handshake_ms) == {3}


def test_resumed_handshake_sends_no_chain(measure_samples):
    samples = measure_samples("pq", resume=True)
    assert samples.resumed.all()
    assert samples.server_handshake_bytes.max() < 2000


def test_each_direction_is_limited_to_its_rate(measure_samples):
    samples = measure_samples(
        "pq", bandwidth="2Mbit", uplink="500kbit", size="50kB", request_size="20kB"
    )
    download_ms = (samples.server_handshake_bytes + 50_000) * 8 / 2_000
    upload_ms = (samples.client_handshake_bytes + 20_000) * 8 / 500
    assert (samples.ttlb_ms > 3 * RTT_MS + download_ms + upload_ms).all()


def test_queue_overflows_at_2_packets_but_not_at_1000(measure_samples):
    samples = measure_samples(
        "classical", bandwidth="5Mbit", queue=[2, 1000], size="200kB", initcwnd=50
    )
    samples_by_queue = samples.groupby("queue_packets")
    assert (
        samples_by_queue.link_drops.min()[2] > 0
        and samples_by_queue.server_retransmits.min()[2] > 0
    )
    assert samples_by_queue.link_drops.max()[1000] == 0


def test_corrected_times_exclude_lag_and_serial_times_include_their_lag(measure_samples):
    corrected_samples = measure_samples("classical", samples=300)
    cpu_ms = corrected_samples.client_cpu_ms + corrected_samples.server_cpu_ms
    # The flights take 0.02 ms, and the server's CPU time includes verifying the client's Finished.
    excess_ms = corrected_samples.handshake_ms - cpu_ms - 2 * RTT_MS
    assert (excess_ms - corrected_samples.residual_lag_ms).max() < 0.05
    assert corrected_samples.lag_ms.max() > 0.1
    serial_samples = measure_samples("classical", samples=3, serial=True)
    assert serial_samples.residual_lag_ms.equals(serial_samples.lag_ms)


def test_same_seed_reproduces_packet_losses(measure_samples):
    def find_timed_out_connects(seed):
        samples = measure_samples("classical", loss="20%", samples=80, timeout="500ms", seed=seed)
        return set(samples["sample"][samples.connect_ms.isna()])

    assert 10 < len(find_timed_out_connects(1)) < 50
    assert find_timed_out_connects(1) == find_timed_out_connects(1) != find_timed_out_connects(2)


def test_slow_signing_does_not_block_the_link(measure_samples):
    samples = measure_samples("X25519+sphincssha2128ssimple", ca_signature="ed25519", samples=3)
    assert (samples.handshake_ms > 2 * RTT_MS + samples.server_cpu_ms * 0.9).all()
    assert samples.client_retransmits.sum() == 0


def test_reported_ttfb_excludes_delay_from_concurrent_signing(measure_samples):
    experiment_keys = {
        "rtt": "35ms",
        "bandwidth": "20Mbit",
        "initcwnd": 20,
        "size": "200KiB",
        "samples": 100,
    }
    samples = measure_samples("classical", "X25519+sphincssha2128fsimple", **experiment_keys)
    classical_samples = samples[samples.variant == "classical"]
    network_ms = (
        classical_samples.ttfb_ms
        - classical_samples.client_cpu_ms
        - classical_samples.server_cpu_ms
    )
    # The lag limit is 0.6 ms, and the signature takes several times as long as this bound.
    assert network_ms.quantile(0.97) - network_ms.min() < 1.5


def test_peak_concurrency_is_at_least_200_connections(tmp_path):
    experiment = pqlab.comparison("classical", rtt="1s", samples=600, link="userspace")
    results = pqlab.run(experiment, tmp_path / "run", report=False, progress=False)
    assert results.run["peak_open"] >= 200
    assert set(results.samples.status) == {"ok"}


def test_cpu_intensive_handshakes_run_concurrently_within_lag_limit(tmp_path):
    experiment = pqlab.comparison("hqc128+ed25519", rtt="35ms", samples=200, link="userspace")
    results = pqlab.run(experiment, tmp_path / "run", report=False, progress=False)
    samples = results.samples
    assert results.run["peak_open"] >= 2 * results.run["shards"]
    cpu_ms = samples.client_cpu_ms + samples.server_cpu_ms
    # At 1 Gbit/s the flights take 0.07 ms. Steps wait much longer for other connections' steps.
    excess_ms = samples.handshake_ms - 2 * 35 - cpu_ms - samples.residual_lag_ms
    assert excess_ms.max() < 0.1 and samples.lag_ms.max() > 1
    assert results.run["work_s"] * 1000 >= cpu_ms.sum()


def test_samples_delayed_by_a_host_stall_are_retried(cli):
    flags = ("--rtt=400ms", "--samples=40", "--link=userspace", "--out=run")
    with cli.start_process("compare", "classical", *flags) as process:
        assert "Measuring" in process.stderr.readline()
        children_file = Path(f"/proc/{process.pid}/task/{process.pid}/children")
        for _ in range(4):
            time.sleep(0.1)
            for runner_pid in map(int, children_file.read_text().split()):
                suspend_process(runner_pid, duration_s=0.3)
        assert process.wait() == 0
    results = pqlab.load(cli.directory / "run")
    samples = results.samples
    assert results.run["remeasured"] > 0 and samples.attempts.max() > 1
    assert sorted(samples["sample"]) == list(range(40))
    cpu_ms = samples.client_cpu_ms + samples.server_cpu_ms
    assert (samples.ttlb_ms - cpu_ms).between(800 - cpu_ms, 805).all()


def suspend_process(pid, duration_s):
    os.kill(pid, signal.SIGSTOP)
    time.sleep(duration_s)
    os.kill(pid, signal.SIGCONT)
