"""The connections that the stopping rule takes, against one fixed count for all cells."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import pqlab
import pqlab_analysis

from ..checks import CheckResult

VARIANTS = ["classical", "hybrid", "pq", "X25519MLKEM768+mldsa65"]
LOSSY_SWEEP = {"network": "4g", "loss": ["0%", "1%", "3%", "5%", "10%"], "size": "50KiB"}
LOSS_FREE_SWEEP = {"network": "all", "size": [0, "50KiB"]}
PRECISIONS = ("30%", "15%", "5%")
MAX_LOSSY_FRACTION = 1 / 3
"""The fixed count is known only to exceed `max_samples`, so each fraction is an upper bound."""
FIXED_DEFAULT_SAMPLES = 1000
"""The default of pqlab 0.1.0."""


def check_loss_free_connections(directory: Path) -> Iterator[CheckResult]:
    experiment = {"variants": VARIANTS, "sweep": LOSS_FREE_SWEEP}
    results = pqlab.run(experiment, directory / "run", report=False)
    yield _check_fraction("loss-free, against 1,000 a cell", results, FIXED_DEFAULT_SAMPLES, 1 / 10)


def check_lossy_connections(directory: Path) -> Iterator[CheckResult]:
    """Each precision extends the run of the one before."""
    experiment = {"variants": VARIANTS, "sweep": LOSSY_SWEEP}
    for precision in PRECISIONS:
        results = pqlab.run(experiment, directory / "run", precision=precision, report=False)
        yield from _check_lossy_run(results)


def _check_lossy_run(results: pqlab.Results) -> Iterator[CheckResult]:
    key_rows = results.summary[results.summary["percentile"].isin(results.study.key_percentiles)]
    unresolved_rows = key_rows[~key_rows["resolved"]]
    yield CheckResult(
        "key values that are unresolved at max_samples",
        f"{len(unresolved_rows)} of {len(key_rows)}",
    )
    early_count = int((unresolved_rows["n"] < results.experiment.max_samples).sum())
    yield CheckResult("key values left unresolved earlier", str(early_count), "0", not early_count)
    yield _check_fraction(
        f"lossy at {results.experiment.precision:g}%, against one unpaired count",
        results,
        _find_min_unpaired_count(results.study),
        MAX_LOSSY_FRACTION,
    )


def _find_min_unpaired_count(study: pqlab_analysis.Study) -> int:
    """The largest count, in steps of 10%, at which a key value is unresolved without pairing.

    A fixed count must be larger. Each cell's own samples are independent, so their unpaired
    intervals are those of an unpaired run.
    """
    samples = study.samples
    count = int(samples["sample"].max()) + 1
    while count > 1:
        prefix_study = replace(study, samples=samples[samples["sample"] < count], run={})
        summary = pqlab_analysis.build_summary(prefix_study)
        is_key_row = summary["percentile"].isin(study.key_percentiles) & (summary["n"] == count)
        if not summary["resolved"][is_key_row].all():
            break
        count = int(count / 1.1)
    return count


def _check_fraction(
    label: str, results: pqlab.Results, fixed_count: int, max_fraction: float
) -> CheckResult:
    connection_count = len(results.samples)
    fixed_connection_count = fixed_count * len(results.experiment.cells)
    fraction = connection_count / fixed_connection_count
    return CheckResult(
        f"connections, {label}",
        f"{connection_count:,} of {fixed_connection_count:,} ({fraction:.3f})",
        f"at most {max_fraction:.3f}",
        fraction <= max_fraction,
    )
