from pathlib import Path
from typing import Annotated, Any

import typer

from ..api import trace
from ..trace.result import Trace
from .flags import (
    RUN_FLAGS,
    SWEEP_FLAGS,
    VARIANT_FLAGS,
    add_flags,
    pop_experiment_keys,
    split_values,
)
from .output import create_console

EXAMPLES = (
    "pqlab trace classical X25519MLKEM768+mldsa65 --rtt 35ms",
    "pqlab trace hybrid --drop client:4",
    "pqlab trace --from results/demo --rtt 200ms --loss 1% --size 50KiB --sample p95",
)
_VARIANTS_HELP = "A preset or GROUP+SIGNATURE; with --from, that experiment's names."
_FROM_HELP = "A results directory to replay, or an experiment file. Other flags select its cell."
_SAMPLE_HELP = "The sample index, which determines the losses; with --from, also a percentile: p95."
_DROP_HELP = "Packets to drop, such as client:4. Each side counts from 1, its SYN."


@add_flags(SWEEP_FLAGS, VARIANT_FLAGS, {key: RUN_FLAGS[key] for key in ("seed", "timeout")})
def run_command(
    variants: Annotated[list[str] | None, typer.Argument(help=_VARIANTS_HELP)] = None,
    out: Annotated[
        Path | None, typer.Option(metavar="DIR", help="[default: results/trace]")
    ] = None,
    source: Annotated[Path | None, typer.Option("--from", metavar="PATH", help=_FROM_HELP)] = None,
    sample: Annotated[str, typer.Option(metavar="N", help=_SAMPLE_HELP)] = "0",
    drop: Annotated[list[str] | None, typer.Option(metavar="SIDE:N,...", help=_DROP_HELP)] = None,
    **flags: Any,
) -> None:
    """Explain one connection of each variant, packet by packet.

    Each network flag takes one value.
    """
    variant_names = split_values(variants)
    experiment_keys = pop_experiment_keys(flags, [*SWEEP_FLAGS, *VARIANT_FLAGS])
    _print_trace(
        trace(
            *variant_names,
            out=out,
            source=source,
            sample=sample,
            drop=drop or (),
            **experiment_keys,
            **flags,
        )
    )


def _print_trace(trace_result: Trace) -> None:
    console = create_console()
    console.print("\n".join(trace_result.notes), soft_wrap=True)
    if not trace_result.messages.empty:
        console.print("", trace_result.report.build_terminal_table())
    for name, sentences in trace_result.sentences.items():
        console.print("\n  ".join([f"\n{name}", *sentences]), soft_wrap=True)
    path_lines = [
        f"Page:    {trace_result.path}/trace.html",
        f"Figures: {trace_result.path}/figures/",
        f"Packets: {trace_result.path}/trace.pcap, with {trace_result.path}/keys.log",
    ]
    for lines in filter(None, [trace_result.differences, path_lines]):
        console.print("\n".join(["", *lines]), soft_wrap=True)
