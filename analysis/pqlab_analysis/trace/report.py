"""Several traced connections side by side: tables, sentences, figures and trace.html."""

from collections.abc import Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

import pandas as pd
from matplotlib.figure import Figure
from rich.console import RenderableType

from ..charts import style
from ..charts.export import RenderedFigure, write_figure
from ..formatting import format_experimental_notes, format_ms
from ..reports.html import flatten_metadata, write_page
from ..reports.terminal import TextTable
from .connection import Connection
from .critical_path import TimeCategory, compute_critical_path
from .describe_connection import describe_connection, describe_difference
from .palette import CATEGORY_COLOURS, get_message_colour
from .sequence_diagram import draw_sequence_diagrams
from .stacked_bars import draw_stacked_bars

_TITLES_AND_CAPTIONS = {
    "sequence": (
        "Every packet",
        "Time runs downwards. A line has the colour of the message that fills most of its packet."
        " Each side's packets are numbered from its SYN, acknowledgements included.",
    ),
    "time": ("Time by cause", "Each instant is attributed to the one event that was awaited."),
    "bytes": ("Bytes of the handshake", "TLS record headers and tags are included; TCP's are not."),
}


class TraceReport:
    """The first connection is the baseline of the others."""

    def __init__(self, connections: Sequence[Connection]) -> None:
        self.connections = list(connections)
        has_request = any(connection.has_request for connection in connections)
        is_mutual_tls = any(connection.is_mutual_tls for connection in connections)
        self.metric = "server_handshake" if is_mutual_tls and not has_request else "ttlb"
        """The event at which the critical path of every connection ends."""
        self._paths = [compute_critical_path(connection, self.metric) for connection in connections]

    @cached_property
    def samples(self) -> pd.DataFrame:
        """A row for each connection, as a sweep would store it."""
        return pd.DataFrame(
            [{**connection.cell, **connection.row} for connection in self.connections]
        )

    @cached_property
    def packets(self) -> pd.DataFrame:
        return pd.DataFrame(
            {
                "variant": connection.name,
                "sender": packet.sender,
                "number": packet.number,
                "sent_ms": packet.sent_ms,
                "arrived_ms": packet.arrived_ms,
                "dropped": packet.drop_reason,
                "wire_bytes": packet.wire_bytes,
                "payload_bytes": len(packet.stream_range) - packet.is_syn,
                "contents": " ".join(connection.message_bytes_by_packet[packet]),
                "cause": packet.cause.value,
                "repeats": packet.previous_transmission and packet.previous_transmission.number,
                "delay_ms": packet.delay_ms,
                "queue_ms": packet.queue_ms,
                "serialization_ms": packet.serialization_ms,
            }
            for connection in self.connections
            for packet in connection.packets
        ).astype({"repeats": "Int64"})

    @cached_property
    def messages(self) -> pd.DataFrame:
        """The bytes of each handshake message, with its part of the record overhead."""
        rows = [
            (connection.name, message.sender, message.name, len(message.stream_range))
            for connection in self.connections
            for message in connection.messages
        ]
        return pd.DataFrame(rows, columns=["variant", "sender", "message", "bytes"])

    @cached_property
    def time(self) -> pd.DataFrame:
        """Milliseconds by category, for each variant that finished. A row sums to `metric`."""
        rows = {
            path.connection.name: list(path.totals_ms.values())
            for path in self._paths
            if path.spans
        }
        columns = [category.value for category in TimeCategory]
        return pd.DataFrame.from_dict(rows, "index", float, columns).rename_axis("variant")

    @cached_property
    def differences(self) -> list[str]:
        """A sentence that compares each later variant with the first."""
        baseline, *treatments = self._paths
        return list(filter(None, (describe_difference(baseline, path) for path in treatments)))

    @cached_property
    def sentences(self) -> dict[str, list[str]]:
        """The description of each variant's connection."""
        return {path.connection.name: describe_connection(path) for path in self._paths}

    @cached_property
    def message_table(self) -> pd.DataFrame:
        """Bytes, with a row for each sender and message and a column for each variant."""
        byte_counts = self.messages.groupby(["sender", "message", "variant"], sort=False)[
            "bytes"
        ].sum()
        index = sorted(dict.fromkeys(key[:2] for key in byte_counts.index), key=lambda key: key[0])
        table = byte_counts.unstack("variant", fill_value=0, sort=False).reindex(index)
        return table.reindex(
            columns=[connection.name for connection in self.connections], fill_value=0
        )

    @cached_property
    def figures(self) -> dict[str, Figure]:
        with style.use_paper_style():
            figures = {"sequence": draw_sequence_diagrams(self._paths)}
            if not self.time.empty:
                figures["time"] = self._draw_time_chart()
            if not self.messages.empty:
                figures["bytes"] = self._draw_bytes_chart()
            experimental_entries = (
                connection.experimental_code.items() for connection in self.connections
            )
            if notes := {name: note for entries in experimental_entries for name, note in entries}:
                for figure in figures.values():
                    style.add_footnote(
                        figure, f"Experimental code: {format_experimental_notes(notes)}"
                    )
        return figures

    def _draw_time_chart(self) -> Figure:
        colours = {category.value: colour for category, colour in CATEGORY_COLOURS.items()}
        label = "Server handshake time, ms" if self.metric == "server_handshake" else "Time, ms"
        return draw_stacked_bars(self.time.loc[:, self.time.any()], colours, label, format_ms)

    def _draw_bytes_chart(self) -> Figure:
        bar_labels = self.messages["variant"] + ", " + self.messages["sender"]
        table = self.messages.assign(bar=bar_labels).pivot_table(
            "bytes", "bar", "message", aggfunc="sum", fill_value=0, sort=False
        )
        colours = {name: get_message_colour(name) for name in table.columns}
        return draw_stacked_bars(table, colours, "Bytes sent", "{:,.0f}".format)

    def build_terminal_table(self) -> RenderableType:
        """`message_table`, for rich."""
        table = self.message_table
        rows = [
            [*labels, *(f"{byte_count:,}" if byte_count else "" for byte_count in byte_counts)]
            for labels, byte_counts in zip(table.index, table.to_numpy(), strict=True)
        ]
        return TextTable(
            ["bytes from", "message", *table.columns], {"": rows}, label_column_count=2
        )

    def write_report(
        self, output_directory: Path, notes: Sequence[str], metadata: Mapping[str, Any]
    ) -> None:
        """Writes figures/ and trace.html."""
        tables_by_figure = {
            "sequence": self.packets,
            "time": self.time.reset_index(),
            "bytes": self.messages,
        }
        images = [
            write_figure(
                RenderedFigure(name, *_TITLES_AND_CAPTIONS[name], figure, tables_by_figure[name]),
                output_directory / "figures",
            )
            for name, figure in self.figures.items()
        ]
        variant_names = ", ".join(connection.name for connection in self.connections)
        write_page(
            output_directory / "trace.html",
            title=f"One connection each: {variant_names}",
            notes=notes,
            report=self,
            images=images,
            metadata=dict(flatten_metadata(metadata)),
        )
