"""Scoring candidates without labels, and letting them vote. `python -m benchmarks.choosing` tests these weights."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from scipy import sparse

from unconfound.algorithms import graphs, score, voting
from unconfound.data.matrices import indicators, some_rows
from unconfound.methods.auto.spaces import Source, Space

# Of each figure's standard score among the candidates.
WEIGHTS = {"information": 0.5, "cohesion": 1.0, "likelihood": 1.0, "consensus": 1.0}
# Repeated rows, as in answers to a few questions, make islands in the graph and leave the likelihood without a bound.
_WEIGHTS_AMONG_REPEATS = {"compactness": 1.0}
_DECISIVENESS_AMONG_REPEATS = 10.0  # most candidates rest on the graph, so they must not outvote the few good ones
_FEWEST_DISTINCT = 0.5  # of the rows

_SMALLEST_SPREAD = 1e-3  # smaller differences between candidates are noise
# A candidate's weight falls by e for each this many standard deviations that its score lies below the best.
_LEADER_TEMPERATURE = 0.4
_VOTE_TEMPERATURE = 0.7
_DOUBT_TEMPERATURE = 2.0  # weaker candidates say little about the answer, but much about where it is unsure
_LEAD = 1.5  # of a row's own cluster over any other, so that a network which learns the shares keeps the label

ROWS_FOR_AGREEMENT = 3_000
_ROWS_FOR_LIKELIHOOD = 6_000
_COMPONENTS_FOR_LIKELIHOOD = 30
_ROWS_A_COMPONENT = 6


@dataclass(frozen=True)
class Scores:
    figures: dict[str, np.ndarray]  # each has one value for each candidate
    agreements: np.ndarray  # between each two candidates
    has_repeats: bool

    @classmethod
    def of(cls, labelings: Sequence[np.ndarray], spaces: Sequence[Space], source: Source, n_clusters: int) -> "Scores":
        """All are judged on the same graphs and rows, since a candidate's own would flatter it."""
        shared = graphs.shared_neighbour_graph(spaces[0].neighbours)
        agreed = agreed_graph(spaces)
        n_rows = len(source.rows)

        rows = some_rows(n_rows, _ROWS_FOR_LIKELIHOOD, source.rng)
        width = max(1, min(_COMPONENTS_FOR_LIKELIHOOD, n_rows // _ROWS_A_COMPONENT))
        groupings = source.groupings[rows]
        uncorrected = source.rows[rows, :width]
        design = groupings.design()
        memberships = next(iter(groupings.memberships), None)
        if memberships is None or source.share < 1 or source.covariates.kept is not None:
            # Clusters may then follow what the groups explain, so they answer for the shifted rows.
            uncorrected = source.shifted[rows, :width]
            design = design[:, :0]
            memberships = indicators(np.zeros(len(rows), int))

        few = some_rows(n_rows, ROWS_FOR_AGREEMENT, source.rng)
        agreements = voting.agreements([labels[few] for labels in labelings])
        figures = {
            "information": [score.edge_information(shared, labels) for labels in labelings],
            "cohesion": [score.cohesion(agreed, labels, n_clusters) for labels in labelings],
            "likelihood": [score.likelihood(uncorrected, labels[rows], design, memberships) for labels in labelings],
            "consensus": agreements.mean(1),
            "compactness": [score.explained_variance(source.shifted[few], labels[few]) for labels in labelings],
        }
        has_repeats = len(np.unique(source.rows[few].round(6), axis=0)) < _FEWEST_DISTINCT * len(few)
        return cls({name: np.array(values) for name, values in figures.items()}, agreements, has_repeats)

    def total(self, weights: Mapping[str, float] | None = None) -> np.ndarray:
        """In standard deviations below the best."""
        weights = weights or (_WEIGHTS_AMONG_REPEATS if self.has_repeats else WEIGHTS)
        total = np.sum([weight * _standardised(self.figures[name]) for name, weight in weights.items()], axis=0)
        decisiveness = _DECISIVENESS_AMONG_REPEATS if self.has_repeats else 1.0
        return decisiveness * (total - total.max()) / (total.std() + _SMALLEST_SPREAD)


@dataclass(frozen=True)
class Vote:
    leader: int  # the candidate that agrees most with those that score well; the clusters take its numbers
    weights: np.ndarray  # of the candidates
    labels: np.ndarray
    shares: np.ndarray  # rows × clusters: how the candidates divide, with each row's own cluster largest

    @classmethod
    def of(cls, labelings: Sequence[np.ndarray], totals: np.ndarray, agreements: np.ndarray, n_clusters: int) -> "Vote":
        leader = int(np.argmax(agreements @ np.exp(totals / _LEADER_TEMPERATURE)))
        led = labelings[leader]
        matched = [voting.renumbered(labels, led, n_clusters) for labels in labelings]
        weights = np.exp(totals / _VOTE_TEMPERATURE)
        labels = voting.vote_shares(matched, weights, n_clusters).argmax(1)
        while len(outvoted := np.setdiff1d(led, labels)):  # a cluster of the leader's may shrink, but not vanish
            labels = np.where(np.isin(led, outvoted), led, labels)
        shares = voting.vote_shares(matched, np.exp(totals / _DOUBT_TEMPERATURE), n_clusters)
        return cls(leader, weights / weights.sum(), labels, favouring(shares, labels))

    @property
    def agreement(self) -> float:
        """The mean share of the vote for a row's own cluster."""
        return float(self.shares.max(1).mean())


def favouring(shares: np.ndarray, labels: np.ndarray) -> np.ndarray:
    is_own = labels[:, None] == np.arange(shares.shape[1])
    best_other = np.where(is_own, 0, shares).max(1, keepdims=True)
    shares = np.where(is_own, np.maximum(shares, _LEAD * best_other), shares)
    return shares / shares.sum(1, keepdims=True)


def agreed_graph(spaces: Sequence[Space]) -> sparse.csr_array:
    """The spaces' graphs, summed and squared, so that edges on which they agree weigh most."""
    own = [space.graph for space in spaces if not space.is_embedding]
    return sum(own[1:], own[0]).power(2)


def _standardised(values: np.ndarray) -> np.ndarray:
    return (values - values.mean()) / (values.std() + _SMALLEST_SPREAD)
