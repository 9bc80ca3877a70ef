""".h5ad, .h5mu and AnnData in Zarr. Only the elements that are asked for are read, and the file is never altered."""

import math
import shutil
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import cached_property, partial
from pathlib import Path
from typing import Any

from unconfound.data import annotated
from unconfound.errors import InputError
from unconfound.io.table import BYTES_PER_VALUE, ReadOptions, Roles, Slice, Table, row_ranges
from unconfound.system.extras import require
from unconfound.system.library_warnings import ignoring

ENDINGS = (".h5ad", ".h5mu")
_PURPOSE = "Reading single-cell files"


class _LazyGroup(Mapping):
    """A group of a file, whose entries are read when they are asked for."""

    def __init__(self, group: Any, rows: slice | None = None) -> None:
        self.group = {} if group is None else group
        self.rows = rows

    def __getitem__(self, name: str) -> Any:
        anndata_io = require("anndata.io", "anndata", _PURPOSE)
        entry = self.group[name]
        if self.rows is None:
            return anndata_io.read_elem(entry)
        if entry.attrs.get("encoding-type") == "dataframe":
            return anndata_io.read_elem(entry).iloc[self.rows]
        if _is_dense(entry):
            return entry[self.rows]
        return anndata_io.sparse_dataset(entry)[self.rows]

    def __contains__(self, name: object) -> bool:
        return isinstance(name, str) and name in self.group

    def __iter__(self) -> Iterator[str]:
        return iter(self.group)

    def __len__(self) -> int:
        return len(self.group)


class _LazyAnnData:
    """As much of an AnnData or MuData as `annotated.parts` needs."""

    def __init__(self, group: Any, rows: slice | None = None, obs: Any = None) -> None:
        self._all_rows = _LazyGroup(group)
        self._chosen_rows = _LazyGroup(group, rows)
        self.obs = self._all_rows["obs"] if obs is None else obs
        self.layers = _LazyGroup(group.get("layers"), rows)
        self.obsm = _LazyGroup(group.get("obsm"), rows)
        modalities = group.get("mod", {})
        order = modalities.attrs.get("mod-order", list(modalities)) if modalities else []
        self.mod = {str(name): _LazyAnnData(modalities[name]) for name in order}

    @cached_property
    def var(self) -> Any:
        return self._all_rows["var"]

    @cached_property
    def X(self) -> Any:
        return self._chosen_rows.get("X")


@contextmanager
def opened(path: Path) -> Iterator[Any]:
    try:
        with _allowing_old_layouts():
            if path.is_dir():
                yield require("zarr", "anndata", _PURPOSE).open_group(path, mode="r")
            else:
                with require("h5py", "anndata", _PURPOSE).File(path, "r") as file:
                    yield file
    except (OSError, KeyError, AttributeError) as error:
        remedy = "Write it again with anndata" if path.suffix.lower() != ".h5" else "Copy it again"
        raise InputError(f"{path} cannot be read as {path.suffix} ({error}). {remedy}.") from error


@contextmanager
def _allowing_old_layouts() -> Iterator[None]:
    """anndata warns of each element that it reads from an old file, though it reads them well."""
    anndata = require("anndata", "anndata", _PURPOSE)
    with ignoring(category=anndata.OldFormatWarning), ignoring(message="Moving element from"):
        yield


def _is_early(file: Any) -> bool:
    """Before anndata 0.7, `obs` was one array of records. Such a file can only be read whole."""
    return _is_dense(file["obs"])


def _read_whole(path: Path) -> Any:
    anndata = require("anndata", "anndata", _PURPOSE)
    return anndata.read_zarr(path) if path.is_dir() else anndata.read_h5ad(path)


def read(path: Path, reading: ReadOptions, roles: Roles) -> Table:
    with opened(path) as file:
        return as_table(_read_whole(path) if _is_early(file) else _LazyAnnData(file), reading)


def can_slice(path: Path, reading: ReadOptions) -> bool:
    with opened(path) as file:
        return not _is_early(file)


def slices(path: Path, reading: ReadOptions, roles: Roles, values_per_slice: int) -> list[Slice]:
    with opened(path) as file:
        obs = _LazyGroup(file)["obs"]
    ranges = row_ranges(len(obs), _stored_values(path, reading), values_per_slice)
    return [Slice.of_rows(path, rows, partial(_read_rows, path, reading, rows, obs.iloc[rows])) for rows in ranges]


def size(path: Path, reading: ReadOptions) -> int:
    return BYTES_PER_VALUE * _stored_values(path, reading)


def _stored_values(path: Path, reading: ReadOptions) -> int:
    """The number of values in the matrix that is to be read; 0 if there is none such, which reading will tell."""
    if reading.obsm:
        name = f"obsm/{reading.obsm}"
    elif reading.layer not in (None, "", annotated.MAIN_MATRIX):
        name = f"layers/{reading.layer}"
    else:
        name = "X"
    with opened(path) as file:
        entry = file.get("X" if _is_early(file) else name, {})
        values = entry if _is_dense(entry) else entry.get("data")
        return math.prod(values.shape) if _is_dense(values) else 0


def _is_dense(entry: Any) -> bool:
    """A sparse matrix or a table is stored as a group of arrays, which has no shape."""
    return hasattr(entry, "shape")


def _read_rows(path: Path, reading: ReadOptions, rows: slice, obs: Any) -> Table:
    """Some rows, whose `obs` is at hand."""
    with opened(path) as file:
        return as_table(_LazyAnnData(file, rows, obs), reading)


def as_table(data: Any, reading: ReadOptions) -> Table:
    """Of an AnnData or MuData, or of anything with their attributes."""
    views, obs = annotated.parts(data, reading.layer, reading.obsm)
    row_names = str(obs.index.name or "obs_names")
    frame = obs.reset_index(drop=True).assign(**{row_names: obs.index.to_numpy()})
    return Table(frame, row_names=row_names, annotations=list(frame), views=views)


def require_annotatable(path: Path) -> None:
    if path.suffix.lower() not in ENDINGS:
        raise InputError("--annotated writes a copy of an .h5ad or .h5mu file, and the input is neither.")


def write_annotated(source: Path, target: Path, obs: dict[str, Any], obsm: dict[str, Any], uns: dict[str, Any]) -> None:
    """Copy the file, and add these columns and entries to the copy."""
    anndata = require("anndata", "anndata", _PURPOSE)
    # anndata writes nullable strings only when asked, since versions before 0.11 cannot read them.
    with anndata.settings.override(allow_write_nullable_strings=True), _allowing_old_layouts():
        with opened(source) as file:
            is_current = "encoding-type" in file.attrs or "mod" in file
        if is_current:
            shutil.copyfile(source, target)
        else:  # old and new layouts cannot share a file
            _read_whole(source).write_h5ad(target)
        _add_entries(target, obs, obsm, uns)


def _add_entries(target: Path, obs: dict[str, Any], obsm: dict[str, Any], uns: dict[str, Any]) -> None:
    anndata_io = require("anndata.io", "anndata", _PURPOSE)
    with require("h5py", "anndata", _PURPOSE).File(target, "r+") as file:
        old_obs = anndata_io.read_elem(file["obs"])
        key = next(iter(obs))  # the clusters' column comes first, and the others' names start with its
        new_obs = old_obs.drop(columns=annotated.outdated(key, old_obs)).assign(**obs)
        anndata_io.write_elem(file, "obs", new_obs)
        for slot, entries in (("obsm", obsm), ("uns", uns)):
            if slot not in file:
                anndata_io.write_elem(file, slot, {})
            for name, value in entries.items():
                anndata_io.write_elem(file[slot], name, value)
