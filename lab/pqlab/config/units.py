"""The types of value in an experiment. For each, `parse_value(serialize_value(value)) == value`.

A value with two plausible interpretations is rejected, and the error lists both.
"""

import re
import unicodedata
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from decimal import Decimal
from typing import Any, Protocol

from ..errors import InputError
from .catalog import CatalogParameter
from .parsing import as_list, format_raw_value, match_name, split_commas

_NUMBER_PATTERN = (
    r"[+-]?(?:(?:0|[1-9]\d{0,29}(?:_\d{3}){0,9})(?:\.\d{0,30})?|\.\d{1,30})(?:[eE][+-]?\d\d?)?"
)
_QUANTITY_PATTERN = re.compile(rf"({_NUMBER_PATTERN})\s*([^\d\s.,][^\d,]*)?")
_MICROSECONDS_BY_UNIT_PATTERN = {
    "us|μs|usecs?|microseconds?": 1,
    "|ms|msecs?|milliseconds?": 1_000,
    "s|secs?|seconds?": 1_000_000,
    "mins?|minutes?": 60_000_000,
}
_BYTES_BY_UNIT = {"GiB": 2**30, "GB": 10**9, "MiB": 2**20, "MB": 10**6, "KiB": 2**10, "kB": 10**3}


class ValueType(Protocol):
    def parse_value(self, raw_value: object) -> Any: ...

    def serialize_value(self, value: Any) -> object:
        """The value as an experiment file holds it."""


def _split_quantity(raw_value: object, example_text: str) -> tuple[Decimal, str]:
    """A number and its unit, which may be empty."""
    # NFKC maps full-width digits and special spaces to ASCII, but would also turn 10³ into 103.
    normalized_text = "".join(
        char if unicodedata.category(char) == "No" else unicodedata.normalize("NFKC", char)
        for char in str(raw_value)
    ).strip()
    if match := _QUANTITY_PATTERN.fullmatch(normalized_text):
        return Decimal(match[1]), re.sub(r"\s", "", match[2] or "")
    formatted_value = format_raw_value(raw_value)
    if re.fullmatch(r"\d+,\d+[^\d,]*", normalized_text):
        alternatives = (
            f'"{normalized_text.replace(",", "")}" or "{normalized_text.replace(",", ".")}"'
        )
        raise InputError(f"{formatted_value} is ambiguous: write {alternatives}, or a list")
    raise InputError(
        f"{formatted_value} is not allowed; expected one value, such as {example_text}"
    )


def _format_decimal(number: Decimal | float) -> str:
    return f"{Decimal(str(number)).normalize():f}"


def _build_ambiguity_error(raw_value: object, *alternatives: tuple[Decimal, str]) -> InputError:
    alternatives_text = " or ".join(
        f'"{_format_decimal(number)}{unit}"' for number, unit in alternatives
    )
    return InputError(f"{format_raw_value(raw_value)} is ambiguous: write {alternatives_text}")


def _build_unit_error(raw_value: object, allowed_units: str) -> InputError:
    return InputError(
        f"{format_raw_value(raw_value)} has an unknown unit; allowed: {allowed_units}"
    )


@dataclass(frozen=True)
class _BoundedNumber:
    bounds: CatalogParameter | tuple[float, float]

    @property
    def range(self) -> tuple[float, float]:
        return self.bounds if isinstance(self.bounds, tuple) else self.bounds.spec["range"]

    def serialize_value(self, value: Any) -> object:
        return value

    def _to_float(self, raw_value: object, number: Decimal) -> float:
        minimum, maximum = self.range
        if not minimum <= float(number) <= maximum:
            allowed_range = f"{self.serialize_value(minimum)} to {self.serialize_value(maximum)}"
            raise InputError(
                f"{format_raw_value(raw_value)} is out of range; allowed: {allowed_range}"
            )
        return float(number) + 0.0  # Turns -0.0 into 0.0, so that zero has one representation.

    def _to_integer(self, raw_value: object, number: Decimal) -> int:
        self._to_float(raw_value, number)
        if number != number.to_integral_value():
            raise InputError(f"{format_raw_value(raw_value)} is not a whole number")
        return int(number)


class Duration(_BoundedNumber):
    """In milliseconds."""

    def parse_value(self, raw_value: object) -> float:
        number, unit = _split_quantity(raw_value, '"35ms"')
        if not unit and number:
            raise _build_ambiguity_error(raw_value, (number, "ms"), (number, "s"))
        for pattern, microseconds in _MICROSECONDS_BY_UNIT_PATTERN.items():
            if re.fullmatch(pattern, unit.lower()):
                return self._to_float(raw_value, number * microseconds / 1000)
        raise _build_unit_error(raw_value, "us, ms, s, min")

    def serialize_value(self, value: float) -> str:
        if value and value % 1000 == 0:
            return f"{_format_decimal(value / 1000)}s"
        return f"{_format_decimal(value)}ms"


class Rate(_BoundedNumber):
    """In Mbit/s."""

    def parse_value(self, raw_value: object) -> float:
        number, unit = _split_quantity(raw_value, '"10Mbit"')
        if not unit:
            rate_units = ("kbit", "Mbit", "Gbit")
            raise _build_ambiguity_error(raw_value, *((number, unit) for unit in rate_units))
        si_prefix = unit[0].lower() if unit[0] in "kKmMgG" else ""
        base_unit = unit[len(si_prefix) :]
        if re.fullmatch(r"(?i:bits?(/s(ec)?|ps)?)|b(?i:ps|/s(ec)?)", base_unit):
            exponent = {"": -6, "k": -3, "m": 0, "g": 3}[si_prefix]
            return self._to_float(raw_value, number.scaleb(exponent))
        if re.fullmatch(r"(?i:(b|bytes?)?(ps|/s(ec)?)?)", base_unit):
            bit_unit = f"{si_prefix if si_prefix == 'k' else si_prefix.upper()}bit"
            raise _build_ambiguity_error(raw_value, (number, bit_unit), (number * 8, bit_unit))
        raise _build_unit_error(raw_value, "bit, kbit, Mbit, Gbit")

    def serialize_value(self, value: float) -> str:
        exponent, unit = (
            (3, "Gbit") if value >= 1000 else (0, "Mbit") if value >= 1 else (-3, "kbit")
        )
        return f"{_format_decimal(Decimal(str(value)).scaleb(-exponent))}{unit}"


class Size(_BoundedNumber):
    """In bytes."""

    def parse_value(self, raw_value: object) -> int:
        number, unit = _split_quantity(raw_value, '"50KiB"')
        if unit in _BYTES_BY_UNIT:
            return self._to_integer(raw_value, number * _BYTES_BY_UNIT[unit])
        if unit == "B" or unit.lower() in ("", "byte", "bytes"):
            return self._to_integer(raw_value, number)
        if match := re.fullmatch(r"([KMG])(I?)B?", unit.upper()):
            binary_unit, decimal_unit = f"{match[1]}iB", f"{match[1].replace('K', 'k')}B"
            if not match[2]:
                raise _build_ambiguity_error(
                    raw_value, (number, decimal_unit), (number, binary_unit)
                )
            return self._to_integer(raw_value, number * _BYTES_BY_UNIT[binary_unit])
        raise _build_unit_error(raw_value, "B, kB, KiB, MB, MiB, GB, GiB")

    def serialize_value(self, value: float) -> str | int:
        byte_count = int(value)
        exact_multiples = [
            (byte_count // unit_bytes, unit)
            for unit, unit_bytes in _BYTES_BY_UNIT.items()
            if byte_count and byte_count % unit_bytes == 0
        ]
        return "{}{}".format(*min(exact_multiples)) if exact_multiples else byte_count


class Percentage(_BoundedNumber):
    """In per cent."""

    def parse_value(self, raw_value: object) -> float:
        number, unit = _split_quantity(raw_value, '"1%"')
        if not unit and 0 < number <= 1:
            raise _build_ambiguity_error(raw_value, (number, "%"), (number * 100, "%"))
        if not unit and number > 1:
            raise InputError(
                f'{format_raw_value(raw_value)} has no unit: write "{_format_decimal(number)}%"'
            )
        if unit.lower() not in ("", "%", "percent", "pct"):
            raise _build_unit_error(raw_value, "%")
        return self._to_float(raw_value, number)

    def serialize_value(self, value: float) -> str:
        return f"{_format_decimal(value)}%"


@dataclass(frozen=True)
class _UnitlessNumber(_BoundedNumber):
    suffix_pattern: str = ""
    """Matches the noun that may follow the number, such as "packets"."""

    def _parse_number(self, raw_value: object) -> Decimal:
        number, suffix = _split_quantity(raw_value, _format_decimal(self.range[0]))
        if suffix and not re.fullmatch(self.suffix_pattern, suffix.lower()):
            raise InputError(
                f"{format_raw_value(raw_value)} is not allowed; expected a number with no unit"
            )
        return number


class Integer(_UnitlessNumber):
    def parse_value(self, raw_value: object) -> int:
        return self._to_integer(raw_value, self._parse_number(raw_value))

    def serialize_value(self, value: float) -> int:
        return int(value)


class Float(_UnitlessNumber):
    def parse_value(self, raw_value: object) -> float:
        return self._to_float(raw_value, self._parse_number(raw_value))


@dataclass(frozen=True)
class QueueSize:
    """(packets, milliseconds), of which exactly one is None."""

    packets: Integer
    time: Duration

    def parse_value(self, raw_value: object) -> tuple[int | None, float | None]:
        _, unit = _split_quantity(raw_value, '1000 or "100ms"')
        if not unit or re.fullmatch(self.packets.suffix_pattern, unit.lower()):
            return self.packets.parse_value(raw_value), None
        return None, self.time.parse_value(raw_value)

    def serialize_value(self, value: tuple[int | None, float | None]) -> object:
        return value[0] if value[1] is None else self.time.serialize_value(value[1])


@dataclass(frozen=True)
class Choice:
    """One of a fixed set of names."""

    source: CatalogParameter | tuple[str, ...]
    aliases: Mapping[str, str] | None = None

    @property
    def names(self) -> Sequence[str]:
        return self.source if isinstance(self.source, tuple) else self.source.spec["choices"]

    def parse_value(self, raw_value: object) -> str:
        return match_name(raw_value, self.names, self.aliases)

    def serialize_value(self, value: str) -> str:
        return value


@dataclass(frozen=True)
class Nullable:
    """A value of `inner_type`, or `null_keyword`, which parses as None."""

    inner_type: ValueType
    null_keyword: str

    def parse_value(self, raw_value: object) -> Any:
        if raw_value is None or str(raw_value).strip().lower() == self.null_keyword:
            return None
        return self.inner_type.parse_value(raw_value)

    def serialize_value(self, value: Any) -> object:
        return self.null_keyword if value is None else self.inner_type.serialize_value(value)


@dataclass(frozen=True)
class PercentileList:
    """One or more of `allowed_percentiles`, each written as 90 or "p90"."""

    allowed_percentiles: tuple[int, ...]

    def parse_value(self, raw_value: object) -> tuple[int, ...]:
        raw_items = split_commas(raw_value) if isinstance(raw_value, str) else as_list(raw_value)
        percentiles = set()
        for raw_item in raw_items:
            text = unicodedata.normalize("NFKC", str(raw_item)).strip().lower()
            match = re.fullmatch(r"p?(\d\d)(?:\.0)?\s*%?", text)
            if not match or int(match[1]) not in self.allowed_percentiles:
                allowed_text = ", ".join(map(str, self.allowed_percentiles))
                raise InputError(
                    f"{format_raw_value(raw_item)} is not allowed; expected any of {allowed_text}"
                )
            percentiles.add(int(match[1]))
        return tuple(sorted(percentiles))

    def serialize_value(self, value: tuple[int, ...]) -> list[int]:
        return list(value)


class Boolean:
    def parse_value(self, raw_value: object) -> bool:
        aliases = {"yes": "true", "on": "true", "no": "false", "off": "false"}
        return match_name(str(raw_value), ("true", "false"), aliases) == "true"

    def serialize_value(self, value: bool) -> bool:
        return value


class Text:
    """A string in Unicode normalization form C, so that equivalent strings compare equal."""

    def parse_value(self, raw_value: object) -> str:
        if not isinstance(raw_value, str):
            raise InputError(f"{format_raw_value(raw_value)} is not a string; put it in quotes")
        return unicodedata.normalize("NFC", raw_value)

    def serialize_value(self, value: str) -> str:
        return value
