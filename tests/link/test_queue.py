"""Sweeps and traces over the userspace link, against the arithmetic of a drop-tail queue."""

import math

import pytest

import pqlab

RTT_MS = 100
FRAME_BYTES = 1514
ASYMMETRIC_LINK = {"rtt": f"{RTT_MS}ms", "bandwidth": "50Mbit", "uplink": "5Mbit", "size": "1MB"}


def run_sweep(output_directory, *variants, **experiment_keys):
    experiment = pqlab.comparison(*variants, samples=6, **experiment_keys)
    return pqlab.run(experiment, output_directory, report=False, progress=False).samples


def test_download_with_half_idle_uplink_drops_no_packets(tmp_path):
    samples = run_sweep(tmp_path, "classical", queue=["100ms", 1000], **ASYMMETRIC_LINK)
    assert set(samples.link_drops) == set(samples.server_retransmits) == {0}
    # The handshake takes two round trips, and flights that double from 10 segments take seven.
    assert 10 * (2**6 - 1) < 1e6 / 1448 < 10 * (2**7 - 1)
    assert set(samples.ttlb_ms // RTT_MS) == {9}


def test_overflow_of_the_downlink_queue_drops_no_ack():
    packets = pqlab.trace("classical", queue="20ms", **ASYMMETRIC_LINK).packets
    dropped_packets = packets[packets.dropped.notna()]
    assert set(dropped_packets.sender) == {"server"}
    assert set(dropped_packets.dropped) == {"queue"}


def test_post_quantum_flight_overflows_a_one_packet_queue(tmp_path):
    experiment_keys = {"rtt": f"{RTT_MS}ms", "bandwidth": "10Mbit", "queue": [1, 1000]}
    samples = run_sweep(tmp_path, "classical", "pq", **experiment_keys)
    has_overflow = (samples.variant == "pq") & (samples.queue_packets == 1)
    assert (samples.link_drops[~has_overflow] == 0).all()
    assert set(samples.handshake_ms[~has_overflow] // RTT_MS) == {2}
    # The flight has nine frames, of which one is transmitted and one waits.
    assert (samples.link_drops[has_overflow] >= 9 - 2).all()
    assert (samples.handshake_ms[has_overflow] > 3 * RTT_MS).all()


@pytest.mark.parametrize(
    ("queue_limit", "expected_frame_count"),
    [
        (1, 2),
        (4, 5),
        ("1ms", 2),
        ("55ms", math.floor(0.055 * 1e6 / 8 / FRAME_BYTES)),
    ],
)
def test_queue_admits_expected_frame_count_from_burst(queue_limit, expected_frame_count):
    # The response's first flight reaches an idle link, within one frame's serialization time.
    link_keys = {"rtt": f"{RTT_MS}ms", "bandwidth": "1Mbit", "queue": queue_limit}
    packets = pqlab.trace("classical", size="12kB", **link_keys).packets
    response_packets = packets[(packets.sender == "server") & (packets.sent_ms > 2.5 * RTT_MS)]
    is_delivered = response_packets[response_packets.wire_bytes == FRAME_BYTES].dropped.isna()
    assert list(is_delivered)[: expected_frame_count + 1] == [True] * expected_frame_count + [False]
