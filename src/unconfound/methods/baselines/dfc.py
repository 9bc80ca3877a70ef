"""DFC: deep fair clustering (Li, Zhao and Liu 2020)."""

import copy
import math
from dataclasses import replace
from functools import partial

import torch
from torch import Tensor
from torch.nn import functional

from unconfound.data.confounder import Confounder
from unconfound.deep import assignments, layers
from unconfound.deep.batches import Batches
from unconfound.deep.clustering import fit_network
from unconfound.deep.trainer import Phase, Terms, train
from unconfound.methods.baselines import dec
from unconfound.methods.baselines.dec import EmbeddedClusters, sharpening
from unconfound.methods.baselines.recipes import DFCRecipe
from unconfound.model.method import Problem, Solution

_ADVERSARY_WIDTH = 32


def fit(problem: Problem, recipe: DFCRecipe) -> Solution:
    weights = {
        "reconstruction": 1.0,
        "sharpening": recipe.sharpening_weight,
        "adversary": recipe.adversary_weight,
        "structure": recipe.structure_weight,
    }
    build = partial(EmbeddedClusters, n_clusters=problem.n_clusters, recipe=recipe)
    return fit_network(problem, recipe, build, partial(_phases, recipe=recipe), weights, uses_confounder=True)


def _phases(network: EmbeddedClusters, data: Batches, confounder: Confounder, recipe: DFCRecipe) -> list[Phase]:
    n_clusters = len(network.centres)
    groups = torch.as_tensor(confounder.strata(), device=data.generator.device)
    adversary = layers.perceptron(n_clusters, _ADVERSARY_WIDTH, _ADVERSARY_WIDTH, int(groups.max()) + 1)
    layers.initialise(adversary, data.generator)
    taught = torch.zeros((data.n_rows, n_clusters), device=groups.device)

    def begin() -> None:
        for group in groups.unique():
            members = (groups == group).nonzero()[:, 0]
            taught[members] = _taught(network, data, members, len(groups.unique()), recipe)
        network.place_centres(data, data.shuffled())

    def terms(rows: Tensor) -> Terms:
        found, assignment = sharpening(network, data, rows, groups=groups[rows])
        guesses = adversary(assignments.reversed_gradient(assignment))
        return found | {
            "adversary": functional.cross_entropy(guesses, groups[rows]),
            "structure": assignments.structure_gap(assignment, taught[rows], groups[rows]),
        }

    pretraining, clustering = dec.phases(network, data, recipe)
    return [
        pretraining,
        replace(clustering, loss=terms, begin=begin, helpers=[adversary], carried=lambda: [taught]),
    ]


def _taught(pretrained: EmbeddedClusters, data: Batches, members: Tensor, n_groups: int, recipe: DFCRecipe) -> Tensor:
    """The soft assignment of one group's rows by a DEC of its own. A tiny group gets the whole's k-means."""
    teacher = copy.deepcopy(pretrained)
    is_tiny = len(members) < 2 * len(teacher.centres)
    teacher.place_centres(data, data.shuffled() if is_tiny else members)
    if not is_tiny:
        phase = Phase(
            1.0,
            lambda rows: sharpening(teacher, data, members[rows])[0],
            pace=recipe.clustering_pace,
            is_replayable=data.rows.is_on_device,
        )
        schedule = _teachers_schedule(recipe, n_groups, has_images=len(data.shape) > 1)
        train(teacher, [phase], {"sharpening": 1.0}, schedule, len(members), data.generator)
    return data.through(lambda inputs: teacher.place(inputs)[1].softmax(1), members)


def _teachers_schedule(recipe: DFCRecipe, n_groups: int, *, has_images: bool) -> DFCRecipe:
    """Together the groups' own DECs get `teacher_share` of the main schedule, be it in steps or in epochs."""
    steps = recipe.teacher_share * (recipe.image_steps if has_images else recipe.steps) / n_groups
    epochs = recipe.epochs and max(1, math.ceil(recipe.teacher_share * recipe.epochs))
    return replace(recipe, steps=round(steps) + 1, epochs=epochs)
