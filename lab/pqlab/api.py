"""The Python API, which the command line also calls. docs/python.md is the guide."""

import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

from .config.experiment import REPORT_KEYS, SETTINGS, Experiment
from .config.parsing import normalize_keys
from .config.paths import expand_path
from .config.presets import DEFAULT_VARIANTS
from .config.sweep import AXES
from .config.variants import VARIANT_KEYS, parse_shorthand
from .errors import InputError
from .storage.files import create_output_directory
from .storage.results import Results
from .trace.result import Trace, write_trace
from .trace.selection import filter_cells, open_source, parse_drops, select_sample, validate_cells
lazy from .execution.cluster import ClusterExecutor
lazy from .execution.executors import LocalExecutor
lazy from .execution.host_info import get_host_info
lazy from .execution.job import Estimate, Job, validate_experiment
lazy from .execution.progress import ProgressDisplay
lazy from .execution.tracing import record_connections
lazy from .trace.notes import build_notes

PAPER = Path(__file__).with_name("paper.toml")
"""The experiment for the six figures of the time-to-last-byte paper."""
DEFAULT_COMPARE_MAX_SAMPLES = 1000
_RUN_OPTIONS = ("scheduler", "allow_commands", "report", "progress")

type ExperimentSource = str | Path | Mapping[str, object] | Experiment
"""An experiment, the path of an experiment file, or the contents of one."""


def comparison(*variants: str, **keys: object) -> Experiment:
    """Builds an experiment without a file.

    A variant is a preset or `GROUP+SIGNATURE`. A keyword is a sweep key, a top-level key, or a
    variant key that applies to every variant.
    """
    experiment_table = normalize_keys(keys, [*AXES, *SETTINGS, *REPORT_KEYS, *VARIANT_KEYS])
    shared_keys = {
        key: experiment_table.pop(key) for key in VARIANT_KEYS if key in experiment_table
    }
    sweep_table = {key: experiment_table.pop(key) for key in AXES if key in experiment_table}
    if name_keys := {"group", "signature"} & shared_keys.keys():
        raise InputError(f"{min(name_keys)} is part of each variant's name, as in X25519+ed25519")
    variant_tables: dict[str, object] = {}
    for name, table in map(parse_shorthand, variants or DEFAULT_VARIANTS):
        if name in variant_tables:
            raise InputError(f"the variant {name} is given twice")
        variant_tables[name] = table | shared_keys
    experiment = Experiment.from_table(
        {**experiment_table, "variants": variant_tables, "sweep": sweep_table}
    )
    if experiment_table.get("max_samples") is None:
        return replace(experiment, max_samples=DEFAULT_COMPARE_MAX_SAMPLES)
    return experiment


@contextmanager
def _open_job(
    source: ExperimentSource,
    out: str | Path | None,
    settings: Mapping[str, object],
    scheduler: str | None,
    allow_commands: bool,
    display: ProgressDisplay,
) -> Iterator[Job]:
    if isinstance(source, Experiment):
        experiment, default_name = source, "compare"
    elif isinstance(source, Mapping):
        experiment, default_name = Experiment.from_table(source), "experiment"
    else:
        experiment, default_name = Experiment.from_file(expand_path(source)), Path(source).stem
    experiment = experiment.with_settings(**settings)
    validate_experiment(experiment, allow_commands)
    output_directory = None if out is None else expand_path(out)
    executor = LocalExecutor() if scheduler is None else ClusterExecutor(scheduler, display)
    with closing(executor):
        yield Job(experiment, executor, display, output_directory, default_name)


def run(
    experiment: ExperimentSource,
    out: str | Path | None = None,
    *,
    samples: int | None = None,
    precision: str | None = None,
    percentiles: int | str | Sequence[int] | None = None,
    max_samples: int | None = None,
    seed: int | None = None,
    link: str | None = None,
    timeout: str | None = None,
    serial: bool | None = None,
    scheduler: str | None = None,
    allow_commands: bool = False,
    report: bool = True,
    progress: bool = True,
    start_time: float | None = None,
) -> Results:
    """Measures the samples of the experiment that `out` lacks, and writes the report.

    The keywords from `samples` to `serial` override the experiment's keys. `scheduler` is the
    address of a Dask scheduler. `start_time` is the `time.monotonic()` value from which `wall_s`
    in run.json is measured.
    """
    start_time = time.monotonic() if start_time is None else start_time
    settings = {
        "samples": samples,
        "precision": precision,
        "percentiles": percentiles,
        "max_samples": max_samples,
        "seed": seed,
        "link": link,
        "timeout": timeout,
        "serial": serial,
    }
    display = ProgressDisplay(progress)
    with _open_job(experiment, out, settings, scheduler, allow_commands, display) as job:
        return job.run_sweep(report, start_time)


def estimate(
    experiment: ExperimentSource,
    out: str | Path | None = None,
    *,
    scheduler: str | None = None,
    allow_commands: bool = False,
    **settings: object,
) -> Estimate:
    """The cost of `run` with the same arguments. Sends no packet and writes nothing."""
    settings = normalize_keys(settings, SETTINGS)
    display = ProgressDisplay(is_enabled=True)
    with _open_job(experiment, out, settings, scheduler, allow_commands, display) as job:
        return job.estimate_cost()


def compare(*variants: str, out: str | Path | None = None, **keys: Any) -> Results:
    """Runs `comparison(*variants, **keys)`. It also takes the keywords of `run`."""
    run_options = {key: keys.pop(key) for key in _RUN_OPTIONS if key in keys}
    return run(comparison(*variants, **keys), out, **run_options)


def load(path: str | Path, baseline: str | Mapping[str, object] | None = None) -> Results:
    """Opens a complete or partial results directory, without changing it."""
    return Results(expand_path(path), baseline)


def trace(
    *variants: str,
    out: str | Path | None = None,
    source: str | Path | None = None,
    sample: int | str = 0,
    drop: str | Sequence[str] = (),
    seed: int | str | None = None,
    timeout: str | None = None,
    **keys: object,
) -> Trace:
    """Measures one connection for each variant on the userspace link, and explains it.

    Variants and keywords are those of `compare`. With `source`, an experiment file or a results
    directory, they select among its cells instead. `sample` is a sample index or, for a directory,
    a percentile such as "p95". `drop` names packets to drop, such as "client:4".
    """
    if source is None:
        experiment, results = comparison(*variants, **keys), None
        cells = experiment.cells
    else:
        experiment, results = open_source(expand_path(source))
        cells = filter_cells(experiment, variants, keys)
    validate_cells(experiment, cells)
    experiment = experiment.with_settings(seed=seed, timeout=timeout)
    selections = [select_sample(cell, sample, results) for cell in cells]
    drops = parse_drops(drop) if drop else []
    output_directory = create_output_directory("results/trace" if out is None else out, "trace")
    # Format 1 was measured on a different link model.
    is_current_model = results is None or results.run["format"] > 1
    has_stored_seed = results is not None and experiment.seed == results.experiment.seed
    is_exact_replay = has_stored_seed and is_current_model and not drops
    recording = record_connections(experiment, selections, drops, is_exact_replay)
    notes = [*build_notes(selections, recording.connections, drops), *recording.chain_notes]
    if not is_current_model:
        notes.append("The sweep was measured by pqlab 0.1.0, whose queue model was different.")
    return write_trace(output_directory, experiment, recording, notes, get_host_info())
