"""Expands a `[[published]]` table that names a CSV file into one table for each number.

The expanded tables are stored with the experiment, so a results directory needs no other file.
"""

import re
from collections.abc import Iterator, Sequence
from pathlib import Path
lazy import csv
lazy import io

lazy from pqlab_analysis import PublishedSpec
lazy from pqlab_analysis.schema import MEAN, METRICS, PERCENTILES

from ..errors import InputError, error_context
from .limits import check_limit
from .parsing import as_list, format_raw_value, match_name, normalize_keys
from .paths import expand_path, read_file
from .selection import SELECTABLE_KEYS, parse_metric, parse_spec
from .units import Float, Text

_MAX_FILE_BYTES = 2**20
_MAX_NUMBERS = 1000
_MAX_MAGNITUDE = 1e15
_COLUMN_ALIASES = {
    "median": "p50",
    **dict.fromkeys(["note", "comment", "comments", "remarks"], "notes"),
}

type Table = dict[str, object]


def expand_published_files(
    raw_tables: object, base_directory: Path, variant_names: Sequence[str]
) -> list[Table]:
    tables: list[Table] = []
    for table_number, raw_table in enumerate(as_list(raw_tables), start=1):
        with error_context(f"published {table_number}"):
            table = normalize_keys(raw_table, [*PublishedSpec.model_fields, "file"])
            if "file" not in table:
                parse_spec(table, PublishedSpec, variant_names)
                tables.append(table)
                continue
            if "value" in table:
                raise InputError("value and file are both given; remove one")
            with error_context("file"):
                path = base_directory / expand_path(Text().parse_value(table.pop("file")))
            content = read_file(path, _MAX_FILE_BYTES)
            with error_context(str(path)):
                tables += _parse_file(content, {"source": path.name} | table, variant_names)
    return tables


def _parse_file(content: bytes, defaults: Table, variant_names: Sequence[str]) -> list[Table]:
    tables: list[Table] = []
    for line_number, fields in _read_rows(content):
        with error_context(f"line {line_number}"):
            for table in _build_row_tables(fields, defaults):
                parse_spec(table, PublishedSpec, variant_names)
                tables.append(table)
        check_limit(len(tables), _MAX_NUMBERS, "published numbers")
    if not tables:
        raise InputError("the file has no published number")
    return tables


def _get_statistic_columns() -> dict[str, int | str]:
    return {f"p{percentile}": percentile for percentile in PERCENTILES} | {MEAN: MEAN}


def _read_rows(content: bytes) -> Iterator[tuple[int, dict[str, str]]]:
    """Each row's line number, and its fields that are not blank, by their canonical column name."""
    try:
        text = content.decode("utf-8-sig")
    except UnicodeDecodeError:
        raise InputError("the file is not UTF-8; save it as CSV in UTF-8") from None
    # No column name contains a delimiter, so the first one in the file is the header's.
    delimiter = match[0] if (match := re.search(r"[,;\t]", text)) else ","
    reader = csv.reader(
        io.StringIO(text, newline=""), delimiter=delimiter, skipinitialspace=True, strict=True
    )
    try:
        rows = [(reader.line_num, [field.strip() for field in row]) for row in reader]
    except csv.Error as error:
        raise InputError(f"line {reader.line_num} is not valid CSV: {error}") from None
    columns: list[str] = []
    for line_number, row in rows:
        if not any(row):
            continue
        with error_context(f"line {line_number}"):
            if not columns:
                columns = _parse_header(row)
                continue
            if any(row[len(columns) :]) or any(columns[len(row) :]):
                raise InputError(f"{len(row)} fields, but the header has {len(columns)}")
            fields = {name: field for name, field in zip(columns, row, strict=False) if field}
            if "" in fields:
                raise InputError(f"{format_raw_value(fields[''])} is in a column without a name")
            for field in fields.values():
                # Spreadsheets write semicolons where a dot separates thousands.
                if delimiter == ";" and re.match(r"[1-9]\d{0,2}\.\d{3}(?!\d)", field):
                    raise InputError(
                        f"{format_raw_value(field)} is ambiguous in a file with semicolons:"
                        " remove the dot, or add a fourth decimal"
                    )
        yield line_number, fields


def _parse_header(row: list[str]) -> list[str]:
    value_columns = ["value", *_get_statistic_columns()]
    spec_keys = [key for key in PublishedSpec.model_fields if key not in ("select", "value")]
    names = [*value_columns, *spec_keys, *SELECTABLE_KEYS, "notes"]
    with error_context("the header"):
        columns = [field and match_name(field, names, _COLUMN_ALIASES) for field in row]
        for name in filter(None, columns):
            if columns.count(name) > 1:
                raise InputError(f"{name} is given twice")
        if not set(value_columns) & set(columns):
            raise InputError(f"no column holds numbers; expected one of {', '.join(value_columns)}")
    return columns


def _build_row_tables(fields: dict[str, str], defaults: Table) -> Iterator[Table]:
    """A row's fields override `defaults`, which are the keys of the table that names the file."""
    selection = {key: fields.pop(key) for key in SELECTABLE_KEYS if key in fields}
    raw_values = {
        name: fields.pop(name) for name in ("value", *_get_statistic_columns()) if name in fields
    }
    fields.pop("notes", None)
    table = defaults | fields
    table["select"] = [
        normalize_keys(selector, SELECTABLE_KEYS) | selection
        for selector in as_list(defaults.get("select", {}))
    ]
    statistics = _get_statistic_columns()
    if "percentile" in fields:
        aliases = {str(statistic): name for name, statistic in statistics.items()}
        with error_context("percentile"):
            name = match_name(fields["percentile"], statistics, aliases | {"median": "p50"})
        table["percentile"] = statistics[name]
    with error_context("metric"):
        unit_pattern = METRICS[parse_metric(table.get("metric", "ttlb"))].unit
    unit_pattern = {"increase": "%", "rate": "/s"}.get(str(table.get("show")).lower(), unit_pattern)
    unit_pattern = "x|×" if "over" in table else unit_pattern
    number_type = Float((-_MAX_MAGNITUDE, _MAX_MAGNITUDE), unit_pattern)
    for name, raw_value in raw_values.items():
        with error_context(name):
            bounds = re.split(r"\s+to\s+", raw_value.replace("−", "-"))
            if not all(re.fullmatch(r"[+-]?[\d.][\d.,eE+-]*\D*", bound) for bound in bounds):
                raise InputError(
                    f"{format_raw_value(raw_value)} is not a number such as 1069.5;"
                    " leave a missing one blank"
                )
            value = [number_type.parse_value(bound) for bound in bounds]
        yield (
            table | {"value": value} | ({} if name == "value" else {"percentile": statistics[name]})
        )
