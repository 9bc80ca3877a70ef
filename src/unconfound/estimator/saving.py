"""A fitted model as plain data, and back. docs/model-file.md lists the keys."""

import json
from dataclasses import asdict, is_dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from unconfound.algorithms.balance.price import Price
from unconfound.algorithms.cluster_count import MOST_CLUSTERS, CountChoice
from unconfound.data.records import require, sound
from unconfound.data.variables import Variable
from unconfound.encoding.inputs import Inputs
from unconfound.encoding.state import from_state, to_state
from unconfound.estimator.diagnostics import TrainingRegion

if TYPE_CHECKING:
    from unconfound.estimator.base import Clusterer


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
    """Anyone can write a checksum, so every size is held to the arrays that the file really has."""
    settings = content["settings"] | {"checkpoint": None}
    if json.dumps(settings["recipe"]) == json.dumps(content["recipe"]):  # an object, not a name or a few changes
        settings["recipe"] = method._recipe_type(**settings["recipe"])
    model = method(**settings | {"inputs": settings["inputs"] and Inputs(**settings["inputs"])})
    labels, centres = content["labels"], content["centres"]
    require(labels.ndim == 1 and centres.ndim == 2 and 1 <= len(centres) <= MOST_CLUSTERS, "the centres or labels")
    model.labels_, model.cluster_centers_, model.n_clusters_ = labels.astype(np.intp), centres, len(centres)

    territory = sound(TrainingRegion(**content["territory"]))
    require(len(territory.landmarks), "the territory")
    encoding = from_state(content["encoding"], territory.landmarks.shape[1])
    model._remember(encoding, [sound(Variable(**variable)) for variable in content["confounders"]], territory)
    model.recipe_, model.history_ = method._recipe_type(**content["recipe"]), content["history"]
    model.balance_ = None if content["balance"] is None else sound(Price(**content["balance"]))
    model._count = sound(CountChoice(**content["count"])) if content.get("count") else None
    model._restore(content["state"])

    with np.errstate(all="ignore"):
        embedding, costs = model._place([np.zeros((1, view.width)) for view in encoding.views])
    require((embedding.shape[1], costs.shape[1]) == centres.shape[::-1], "the size of the model's output")
    return model


def plain_settings(model: "Clusterer") -> dict[str, Any]:
    settings = model.get_params(deep=False) | {"checkpoint": None}  # a path that meant something only to one fit
    if is_dataclass(settings["recipe"]):
        settings["recipe"] = model._resolved_recipe()
    if isinstance(counts := settings["n_clusters"], range):
        settings["n_clusters"] = f"{counts[0]}-{counts[-1]}"
    return {name: _plain_setting(value) for name, value in settings.items()}


def _plain_setting(value: Any) -> Any:
    """A setting as JSON. A callback or a random generator has no such form, and is saved as None."""
    if is_dataclass(value) and not isinstance(value, type):
        return asdict(value)
    if isinstance(value, set | frozenset):
        return sorted(value, key=str)  # their own order differs between processes
    if isinstance(value, range | pd.Index | np.ndarray):
        return list(value)
    if callable(value) or isinstance(value, np.random.RandomState | np.random.Generator):
        return None
    return value if value is None or np.isscalar(value) or isinstance(value, list | tuple | dict) else str(value)
