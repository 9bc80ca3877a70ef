"""Every correction with every clustering, and their vote."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from unconfound.algorithms import graphs, score, voting
from unconfound.algorithms.islands import islands
from unconfound.data.matrices import indicators
from unconfound.methods.auto import guidance
from unconfound.methods.auto.clusterings import Candidate, candidates
from unconfound.methods.auto.ranking import ROWS_FOR_AGREEMENT, Scores, Vote, agreed_graph, favouring
from unconfound.methods.auto.spaces import Source, Space, made, space_jobs
from unconfound.model.choice import Ranking

# Two clusters are halves of one if, on average, this share of one's votes and of its edges goes to the other.
_CONFUSED = 0.2
_HIDDEN = 2  # an island is, in a cluster of over this many times its rows
# With many rows, the first few corrections are tried alone, and the others only if their candidates disagree.
_MANY_ROWS = 10_000
_FIRST_CORRECTIONS = 2
_SETTLED = 0.95  # the median adjusted Rand index between them
_MOST_GUIDED = 12
_MODULARITY = 0.25  # its weight beside cohesion, in a choice between kinds of features


@dataclass(frozen=True)
class Search:
    source: Source
    spaces: list[Space]
    candidates: list[Candidate]
    scores: Scores
    vote: Vote

    @classmethod
    def of(cls, source: Source, n_clusters: int) -> "Search":
        spaces, found = _tried(source, n_clusters)
        if (known := source.covariates.known) is not None:
            # Unguided candidates must not outvote the labels, so only the best of them stand if no guided one does.
            found = sorted(found, key=lambda each: -guidance.agreement(each.labels, known))[:_MOST_GUIDED]
            found = [own for each in found if (own := guidance.guided(each, known, n_clusters))] or found
        labelings = [each.labels for each in found]
        scores = Scores.of(labelings, spaces, source, n_clusters)
        vote = Vote.of(labelings, scores.total(), scores.agreements, n_clusters)
        return cls(source, spaces, found, scores, _with_rare_classes(vote, spaces[0]) if known is None else vote)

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


def _tried(source: Source, n_clusters: int) -> tuple[list[Space], list[Candidate]]:
    jobs = space_jobs(source)
    stages = [jobs[:_FIRST_CORRECTIONS], jobs[_FIRST_CORRECTIONS:]] if len(source.rows) > _MANY_ROWS else [jobs]
    spaces: list[Space] = []
    found: list[Candidate] = []
    for stage in stages:
        if found and _are_settled(found):
            break
        added = made(stage)
        spaces += added
        found += candidates(added, n_clusters, source.recipe.restarts, source.rng)
    return spaces, found


def _are_settled(found: Sequence[Candidate]) -> bool:
    step = len(found[0].labels) // ROWS_FOR_AGREEMENT
    agreements = voting.agreements([each.labels[::step] for each in found])
    return bool(np.median(agreements[np.triu_indices(len(found), 1)]) >= _SETTLED)


def _with_rare_classes(vote: Vote, space: Space) -> Vote:
    """An island that is hidden in a larger cluster gets a number, if one can be freed. Either way, it is no dispute."""
    for members in islands(space.rows, space.neighbours, vote.labels):
        cluster = int(np.bincount(vote.labels[members]).argmax())
        is_member = vote.labels == cluster
        if is_member.sum() > _HIDDEN * len(members):
            vote = _with_room_for(members, vote, space)
        else:  # most candidates will have missed it, and a network that learned their shares would lose its rows
            unanimous = np.eye(vote.shares.shape[1])[cluster]
            vote = replace(vote, shares=np.where(is_member[:, None], unanimous, vote.shares))
    return vote


def _with_room_for(island: np.ndarray, vote: Vote, space: Space) -> Vote:
    """Where one cluster was cut in two for no clear reason, its halves are joined."""
    clusters = indicators(vote.labels)
    votes = (clusters.T @ vote.shares)[:, : clusters.shape[1]]
    edges = graphs.links(space.graph, vote.labels)
    confusion = np.mean([each / each.sum(1, keepdims=True).clip(min=1e-12) for each in (votes, edges)], axis=0)
    np.fill_diagonal(confusion, 0)
    freed, joined = divmod(int(confusion.argmax()), len(confusion))
    if confusion[freed, joined] < _CONFUSED:
        return vote
    labels = np.where(vote.labels == freed, joined, vote.labels)
    labels[island] = freed
    shares = vote.shares.copy()
    shares[:, joined] += shares[:, freed]
    shares[:, freed] = 0
    shares[island] = np.eye(shares.shape[1])[freed]
    return replace(vote, labels=labels, shares=favouring(shares, labels))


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
