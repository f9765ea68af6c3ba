from typing import Annotated, Any

import typer

from ..api import DEFAULT_COMPARE_MAX_SAMPLES, comparison
from .flags import (
    RUN_FLAGS,
    SWEEP_FLAGS,
    VARIANT_FLAGS,
    BaselineFlag,
    add_flags,
    pop_experiment_keys,
    split_values,
)
from .output import run_experiment

EXAMPLES = (
    "pqlab compare --rtt 35ms --bandwidth 1Mbit --loss 0%,1% --size 0,50KiB",
    "pqlab compare classical hybrid --network all --size 0,10KiB,200KiB",
    "pqlab compare P-256+rsa2048 X25519MLKEM768+mldsa65 --initcwnd 10,20",
    "pqlab compare classical pq --like-chain fullchain.pem",
)
_VARIANTS_HELP = (
    "A preset or GROUP+SIGNATURE; the first is the baseline. By default classical, hybrid"
    f" and pq, with at most {DEFAULT_COMPARE_MAX_SAMPLES:,} samples per cell."
)


@add_flags(SWEEP_FLAGS, VARIANT_FLAGS, RUN_FLAGS)
def run_command(
    variants: Annotated[list[str] | None, typer.Argument(help=_VARIANTS_HELP)] = None,
    baseline: BaselineFlag = None,
    **flags: Any,
) -> None:
    """Compare variants over a sweep given as flags."""
    experiment_keys = pop_experiment_keys(flags, [*SWEEP_FLAGS, *VARIANT_FLAGS])
    run_experiment(comparison(*split_values(variants), baseline=baseline, **experiment_keys), flags)
