"""Any large file, read a slice of rows at a time, and how large a file is once it is read."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path

from unconfound.errors import InputError
from unconfound.io.readers import members, reader_for
from unconfound.io.reading import prepare_cells
from unconfound.io.table import ReadOptions, Roles, Slice, Table

CELLS_IN_A_SLICE = 2_500_000  # 20 MB as float64, so that a worker can hold several copies


def can_be_sliced(path: Path, reading: ReadOptions) -> bool:
    reader = reader_for(path)
    if reader.slices is None or not path.exists():
        return False
    # A compressed file cannot be entered in the middle, and an unknown ending may be anything.
    is_known = path.suffix.lower() in reader.endings or reader.recognises(path)
    return is_known and reader.can_slice(path, reading)


def size_in_memory(path: Path, reading: ReadOptions) -> int:
    """In bytes, roughly, from no more than a file's own record of its shape."""
    if not path.exists():
        return 0  # reading will say that it is missing
    if files := members(path):
        return sum(size_in_memory(file, reading) for file in files)
    return reader_for(path).size(path, reading)


def slices_of(path: Path, reading: ReadOptions, roles: Roles) -> list[Slice]:
    reader = reader_for(path)
    if reader.slices is None:
        raise InputError(f"{path} cannot be read in parts. Save it as Parquet.")
    slices = reader.slices(path, reading, roles, CELLS_IN_A_SLICE)
    if not reader.is_tabular:
        return slices
    return [replace(each, tables=partial(_prepared_tables, each, path, roles)) for each in slices]


def _prepared_tables(rows: Slice, path: Path, roles: Roles) -> Iterator[Table]:
    for table in rows.tables():
        yield prepare_cells(table, path, roles)
