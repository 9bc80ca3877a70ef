"""Training one network that clusters. A method supplies the network, the phases of its loss, and their weights."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import TypeVar

from torch import Tensor, nn

from unconfound.data.confounder import Confounder
from unconfound.deep import images, layers
from unconfound.deep.batches import Batches
from unconfound.deep.device import seeded_generator
from unconfound.deep.export import exported
from unconfound.deep.trainer import Phase, train
from unconfound.model.heads import Classifier, Head
from unconfound.model.method import Problem, Solution
from unconfound.model.network import Network
from unconfound.model.predictors import JoinedViews
from unconfound.model.preprocessor import Preprocessor
from unconfound.model.recipe import NetworkRecipe


class ClusteringNetwork(nn.Module):
    """An encoder, and layers that give the clusters' logits. A network of another form overrides both methods."""

    encoder: nn.Module
    clusters: nn.Module

    def place(self, inputs: Tensor) -> tuple[Tensor, Tensor]:
        """The embedding, and the logit of each cluster."""
        embedding = self.encoder(inputs)
        return embedding, self.clusters(embedding)

    def export(self) -> tuple[Network, Head]:
        """The same, as plain arrays."""
        return exported(self.encoder), Classifier(exported(self.clusters))


def backbone(shape: list[int], hidden: tuple[int, ...], code: int) -> nn.Module:
    """An encoder whose output is normalised and rectified, for further layers to build on."""
    return nn.Sequential(images.encoder(shape, hidden, code), nn.BatchNorm1d(code), nn.ReLU())


AnyNetwork = TypeVar("AnyNetwork", bound=ClusteringNetwork)


def fit_network(
    problem: Problem,
    recipe: NetworkRecipe,
    build: Callable[[list[int]], AnyNetwork],
    phases: Callable[[AnyNetwork, Batches, Confounder], list[Phase]],
    weights: Mapping[str, float],
    *,
    uses_confounder: bool = False,
    preprocess: Callable[..., Preprocessor] = Preprocessor.fit,
) -> Solution:
    """`build` makes a network for rows of some shape, with its weights not yet drawn."""
    generator = seeded_generator(problem.settings["device"], problem.rng)
    image_shape = None if recipe.images == "flatten" else problem.image_shape
    preprocessor = preprocess(problem.views, recipe.components, image_shape, problem.rng)
    inputs = preprocessor.in_float32(problem.views)
    data = Batches(inputs, preprocessor.shape, recipe.augmentation, generator)
    network = build(preprocessor.shape)
    layers.initialise(network, generator)

    confounder = problem.confounder.imputed(inputs, problem.rng) if uses_confounder else problem.confounder
    schedule = replace(recipe, steps=recipe.image_steps) if image_shape else recipe
    progress = problem.settings["progress"]
    history = train(network, phases(network, data, confounder), weights, schedule, len(inputs), generator, progress)
    predictor = JoinedViews(preprocessor, *network.export())
    return Solution(predictor, problem.centres_under(predictor), history)
