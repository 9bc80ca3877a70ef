"""A fitted model as plain data, and back. docs/model-file.md lists the keys."""

from dataclasses import asdict, is_dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from unconfound.balance.price import Price
from unconfound.confounder import Variable
from unconfound.encoding.inputs import Inputs
from unconfound.encoding.state import from_state, to_state
from unconfound.methods.diagnostics import Territory
from unconfound.selection.count import CountChoice

if TYPE_CHECKING:
    from unconfound.methods.base import Clusterer


def content_of(model: "Clusterer") -> dict[str, Any]:
    return {
        "method": model._method,
        "settings": plain_settings(model),
        "encoding": to_state(model._encoding),
        "confounders": [asdict(variable) for variable in model._variables],
        "territory": asdict(model._territory),
        "labels": model.labels_.astype(np.int16),
        "centres": model.cluster_centers_,
        "balance": None if model.balance_ is None else asdict(model.balance_),
        "recipe": asdict(model.recipe_),
        "history": model.history_,
        "count": model._count and asdict(model._count),
        "state": model._state(),
    }


def restored(method: "type[Clusterer]", content: dict[str, Any]) -> "Clusterer":
    settings = content["settings"]
    if settings["recipe"] == content["recipe"]:  # it was an object, not a name or a few changes
        settings["recipe"] = method._recipe_type(**settings["recipe"])
    model = method(**settings | {"inputs": settings["inputs"] and Inputs(**settings["inputs"])})
    model.labels_, model.cluster_centers_ = content["labels"].astype(np.intp), content["centres"]
    variables = [Variable(**variable) for variable in content["confounders"]]
    model._remember(from_state(content["encoding"]), variables, Territory(**content["territory"]))
    model.recipe_, model.history_ = method._recipe_type(**content["recipe"]), content["history"]
    model.balance_ = content["balance"] and Price(**content["balance"])
    model.n_clusters_ = len(model.cluster_centers_)
    model._count = CountChoice(**content["count"]) if content.get("count") else None
    model._restore(content["state"])
    return model


def plain_settings(model: "Clusterer") -> dict[str, Any]:
    settings = model.get_params(deep=False) | {"checkpoint": None}  # a path that meant something only to one fit
    if isinstance(counts := settings["n_clusters"], range):
        settings["n_clusters"] = f"{counts[0]}-{counts[-1]}"
    return {name: _plain_setting(value) for name, value in settings.items()}


def _plain_setting(value: Any) -> Any:
    """A setting as JSON. A callback or a random generator has no such form, and is saved as None."""
    if is_dataclass(value) and not isinstance(value, type):
        return asdict(value)
    if isinstance(value, set | frozenset | range | pd.Index | np.ndarray):
        return list(value)
    if callable(value) or isinstance(value, np.random.RandomState | np.random.Generator):
        return None
    return value if value is None or np.isscalar(value) or isinstance(value, list | tuple | dict) else str(value)
