"""Attributes each instant of a connection to one category, by walking back from its end.

Each event is linked to the event that it waited for: an endpoint's step to the packet that
triggered it, and a packet to its predecessor on the link or to the step that wrote it. If TCP
delayed a packet, only the time for which the link was idle counts: a wait that overlaps the
transmission of earlier packets costs nothing.
"""

from dataclasses import dataclass
from enum import Enum
from functools import cached_property

from .connection import Connection, count_overlapping_bytes
from .packets import SIDES, Packet, SendCause, get_peer

_TOLERANCE_MS = 1e-3


class TimeCategory(Enum):
    LATENCY = "round trips"
    HELLO_RETRY = "HelloRetryRequest"
    WINDOW = "congestion window"
    PACING = "BBR's pacing and window"
    LOSS_RECOVERY = "loss recovery"
    TRANSMISSION = "time on the wire"
    CLIENT_CPU = "client CPU"
    SERVER_CPU = "server CPU"
    HOST = "kernel and host"


CPU_CATEGORIES = {"client": TimeCategory.CLIENT_CPU, "server": TimeCategory.SERVER_CPU}
_WAIT_CATEGORIES = {
    SendCause.WINDOW: TimeCategory.WINDOW,
    SendCause.PACING: TimeCategory.PACING,
    SendCause.PROBE: TimeCategory.LOSS_RECOVERY,
    SendCause.RETRANSMISSION: TimeCategory.LOSS_RECOVERY,
}


@dataclass(frozen=True)
class PathSpan:
    category: TimeCategory
    start_ms: float
    end_ms: float
    awaited_packet: Packet | None

    @property
    def duration_ms(self) -> float:
        return self.end_ms - self.start_ms


@dataclass(frozen=True)
class CriticalPath:
    connection: Connection
    metric: str
    end_ms: float | None
    """None if the connection did not reach `metric`."""
    spans: list[PathSpan]
    """Contiguous from 0 to `end_ms`; empty if that is None."""

    @cached_property
    def totals_ms(self) -> dict[TimeCategory, float]:
        return {
            category: sum(span.duration_ms for span in self.spans if span.category is category)
            for category in TimeCategory
        }


def compute_critical_path(connection: Connection, metric: str) -> CriticalPath:
    if (end_ms := connection.get_time_ms(metric)) is None:
        return CriticalPath(connection, metric, None, [])
    builder = _PathBuilder(connection, end_ms)
    side = "server" if metric == "server_handshake" else "client"
    while trigger_packet := builder.traverse_endpoint(side):
        builder.traverse_link(trigger_packet)
        side = get_peer(side)
    builder.add_span(TimeCategory.HOST, 0)
    return CriticalPath(connection, metric, end_ms, builder.spans[::-1])


class _PathBuilder:
    """Appends spans from the last to the first. `cursor_ms` is the start of the latest added."""

    def __init__(self, connection: Connection, end_ms: float) -> None:
        self.connection, self.cursor_ms = connection, end_ms
        self.spans: list[PathSpan] = []
        # For each packet with data, the earlier one of its sender that has the latest due time.
        self._predecessors: dict[Packet, Packet] = {}
        for side in SIDES:
            latest_packet = None
            for packet in filter(
                lambda candidate_packet: candidate_packet.stream_range,
                connection.sent_packets[side],
            ):
                if latest_packet:
                    self._predecessors[packet] = latest_packet
                latest_packet = max(
                    packet,
                    latest_packet or packet,
                    key=lambda candidate_packet: candidate_packet.due_ms,
                )

    def add_span(
        self, category: TimeCategory, start_ms: float, packet: Packet | None = None
    ) -> None:
        if start_ms < self.cursor_ms:
            self.spans.append(PathSpan(category, start_ms, self.cursor_ms, packet))
            self.cursor_ms = start_ms

    def traverse_endpoint(self, side: str) -> Packet | None:
        """Walks back through the steps of `side`, and returns the packet that triggered them."""
        steps = self.connection.steps_by_side[side]
        index = self.connection.find_last_step_index(side, self.cursor_ms)
        # Outside any step, the kernel sent the packet without the application.
        if index < 0 or self.cursor_ms > steps[index].end_ms:
            return self._find_last_data_packet(side, self.cursor_ms)
        trigger_packet = self._find_last_data_packet(side, steps[index].start_ms)
        trigger_ms = trigger_packet.due_ms if trigger_packet else 0
        for step in reversed(steps[: index + 1]):
            if step.end_ms <= trigger_ms:
                break
            self.add_span(TimeCategory.HOST, step.end_ms)
            cpu_start_ms = max(step.start_ms, self.cursor_ms - step.cpu_ms, trigger_ms)
            self.add_span(CPU_CATEGORIES[side], cpu_start_ms)
        return trigger_packet

    def traverse_link(self, packet: Packet) -> None:
        """Walks back from the arrival of `packet` to the time at which its sender could send."""
        self.add_span(TimeCategory.HOST, packet.due_ms)
        while True:
            predecessor = self._predecessors.get(packet)
            predecessor_due_ms = predecessor.due_ms if predecessor else 0
            if packet.delay_ms is not None:
                # Its serialization, and its time in the queue behind acknowledgements.
                start_ms = max(packet.sent_ms + packet.delay_ms, predecessor_due_ms)
                self.add_span(TimeCategory.TRANSMISSION, start_ms, packet)
            is_contiguous = predecessor_due_ms >= self.cursor_ms - _TOLERANCE_MS
            if predecessor and is_contiguous and not predecessor.drop_reason:
                self.add_span(TimeCategory.TRANSMISSION, predecessor_due_ms, packet)
            elif predecessor and packet.cause in _WAIT_CATEGORIES:
                self.add_span(_WAIT_CATEGORIES[packet.cause], predecessor_due_ms, packet)
            else:
                self.add_span(self._classify_propagation(packet), packet.sent_ms, packet)
                return
            packet = predecessor

    def _find_last_data_packet(self, side: str, time_ms: float) -> Packet | None:
        received_packets = self.connection.received_packets[side]
        indices = reversed(range(self.connection.count_received_packets(side, time_ms)))
        return next(
            (received_packets[index] for index in indices if received_packets[index].stream_range),
            None,
        )

    def _classify_propagation(self, packet: Packet) -> TimeCategory:
        """HELLO_RETRY if `packet` carries the HelloRetryRequest or the second ClientHello."""
        is_retry = self.connection.row["hello_retry"] and any(
            message.sender == packet.sender
            and count_overlapping_bytes(message.stream_range, packet.stream_range)
            for flight in self.connection.flights[1:3]
            for message in flight
        )
        return TimeCategory.HELLO_RETRY if is_retry else TimeCategory.LATENCY
