"""From a file to a result: read, fit, measure, write."""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.special import softmax
from sklearn.cluster import KMeans
from sklearn.exceptions import ConvergenceWarning

from unconfound import metrics
from unconfound.confounder import Confounder, group_codes
from unconfound.dataset import ONLY_VIEW, Dataset, Source
from unconfound.errors import InputError, counted, listing, notice, unknown_name
from unconfound.io import atomic, results
from unconfound.io.reading import read_table
from unconfound.io.table import Roles, Spelling, Table
from unconfound.matrices import side_by_side, some_rows
from unconfound.methods.base import Clusterer
from unconfound.methods.registry import load

_ROWS_FOR_KMEANS = 10_000


@dataclass(frozen=True)
class Columns:
    """The columns that are not features."""

    confounders: Sequence[str]
    id: str | None = None
    truth: str | None = None
    drop: Sequence[str] = ()


@dataclass(frozen=True)
class Comparison:
    """One figure, for the clusters and for plain k-means on the same features."""

    ours: float
    kmeans: float


@dataclass(frozen=True)
class Summary:
    sizes: np.ndarray
    leakage: dict[str, Comparison]
    scores: dict[str, Comparison]  # against the true classes, when they are given


def cluster_file(
    model: Clusterer, path: Path, spelling: Spelling, columns: Columns, out: Path, *, overwrite: bool
) -> Summary:
    atomic.require_writable(out, [results.LABELS, results.EMBEDDING, results.MODEL], overwrite)
    verbatim = [name for name in (columns.id, columns.truth, *map(str, model.categorical or ())) if name]
    table = read_table(path, spelling, Roles(verbatim, columns.confounders))
    _require_columns(table, [*columns.confounders, columns.id, columns.truth, *columns.drop])
    frame, ids, id_column = _with_row_names(table, columns.id)
    dataset = Dataset({ONLY_VIEW: frame[_features(table, columns, id_column)]}, Source(id_column, table.numbered))
    confounder = frame[list(dict.fromkeys(columns.confounders))]
    truth = None if columns.truth is None else frame[columns.truth]
    if truth is not None and not group_codes(truth)[1]:
        raise InputError(f"The column {columns.truth!r} is empty, so nothing can be scored. Leave out --truth.")
    notice(f"Read {counted(dataset.shape[0], 'row')} and {counted(dataset.shape[1], 'feature')} from {path}.")

    fit = model._fit_fully(dataset, None, confounder)
    summary = _summary(model, side_by_side(fit.views), fit.confounder, truth)
    with atomic.staged(out, overwrite=overwrite) as scratch:
        results.write_labels(scratch / results.LABELS, ids, _label_columns(fit.costs, model.labels_))
        results.write_embedding(scratch / results.EMBEDDING, ids, fit.embedding)
        model.save(scratch / results.MODEL)
    return summary


def predict_file(
    model_path: Path, path: Path, spelling: Spelling, id_column: str | None, out: Path, *, overwrite: bool
) -> np.ndarray:
    """Write a label for each row of the file, and return the sizes of the clusters."""
    model_path = model_path / results.MODEL if model_path.is_dir() else model_path
    if out.exists() and any(source.exists() and out.samefile(source) for source in (model_path, path)):
        raise InputError(f"{out} is an input of this run, and would be lost. Choose another --out.")
    atomic.require_writable(out.parent, [out.name], overwrite)
    model = load(model_path)
    remembered = model._encoding.source.id_column
    table = read_table(path, spelling, Roles([name for name in (id_column, remembered) if name]))
    _require_columns(table, [id_column])
    frame, ids, id_column = _with_row_names(table, id_column or (remembered if remembered in table.frame else None))
    if not model._encoding.columns or (table.numbered and not model._encoding.source.numbered_columns):
        # One side has no column names, so features go by position.
        frame = frame[_features(table, Columns([]), id_column)].to_numpy()
    costs = model._costs(model._embedding(model._new_views(frame)))
    labels = costs.argmin(1)
    with atomic.staged(out.parent, overwrite=overwrite) as scratch:
        results.write_labels(scratch / out.name, ids, _label_columns(costs, labels))
    return np.bincount(labels, minlength=model.n_clusters)


def _require_columns(table: Table, names: Sequence[str | None]) -> None:
    for name in names:
        if name is not None and name not in table.frame:
            error = unknown_name("column", name, [*table.annotations, *table.frame.columns])
            if table.frame.shape[1] == 1:
                raise InputError(f"{error} The file was read as one column: --separator says what divides them.")
            if name.isdigit() and not table.numbered:
                raise InputError(f"{error} If the file has no header, pass --no-header.")
            raise error


def _with_row_names(table: Table, id_column: str | None) -> tuple[pd.DataFrame, pd.Series, str | None]:
    """The frame with its rows numbered from 1, as messages give them; the ids to write; and their column."""
    frame = table.frame
    frame.index = pd.RangeIndex(1, len(frame) + 1)
    if id_column is None and table.row_names is not None:
        id_column = table.row_names
        notice(f"The file's index ({id_column!r}) names the rows, and is not a feature.")
    ids = pd.Series(frame.index, name="row") if id_column is None else frame[id_column]
    return frame, ids.rename("id") if id_column == "Unnamed: 0" else ids, id_column


def _features(table: Table, columns: Columns, id_column: str | None) -> list[str]:
    named = {*columns.confounders, id_column, columns.truth, *columns.drop}
    aside = {*table.annotations, table.row_names} - named - {None}
    if aside:
        notice(f"Set aside {listing(sorted(map(str, aside)))}: they describe the rows, and are not features.")
    features = [name for name in table.frame if name not in named and name not in aside]
    if not features:
        raise InputError("No column is left to be a feature. The file needs columns besides those that you named.")
    return features


def _label_columns(costs: np.ndarray, labels: np.ndarray) -> dict[str, np.ndarray]:
    return {"cluster": labels, "confidence": softmax(-costs, axis=1)[np.arange(len(labels)), labels]}


def _summary(model: Clusterer, features: np.ndarray, confounder: Confounder, truth: pd.Series | None) -> Summary:
    rows = some_rows(len(features), _ROWS_FOR_KMEANS, np.random.default_rng(0))
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ConvergenceWarning)  # the model has already told of empty clusters
        kmeans = KMeans(model.n_clusters, n_init=3, random_state=0).fit(features[rows])
    ours, plain = model.labels_, kmeans.predict(features)
    leakage = {
        name: Comparison(metrics.leakage(ours, groups), metrics.leakage(plain, groups))
        for name, groups in confounder.discrete().items()
    }
    measures = {} if truth is None else {"Accuracy": metrics.accuracy, "NMI": metrics.nmi, "ARI": metrics.ari}
    scores = {name: Comparison(score(truth, ours), score(truth, plain)) for name, score in measures.items()}
    return Summary(np.bincount(ours, minlength=model.n_clusters), leakage, scores)
