"""Analysis of single connections from their packets: the critical path, sentences and diagrams."""

from .connection import Connection
from .pcap import build_pcap
from .report import TraceReport

__all__ = ["Connection", "TraceReport", "build_pcap"]
