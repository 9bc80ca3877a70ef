"""A rule of the features alone that shifts each row's costs towards a balance."""

from dataclasses import dataclass

import numpy as np
from scipy.special import softmax

from unconfound.algorithms.balance.price import MeasuredGap
from unconfound.data.matrices import Matrix
from unconfound.encoding.gaps import Filler, without_gaps
from unconfound.model.network import Network
from unconfound.model.preprocessor import Preprocessor


@dataclass(frozen=True)
class Guesser:
    """From encoded views to each row's chance of being in each group, for each attribute."""

    fillers: list[Filler]
    preprocessor: Preprocessor
    networks: list[Network]

    def inputs(self, views: list[Matrix]) -> np.ndarray:
        return self.preprocessor(without_gaps(self.fillers, views))

    def __call__(self, views: list[Matrix]) -> list[np.ndarray]:
        inputs = self.inputs(views)
        return [softmax(network(inputs), axis=1) for network in self.networks]


@dataclass(frozen=True)
class BlindRule:
    guesser: Guesser
    offsets: list[np.ndarray]  # for each attribute, groups × clusters
    stand_ins: list[str]  # the columns that the guesses lean on most; none if they are no better than chance
    held_out: MeasuredGap | None

    def __call__(self, views: list[Matrix]) -> np.ndarray:
        """What it adds to the costs."""
        return np.sum([chances @ own for chances, own in zip(self.guesser(views), self.offsets, strict=True)], axis=0)
