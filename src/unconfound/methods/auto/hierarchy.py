"""One tree from the votes at many numbers of clusters, and the level of it that the data supports best."""

from dataclasses import dataclass

import numpy as np
from scipy.special import entr, softmax

from unconfound.algorithms import graphs, score, voting
from unconfound.algorithms.dendrograms import average_linkage, cut, nearness
from unconfound.algorithms.microclusters import means_of
from unconfound.data.matrices import squared_distances
from unconfound.methods.auto.search import Search
from unconfound.methods.auto.vote import Vote
from unconfound.model.counts import MOST_WHEN_CHOSEN

_FINE = 24  # clusters, up to which every level is scored
_SPARSER = 1.2  # the factor on the ratio between the numbers that are voted on, beyond that
_FINE_STEP_OF_LEVELS = 1.08
_ROWS_A_CLUSTER = 4  # at the finest level, but that a small table may be of pairs
_TIE_BREAK = 0.02  # the weight of nearness, which orders the cells that no vote parts
_VOTES_A_LEVEL = 3  # the nearest, with which it is compared

# The log odds of being the best level, fitted by `python -m benchmarks.level_weights`.
# No figure is the number of clusters.
WEIGHTS = {
    "information": 2.18,
    "entropy": -3.46,
    "modularity": 1.83,
    "cohesion": -0.68,
    "silhouette": 11.42,
    "plain": -4.62,
    "explained": 6.34,
    "persistence": 1.67,
    "consensus": 8.01,
}
# The chosen level is the one nearest to all the likely ones, which is steadier than the likeliest.
_NEAR = 0.6  # the logarithm of a ratio of numbers of clusters, at which a level's credit has fallen by e
_OWN_POWER = 0.15  # of a level's own probability, which picks among near ones


@dataclass(frozen=True)
class Hierarchy:
    apart: np.ndarray  # cells × cells: the share of the votes that part them
    counts: np.ndarray  # the levels that were scored
    figures: dict[str, np.ndarray]  # of each

    @classmethod
    def of(cls, search: Search, allowed: range | None = None) -> "Hierarchy":
        """Two cells are joined the sooner, the more of the votes keep them together (Fred and Jain 2005)."""
        sizes = search.sizes
        n_rows = len(search.cells)
        most = max(n_rows // _ROWS_A_CLUSTER, min(2 * n_rows // 3, _FINE))
        finest = max(1, min(most, MOST_WHEN_CHOSEN, len(sizes)))
        step = 2 ** (1 / search.source.recipe.votes_a_doubling)
        votes = {count: search.vote(count, is_final=False) for count in _ladder(finest, step, _SPARSER * step)}
        apart = np.zeros((len(sizes), len(sizes)), np.float32)
        for vote in votes.values():
            apart += vote.labels[:, None] != vote.labels
        apart = apart / len(votes) - _TIE_BREAK * nearness(search.cell_spaces[0].moments.means, sizes / n_rows)
        merges = average_linkage(apart, sizes)

        ends = [] if allowed is None else [min(count, finest) for count in (allowed[0], allowed[-1])]
        counts = np.unique([*_ladder(finest, 1, _FINE_STEP_OF_LEVELS), *ends])
        levels = [_figures(search, votes, cut(merges, count)) for count in counts]
        return cls(apart, counts, {name: np.array([level[name] for level in levels]) for name in levels[0]})

    @property
    def support(self) -> np.ndarray:
        return np.sum([weight * self.figures[name] for name, weight in WEIGHTS.items()], axis=0)

    def chosen(self, allowed: range) -> int:
        is_allowed = (self.counts >= allowed[0]) & (self.counts <= allowed[-1])
        return central_level(self.counts[is_allowed], self.support[is_allowed]) if is_allowed.any() else allowed[0]


def central_level(counts: np.ndarray, support: np.ndarray) -> int:
    probabilities = softmax(support)
    credit = np.exp(-np.abs(np.log(counts[:, None] / counts)) / _NEAR) @ probabilities
    return int(counts[np.argmax(credit * probabilities**_OWN_POWER)])


def _ladder(finest: int, step: float, fine_step: float) -> list[int]:
    counts = [min(2, finest)]
    while (count := max(counts[-1] + 1, round(counts[-1] * (step if counts[-1] < _FINE else fine_step)))) <= finest:
        counts.append(count)
    return counts


def _figures(search: Search, votes: dict[int, Vote], labels: np.ndarray) -> dict[str, float]:
    """What speaks for one level: its cut of the graph, its shape, and the votes at numbers near its own."""
    sizes = search.sizes
    between = graphs.links(search.links, labels)
    rungs = np.array(list(votes))
    nearest = rungs[np.argsort(np.abs(np.log(rungs / len(between))), kind="stable")[:_VOTES_A_LEVEL]]
    return {
        "information": score.edge_information(between),
        "entropy": float(entr(np.bincount(labels, sizes) / sizes.sum()).sum()),
        "modularity": score.modularity(between),
        "cohesion": float(score.cohesion(between).mean()),
        "silhouette": float(np.mean([silhouette(each.points, labels, sizes) for each in search.cell_spaces[:2]])),
        "plain": silhouette(search.shifted, labels, sizes),
        "explained": search.explained(labels),
        "persistence": float(
            voting.agreements([labels, *(votes[each].labels for each in nearest)], sizes)[0, 1:].mean()
        ),
        "consensus": float(np.interp(np.log(len(between)), np.log(rungs), [each.consensus for each in votes.values()])),
    }


def silhouette(points: np.ndarray, labels: np.ndarray, sizes: np.ndarray) -> float:
    """The mean silhouette of cells by the centroids. A cell is left out of its own, or fine levels would all win."""
    if not labels.any():
        return 0.0
    distances = squared_distances(points, means_of(points, labels, sizes))
    cells = np.arange(len(points))
    totals = np.bincount(labels, sizes)[labels]
    own = np.sqrt(distances[cells, labels]) * totals / (totals - sizes).clip(min=1e-9)
    distances[cells, labels] = np.inf
    other = np.sqrt(distances[cells, distances.argmin(1)])
    return float(np.average((other - own) / np.maximum(own, other).clip(min=1e-9) * (totals > sizes), weights=sizes))
