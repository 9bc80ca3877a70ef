"""A Parquet file, or a folder of them, whole or a few row groups at a time."""

from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import pandas as pd
import pyarrow as pa

from unconfound.data.dataset import stacked_tables
from unconfound.errors import DataWarning, InputError, listing
from unconfound.findings import Finding, report
from unconfound.io import arrow, folders, stores
from unconfound.io.table import BYTES_PER_VALUE, FILE, ReadOptions, Roles, Slice, Table

ENDINGS = (".parquet", ".pq")
_SIGNATURE = b"PAR1"
_BUFFER_BYTES = 2**20  # pyarrow's own pre-buffering quadruples the peak memory


@dataclass(frozen=True)
class _File:
    """One file, with what is known of its rows but not stored in them."""

    path: Path
    index: pd.RangeIndex | None
    partitions: dict[str, str | None]
    name: str | None  # for the column `file`, if a flag asks for that

    def table(self, rows: Any, first_row: int = 0) -> Table:
        index = None if self.index is None else self.index[first_row : first_row + rows.num_rows]
        table = arrow.as_table(rows, index)
        added = {name: value for name, value in self.partitions.items() if name not in table.frame}
        table = replace(table, frame=table.frame.assign(**added))
        if self.name is None or FILE in table.frame:
            return table
        return replace(table, frame=table.frame.assign(**{FILE: self.name}), annotations=[*table.annotations, FILE])


def recognises(path: Path) -> bool:
    if path.is_dir():
        return any(map(_is_parquet, folders.walk(path)))
    return _has_signature(path)


def files_in(path: Path) -> list[Path]:
    """The file itself, or those of a folder in natural order."""
    if not path.is_dir():
        return [path]
    return list(filter(_is_parquet, folders.walk(path)))


def read(path: Path, reading: ReadOptions, roles: Roles) -> Table:
    tables: list[Table] = []
    for file in _filled_files(path, roles):
        with _opened(file.path) as parquet:
            table = file.table(parquet.read())
        if tables and (unshared := set(table.frame) ^ set(tables[0].frame)):
            raise InputError(
                f"The columns of {file.path} differ from those of the files before it, in "
                f"{listing(sorted(unshared))}. Make them alike."
            )
        tables.append(table)
    if not tables or tables[0].frame.empty:
        raise InputError(f"{path} holds no rows.")
    if len(tables) == 1:
        return tables[0]
    return replace(tables[0], frame=stacked_tables([table.frame for table in tables], ignore_index=True))


def slices(path: Path, reading: ReadOptions, roles: Roles, values_per_slice: int) -> list[Slice]:
    return [each for file in _filled_files(path, roles) for each in _slices_of_file(file, values_per_slice)]


def size(path: Path, reading: ReadOptions) -> int:
    return size_of(files_in(path))


def size_of(files: list[Path]) -> int:
    n_values = 0
    for file in files:
        group_sizes, values_per_row = shape(file)
        n_values += sum(group_sizes) * values_per_row
    return BYTES_PER_VALUE * n_values


def shape(file: Path) -> tuple[list[int], int]:
    """The rows in each row group, and the values in a row, of which a column of lists has many."""
    with _opened(file) as parquet:
        groups = [parquet.metadata.row_group(number) for number in range(parquet.num_row_groups)]
    group_sizes = [group.num_rows for group in groups]
    first = next((group for group in groups if group.num_rows), None)
    if first is None:
        return group_sizes, 1
    n_values = sum(first.column(number).num_values for number in range(first.num_columns))
    return group_sizes, max(n_values // first.num_rows, 1)


def _is_parquet(file: Path) -> bool:
    return file.suffix.lower() in ENDINGS or _has_signature(file)


def _has_signature(file: Path) -> bool:
    """Hive, Trino and Athena give their files no ending. A text may start with these letters, but not with the next."""
    if not file.is_file():  # a pipe cannot be read twice
        return False
    with stores.failing_to(f"read {file}"), file.open("rb") as opened:
        start = opened.read(len(_SIGNATURE) + 1)
    return start == _SIGNATURE + b"\x15"  # how Thrift starts a page's header or the footer


def _filled_files(path: Path, roles: Roles) -> list[_File]:
    """Those with rows. Ranges name the rows of all or of none, since the first of several runs from 0 as any does."""
    paths = files_in(path)
    if path.is_dir():
        folders.require_no_log(path, paths)
        _tell_of_other_files(path, set(paths))
    ranges = {}
    has_ids = False
    for file in paths:
        with _opened(file) as parquet:
            schema = parquet.schema_arrow
            n_rows = parquet.metadata.num_rows
        if n_rows:
            ranges[file] = arrow.saved_range(schema, n_rows)
            has_ids = has_ids or _names_rows(ranges[file]) or bool(arrow.index_columns(schema))
    is_file_wanted = path.is_dir() and FILE in roles.named
    names = folders.short_names(paths) if is_file_wanted else {}
    return [
        _File(file, index if has_ids else None, folders.hive_partitions(file, path), names.get(file))
        for file, index in ranges.items()
    ]


def _names_rows(index: pd.RangeIndex | None) -> bool:
    return index is not None and (index.name is not None or (index.start, index.step) != (0, 1))


def _tell_of_other_files(folder: Path, read: set[Path]) -> None:
    others = [file for file in folders.walk(folder) if file not in read and file.is_file() and file.stat().st_size]
    if not others:
        return
    may_be_parts = any(folders.hive_partitions(file, folder) for file in others)
    names = [file.relative_to(folder) for file in others]
    message = f"Set aside {listing(names)} in {folder}, for not being Parquet."
    report(Finding(message, DataWarning if may_be_parts else None))


@contextmanager
def _opened(file: Path) -> Iterator[Any]:
    from pyarrow.parquet import ParquetFile  # slow to import

    is_local = isinstance(file, Path)
    with stores.failing_to(f"read {file}"):
        try:
            source = nullcontext(file) if is_local else file.open("rb")
            with source as opened, ParquetFile(opened, pre_buffer=False, buffer_size=_BUFFER_BYTES) as parquet:
                yield parquet
        except (pa.ArrowException, OSError) as error:
            if not is_local and not _is_damage(error):
                raise
            raise InputError(f"{file} cannot be read as Parquet ({error}). Write or copy it again.") from error


def _is_damage(error: Exception) -> bool:
    """pyarrow reports some as a bare OSError. A store's has a subclass or a number."""
    return isinstance(error, pa.ArrowException) or (type(error) is OSError and error.errno is None)


def _slices_of_file(file: _File, values_per_slice: int) -> Iterator[Slice]:
    """Row groups are gathered until they fill a slice. A larger group is one slice, read in several batches."""
    group_sizes, values_per_row = shape(file.path)
    n_groups = len(group_sizes)
    batch_size = max(1, values_per_slice // values_per_row)
    start = 0
    first_row = 0
    for end in range(1, n_groups + 1):
        n_rows = sum(group_sizes[start:end])
        is_remainder = end == n_groups and n_rows > 0
        if n_rows >= batch_size or is_remainder:
            groups = list(range(start, end))
            name = str(file.path) if len(groups) == n_groups else f"row groups {start} to {end - 1} of {file.path}"
            yield Slice(name, n_rows, partial(_read_row_groups, file, groups, first_row, batch_size))
            start = end
            first_row += n_rows


def _read_row_groups(file: _File, groups: list[int], first_row: int, batch_size: int) -> Iterator[Table]:
    with _opened(file.path) as parquet:
        for batch in parquet.iter_batches(batch_size, groups, use_threads=False):
            yield file.table(batch, first_row)
            first_row += batch.num_rows
