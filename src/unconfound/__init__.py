"""Find the clusters in data while ignoring something you name.

The names in ``__all__`` are the public interface. Every submodule but ``metrics`` is private.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from unconfound.errors import (
    BalanceWarning,
    DataWarning,
    FitWarning,
    InputError,
    NoveltyWarning,
    OutputWarning,
    TrainingError,
    UnconfoundWarning,
)

if TYPE_CHECKING:
    from unconfound import metrics
    from unconfound.api.audit import audit
    from unconfound.api.audit_result import Audit
    from unconfound.api.compare import compare
    from unconfound.api.contrast import Contrast, contrast
    from unconfound.api.describe import describe
    from unconfound.api.review import Review
    from unconfound.api.scan import scan
    from unconfound.api.scverse import cluster_anndata, map_anndata
    from unconfound.encoding.inputs import Inputs
    from unconfound.estimator.classes import (
        DEC,
        DFC,
        IDEC,
        ISM,
        PICA,
        RUV,
        SCAB,
        SPICE,
        Auto,
        ContrastiveClustering,
        FairMVC,
        PlainKMeans,
        load,
    )
    from unconfound.methods.fair_mvc.recipe import FairMVCRecipe
    from unconfound.methods.scab.recipe import SCABRecipe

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
    "BalanceWarning",
    "Contrast",
    "ContrastiveClustering",
    "DataWarning",
    "FairMVC",
    "FairMVCRecipe",
    "FitWarning",
    "InputError",
    "Inputs",
    "NoveltyWarning",
    "OutputWarning",
    "PlainKMeans",
    "Review",
    "SCABRecipe",
    "TrainingError",
    "UnconfoundWarning",
    "audit",
    "cluster_anndata",
    "compare",
    "contrast",
    "describe",
    "load",
    "map_anndata",
    "metrics",
    "scan",
]

# Imported on first use: torch and scikit-learn take seconds, and `unconfound --help` needs neither.
_HOMES = {
    "Audit": "api.audit_result",
    "audit": "api.audit",
    "cluster_anndata": "api.scverse",
    "map_anndata": "api.scverse",
    "compare": "api.compare",
    "Contrast": "api.contrast",
    "contrast": "api.contrast",
    "describe": "api.describe",
    "scan": "api.scan",
    "FairMVCRecipe": "methods.fair_mvc.recipe",
    "Inputs": "encoding.inputs",
    "Review": "api.review",
    "SCABRecipe": "methods.scab.recipe",
}


def __getattr__(name: str) -> Any:
    if name == "metrics":
        return import_module("unconfound.metrics")
    if name in __all__:
        return getattr(import_module(f"unconfound.{_HOMES.get(name, 'estimator.classes')}"), name)
    raise AttributeError(f"module 'unconfound' has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
