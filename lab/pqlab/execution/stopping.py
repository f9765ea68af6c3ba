"""Applies the stopping rule to the stored samples of a run that measures to a precision."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from pqlab_analysis import Analysis, compute_required_counts
from pqlab_analysis.schema import TIME_METRICS

from ..config.experiment import Experiment
from ..config.limits import MAX_CONNECTIONS
from ..config.sweep import CELL_COLUMNS, Cell
from ..errors import convert_analysis_errors
from ..storage.frames import build_categorical_frame
from ..storage.results import build_study
from ..storage.sample_set import SampleSet
from ..storage.sample_store import SampleStore

_COLUMNS = [
    *CELL_COLUMNS,
    *("sample", "status", "residual_lag_ms", "attempts"),
    *(metric.column for metric in TIME_METRICS.values()),
]


class StoppingRule:
    """Remembers which cells are finished, so that a round costs in proportion to the others."""

    def __init__(
        self, experiment: Experiment, store: SampleStore, run_metadata: Mapping[str, Any]
    ) -> None:
        self._experiment, self._store, self._run_metadata = experiment, store, run_metadata
        self._is_active = np.ones(len(experiment.cells), bool)
        """In the order of the analysis's cells."""

    def find_required_counts(self, assigned_counts: Sequence[int]) -> list[int]:
        """For each of the experiment's cells, its sample count after one more round.

        A sample below `assigned_counts` that is not stored yet is taken to equal its cell's
        slowest. The total is at most MAX_CONNECTIONS.
        """
        if not self._is_active.any():
            return list(assigned_counts)
        experiment, stored_samples = self._experiment, SampleSet(self._experiment.cells)
        batches = self._store.read_unique_batches(stored_samples, _COLUMNS)
        samples = build_categorical_frame(batches, _COLUMNS)
        if not stored_samples.index_limits.all():
            return list(assigned_counts)
        with convert_analysis_errors():
            analysis = Analysis(build_study(experiment, samples, self._run_metadata))
        cell_indices = _find_cell_indices(analysis, experiment.cells)
        counts = np.empty_like(analysis.sample_counts)
        counts[cell_indices] = assigned_counts
        has_stragglers = analysis.sample_counts < counts

        active_analysis = analysis
        if has_stragglers.any() or not self._is_active.all():
            missing_ranges = {
                cell: stored_samples.find_missing_ranges(index, assigned_counts[index])
                for index, cell in enumerate(cell_indices)
                if has_stragglers[cell]
            }
            active_samples = samples[self._is_active[analysis.sample_cells]]
            rows = pd.concat([active_samples, _build_imputed_samples(analysis, missing_ranges)])
            active_analysis = Analysis(replace(analysis.study, samples=rows, partial=True))
        active_cells = [
            analysis.grid.cell_index_by_key[key] for key in active_analysis.grid.cell_index_by_key
        ]
        added_counts = np.zeros_like(counts)
        added_counts[active_cells] = (
            compute_required_counts(active_analysis, experiment.max_samples) - counts[active_cells]
        )
        baselines = analysis.reference_cells
        self._is_active = np.isin(baselines, baselines[has_stragglers | (added_counts > 0)])
        if added_counts.sum() > (available_count := MAX_CONNECTIONS - counts.sum()):
            added_counts = added_counts * available_count // added_counts.sum()
        return list((counts + added_counts)[cell_indices].tolist())


def _find_cell_indices(analysis: Analysis, cells: Sequence[Cell]) -> list[int]:
    grid = analysis.grid
    return [grid.cell_index_by_key[tuple(map(cell.columns.get, grid.columns))] for cell in cells]


def _build_imputed_samples(
    analysis: Analysis, missing_ranges: Mapping[int, list[tuple[int, int]]]
) -> pd.DataFrame:
    """For each missing sample index, a copy of its cell's slowest row."""
    samples = analysis.study.samples
    slowest_rows = samples["ttlb_ms"].fillna(np.inf).groupby(analysis.sample_cells).idxmax()
    missing_samples = [
        (cell, sample_index)
        for cell, ranges in missing_ranges.items()
        for start, end in ranges
        for sample_index in range(start, end)
    ]
    cells, sample_indices = np.array(missing_samples, np.int64).reshape(-1, 2).T
    return samples.iloc[slowest_rows.to_numpy()[cells]].assign(sample=sample_indices)
