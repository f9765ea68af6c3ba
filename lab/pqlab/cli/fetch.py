import json
from pathlib import Path
from typing import Annotated

import typer

from ..config.catalog import find_experimental_algorithms
from ..config.runner_binary import run_subcommand
from .flags import build_groups_argv
from .output import print_experimental_notes

EXAMPLES = ("pqlab fetch https://localhost:4433/bytes/1000 --ca certs/ca.pem --json",)


def run_command(
    context: typer.Context,
    url: Annotated[str, typer.Argument(help="https://HOST:PORT/PATH")],
    ca: Annotated[Path, typer.Option(metavar="FILE", help="The roots or public keys to trust.")],
    groups: Annotated[str | None, typer.Option(metavar="A,B", help="The groups to offer.")] = None,
    as_json: Annotated[bool, typer.Option("--json", help="Print one line of JSON.")] = False,
) -> None:
    """Fetch a URL with the client alone, and print its times.

    `pqlab-runner fetch --help` lists more flags, which work here too.
    """
    # An unknown flag before the URL is parsed as `url`, so the two must stay in this order.
    argv = ["fetch", url, *context.args, f"--ca={ca}", *build_groups_argv(groups)]
    fetch_event = run_subcommand(argv)[-1]
    algorithms = [value for name, value in fetch_event.items() if name.startswith("negotiated_")]
    if as_json:
        print(json.dumps(fetch_event | {"experimental": find_experimental_algorithms(algorithms)}))
        return
    printed_fields = {
        name: ", ".join(value) if isinstance(value, list) else value
        for name, value in fetch_event.items()
        if value not in (None, []) and name != "event"
    }
    name_width = max(map(len, printed_fields))
    for name, value in printed_fields.items():
        print(f"{name:{name_width}}  {f'{value:.3f}' if isinstance(value, float) else value}")
    print_experimental_notes(algorithms)
