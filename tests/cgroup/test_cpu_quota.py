"""A sweep in a cgroup with a CPU quota. Creating the cgroup needs root."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

CGROUP_ROOT = Path("/sys/fs/cgroup")
PERIOD_US = 100_000

# Prints how many periods were throttled between the runner's `started` and `finished` events.
MEASURE_SOURCE = """
import sys, pathlib, pqlab
from pqlab.execution.plan import build_assignment, build_plan, get_all_sample_ranges
from pqlab.execution.runner_process import start_runner

throttle_counts, shard_counts = [], []
def record_event(event):
    lines = pathlib.Path(sys.argv[1], "cpu.stat").read_text().splitlines()
    throttle_counts.append(int(dict(map(str.split, lines))["nr_throttled"]))
    shard_counts.append(event.get("shards"))

experiment = pqlab.comparison("classical", rtt="1500ms", samples=40)
with start_runner(build_plan(experiment)) as runner:
    assignment = build_assignment(experiment.cells, get_all_sample_ranges(experiment))
    runner.measure_assignment(assignment, lambda _: None, record_event)
print(throttle_counts[-1] - throttle_counts[0], shard_counts[0])
"""


@pytest.fixture
def half_cpu_cgroup():
    is_cgroup_v2 = (CGROUP_ROOT / "cgroup.controllers").exists()
    cgroup_directory = CGROUP_ROOT / ("" if is_cgroup_v2 else "cpu") / f"pqlab-test-{os.getpid()}"
    cgroup_directory.mkdir()
    try:
        if is_cgroup_v2:
            (cgroup_directory / "cpu.max").write_text(f"{PERIOD_US // 2} {PERIOD_US}")
        else:
            (cgroup_directory / "cpu.cfs_period_us").write_text(str(PERIOD_US))
            (cgroup_directory / "cpu.cfs_quota_us").write_text(str(PERIOD_US // 2))
        yield cgroup_directory
    finally:
        cgroup_directory.rmdir()


@pytest.mark.parametrize("user_prefix", [[], ["unshare", "--map-user=1000", "--map-group=1000"]])
def test_mostly_idle_sweep_does_not_exhaust_its_quota(half_cpu_cgroup, user_prefix):
    cgroup_prefix = ["sh", "-c", 'echo $$ > "$0/cgroup.procs" && exec "$@"', half_cpu_cgroup]
    argv = [*cgroup_prefix, *user_prefix, sys.executable, "-c", MEASURE_SOURCE, half_cpu_cgroup]
    throttle_count, shard_count = map(int, subprocess.check_output(argv, timeout=120).split())
    assert shard_count == 1
    # The sweep lasts 30 periods, and a spinner would exhaust the quota in each. Start-up may
    # exhaust it in the first two.
    assert throttle_count <= 2
