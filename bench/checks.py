"""A measurement with its target, and a command line that prints a table of them."""

import argparse
import sys
import tempfile
from collections.abc import Callable, Iterable, Mapping
from pathlib import Path
from typing import NamedTuple

from rich.console import Console
from rich.table import Table
from rich.text import Text


class CheckResult(NamedTuple):
    label: str
    formatted_measurement: str
    formatted_target: str = ""
    is_target_met: bool | None = None
    """None if there is no target."""


type BenchmarkSection = Callable[[Path], Iterable[CheckResult]]
"""Takes an empty working directory."""


def check_value_within_tolerance(
    label: str, measured_ms: float, expected_ms: float, tolerance_ms: float
) -> CheckResult:
    decimal_places = 1 if tolerance_ms >= 1 else 3
    formatted_target = f"{expected_ms:,.{decimal_places}f} ± {tolerance_ms:,.{decimal_places}f}"
    is_target_met = abs(measured_ms - expected_ms) <= tolerance_ms
    return CheckResult(
        label, f"{measured_ms:,.{decimal_places}f} ms", formatted_target, bool(is_target_met)
    )


def check_maximum(label: str, measured_value: float, max_value: float, unit: str) -> CheckResult:
    return CheckResult(
        label,
        f"{measured_value:,.2f} {unit}",
        f"at most {max_value:g}",
        bool(measured_value <= max_value),
    )


def check_minimum_ratio(label: str, ratio: float, min_ratio: float | None) -> CheckResult:
    if min_ratio is None:
        return CheckResult(label, f"{ratio:,.2f} x")
    return CheckResult(
        label, f"{ratio:,.2f} x", f"at least {min_ratio:g}", bool(ratio >= min_ratio)
    )


def run_sections(description: str | None, sections: Mapping[str, BenchmarkSection]) -> None:
    """Runs the sections named on the command line, or all. Exits with 1 if a target is missed."""
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("sections", nargs="*", help=f"any of {', '.join(sections)}")
    parser.add_argument("--keep", type=Path, metavar="DIR", help="keep the runs in this directory")
    arguments = parser.parse_args()
    if unknown_section_names := set(arguments.sections) - sections.keys():
        parser.error(
            f"unknown section {min(unknown_section_names)}; expected {', '.join(sections)}"
        )
    table = Table("Check", "Measured", "Target", "", box=None)
    missed_target_count = 0
    with tempfile.TemporaryDirectory() as temporary_directory:
        for section_name in arguments.sections or sections:
            print(f"Measuring {section_name}", file=sys.stderr)
            directory = (arguments.keep or Path(temporary_directory)) / section_name
            directory.mkdir(parents=True)
            for check in sections[section_name](directory):
                status_label = {True: "ok", False: "MISSED", None: ""}[check.is_target_met]
                table.add_row(
                    *map(
                        Text,
                        (
                            check.label,
                            check.formatted_measurement,
                            check.formatted_target,
                            status_label,
                        ),
                    )
                )
                missed_target_count += check.is_target_met is False
    Console(width=None if sys.stdout.isatty() else 170).print(table)
    sys.exit(f"Missed {missed_target_count} targets." if missed_target_count else 0)
