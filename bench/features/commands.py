"""Commands that should be interactive, through the command line and the Python API."""

import statistics
import sys
from collections.abc import Callable, Iterator
from pathlib import Path

from ..checks import CheckResult, check_maximum
from ..processes import PQLAB_ARGV, ProcessResult, measure_process, run_pqlab, run_python

# The longest that each kind of command may take, in seconds.
MAX_STARTUP_S, MAX_COMPARE_S, MAX_REPORT_S = 0.3, 3, 5


def _measure_median_s(run_command: Callable[[int], ProcessResult], run_count: int = 5) -> float:
    return statistics.median(run_command(run_index).duration_s for run_index in range(run_count))


def _run_expression(expression: str, path: Path) -> ProcessResult:
    return run_python(f"import sys, pqlab; path = sys.argv[1]; {expression}", path)


def time_startup(directory: Path) -> Iterator[CheckResult]:
    invalid_path = directory / "bad.toml"
    invalid_path.write_text("[variants.pq]\n[sweep]\nloss = 0.1\n")
    if "ambiguous" not in (
        error_output := measure_process([*PQLAB_ARGV, "run", invalid_path]).output
    ):
        sys.exit(error_output)
    commands: list[tuple[str, float, Callable[[int], ProcessResult]]] = [
        ("pqlab --help", MAX_STARTUP_S, lambda _: run_pqlab("--help")),
        (
            "refusing a bad file",
            MAX_STARTUP_S,
            lambda _: measure_process([*PQLAB_ARGV, "run", invalid_path]),
        ),
        ("import pqlab", MAX_STARTUP_S, lambda _: run_python("import pqlab")),
        ("pqlab list", MAX_STARTUP_S, lambda _: run_pqlab("list")),
        (
            "pqlab compare",
            MAX_COMPARE_S,
            lambda run_index: run_pqlab("compare", "--out", directory / f"cli{run_index}"),
        ),
        (
            "pqlab.compare()",
            MAX_COMPARE_S,
            lambda run_index: _run_expression(
                "pqlab.compare(out=path)", directory / f"api{run_index}"
            ),
        ),
    ]
    for label, max_duration_s, run_command in commands:
        yield check_maximum(label, _measure_median_s(run_command), max_duration_s, "s")


def time_reports(directory: Path) -> Iterator[CheckResult]:
    first_directory, second_directory = directory / "a", directory / "b"
    for output_directory in first_directory, second_directory:
        sweep_flags = ("--rtt=25ms,70ms,140ms", "--loss=0%,1%", "--size=0,40kB", "--timeout=5s")
        run_pqlab("compare", *sweep_flags, "--out", output_directory)
    trace_arguments = ("trace", "classical", "pq", "--rtt=70ms")
    commands: dict[str, Callable[[int], ProcessResult]] = {
        "pqlab report, 36 cells": lambda _: run_pqlab("report", first_directory),
        "Results.write_report(), 36 cells": lambda _: _run_expression(
            "pqlab.load(path).write_report()", first_directory
        ),
        "Results.summary, 36 cells": lambda _: _run_expression(
            "pqlab.load(path).summary", first_directory
        ),
        "pqlab report A B": lambda _: run_pqlab(
            "report", first_directory, second_directory, "--out", directory / "both"
        ),
        "pqlab trace, handshakes": lambda _: run_pqlab(
            *trace_arguments, "--out", directory / "short"
        ),
        "pqlab trace, 3 MB each": lambda _: run_pqlab(
            *trace_arguments, "--size=3MB", "--out", directory / "long"
        ),
        "pqlab.trace(), handshakes": lambda _: _run_expression(
            "pqlab.trace('classical', 'pq', rtt='70ms', out=path)", directory / "called"
        ),
        "pqlab paper --dry-run": lambda _: run_pqlab(
            "paper", "--dry-run", "--out", directory / "none"
        ),
        "pqlab certs, RSA-4096": lambda run_index: run_pqlab(
            "certs", "--signature=rsa4096", "--out", directory / f"certs{run_index}"
        ),
        "pqlab doctor": lambda _: run_pqlab("doctor"),
    }
    for label, run_command in commands.items():
        yield check_maximum(label, _measure_median_s(run_command, run_count=3), MAX_REPORT_S, "s")
