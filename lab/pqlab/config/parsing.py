"""Parses names, tables and lists. Names match regardless of case, hyphens and underscores."""

import json
import re
from collections.abc import Callable, Iterable, Mapping
lazy from difflib import SequenceMatcher, get_close_matches

from ..errors import InputError

_MAX_LISTED_NAMES = 24
_MAX_VALUE_LENGTH = 80
_MIN_TYPO_SIMILARITY = 0.7
_MAX_TYPO_LENGTH_DIFFERENCE = 2
# What netem and other link emulators call the sweep keys: the key, and how its value differs.
_KEYS_BY_FOREIGN_NAME = {
    "delay": ("rtt", ", which is twice netem's delay"),
    "latency": ("rtt", ", which is twice the one-way latency"),
    **dict.fromkeys(("rate", "bw", "bitrate", "downlink"), ("bandwidth", "")),
    **dict.fromkeys(
        ("limit", "buffer"), ("queue", ", which counts only what awaits the bottleneck")
    ),
    **dict.fromkeys(("plr", "packetloss"), ("loss", "")),
    "distribution": ("jitterdistribution", ""),
}

type SuggestionFunction = Callable[[str, Mapping[str, str]], str]
"""Takes a normalized unknown name and the known names by normalized key. Returns a sentence, or an
empty string."""


def format_raw_value(value: object) -> str:
    """A user's value for an error message: quoted, on one line, and truncated if it is long."""
    value_text = json.dumps(value, ensure_ascii=False, default=str)
    return (
        value_text
        if len(value_text) <= _MAX_VALUE_LENGTH
        else f"{value_text[: _MAX_VALUE_LENGTH - 3]}..."
    )


def normalize_name(name: str) -> str:
    return re.sub(r"[\s_\-‐-―]", "", name).casefold()


def compute_similarity(first_name: str, second_name: str) -> float:
    """From 0 for nothing in common to 1 for equal names."""
    return SequenceMatcher(a=first_name, b=second_name).ratio()


def suggest_closest_name(
    typed_name: str, names_by_key: Mapping[str, str], min_similarity: float = 0.6
) -> str:
    close_keys = get_close_matches(typed_name, names_by_key, n=1, cutoff=min_similarity)
    return f"Did you mean {names_by_key[close_keys[0]]}?" if close_keys else ""


def suggest_typo_correction(typed_name: str, names_by_key: Mapping[str, str]) -> str:
    """Stricter than `suggest_closest_name`: `leo` and `satellite-leo` are not misspellings of `geo`
    and `satellite`, but other networks."""
    candidates = {
        key: name
        for key, name in names_by_key.items()
        if abs(len(key) - len(typed_name)) <= _MAX_TYPO_LENGTH_DIFFERENCE
    }
    return suggest_closest_name(typed_name, candidates, _MIN_TYPO_SIMILARITY)


def suggest_key(typed_name: str, names_by_key: Mapping[str, str]) -> str:
    """Suggests a key or a flag, by meaning if `typed_name` is from another tool."""
    if typed_name not in _KEYS_BY_FOREIGN_NAME:
        return suggest_closest_name(typed_name, names_by_key, _MIN_TYPO_SIMILARITY)
    key, remark = _KEYS_BY_FOREIGN_NAME[typed_name]
    return f"Did you mean {names_by_key[key]}{remark}?" if key in names_by_key else ""


def match_name(
    raw_value: object,
    names: Iterable[str],
    aliases: Mapping[str, str] | None = None,
    suggest_name: SuggestionFunction = suggest_typo_correction,
) -> str:
    """The element of `names` that `raw_value` matches, directly or through `aliases`."""
    names = list(names)
    names_by_key = {normalize_name(alias): name for alias, name in (aliases or {}).items()}
    names_by_key |= {normalize_name(name): name for name in names}
    if isinstance(raw_value, str) and normalize_name(raw_value) in names_by_key:
        return names_by_key[normalize_name(raw_value)]
    raise build_unknown_name_error(raw_value, names, names_by_key, suggest_name)


def build_unknown_name_error(
    raw_value: object,
    names: list[str],
    names_by_key: Mapping[str, str],
    suggest_name: SuggestionFunction = suggest_closest_name,
) -> InputError:
    """Lists `names`, after the sentence from `suggest_name`."""
    truncation_suffix = ", ..." if len(names) > _MAX_LISTED_NAMES else ""
    sentences = (
        f"{format_raw_value(raw_value)} is not known.",
        suggest_name(normalize_name(str(raw_value))[:_MAX_VALUE_LENGTH], names_by_key),
        f"Allowed: {', '.join(names[:_MAX_LISTED_NAMES])}{truncation_suffix}",
    )
    return InputError(" ".join(filter(None, sentences)))


def normalize_keys(raw_table: object, allowed_keys: Iterable[str]) -> dict[str, object]:
    """`raw_table` with each key replaced by the element of `allowed_keys` that it matches."""
    if not isinstance(raw_table, Mapping):
        raise InputError(f"{format_raw_value(raw_table)} is not a table of keys and values")
    allowed_keys = list(allowed_keys)
    table: dict[str, object] = {}
    for raw_key, value in raw_table.items():
        try:
            key = match_name(raw_key, allowed_keys, suggest_name=suggest_key)
        except InputError as error:
            raise InputError(f"the key {error}") from None
        if key in table:
            raise InputError(f"{key} is given twice")
        table[key] = value
    return table


def as_list(raw_value: object) -> list[object]:
    """The elements of a non-empty list. A scalar or a table is a list of one element."""
    if isinstance(raw_value, str | Mapping) or not isinstance(raw_value, Iterable):
        return [raw_value]
    values = list(raw_value)
    if not values:
        raise InputError("the list is empty; expected at least one value")
    return values


def split_commas(raw_text: str) -> list[str]:
    """Splits a flag's value at each comma that is outside the brackets of a variant name."""
    return [item.strip() for item in re.split(r",(?![^\[\]]*\])", raw_text)]


def parse_assignments(raw_text: str) -> dict[str, str]:
    """`a=1,b=2` as a table."""
    assignment_parts = [item.partition("=") for item in split_commas(raw_text)]
    table = {key.strip(): value.strip() for key, separator, value in assignment_parts if separator}
    if len(table) != len(assignment_parts):
        raise InputError(
            f"{format_raw_value(raw_text)} is not of the form key=value,key=value"
            " with each key once"
        )
    return table
