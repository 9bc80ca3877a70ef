"""Fair-MVC: Zheng, Zhu and He, "Fairness-aware Multi-view Clustering", SDM 2023."""

from collections.abc import Mapping
from typing import Any

from unconfound.data.confounder import Confounder
from unconfound.encoding.views import Encoding
from unconfound.methods.fair_mvc.recipe import FairMVCRecipe
from unconfound.model.method import Method
from unconfound.model.recipe import resolved


def _recipe(settings: Mapping[str, Any]) -> FairMVCRecipe:
    if settings["recipe"] == "paper":
        return FairMVCRecipe.paper(settings["variant"])
    return resolved(FairMVCRecipe, settings["recipe"])


def _objection(recipe: FairMVCRecipe, encoding: Encoding | None, confounder: Confounder) -> str | None:
    is_weighted = encoding is not None and encoding.view_factors is not None
    return "gives every view an equal vote, so it takes no weight for one" if is_weighted else None


METHOD = Method(
    "fair-mvc",
    "FairMVC",
    "fair_mvc.fit:fit",
    FairMVCRecipe,
    _objection,
    own_recipe=_recipe,
    own_settings=("variant",),
    variants=("contrastive", "non-contrastive"),
    takes_gaps=True,
)
