"""The variant keys, and the expansion of lists into variants named `NAME[key=value]`.

Each key is one entry of VARIANT_KEYS, from which files, flags and the plan are derived.
"""

import itertools
import math
import re
import shlex
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, Literal

from ..errors import InputError, error_context
from .algorithm_suggestions import suggest_algorithm
from .catalog import CatalogParameter, get_catalog
from .certificates import CertificateFile, PrivateKeyFile, resolve_pem_path
from .limits import MAX_VARIANTS, check_limit
from .parsing import (
    as_list,
    build_unknown_name_error,
    format_raw_value,
    match_name,
    normalize_keys,
    parse_assignments,
)
from .presets import VARIANT_PRESETS
from .units import Boolean, Choice, Integer, Nullable, Size, Text, ValueType

type Variant = dict[str, Any]
"""Parsed values by key: sizes in bytes, canonical names. An unset key is absent."""

_MAX_NAME_LENGTH = 200
_PRESETS_WITH_CLASSICAL_SIGNATURE = ("classical", "hybrid")


@dataclass(frozen=True)
class AlgorithmName:
    """A name from one section of the catalog, or one of `extra_names`."""

    section: Literal["groups", "signatures", "ciphers", "kernels"]
    extra_names: tuple[str, ...] = ()

    def parse_value(self, raw_value: object) -> str:
        entries = get_catalog()[self.section]
        aliases = {alias: entry["name"] for entry in entries for alias in entry.get("aliases", ())}
        names = [*self.extra_names, *(entry["name"] for entry in entries)]
        if self.section in ("groups", "signatures"):
            return match_name(raw_value, names, aliases, partial(suggest_algorithm, self.section))
        return match_name(raw_value, names, aliases)

    def serialize_value(self, value: str) -> str:
        return value


_GROUP_TYPE, _SIGNATURE_TYPE = AlgorithmName("groups"), AlgorithmName("signatures")


class GroupList:
    """`A:B`, as in OpenSSL."""

    def parse_value(self, raw_value: object) -> str:
        return ":".join(map(_GROUP_TYPE.parse_value, Text().parse_value(raw_value).split(":")))

    def serialize_value(self, value: str) -> str:
        return value


class CertificatePath:
    def parse_value(self, raw_value: Any) -> CertificateFile:
        return CertificateFile.from_file(raw_value)

    def serialize_value(self, value: CertificateFile) -> str:
        return value.stored_name


class PrivateKeyPath:
    def parse_value(self, raw_value: Any) -> PrivateKeyFile:
        return PrivateKeyFile(raw_value)

    def serialize_value(self, value: PrivateKeyFile) -> str:
        return str(value.path)


class Command:
    """An argv, from a list of strings or from one string in shell syntax."""

    def parse_value(self, raw_value: object) -> tuple[str, ...]:
        formatted_value = format_raw_value(raw_value)
        try:
            argv = shlex.split(raw_value) if isinstance(raw_value, str) else as_list(raw_value)
        except ValueError as error:
            raise InputError(f"{formatted_value} cannot be split into arguments: {error}") from None
        if not argv or not all(isinstance(item, str) and "\0" not in item for item in argv):
            raise InputError(
                f"{formatted_value} is not a command; expected a string or a list of them"
            )
        return tuple(map(str, argv))

    def serialize_value(self, value: tuple[str, ...]) -> list[str]:
        return list(value)


@dataclass(frozen=True)
class VariantKey:
    name: str
    value_type: ValueType
    help: str
    has_catalog_default: bool = False
    """If true, an unset key gets the catalog's default, so that the stored experiment states it."""
    default_key: str | None = None
    """The key whose value is this key's default."""
    is_set_by_chain: bool = False
    """If true, the key has no default when the variant has `chain` or `like_chain`."""
    implicit_value: str | None = None
    """The value that an unset key stands for. It is never stored, since 0.1.0 lacked the key."""

    @property
    def is_command(self) -> bool:
        return isinstance(self.value_type, Command)

    @property
    def is_file(self) -> bool:
        return isinstance(self.value_type, CertificatePath | PrivateKeyPath)

    def get_default(self, variant: Variant) -> Any:
        certificate_defaults = get_catalog()["certificate_defaults"][_get_sent_type(variant)]
        if self.name in certificate_defaults:
            return certificate_defaults[self.name]
        if self.is_set_by_chain and ("chain" in variant or "like_chain" in variant):
            return None
        if self.has_catalog_default:
            return self.value_type.parse_value(get_catalog()["keys"][self.name]["default"])
        return variant.get(self.default_key) if self.default_key else None


def _get_sent_type(variant: Variant) -> str:
    """The type of certificate that the variant's server sends to its client."""
    certificate_type: str = variant.get("certificate_type", "x509")
    is_stale = certificate_type == "mtc-landmark" and variant.get("stale_landmarks")
    return "mtc-standalone" if is_stale else certificate_type


_KeyParameter = partial(CatalogParameter, "keys")
_CERTIFICATE_TYPE = Choice(
    _KeyParameter("certificate_type"),
    aliases={"X.509": "x509", "mtc": "mtc-standalone", "rpk": "raw-public-key"},
)

# fmt: off
VARIANT_KEYS = {key.name: key for key in (
    VariantKey("group", _GROUP_TYPE, "The key exchange that is negotiated."),
    VariantKey("signature", _SIGNATURE_TYPE, "The leaf certificate's algorithm."),
    VariantKey("ca_signature", _SIGNATURE_TYPE, "The CAs' algorithm.",
               default_key="signature", is_set_by_chain=True),
    VariantKey("intermediates", Integer(_KeyParameter("intermediates")),
               "The number of CA certificates that the server sends.",
               has_catalog_default=True, is_set_by_chain=True),
    VariantKey("chain_size", Nullable(Size(_KeyParameter("chain_size")), "natural"),
               "Pads the chain to this size."),
    VariantKey("certificate_type", _CERTIFICATE_TYPE,
               "x509, mtc-standalone, mtc-landmark or raw-public-key.", implicit_value="x509"),
    VariantKey("cosignatures", Integer(_KeyParameter("cosignatures")),
               "The number of cosignatures in a standalone Merkle Tree Certificate."),
    VariantKey("proof_depth", Integer(_KeyParameter("proof_depth")),
               "The number of hashes in a Merkle Tree Certificate's inclusion proof."),
    VariantKey("stale_landmarks", Boolean(),
               "Whether the client lacks the landmark, and so gets the standalone certificate."),
    VariantKey("hello_size", Size(_KeyParameter("hello_size")),
               "Pads the ClientHello to this size."),
    VariantKey("key_shares", GroupList(), "The key shares of the first ClientHello, as A:B.",
               default_key="group"),
    VariantKey("cipher", AlgorithmName("ciphers"), "The cipher suite.", has_catalog_default=True),
    VariantKey("record_size", Size(_KeyParameter("record_size")),
               "The maximum plaintext size of a record.", has_catalog_default=True),
    VariantKey("kernels", AlgorithmName("kernels"),
               "The implementation of the asymmetric operations.", has_catalog_default=True),
    VariantKey("scts", Integer(_KeyParameter("scts")),
               "The number of signed certificate timestamps in the leaf."),
    VariantKey("ocsp", Boolean(), "Whether an OCSP response is stapled."),
    VariantKey("client_signature", Nullable(_SIGNATURE_TYPE, "none"),
               "Enables mutual TLS with this algorithm."),
    VariantKey("client_certificate_type", _CERTIFICATE_TYPE, "The client's type of certificate."),
    VariantKey("client_ca_signature", _SIGNATURE_TYPE, "The algorithm of the client's CAs."),
    VariantKey("client_intermediates", Integer(_KeyParameter("client_intermediates")),
               "The number of CA certificates that the client sends."),
    VariantKey("client_chain_size", Nullable(Size(_KeyParameter("chain_size")), "natural"),
               "Pads the client's chain to this size."),
    VariantKey("resume", Boolean(), "Whether to resume a session, with a fresh key exchange."),
    VariantKey("compression", Nullable(Choice(_KeyParameter("compression")), "none"),
               "The certificate compression algorithm."),
    VariantKey("chain", CertificatePath(), "Your own chain, leaf first."),
    VariantKey("key", PrivateKeyPath(), "The private key of that chain."),
    VariantKey("ca", CertificatePath(), "The root that the client trusts."),
    VariantKey("like_chain", CertificatePath(), "A public chain whose structure and size to copy."),
    VariantKey("server_command", Command(), "An external program that replaces pqlab's server."),
    VariantKey("client_command", Command(), "An external program that replaces pqlab's client."),
)}
# fmt: on


def parse_variants(raw_value: object, base_directory: Path) -> dict[str, Variant]:
    """Parses `variants`: tables by name, or a list of names as on the command line."""
    if not raw_value:
        raise InputError("there are no variants; add a table such as [variants.hybrid]")
    if isinstance(raw_value, Mapping):
        named_tables = list(raw_value.items())
    else:
        named_tables = [parse_shorthand(name) for name in as_list(raw_value)]
    variants: dict[str, Variant] = {}
    for raw_name, raw_table in named_tables:
        with error_context("variants"):
            table_name = _parse_name(raw_name)
        with error_context(f"variant {table_name}"):
            table = normalize_keys(raw_table, VARIANT_KEYS)
            for name, variant in _expand_table(table_name, table, base_directory):
                if name in variants:
                    raise InputError(f"{name} is given twice")
                variants[name] = variant
            check_limit(len(variants), MAX_VARIANTS, "variants")
    return variants


def parse_shorthand(raw_value: object) -> tuple[str, dict[str, object]]:
    """The variant name and table for a preset, `GROUP` or `GROUP+SIGNATURE`."""
    with error_context("variant"):
        group, separator, signature = Text().parse_value(raw_value).partition("+")
        if separator:
            group, signature = (
                _GROUP_TYPE.parse_value(group),
                _SIGNATURE_TYPE.parse_value(signature),
            )
            return f"{group}+{signature}", {"group": group, "signature": signature}
        name = AlgorithmName("groups", extra_names=tuple(VARIANT_PRESETS)).parse_value(group)
        return name, {} if name in VARIANT_PRESETS else {"group": name}


def _parse_name(raw_name: object) -> str:
    name = Text().parse_value(raw_name).strip()
    if not 0 < len(name) <= _MAX_NAME_LENGTH or re.search(r"[\x00-\x1f\x7f-\x9f]", name):
        raise InputError(
            f"{format_raw_value(raw_name)} is not a name;"
            f" expected 1 to {_MAX_NAME_LENGTH} printable characters"
        )
    return name


def _expand_table(
    table_name: str, table: dict[str, object], base_directory: Path
) -> Iterator[tuple[str, Variant]]:
    """Yields a variant for each combination of the table's lists."""
    scalar_values: Variant = {}
    list_values: dict[str, dict[str, Any]] = {}
    for name, raw_value in {**_get_preset_keys(table_name, table), **table}.items():
        key = VARIANT_KEYS[name]
        with error_context(name):
            if _is_list(key, raw_value):
                list_values[name] = _parse_list(key, as_list(raw_value), base_directory)
            else:
                scalar_values[name] = _parse_value(key, raw_value, base_directory)
    check_limit(math.prod(map(len, list_values.values())), MAX_VARIANTS, "variants")
    for label_combination in itertools.product(*list_values.values()):
        labels = dict(zip(list_values, label_combination, strict=True))
        variant = scalar_values | {name: list_values[name][label] for name, label in labels.items()}
        yield _build_expanded_name(table_name, labels), _apply_defaults(variant)


def _get_preset_keys(table_name: str, table: Mapping[str, object]) -> dict[str, str]:
    """The keys that a table inherits if it has a preset's name and no `group`."""
    if table_name not in VARIANT_PRESETS or "group" in table:
        return {}
    preset = VARIANT_PRESETS[table_name]
    if table_name in _PRESETS_WITH_CLASSICAL_SIGNATURE and (
        "chain" in table or "like_chain" in table
    ):
        return {"group": preset["group"]}  # The user's chain supplies the classical signature.
    return preset


def _is_list(key: VariantKey, raw_value: object) -> bool:
    if key.is_command:  # A flat list is a single argv.
        return isinstance(raw_value, list) and any(isinstance(item, list) for item in raw_value)
    return raw_value is not as_list(raw_value)[0]


def _parse_value(key: VariantKey, raw_value: object, base_directory: Path) -> Any:
    return key.value_type.parse_value(
        resolve_pem_path(raw_value, base_directory) if key.is_file else raw_value
    )


def _parse_list(key: VariantKey, raw_values: list[object], base_directory: Path) -> dict[str, Any]:
    """The parsed values by label."""
    check_limit(len(raw_values), MAX_VARIANTS, "values")
    values = [_parse_value(key, raw_value, base_directory) for raw_value in raw_values]
    if key.is_command:
        return {str(number): value for number, value in enumerate(values, start=1)}
    labels = (_format_label(key, raw_value) for raw_value in raw_values)
    return dict(zip(labels, values, strict=True))


def _format_label(key: VariantKey, raw_value: object) -> str:
    """The canonical form of a value in a variant name."""
    if key.is_file or key.is_command:
        return str(raw_value)
    serialized_value = key.value_type.serialize_value(key.value_type.parse_value(raw_value))
    return (
        str(serialized_value).lower()
        if isinstance(serialized_value, bool)
        else str(serialized_value)
    )


def _build_expanded_name(table_name: str, labels: Mapping[str, str]) -> str:
    assignments = ",".join(f"{key}={label}" for key, label in labels.items())
    return _parse_name(f"{table_name}[{assignments}]") if labels else table_name


def split_expanded_name(name: str) -> tuple[str, dict[str, str]]:
    """The table name and the labels of `pq[chain_size=8kB]`. Any other name has no labels.

    A stored experiment has one table for each expanded name, so only the name has this information.
    """
    if match := re.fullmatch(r"(.*)\[(\w+=.*)\]", name):
        labels = dict(
            assignment_text.split("=", 1) for assignment_text in re.split(r", ?(?=\w+=)", match[2])
        )
        if labels.keys() <= VARIANT_KEYS.keys():
            return match[1], labels
    return name, {}


def _apply_defaults(explicit_values: Variant) -> Variant:
    has_user_chain = "chain" in explicit_values or "like_chain" in explicit_values
    if "group" not in explicit_values:
        raise InputError('group is missing; add one, such as group = "X25519MLKEM768"')
    if "signature" not in explicit_values and not has_user_chain:
        raise InputError(
            f"signature is missing; add one, as in {explicit_values['group']}+ed25519"
            ' on the command line or signature = "ed25519" in a file'
        )
    if ("chain" in explicit_values) != ("key" in explicit_values):
        raise InputError("chain and key require each other; without the key, use like_chain")
    variant: Variant = {}
    for name, key in VARIANT_KEYS.items():
        value = explicit_values.get(name, key.get_default(explicit_values))
        if value not in (None, key.implicit_value):
            variant[name] = value
    return variant


def serialize_variant(variant: Variant) -> dict[str, object]:
    return {
        name: VARIANT_KEYS[name].value_type.serialize_value(value)
        for name, value in variant.items()
    }


def has_external_program(variant: Variant) -> bool:
    return any(VARIANT_KEYS[name].is_command for name in variant)


def list_algorithms(variant: Variant) -> list[str]:
    """The groups and signature algorithms that the variant's keys name."""
    keys = (
        "group",
        "key_shares",
        "signature",
        "ca_signature",
        "client_signature",
        "client_ca_signature",
    )
    return [*variant[key].split(":") for key in keys if key in variant]


def resolve_variant_reference(raw_value: object, variant_names: Sequence[str]) -> str:
    """The canonical form of a variant's name, or of the name of a table that was expanded."""
    name = Text().parse_value(raw_value).strip()
    table_names = (variant_name.partition("[")[0] for variant_name in variant_names)
    known_names = list(dict.fromkeys([*variant_names, *table_names]))
    if name not in known_names and (match := re.fullmatch(r"([^\[]*)\[(.*)\]", name)):
        raw_labels = normalize_keys(parse_assignments(match[2]), VARIANT_KEYS)
        labels = {
            key: _format_label(VARIANT_KEYS[key], raw_label)
            for key, raw_label in raw_labels.items()
        }
        name = _build_expanded_name(match[1], labels)
    if name not in known_names:
        names_by_key = {known_name.casefold(): known_name for known_name in known_names}
        raise build_unknown_name_error(raw_value, known_names, names_by_key)
    return name


def find_matching_variants(raw_value: object, variant_names: Sequence[str]) -> list[str]:
    """The variant of that name, or every variant that was expanded from the table of that name."""
    resolved_name = resolve_variant_reference(raw_value, variant_names)
    if resolved_name in variant_names:
        return [resolved_name]
    return [name for name in variant_names if name.startswith(f"{resolved_name}[")]
