"""Sentences on the dropped packets, and on how TCP detected each loss."""

from collections.abc import Iterator
from math import inf

from ..formatting import format_count, format_list
from .connection import MAX_RESPONSE_DELAY_MS, Connection
from .critical_path import CriticalPath, TimeCategory
from .formatting import format_duration
from .packets import Packet, SendCause

_MAX_DESCRIBED_LOSSES = 5
_DROP_DESCRIPTIONS = {
    "loss": "was lost",
    "queue": "was dropped because the bottleneck's queue was full",
    "chosen": "was dropped as requested",
    None: "arrived, but was not acknowledged in time",
}


def describe_losses(path: CriticalPath) -> Iterator[str]:
    connection = path.connection
    packets = [packet for packet in connection.packets if packet.sent_ms <= (path.end_ms or inf)]
    retransmissions = {
        packet.previous_transmission: packet
        for packet in reversed(packets)
        if packet.previous_transmission
    }
    recovery_ms_by_packet = {
        span.awaited_packet: span.duration_ms
        for span in path.spans
        if span.category is TimeCategory.LOSS_RECOVERY
    }
    dropped_packets = [packet for packet in packets if packet.drop_reason and packet.stream_range]
    spurious_losses = [
        packet
        for packet, retransmission in retransmissions.items()
        if not packet.drop_reason and retransmission in recovery_ms_by_packet
    ]
    losses_by_cost = sorted(
        [*dropped_packets, *spurious_losses],
        key=lambda packet: -recovery_ms_by_packet.get(retransmissions.get(packet), 0),
    )
    described_losses = sorted(
        losses_by_cost[:_MAX_DESCRIBED_LOSSES], key=lambda packet: packet.sent_ms
    )
    for packet in described_losses:
        yield _describe_loss(connection, packet, retransmissions.get(packet))
    if omitted_count := len(set(dropped_packets) - set(described_losses)):
        yield f"The link also dropped {format_count(omitted_count, 'other packet')} with data."
    if ack_count := sum(1 for packet in packets if packet.drop_reason and not packet.stream_range):
        yield f"The link dropped {format_count(ack_count, 'pure acknowledgement')}."
    if recovery_ms_by_packet:
        idle_ms = sum(recovery_ms_by_packet.values())
        yield f"Loss recovery left the link idle for {format_duration(idle_ms)}."


def _describe_loss(connection: Connection, packet: Packet, retransmission: Packet | None) -> str:
    sentence = (
        f"The {packet.sender}'s packet {packet.number}"
        f" ({format_list(connection.message_bytes_by_packet[packet])})"
        f" {_DROP_DESCRIPTIONS[packet.drop_reason]}."
    )
    if retransmission is None:
        return sentence
    delay_text = format_duration(retransmission.sent_ms - packet.sent_ms)
    trigger = _describe_retransmission_trigger(connection, packet, retransmission)
    return f"{sentence} It was retransmitted {delay_text} later, {trigger}."


def _describe_retransmission_trigger(
    connection: Connection, packet: Packet, retransmission: Packet
) -> str:
    """The event that made TCP send `retransmission` for `packet`."""
    side = packet.sender
    start_index, end_index = (
        connection.count_received_packets(side, transmission.sent_ms)
        for transmission in (packet, retransmission)
    )
    received_packets = connection.received_packets[side][start_index:end_index]
    idle_ms = connection.get_receive_idle_ms(retransmission)
    is_immediate_retransmission = bool(received_packets) and idle_ms < MAX_RESPONSE_DELAY_MS
    if retransmission.is_syn:
        if is_immediate_retransmission:
            return "in response to a retransmitted SYN"
        return "when its retransmission timer expired"
    offset = packet.stream_range.start
    sack = next(
        (ack for ack in received_packets if ack.ack_offset <= offset < ack.max_sack_offset), None
    )
    # RFC 8985: a gap is repaired immediately or after a fraction of a round trip. Only a
    # retransmission can be lost in a gap that is already reported, and so wait for the timer.
    if not (is_immediate_retransmission or (sack and packet.cause is not SendCause.RETRANSMISSION)):
        return "when a retransmission timer expired"
    detection_ms = (sack.arrived_ms if sack else None) or retransmission.sent_ms
    if any(
        probe.cause in (SendCause.PROBE, SendCause.RETRANSMISSION)
        and packet.sent_ms < probe.sent_ms < detection_ms
        and connection.get_receive_idle_ms(probe) > connection.min_timer_ms
        for probe in connection.sent_packets[side][packet.number : retransmission.number]
    ):
        return "after a timer had sent another packet and that one was acknowledged"
    if sack:
        return "after acknowledgements of later data showed the gap"
    return "when an acknowledgement of earlier data arrived"
