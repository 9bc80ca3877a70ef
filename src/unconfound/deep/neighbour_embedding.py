"""The part of SCAB that finds its clusters: a small network that draws together neighbours within one group.

Rows are compared only within a group, where the confounder cannot be what sets them apart. The groups still end up
mixed, because one smooth network serves them all.
"""

import numpy as np
import torch
from torch import Tensor

from unconfound.algorithms.neighbours import Peers
from unconfound.data.matrices import typical_size
from unconfound.deep import layers
from unconfound.deep.batches import Rows
from unconfound.deep.checkpoints import kept_in
from unconfound.deep.export import exported
from unconfound.deep.guide import NeighbourSampler
from unconfound.deep.trainer import Phase, Terms, train
from unconfound.model.recipe import Recipe

_HIDDEN = (128, 128)
_CODE = 16
_ATTRACTION = 1.7  # as in SCAB
_LEARNING_RATE = 6e-3


def neighbour_embedding(
    rows: np.ndarray, neighbours: np.ndarray, peers: Peers, steps: int, generator: torch.Generator
) -> np.ndarray:
    rows = rows / typical_size(rows)
    inputs = Rows(rows, generator.device)
    sampler = NeighbourSampler(neighbours, peers, generator)
    network = layers.perceptron(rows.shape[1], *_HIDDEN, _CODE)
    layers.initialise(network, generator)

    def terms(batch: Tensor) -> Terms:
        partners = sampler.of(batch)
        codes = network(inputs[torch.cat([batch, partners])])
        return {"neighbours": sampler.contrast(batch, partners, codes, _ATTRACTION)}

    recipe = Recipe(steps=steps, learning_rate=_LEARNING_RATE)
    with kept_in(None):  # it takes a second, and repeats from the seed
        train(network, [Phase(1.0, terms)], {"neighbours": 1.0}, recipe, len(rows), generator)
    return exported(network)(rows)
