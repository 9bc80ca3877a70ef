"""AnnData and MuData as views and a table about their rows, and the slots that a result fills in them."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from unconfound.data.dataset import ONLY_VIEW, NamedMatrix, checked_matrix, distinct_names
from unconfound.data.gene_names import are_genes
from unconfound.errors import DataWarning, InputError, listing, unknown_name
from unconfound.findings import notice, warn

MAIN_MATRIX = "X"  # as the name of a layer
_MOST_NAMES = 10  # a longer list holds the values themselves
# The columns of var that name genes, in lower case and without punctuation. Entrez ids could pass for row numbers.
_GENE_NAMES = re.compile(r"(gene|feature|hgnc|mgi)?(symbol|name)s?|(gene|feature)(id)?s?|ensembl(gene)?(id)?s?")
_FEATURE_TYPES = ("feature_types", "feature_type", "Type", "modality")  # the columns of var that may name the assay


def is_annotated(data: Any) -> bool:
    return hasattr(data, "obs") and hasattr(data, "obsm")


def parts(data: Any, layer: str | None, obsm: str | None) -> tuple[dict[str, NamedMatrix], pd.DataFrame]:
    """The views, in the order of `obs`; and `obs`, with what the modalities know of the cells."""
    if layer is not None and obsm is not None:
        raise InputError("Name a layer or an obsm entry, not both.")
    modalities = getattr(data, "mod", None)
    if not modalities or (obsm is not None and obsm in data.obsm and obsm not in modalities):
        return {ONLY_VIEW: _view(data, layer, obsm)}, all_obs(data)
    is_found = any(layer in each.layers or obsm in each.obsm for each in modalities.values())
    if (layer or obsm) and not is_found:
        _view(next(iter(modalities.values())), layer, obsm)  # raises, with the names that there are
    obs = all_obs(data)
    views = {}
    for name, modality in modalities.items():
        # A modality that lacks the layer or the entry gives its X.
        own_layer = layer if layer in modality.layers else None
        own_obsm = obsm if obsm in modality.obsm else None
        view = _view(modality, own_layer, own_obsm)
        own = modality.obs
        if not own.index.equals(obs.index):
            rows = own.index.get_indexer(obs.index)
            present = rows >= 0
            matrix = view.matrix[rows[present]]
            view = replace(view, matrix=matrix, index=obs.index, present=None if present.all() else present)
        views[name] = view
    return views, obs


def all_obs(data: Any) -> pd.DataFrame:
    """A MuData's `obs` gains each modality's columns as MODALITY:NAME, and as NAME where the modalities agree."""
    modalities = getattr(data, "mod", None)
    if not modalities:
        return data.obs
    found = dict(data.obs.items())
    versions: dict[str, list[pd.Series]] = {}
    for modality_name, modality in modalities.items():
        own = modality.obs
        if not own.index.equals(data.obs.index):
            if own.index.has_duplicates:
                raise InputError(f"Row names repeat in the modality {modality_name!r}. Call obs_names_make_unique().")
            own = own.reindex(data.obs.index)
        for name, column in own.items():
            versions.setdefault(name, []).append(column)
            found.setdefault(f"{modality_name}:{name}", column)
    disputed = []
    for name, each in versions.items():
        merged = _merged([data.obs[name], *each] if name in data.obs else each)
        if merged is not None:
            found[name] = merged
        elif name not in data.obs:
            disputed.append(name)
    if disputed:
        notice(f"The modalities disagree on {listing(disputed)}. To use such a column, name it as MODALITY:COLUMN.")
    return pd.DataFrame({name: column.array for name, column in found.items()}, data.obs.index)


def _merged(versions: list[pd.Series]) -> pd.Series | None:
    """Each cell's value from whichever version has it, or None if two differ."""
    first, *others = versions
    values = first.to_numpy(object, copy=True)
    for other in others:
        theirs = other.to_numpy(object)
        is_gap = pd.isna(values)
        in_both = ~is_gap & ~pd.isna(theirs)
        if (values[in_both] != theirs[in_both]).any():
            return None
        values[is_gap] = theirs[is_gap]
    if pd.isna(values).sum() == first.isna().sum():
        return first
    merged = pd.Series(values, first.index).infer_objects()
    return merged.astype("category") if isinstance(first.dtype, pd.CategoricalDtype) else merged


def by_name(data: Any, value: Any) -> Any:
    """The columns of `obs` that `value` names, if `data` has an `obs` and `value` is a name or a few; else `value`."""
    is_list = isinstance(value, list) and len(value) < _MOST_NAMES and all(isinstance(each, str) for each in value)
    return columns(all_obs(data), value) if is_annotated(data) and (is_list or isinstance(value, str)) else value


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
    return [
        name
        for name in obs
        if re.fullmatch(
            rf"{re.escape(key)}_(k\d+|name|label|likeliest|new_class|novelty|depth|mitochondrial_share)", str(name)
        )
    ]


def _view(data: Any, layer: str | None, obsm: str | None) -> NamedMatrix:
    if obsm is not None:
        if obsm not in data.obsm:
            raise unknown_name("obsm entry", obsm, data.obsm)
        return NamedMatrix(_matrix(data.obsm[obsm]), None, data.obs.index)
    matrix = data.X if layer is None else _layer(data, layer)
    if matrix is None:
        raise InputError(
            f"There is no X. Name a layer ({listing(data.layers)}) or an obsm entry ({listing(data.obsm)})."
        )
    names = distinct_names(data.var.index.astype(str))
    if are_genes(data.obs.index) and not are_genes(names):
        warn(
            "obs_names are genes, so it is genes that are clustered. To cluster the cells, transpose with adata.T.",
            DataWarning,
        )
    other_names = _other_names(data.var, names)
    return NamedMatrix(_matrix(matrix), names, data.obs.index, None, other_names, _feature_types(data.var, names))


def _feature_types(var: pd.DataFrame, names: list[str]) -> dict[str, str] | None:
    title = next((title for title in _FEATURE_TYPES if title in var), None)
    if title is None:
        return None
    return {name: kind for name, kind in zip(names, var[title], strict=True) if isinstance(kind, str)}


def _other_names(var: pd.DataFrame, names: list[str]) -> list[list[str]] | None:
    namings = []
    for title, column in var.items():
        if _GENE_NAMES.fullmatch(re.sub(r"[\W_]", "", str(title).lower())):
            naming = [name if isinstance(name, str) else "" for name in column]
            if any(naming) and naming != names:
                namings.append(naming)
    return namings or None


def _layer(data: Any, name: str) -> Any:
    """A model asks for the layer that it was fitted on, which a later file may keep in X."""
    if name in data.layers:
        return data.layers[name]
    if name == MAIN_MATRIX:
        return data.X
    raise InputError(
        f"{unknown_name('layer', name, data.layers)} If X holds those values, pass --layer X; in Python, set "
        f"adata.layers[{name!r}] = adata.X."
    )


def _matrix(matrix: Any) -> Any:
    """Bring a matrix into memory, from a backed file or from Dask's chunks."""
    matrix = matrix.compute() if hasattr(matrix, "compute") else matrix
    return checked_matrix(matrix.to_memory() if hasattr(matrix, "to_memory") else matrix)
