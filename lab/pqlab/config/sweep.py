"""The sweep axes, and the expansion of `[sweep]` tables into cells.

Each axis is one entry of AXES, from which files, flags, the plan and the sample columns are
derived. Results that predate an axis are read with its default, so the default of a new axis must
match the behaviour without it.
"""

import itertools
import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any, Literal

from ..errors import InputError, error_context
from .catalog import CatalogParameter, get_catalog
from .limits import MAX_CELLS, check_limit
from .parsing import as_list, normalize_keys
from .presets import ALL_NETWORKS, NETWORK_ALIASES, NETWORK_PRESETS
from .units import (
    Boolean,
    Choice,
    Duration,
    Float,
    Integer,
    Nullable,
    Percentage,
    QueueSize,
    Rate,
    Size,
    ValueType,
)
from .variants import find_matching_variants

type ColumnType = Literal["float64", "int64", "string", "bool"]


@dataclass(frozen=True)
class Axis:
    key: str
    columns: Mapping[str, ColumnType]
    value_type: ValueType
    help: str
    fallback_column: str | None = None
    """The column that supplies the value when this axis is None."""
    plan_section: Literal["network", "cell"] | None = "network"
    """Where the plan holds the columns. None if the runner does not know the axis."""

    def to_columns(self, value: Any) -> dict[str, Any]:
        return dict(zip(self.columns, value if len(self.columns) > 1 else [value], strict=True))

    def resolve_columns(self, value: Any, preceding_columns: Mapping[str, Any]) -> dict[str, Any]:
        """`to_columns`, with `fallback_column` applied."""
        if self.fallback_column and value is None:
            value = preceding_columns[self.fallback_column]
        return self.to_columns(value)

    def format_columns(self, columns: Mapping[str, Any]) -> str:
        """This axis's value among `columns`, in the syntax of an experiment file."""
        values = tuple(columns[name] for name in self.columns)
        return str(self.value_type.serialize_value(values if len(values) > 1 else values[0]))

    @cached_property
    def raw_default(self) -> str:
        axis_specs = get_catalog()["axes"]
        return self.format_columns(
            {
                name: axis_specs[name]["default"] if self.plan_section else None
                for name in self.columns
            }
        )

    @cached_property
    def default(self) -> Any:
        return self.value_type.parse_value(self.raw_default)


_AxisParameter = partial(CatalogParameter, "axes")
_PACKETS_PATTERN = "packets?|pkts?|segments?"

# fmt: off
AXES = {axis.key: axis for axis in (
    Axis("network", {"network": "string"},
         Nullable(Choice(tuple(NETWORK_PRESETS), NETWORK_ALIASES), "none"),
         "A preset link, or all for every preset.", plan_section=None),
    Axis("rtt", {"rtt_ms": "float64"}, Duration(_AxisParameter("rtt_ms")),
         "Round-trip time, half in each direction."),
    Axis("bandwidth", {"bandwidth_mbit": "float64"}, Rate(_AxisParameter("bandwidth_mbit")),
         "Rate from server to client."),
    Axis("uplink", {"uplink_mbit": "float64"},
         Nullable(Rate(_AxisParameter("uplink_mbit")), "same"),
         "Rate from client to server.", fallback_column="bandwidth_mbit"),
    Axis("loss", {"loss_pct": "float64"}, Percentage(_AxisParameter("loss_pct")),
         "Loss in each direction, independently."),
    Axis("loss_unit", {"loss_unit": "string"}, Choice(_AxisParameter("loss_unit")),
         "What one loss drops: a single packet, or a sender's whole batch."),
    Axis("loss_burst", {"loss_burst": "float64"},
         Nullable(Float(_AxisParameter("loss_burst"), _PACKETS_PATTERN), "independent"),
         "Mean length of a loss burst, at the same mean loss."),
    Axis("jitter", {"jitter_ms": "float64"}, Duration(_AxisParameter("jitter_ms")),
         "Jitter of the round trip, half in each direction."),
    Axis("jitter_distribution", {"jitter_distribution": "string"},
         Choice(_AxisParameter("jitter_distribution")), "The distribution of the jitter."),
    Axis("queue", {"queue_packets": "int64", "queue_ms": "float64"},
         QueueSize(Integer(_AxisParameter("queue_packets"), _PACKETS_PATTERN),
                   Duration(_AxisParameter("queue_ms"))),
         "The bottleneck's buffer, in packets or as a time."),
    Axis("initcwnd", {"initcwnd": "int64"}, Integer(_AxisParameter("initcwnd"), _PACKETS_PATTERN),
         "The server's initial congestion window, in segments."),
    Axis("client_initcwnd", {"client_initcwnd": "int64"},
         Nullable(Integer(_AxisParameter("client_initcwnd"), _PACKETS_PATTERN), "same"),
         "The client's initial congestion window.", fallback_column="initcwnd"),
    Axis("mtu", {"mtu": "int64"}, Integer(_AxisParameter("mtu"), "b|bytes"),
         "The maximum size of an IP packet, in bytes."),
    Axis("congestion_control", {"congestion_control": "string"},
         Choice(_AxisParameter("congestion_control")), "The TCP congestion control algorithm."),
    Axis("offload", {"offload": "bool"}, Boolean(),
         "Whether the link delivers whole batches of segments, as with TSO and GRO."),
    Axis("size", {"size_bytes": "int64"}, Size(_AxisParameter("size_bytes")),
         "The size of the response body.", plan_section="cell"),
    Axis("request_size", {"request_bytes": "int64"}, Size(_AxisParameter("request_bytes")),
         "The size of the request body. With both sizes 0 there is no request.",
         plan_section="cell"),
)}
# fmt: on

AXIS_COLUMNS = {**axis.columns for axis in AXES.values()}
CELL_COLUMNS = ["variant", *AXIS_COLUMNS]


@dataclass(frozen=True)
class Cell:
    """One variant at one point of the sweep."""

    variant: str
    point: tuple[Any, ...]
    """A value for each of AXIS_COLUMNS."""

    @property
    def columns(self) -> dict[str, Any]:
        return dict(zip(CELL_COLUMNS, (self.variant, *self.point), strict=True))

    @cached_property
    def non_default_columns(self) -> dict[str, Any]:
        """Identifies the cell in a way that does not change when a release adds an axis."""
        columns = self.columns
        non_default_columns = {"variant": self.variant}
        for axis in AXES.values():
            axis_columns = {name: columns[name] for name in axis.columns}
            if axis_columns != axis.resolve_columns(axis.default, columns):
                non_default_columns |= axis_columns
        return non_default_columns


@dataclass(frozen=True)
class Sweep:
    """One table, with its network preset and every default applied."""

    variants: Sequence[str]
    values: Mapping[str, Sequence[Any]]

    @property
    def cell_count(self) -> int:
        return len(self.variants) * math.prod(map(len, self.values.values()))

    def generate_cells(self) -> Iterator[Cell]:
        for value_combination in itertools.product(*(self.values[key] for key in AXES)):
            point: dict[str, Any] = {}
            for axis, value in zip(AXES.values(), value_combination, strict=True):
                point |= axis.resolve_columns(value, point)
            yield from (Cell(variant, tuple(point.values())) for variant in self.variants)

    def to_table(self) -> dict[str, object]:
        table: dict[str, object] = {"variants": list(self.variants)}
        for key, values in self.values.items():
            raw_values = [AXES[key].value_type.serialize_value(value) for value in values]
            table[key] = raw_values if len(raw_values) > 1 else raw_values[0]
        return table


def parse_sweeps(raw_value: object, variant_names: Sequence[str]) -> list[Sweep]:
    """Parses `sweep`: one table or a list of tables."""
    with error_context("sweep"):
        raw_tables = as_list(raw_value)
    sweeps: list[Sweep] = []
    cell_count = 0
    for table_number, raw_table in enumerate(raw_tables, start=1):
        with error_context("sweep" if len(raw_tables) == 1 else f"sweep {table_number}"):
            table = normalize_keys(raw_table, [*AXES, "variants"])
            for sweep in _parse_table(table, variant_names):
                sweeps.append(sweep)
                cell_count += sweep.cell_count
                check_limit(cell_count, MAX_CELLS, "cells")
    if unused_names := set(variant_names).difference(*(sweep.variants for sweep in sweeps)):
        raise InputError(f"no sweep lists the variant {min(unused_names)}: list it or remove it")
    return sweeps


def _parse_table(table: Mapping[str, object], variant_names: Sequence[str]) -> Iterator[Sweep]:
    """Yields a sweep for each network preset of the table, since each has its own defaults."""
    selected_names = set(variant_names)
    if "variants" in table:
        with error_context("variants"):
            variant_references = as_list(table["variants"])
            selected_names = {
                *find_matching_variants(raw_reference, variant_names)
                for raw_reference in variant_references
            }
    with error_context("network"):
        raw_presets = as_list(table.get("network", "none"))
    named_presets = [preset for preset in raw_presets if str(preset).lower() != "all"]
    if len(named_presets) < len(raw_presets):
        named_presets += ALL_NETWORKS
    raw_defaults = {key: axis.raw_default for key, axis in AXES.items()}
    for preset in parse_axis_values(AXES["network"], named_presets):
        merged_table = {
            **raw_defaults,
            **NETWORK_PRESETS.get(preset, {}),
            **table,
            "network": preset,
        }
        yield Sweep(
            [name for name in variant_names if name in selected_names],
            {key: parse_axis_values(axis, merged_table[key]) for key, axis in AXES.items()},
        )


def parse_axis_values(axis: Axis, raw_value: object) -> list[Any]:
    """The distinct values, in their original order."""
    with error_context(axis.key):
        return list(dict.fromkeys(map(axis.value_type.parse_value, as_list(raw_value))))
