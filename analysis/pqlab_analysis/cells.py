"""The cells of an experiment: their order, the axes that vary, and selection by value."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from functools import cache, cached_property
from typing import Any

from .errors import AnalysisError, format_suggestion
from .schema import (
    DEFAULT_SOURCE_AXES,
    PRESET_AXES,
    DimensionValue,
    are_values_equal,
    format_value,
    get_axis,
)
from .study import VariantOrigin

Coordinates = dict[str, DimensionValue]
CoordinateKey = tuple[DimensionValue, ...]
VariantKeysByName = Mapping[str, Mapping[str, Any]]


def select_evenly_spaced_items[Item](items: list[Item], max_count: int) -> list[Item]:
    """Up to `max_count` evenly spaced items: always the last, and the first if two or more."""
    if (selected_count := min(max_count, len(items))) <= 1:
        return items[-1:]
    return [
        items[round(index * (len(items) - 1) / (selected_count - 1))]
        for index in range(selected_count)
    ]


class CellGrid:
    """Cells in report order: by axes, then by variant. A cell is identified by its index.

    A dimension is `variant`, an axis or a variant key. Its levels are the values that it takes.
    """

    def __init__(
        self,
        rows: Iterable[Mapping[str, DimensionValue]],
        axes: Sequence[str],
        variants: VariantKeysByName,
        variant_origins: Mapping[str, VariantOrigin],
        is_partial: bool = False,
    ) -> None:
        """`rows` are distinct. If `is_partial`, a selection may name values that no cell has."""
        self.axes, self.columns, self.is_partial = list(axes), ["variant", *axes], is_partial
        unsorted_rows = [{name: row[name] for name in self.columns} for row in rows]

        variant_names = (str(row["variant"]) for row in unsorted_rows)
        self.variants: VariantKeysByName = {
            **variants,
            **{name: {} for name in variant_names if name not in variants},
        }
        self.origins = {
            name: variant_origins.get(name, VariantOrigin(name)) for name in self.variants
        }
        self.variant_keys = list(dict.fromkeys(key for keys in variants.values() for key in keys))
        self.expanded_keys = list(
            dict.fromkeys(key for origin in self.origins.values() for key in origin.labels)
        )

        self._variant_indices = {name: index for index, name in enumerate(self.variants)}
        self._min_rtt_by_network: dict[DimensionValue, DimensionValue] = {}
        for row in sorted(unsorted_rows, key=lambda row: row.get("rtt_ms") or 0):
            self._min_rtt_by_network.setdefault(row.get("network"), row.get("rtt_ms"))
        get_sort_key = cache(self.get_sort_key)
        self.rows: list[Coordinates] = sorted(
            unsorted_rows,
            key=lambda row: [get_sort_key(name, row[name]) for name in (*axes, "variant")],
        )
        self.cell_index_by_key = {tuple(row.values()): cell for cell, row in enumerate(self.rows)}
        self.all_cells = range(len(self.rows))

    def get_sort_key(self, dimension: str, value: DimensionValue) -> tuple[Any, ...]:
        """Sorts variants in declaration order, and network presets by round-trip time."""
        if dimension == "variant":
            return (self._variant_indices.get(str(value), 0),)
        if dimension == "network":
            return (self._min_rtt_by_network.get(value) or 0, str(value))
        return (value is not None, isinstance(value, str), value)

    def sort_cells_by_variant(self, cells: Iterable[int]) -> list[int]:
        return sorted(cells, key=lambda cell: self._variant_indices[self.get_variant(cell)])

    def get_variant(self, cell: int) -> str:
        return str(self.rows[cell]["variant"])

    def get_value(self, cell: int, dimension: str) -> DimensionValue:
        row = self.rows[cell]
        if dimension in row:
            return row[dimension]
        value: DimensionValue = self.variants[self.get_variant(cell)].get(dimension)
        return value

    def get_coordinates(self, cell: int, dimensions: Iterable[str]) -> Coordinates:
        return {dimension: self.get_value(cell, dimension) for dimension in dimensions}

    def get_levels(self, dimension: str, cells: Iterable[int]) -> list[DimensionValue]:
        values = {self.get_value(cell, dimension) for cell in cells}
        return sorted(values, key=lambda value: self.get_sort_key(dimension, value))

    def group_cells(
        self, cells: Iterable[int], dimensions: Sequence[str]
    ) -> dict[CoordinateKey, list[int]]:
        groups = defaultdict(list)
        for cell in cells:
            groups[tuple([self.get_value(cell, name) for name in dimensions])].append(cell)
        return dict(groups)

    def format_variant(self, variant: DimensionValue, omitted_keys: Sequence[str]) -> str:
        """The variant's name without the expanded keys in `omitted_keys`."""
        origin = self.origins[str(variant)]
        labels = [f"{key}={text}" for key, text in origin.labels.items() if key not in omitted_keys]
        if len(labels) == len(origin.labels):
            return str(variant)
        return f"{origin.table_name}[{','.join(labels)}]" if labels else origin.table_name

    def is_stochastic(self, cell: int) -> bool:
        """Whether the cell's link has loss or jitter."""
        return bool(self.rows[cell].get("loss_pct") or self.rows[cell].get("jitter_ms"))

    def find_varying_axes(
        self, cells: Sequence[int], excluded_axes: Sequence[str] = ()
    ) -> list[str]:
        """The axes that vary among `cells`, without those that another axis determines."""
        rows = [self.rows[cell] for cell in cells]
        varying_axes = [name for name in self._swept_axes if len({row[name] for row in rows}) > 1]
        dependent_axes = {
            name
            for name, source in DEFAULT_SOURCE_AXES.items()
            if name in varying_axes and all(row[name] == row.get(source) for row in rows)
        }
        if "network" in varying_axes and all(row["network"] is not None for row in rows):
            dependent_axes.update(self.preset_axes)
        if len({row.get("jitter_distribution") for row in rows if row.get("jitter_ms") != 0}) < 2:
            dependent_axes.add("jitter_distribution")
        return [
            name
            for name in varying_axes
            if name not in dependent_axes and name not in excluded_axes
        ]

    @cached_property
    def _swept_axes(self) -> list[str]:
        return [name for name in self.axes if len({row[name] for row in self.rows}) > 1]

    @cached_property
    def varying_axes(self) -> list[str]:
        return self.find_varying_axes(self.all_cells)

    @cached_property
    def preset_axes(self) -> list[str]:
        """The axes that differ between network presets and are constant within each."""
        cells = [cell for cell in self.all_cells if self.get_value(cell, "network") is not None]
        preset_cell_groups = self.group_cells(cells, ["network"]).values()
        return [
            name
            for name in self.axes
            if name in PRESET_AXES
            and all(
                len(self.get_levels(name, preset_cells)) == 1 for preset_cells in preset_cell_groups
            )
            and len(self.get_levels(name, cells)) > 1
        ]

    def resolve_dimension(self, name: str) -> str:
        """`name` is a column's name or an experiment file's key."""
        if name in self.columns or name in self.variant_keys:
            return name
        columns = [column for column in self.axes if get_axis(column).key == name]
        if not columns:
            keys = ["variant", *(get_axis(column).key for column in self.axes), *self.variant_keys]
            suggestion = format_suggestion(name, keys, max_choices=40)
            raise AnalysisError(f"{name!r} is not an axis: {suggestion}")
        return max(columns, key=lambda column: any(row[column] is not None for row in self.rows))

    def select_cells(
        self, selectors: Sequence[Mapping[str, DimensionValue | list[DimensionValue]]]
    ) -> list[int]:
        """The cells that match any selector; every cell if there is none."""
        selected_cells: set[int] = set()
        for selector in selectors or [{}]:
            cells = list(self.all_cells)
            for name, requested_value in selector.items():
                dimension = self.resolve_dimension(name)
                values = requested_value if isinstance(requested_value, list) else [requested_value]
                levels = self._resolve_levels(dimension, values)
                cells = [cell for cell in cells if self.get_value(cell, dimension) in levels]
            if not cells and not self.is_partial:
                raise AnalysisError(f"no cell has all of {dict(selector)}")
            selected_cells.update(cells)
        return sorted(selected_cells)

    def _resolve_levels(self, dimension: str, values: list[DimensionValue]) -> set[DimensionValue]:
        """The levels that equal `values`. A variant table's name matches all of its variants."""
        levels, resolved_levels = self.get_levels(dimension, self.all_cells), set()
        for value in values:
            matching_levels = [level for level in levels if are_values_equal(level, value)]
            if dimension == "variant":
                matching_levels += [
                    name for name in levels if self.origins[str(name)].table_name == value
                ]
            if not matching_levels and not self.is_partial:
                choices = (format_value(dimension, level) for level in levels)
                raise AnalysisError(
                    f"no cell has {get_axis(dimension).key} = {format_value(dimension, value)}:"
                    f" {format_suggestion(value, choices)}"
                )
            resolved_levels.update(matching_levels)
        return resolved_levels
