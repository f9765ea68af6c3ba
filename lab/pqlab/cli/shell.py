import json
import os
from typing import Annotated, Any

import typer

from ..api import comparison
from ..config.runner_binary import find_executable
from ..config.sweep import AXES
from ..errors import InputError
from .flags import RUN_FLAGS, SWEEP_FLAGS, add_flags, format_flag_name, pop_experiment_keys
lazy from ..execution.plan import build_network

EXAMPLES = (
    "pqlab shell --rtt 200ms --loss 10% -- ping -c 20 server",
    "pqlab shell --network 3g --server 'python3 -m http.server' -- curl -O server:8000/big.iso",
    "pqlab shell --bandwidth 10Mbit",
)
_NETWORK_FLAGS = {
    key: flag for key, flag in SWEEP_FLAGS.items() if AXES[key].plan_section != "cell"
}


@add_flags(_NETWORK_FLAGS, {key: RUN_FLAGS[key] for key in ("link", "seed")})
def run_command(
    argv: Annotated[
        list[str] | None,
        typer.Argument(
            metavar="[-- COMMAND...]", help="Runs on the client host. [default: $SHELL]"
        ),
    ] = None,
    server: Annotated[
        str | None,
        typer.Option(
            metavar="LINE", help="A command line for sh on the server host, started first."
        ),
    ] = None,
    **flags: Any,
) -> None:
    """Run any program over one emulated link.

    The hosts are called `client` and `server`, and nothing else can be reached. Each network flag
    takes one value. The exit code is the command's.
    """
    experiment_keys = pop_experiment_keys(flags, _NETWORK_FLAGS)
    experiment = comparison("classical", **experiment_keys, **flags)
    if len(experiment.cells) > 1:
        key = next(
            (key for key, value in experiment_keys.items() if isinstance(value, list)), "network"
        )
        raise InputError(
            f"{format_flag_name(key)} has several values, and a shell has one link; give one"
        )
    shell_request = {
        "link": experiment.link,
        "seed": experiment.seed,
        "network": build_network(experiment.cells[0]),
        "client": argv or [os.environ.get("SHELL", "sh")],
        "server": server and ["sh", "-c", server],
    }
    executable = find_executable()
    # exec, so that signals reach the runner directly.
    os.execv(executable, [executable, "shell", json.dumps(shell_request)])
