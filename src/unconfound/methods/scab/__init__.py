"""SCAB: Yao, Pan, Li, Tsang and Yao, "Sanitized Clustering against Confounding Bias", 2023."""

from unconfound.data.confounder import Confounder
from unconfound.encoding.views import Encoding
from unconfound.methods.scab.recipe import SCABRecipe
from unconfound.model.method import NEEDS_IMAGES, Method


def _objection(recipe: SCABRecipe, encoding: Encoding | None, confounder: Confounder) -> str | None:
    return NEEDS_IMAGES if recipe.convolutions and encoding is not None and not encoding.image_shape else None


METHOD = Method("scab", "SCAB", "scab.fit:fit", SCABRecipe, _objection)
