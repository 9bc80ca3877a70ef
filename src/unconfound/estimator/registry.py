"""The fixed list of methods, by the names that the command and model files use."""

from os import PathLike
from pathlib import Path

from unconfound.data.confounder import Confounder
from unconfound.encoding.views import Encoding
from unconfound.errors import InputError, unknown_name
from unconfound.estimator.base import Clusterer
from unconfound.estimator.saving import restored
from unconfound.io import model_file
from unconfound.io.results import MODEL
from unconfound.methods.auto.estimator import Auto
from unconfound.methods.baselines.contrastive import ContrastiveClustering
from unconfound.methods.baselines.dec import DEC, IDEC
from unconfound.methods.baselines.dfc import DFC
from unconfound.methods.baselines.ism import ISM
from unconfound.methods.baselines.kmeans import PlainKMeans
from unconfound.methods.baselines.pica import PICA
from unconfound.methods.baselines.ruv import RUV
from unconfound.methods.baselines.spice import SPICE
from unconfound.methods.fair_mvc.estimator import FairMVC
from unconfound.methods.scab.estimator import SCAB

_ALL: list[type[Clusterer]] = [
    Auto,
    SCAB,
    FairMVC,
    RUV,
    ISM,
    DFC,
    DEC,
    IDEC,
    PICA,
    SPICE,
    ContrastiveClustering,
    PlainKMeans,
]
METHODS = {method._method: method for method in _ALL}


def methods_for(encoding: Encoding | None, confounder: Confounder) -> list[str]:
    """The names of those that take this data at their defaults."""
    return [
        name for name, method in METHODS.items() if not method()._objection(method._recipe_type(), encoding, confounder)
    ]


def estimator_named(name: str) -> Clusterer:
    """From NAME, or NAME:VARIANT."""
    name, _, variant = name.strip().lower().partition(":")
    method = next((each for key, each in METHODS.items() if name in (key, each.__name__.lower())), None)
    if method is None:
        raise unknown_name("method", name, METHODS)
    if variant and variant not in method._variants:
        raise (
            unknown_name("variant", variant, method._variants)
            if method._variants
            else InputError(f"{name} has no variants.")
        )
    return method().set_params(**{"variant": variant} if variant else {})


def load(path: str | PathLike[str]) -> Clusterer:
    """Open a model file, or the one in a result folder. It holds only numbers and JSON: no code runs."""
    path = Path(path, MODEL) if Path(path).is_dir() else Path(path)
    content = model_file.read(path)
    if isinstance(name := content.get("method"), str) and name not in METHODS:
        raise InputError(
            f"The method of {path}, {name[:60]!r}, is not in this release. Upgrade unconfound, or if the method is "
            "your own, list it in the registry."
        )
    try:
        return restored(METHODS[content["method"]], content)
    except (LookupError, TypeError, ValueError, ArithmeticError, RuntimeError, AttributeError) as error:
        raise model_file.damaged(path, f"its content cannot be read ({str(error)[:300]})") from error
