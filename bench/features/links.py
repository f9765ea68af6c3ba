"""The CPU time of one connection on each link, in the guest, which has netem on any host."""

import json
import sys
import time
from collections.abc import Iterator
from pathlib import Path

import pqlab
from pqlab.execution.plan import build_assignment, build_plan, get_all_sample_ranges
from pqlab.execution.runner_process import start_runner

from ..checks import CheckResult
from ..processes import REPOSITORY_ROOT, run_checked_process

LINK_TYPES = ("netem", "userspace")
RESPONSE_SIZES = ("0", "200KiB")
SAMPLE_COUNT = 200
MAX_CPU_TIME_RATIO = 4


def measure_link_cpu_time(directory: Path) -> Iterator[CheckResult]:
    output_path = directory / "cost.json"
    run_checked_process(
        [
            REPOSITORY_ROOT / "tools/guest/run",
            directory,
            sys.executable,
            "-m",
            __name__,
            output_path,
        ]
    )
    cpu_ms_by_link = json.loads(output_path.read_text())
    for size in RESPONSE_SIZES:
        netem_cpu_ms, userspace_cpu_ms = (cpu_ms_by_link[link][size] for link in LINK_TYPES)
        yield CheckResult(
            f"guest CPU time for a connection of size {size}",
            f"{netem_cpu_ms:.1f} ms on netem, {userspace_cpu_ms:.1f} ms on the userspace link",
            f"within {MAX_CPU_TIME_RATIO}x of each other",
            1 / MAX_CPU_TIME_RATIO <= netem_cpu_ms / userspace_cpu_ms <= MAX_CPU_TIME_RATIO,
        )


def _read_cpu_busy_time_s() -> float:
    """The guest CPU's busy time, since netem runs in interrupts that no process is charged for."""
    uptime_s, idle_s = map(float, Path("/proc/uptime").read_text().split())
    return uptime_s - idle_s


def _measure_run(link: str, size: str, sample_count: int) -> tuple[float, int]:
    """A run's CPU seconds, and its number of attempts."""
    experiment = pqlab.comparison(
        "classical", rtt="400ms", size=size, samples=sample_count, link=link
    )
    assignment = build_assignment(experiment.cells, get_all_sample_ranges(experiment))
    initial_busy_s = _read_cpu_busy_time_s()
    with start_runner(build_plan(experiment)) as runner:
        run_totals = runner.measure_assignment(assignment, on_rows=lambda _: None)["totals"]
    time.sleep(1)  # The kernel destroys the namespaces afterwards.
    return _read_cpu_busy_time_s() - initial_busy_s, sample_count + run_totals["remeasured"]


def _measure_cpu_ms_by_size(link: str) -> dict[str, float]:
    _measure_run(link, "0", 1)  # Reads the programs from the host.
    startup_cpu_s, _ = _measure_run(link, "0", 1)
    measurements_by_size = {size: _measure_run(link, size, SAMPLE_COUNT) for size in RESPONSE_SIZES}
    return {
        size: (cpu_s - startup_cpu_s) / (attempt_count - 1) * 1000
        for size, (cpu_s, attempt_count) in measurements_by_size.items()
    }


if __name__ == "__main__":
    Path(sys.argv[1]).write_text(
        json.dumps({link: _measure_cpu_ms_by_size(link) for link in LINK_TYPES})
    )
