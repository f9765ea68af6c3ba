"""Writes CSV files in which a user's strings stay strings in a spreadsheet."""

import re
from pathlib import Path

import numpy as np
import pandas as pd

from .schema import AXES

# Strings that a spreadsheet would run as a formula, or convert to a date or a number.
_NEEDS_ESCAPE_PATTERN = re.compile(r"\s*[=+\-@]|[\t\r]|0\d+$|\d+(?:[-/:.,eE]\d+)+$")
_ROUNDED_SUFFIXES = ("_ms", "_pct", "_low", "_high", "_per_core_s")


def _escape_field(value: object) -> str:
    return (
        f"'{value}" if isinstance(value, str) and _NEEDS_ESCAPE_PATTERN.match(value) else str(value)
    )


def write_csv(table: pd.DataFrame, path: Path) -> None:
    table = table.copy(deep=False)
    for name, column in table.items():
        if name in AXES or not pd.api.types.is_numeric_dtype(column):
            # These columns have few distinct values, so each is formatted once. Null has code -1.
            codes, values = column.factorize()
            fields = np.array([*map(_escape_field, values), ""], object)
            table[name] = pd.Series(fields[codes], table.index, object)
        elif name in ("value", "added") or str(name).endswith(_ROUNDED_SUFFIXES):
            table[name] = column.round(6)
    table.to_csv(path, index=False)
