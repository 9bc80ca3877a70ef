"""Nearest neighbours among rows that the confounder does not set apart."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from sklearn.cluster import KMeans
from torch import Tensor

from unconfound.data.confounder import Confounder
from unconfound.data.matrices import pieces, some_rows
from unconfound.system import gpu

_MOST_FOR_AN_EXACT_SEARCH, _MOST_ON_A_GPU = 6_000, 200_000
_ROWS_A_CELL, _CELLS_A_ROW = 200, 6
_REACH = 0.3  # standard deviations, for one continuous confounder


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
    points, count = torch.from_numpy((rows - rows.mean(0)).astype(np.float32)), min(count, len(rows) - 1)
    everyone, device = torch.arange(len(rows)), gpu.for_rows(len(rows))
    if len(rows) <= (_MOST_FOR_AN_EXACT_SEARCH if device is None else _MOST_ON_A_GPU):
        everyone = everyone.to(device)
        return _nearest_among(points.to(device), everyone, everyone, count).cpu().numpy()
    n_cells = min(len(rows) // _ROWS_A_CELL, int(2 * len(rows) ** 0.5))
    sample = points.numpy()[some_rows(len(rows), 40 * n_cells, np.random.default_rng(0))]
    centres = torch.from_numpy(
        KMeans(n_cells, init="random", n_init=1, max_iter=4, random_state=0).fit(sample).cluster_centers_
    )
    filed = torch.cat(
        [torch.cdist(run, centres).topk(_CELLS_A_ROW, largest=False).indices for run in points.split(4096)]
    )
    cells = (filed.flatten().argsort(stable=True) // _CELLS_A_ROW).split(filed.flatten().bincount().tolist())
    found = torch.empty((len(rows), count), dtype=torch.int64)
    for cell, members in enumerate(cells):
        if len(own := members[filed[members, 0] == cell]):
            found[own] = _nearest_among(points, own, members if len(members) > count else everyone, count)
    return found.numpy()


def _nearest_among(points: Tensor, rows: Tensor, candidates: Tensor, count: int) -> Tensor:
    """`candidates` is sorted, and includes the rows."""
    others, found = points[candidates], []
    half_lengths = others.square().sum(1) / 2
    for run in rows.split(256):
        remoteness = torch.addmm(half_lengths, points[run], others.T, alpha=-1)
        remoteness.scatter_(1, torch.searchsorted(candidates, run)[:, None], torch.inf)
        found.append(candidates[remoteness.topk(count, largest=False).indices])
    return torch.cat(found)


def nearest_peers(rows: np.ndarray, peers: Peers, count: int) -> np.ndarray:
    """The numbers of each row's `count` nearest comparable rows. A row that has too few is its own neighbour."""
    neighbours = np.tile(np.arange(len(rows))[:, None], count)
    for stratum in np.unique(peers.strata):
        members = np.flatnonzero(peers.strata == stratum)
        if not peers.measurements.shape[1]:
            if len(members) > 1:
                found = members[nearest(rows[members], count)]
                neighbours[members, : found.shape[1]] = found
            continue
        members = members[np.argsort(peers.measurements[members, 0])]  # so a run of rows has its peers in one window
        positions = peers.measurements[members, 0]
        points = (rows[members] - rows[members].mean(0)).astype(np.float32)
        half_lengths = (points**2).sum(1) / 2
        for run in pieces(len(members), len(members)):
            low, high = positions[run][0] - 1.001, positions[run][-1] + 1.001
            window = slice(*np.searchsorted(positions, [low, high]))
            own, candidates = members[run], members[window]
            remoteness = half_lengths[window] - points[run] @ points[window].T
            remoteness[~peers.comparable(own, candidates)] = np.inf
            each = np.arange(len(own))
            remoteness[each, each + run.start - window.start] = np.inf
            for rank in range(count):  # for a handful, repeated minima are faster than a partition
                best = remoteness.argmin(1)
                neighbours[own, rank] = np.where(np.isfinite(remoteness[each, best]), candidates[best], own)
                remoteness[each, best] = np.inf
    return neighbours
