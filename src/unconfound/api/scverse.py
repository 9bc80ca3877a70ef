"""The entry point for AnnData and MuData."""

from collections.abc import Sequence
from typing import Any

import pandas as pd

from unconfound.api.hand_off import hand_off
from unconfound.data import annotated
from unconfound.data.confounder import Confounder
from unconfound.data.dataset import ONLY_VIEW, Dataset, NamedMatrix, Source
from unconfound.data.rows import Rows
from unconfound.encoding.count_detection import holds_counts
from unconfound.errors import DataWarning, InputError
from unconfound.estimator.base import Clusterer
from unconfound.estimator.classes import estimator_named
from unconfound.findings import notice, shown_once, warn, withheld
from unconfound.fitting import train
from unconfound.fitting.plan import Plan
from unconfound.methods.fair_mvc.recipe import FairMVCRecipe
from unconfound.methods.scab.recipe import SCABRecipe
from unconfound.model.labelling import name_column
from unconfound.model.levels import level_columns
from unconfound.model.settings import described
from unconfound.streaming.labelling import Pass
from unconfound.streaming.source import RowSource


@shown_once()
def cluster_anndata(
    adata: Any,
    n_clusters: int | str | range = "auto",
    *,
    confounder: str | Sequence[str] = (),
    keep: str | Sequence[str] = (),
    known: str | None = None,
    layer: str | None = None,
    obsm: str | None = None,
    method: str | Clusterer | None = None,
    key_added: str = "unconfound",
    copy: bool = False,
    **settings: Any,
) -> Any:
    """Cluster an AnnData, or a MuData with its modalities as views, ignoring columns of `obs`.

    Writes `obs[key_added]`, `obs[key_added + "_confidence"]`, `obsm["X_" + key_added]` and `uns[key_added]`.
    Each level is a column such as `obs[key_added + "_k12"]`.
    Markers, neighbours and a map go where scanpy's plots look for them, unless another tool's are there.
    Returns None, or the annotated copy if `copy` is true. The matrix itself is never changed.

    Parameters
    ----------
    adata : an AnnData or MuData, with one row a cell
    n_clusters : a number; or "auto" or a range such as "2-12", to have it chosen. It replaces that of `method`.
    confounder : one or several columns of `obs`
    keep : columns of `obs` whose effect must survive, such as the treatment
    known : a column of `obs` with labels for some or all cells, which guide the fit and name the clusters
    layer, obsm : where the features are, if not in `X`. Counts are recognised and prepared.
    method : a method's name, or an estimator, which is fitted in place so that you can save it or predict with it.
        The default is Auto, unless a `recipe` or `variant` is one of SCAB or Fair-MVC.
    key_added : the name under which the results are written
    copy : whether to write into a copy and return that, leaving `adata` as it is
    settings : the estimator's other arguments. `random_state` is 0 unless given.
    """
    if not annotated.is_annotated(adata):
        raise InputError(f"cluster_anndata takes an AnnData or MuData, not a {type(adata).__name__}. Try Auto.fit.")
    adata = _copy_of(adata) if copy else adata
    views, obs = annotated.parts(adata, layer, obsm)
    groups = annotated.columns(obs, () if confounder is None else confounder)
    if (layer, obsm, settings.get("inputs", getattr(method, "inputs", None))) == (None, None, None) and len(views) == 1:
        _warn_of_unused_counts(adata, next(iter(views.values())))
    if not isinstance(method, Clusterer):
        method = estimator_named(method or _default_method(settings, len(views))).set_params(random_state=0)
    if n_clusters == "auto" and method.n_clusters != "auto":
        notice(f"The number of clusters is chosen. To keep the estimator's, pass n_clusters={method.n_clusters}.")
    method.set_params(n_clusters=n_clusters, **settings)
    plan = Plan.of(method.__method__, method.get_params(deep=False))
    dataset = Dataset(views, Source(layer=layer, obsm=obsm))
    kept = _columns_if_any(obs, keep)
    labels = None if known is None else annotated.columns(obs, known)
    fit = train.train(plan, Rows.of(dataset, confounder=groups, keep=kept, known=labels)).with_constraints_met()
    method.__fitted__ = fit.fitted
    train.discard_checkpoint(plan)

    told = described(plan.method, plan.settings, confounder=", ".join(map(str, groups)), layer=layer, obsm=obsm)
    columns, embeddings, notes = annotated.slots(
        key_added,
        fit.rows.columns() | name_column(fit.fitted, fit.rows.labels),
        level_columns(fit.fitted),
        fit.rows.embedding,
        told,
    )
    _fill(adata, key_added, columns, embeddings, notes)
    hand_off(adata, key_added, fit, dataset)
    return adata if copy else None


@shown_once()
def map_anndata(
    adata: Any,
    model: Clusterer,
    *,
    confounder: str | Sequence[str] = (),
    key_added: str = "unconfound",
    copy: bool = False,
) -> Any:
    """Map an AnnData or MuData onto a fitted model, as `model.map` does, and write the result into it.

    Writes `obs[key_added]` and `obsm["X_" + key_added]`, and columns of `obs` that end in `_name`, `_confidence`,
    `_novelty` and, if the fit had known labels, `_label`. Returns None, or the annotated copy if `copy` is true.

    Parameters
    ----------
    adata : the new cells. Their features are read from the layer or `obsm` entry that the fit used.
    model : a fitted estimator, as from `cluster_anndata(method=model)` or `load`
    confounder : the columns of `obs` that name the groups. Without them, all the cells are one new group.
    key_added : the name under which the results are written
    copy : whether to write into a copy and return that, leaving `adata` as it is
    """
    if not annotated.is_annotated(adata):
        raise InputError(f"map_anndata takes an AnnData or MuData, not a {type(adata).__name__}. Try model.map.")
    if not isinstance(model, Clusterer):
        raise InputError(
            f"map_anndata takes a fitted model, not a {type(model).__name__}. unconfound.load opens a model's file."
        )
    fitted = model.__fitted__
    source = fitted.encoding.source
    adata = _copy_of(adata) if copy else adata
    views, obs = annotated.parts(adata, source.layer, source.obsm)
    groups = _columns_if_any(obs, confounder)
    rows = Pass.of_new_rows(fitted, RowSource.of(Rows.of(Dataset(views), confounder=groups)), adapts=True).all_rows()
    told = described(fitted.method, fitted.settings, layer=source.layer, obsm=source.obsm)
    _fill(adata, key_added, *annotated.slots(key_added, rows.columns(), pd.DataFrame(), rows.embedding, told))
    return adata if copy else None


def _copy_of(adata: Any) -> Any:
    """Copy into memory, as `copy` refuses to for a backed object."""
    if not adata.isbacked:
        return adata.copy()
    if hasattr(adata, "mod"):
        raise InputError("A backed MuData cannot be copied. Leave out copy=True, or read it without backed.")
    return adata.to_memory(copy=True)


def _columns_if_any(obs: pd.DataFrame, names: str | Sequence[str] | None) -> pd.DataFrame | None:
    return None if names is None or not len(names) else annotated.columns(obs, names)


def _fill(adata: Any, key: str, obs: dict[str, Any], obsm: dict[str, Any], uns: dict[str, Any]) -> None:
    for name in annotated.outdated(key, adata.obs):
        del adata.obs[name]
    for name, values in obs.items():
        adata.obs[name] = values
    for name, values in obsm.items():
        adata.obsm[name] = values
    adata.uns.update(uns)


def _warn_of_unused_counts(adata: Any, view: NamedMatrix) -> None:
    layers = [] if hasattr(adata, "mod") else [name for name in adata.layers if "count" in str(name).lower()]
    if not layers:
        return
    with withheld():  # the fit will give them
        is_counts = holds_counts(view, Confounder.read(None, view.shape), ONLY_VIEW, is_table=False)
    if not is_counts:
        warn(
            f"X is taken as it is, with no choice of genes. Raw counts usually do better: pass layer={layers[0]!r}, "
            "or confirm X with inputs=Inputs(matrix='numbers').",
            DataWarning,
        )


def _default_method(settings: dict[str, Any], n_views: int) -> str:
    recipe = settings.get("recipe")
    if "variant" in settings or isinstance(recipe, FairMVCRecipe) or (recipe == "paper" and n_views > 1):
        return "fair-mvc"
    return "scab" if isinstance(recipe, SCABRecipe) or recipe == "paper" else "auto"
