"""Rare classes that stand well apart. Most clusterings would rather halve a large cluster than spend one on them."""

import numpy as np
from scipy import sparse

from unconfound.data.matrices import chunks, cluster_means, most_wild, squared_distances

_RANK = 4  # the neighbour whose distance is a row's spacing
_LONGEST_EDGE = 1.4  # spacings
_LARGEST_SHARE = 0.01  # of the rows; larger classes are found without help
_MOST_TO_CHECK = 20
_LEAST_GAP = 1.5  # times the island's own spacing, and times the radius of a typical cluster


def islands(rows: np.ndarray, neighbours: np.ndarray, labels: np.ndarray) -> list[np.ndarray]:
    """The rows of each small class that stands apart, the farthest class first."""
    n_rows, count = neighbours.shape
    if count < _RANK:
        return []
    lengths = np.column_stack([np.linalg.norm(rows - rows[column], axis=1) for column in neighbours.T])
    spacing = np.sort(lengths, axis=1)[:, _RANK - 1]
    start, rank = np.nonzero(lengths <= _LONGEST_EDGE * np.minimum(spacing[:, None], spacing[neighbours]))
    short_edges = sparse.csr_array((np.ones(len(start)), (start, neighbours[start, rank])), (n_rows, n_rows))
    component = sparse.csgraph.connected_components(short_edges, directed=False)[1]
    sizes = np.bincount(component)
    small = np.flatnonzero((sizes > most_wild(n_rows)) & (sizes <= _LARGEST_SHARE * n_rows))

    radius = np.sqrt(((rows - cluster_means(rows, labels, labels.max() + 1)[labels]) ** 2).sum(1).mean())
    found = []
    for each in small[np.argsort(-sizes[small], kind="stable")[:_MOST_TO_CHECK]]:
        members = np.flatnonzero(component == each)
        gap = _gap(rows, members) / max(np.median(spacing[members]), radius, 1e-12)
        if gap > _LEAST_GAP:
            found.append((gap, members))
    return [members for _, members in sorted(found, key=lambda pair: -pair[0])]


def _gap(rows: np.ndarray, members: np.ndarray) -> float:
    """How far the members typically are from the others. A stray or two of their own kind is passed over."""
    others = np.delete(rows, members, axis=0)
    runs = chunks(len(members), len(others))
    nearest = [np.partition(squared_distances(rows[members[run]], others), _RANK)[:, _RANK] for run in runs]
    return float(np.sqrt(np.median(np.concatenate(nearest))))
