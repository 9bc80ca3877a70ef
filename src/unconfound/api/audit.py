"""`audit`: a caller's labels or model, checked."""

from collections.abc import Collection, Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd

from unconfound.api.audit_result import Audit
from unconfound.api.in_parts import audit_parts, checked_embedding
from unconfound.data import annotated
from unconfound.data.dataset import as_pandas, require_same_index
from unconfound.data.groups import require_pool_size
from unconfound.data.matrices import Matrix, dense, fingerprint, side_by_side
from unconfound.data.rows import Rows
from unconfound.encoding.inputs import Inputs
from unconfound.encoding.views import Encoding
from unconfound.errors import InputError, listing
from unconfound.estimator.base import Clusterer
from unconfound.evaluation.assessment import assess, assess_fit, require_refits
from unconfound.evaluation.clustering import Clustering
from unconfound.evaluation.origin import Origin
from unconfound.findings import shown_once
from unconfound.fitting.recutting import require_rows
from unconfound.model.fitted import Fitted
from unconfound.model.intake import (
    as_dataset,
    random_source,
    read_for_model,
    read_rows,
    rows_only,
)
from unconfound.model.labelling import Encoded, Fit, label
from unconfound.streaming.collections import computed, is_dask, parts_of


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
) -> Audit:
    """Measure what a clustering tells about a confounder, what it kept, and what each cluster is.

    Parameters
    ----------
    labels : each row's cluster, from any tool, with -1 for none; or a model of ours that was fitted on `X`
    confounder : vector, or table of several
    X : the features, as for `fit`. They add plain k-means to compare with, the structure kept, profiles and maps.
        With an AnnData, `labels`, `confounder` and `keep` may name columns of `obs`, and `embedding` one of `obsm`.
    embedding : the space in which the clusters were found, to probe for the confounder. A model brings its own.
    sensitive : whether the confounder is an attribute that the clusters should mirror, and not a nuisance
    stability : the number of refits on resampled rows; it needs a model
    keep : known factors whose effect was to survive; the audit probes whether it did
    sample_weight : how much each row counts in the shares, the leakage and the traits
    scale, inputs, continuous, categorical, pool_under : as for the estimators. A model brings its own.
    """
    rng = random_source(random_state)
    require_refits(stability)
    require_pool_size(pool_under)
    sample_weight = annotated.by_name(X, sample_weight)
    if confounder is None:
        raise InputError("An audit needs the confounder: one value for each row.")
    labels, confounder, keep = (annotated.by_name(X, each) for each in (labels, confounder, keep))
    if annotated.is_annotated(X):
        labels = labels.squeeze("columns") if isinstance(labels, pd.DataFrame) else labels
        if isinstance(embedding, str):
            embedding = side_by_side([view.matrix for view in annotated.parts(X, None, embedding)[0].values()])
    if isinstance(labels, Clusterer):
        require_rows(labels.__fitted__)
    settings = {"scale": scale, "inputs": inputs, "continuous": continuous, "categorical": categorical}
    if is_dask(X):
        if embedding is not None or stability:
            raise InputError("An audit of a Dask collection takes no embedding= or stability=. Give it a sample.")
        if isinstance(labels, Clusterer):
            settings = {name: getattr(labels, name) for name in settings}
            pool_under = pool_under or labels.pool_under
            _require_weights(labels.__fitted__, sample_weight)
            labels = labels.labels_
        parts, runner = parts_of(X, confounder, keep, weights=sample_weight, labels=labels)
        return Audit(audit_parts(parts, runner, settings, pool_under, Origin(), sensitive, rng))
    labels, confounder, keep, sample_weight = map(computed, (labels, confounder, keep, sample_weight))
    if isinstance(labels, Clusterer):
        model = labels.__fitted__.with_settings(pool_under=pool_under or labels.pool_under)
        return _audit_of_model(model, X, embedding, confounder, keep, sample_weight, sensitive, stability, rng)
    if hasattr(labels, "fit"):
        raise InputError(f"A {type(labels).__name__} cannot be audited as it is. Give its labels, as from predict(X).")
    if stability:
        raise InputError(
            "Stability is measured by refitting, so give a fitted unconfound model in place of the labels."
        )
    labels = as_pandas(labels)
    if np.ndim(labels) != 1 or not len(labels):
        raise InputError(f"The labels must be a vector with one value for each row, not of shape {np.shape(labels)}.")
    dataset = None if X is None else as_dataset(X)
    if dataset is not None and dataset.shape[0] != len(labels):
        raise InputError(f"X has shape {dataset.shape}, but there are {len(labels):,} labels. Rows are samples.")
    named = confounder if isinstance(confounder, Mapping) else {"the confounder": confounder}
    views = {} if dataset is None else dataset.views_in_words
    require_same_index(
        {
            "the labels": labels,
            "the embedding": embedding,
            "keep": keep,
            "sample_weight": sample_weight,
            **views,
            **named,
        }
    )
    rows = Rows.of(dataset or rows_only(len(labels)), confounder=confounder, keep=keep, weights=sample_weight)
    choices, coded = read_rows(rows, settings)
    clustering = Clustering.of(labels, coded, pool_under=pool_under)
    embedding = None if embedding is None else checked_embedding(embedding, len(labels))
    encoded = None if dataset is None else (dataset, *Encoding.fit(dataset, coded.confounder, choices))
    origin = Origin(checksums={} if encoded is None else _checksums(encoded[2]))
    return Audit(assess(clustering, encoded, embedding, origin, sensitive=sensitive, rng=rng))


def _audit_of_model(
    model: Fitted,
    X: Any,
    embedding: Any,
    confounder: Any,
    keep: Any,
    sample_weight: Any,
    sensitive: bool,
    refits: int,
    rng: np.random.Generator,
) -> Audit:
    remedy = "For other rows, give model.predict(X) as the labels."
    if X is None:
        raise InputError("To audit a model, give X= too: the rows that it was fitted on.")
    dataset = as_dataset(X, model.encoding.source)
    coded = read_for_model(model, Rows.of(dataset, confounder=confounder, keep=keep, weights=sample_weight))
    _require_weights(model, sample_weight)
    has_kept = (choice := model.solution.choice) is not None and choice.kept_a_factor
    if has_kept and keep is None:
        raise InputError("This model was fitted with keep=. Give the audit the same, so that it judges the same task.")
    if refits and keep is not None and not has_kept:
        raise InputError("This model was fitted without keep=, so leave that out to measure its stability.")
    is_as_fitted = [each.groups for each in coded.confounder.variables] == list(model.groups.values())
    groups = coded if is_as_fitted else None
    result = replace(label(model, Encoded.of(model, dataset), groups), covariates=coded)
    can_repeat = is_as_fitted or not model.method.labels_use_groups
    stayed = np.ones(len(model.labels), bool) if model.price is None else ~model.price.moved
    if len(result.labels) != len(stayed) or (can_repeat and (result.labels == model.labels)[stayed].mean() < 0.99):
        raise InputError(
            f"These are not the {len(stayed):,} rows that the model was fitted on, in their order. {remedy}"
        )
    if refits and not is_as_fitted:
        raise InputError(f"To refit the model, give the confounders that it was fitted with: {listing(model.groups)}.")
    result = replace(result, labels=model.labels, price=model.price)
    if embedding is not None:
        result = replace(result, embedding=dense(checked_embedding(embedding, len(stayed))))
    origin = Origin(checksums=_checksums(result.views))
    return Audit(assess_fit(Fit(model, result), dataset, origin, sensitive=sensitive, refits=refits, rng=rng))


def _require_weights(model: Fitted, sample_weight: Any) -> None:
    if model.weighting is not None and sample_weight is None:
        raise InputError(
            "This model was fitted with sample_weight=. Give the audit the same, or give it model.labels_."
        )


def _checksums(views: list[Matrix]) -> dict[str, str]:
    return {"the encoded features": fingerprint(views)}
