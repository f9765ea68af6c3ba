"""Describes the certificate chains that a run's variants sent."""

from collections import defaultdict
from collections.abc import Mapping
from typing import Any

from ..formatting import format_count, format_variant_list
from ..statistics.analysis import Analysis
from ..study import Study

# Format 1 recorded neither the client's chain nor this default, which it used.
_FORMAT_1_CLIENT_INTERMEDIATES = 1
_MAX_SENTENCES = 12
_CERTIFICATE_TYPE_LABELS = {
    "mtc-standalone": "a standalone Merkle Tree Certificate",
    "mtc-landmark": "a landmark-relative Merkle Tree Certificate",
    "raw-public-key": "a raw public key",
}


def format_server_credential(metadata: Mapping[str, Any]) -> str:
    """The type, proof and size of what the server sent; empty for an X.509 chain."""
    if not (label := _CERTIFICATE_TYPE_LABELS.get(metadata.get("certificate_type", "x509"))):
        return ""
    if metadata.get("proof_depth") is not None:
        label += f" with a proof of depth {metadata['proof_depth']}"
    if cosignature_count := metadata.get("cosignatures"):
        label += f" and {format_count(cosignature_count, 'cosignature')}"
    return f"{label}, {metadata['chain_bytes']:,} bytes"


def format_server_chain(study: Study, variant: str) -> str:
    metadata = study.get_variant_metadata(variant)
    if credential := format_server_credential(metadata):
        return credential
    certificate_count, byte_count = metadata.get("chain_certificates"), metadata.get("chain_bytes")
    count_labels = [format_count(certificate_count, "certificate")] if certificate_count else []
    return ", ".join([*count_labels, f"{byte_count:,} bytes"] if byte_count else count_labels)


def format_client_chain(study: Study, variant: str) -> str:
    """The algorithm, certificate count and size; empty without mutual TLS."""
    variant_keys, metadata = study.variants.get(variant, {}), study.get_variant_metadata(variant)
    if not (algorithm := variant_keys.get("client_signature")):
        return ""
    if variant_keys.get("resume"):
        return f"{algorithm}, not sent when a session is resumed"
    intermediate_count = variant_keys.get("client_intermediates")
    certificate_count = metadata.get("client_chain_certificates") or 1 + (
        _FORMAT_1_CLIENT_INTERMEDIATES if intermediate_count is None else intermediate_count
    )
    byte_count = metadata.get("client_chain_bytes")
    size_text = f"{byte_count:,} bytes" if byte_count else "size not recorded"
    structure = _CERTIFICATE_TYPE_LABELS.get(
        variant_keys.get("client_certificate_type") or "x509",
        format_count(certificate_count, "certificate"),
    )
    if (ca_algorithm := variant_keys.get("client_ca_signature")) not in (None, algorithm):
        algorithm = f"{algorithm} under {ca_algorithm} CAs"
    return f"{algorithm}, {structure}, {size_text}"


def describe_client_chains(analysis: Analysis) -> list[str]:
    """A sentence for each distinct client chain."""
    variants_by_chain: dict[str, list[str]] = defaultdict(list)
    for variant in analysis.mutual_tls_variants:
        chains = {name: format_client_chain(run, variant) for name, run in analysis.runs.items()}
        is_equal_in_all_runs = len(set(chains.values())) == 1
        for run_name, chain in chains.items():
            label = variant if is_equal_in_all_runs else f"{variant} (run {run_name})"
            if chain and label not in variants_by_chain[chain]:
                variants_by_chain[chain].append(label)
    sentences = [
        f"The client's chain in {format_variant_list(variants)}: {chain}."
        for chain, variants in variants_by_chain.items()
    ]
    if (omitted_count := len(sentences) - _MAX_SENTENCES) > 0:
        sentences[_MAX_SENTENCES:] = [
            f"{format_count(omitted_count, 'other client chain')} omitted."
        ]
    return sentences
