"""Fair-MVC: Zheng, Zhu and He, "Fairness-aware Multi-view Clustering", SDM 2023."""

from collections.abc import Mapping
from typing import Any

from unconfound.methods.fair_mvc.recipe import FairMVCRecipe
from unconfound.model.method import Method
from unconfound.model.recipe import resolved


def _recipe(settings: Mapping[str, Any]) -> FairMVCRecipe:
    if settings["recipe"] == "paper":
        return FairMVCRecipe.paper(settings["variant"])
    return resolved(FairMVCRecipe, settings["recipe"])


METHOD = Method(
    "fair-mvc",
    "FairMVC",
    "fair_mvc.fit:fit",
    FairMVCRecipe,
    own_recipe=_recipe,
    own_settings=("variant",),
    variants=("contrastive", "non-contrastive"),
    takes_gaps=True,
)
