"""Rows that lie far from all the others, such as those with a typing error or a code for "missing"."""

import numpy as np

from unconfound.data.matrices import Matrix, chunks, column_medians, dense, most_wild, some_rows, squared_distances

_REFERENCE_ROWS = 1_000
_CELLS_IN_THE_REFERENCE = 2_000_000
_FEWEST_ROWS = 30  # with fewer, nothing says what is usual
_MOST_SUSPECTS = 200
_BULK = 0.95  # the quantile of the rows that stands for the usual
_SUSPECT = 1.5  # times the usual distance from the median row
_WILD = 4.0  # times the usual distance to a near neighbour


def wild_rows(rows: Matrix) -> np.ndarray:
    """The numbers of those with no neighbours at anything like the usual distance, but for a very few others.

    A rare class is not wild, however far it lies, since its rows have each other. Gaps count as the column's median.
    """
    n_rows, width = rows.shape
    if n_rows < _FEWEST_ROWS:
        return np.empty(0, int)
    size = int(np.clip(_CELLS_IN_THE_REFERENCE // width, _FEWEST_ROWS, _REFERENCE_ROWS))
    reference = dense(rows[some_rows(n_rows, size, np.random.default_rng(0))]).astype(np.float64)
    median = np.nan_to_num(column_medians(reference))

    def centred(some: Matrix) -> np.ndarray:
        values = dense(some) - median
        values[np.isnan(values)] = 0
        return values

    radii = np.concatenate([np.linalg.norm(centred(rows[run]), axis=1) for run in chunks(n_rows, width)])
    usual_radius = np.quantile(radii, _BULK)
    suspects = np.flatnonzero(radii > _SUSPECT * usual_radius)
    if not len(suspects) or not usual_radius:
        return np.empty(0, int)
    suspects = suspects[np.argsort(-radii[suspects])[:_MOST_SUSPECTS]]

    rank = most_wild(n_rows)
    reference = centred(reference)
    reference = reference[np.linalg.norm(reference, axis=1) <= _SUSPECT * usual_radius]
    usual_gap = np.quantile(
        _nearest(squared_distances(reference, reference), min(rank, len(reference) // 10 + 1))[:, -1], _BULK
    )
    # Repeated rows have no gap at all, so the usual radius sets a floor.
    limit = _WILD**2 * max(usual_gap, (usual_radius / 2) ** 2)

    del reference
    own = centred(rows[suspects])
    nearest = np.empty((len(own), 0))
    for run in chunks(n_rows, max(width, len(own))):
        others = centred(rows[run])
        distances = (own**2).sum(1)[:, None] - 2 * own @ others.T + (others**2).sum(1)
        nearest = _nearest(np.hstack([nearest, distances]), rank)
    return np.sort(suspects[nearest[:, -1] > limit])


def _nearest(distances: np.ndarray, rank: int) -> np.ndarray:
    """Each row's distance to itself and to its `rank` nearest others, the farthest last."""
    rank = min(rank, distances.shape[1] - 1)
    return np.partition(distances, rank, axis=1)[:, : rank + 1]
