"""Scoring candidates without labels, and letting them vote."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from unconfound.algorithms import voting
from unconfound.methods.auto.candidates import Candidate
from unconfound.model.choice import Ranking

_SMALLEST_SPREAD = 1e-3  # smaller differences between candidates are noise
# A candidate's weight falls by e for each this many standard deviations that its score lies below the best.
_LEADER_TEMPERATURE = 0.4
_VOTE_TEMPERATURE = 0.7
_DOUBT_TEMPERATURE = 2.0  # weaker candidates say little about the answer, but much about where it is unsure
_LEAD = 1.5  # of a row's own cluster over any other, so that whatever learns the shares keeps the label


@dataclass(frozen=True)
class Vote:
    """What the candidates for one number of clusters make of each cell."""

    labels: np.ndarray
    shares: np.ndarray  # cells × clusters: how the candidates divide
    ranking: Ranking
    consensus: float  # the mean share of the vote for a row's likeliest cluster

    @classmethod
    def of(
        cls,
        candidates: Sequence[Candidate],
        figures: Mapping[str, Sequence[float]],
        weights: Mapping[str, float],
        sizes: np.ndarray,
        n_clusters: int,
        leads: np.ndarray | float = 0,
    ) -> "Vote":
        """`weights` are those of each figure's standard score among the candidates, and of their consensus.

        `leads` are added to the sum of those.
        """
        labelings = [each.labels for each in candidates]
        agreements = voting.agreements(labelings, sizes)
        figures = {**figures, "consensus": agreements.mean(1).tolist()}
        totals = np.sum([weight * _standardised(np.array(figures[name])) for name, weight in weights.items()], axis=0)
        totals = _standardised(totals + leads)
        totals -= totals.max()

        # The leader agrees most with those that score well. The clusters take its numbers.
        leader = int(np.argmax(agreements @ np.exp(totals / _LEADER_TEMPERATURE)))
        led = labelings[leader]
        matched = [voting.best_matches(labels, led, n_clusters, sizes)[labels] for labels in labelings]
        labels = voting.vote_shares(matched, np.exp(totals / _VOTE_TEMPERATURE), n_clusters).argmax(1)
        while len(outvoted := np.setdiff1d(led, labels)):  # a cluster of the leader's may shrink, but not vanish
            labels = np.where(np.isin(led, outvoted), led, labels)

        order = [leader, *(int(each) for each in np.argsort(-totals, kind="stable") if each != leader)]
        ranking = Ranking(
            [candidates[each].name for each in order], totals[order].tolist(), agreements[leader, order].tolist()
        )
        shares = voting.vote_shares(matched, np.exp(totals / _DOUBT_TEMPERATURE), n_clusters)
        return cls(labels, shares, ranking, float(np.average(shares.max(1), weights=sizes)))


def favouring(shares: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """The shares, with each row's own cluster raised until it clearly leads."""
    is_own = labels[:, None] == np.arange(shares.shape[1])
    best_other = np.where(is_own, 0, shares).max(1, keepdims=True)
    shares = np.where(is_own, np.maximum(shares, _LEAD * best_other), shares)
    return shares / shares.sum(1, keepdims=True)


def _standardised(values: np.ndarray) -> np.ndarray:
    return (values - values.mean()) / (values.std() + _SMALLEST_SPREAD)
