"""From a file to a result: read, fit, measure, write."""

import warnings
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from sklearn.cluster import KMeans
from sklearn.exceptions import ConvergenceWarning

from unconfound import annotated, metrics
from unconfound.balance.bounds import Attribute, Bound, achieved
from unconfound.balance.price import Price
from unconfound.confounder import Confounder, Variable, group_codes
from unconfound.encoding.gaps import Filler
from unconfound.errors import InputError, counted, listing, notice
from unconfound.io import assembly, atomic, results, single_cell
from unconfound.io.assembly import Columns
from unconfound.io.table import Spelling
from unconfound.matrices import side_by_side, some_rows
from unconfound.methods.base import Clusterer, Labelling
from unconfound.methods.registry import load
from unconfound.methods.scab.estimator import SCAB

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


@dataclass(frozen=True)
class Wanted:
    """What to write besides the labels."""

    overwrite: bool = False
    correct_to: Sequence[str] = ()  # one group or value for each confounder, in their order
    annotated: bool = False
    embedding: Path | None = None
    corrected: Path | None = None


def cluster_file(
    model: Clusterer, path: Path, spelling: Spelling, columns: Columns, out: Path, wanted: Wanted
) -> Summary:
    _require_new([out / name for name in results.NAMES], [path, *columns.files()], wanted.overwrite)
    if wanted.annotated and path.suffix.lower() not in single_cell.ENDINGS:
        raise InputError("--annotated writes a copy of an .h5ad or .h5mu file, and the input is neither.")
    data = assembly.for_fit(path, spelling, columns)
    if data.truth is not None and not group_codes(data.truth)[1]:
        raise InputError(f"The column {columns.truth!r} is empty, so nothing can be scored. Leave out --truth.")
    (n_rows, n_features), views = data.dataset.shape, data.dataset.views
    widths = " (" + ", ".join(f"{name}: {view.shape[1]:,}" for name, view in views.items()) + ")"
    notice(f"Read {counted(n_rows, 'row')} and {counted(n_features, 'feature')}{widths if len(views) > 1 else ''}.")
    if wanted.correct_to:
        with warnings.catch_warnings(action="ignore"):  # the fit will give them
            kinds = model._choices(data.dataset, data.confounder)[1:]
            _target(model, Confounder.read(data.confounder, data.dataset.shape, *kinds).variables, wanted)

    result = model._fit_fully(data.dataset, None, data.confounder)
    summary = _summary(result, model.n_clusters, data.truth)
    tables = {
        results.LABELS: pd.DataFrame(result.columns()),
        results.EMBEDDING: results.embedding_table(result.embedding),
    }
    if wanted.correct_to:
        tables[results.CORRECTED] = _corrected(model, result, wanted)
    if (pretrained := model._encoding.pretrained_features(result.views)) is not None:
        tables[results.PRETRAINED] = pretrained
    with atomic.staged(out, overwrite=wanted.overwrite, outdated=results.NAMES) as scratch:
        for name, table in tables.items():
            results.write_table(scratch / name, data.ids, table)
        if wanted.annotated:
            told = model._described(confounder=", ".join(columns.confounders), layer=spelling.layer, obsm=spelling.obsm)
            slots = annotated.slots("unconfound", result.columns(), result.embedding, told)
            single_cell.write_annotated(path, scratch / f"{results.ANNOTATED}{path.suffix.lower()}", *slots)
        model.save(scratch / results.MODEL)
    return summary


def predict_file(
    model_path: Path,
    path: Path,
    spelling: Spelling,
    columns: Columns,
    balance: dict[str, Any],
    out: Path,
    wanted: Wanted,
) -> Summary:
    """Write a label for each row of the file: blind, unless `balance` holds a bound."""
    bound, targets = Bound.checked(**balance), [out, *filter(None, [wanted.embedding, wanted.corrected])]
    if bool(wanted.correct_to) != bool(wanted.corrected):
        raise InputError("--corrected FILE and --correct-to GROUP go together. Give both, or neither.")
    _require_new(targets, [path, *columns.files()], wanted.overwrite)
    for target in targets:
        results.require_table_name(target)
    model = load(model_path)
    encoding, groups = model._encoding, [name for name, groups in model.groups_.items() if groups is not None]
    texts = [name for name, kind in model.inputs_.items() if kind in ("category", "text", "image")]
    columns = replace(columns, verbatim=[*groups, *texts])
    if bound is not None:
        model.set_params(**{name: value for name, value in balance.items() if value is not None and value is not False})
        columns = replace(columns, confounders=columns.confounders or list(model.groups_))
        notice(f"Balancing {listing(columns.confounders) or 'nothing'} (--sensitive names other columns).")
    elif columns.confounders:
        raise InputError("Labels do not depend on --sensitive. To balance it, add --max-gap or --min-ratio.")
    elif model.balance_ is not None:
        notice("These labels are blind: the model's bound held for its own rows. --max-gap or --min-ratio sets one.")
    if wanted.correct_to:
        _target(model, model._variables, wanted)
    if not (spelling.layer or spelling.obsm):
        spelling = replace(spelling, layer=encoding.source.layer, obsm=encoding.source.obsm)

    data = assembly.for_prediction(path, spelling, columns, encoding.source, encoding.columns)
    result = model._predict_fully(data.dataset, None if bound is None else data.confounder)
    tables = {out: pd.DataFrame(result.columns())}
    if wanted.embedding:
        tables[wanted.embedding] = results.embedding_table(result.embedding)
    if wanted.corrected:
        tables[wanted.corrected] = _corrected(model, result, wanted)
    with ExitStack() as stack:  # all are written before any appears
        for target, table in tables.items():
            scratch = stack.enter_context(atomic.staged(target.parent, overwrite=wanted.overwrite))
            results.write_table(scratch / target.name, data.ids, table)
    return Summary(np.bincount(result.labels, minlength=model.n_clusters), result.price, {}, {}, {})


def _require_new(targets: list[Path], inputs: list[Path], overwrite: bool) -> None:
    if len({target.resolve() for target in targets}) < len(targets):
        raise InputError("Two results are to be written to the same file. Give each its own name.")
    for target in targets:
        if target.exists() and any(source.exists() and target.samefile(source) for source in inputs):
            raise InputError(f"{target} is an input of this run, and would be lost. Choose another --out.")
        atomic.require_writable(target.parent, [target.name], overwrite)


def _target(model: Clusterer, variables: list[Variable], wanted: Wanted) -> dict[str, str]:
    """The group to correct to, checked."""
    if not isinstance(model, SCAB):
        raise InputError("Only SCAB can correct the features. Pass --method scab, or leave out --correct-to.")
    names = [variable.name for variable in variables]
    if len(names) != len(wanted.correct_to):
        raise InputError(f"Give --correct-to once for each confounder, in their order: {listing(names)}.")
    target = dict(zip(names, wanted.correct_to, strict=True))
    Confounder.constant(variables, target, 1)
    return target


def _corrected(model: Any, result: Labelling, wanted: Wanted) -> pd.DataFrame:
    target = _target(model, model._variables, wanted)
    notice(
        "The corrected features are drawn by the decoder, so every row is smoothed, even in the chosen group. "
        "Raw counts come back as expected counts; text, encoded images and signals as their features."
    )
    return results.features_table(model._corrected(result.embedding, result.costs, target))


def _summary(result: Labelling, n_clusters: int, truth: pd.Series | None) -> Summary:
    features = side_by_side(result.views)
    features = Filler.by_means(features)(features)
    rows = some_rows(features.shape[0], _ROWS_FOR_KMEANS, np.random.default_rng(0))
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
