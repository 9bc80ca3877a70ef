"""Rows in Arrow's form as a Table."""

import json
from typing import Any

import pandas as pd
import pyarrow as pa

from unconfound.io.table import Table


def as_table(rows: Any, index: pd.RangeIndex | None = None) -> Table:
    """An index that pandas saved describes the rows. One that it saved as a range is not in them: pass it."""
    # Whole numbers with gaps would otherwise become floats, and long ids would lose digits.
    nested = {field.name for field in rows.schema if pa.types.is_nested(field.type)}
    frame = _flattened(rows, nested).to_pandas(integer_object_nulls=True)
    frame.columns = [str(name) for name in frame.columns]
    for name in frame.select_dtypes(object):
        if pd.api.types.infer_dtype(frame[name]) == "bytes":
            frame[name] = _as_text(frame[name])
    if index is not None:
        frame.index = index
    elif not index_columns(rows.schema):
        return Table(frame, nested=nested)
    names = [str(name or f"Unnamed: {position}") for position, name in enumerate(frame.index.names)]
    frame = frame.rename_axis(names).reset_index([name for name in names if name not in frame])
    return Table(frame, row_names=names[0] if len(names) == 1 else None, annotations=names, nested=nested)


def index_columns(schema: pa.Schema) -> list[str]:
    return [each for each in _saved_index(schema) if isinstance(each, str) and each in schema.names]


def saved_range(schema: pa.Schema, n_rows: int) -> pd.RangeIndex | None:
    """None also if it is of other rows, as when a frame was dealt out to several files."""
    for each in _saved_index(schema):
        if isinstance(each, dict):
            index = pd.RangeIndex(each["start"], each["stop"], each["step"], name=each["name"])
            return index if len(index) == n_rows else None
    return None


def _as_text(column: pd.Series) -> pd.Series:
    """Decode bytes. Those that are no text, such as raw keys, are spelled in hexadecimal."""

    def text(cell: bytes) -> str:
        decoded = cell.decode(errors="replace")
        return cell.hex() if "\ufffd" in decoded else decoded

    return column.map(text, na_action="ignore")


def _saved_index(schema: pa.Schema) -> list[Any]:
    return (schema.pandas_metadata or {}).get("index_columns", [])


def _flattened(rows: Any, nested: set[str]) -> pa.Table:
    """With a column NAME.FIELD for each field of a struct."""
    table = pa.Table.from_batches([rows]) if isinstance(rows, pa.RecordBatch) else rows
    record = table.schema.pandas_metadata
    while any(pa.types.is_struct(field.type) for field in table.schema):
        table = table.flatten()
    if record is None:
        return table
    # pandas cannot parse its own name for a nested Arrow type.
    record["columns"] = [each for each in record["columns"] if each.get("field_name") not in nested]
    record["index_columns"] = index_columns(table.schema)
    return table.replace_schema_metadata({"pandas": json.dumps(record)})
