"""What an audit looks at: the labels and groups of every row, and the features of a sample."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, TypeAlias

import numpy as np
import pandas as pd

from unconfound.data.confounder import Confounder
from unconfound.data.covariates import Covariates
from unconfound.data.dataset import Dataset, as_pandas
from unconfound.data.groups import group_codes
from unconfound.data.matrices import Matrix, chunks, is_blank
from unconfound.data.sample_weights import counted_by
from unconfound.encoding.joint_pca import JointPCA
from unconfound.encoding.readable import Readable
from unconfound.encoding.views import Encoding
from unconfound.errors import InputError, listing
from unconfound.evaluation.description import best_traits, strata_of
from unconfound.evaluation.shares import natural_order
from unconfound.model.counts import MOST_CLUSTERS

EncodedDataset: TypeAlias = tuple[Dataset, Encoding, list[Matrix]]  # with its encoded views

NOISE = "-1"
_SAMPLE = 4_000  # rows; probes and neighbours on this many take seconds
_ROWS_DESCRIBED = 20_000
_FEWEST_OF_A_CLUSTER = 50  # rows in the sample, so that a small cluster still has a profile
_TYPICAL = 8  # rows of a cluster to show


@dataclass(frozen=True)
class Clustering:
    labels: np.ndarray  # positions in `names`, or -1 for a row without a cluster
    names: list[str]
    covariates: Covariates
    truth: Any = None
    kept_strata: np.ndarray | None = None  # combinations of the kept factors' values; -1 where not at hand
    confidence: np.ndarray | None = None
    pool_under: int | None = None

    @classmethod
    def of(cls, labels: Any, covariates: Covariates, truth: Any = None, pool_under: int | None = None) -> "Clustering":
        """Labels may be numbers or text. Those that are -1 or missing mark rows without a cluster."""
        codes, found = group_codes(as_pandas(labels))
        names = [found[position] for position in natural_order(found) if found[position] != NOISE]
        if not names:
            raise InputError("Every label is -1 or missing, so no row has a cluster. Give the clusters' labels.")
        if len(names) > MOST_CLUSTERS or len(names) == len(codes) > 2:
            raise InputError(
                f"The labels take {len(names):,} values in {len(codes):,} rows, so they look like identifiers or "
                f"measurements. Give each row's cluster, with at most {MOST_CLUSTERS:,} clusters."
            )
        positions = np.append(pd.Index(names).get_indexer(found), -1)  # the last is for the code -1, a missing label
        kept_strata = None if covariates.kept is None else strata_of(covariates.kept)
        clustering = cls(positions[codes], names, covariates, truth, kept_strata, None, pool_under)
        is_counted = clustering.assigned & (True if covariates.weights is None else covariates.weights > 0)
        blank = [name for name, groups in clustering.groups.items() if groups[is_counted].isna().all()]
        if blank:
            raise InputError(f"{listing(blank)} is unknown in every row that has a cluster. Give it for some of them.")
        if clustering.samples is not None and (clustering.samples[is_counted] < 0).all():
            raise InputError("The sample is unknown in every row that has a cluster. Give it, or leave it out.")
        return clustering

    @property
    def confounder(self) -> Confounder:
        return self.covariates.confounder

    @cached_property
    def assigned(self) -> np.ndarray:
        return self.labels >= 0

    @cached_property
    def groups(self) -> dict[str, pd.Categorical]:
        return self.covariates.groups(self.pool_under)

    @cached_property
    def samples(self) -> np.ndarray | None:
        """Each row's sample as a number, with -1 for unknown."""
        return None if self.covariates.samples is None else pd.factorize(self.covariates.samples)[0]

    @cached_property
    def weights(self) -> np.ndarray | None:
        return self.covariates.relative_weights()

    def of_assigned(self, values: np.ndarray | None) -> np.ndarray | None:
        """Of the rows that have a cluster, if there are any values."""
        return None if values is None else values[self.assigned]

    def masses(self) -> np.ndarray:
        """Each cluster's rows, or their weight."""
        return counted_by(self.labels + 1, len(self.names) + 1, self.weights, self.repeats)[1:]

    def sizes(self) -> np.ndarray:
        return counted_by(self.labels + 1, len(self.names) + 1, None, self.repeats)[1:]

    @property
    def repeats(self) -> np.ndarray | None:
        """The rows that each entry stands for, if they are a tally. The entries of its sample stand for none."""
        return self.covariates.repeats

    @property
    def n_rows(self) -> int:
        return len(self.labels) if self.repeats is None else int(self.repeats.sum())

    def weights_in_a_sample(self, rows: np.ndarray) -> np.ndarray:
        """They undo its surplus of small clusters."""
        labels = self.labels[rows]
        return self.sizes()[labels] / np.bincount(labels)[labels] * (1 if self.weights is None else self.weights[rows])


@dataclass(frozen=True)
class Sample:
    """Rows with a cluster: some drawn at random, and more of any cluster that would have too few."""

    rows: np.ndarray
    is_random: np.ndarray
    labels: np.ndarray
    ids: pd.Index
    features: np.ndarray | None  # principal components
    embedding: np.ndarray | None
    readable: Readable
    all_features: Callable[[], Iterable[np.ndarray]]  # the same components of the population, in chunks
    is_whole: np.ndarray  # has every view; the others would be each other's neighbours for what they lack
    kept: Confounder | None  # the factors whose effect was to survive
    traits: pd.DataFrame  # each cluster's best, from more rows than these
    population: np.ndarray | None = None  # the rows that have features, if not all do

    @classmethod
    def of(
        cls,
        clustering: Clustering,
        encoded: EncodedDataset | None,
        embedding: Matrix | None,
        ids: Any,
        rng: np.random.Generator,
    ) -> "Sample | None":
        if encoded is None and embedding is None:
            return None
        n_rows = len(clustering.labels)
        shuffled = rng.permutation(np.flatnonzero(clustering.assigned))
        rows, random = _first_rows(clustering, shuffled, _SAMPLE)
        if ids is None and encoded is not None:
            ids = encoded[0].index
        if ids is None:
            ids = range(n_rows)
        if embedding is not None:
            embedding = JointPCA.fit([embedding[rows]], rng)([embedding[rows]])
        sample = cls(
            rows=rows,
            is_random=np.isin(rows, random),
            labels=clustering.labels[rows],
            ids=pd.Index(ids)[rows],
            features=None,
            embedding=embedding,
            readable=Readable(),
            all_features=list,
            is_whole=np.ones(len(rows), bool),
            kept=clustering.covariates[rows].kept,
            traits=best_traits([], clustering.labels, len(clustering.names), clustering.confounder),
        )
        if encoded is None:
            return sample
        dataset, encoding, views = encoded
        joint_pca = JointPCA.fit([view[random] for view in views], rng)
        described = np.union1d(rows, _first_rows(clustering, shuffled, _ROWS_DESCRIBED)[0])
        readable = Readable.of(dataset, encoding, described)
        return replace(
            sample,
            traits=_traits(clustering, readable, described),
            features=joint_pca([view[rows] for view in views]),
            is_whole=~np.any([is_blank(view[rows]) for view in views], 0),
            readable=readable[np.searchsorted(described, rows)],
            all_features=lambda: (joint_pca([view[run] for view in views]) for run in chunks(n_rows, 1)),
        )

    def central(self, is_member: np.ndarray) -> np.ndarray:
        """The positions of the few rows nearest to their cluster's median."""
        members = np.flatnonzero(is_member)
        if not len(members):
            return members
        points = next(space for space in (self.embedding, self.features) if space is not None)[members]
        distances = ((points - np.median(points, 0)) ** 2).sum(1)
        return members[np.argsort(distances, kind="stable")[:_TYPICAL]]


def _traits(clustering: Clustering, readable: Readable, rows: np.ndarray) -> pd.DataFrame:
    confounder = clustering.confounder[rows]
    weights = clustering.weights_in_a_sample(rows)
    return best_traits(readable.features, clustering.labels[rows], len(clustering.names), confounder, weights)


def _first_rows(clustering: Clustering, shuffled: np.ndarray, size: int) -> tuple[np.ndarray, np.ndarray]:
    """All the rows of a sample, and those of them that were drawn at random. The rest top up the small clusters."""
    labels = clustering.labels
    n_clusters = len(clustering.names)
    random = np.sort(shuffled[:size])
    quota = min(_FEWEST_OF_A_CLUSTER, size // n_clusters)
    is_short = np.bincount(labels[random], minlength=n_clusters) < quota
    candidates = shuffled[is_short[labels[shuffled]]]
    place_in_cluster = pd.Series(candidates).groupby(labels[candidates]).cumcount()
    return np.union1d(random, candidates[place_in_cluster < quota]), random
