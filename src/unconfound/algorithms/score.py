"""How good some clusters are, judged without labels."""

import numpy as np
from scipy import sparse

from unconfound.algorithms.graphs import links
from unconfound.data.matrices import cluster_means

_MODULARITY, _COMPACTNESS = 0.25, 0.1  # weights; more of the last would break up curved clusters
_COMPACTNESS_AMONG_ISLANDS = 2.0


def quality(
    labels: np.ndarray, graph: sparse.csr_array, points: np.ndarray, n_clusters: int, n_islands: int = 1
) -> float:
    """Three figures, which each have a bias that another offsets.

    Modularity likes clusters of even size. The mean share of a cluster's edges that stay in it counts a small island as
    much as a large one. The variance explained decides where the graph cannot: among many islands, or in one lump.
    """
    between = links(graph, labels) / graph.sum()
    inside, volumes = np.diagonal(between), between.sum(1)
    cohesion = (inside / volumes.clip(min=1e-12)).sum() / n_clusters
    means, shares = cluster_means(points, labels, n_clusters), np.bincount(labels, minlength=n_clusters) / len(labels)
    centre = shares @ means
    spread = np.einsum("ij,ij->", points, points, dtype=float) / len(points) - centre @ centre
    explained = shares @ ((means - centre) ** 2).sum(1) / max(spread, 1e-6)
    # Repeated rows make islands. With more of them than clusters, any grouping of them cuts no edge.
    weight = _COMPACTNESS_AMONG_ISLANDS if n_islands > n_clusters else _COMPACTNESS
    return float(cohesion + _MODULARITY * (inside - volumes**2).sum() + weight * explained)
