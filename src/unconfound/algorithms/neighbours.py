"""Nearest neighbours among rows that the confounder does not set apart."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from unconfound.algorithms.microclusters import means_of, small_clusters
from unconfound.data.confounder import Confounder
from unconfound.data.matrices import chunks, some_rows, squared_distances
from unconfound.system.threads import each_at_once

# Rows. An exact search costs the square of their number.
_MOST_FOR_AN_EXACT_SEARCH = 6_000

# The inverted file of the approximate search. benchmarks/neighbours.py measures it.
_ROWS_A_CELL = 200
_CELLS_A_ROW = 6
_SAMPLED_ROWS_A_CELL = 40  # the cells need only be of similar sizes, so their k-means is rough

# Rows taken at once, which bounds the memory of their distances.
_ROWS_TO_SEARCH = 128

_SETS_A_NEIGHBOUR = 6  # of columns; with more, fewer values pass their limit, but it takes longer to find

PEERS_A_CLUSTER = 4  # the fewest rows that a stratum needs for each cluster
_REACH = 0.3  # standard deviations, for one continuous confounder
_WINDOW = 1.001  # reaches: a little over one, so that rounding loses no peer


@dataclass(frozen=True)
class Peers:
    """Which rows are comparable: those of one stratum whose measurements are close. Arrays or tensors."""

    strata: Any
    measurements: Any

    @classmethod
    def of(cls, confounder: Confounder, smallest_stratum: int) -> "Peers":
        """Strata too small to hold neighbours of every cluster are pooled."""
        strata = confounder.strata()
        strata[np.bincount(strata)[strata] < smallest_stratum] = -1
        measurements = confounder.codes[:, confounder.is_continuous]
        # The reach widens with each further measurement, so that a similar share of the rows stays within it.
        reach = _REACH * 2 ** (measurements.shape[1] - 1)
        return cls(strata, (measurements / reach).astype(np.float32))

    def comparable(self, rows: Any, others: Any) -> Any:
        marked = self.strata[rows, None] == self.strata[others]
        for values in self.measurements.T:
            marked &= abs(values[rows, None] - values[others]) <= 1
        return marked


def nearest(rows: np.ndarray, count: int) -> np.ndarray:
    """The numbers of each row's nearest other rows, in order: `count` of them, or as many as there are.

    Many rows are searched approximately. Each row is filed under its few nearest of many centres, and looks for
    neighbours only among the rows that are filed under its nearest one.
    """
    points = (rows - rows.mean(0)).astype(np.float32)
    count = min(count, len(rows) - 1)
    everyone = np.arange(len(rows))
    if len(rows) <= _MOST_FOR_AN_EXACT_SEARCH:
        return _nearest_among(points, everyone, everyone, count)

    filed = _nearest_cells(points)
    rows_by_cell = np.argsort(filed.ravel(), kind="stable") // filed.shape[1]
    found = np.empty((len(rows), count), np.intp)
    for cell, members in enumerate(np.split(rows_by_cell, np.bincount(filed.ravel()).cumsum()[:-1])):
        queries = members[filed[members, 0] == cell]
        if len(queries):
            found[queries] = _nearest_among(points, queries, members if len(members) > count else everyone, count)
    return found


def _nearest_cells(points: np.ndarray) -> np.ndarray:
    """The cells that each row is filed under, nearest first."""
    n_rows = len(points)
    n_cells = min(n_rows // _ROWS_A_CELL, int(2 * n_rows**0.5))  # about the root balances filing and searching
    sample = points[some_rows(n_rows, _SAMPLED_ROWS_A_CELL * n_cells, np.random.default_rng(0))]
    centres = means_of(sample, small_clusters(sample, n_cells))
    distances = (squared_distances(points[run], centres) for run in chunks(n_rows, n_cells))
    return np.concatenate([_smallest(each, min(_CELLS_A_ROW, len(centres))) for each in distances])


def _nearest_among(points: np.ndarray, rows: np.ndarray, candidates: np.ndarray, count: int) -> np.ndarray:
    """Each row's nearest candidates. `candidates` is sorted, and includes the rows."""
    others = points[candidates]
    # The product gives half the squared distance, less the row's own term, which does not change the order.
    others = np.vstack([-others.T, np.einsum("ij,ij->i", others, others) / 2])
    queries = np.column_stack([points[rows], np.ones(len(rows), np.float32)])
    itself = np.searchsorted(candidates, rows)
    found = []
    for start in range(0, len(rows), _ROWS_TO_SEARCH):
        run = slice(start, start + _ROWS_TO_SEARCH)
        distances = queries[run] @ others
        distances[np.arange(len(distances)), itself[run]] = np.inf
        found.append(candidates[_smallest(distances, count)])
    return np.concatenate(found)


def _smallest(values: np.ndarray, count: int) -> np.ndarray:
    """The columns of each row's smallest values, in order.

    Minima are far faster than sorting. So those of some sets of columns give a limit, and only the values within it
    are sorted.
    """
    n_rows, width = values.shape
    if not count:
        return np.empty((n_rows, 0), np.intp)
    depth = max(1, width // (_SETS_A_NEIGHBOUR * count))
    minima = values[:, : width - width % depth].reshape(n_rows, depth, -1).min(1)
    within = np.flatnonzero(~(values > np.partition(minima, count - 1)[:, count - 1, None]))
    lengths = np.bincount(within // width)
    near = np.full((n_rows, lengths.max()), np.nan, values.dtype)
    near[np.arange(lengths.max()) < lengths[:, None]] = values.ravel()[within]
    return within[(lengths.cumsum() - lengths)[:, None] + near.argsort(1, kind="stable")[:, :count]] % width


def nearest_peers(rows: np.ndarray, peers: Peers, count: int) -> np.ndarray:
    """The numbers of each row's `count` nearest comparable rows. A row that has too few is its own neighbour."""
    neighbours = np.tile(np.arange(len(rows))[:, None], count)

    def fill(stratum: int) -> None:
        members = np.flatnonzero(peers.strata == stratum)
        if peers.measurements.shape[1]:
            members = members[np.argsort(peers.measurements[members, 0])]
            neighbours[members] = _nearest_within_reach(rows, members, peers, count)
        elif len(members) > 1:
            found = members[nearest(rows[members], count)]
            neighbours[members, : found.shape[1]] = found

    each_at_once(fill, np.unique(peers.strata))
    return neighbours


def _nearest_within_reach(rows: np.ndarray, members: np.ndarray, peers: Peers, count: int) -> np.ndarray:
    """`members` is one stratum, sorted by its first measurement, so that a run of rows has its peers in one window."""
    positions = peers.measurements[members, 0]
    points = (rows[members] - rows[members].mean(0)).astype(np.float32)
    half_lengths = (points**2).sum(1) / 2
    found = np.empty((len(members), count), int)
    for run in chunks(len(members), len(members)):
        low = positions[run][0] - _WINDOW
        high = positions[run][-1] + _WINDOW
        window = slice(*np.searchsorted(positions, [low, high]))
        queries = members[run]
        candidates = members[window]
        distances = half_lengths[window] - points[run] @ points[window].T
        distances[~peers.comparable(queries, candidates)] = np.inf
        each = np.arange(len(queries))
        distances[each, each + run.start - window.start] = np.inf  # the row itself
        for rank in range(count):  # for a handful, repeated minima are faster than a partition
            best = distances.argmin(1)
            found[run, rank] = np.where(np.isfinite(distances[each, best]), candidates[best], queries)
            distances[each, best] = np.inf
    return found
