"""Converts stored rows to a DataFrame, with a peak memory use close to the DataFrame's size."""

from collections.abc import Iterable, Sequence

import pandas as pd
import pyarrow as pa

from .schema import SCHEMA

_DICTIONARY_SCHEMA = pa.schema(
    field.with_type(pa.dictionary(pa.int32(), field.type)) if field.type == pa.string() else field
    for field in SCHEMA
)


def build_categorical_frame(
    batches: Iterable[pa.Table], column_names: Sequence[str] = SCHEMA.names
) -> pd.DataFrame:
    """String columns are categorical, with their categories in lexical order."""
    schema = pa.schema(map(_DICTIONARY_SCHEMA.field, column_names))
    column_arrays = pa.concat_tables(batch.cast(schema) for batch in batches).columns
    columns = {}
    for name in column_names:
        column = column_arrays.pop(0).to_pandas()
        if column.dtype == "category":
            column = column.cat.reorder_categories(column.cat.categories.sort_values())
        columns[name] = column
        pa.default_memory_pool().release_unused()
    return pd.DataFrame(columns, copy=False)


def decode_categories(frame: pd.DataFrame) -> pd.DataFrame:
    """A copy-on-write copy with the string columns that `pandas.read_parquet` gives."""
    return frame.astype(dict.fromkeys(frame.select_dtypes("category").columns, "str"))
