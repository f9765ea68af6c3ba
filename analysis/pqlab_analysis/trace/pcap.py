"""Builds the pcap file that a capture on the client would record."""

from collections.abc import Iterable
from decimal import Decimal
from io import BytesIO

from dpkt.ethernet import Ethernet
from dpkt.pcap import Writer

from .connection import Connection

_SNAPSHOT_LENGTH = 65535


def build_pcap(connections: Iterable[Connection]) -> bytes:
    """Every packet that the client sent, and each of the server's that arrived."""
    records = [
        (round(connection.start_unix_s * 1e9) + round(time_ms * 1e6), frame)
        for connection in connections
        for packet in connection.packets
        if (time_ms := packet.sent_ms if packet.sender == "client" else packet.arrived_ms)
        is not None
        for frame in packet.frames
    ]
    buffer = BytesIO()
    writer = Writer(buffer, _SNAPSHOT_LENGTH, nano=True)
    for unix_ns, frame in sorted(records, key=lambda record: record[0]):
        # A float cannot hold a Unix time to the nanosecond.
        writer.writepkt_time(_fill_checksums(frame), Decimal(unix_ns).scaleb(-9))
    return buffer.getvalue()


def _fill_checksums(frame: bytes) -> bytes:
    """Linux offloads the TCP checksum to the device, and the emulated link does not compute it."""
    ethernet = Ethernet(frame)
    # dpkt computes the checksums that are zero.
    ethernet.ip.sum = ethernet.ip.tcp.sum = 0
    return bytes(ethernet)
