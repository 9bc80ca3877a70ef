"""What an audit looks at: the labels and groups of every row, and the features of a sample."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, TypeAlias

import numpy as np
import pandas as pd

from unconfound.data.confounder import Confounder
from unconfound.data.dataset import Dataset, as_pandas
from unconfound.data.groups import group_codes
from unconfound.data.matrices import Matrix, is_blank, pieces
from unconfound.encoding.overview import Overview
from unconfound.encoding.views import Encoding
from unconfound.errors import InputError, listing
from unconfound.evaluation.readable import Readable
from unconfound.evaluation.shares import natural_order
from unconfound.model.counts import MOST_CLUSTERS

Encoded: TypeAlias = tuple[Dataset, Encoding, list[Matrix]]

NOISE = "-1"
_SAMPLE = 4_000
_FEWEST_OF_A_CLUSTER = 50
_TYPICAL = 8


@dataclass(frozen=True)
class Clustering:
    labels: np.ndarray  # positions in `names`, or -1 for a row without a cluster
    names: list[str]
    confounder: Confounder
    truth: Any = None

    @classmethod
    def of(cls, labels: Any, confounder: Confounder, truth: Any = None) -> "Clustering":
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
        clustering = cls(np.append(pd.Index(names).get_indexer(found), -1)[codes], names, confounder, truth)
        if blank := [name for name, groups in clustering.groups.items() if groups[clustering.assigned].isna().all()]:
            raise InputError(f"{listing(blank)} is unknown in every row that has a cluster. Give it for some of them.")
        return clustering

    @cached_property
    def assigned(self) -> np.ndarray:
        return self.labels >= 0

    @cached_property
    def groups(self) -> dict[str, pd.Categorical]:
        return self.confounder.discrete()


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
    all_features: Callable[[], Iterable[np.ndarray]]  # the same components of the population, in pieces
    is_whole: np.ndarray  # has every view; the others would be each other's neighbours for what they lack
    kept: Confounder | None  # the factors whose effect was to survive
    population: np.ndarray | None = None  # the rows that have features, if not all do

    @classmethod
    def of(
        cls,
        clustering: Clustering,
        encoded: Encoded | None,
        embedding: Matrix | None,
        ids: Any,
        rng: np.random.Generator,
    ) -> "Sample | None":
        if encoded is None and embedding is None:
            return None
        labels, order = clustering.labels, rng.permutation(np.flatnonzero(clustering.assigned))
        random = np.sort(order[:_SAMPLE])
        quota = min(_FEWEST_OF_A_CLUSTER, _SAMPLE // len(clustering.names))
        scarce = order[(np.bincount(labels[random], minlength=len(clustering.names)) < quota)[labels[order]]]
        rows = np.union1d(random, scarce[pd.Series(scarce).groupby(labels[scarce]).cumcount() < quota])
        ids = next(each for each in (ids, encoded and encoded[0].index, range(len(labels))) if each is not None)
        if embedding is not None:
            embedding = Overview.fit([embedding[rows]], rng)([embedding[rows]])
        sample = cls(
            rows,
            np.isin(rows, random),
            labels[rows],
            pd.Index(ids)[rows],
            None,
            embedding,
            Readable(),
            list,
            np.ones(len(rows), bool),
            clustering.confounder[rows].kept,
        )
        if encoded is None:
            return sample
        views = encoded[2]
        overview = Overview.fit([view[random] for view in views], rng)
        return replace(
            sample,
            features=overview([view[rows] for view in views]),
            is_whole=~np.any([is_blank(view[rows]) for view in views], 0),
            readable=Readable.of(*encoded, rows),
            all_features=lambda: (overview([view[run] for view in views]) for run in pieces(len(labels), 1)),
        )

    def central(self, cluster: int) -> np.ndarray:
        """The positions of the few rows nearest to their cluster's median."""
        members = np.flatnonzero(self.labels == cluster)
        if not len(members):
            return members
        points = next(space for space in (self.embedding, self.features) if space is not None)[members]
        return members[np.argsort(((points - np.median(points, 0)) ** 2).sum(1), kind="stable")[:_TYPICAL]]
