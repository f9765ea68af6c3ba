"""Empirical distributions, their pools, and batches of them for vectorized estimation."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from functools import cached_property
from math import ceil
from typing import NamedTuple

import numpy as np

from .ranks import FloatArray, IntArray, get_percentile_rank

_MAX_BATCH_CELLS = 256
_DESIGN_EFFECT_LEVELS = (0.1, 0.25, 0.5, 0.75, 0.9, 0.95, 0.99)


class Distribution(NamedTuple):
    """The empirical distribution of one metric in one cell, or in a pool of cells."""

    times: FloatArray
    """Sorted, with infinity for a sample that never reached the metric."""
    redrawn_count: int = 0
    """The samples that replaced an invalid one with new random draws.

    Each may have shifted every order statistic by one rank, in either direction.
    """
    sample_indices: IntArray | None = None
    """The sample index of each of `times`, from 0 with none missing. None if it is not paired."""
    pooled_cell_count: int = 1
    design_effect: float = 1.0
    """The factor by which lane seeds that pooled cells share raise the variance of a rank."""

    @property
    def effective_count(self) -> int:
        """The number of independent samples that would be as informative."""
        return int(len(self.times) / self.design_effect)


NO_BASELINE = Distribution(np.empty(0))


def build_distribution(
    values: FloatArray, redrawn_count: int = 0, is_paired: bool = False
) -> Distribution:
    """`values` is in the order of the sample index, with NaN where nothing was recorded."""
    if not is_paired or np.isnan(values).any():
        return Distribution(np.sort(values[~np.isnan(values)]), redrawn_count)
    # Ties are broken by sample index, which is independent of the values.
    sample_indices = np.argsort(values, kind="stable")
    return Distribution(values[sample_indices], redrawn_count, sample_indices)


def pool_distributions(
    distributions: Sequence[Distribution], has_shared_seeds: bool = False
) -> Distribution:
    """The mixture of `distributions` with equal weights.

    Distributions of equal size are concatenated. Otherwise the mixture's quantiles are taken at
    as many points as there would be if all were as small as the smallest, so that a large cell
    neither outweighs a small one nor narrows its interval.
    """
    sample_counts = np.array([len(distribution.times) for distribution in distributions])
    cell_count, min_count = len(distributions), sample_counts.min()
    if cell_count == 1 or min_count == 0:
        return distributions[int(sample_counts.argmin())]
    redrawn_counts = np.array([distribution.redrawn_count for distribution in distributions])
    redrawn_count = ceil((redrawn_counts * min_count / sample_counts).sum())
    all_times = np.concatenate([distribution.times for distribution in distributions])
    index_arrays = [
        cell.sample_indices for cell in distributions if cell.sample_indices is not None
    ]
    all_indices = np.concatenate(index_arrays) if len(index_arrays) == cell_count else None
    sort_indices = (
        np.argsort(all_times) if all_indices is None else np.lexsort((all_indices, all_times))
    )
    times = all_times[sort_indices]
    sample_indices = None if all_indices is None else all_indices[sort_indices]
    design_effect = float(cell_count) if has_shared_seeds else 1.0
    if sample_indices is not None:
        design_effect = _estimate_design_effect(
            sample_indices[sample_indices < min_count], cell_count
        )
    if min_count < sample_counts.max():
        cumulative_weights = np.cumsum(np.repeat(1 / sample_counts, sample_counts)[sort_indices])
        # 0.999 and not 1, so that rounding in the cumulative sum cannot select the next sample.
        quantile_levels = (np.arange(cell_count * min_count) + 0.999) / min_count
        times, sample_indices = times[np.searchsorted(cumulative_weights, quantile_levels)], None
    return Distribution(times, redrawn_count, sample_indices, cell_count, design_effect)


def _estimate_design_effect(sample_indices: IntArray, cell_count: int) -> float:
    """Kish's design effect, with the samples of one index as a cluster; its maximum over levels."""
    index_count = len(sample_indices) // cell_count
    design_effects = [1.0]
    for level in _DESIGN_EFFECT_LEVELS:
        if rank := int(level * len(sample_indices)):
            fraction = rank / len(sample_indices)
            variance = np.bincount(sample_indices[:rank], minlength=index_count).var()
            design_effects.append(variance / (cell_count * fraction * (1 - fraction)))
    return float(min(max(design_effects), cell_count))


class DistributionBatch:
    """Distributions that differ only in their values, one per row.

    The ranks of bounds count effective samples, from 1 to `sample_count`.
    """

    def __init__(self, distributions: Sequence[Distribution]) -> None:
        self._distributions, self.template = distributions, distributions[0]
        self.sample_count, self.time_count = self.template.effective_count, len(self.template.times)
        self._times_per_rank = self.time_count / self.sample_count if self.sample_count else 1
        # Column r holds rank r. The NaN columns at both ends stand for ranks that do not exist.
        self.times = np.full((len(distributions), self.time_count + 2), np.nan)
        np.stack([distribution.times for distribution in distributions], out=self.times[:, 1:-1])

    @cached_property
    def sample_indices(self) -> IntArray | None:
        rows = [row.sample_indices for row in self._distributions if row.sample_indices is not None]
        return np.stack(rows) if rows else None

    def get_percentiles(self, percentile: int) -> FloatArray:
        return self.times[:, get_percentile_rank(self.time_count, percentile)]

    def get_lower_bounds(self, ranks: IntArray, rows: IntArray | slice = slice(None)) -> FloatArray:
        columns = np.floor((ranks - 1) * self._times_per_rank).astype(np.int64) + 1
        return self._take_columns(rows, columns - self.template.redrawn_count)

    def get_upper_bounds(self, ranks: IntArray, rows: IntArray | slice = slice(None)) -> FloatArray:
        columns = -(-ranks * self.time_count // self.sample_count) if self.sample_count else ranks
        return self._take_columns(rows, columns + self.template.redrawn_count)

    def _take_columns(self, rows: IntArray | slice, columns: IntArray) -> FloatArray:
        values: FloatArray = self.times[rows].take(columns, axis=1, mode="clip")
        return values


def iterate_batches(
    treatments: Sequence[Distribution], baselines: Sequence[Distribution]
) -> Iterator[tuple[IntArray, DistributionBatch, DistributionBatch]]:
    """Yields indices into the arguments, with their treatment batch and baseline batch."""

    def get_batch_key(distribution: Distribution) -> tuple[object, ...]:
        times, redrawn_count, sample_indices, *pool_fields = distribution
        return len(times), redrawn_count, sample_indices is None, *pool_fields

    groups = defaultdict(list)
    for index, (treatment, baseline) in enumerate(zip(treatments, baselines, strict=True)):
        groups[get_batch_key(treatment), get_batch_key(baseline)].append(index)
    for group_indices in groups.values():
        for start_index in range(0, len(group_indices), _MAX_BATCH_CELLS):
            indices = group_indices[start_index : start_index + _MAX_BATCH_CELLS]
            yield (
                np.array(indices),
                DistributionBatch([treatments[index] for index in indices]),
                DistributionBatch([baselines[index] for index in indices]),
            )
