"""`describe`: a caller's labels and features, checked."""

from collections.abc import Collection
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from unconfound.api.given_labels import sample_of
from unconfound.data import annotated
from unconfound.data.dataset import as_pandas, require_same_index
from unconfound.data.groups import group_name
from unconfound.data.rows import Rows
from unconfound.encoding.inputs import Inputs
from unconfound.encoding.unfitted import readable_of
from unconfound.errors import FitWarning, InputError, listing
from unconfound.estimator.base import Clusterer
from unconfound.evaluation.clustering import NOISE, Clustering
from unconfound.evaluation.description import COLUMNS, description
from unconfound.findings import shown_once, warn
from unconfound.fitting.recutting import require_rows
from unconfound.model.intake import as_dataset, read_rows
from unconfound.streaming.collections import is_dask, source_of


@shown_once()
def describe(
    labels: Any,
    X: Any,
    *,
    confounder: Any = None,
    sample_weight: Any = None,
    inputs: Inputs | None = None,
    continuous: Collection[str | int] | None = None,
    categorical: Collection[str | int] | None = None,
) -> pd.DataFrame:
    """Compare each cluster with the other rows of the same groups, in every feature.

    There is a row for each cluster and feature, with each cluster's best first. `effect` is in standard deviations, and
    `q` is corrected for the number of tests. For clusters that were found in these same features, `q` is too small.

    Parameters
    ----------
    labels : each row's cluster, from any tool, with -1 for none; or a model of ours that was fitted on `X`
    X : the features, as for `fit`. With an AnnData, `labels` and `confounder` may name columns of `obs`.
        Of a Dask collection, a sample is compared.
    confounder : vector, or table of several. Rows are compared only within its groups.
    sample_weight : how much each row counts. The tests then use the effective number of rows.
    inputs, continuous, categorical : as for the estimators. A model brings its own `inputs`.
    """
    source = None
    if isinstance(labels, Clusterer):
        fitted = labels.__fitted__
        require_rows(fitted)
        labels, source, inputs = fitted.labels, fitted.encoding.source, inputs or fitted.settings["inputs"]
    if is_dask(X):
        parts = source_of(X, confounder=confounder, weights=sample_weight, labels=labels)
        data = sample_of(parts, np.random.default_rng(0)).data
        labels, X, sample_weight = data.labels, data.dataset, data.weights
        confounder = None if confounder is None else data.confounder
    dataset = as_dataset(X, source)
    confounder = annotated.by_name(X, confounder)
    labels = as_pandas(annotated.by_name(X, labels))
    labels = labels.squeeze("columns") if isinstance(labels, pd.DataFrame) else labels
    if np.ndim(labels) != 1 or len(labels) != dataset.shape[0]:
        raise InputError(f"X has shape {dataset.shape}, and the labels {np.shape(labels)}. Give one for each row.")
    require_same_index({"the labels": labels, **dataset.views_in_words})
    given = Rows.of(dataset, confounder=confounder, weights=annotated.by_name(X, sample_weight))
    settings = {"scale": "none", "inputs": inputs, "continuous": continuous, "categorical": categorical}
    choices, coded = read_rows(given, settings)
    clustering = Clustering.of(labels, coded)

    left_out = pd.Series(np.asarray(labels, object)[~clustering.assigned]).dropna().map(group_name)
    if markers := set(left_out) - {NOISE, ""}:
        warn(
            f"The labels {listing(markers)} are read as missing, and their rows are left out. Rename any cluster.",
            FitWarning,
        )
    rows = np.flatnonzero(clustering.assigned)
    readable = readable_of(dataset if clustering.assigned.all() else dataset[rows], coded.confounder[rows], choices)
    if not readable.features:
        raise InputError("X has no numbers, categories, genes or words to describe the clusters by. Give some.")
    own = replace(coded, weights=coded.relative_weights())[rows]
    table = description(readable.features, clustering.labels[rows], len(clustering.names), own.confounder, own.weights)

    is_compared = table["effect"].notna().groupby(table["cluster"]).any()
    if not is_compared.all():
        alone = [clustering.names[cluster] for cluster in is_compared.index[~is_compared]]
        warn(
            f"The clusters {listing(alone)} share no group with any other row, so nothing can be said of them.",
            FitWarning,
        )
    _, firsts = np.unique(clustering.labels[rows], return_index=True)
    as_given = np.asarray(labels)[rows[firsts]]
    return table.assign(cluster=as_given[table["cluster"]])[COLUMNS]
