"""How many clusters there are, for any method: the level of Auto's tree that the data supports best."""

import numpy as np

from unconfound.encoding.joint_pca import JointPCA
from unconfound.methods.auto.hierarchy import Hierarchy
from unconfound.methods.auto.recipe import AutoRecipe
from unconfound.methods.auto.search import Search
from unconfound.methods.auto.spaces import Source, components_for
from unconfound.model.method import Problem

_SAMPLE = 6_000


def choose(problem: Problem, allowed: range) -> int:
    """Choose the number for a method that cannot choose its own."""
    recipe = AutoRecipe()
    problem = problem.sample(_SAMPLE)
    components = components_for(problem.confounder, recipe)
    rows = JointPCA.fit(problem.views, problem.rng, even=True, factors=problem.view_factors, components=components)(
        problem.views
    )
    if len(allowed) == 1 or not np.ptp(rows, axis=0).any():
        return allowed[0]
    search = Search.of(Source(rows, problem.covariates.imputed(rows, problem.rng), 1.0, recipe), allowed[0])
    return Hierarchy.of(search, allowed).chosen(allowed)
