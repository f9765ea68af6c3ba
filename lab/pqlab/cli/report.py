from pathlib import Path
from typing import Annotated

import typer

from ..api import load
from ..errors import InputError
from .flags import BaselineFlag
from .output import create_console, print_results

EXAMPLES = (
    "pqlab report results/demo",
    "pqlab report results/study --baseline variant=now,initcwnd=10",
    "pqlab report results/laptop results/server",
)


def run_command(
    directory: Annotated[Path, typer.Argument(help="A complete or partial results directory.")],
    other: Annotated[Path | None, typer.Argument(help="A second one, to compare with it.")] = None,
    baseline: BaselineFlag = None,
    out: Annotated[
        Path | None,
        typer.Option(metavar="DIR", help="Write here instead of the results directory."),
    ] = None,
) -> None:
    """Report again from stored samples, or compare two runs."""
    if baseline and other:
        raise InputError("--baseline is for one directory: of two runs, the first is the baseline")
    results = load(directory, baseline)
    if other is None:
        print_results(results, results.write_report(out).parent)
        return
    other_results = load(other)
    out = out or Path("results", f"{directory.resolve().name}-vs-{other.resolve().name}")
    console = create_console()
    console.print(results.write_comparison(other_results, out))
    console.print(f"\nComparison: {out}/", soft_wrap=True)
