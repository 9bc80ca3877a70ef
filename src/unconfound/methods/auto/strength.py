"""Between leaving the data alone, at 0, removing the confounder's effect, at 0.5, and forcing independence, at 1."""

import numpy as np
from scipy import sparse

from unconfound import metrics
from unconfound.algorithms.graphs import links
from unconfound.algorithms.groupings import Groupings
from unconfound.algorithms.microclusters import small_clusters
from unconfound.data.matrices import cluster_means, some_rows, squared_distances
from unconfound.methods.auto.recipe import USUAL_STRENGTH
from unconfound.methods.auto.search import Search
from unconfound.methods.auto.spaces import Space
from unconfound.model.choice import TradeOff

_TRIED = (0.0, 0.25, USUAL_STRENGTH, 0.75, 1.0)
_ROWS_FOR_THE_CURVE = 1_000
_ROUNDS = 150
_ROUNDS_FOR_THE_CURVE = 50


def share_removed(strength: float) -> float:
    """Of the confounder's effect."""
    return min(1.0, strength / USUAL_STRENGTH)


def pressure(strength: float) -> float:
    """The share of the way to independence."""
    return max(0.0, (strength - USUAL_STRENGTH) / (1 - USUAL_STRENGTH))


def evened(
    labels: np.ndarray, rows: np.ndarray, groupings: Groupings, share: float, rounds: int = _ROUNDS
) -> np.ndarray:
    """Move the rows that mind least, until each group's mix of clusters is `share` of the way to its stratum's."""
    if not share:
        return labels
    n_clusters = labels.max() + 1
    is_own = labels[:, None] == np.arange(n_clusters)
    costs = squared_distances(rows, cluster_means(rows, labels, n_clusters))
    costs = (costs - costs[is_own][:, None]) / (costs.std() + 1e-12)
    costs = np.where(is_own, 0.0, np.logaddexp(0, costs))  # a row's own cluster stays its cheapest

    def mixes(clusters: np.ndarray, groups: np.ndarray) -> np.ndarray:
        """For each row, the share of its group in each cluster."""
        counts = np.bincount(groups.astype(np.intp) * n_clusters + clusters, minlength=(groups.max() + 1) * n_clusters)
        counts = counts.reshape(-1, n_clusters)
        return (counts / counts.sum(1, keepdims=True).clip(min=1))[groups]

    overall = mixes(labels, groupings.kept_strata)
    targets = [(1 - share) * mixes(labels, cells) + share * overall for cells in groupings.cells]
    for step in np.geomspace(2, 0.02, rounds):
        for cells, target in zip(groupings.cells, targets, strict=True):
            costs += step * (mixes(costs.argmin(1), cells) - target)
    return costs.argmin(1)


def trade_off(search: Search, labels: np.ndarray, strength: float) -> TradeOff:
    """Estimate what other strengths would give. Weaker ones are tried with the additive shifts and k-means alone."""
    source = search.source
    n_clusters = labels.max() + 1
    sample = some_rows(len(labels), max(_ROWS_FOR_THE_CURVE, 3 * n_clusters), np.random.default_rng(0))
    groupings = source.groupings[sample]

    def corrected(each: float) -> np.ndarray:
        return source.rows[sample] - share_removed(each) * source.shifts[sample]

    usual = Space.of("", corrected(USUAL_STRENGTH))
    found = {min(strength, USUAL_STRENGTH): labels[sample]}
    for each in sorted({*_TRIED, strength} - set(found)):
        if each <= USUAL_STRENGTH:
            found[each] = small_clusters(corrected(each), n_clusters)
        else:
            found[each] = evened(found[USUAL_STRENGTH], usual.rows, groupings, pressure(each), _ROUNDS_FOR_THE_CURVE)

    strengths = sorted(found)
    leakage = [max(_leakage(found[each], groups) for groups in groupings.groups) for each in strengths]
    return TradeOff(strengths, leakage, [_neighbours_kept(usual.graph, found[each]) for each in strengths])


def _leakage(labels: np.ndarray, groups: np.ndarray) -> float:
    width = groups.max() + 1
    counts = np.bincount(labels * width + groups, minlength=(labels.max() + 1) * width)
    return metrics.leakage_of_table(counts.reshape(-1, width))


def _neighbours_kept(graph: sparse.csr_array, labels: np.ndarray) -> float:
    between = links(graph, labels) / graph.sum()
    chance = (between.sum(1) ** 2).sum()
    return float((np.trace(between) - chance) / max(1 - chance, 1e-9))
