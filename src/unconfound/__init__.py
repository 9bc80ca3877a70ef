"""Find the clusters in data while ignoring something you name.

The names in ``__all__`` are the public interface. Every submodule but ``metrics`` is private.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from unconfound.errors import InputError, TrainingError, UnconfoundWarning

if TYPE_CHECKING:
    from unconfound import metrics
    from unconfound.assessment import Audit, audit
    from unconfound.encoding.inputs import Inputs
    from unconfound.methods.fair_mvc.estimator import FairMVC
    from unconfound.methods.fair_mvc.recipe import FairMVCRecipe
    from unconfound.methods.registry import load
    from unconfound.methods.scab.estimator import SCAB
    from unconfound.methods.scab.recipe import SCABRecipe
    from unconfound.scverse import cluster_anndata

__all__ = [
    "SCAB",
    "Audit",
    "FairMVC",
    "FairMVCRecipe",
    "InputError",
    "Inputs",
    "SCABRecipe",
    "TrainingError",
    "UnconfoundWarning",
    "audit",
    "cluster_anndata",
    "load",
    "metrics",
]

# Imported on first use: torch and scikit-learn take seconds, and `unconfound --help` needs neither.
_HOMES = {
    "Audit": "assessment",
    "audit": "assessment",
    "FairMVC": "methods.fair_mvc.estimator",
    "FairMVCRecipe": "methods.fair_mvc.recipe",
    "SCAB": "methods.scab.estimator",
    "SCABRecipe": "methods.scab.recipe",
    "Inputs": "encoding.inputs",
    "cluster_anndata": "scverse",
    "load": "methods.registry",
}


def __getattr__(name: str) -> Any:
    if name == "metrics":
        return import_module("unconfound.metrics")
    if name in _HOMES:
        return getattr(import_module(f"unconfound.{_HOMES[name]}"), name)
    raise AttributeError(f"module 'unconfound' has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
