"""The nested levels of a fit. Each of the method's clusters is divided into small leaves, and leaves merge upwards."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.special import softmax

from unconfound.algorithms.dendrograms import cut
from unconfound.data.matrices import squared_distances
from unconfound.encoding.projection import Projection
from unconfound.model.ties import near_a_tie

MOST_LEVELS = 8
_LEAST_PROBABILITY = 1e-300
_LEAD = 1e-9  # in cost, of a row's own cluster


def costs_led_by(probabilities: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Turn probabilities into costs, of which that of each row's label is the least."""
    costs = -np.log(probabilities.clip(min=_LEAST_PROBABILITY))
    costs[np.arange(len(labels)), labels] = costs.min(1) - _LEAD
    return costs


@dataclass(frozen=True)
class Tree:
    """A row's leaf is the nearest one within the cluster that the method gives it. So all levels nest, for any row."""

    projection: Projection | None  # from a wide embedding to the space of the centres
    centres: np.ndarray  # of the leaves
    owners: np.ndarray  # each leaf's cluster by the method, in rising order
    sharpness: float  # the cost of a unit of squared distance to a leaf
    merges: np.ndarray
    sizes: np.ndarray  # rows of each leaf, in the sample that the tree was built on
    confusion: np.ndarray  # leaves × leaves: the mean probabilities of each leaf's rows
    levels: list[int]  # the numbers of clusters that the data supports best, rising
    clarity: np.ndarray  # of each number of clusters, from 1
    n_clusters: int  # of the level in use

    @property
    def n_leaves(self) -> int:
        return len(self.owners)

    @property
    def is_cut(self) -> bool:
        return self.n_clusters != self.owners[-1] + 1

    def at(self, n_clusters: int) -> "Tree":
        return replace(self, n_clusters=n_clusters)

    def clusters(self) -> np.ndarray:
        """Each leaf's cluster at the level in use."""
        return cut(self.merges, self.n_clusters)

    def last_division(self) -> list[int]:
        """The two clusters that are one at the level before."""
        return sorted(self.clusters()[self.merges[self.n_leaves - self.n_clusters]].tolist())

    def leaves(self, embedding: np.ndarray, owners: np.ndarray) -> np.ndarray:
        return self.leaves_and_ties(embedding, owners)[0]

    def leaves_and_ties(self, embedding: np.ndarray, owners: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each row's leaf, and whether another is almost as near."""
        points = self.points(embedding)
        leaves = np.empty(len(points), np.intp)
        is_near_a_tie = np.empty(len(points), bool)
        lengths = np.einsum("ij,ij->i", points, points)
        for owner in np.flatnonzero(np.bincount(owners)):
            rows = np.flatnonzero(owners == owner)
            own = np.flatnonzero(self.owners == owner)
            centres = self.centres[own]
            origin = centres.mean(0)  # a far origin would cost the expansion its precision
            remoteness = points.take(rows, 0) @ (2 * (origin - centres)).T  # squared distances, less that to the origin
            remoteness += ((centres - origin) * (centres + origin)).sum(1)
            leaves[rows] = own[remoteness.argmin(1)]
            is_near_a_tie[rows] = near_a_tie(remoteness, lengths[rows] + (centres**2).sum(1).max())
        return leaves, is_near_a_tie

    def leaf_probabilities(self, embedding: np.ndarray, costs: np.ndarray) -> np.ndarray:
        """The probability of each of the method's clusters, shared out among its leaves by their distances."""
        starts = np.flatnonzero(np.diff(self.owners, prepend=-1))
        distances = squared_distances(self.points(embedding), self.centres)
        counts = np.diff(starts, append=self.n_leaves)
        distances -= np.minimum.reduceat(distances, starts, axis=1).repeat(counts, axis=1)
        nearness = np.exp(-self.sharpness * distances)
        nearness *= (softmax(-costs, axis=1) / np.add.reduceat(nearness, starts, axis=1)).repeat(counts, axis=1)
        return nearness

    def costs(self, leaf_probabilities: np.ndarray, leaves: np.ndarray) -> np.ndarray:
        """Of each cluster at the level in use. That of a row's own leaf is always the least."""
        clusters = self.clusters()
        return costs_led_by(leaf_probabilities @ np.eye(self.n_clusters)[clusters], clusters[leaves])

    def leaf_costs(self) -> np.ndarray:
        """`costs` for a typical row of each leaf, for when the rows themselves are not at hand."""
        # The stored probabilities are coarse, so distances decide between the clusters that they rule out.
        distances = squared_distances(self.centres, self.centres)
        faint = 1e-6 * softmax(-distances / (distances.mean() + 1e-12), axis=1)
        return self.costs(self.confusion + faint, np.arange(self.n_leaves))

    def cluster_confidence(self) -> np.ndarray:
        """The mean confidence of each cluster's rows, at the level in use."""
        clusters = self.clusters()
        own = softmax(-self.leaf_costs(), axis=1).max(1)
        return np.bincount(clusters, self.sizes * own) / np.bincount(clusters, self.sizes).clip(min=1)

    def confidence(self) -> float:
        """The mean confidence of all rows, at the level in use."""
        return float(np.average(self.cluster_confidence()[self.clusters()], weights=self.sizes + 1e-12))

    def nearest_leaves(self, leaves: np.ndarray, clusters: np.ndarray) -> np.ndarray:
        """For rows that were moved to these clusters, the leaf there that is nearest to their own."""
        distances = squared_distances(self.centres, self.centres)
        is_member = self.clusters() == np.arange(self.n_clusters)[:, None]
        nearest = np.array([np.where(members, distances, np.inf).argmin(1) for members in is_member])
        return nearest[clusters, leaves]

    def points(self, embedding: np.ndarray) -> np.ndarray:
        return embedding if self.projection is None else self.projection(embedding)

    def in_the_embedding(self, points: np.ndarray) -> np.ndarray:
        """The inverse of `points`."""
        return points if self.projection is None else points @ self.projection.axes.T + self.projection.centre

    def cluster_centres(self) -> np.ndarray:
        """At the level in use, in the embedding."""
        members = np.eye(self.n_clusters)[self.clusters()] * (self.sizes[:, None] + 1e-12)
        return self.in_the_embedding((members / members.sum(0)).T @ self.centres)
