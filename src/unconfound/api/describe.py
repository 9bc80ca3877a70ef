"""`describe`: a caller's labels and features, checked."""

from collections.abc import Collection
from typing import Any

import numpy as np
import pandas as pd

from unconfound.data import annotated
from unconfound.data.confounder import Confounder
from unconfound.data.dataset import Dataset, as_pandas, require_same_index
from unconfound.data.matrices import some_rows
from unconfound.data.missing import blanked
from unconfound.encoding import assays
from unconfound.encoding.inputs import Inputs
from unconfound.encoding.readable import Readable
from unconfound.encoding.tables import read_columns
from unconfound.encoding.view import Choices, ViewEncoding, column_names
from unconfound.errors import InputError, listing, warn
from unconfound.estimator.base import Clusterer
from unconfound.estimator.intake import as_dataset, encoding_choices, read_confounder
from unconfound.evaluation.clustering import Clustering
from unconfound.evaluation.description import COLUMNS, description, strata_of

_ROWS_TO_JUDGE_A_MATRIX = 600  # only its kind is needed, and not its components


def describe(
    labels: Any,
    X: Any,
    *,
    confounder: Any = None,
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
    confounder : vector, or table of several. Rows are compared only within its groups.
    inputs, continuous, categorical : as for the estimators. A model brings its own `inputs`.
    """
    source = None
    if isinstance(labels, Clusterer):
        fitted = labels.__fitted__
        labels, source, inputs = fitted.labels, fitted.encoding.source, inputs or fitted.settings["inputs"]
    dataset = as_dataset(X, source)
    confounder = annotated.by_name(X, confounder)
    labels = as_pandas(annotated.by_name(X, labels))
    labels = labels.squeeze("columns") if isinstance(labels, pd.DataFrame) else labels
    if np.ndim(labels) != 1 or len(labels) != dataset.shape[0]:
        raise InputError(f"X has shape {dataset.shape}, and the labels {np.shape(labels)}. Give one for each row.")
    require_same_index({"the labels": labels, **{f"view {name!r}": view for name, view in dataset.views.items()}})
    choices, *kinds = encoding_choices(dataset, confounder, "none", inputs, continuous, categorical, allow_missing=True)
    coded = read_confounder(dataset, confounder, kinds[0], kinds[1], choices.inputs.missing)
    clustering = Clustering.of(labels, coded)

    rows = np.flatnonzero(clustering.assigned)
    readable = _readable(dataset if clustering.assigned.all() else dataset[rows], coded[rows], choices)
    if not readable.features:
        raise InputError("X has no numbers, categories, genes or words to describe the clusters by. Give some.")
    table = description(readable.features, clustering.labels[rows], len(clustering.names), strata_of(coded[rows]))

    is_compared = table["effect"].notna().groupby(table["cluster"]).any()
    if not is_compared.all():
        alone = [clustering.names[cluster] for cluster in is_compared.index[~is_compared]]
        warn(f"The clusters {listing(alone)} share no group with any other row, so nothing can be said of them.")
    _, firsts = np.unique(clustering.labels[rows], return_index=True)
    as_given = np.asarray(labels)[rows[firsts]]
    return table.assign(cluster=as_given[table["cluster"]])[COLUMNS]


def _readable(dataset: Dataset, confounder: Confounder, choices: Choices) -> Readable:
    """With no pretrained encoder, since text is described by its words."""
    readable = Readable()
    views = assays.separated(dataset, choices.inputs.matrix).views
    for name, data in views.items():
        data = blanked(data, choices.inputs.missing or {})
        if isinstance(data, pd.DataFrame):
            data = _without_media(data.set_axis(column_names(data), axis=1), choices, readable)
            rows = np.arange(len(data))
        else:
            rows = some_rows(data.shape[0], _ROWS_TO_JUDGE_A_MATRIX, np.random.default_rng(0))
        if data.shape[1]:
            sample = Dataset({name: data})[rows].views[name]
            view, _ = ViewEncoding.fit(name, sample, confounder[rows], choices)
            readable.add_view(view, data, is_only=len(views) == 1)
    return readable


def _without_media(frame: pd.DataFrame, choices: Choices, readable: Readable) -> pd.DataFrame:
    """The columns that can be encoded at once. The texts go to `readable`."""
    kinds, _ = read_columns(frame, choices.kinds)
    for name, kind in kinds.items():
        if kind == "text":
            readable.add_text(frame[name])
    return frame[[name for name, kind in kinds.items() if kind in ("number", "date", "category")]]
