"""Parses `[weights]`: the user's mix of networks, sizes and other conditions."""

from collections.abc import Mapping

lazy from pqlab_analysis import LevelWeight

from ..errors import InputError, error_context
from .parsing import format_raw_value, normalize_keys
from .sweep import AXES, Axis
from .units import Float

_WEIGHT_TYPE = Float((0, 1e15), "%")


def parse_weights(raw_table: object) -> dict[str, list[LevelWeight]]:
    """By sweep key, the values that have a positive weight, normalized to sum to 1."""
    weights = {}
    with error_context("weights"):
        for key, raw_weights in normalize_keys(raw_table, AXES).items():
            with error_context(key):
                weights[key] = _parse_axis_weights(AXES[key], raw_weights)
    return weights


def _parse_axis_weights(axis: Axis, raw_weights: object) -> list[LevelWeight]:
    if not isinstance(raw_weights, Mapping):
        raise InputError(
            f"{format_raw_value(raw_weights)} is not a table of values and their weights,"
            ' as in size = { "10KiB" = 3, "200KiB" = 1 }'
        )
    weight_by_value = {}
    for raw_value, raw_weight in raw_weights.items():
        if isinstance(raw_weight, Mapping):  # TOML splits an unquoted key at its dots.
            raise InputError(f"put quotes around the value that starts with {raw_value}.")
        value = axis.value_type.parse_value(raw_value)
        if value in weight_by_value:
            raise InputError(f"{format_raw_value(raw_value)} is given twice")
        with error_context(str(raw_value)):
            weight_by_value[value] = _WEIGHT_TYPE.parse_value(raw_weight)
    is_percentage = {
        "%" in str(raw_weight)
        for raw_weight, weight in zip(raw_weights.values(), weight_by_value.values(), strict=True)
        if weight
    }
    if not is_percentage:
        raise InputError("no value has a weight above 0")
    if len(is_percentage) > 1:
        raise InputError("some weights are percentages and some are not; use one form for all")
    total_weight = sum(weight_by_value.values())
    return [
        LevelWeight(axis.to_columns(value), weight / total_weight)
        for value, weight in weight_by_value.items()
        if weight
    ]
