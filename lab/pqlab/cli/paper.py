from pathlib import Path
from typing import Annotated, Any

import typer

from ..api import PAPER
from ..errors import InputError
from .flags import RUN_FLAGS, add_flags
from .output import run_experiment

EXAMPLES = ("pqlab paper --samples 100", "pqlab paper --export mine.toml")


@add_flags(RUN_FLAGS)
def run_command(
    export: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Write its experiment file, and exit.")
    ] = None,
    **flags: Any,
) -> None:
    """Measure the time-to-last-byte paper's six figures again."""
    if export is None:
        run_experiment(PAPER, flags)
        return
    if any(flags.values()):
        raise InputError("--export takes no other flag; edit the file, or pass them to `pqlab run`")
    content = PAPER.read_bytes()
    if export.is_file() and export.read_bytes() not in (b"", content):
        raise InputError(f"{export} exists and differs; remove it or choose another name")
    export.write_bytes(content)
    typer.echo(f"Wrote {export}. Edit it, then pass it to `pqlab run`.", err=True)
