"""Reads format 1, which pqlab 0.1.0 wrote. The stored files are never changed."""

from collections.abc import Mapping
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from ..config.catalog import find_experimental_algorithms
from ..config.experiment import Experiment
from ..config.variants import has_external_program, list_algorithms
from .provenance import find_difference
from .sample_store import SampleStore
from .schema import SCHEMA

_NEGOTIATED_KEYS = ("group", "signature", "client_signature", "cipher", "compression")

type NegotiatedValues = list[dict[str, Any]]
"""The distinct combinations of `variant` and the negotiated value of each variant key."""


def read_negotiated_values(store: SampleStore) -> NegotiatedValues:
    columns = ["variant", *(f"negotiated_{key}" for key in _NEGOTIATED_KEYS)]
    batches = (batch.group_by(columns).aggregate([]) for batch in store.read_batches(columns))
    distinct_rows = pa.concat_tables(batches).group_by(columns, use_threads=False).aggregate([])
    output_column_names = ["variant", *_NEGOTIATED_KEYS]
    return list(distinct_rows.select(columns).rename_columns(output_column_names).to_pylist())


def derive_settings(experiment: Experiment) -> dict[str, Any]:
    """The keys of run.json that repeat a setting of the experiment."""
    settings = {"link": experiment.link, "seed": experiment.seed, "serial": experiment.serial}
    return settings | {"timeout_s": experiment.timeout and experiment.timeout / 1000}


def find_edit(
    experiment: Experiment, metadata: Mapping[str, Any], negotiated_values: NegotiatedValues
) -> str | None:
    """Describes where `experiment` contradicts run.json or the negotiated columns, if it does."""
    settings = derive_settings(experiment)
    recorded_values = {key: metadata[key] for key in settings}
    if difference := find_difference(recorded_values, settings, ("in run.json", "in the file")):
        return difference
    for row in negotiated_values:
        name = row["variant"]
        if name not in experiment.variants:
            return f"the samples have the variant {name}, which the file lacks"
        variant = experiment.variants[name]
        if has_external_program(variant):  # It may negotiate other values than the keys give.
            continue
        # A user's chain determines an unset signature.
        keys = [
            key for key in _NEGOTIATED_KEYS if row[key] and (key in variant or key != "signature")
        ]
        negotiated_settings, configured_settings = (
            {f"variants.{name}.{key}": table.get(key) for key in keys} for table in (row, variant)
        )
        if difference := find_difference(
            negotiated_settings, configured_settings, ("in the samples", "in the file")
        ):
            return difference
    return None


def upgrade_metadata(
    experiment: Experiment, metadata: Mapping[str, Any], negotiated_values: NegotiatedValues
) -> dict[str, Any]:
    """Adds the keys of run.json that can be derived, and removes a wrong one."""
    variants = {}
    for name, variant in experiment.variants.items():
        rows = (row for row in negotiated_values if row["variant"] == name)
        algorithms = [*list_algorithms(variant), *(row["signature"] for row in rows)]
        recorded_values = metadata.get("variants", {}).get(name, {})
        variants[name] = recorded_values | {
            "experimental": find_experimental_algorithms(algorithms)
        }
    upgraded_metadata = {
        **metadata,
        "seeded": metadata["link"] == "userspace",
        "variants": variants,
    }
    if "tcp" in metadata:
        # This was the namespace's default. Each connection used its `congestion_control` column.
        unused_sysctl = "net.ipv4.tcp_congestion_control"
        upgraded_metadata["tcp"] = {
            name: value for name, value in metadata["tcp"].items() if name != unused_sysctl
        }
    return upgraded_metadata


def describe_fixed_bugs(experiment: Experiment) -> str:
    """The bugs of 0.1.0 that may be in these samples, and that no migration can correct."""
    bug_descriptions = [
        "its queue also counted propagating packets, which matters wherever a queue filled"
    ]
    variants = experiment.variants.values()
    if any(variant.get(key) for variant in variants for key in ("scts", "ocsp", "like_chain")):
        bug_descriptions.append(
            "its client did not verify SCTs or OCSP responses, which understates CPU time"
        )
    if has_inflated_cpu_times(experiment):
        bug_descriptions.append(
            "its CPU times under netem include other lanes' work, and are not reported"
        )
    return (
        f"Measured by pqlab 0.1.0: {'; '.join(bug_descriptions)}."
        " The changelog says what to measure again."
    )


def has_inflated_cpu_times(experiment: Experiment) -> bool:
    return experiment.link == "netem" and not experiment.serial


def upgrade_rows(table: pa.Table, timeout_s: float | None) -> pa.Table:
    """Fills the new columns, and ends each sample without a request at the client's handshake.

    Format 1 ended such a sample of a mutual TLS variant at the server's handshake, and gave it
    the status `timeout` if only the client had finished.
    """
    has_no_request = pc.equal(pc.add(table["size_bytes"], table["request_bytes"]), 0)
    has_client_finished = pc.and_(
        table["handshake_ms"].is_valid(), pc.not_equal(table["status"], "failed")
    )
    is_handshake_only = pc.and_(has_no_request, has_client_finished)
    columns = {
        "status": pc.if_else(is_handshake_only, "ok", table["status"]),
        "ttfb_ms": pc.if_else(is_handshake_only, table["handshake_ms"], table["ttfb_ms"]),
        "ttlb_ms": pc.if_else(is_handshake_only, table["handshake_ms"], table["ttlb_ms"]),
        "residual_lag_ms": table["lag_ms"],  # Format 1 corrected no lag.
        "timeout_s": pa.repeat(pa.scalar(timeout_s, pa.float64()), len(table)),
    }
    return pa.table({name: columns.get(name, table[name]) for name in SCHEMA.names}, SCHEMA)
