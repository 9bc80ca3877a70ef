"""Microclusters of a graph merged into a tree, and how well the graph supports each level of that tree."""

from dataclasses import dataclass

import numpy as np
from scipy.special import entr

from unconfound.data.matrices import squared_distances

_NEARNESS = 0.5  # the affinity of two microclusters at one place; at the mean squared distance, it has fallen by e…
_DECAY = 3.0  # …to this power
_FAINTEST_AFFINITY = 0.1  # ratios of smaller ones are noise


@dataclass(frozen=True)
class Dendrogram:
    """The figures are indexed by the number of clusters."""

    merges: np.ndarray  # in order, the microcluster that stays and the microcluster that joins it
    affinity: np.ndarray  # of the merge that leaves this many: the edges between its two sides, over those by chance
    entropy: np.ndarray  # of the cluster at one end of an edge
    information: np.ndarray  # between the clusters at its two ends

    @classmethod
    def of(
        cls, links: np.ndarray, families: np.ndarray | None = None, centres: np.ndarray | None = None
    ) -> "Dendrogram":
        """Join the two microclusters of the greatest affinity, again and again (Bonald et al. 2018).

        A small island is thus joined last, wherever it hangs. Each family becomes whole before any two are joined.
        With the microclusters' `centres`, near ones gain a little affinity, which orders the merges of islands.
        """
        count = len(links)
        links = links / max(links.sum(), 1e-12) + 1e-9 / count**2
        volumes = links.sum(1)
        pull = links.copy() if centres is None else links + np.outer(volumes, volumes) * _nearness(centres, volumes)
        families = np.zeros(count, int) if families is None else families
        n_families = len(np.unique(families))
        is_open = (families[:, None] == families) & ~np.eye(count, dtype=bool)
        is_alive = np.ones(count, bool)
        affinities = np.where(is_open, pull / np.outer(volumes, volumes), -1)

        merges = np.empty((count - 1, 2), int)
        affinity, entropy, joint = np.zeros((3, count + 1))
        entropy[count] = entr(volumes).sum()
        joint[count] = entr(links).sum()
        for step, left in enumerate(range(count - 1, 0, -1)):
            if left + 1 == n_families:
                is_open = np.outer(is_alive, is_alive) & ~np.eye(count, dtype=bool)
                affinities = np.where(is_open, pull / np.outer(volumes, volumes), -1)
            stays, joins = merges[step] = sorted(divmod(int(affinities.argmax()), count))
            affinity[left] = affinities[stays, joins]
            pair = [stays, joins]
            before = 2 * entr(links[pair][:, is_alive]).sum() - entr(links[pair][:, pair]).sum()
            for matrix in (links, pull):
                matrix[stays] += matrix[joins]
                matrix[:, stays] += matrix[:, joins]
            volumes[stays] += volumes[joins]
            is_alive[joins] = False
            entropy[left] = entr(volumes[is_alive]).sum()
            joint[left] = joint[left + 1] - before + 2 * entr(links[stays, is_alive]).sum() - entr(links[stays, stays])
            affinities[joins] = affinities[:, joins] = -1
            updated = np.where(is_open[stays] & is_alive, pull[stays] / (volumes[stays] * volumes), -1)
            affinities[stays] = affinities[:, stays] = updated
        affinity[count] = affinity[count - 1]
        return cls(merges, affinity, entropy, 2 * entropy - joint)

    def jump(self, counts: np.ndarray) -> np.ndarray:
        """How much more the last merge before each level was called for than the next one is, as a logarithm."""
        floored = self.affinity + _FAINTEST_AFFINITY
        return np.log(floored[counts] / floored[counts - 1])

    def clarity(self, counts: np.ndarray) -> np.ndarray:
        """From 0, where one cluster fewer would do as well, to 1, where the clusters are dense and share no edge."""
        return np.where(counts > 1, 1 - np.exp(-self.jump(counts)), 0).clip(min=0)


def _nearness(centres: np.ndarray, shares: np.ndarray) -> np.ndarray:
    distances = squared_distances(centres, centres)
    return _NEARNESS * np.exp(-_DECAY * distances / (shares @ distances @ shares + 1e-100))


def children(merges: np.ndarray) -> np.ndarray:
    """The two nodes that each merge joins. The microclusters are the first nodes, and each merge makes the next."""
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
    """Each microcluster's cluster, numbered in the order of their first microclusters."""
    roots = np.arange(len(merges) + 1)
    for stays, joins in merges[: max(0, len(roots) - n_clusters)][::-1]:
        roots[joins] = roots[stays]
    return np.unique(roots, return_inverse=True)[1]
