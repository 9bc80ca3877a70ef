"""How many clusters there are, for any method: the level of a tree on Auto's spaces that the data supports best."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from unconfound.algorithms import graphs
from unconfound.algorithms.dendrograms import Dendrogram, cut
from unconfound.algorithms.microclusters import graph_microclusters
from unconfound.data.matrices import cluster_means, some_rows, squared_distances
from unconfound.encoding.joint_pca import JointPCA
from unconfound.methods.auto.ranking import agreed_graph
from unconfound.methods.auto.recipe import USUAL_STRENGTH, AutoRecipe
from unconfound.methods.auto.spaces import Source, components_for, spaces
from unconfound.methods.auto.strength import share_removed
from unconfound.model.choice import CountChoice
from unconfound.model.method import Problem
from unconfound.model.recipe import BaseRecipe

_SAMPLE = 6_000
_GUESS = 10  # clusters, for the corrections that need a number
_ROWS_A_MICROCLUSTER = 6
_MOST_MICROCLUSTERS = 400
_ROWS_FOR_SILHOUETTE = 2_000

# These were fitted on the benchmark tasks, by how near each level came to the true classes. The jump has a weight of 1.
_INFORMATION = 2.3
_ENTROPY = 1.4
_SILHOUETTE = 4.9
_USUAL_COUNT = 8  # a level pays the square of the logarithm of its ratio to this


def choose(problem: Problem, allowed: range, recipe: BaseRecipe) -> CountChoice:
    recipe = recipe if isinstance(recipe, AutoRecipe) else AutoRecipe()
    rng = problem.rng
    problem = replace(problem, n_clusters=allowed[0]).sample(_SAMPLE)
    components = components_for(problem.confounder, recipe)
    joint_pca = JointPCA.fit(problem.views, rng, even=True, factors=problem.view_factors, components=components)
    rows = joint_pca(problem.views)
    if (
        problem.covariates.known is not None
    ):  # each known label needs a cluster, and if all rows have one, no more are needed
        fewest = int(np.clip(len(problem.covariates.known.names), allowed[0], allowed[-1]))
        allowed = range(fewest, fewest + 1 if problem.covariates.known.codes.min() >= 0 else allowed.stop)
    n_microclusters = min(len(rows) // _ROWS_A_MICROCLUSTER, _MOST_MICROCLUSTERS)
    if n_microclusters <= allowed[0] or not np.ptp(rows, axis=0).any():
        return CountChoice([allowed[0]], [0.0], allowed[0])

    guess = min(int(np.clip(_GUESS, allowed[0], allowed[-1])), n_microclusters)
    share = share_removed(problem.settings.get("strength", USUAL_STRENGTH))
    source = Source(rows, problem.covariates.imputed(rows, rng), guess, share, recipe, problem.settings["device"], rng)
    found = spaces(source)
    graph = agreed_graph(found)
    microclusters = graph_microclusters(found[0].points, graph, n_microclusters, rng)
    tree = Dendrogram.of(
        graphs.links(graph, microclusters),
        centres=cluster_means(source.shifted, microclusters, microclusters.max() + 1),
    )
    counts = np.array([count for count in allowed if count <= microclusters.max()])
    if not len(counts):
        return CountChoice([allowed[0]], [0.0], allowed[0])

    # The silhouette assumes round clusters, which the neighbour embedding gives.
    points = next((space.points for space in found if space.is_embedding), found[0].points)
    few = some_rows(len(rows), _ROWS_FOR_SILHOUETTE, rng)
    support = (
        _INFORMATION * tree.information[counts]
        - _ENTROPY * tree.entropy[counts]
        + tree.jump(counts)
        - np.log(counts / _USUAL_COUNT) ** 2
    )

    def silhouette(count: int) -> float:
        return _silhouette(points[few], cut(tree.merges, count)[microclusters[few]])

    return CountChoice(counts.tolist(), tree.clarity(counts).tolist(), _best_supported(counts, support, silhouette))


def _best_supported(counts: np.ndarray, support: np.ndarray, silhouette: Callable[[int], float]) -> int:
    """With the silhouette added. That is at most 1, so most numbers are out of reach before theirs is taken."""
    totals = np.full(len(counts), -np.inf)
    for place in np.argsort(-support):
        if support[place] + _SILHOUETTE < totals.max():
            break
        totals[place] = support[place] + _SILHOUETTE * silhouette(counts[place])
    return int(counts[totals.argmax()])


def _silhouette(points: np.ndarray, labels: np.ndarray) -> float:
    """With the distance to each centroid in place of the mean distance to its rows."""
    distances = np.sqrt(squared_distances(points, cluster_means(points, labels, max(labels.max() + 1, 2))))
    rows = np.arange(len(points))
    own = distances[rows, labels]
    distances[rows, labels] = np.inf
    other = distances.min(1)
    return float(np.mean((other - own) / np.maximum(own, other).clip(min=1e-12)))
