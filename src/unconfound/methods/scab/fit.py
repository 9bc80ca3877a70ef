"""Training SCAB."""

from dataclasses import replace

import numpy as np

from unconfound.data.confounder import Confounder
from unconfound.data.matrices import side_by_side, typical_size
from unconfound.deep import layers
from unconfound.deep.device import seeded_generator
from unconfound.deep.export import as_array, exported
from unconfound.deep.trainer import train
from unconfound.encoding.scaling import column_moments
from unconfound.errors import InputError
from unconfound.methods.scab.network import ConditionalAutoencoder
from unconfound.methods.scab.objective import Objective
from unconfound.methods.scab.preparation import prepare
from unconfound.methods.scab.recipe import SCABRecipe
from unconfound.model.decoder import Decoder
from unconfound.model.heads import Centroids
from unconfound.model.method import Problem, Solution
from unconfound.model.predictors import JoinedViews


def fit(problem: Problem, recipe: SCABRecipe) -> Solution:
    generator = seeded_generator(problem.settings["device"], problem.rng)
    features = side_by_side(problem.views)
    gives_logits = recipe.reconstruction == "cross-entropy"
    if gives_logits and not 0 <= features.min() <= features.max() <= 1:
        raise InputError(
            f"Cross-entropy needs features from 0 to 1, but these run from {features.min():g} to "
            f"{features.max():g}. Rescale them and pass scale='none', or use reconstruction='squared'."
        )
    confounder = problem.confounder if recipe.disentangling else Confounder.read(None, features.shape)
    pixel_unit = 1.0
    if recipe.convolutions and not gives_logits:
        pixel_unit = typical_size(column_moments(features)[1])
        features = features / pixel_unit
    preprocessor, components, data = prepare(features, confounder, problem.n_clusters, recipe, problem.rng)

    shape = (recipe.convolutions and problem.image_shape) or preprocessor.shape
    network = ConditionalAutoencoder(shape, confounder.width, recipe)
    layers.initialise(network, generator)
    objective = Objective(network, data, problem.n_clusters, recipe, generator)
    progress = problem.settings["progress"]
    history = train(network, objective.phases(), objective.weights, recipe, problem.n_rows, generator, progress)

    total_variance = objective.sample_means().var(0, correction=0).sum().item()
    distance_unit = (total_variance or 1.0) if recipe.relative_distances else 1.0
    centres = as_array(objective.centroids.centres).astype(np.float64)
    head = Centroids(centres, recipe.sharpness / distance_unit)
    predictor = JoinedViews(replace(preprocessor, unit=pixel_unit), network.export_means(), head)
    decoder = Decoder(
        exported(network.skip),
        exported(network.decoder),
        components,
        pixel_unit,
        gives_logits,
        takes_centroids=recipe.clustering,
        takes_groups=recipe.disentangling,
    )
    return Solution(predictor, centres, history, decoder)
