"""Whole sweeps of every kind, each from the start of its process to the end of its report."""

import json
import os
import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from pqlab import Results, load

from ..checks import CheckResult
from ..processes import REPOSITORY_ROOT, run_pqlab, run_python

MAX_LOWER_BOUND_RATIO = 1.5
"""The longest that a sweep may take, as a multiple of its lower bound."""
MAX_EXTERNAL_LOWER_BOUND_RATIO = 4
MAX_ESTIMATE_RATIO = 1.5


def _format_values(unit: str, values: range) -> list[str]:
    return [f"{value}{unit}" for value in values]


# The variant that each compares with `classical`, and its sweep settings.
SWEEPS: dict[str, tuple[str, dict[str, list[str] | str]]] = {
    "5,000 cells of 20": (
        "pq",
        {
            "rtt": _format_values("ms", range(30, 330, 6)),
            "bandwidth": _format_values("Mbit", range(3, 153, 3)),
            "samples": "20",
        },
    ),
    "2 cells of 100,000": ("hybrid", {"rtt": "120ms", "samples": "100000"}),
    "every network preset": (
        "pq",
        {"network": "all", "size": ["0", "10KiB", "100KiB"], "samples": "100"},
    ),
    "2% loss": ("pq", {"rtt": "90ms", "loss": "2%", "size": "80kB", "samples": "2000"}),
    "jitter": ("pq", {"rtt": "60ms", "jitter": "6ms", "size": "40kB", "samples": "2000"}),
    "30 MiB bodies": ("hybrid", {"bandwidth": "150Mbit", "size": "30MiB", "samples": "20"}),
    "a 3 ms round trip": ("hybrid", {"rtt": "3ms", "size": "40kB", "samples": "1000"}),
    "mutual TLS": ("pq", {"rtt": "50ms", "client_signature": "mldsa87", "samples": "2000"}),
    "SPHINCS+-192f": ("X25519+sphincssha2192fsimple", {"rtt": "50ms", "samples": "100"}),
    "SPHINCS+-128s": ("X25519+sphincssha2128ssimple", {"rtt": "50ms", "samples": "100"}),
    "HQC-192": ("hqc192+ed25519", {"rtt": "50ms", "samples": "100"}),
    "RSA-4096, keys included": ("X25519MLKEM768+rsa4096", {"rtt": "50ms", "samples": "100"}),
}
EXTERNAL_SWEEP_TOML = '[sweep]\nrtt = ["40ms", "90ms"]\nbandwidth = "15Mbit"\nsize = [0, "30kB"]\n'
_COMPARE_SCRIPT = """
import json, sys, pqlab
pqlab.compare("classical", sys.argv[1], **json.loads(sys.argv[2]), out=sys.argv[3])
"""
_RUN_SCRIPT = "import sys, pqlab; pqlab.run(sys.argv[1], sys.argv[2], allow_commands=True)"


def time_sweeps(directory: Path) -> Iterator[CheckResult]:
    for label, (variant, sweep_settings) in SWEEPS.items():
        sweep_flags = [
            f"--{key.replace('_', '-')}={value if isinstance(value, str) else ','.join(value)}"
            for key, value in sweep_settings.items()
        ]
        cli_arguments = ("compare", "classical", variant, *sweep_flags)
        yield from _time_cli_and_api(
            label, directory, cli_arguments, (_COMPARE_SCRIPT, variant, json.dumps(sweep_settings))
        )
    os.environ["PATH"] = f"{REPOSITORY_ROOT / '.cache/peers/bin'}{os.pathsep}{os.environ['PATH']}"
    variants_toml, _, _ = (
        (REPOSITORY_ROOT / "experiments/outside.toml").read_text().partition("[sweep]")
    )
    experiment_path = str(directory / "outside.toml")
    Path(experiment_path).write_text(variants_toml + EXTERNAL_SWEEP_TOML)
    cli_arguments = ("run", experiment_path, "--allow-commands")
    yield from _time_cli_and_api(
        "nginx, OpenSSL and curl",
        directory,
        cli_arguments,
        (_RUN_SCRIPT, experiment_path),
        MAX_EXTERNAL_LOWER_BOUND_RATIO,
    )


def _time_cli_and_api(
    label: str,
    directory: Path,
    cli_arguments: Sequence[str],
    python_arguments: Sequence[str],
    max_ratio: float = MAX_LOWER_BOUND_RATIO,
) -> Iterator[CheckResult]:
    """The slower of the command and the Python program is checked."""
    cli_directory, api_directory = directory / label / "command", directory / label / "program"
    cli_result = run_pqlab(*cli_arguments, "--out", cli_directory)
    durations_s = {
        cli_directory: cli_result.duration_s,
        api_directory: run_python(*python_arguments, api_directory).duration_s,
    }
    slower_run_directory = max(durations_s, key=durations_s.__getitem__)
    results = load(slower_run_directory)
    report_s = measure_report_s(results)
    lower_bound_s = compute_lower_bound_s(results, report_s)
    speedup = results.run["serial_s"] / durations_s[slower_run_directory]
    yield CheckResult(
        f"sweep: {label}",
        f"{durations_s[cli_directory]:.1f} s, or {durations_s[api_directory]:.1f} s from Python,"
        f" for {len(results.samples):,}: {speedup:,.1f}x one at a time,"
        f" {durations_s[slower_run_directory] / lower_bound_s:.2f}x its floor",
        f"at most {max_ratio}x its floor",
        durations_s[slower_run_directory] <= max_ratio * lower_bound_s,
    )
    ((number, unit),) = re.findall(r"about (\d+) (s|min)\.", cli_result.output)
    estimate_ratio = (int(number) * {"s": 1, "min": 60}[unit] + report_s) / cli_result.duration_s
    yield CheckResult(
        "  its announced time",
        f"{number} {unit}; with the report, {estimate_ratio:.2f}x the command's",
        f"within {MAX_ESTIMATE_RATIO}x",
        1 / MAX_ESTIMATE_RATIO <= estimate_ratio <= MAX_ESTIMATE_RATIO,
    )


def measure_report_s(results: Results) -> float:
    return run_pqlab("report", results.path).duration_s


def compute_lower_bound_s(results: Results, report_s: float) -> float:
    """report_time + max(slowest_sample, cpu_time / cores)."""
    slowest_sample_s = float(results.samples["ttlb_ms"].max()) / 1000
    cpu_s_per_core: float = results.run["work_s"] / results.run["cores"]
    return max(slowest_sample_s, cpu_s_per_core) + report_s
