"""A Delta Lake table: the files that its log keeps, with the columns that it lists."""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import pyarrow as pa

from unconfound.errors import InputError
from unconfound.findings import notice
from unconfound.io import arrow, parquet
from unconfound.io.folders import DELTA_LOG, natural_key
from unconfound.io.table import ReadOptions, Roles, Slice, Table
from unconfound.system.extras import require


def is_table(path: Path) -> bool:
    return (path / DELTA_LOG).is_dir()


def files_in(path: Path) -> list[Path]:
    _, _, fragments = _snapshot(path)
    return [path / fragment.path for fragment in fragments]


def read(path: Path, reading: ReadOptions, roles: Roles) -> Table:
    schema, fragments = _announced_snapshot(path)
    with _explained(path):
        rows = pa.concat_tables([fragment.to_table(schema=schema) for fragment in fragments])
    return _as_table(rows)


def slices(path: Path, reading: ReadOptions, roles: Roles, values_per_slice: int) -> list[Slice]:
    """One for each file. They are settled now, so that a later commit cannot change the rows between passes."""
    schema, fragments = _announced_snapshot(path)
    found = []
    for fragment in fragments:
        file = path / fragment.path
        group_sizes, values_per_row = parquet.shape(file)
        batch_size = max(1, values_per_slice // values_per_row)
        found.append(Slice(str(file), sum(group_sizes), partial(_read_file, path, fragment, schema, batch_size)))
    return found


def size(path: Path, reading: ReadOptions) -> int:
    return parquet.size_of(files_in(path))


def _read_file(path: Path, fragment: Any, schema: pa.Schema, batch_size: int) -> Iterator[Table]:
    with _explained(path):
        for batch in fragment.to_batches(schema=schema, batch_size=batch_size, use_threads=False):
            if batch.num_rows:
                yield _as_table(batch)


def _as_table(rows: Any) -> Table:
    return replace(arrow.as_table(rows.replace_schema_metadata()), is_ordered=False)


def _announced_snapshot(path: Path) -> tuple[pa.Schema, list[Any]]:
    version, schema, fragments = _snapshot(path)
    if not any(sum(parquet.shape(path / fragment.path)[0]) for fragment in fragments):
        raise InputError(f"{path} holds no rows.")
    notice(f"{path} is a Delta table, and is read at version {version}.")
    return schema, fragments


def _snapshot(path: Path) -> tuple[int, pa.Schema, list[Any]]:
    """The newest version, its columns and its files."""
    from pyarrow.fs import LocalFileSystem, SubTreeFileSystem

    deltalake = require("deltalake", "delta", "Reading a Delta table")
    root = path.resolve()
    with _explained(path), TemporaryDirectory() as scratch:
        if has_percent := "%" in str(root):  # deltalake takes it for a URL's escape, however the path is spelled
            shutil.copytree(root / DELTA_LOG, Path(scratch, DELTA_LOG))
        table = deltalake.DeltaTable(scratch if has_percent else root)
        is_mapped = table.metadata().configuration.get("delta.columnMapping.mode", "none") != "none"
        if is_mapped or "deletionVectors" in (table.protocol().reader_features or ()):
            raise InputError(
                f"{path} is a Delta table with column mapping or deletion vectors, which are not read. "
                "Export it as Parquet."
            )
        dataset = table.to_pyarrow_dataset(filesystem=SubTreeFileSystem(root.as_posix(), LocalFileSystem()))
    fragments = sorted(dataset.get_fragments(), key=lambda fragment: natural_key(fragment.path))
    return table.version(), dataset.schema, fragments


@contextmanager
def _explained(path: Path) -> Iterator[None]:
    exceptions = require("deltalake.exceptions", "delta", "Reading a Delta table")
    try:
        yield
    except (exceptions.DeltaError, pa.ArrowException, OSError) as error:
        raise InputError(
            f"{path} cannot be read as a Delta table ({error}). Copy it again whole, or export it as Parquet."
        ) from error
