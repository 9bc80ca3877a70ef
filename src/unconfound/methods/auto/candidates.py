"""The ways in which Auto clusters each space. They work on cells, so any number of clusters costs little."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import sparse

from unconfound.algorithms import cells as on_cells
from unconfound.algorithms import graphs
from unconfound.algorithms.dendrograms import cut, graph_linkage, ward_linkage
from unconfound.algorithms.microclusters import lloyd, means_of, principal_partition, small_clusters
from unconfound.data.matrices import leading_components
from unconfound.methods.auto.spaces import Space

KMEANS_STEPS = 10
MOST_FOR_MIXTURES = 60  # clusters; more are too small for shapes, and slow


def agreed_graph(spaces: Sequence[Space]) -> sparse.csr_array:
    """The spaces' graphs, summed and squared, so that edges on which they agree weigh most."""
    return sum((space.graph for space in spaces[1:]), spaces[0].graph).power(2)


def cells_of(space: Space, graph: sparse.csr_array, kinds: np.ndarray, count: int) -> np.ndarray:
    """Each row's cell, which its copies share. Rows are drawn to their neighbours first, so few cells span a gap."""
    if kinds.max() < count:
        return kinds
    return small_clusters(means_of(graph @ space.points / graph.sum(1)[:, None], kinds), count)[kinds]


@dataclass(frozen=True)
class Candidate:
    name: str
    labels: np.ndarray  # of the cells


@dataclass(frozen=True)
class CellSpace:
    """One space summed over the cells, with the two trees whose cuts start its clusterings."""

    name: str
    moments: on_cells.Moments
    points: np.ndarray
    links: sparse.csr_array
    communities: np.ndarray
    lumps: np.ndarray

    @classmethod
    def of(cls, space: Space, cells: np.ndarray) -> "CellSpace":
        moments = on_cells.Moments(leading_components(space.rows, space.rows.shape[1]), cells)
        points = means_of(space.points, cells)
        links = graphs.links(space.graph, cells)
        return cls(
            space.name,
            moments,
            points,
            sparse.csr_array(links),
            graph_linkage(links, moments.means),
            ward_linkage(points, moments.sizes),
        )

    def candidates(self, n_clusters: int, *, is_final: bool) -> list[Candidate]:
        """The clusterings of this space. The slower ones stand only in the vote that gives the model its clusters."""
        sizes = self.moments.sizes
        communities = on_cells.smoothed(self.links, cut(self.communities, n_clusters))
        lumps = lloyd(self.points, cut(self.lumps, n_clusters), KMEANS_STEPS, sizes)
        found = {"merged communities": communities}
        if n_clusters > MOST_FOR_MIXTURES:
            found["k-means on directions"] = lumps
        else:
            found["a mixture of one shape"] = self.moments.shared_shape(lumps)
            found["a mixture of own shapes"] = self.moments.own_shapes(communities)
        if is_final and n_clusters <= MOST_FOR_MIXTURES:
            found["a mixture from principal cuts"] = self.moments.shared_shape(kmeans(self.points, n_clusters, sizes))
        return [Candidate(f"{self.name} with {name}", labels) for name, labels in found.items()]


def kmeans(points: np.ndarray, n_clusters: int, sizes: np.ndarray) -> np.ndarray:
    return lloyd(points, principal_partition(points, n_clusters, sizes), KMEANS_STEPS, sizes)
