"""From a file to a result: read, fit, measure, write."""

import warnings
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.special import softmax
from sklearn.cluster import KMeans
from sklearn.exceptions import ConvergenceWarning

from unconfound import metrics
from unconfound.balance.bounds import Attribute, Bound, achieved
from unconfound.balance.price import Price
from unconfound.confounder import group_codes
from unconfound.encoding.gaps import Filler
from unconfound.errors import InputError, counted, listing, notice
from unconfound.io import assembly, atomic, results
from unconfound.io.assembly import Columns
from unconfound.io.table import Spelling
from unconfound.matrices import side_by_side, some_rows
from unconfound.methods.base import Clusterer, Labelling
from unconfound.methods.registry import load

_ROWS_FOR_KMEANS = 10_000


@dataclass(frozen=True)
class Comparison:
    """One figure, for the clusters and for plain k-means on the same features."""

    ours: float
    kmeans: float


@dataclass(frozen=True)
class Summary:
    sizes: np.ndarray
    price: Price | None
    leakage: dict[str, Comparison]
    gaps: dict[str, Comparison]
    scores: dict[str, Comparison]  # against the true classes, when they are given


def cluster_file(
    model: Clusterer, path: Path, spelling: Spelling, columns: Columns, out: Path, *, overwrite: bool
) -> Summary:
    atomic.require_writable(out, [results.LABELS, results.EMBEDDING, results.MODEL], overwrite)
    data = assembly.for_fit(path, spelling, columns)
    if data.truth is not None and not group_codes(data.truth)[1]:
        raise InputError(f"The column {columns.truth!r} is empty, so nothing can be scored. Leave out --truth.")
    (n_rows, n_features), views = data.dataset.shape, data.dataset.views
    widths = " (" + ", ".join(f"{name}: {view.shape[1]:,}" for name, view in views.items()) + ")"
    notice(f"Read {counted(n_rows, 'row')} and {counted(n_features, 'feature')}{widths if columns.views else ''}.")

    result = model._fit_fully(data.dataset, None, data.confounder)
    summary = _summary(result, model.n_clusters, data.truth)
    with atomic.staged(out, overwrite=overwrite) as scratch:
        results.write_labels(scratch / results.LABELS, data.ids, _label_columns(result))
        results.write_embedding(scratch / results.EMBEDDING, data.ids, result.embedding)
        model.save(scratch / results.MODEL)
    return summary


def predict_file(
    model_path: Path,
    path: Path,
    spelling: Spelling,
    columns: Columns,
    bound: Bound | None,
    out: Path,
    *,
    intersections: bool,
    overwrite: bool,
) -> Summary:
    """Write a label for each row of the file: blind, unless a bound is given."""
    if out.exists() and path.exists() and out.samefile(path):
        raise InputError(f"{out} is the input of this run, and would be lost. Choose another --out.")
    results.require_table_name(out)
    atomic.require_writable(out.parent, [out.name], overwrite)
    model = load(model_path)
    if bound is not None:
        model.set_params(**vars(bound), intersections=intersections or model.intersections)
        groups = [name for name, groups in model.groups_.items() if groups is not None]
        columns = replace(columns, confounders=columns.confounders or list(model.groups_), categorical=groups)
        notice(f"Balancing {listing(columns.confounders) or 'nothing'} (--sensitive names other columns).")
    elif columns.confounders:
        raise InputError("Labels do not depend on --sensitive. To balance it, add --max-gap or --min-ratio.")
    elif model.balance_ is not None:
        notice(
            "These labels are blind: the model's bound held for its own rows. --max-gap or --min-ratio enforces one."
        )
    data = assembly.for_prediction(path, spelling, columns, model._encoding.source, model._encoding.columns)
    result = model._predict_fully(data.dataset, None if bound is None else data.confounder)
    with atomic.staged(out.parent, overwrite=overwrite) as scratch:
        results.write_labels(scratch / out.name, data.ids, _label_columns(result))
    return Summary(np.bincount(result.labels, minlength=model.n_clusters), result.price, {}, {}, {})


def _label_columns(result: Labelling) -> dict[str, np.ndarray]:
    confidence = softmax(-result.costs, axis=1)[np.arange(len(result.labels)), result.labels]
    moved = {} if result.price is None else {"moved": result.price.moved}
    return {"cluster": result.labels, "confidence": confidence, **moved}


def _summary(result: Labelling, n_clusters: int, truth: pd.Series | None) -> Summary:
    features = side_by_side(result.views)
    features = Filler.by_means(features)(features)
    rows = some_rows(len(features), _ROWS_FOR_KMEANS, np.random.default_rng(0))
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ConvergenceWarning)  # the model has already told of empty clusters
        kmeans = KMeans(n_clusters, n_init=3, random_state=0).fit(features[rows])
    both, groups = (result.labels, kmeans.predict(features).astype(np.intp)), result.confounder.discrete()
    leakage = {name: Comparison(*(metrics.leakage(labels, groups[name]) for labels in both)) for name in groups}
    gaps = {
        attribute.name: Comparison(*(achieved(labels, [attribute])[0] for labels in both))
        for attribute in Attribute.all_of(groups, intersections=False)
    }
    measures = {} if truth is None else {"Accuracy": metrics.accuracy, "NMI": metrics.nmi, "ARI": metrics.ari}
    scores = {name: Comparison(*(score(truth, labels) for labels in both)) for name, score in measures.items()}
    return Summary(np.bincount(result.labels, minlength=n_clusters), result.price, leakage, gaps, scores)
