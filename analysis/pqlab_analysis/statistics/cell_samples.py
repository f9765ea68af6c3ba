"""A study's samples, grouped into cells."""

from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from ..baseline import ComparisonGrid
from ..cells import CoordinateKey
from ..schema import (
    BODY_AXES,
    COST_COLUMNS,
    METRICS,
    TIME_METRICS,
    find_axis_columns,
)
from ..study import Study
from .distribution import Distribution, build_distribution
from .ranks import BoolArray, FloatArray, IntArray


def get_row_keys(frame: pd.DataFrame, columns: Sequence[str]) -> list[CoordinateKey]:
    """Each row's values as Python objects, with None for every kind of null."""
    values = frame[list(columns)].astype(object)
    return list(map(tuple, values.where(values.notna(), None).to_numpy().tolist()))


def _factorize_rows(frame: pd.DataFrame, columns: list[str]) -> tuple[pd.DataFrame, IntArray]:
    """The distinct rows of `columns`, and for each row of `frame` its index among them."""
    # groupby allocates an array as long as the frame for each column, and most axes are constant.
    varying_columns = [name for name in columns if len(frame[name].unique()) > 1] or columns[:1]
    codes = frame.groupby(varying_columns, dropna=False, sort=False, observed=True).ngroup()
    rows = frame[columns].iloc[np.flatnonzero(~codes.duplicated())]
    string_types = dict.fromkeys(rows.select_dtypes("category"), "str")
    return rows.astype(string_types), np.asarray(codes, np.int64)


def compute_median_costs(samples: pd.DataFrame, group_key: IntArray | str) -> pd.DataFrame:
    """Each group's median of COST_COLUMNS; NaN where no value was recorded."""
    groups = samples.groupby(group_key, observed=True)
    medians = {name: groups[name].median() for name in COST_COLUMNS if name in samples}
    return pd.DataFrame(medians, groups.size().index, COST_COLUMNS, float)


class CellSamples:
    """The samples of each cell, and what was recorded about it."""

    def __init__(self, study: Study, runs: Mapping[str, Study] | None = None) -> None:
        """If `study` joins several runs, `runs` has them by their value of the axis `run`."""
        self.study = study
        self.runs = runs or {"": study}
        axes = find_axis_columns(list(study.samples.columns))
        columns = ["variant", *axes]
        distinct_rows, row_indices = _factorize_rows(study.samples, columns)
        keys = get_row_keys(distinct_rows, columns)
        self.grid = ComparisonGrid(
            (dict(zip(columns, key, strict=True)) for key in keys),
            axes,
            study.variants,
            study.variant_origins,
            study.baseline,
            study.partial,
        )
        cell_indices = np.array([self.grid.cell_index_by_key[key] for key in keys], np.int64)
        self.cell_table = distinct_rows.iloc[np.argsort(cell_indices)]
        """`variant` and the axis columns, with a row for each cell."""
        self.sample_cells = cell_indices[row_indices]
        """The cell of each row of the samples."""
        self.sample_counts = np.bincount(self.sample_cells, minlength=len(keys))
        self.is_paired = all(run.is_paired for run in self.runs.values())
        self._distributions: dict[str, list[Distribution]] = {}

    def _get_run(self, cell: int) -> Study:
        return self.runs.get(str(self.grid.rows[cell].get("run")), self.study)

    def _get_variant_metadata(self, cell: int) -> dict[str, Any]:
        return self._get_run(cell).get_variant_metadata(self.grid.get_variant(cell))

    def _read_column(self, name: str, null_value: float) -> FloatArray:
        samples = self.study.samples
        if name not in samples:
            return np.full(len(samples), null_value)
        return samples[name].to_numpy(float, na_value=null_value)

    def _count_samples_by_cell(self, mask: ArrayLike) -> IntArray:
        cells = self.sample_cells[np.asarray(mask, bool)]
        return np.bincount(cells, minlength=len(self.sample_counts))

    @cached_property
    def _row_order(self) -> IntArray:
        """The rows of the samples, by cell and then by sample index."""
        return np.lexsort((self._read_column("sample", 0), self.sample_cells))

    @cached_property
    def _cell_offsets(self) -> IntArray:
        """Where each cell starts in `_row_order`."""
        return np.cumsum(self.sample_counts) - self.sample_counts

    def _split_values_by_cell(self, ordered_values: FloatArray) -> list[FloatArray]:
        ends = (self._cell_offsets + self.sample_counts).tolist()
        return [
            ordered_values[start:end]
            for start, end in zip(self._cell_offsets.tolist(), ends, strict=True)
        ]

    @cached_property
    def _has_aligned_indices(self) -> bool:
        """Whether the samples are paired, and no cell lacks an index below its highest."""
        positions = np.arange(len(self._row_order)) - self._cell_offsets.repeat(self.sample_counts)
        return self.is_paired and np.array_equal(
            self._read_column("sample", 0)[self._row_order], positions
        )

    @cached_property
    def redrawn_counts(self) -> IntArray:
        """By cell, the samples that were measured again with new loss and jitter draws."""
        unseeded_stochastic_mask = [
            self._get_run(cell).run.get("seeded") is False and self.grid.is_stochastic(cell)
            for cell in self.grid.all_cells
        ]
        retried_counts = self._count_samples_by_cell(self._read_column("attempts", 1) > 1)
        return np.where(unseeded_stochastic_mask, retried_counts, 0)

    @cached_property
    def _ok_sample_mask(self) -> BoolArray:
        return np.asarray(self.study.samples["status"] == "ok", bool)

    @cached_property
    def error_counts(self) -> IntArray:
        """By cell, the samples that failed or timed out."""
        return self._count_samples_by_cell(~self._ok_sample_mask)

    def _read_metric(self, metric: str) -> FloatArray:
        """In `_row_order`. A time that was not reached is infinity, and an unknown cost is NaN."""
        values = self._read_column(
            METRICS[metric].column, np.inf if metric in TIME_METRICS else np.nan
        )
        if metric == "ttlb":
            values = np.where(self._ok_sample_mask, values, np.inf)
        return values[self._row_order]

    def get_distributions(self, metric: str) -> list[Distribution]:
        """By cell."""
        if metric not in self._distributions:
            self._distributions[metric] = [
                build_distribution(values, redrawn_count, self._has_aligned_indices)
                for values, redrawn_count in zip(
                    self._split_values_by_cell(self._read_metric(metric)),
                    self.redrawn_counts.tolist(),
                    strict=True,
                )
            ]
        return self._distributions[metric]

    @cached_property
    def mutual_tls_variants(self) -> list[str]:
        """The measured variants that use mutual TLS."""
        grid, samples = self.grid, self.study.samples
        negotiated_counts = np.zeros_like(self.sample_counts)
        if "negotiated_client_signature" in samples:
            negotiated_counts = self._count_samples_by_cell(
                samples["negotiated_client_signature"].notna()
            )
        cells = [
            cell
            for cell in grid.all_cells
            if negotiated_counts[cell] or grid.get_value(cell, "client_signature")
        ]
        return list(map(str, grid.get_levels("variant", cells)))

    def count_missing_values(self, metric: str) -> IntArray:
        """By cell, the samples that did not reach a time, or for which a cost is not recorded."""
        is_missing = ~np.isfinite(self._read_metric(metric))
        return np.add.reduceat(is_missing, self._cell_offsets, dtype=np.int64)

    def is_metric_recorded(self, cell: int, metric: str) -> bool:
        """False for a cost with no value, and for `server_handshake` with an external program."""
        if metric not in TIME_METRICS:
            return len(self.get_distributions(metric)[cell].times) > 0
        if metric != "server_handshake":
            return True
        variant_keys = self._get_run(cell).variants.get(self.grid.get_variant(cell), {})
        return not (variant_keys.get("client_command") or variant_keys.get("server_command"))

    def count_incomplete_samples(self, cell: int, metric: str) -> int:
        """The samples that failed or timed out before `metric`."""
        times = self.get_distributions(metric)[cell].times
        return (
            len(times) - int(times.searchsorted(np.inf))
            if self.is_metric_recorded(cell, metric)
            else 0
        )

    @cached_property
    def _has_request_by_cell(self) -> list[bool]:
        # An external client sends a request even if both bodies are empty.
        request_sample_counts = self._count_samples_by_cell(
            self._read_column("ttlb_ms", np.nan) > self._read_column("handshake_ms", np.nan)
        )
        return [
            bool(request_count) or any(row.get(name) for name in BODY_AXES)
            for request_count, row in zip(request_sample_counts, self.grid.rows, strict=True)
        ]

    def has_request(self, cells: Sequence[int] | None = None) -> bool:
        """Whether `ttlb` is later than `handshake` in any of `cells` or their baselines."""
        if cells is None:
            return any(self._has_request_by_cell)
        return any(
            self._has_request_by_cell[cell] for cell in (*cells, *self.grid.get_baselines(cells))
        )

    @property
    def handshake_metrics(self) -> list[str]:
        """The handshake metrics to report, the primary one first.

        The client's handshake ends before the server verifies the client's chain, so it does not
        show the cost of mutual TLS.
        """
        return ["server_handshake", "handshake"] if self.mutual_tls_variants else ["handshake"]

    def get_primary_metric(self, cells: Sequence[int] | None = None) -> str:
        """The metric by which reports compare `cells` with their baselines."""
        return "ttlb" if self.has_request(cells) else self.handshake_metrics[0]

    @property
    def primary_metrics(self) -> list[str]:
        """The study's primary metric, then that of its cells without a request if it differs.

        Without a request `ttlb` equals `handshake`, so only mutual TLS makes it differ.
        """
        metrics = [self.get_primary_metric()]
        if self.mutual_tls_variants:
            metrics += [self.get_primary_metric([cell]) for cell in self.grid.treatment_cells]
        return list(dict.fromkeys(metrics))

    def get_experimental_code(self, cells: Iterable[int]) -> dict[str, str]:
        """The note on each experimental implementation that `cells` use, by its name."""
        return {
            entry["name"]: entry["note"]
            for cell in cells
            for entry in self._get_variant_metadata(cell).get("experimental", ())
        }

    @cached_property
    def median_costs(self) -> pd.DataFrame:
        """Each cell's median handshake bytes and CPU time on each side."""
        return compute_median_costs(self.study.samples, self.sample_cells)
