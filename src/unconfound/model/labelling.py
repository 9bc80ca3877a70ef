"""The result of labelling some rows."""

from dataclasses import dataclass

import numpy as np
from scipy.special import softmax

from unconfound.algorithms.balance.price import Price
from unconfound.data.confounder import Confounder
from unconfound.data.matrices import Matrix


@dataclass(frozen=True)
class Labelled:
    """All that was worked out about some rows. The model does not keep it; the command writes and measures it."""

    views: list[Matrix]
    confounder: Confounder
    embedding: np.ndarray
    costs: np.ndarray
    labels: np.ndarray
    price: Price | None

    def columns(self) -> dict[str, np.ndarray]:
        confidence = softmax(-self.costs, axis=1)[np.arange(len(self.labels)), self.labels]
        moved = {} if self.price is None else {"moved": self.price.moved}
        return {"cluster": self.labels, "confidence": confidence, **moved}
