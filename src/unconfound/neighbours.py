"""Nearest neighbours among rows that the confounder does not set apart."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.neighbors import NearestNeighbors

from unconfound.confounder import Confounder
from unconfound.matrices import pieces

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
    """The numbers of each row's nearest other rows, in order: `count` of them, or as many as there are."""
    search = NearestNeighbors(n_neighbors=min(count, len(rows) - 1), algorithm="brute")
    return search.fit((rows - rows.mean(0)).astype(np.float32)).kneighbors(return_distance=False)


def nearest_peers(rows: np.ndarray, peers: Peers, count: int) -> np.ndarray:
    """The numbers of each row's `count` nearest comparable rows. A row that has too few is its own neighbour."""
    neighbours = np.tile(np.arange(len(rows))[:, None], count)
    for stratum in np.unique(peers.strata):
        members = np.flatnonzero(peers.strata == stratum)
        positions = np.zeros(len(members))
        if peers.measurements.shape[1]:  # in order of a measurement, a run of rows has its peers in one window
            members = members[np.argsort(peers.measurements[members, 0])]
            positions = peers.measurements[members, 0]
        points = (rows[members] - rows[members].mean(0)).astype(np.float32)
        half_lengths = (points**2).sum(1) / 2
        for run in pieces(len(members), len(members)):
            low, high = positions[run][0] - 1.001, positions[run][-1] + 1.001
            window = slice(*np.searchsorted(positions, [low, high]))
            own, candidates = members[run], members[window]
            remoteness = half_lengths[window] - points[run] @ points[window].T
            if peers.measurements.shape[1]:
                remoteness[~peers.comparable(own, candidates)] = np.inf
            each = np.arange(len(own))
            remoteness[each, each + run.start - window.start] = np.inf
            for rank in range(count):  # for a handful, repeated minima are faster than a partition
                best = remoteness.argmin(1)
                neighbours[own, rank] = np.where(np.isfinite(remoteness[each, best]), candidates[best], own)
                remoteness[each, best] = np.inf
    return neighbours
