"""How well the rows that a bound moved fit their new clusters, and what other bounds would cost."""

from dataclasses import dataclass

import numpy as np

from unconfound.algorithms.balance.assignment import nearly_balanced_labels
from unconfound.algorithms.balance.bounds import Bound, achieved, stratify
from unconfound.algorithms.balance.meaning import with_meaning
from unconfound.algorithms.balance.price import Price
from unconfound.data.matrices import dense, some_rows
from unconfound.evaluation.clustering import Clustering, Sample
from unconfound.model.fitted import OUTLIER, Fitted
from unconfound.model.labelling import Labelled

_GAPS = (0.005, 0.01, 0.02, 0.05, 0.1, 0.2)
_RATIOS = (0.95, 0.9, 0.8, 0.7, 0.5)
_FEWEST_EXAMINED = 5
_NEARLY_ALL = 0.8
_ROWS_FOR_THE_CURVE = 20_000
_MOST_CELLS = 300  # combinations of groups × clusters; with more, each point of the curve takes seconds


@dataclass(frozen=True)
class Arrivals:
    """The rows that were moved into one cluster, beside those that were in it anyway."""

    cluster: str
    rows: int
    confidence: float  # the method's mean probability of this cluster
    confidence_of_the_rest: float | None
    trait: str | None  # the cluster's first
    examined: int  # moved rows of the sample that have a value for it
    with_trait: float | None  # the share of those
    with_trait_of_the_rest: float | None

    @property
    def are_out_of_place(self) -> bool:
        """Whether enough were examined, and hardly any has a trait that nearly all the others have."""
        if self.examined < _FEWEST_EXAMINED or self.with_trait is None or self.with_trait_of_the_rest is None:
            return False
        return self.with_trait < 1 - _NEARLY_ALL < _NEARLY_ALL < self.with_trait_of_the_rest


@dataclass(frozen=True)
class Offer:
    """What one bound would cost."""

    max_gap: float | None
    min_ratio: float | None
    moved: float  # the share of the rows
    added_distance: float


def arrivals(clustering: Clustering, sample: Sample | None, moved: np.ndarray) -> list[Arrivals]:
    found = []
    for cluster in np.unique(clustering.labels[moved]):
        is_member = clustering.labels == cluster
        confidence = np.ones(len(moved)) if clustering.confidence is None else clustering.confidence
        trait, has_trait = _first_trait(sample, int(cluster))
        is_examined = np.zeros(0, bool) if sample is None else is_member[sample.rows] & ~np.isnan(has_trait)
        was_moved = np.zeros(0, bool) if sample is None else moved[sample.rows]
        found.append(
            Arrivals(
                cluster=clustering.names[cluster],
                rows=int((is_member & moved).sum()),
                confidence=float(confidence[is_member & moved].mean()),
                confidence_of_the_rest=_mean(confidence[is_member & ~moved]),
                trait=trait,
                examined=int((is_examined & was_moved).sum()),
                with_trait=_mean(has_trait[is_examined & was_moved]),
                with_trait_of_the_rest=_mean(has_trait[is_examined & ~was_moved]),
            )
        )
    return found


def _first_trait(sample: Sample | None, cluster: int) -> tuple[str | None, np.ndarray]:
    """Its name, and 1, 0 or NaN for each sampled row. A row has a measurement if it is nearer the cluster's mean."""
    if sample is None:
        return None, np.zeros(0)
    best = sample.traits[sample.traits["cluster"] == cluster]
    if best.empty:
        return None, np.full(len(sample.rows), np.nan)
    trait = best.iloc[0]
    features = sample.readable.features[trait["block"]]
    values = dense(features.only(np.array([trait["position"]])).with_gaps().values)[:, 0]
    if features.marks_by_presence:
        return trait["feature"], np.where(np.isnan(values), np.nan, values > 0)
    is_nearer = np.abs(values - trait["inside"]) < np.abs(values - trait["outside"])
    return f"{'high' if trait['effect'] > 0 else 'low'} {trait['feature']}", np.where(
        np.isnan(values), np.nan, is_nearer
    )


def _mean(values: np.ndarray) -> float | None:
    return float(values.mean()) if len(values) else None


def price_curve(fitted: Fitted, rows: Labelled) -> list[Offer]:
    """Estimates at several gaps, or at several ratios for a model that bounds only those. From loose to tight."""
    counted = rows.counted_rows()
    chosen = counted[some_rows(len(counted), _ROWS_FOR_THE_CURVE, np.random.default_rng(0))]
    of_all_rows = fitted.attributes(rows.covariates, rows.labels != OUTLIER)
    attributes = [attribute.sample(chosen) for attribute in of_all_rows]
    clusters, blind = np.unique(rows.costs[chosen].argmin(1), return_inverse=True)
    if not attributes or not all(each.groups for each in attributes):
        return []
    if len(stratify(attributes)[1]) * len(clusters) > _MOST_CELLS:
        return []

    embedding = rows.embedding[chosen]
    costs = with_meaning(rows.costs[chosen][:, clusters], embedding)
    gap, ratio = achieved(blind, attributes)
    own = fitted.bound or Bound()
    if own.min_ratio is not None and own.max_gap is None:
        offers = [Offer(None, ratio, 0.0, 0.0)]
        bounds = [Bound(None, each) for each in sorted({*_RATIOS, own.min_ratio}) if each > ratio]
    else:
        offers = [Offer(gap, own.min_ratio, 0.0, 0.0)] if own.min_ratio is None else []
        gaps = sorted({*_GAPS, _GAPS[0] if own.max_gap is None else own.max_gap}, reverse=True)
        bounds = [Bound(each, own.min_ratio) for each in gaps if each < gap]
    for bound in bounds:
        if (labels := nearly_balanced_labels(costs, attributes, bound)) is not None:
            price = Price.of(blind, labels, attributes, embedding, fitted.centres[clusters])
            offers.append(Offer(bound.max_gap, bound.min_ratio, float(price.moved.mean()), price.added_distance))
    return offers
