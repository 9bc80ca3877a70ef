"""The graph of near neighbours, and clusters in it."""

import numpy as np
from scipy import sparse

from unconfound.data.matrices import chunks

_RANK_DECAY = 0.7
_SMOOTHING_ROUNDS = 4
_STEPS_OF_A_WALK = 3
_PAIRS_A_ROW = 1_000  # that share a neighbour, where some rows are near to very many


def neighbour_graph(neighbours: np.ndarray) -> sparse.csr_array:
    """Symmetric, with a nearer neighbour weighing more."""
    n_rows, count = neighbours.shape
    weights = np.tile(np.arange(1, count + 1, dtype=np.float32) ** -_RANK_DECAY, n_rows)
    graph = sparse.csr_array((weights, neighbours.flatten(), np.arange(n_rows + 1) * count), (n_rows, n_rows))
    return sparse.csr_array(graph + graph.T)


def shared_neighbour_graph(neighbours: np.ndarray) -> sparse.csr_array:
    """Each edge weighs the Jaccard index of its ends' neighbourhoods, which hold the rows themselves."""
    n_rows, count = neighbours.shape
    own = np.column_stack([np.arange(n_rows), neighbours])
    near = sparse.csr_array(
        (np.ones(own.size, np.float32), own.ravel(), np.arange(n_rows + 1) * (count + 1)), (n_rows, n_rows)
    )
    is_edge = neighbour_graph(neighbours) > 0
    holders = sparse.csr_array(near.T)
    runs = chunks(n_rows, _PAIRS_A_ROW)
    shared = sparse.vstack([(near[run] @ holders).multiply(is_edge[run]) for run in runs], format="csr")
    shared.data /= 2 * (count + 1) - shared.data
    return shared


def links(graph: sparse.csr_array, labels: np.ndarray) -> np.ndarray:
    """The weight of the edges between each two clusters."""
    count = labels.max() + 1
    starts = labels.repeat(np.diff(graph.indptr))
    return np.bincount(starts * count + labels[graph.indices], graph.data, count**2).reshape(count, count)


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
