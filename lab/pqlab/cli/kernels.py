from pathlib import Path
from typing import Annotated

import typer

lazy from pqlab_analysis import write_kernels_report

from ..config.catalog import get_experimental_notes
from ..config.runner_binary import run_subcommand
from ..storage.files import create_output_directory
from .output import create_console
lazy from ..execution.host_info import get_host_info

EXAMPLES = ("pqlab kernels --out results/kernels",)


def run_command(
    out: Annotated[Path, typer.Option(metavar="DIR", help="For the table and charts.")] = Path(
        "results/kernels"
    ),
    seconds: Annotated[
        float | None,
        typer.Option(
            min=0.1,
            max=3600,
            help="The target duration. From 120, the slowest SLH-DSA sets are included.",
        ),
    ] = None,
) -> None:
    """Time every primitive on every code path."""
    output_directory = create_output_directory(out, "kernels")
    typer.echo("Timing every primitive. Keep the machine idle meanwhile.", err=True)
    rows = run_subcommand(["kernels", *(["--seconds", str(seconds)] if seconds else [])])
    table = write_kernels_report(rows, get_host_info(), output_directory, get_experimental_notes())
    console = create_console()
    console.print(table)
    console.print(f"\nTable and charts: {output_directory}/", soft_wrap=True)
