"""DFC: deep fair clustering (Li, Zhao and Liu 2020)."""

import copy
from dataclasses import dataclass, replace
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional

from unconfound.data.confounder import Confounder
from unconfound.deep import assignments, layers
from unconfound.deep.trainer import Phase, Terms, train
from unconfound.encoding.views import Encoding
from unconfound.errors import listing
from unconfound.methods.baselines.dec import DEC, DECRecipe, EmbeddedClusters, sharpening
from unconfound.model.feed import Batches

_MOST_GROUPS = 100


@dataclass(frozen=True, kw_only=True)
class DFCRecipe(DECRecipe):
    teacher_share: float = (
        0.5  # steps for the groups' own DECs together, as a share of the main ones and on top of them
    )
    adversary_weight: float = 0.1
    structure_weight: float = 1.0


class DFC(DEC):
    """DEC with an adversary that guesses the group, held to the clusters that each group shows alone.

    It takes groups only, at most 100 combinations of them.
    """

    _method = "dfc"
    _recipe_type = DFCRecipe
    _removes = True
    recipe_: DFCRecipe

    def _objection(self, recipe: Any, encoding: Encoding | None, confounder: Confounder) -> str | None:
        if measured := [variable.name for variable in confounder.variables if variable.groups is None]:
            return f"cannot take a continuous confounder such as {listing(measured)}, unless you cut it into groups"
        if (count := confounder.strata().max() + 1) > _MOST_GROUPS:
            return f"trains a network for each group, so it takes {_MOST_GROUPS} at most, not {count:,}"
        return super()._objection(recipe, encoding, confounder)

    def _phases(self, network: EmbeddedClusters, data: Batches, confounder: Confounder) -> list[Phase]:
        groups = torch.as_tensor(confounder.strata(), device=data.generator.device)
        adversary = layers.perceptron(self.n_clusters_, 32, 32, int(groups.max()) + 1)
        layers.initialise(adversary, data.generator)
        taught = torch.zeros((data.n_rows, self.n_clusters_), device=groups.device)

        def begin() -> None:
            for group in groups.unique():
                members = (groups == group).nonzero()[:, 0]
                taught[members] = self._taught(network, data, members, len(groups.unique()))
            network.place_centres(data, data.shuffled())

        def terms(rows: Tensor) -> Terms:
            found, assignment = sharpening(network, data, rows)
            guesses = adversary(assignments.reversed_gradient(assignment))
            return found | {
                "adversary": functional.cross_entropy(guesses, groups[rows]),
                "structure": assignments.structure_gap(assignment, taught[rows], groups[rows]),
            }

        pretraining, clustering = super()._phases(network, data, confounder)
        return [
            pretraining,
            replace(clustering, loss=terms, begin=begin, helpers=[adversary], carried=lambda: [taught]),
        ]

    def _taught(self, pretrained: EmbeddedClusters, data: Batches, members: Tensor, n_groups: int) -> Tensor:
        """The soft assignment of one group's rows by a DEC of its own. A tiny group gets the whole's k-means."""
        recipe, teacher = self.recipe_, copy.deepcopy(pretrained)
        is_tiny = len(members) < 2 * self.n_clusters_
        teacher.place_centres(data, data.shuffled() if is_tiny else members)
        if not is_tiny:
            steps = recipe.teacher_share * (recipe.steps if len(data.shape) == 1 else recipe.image_steps) / n_groups
            phase = Phase(1.0, lambda rows: sharpening(teacher, data, members[rows])[0], pace=recipe.clustering_pace)
            train(teacher, [phase], {}, replace(recipe, steps=round(steps) + 1), len(members), data.generator)
        return data.through(lambda inputs: teacher.place(inputs)[1].softmax(1), members)
