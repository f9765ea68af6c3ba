"""Splits the cells into options, which a user selects, and conditions, which a user is given.

An option is a variant with its values of the remedy axes. A condition is a combination of values
of the other axes. Neither needs samples, so `[weights]` can be validated before a run.
"""

from collections import Counter
from functools import cached_property
from itertools import product
from math import prod

from .baseline import ComparisonGrid
from .cells import CoordinateKey
from .errors import AnalysisError, error_context
from .schema import format_coordinates
from .study import Weights

_REMEDY_AXES = ("initcwnd", "client_initcwnd", "congestion_control")
"""The settings of an endpoint, as opposed to the properties of a path or a workload."""


class OptionGrid:
    def __init__(self, grid: ComparisonGrid, weights: Weights) -> None:
        self.grid, self.weights = grid, weights
        self._weighted_axes = {
            name for levels in weights.values() for name in levels[0].coordinates
        }
        self.remedy_axes = [
            name
            for name in grid.varying_axes
            if name in grid.baseline or (name in _REMEDY_AXES and name not in self._weighted_axes)
        ]
        self.condition_axes = [name for name in grid.varying_axes if name not in self.remedy_axes]

    @cached_property
    def cells_by_label(self) -> dict[str, list[int]]:
        """The cells of each option that have a baseline, in the order of variants and remedies."""
        grid, dimensions = self.grid, ["variant", *self.remedy_axes]
        groups = grid.group_cells(grid.treatment_cells, dimensions)
        keys = sorted(
            groups, key=lambda key: list(map(grid.get_sort_key, dimensions, key, strict=True))
        )
        return {
            format_coordinates(dict(zip(dimensions, key, strict=True))): groups[key] for key in keys
        }

    def get_condition(self, cell: int) -> CoordinateKey:
        return tuple([self.grid.rows[cell][name] for name in self.condition_axes])

    def find_unweighted_axes(self) -> list[str]:
        """The axes that vary among the cells that have a weight, and are weighted equally."""
        fractions = self.compute_condition_fractions()
        cells = [cell for cell in self.grid.all_cells if self.get_condition(cell) in fractions]
        return self.grid.find_varying_axes(cells, [*self.remedy_axes, *self._weighted_axes])

    def compute_condition_fractions(self) -> dict[CoordinateKey, float]:
        """The weight of each condition in the mix. Raises AnalysisError if it is not all measured.

        The keys are independent, so their fractions multiply. Conditions that differ only in axes
        without weights share their fraction equally.
        """
        grid = self.grid
        with error_context("weights"):
            if not grid.treatment_cells:
                raise AnalysisError("no cell has a baseline, so there is nothing to rank")
            level_indices_by_key = [self._index_levels(key) for key in self.weights]
            combinations = {
                self.get_condition(cell): tuple(indices[cell] for indices in level_indices_by_key)
                for cell in grid.treatment_cells
                if all(cell in indices for indices in level_indices_by_key)
            }
            condition_counts, fractions = Counter(combinations.values()), {}
            # The loop ends at the first missing combination, so the cell count bounds it.
            for indexed_levels in product(*map(enumerate, self.weights.values())):
                combination, levels = zip(*indexed_levels, strict=True)
                if combination not in condition_counts:
                    label = format_coordinates({**level.coordinates for level in levels})
                    raise AnalysisError(f"the mix includes {label}, but no compared cell has that")
                fractions[combination] = prod(level.fraction for level in levels)
        return {
            condition: fractions[combination] / condition_counts[combination]
            for condition, combination in combinations.items()
        }

    def _index_levels(self, key: str) -> dict[int, int]:
        """For each cell that has a weighted value of `key`, the index of that value."""
        levels = self.weights[key]
        if levels[0].coordinates.keys() & self.grid.baseline:
            raise AnalysisError(f"{key} cannot be weighted, since the baseline names it")
        return {
            cell: index
            for index, level in enumerate(levels)
            for cell in self.grid.select_cells([level.coordinates])
        }
