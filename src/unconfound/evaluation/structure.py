"""Whether the clusters respect what each group shows by itself, where the confounder cannot be the cause."""

from dataclasses import dataclass

import numpy as np

from unconfound.algorithms.effects import additive_fit
from unconfound.algorithms.neighbours import Peers, nearest, nearest_peers
from unconfound.data.covariates import Covariates

_NEIGHBOURS = 5  # few, so that they belong to the row's own cluster even in a small group
_NEIGHBOURS_ACROSS = 15  # more, since only mutual neighbours in different groups count
_SMALLEST_STRATUM = 12  # rows; in a smaller one, the nearest rows are not near
_FEWEST_CUTS = 0.01  # by chance; with fewer, each group is in one cluster and nothing was at stake
_FEWEST_PAIRS = 50  # with fewer, their share is too rough to report
_WORTH_A_FLAG = 0.2  # below the reference
# A group is at home in a cluster if this many of its rows there have a match in another group, and this share of
# those matches are in the same cluster.
_FEWEST_MATCHED, _MOSTLY_TOGETHER = 3, 0.8
_SAME_KINDS = 0.9  # of overlap; a kind of row that is split by group takes it to about 0.7 or less


@dataclass(frozen=True)
class PairAgreement:
    """`together` is the share of some pairs of neighbours that are in the same cluster.

    `kept` corrects it for chance, as Cohen's kappa does. How high that can be depends on the data, so `reference` is
    the same figure for k-means with an additive effect of each group, which erases no cluster that a group lacks.
    """

    together: float
    kept: float | None
    reference: float | None

    @property
    def is_lost(self) -> bool:
        return self.kept is not None and self.reference is not None and self.kept < self.reference - _WORTH_A_FLAG


@dataclass(frozen=True)
class Overlap:
    """How far the groups of a confounder are found side by side in the same clusters, in whatever proportions.

    `share` is the chance that a random row's group is at home in another random row's cluster. It is near 1 where the
    groups only hold another mix of the same kinds, and falls where a kind is split by group or absent from one.
    """

    confounder: str
    share: float
    clusters: list[int]  # the positions of those in which several groups are at home


@dataclass(frozen=True)
class Structure:
    """Neighbours within a group show clusters that were torn. They miss clusters that were wrongly merged.

    Those show in rows of different groups that are each other's neighbours once the additive effects are gone.
    """

    within: PairAgreement
    across: PairAgreement | None
    overlaps: list[Overlap]

    def is_only_a_mix(self, confounder: str) -> bool:
        """Tell whether its groups share the clusters, and differ only in their proportions of them."""
        return any(each.confounder == confounder and each.share >= _SAME_KINDS for each in self.overlaps)

    def shared_clusters(self, confounder: str) -> list[int]:
        return next((each.clusters for each in self.overlaps if each.confounder == confounder), [])

    @property
    def worst(self) -> float | None:
        figures = [each.kept for each in (self.within, self.across) if each is not None]
        return min((figure for figure in figures if figure is not None), default=None)

    @property
    def lost(self) -> PairAgreement | None:
        return next((each for each in (self.within, self.across) if each is not None and each.is_lost), None)


class NeighbourPairs:
    """Pairs of near neighbours among some rows. Any number of clusterings can be held to them."""

    def __init__(self, points: np.ndarray, covariates: Covariates, n_clusters: int, rng: np.random.Generator) -> None:
        confounder = covariates.imputed(points, rng).confounder
        self.groups = {
            variable.name: codes.astype(int)
            for variable, codes in zip(confounder.variables, confounder.codes.T, strict=True)
            if variable.groups
        }
        design = confounder.design()
        peers = Peers.of(confounder, _SMALLEST_STRATUM)
        _, self.strata = np.unique(peers.strata, return_inverse=True)
        effects, self.reference = additive_fit(points, design, min(n_clusters, len(points)), rng)
        residuals = points - design @ effects
        self.within = _pairs(nearest_peers(residuals, peers, _NEIGHBOURS))

        pairs = _pairs(nearest(residuals, _NEIGHBOURS_ACROSS))
        first, second = pairs
        is_mutual = np.isin(first * len(points) + second, second * len(points) + first)
        is_mutual &= covariates.kept is None  # the reference would match rows that a kept factor sets apart
        self.across = pairs[:, is_mutual & (self.strata[first] != self.strata[second])]

    def structure(self, labels: np.ndarray) -> Structure:
        within = self._against_reference(labels, self.within, self.strata)
        if self.across.shape[1] < _FEWEST_PAIRS:
            return Structure(within, None, [])
        one_stratum = np.zeros_like(self.strata)
        overlaps = [_overlap(name, labels, groups, self.across) for name, groups in self.groups.items()]
        return Structure(within, self._against_reference(labels, self.across, one_stratum), overlaps)

    def _against_reference(self, labels: np.ndarray, pairs: np.ndarray, strata: np.ndarray) -> PairAgreement:
        together, kept = _agreement(labels, pairs, strata)
        _, reference = _agreement(self.reference, pairs, strata)
        return PairAgreement(together, kept, reference)


def _overlap(name: str, labels: np.ndarray, groups: np.ndarray, pairs: np.ndarray) -> Overlap:
    """Measure the overlap from pairs of mutual neighbours, each of which is listed both ways."""
    rows, matches = pairs[:, groups[pairs[0]] != groups[pairs[1]]]
    is_together = labels[rows] == labels[matches]

    def counted(some: np.ndarray) -> np.ndarray:
        table = np.zeros((labels.max() + 1, groups.max() + 1))
        np.add.at(table, (labels[some], groups[some]), 1)
        return table

    is_at_home = counted(np.unique(rows[is_together])) >= _FEWEST_MATCHED
    is_at_home &= counted(rows[is_together]) >= _MOSTLY_TOGETHER * counted(rows)
    share = np.bincount(labels) @ is_at_home @ np.bincount(groups) / len(labels) ** 2
    return Overlap(name, float(share), np.flatnonzero(is_at_home.sum(1) > 1).tolist())


def _pairs(neighbours: np.ndarray) -> np.ndarray:
    """2 × pairs: each row with each of its neighbours."""
    return np.stack([np.arange(len(neighbours)).repeat(neighbours.shape[1]), neighbours.ravel()])


def _agreement(labels: np.ndarray, pairs: np.ndarray, strata: np.ndarray) -> tuple[float, float | None]:
    """The share of pairs in one cluster, and that share corrected for pairs drawn at random within the strata."""
    cut = float((labels[pairs[0]] != labels[pairs[1]]).mean())
    counts = np.zeros((strata.max() + 1, labels.max() + 1))
    np.add.at(counts, (strata, labels), 1)
    by_chance = 1 - ((counts**2).sum(1) / counts.sum(1)).sum() / len(labels)
    corrected = float(1 - cut / by_chance) if by_chance > _FEWEST_CUTS else None
    return 1 - cut, corrected
