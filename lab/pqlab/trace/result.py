"""`pqlab.Trace`, and the files that it refers to."""

import html
import shutil
from collections.abc import Mapping
from pathlib import Path

lazy import pandas as pd
lazy from matplotlib.figure import Figure

lazy from pqlab_analysis.trace import Connection, TraceReport, build_pcap

from ..config.experiment import Experiment


# These two are not dataclasses, which would evaluate the annotations and import pandas at start-up.
class Recording:
    """The measured connections, and their TLS secrets in the NSS key log format."""

    def __init__(
        self, connections: list[Connection], key_log: bytes, chain_notes: list[str]
    ) -> None:
        self.connections, self.key_log, self.chain_notes = connections, key_log, chain_notes


class Trace:
    """One connection for each variant. `path` holds trace.html, trace.pcap and keys.log."""

    def __init__(self, path: Path, notes: list[str], report: TraceReport) -> None:
        """`notes` describe the network, and how a replay compares with its stored sample."""
        self.path, self.notes, self.report = path, notes, report

    @property
    def samples(self) -> pd.DataFrame:
        return self.report.samples

    @property
    def packets(self) -> pd.DataFrame:
        return self.report.packets

    @property
    def messages(self) -> pd.DataFrame:
        return self.report.messages

    @property
    def time(self) -> pd.DataFrame:
        return self.report.time

    @property
    def differences(self) -> list[str]:
        return self.report.differences

    @property
    def sentences(self) -> dict[str, list[str]]:
        return self.report.sentences

    @property
    def figures(self) -> dict[str, Figure]:
        return self.report.figures

    def __repr__(self) -> str:
        return f"<pqlab.Trace {self.path}>"

    def _repr_html_(self) -> str:
        paragraphs = (f"{name}: {' '.join(lines)}" for name, lines in self.sentences.items())
        lines = [*self.notes, *self.differences, *paragraphs]
        return "".join(f"<p>{html.escape(line)}</p>" for line in lines)


def write_trace(
    output_directory: Path,
    experiment: Experiment,
    recording: Recording,
    notes: list[str],
    host: Mapping[str, object],
) -> Trace:
    connections = recording.connections
    report = TraceReport(connections)
    shutil.rmtree(output_directory / "figures", ignore_errors=True)
    (output_directory / "trace.pcap").write_bytes(build_pcap(connections))
    (output_directory / "keys.log").write_bytes(recording.key_log)
    variant_keys = experiment.describe_variants()
    variants = {
        connection.name: {
            **variant_keys[connection.name],
            "sample": connection.row["sample"],
            "tcp.port": connection.client_port,
        }
        for connection in connections
    }
    report.write_report(
        output_directory, notes, {"variants": variants, "seed": experiment.seed, **host}
    )
    return Trace(output_directory, notes, report)
