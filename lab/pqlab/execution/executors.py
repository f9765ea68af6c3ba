"""The interface of whatever measures samples, and its implementation for this machine."""

import platform
from collections.abc import Callable
from contextlib import ExitStack
from typing import NamedTuple, Protocol

from ..config.experiment import Experiment
from ..storage.provenance import Provenance
from .host_info import HostInfo, get_host_info
from .plan import SampleRanges, build_assignment, build_plan, count_samples
from .protocol import EstimateEvent, MeasurementEvent, PreparedEvent
from .recorder import EventRecorder
from .runner_process import start_runner
lazy from ..storage.sample_store import JournalWriter, SampleStore


class Round(NamedTuple):
    sample_ranges: SampleRanges
    straggler_count: int
    plan_next: Callable[[], Round | None]
    """An executor may call it once at most `straggler_count` samples are not in the store, and
    must then measure the result too."""


class Executor(Protocol):
    def list_hosts(self) -> list[HostInfo]:
        """One host of each type that is available, the preferred type first."""

    def prepare_run(self, experiment: Experiment, host: HostInfo) -> PreparedEvent:
        """Validates the experiment without sending a packet. Later calls use `host`'s type."""

    def estimate_duration(self, sample_ranges: SampleRanges) -> EstimateEvent: ...

    def measure_samples(
        self,
        sample_round: Round,
        store: SampleStore,
        provenance: Provenance,
        recorder: EventRecorder,
    ) -> None:
        """Writes the samples to `store`, which may afterwards hold an unflushed journal."""

    def close(self) -> None:
        """Releases all resources. It may be called more than once."""


class LocalExecutor:
    """Uses one runner for every request, so that keys are generated once."""

    def __init__(self) -> None:
        self._exit_stack = ExitStack()

    def list_hosts(self) -> list[HostInfo]:
        return [get_host_info()]

    def prepare_run(self, experiment: Experiment, host: HostInfo) -> PreparedEvent:
        self.close()  # The runner of an earlier call.
        self._cells = experiment.cells
        self._runner = self._exit_stack.enter_context(start_runner(build_plan(experiment)))
        return self._runner.prepared_event

    def estimate_duration(self, sample_ranges: SampleRanges) -> EstimateEvent:
        return self._runner.estimate_assignment(build_assignment(self._cells, sample_ranges))

    def measure_samples(
        self,
        sample_round: Round,
        store: SampleStore,
        provenance: Provenance,
        recorder: EventRecorder,
    ) -> None:
        journal_writer = JournalWriter(store, self._cells, platform.node(), provenance)
        last_round: Round | None = sample_round
        unfinished_count = count_samples(sample_round.sample_ranges)

        def flush_journal_if_due() -> None:
            if journal_writer.flush_rows_if_due():
                recorder.metadata_writer.write_metadata()

        def handle_rows(json_lines: bytes) -> None:
            nonlocal last_round, unfinished_count
            journal_writer.append_rows(json_lines)
            flush_journal_if_due()
            unfinished_count -= json_lines.count(b"\n")
            if last_round and 0 < unfinished_count <= last_round.straggler_count:
                last_round = last_round.plan_next()
                if last_round:
                    unfinished_count += count_samples(last_round.sample_ranges)
                    self._runner.extend_assignment(
                        build_assignment(self._cells, last_round.sample_ranges)
                    )

        def handle_event(event: MeasurementEvent) -> None:
            recorder.handle_event(event)
            flush_journal_if_due()

        assignment = build_assignment(self._cells, sample_round.sample_ranges)
        self._runner.measure_assignment(assignment, handle_rows, handle_event)

    def close(self) -> None:
        self._exit_stack.close()
