"""The fixed list of methods, by the names that the command and model files use."""

from os import PathLike
from pathlib import Path

from unconfound.errors import InputError, unknown_name
from unconfound.io import model_file
from unconfound.io.results import MODEL
from unconfound.methods.base import Clusterer
from unconfound.methods.fair_mvc.estimator import FairMVC
from unconfound.methods.scab.estimator import SCAB

METHODS: dict[str, type[Clusterer]] = {method._method: method for method in (SCAB, FairMVC)}


def default_method(*, is_multi_view: bool, is_sensitive: bool = False) -> str:
    return FairMVC._method if is_multi_view or is_sensitive else SCAB._method


def method_named(name: str) -> type[Clusterer]:
    for key, method in METHODS.items():
        if name.lower() in (key, method.__name__.lower()):
            return method
    raise unknown_name("method", name, METHODS)


def load(path: str | PathLike[str]) -> Clusterer:
    """Open a model file, or the one in a result folder. It holds only numbers and JSON: no code runs."""
    path = Path(path, MODEL) if Path(path).is_dir() else Path(path)
    content = model_file.read(path)
    try:
        if content["method"] not in METHODS:
            raise InputError(f"its method, {content['method']!r}, is not in this release; upgrade unconfound")
        return METHODS[content["method"]]._restored(content)
    except (KeyError, TypeError, ValueError, RuntimeError, AttributeError) as error:
        raise model_file.damaged(path, f"its content cannot be read ({error})") from error
