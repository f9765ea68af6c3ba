"""Registers the commands, and converts exceptions to one line and an exit code."""

import gc
import sys
from typing import Annotated

import typer

from ..errors import MachineError, PqlabError
from ..version import __version__
from . import (
    certs,
    compare,
    doctor,
    fetch,
    kernels,
    listing,
    paper,
    report,
    run,
    serve,
    shell,
    trace,
)
from .flags import format_examples
from .unknown_flags import FlagSuggestingCommand

_COMMAND_MODULES = {
    "compare": compare,
    "run": run,
    "paper": paper,
    "report": report,
    "trace": trace,
    "shell": shell,
    "kernels": kernels,
    "certs": certs,
    "serve": serve,
    "fetch": fetch,
    "list": listing,
    "doctor": doctor,
}
_FORWARD_UNKNOWN_FLAGS = {"allow_extra_args": True, "ignore_unknown_options": True}
_CONTEXT_SETTINGS = {
    **dict.fromkeys(("certs", "serve", "fetch"), _FORWARD_UNKNOWN_FLAGS),
    "shell": {"allow_interspersed_args": False},  # Later flags belong to the external program.
}

app = typer.Typer(
    name="pqlab",
    no_args_is_help=True,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
    epilog=format_examples(
        "pqlab compare classical hybrid pq --rtt 35ms,200ms --size 0,50KiB",
        "pqlab compare classical hybrid --network all --size 0,10KiB,200KiB",
        "pqlab run experiments/demo.toml",
    )
    + "\n\nExit codes: 0 success, 2 invalid input, 3 machine limitation, 130 interrupted.",
)


def _print_version(is_requested: bool) -> None:
    if is_requested:
        print(f"pqlab {__version__}")
        raise typer.Exit


@app.callback()
def _parse_global_flags(
    version: Annotated[
        bool, typer.Option("--version", callback=_print_version, help="Show the version and exit.")
    ] = False,
) -> None:
    """Measure what post-quantum TLS 1.3 costs, with real packets on emulated networks."""


for _name, _module in _COMMAND_MODULES.items():
    app.command(
        _name,
        cls=FlagSuggestingCommand,
        epilog=format_examples(*_module.EXAMPLES),
        context_settings=_CONTEXT_SETTINGS.get(_name),
    )(_module.run_command)


def main() -> None:
    gc.set_threshold(50_000)  # Imports and figures allocate many objects but few cycles.
    try:
        app(prog_name="pqlab")
    except PqlabError as error:
        _exit_with_error(str(error), error.exit_code)
    except OSError as error:
        _exit_with_error(str(error), MachineError.exit_code)
    finally:
        gc.freeze()  # Skips the collection of pandas and matplotlib at exit, about 0.2 s.


def _exit_with_error(message: str, exit_code: int) -> None:
    # A message may quote a file, whose control characters must not reach the terminal.
    escaped_message = "".join(char if char.isprintable() else ascii(char)[1:-1] for char in message)
    print(f"pqlab: {escaped_message}", file=sys.stderr)
    sys.exit(exit_code)
