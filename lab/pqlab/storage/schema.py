"""The columns of samples.parquet, and the conversion of the runner's rows to them."""

from collections.abc import Sequence

import pyarrow as pa
import pyarrow.json

from ..config.sweep import AXES, AXIS_COLUMNS, Cell, ColumnType

ROW_COLUMNS: dict[str, ColumnType] = {
    "sample": "int64",
    "status": "string",
    "error": "string",
    "connect_ms": "float64",
    "handshake_ms": "float64",
    "server_handshake_ms": "float64",
    "ttfb_ms": "float64",
    "ttlb_ms": "float64",
    "timeout_s": "float64",
    "lag_ms": "float64",
    "residual_lag_ms": "float64",
    "attempts": "int64",
    "client_handshake_bytes": "int64",
    "server_handshake_bytes": "int64",
    "client_cpu_ms": "float64",
    "server_cpu_ms": "float64",
    "client_wire_bytes": "int64",
    "server_wire_bytes": "int64",
    "client_packets": "int64",
    "server_packets": "int64",
    "client_retransmits": "int64",
    "server_retransmits": "int64",
    "link_drops": "int64",
    "negotiated_group": "string",
    "negotiated_signature": "string",
    "negotiated_client_signature": "string",
    "negotiated_cipher": "string",
    "negotiated_compression": "string",
    "hello_retry": "bool",
    "resumed": "bool",
}
"""The fields of the runner's rows that are stored."""

SCHEMA = pa.schema({"variant": "string", **AXIS_COLUMNS, **ROW_COLUMNS, "worker": "string"})
_CELL_SCHEMA = pa.schema({"variant": "string", **AXIS_COLUMNS})
_ROW_PARSE_OPTIONS = pyarrow.json.ParseOptions(
    explicit_schema=pa.schema({"cell": "int64", **ROW_COLUMNS}), unexpected_field_behavior="ignore"
)


def build_cell_table(cells: Sequence[Cell]) -> pa.Table:
    return pa.Table.from_pylist([cell.columns for cell in cells], _CELL_SCHEMA)


def conform_table_to_schema(table: pa.Table) -> pa.Table:
    """Casts `table` to SCHEMA. A missing axis gets its default, and any other column is null."""
    columns = dict(zip(table.column_names, table.columns, strict=True))
    for axis in AXES.values():
        for name, default in axis.resolve_columns(axis.default, columns).items():
            if name not in columns:
                is_fallback = isinstance(default, pa.ChunkedArray)
                columns[name] = default if is_fallback else pa.repeat(default, len(table))
    null_column = pa.nulls(len(table))
    return pa.table([columns.get(name, null_column) for name in SCHEMA.names], SCHEMA.names).cast(
        SCHEMA
    )


class RowParser:
    """Parses the runner's rows, and joins each to its cell in `cell_table`."""

    def __init__(self, cell_table: pa.Table, worker_name: str) -> None:
        self._cell_table = cell_table
        self._worker_name = worker_name

    def parse_rows(self, json_lines: bytes) -> pa.Table:
        if not json_lines:
            return SCHEMA.empty_table()
        read_options = pyarrow.json.ReadOptions(use_threads=False)
        rows = pyarrow.json.read_json(pa.BufferReader(json_lines), read_options, _ROW_PARSE_OPTIONS)
        columns = [
            *self._cell_table.take(rows["cell"]).columns,
            *rows.select(list(ROW_COLUMNS)).columns,
            pa.repeat(self._worker_name, len(rows)),
        ]
        return pa.Table.from_arrays(columns, schema=SCHEMA)
