"""The fixed linear maps on either side of SCAB's network, and the rows that it trains on."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse

from unconfound.confounder import Confounder
from unconfound.effects import additive_effects, shrinkage
from unconfound.encoding.projection import Projection
from unconfound.matrices import Matrix, dense
from unconfound.methods.scab.recipe import SCABRecipe
from unconfound.neighbours import Peers, nearest_peers

_GUIDE_COMPONENTS = 64
_ROWS_FOR_EFFECTS = 5_000
_SMALLEST_STRATUM = 4  # rows for each cluster
_LOUDEST_EFFECT = 20.0  # the variance that an effect may keep in the encoder's input, in mean residual variances


@dataclass(frozen=True)
class Components:
    """Features to the encoder's input, and the decoder's output back to features."""

    centre: np.ndarray
    to_inputs: np.ndarray
    from_outputs: np.ndarray
    effects: np.ndarray  # one row for each column of the design, in the decoder's units
    mean_design: np.ndarray

    def inputs(self, features: Matrix) -> np.ndarray:
        return Projection(self.centre, self.to_inputs)(features)

    def features(self, outputs: np.ndarray, design: np.ndarray) -> np.ndarray:
        return (outputs + (design - self.mean_design) @ self.effects) @ self.from_outputs + self.centre


@dataclass(frozen=True)
class TrainingRows:
    inputs: Any
    targets: Any
    design: sparse.csr_array
    shifts: np.ndarray | None  # the part of each input that its confounder adds
    peers: Peers
    neighbours: np.ndarray | None


def prepare(
    features: Matrix, confounder: Confounder, n_clusters: int, recipe: SCABRecipe, rng: np.random.Generator
) -> tuple[Components | None, TrainingRows]:
    # Components guide the imputation and the neighbour search, even when the network sees the raw features.
    projection = Projection.principal(features, recipe.components or _GUIDE_COMPONENTS, rng)
    scores = projection(features)
    unit = _typical_size(scores)
    scores /= unit
    confounder = confounder.imputed(scores, rng)
    design = confounder.design()
    mean_design = design.mean(0) if design.shape[1] else np.zeros(0)

    effects = np.zeros((design.shape[1], scores.shape[1]))
    if recipe.additive_effects and confounder.variables:
        rows = confounder.sample(max(_ROWS_FOR_EFFECTS, 20 * design.shape[1], n_clusters), rng)
        effects = additive_effects(scores[rows], design[rows], n_clusters, rng)
    shifts = design @ effects - mean_design @ effects
    spread = max(_typical_size(scores - shifts), 1e-6)
    residuals, shifts = (scores - shifts) / spread, shifts / spread

    peers = Peers.of(confounder, _SMALLEST_STRATUM * n_clusters)
    wants_mates = recipe.neighbour_weight or recipe.agreement_weight
    neighbours = nearest_peers(residuals, peers, recipe.neighbours) if wants_mates else None
    if recipe.components is None or recipe.reconstruction == "cross-entropy":
        return None, TrainingRows(features, features, design, None, peers, neighbours)

    squeeze = shrinkage(shifts, _LOUDEST_EFFECT)
    squeeze /= _typical_size((residuals + shifts) @ squeeze)
    axes, unit = projection.axes, unit * spread
    components = Components(projection.centre, axes @ squeeze / unit, axes.T * unit, effects / spread, mean_design)
    inputs = (residuals + shifts) @ squeeze
    return components, TrainingRows(
        inputs, residuals, design, shifts @ squeeze if shifts.any() else None, peers, neighbours
    )


def network_inputs(features: Matrix, components: Components | None) -> np.ndarray:
    return dense(features).astype(np.float64) if components is None else components.inputs(features)


def _typical_size(matrix: np.ndarray) -> float:
    return float(np.sqrt(np.mean(matrix**2))) or 1.0
