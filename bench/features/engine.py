"""Speed ratios, in one run, of pqlab's kernels to AWS-LC's and its engine to other TLS stacks."""

import json
import subprocess
from collections.abc import Iterator
from pathlib import Path

import pandas as pd

from ..checks import CheckResult, check_maximum, check_minimum_ratio
from ..processes import REPOSITORY_ROOT, run_pqlab

KERNEL_OPERATIONS_BY_LABEL = {
    "X25519 keygen and derive": ("X25519", ["keygen", "derive"]),
    "Ed25519 sign": ("ed25519", ["sign"]),
    "Ed25519 verify": ("ed25519", ["verify"]),
}
# Multiples of rustls's speed, by stack and variant.
MIN_SPEED_RATIOS = {
    ("pqlab", "classical"): 1.1,
    ("pqlab", "hybrid"): 1.1,
    ("pqlab-ifma", "classical"): 2.0,
    ("pqlab-ifma", "hybrid"): 1.7,
}


def time_kernels(directory: Path) -> Iterator[CheckResult]:
    yield check_maximum(
        "pqlab kernels", run_pqlab("kernels", "--out", directory).duration_s, 60, "s"
    )
    kernel_rows = pd.read_csv(directory / "kernels.csv")
    for label, (algorithm, operations) in KERNEL_OPERATIONS_BY_LABEL.items():
        selected_rows = kernel_rows[
            (kernel_rows["algorithm"] == algorithm) & kernel_rows["operation"].isin(operations)
        ]
        time_ns_by_kernel_set = selected_rows.groupby("kernels")["ns_per_op"].sum()
        yield check_minimum_ratio(
            f"{label}: aws-lc over portable",
            time_ns_by_kernel_set["portable"] / time_ns_by_kernel_set["aws-lc"],
            None,
        )
        if "ifma" in time_ns_by_kernel_set:
            yield check_minimum_ratio(
                f"{label}: ifma over aws-lc",
                time_ns_by_kernel_set["aws-lc"] / time_ns_by_kernel_set["ifma"],
                2,
            )


def time_handshakes(directory: Path) -> Iterator[CheckResult]:
    json_output = subprocess.check_output(
        [REPOSITORY_ROOT / "target/release/pqlab-bench", "--json"], cwd=REPOSITORY_ROOT
    )
    (directory / "rows.jsonl").write_bytes(json_output)
    for row in map(json.loads, json_output.splitlines()):
        if row["table"] in ("handshake", "bulk") and row["stack"] != "rustls":
            operation = f"{row['variant']} handshake" if "variant" in row else "bulk"
            min_ratio = MIN_SPEED_RATIOS.get((row["stack"], row.get("variant")))
            if (operation, row["stack"]) == ("bulk", "pqlab"):
                min_ratio = 1.0
            yield check_minimum_ratio(
                f"{operation}: {row['stack']} over rustls", row["speed_ratio"], min_ratio
            )
