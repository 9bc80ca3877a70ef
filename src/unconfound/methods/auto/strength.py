"""Between leaving the data alone, at 0, removing the confounder's effect, at 0.5, and forcing independence, at 1."""

import numpy as np

from unconfound import metrics
from unconfound.algorithms.corrections import Groupings
from unconfound.algorithms.graphs import links
from unconfound.data.matrices import cluster_means, some_rows, squared_distances
from unconfound.methods.auto.candidates import CLUSTERINGS, Candidate, Space
from unconfound.methods.auto.recipe import USUAL_STRENGTH
from unconfound.model.choice import TradeOff

_TRIED = (0.0, 0.25, USUAL_STRENGTH, 0.75, 1.0)
_ROWS_FOR_THE_CURVE = 1_500
_ROUNDS = 150


def corrected(rows: np.ndarray, fully: np.ndarray, strength: float) -> np.ndarray:
    return rows + min(1.0, strength / USUAL_STRENGTH) * (fully - rows)


def pressure(strength: float) -> float:
    """The share of the way to independence."""
    return max(0.0, (strength - USUAL_STRENGTH) / (1 - USUAL_STRENGTH))


def evened(labels: np.ndarray, rows: np.ndarray, groupings: Groupings, share: float) -> np.ndarray:
    """Move the rows that mind least, until each group's mix of clusters is `share` of the way to that of its level."""
    if not share:
        return labels
    n_clusters = labels.max() + 1
    is_own = labels[:, None] == np.arange(n_clusters)
    costs = squared_distances(rows, cluster_means(rows, labels, n_clusters))
    costs = (costs - costs[is_own][:, None]) / (costs.std() + 1e-12)
    costs = np.where(is_own, 0.0, np.logaddexp(0, costs))  # a row's own cluster stays its cheapest

    def mixes(clusters: np.ndarray, groups: np.ndarray) -> np.ndarray:
        """For each row, the share of its group in each cluster."""
        counts = np.zeros((groups.max() + 1, n_clusters))
        np.add.at(counts, (groups, clusters), 1)
        return (counts / counts.sum(1, keepdims=True).clip(min=1))[groups]

    overall = mixes(labels, groupings.levels)
    targets = [(1 - share) * mixes(labels, cells) + share * overall for cells in groupings.cells]
    for step in np.geomspace(2, 0.02, _ROUNDS):
        for cells, target in zip(groupings.cells, targets, strict=True):
            costs += step * (mixes(costs.argmin(1), cells) - target)
    return costs.argmin(1)


def trade_off(
    rows: np.ndarray,
    fully: np.ndarray,
    best: Candidate,
    groupings: Groupings,
    strength: float,
    n_clusters: int,
    rng: np.random.Generator,
) -> TradeOff:
    sample = some_rows(len(rows), max(_ROWS_FOR_THE_CURVE, 3 * n_clusters), rng)
    rows, fully, groupings = rows[sample], fully[sample], groupings[sample]
    spaces = {each: Space.of("", corrected(rows, fully, each), n_clusters) for each in _TRIED if each <= USUAL_STRENGTH}
    found = {min(strength, USUAL_STRENGTH): best.labels[sample]}
    found |= {each: CLUSTERINGS[best.clustering](space, 1, rng) for each, space in spaces.items() if each not in found}
    found |= {
        each: evened(found[USUAL_STRENGTH], fully, groupings, pressure(each))
        for each in {*_TRIED, strength}
        if each > USUAL_STRENGTH
    }
    strengths, leakage, kept = sorted(found), [], []
    for labels in map(found.__getitem__, strengths):
        between = links(spaces[USUAL_STRENGTH].graph, labels) / spaces[USUAL_STRENGTH].graph.sum()
        chance = (between.sum(1) ** 2).sum()
        leakage.append(max(metrics.leakage(labels, groups) for groups in groupings.groups))
        kept.append(float((np.trace(between) - chance) / max(1 - chance, 1e-9)))
    return TradeOff(strengths, leakage, kept)
