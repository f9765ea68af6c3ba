"""Describes the variants as the runner prepared them."""

from typing import Any

from ..config.catalog import find_experimental_algorithms
from ..config.experiment import Experiment
from ..config.variants import list_algorithms
from .progress import format_count
from .protocol import PreparedEvent, PreparedVariant


def build_variant_metadata(
    experiment: Experiment, prepared_event: PreparedEvent
) -> dict[str, dict[str, Any]]:
    """The value of `variants` in run.json: chain sizes and experimental algorithms."""
    metadata = {}
    for name, prepared_variant in prepared_event["variants"].items():
        algorithms = [
            *list_algorithms(experiment.variants[name]),
            *prepared_variant["signature_algorithms"],
        ]
        metadata[name] = {
            **prepared_variant,
            "experimental": find_experimental_algorithms(algorithms),
        }
    return {name: metadata[name] for name in experiment.variants if name in metadata}


def _format_chain_structure(prepared_variant: PreparedVariant) -> str:
    if prepared_variant["certificate_type"] == "x509":
        return format_count(prepared_variant["chain_certificates"], "certificate")
    return f"one {prepared_variant['certificate_type']} credential"


def describe_copied_chains(experiment: Experiment, prepared_event: PreparedEvent) -> list[str]:
    """A sentence for each variant with `like_chain`, so that an incomplete chain is noticed."""
    return [
        f"Variant {name} copies {variant['like_chain'].path.name} as"
        f" {_format_chain_structure(prepared_variant)}"
        f" of {prepared_variant['chain_bytes']:,} bytes in total."
        for name, variant in experiment.variants.items()
        if "like_chain" in variant and (prepared_variant := prepared_event["variants"].get(name))
    ]
