"""The fixed linear maps on either side of SCAB's network, and the rows that it trains on."""

from dataclasses import dataclass

import numpy as np

from unconfound.data.confounder import Confounder
from unconfound.data.matrices import Matrix
from unconfound.deep.guide import COMPONENTS, Guide
from unconfound.encoding.projection import Projection
from unconfound.methods.scab.recipe import SCABRecipe
from unconfound.model.decoder import Components
from unconfound.model.preprocessor import Preprocessor

_FEWEST_FOR_A_FLOOR = 16
_DROWNED = 0.9  # the floor's share of the variance, leaving out the components that the confounder may account for
_FLAT, _CLEAR = 1.2, 1.15  # the median variance over the least, and a clear component's over the median


@dataclass(frozen=True)
class TrainingRows:
    inputs: Matrix
    shifts: np.ndarray | None
    targets: Matrix
    guide: Guide


def prepare(
    features: Matrix, confounder: Confounder, n_clusters: int, recipe: SCABRecipe, rng: np.random.Generator
) -> tuple[Preprocessor, Components | None, TrainingRows]:
    is_raw = recipe.components is None or recipe.convolutions or recipe.reconstruction == "cross-entropy"
    projection = Projection.principal(features, recipe.components or COMPONENTS, rng)
    scores = projection(features)
    kept = _above_the_noise(scores.var(0), confounder.width, n_clusters)
    projection = Projection(projection.centre, projection.axes[:, :kept])
    guide = Guide.of(
        scores[:, :kept],
        confounder,
        n_clusters,
        rng,
        with_effects=recipe.additive_effects,
        n_neighbours=recipe.neighbours if recipe.neighbour_weight or recipe.agreement_weight else 0,
    )
    if is_raw:
        width = features.shape[1]
        return Preprocessor(np.zeros(width), None, 1.0, [width]), None, TrainingRows(features, None, features, guide)
    to_inputs, inputs, shifts = guide.for_encoder()
    mean_design = guide.confounder.design().sum(0) / len(inputs)
    preprocessor = Preprocessor(projection.centre, projection.axes @ to_inputs, 1.0, [inputs.shape[1]])
    components = Components(projection.centre, projection.axes.T * guide.unit, guide.effects, mean_design)
    return preprocessor, components, TrainingRows(inputs, shifts, guide.residuals, guide)


def _above_the_noise(variances: np.ndarray, n_effects: int, n_clusters: int) -> int:
    """How many leading components to keep: all, unless a few stand clear of a flat floor that holds most variance.

    An autoencoder spends its code on such a floor, and then misses weak clusters that k-means finds.
    """
    floor = np.median(variances)
    n_clear = int((variances > _CLEAR * floor).sum())
    is_flat = len(variances) >= _FEWEST_FOR_A_FLOOR and floor < _FLAT * variances.min()
    is_drowned = is_flat and n_clear > n_effects and floor > _DROWNED * variances[n_effects:].mean()
    return max(n_clear, n_effects + n_clusters) if is_drowned else len(variances)
