"""A Parquet file, or a folder of them, whole or a few row groups at a time."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any
from urllib.parse import unquote

import pandas as pd
import pyarrow as pa

from unconfound.data.dataset import stacked_tables
from unconfound.errors import InputError
from unconfound.io.table import BYTES_PER_VALUE, ReadOptions, Roles, Slice, Table

ENDINGS = (".parquet", ".pq")
_NULL_PARTITION = "__HIVE_DEFAULT_PARTITION__"
_BUFFER_BYTES = 2**20  # pyarrow's own pre-buffering quadruples the peak memory
_PADDED_DIGITS = 20  # enough for any 64-bit number in a file's name


def is_folder(path: Path) -> bool:
    return path.is_dir() and any(_data_files(path))


def files_in(path: Path) -> list[Path]:
    """The file itself, or those of a folder in natural order, so that part 10 follows part 9."""
    if not path.is_dir():
        return [path]
    return sorted(_data_files(path), key=_natural_key)


def read(path: Path, reading: ReadOptions, roles: Roles) -> Table:
    tables: list[Table] = []
    for file in files_in(path):
        with _opened(file) as parquet:
            if not parquet.metadata.num_rows:
                continue
            table = _as_table(parquet.read(), file, path)
        if tables and list(table.frame) != list(tables[0].frame):
            raise InputError(f"The columns of {file} differ from those of the files before it. Make them alike.")
        tables.append(table)
    if not tables or tables[0].frame.empty:
        raise InputError(f"{path} holds no rows.")
    first = tables[0]
    if len(tables) == 1:
        return first
    frame = stacked_tables([table.frame for table in tables], ignore_index=True)
    return Table(frame, row_names=first.row_names, annotations=first.annotations)


def slices(path: Path, reading: ReadOptions, roles: Roles, values_per_slice: int) -> list[Slice]:
    return [each for file in files_in(path) for each in _slices_of_file(file, path, values_per_slice)]


def size(path: Path, reading: ReadOptions) -> int:
    n_values = 0
    for file in files_in(path):
        group_sizes, values_per_row = _shape(file)
        n_values += sum(group_sizes) * values_per_row
    return BYTES_PER_VALUE * n_values


def _data_files(folder: Path) -> Iterator[Path]:
    """Hidden files, and a writer's own such as those in _temporary, are passed over."""
    for file in folder.rglob("*"):
        if file.suffix.lower() not in ENDINGS or not file.is_file():
            continue
        if not any(part.startswith((".", "_")) for part in file.relative_to(folder).parts):
            yield file


def _natural_key(file: Path) -> str:
    return re.sub(r"\d+", lambda digits: digits[0].zfill(_PADDED_DIGITS), file.as_posix())


@contextmanager
def _opened(file: Path) -> Iterator[Any]:
    from pyarrow.parquet import ParquetFile  # slow to import

    try:
        with ParquetFile(file, pre_buffer=False, buffer_size=_BUFFER_BYTES) as parquet:
            yield parquet
    except (pa.ArrowException, OSError) as error:
        raise InputError(f"{file} cannot be read as Parquet ({error}). Write or copy it again.") from error


def _shape(file: Path) -> tuple[list[int], int]:
    """The rows in each row group, and the values in a row, of which a column of lists has many."""
    with _opened(file) as parquet:
        groups = [parquet.metadata.row_group(number) for number in range(parquet.num_row_groups)]
    group_sizes = [group.num_rows for group in groups]
    first = next((group for group in groups if group.num_rows), None)
    if first is None:
        return group_sizes, 1
    n_values = sum(first.column(number).num_values for number in range(first.num_columns))
    return group_sizes, max(n_values // first.num_rows, 1)


def _slices_of_file(file: Path, root: Path, values_per_slice: int) -> Iterator[Slice]:
    """Row groups are gathered until they fill a slice. A larger group is one slice, read in several batches."""
    group_sizes, values_per_row = _shape(file)
    n_groups = len(group_sizes)
    batch_size = max(1, values_per_slice // values_per_row)
    start = 0
    for end in range(1, n_groups + 1):
        n_rows = sum(group_sizes[start:end])
        is_remainder = end == n_groups and n_rows > 0
        if n_rows >= batch_size or is_remainder:
            groups = list(range(start, end))
            name = str(file) if len(groups) == n_groups else f"row groups {start} to {end - 1} of {file}"
            yield Slice(name, n_rows, partial(_read_row_groups, file, root, groups, batch_size))
            start = end


def _read_row_groups(file: Path, root: Path, groups: list[int], batch_size: int) -> Iterator[Table]:
    with _opened(file) as parquet:
        for batch in parquet.iter_batches(batch_size, groups, use_threads=False):
            yield _as_table(batch, file, root)


def _as_table(rows: Any, file: Path, root: Path) -> Table:
    # Whole numbers with gaps would otherwise become floats, and long ids would lose digits.
    frame = rows.to_pandas(integer_object_nulls=True)
    frame.columns = [str(name) for name in frame.columns]
    for name, value in _hive_partitions(file, root):
        if name not in frame:
            frame[name] = value
    if isinstance(frame.index, pd.RangeIndex) and frame.index.name is None:
        return Table(frame)
    # An index that pandas saved describes the rows.
    names = [str(name or f"Unnamed: {level}") for level, name in enumerate(frame.index.names)]
    frame = frame.rename_axis(names).reset_index([name for name in names if name not in frame])
    return Table(frame, row_names=names[0] if len(names) == 1 else None, annotations=names)


def _hive_partitions(file: Path, root: Path) -> Iterator[tuple[str, str | None]]:
    """A folder called NAME=VALUE between the root and the file stands for a column."""
    for folder in file.relative_to(root).parent.parts:
        name, equals_sign, value = folder.partition("=")
        if equals_sign:
            yield unquote(name), None if value == _NULL_PARTITION else unquote(value)
