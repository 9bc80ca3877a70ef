"""`audit`: a caller's labels or model, checked."""

from collections.abc import Collection, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from unconfound.api.audit_result import Audit
from unconfound.api.given_labels import assess_labels, checked_embedding, origin_of_views, sample_of
from unconfound.data import annotated
from unconfound.data.dataset import Dataset, as_pandas, require_same_index
from unconfound.data.groups import require_pool_size
from unconfound.data.matrices import dense, side_by_side
from unconfound.data.rows import Rows
from unconfound.data.variables import Variable
from unconfound.encoding.inputs import Inputs
from unconfound.errors import InputError, listing
from unconfound.estimator.base import Clusterer
from unconfound.evaluation.assessment import Assessment, assess_fit, require_refits, stability_of
from unconfound.findings import shown_once
from unconfound.fitting.recutting import SAME_ROWS, has_the_fits_leaves, require_rows
from unconfound.model.fitted import Fitted
from unconfound.model.intake import (
    as_dataset,
    random_source,
    read_for_model,
)
from unconfound.model.labelling import Fit, Labelled
from unconfound.streaming.collections import computed, is_dask, source_of
from unconfound.streaming.labelling import Chunk, Labeller, Pass
from unconfound.streaming.sinks import tally_of
from unconfound.streaming.source import RowSource
from unconfound.streaming.tally import Tally


@shown_once()
def audit(
    labels: Any,
    confounder: Any,
    *,
    X: Any = None,
    embedding: Any = None,
    sensitive: bool = False,
    stability: int = 0,
    keep: Any = None,
    scale: str = "auto",
    inputs: Inputs | None = None,
    continuous: Collection[str | int] | None = None,
    categorical: Collection[str | int] | None = None,
    random_state: Any = 0,
    sample_weight: Any = None,
    pool_under: int | None = None,
    sample: Any = None,
) -> Audit:
    """Measure what a clustering tells about a confounder, what it kept, and what each cluster is.

    Parameters
    ----------
    labels : each row's cluster, from any tool, with -1 for none; or a model of ours that was fitted on `X`
    confounder : vector, or table of several
    X : the features, as for `fit`. They add plain k-means to compare with, the structure kept, profiles and maps.
        With an AnnData, the vectors may be names of columns of `obs`, and `embedding` that of an entry of `obsm`.
    embedding : the space in which the clusters were found, to probe for the confounder. A model brings its own.
    sensitive : whether the confounder is an attribute that the clusters should mirror, and not a nuisance
    stability : the number of refits on resampled rows; it needs a model
    keep : known factors whose effect was to survive; the audit probes whether it did
    sample_weight : how much each row counts in the shares, the leakage and the traits
    sample : each row's donor or the like. Chance is then judged by whole samples, not by rows. Without it, a confounder
        that is nested in another is the sample for that one.
    scale, inputs, continuous, categorical, pool_under : as for the estimators. A model brings its own.
    """
    rng = random_source(random_state)
    require_refits(stability)
    require_pool_size(pool_under)
    sample_weight = annotated.by_name(X, sample_weight)
    if confounder is None:
        raise InputError("An audit needs the confounder: one value for each row.")
    labels, confounder, keep, sample = (annotated.by_name(X, each) for each in (labels, confounder, keep, sample))
    if annotated.is_annotated(X):
        labels = labels.squeeze("columns") if isinstance(labels, pd.DataFrame) else labels
        if isinstance(embedding, str):
            embedding = side_by_side([view.matrix for view in annotated.parts(X, None, embedding)[0].values()])
    roles = {
        "confounder": confounder,
        "keep": keep,
        "weights": sample_weight,
        "embedding": embedding,
        "samples": sample,
    }
    if isinstance(labels, Clusterer):
        model = labels.__fitted__
        model = model.with_settings(pool_under=pool_under or model.settings["pool_under"])
        return Audit(_assess_model(model, X, roles, sensitive, stability, rng))
    if hasattr(labels, "fit"):
        raise InputError(f"A {type(labels).__name__} cannot be audited as it is. Give its labels, as from predict(X).")
    if stability:
        raise InputError(
            "Stability is measured by refitting, so give a fitted unconfound model in place of the labels."
        )
    settings = {"scale": scale, "inputs": inputs, "continuous": continuous, "categorical": categorical}
    source = _in_parts(X, labels, roles) if is_dask(X) else RowSource.of(_checked_rows(X, labels, roles))
    return Audit(assess_labels(source, settings, pool_under, None, sensitive, rng))


def _in_parts(X: Any, labels: Any, roles: dict[str, Any]) -> RowSource:
    embedding = dense(roles["embedding"]) if sparse.issparse(roles["embedding"]) else roles["embedding"]
    return source_of(X, None, labels=labels, **roles | {"embedding": embedding})


def _checked_rows(X: Any, labels: Any, roles: dict[str, Any]) -> Rows:
    labels = as_pandas(computed(labels))
    roles = {role: computed(values) for role, values in roles.items()}
    if np.ndim(labels) != 1 or not len(labels):
        raise InputError(f"The labels must be a vector with one value for each row, not of shape {np.shape(labels)}.")
    dataset = None if X is None else as_dataset(X)
    if dataset is not None and dataset.shape[0] != len(labels):
        raise InputError(f"X has shape {dataset.shape}, but there are {len(labels):,} labels. Rows are samples.")
    confounder = roles["confounder"]
    named = confounder if isinstance(confounder, Mapping) else {"the confounder": confounder}
    others = {
        "the embedding": roles["embedding"],
        "keep": roles["keep"],
        "sample_weight": roles["weights"],
        "sample": roles["samples"],
    }
    require_same_index({"the labels": labels, **others, **({} if dataset is None else dataset.views_in_words), **named})
    if dataset is None:
        return Rows(Dataset({}), pd.Series(range(len(labels))), labels=labels, **roles)
    return Rows.of(dataset, labels=labels, **roles)


def _assess_model(
    model: Fitted, X: Any, roles: dict[str, Any], sensitive: bool, refits: int, rng: np.random.Generator
) -> Assessment:
    """Label the rows again, to check that they are the model's, and audit it with the labels that it holds."""
    require_rows(model)
    if X is None:
        raise InputError("To audit a model, give X= too: the rows that it was fitted on.")
    if model.weighting is not None and roles["weights"] is None:
        raise InputError(
            "This model was fitted with sample_weight=. Give the audit the same, or give it model.labels_."
        )
    has_kept = (choice := model.solution.choice) is not None and choice.kept_a_factor
    if has_kept and roles["keep"] is None:
        raise InputError("This model was fitted with keep=. Give the audit the same, so that it judges the same task.")
    if refits and roles["keep"] is not None and not has_kept:
        raise InputError("This model was fitted without keep=, so leave that out to measure its stability.")
    source = _in_parts(X, model.labels, roles) if is_dask(X) else source_of(X, model.encoding.source, **roles)
    drawn = sample_of(source, rng)
    data = drawn.data
    coded = read_for_model(model, data)
    is_as_fitted = _groups(coded.confounder.variables) == _groups(model.variables)
    labeller = Labeller(model, is_new=False, uses_groups=is_as_fitted)
    rows = labeller(data, coded)
    can_repeat = is_as_fitted or not model.method.labels_use_groups
    if drawn.n_rows != len(model.labels) or (can_repeat and not _repeats(model, rows, drawn.positions)):
        raise InputError(
            f"These are not the {len(model.labels):,} rows that the model was fitted on, in their order. For other "
            "rows, give model.predict(X) as the labels."
        )
    if refits and not is_as_fitted:
        raise InputError(f"To refit the model, give the confounders that it was fitted with: {listing(model.groups)}.")
    rows = replace(rows, labels=model.labels[drawn.positions])
    if data.embedding is not None:
        rows = replace(rows, embedding=dense(checked_embedding(data.embedding, len(data.ids))))
    fit = Fit(model, rows)
    stability = stability_of(fit, refits, rng)
    if stability is not None:  # a row outside the sample was in no refit
        by_row = pd.Series(stability.rows, drawn.positions).reindex(range(drawn.n_rows))
        stability = replace(stability, rows=by_row.to_numpy())
    tally = Tally.joined(list(Pass(source, labeller, rows if source.is_whole else None).each(_tally_as_fitted)))
    origin = replace(origin_of_views(rows.views), stability=stability)
    return assess_fit(fit, drawn, tally, origin, sensitive=sensitive, rng=rng)


def _groups(variables: list[Variable]) -> list[list[str] | None]:
    return [variable.groups for variable in variables]


def _repeats(model: Fitted, rows: Labelled, positions: np.ndarray) -> bool:
    """Whether these are the model's labels for the rows at these positions, but for those that its bound moved."""
    if model.revisions and model.leaves is not None:  # a row with an answer has that label, whatever its features say
        return has_the_fits_leaves(model, rows.leaves, positions)
    stayed = slice(None) if model.price is None else ~model.price.moved[positions]
    return (rows.labels == model.labels[positions])[stayed].mean() >= SAME_ROWS


def _tally_as_fitted(chunk: Chunk) -> Tally:
    """Count a chunk under the labels that came with it, if any did."""
    given = chunk.data.labels
    return tally_of(chunk if given is None else replace(chunk, rows=replace(chunk.rows, labels=given.to_numpy())), None)
