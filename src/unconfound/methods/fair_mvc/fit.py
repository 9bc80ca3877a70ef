"""Training Fair-MVC."""

import numpy as np

from unconfound.data.confounder import Confounder
from unconfound.deep import layers
from unconfound.deep.device import seeded_generator
from unconfound.deep.export import as_array, exported
from unconfound.deep.trainer import train
from unconfound.errors import InputError
from unconfound.methods.fair_mvc.objective import Objective
from unconfound.methods.fair_mvc.preparation import prepare
from unconfound.methods.fair_mvc.recipe import FairMVCRecipe
from unconfound.model.method import Problem, Solution
from unconfound.model.predictors import VotingViews
from unconfound.model.recipe import rows_in_a_batch

_LARGEST_CONTRASTIVE_BATCH = 20_000


def fit(problem: Problem, recipe: FairMVCRecipe) -> Solution:
    variant = problem.settings["variant"]
    generator = seeded_generator(problem.settings["device"], problem.rng)
    batch_size = rows_in_a_batch(recipe, problem.n_rows)
    if variant == "contrastive" and len(problem.views) > 1 and batch_size > _LARGEST_CONTRASTIVE_BATCH:
        raise InputError(
            f"The contrastive variant compares all pairs of rows in a batch, so it takes at most "
            f"{_LARGEST_CONTRASTIVE_BATCH:,}, not {batch_size:,}. Use the default recipe, a smaller batch_size, "
            "or the non-contrastive variant."
        )
    confounder = problem.confounder if recipe.fairness_weight else Confounder.read(None, (problem.n_rows,))
    inputs, data = prepare(problem.views, confounder, problem.n_clusters, recipe, problem.rng)
    objective = Objective(data, problem.n_clusters, variant, recipe, generator)
    layers.initialise(objective, generator)
    progress = problem.settings["progress"]
    history = train(objective, objective.phases(), objective.weights, recipe, problem.n_rows, generator, progress)

    centres = as_array(objective.centroids.centres).astype(np.float64)
    encoders = [exported(encoder) for encoder in objective.encoders.views]
    return Solution(VotingViews(inputs, encoders, centres, recipe.sharpness), centres, history)
