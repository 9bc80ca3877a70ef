"""What a move costs the meaning of the cluster that a row joins."""

import numpy as np

from unconfound.data.matrices import chunks, cluster_means, some_rows

_SAMPLE = 20_000
_USUAL_REACH = 2.0  # standard deviations, of a cluster's members or of the other rows
_NARROWEST = 0.05  # of the distance from the cluster to the other rows
# In mean costs of a move, for each standard deviation beyond that reach. On adult, from half of this
# no row joins a segment without its trait.
_WEIGHT = 0.5


def with_meaning(costs: np.ndarray, embedding: np.ndarray) -> np.ndarray:
    """Costs that are higher for a cluster whose members all have something that the row lacks.

    Along the line from the other rows to a cluster, its members may lie close together, as they do if one sharp trait
    defines it. A row that falls far short of them, and lies among the other rows, would be plainly out of place. One
    that lies between the two is as much at home in either, and costs no more.
    """
    n_clusters = costs.shape[1]
    blind = costs.argmin(1)
    sample = some_rows(len(costs), _SAMPLE, np.random.default_rng(0))
    points = embedding[sample].astype(np.float64)
    sizes = np.bincount(blind[sample], minlength=n_clusters)
    centres = cluster_means(points, blind[sample], n_clusters)
    lines = (centres - points.mean(0)) * len(points) / (len(points) - sizes).clip(min=1)[:, None]
    lines /= (lines**2).sum(1, keepdims=True) + 1e-100
    places = (centres * lines).sum(1)

    shortfalls = places - points @ lines.T  # 0 at a cluster's centre, and 1 at that of the other rows
    is_member = blind[sample, None] == np.arange(n_clusters)
    spreads, spreads_of_others = _spreads(shortfalls, is_member), _spreads(shortfalls - 1, ~is_member)
    unit = _WEIGHT * (costs[sample] - costs[sample].min(1, keepdims=True)).mean()
    units = unit * np.sqrt(sizes.mean() / sizes.clip(min=1))  # a few strangers change a small cluster more
    raised = costs.astype(np.float64)
    for run in chunks(*embedding.shape):
        shortfalls = places - embedding[run] @ lines.T
        beyond = (shortfalls.clip(max=1) / spreads - _USUAL_REACH).clip(min=0)
        is_among_others = shortfalls > 1 - _USUAL_REACH * spreads_of_others
        raised[run] += units * beyond * is_among_others * (blind[run, None] != np.arange(n_clusters))
    return raised


def _spreads(deviations: np.ndarray, is_counted: np.ndarray) -> np.ndarray:
    """Take the root mean square of each column's counted rows."""
    return np.sqrt((deviations**2 * is_counted).sum(0) / is_counted.sum(0).clip(min=1)).clip(min=_NARROWEST)
