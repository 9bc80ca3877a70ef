from dataclasses import dataclass
from typing import Literal, Self

from unconfound.model.recipe import Amount, Count, Recipe, Share, Widths


@dataclass(frozen=True, kw_only=True)
class SCABRecipe(Recipe):
    """Every size, weight and switch of SCAB. `SCABRecipe()` is the default, `SCABRecipe.paper()` the published one."""

    components: Count | None = 40  # None trains on the raw features, as cross-entropy always does
    hidden: Widths = (192, 192)
    convolutions: bool = False  # for images, on their pixels
    augmentation: Amount = 0.0  # the strength of the warps of the encoder's input, with convolutions
    code: Count = 20
    start_variance: Amount = 0.05
    reconstruction: Literal["squared", "cross-entropy"] = "squared"

    clustering: bool = True  # off: a conditional autoencoder, then k-means
    disentangling: bool = True  # off: the confounder and the bound on mutual information are left out
    additive_effects: bool = True  # needs components
    neighbours: Count = 3
    attraction: Amount = 1.7

    sharpness: Amount = 5.0  # the paper's τ
    centroid_decay: Share = 0.95
    relative_distances: bool = True  # measure from the code's mean, in units of the batch's total variance

    prior_weight: Amount = 7e-3
    pairwise_weight: Amount = 1e-4
    neighbour_weight: Amount = 0.3
    distance_weight: Amount = 0.5
    entropy_weight: Amount = 0.015
    agreement_weight: Amount = 0.015

    @classmethod
    def paper(cls) -> Self:
        """The paper's sizes and schedule. It gives no loss weights, so these are from the authors' script."""
        return cls(
            epochs=1000,
            learning_rate=5e-4,
            ramp_up=0.0,
            ramp_down=0.0,
            warm_up=0.05,  # then k-means places the centroids; from a random start they stick in a poor optimum
            max_rows=None,
            components=None,
            hidden=(500, 500, 2000),
            code=10,
            start_variance=1.0,
            additive_effects=False,
            centroid_decay=0.995,
            relative_distances=False,
            prior_weight=1e-6,
            pairwise_weight=1e-5,
            neighbour_weight=0.0,
            distance_weight=1e-2,
            entropy_weight=1e-3,
            agreement_weight=0.0,
        )
