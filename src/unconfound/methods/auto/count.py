"""How many clusters there are, for any method: the level of Auto's tree that the data supports best."""

import numpy as np

from unconfound.methods.auto.hierarchy import Hierarchy
from unconfound.methods.auto.recipe import AutoRecipe
from unconfound.methods.auto.search import Search
from unconfound.methods.auto.spaces import Source, components_of
from unconfound.model.method import Problem

_SAMPLE = 6_000


def choose(problem: Problem, allowed: range) -> int:
    """Choose the number for a method that cannot choose its own."""
    recipe = AutoRecipe()
    problem = problem.sample(_SAMPLE)
    joint_pca, grain = components_of(problem, recipe)
    rows = joint_pca(problem.views)
    if len(allowed) == 1 or not np.ptp(rows, axis=0).any():
        return allowed[0]
    search = Search.of(Source(rows, problem.covariates.imputed(rows, problem.rng), 1.0, recipe, grain), allowed[0])
    return Hierarchy.of(search, allowed).chosen(allowed)
