"""Measures single samples with every packet recorded."""

import json
import tempfile
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

lazy from pqlab_analysis.reports.chains import format_server_credential
lazy from pqlab_analysis.trace import Connection

from ..config.experiment import Experiment
from ..trace.result import Recording
from ..trace.selection import PacketDrop, SampleSelection
from .plan import build_assignment, build_plan
from .prepared_variants import build_variant_metadata, describe_copied_chains
from .runner_process import start_runner
lazy from ..storage.schema import ROW_COLUMNS

_MAX_REPLAY_ATTEMPTS = 5
_REPLAY_TOLERANCE = 0.01


def record_connections(
    experiment: Experiment,
    selections: Sequence[SampleSelection],
    drops: Sequence[PacketDrop],
    is_exact_replay: bool,
) -> Recording:
    """Measures each selection on the userspace link, one at a time.

    The seed determines the losses, but not the tick on which a kernel timer fires. If
    `is_exact_replay`, a connection whose time is not within _REPLAY_TOLERANCE of the stored time
    is repeated, and the closest attempt is kept.
    """
    experiment = replace(experiment, link="userspace", serial=True, report_options={})
    cells = [selection.cell for selection in selections]
    plan = build_plan(experiment, cells)
    with tempfile.NamedTemporaryFile() as key_log:
        plan["trace"] = {
            "key_log": key_log.name,
            "drop": [{"sender": drop.sender, "packet": drop.packet_number} for drop in drops],
        }
        with start_runner(plan) as runner:
            variant_metadata = build_variant_metadata(experiment, runner.prepared_event)

            def measure_selections(selection_subset: Sequence[SampleSelection]) -> list[Connection]:
                sample_ranges = {
                    subset_selection.cell: [
                        (subset_selection.sample_index, subset_selection.sample_index + 1)
                    ]
                    for subset_selection in selection_subset
                }
                row_batches: list[bytes] = []
                runner.measure_assignment(
                    build_assignment(cells, sample_ranges), row_batches.append
                )
                rows: list[dict[str, Any]] = list(
                    map(json.loads, b"".join(row_batches).splitlines())
                )
                rows.sort(key=lambda row: row["cell"])
                # A row omits the negotiated columns if its handshake did not complete.
                return [
                    Connection(
                        cell.variant,
                        cell.columns,
                        dict.fromkeys(ROW_COLUMNS) | row,
                        experimental_entries=variant_metadata[cell.variant]["experimental"],
                    )
                    for cell, row in zip(sample_ranges, rows, strict=True)
                ]

            connections = measure_selections(selections)
            for index, selection in enumerate(selections if is_exact_replay else ()):
                for _ in range(_MAX_REPLAY_ATTEMPTS - 1):
                    replay_error = selection.compute_replay_error(connections[index].ttlb_ms)
                    if replay_error <= _REPLAY_TOLERANCE:
                        break
                    (retry_connection,) = measure_selections([selection])
                    if selection.compute_replay_error(retry_connection.ttlb_ms) < replay_error:
                        connections[index] = retry_connection
        chain_notes = describe_copied_chains(experiment, runner.prepared_event)
        chain_notes += [
            f"The server of {connection.name} sent {credential}."
            for connection in connections
            if (credential := format_server_credential(variant_metadata[connection.name]))
            and not connection.row["resumed"]
        ]
        return Recording(connections, key_log.read(), chain_notes)
