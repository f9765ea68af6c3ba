"""samples.parquet: a directory of Parquet parts that stays consistent if its writer is killed.

Rows are appended unparsed to a journal, `_part-N.jsonl`, whose first line holds the cells and the
provenance. The journal is periodically flushed to `part-N.parquet` and then removed. If both files
exist, readers use the part. They ignore a journal's incomplete last line.
"""

import json
import re
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from ..config.sweep import CELL_COLUMNS, Cell
from ..errors import InputError, error_context
from .files import archive_file, write_atomically
from .provenance import (
    Provenance,
    find_experiment_difference,
    find_host_difference,
    find_pairing_difference,
)
from .sample_set import IndexArray, SampleSet
from .schema import SCHEMA, RowParser, build_cell_table, conform_table_to_schema

_PROVENANCE_KEY = b"pqlab"
_PART_NAME_PATTERN = re.compile(r"_?part-(\d+)\.(?:parquet|jsonl)")
# A flush of this many bytes takes about 10 ms of CPU time away from the measurement.
_MAX_JOURNAL_BYTES = 2**20
_MIN_FLUSH_INTERVAL_S = 1.0
_MAX_FLUSH_INTERVAL_S = 60.0
# Arrow's allocator returns buffers of this many rows to the kernel, but keeps smaller ones.
_MIN_BATCH_ROWS = 2**16


class SampleStore:
    """Any process may read. Only the holder of the results directory's lock may write."""

    def __init__(self, path: Path) -> None:
        self.path = path

    def _list_parts(self) -> list[Path]:
        """The files that pandas reads. Copies sort after the parts that pqlab named."""
        part_paths = self.path.glob("[!._]*.parquet")
        return sorted(
            part_paths,
            key=lambda part_path: (not _PART_NAME_PATTERN.fullmatch(part_path.name), part_path),
        )

    def _list_journals(self) -> dict[Path, Path]:
        """Each journal, by the path of the part that it is flushed to."""
        journal_paths = sorted(self.path.glob("_part-*.jsonl"))
        return {path.with_name(f"{path.stem[1:]}.parquet"): path for path in journal_paths}

    def has_samples(self) -> bool:
        for journal_path in self._list_journals().values():
            with suppress(FileNotFoundError):  # A running job has just flushed it.
                if _read_journal_header(journal_path):
                    return True
        return bool(self._list_parts())

    def read_provenance(self) -> Provenance | None:
        """The provenance that all files share; None in format 1.

        Its `samples` is the highest of any file, or None if a precision decided any count.
        """
        provenances: dict[Path, Provenance | None] = {}
        for journal_path in self._list_journals().values():
            with suppress(FileNotFoundError):
                if header := _read_journal_header(journal_path):
                    provenances[journal_path] = header.get("provenance")
        provenance_by_json: dict[bytes | None, tuple[Path, Provenance | None]] = {}
        for part_path in self._list_parts():
            with _convert_read_errors(part_path):
                provenance_json = (pq.read_metadata(part_path).metadata or {}).get(_PROVENANCE_KEY)
                if provenance_json not in provenance_by_json:
                    provenance_by_json[provenance_json] = (
                        part_path,
                        json.loads(provenance_json or "null"),
                    )
        provenances = dict(provenance_by_json.values()) | provenances
        if not any(provenances.values()):
            return None
        return _merge_provenances(provenances)

    def _read_tables(self, columns: Sequence[str]) -> Iterator[pa.Table]:
        # Journals are read first, so that a concurrent flush cannot hide their rows.
        unflushed_tables = {}
        for part_path, journal_path in self._list_journals().items():
            with suppress(FileNotFoundError):
                unflushed_tables[part_path] = _read_journal(journal_path).select(columns)
        for part_path in self._list_parts():
            unflushed_tables.pop(part_path, None)
            yield _read_part(part_path, columns)
        yield from unflushed_tables.values()

    def read_batches(self, columns: Sequence[str] = SCHEMA.names) -> Iterator[pa.Table]:
        """Yields every stored row, duplicates included, in at least one batch."""
        batch = empty_table = SCHEMA.empty_table().select(columns)
        for table in self._read_tables(columns):
            if len(batch) >= _MIN_BATCH_ROWS:
                yield batch.combine_chunks()
                batch = empty_table
            batch = pa.concat_tables([batch, table])
        yield batch.combine_chunks()

    def read_unique_batches(
        self, sample_set: SampleSet, columns: Sequence[str] = SCHEMA.names
    ) -> Iterator[pa.Table]:
        """Yields the first row of each sample that is not in `sample_set`, and adds it there."""
        for batch in self.read_batches(columns):
            with error_context(str(self.path)):
                is_added = sample_set.add_rows(batch)
            yield batch if is_added.all() else batch.filter(is_added)

    def read_sample_set(self, cells: Sequence[Cell]) -> SampleSet:
        sample_set = SampleSet(cells)
        for _ in self.read_unique_batches(sample_set, [*CELL_COLUMNS, "sample"]):
            pass
        return sample_set

    def compute_serial_s(self) -> float:
        """The sum of the durations of the `ok` rows. The store must hold no duplicates."""
        batches = self.read_batches(["status", "ttlb_ms"])
        durations_ms = (batch.filter(pc.field("status") == "ok")["ttlb_ms"] for batch in batches)
        return float(sum(pc.sum(column, min_count=0).as_py() for column in durations_ms)) / 1000

    def get_next_part_number(self) -> int:
        name_matches = map(
            _PART_NAME_PATTERN.fullmatch, (path.name for path in self.path.glob("*"))
        )
        return 1 + max((int(match[1]) for match in name_matches if match), default=0)

    def write_part(self, parquet: bytes, part_number: int | None = None) -> None:
        part_number = part_number or self.get_next_part_number()
        write_atomically(self.path / f"part-{part_number:06}.parquet", parquet)

    def flush_journals(self) -> None:
        for part_path, journal_path in self._list_journals().items():
            if not part_path.exists() and len(table := _read_journal(journal_path)):
                provenance = _read_journal_header(journal_path)["provenance"]
                write_atomically(part_path, encode_part(table, provenance))
            journal_path.unlink()

    def archive_superseded_rows(
        self, cells: Sequence[Cell], provenance: Provenance, index_limits: IndexArray | None
    ) -> None:
        """Removes duplicate rows, and rows at or above their cell's index limit, from the store.

        Each affected part moves to `superseded/` after its other rows are written to a new part.
        An interruption therefore leaves only duplicates. Call `flush_journals` first.
        """
        sample_set = SampleSet(cells)
        for part_path in self._list_parts():
            table = _read_part(part_path, SCHEMA.names)
            is_retained = sample_set.add_rows(table, index_limits)
            if not is_retained.all():
                if is_retained.any():
                    self.write_part(encode_part(table.filter(is_retained), provenance))
                archive_file(part_path, self.path.parent)


class JournalWriter:
    """Appends the rows of one plan to a store."""

    def __init__(
        self, store: SampleStore, cells: Sequence[Cell], worker_name: str, provenance: Provenance
    ) -> None:
        header = {
            "worker": worker_name,
            "provenance": provenance,
            "columns": CELL_COLUMNS,
            "cells": [(cell.variant, *cell.point) for cell in cells],
        }
        self._store = store
        self._provenance = provenance
        self._parser = RowParser(build_cell_table(cells), worker_name)
        self._header_line = json.dumps(header).encode() + b"\n"
        self._part_number = store.get_next_part_number()
        self._unflushed_rows = bytearray()
        self._start_time = self._last_flush_time = time.monotonic()
        store.path.mkdir(exist_ok=True)

    @property
    def _path(self) -> Path:
        return self._store.path / f"_part-{self._part_number:06}.jsonl"

    def append_rows(self, json_lines: bytes) -> None:
        with self._path.open("ab") as file:
            file.write(json_lines if self._unflushed_rows else self._header_line + json_lines)
        self._unflushed_rows += json_lines

    def flush_rows_if_due(self) -> bool:
        """Returns whether it flushed. The interval starts short, so pandas sees rows early."""
        now = time.monotonic()
        elapsed_s = now - self._start_time
        interval_s = min(max(_MIN_FLUSH_INTERVAL_S, elapsed_s / 3), _MAX_FLUSH_INTERVAL_S)
        is_full = len(self._unflushed_rows) >= _MAX_JOURNAL_BYTES
        if not self._unflushed_rows or not (is_full or now - self._last_flush_time >= interval_s):
            return False
        table = self._parser.parse_rows(bytes(self._unflushed_rows))
        self._store.write_part(encode_part(table, self._provenance), self._part_number)
        self._path.unlink()
        self._part_number += 1
        self._unflushed_rows.clear()
        self._last_flush_time = now
        return True


def encode_part(table: pa.Table, provenance: Provenance) -> bytes:
    output_stream = pa.BufferOutputStream()
    writer_options = {"compression": "zstd", "write_statistics": False, "store_schema": False}
    with pq.ParquetWriter(output_stream, SCHEMA, **writer_options) as writer:
        writer.write_table(table)
        writer.add_key_value_metadata({_PROVENANCE_KEY: json.dumps(provenance)})
    return bytes(output_stream.getvalue())


def _merge_provenances(provenances: dict[Path, Provenance | None]) -> Provenance:
    """Raises InputError unless all the files are from one experiment on one type of host."""
    reference_path, reference_provenance = next(
        (path, file_provenance) for path, file_provenance in provenances.items() if file_provenance
    )
    sample_counts = []
    for path, provenance in provenances.items():
        location_labels = f"in {reference_path.name}", f"in {path.name}"
        with _convert_read_errors(path):
            difference = (
                find_experiment_difference(
                    reference_provenance["experiment"], provenance["experiment"], location_labels
                )
                or find_host_difference(
                    reference_provenance["run"], provenance["run"], location_labels
                )
                or find_pairing_difference(
                    reference_provenance["run"], provenance["run"], location_labels
                )
                if provenance
                else f"{path.name} does not record what was measured"
            )
            sample_counts.append(provenance["run"]["samples"] if provenance else 0)
        if difference:
            raise InputError(
                f"{path.parent} mixes files from different runs: {difference};"
                " move the files that do not belong to this run elsewhere"
            )
    sample_count = None if None in sample_counts else max(sample_counts)
    return {**reference_provenance, "run": reference_provenance["run"] | {"samples": sample_count}}


def _read_part(part_path: Path, columns: Sequence[str]) -> pa.Table:
    with _convert_read_errors(part_path), pq.ParquetFile(part_path) as file:
        if file.schema_arrow.equals(SCHEMA):
            return file.read(columns=columns).replace_schema_metadata()
        return conform_table_to_schema(file.read()).select(columns)


def _read_journal_header(journal_path: Path) -> dict[str, Any]:
    """Empty if the writer was killed before it had written the first line."""
    with journal_path.open("rb") as file:
        line = file.readline()
    with _convert_read_errors(journal_path):
        return dict(json.loads(line)) if line.endswith(b"\n") and b"\0" not in line else {}


def _read_journal(journal_path: Path) -> pa.Table:
    # After a power failure, blocks that had not reached the disk may read as zeros.
    content = journal_path.read_bytes().partition(b"\0")[0]
    header_line, newline, json_lines = content[: content.rfind(b"\n") + 1].partition(b"\n")
    if not newline:
        return SCHEMA.empty_table()
    with _convert_read_errors(journal_path):
        header = json.loads(header_line)
        cell_table = pa.table(list(zip(*header["cells"], strict=True)), header["columns"])
        parser = RowParser(
            conform_table_to_schema(cell_table).select(CELL_COLUMNS), header["worker"]
        )
        return parser.parse_rows(json_lines)


@contextmanager
def _convert_read_errors(path: Path) -> Iterator[None]:
    try:
        yield
    except PermissionError:  # The file is intact, so the user must not be told to remove it.
        raise
    except (ValueError, LookupError, TypeError, OSError, pa.ArrowException) as error:
        raise InputError(
            f"cannot read {path} ({error}); remove it to measure its samples again"
        ) from None
