"""The arguments that every estimator takes."""

from collections.abc import Collection, Mapping
from dataclasses import KW_ONLY, asdict, dataclass, is_dataclass
from os import PathLike
from typing import Any

import numpy as np
import pandas as pd

from unconfound.encoding.inputs import Inputs
from unconfound.model.method import Method, Progress


@dataclass(eq=False, repr=False)
class Settings:
    """scikit-learn reads the arguments from `__init__`, which a dataclass writes for each method that adds its own.

    Parameters
    ----------
    n_clusters : int, "auto" or a range such as "2-12"
        With "auto" or a range, the number that the data supports best.
    outliers : bool
        Give -1 to rows that fit no cluster, at the fit and in `predict`.
    min_size : int or float
        Guarantee that each cluster of the training rows has this many rows, or under 1 this share of them.
    recipe : "default", "paper", a dict of the fields to change, or the method's recipe object
    max_gap, min_ratio : float
        Guarantee that each group's share of each cluster is within `max_gap` of its overall share, and at least
        `min_ratio` times it. `labels_` is then rebalanced using the confounder.
    intersections : bool
        With several confounders, also bound the combinations of their groups.
    blind : bool
        Aim at the bound by a rule of the features alone, so that `labels_` equals `predict(X)`. It is no guarantee.
    pool_under : int
        In the bound and the audit, count the groups with fewer rows than this as one.
    scale : "auto", "columns" or "none"
        "columns" standardises each column. "auto" leaves arrays as they are, and standardises a DataFrame
        unless its columns seem to share a unit.
    inputs : Inputs
        How text, images, dates, counts and signals are encoded, where the defaults will not do.
    continuous, categorical : lists of names, or of the confounders' positions
        Confounders or feature columns to read as measurements, or as groups, whatever their type.
    device : "auto", "cpu", "cuda" or "cuda:N"
        Where to train a network. All else runs on the CPU.
    random_state : int, RandomState, Generator or None
    progress : callable
        Called with the number of steps done and their total.
    checkpoint : path
        A file in which a network keeps its state every minute. The same fit goes on from it, and removes it when done.

    Attributes
    ----------
    labels_ : each training row's cluster
    levels_ : DataFrame of the training rows' clusters at up to eight nested levels, named by their numbers of clusters
    names_ : each cluster's name, from its traits unless you set it
    level_names_ : DataFrame of the names at every level
    level_summary_ : DataFrame of each level's clarity and mean confidence
    cluster_summary_ : DataFrame of each cluster's name, size and mean confidence
    n_clusters_ : the number of clusters, as given or chosen
    cluster_centers_ : the centroids, in the space of `transform`
    changes_ : after a fit with `like=`, a DataFrame of which clusters grew, split, merged or are new
    balance_ : what the bound cost, or None without one
    groups_ : for each confounder, the names of its groups, or None if it was read as continuous
    inputs_ : what became of each column, or how each view that is no table was read
    scale_ : the scaling that was used
    recipe_ : the recipe that was used
    history_ : the mean of each term of the loss, at about 100 points of the training
    """

    n_clusters: int | str | range = "auto"
    _: KW_ONLY
    recipe: Any = "default"
    max_gap: float | None = None
    min_ratio: float | None = None
    intersections: bool = False
    scale: str = "auto"
    inputs: Inputs | None = None
    continuous: Collection[str | int] | None = None
    categorical: Collection[str | int] | None = None
    device: str = "auto"
    random_state: Any = None
    progress: Progress | None = None
    outliers: bool = False
    min_size: float | None = None
    checkpoint: str | PathLike[str] | None = None
    blind: bool = False
    pool_under: int | None = None


def shared_help() -> str:
    """The sections above, for the end of each estimator's docstring."""
    return (Settings.__doc__ or "").partition("\n\n")[2]


def complete_settings(method: Method, stored: Mapping[str, Any]) -> dict[str, Any]:
    """Those of a model file, with the defaults of any that were added since it was written."""
    settings = vars(Settings()) | dict(stored)
    if settings.keys() != {*vars(Settings()), *method.own_settings}:
        raise ValueError(f"the settings are not those of {method.title}")
    return settings


def plain_settings(method: Method, settings: Mapping[str, Any]) -> dict[str, Any]:
    """As JSON values."""
    plain = {**settings, "checkpoint": None}  # a path that meant something only to one fit
    if is_dataclass(plain["recipe"]):
        plain["recipe"] = method.recipe(settings)
    if isinstance(counts := plain["n_clusters"], range):
        plain["n_clusters"] = f"{counts[0]}-{counts[-1]}"
    return {name: _plain_setting(value) for name, value in sorted(plain.items())}


def described(method: Method, settings: Mapping[str, Any], **more: Any) -> dict[str, Any]:
    """For a record beside a result."""
    return {"method": method.name, **settings, "progress": None, "checkpoint": None, **more}


def _plain_setting(value: Any) -> Any:
    """A callback or a random generator has no form in JSON, and is saved as None."""
    if is_dataclass(value) and not isinstance(value, type):
        return asdict(value)
    if isinstance(value, set | frozenset):
        return sorted(value, key=str)  # their own order differs between processes
    if isinstance(value, range | pd.Index | np.ndarray):
        return list(value)
    if callable(value) or isinstance(value, np.random.RandomState | np.random.Generator):
        return None
    return value if value is None or np.isscalar(value) or isinstance(value, list | tuple | dict) else str(value)
