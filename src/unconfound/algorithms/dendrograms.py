"""Small clusters merged into a tree. A tree is its merges in order: the one that stays, and the one that joins it."""

from collections.abc import Callable

import numpy as np

from unconfound.data.matrices import squared_distances

_NEARNESS = 0.5  # the affinity of two clusters at one place; at the mean squared distance, it has fallen by e…
_DECAY = 3.0  # …to this power


def average_linkage(costs: np.ndarray, weights: np.ndarray, families: np.ndarray | None = None) -> np.ndarray:
    """Join the two clusters of the least mean cost, again and again. Each family is whole before any two are joined."""
    if families is not None:
        costs = costs + (1 + 2 * np.ptp(costs)) * (families[:, None] != families)
    return _agglomerated(costs, weights, lambda means, _: means.copy())


def ward_linkage(centres: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Join the two clusters that add least to the squared error, again and again (Ward 1963)."""

    def added_error(mean_distances: np.ndarray, sizes: np.ndarray) -> np.ndarray:
        spreads = mean_distances.diagonal() / 2
        return (mean_distances - np.add.outer(spreads, spreads)) / np.add.outer(1 / sizes, 1 / sizes)

    return _agglomerated(squared_distances(centres, centres), weights, added_error)


def graph_linkage(links: np.ndarray, centres: np.ndarray, families: np.ndarray | None = None) -> np.ndarray:
    """Join the two clusters with the most edges beyond chance, again and again (Bonald et al. 2018).

    A small island is thus joined last, wherever it hangs. Near centres gain a little, which orders those merges.
    """
    links = links / max(links.sum(), 1e-12) + 1e-9 / links.size
    volumes = links.sum(1)
    return average_linkage(-links / np.outer(volumes, volumes) - nearness(centres, volumes), volumes, families)


def nearness(centres: np.ndarray, shares: np.ndarray) -> np.ndarray:
    distances = squared_distances(centres, centres)
    return _NEARNESS * np.exp(-_DECAY * distances / (shares @ distances @ shares + 1e-100))


def _agglomerated(
    means: np.ndarray, weights: np.ndarray, costs_of: Callable[[np.ndarray, np.ndarray], np.ndarray]
) -> np.ndarray:
    """Merge all mutual nearest neighbours at once, round by round, and then sort the merges by their costs.

    That is the tree of merging one pair at a time, since no merge here brings a cluster nearer to a third.
    """
    means, weights = (means + means.T) / np.float64(2), weights.astype(np.float64)
    firsts = np.arange(len(means))
    heights = np.full(len(means), -np.inf)
    merges, merge_heights = [np.empty((0, 2), int)], [np.empty(0)]
    while len(firsts) > 1:
        costs = costs_of(means, weights)
        np.fill_diagonal(costs, np.inf)
        nearest = costs.argmin(1)
        own = np.arange(len(firsts))
        stays = np.flatnonzero((nearest[nearest] == own) & (own < nearest))
        joins = nearest[stays]
        heights[stays] = np.max([costs[stays, joins], heights[stays], heights[joins]], axis=0)
        merges.append(np.column_stack([firsts[stays], firsts[joins]]))
        merge_heights.append(heights[stays])

        weights[stays] += weights[joins]
        shares = weights[joins] / weights[stays]
        merged = means[stays] + shares[:, None] * (means[joins] - means[stays])
        among = merged[:, stays] + shares * (merged[:, joins] - merged[:, stays])
        merged[:, stays] = (among + among.T) / 2  # exactly symmetric, or there might be no mutual pair
        means[stays], means[:, stays] = merged, merged.T
        left = np.delete(own, joins)
        means = means.take(left, 0).take(left, 1)
        firsts, heights, weights = firsts[left], heights[left], weights[left]
    return np.concatenate(merges)[np.argsort(np.concatenate(merge_heights), kind="stable")]


def children(merges: np.ndarray) -> np.ndarray:
    """The two nodes that each merge joins. The leaves are the first nodes, and each merge makes the next."""
    node_of = np.arange(len(merges) + 1)
    pairs = np.empty_like(merges)
    for step, (stays, joins) in enumerate(merges):
        pairs[step] = node_of[stays], node_of[joins]
        node_of[stays] = len(node_of) + step
    return pairs


def nodes(merges: np.ndarray, n_clusters: int) -> np.ndarray:
    """The node that is each cluster of `cut`."""
    node_of = np.arange(len(merges) + 1)
    done = merges[: max(0, len(node_of) - n_clusters)]
    for step, (stays, _) in enumerate(done):
        node_of[stays] = len(node_of) + step
    return np.delete(node_of, done[:, 1])


def cut(merges: np.ndarray, n_clusters: int) -> np.ndarray:
    """Each leaf's cluster, numbered in the order of their first leaves."""
    roots = np.arange(len(merges) + 1)
    done = merges[: max(0, len(roots) - n_clusters)]
    roots[done[:, 1]] = done[:, 0]
    while not np.array_equal(higher := roots[roots], roots):
        roots = higher
    return ((roots == np.arange(len(roots))).cumsum() - 1)[roots]
