"""How good some clusters are, judged without labels."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import sparse
from sklearn.metrics import adjusted_rand_score

from unconfound.algorithms.graphs import links
from unconfound.data.matrices import cluster_means

_MODULARITY, _COMPACTNESS = 0.25, 0.1  # weights; more of the last would break up curved clusters
_COMPACTNESS_AMONG_ISLANDS = 2.0
_ALIKE = 0.8  # the adjusted Rand index from which two candidates are the same answer
_CLOSE = 0.01


def quality(
    labels: np.ndarray, graph: sparse.csr_array, points: np.ndarray, n_clusters: int, n_islands: int = 1
) -> float:
    """Three figures, which each have a bias that another offsets.

    Modularity likes clusters of even size. The mean share of a cluster's edges that stay in it counts a small island as
    much as a large one. The variance explained decides where the graph cannot: among many islands, or in one lump.
    """
    between = links(graph, labels) / graph.sum()
    inside, volumes = np.diagonal(between), between.sum(1)
    cohesion = (inside / volumes.clip(min=1e-12)).sum() / n_clusters
    means, shares = cluster_means(points, labels, n_clusters), np.bincount(labels, minlength=n_clusters) / len(labels)
    centre = shares @ means
    spread = np.einsum("ij,ij->", points, points, dtype=float) / len(points) - centre @ centre
    explained = shares @ ((means - centre) ** 2).sum(1) / max(spread, 1e-6)
    # Repeated rows make islands. With more of them than clusters, any grouping of them cuts no edge.
    weight = _COMPACTNESS_AMONG_ISLANDS if n_islands > n_clusters else _COMPACTNESS
    return float(cohesion + _MODULARITY * (inside - volumes**2).sum() + weight * explained)


@dataclass(frozen=True)
class Ranking:
    """Candidates from the best down, each name once. `agreement` is the adjusted Rand index with the best."""

    names: list[str]
    scores: list[float]
    agreement: list[float]

    @classmethod
    def of(cls, names: Sequence[str], scores: Sequence[float], labels: Sequence[np.ndarray]) -> "Ranking":
        best: dict[str, int] = {}
        for position in np.argsort(np.negative(scores), kind="stable"):
            best.setdefault(names[position], position)
        ranked = list(best.values())
        agreement = [float(adjusted_rand_score(labels[ranked[0]], labels[each])) for each in ranked]
        return cls(list(best), [scores[each] for each in ranked], agreement)

    def __str__(self) -> str:
        chose = f"Tried {len(self.names)} ways, and chose {self.names[0]} (score {self.scores[0]:.2f})."
        rival = next((position for position, ari in enumerate(self.agreement) if ari < _ALIKE), None)
        if rival is None:
            return f"{chose} All gave nearly the same clusters."
        lead = self.scores[0] - self.scores[rival]
        return (
            f"{chose} It was a {'close' if lead < _CLOSE else 'clear'} call: the best with other clusters "
            f"({self.names[rival]}; agreement {self.agreement[rival]:.2f}) scored {lead:.3f} less."
        )
