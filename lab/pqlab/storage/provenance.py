"""What was measured, and on what host. Every Parquet part and journal carries this record.

It decides which samples may be pooled, and it does not depend on any other file of the directory.
"""

import hashlib
import json
from collections.abc import Iterator, Mapping
from typing import Any, TypedDict

from ..config.experiment import SETTINGS, Experiment
from ..config.sweep import AXES
from ..config.variants import serialize_variant

_MEASUREMENT_SETTINGS = ("seed", "link", "serial", "timeout")
_MAX_VALUE_LENGTH = 120

type Fingerprint = dict[str, Any]
"""The part of an experiment that affects its samples, as JSON values."""


class Provenance(TypedDict):
    experiment: Fingerprint
    run: dict[str, Any]
    """The keys of run.json that are known before the first sample."""


def build_fingerprint(experiment: Experiment) -> Fingerprint:
    """Independent of the order and spelling of values, and of axes that later releases add."""
    cell_rows = [cell.columns for cell in experiment.cells]
    axis_values, varying_columns = {}, ["variant"]
    for key, axis in AXES.items():
        distinct_rows = {tuple(row[name] for name in axis.columns): row for row in cell_rows}
        axis_values[key] = ", ".join(sorted(map(axis.format_columns, distinct_rows.values())))
        if len(distinct_rows) > 1:
            varying_columns += axis.columns
    cell_keys = sorted(json.dumps([row[name] for name in varying_columns]) for row in cell_rows)
    cell_digest = hashlib.sha256("\n".join(cell_keys).encode()).hexdigest()[:16]
    return {
        **{
            key: SETTINGS[key].serialize_value(getattr(experiment, key))
            for key in _MEASUREMENT_SETTINGS
        },
        "variants": {
            name: {key: value for key, value in serialize_variant(keys).items() if key != "key"}
            for name, keys in experiment.variants.items()
        },
        "sweep": axis_values,
        "cells": f"{len(cell_rows)} cells with hash {cell_digest}",
    }


def find_experiment_difference(
    first_record: Fingerprint, second_record: Fingerprint, location_labels: tuple[str, str]
) -> str | None:
    """Describes the first difference, as in "seed is 1 there and 2 here"."""

    def flatten_fingerprint(fingerprint: Fingerprint) -> dict[str, object]:
        # An axis that only one of the two releases has cannot be compared.
        axis_items = fingerprint["sweep"].items()
        common_axes = {
            key: value
            for key, value in axis_items
            if key in first_record["sweep"].keys() & second_record["sweep"]
        }
        variant_names = ", ".join(sorted(fingerprint["variants"]))
        return {
            "variants": variant_names,
            **dict(_flatten_table(fingerprint | {"sweep": common_axes})),
        }

    return find_difference(
        flatten_fingerprint(first_record), flatten_fingerprint(second_record), location_labels
    )


def find_host_difference(
    first_record: Mapping[str, Any],
    second_record: Mapping[str, Any],
    location_labels: tuple[str, str],
) -> str | None:
    """Compares the software versions, the CPU model and the class of core of two hosts."""
    first_keys, second_keys = (
        dict(_flatten_table({key: host.get(key) for key in ("versions", "cpu", "cpu_class")}))
        for host in (first_record, second_record)
    )
    return find_difference(first_keys, second_keys, location_labels)


def find_pairing_difference(
    first_record: Mapping[str, Any],
    second_record: Mapping[str, Any],
    location_labels: tuple[str, str],
) -> str | None:
    """A record without `paired` is from before samples were paired."""
    first_keys, second_keys = (
        {"paired": run.get("paired", False)} for run in (first_record, second_record)
    )
    return find_difference(first_keys, second_keys, location_labels)


def find_difference(
    first_record: Mapping[str, object],
    second_record: Mapping[str, object],
    location_labels: tuple[str, str],
) -> str | None:
    for key in {**first_record, **second_record}:
        if first_record.get(key) != second_record.get(key):
            first_value, second_value = (
                _format_value(table.get(key)) for table in (first_record, second_record)
            )
            return (
                f"{key} is {first_value} {location_labels[0]}"
                f" and {second_value} {location_labels[1]}"
            )
    return None


def _flatten_table(table: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, object]]:
    for key, value in table.items():
        if isinstance(value, Mapping):
            yield from _flatten_table(value, f"{prefix}{key}.")
        else:
            yield prefix + key, value


def _format_value(value: object) -> str:
    if value is None:
        return "unset"
    value_text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
    return (
        value_text
        if len(value_text) <= _MAX_VALUE_LENGTH
        else f"{value_text[:_MAX_VALUE_LENGTH]}..."
    )
