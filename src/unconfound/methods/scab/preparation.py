"""The fixed linear maps on either side of SCAB's network, and the rows that it trains on."""

from dataclasses import dataclass

import numpy as np

from unconfound.confounder import Confounder
from unconfound.encoding.projection import Projection
from unconfound.matrices import Matrix, dense
from unconfound.methods.guide import COMPONENTS, Guide
from unconfound.methods.scab.recipe import SCABRecipe


@dataclass(frozen=True)
class Components:
    """Features to the encoder's input, and the decoder's output back to features."""

    centre: np.ndarray
    to_inputs: np.ndarray
    from_outputs: np.ndarray
    effects: np.ndarray  # one row for each column of the design, in the decoder's units
    mean_design: np.ndarray

    def features(self, outputs: np.ndarray, design: np.ndarray) -> np.ndarray:
        return (outputs + (design - self.mean_design) @ self.effects) @ self.from_outputs + self.centre


@dataclass(frozen=True)
class TrainingRows:
    inputs: Matrix
    shifts: np.ndarray | None
    targets: Matrix
    guide: Guide


def prepare(
    features: Matrix, confounder: Confounder, n_clusters: int, recipe: SCABRecipe, rng: np.random.Generator
) -> tuple[Components | None, TrainingRows]:
    is_raw = recipe.components is None or recipe.reconstruction == "cross-entropy"
    projection = Projection.principal(features, recipe.components or COMPONENTS, rng)
    guide = Guide.of(
        projection(features),
        confounder,
        n_clusters,
        rng,
        with_effects=recipe.additive_effects,
        n_neighbours=recipe.neighbours if recipe.neighbour_weight or recipe.agreement_weight else 0,
    )
    if is_raw:
        return None, TrainingRows(features, None, features, guide)
    to_inputs, inputs, shifts = guide.for_encoder()
    axes, mean_design = projection.axes, guide.confounder.design().sum(0) / len(inputs)
    components = Components(projection.centre, axes @ to_inputs, axes.T * guide.unit, guide.effects, mean_design)
    return components, TrainingRows(inputs, shifts, guide.residuals, guide)


def network_inputs(features: Matrix, components: Components | None) -> np.ndarray:
    if components is None:
        return dense(features).astype(np.float64)
    return Projection(components.centre, components.to_inputs)(features)
