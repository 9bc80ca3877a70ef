"""The model's leaves, and the tree of levels above them."""

from dataclasses import replace

import numpy as np

from unconfound.algorithms import graphs
from unconfound.algorithms.clarity import clarities
from unconfound.algorithms.dendrograms import average_linkage, graph_linkage
from unconfound.algorithms.microclusters import large_enough, microclusters_within
from unconfound.algorithms.neighbours import nearest
from unconfound.data.matrices import chunks, cluster_means, on_sphere, some_rows
from unconfound.encoding.projection import Projection
from unconfound.model.method import Outline
from unconfound.model.tree import MOST_LEVELS, Tree

_SAMPLE = 8_000
_RARE = 50  # rows of each cluster that the sample holds, if there are as many
_WIDEST = 50
_ROWS_A_LEAF = 4  # at first; those that stay too small are dropped
_MOST_LEAVES = 400
_NEIGHBOURS = 12
_NARROWEST = 4_000  # so that the distances from a chunk of rows to the leaves stay in the cache
_SHARPNESS = 4.0  # a leaf twice as far as usual, in squared distance, is e⁻⁴ as likely
_CLOSEST_LEVELS = 1.2  # as a ratio of their numbers of clusters…
_SPREAD = 0.2  # …which grows by this times the square of the doublings from the model's own level…
_WIDEST_RATIO = 3.0  # …up to this, or one fine level would shut out all finer ones


def tree_sample(labels: np.ndarray, rng: np.random.Generator, size: int = _SAMPLE) -> np.ndarray:
    """The rows that the leaves are made of, with no cluster left out."""
    rows = some_rows(len(labels), size, rng)
    scarce = np.flatnonzero(np.bincount(labels[rows], minlength=labels.max() + 1) < _RARE)
    return np.unique(np.concatenate([rows, *(np.flatnonzero(labels == cluster)[:_RARE] for cluster in scarce)]))


def grown(embedding: np.ndarray, costs: np.ndarray, neutral: np.ndarray, outline: Outline | None) -> Tree:
    """Make the tree of some rows, with their clusters as one of its levels. Clarity is measured on `neutral`.

    With an outline, it is that tree, less the cells that are too small. Without one, it is grown on the embedding, and
    its levels are only the coarser ones.
    """
    n_clusters = costs.shape[1]
    labels = costs.argmin(1)
    projection = None
    if embedding.shape[1] > _WIDEST:
        projection = Projection.principal(embedding, _WIDEST, np.random.default_rng(0))
    points = embedding if projection is None else projection(embedding)
    if outline is None:
        counts = min(len(points) / _ROWS_A_LEAF, _MOST_LEAVES) * np.bincount(labels, minlength=n_clusters) / len(labels)
        centres, owners, leaves = microclusters_within(points, labels, np.ceil(counts).astype(int))
        merges = graph_linkage(_links(points, leaves, len(centres)), centres, owners)
    else:
        of_cells = outline.centres if projection is None else projection(outline.centres)
        centres, owners, leaves, cells = _from_cells(points, labels, n_clusters, of_cells)
        merges = average_linkage(
            outline.apart[np.ix_(cells, cells)], np.bincount(leaves, minlength=len(cells)) + 1e-9, owners
        )

    clarity = clarities(neutral, leaves, merges)
    support = dict(enumerate(clarity[1:n_clusters], 2)) if outline is None else outline.support
    spread = ((points - centres[leaves]) ** 2).sum(1).mean()
    tree = Tree(
        projection=projection,
        centres=centres,
        owners=owners,
        sharpness=float(_SHARPNESS / max(spread, 1e-12 * points.var(0).sum(), 1e-100)),
        merges=merges,
        sizes=np.bincount(leaves, minlength=len(centres)),
        confusion=np.empty(0),
        levels=_levels(support, n_clusters, len(centres)),
        clarity=clarity,
        n_clusters=n_clusters,
    )
    runs = chunks(len(leaves), len(centres), narrowest=_NARROWEST)
    probabilities = np.concatenate([tree.leaf_probabilities(embedding[run], costs[run]) for run in runs])
    return replace(tree, confusion=cluster_means(probabilities, leaves, len(centres)).astype(np.float16))


def _from_cells(
    points: np.ndarray, labels: np.ndarray, n_clusters: int, of_cells: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """Divide each cluster by the cells that its rows are nearest to.

    Gives the leaves' centres, their clusters, each row's leaf, and each leaf's cell.
    """
    centres = []
    cells: list[np.ndarray] = []
    leaves = np.empty(len(points), np.intp)
    for cluster in range(n_clusters):
        members = np.flatnonzero(labels == cluster)
        own, nearest_leaf, left = large_enough(points[members] if len(members) else points.mean(0)[None], of_cells)
        leaves[members] = sum(map(len, cells)) + nearest_leaf[: len(members)]
        centres.append(own)
        cells.append(left)
    return np.vstack(centres), np.repeat(np.arange(n_clusters), list(map(len, cells))), leaves, np.concatenate(cells)


def _links(points: np.ndarray, leaves: np.ndarray, n_leaves: int) -> np.ndarray:
    if len(points) < 2:
        return np.zeros((n_leaves, n_leaves))
    count = min(_NEIGHBOURS, 1 + len(points) // 10)
    links = graphs.links(graphs.neighbour_graph(nearest(on_sphere(points - points.mean(0)), count)), leaves)
    return np.pad(links, (0, n_leaves - len(links)))


def _levels(support: dict[int, float], own: int, n_leaves: int) -> list[int]:
    """The best supported ones that are not too near each other. Near the model's own level, they lie closer."""
    levels = [own]
    for count in sorted(support, key=lambda count: -support[count]):
        ratios = np.maximum(count / np.array(levels), np.array(levels) / count)
        least = min(_CLOSEST_LEVELS + _SPREAD * np.log2(count / own) ** 2, _WIDEST_RATIO)
        if 1 < count <= n_leaves and ratios.min() >= least and len(levels) < MOST_LEVELS:
            levels.append(count)
    return sorted(levels)
