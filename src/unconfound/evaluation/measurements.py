"""All that an audit measures, from labels, a confounder and whatever else is at hand.

The fields of these records, and of the records in them, are the keys of audit.json.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import compress

import numpy as np
import pandas as pd
from sklearn.cluster import KMeans
from sklearn.exceptions import ConvergenceWarning

from unconfound import metrics
from unconfound.algorithms.balance.bounds import Attribute, Composition
from unconfound.data.covariates import Covariates
from unconfound.data.sample_weights import effective_size
from unconfound.data.variables import as_groups
from unconfound.evaluation import profiles
from unconfound.evaluation.clustering import Clustering, Sample
from unconfound.evaluation.leakage import ProbeScores, leakage_within, permutation_p_value, room_for_leakage
from unconfound.evaluation.profiles import Profile, StandIn
from unconfound.evaluation.replicates import Replicates, SampleShuffles, samples_of
from unconfound.evaluation.shares import Cell, Shares, still_lonely
from unconfound.evaluation.structure import NeighbourPairs, Structure
from unconfound.fitting.influence import Influence, influences
from unconfound.fitting.residual_structure import emptying_confounder
from unconfound.system.library_warnings import ignoring
from unconfound.system.threads import at_once, own_generator

TRUTH_SCORES = (metrics.accuracy, metrics.nmi, metrics.ari)

_FALSE_ALARMS = 0.05  # the chance of one, over all the confounders
_NOTABLE_LEAKAGE = 0.1  # with many rows, far less than this is significant but of no account
NOTABLE_PROBE = 0.3  # on a scale from 0, chance, to 1
_LEAST_SHARE_KEPT = 0.5  # of a kept factor's probe score, from the features to the embedding
_MOST_INTERSECTIONS = 2_000  # as many groups as one confounder may have
_LEAST_MIXING = 0.05  # of the groups' entropy, that is left within the kept strata
_MOST_KEPT_STRATA = 100
_MOST_CELLS = 10_000_000  # of their tables
_MOST_ROWS_SCORED = 200_000
_KMEANS_RESTARTS = 3  # it is only a point of comparison


@dataclass(frozen=True)
class Dependence:
    """What one set of labels tells about one confounder."""

    leakage: float
    p_value: float
    max_gap: float

    @classmethod
    def of(
        cls,
        labels: np.ndarray,
        attribute: Attribute,
        rng: np.random.Generator,
        kept_strata: np.ndarray | None,
        samples: np.ndarray | None,
    ) -> "Dependence":
        """Rows whose label is -1 are left out. The leakage is that within the kept strata, if there are any."""
        has_label = labels >= 0
        own_labels = labels[has_label].astype(np.intp)
        counts = attribute[has_label].counts(own_labels)
        if kept_strata is None:
            tables = attribute[has_label].effective_counts(own_labels)[None]
        else:
            tables = _by_stratum(labels, attribute, kept_strata)
        if samples is None:
            p_value = permutation_p_value(tables, rng)
        else:
            p_value = SampleShuffles.of(labels, attribute, samples, rng, kept_strata).p_value
        return cls(leakage_within(tables), p_value, Composition.of(counts).max_gap)

    @property
    def is_slight(self) -> bool:
        return self.leakage <= _NOTABLE_LEAKAGE


@dataclass(frozen=True)
class Evidence:
    """About one confounder, or about the intersections of several."""

    name: str
    continuous: bool  # its groups are then its quartiles
    clusters: Dependence
    kmeans: Dependence | None  # plain k-means on the same features
    shares: Shares
    unassigned: Cell | None = None  # a group whose share of the rows without a cluster is far from its share of all
    features: ProbeScores | None = None
    embedding: ProbeScores | None = None
    stand_ins: list[StandIn] = field(default_factory=list)
    is_within_kept: bool = False  # leakage, probes and stand-ins are within the strata of the kept factors
    is_inseparable: bool = False  # its groups hardly mix within those strata, so nothing was measured
    replicates: Replicates | None = None  # the samples by which chance was judged, if not by rows


@dataclass(frozen=True)
class KeptFactor:
    """How well a held-out probe recovers a factor that was to be kept: from 0, chance, to 1."""

    name: str
    features: float | None
    embedding: float | None

    @property
    def is_lost(self) -> bool:
        if self.features is None or self.embedding is None:
            return False
        return self.features > NOTABLE_PROBE and self.embedding < _LEAST_SHARE_KEPT * self.features

    def __str__(self) -> str:
        spaces = {"embedding": self.embedding, "features": self.features}
        scores = (f"{score:.2f} from the {space}" for space, score in spaces.items() if score is not None)
        return f"A probe recovers {self.name!r}, which was to be kept, at {' and '.join(scores)}, out of 1."


@dataclass(frozen=True)
class Measurements:
    """All that an audit measures of one clustering."""

    rows: int
    unassigned: int
    confounders: list[Evidence]
    intersections: Evidence | None
    structure: Structure | None
    profiles: list[Profile]
    influence: list[Influence]
    truth: dict[str, dict[str, float | None]]  # scores against known classes: {score: {whose: value}}
    kept: list[KeptFactor]
    emptied_by: list[str]  # the confounders, if they hold all the structure
    effective_rows: float | None  # under weights, the number of equal rows that would be as precise

    @classmethod
    def of(
        cls, clustering: Clustering, sample: Sample | None, rng: np.random.Generator, *, sensitive: bool
    ) -> "Measurements":
        """No sensitive attribute is taken for another's sample: a balance is owed to the rows themselves."""
        kmeans = None
        structure = None
        if sample is not None and sample.features is not None:
            with ignoring(category=ConvergenceWarning):  # from repeated rows
                kmeans = _plain_kmeans(clustering, sample.features[sample.is_random], sample, rng)
                structure = _structure(clustering, sample, sample.features, rng)
        attributes = _attributes(clustering)
        n_confounders = len(clustering.groups)
        weights = clustering.of_assigned(clustering.weights)
        repeats = clustering.of_assigned(clustering.repeats)
        is_grouping = ~clustering.confounder.is_continuous & (not sensitive)
        groupings = list(compress(attributes, is_grouping))
        evidence = [_evidence(clustering, sample, kmeans, attribute, groupings, rng) for attribute in attributes]
        return cls(
            rows=clustering.n_rows,
            unassigned=clustering.n_rows - int(clustering.sizes().sum()),
            confounders=evidence[:n_confounders],
            intersections=evidence[-1] if len(evidence) > n_confounders else None,
            structure=structure,
            profiles=_profiles(clustering, sample),
            influence=[] if sample is None else _influence(clustering, sample),
            truth=_scores(clustering, kmeans),
            kept=[] if sample is None else list(_kept_factors(sample, rng)),
            emptied_by=_emptied_by(clustering, sample),
            effective_rows=None if weights is None else effective_size(weights, repeats),
        )


def significance(n_confounders: int) -> float:
    """The alpha of each confounder's tests, by Bonferroni's correction. Several also have their intersections."""
    n_tests = n_confounders + 1 if n_confounders > 1 else 1
    return _FALSE_ALARMS / n_tests


def pools_of(clustering: Clustering) -> dict[str, str]:
    """By attribute, the group that stands for its small ones."""
    if clustering.pool_under is None:
        return {}
    return {each.name: each.pool for each in _attributes(clustering) if each.pool is not None}


def _attributes(clustering: Clustering) -> list[Attribute]:
    """Of the rows that have a cluster."""
    groups = {name: column[clustering.assigned] for name, column in clustering.groups.items()}
    weights = clustering.of_assigned(clustering.weights)
    repeats = clustering.of_assigned(clustering.repeats)
    return Attribute.all_of(
        groups,
        intersections=_have_intersections(groups),
        weights=weights,
        pool_under=clustering.pool_under,
        repeats=repeats,
    )


def _have_intersections(groups: dict[str, pd.Categorical]) -> bool:
    if len(groups) < 2:
        return False
    combinations = pd.DataFrame(groups).dropna().drop_duplicates()
    return 0 < len(combinations) <= _MOST_INTERSECTIONS


def _plain_kmeans(clustering: Clustering, points: np.ndarray, sample: Sample, rng: np.random.Generator) -> np.ndarray:
    """Fitted to `points`, it labels each row that has a cluster: with -1 if its features are not at hand."""
    n_clusters = min(len(clustering.names), len(points))
    kmeans = KMeans(n_clusters, n_init=_KMEANS_RESTARTS, random_state=rng.integers(2**31)).fit(points)
    with_features = slice(None) if sample.population is None else sample.population
    labels = np.full(len(clustering.labels), -1, np.int16)
    labels[with_features] = np.concatenate([kmeans.predict(chunk) for chunk in sample.all_features()])
    return labels[clustering.assigned]


def _probe(
    points: np.ndarray | None,
    groups: np.ndarray,
    measurements: np.ndarray | None,
    rng: np.random.Generator,
    kept_strata: np.ndarray | None = None,
    samples: np.ndarray | None = None,
) -> ProbeScores | None:
    if points is None:
        return None
    if kept_strata is None:
        return ProbeScores.of(points, groups, measurements, rng, samples)
    return ProbeScores.within(kept_strata, points, groups, measurements, rng, samples)


def _kept_factors(sample: Sample, rng: np.random.Generator) -> Iterator[KeptFactor]:
    """Those that have enough rows to be probed."""
    if sample.kept is None:
        return
    for variable, codes in zip(sample.kept.variables, sample.kept.codes.T, strict=True):
        if np.isnan(codes).all():
            continue
        groups = as_groups(variable, codes).codes.astype(int)
        measurements = None if variable.groups else codes
        features = _probe(sample.features, groups, measurements, rng)
        embedding = _probe(sample.embedding, groups, measurements, rng)
        if any(scores is not None and scores.linear_probe is not None for scores in (features, embedding)):
            yield KeptFactor(
                variable.name,
                features=None if features is None else features.best_probe,
                embedding=None if embedding is None else embedding.best_probe,
            )


def _structure(
    clustering: Clustering, sample: Sample, points: np.ndarray, rng: np.random.Generator
) -> Structure | None:
    usable = sample.is_random & sample.is_whole
    rows = sample.rows[usable]
    n_clusters = len(clustering.names)
    confounder = clustering.confounder[rows]
    if n_clusters < 2 or len(rows) < 2 or not confounder.variables:
        return None
    if np.isnan(confounder.codes).all(0).any():  # some confounder is unknown in all these rows
        return None
    pairs = NeighbourPairs(points[usable], Covariates(confounder, sample.kept and sample.kept[usable]), n_clusters, rng)
    return pairs.structure(clustering.labels[rows])


def _emptied_by(clustering: Clustering, sample: Sample | None) -> list[str]:
    if sample is None or sample.features is None:
        return []
    return emptying_confounder([sample.features], clustering.covariates[sample.rows], len(clustering.names))


def _evidence(
    clustering: Clustering,
    sample: Sample | None,
    kmeans: np.ndarray | None,
    attribute: Attribute,
    groupings: list[Attribute],
    rng: np.random.Generator,
) -> Evidence:
    """Measure one attribute. One of the `groupings` may be taken for the sample."""
    name = attribute.name
    labels = clustering.labels[clustering.assigned]
    alpha = significance(len(clustering.groups))
    replicates, samples = samples_of(attribute, clustering.of_assigned(clustering.samples), groupings)
    shuffles = None if samples is None else SampleShuffles.of(labels, attribute, samples, rng)
    shares = Shares.of(labels, clustering.names, attribute, alpha, shuffles)
    kept_strata = clustering.of_assigned(clustering.kept_strata)
    is_inseparable = False
    of_rows = replace(attribute, repeats=None)  # k-means labels only the sample of a tally
    if kept_strata is not None:
        tables = _by_stratum(labels, attribute, kept_strata)
        is_inseparable = bool(
            room_for_leakage(tables).sum() < _LEAST_MIXING * room_for_leakage(tables.sum(0)[None]).sum()
        )
        shares = replace(shares, lonely=still_lonely(shares.lonely, tables, clustering.names, attribute.groups))
    evidence = Evidence(
        name,
        continuous=False,
        clusters=Dependence.of(labels, attribute, rng, kept_strata, samples),
        kmeans=None if kmeans is None else Dependence.of(kmeans, of_rows, rng, kept_strata, samples),
        shares=shares,
        is_within_kept=kept_strata is not None,
        is_inseparable=is_inseparable,
        replicates=replicates,
    )
    if name not in clustering.groups:  # the intersections are only counted
        return evidence

    position = list(clustering.groups).index(name)
    is_continuous = bool(clustering.confounder.is_continuous[position])
    if replicates is not None:  # of all the rows, from here on
        samples = clustering.samples if replicates.column is None else clustering.groups[replicates.column].codes
    unassigned = _skew_of_unassigned(clustering, name, alpha, samples, rng)
    evidence = replace(evidence, continuous=is_continuous, unassigned=unassigned)
    if sample is None:
        return evidence

    groups = clustering.groups[name].codes[sample.rows].astype(int)
    measurements = clustering.confounder.codes[sample.rows, position] if is_continuous else None
    strata = None if clustering.kept_strata is None else clustering.kept_strata[sample.rows]
    samples = None if samples is None else samples[sample.rows]
    of_features, of_embedding = at_once(
        partial(_probe, space, groups, measurements, own_generator(rng), strata, samples)
        for space in (sample.features, sample.embedding)
    )
    return replace(
        evidence,
        features=of_features,
        embedding=of_embedding,
        stand_ins=profiles.stand_ins(sample.readable.features, groups, strata),
    )


def _by_stratum(labels: np.ndarray, attribute: Attribute, strata: np.ndarray) -> np.ndarray:
    """Rows in each of the largest strata × clusters × groups. Of a tally, only the sample has its strata."""
    is_known = (labels >= 0) & (attribute.codes >= 0) & (strata >= 0)
    shape = (int(labels.max()) + 1, len(attribute.groups))
    largest = np.argsort(-np.bincount(strata[is_known], minlength=1), kind="stable")
    cells = labels.astype(np.intp) * shape[1] + attribute.codes
    most = int(np.clip(_MOST_CELLS // math.prod(shape), 1, _MOST_KEPT_STRATA))
    weights = np.ones(len(labels)) if attribute.weights is None else attribute.weights
    members = (is_known & (strata == each) for each in largest[:most])
    tables = np.reshape([np.bincount(cells[own], weights[own], math.prod(shape)) for own in members], (-1, *shape))
    return np.round(tables * effective_size(weights[is_known]) / (weights[is_known].sum() or 1)).astype(int)


def _skew_of_unassigned(
    clustering: Clustering, name: str, alpha: float, samples: np.ndarray | None, rng: np.random.Generator
) -> Cell | None:
    """Treats the rows with a cluster and those without as two clusters."""
    if clustering.assigned.all():
        return None
    column = {name: clustering.groups[name]}
    (attribute,) = Attribute.all_of(column, intersections=False, weights=clustering.weights, repeats=clustering.repeats)
    labels = clustering.assigned.astype(int)
    shuffles = None if samples is None else SampleShuffles.of(labels, attribute, samples, rng)
    return Shares.of(labels, ["none", "any"], attribute, alpha, shuffles).skewed


def _profiles(clustering: Clustering, sample: Sample | None) -> list[Profile]:
    sizes = clustering.sizes()
    masses = clustering.masses()
    found = [
        Profile(name, int(size), [], [], share=float(mass / masses.sum()))
        for name, size, mass in zip(clustering.names, sizes, masses, strict=True)
    ]
    if sample is None:
        return found
    for cluster, traits in enumerate(profiles.traits(sample.traits, len(sizes))):
        typical = profiles.typical_rows(sample.readable, sample.ids, sample.central(sample.labels == cluster), traits)
        found[cluster] = replace(found[cluster], traits=traits, typical=typical)
    return found


def _influence(clustering: Clustering, sample: Sample) -> list[Influence]:
    random = np.flatnonzero(sample.is_random)
    return influences(
        sample.readable[random].features, sample.labels[random], clustering.confounder[sample.rows[random]]
    )


def _as_rows(repeats: np.ndarray) -> np.ndarray:
    """Each entry of a tally as often as it stands for, or evenly spaced draws if that would be too many."""
    ends = repeats.cumsum()
    count = min(ends[-1], _MOST_ROWS_SCORED)
    return np.searchsorted(ends, (np.arange(count) + 0.5) * ends[-1] / count)


def _scores(clustering: Clustering, kmeans: np.ndarray | None) -> dict[str, dict[str, float | None]]:
    if clustering.truth is None:
        return {}
    truth = np.asarray(clustering.truth, object)[clustering.assigned]
    labels = clustering.labels[clustering.assigned]
    rows = slice(None) if clustering.repeats is None else _as_rows(clustering.repeats[clustering.assigned])
    return {
        score.__name__: {
            "clusters": score(truth[rows], labels[rows]),
            "kmeans": None if kmeans is None else score(truth[kmeans >= 0], kmeans[kmeans >= 0]),
        }
        for score in TRUTH_SCORES
    }
