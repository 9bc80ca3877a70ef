"""AnnData and MuData as views and a table about their rows, and the slots that a result fills in them."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from unconfound.data.dataset import ONLY_VIEW, NamedMatrix, checked_matrix
from unconfound.errors import InputError, listing, unknown_name

_MOST_NAMES = 10  # a longer list holds the values themselves
# The columns of var that name genes, in lower case and without punctuation. Entrez ids could pass for row numbers.
_GENE_NAMES = re.compile(r"(gene|feature|hgnc|mgi)?(symbol|name)s?|(gene|feature)(id)?s?|ensembl(gene)?(id)?s?")


def is_annotated(data: Any) -> bool:
    return hasattr(data, "obs") and hasattr(data, "obsm")


def parts(data: Any, layer: str | None, obsm: str | None) -> tuple[dict[str, NamedMatrix], pd.DataFrame]:
    """The views, in the order of `obs`; and `obs`, with the columns that only a modality has."""
    if layer is not None and obsm is not None:
        raise InputError("Name a layer or an obsm entry, not both.")
    modalities = getattr(data, "mod", None)
    if not modalities or (obsm is not None and obsm in data.obsm and obsm not in modalities):
        return {ONLY_VIEW: _view(data, layer, obsm)}, data.obs
    is_found = any(layer in each.layers or obsm in each.obsm for each in modalities.values())
    if (layer or obsm) and not is_found:
        _view(next(iter(modalities.values())), layer, obsm)  # raises, with the names that there are
    obs = data.obs.copy()
    views = {}
    for name, modality in modalities.items():
        # A modality that lacks the layer or the entry gives its X.
        own_layer = layer if layer in modality.layers else None
        own_obsm = obsm if obsm in modality.obsm else None
        view = _view(modality, own_layer, own_obsm)
        own = modality.obs
        if not own.index.equals(obs.index):
            if own.index.has_duplicates:
                raise InputError(f"Row names repeat in the modality {name!r}. Call obs_names_make_unique().")
            rows = own.index.get_indexer(obs.index)
            present = rows >= 0
            matrix = view.matrix[rows[present]]
            view = replace(view, matrix=matrix, index=obs.index, present=None if present.all() else present)
            own = own.reindex(obs.index)
        views[name] = view
        for column in own.columns.difference(obs.columns):
            obs[column] = own[column].array
    return views, obs


def by_name(data: Any, value: Any) -> Any:
    """The columns of `obs` that `value` names, if `data` has an `obs` and `value` is a name or a few; else `value`."""
    is_list = isinstance(value, list) and len(value) < _MOST_NAMES and all(isinstance(each, str) for each in value)
    return columns(data.obs, value) if is_annotated(data) and (is_list or isinstance(value, str)) else value


def columns(obs: pd.DataFrame, names: str | Sequence[str]) -> pd.DataFrame:
    names = [names] if isinstance(names, str) else list(names)
    for name in names:
        if name not in obs:
            raise unknown_name("column of obs called", name, map(str, obs))
    return obs[names]


def slots(
    key: str, labels: Mapping[str, np.ndarray], levels: pd.DataFrame, embedding: np.ndarray, settings: Mapping[str, Any]
) -> tuple[dict[str, Any], dict[str, np.ndarray], dict[str, Any]]:
    """What a result adds to `obs`, `obsm` and `uns`."""
    columns: dict[str, Any] = {f"{key}_{name}": values for name, values in labels.items() if name != "cluster"}
    clusters = pd.Categorical(labels["cluster"]).rename_categories(str)
    columns |= {f"{key}_{name}": pd.Categorical(values).rename_categories(str) for name, values in levels.items()}
    # h5ad stores neither None, in older versions, nor tuples.
    params = {
        name: value if np.isscalar(value) else str(value) for name, value in settings.items() if value is not None
    }
    obs = {key: clusters, **columns}
    obsm = {f"X_{key}": embedding.astype(np.float32)}
    uns = {key: {"params": params}}
    return obs, obsm, uns


def outdated(key: str, obs: pd.DataFrame) -> list[str]:
    """The columns that only some results have. An earlier one's must not pass for those of a new one."""
    return [name for name in obs if re.fullmatch(rf"{re.escape(key)}_(k\d+|name|label|novelty)", str(name))]


def _view(data: Any, layer: str | None, obsm: str | None) -> NamedMatrix:
    if obsm is not None:
        return NamedMatrix(_matrix(_entry(data.obsm, obsm, "obsm entry")), None, data.obs.index)
    matrix = data.X if layer is None else _entry(data.layers, layer, "layer")
    if matrix is None:
        raise InputError(
            f"There is no X. Name a layer ({listing(data.layers)}) or an obsm entry ({listing(data.obsm)})."
        )
    genes = data.var.index.astype(str)
    repeats = genes.to_series().groupby(level=0, sort=False).cumcount()  # symbols do repeat in real files
    names = [f"{gene}-{repeat}" if repeat else gene for gene, repeat in zip(genes, repeats, strict=True)]
    return NamedMatrix(_matrix(matrix), names, data.obs.index, other_names=_other_names(data.var, names))


def _other_names(var: pd.DataFrame, names: list[str]) -> list[list[str]] | None:
    namings = []
    for title, column in var.items():
        if _GENE_NAMES.fullmatch(re.sub(r"[\W_]", "", str(title).lower())):
            naming = [name if isinstance(name, str) else "" for name in column]
            if any(naming) and naming != names:
                namings.append(naming)
    return namings or None


def _entry(entries: Mapping[str, Any], name: str, kind: str) -> Any:
    if name not in entries:
        raise unknown_name(kind, name, entries)
    return entries[name]


def _matrix(matrix: Any) -> Any:
    return checked_matrix(matrix.to_memory() if hasattr(matrix, "to_memory") else matrix)
