from pathlib import Path
from typing import Annotated, Any

import typer

from .flags import ALLOW_COMMANDS_FLAG, RUN_FLAGS, add_flags
from .output import run_experiment

EXAMPLES = (
    "pqlab run experiments/demo.toml",
    "pqlab run study.toml --precision 2% --out results/study --dry-run",
)


@add_flags(RUN_FLAGS, ALLOW_COMMANDS_FLAG)
def run_command(
    file: Annotated[Path, typer.Argument(help="An experiment file, in TOML.")], **flags: Any
) -> None:
    """Run an experiment file and report on it."""
    run_experiment(file, flags)
