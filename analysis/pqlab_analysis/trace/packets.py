"""The packets of a traced connection, parsed from the frames that the link recorded."""

import struct
from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import Enum
from typing import Any

from dpkt import tcp
from dpkt.ethernet import Ethernet

SIDES = ("client", "server")


def get_peer(side: str) -> str:
    return SIDES[side == "client"]


class SendCause(Enum):
    """Why TCP sent a packet when it did. The values are those of the column `cause`."""

    FIRST_SYN = "opening"
    """The first SYN or SYN-ACK."""
    WRITE = "write"
    """The application wrote it, and TCP sent it immediately."""
    WINDOW = "window"
    """It was written earlier, and an acknowledgement opened the congestion window."""
    PACING = "pacing"
    """It was written earlier, and BBR released it."""
    PROBE = "probe"
    """New data that a timer sent after a period with no acknowledgement."""
    RETRANSMISSION = "repeat"
    ACKNOWLEDGEMENT = "acknowledgement"
    """It consumes no sequence number."""


@dataclass(eq=False)
class Packet:
    """The link's unit of loss: one frame, or several with `loss_unit = "batch"`."""

    sender: str
    number: int
    sent_ms: float
    arrived_ms: float | None
    delay_ms: float | None
    queue_ms: float | None
    serialization_ms: float | None
    """The time in each stage of the link, or None if the packet was dropped."""
    due_ms: float
    """The arrival time without lag. For a dropped packet, its send time plus half of the RTT."""
    drop_reason: str | None
    frames: list[bytes] = field(repr=False)
    source_port: int
    is_syn: bool
    stream_range: range
    """The stream offsets that it carries, from 0. A SYN has offset -1."""
    ack_offset: int
    """Its cumulative acknowledgement, as an offset in the peer's stream."""
    max_sack_offset: int
    """The highest offset that it acknowledges, selectively or cumulatively."""
    cause: SendCause = SendCause.ACKNOWLEDGEMENT
    previous_transmission: Packet | None = field(default=None, repr=False)
    """The latest earlier packet that carried its first byte."""

    @property
    def wire_bytes(self) -> int:
        return sum(map(len, self.frames))


def _parse_sack_ends(options: bytes) -> list[int]:
    """The right edge of each SACK block (RFC 2018, section 3)."""
    return [
        right_edge
        for kind, data in tcp.parse_opts(options)
        if kind == tcp.TCP_OPT_SACK
        for _, right_edge in struct.iter_unpack("!II", data)
    ]


def parse_packets(records: list[Mapping[str, Any]], rtt_ms: float) -> list[Packet]:
    """`records` are the runner's. The result is in the order of sending."""
    packets = []
    first_sequence_numbers: dict[str, int] = {}

    def to_stream_offset(side: str, sequence_number: int) -> int:
        return (sequence_number - first_sequence_numbers.get(side, sequence_number) + 1) % 2**32 - 1

    for record in sorted(records, key=lambda record: record["sent_ms"]):
        sender, peer = record["sender"], get_peer(record["sender"])
        frames = [bytes.fromhex(frame) for frame in record["frames"]]
        segments = [Ethernet(frame).ip.tcp for frame in frames]
        header = segments[0]
        # The runner resets each connection that has finished.
        if header.flags & tcp.TH_RST:
            continue
        if is_syn := bool(header.flags & tcp.TH_SYN):
            first_sequence_numbers[sender] = header.seq + 1
        start_offset = to_stream_offset(sender, header.seq)
        sequence_length = is_syn + sum(len(segment.data) for segment in segments)
        ack_offset = to_stream_offset(peer, header.ack) if header.flags & tcp.TH_ACK else -1
        sack_offsets = [
            to_stream_offset(peer, right_edge) for right_edge in _parse_sack_ends(header.opts)
        ]
        stage_durations_ms = {
            name: record[name] for name in ("delay_ms", "queue_ms", "serialization_ms")
        }
        transit_ms = rtt_ms / 2 if record["dropped"] else sum(stage_durations_ms.values())
        packets.append(
            Packet(
                sender=sender,
                number=record["number"],
                sent_ms=record["sent_ms"],
                arrived_ms=record["arrived_ms"],
                **stage_durations_ms,
                due_ms=record["sent_ms"] + transit_ms,
                drop_reason=record["dropped"],
                frames=frames,
                source_port=header.sport,
                is_syn=is_syn,
                stream_range=range(start_offset, start_offset + sequence_length),
                ack_offset=ack_offset,
                max_sack_offset=max([ack_offset, *sack_offsets]),
            )
        )
    return packets
