"""What commands print on standard output. Without a terminal it is plain text."""

import sys
import time
from collections.abc import Iterable
from pathlib import Path
from typing import Any

lazy from rich.console import Console

from .. import api
from ..config.catalog import find_experimental_algorithms
from ..storage.results import Results
lazy from ..execution.job import Estimate
lazy from ..execution.progress import format_duration

# Starting Python and importing pqlab is CPU-bound, so this approximates the process's start time.
_PROCESS_START_TIME = time.monotonic() - time.process_time()
_UNLIMITED_WIDTH = 10_000


def create_console() -> Console:
    """A console that never interprets users' text as markup."""
    # A character that the terminal cannot encode must not prevent the table from being printed.
    sys.stdout.reconfigure(errors="replace")  # type: ignore[union-attr]
    width = None if sys.stdout.isatty() else _UNLIMITED_WIDTH
    return Console(markup=False, emoji=False, highlight=False, width=width)


def print_experimental_notes(algorithm_names: Iterable[object]) -> None:
    for algorithm in find_experimental_algorithms(algorithm_names):
        print(f"{algorithm['name']} is experimental: {algorithm['note']}.")


def print_results(results: Results, report_directory: Path) -> None:
    console = create_console()
    console.print(results.table())
    console.print(results.overview())
    if results.caveat:
        console.print(results.caveat, soft_wrap=True)
    paths_text = f"\nReport:  {report_directory}/report.html\nFigures: {report_directory}/figures/"
    console.print(paths_text, soft_wrap=True)


def run_experiment(experiment: api.ExperimentSource, flags: dict[str, Any]) -> None:
    """Measures or estimates `experiment` with the flags of `run`, and prints the outcome."""
    flags["serial"] = flags["serial"] or None  # An absent switch keeps the file's value.
    if flags.pop("dry_run"):
        _print_estimate(api.estimate(experiment, **flags))
    else:
        results = api.run(experiment, start_time=_PROCESS_START_TIME, **flags)
        print_results(results, results.path)


def _print_estimate(estimate: Estimate) -> None:
    stored_count = estimate.connections - estimate.missing
    stored_suffix = f" ({stored_count:,} stored)" if stored_count else ""
    wall_time_text, serial_time_text = map(format_duration, (estimate.wall_s, estimate.serial_s))
    connections_text = f"{estimate.connections:,}{stored_suffix}"
    time_text = f"about {wall_time_text} ({serial_time_text} one at a time)"
    disk_text = f"about {estimate.disk_bytes / 1e6:,.0f} MB"
    if estimate.max_missing > estimate.missing:
        max_count = stored_count + estimate.max_missing
        connections_text += f", and up to {max_count:,} if no cell reaches the precision"
        time_text += f", and up to {format_duration(estimate.max_wall_s)}"
        disk_text += f", and up to {estimate.max_disk_bytes / 1e6:,.0f} MB,"
    values_by_label = {
        "Cells": f"{estimate.cells:,}",
        "Connections": connections_text,
        "Link": estimate.link,
        "Time": time_text,
        "Disk": f"{disk_text} in {estimate.path}",
    }
    if estimate.warning:
        values_by_label["Warning"] = estimate.warning
    for label, value in values_by_label.items():
        print(f"{label + ':':13}{value}")
