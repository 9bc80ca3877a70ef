"""A large file, or a folder of Parquet files, as parts."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path

import pandas as pd

from unconfound.data.rows import Rows
from unconfound.findings import withheld
from unconfound.io import slices
from unconfound.io.assembly import Beside, Columns, has_samples_in_columns
from unconfound.io.readers import reader_for
from unconfound.io.table import ReadOptions, Slice, Table
from unconfound.streaming.runner import Part

Assemble = Callable[..., Rows]  # `assembly.for_fit` or `for_prediction`, lacking only the columns and the table


def parts_of_file(
    path: Path, reading: ReadOptions, columns: Columns, assemble: Assemble, usual_id: str | None
) -> list[Part] | None:
    """Measure the file, and divide it into parts. Each reads its own rows when it runs.

    To join other files to it takes a pass over its ids. None is for a file whose samples turn out to be its columns.
    """
    file_slices = slices.slices_of(path, reading, columns.roles(usual_id))
    n_rows = sum(each.n_rows for each in file_slices)
    if n_rows and (reader_for(path).is_tabular or reading.samples_in):
        with withheld():
            first_rows = next(table for each in file_slices for table in each.tables())
        if has_samples_in_columns(first_rows, path, reading, columns, usual_id):
            return None
    beside = None
    if columns.joined_files() and n_rows:
        chunks: Iterable[Table] = (table for each in file_slices for table in _quietly(each))
        if reader_for(path).is_bare:  # it has no ids to read
            chunks = [Table(pd.DataFrame(index=range(n_rows)))]
        beside = Beside.of(path, reading, columns, usual_id, chunks)
    parts = []
    start = 0
    for each in file_slices:
        own = beside and beside[start : start + each.n_rows]
        parts.append(Part(each.name, each.n_rows, partial(_read, partial(assemble, columns), each.tables, own), start))
        start += each.n_rows
    return parts


def _quietly(rows: Slice) -> list[Table]:
    with withheld():  # the next pass gives them, under the name of their part
        return list(rows.tables())


def _read(
    assemble: Assemble, tables: Callable[[], Iterator[Table]], beside: Beside | None, start: int
) -> Iterator[Rows]:
    done = 0
    for table in tables():
        own = beside and beside[done : done + len(table.frame)]
        yield assemble(table=replace(table, first_row=start + done), beside=own)
        done += len(table.frame)
