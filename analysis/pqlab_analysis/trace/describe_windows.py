"""Sentences on the data that waited for the congestion window."""

from collections.abc import Iterator

from ..formatting import format_count
from .connection import BODY_NAMES, Connection, count_overlapping_bytes
from .critical_path import CriticalPath, TimeCategory
from .formatting import format_round_trips, format_size
from .packets import Packet, SendCause


def describe_window_waits(path: CriticalPath, side: str) -> Iterator[str]:
    """A sentence for each flight, and for the body, that TCP did not send immediately."""
    connection, sent_packets = path.connection, path.connection.sent_packets[side]
    deferred_packets = [
        packet for packet in sent_packets if packet.cause in (SendCause.WINDOW, SendCause.PACING)
    ]
    wait_spans = [
        span for span in path.spans if span.category in (TimeCategory.WINDOW, TimeCategory.PACING)
    ]
    first_retransmission = next(filter(_retransmits_dropped_data, sent_packets), None)
    for name, stream_range in _iterate_writes(connection, side):
        packets = [
            packet for packet in deferred_packets if packet.stream_range.start in stream_range
        ]
        # Data that was sent after the path's end, such as the client's last flight, cost nothing.
        if not packets or packets[0].sent_ms > (path.end_ms or 0):
            continue
        packet_set = set(packets)
        idle_ms = sum(span.duration_ms for span in wait_spans if span.awaited_packet in packet_set)
        cost_text = format_round_trips(idle_ms, connection.cell["rtt_ms"])
        if packets[0].cause is SendCause.PACING:
            if idle_ms:
                size_text = format_size(len(stream_range))
                yield f"The {side}'s {size_text} {name} was delayed by BBR for {cost_text}."
            continue
        size_text, window_text = _format_size_and_window(connection, stream_range, packets[0])
        clause = f"The {side}'s {size_text} {name} exceeded {window_text}"
        if not idle_ms:
            yield f"{clause}, at no cost: the link was still busy when the acknowledgements came."
        elif first_retransmission and first_retransmission.sent_ms < packets[-1].sent_ms:
            yield (
                f"{clause}, and loss kept the window smaller than it would have been."
                f" Waiting for it cost {cost_text}."
            )
        else:
            yield f"{clause}, which cost {cost_text}."


def _retransmits_dropped_data(packet: Packet) -> bool:
    previous_transmission = packet.previous_transmission
    return bool(previous_transmission and previous_transmission.drop_reason and not packet.is_syn)


def _iterate_writes(connection: Connection, side: str) -> Iterator[tuple[str, range]]:
    """The name and stream offsets of each flight of `side`, and then of its body."""
    flights = [flight for flight in connection.flights if flight[0].sender == side]
    for flight in flights:
        is_hello = any(message.name == "ClientHello" for message in flight)
        stream_range = range(flight[0].stream_range.start, flight[-1].stream_range.stop)
        yield "ClientHello" if is_hello else "flight", stream_range
    end_offset = max(packet.stream_range.stop for packet in connection.sent_packets[side])
    yield BODY_NAMES[side], range(flights[-1][-1].stream_range.stop, end_offset)


def _format_size_and_window(
    connection: Connection, stream_range: range, first_deferred_packet: Packet
) -> tuple[str, str]:
    """The size of `stream_range`, and the data in flight when the sender had to stop."""
    side = first_deferred_packet.sender
    earlier_packets = [
        packet
        for packet in connection.sent_packets[side]
        if packet.number < first_deferred_packet.number and packet.stream_range
    ]
    received_count = connection.count_received_packets(side, earlier_packets[-1].sent_ms)
    received_packets = connection.received_packets[side][:received_count]
    ack_offset = max((packet.ack_offset for packet in received_packets), default=0)
    in_flight_packets = [
        packet
        for packet in earlier_packets
        if packet.stream_range.stop > ack_offset and packet.cause is not SendCause.RETRANSMISSION
    ]
    segment_count = sum(len(packet.frames) for packet in in_flight_packets)
    initial_window = connection.cell["initcwnd" if side == "server" else "client_initcwnd"]
    window_text = "the initial window" if segment_count == initial_window else "a congestion window"
    segment_count_text = format_count(segment_count, "segment")
    sent_bytes = sum(
        count_overlapping_bytes(packet.stream_range, stream_range) for packet in in_flight_packets
    )
    size_text, sent_size_text = format_size(len(stream_range)), format_size(sent_bytes)
    if size_text == sent_size_text:
        size_text, sent_size_text = f"{len(stream_range):,} B", f"{sent_bytes:,} B"
    if sent_bytes < sum(len(packet.stream_range) for packet in in_flight_packets):
        return size_text, f"the {sent_size_text} left of {window_text} of {segment_count_text}"
    return size_text, f"{window_text} of {sent_size_text} ({segment_count_text})"
