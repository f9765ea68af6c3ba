"""The notes at the top of a trace: its network, replay times, and drops that had no effect."""

from collections.abc import Iterator, Sequence

lazy from pqlab_analysis.trace import Connection

from ..config.sweep import AXES
from .selection import PacketDrop, SampleSelection

_ALWAYS_LISTED_AXES = ("rtt", "bandwidth", "loss", "initcwnd", "size")


def build_notes(
    selections: Sequence[SampleSelection],
    connections: Sequence[Connection],
    drops: Sequence[PacketDrop],
) -> list[str]:
    return [
        *_describe_networks(selections),
        *_describe_replays(selections, connections),
        *_describe_unused_drops(drops, connections),
    ]


def _describe_networks(selections: Sequence[SampleSelection]) -> Iterator[str]:
    """A sentence for each distinct network, in the syntax of an experiment file."""
    variants_by_network: dict[str, list[str]] = {}
    for cell in (selection.cell for selection in selections):
        network_description = ", ".join(
            f"{key} {axis.format_columns(cell.columns)}"
            for key, axis in AXES.items()
            if key in _ALWAYS_LISTED_AXES or axis.columns.keys() & cell.non_default_columns.keys()
        )
        variants_by_network.setdefault(network_description, []).append(cell.variant)
    for network_description, variant_names in variants_by_network.items():
        variant_suffix = f" for {', '.join(variant_names)}" if len(variants_by_network) > 1 else ""
        yield f"On the userspace link{variant_suffix}: {network_description}."


def _describe_replays(
    selections: Sequence[SampleSelection], connections: Sequence[Connection]
) -> Iterator[str]:
    for selection, connection in zip(selections, connections, strict=True):
        if selection.stored_row:
            stored_outcome, replay_outcome = (
                f"took {row['ttlb_ms']:,.2f} ms" if row["status"] == "ok" else "did not finish"
                for row in (selection.stored_row, connection.row)
            )
            yield (
                f"Sample {selection.sample_index} of {connection.name} {stored_outcome}"
                f" in the sweep and {replay_outcome} here."
            )


def _describe_unused_drops(
    drops: Sequence[PacketDrop], connections: Sequence[Connection]
) -> Iterator[str]:
    for connection in connections:
        for drop in drops:
            if drop.packet_number > len(connection.sent_packets[drop.sender]):
                yield (
                    f"The {drop.sender} of {connection.name} sent no packet {drop.packet_number},"
                    " so that was not dropped."
                )
