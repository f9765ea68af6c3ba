import os
from pathlib import Path
from typing import Annotated

import typer

from ..config.runner_binary import find_executable
from .flags import build_groups_argv

EXAMPLES = ("pqlab serve --chain certs/chain.pem --key certs/key.pem --port 4433",)


def run_command(
    context: typer.Context,
    chain: Annotated[Path, typer.Option(metavar="FILE", help="The certificates, leaf first.")],
    key: Annotated[Path, typer.Option(metavar="FILE", help="The leaf's private key.")],
    port: Annotated[int, typer.Option(min=0, max=65535, help="0 selects a free port.")],
    groups: Annotated[str | None, typer.Option(metavar="A,B", help="The groups to accept.")] = None,
) -> None:
    """Run the server alone, on loopback. It answers GET /bytes/N.

    `pqlab-runner serve --help` lists more flags, which work here too.
    """
    executable = find_executable()
    flags = [f"--chain={chain}", f"--key={key}", f"--port={port}", *build_groups_argv(groups)]
    # exec, so that signals reach the server directly.
    os.execv(executable, [executable, "serve", *flags, *context.args])
