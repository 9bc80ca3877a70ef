"""Find the clusters in data while ignoring something you name.

The names in ``__all__`` are the public interface. Every submodule but ``metrics`` is private.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from unconfound.errors import InputError, TrainingError, UnconfoundWarning

if TYPE_CHECKING:
    from unconfound import metrics
    from unconfound.assessment.entry import audit
    from unconfound.assessment.result import Audit
    from unconfound.comparison.entry import compare
    from unconfound.encoding.inputs import Inputs
    from unconfound.methods.auto.estimator import Auto
    from unconfound.methods.contrastive import ContrastiveClustering
    from unconfound.methods.dec import DEC, IDEC
    from unconfound.methods.dfc import DFC
    from unconfound.methods.fair_mvc.estimator import FairMVC
    from unconfound.methods.fair_mvc.recipe import FairMVCRecipe
    from unconfound.methods.ism import ISM
    from unconfound.methods.kmeans import PlainKMeans
    from unconfound.methods.pica import PICA
    from unconfound.methods.registry import load
    from unconfound.methods.ruv import RUV
    from unconfound.methods.scab.estimator import SCAB
    from unconfound.methods.scab.recipe import SCABRecipe
    from unconfound.methods.spice import SPICE
    from unconfound.scverse import cluster_anndata

__all__ = [
    "DEC",
    "DFC",
    "IDEC",
    "ISM",
    "PICA",
    "RUV",
    "SCAB",
    "SPICE",
    "Audit",
    "Auto",
    "ContrastiveClustering",
    "FairMVC",
    "FairMVCRecipe",
    "InputError",
    "Inputs",
    "PlainKMeans",
    "SCABRecipe",
    "TrainingError",
    "UnconfoundWarning",
    "audit",
    "cluster_anndata",
    "compare",
    "load",
    "metrics",
]

# Imported on first use: torch and scikit-learn take seconds, and `unconfound --help` needs neither.
_HOMES = {
    "Audit": "assessment.result",
    "audit": "assessment.entry",
    "cluster_anndata": "scverse",
    "compare": "comparison.entry",
    "FairMVCRecipe": "methods.fair_mvc.recipe",
    "Inputs": "encoding.inputs",
    "SCABRecipe": "methods.scab.recipe",
}


def __getattr__(name: str) -> Any:
    if name == "metrics":
        return import_module("unconfound.metrics")
    if name in __all__:
        return getattr(import_module(f"unconfound.{_HOMES.get(name, 'methods.registry')}"), name)
    raise AttributeError(f"module 'unconfound' has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
