"""Suggestions for an unknown group or signature algorithm.

A suggestion keeps the kind of algorithm that was typed (classical, post-quantum or hybrid) and its
post-quantum family, since a user who accepts it would otherwise measure something else.
"""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal, Self

from .catalog import get_catalog
from .parsing import compute_similarity, normalize_name, suggest_closest_name

# Every pattern applies to normalized names.
_CLASSICAL_PATTERN = re.compile(
    r"(?:brainpoolp|bp|secp|nistp|prime|p)(256|384|512|521)(?:[rkv]1)?|(?:x|ed|curve)(25519|448)"
    r"|(rsa)\d*|ffdhe\d*|sm2|ecdsa|ecdhe?"
)
_FAMILY_PATTERN = re.compile(
    r"(?P<mlkem>mlkem\d*)|(?P<mldsa>mldsa\d*)|(?P<frodo>e?frodo(?:kem)?\d*(?:aes|shake)?)"
    r"|(?P<hqc>hqc\d*)|(?P<falcon>(?:falcon|fndsa)(?:padded)?\d*)|(?P<mayo>mayo\d*)"
    r"|(?P<slhdsa>(?:slhdsa|sphincs)(?:sha2|shake)?\d*[sf]?(?:simple|robust)?)"
    r"|(?P<unsupported>(?:bike|s?ntru|mceliece|saber|sike|cross|snova|xmss|faest|sqisign)\w*)"
)
# Hashes, paddings and versions, which do not name a second algorithm.
_QUALIFIER_PATTERN = re.compile(r"sha\d+|shake\d*|rsae|pss|pkcs15?|draft\d*|tls13|crystals|with")
_MIN_COMPONENT_LENGTH = 4
_SUCCESSORS = {
    r"kyber": "mlkem",
    r"dilithium2": "mldsa44",
    r"dilithium3": "mldsa65",
    r"dilithium5": "mldsa87",
    r"dilithium": "mldsa",
    r"sphincs\+?(sha2|shake)(?:56|256)?(\d{3}[sf])(?:simple|robust)?": r"slhdsa\1\2",
}
_HQC_2025_NAMES = {"hqc1": "hqc128", "hqc3": "hqc192", "hqc5": "hqc256"}


@dataclass(frozen=True)
class _Components:
    family: str | None
    parameter_set: str | None
    """The post-quantum part of the name."""
    has_classical_algorithm: bool
    classical_type: str | None
    """The size of the curve, or `rsa`."""
    is_hybrid: bool

    @classmethod
    def from_name(cls, name: str) -> Self:
        family_match = _FAMILY_PATTERN.search(name)
        other_text = _QUALIFIER_PATTERN.sub("", _FAMILY_PATTERN.sub("", name))
        classical_match = _CLASSICAL_PATTERN.search(other_text)
        # Unrecognized text beside a known algorithm is a second one, misspelled or unknown.
        has_unknown_component = len(_CLASSICAL_PATTERN.sub("", other_text)) >= _MIN_COMPONENT_LENGTH
        return cls(
            family=family_match.lastgroup if family_match else None,
            parameter_set=family_match[0] if family_match else None,
            has_classical_algorithm=bool(classical_match),
            classical_type=next(filter(None, classical_match.groups()), None)
            if classical_match
            else None,
            is_hybrid=bool(family_match) + bool(classical_match) + has_unknown_component > 1,
        )


def suggest_algorithm(
    section: Literal["groups", "signatures"], typed_name: str, names_by_key: Mapping[str, str]
) -> str:
    """A sentence for the error about the normalized `typed_name`, or an empty string."""
    current_name = typed_name
    for pattern, successor in _SUCCESSORS.items():
        current_name = re.sub(pattern, successor, current_name)
    typed = _Components.from_name(current_name)
    if not typed.family and not typed.has_classical_algorithm:
        return suggest_closest_name(typed_name, names_by_key)
    if typed.is_hybrid and section == "signatures":
        return "Composite signatures are unsupported."
    if successor_name := names_by_key.get(_QUALIFIER_PATTERN.sub("", current_name)) or (
        names_by_key.get(current_name)
    ):
        remark = ", its standardised successor" if current_name != typed_name else ""
        return f"Did you mean {successor_name}{remark}?"
    if obsolete_name := names_by_key.get(_HQC_2025_NAMES.get(current_name, "")):
        return f"That is the 2025 version of HQC; pqlab has only the 2023 one, as {obsolete_name}."
    scores_by_name = {}
    for entry in get_catalog()[section]:
        name = normalize_name(entry["name"])
        candidate = _Components.from_name(name)
        has_same_family = candidate.family == typed.family or (typed.is_hybrid and not typed.family)
        if candidate.is_hybrid == typed.is_hybrid and has_same_family:
            scores_by_name[entry["name"]] = (
                candidate.parameter_set == typed.parameter_set,
                candidate.classical_type == typed.classical_type,
                not entry["experimental"],
                compute_similarity(current_name, name),
            )
    if not scores_by_name:
        return f"No {section.removesuffix('s')} of that family is supported."
    nearest_name = max(scores_by_name, key=scores_by_name.__getitem__)
    if typed.is_hybrid:
        return f"The nearest hybrid is {nearest_name}."
    return f"Did you mean {nearest_name}?"
