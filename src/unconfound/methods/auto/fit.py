"""Search for the best clusters, and fit a predictor that repeats them."""

from dataclasses import dataclass, replace

import numpy as np

from unconfound.algorithms import graphs, mixtures, score, voting
from unconfound.algorithms.cells import COMPONENTS_FOR_OWN_SHAPES, SPARE_COMPONENTS
from unconfound.algorithms.microclusters import renumbered
from unconfound.data.matrices import (
    Matrix,
    cluster_means,
    dense,
    has_gaps,
    leading_components,
    side_by_side,
    typical_size,
)
from unconfound.encoding.gaps import Filler, without_gaps
from unconfound.encoding.joint_pca import JointPCA
from unconfound.errors import FitWarning
from unconfound.findings import notice, warn
from unconfound.methods import baselines
from unconfound.methods.auto import several_views
from unconfound.methods.auto import strength as dial
from unconfound.methods.auto.candidates import MOST_FOR_MIXTURES
from unconfound.methods.auto.guidance import guided
from unconfound.methods.auto.hierarchy import Hierarchy
from unconfound.methods.auto.predictor import correcting_layers, learned_layers
from unconfound.methods.auto.recipe import AutoRecipe
from unconfound.methods.auto.search import Search
from unconfound.methods.auto.spaces import Source, components_of
from unconfound.methods.auto.starting import following
from unconfound.methods.auto.vote import Vote, favouring
from unconfound.methods.baselines.recipes import ContrastiveRecipe
from unconfound.model.choice import Choice
from unconfound.model.heads import Logits
from unconfound.model.method import Outline, Problem, Solution
from unconfound.model.network import Dense, Layer, Network
from unconfound.model.predictors import JoinedViews, placed
from unconfound.model.preprocessor import Preprocessor
from unconfound.system.threads import both_at_once, single_threaded_libraries

_LEAST_FIDELITY = 0.85
_ROWS_FOR_MEANS = 5_000
_WIDEST_TO_MAKE_DENSE = 2_000  # columns of a sparse view
_MODULARITY = 0.25  # its weight beside cohesion, in a choice between kinds of features
_STAGES = 3  # of which the progress is told: the spaces, the tree and the predictor


@dataclass(frozen=True)
class _Features:
    """The rows in a few columns, and the way there from the filled views."""

    rows: np.ndarray
    preprocessor: Preprocessor
    layers: list[Layer]
    grain: np.ndarray | None = None


def fit(problem: Problem, recipe: AutoRecipe) -> Solution:
    solution = _choose_and_learn(problem, recipe)
    problem = replace(problem, n_clusters=len(solution.centres), counts=None)
    if several_views.suit_fair_mvc(problem, recipe):
        solution = several_views.better_of(several_views.by_fair_mvc(problem, recipe), solution, problem)
    notice(str(solution.choice))
    if (
        solution.choice
        and solution.choice.fidelity < _LEAST_FIDELITY
        and not dial.pressure(problem.settings["strength"])
    ):
        warn(
            f"Only {solution.choice.fidelity:.0%} of the chosen labels follow from the features. Trust them less.",
            FitWarning,
        )
    return solution


def _choose_and_learn(problem: Problem, recipe: AutoRecipe) -> Solution:
    rng = problem.rng
    strength = problem.settings["strength"]
    progress = problem.settings["progress"] or (lambda done, total: None)
    fillers = _fillers(problem.views, rng)
    problem = replace(problem, views=without_gaps(fillers, problem.views))
    kinds = [_components(problem, recipe)]
    problem = replace(problem, covariates=problem.covariates.imputed(kinds[0].rows, rng))
    if recipe.image_steps and problem.image_shape:
        kinds.append(_learned_features(problem, recipe))

    with single_threaded_libraries():
        share = dial.share_removed(strength)
        searches = [
            Search.of(Source(each.rows, problem.covariates, share, recipe, each.grain), problem.n_clusters)
            for each in kinds
        ]
        best = _best_search(searches, problem.n_clusters)
        features, search = kinds[best], searches[best]
        if best:
            notice("The convolutional features gave better clusters than the pixels.")
        progress(1, _STAGES)

        hierarchy, correcting = both_at_once(
            lambda: Hierarchy.of(search, problem.counts), lambda: correcting_layers(search.source)
        )
        n_clusters = problem.n_clusters if problem.counts is None else hierarchy.chosen(problem.counts)
        vote = search.vote(n_clusters)
        shares = _shares_of_rows(search, vote, problem.start)
        progress(2, _STAGES)

        taught, trade_off = both_at_once(
            lambda: _taught(search, shares, correcting, dial.pressure(strength)),
            lambda: dial.trade_off(search, shares.argmax(1), strength) if problem.confounder.variables else None,
        )
    layers, width = taught
    predictor = JoinedViews(features.preprocessor, Network([*features.layers, *layers]), Logits(width), fillers)
    embedding, costs = placed(predictor, problem.views, roughly=True)
    labels = costs.argmin(1)
    choice = Choice(
        vote.ranking,
        fidelity=float((labels == shares.argmax(1)).mean()),
        trade_off=trade_off,
        kept_a_factor=problem.covariates.kept is not None,
        agreement=float(shares.max(1).mean()),
    )
    support = dict(zip(hierarchy.counts.tolist(), hierarchy.support.tolist(), strict=True))
    outline = Outline(cluster_means(embedding, search.cells, len(search.sizes)), hierarchy.apart, support)
    progress(_STAGES, _STAGES)
    return Solution(predictor, cluster_means(embedding, labels, n_clusters), choice=choice, outline=outline)


def _fillers(views: list[Matrix], rng: np.random.Generator) -> list[Filler]:
    """An absent view is filled from the others. Filled with its means, the rows that lack it would be a cluster."""
    can_be_dense = all(isinstance(view, np.ndarray) or view.shape[1] <= _WIDEST_TO_MAKE_DENSE for view in views)
    if len(views) > 1 and can_be_dense and any(map(has_gaps, views)):
        return [Filler.fit(side_by_side([dense(view) for view in views]), rng)]
    return [Filler.fit(view, rng) if has_gaps(view) else Filler.by_means(view[:_ROWS_FOR_MEANS]) for view in views]


def _components(problem: Problem, recipe: AutoRecipe) -> _Features:
    joint_pca, grain = components_of(problem, recipe)
    axes = joint_pca.projection.axes
    return _Features(
        joint_pca(problem.views), Preprocessor(joint_pca.projection.centre, axes, 1.0, [axes.shape[1]]), [], grain
    )


def _learned_features(problem: Problem, recipe: AutoRecipe) -> _Features:
    """The components of what a contrastive network makes of images."""
    predictor = baselines.CONTRASTIVE.fit(problem, ContrastiveRecipe(image_steps=recipe.image_steps or 1)).predictor
    assert isinstance(predictor, JoinedViews)
    codes: list[Matrix] = [placed(predictor, problem.views)[0]]
    projection = JointPCA.fit(codes, problem.rng, components=recipe.components).projection
    layer = Dense(projection.axes.T.astype(np.float32), (-projection.centre @ projection.axes).astype(np.float32))
    return _Features(projection(codes[0]), predictor.preprocessor, [*predictor.encoder.layers, layer])


def _best_search(searches: list[Search], n_clusters: int) -> int:
    """Of searches in different features of the same rows, the one whose clusters suit all their graphs best."""

    def quality(search: Search) -> float:
        labels = search.vote(n_clusters).labels[search.cells]
        cuts = [graphs.links(judge.graph, labels) for judge in searches]
        return sum(score.cohesion(each).sum() / n_clusters + _MODULARITY * score.modularity(each) for each in cuts)

    return int(np.argmax([quality(search) for search in searches])) if len(searches) > 1 else 0


def _shares_of_rows(search: Search, vote: Vote, start: np.ndarray | None) -> np.ndarray:
    """Rows × clusters. The cells' labels are redrawn row by row, and follow known labels and an earlier model.

    A row's doubt is half that of the vote on its cell, and half that among its neighbours.
    """
    n_clusters = vote.shares.shape[1]
    labels = vote.labels[search.cells]
    shares = vote.shares[search.cells]
    if not search.has_repeats:
        labels = _redrawn(search, labels)
        graph = search.spaces[0].graph
        shares = (shares + graph @ np.eye(n_clusters)[labels] / graph.sum(1)[:, None]) / 2
    if (known := search.source.covariates.known) is not None:
        before, labels = labels, guided(search, labels, known, n_clusters)
        shares = shares[:, voting.best_matches(labels, before, n_clusters)]
    shares = favouring(shares, labels)
    return shares if start is None else following(shares, start, search.graph)


def _redrawn(search: Search, labels: np.ndarray) -> np.ndarray:
    """Let rows follow their neighbours, and then the clusters' own shapes, unless that empties a cluster."""
    present = np.unique(labels)
    smoothed = graphs.smoothed(search.graph, renumbered(labels))
    if len(present) > MOST_FOR_MIXTURES:
        return present[smoothed]
    width = min(COMPONENTS_FOR_OWN_SHAPES, len(present) + SPARE_COMPONENTS)
    shaped = mixtures.own_covariance_mixture(leading_components(search.spaces[0].rows, width), smoothed)
    return present[shaped if len(np.unique(shaped)) == len(present) else smoothed]


def _taught(search: Search, shares: np.ndarray, correcting: list[Layer], pressure: float) -> tuple[list[Layer], int]:
    """The layers from the components to the embedding and the logits, and the width of that embedding."""
    source = search.source
    corrected = search.spaces[0].rows
    embedding = leading_components(corrected, source.recipe.code)
    embedding /= typical_size(embedding)
    cells: np.ndarray | None = search.cells
    if pressure:  # the labels then differ by group on purpose, so the groups must stay in view
        labels = dial.evened(shares.argmax(1), corrected, source.groupings, pressure)
        shares = np.where((labels != shares.argmax(1))[:, None], np.eye(shares.shape[1])[labels], shares)
        correcting, cells = [], None
    inputs = Network(correcting)(source.components)
    return [*correcting, *learned_layers(inputs, cells, shares, embedding, source.recipe.landmarks)], embedding.shape[1]
