from dataclasses import dataclass
from typing import Literal, Self

from unconfound.model.recipe import Amount, Count, Recipe, Share, Widths


@dataclass(frozen=True, kw_only=True)
class FairMVCRecipe(Recipe):
    """Every size, weight and switch of Fair-MVC. `FairMVCRecipe()` is the default, `.paper()` the published one."""

    steps: Count = 600
    learning_rate: Amount = 6e-3
    fairness_delay: Share = 0.0  # the share of the steps that have clusters but no fairness yet

    components: Count | None = 40  # for each view; None trains on the raw features
    hidden: Widths = (128, 128)
    code: Count = 16
    batch_norm: bool = False
    imputation: Literal["factors", "means"] = "factors"  # of a missing cell: from the rest of its row, or its column

    additive_effects: bool = True  # needs components
    neighbours: Count = 3
    attraction: Amount = 1.7
    radius: Amount = 8.0  # of the sphere of codes, as the neighbour term sees it
    emphasis: Amount = 1.5  # the most that the anchors' strong components may be stretched
    height: Amount = 2.0  # of the anchors' plane above the sphere's centre; the higher, the less it is bent

    sharpness: Amount = 15.0
    own_centroid: Literal["row", "view"] = "row"  # whose likeliest cluster a code is drawn to
    similarity: Literal["cosine", "dot"] = "cosine"  # of two projections, in the contrastive regulariser
    negatives: Literal["other view", "both views"] = "other view"
    temperature: Amount = 1.0
    centroid_decay: Share = 0.95
    skew_limit: Amount | None = 0.05  # the unfairness of a cluster beyond which the pressure on it stops growing
    view_pairs: Literal["all", "one"] = "one"  # for the regulariser: one at random in each step has the same mean

    fairness_weight: Amount = 0.3  # the paper's α; 0 ignores the attribute altogether
    regulariser_weight: Amount = 0.01  # β
    distance_weight: Amount = 0.1  # γ
    agreement_weight: Amount = 0.03
    neighbour_weight: Amount = 0.3
    anchor_weight: Amount = 1.0

    @classmethod
    def paper(cls, variant: str = "contrastive") -> Self:
        """The paper's formulas and preferred weights, with the sizes and schedule of the authors' code."""
        return cls(
            epochs=1000,
            batch_size=None,
            optimiser="sgd",
            learning_rate=1e-3,
            weight_decay=5e-4,
            ramp_up=0.0,
            ramp_down=0.0,
            warm_up=0.0,
            fairness_delay=0.1,
            max_rows=None,
            components=None,
            hidden=(200,),
            code=50,
            batch_norm=True,
            imputation="means",
            additive_effects=False,
            sharpness=1.0,
            own_centroid="view",
            similarity="dot",
            negatives="both views",
            centroid_decay=0.0,
            skew_limit=None,
            view_pairs="all",
            fairness_weight=5.0,
            distance_weight=10.0 if variant == "contrastive" else 20.0,
            agreement_weight=1.0,
            neighbour_weight=0.0,
            anchor_weight=0.0,
        )
