"""At thorough effort, Fair-MVC's clusters of several views are held against those of the views side by side."""

from dataclasses import replace

import numpy as np

from unconfound import metrics
from unconfound.algorithms import graphs, score
from unconfound.algorithms.effects import additive_fit
from unconfound.algorithms.groupings import Groupings
from unconfound.data.confounder import Confounder
from unconfound.data.covariates import Covariates
from unconfound.data.matrices import Matrix, some_rows
from unconfound.encoding.joint_pca import JointPCA
from unconfound.methods import fair_mvc
from unconfound.methods.auto.recipe import USUAL_STRENGTH, AutoRecipe
from unconfound.methods.auto.spaces import Space
from unconfound.methods.fair_mvc.recipe import FairMVCRecipe
from unconfound.model.choice import Choice
from unconfound.model.method import Problem, Solution
from unconfound.model.predictors import placed

_SAMPLE = 5_000
_UNLIKE = 0.15  # the leakage from which groups hold unlike mixes of clusters
_COMPONENTS_A_VIEW = 20
# Both were set on the multi-view tasks of docs/benchmarks.md.
_MODULARITY_LEAD = 0.02
_COMPACTNESS_LEAD = 1.3


def suit_fair_mvc(problem: Problem, recipe: AutoRecipe) -> bool:
    if recipe.view_steps is None or problem.view_factors is not None or problem.start is not None:
        return False
    is_usual = (
        problem.covariates.kept is None
        and problem.covariates.known is None
        and problem.settings["strength"] == USUAL_STRENGTH
    )
    return len(problem.views) > 1 and is_usual and _are_alike(problem.views, problem.confounder, problem.n_clusters)


def by_fair_mvc(problem: Problem, recipe: AutoRecipe) -> Solution:
    problem = replace(problem, settings={**problem.settings, "variant": "contrastive"})
    return replace(fair_mvc.METHOD.fit(problem, FairMVCRecipe(steps=recipe.view_steps or 1)), choice=Choice())


def better_of(separate: Solution, joined: Solution, problem: Problem) -> Solution:
    """Fair-MVC's wins if it clearly suits each view's own neighbours better, or is much more compact."""
    rows = some_rows(problem.n_rows, _SAMPLE, problem.rng)
    views = [view[rows] for view in problem.views]
    components = [JointPCA.fit([view], problem.rng, components=_COMPONENTS_A_VIEW)([view]) for view in views]
    own_graphs = [Space.of("", each).graph for each in components]
    points = JointPCA.fit(views, problem.rng, even=True)(views)

    def figures(solution: Solution) -> tuple[float, float]:
        labels = placed(solution.predictor, views)[1].argmin(1)
        modularity = np.mean([score.modularity(graphs.links(graph, labels)) for graph in own_graphs])
        return float(modularity), score.explained_variance(points, labels)

    modularity, compactness = figures(separate)
    joined_modularity, joined_compactness = figures(joined)
    leads = modularity > joined_modularity + _MODULARITY_LEAD or compactness > _COMPACTNESS_LEAD * joined_compactness
    return separate if leads else joined


def _are_alike(views: list[Matrix], confounder: Confounder, n_clusters: int) -> bool:
    """Whether the groups hold much the same mix of clusters, so that a pressure towards balance does no harm."""
    if not confounder.variables:
        return True
    rng = np.random.default_rng(0)  # its own, so that Fair-MVC gives what it would alone
    rows = confounder.sample(max(_SAMPLE, n_clusters), rng)
    sample = [view[rows] for view in views]
    points = JointPCA.fit(sample, rng, even=True)(sample)
    confounder = confounder[rows].imputed(points, rng)
    labels = additive_fit(points, confounder.design(), n_clusters, rng)[1]
    return all(metrics.leakage(labels, groups) < _UNLIKE for groups in Groupings.of(Covariates(confounder)).groups)
