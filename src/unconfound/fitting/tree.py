"""Growing the tree of levels on a method's embedding."""

from dataclasses import replace

import numpy as np

from unconfound.algorithms import graphs
from unconfound.algorithms.dendrograms import Dendrogram
from unconfound.algorithms.microclusters import microclusters_within
from unconfound.algorithms.neighbours import nearest
from unconfound.data.matrices import chunks, cluster_means, on_sphere, some_rows
from unconfound.encoding.projection import Projection
from unconfound.model.tree import MOST_LEVELS, Tree

_SAMPLE = 8_000
_RARE = 50  # rows of each cluster that the sample holds, if there are as many
_WIDEST = 50
_ROWS_A_LEAF = 4  # at first; those that stay too small are dropped
_MOST_LEAVES = 400
_NEIGHBOURS = 12
_NARROWEST = 4_000  # so that the distances from a chunk of rows to the leaves stay in the cache
_SHARPNESS = 4.0  # a leaf twice as far as usual, in squared distance, is e⁻⁴ as likely
# Weights in the support for a level, fitted on the benchmark tasks. The jump has a weight of 1.
_INFORMATION = 2.5
_ENTROPY = 2.0
_DISTANCE = 0.1  # from the method's own level
_CLOSEST_LEVELS = 1.2  # as a ratio of their numbers of clusters…
_SPREAD = 0.2  # …which grows by this times the square of the doublings from the method's own level…
_WIDEST_RATIO = 3.0  # …up to this, or one fine level would shut out all finer ones


def grown(embedding: np.ndarray, costs: np.ndarray, *, has_finer_levels: bool, rng: np.random.Generator) -> Tree:
    """Grow the tree on rows that are in some cluster. Without `has_finer_levels`, the leaves serve only `cut`."""
    n_clusters = costs.shape[1]
    rows = _sample(costs.argmin(1), rng)
    embedding = embedding[rows]
    costs = costs[rows]
    labels = costs.argmin(1)
    projection = Projection.principal(embedding, _WIDEST, rng) if embedding.shape[1] > _WIDEST else None
    points = embedding if projection is None else projection(embedding)

    n_leaves = min(len(points) / _ROWS_A_LEAF, _MOST_LEAVES)
    counts = np.ceil(n_leaves * np.bincount(labels, minlength=n_clusters) / len(labels)).astype(int)
    centres, owners, leaves = microclusters_within(points, labels, counts, rng)
    unknown = np.empty(0)
    tree = Tree(projection, centres, owners, 1.0, unknown, unknown, unknown, [], unknown, n_clusters)
    spread = ((points - centres[leaves]) ** 2).sum(1).mean()
    tree = replace(tree, sharpness=float(_SHARPNESS / max(spread, 1e-12 * points.var(0).sum(), 1e-100)))

    dendrogram = Dendrogram.of(_links(points, leaves, len(centres)), owners, centres)
    runs = chunks(len(leaves), len(centres), narrowest=_NARROWEST)
    probabilities = np.concatenate([tree.leaf_probabilities(embedding[run], costs[run]) for run in runs])
    confusion = cluster_means(probabilities, leaves, len(centres))
    finest = len(centres) // 2 if has_finer_levels else n_clusters
    return replace(
        tree,
        merges=dendrogram.merges,
        sizes=np.bincount(leaves, minlength=len(centres)),
        confusion=confusion.astype(np.float16),
        levels=_levels(dendrogram, n_clusters, finest),
        clarity=dendrogram.clarity(np.arange(1, len(centres) + 1)),
    )


def _sample(labels: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    rows = some_rows(len(labels), _SAMPLE, rng)
    scarce = np.flatnonzero(np.bincount(labels[rows], minlength=labels.max() + 1) < _RARE)
    return np.unique(np.concatenate([rows, *(np.flatnonzero(labels == cluster)[:_RARE] for cluster in scarce)]))


def _links(points: np.ndarray, leaves: np.ndarray, n_leaves: int) -> np.ndarray:
    if len(points) < 2:
        return np.zeros((n_leaves, n_leaves))
    count = min(_NEIGHBOURS, 1 + len(points) // 10)
    links = graphs.links(graphs.neighbour_graph(nearest(on_sphere(points - points.mean(0)), count)), leaves)
    return np.pad(links, (0, n_leaves - len(links)))


def _levels(dendrogram: Dendrogram, own: int, finest: int) -> list[int]:
    """The best supported ones that are not too near each other. Near the method's own level, they lie closer."""
    counts = np.arange(2, finest + 1)
    support = (
        _INFORMATION * dendrogram.information[counts]
        - _ENTROPY * dendrogram.entropy[counts]
        + dendrogram.jump(counts)
        - _DISTANCE * np.log(counts / own) ** 2
    )
    levels = [own]
    for count in counts[np.argsort(-support, kind="stable")]:
        ratios = np.maximum(count / np.array(levels), np.array(levels) / count)
        least = min(_CLOSEST_LEVELS + _SPREAD * np.log2(count / own) ** 2, _WIDEST_RATIO)
        if ratios.min() >= least and len(levels) < MOST_LEVELS:
            levels.append(int(count))
    return sorted(levels)
