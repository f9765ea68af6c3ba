"""Finds the samples of an experiment that a results directory lacks, and measures them."""

import errno
import itertools
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from pathlib import Path

from ..config.experiment import Experiment
from ..config.limits import MAX_CONNECTIONS, check_limit
from ..config.variants import VARIANT_KEYS
from ..errors import InputError, MachineError
from ..storage.files import archive_file
from ..storage.provenance import Provenance, build_fingerprint
from ..storage.results import Results
from ..storage.results_directory import ResultsDirectory
from ..storage.run_metadata import FORMAT, MetadataWriter
from .executors import Executor, Round
from .host_info import HostInfo
from .plan import SampleRanges, count_samples, get_initial_sample_counts
from .prepared_variants import build_variant_metadata, describe_copied_chains
from .progress import ProgressDisplay, format_count, format_duration
from .protocol import EstimateEvent
from .recorder import EventRecorder
from .rounds import RoundPlanner
lazy from ..storage.sample_set import SampleSet

# Measured on real runs and rounded up: one compressed row, and one report with its figures.
_ROW_BYTES = 80
_REPORT_BYTES = 2_000_000
_EMPTY_ESTIMATE_EVENT = EstimateEvent(event="estimate", wall_s=0.0, serial_s=0.0, warning=None)


@dataclass(frozen=True)
class Estimate:
    """The cost of a run."""

    path: Path
    link: str
    cells: int
    connections: int
    """For a run to a precision, those that are stored and those of its next round."""
    missing: int
    """The number of connections that are not stored yet. The fields below cover only these."""
    wall_s: float
    serial_s: float
    disk_bytes: int
    warning: str | None
    """Names a cell that this machine may be too slow for."""
    max_missing: int
    """`missing` if every cell needs `max_samples`, and so on. A fixed count has no such range."""
    max_wall_s: float
    max_disk_bytes: int


def validate_experiment(experiment: Experiment, allow_commands: bool) -> None:
    """Makes the checks that need no runner process."""
    check_limit(sum(get_initial_sample_counts(experiment)), MAX_CONNECTIONS, "connections")
    for name, variant in experiment.variants.items():
        for key, value in variant.items():
            if VARIANT_KEYS[key].is_command and not allow_commands:
                raise InputError(
                    f"variant {name}: {key} would run {list(value)!r};"
                    " pass --allow-commands if you trust the file"
                )
    experiment.validate_report_specs()
    experiment.to_toml()  # An experiment that cannot be stored must not be measured.


class Job:
    """One command's work on one results directory."""

    def __init__(
        self,
        experiment: Experiment,
        executor: Executor,
        display: ProgressDisplay,
        output_directory: Path | None,
        default_name: str,
    ) -> None:
        """By default, uses the first of results/NAME, results/NAME-2, ... without a conflict."""
        self._experiment = replace(experiment, is_paired=True)
        self._executor, self._display = executor, display
        self._has_equal_counts = experiment.samples is not None
        hosts = executor.list_hosts()
        self._prepare_executor(hosts[0])
        self._directory = ResultsDirectory(
            output_directory or self._find_default_directory(default_name, hosts)
        )
        # A cluster continues a run on the type of host that started it.
        host = self._select_host(self._directory, hosts) if len(hosts) > 1 else None
        if host and host != hosts[0]:
            self._prepare_executor(host)
        self._open_directory()
        for sentence in describe_copied_chains(self._experiment, self._prepared_event):
            display.print_message(sentence)

    def _prepare_executor(self, host: HostInfo) -> None:
        self._host = host
        self._prepared_event = self._executor.prepare_run(self._experiment, host)
        self._experiment = replace(self._experiment, link=self._prepared_event["link"])
        self._fingerprint = build_fingerprint(self._experiment)

    def _build_provenance(self, host: HostInfo) -> Provenance:
        experiment, prepared_event = self._experiment, self._prepared_event
        run_metadata = {
            "format": FORMAT,
            "link": experiment.link,
            "seeded": prepared_event["seeded"],
            "paired": experiment.is_paired and prepared_event["seeded"],
            "seed": experiment.seed,
            "samples": experiment.samples if self._has_equal_counts else None,
            "precision_pct": experiment.precision,
            "max_samples": None if experiment.samples else experiment.max_samples,
            "serial": experiment.serial,
            "timeout_s": max(prepared_event["timeouts_s"]),
            **host,
            "kernels": sorted({variant["kernels"] for variant in experiment.variants.values()}),
            "variants": build_variant_metadata(experiment, prepared_event),
        }
        return {"experiment": self._fingerprint, "run": run_metadata}

    def _select_host(self, directory: ResultsDirectory, hosts: list[HostInfo]) -> HostInfo | None:
        """The first host whose samples may be written to `directory`."""
        for host in hosts:
            if not directory.find_conflict(self._build_provenance(host)):
                return host
        return None

    def _find_default_directory(self, name: str, hosts: list[HostInfo]) -> Path:
        path = Path("results", name)
        for suffix_number in itertools.count(2):
            with suppress(InputError):  # An unreadable directory is skipped, and left as it is.
                if self._select_host(ResultsDirectory(path), hosts):
                    break
            path = Path("results", f"{name}-{suffix_number}")
        return path

    def _open_directory(self) -> None:
        """Rejects a conflict, and adopts the pairing of the stored samples."""
        if conflict_reason := self._directory.find_conflict(self._build_provenance(self._host)):
            raise InputError(
                f"output directory '{self._directory.path}' {conflict_reason}; use another --out"
            )
        stored_metadata = self._directory.read_sampling_metadata()
        if stored_metadata.get("samples", 0) is None:
            self._has_equal_counts = False
        is_paired = self._experiment.is_paired and self._prepared_event["seeded"]
        if stored_metadata.get("paired", is_paired) != is_paired:
            self._experiment = replace(self._experiment, is_paired=stored_metadata["paired"])
            self._prepare_executor(self._host)
            if not stored_metadata["paired"]:
                self._display.print_message(
                    f"The samples in {self._directory.path} are not paired, so new ones are not"
                    " either. A run in another --out is paired, and needs fewer samples."
                )

    def _read_stored_samples(self) -> SampleSet:
        """Also raises a fixed `samples` to cover every stored index."""
        stored_samples = self._directory.store.read_sample_set(self._experiment.cells)
        if self._has_equal_counts:
            sample_count = max(
                self._experiment.samples or 0, int(stored_samples.index_limits.max())
            )
            self._experiment = replace(self._experiment, samples=sample_count)
        return stored_samples

    def _create_planner(self) -> RoundPlanner:
        run_metadata = self._build_provenance(self._host)["run"]
        return RoundPlanner(self._experiment, self._directory.store, run_metadata)

    def estimate_cost(self) -> Estimate:
        stored_samples = self._read_stored_samples()
        experiment, planner = self._experiment, self._create_planner()
        next_ranges = planner.plan_round(stored_samples)
        max_ranges = planner.plan_limit(stored_samples) if next_ranges else {}
        estimate_event = max_estimate_event = _EMPTY_ESTIMATE_EVENT
        if next_ranges:
            estimate_event = max_estimate_event = self._executor.estimate_duration(next_ranges)
        if max_ranges != next_ranges:
            max_estimate_event = self._executor.estimate_duration(max_ranges)
        missing_count, max_missing_count = map(count_samples, (next_ranges, max_ranges))
        return Estimate(
            path=self._directory.path,
            link=experiment.link,
            cells=len(experiment.cells),
            connections=planner.count_retained_samples(stored_samples) + missing_count,
            missing=missing_count,
            wall_s=estimate_event["wall_s"],
            serial_s=estimate_event["serial_s"],
            disk_bytes=missing_count * _ROW_BYTES + _REPORT_BYTES,
            warning=estimate_event["warning"],
            max_missing=max_missing_count,
            max_wall_s=max_estimate_event["wall_s"],
            max_disk_bytes=max_missing_count * _ROW_BYTES + _REPORT_BYTES,
        )

    def run_sweep(self, write_report: bool, start_time: float) -> Results:
        directory = self._directory
        with _convert_disk_full_error(directory.path), directory.acquire_lock():
            self._open_directory()  # Another run may have written to it before the lock was free.
            directory.store.flush_journals()
            stored_samples = self._read_stored_samples()
            planner = self._create_planner()
            missing_ranges = planner.plan_round(stored_samples)
            provenance = self._build_provenance(self._host)
            retained_count = planner.count_retained_samples(stored_samples)
            self._display.print_message(self._describe_work(missing_ranges, retained_count))
            has_unseeded_gaps = retained_count < stored_samples.sample_count
            if stored_samples.duplicate_count or has_unseeded_gaps:
                index_limits = stored_samples.get_prefix_lengths() if has_unseeded_gaps else None
                directory.store.archive_superseded_rows(
                    self._experiment.cells, provenance, index_limits
                )
            metadata_writer = self._open_metadata_writer(
                provenance, bool(missing_ranges), start_time
            )
            directory.write_experiment(self._experiment)
            if metadata_writer:
                self._measure_samples(planner, missing_ranges, provenance, metadata_writer)
            self._executor.close()
            results = Results(directory.path)
            if write_report:
                results.write_report()
            if metadata_writer:
                metadata_writer.write_metadata()  # So that wall_s includes the report.
                results.run["wall_s"] = metadata_writer.metadata["wall_s"]
            return results

    def _open_metadata_writer(
        self, provenance: Provenance, has_missing_samples: bool, start_time: float
    ) -> MetadataWriter | None:
        """None if run.json already describes the complete run."""
        directory, path = self._directory, self._directory.metadata_path
        has_samples = directory.has_samples()
        previous_metadata, error = (
            directory.read_matching_metadata(provenance) if has_samples else ({}, None)
        )
        if error:
            self._display.print_message(f"{error}. Its totals restart from this command.")
            if path.exists():
                archive_file(path, directory.path)
        has_same_settings = all(
            previous_metadata.get(key, value) == value
            for key, value in provenance["run"].items()
            if key in ("precision_pct", "max_samples")
        )
        if previous_metadata.get("complete") and has_same_settings and not has_missing_samples:
            return None
        return MetadataWriter(path, previous_metadata, provenance["run"], start_time)

    def _describe_work(self, missing_ranges: SampleRanges, stored_count: int) -> str:
        experiment, path = self._experiment, self._directory.path
        work_summary = format_count(len(experiment.cells), "cell")
        if experiment.samples:
            work_summary += f" x {format_count(experiment.samples, 'sample')}"
        else:
            work_summary += (
                f" to a precision of {experiment.precision:g}%"
                f" (at most {format_count(experiment.max_samples, 'sample')} each)"
            )
        if not missing_ranges:
            return f"{path} already holds all {work_summary}. To measure again, use another --out."
        missing_text = format_count(count_samples(missing_ranges), "connection")
        wall_s = self._executor.estimate_duration(missing_ranges)["wall_s"]
        duration_text = f"about {format_duration(wall_s)}"
        if not experiment.samples:
            duration_text = f"{missing_text} in the first round, {duration_text}"
        elif stored_count:
            work_summary = f"the {missing_text} still missing of {work_summary}"
        return (
            f"Measuring {work_summary} on the {experiment.link} link into {path}: {duration_text}."
        )

    def _measure_samples(
        self,
        planner: RoundPlanner,
        missing_ranges: SampleRanges,
        provenance: Provenance,
        metadata_writer: MetadataWriter,
    ) -> None:
        store, round_numbers = self._directory.store, itertools.count(2)

        def plan_next_round() -> Round | None:
            if not (sample_ranges := planner.plan_additional_round()):
                return None
            self._display.print_message(
                f"Round {next(round_numbers)}:"
                f" {format_count(count_samples(sample_ranges), 'connection')} for"
                f" {len(sample_ranges):,} of {format_count(len(self._experiment.cells), 'cell')}."
            )
            return build_round(sample_ranges)

        def build_round(sample_ranges: SampleRanges) -> Round:
            return Round(sample_ranges, planner.get_straggler_count(sample_ranges), plan_next_round)

        try:
            recorder = EventRecorder(metadata_writer, self._display)
            next_round = build_round(missing_ranges) if missing_ranges else None
            while next_round:
                with self._display.show_progress():
                    self._executor.measure_samples(next_round, store, provenance, recorder)
                store.flush_journals()
                next_round = plan_next_round()
        except BaseException:
            with suppress(OSError):  # On a full disk the journal remains, and readers accept it.
                store.flush_journals()
                metadata_writer.write_metadata(serial_s=store.compute_serial_s())
            if store.has_samples():
                self._display.print_message(
                    f"The samples so far are in {self._directory.path};"
                    " the same command finishes the run."
                )
            raise
        store.flush_journals()
        metadata_writer.write_metadata(serial_s=store.compute_serial_s(), complete=True)


@contextmanager
def _convert_disk_full_error(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        if error.errno not in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
            raise
        raise MachineError(
            f"cannot write to {path}: {error.strerror}; free some space and run the command again"
        ) from None
