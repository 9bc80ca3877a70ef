"""From codes back to encoded features, as they would look in one group."""

from dataclasses import dataclass

import numpy as np
from scipy.special import expit

from unconfound.model.network import Network


@dataclass(frozen=True)
class Components:
    """From a decoder's output, in components and without the confounder's additive effect, to features."""

    centre: np.ndarray
    axes: np.ndarray  # components × features
    effects: np.ndarray  # one row for each column of the design, in the decoder's units
    mean_design: np.ndarray

    def features(self, outputs: np.ndarray, design: np.ndarray) -> np.ndarray:
        return (outputs + (design - self.mean_design) @ self.effects) @ self.axes + self.centre


@dataclass(frozen=True)
class Decoder:
    skip: Network  # joins a code with its centroid
    network: Network
    components: Components | None
    unit: float
    gives_logits: bool
    takes_centroids: bool  # otherwise it was trained with the code in the centroid's place
    takes_groups: bool

    def __call__(self, codes: np.ndarray, centroids: np.ndarray, design: np.ndarray) -> np.ndarray:
        """`design` is one row, for all the codes."""
        joined = self.skip(np.hstack([codes, centroids if self.takes_centroids else codes]))
        outputs = self.network(np.hstack([joined, design.repeat(len(codes), axis=0)]))
        if self.components is not None:
            outputs = self.components.features(outputs, design)
        return expit(outputs) if self.gives_logits else outputs * self.unit
