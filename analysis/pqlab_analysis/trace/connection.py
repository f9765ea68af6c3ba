"""One traced connection: its packets, their contents, and why TCP sent each when it did."""

from bisect import bisect_right
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import groupby
from typing import Any

from ..schema import BODY_AXES
from .packets import SIDES, Packet, SendCause, get_peer, parse_packets

BODY_NAMES = {"client": "request", "server": "response"}
"""The data that follows each side's handshake messages."""
MAX_RESPONSE_DELAY_MS = 1.0
"""TCP responds to a packet within microseconds, and all of its timers are longer than this."""


@dataclass(frozen=True)
class HandshakeMessage:
    name: str
    sender: str
    stream_range: range
    """Its offsets in the sender's TCP stream, with its part of the record headers and tags."""


@dataclass(frozen=True)
class EndpointStep:
    """An interval in which one endpoint ran."""

    side: str
    start_ms: float
    end_ms: float
    cpu_ms: float


def count_overlapping_bytes(left: range, right: range) -> int:
    return max(0, min(left.stop, right.stop) - max(left.start, right.start))


class Connection:
    def __init__(
        self,
        name: str,
        cell: Mapping[str, Any],
        row: Mapping[str, Any],
        experimental_entries: Sequence[Mapping[str, str]] = (),
    ) -> None:
        """`cell` has the axis columns, and `row` is the runner's row with its `trace`.

        `experimental_entries` has the `name` and `note` of each experimental implementation in use.
        """
        trace = row["trace"]
        self.name, self.cell = name, cell
        self.row = {key: value for key, value in row.items() if key not in ("trace", "cell")}
        self.experimental_code = {entry["name"]: entry["note"] for entry in experimental_entries}
        self.start_unix_s: float = trace["start_unix_s"]
        self.messages = [
            HandshakeMessage(message["name"], message["sender"], range(*message["stream"]))
            for message in trace["messages"]
        ]
        self.steps_by_side = {
            side: [EndpointStep(**step) for step in trace["steps"] if step["side"] == side]
            for side in SIDES
        }
        self.packets = parse_packets(trace["packets"], cell["rtt_ms"])
        self.message_bytes_by_packet = {
            packet: self._count_bytes_by_message(packet) for packet in self.packets
        }
        """For each packet, the number of bytes that it carries of each message."""
        self.sent_packets = {
            side: [packet for packet in self.packets if packet.sender == side] for side in SIDES
        }
        self.received_packets = {
            get_peer(side): [packet for packet in packets if packet.arrived_ms is not None]
            for side, packets in self.sent_packets.items()
        }
        for side in SIDES:
            self._assign_send_causes(side)

    @property
    def ttlb_ms(self) -> float | None:
        return self.get_time_ms("ttlb")

    @property
    def has_request(self) -> bool:
        return any(self.cell[name] for name in BODY_AXES)

    @property
    def is_mutual_tls(self) -> bool:
        return self.row["negotiated_client_signature"] is not None

    @property
    def client_port(self) -> int:
        return self.sent_packets["client"][0].source_port

    @cached_property
    def flights(self) -> list[list[HandshakeMessage]]:
        """The handshake messages, grouped into consecutive messages of one sender."""
        return [
            list(flight) for _, flight in groupby(self.messages, lambda message: message.sender)
        ]

    def get_time_ms(self, metric: str) -> float | None:
        """None if the connection did not reach `metric`."""
        time_ms: float | None = self.row[f"{metric}_ms"]
        return time_ms

    def find_last_step_index(self, side: str, time_ms: float) -> int:
        """The index of the last step that started by `time_ms`, or -1."""
        return bisect_right(self.steps_by_side[side], time_ms, key=lambda step: step.start_ms) - 1

    def count_received_packets(self, side: str, time_ms: float) -> int:
        """The packets that `side` had received by `time_ms`. The link does not reorder them."""
        packets = self.received_packets[side]
        return bisect_right(packets, time_ms, key=lambda packet: packet.arrived_ms or 0)

    def get_receive_idle_ms(self, packet: Packet) -> float:
        """The time from the last packet that its sender received to the sending of `packet`."""
        received_count = self.count_received_packets(packet.sender, packet.sent_ms)
        received_ms = (
            self.received_packets[packet.sender][received_count - 1].arrived_ms
            if received_count
            else None
        )
        return packet.sent_ms - (received_ms or 0)

    @property
    def min_timer_ms(self) -> float:
        """A packet that is sent after a longer idle period was sent by a timer."""
        return float(max(self.cell["rtt_ms"], MAX_RESPONSE_DELAY_MS))

    def _count_bytes_by_message(self, packet: Packet) -> dict[str, int]:
        if packet.is_syn:
            return {"SYN" if packet.sender == "client" else "SYN-ACK": 0}
        bytes_by_message: dict[str, int] = {}
        for message in self.messages:
            byte_count = count_overlapping_bytes(message.stream_range, packet.stream_range)
            if byte_count and message.sender == packet.sender:
                bytes_by_message[message.name] = bytes_by_message.get(message.name, 0) + byte_count
        if remaining_bytes := len(packet.stream_range) - sum(bytes_by_message.values()):
            # If the handshake did not finish, the client has not parsed all of its messages.
            is_established = self.row["handshake_ms"] is not None
            name = BODY_NAMES[packet.sender] if is_established else "handshake data"
            bytes_by_message[name] = remaining_bytes
        return bytes_by_message

    def _assign_send_causes(self, side: str) -> None:
        original_packets: list[Packet] = []
        latest_transmissions: dict[Packet, Packet] = {}
        for packet in self.sent_packets[side]:
            if not packet.stream_range:
                continue
            start_offset = packet.stream_range.start
            if not original_packets or start_offset >= original_packets[-1].stream_range.stop:
                packet.cause = self._classify_new_data(
                    packet, original_packets[-1] if original_packets else None
                )
                original_packets.append(packet)
                continue
            index = bisect_right(
                original_packets,
                start_offset,
                key=lambda candidate_packet: candidate_packet.stream_range.start,
            )
            original_packet = original_packets[index - 1]
            latest_transmission = latest_transmissions.get(original_packet, original_packet)
            packet.cause = SendCause.RETRANSMISSION
            # The segments of one batch may be retransmitted separately.
            packet.previous_transmission = (
                latest_transmission
                if start_offset in latest_transmission.stream_range
                else original_packet
            )
            latest_transmissions[original_packet] = packet

    def _classify_new_data(self, packet: Packet, previous_packet: Packet | None) -> SendCause:
        if previous_packet is None:
            return SendCause.FIRST_SYN
        step_index = self.find_last_step_index(packet.sender, packet.sent_ms)
        if (
            step_index >= 0
            and packet.sent_ms <= self.steps_by_side[packet.sender][step_index].end_ms
        ):
            return SendCause.WRITE
        if self.cell["congestion_control"] == "bbr":
            return SendCause.PACING
        idle_ms = min(self.get_receive_idle_ms(packet), packet.sent_ms - previous_packet.sent_ms)
        return SendCause.PROBE if idle_ms > self.min_timer_ms else SendCause.WINDOW
