"""Nearest neighbours among rows that the confounder does not set apart."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from sklearn.cluster import KMeans
from torch import Tensor

from unconfound.data.confounder import Confounder
from unconfound.data.matrices import chunks, some_rows
from unconfound.system import gpu
from unconfound.system.threads import each_at_once

# Rows. An exact search costs the square of their number.
_MOST_FOR_AN_EXACT_SEARCH = 6_000
_MOST_ON_A_GPU = 200_000

# The inverted file of the approximate search. benchmarks/neighbours.py measures it.
_ROWS_A_CELL = 200
_CELLS_A_ROW = 6
_SAMPLED_ROWS_A_CELL = 40  # the cells need only be of similar sizes, so their k-means is rough
_KMEANS_STEPS = 4

# Rows taken at once, which bounds the memory of their distances.
_ROWS_TO_FILE = 4_096
_ROWS_TO_SEARCH = 256

_COLUMNS_A_SET = 16
_SETS_A_NEIGHBOUR = 8  # with fewer, the detour over their minima gains nothing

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

    On a CPU, many rows are searched approximately. Each row is filed under its few nearest of many centres, and
    looks for neighbours only among the rows that are filed under its nearest one.
    """
    points = torch.from_numpy((rows - rows.mean(0)).astype(np.float32))
    count = min(count, len(rows) - 1)
    everyone = torch.arange(len(rows))
    device = gpu.for_rows(len(rows))
    most_for_exact = _MOST_FOR_AN_EXACT_SEARCH if device is None else _MOST_ON_A_GPU
    if len(rows) <= most_for_exact:
        everyone = everyone.to(device)
        return _nearest_among(points.to(device), everyone, everyone, count).cpu().numpy()

    filed = _nearest_cells(points)
    cell_sizes = filed.flatten().bincount().tolist()
    rows_by_cell = filed.flatten().argsort(stable=True) // _CELLS_A_ROW
    found = torch.empty((len(rows), count), dtype=torch.int64)
    for cell, members in enumerate(rows_by_cell.split(cell_sizes)):
        queries = members[filed[members, 0] == cell]
        if len(queries):
            candidates = members if len(members) > count else everyone
            found[queries] = _nearest_among(points, queries, candidates, count)
    return found.numpy()


def _nearest_cells(points: Tensor) -> Tensor:
    """The cells that each row is filed under, nearest first."""
    n_rows = len(points)
    n_cells = min(n_rows // _ROWS_A_CELL, int(2 * n_rows**0.5))  # about the root balances filing and searching
    sample = points.numpy()[some_rows(n_rows, _SAMPLED_ROWS_A_CELL * n_cells, np.random.default_rng(0))]
    kmeans = KMeans(n_cells, init="random", n_init=1, max_iter=_KMEANS_STEPS, random_state=0).fit(sample)
    centres = torch.from_numpy(kmeans.cluster_centers_)
    runs = points.split(_ROWS_TO_FILE)
    return torch.cat([torch.cdist(run, centres).topk(_CELLS_A_ROW, largest=False).indices for run in runs])


def _nearest_among(points: Tensor, rows: Tensor, candidates: Tensor, count: int) -> Tensor:
    """`candidates` is sorted, and includes the rows."""
    others = points[candidates]
    found = []
    half_lengths = others.square().sum(1) / 2
    for run in rows.split(_ROWS_TO_SEARCH):
        # Half the squared distance, less the row's own term, which does not change the order.
        distances = torch.addmm(half_lengths, points[run], others.T, alpha=-1)
        itself = torch.searchsorted(candidates, run)[:, None]
        distances.scatter_(1, itself, torch.inf)
        found.append(candidates[_smallest(distances, count)])
    return torch.cat(found)


def _smallest(values: Tensor, count: int) -> Tensor:
    """The columns of each row's smallest values, in order.

    They lie within the `count` sets of columns that have the smallest minima, and minima are far faster than `topk`.
    """
    n_sets = values.shape[1] // _COLUMNS_A_SET
    if n_sets < _SETS_A_NEIGHBOUR * count:
        return values.topk(count, largest=False).indices
    covered = n_sets * _COLUMNS_A_SET
    minima = values[:, :covered].unflatten(1, (_COLUMNS_A_SET, n_sets)).amin(1)
    sets = minima.topk(count, largest=False, sorted=False).indices
    in_sets = sets[:, :, None] + torch.arange(0, covered, n_sets, device=values.device)
    left_over = torch.arange(covered, values.shape[1], device=values.device).expand(len(values), -1)
    columns = torch.cat([in_sets.flatten(1), left_over], 1)
    return columns.gather(1, values.gather(1, columns).topk(count, largest=False).indices)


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
