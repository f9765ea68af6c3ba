"""Handshakes at full speed against arithmetic, and the smallest differences that they resolve."""

from collections.abc import Iterator
from pathlib import Path

import pandas as pd

import pqlab

from ..checks import CheckResult, check_value_within_tolerance

SEGMENT_BYTES = 1448
HEADER_BYTES = 66
BITS_PER_MS = 1e6
RTT_MS = 35
MIXED_VARIANTS = ("classical", "hybrid", "pq", "X25519+rsa2048", "X25519+rsa4096", "hqc128+ed25519")


def check_resolution(directory: Path) -> Iterator[CheckResult]:
    classical_variant = {"group": "X25519", "signature": "ed25519"}
    variants = {
        "classical": classical_variant,
        "duplicate": classical_variant,
        "hybrid": classical_variant | {"group": "X25519MLKEM768"},
    }
    sweep = {"rtt": f"{RTT_MS}ms", "bandwidth": "1Gbit"}
    experiment = {"samples": 4000, "variants": variants, "sweep": sweep}
    samples = pqlab.run(experiment, directory / "run", report=False).samples
    measured_ms, predicted_ms = _compute_medians_ms(samples)
    yield check_value_within_tolerance(
        "two identical variants differ by",
        measured_ms["duplicate"] - measured_ms["classical"],
        0,
        0.01,
    )
    yield check_value_within_tolerance(
        "hybrid's extra time, against its extra CPU and wire time",
        measured_ms["hybrid"] - measured_ms["classical"],
        predicted_ms["hybrid"] - predicted_ms["classical"],
        0.02,
    )
    yield CheckResult(
        "median residual lag in these handshakes", f"{samples['residual_lag_ms'].median():.3f} ms"
    )


def check_arithmetic(directory: Path) -> Iterator[CheckResult]:
    """Fast and slow variants share the shards, and every flight fits the initial window."""
    experiment = pqlab.comparison(*MIXED_VARIANTS, rtt=f"{RTT_MS}ms", initcwnd=20, samples=200)
    samples = pqlab.run(experiment, directory / "run", report=False).samples
    measured_ms, predicted_ms = _compute_medians_ms(samples)
    for variant in measured_ms.index:
        yield check_value_within_tolerance(
            f"{variant}, against round trips, wire time and CPU time",
            measured_ms[variant],
            predicted_ms[variant],
            0.1,
        )


def _compute_medians_ms(samples: pd.DataFrame) -> tuple[pd.Series[float], pd.Series[float]]:
    """By variant, the measured and the predicted handshake time at 1 Gbit/s."""
    flight_bytes = samples[["client_handshake_bytes", "server_handshake_bytes"]].astype(float)
    wire_bytes = flight_bytes + -(-flight_bytes // SEGMENT_BYTES) * HEADER_BYTES
    wire_ms = wire_bytes.sum(axis="columns") * 8 / BITS_PER_MS
    predicted_ms = 2 * RTT_MS + wire_ms + samples["client_cpu_ms"] + samples["server_cpu_ms"]
    return (
        samples["handshake_ms"].groupby(samples["variant"], observed=True).median(),
        predicted_ms.groupby(samples["variant"], observed=True).median(),
    )
