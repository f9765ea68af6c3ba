"""`pqlab paper` against the published times, and against one connection at a time."""

import tomllib
from collections.abc import Iterator
from pathlib import Path

import pqlab

from .. import processes
from ..checks import CheckResult, check_maximum, check_value_within_tolerance
from ..features.sweeps import MAX_LOWER_BOUND_RATIO, compute_lower_bound_s, measure_report_s
from .summary_lookup import get_summary_value

CELL_COLUMNS = ["variant", "rtt_ms", "bandwidth_mbit", "size_bytes"]
MAX_SIZE_BYTES = 200 * 1024
SLOW_LINK_FILTER = {"rtt_ms": 200, "loss_unit": "batch", "metric": "ttlb"}
FIGURE_3_MEDIAN_MS = 2364
FIGURE_4_PERCENTILES_MS = {50: 4644, 75: 7093, 90: 10178}


def check_paper_reproduction(directory: Path) -> Iterator[CheckResult]:
    result = processes.run_pqlab("paper", "--out", directory / "paper")
    results = pqlab.load(directory / "paper")
    run_metadata = results.run
    speedup = run_metadata["serial_s"] / result.duration_s
    yield CheckResult("one at a time, it would take", f"{run_metadata['serial_s'] / 3600:.1f} h")
    yield CheckResult("pqlab paper takes", f"{result.duration_s:.0f} s")
    lower_bound_ratio = result.duration_s / compute_lower_bound_s(
        results, measure_report_s(results)
    )
    yield check_maximum("ratio to its floor", lower_bound_ratio, MAX_LOWER_BOUND_RATIO, "x")
    yield CheckResult("the samples' CPU time", f"{run_metadata['work_s']:.0f} s")
    yield CheckResult("speed-up", f"{speedup:.0f}x", "400x", speedup >= 400)
    yield CheckResult(
        "memory", f"{result.peak_memory_mib:.0f} MiB", "1,024 MiB", result.peak_memory_mib < 1024
    )
    yield CheckResult("connections open at once", f"{run_metadata['peak_open']:,}")
    yield CheckResult(
        "measured again", f"{run_metadata['remeasured']:,} for {len(results.samples):,} samples"
    )
    yield from _check_published_values(results)
    yield from _check_against_serial_run(results, directory / "serial")


def _check_published_values(results: pqlab.Results) -> Iterator[CheckResult]:
    classical_filter = SLOW_LINK_FILTER | {"variant": "classical", "size_bytes": MAX_SIZE_BYTES}
    loss_free_ttlb_ms = get_summary_value(
        results, "value_ms", **classical_filter, loss_pct=0, percentile=50
    )
    yield check_value_within_tolerance(
        "figure 3, classical, 200 KiB, p50",
        loss_free_ttlb_ms,
        FIGURE_3_MEDIAN_MS,
        FIGURE_3_MEDIAN_MS / 100,
    )
    for size_bytes, min_increase_pct, max_increase_pct in (0, 30, 35), (MAX_SIZE_BYTES, 5, 7):
        row_filter = SLOW_LINK_FILTER | {
            "variant": "pq-16kB",
            "size_bytes": size_bytes,
            "loss_pct": 0,
            "percentile": 50,
        }
        increase_pct = get_summary_value(results, "increase_pct", **row_filter)
        label = f"figure 3, increase at {size_bytes // 1024} KiB"
        yield CheckResult(
            label,
            f"{increase_pct:.1f}%",
            f"{min_increase_pct} to {max_increase_pct}%",
            min_increase_pct <= increase_pct <= max_increase_pct,
        )
    for percentile, published_ms in FIGURE_4_PERCENTILES_MS.items():
        lossy_ttlb_ms = get_summary_value(
            results, "value_ms", **classical_filter, loss_pct=10, percentile=percentile
        )
        yield check_value_within_tolerance(
            f"figure 4, classical, 200 KiB, p{percentile}",
            lossy_ttlb_ms,
            published_ms,
            published_ms / 10,
        )


def _check_against_serial_run(
    results: pqlab.Results, output_directory: Path
) -> Iterator[CheckResult]:
    """Every cell without loss or jitter, against the median of 20 connections made serially."""
    samples = results.samples.query("loss_pct == 0 and jitter_ms == 0")
    sweeps = [
        {
            "variants": [cell["variant"]],
            "rtt": f"{cell['rtt_ms']}ms",
            "bandwidth": f"{cell['bandwidth_mbit']}Mbit",
            "size": cell["size_bytes"],
            "loss_unit": cell["loss_unit"],
            "initcwnd": cell["initcwnd"],
        }
        for cell in samples.drop_duplicates(CELL_COLUMNS).to_dict("records")
    ]
    variants = tomllib.loads(pqlab.PAPER.read_text())["variants"]
    experiment = {"samples": 20, "serial": True, "variants": variants, "sweep": sweeps}
    serial_samples = pqlab.run(experiment, output_directory, report=False).samples
    for metric_column in "handshake_ms", "ttlb_ms":
        serial_medians_ms = serial_samples.groupby(CELL_COLUMNS, observed=True)[
            metric_column
        ].median()
        for percentile in 50, 90:
            percentiles_ms = samples.groupby(CELL_COLUMNS, observed=True)[metric_column].quantile(
                percentile / 100
            )
            error_ratios = (
                (percentiles_ms - serial_medians_ms).abs()
                / (serial_medians_ms / 200).clip(lower=0.3)
            ).dropna()
            max_error_index = int(error_ratios.argmax())
            label = (
                f"{metric_column} p{percentile} against serial, worst of {len(error_ratios)} cells"
            )
            measured_ms, serial_median_ms = (
                float(series[error_ratios.index].iloc[max_error_index])
                for series in (percentiles_ms, serial_medians_ms)
            )
            yield check_value_within_tolerance(
                label, measured_ms, serial_median_ms, max(0.3, serial_median_ms / 200)
            )
