"""The graph of near neighbours, and clusters in it."""

import numpy as np
from scipy import linalg, sparse
from scipy.sparse.linalg import LinearOperator, eigsh

_RANK_DECAY = 0.7
_FAINT = 0.002  # of the mean degree
_LARGEST_DENSE = 300


def neighbour_graph(neighbours: np.ndarray) -> sparse.csr_array:
    """Symmetric, with a nearer neighbour weighing more."""
    n_rows, count = neighbours.shape
    weights = np.tile(np.arange(1, count + 1, dtype=np.float32) ** -_RANK_DECAY, n_rows)
    graph = sparse.csr_array((weights, neighbours.flatten(), np.arange(n_rows + 1) * count), (n_rows, n_rows))
    return sparse.csr_array(graph + graph.T)


def spectrum(graph: sparse.csr_array, count: int, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """The smallest eigenvalues of the normalised Laplacian, and their vectors.

    A faint link between all pairs keeps the graph connected, since the solver misses repeated eigenvalues.
    """
    degrees = graph.sum(1)
    faint, count = _FAINT * degrees.mean(), min(count, len(degrees))
    scale = (degrees + faint) ** -0.5
    if len(degrees) <= max(_LARGEST_DENSE, 3 * count):
        values, vectors = linalg.eigh(scale[:, None] * (graph.toarray() + faint / len(degrees)) * scale)
    else:
        walk = LinearOperator(graph.shape, lambda v: scale * (graph @ (scale * v) + faint * (scale * v).mean()))
        start = rng.normal(size=len(degrees))
        values, vectors = eigsh(walk, count, which="LA", v0=start, ncv=max(2 * count + 1, 40), tol=1e-3)
    return 1 - values[::-1][:count], vectors[:, ::-1][:, :count]


def links(graph: sparse.csr_array, labels: np.ndarray) -> np.ndarray:
    """The weight of the edges between each two clusters."""
    members = sparse.csr_array((np.ones(len(labels)), (np.arange(len(labels)), labels)))
    return (members.T @ graph @ members).toarray()


def modularity(graph: sparse.csr_array, labels: np.ndarray) -> float:
    """The share of the weight that lies within clusters, less the share by chance (Newman and Girvan 2004)."""
    between = links(graph, labels) / graph.sum()
    return float(np.trace(between) - (between.sum(1) ** 2).sum())
