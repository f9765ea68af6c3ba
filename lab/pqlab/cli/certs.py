from pathlib import Path
from typing import Annotated

import typer

from ..config.runner_binary import run_subcommand
from ..config.variants import VARIANT_KEYS
from .flags import format_flag_name, parse_variant_flag
from .output import print_experimental_notes

EXAMPLES = (
    "pqlab certs --signature mldsa44 --chain-size 16kB --out certs",
    "pqlab certs --signature mldsa44 --certificate-type mtc-landmark --out mtc",
)


def run_command(
    context: typer.Context,
    signature: Annotated[str, typer.Option(metavar="NAME", help=VARIANT_KEYS["signature"].help)],
    out: Annotated[Path, typer.Option(metavar="DIR", help="The output directory.")],
    ca_signature: Annotated[
        str | None, typer.Option(metavar="NAME", help=VARIANT_KEYS["ca_signature"].help)
    ] = None,
    intermediates: Annotated[
        str | None, typer.Option(metavar="N", help=VARIANT_KEYS["intermediates"].help)
    ] = None,
    chain_size: Annotated[
        str | None, typer.Option(metavar="SIZE", help=VARIANT_KEYS["chain_size"].help)
    ] = None,
    certificate_type: Annotated[
        str | None, typer.Option(metavar="NAME", help=VARIANT_KEYS["certificate_type"].help)
    ] = None,
    cosignatures: Annotated[
        str | None, typer.Option(metavar="N", help=VARIANT_KEYS["cosignatures"].help)
    ] = None,
    proof_depth: Annotated[
        str | None, typer.Option(metavar="N", help=VARIANT_KEYS["proof_depth"].help)
    ] = None,
) -> None:
    """Write ca.pem, chain.pem and key.pem, valid for localhost."""
    raw_values = {
        "signature": signature,
        "ca_signature": ca_signature,
        "intermediates": intermediates,
        "chain_size": chain_size,
        "certificate_type": certificate_type,
        "cosignatures": cosignatures,
        "proof_depth": proof_depth,
    }
    parsed_values = {
        key: parse_variant_flag(key, raw_value) for key, raw_value in raw_values.items()
    }
    flags = [
        f"{format_flag_name(key)}={value}"
        for key, value in parsed_values.items()
        if value is not None
    ]
    run_subcommand(["certs", *flags, f"--out={out}", *context.args])
    print(f"Wrote ca.pem, chain.pem and key.pem in {out}/")
    print_experimental_notes(parsed_values.values())
