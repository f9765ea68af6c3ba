"""Converts an experiment to the runner's plan and assignments."""

import hashlib
import json
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

lazy from pqlab_analysis.statistics.ranks import GUARD_FAMILY_SIZE, get_min_sample_count

from ..config.experiment import Experiment
from ..config.sweep import AXES, Cell
from ..config.variants import VARIANT_KEYS, Variant
from .protocol import Assignment, CellPlan, Plan, VariantPlan

type SampleRanges = Mapping[Cell, list[tuple[int, int]]]
"""Half-open ranges of sample indices, by cell."""

_MIN_FIRST_ROUND_SAMPLES = 64
_STOCHASTIC_FIRST_ROUND_SAMPLES = 256
"""With loss or jitter a smaller round is rarely enough, and each round waits for its slowest."""


def get_initial_sample_counts(experiment: Experiment) -> list[int]:
    """By cell, `samples` or else the count of the first round, which compared cells share."""
    if experiment.samples:
        return [experiment.samples] * len(experiment.cells)
    min_count = max(
        _MIN_FIRST_ROUND_SAMPLES,
        get_min_sample_count(max(experiment.key_percentiles), GUARD_FAMILY_SIZE),
    )
    count_by_group = {
        group: max(min_count, _STOCHASTIC_FIRST_ROUND_SAMPLES)
        for cell, group in experiment.comparison_groups.items()
        if (columns := cell.columns)["loss_pct"] or columns["jitter_ms"]
    }
    return [
        min(count_by_group.get(group, min_count), experiment.max_samples)
        for group in experiment.comparison_groups.values()
    ]


def get_all_sample_ranges(experiment: Experiment) -> SampleRanges:
    """Every sample of a fixed count, or else those of the first round."""
    cell_counts = zip(experiment.cells, get_initial_sample_counts(experiment), strict=True)
    return {cell: [(0, count)] for cell, count in cell_counts}


def count_samples(sample_ranges: SampleRanges) -> int:
    return sum(end - start for ranges in sample_ranges.values() for start, end in ranges)


def derive_cell_seed(experiment: Experiment, cell: Cell) -> int:
    """The seed from which the runner derives each sample's lane seed.

    In a paired run all cells have the same one, so any baseline can be chosen later. It never
    depends on the other cells, so any subset of a sweep can be measured alone.
    """
    cell_identity = {} if experiment.is_paired else cell.non_default_columns
    seed_json = json.dumps([experiment.seed, cell_identity], sort_keys=True)
    return int.from_bytes(hashlib.sha256(seed_json.encode()).digest()[:8])


def build_plan(experiment: Experiment, cells: Sequence[Cell] | None = None) -> Plan:
    """The plan for `cells`, or for all cells. A row's `cell` is an index into that sequence."""
    cells = experiment.cells if cells is None else cells
    used_names = {cell.variant for cell in cells}
    variant_names = [name for name in experiment.variants if name in used_names]
    return {
        "seed": experiment.seed,
        "link": experiment.link,
        "serial": experiment.serial,
        "timeout_s": experiment.timeout and experiment.timeout / 1000,
        "variants": [
            _build_variant_plan(name, experiment.variants[name]) for name in variant_names
        ],
        "cells": [
            _build_cell_plan(experiment, cell, variant_names.index(cell.variant)) for cell in cells
        ],
    }


def build_assignment(planned_cells: Iterable[Cell], sample_ranges: SampleRanges) -> Assignment:
    return {"samples": [sample_ranges.get(cell, []) for cell in planned_cells]}


def build_network(cell: Cell) -> dict[str, Any]:
    columns = cell.columns
    network_axes = (axis for axis in AXES.values() if axis.plan_section == "network")
    return {name: columns[name] for axis in network_axes for name in axis.columns}


def _build_cell_plan(experiment: Experiment, cell: Cell, variant_index: int) -> CellPlan:
    columns = cell.columns
    return {
        "variant": variant_index,
        "seed": derive_cell_seed(experiment, cell),
        "size_bytes": columns["size_bytes"],
        "request_bytes": columns["request_bytes"],
        "network": build_network(cell),
        "comparison_group": experiment.comparison_groups[cell],
    }


def _build_variant_plan(name: str, variant: Variant) -> VariantPlan:
    return {
        "name": name,
        "tls": {
            key: str(value.path) if VARIANT_KEYS[key].is_file else value
            for key, value in variant.items()
            if not VARIANT_KEYS[key].is_command
        },
        "server_command": variant.get("server_command"),
        "client_command": variant.get("client_command"),
    }
