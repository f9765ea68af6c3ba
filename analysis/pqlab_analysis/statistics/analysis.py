"""The estimates of each cell and of pools of cells, against their baselines."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from functools import cached_property

import numpy as np

from ..schema import (
    MEAN,
    PERCENTILES,
    TIME_METRICS,
    Statistic,
)
from ..study import Study
from . import intervals, means
from .cell_samples import CellSamples
from .distribution import NO_BASELINE, Distribution, pool_distributions
from .estimate import (
    ADDED_INDEX,
    ESTIMATE_FIELDS,
    INCREASE_INDEX,
    TIME_INDEX,
    Estimate,
    compute_half_widths,
)
from .gaps import find_gap_widths
from .ranks import BoolArray, FloatArray, IntArray, get_percentile_rank

# Modes are at least a one-way delay apart, less their own width.
_MIN_GAP_ROUND_TRIPS = 0.25
_MIN_GAP_RANGE_MS = (2, 100)
_MAX_MEAN_BATCH_VALUES = 2**20


class Analysis(CellSamples):
    """The values that tables and figures read, each computed once.

    Every function that takes a study also takes its analysis, and then reuses these values.
    """

    def __init__(self, study: Study, runs: Mapping[str, Study] | None = None) -> None:
        super().__init__(study, runs)
        self._estimates: dict[tuple[str, Statistic, int], FloatArray] = {}
        self._flags: dict[tuple[str, Statistic], BoolArray] = {}

    @cached_property
    def _lag_statistics(self) -> dict[Statistic, FloatArray]:
        """Each statistic of `residual_lag_ms`, by cell."""
        lags_ms = self._read_column("residual_lag_ms", 0)
        sorted_lags_ms = lags_ms[np.lexsort((lags_ms, self.sample_cells))]
        statistics: dict[Statistic, FloatArray] = {
            MEAN: np.add.reduceat(sorted_lags_ms, self._cell_offsets) / self.sample_counts
        }
        for percentile in PERCENTILES:
            ranks = [
                get_percentile_rank(count, percentile) for count in self.sample_counts.tolist()
            ]
            statistics[percentile] = sorted_lags_ms[
                self._cell_offsets + np.array(ranks, np.int64) - 1
            ]
        return statistics

    @cached_property
    def reference_cells(self) -> IntArray:
        """By cell, its baseline; the cell itself if it has none."""
        baselines = enumerate(self.grid.baseline_cells)
        return np.array(
            [cell if baseline is None else baseline for cell, baseline in baselines], np.int64
        )

    @cached_property
    def treatment_mask(self) -> BoolArray:
        """By cell, whether it has a baseline other than itself."""
        return np.not_equal(self.reference_cells, np.arange(len(self.reference_cells)))

    def _get_lags_ms(self, metric: str, statistic: Statistic) -> FloatArray:
        """By cell. Lag biases only the times."""
        return self._lag_statistics[statistic] * (metric in TIME_METRICS)

    def get_bias_bounds_ms(self, metric: str, statistic: Statistic) -> FloatArray:
        """By cell, the difference between its lag and its baseline's."""
        lags_ms = self._get_lags_ms(metric, statistic)
        return np.abs(lags_ms - lags_ms[self.reference_cells])

    def get_baseline_distributions(self, metric: str) -> list[Distribution]:
        distributions = self.get_distributions(metric)
        return [
            NO_BASELINE if baseline == cell else distributions[baseline]
            for cell, baseline in enumerate(self.reference_cells.tolist())
        ]

    def _compute_means(self, ordered_values: FloatArray, cells: IntArray) -> means.MeanBatch:
        """`cells` have equal sample counts."""
        rows = self._cell_offsets[cells, np.newaxis] + np.arange(self.sample_counts[cells[0]])
        return means.compute_means(ordered_values[rows], self.redrawn_counts[cells].astype(float))

    def _estimate_means(self, metric: str, family_size: int) -> FloatArray:
        values, counts = self._read_metric(metric), self.sample_counts
        cells_by_counts = defaultdict(list)
        baseline_counts = counts[self.reference_cells] * self.treatment_mask
        for cell, count_pair in enumerate(
            zip(counts.tolist(), baseline_counts.tolist(), strict=True)
        ):
            cells_by_counts[count_pair].append(cell)
        table = np.empty((len(counts), len(ESTIMATE_FIELDS)))
        for (count, baseline_count), group in cells_by_counts.items():
            batch_count = -(-len(group) * max(count, baseline_count) // _MAX_MEAN_BATCH_VALUES)
            for cells in np.array_split(group, min(batch_count, len(group))):
                table[cells] = means.estimate_means(
                    self._compute_means(values, cells),
                    self._compute_means(values, self.reference_cells[cells])
                    if baseline_count
                    else None,
                    self._has_aligned_indices,
                    family_size,
                )
        return table

    def get_estimates(self, metric: str, statistic: Statistic, family_size: int = 1) -> FloatArray:
        """`ESTIMATE_FIELDS` by cell, such that `family_size` intervals hold at once."""
        key = metric, statistic, family_size
        if key in self._estimates:
            return self._estimates[key]
        if statistic == MEAN:
            table = self._estimate_means(metric, family_size)
        else:
            distributions = self.get_distributions(metric), self.get_baseline_distributions(metric)
            table = (
                intervals.estimate_percentiles(*distributions, [statistic], self.study.seed)[:, 0]
                if family_size == 1
                else intervals.estimate_simultaneous_intervals(
                    *distributions, statistic, family_size
                )
            )
        table = intervals.widen_intervals_by_bias(table, self.get_bias_bounds_ms(metric, statistic))
        # A baseline differs from itself by zero, unless its value is NaN.
        baselines = list(filter(self.grid.is_baseline, self.grid.all_cells))
        for index in (ADDED_INDEX, INCREASE_INDEX):
            table[baselines, index] = table[baselines, TIME_INDEX] * 0
        if family_size > 1:
            # Merged, so that a sentence never claims what the summary's interval does not.
            table = intervals.merge_intervals(self.get_estimates(metric, statistic), table)
        self._estimates[key] = table
        return table

    @cached_property
    def _min_gaps_ms(self) -> FloatArray:
        """By cell, the narrowest retransmission gap; infinity if it has no loss to cause one."""
        drop_counts = self._count_samples_by_cell(self._read_column("link_drops", 0) > 0)
        has_loss = np.array([bool(row.get("loss_pct")) for row in self.grid.rows], bool)
        rtts_ms = np.array([row.get("rtt_ms") or 0 for row in self.grid.rows], float)
        min_gaps_ms = (_MIN_GAP_ROUND_TRIPS * rtts_ms).clip(*_MIN_GAP_RANGE_MS)
        return np.where(has_loss | (drop_counts > 0), min_gaps_ms, np.inf)

    def _compute_flags(
        self, table: FloatArray, has_baseline: BoolArray | bool, is_beside_gap: BoolArray
    ) -> BoolArray:
        """`FLAG_FIELDS` for each row of `table`."""
        is_value_resolved, is_increase_resolved = (
            half_widths <= self.study.precision_pct for half_widths in compute_half_widths(table)
        )
        is_resolved = np.where(has_baseline, is_increase_resolved, is_value_resolved)
        return np.column_stack([is_resolved, is_value_resolved, is_beside_gap])

    def get_flags(self, metric: str, statistic: Statistic) -> BoolArray:
        """`FLAG_FIELDS` by cell."""
        if (metric, statistic) not in self._flags:
            is_beside_gap = np.zeros(len(self.sample_counts), bool)
            if statistic != MEAN and metric in TIME_METRICS:
                cells = np.flatnonzero(np.isfinite(self._min_gaps_ms))
                distributions = self.get_distributions(metric)
                gaps_ms = find_gap_widths([distributions[cell] for cell in cells], statistic)
                is_beside_gap[cells] = gaps_ms >= self._min_gaps_ms[cells]
            self._flags[metric, statistic] = self._compute_flags(
                self.get_estimates(metric, statistic), self.treatment_mask, is_beside_gap
            )
        return self._flags[metric, statistic]

    def get_estimate(
        self, cell: int, metric: str, statistic: Statistic = 50, family_size: int = 1
    ) -> Estimate:
        """The flags describe the 95% intervals, whatever `family_size` is."""
        return Estimate._make(
            self.get_estimates(metric, statistic, family_size)[cell].tolist()
            + self.get_flags(metric, statistic)[cell].tolist()
        )

    @cached_property
    def family_size(self) -> int:
        """The number of estimates from which the sentences of a report are selected.

        For each compared cell, these are the median of each reported metric, and one p90 if the
        link is stochastic.
        """
        cells = self.grid.treatment_cells or self.grid.all_cells
        median_count = len(self.handshake_metrics) + 2 * self.has_request()
        return max(1, sum(median_count + self.grid.is_stochastic(cell) for cell in cells))

    def get_simultaneous_estimate(
        self, cell: int, metric: str, statistic: Statistic = 50
    ) -> Estimate:
        """As `get_estimate`, with intervals that hold for the whole family at once."""
        return self.get_estimate(cell, metric, statistic, self.family_size)

    def pool_cells(self, cells: Sequence[int], metric: str) -> Distribution:
        distributions = self.get_distributions(metric)
        return pool_distributions([distributions[cell] for cell in cells], self.is_paired)

    def _pool_means(self, cells: Sequence[int], metric: str) -> means.MeanBatch:
        values = self._read_metric(metric)
        batches = [self._compute_means(values, np.array([cell])) for cell in cells]
        return means.combine_means(
            batches, [1 / len(cells)] * len(cells), self._has_aligned_indices
        )

    def estimate_pool(self, cells: Sequence[int], metric: str, statistic: Statistic) -> Estimate:
        """The pool of `cells`, against the pool of their baselines if each has its own."""
        if len(cells) == 1:
            return self.get_estimate(cells[0], metric, statistic)
        baselines = sorted(set(self.grid.get_baselines(cells)) - set(cells))
        has_baseline, is_beside_gap = len(baselines) == len(cells), np.zeros(1, bool)
        if statistic == MEAN:
            baseline_mean = self._pool_means(baselines, metric) if has_baseline else None
            table = means.estimate_means(
                self._pool_means(cells, metric), baseline_mean, self._has_aligned_indices
            )
        else:
            pool = self.pool_cells(cells, metric)
            baseline_pool = self.pool_cells(baselines, metric) if has_baseline else NO_BASELINE
            table = intervals.estimate_percentiles(
                [pool], [baseline_pool], [statistic], self.study.seed
            )[:, 0]
            if metric in TIME_METRICS:
                is_beside_gap = (
                    find_gap_widths([pool], statistic) >= self._min_gaps_ms[list(cells)].min()
                )
        if has_baseline:
            lags_ms = self._get_lags_ms(metric, statistic)
            bias_bound_ms = float(abs(lags_ms[list(cells)].mean() - lags_ms[baselines].mean()))
            table = intervals.widen_intervals_by_bias(table, bias_bound_ms)
        flags = self._compute_flags(table, has_baseline, is_beside_gap)
        return Estimate._make(table[0].tolist() + flags[0].tolist())


def as_analysis(study: Study | Analysis) -> Analysis:
    return study if isinstance(study, Analysis) else Analysis(study)
