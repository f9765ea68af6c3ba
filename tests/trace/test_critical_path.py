"""The sentences and the critical path, against what TCP must do on known links."""

import re

import pytest
from pytest import approx

LARGE_CHAIN_VARIANT = "X25519MLKEM768+mldsa65"
RTT_MS = 200
# Twice the fraction of lag that a valid sample may have.
LAG_TOLERANCE = 0.01
# A full frame at 1 Mbit/s.
SEGMENT_MS = 1514 * 8 / 1000


def join_sentences(trace_result, variant):
    return " ".join(trace_result.sentences[variant])


def assert_trace_matches_samples(trace_result, column="ttlb_ms"):
    """The categories sum to `column`, and retransmissions match the kernel's count."""
    samples = trace_result.samples.set_index("variant")
    assert trace_result.time.sum(axis=1).to_dict() == approx(samples[column].to_dict())
    assert (trace_result.time["kernel and host"] < 5 + LAG_TOLERANCE * samples[column]).all()
    retransmit_counts = (
        trace_result.packets.dropna(subset="repeats").groupby(["variant", "sender"]).size()
    )
    for variant, row in samples.iterrows():
        for side in ("client", "server"):
            assert retransmit_counts.get((variant, side), 0) == row[f"{side}_retransmits"]


def test_flight_exceeding_initcwnd_adds_one_round_trip_of_window_wait(trace_variants):
    trace_result = trace_variants("classical", "hybrid", LARGE_CHAIN_VARIANT)
    assert_trace_matches_samples(trace_result)
    assert trace_result.time["round trips"].tolist() == approx([2 * RTT_MS] * 3)
    window_wait_ms = trace_result.time["congestion window"].tolist()
    assert window_wait_ms == approx([0, 0, RTT_MS], rel=2 * LAG_TOLERANCE)
    flight_bytes = trace_result.messages.groupby(["variant", "sender"])["bytes"].sum()
    for row in trace_result.samples.itertuples():
        assert flight_bytes[row.variant, "client"] == row.client_handshake_bytes
        assert flight_bytes[row.variant, "server"] == row.server_handshake_bytes
    assert (
        f"The server's {flight_bytes[LARGE_CHAIN_VARIANT, 'server'] / 1000:.1f} kB flight"
        " exceeded the initial window of 14.5 kB (10 segments), which cost one round trip"
    ) in join_sentences(trace_result, LARGE_CHAIN_VARIANT)
    assert "window" not in join_sentences(trace_result, "hybrid")
    assert re.search(r"more than classical: congestion window \+", trace_result.differences[1])
    assert set(trace_result.figures) == {"sequence", "time", "bytes"}


def test_window_wait_counts_only_idle_link_time(trace_variants):
    # The first segment's acknowledgement returns while the other nine are being transmitted.
    trace_result = trace_variants(LARGE_CHAIN_VARIANT, bandwidth="1Mbit")
    assert_trace_matches_samples(trace_result)
    expected_ms = RTT_MS + 66 * 8 / 1000 - 9 * SEGMENT_MS
    assert trace_result.time.loc[LARGE_CHAIN_VARIANT, "congestion window"] == approx(
        expected_ms, abs=4
    )
    trace_result = trace_variants(LARGE_CHAIN_VARIANT, bandwidth="200kbit")
    assert trace_result.time.loc[LARGE_CHAIN_VARIANT, "congestion window"] == 0
    assert "(10 segments), at no cost" in join_sentences(trace_result, LARGE_CHAIN_VARIANT)


def test_client_hello_tail_loss_is_recovered_by_retransmission_timer(trace_variants):
    trace_result = trace_variants("hybrid", drop="client:4,server:99")
    assert_trace_matches_samples(trace_result)
    packets = trace_result.packets.query("sender == 'client'").set_index("number")
    assert packets.loc[4, "dropped"] == "chosen"
    assert packets.loc[3:5, "contents"].tolist() == ["ClientHello"] * 3
    assert packets.loc[5, "repeats"] == 4
    expected_ms = packets.loc[5, "sent_ms"] - packets.loc[4, "sent_ms"]
    assert trace_result.time.loc["hybrid", "loss recovery"] == approx(expected_ms, abs=0.1)
    assert re.search(
        r"packet 4 \(ClientHello\) was dropped as requested.* when a retransmission timer expired",
        join_sentences(trace_result, "hybrid"),
    )
    assert "sent no packet 99" in trace_result.notes[-1]


def test_mid_flight_loss_is_recovered_by_fast_retransmit(trace_variants):
    trace_result = trace_variants("pq", drop="server:6")
    assert_trace_matches_samples(trace_result)
    assert trace_result.time.loc["pq", "loss recovery"] == approx(RTT_MS, rel=2 * LAG_TOLERANCE)
    assert "acknowledgements of later data showed the gap" in join_sentences(trace_result, "pq")


def test_critical_path_attributes_hello_retry_syn_loss_and_client_certificate(trace_variants):
    trace_result = trace_variants(
        "hybrid", key_shares="X25519", client_signature="ed25519", drop="client:1"
    )
    assert_trace_matches_samples(trace_result, "server_handshake_ms")
    category_totals_ms = trace_result.time.loc["hybrid"]
    assert (category_totals_ms["round trips"], category_totals_ms["HelloRetryRequest"]) == approx(
        (2.5 * RTT_MS, RTT_MS)
    )
    assert category_totals_ms["loss recovery"] > 990
    assert "HelloRetryRequest, which cost one round trip" in join_sentences(trace_result, "hybrid")


def test_mutual_and_server_only_traces_end_at_server_handshake(trace_variants):
    trace_result = trace_variants("hybrid", client_signature=["none", "ed25519"])
    assert_trace_matches_samples(trace_result, "server_handshake_ms")
    assert trace_result.time["round trips"].tolist() == approx([2.5 * RTT_MS] * 2)
    assert trace_result.samples["ttlb_ms"].equals(trace_result.samples["handshake_ms"])
    assert "to finish the server's handshake" in trace_result.differences[0]
    assert "round trips" not in trace_result.differences[0]


def test_trace_output_reports_queue_overflow_drops(trace_variants):
    trace_result = trace_variants("pq", bandwidth="1Mbit", queue=2)
    assert_trace_matches_samples(trace_result)
    packets = trace_result.packets.query("sender == 'server'")
    assert (packets["dropped"] == "queue").sum() >= 5
    # A packet waits for at most the one in transmission and one other in the queue.
    assert SEGMENT_MS < packets["queue_ms"].max() <= 2 * SEGMENT_MS
    assert "because the bottleneck's queue was full" in join_sentences(trace_result, "pq")


def test_trace_output_lists_experimental_code(trace_variants):
    trace_result = trace_variants("classical", "frodo640aes+ed25519")
    assert "Experimental code: frodo640aes (" in join_sentences(trace_result, "frodo640aes+ed25519")
    assert "Experimental" not in join_sentences(trace_result, "classical")
    assert trace_result.differences[0].endswith("experimental code: frodo640aes.")
    assert all("frodo640aes" in figure.get_supxlabel() for figure in trace_result.figures.values())


@pytest.mark.parametrize(
    "trace_options",
    [
        {"loss": "4%", "jitter": "10ms", "bandwidth": "5Mbit"},
        {"loss": "4%", "loss_unit": "batch", "request_size": "30kB", "resume": True},
    ],
)
def test_time_categories_sum_to_ttlb_on_lossy_link(trace_variants, trace_options):
    trace_result = trace_variants("pq", size="100KiB", rtt="100ms", **trace_options)
    assert trace_result.packets["dropped"].count() == trace_result.samples["link_drops"].sum() > 0
    assert_trace_matches_samples(trace_result)


def test_timed_out_connection_renders_only_sequence_figure(trace_variants):
    trace_result = trace_variants("classical", loss="100%", timeout="1.5s")
    assert trace_result.time.empty
    assert "timed out before the handshake ended" in join_sentences(trace_result, "classical")
    assert list(trace_result.figures) == ["sequence"]
