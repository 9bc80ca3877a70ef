"""The graph of near neighbours, and clusters in it."""

import numpy as np
from scipy import sparse

_RANK_DECAY = 0.7
_SMOOTHING_ROUNDS = 4
_STEPS_OF_A_WALK = 3


def neighbour_graph(neighbours: np.ndarray) -> sparse.csr_array:
    """Symmetric, with a nearer neighbour weighing more."""
    weights = np.arange(1, neighbours.shape[1] + 1, dtype=np.float32) ** -_RANK_DECAY
    graph = _edges_to(neighbours, np.broadcast_to(weights, neighbours.shape))
    return sparse.csr_array(graph + graph.T)


def shared_neighbour_graph(neighbours: np.ndarray) -> sparse.csr_array:
    """Each edge weighs the Jaccard index of its ends' neighbourhoods, which hold the rows themselves."""
    own = np.column_stack([np.arange(len(neighbours)), neighbours]).astype(np.int32)
    shared = np.empty(neighbours.shape, np.float32)
    for rank, others in enumerate(neighbours.T):
        both = np.sort(np.hstack([own, own[others]]))
        shared[:, rank] = (both[:, 1:] == both[:, :-1]).sum(1)
    graph = _edges_to(neighbours, shared / (2 * own.shape[1] - shared))
    return graph.maximum(graph.T)


def _edges_to(neighbours: np.ndarray, weights: np.ndarray) -> sparse.csr_array:
    n_rows, count = neighbours.shape
    return sparse.csr_array((weights.flatten(), neighbours.flatten(), np.arange(n_rows + 1) * count), (n_rows, n_rows))


def links(graph: sparse.csr_array, labels: np.ndarray) -> np.ndarray:
    """The weight of the edges between each two clusters."""
    count = labels.max() + 1
    pairs = (labels * count).repeat(np.diff(graph.indptr))
    pairs += labels.take(graph.indices)
    return np.bincount(pairs, graph.data, count**2).reshape(count, count)


def smoothed(graph: sparse.csr_array, labels: np.ndarray) -> np.ndarray:
    """Move each row to the cluster that a short walk from it reaches most beyond chance, unless that empties one."""
    walk, count = sparse.diags_array(1 / graph.sum(1)) @ graph, len(np.unique(labels))
    for _ in range(_SMOOTHING_ROUNDS):
        reached = np.eye(labels.max() + 1, dtype=np.float32)[labels]
        reached -= reached.mean(0)
        for _ in range(_STEPS_OF_A_WALK):
            reached = walk @ reached
        moved = reached.argmax(1)
        if len(np.unique(moved)) != count:
            break
        labels = moved
    return labels
