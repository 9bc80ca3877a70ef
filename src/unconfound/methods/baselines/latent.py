"""The autoencoder on whose code latent RUV works."""

from functools import partial

from unconfound.deep import layers
from unconfound.deep.batches import Batches
from unconfound.deep.device import seeded_generator
from unconfound.deep.export import exported
from unconfound.deep.trainer import Phase, train
from unconfound.methods.baselines.dec import Autoencoder, reconstruction
from unconfound.methods.baselines.recipes import RUVRecipe
from unconfound.model.method import History, Problem
from unconfound.model.network import Network
from unconfound.model.preprocessor import Preprocessor


def trained_encoder(preprocessor: Preprocessor, problem: Problem, recipe: RUVRecipe) -> tuple[Network, History]:
    generator = seeded_generator(problem.settings["device"], problem.rng)
    network = Autoencoder(preprocessor.shape, recipe.hidden, recipe.code)
    data = Batches(preprocessor(problem.views), preprocessor.shape, 0.0, generator)
    layers.initialise(network, generator)
    phases = [Phase(1.0, partial(reconstruction, network, data))]
    weights = {"reconstruction": 1.0}
    history = train(network, phases, weights, recipe, problem.n_rows, generator, problem.settings["progress"])
    return exported(network.encoder), history
