""".h5ad and .h5mu files. Only the elements that are asked for are read, and the file is never altered."""

import shutil
from collections.abc import Iterator, Mapping
from functools import cached_property
from pathlib import Path
from typing import Any

from unconfound import annotated
from unconfound.errors import InputError
from unconfound.extras import require
from unconfound.io.table import Spelling, Table

ENDINGS = (".h5ad", ".h5mu")
_PURPOSE = "Reading single-cell files"


class _Elements(Mapping):
    """A group of a file, whose entries are read when they are asked for."""

    def __init__(self, group: Any) -> None:
        self.group = {} if group is None else group

    def __getitem__(self, name: str) -> Any:
        return require("anndata.io", "anndata", _PURPOSE).read_elem(self.group[name])

    def __contains__(self, name: object) -> bool:
        return isinstance(name, str) and name in self.group

    def __iter__(self) -> Iterator[str]:
        return iter(self.group)

    def __len__(self) -> int:
        return len(self.group)


class _OnDisk:
    """As much of an AnnData or MuData as `annotated.parts` needs."""

    def __init__(self, group: Any) -> None:
        self.elements = _Elements(group)
        self.obs, self.layers, self.obsm = (
            self.elements["obs"],
            _Elements(group.get("layers")),
            _Elements(group.get("obsm")),
        )
        modalities = group.get("mod", {})
        order = modalities.attrs.get("mod-order", list(modalities)) if modalities else []
        self.mod = {str(name): _OnDisk(modalities[name]) for name in order}

    @cached_property
    def var(self) -> Any:
        return self.elements["var"]

    @cached_property
    def X(self) -> Any:
        return self.elements.get("X")


def read_single_cell(path: Path, spelling: Spelling) -> Table:
    try:
        with require("h5py", "anndata", _PURPOSE).File(path, "r") as file:
            views, obs = annotated.parts(_OnDisk(file), spelling.layer, spelling.obsm)
    except (OSError, KeyError, AttributeError) as error:
        raise InputError(f"{path} cannot be read as {path.suffix} ({error}). Write it again with anndata.") from error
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
