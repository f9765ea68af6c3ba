"""Decides which samples a run measures next. A fixed count takes one round."""

import itertools
from collections.abc import Mapping, Sequence
from functools import cached_property
from math import sqrt
from typing import Any

from ..config.experiment import Experiment
from ..config.limits import MAX_CONNECTIONS
from .plan import SampleRanges, get_initial_sample_counts
lazy from ..storage.sample_set import SampleSet
lazy from ..storage.sample_store import SampleStore
lazy from .stopping import StoppingRule

_STRAGGLERS_PER_ROOT_COUNT = 0.15
"""Half the standard error of p90's rank, so that the stragglers hardly affect a prediction."""


class RoundPlanner:
    def __init__(
        self, experiment: Experiment, store: SampleStore, run_metadata: Mapping[str, Any]
    ) -> None:
        self._experiment, self._store, self._run_metadata = experiment, store, run_metadata
        self._assigned_counts: list[int] = []
        """By cell, its count once every planned round is stored."""

    @cached_property
    def _stopping_rule(self) -> StoppingRule:
        return StoppingRule(self._experiment, self._store, self._run_metadata)

    def count_retained_samples(self, stored_samples: SampleSet) -> int:
        """The stored samples that are not measured again."""
        if self._run_metadata["seeded"]:
            return stored_samples.sample_count
        return int(stored_samples.get_prefix_lengths().sum())

    def plan_round(self, stored_samples: SampleSet) -> SampleRanges:
        """The samples to measure next, given that none is in progress; empty if there are none.

        A missing index is filled before the stopping rule may end the run, since it is likely slow.
        """
        initial_counts = get_initial_sample_counts(self._experiment)
        self._assigned_counts = stored_samples.index_limits.clip(min=initial_counts).tolist()
        missing_ranges = self._find_missing_samples(stored_samples, self._assigned_counts)
        return missing_ranges or self.plan_additional_round()

    def plan_additional_round(self) -> SampleRanges:
        """What the stopping rule adds to the planned rounds, which may still have stragglers."""
        if self._experiment.samples:
            return {}
        start_counts = self._assigned_counts
        self._assigned_counts = self._stopping_rule.find_required_counts(start_counts)
        return self._build_ranges(start_counts, self._assigned_counts)

    def get_straggler_count(self, sample_ranges: SampleRanges) -> int:
        """How many of these samples may be unfinished when the next round is planned.

        Under loss the slowest sample of a round can take a minute, which would otherwise be idle.
        """
        if self._experiment.samples:
            return 0
        counts = (
            ranges[-1][1] for cell, ranges in sample_ranges.items() if cell.columns["loss_pct"]
        )
        return int(_STRAGGLERS_PER_ROOT_COUNT * sum(map(sqrt, counts)))

    def plan_limit(self, stored_samples: SampleSet) -> SampleRanges:
        """After `plan_round`, all that is missing if no cell reaches the precision."""
        experiment = self._experiment
        max_count = experiment.samples or min(
            experiment.max_samples, MAX_CONNECTIONS // len(experiment.cells)
        )
        max_counts = [max(count, max_count) for count in self._assigned_counts]
        return self._find_missing_samples(stored_samples, max_counts)

    def _find_missing_samples(
        self, stored_samples: SampleSet, counts: Sequence[int]
    ) -> SampleRanges:
        if not self._run_metadata["seeded"]:
            # The gaps are the slow samples, and an unseeded link cannot repeat their losses. New
            # draws for the gaps alone would leave too many fast samples.
            return self._build_ranges(stored_samples.get_prefix_lengths().tolist(), counts)
        ranges_by_cell = map(stored_samples.find_missing_ranges, itertools.count(), counts)
        cell_ranges = zip(self._experiment.cells, ranges_by_cell, strict=True)
        return {cell: ranges for cell, ranges in cell_ranges if ranges}

    def _build_ranges(self, start_counts: Sequence[int], end_counts: Sequence[int]) -> SampleRanges:
        cell_ranges = zip(self._experiment.cells, start_counts, end_counts, strict=True)
        return {cell: [(start, end)] for cell, start, end in cell_ranges if start < end}
