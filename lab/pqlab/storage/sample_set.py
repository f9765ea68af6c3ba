"""A set of (cell, sample index) pairs, which makes each stored sample count once."""

from collections.abc import Sequence

import numpy as np
import numpy.typing as npt
import pyarrow as pa

from ..config.limits import MAX_CONNECTIONS
from ..config.sweep import AXIS_COLUMNS, CELL_COLUMNS, Cell
from ..errors import InputError
from .schema import build_cell_table

type BooleanMask = npt.NDArray[np.bool_]
type IndexArray = npt.NDArray[np.int64]


class SampleSet:
    duplicate_count: int
    """The number of rows passed to `add_rows` whose sample was already in the set."""

    def __init__(self, cells: Sequence[Cell]) -> None:
        self._cell_table = build_cell_table(cells)
        # The cells' masks, concatenated. Each is as long as its cell's index limit.
        self._stored_mask: BooleanMask = np.zeros(0, dtype=np.bool_)
        self._offsets: IndexArray = np.zeros(len(cells) + 1, dtype=np.int64)
        self.duplicate_count = 0

    @property
    def index_limits(self) -> IndexArray:
        """For each cell, one more than the highest sample index that `add_rows` has seen."""
        return np.diff(self._offsets)

    @property
    def sample_count(self) -> int:
        return int(self._stored_mask.sum())

    def add_rows(self, table: pa.Table, index_limits: IndexArray | None = None) -> BooleanMask:
        """Adds the table's samples, and returns which of its rows were added.

        With `index_limits`, a row is added only if its index is below the limit of its cell.
        """
        cell_indices = self._find_cell_indices(table)
        sample_indices = table["sample"].fill_null(-1).to_numpy()
        self._extend_masks(cell_indices, sample_indices)
        positions = self._offsets[cell_indices] + sample_indices
        _, first_row_indices = np.unique(positions, return_index=True)
        is_added = np.zeros(len(table), dtype=np.bool_)
        is_added[first_row_indices] = True
        is_added &= ~self._stored_mask[positions]
        self.duplicate_count += len(table) - int(is_added.sum())
        if index_limits is not None:
            is_added &= sample_indices < index_limits[cell_indices]
        self._stored_mask[positions[is_added]] = True
        return is_added

    def _extend_masks(self, cell_indices: IndexArray, sample_indices: IndexArray) -> None:
        old_limits, new_limits = self.index_limits, self.index_limits
        np.maximum.at(new_limits, cell_indices, sample_indices.clip(max=MAX_CONNECTIONS) + 1)
        if sample_indices.min(initial=0) < 0 or new_limits.sum() > MAX_CONNECTIONS:
            raise InputError("the column `sample` has a null or out-of-range value")
        insert_positions = self._offsets[1:].repeat(new_limits - old_limits)
        self._stored_mask = np.insert(self._stored_mask, insert_positions, False)
        self._offsets[1:] = np.cumsum(new_limits)

    def get_prefix_lengths(self) -> IndexArray:
        """For each cell, the number of samples before its first missing index."""
        missing_positions = np.append(np.flatnonzero(~self._stored_mask), len(self._stored_mask))
        starts = self._offsets[:-1]
        first_missing_positions = missing_positions[missing_positions.searchsorted(starts)]
        prefix_lengths: IndexArray = np.minimum(first_missing_positions - starts, self.index_limits)
        return prefix_lengths

    def find_missing_ranges(self, cell_index: int, sample_count: int) -> list[tuple[int, int]]:
        """The half-open ranges of the indices below `sample_count` that the cell lacks."""
        start, end = self._offsets[cell_index : cell_index + 2]
        cell_mask = self._stored_mask[start:end][:sample_count]
        is_stored = np.ones(sample_count + 2, dtype=np.bool_)
        is_stored[1:-1] = False
        is_stored[1 : 1 + len(cell_mask)] = cell_mask
        range_boundaries = np.flatnonzero(is_stored[1:] != is_stored[:-1]).tolist()
        return list(zip(range_boundaries[::2], range_boundaries[1::2], strict=True))

    def _find_cell_indices(self, table: pa.Table) -> IndexArray:
        # Dictionary codes are assigned in order of first occurrence. The distinct cells come
        # first, so after the last column each code is a cell index, or higher for an unknown cell.
        cell_count = len(self._cell_table)
        combined_table = pa.concat_tables([self._cell_table, table.select(CELL_COLUMNS)])
        cell_codes = np.zeros(len(combined_table), dtype=np.int64)
        for column in combined_table.columns:
            encoded_column = column.combine_chunks().dictionary_encode(null_encoding="encode")
            if len(encoded_column.dictionary) > 1:
                pair_codes = pa.array(
                    cell_codes * len(encoded_column.dictionary) + encoded_column.indices.to_numpy()
                )
                cell_codes = pair_codes.dictionary_encode().indices.to_numpy().astype(np.int64)
        if cell_codes.max() >= cell_count:
            (row,) = combined_table.slice(cell_codes.argmax(), 1).to_pylist()
            cell = Cell(row["variant"], tuple(row[name] for name in AXIS_COLUMNS))
            cell_description = ", ".join(
                f"{key}={value}" for key, value in cell.non_default_columns.items()
            )
            raise InputError(
                f"it has samples of a cell that experiment.toml lacks ({cell_description})"
            )
        return cell_codes[cell_count:]
