"""A Zarr store, which holds either one array or an AnnData."""

from pathlib import Path

from unconfound.io import arrays, single_cell
from unconfound.io.table import ReadOptions, Roles, Slice, Table

ENDINGS = (".zarr",)


def is_store(path: Path) -> bool:
    return path.suffix.lower() in ENDINGS and path.is_dir()


def is_array(path: Path) -> bool:
    return not (path / "obs").exists()


def files_in(store: Path) -> list[Path]:
    return [file for file in store.rglob("*") if file.is_file()]


def read(path: Path, reading: ReadOptions, roles: Roles) -> Table:
    if is_array(path):
        return arrays.read_rows(path, slice(None))
    return single_cell.read(path, reading, roles)


def can_slice(path: Path, reading: ReadOptions) -> bool:
    return is_array(path) or single_cell.can_slice(path, reading)


def slices(path: Path, reading: ReadOptions, roles: Roles, values_per_slice: int) -> list[Slice]:
    if is_array(path):
        return arrays.slices(path, reading, roles, values_per_slice)
    return single_cell.slices(path, reading, roles, values_per_slice)


def size(path: Path, reading: ReadOptions) -> int:
    if is_array(path):
        return arrays.size(path, reading)
    return single_cell.size(path, reading)
