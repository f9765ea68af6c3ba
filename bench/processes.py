"""Runs a command as a user would, and measures its time and memory."""

import mmap
import os
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

REPOSITORY_ROOT = Path(__file__).parents[1]
PQLAB_ARGV = (sys.executable, "-m", "pqlab")


class ProcessResult(NamedTuple):
    exit_code: int
    output: str
    duration_s: float
    peak_memory_mib: float
    """The peak resident memory of the process and its descendants together."""


def measure_process(argv: Sequence[str | Path]) -> ProcessResult:
    peak_memory_bytes = 0
    with tempfile.TemporaryFile("w+") as output_file:
        start_time = time.monotonic()
        with subprocess.Popen(argv, stdout=output_file, stderr=output_file) as process:
            while process.poll() is None:
                peak_memory_bytes = max(peak_memory_bytes, _read_resident_bytes(process.pid))
                # Short intervals time a short command; long ones do not disturb a sweep.
                time.sleep(min(0.25, 0.002 + (time.monotonic() - start_time) / 200))
        duration_s = time.monotonic() - start_time
        output_file.seek(0)
        return ProcessResult(
            process.returncode, output_file.read(), duration_s, peak_memory_bytes / 2**20
        )


def run_pqlab(*arguments: str | Path) -> ProcessResult:
    return run_checked_process([*PQLAB_ARGV, *arguments])


def run_python(source_code: str, *arguments: str | Path) -> ProcessResult:
    return run_checked_process([sys.executable, "-c", source_code, *arguments])


def run_checked_process(argv: Sequence[str | Path]) -> ProcessResult:
    result = measure_process(argv)
    if result.exit_code:
        sys.exit(f"{' '.join(map(str, argv))} failed:\n{result.output}")
    return result


def _read_resident_bytes(pid: int) -> int:
    with suppress(OSError):  # The process may exit at any time.
        page_count = int(Path(f"/proc/{pid}/statm").read_text().split()[1])
        children_files = Path(f"/proc/{pid}/task").glob("*/children")
        child_pids = [
            int(pid_field) for path in children_files for pid_field in path.read_text().split()
        ]
        return page_count * mmap.PAGESIZE + sum(map(_read_resident_bytes, child_pids))
    return 0


@contextmanager
def run_on_every_cpu(source_code: str, *arguments: str) -> Iterator[None]:
    """Runs one Python program on each allowed CPU for the duration of the context."""
    with ExitStack() as exit_stack:
        for cpu_id in os.sched_getaffinity(0):
            argv = [sys.executable, "-c", source_code, *arguments]
            process = exit_stack.enter_context(subprocess.Popen(argv))
            exit_stack.callback(process.kill)
            os.sched_setaffinity(process.pid, {cpu_id})
        yield
