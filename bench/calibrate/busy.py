"""The same sweep on a quiet machine and on one with a busy loop on every core."""

import os
from collections.abc import Iterator
from pathlib import Path

import pandas as pd

import pqlab

from ..checks import CheckResult
from ..processes import PQLAB_ARGV, measure_process, run_on_every_cpu

SWEEP_ARGV = ("compare", "classical", "pq", "--rtt=35ms,200ms", "--bandwidth=1Mbit,1Gbit")
SAMPLE_FLAGS = ("--size=0,50KiB", "--initcwnd=20", "--samples=200")
MAX_SLOWDOWN = 3
# Keeps root's files readable, but none of its capabilities: no real-time priority.
UNPRIVILEGED_ARGV_PREFIX = ("unshare", "--map-user=65534", "--map-group=65534")


def check_busy_machine(directory: Path) -> Iterator[CheckResult]:
    sweep_argv = [*PQLAB_ARGV, *SWEEP_ARGV, *SAMPLE_FLAGS, "--out"]
    idle_host_result = measure_process([*sweep_argv, directory / "quiet"])
    idle_medians_ms = _load_medians(directory / "quiet")
    argv_prefix_by_user: dict[str, tuple[str, ...]] = {"an ordinary user": ()}
    if os.geteuid() == 0:
        argv_prefix_by_user = {"root": (), "an ordinary user": UNPRIVILEGED_ARGV_PREFIX}
    with run_on_every_cpu("while True: pass"):
        for user_label, argv_prefix in argv_prefix_by_user.items():
            label = f"busy loops, as {user_label}"
            result = measure_process([*argv_prefix, *sweep_argv, directory / user_label])
            if result.exit_code:
                yield CheckResult(label, "refused", "the same medians", False)
                continue
            shifts_pct = 100 * (
                (_load_medians(directory / user_label) - idle_medians_ms)
                .div(idle_medians_ms["ttlb_ms"], axis="index")
                .abs()
                .max(skipna=False)
            )
            yield CheckResult(
                f"{label}: worst median moves",
                f"{shifts_pct['ttlb_ms']:.3f}%",
                "0.1%",
                bool(shifts_pct["ttlb_ms"] <= 0.1),
            )
            yield CheckResult(
                f"{label}: the same, less each sample's CPU time",
                f"{shifts_pct['network_ms']:.3f}%",
            )
            yield CheckResult(
                f"{label}: time",
                f"{result.duration_s:.1f} s, quiet {idle_host_result.duration_s:.1f} s",
                f"at most {MAX_SLOWDOWN} times as long",
                result.duration_s <= MAX_SLOWDOWN * idle_host_result.duration_s,
            )


def _load_medians(directory: Path) -> pd.DataFrame:
    cell_columns = ["variant", "rtt_ms", "bandwidth_mbit", "size_bytes"]
    samples = pqlab.load(directory).samples
    samples["network_ms"] = samples["ttlb_ms"] - samples["client_cpu_ms"] - samples["server_cpu_ms"]
    return samples.groupby(cell_columns, observed=True)[["ttlb_ms", "network_ms"]].median()
