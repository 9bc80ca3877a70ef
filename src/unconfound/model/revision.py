"""What a review leaves in a model: the way from its clusters to the classes that a person named."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.special import softmax

from unconfound.algorithms.balance.bounds import wilson_interval
from unconfound.data.matrices import Matrix, side_by_side
from unconfound.encoding.gaps import Filler
from unconfound.encoding.projection import Projection
from unconfound.model.heads import Placed
from unconfound.model.network import Network
from unconfound.model.tree import Tree, costs_led_by

_FAINTEST = -300.0  # a logit under a row's largest; its exponential is still a normal number


class Accuracy(NamedTuple):
    """The share of all rows that have the right name, and an interval of 95%."""

    estimate: float
    low: float
    high: float

    @classmethod
    def of(cls, n_right: int, n_checks: int, answered_share: float) -> "Accuracy":
        """Wilson's interval, for the rows with no answer. Those with one are right by definition."""
        share = n_right / n_checks
        low, high = wilson_interval(np.array(n_right), np.array(n_checks))
        shares = share, min(share, float(low)), max(share, float(high))
        return cls(*(float(answered_share + (1 - answered_share) * each) for each in shares))


@dataclass(frozen=True)
class CorrectedComponents:
    """The leading components of the features, without the groups' effects. They hold what an embedding left out."""

    filler: Filler
    projection: Projection
    network: Network

    def __call__(self, views: list[Matrix]) -> np.ndarray:
        return self.network(self.projection(self.filler(side_by_side(views))))


@dataclass(frozen=True)
class Revision:
    """Shares out each cluster among the classes that its rows went to. A cluster that went whole stays whole."""

    tree: Tree  # at the level that was reviewed
    components: CorrectedComponents
    network: Network  # from the embedding and the components to each class's logit
    reaches: np.ndarray  # clusters × classes: 1 where some of the cluster's rows are of the class, and else 0
    axes: np.ndarray  # from the logits to further columns of the embedding, along which the classes differ
    n_answers: int
    n_edits: int  # clusters that were named, merged or split
    n_checks: int
    accuracy: tuple[float, float, float] | None  # as in `Accuracy`
    n_skipped_checks: int = 0  # random rows that the person could not judge

    def __call__(self, embedding: np.ndarray, costs: np.ndarray, views: list[Matrix]) -> Placed:
        logits = self.network(np.hstack([embedding, self.components(views)]))
        return np.hstack([embedding, logits @ self.axes]), shared_out(costs, logits, self.reaches)


def likeliest(clusters: np.ndarray, logits: np.ndarray, reaches: np.ndarray) -> np.ndarray:
    """Each row's class, among those that its cluster reaches."""
    return np.where((reaches > 0)[clusters], logits, -np.inf).argmax(1)


def shared_out(costs: np.ndarray, logits: np.ndarray, reaches: np.ndarray) -> np.ndarray:
    """The classes' costs, when each cluster's probability is divided among its classes by their logits."""
    odds = np.exp((logits - logits.max(1, keepdims=True)).astype(np.float64).clip(min=_FAINTEST))
    probabilities = odds * (softmax(-costs, axis=1) / (odds @ reaches.T) @ reaches)
    return costs_led_by(probabilities, likeliest(costs.argmin(1), logits, reaches))
