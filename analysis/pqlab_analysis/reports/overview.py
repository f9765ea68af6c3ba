"""The overview: each option's worst added times, and its typical bytes and CPU time."""

from dataclasses import dataclass
from functools import cached_property
from math import nan
from statistics import median
from weakref import WeakKeyDictionary

import numpy as np
import pandas as pd

from ..cells import select_evenly_spaced_items
from ..options import OptionGrid
from ..schema import MEAN
from ..statistics.analysis import Analysis
from ..statistics.estimate import FLAG_FIELDS, TIME_INDEX, Estimate
from ..statistics.summary import format_experimental_column
from .weighted import WeightedCost, rank_options
from .worst_case import WorstCase, estimate_medians, find_worst_case

_MAX_DISPLAYED_OPTIONS = 12


@dataclass(frozen=True)
class TypicalCost:
    """The median, over an option's cells, of a cost's mean."""

    value: float
    baseline_value: float
    added: float
    is_resolved: bool


@dataclass(frozen=True)
class OptionRow:
    label: str
    cells: list[int]
    medians: dict[str, dict[int, Estimate]]
    """By metric and cell."""
    worst_cases: dict[str, WorstCase]
    """By metric, without one that no cell has."""
    weighted_cost: WeightedCost | None


@dataclass(frozen=True)
class Overview:
    analysis: Analysis
    options: OptionGrid
    metrics: list[str]
    rows: list[OptionRow]
    """In the order of the weighted ranking, if there is one."""

    @cached_property
    def byte_columns(self) -> tuple[str, str]:
        """The client's and the server's. netem and pqlab 0.1.0 record only the handshake's."""
        missing_counts = self.analysis.count_missing_values("server_wire_bytes")
        has_wire_bytes = (missing_counts < self.analysis.sample_counts).all()
        suffix = "wire_bytes" if has_wire_bytes else "handshake_bytes"
        return f"client_{suffix}", f"server_{suffix}"

    def compute_costs(self, row: OptionRow) -> dict[str, TypicalCost]:
        """By column of the samples, without those that are not recorded."""
        return {
            column: cost
            for column in (*self.byte_columns, "server_cpu_ms")
            if (cost := _compute_typical_cost(self.analysis, row.cells, column))
        }

    def find_worst_entry(self) -> tuple[OptionRow, str]:
        """The row and metric with the largest added time."""
        return max(
            ((row, metric) for row in self.rows for metric in row.worst_cases),
            key=lambda entry: entry[0].worst_cases[entry[1]].sort_key,
        )

    @cached_property
    def displayed_rows(self) -> list[OptionRow]:
        """The best of a ranking or else evenly spaced rows, and always the worst."""
        count, worst_row = _MAX_DISPLAYED_OPTIONS, self.find_worst_entry()[0]
        rows = select_evenly_spaced_items(self.rows, count)
        labels = {row.label for row in (self.rows[:count] if self.options.weights else rows)}
        return [row for row in self.rows if row.label in labels or row is worst_row]


_ROWS_BY_ANALYSIS: WeakKeyDictionary[Analysis, list[OptionRow]] = WeakKeyDictionary()
"""The page, the terminal and the findings each need the rows."""


def build_overview(analysis: Analysis) -> Overview | None:
    """None if no cell has a baseline."""
    if not analysis.grid.treatment_cells:
        return None
    options = OptionGrid(analysis.grid, analysis.study.weights)
    metrics = analysis.handshake_metrics[::-1] + ["ttfb", "ttlb"] * analysis.has_request()
    weighted_costs = rank_options(analysis, options) if options.weights else {}

    def build_row(label: str) -> OptionRow:
        cells = options.cells_by_label[label]
        medians = {metric: estimate_medians(analysis, cells, metric) for metric in metrics}
        worst_cases = {
            metric: find_worst_case(analysis, estimates, metric, options.condition_axes)
            for metric, estimates in medians.items()
            if estimates
        }
        return OptionRow(label, cells, medians, worst_cases, weighted_costs.get(label))

    if analysis not in _ROWS_BY_ANALYSIS:
        labels = dict.fromkeys([*weighted_costs, *options.cells_by_label])
        _ROWS_BY_ANALYSIS[analysis] = list(map(build_row, labels))
    return Overview(analysis, options, metrics, _ROWS_BY_ANALYSIS[analysis])


def _compute_typical_cost(analysis: Analysis, cells: list[int], column: str) -> TypicalCost | None:
    baselines = analysis.grid.get_baselines(cells)
    if column.endswith("handshake_bytes"):
        values, is_resolved = analysis.median_costs[column].to_numpy(), np.ones(len(cells), bool)
    else:
        values = analysis.get_estimates(column, MEAN)[:, TIME_INDEX]
        flags = dict(zip(FLAG_FIELDS, analysis.get_flags(column, MEAN).T, strict=True))
        # An increase of several hundred per cent is rarely known to a few points.
        are_values_resolved = flags["value_resolved"][cells] & flags["value_resolved"][baselines]
        is_resolved = flags["resolved"][cells] | are_values_resolved
    cell_costs = np.array([values[cells], values[baselines], values[cells] - values[baselines]])
    if not (is_known := ~np.isnan(cell_costs[2])).any():
        return None
    value, baseline_value, added = map(median, cell_costs[:, is_known].tolist())
    return TypicalCost(value, baseline_value, added, bool(is_resolved[is_known].mean() > 0.5))


def build_overview_table(overview: Overview) -> pd.DataFrame:
    """A row per option: the contents of overview.csv."""
    analysis, records = overview.analysis, []
    for row in overview.rows:
        record: dict[str, object] = dict(
            analysis.grid.get_coordinates(row.cells[0], ["variant", *overview.options.remedy_axes])
        )
        if cost := row.weighted_cost:
            record |= {
                "rank": cost.rank,
                "weighted_added_ms": cost.added_ms.value,
                "weighted_ci_low": cost.added_ms.low,
                "weighted_ci_high": cost.added_ms.high,
                "weighted_resolved": cost.is_resolved,
            }
        for metric, case in row.worst_cases.items():
            added_ms = case.sort_key if case.status in ("measured", "bounded") else nan
            record |= {
                f"{metric}_status": case.status,
                f"{metric}_added_ms": added_ms,
                f"{metric}_worst_case": case.location,
                f"{metric}_unresolved_cells": case.unresolved_count,
            }
        record |= {
            f"added_{column}": cost.added for column, cost in overview.compute_costs(row).items()
        }
        records.append(record | {"experimental": format_experimental_column(analysis, row.cells)})
    table = pd.DataFrame(records)
    return table.astype(dict.fromkeys(table.filter(regex="^rank$|_cells$"), "Int64"))
