"""All that an audit measures, from labels, a confounder and whatever else is at hand."""

import warnings
from collections.abc import Iterator
from dataclasses import dataclass, field, replace

import numpy as np
import pandas as pd
from sklearn.cluster import KMeans
from sklearn.exceptions import ConvergenceWarning

from unconfound import metrics
from unconfound.algorithms.balance.bounds import Attribute
from unconfound.data.variables import as_groups
from unconfound.evaluation import profiles
from unconfound.evaluation.clustering import Clustering, Sample
from unconfound.evaluation.leakage import Leakage, Traces
from unconfound.evaluation.profiles import Profile, StandIn
from unconfound.evaluation.shares import Cell, Shares
from unconfound.evaluation.structure import Structure, Ties

_FALSE_ALARMS = 0.05
_NOTABLE_LEAKAGE = 0.1
NOTABLE_PROBE = 0.3
_MOST_INTERSECTIONS = 2_000


@dataclass(frozen=True)
class Reading:
    """What one set of labels tells about one confounder."""

    leakage: float
    p_value: float
    max_gap: float

    @property
    def is_slight(self) -> bool:
        return self.leakage <= _NOTABLE_LEAKAGE


@dataclass(frozen=True)
class Evidence:
    """About one confounder, or about the intersections of several."""

    name: str
    continuous: bool  # its groups are then its quartiles
    clusters: Reading
    kmeans: Reading | None  # plain k-means on the same features
    shares: Shares
    unassigned: Cell | None = None  # a group whose share of the rows without a cluster is far from its share of all
    features: Traces | None = None
    embedding: Traces | None = None
    stand_ins: list[StandIn] = field(default_factory=list)


@dataclass(frozen=True)
class Survival:
    """How well a held-out probe recovers a factor that was to be kept: from 0, chance, to 1."""

    name: str
    features: float | None
    embedding: float | None

    @property
    def is_lost(self) -> bool:
        if self.features is None or self.embedding is None:
            return False
        return self.features > NOTABLE_PROBE and self.embedding < self.features / 2

    def __str__(self) -> str:
        spaces = {"embedding": self.embedding, "features": self.features}
        scores = (f"{score:.2f} from the {space}" for space, score in spaces.items() if score is not None)
        return f"A probe recovers {self.name!r}, which was to be kept, at {' and '.join(scores)}, out of 1."


@dataclass(frozen=True)
class Findings:
    rows: int
    unassigned: int
    confounders: list[Evidence]
    intersections: Evidence | None
    structure: Structure | None
    profiles: list[Profile]
    truth: dict[str, dict[str, float | None]]  # scores against known classes: {score: {whose: value}}
    kept: list[Survival]

    @classmethod
    def of(cls, clustering: Clustering, sample: Sample | None, rng: np.random.Generator) -> "Findings":
        kmeans, structure = None, None
        if sample is not None and sample.features is not None:
            with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):  # from repeated rows
                kmeans = _plain_kmeans(clustering, sample.features[sample.is_random], sample, rng)
                structure = _structure(clustering, sample, sample.features, rng)
        groups = {name: column[clustering.assigned] for name, column in clustering.groups.items()}
        attributes = Attribute.all_of(groups, intersections=_have_intersections(groups))
        evidence = [_evidence(clustering, sample, kmeans, attribute, rng) for attribute in attributes]
        return cls(
            rows=len(clustering.assigned),
            unassigned=int((~clustering.assigned).sum()),
            confounders=evidence[: len(groups)],
            intersections=evidence[-1] if len(evidence) > len(groups) else None,
            structure=structure,
            profiles=_profiles(clustering, sample),
            truth=_scores(clustering, kmeans),
            kept=[] if sample is None else list(_survivals(sample, rng)),
        )


def significance(n_confounders: int) -> float:
    """The level for each confounder's tests, by Bonferroni's correction. Several also have their intersections."""
    return _FALSE_ALARMS / max(1, n_confounders + (n_confounders > 1))


def _have_intersections(groups: dict[str, pd.Categorical]) -> bool:
    return len(groups) > 1 and 0 < len(pd.DataFrame(groups).dropna().drop_duplicates()) <= _MOST_INTERSECTIONS


def _plain_kmeans(clustering: Clustering, points: np.ndarray, sample: Sample, rng: np.random.Generator) -> np.ndarray:
    kmeans = KMeans(min(len(clustering.names), len(points)), n_init=3, random_state=rng.integers(2**31)).fit(points)
    labels = np.full(len(clustering.labels), -1, np.int16)  # for a row whose features are not at hand
    labels[slice(None) if sample.population is None else sample.population] = np.concatenate(
        [kmeans.predict(piece) for piece in sample.all_features()]
    )
    return labels[clustering.assigned]


def _survivals(sample: Sample, rng: np.random.Generator) -> Iterator[Survival]:
    if (kept := sample.kept) is None:
        return
    for variable, codes in zip(kept.variables, kept.codes.T, strict=True):
        if np.isnan(codes).all():
            continue
        groups, measurements = as_groups(variable, codes).codes.astype(int), None if variable.groups else codes
        spaces = (sample.features, sample.embedding)
        traces = [None if points is None else Traces.of(points, groups, measurements, rng) for points in spaces]
        if any(each is not None and each.linear_probe is not None for each in traces):
            yield Survival(variable.name, *(None if each is None else each.best_probe for each in traces))


def _structure(
    clustering: Clustering, sample: Sample, points: np.ndarray, rng: np.random.Generator
) -> Structure | None:
    usable = sample.is_random & sample.is_whole
    points, rows = points[usable], sample.rows[usable]
    confounder = replace(clustering.confounder[rows], kept=sample.kept and sample.kept[usable])
    if min(len(clustering.names), len(rows)) < 2 or not confounder.variables or np.isnan(confounder.codes).all(0).any():
        return None
    ties = Ties(points, confounder, len(clustering.names), rng)
    return ties.structure(clustering.labels[rows])


def _reading(labels: np.ndarray, attribute: Attribute, rng: np.random.Generator) -> Reading:
    if labels.min() < 0:
        labels, attribute = labels[labels >= 0], replace(attribute, codes=attribute.codes[labels >= 0])
    counts = attribute.counts(labels.astype(np.intp, copy=False))
    counts, leakage = counts[counts.any(1)], Leakage.of(counts, rng)
    gap = np.abs(counts / counts.sum(1, keepdims=True) - attribute.shares).max()
    return Reading(leakage.score, leakage.p_value, float(gap))


def _evidence(
    clustering: Clustering,
    sample: Sample | None,
    kmeans: np.ndarray | None,
    attribute: Attribute,
    rng: np.random.Generator,
) -> Evidence:
    name, labels = attribute.name, clustering.labels[clustering.assigned]
    level = significance(len(clustering.groups))
    counted = (
        _reading(labels, attribute, rng),
        None if kmeans is None else _reading(kmeans, attribute, rng),
        Shares.of(labels, clustering.names, attribute, level),
    )
    if name not in clustering.groups:
        return Evidence(name, False, *counted)
    position, unassigned = list(clustering.groups).index(name), None
    is_continuous = bool(clustering.confounder.is_continuous[position])
    if not clustering.assigned.all():
        (everyone,) = Attribute.all_of({name: clustering.groups[name]}, intersections=False)
        unassigned = Shares.of(clustering.assigned.astype(int), ["none", "any"], everyone, level).skewed
    if sample is None:
        return Evidence(name, is_continuous, *counted, unassigned)
    groups = clustering.groups[name].codes[sample.rows].astype(int)
    measurements = clustering.confounder.codes[sample.rows, position] if is_continuous else None
    features, embedding = (
        None if points is None else Traces.of(points, groups, measurements, rng)
        for points in (sample.features, sample.embedding)
    )
    stand_ins = profiles.stand_ins(sample.readable.features, groups)
    return Evidence(name, is_continuous, *counted, unassigned, features, embedding, stand_ins)


def _profiles(clustering: Clustering, sample: Sample | None) -> list[Profile]:
    sizes = np.bincount(clustering.labels[clustering.assigned])
    if sample is None:
        return [Profile(name, int(size), [], []) for name, size in zip(clustering.names, sizes, strict=True)]
    traits = profiles.traits(sample.readable, sample.labels, sizes)
    return [
        Profile(name, int(size), marked, profiles.typical_rows(sample.readable, sample.ids, sample.central(k), marked))
        for k, (name, size, marked) in enumerate(zip(clustering.names, sizes, traits, strict=True))
    ]


def _scores(clustering: Clustering, kmeans: np.ndarray | None) -> dict[str, dict[str, float | None]]:
    if clustering.truth is None:
        return {}
    truth, labels = np.asarray(clustering.truth, object)[clustering.assigned], clustering.labels[clustering.assigned]
    return {
        score.__name__: {
            "clusters": score(truth, labels),
            "kmeans": None if kmeans is None else score(truth[kmeans >= 0], kmeans[kmeans >= 0]),
        }
        for score in (metrics.accuracy, metrics.nmi, metrics.ari)
    }
