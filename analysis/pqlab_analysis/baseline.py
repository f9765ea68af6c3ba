"""Matches each cell to its baseline cell (see "The baseline" in docs/statistics.md)."""

from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property

from .cells import CellGrid, CoordinateKey, Coordinates, VariantKeysByName
from .errors import AnalysisError, error_context
from .schema import (
    DEFAULT_SOURCE_AXES,
    QUEUE_AXES,
    DimensionValue,
    are_values_equal,
    find_axis_columns,
    format_coordinates,
)
from .study import VariantOrigin


class ComparisonGrid(CellGrid):
    """A grid in which a cell's baseline differs from the cell only in the keys of `baseline`.

    Axes that inherit their value from one of those keys may differ too.
    """

    def __init__(
        self,
        rows: Iterable[Mapping[str, DimensionValue]],
        axes: Sequence[str],
        variants: VariantKeysByName,
        variant_origins: Mapping[str, VariantOrigin],
        baseline: Mapping[str, DimensionValue],
        is_partial: bool = False,
    ) -> None:
        super().__init__(rows, axes, variants, variant_origins, is_partial)
        with error_context("baseline"):
            self.baseline = self._resolve_baseline(
                baseline or {"variant": next(iter(self.variants))}
            )

    @cached_property
    def baseline_cells(self) -> list[int | None]:
        """For each cell, the index of its baseline, or None if the sweep lacks it."""
        baseline_variants = {name: self._find_baseline_variant(name) for name in self.variants}
        overrides = self._get_axis_overrides()

        def find_baseline(row: Coordinates) -> int | None:
            target_coordinates = {
                **row,
                **overrides,
                "variant": baseline_variants[str(row["variant"])],
            }
            if (cell := self.cell_index_by_key.get(tuple(target_coordinates.values()))) is not None:
                return cell
            inherited_values = {
                name: overrides[source]
                for name, source in DEFAULT_SOURCE_AXES.items()
                if source in overrides and name not in overrides and row.get(name) == row[source]
            }
            return self.cell_index_by_key.get(
                tuple((target_coordinates | inherited_values).values())
            )

        return [find_baseline(row) for row in self.rows]

    def is_baseline(self, cell: int) -> bool:
        return self.baseline_cells[cell] == cell

    def get_baselines(self, cells: Iterable[int]) -> list[int]:
        """The baseline of each of `cells` that has one."""
        return [
            baseline_cell
            for cell in cells
            if (baseline_cell := self.baseline_cells[cell]) is not None
        ]

    @cached_property
    def treatment_cells(self) -> list[int]:
        """The cells that have a baseline other than themselves."""
        return [
            cell
            for cell, baseline_cell in enumerate(self.baseline_cells)
            if baseline_cell not in (None, cell)
        ]

    @property
    def baseline_axes(self) -> list[str]:
        """The axes in which a cell may differ from its baseline."""
        return [name for name in self.baseline if name in self.varying_axes]

    @property
    def baseline_label(self) -> str:
        sorted_items = sorted(self.baseline.items(), key=lambda item: item[0] != "variant")
        return format_coordinates(dict(sorted_items))

    def _resolve_baseline(self, requested_values: Mapping[str, DimensionValue]) -> Coordinates:
        """Converts experiment keys to dimensions, and values to the grid's exact levels."""
        baseline: Coordinates = {}
        for name, value in requested_values.items():
            dimension = self.resolve_dimension(name)
            if dimension not in self.columns and dimension not in self.expanded_keys:
                raise AnalysisError(f"no variant has a list for {name}: name a variant instead")
            levels = self.get_levels(dimension, self.all_cells)
            matching_levels = (level for level in levels if are_values_equal(level, value))
            baseline[dimension] = next(matching_levels, value)
        self.select_cells([baseline])
        return baseline

    def _get_axis_overrides(self) -> Coordinates:
        """The axes that the baseline names, and those that its queue or preset implies."""
        overrides = {name: value for name, value in self.baseline.items() if name in self.axes}
        if overrides.keys() & QUEUE_AXES:
            overrides = {name: None for name in QUEUE_AXES if name in self.axes} | overrides
        if "network" in overrides:
            preset_row = next(
                (row for row in self.rows if row["network"] == overrides["network"]), {}
            )
            overrides = {name: preset_row.get(name) for name in self.preset_axes} | overrides
        return overrides

    def _find_baseline_variant(self, variant: str) -> str | None:
        """The variant with the baseline's name and keys, and `variant`'s other expanded keys."""
        table_name = self.baseline.get("variant", self.origins[variant].table_name)
        overrides = {key: value for key, value in self.baseline.items() if key not in self.columns}
        if not overrides and "variant" not in self.baseline:
            return variant
        if not overrides and table_name in self.variants:
            return str(table_name)
        expected_keys = {**self.variants[variant], **overrides}
        matching_variants = [
            name
            for name, origin in self.origins.items()
            if table_name in (name, origin.table_name)
            and all(
                are_values_equal(self.variants[name].get(key), expected_keys.get(key))
                for key in (*origin.labels, *overrides)
            )
        ]
        return matching_variants[0] if len(matching_variants) == 1 else None


def find_comparison_groups(
    cells: Sequence[Mapping[str, DimensionValue]],
    variants: VariantKeysByName,
    variant_origins: Mapping[str, VariantOrigin],
    baseline: Mapping[str, DimensionValue],
) -> list[int]:
    """A group number, from 0, for each of `cells`, which hold `variant` and the axis columns.

    Cells share a number if they are equal on every axis, or are connected through the baseline.
    """
    if not cells:
        return []
    axes = find_axis_columns(list(cells[0]))
    parent_by_key: dict[CoordinateKey, CoordinateKey] = {}

    def find_root(row: Mapping[str, DimensionValue]) -> CoordinateKey:
        key = tuple([row[name] for name in axes])
        while key in parent_by_key:
            key = parent_by_key[key]
        return key

    if baseline.keys() - {"variant"}:
        grid = ComparisonGrid(cells, axes, variants, variant_origins, baseline)
        treatment_cells = grid.treatment_cells
        for cell, baseline_cell in zip(
            treatment_cells, grid.get_baselines(treatment_cells), strict=True
        ):
            root, baseline_root = find_root(grid.rows[cell]), find_root(grid.rows[baseline_cell])
            if root != baseline_root:
                parent_by_key[root] = baseline_root
    group_numbers: dict[CoordinateKey, int] = {}
    return [group_numbers.setdefault(find_root(cell), len(group_numbers)) for cell in cells]
