"""A large file, or a folder of Parquet files, as parts."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path

from unconfound.data.rows import Rows
from unconfound.errors import InputError
from unconfound.io import joining, slices
from unconfound.io.assembly import Columns
from unconfound.io.reading import read_table
from unconfound.io.table import ReadOptions, Table
from unconfound.streaming.runner import Part

Assemble = Callable[..., Rows]  # `assembly.for_fit` or `for_prediction`, lacking only the columns and the table


def parts_of_file(
    path: Path, reading: ReadOptions, columns: Columns, assemble: Assemble, usual_id: str | None
) -> list[Part]:
    """Measure the file, and divide it into parts. Each reads its own rows when it runs."""
    roles = columns.roles(usual_id)
    file_slices = slices.slices_of(path, reading, roles)
    metadata = None
    if columns.metadata is not None:
        metadata = read_table(columns.metadata, replace(reading, header=True), roles)
        metadata = joining.in_row_order(metadata)
        n_rows = sum(each.n_rows for each in file_slices)
        if len(metadata.frame) != n_rows:
            raise InputError(
                f"{columns.metadata} has {len(metadata.frame):,} rows and {path} has {n_rows:,}. They go by position."
            )
    parts = []
    start = 0
    for each in file_slices:
        own_metadata = None
        if metadata is not None:
            own_metadata = replace(metadata, frame=metadata.frame.iloc[start : start + each.n_rows])
        read = partial(_read, tables=each.tables, metadata=own_metadata, columns=columns, assemble=assemble)
        parts.append(Part(each.name, each.n_rows, read, start))
        start += each.n_rows
    return parts


def _read(
    first_row: int,
    *,
    tables: Callable[[], Iterator[Table]],
    metadata: Table | None,
    columns: Columns,
    assemble: Assemble,
) -> Iterator[Rows]:
    for table in tables():
        if metadata is not None and columns.metadata is not None:
            table = joining.with_metadata(table, metadata, columns.metadata, None)
        yield assemble(columns=replace(columns, metadata=None), table=replace(table, first_row=first_row))
        first_row += len(table.frame)
