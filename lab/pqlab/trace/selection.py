"""Selects what to trace: a cell and a sample index for each variant, and packets to drop."""

import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from decimal import Decimal
from pathlib import Path
from typing import Any

from ..config.experiment import Experiment
from ..config.limits import MAX_SAMPLES, check_limit
from ..config.parsing import as_list, format_raw_value, normalize_keys, split_commas
from ..config.sweep import AXES, Cell, parse_axis_values
from ..config.units import Integer
from ..config.variants import VARIANT_KEYS, find_matching_variants, has_external_program
from ..errors import InputError, error_context
from ..storage.results import Results

_MAX_BODY_BYTES = 2**24
_MAX_TRACED_VARIANTS = 12


@dataclass(frozen=True)
class SampleSelection:
    cell: Cell
    sample_index: int
    stored_row: Mapping[str, Any] | None = None
    """The sweep's row for this sample, if the trace is a replay."""

    def compute_replay_error(self, ttlb_ms: float | None) -> float:
        """The relative difference between `ttlb_ms` and the stored time."""
        if self.stored_row is None or self.stored_row["status"] != "ok":
            return 0
        return math.inf if ttlb_ms is None else abs(ttlb_ms / float(self.stored_row["ttlb_ms"]) - 1)


@dataclass(frozen=True)
class PacketDrop:
    sender: str
    packet_number: int
    """From 1, among the packets of `sender`."""


def open_source(path: Path) -> tuple[Experiment, Results | None]:
    """Opens an experiment file or a results directory."""
    if not path.is_dir():
        return Experiment.from_file(path), None
    results = Results(path)
    if results.run["link"] != "userspace":
        raise InputError(
            f"{path} was measured on {results.run['link']}, whose losses a trace cannot repeat;"
            f" use {path}/experiment.toml for new losses, or measure with --link userspace"
        )
    return results.experiment, results


def filter_cells(
    experiment: Experiment, variants: Sequence[str], keys: Mapping[str, object]
) -> list[Cell]:
    """The cells of `variants`, in that order, that have the axis values in `keys`."""
    all_names = list(experiment.variants)
    with error_context("variant"):
        variant_names = [
            *find_matching_variants(raw_name, all_names) for raw_name in variants
        ] or all_names
    cells = [
        cell
        for name in dict.fromkeys(variant_names)
        for cell in experiment.cells
        if cell.variant == name
    ]
    for key, raw_value in normalize_keys(keys, [*AXES, *VARIANT_KEYS]).items():
        if key in VARIANT_KEYS:
            raise InputError(f"{key} is set by the experiment; name one of its variants instead")
        axis = AXES[key]
        requested_columns = [
            axis.to_columns(value).items() for value in parse_axis_values(axis, raw_value)
        ]
        matching_cells = [
            cell
            for cell in cells
            if any(column_items <= cell.columns.items() for column_items in requested_columns)
        ]
        if not matching_cells:
            allowed_text = ", ".join(_list_axis_values(cells, key))
            raise InputError(
                f"{key}: no cell has {format_raw_value(raw_value)}; allowed: {allowed_text}"
            )
        cells = matching_cells
    return cells


def _list_axis_values(cells: Sequence[Cell], key: str) -> list[str]:
    return list(dict.fromkeys(AXES[key].format_columns(cell.columns) for cell in cells))


def validate_cells(experiment: Experiment, cells: Sequence[Cell]) -> None:
    """Requires one cell for each variant, built-in endpoints, and bodies that fit in memory."""
    variant_names = dict.fromkeys(cell.variant for cell in cells)
    check_limit(len(variant_names), _MAX_TRACED_VARIANTS, "variants in one trace")
    for name in variant_names:
        variant_cells = [cell for cell in cells if cell.variant == name]
        for key in AXES:
            if len(values := _list_axis_values(variant_cells, key)) > 1:
                raise InputError(f"a trace has one {key}; choose among {', '.join(values)}")
        if has_external_program(experiment.variants[name]):
            raise InputError(
                f"variant {name} runs an external program, whose messages pqlab cannot trace"
            )
        for key in ("size", "request_size"):
            (column,) = AXES[key].columns
            if variant_cells[0].columns[column] > _MAX_BODY_BYTES:
                value_type = AXES[key].value_type
                raise InputError(
                    f"{key} is {_list_axis_values(variant_cells, key)[0]}, but a trace keeps every"
                    f" packet, so its bodies are limited to"
                    f" {value_type.serialize_value(_MAX_BODY_BYTES)}"
                )


def select_sample(cell: Cell, raw_sample: object, results: Results | None) -> SampleSelection:
    """`raw_sample` is a sample index or, with `results`, a percentile such as p95."""
    percentile_match = re.fullmatch(r"p(100|\d\d?(?:\.\d+)?)", str(raw_sample).strip().lower())
    with error_context("sample"):
        sample_index = (
            None if percentile_match else Integer((0, MAX_SAMPLES - 1)).parse_value(raw_sample)
        )
        if results is None:
            if sample_index is None:
                raise InputError(f"the percentile {raw_sample} needs a results directory (--from)")
            return SampleSelection(cell, sample_index)
        # In a partial run, a percentile must come from the same samples as in the report.
        rows = results.study.samples if percentile_match else results.samples
        for column, value in cell.columns.items():
            rows = rows[rows[column].isna() if value is None else rows[column].isin([value])]
        if percentile_match:
            percentile_rank = max(1, math.ceil(len(rows) * Decimal(percentile_match[1]) / 100))
            rows = rows.assign(ttlb_ms=rows["ttlb_ms"].where(rows["status"] == "ok"))
            rows = rows.sort_values(["ttlb_ms", "sample"]).iloc[
                percentile_rank - 1 : percentile_rank
            ]
        else:
            rows = rows[rows["sample"] == sample_index]
        if rows.empty:
            raise InputError(f"{results.path} holds no sample {raw_sample} of {cell.variant}")
    stored_row = {str(column): value for column, value in rows.iloc[0].items()}
    return SampleSelection(cell, int(stored_row["sample"]), stored_row)


def parse_drops(raw_value: object) -> list[PacketDrop]:
    """Parses `client:4`, a comma-separated string of such items, or a list of either."""
    drops = []
    with error_context("drop"):
        for raw_drop in (*split_commas(str(raw_item)) for raw_item in as_list(raw_value)):
            match = re.fullmatch(r"(client|server)\s*:\s*#?0*([1-9]\d{0,8})", raw_drop.lower())
            if not match:
                raise InputError(
                    f"{format_raw_value(raw_drop)} is not a packet; write client:4, counting from 1"
                )
            drops.append(PacketDrop(match[1], int(match[2])))
    return drops
