"""The published methods that ours are compared with."""

from typing import Any

from unconfound.data.confounder import Confounder
from unconfound.encoding.views import Encoding
from unconfound.errors import listing
from unconfound.methods.baselines import recipes
from unconfound.model.method import NEEDS_IMAGES, Method

_MOST_GROUPS_FOR_DFC = 100


def _without_images(recipe: Any, encoding: Encoding | None, confounder: Confounder) -> str | None:
    lacks_them = encoding is not None and not encoding.image_shape
    return NEEDS_IMAGES if recipe.images == "required" and lacks_them else None


def _without_images_or_views(recipe: Any, encoding: Encoding | None, confounder: Confounder) -> str | None:
    if encoding is not None and len(encoding.views) > 1:
        return None
    objection = _without_images(recipe, encoding, confounder)
    return objection and f"{objection} or several views"


def _without_few_groups(recipe: Any, encoding: Encoding | None, confounder: Confounder) -> str | None:
    if measured := [variable.name for variable in confounder.variables if variable.groups is None]:
        return f"cannot take a continuous confounder such as {listing(measured)}, unless you cut it into groups"
    if (count := confounder.strata().max() + 1) > _MOST_GROUPS_FOR_DFC:
        return f"trains a network for each group, so it takes {_MOST_GROUPS_FOR_DFC} at most, not {count:,}"
    return _without_images(recipe, encoding, confounder)


KMEANS = Method(
    "kmeans",
    "PlainKMeans",
    "baselines.kmeans:fit",
    recipes.KMeansRecipe,
    removes=False,
    takes_start=True,
    is_deep=False,
)
RUV = Method(
    "ruv",
    "RUV",
    "baselines.ruv:fit",
    recipes.RUVRecipe,
    takes_start=True,
    own_settings=("variant",),
    variants=("raw", "latent"),
    labels_use_groups=True,
    is_deep=False,
)
ISM = Method("ism", "ISM", "baselines.ism:fit", recipes.ISMRecipe, is_deep=False)
DEC = Method("dec", "DEC", "baselines.dec:fit", recipes.DECRecipe, _without_images, removes=False)
IDEC = Method("idec", "IDEC", "baselines.dec:fit_idec", recipes.DECRecipe, _without_images, removes=False)
DFC = Method("dfc", "DFC", "baselines.dfc:fit", recipes.DFCRecipe, _without_few_groups)
PICA = Method("pica", "PICA", "baselines.pica:fit", recipes.PICARecipe, _without_images, removes=False)
SPICE = Method("spice", "SPICE", "baselines.spice:fit", recipes.SPICERecipe, _without_images, removes=False)
CONTRASTIVE = Method(
    "contrastive",
    "ContrastiveClustering",
    "baselines.contrastive:fit",
    recipes.ContrastiveRecipe,
    _without_images_or_views,
    removes=False,
)
