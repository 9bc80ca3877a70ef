"""`audit`, and its result: findings with a verdict, as a dict or a page."""

import html
import math
from collections.abc import Collection, Mapping
from dataclasses import asdict, dataclass, replace
from numbers import Integral
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from sklearn.utils.validation import check_is_fitted

from unconfound import annotated
from unconfound.auditing.clustering import Clustering, Encoded, Sample
from unconfound.auditing.findings import Findings
from unconfound.auditing.origin import Origin
from unconfound.auditing.verdict import Verdict
from unconfound.confounder import Confounder, kinds_as_fitted
from unconfound.dataset import Dataset, as_pandas, checked_matrix, require_same_index
from unconfound.encoding.inputs import Inputs
from unconfound.encoding.numbers import require_finite
from unconfound.encoding.views import Encoding
from unconfound.errors import InputError, listing
from unconfound.io import atomic
from unconfound.matrices import Matrix, dense, fingerprint
from unconfound.methods.base import Clusterer, Labelling
from unconfound.methods.intake import as_dataset, encoding_choices, random_source, read_confounder, read_with_kept
from unconfound.report.page import render
from unconfound.selection.stability import Stability

AUDIT_FORMAT = 1
MOST_REFITS = 100


@dataclass(frozen=True, repr=False)
class Audit:
    """The result of `audit`. In a notebook it shows as the report."""

    _findings: Findings
    _verdict: Verdict
    _origin: Origin
    _clustering: Clustering
    _sample: Sample | None
    _sensitive: bool

    @property
    def verdict(self) -> str:
        """One sentence."""
        return self._verdict.headline

    @property
    def warnings(self) -> list[str]:
        return [flag.message for flag in self._verdict.flags]

    @property
    def leakage(self) -> float:
        """From 0 to 1, for the confounder that the clusters tell most about."""
        return max((each.clusters.leakage for each in self._findings.confounders), default=0.0)

    @property
    def p_value(self) -> float:
        """Of the test that the clusters are independent of each confounder; by Bonferroni for several."""
        values = [each.clusters.p_value for each in self._findings.confounders]
        return min(1.0, len(values) * min(values)) if values else 1.0

    @property
    def max_gap(self) -> float:
        """The most by which a group's share of a cluster differs from its share of all rows."""
        return max((each.shares.max_gap for each in self._findings.confounders), default=0.0)

    @property
    def min_ratio(self) -> float:
        """The least that a group's share of a cluster is, over its share of all rows."""
        return min((each.shares.min_ratio for each in self._findings.confounders), default=1.0)

    @property
    def row_stability(self) -> np.ndarray | None:
        """For each row, the share of the refits that kept it in its cluster; None without refits."""
        return None if self._origin.stability is None else self._origin.stability.rows

    def to_dict(self) -> dict[str, Any]:
        """Everything that was measured, in JSON's types: the content of audit.json."""
        verdict = {"verdict": self.verdict, "details": self._verdict.details, "flags": asdict(self._verdict)["flags"]}
        worst = {name: getattr(self, name) for name in ("leakage", "p_value", "max_gap", "min_ratio")}
        head = {"format_version": AUDIT_FORMAT, "sensitive": self._sensitive}
        return _plain(head | verdict | worst | asdict(self._findings) | self._origin.record())

    def to_html(self, path: str | PathLike[str] | None = None) -> str:
        """The report, as one page that needs no network. With a path, it is also written there."""
        page = render(self._findings, self._verdict, self._origin, self._clustering, self._sample)
        if path is not None:
            atomic.write(Path(path), page.encode(errors="backslashreplace"))
        return page

    def __repr__(self) -> str:
        return "\n".join([self.verdict, *self._verdict.details, *(f"- {warning}" for warning in self.warnings)])

    def _repr_html_(self) -> str:
        frame = 'sandbox="allow-scripts" title="unconfound report" style="width:100%;height:720px;border:0"'
        return f'<div><iframe {frame} srcdoc="{html.escape(self.to_html())}"></iframe></div>'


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
) -> Audit:
    """Measure what a clustering tells about a confounder, what it kept, and what each cluster is.

    Parameters
    ----------
    labels : each row's cluster, from any tool, with -1 for none; or a model of ours that was fitted on `X`
    confounder : vector, or table of several
    X : the features, as for `fit`. They add plain k-means to compare with, the structure kept, profiles and maps.
        With an AnnData, `labels` and `confounder` may be names of columns of `obs`.
    embedding : the space in which the clusters were found, to probe for the confounder. A model brings its own.
    sensitive : whether the confounder is an attribute that the clusters should mirror, and not a nuisance
    stability : the number of refits on resampled rows; it needs a model
    keep : the factors that a model was told to keep
    scale, inputs, continuous, categorical : as for the estimators. A model brings its own.
    """
    rng = random_source(random_state)
    require_refits(stability)
    if confounder is None:
        raise InputError("An audit needs the confounder: one value for each row.")
    if annotated.is_annotated(X):
        labels, confounder = (
            annotated.columns(X.obs, each) if _is_names(each) else each for each in (labels, confounder)
        )
        labels = labels.squeeze("columns") if isinstance(labels, pd.DataFrame) else labels
    if isinstance(labels, Clusterer):
        return _audit_of_model(labels, X, embedding, confounder, keep, sensitive, stability, rng)
    if keep is not None:
        raise InputError("keep is for a model that was fitted with it. Leave it out, or give the model.")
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
    choices, *kinds = encoding_choices(dataset, confounder, scale, inputs, continuous, categorical, allow_missing=True)
    parts = confounder if isinstance(confounder, Mapping) else {"the confounder": confounder}
    views = {} if dataset is None else {f"view {name!r}": view for name, view in dataset.views.items()}
    require_same_index({"the labels": labels, "the embedding": embedding, **views, **parts})
    coded = Confounder.read(confounder, (len(labels),), *kinds)
    clustering = Clustering.of(labels, coded)
    embedding = None if embedding is None else checked_embedding(embedding, len(labels))
    encoded = None if dataset is None else (dataset, *Encoding.fit(dataset, coded, choices))
    origin = Origin(checksums={} if encoded is None else _checksums(encoded[2]))
    return assess(clustering, encoded, embedding, origin, sensitive=sensitive, rng=rng)


def assess(
    clustering: Clustering,
    encoded: Encoded | None,
    embedding: Matrix | None,
    origin: Origin,
    *,
    sensitive: bool,
    rng: np.random.Generator,
    ids: Any = None,
) -> Audit:
    """The audit of checked input."""
    return assess_sample(
        clustering, Sample.of(clustering, encoded, embedding, ids, rng), origin, sensitive=sensitive, rng=rng
    )


def assess_sample(
    clustering: Clustering, sample: Sample | None, origin: Origin, *, sensitive: bool, rng: np.random.Generator
) -> Audit:
    findings = Findings.of(clustering, sample, rng)
    if origin.stability is not None:
        scored = [replace(each, stability=origin.stability.clusters[int(each.cluster)]) for each in findings.profiles]
        findings = replace(findings, profiles=scored)
    verdict = Verdict.of(findings, origin, sensitive=sensitive)
    return Audit(findings, verdict, origin, clustering, sample, sensitive)


def assess_fit(
    model: Clusterer,
    dataset: Dataset,
    result: Labelling,
    origin: Origin,
    *,
    sensitive: bool,
    refits: int,
    rng: np.random.Generator,
    truth: Any = None,
    ids: Any = None,
) -> Audit:
    """The audit of a model on its training rows. Stability compares blind labels, before any bound."""
    stability = None
    if refits:
        stability = Stability.of(result.costs.argmin(1), model._refits(result, refits, rng), model.n_clusters_)
    clustering, encoded = (
        Clustering.of(result.labels, result.confounder, truth),
        (dataset, model._encoding, result.views),
    )
    origin = replace(origin, model=model, stability=stability)
    return assess(clustering, encoded, result.embedding, origin, sensitive=sensitive, rng=rng, ids=ids)


def checked_embedding(embedding: Any, n_rows: int) -> Matrix:
    matrix = checked_matrix(as_pandas(embedding), "The embedding: ")
    if matrix.ndim != 2 or matrix.shape[0] != n_rows:
        raise InputError(f"The embedding has shape {matrix.shape}. It needs one row for each of the {n_rows:,} labels.")
    require_finite(matrix, "the embedding", allow_missing=False)
    return matrix


def require_refits(count: object) -> None:
    if not isinstance(count, Integral) or isinstance(count, bool) or not 0 <= int(count) <= MOST_REFITS:
        raise InputError(f"stability (--stability) is a number of refits from 0 to {MOST_REFITS}, not {count!r}.")


def _audit_of_model(
    model: Clusterer,
    X: Any,
    embedding: Any,
    confounder: Any,
    keep: Any,
    sensitive: bool,
    refits: int,
    rng: np.random.Generator,
) -> Audit:
    check_is_fitted(model)
    remedy = "For other rows, give model.predict(X) as the labels."
    if X is None:
        raise InputError("To audit a model, give X= too: the rows that it was fitted on.")
    dataset = as_dataset(X, model._encoding.source)
    kinds = kinds_as_fitted(model._variables, confounder)
    coded = (
        read_confounder(dataset, confounder, *kinds)
        if keep is None
        else read_with_kept(dataset, confounder, keep, *kinds)
    )
    if keep is None and (choice := Origin(model=model).choice) is not None and choice.kept_a_factor:
        raise InputError("This model was fitted with keep=. Give the audit the same, so that it judges the same task.")
    is_as_fitted = [each.groups for each in coded.variables] == list(model.groups_.values())
    groups = coded if is_as_fitted else Confounder.read(None, dataset.shape)
    result = replace(model._labelling(model._new_views(dataset), groups, [], None), confounder=coded)
    can_repeat = is_as_fitted or not model._labels_use_groups
    stayed = np.ones(len(model.labels_), bool) if model.balance_ is None else ~model.balance_.moved
    if len(result.labels) != len(stayed) or (can_repeat and (result.labels == model.labels_)[stayed].mean() < 0.99):
        raise InputError(
            f"These are not the {len(stayed):,} rows that the model was fitted on, in their order. {remedy}"
        )
    if refits and not is_as_fitted:
        raise InputError(f"To refit the model, give the confounders that it was fitted with: {listing(model.groups_)}.")
    result = replace(result, labels=model.labels_, price=model.balance_)
    if embedding is not None:
        result = replace(result, embedding=dense(checked_embedding(embedding, len(stayed))))
    return assess_fit(
        model, dataset, result, Origin(checksums=_checksums(result.views)), sensitive=sensitive, refits=refits, rng=rng
    )


def _is_names(value: Any) -> bool:
    return isinstance(value, str) or (
        isinstance(value, list) and len(value) < 10 and all(isinstance(v, str) for v in value)
    )


def _checksums(views: list[Matrix]) -> dict[str, str]:
    return {"the encoded features": fingerprint(views)}


def _plain(value: Any) -> Any:
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if isinstance(value, dict):
        return {name: _plain(item) for name, item in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value
