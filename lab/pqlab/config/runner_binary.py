"""Locates pqlab-runner, runs its one-shot subcommands, and converts its errors to exceptions."""

import json
import os
import shutil
import signal
import subprocess
import sys
import sysconfig
from collections.abc import Sequence
from pathlib import Path
from typing import Any, Literal, NotRequired, TypedDict

from ..errors import InputError, MachineError

_MAX_STDERR_LENGTH = 400


class ErrorEvent(TypedDict):
    """The last line of any subcommand that fails."""

    event: Literal["error"]
    message: str
    variant: NotRequired[str]
    key: NotRequired[str]


def find_executable() -> str:
    """The runner that was installed with this package, or else the one on PATH."""
    search_directories = [
        str(Path(sys.executable).parent),
        sysconfig.get_path("scripts"),
        os.environ.get("PATH", os.defpath),
    ]
    if executable := shutil.which("pqlab-runner", path=os.pathsep.join(search_directories)):
        return executable
    raise MachineError("pqlab-runner is not in Python's directory or on PATH; reinstall pqlab")


def build_exception(exit_code: int, error: ErrorEvent | None, stderr: bytes) -> BaseException:
    """The exception for a runner that has exited without completing its request.

    `stderr` is quoted only if there is no `error` event, which means that the runner crashed.
    """
    if error:
        variant_prefix = [f"variant {error['variant']}"] if error.get("variant") else []
        key_prefix = [error["key"]] if error.get("key") else []
        exception_type = InputError if exit_code == InputError.exit_code else MachineError
        return exception_type(
            ": ".join([*variant_prefix, *key_prefix, " ".join(error["message"].split("\n"))])
        )
    if exit_code == -signal.SIGINT:
        return KeyboardInterrupt()
    exit_cause = signal.strsignal(-exit_code) if exit_code < 0 else f"exit code {exit_code}"
    stderr_tail = " ".join(stderr.decode(errors="replace").split())[-_MAX_STDERR_LENGTH:]
    return MachineError(f"pqlab-runner exited unexpectedly ({exit_cause}) {stderr_tail}".strip())


def run_subcommand(argv: Sequence[str]) -> list[Any]:
    """Returns the JSON value of each line that the subcommand prints."""
    process = subprocess.run(
        [find_executable(), *argv], stdin=subprocess.DEVNULL, capture_output=True, check=False
    )
    events = [json.loads(line) for line in process.stdout.split(b"\n")[:-1]]
    if process.returncode:
        error = next((event for event in events if event.get("event") == "error"), None)
        raise build_exception(process.returncode, error, process.stderr)
    return events
