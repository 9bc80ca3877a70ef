""".h5ad, .h5mu and AnnData in Zarr. Only the elements that are asked for are read, and the file is never altered."""

import math
import shutil
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import cached_property
from pathlib import Path
from typing import Any

from unconfound.data import annotated
from unconfound.errors import InputError
from unconfound.io.table import ReadOptions, Table
from unconfound.system.extras import require

ENDINGS = (".h5ad", ".h5mu")
_PURPOSE = "Reading single-cell files"


class _Elements(Mapping):
    """A group of a file, whose entries are read when they are asked for."""

    def __init__(self, group: Any, rows: slice | None = None) -> None:
        self.group, self.rows = {} if group is None else group, rows

    def __getitem__(self, name: str) -> Any:
        elements, entry = require("anndata.io", "anndata", _PURPOSE), self.group[name]
        if self.rows is None:
            return elements.read_elem(entry)
        if entry.attrs.get("encoding-type") == "dataframe":
            return elements.read_elem(entry).iloc[self.rows]
        return (entry if hasattr(entry, "shape") else elements.sparse_dataset(entry))[self.rows]

    def __contains__(self, name: object) -> bool:
        return isinstance(name, str) and name in self.group

    def __iter__(self) -> Iterator[str]:
        return iter(self.group)

    def __len__(self) -> int:
        return len(self.group)


class _OnDisk:
    """As much of an AnnData or MuData as `annotated.parts` needs."""

    def __init__(self, group: Any, rows: slice | None = None, obs: Any = None) -> None:
        self.elements, self.matrices = _Elements(group), _Elements(group, rows)
        self.obs = self.elements["obs"] if obs is None else obs
        self.layers, self.obsm = _Elements(group.get("layers"), rows), _Elements(group.get("obsm"), rows)
        modalities = group.get("mod", {})
        order = modalities.attrs.get("mod-order", list(modalities)) if modalities else []
        self.mod = {str(name): _OnDisk(modalities[name]) for name in order}

    @cached_property
    def var(self) -> Any:
        return self.elements["var"]

    @cached_property
    def X(self) -> Any:
        return self.matrices.get("X")


@contextmanager
def _opened(path: Path) -> Iterator[Any]:
    try:
        if path.is_dir():
            yield require("zarr", "anndata", _PURPOSE).open_group(path, mode="r")
        else:
            with require("h5py", "anndata", _PURPOSE).File(path, "r") as file:
                yield file
    except (OSError, KeyError, AttributeError) as error:
        raise InputError(f"{path} cannot be read as {path.suffix} ({error}). Write it again with anndata.") from error


def read_obs(path: Path) -> Any:
    with _opened(path) as file:
        return _Elements(file)["obs"]


def stored_cells(path: Path, reading: ReadOptions) -> int:
    """The number of values in the matrix that is to be read; 0 if there is none such, which reading will tell."""
    name = f"obsm/{reading.obsm}" if reading.obsm else f"layers/{reading.layer}" if reading.layer else "X"
    with _opened(path) as file:
        entry = file.get(name, {})
        return math.prod(getattr(entry if hasattr(entry, "shape") else entry.get("data"), "shape", [0]))


def read_single_cell(path: Path, reading: ReadOptions, rows: slice | None = None, obs: Any = None) -> Table:
    """All of it, or some rows whose `obs` is at hand."""
    with _opened(path) as file:
        views, obs = annotated.parts(_OnDisk(file, rows, obs), reading.layer, reading.obsm)
    row_names = str(obs.index.name or "obs_names")
    frame = obs.reset_index(drop=True).assign(**{row_names: obs.index.to_numpy()})
    return Table(frame, row_names=row_names, annotations=list(frame), views=views)


def write_annotated(source: Path, target: Path, obs: dict[str, Any], obsm: dict[str, Any], uns: dict[str, Any]) -> None:
    elements = require("anndata.io", "anndata", _PURPOSE)
    shutil.copyfile(source, target)
    with require("h5py", "anndata", _PURPOSE).File(target, "r+") as file:
        elements.write_elem(file, "obs", elements.read_elem(file["obs"]).assign(**obs))
        for slot, entries in (("obsm", obsm), ("uns", uns)):
            if slot not in file:
                elements.write_elem(file, slot, {})
            for name, value in entries.items():
                elements.write_elem(file[slot], name, value)
