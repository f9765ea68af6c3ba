"""Parses the tables that select cells: `baseline`, `[[figure]]` and `[[published]]`.

Users write keys and units in them. The analysis package takes column names and numbers.
"""

from collections.abc import Mapping, Sequence
from typing import Any, Literal, get_args, get_origin

lazy from pydantic import BaseModel, ValidationError

lazy from pqlab_analysis.schema import METRICS

from ..errors import InputError, error_context
from .parsing import as_list, format_raw_value, match_name, normalize_keys, parse_assignments
from .sweep import AXES, AXIS_COLUMNS, parse_axis_values
from .units import Percentage
from .variants import VARIANT_KEYS, resolve_variant_reference

_SCALAR_KEYS = [name for name, key in VARIANT_KEYS.items() if not (key.is_file or key.is_command)]
SELECTABLE_KEYS = list(dict.fromkeys(["variant", *AXES, *_SCALAR_KEYS, *AXIS_COLUMNS]))


def parse_baseline(raw_value: object, variant_names: Sequence[str]) -> dict[str, Any]:
    """Parses a table, `key=value,key=value`, or a variant name."""
    with error_context("baseline"):
        if isinstance(raw_value, str):
            is_variant_name = raw_value in variant_names or "=" not in raw_value.partition("[")[0]
            raw_value = {"variant": raw_value} if is_variant_name else parse_assignments(raw_value)
        selection = _parse_selection(raw_value, variant_names)
        for column, values in selection.items():
            if len(values) > 1:
                raise InputError(f"{column} has {len(values)} values; expected one")
        return {column: values[0] for column, values in selection.items()}


def parse_specs[Spec: BaseModel](
    key: str, raw_value: object, spec_type: type[Spec], variant_names: Sequence[str]
) -> list[Spec]:
    """Parses each `[[key]]` table into a `spec_type`."""
    specs = []
    for table_number, raw_table in enumerate(as_list(raw_value), start=1):
        with error_context(f"{key} {table_number}"):
            specs.append(parse_spec(raw_table, spec_type, variant_names))
    return specs


def parse_spec[Spec: BaseModel](
    raw_table: object, spec_type: type[Spec], variant_names: Sequence[str]
) -> Spec:
    fields = normalize_keys(raw_table, spec_type.model_fields)
    for name, value in fields.items():
        with error_context(name):
            if name == "metric":
                fields[name] = parse_metric(value)
            elif choices := _get_literal_choices(spec_type.model_fields[name].annotation):
                fields[name] = match_name(value, choices)
            elif name == "relative_tolerance":
                fields[name] = Percentage((0, 100)).parse_value(value)
            elif name == "select" and value:
                fields[name] = [
                    _parse_selection(raw_selection, variant_names)
                    for raw_selection in as_list(value)
                ]
    try:
        return spec_type.model_validate(fields)
    except ValidationError as error:
        raise InputError(_format_validation_error(error.errors()[0])) from None


def parse_metric(raw_value: object) -> str:
    """A time may also be named by its column, as in means.csv."""
    return match_name(raw_value, METRICS, {metric.column: name for name, metric in METRICS.items()})


def _get_literal_choices(annotation: object) -> list[str]:
    """The strings of a Literal annotation, such as that of `kind`."""
    annotation = getattr(annotation, "__value__", annotation)  # Unwraps a `type` alias.
    choices = get_args(annotation) if get_origin(annotation) is Literal else ()
    return [choice for choice in choices if isinstance(choice, str)]


def _format_validation_error(error: Mapping[str, Any]) -> str:
    message = str(error["msg"]).removeprefix("Value error, ")
    if not error["loc"]:
        return message
    if error["type"] == "missing":
        return f"{error['loc'][0]} is missing"
    return f"{error['loc'][0]}: {format_raw_value(error['input'])} is not allowed. {message}"


def _parse_selection(raw_table: object, variant_names: Sequence[str]) -> dict[str, list[Any]]:
    selection: dict[str, list[Any]] = {}
    for key, raw_values in normalize_keys(raw_table, SELECTABLE_KEYS).items():
        if key in AXES:
            for value in parse_axis_values(AXES[key], raw_values):
                for column, column_value in AXES[key].to_columns(value).items():
                    selection.setdefault(column, []).append(column_value)
        else:
            with error_context(key):
                selection[key] = [
                    _parse_value(key, raw_value, variant_names) for raw_value in as_list(raw_values)
                ]
    return selection


def _parse_value(key: str, raw_value: object, variant_names: Sequence[str]) -> Any:
    if key == "variant":
        return resolve_variant_reference(raw_value, variant_names)
    if key in VARIANT_KEYS:
        return VARIANT_KEYS[key].value_type.parse_value(raw_value)
    try:
        return float(str(raw_value))
    except ValueError:
        raise InputError(
            f"{format_raw_value(raw_value)} is not a number; this column takes no unit"
        ) from None
