"""The fixed table of methods, by the names that the command and model files use."""

from unconfound.data.confounder import Confounder
from unconfound.encoding.views import Encoding
from unconfound.methods import auto, baselines, fair_mvc, scab

METHODS = {
    method.name: method
    for method in (
        auto.METHOD,
        scab.METHOD,
        fair_mvc.METHOD,
        baselines.RUV,
        baselines.ISM,
        baselines.DFC,
        baselines.DEC,
        baselines.IDEC,
        baselines.PICA,
        baselines.SPICE,
        baselines.CONTRASTIVE,
        baselines.KMEANS,
    )
}


def methods_for(encoding: Encoding | None, confounder: Confounder) -> list[str]:
    """The names of those that take this data at their defaults."""
    return [name for name, each in METHODS.items() if not each.objection(each.recipe_type(), encoding, confounder)]
