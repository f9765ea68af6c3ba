"""Each link against arithmetic, which detects an error that both links share."""

import json

import pytest

import pqlab

BODY_BYTES = 20 * 2**20
# The link of the packet_queue and time_queue steps.
DELAY_MS = 400
BYTES_PER_MS = 12.5

on_both_links = pytest.mark.parametrize("link", ["netem", "userspace"])


def assert_burst_is_truncated(train, frame_bytes, expected_count):
    """The first `expected_count` frames arrive, and none before it is serialized."""
    serialization_ms = frame_bytes / BYTES_PER_MS
    assert train["indices"][:expected_count] == list(range(expected_count))
    # Each transmission that ends while the burst is arriving admits one more frame.
    assert len(train["indices"]) <= expected_count + train["send_duration_ms"] // serialization_ms
    for frame_count, arrival_ms in enumerate(train["arrivals_ms"], start=1):
        assert arrival_ms >= DELAY_MS + frame_count * serialization_ms


@on_both_links
def test_queue_of_3_packets_admits_4_frames_of_any_size(measurements, link):
    large_frame_train, small_frame_train, _ = measurements.read_trains(link, "packet_queue")
    assert_burst_is_truncated(large_frame_train, 1250, expected_count=4)
    assert_burst_is_truncated(small_frame_train, 125, expected_count=4)


@on_both_links
def test_queue_of_500_ms_admits_6250_bytes_in_frames_of_any_size(measurements, link):
    large_frame_train, small_frame_train, _ = measurements.read_trains(link, "time_queue")
    assert_burst_is_truncated(large_frame_train, 1250, expected_count=5)
    assert_burst_is_truncated(small_frame_train, 125, expected_count=50)


@on_both_links
@pytest.mark.parametrize("step_name", ["packet_queue", "time_queue"])
def test_propagating_packets_do_not_occupy_the_queue(measurements, link, step_name):
    # At half the rate, 20 frames are propagating and none is waiting.
    assert measurements.read_trains(link, step_name)[2]["indices"] == list(range(100))


@on_both_links
def test_seed_reproduces_losses_and_jitter_preserves_packet_order(measurements, link):
    seed_1_indices, repeated_indices, seed_2_indices = (
        measurements.read_trains(link, step)[0]["indices"]
        for step in ["seed_1", "seed_1_repeated", "seed_2"]
    )
    assert seed_1_indices == sorted(seed_1_indices) and seed_2_indices == sorted(seed_2_indices)
    # 70% of 150, within four standard deviations.
    assert 82 < len(seed_1_indices) < 128
    assert seed_1_indices != seed_2_indices
    results_directory = measurements.get_directory(f"{link}_large_bdp") / "large_bdp"
    is_seeded = json.loads((results_directory / "run.json").read_text())["seeded"]
    assert (seed_1_indices == repeated_indices) == is_seeded


@on_both_links
@pytest.mark.parametrize(
    "cell_query",
    ["initcwnd == 100 and size_bytes > 0", "client_initcwnd == 100 and request_bytes > 0"],
)
def test_initcwnd_100_sends_130_kib_in_one_round_trip(measurements, link, cell_query):
    ttlb_ms = measurements.read_samples(link, "deterministic").query(cell_query).ttlb_ms.median()
    serialization_ms = 130 * 1024 / 1448 * 1514 * 8 / 10e6 * 1000
    assert ttlb_ms == pytest.approx(3 * 120 + serialization_ms, rel=0.015)


@on_both_links
def test_only_a_shallow_queue_causes_retransmissions(measurements, link):
    samples = measurements.read_samples(link, "deterministic")
    has_shallow_queue = samples.queue_packets.fillna(0) < 1000
    assert ((samples.server_retransmits > 0) == has_shallow_queue).all()


@on_both_links
def test_flight_that_exceeds_the_queue_is_retransmitted(measurements, link):
    samples = measurements.read_samples(link, "queues")
    download_samples, upload_samples = (
        samples.query("size_bytes == 12000"),
        samples.query("request_bytes > 0"),
    )
    assert (len(download_samples), len(upload_samples)) == (9, 6)
    # The response has nine frames. 25 ms at 2 Mbit holds four, and the other queues pass two.
    admitted_frame_counts = download_samples.queue_ms.fillna(0).map(
        lambda queue_ms: 4 if queue_ms == 25 else 2
    )
    assert (download_samples.server_retransmits >= 9 - admitted_frame_counts).all()
    assert (upload_samples.client_retransmits > 0).all()
    # Without a drop, the response would end in the fourth round trip.
    assert (download_samples.ttlb_ms > 4 * 200).all()


@on_both_links
def test_burst_loss_applies_from_the_first_packet(measurements, link):
    samples = measurements.read_samples(link, "stochastic").query("loss_burst.notna()")
    # At 20% in each direction, 36% lose the SYN or the SYN-ACK. If every lane started in the good
    # state, none would.
    assert 0.2 < (samples.connect_ms.fillna(1000) >= 1000).mean() < 0.52


@on_both_links
def test_each_direction_samples_half_the_jitter_from_configured_distribution(measurements, link):
    samples = measurements.read_samples(link, "stochastic").query("jitter_ms == 100")
    connect_ms = dict(list(samples.groupby("jitter_distribution").connect_ms))
    assert connect_ms["normal"].std() == pytest.approx(50 * 2**0.5, rel=0.25)
    assert connect_ms["uniform"].std() == pytest.approx(50 * (2 / 3) ** 0.5, rel=0.25)
    assert connect_ms["uniform"].between(200, 405).all()
    # iproute2's Pareto table starts two thirds of the jitter below its mean.
    assert 300 - 100 * 2 / 3 < connect_ms["pareto"].min() < 255


@on_both_links
def test_drop_check_adds_no_lag_when_its_interval_equals_the_delay(measurements, link):
    # The runner reads the drop counters every 100 ms. If that delayed a packet that is due, it
    # would do so at every hop of every attempt of these serial samples.
    samples = measurements.read_samples(link, "queues")
    assert set(samples.rtt_ms) == {200}
    assert samples.attempts.median() == 1


def test_reused_lane_retains_no_state_from_previous_sample(measurements):
    samples = measurements.read_samples("netem", "lane_reuse")
    assert set(samples.query("size_bytes > 0").status) == {"timeout"}
    connect_ms = samples.query("size_bytes == 0").connect_ms
    assert connect_ms.notna().all() and connect_ms.between(200, 202).all()


def assert_limited_only_by_slow_start(sample):
    assert sample.status == "ok"
    assert sample.server_retransmits == sample.client_retransmits == 0
    # The handshake takes two round trips, and flights that double from 20 segments take ten more.
    # A buffer that limited any flight would add another.
    assert 20 * (2**9 - 1) < BODY_BYTES / 1448 < 20 * (2**10 - 1)
    assert 12 * sample.rtt_ms < sample.ttlb_ms < 13 * sample.rtt_ms


@on_both_links
def test_large_bdp_transfer_is_limited_only_by_slow_start(measurements, link):
    assert_limited_only_by_slow_start(measurements.read_samples(link, "large_bdp").iloc[0])


def test_netem_sustains_1_gbit_without_retransmissions(measurements):
    step_directory = measurements.get_directory("gigabit")
    fetch_event = json.loads((step_directory / "fetch.json").read_text())
    snmp_lines = (step_directory / "snmp.txt").read_text().splitlines()
    tcp_counters = dict(
        zip(*(line.split() for line in snmp_lines if line.startswith("Tcp:")), strict=True)
    )
    assert (fetch_event["body_bytes"], tcp_counters["RetransSegs"]) == (BODY_BYTES, "0")
    assert 12 * 200 < fetch_event["ttlb_ms"] < 13 * 200


def test_userspace_link_sustains_1_gbit_with_offload_on_host(tmp_path):
    # Without offload, whether a core keeps up with 1 Gbit/s depends on its speed.
    experiment_keys = {
        "offload": True,
        "rtt": "200ms",
        "initcwnd": 20,
        "queue": 10000,
        "size": BODY_BYTES,
        "samples": 1,
    }
    experiment = pqlab.comparison("classical", bandwidth="1Gbit", **experiment_keys)
    sample = pqlab.run(experiment, tmp_path, link="userspace", report=False).samples.iloc[0]
    assert_limited_only_by_slow_start(sample)


def test_rate_that_the_userspace_link_cannot_sustain_is_an_error(cli):
    flags = ["--bandwidth", "100Gbit", "--rtt", "1ms", "--size", "20MiB", "--samples", 1]
    stderr = cli("compare", "classical", "--link", "userspace", *flags, exit_code=3).stderr
    assert "no valid sample of rtt 1 ms, 100000 Mbit" in stderr
