"""Every correction with every clustering, and their vote."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from unconfound.algorithms import graphs, score
from unconfound.methods.auto.clusterings import Candidate, candidates
from unconfound.methods.auto.ranking import Scores, Vote, agreed_graph
from unconfound.methods.auto.spaces import Source, Space
from unconfound.model.choice import Ranking

_MODULARITY = 0.25  # its weight beside cohesion, in a choice between kinds of features


@dataclass(frozen=True)
class Search:
    source: Source
    spaces: list[Space]
    candidates: list[Candidate]
    scores: Scores
    vote: Vote

    @classmethod
    def of(cls, source: Source, spaces: list[Space], n_clusters: int) -> "Search":
        restarts = source.recipe.restarts
        found = [each for space in spaces for each in candidates(space, n_clusters, restarts, source.rng)]
        labelings = [each.labels for each in found]
        scores = Scores.of(labelings, spaces, source, n_clusters)
        return cls(source, spaces, found, scores, Vote.of(labelings, scores.total(), scores.agreements, n_clusters))

    @property
    def leader(self) -> Candidate:
        return self.candidates[self.vote.leader]

    @property
    def corrected(self) -> np.ndarray:
        """The space whose candidates weighed most. A neighbour embedding is passed over, as it distorts distances."""

        def weight(space: Space) -> float:
            return sum(own for own, each in zip(self.vote.weights, self.candidates, strict=True) if each.space is space)

        return max((space for space in self.spaces if not space.is_embedding), key=weight).rows

    def ranking(self) -> Ranking:
        totals = self.scores.total()
        leader = self.vote.leader
        order = [leader, *(int(each) for each in np.argsort(-totals, kind="stable") if each != leader)]
        names = [self.candidates[each].name for each in order]
        return Ranking(names, totals[order].tolist(), self.scores.agreements[leader, order].tolist())


def best_search(searches: Sequence[Search]) -> Search:
    """Of searches in different features of the same rows, the one whose clusters suit all their graphs best."""
    judges = [agreed_graph(search.spaces) for search in searches]

    def quality(search: Search) -> float:
        labels = search.vote.labels
        n_clusters = search.vote.shares.shape[1]
        return sum(
            score.cohesion(graph, labels, n_clusters) + _MODULARITY * graphs.modularity(graph, labels)
            for graph in judges
        )

    return max(searches, key=quality)
