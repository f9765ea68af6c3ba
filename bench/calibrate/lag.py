"""How much lag TCP tolerates, and whether corrected times are those of an unloaded host."""

import os
from collections.abc import Iterator
from contextlib import nullcontext
from pathlib import Path
from tempfile import mkdtemp
from typing import Any
from unittest import mock

import pandas as pd

import pqlab
from pqlab.execution import executors
from pqlab.execution.plan import build_plan

from ..checks import CheckResult, check_maximum
from ..processes import run_on_every_cpu
from ..two_sample import compute_p_value

SCENARIOS: dict[str, dict[str, Any]] = {
    "slow start to the end": {"rtt": "35ms", "size": "1MiB"},
    "HyStart at 100 Mbit": {"rtt": "20ms", "bandwidth": "100Mbit", "size": "1MiB"},
    "HyStart at 20 Mbit": {"rtt": "35ms", "bandwidth": "20Mbit", "size": "500KiB"},
    "a saturated link": {"rtt": "35ms", "bandwidth": "4Mbit", "size": "200KiB"},
    "queue overflow and RACK": {"bandwidth": "20Mbit", "size": "300KiB", "queue": 20},
    "BBR, with pacing": {"bandwidth": "50Mbit", "size": "500KiB", "congestion_control": "bbr"},
    "an 8 ms round trip": {"rtt": "8ms", "size": "200KiB"},
    "a 3 ms round trip": {"rtt": "3ms", "size": "100KiB"},
}
RANDOM_LINKS: dict[str, dict[str, Any]] = {
    "3% loss": {"rtt": "100ms", "bandwidth": "20Mbit", "loss": "3%", "size": "50KiB"},
    "jitter": {"rtt": "100ms", "bandwidth": "20Mbit", "jitter": "10ms", "size": "50KiB"},
}
LIGHT_LOAD_LAG_LIMIT_MS = 1.0
UNLIMITED_LAG_MS = 1000.0
STALL_DURATIONS_MS = (2, 4, 8, 16)
CHANGE_THRESHOLD = 0.005
"""A sample has changed if its time, less its handshake's CPU time, moves by this fraction."""
MAX_CHANGED_PCT = 3

_STALL_SCRIPT = """
import os, random, sys, time
os.sched_setscheduler(0, os.SCHED_FIFO, os.sched_param(50))
max_stall_s = float(sys.argv[1]) / 1000
while True:
    time.sleep(random.expovariate(0.25 / max_stall_s))
    end_time = time.perf_counter() + max_stall_s * random.uniform(0.5, 1)
    while time.perf_counter() < end_time:
        pass
"""


def check_lag_tolerance(directory: Path) -> Iterator[CheckResult]:
    for label, link in SCENARIOS.items():
        reference_samples = _measure_samples(directory, link, 9, LIGHT_LOAD_LAG_LIMIT_MS)
        expected_ms = _subtract_cpu_time(reference_samples).median()
        changed_mask = _find_changed_samples(_measure_samples(directory, link, 300), expected_ms)
        yield check_maximum(
            f"{label}: changed at full speed", 100 * changed_mask.mean(), MAX_CHANGED_PCT, "%"
        )
        if os.geteuid() == 0:  # Preempting the runner needs real-time priority.
            samples = pd.concat(_measure_stalled_samples(directory, link), ignore_index=True)
            lag_bins = pd.cut(samples["lag_ms"], [0, *STALL_DURATIONS_MS])
            changed_mask = _find_changed_samples(samples, expected_ms)
            fractions = changed_mask.groupby(lag_bins, observed=False).mean()
            yield CheckResult(
                f"{label}: changed by lag of up to {STALL_DURATIONS_MS} ms",
                ", ".join(fractions.map("{:.0%}".format, na_action="ignore").fillna("no sample")),
            )


def check_against_light_load(directory: Path) -> Iterator[CheckResult]:
    for label, link in RANDOM_LINKS.items():
        p_value = compute_p_value(
            _measure_samples(directory, link, 3000)["ttlb_ms"].to_numpy(),
            _measure_samples(directory, link, 3000, LIGHT_LOAD_LAG_LIMIT_MS)["ttlb_ms"].to_numpy(),
        )
        yield CheckResult(
            f"{label}: against a light load", f"p = {p_value:.3f}", "above 0.001", p_value > 0.001
        )


def _measure_samples(
    directory: Path, link: dict[str, Any], sample_count: int, lag_limit_ms: float | None = None
) -> pd.DataFrame:
    """`lag_limit_ms` replaces the limit that the runner would choose."""
    with mock.patch.object(
        executors,
        "build_plan",
        lambda experiment: {**build_plan(experiment), "lag_limit_ms": lag_limit_ms},
    ):
        experiment = pqlab.comparison("classical", **link, samples=sample_count)
        return pqlab.run(experiment, mkdtemp(dir=directory), report=False, progress=False).samples


def _measure_stalled_samples(directory: Path, link: dict[str, Any]) -> Iterator[pd.DataFrame]:
    for max_stall_ms in 0, *STALL_DURATIONS_MS[:-1]:
        with run_on_every_cpu(_STALL_SCRIPT, str(max_stall_ms)) if max_stall_ms else nullcontext():
            yield _measure_samples(directory, link, 60, UNLIMITED_LAG_MS)


def _subtract_cpu_time(samples: pd.DataFrame) -> pd.Series[float]:
    return samples["ttlb_ms"] - samples["client_cpu_ms"] - samples["server_cpu_ms"]


def _find_changed_samples(samples: pd.DataFrame, expected_ms: float) -> pd.Series[bool]:
    return (_subtract_cpu_time(samples) / expected_ms - 1).abs() > CHANGE_THRESHOLD
