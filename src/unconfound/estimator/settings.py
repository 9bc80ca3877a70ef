"""The arguments that every estimator takes."""

from collections.abc import Collection
from dataclasses import KW_ONLY, dataclass
from os import PathLike
from typing import Any

from unconfound.deep.trainer import Progress
from unconfound.encoding.inputs import Inputs


@dataclass(eq=False, repr=False)
class Settings:
    """scikit-learn reads the arguments from `__init__`, which a dataclass writes for each method that adds its own.

    Parameters
    ----------
    n_clusters : int, "auto" or a range such as "2-12"
    recipe : "default", "paper", a dict of the fields to change, or the method's recipe object
    max_gap, min_ratio : float
        Guarantee that each group's share of each cluster is within `max_gap` of its overall share, and at least
        `min_ratio` times it. `labels_` is then rebalanced using the confounder.
    intersections : bool
        With several confounders, also bound the combinations of their groups.
    scale : "auto", "columns" or "none"
        "columns" standardises each column. "auto" leaves arrays as they are, and standardises a DataFrame
        unless its columns seem to share a unit.
    inputs : Inputs
        How text, images, dates, counts and signals are encoded, where the defaults will not do.
    continuous, categorical : lists of names, or of the confounders' positions
        Confounders or feature columns to read as measurements, or as groups, whatever their type.
    device : "auto", "cpu", "cuda" or "cuda:N"
        Where to compute. A model gives the same labels on any.
    random_state : int, RandomState, Generator or None
    progress : callable
        Called with the number of steps done and their total.
    checkpoint : path
        A file in which a long fit keeps its state every minute. The same fit goes on from it, and removes it when done.

    Attributes
    ----------
    labels_ : each training row's cluster
    n_clusters_ : the number of clusters, as given or chosen
    cluster_centers_ : the centroids, in the space of `transform`
    balance_ : what the bound cost, or None without one
    groups_ : for each confounder, the names of its groups, or None if it was read as continuous
    inputs_ : how each column, or each view that is no table, was read
    scale_ : the scaling that was used
    recipe_ : the recipe that was used
    history_ : the mean of each term of the loss, at about 100 points of the training
    """

    n_clusters: int | str | range = 8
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
    checkpoint: str | PathLike[str] | None = None


def shared_help() -> str:
    """The sections above, for the end of each estimator's docstring."""
    return (Settings.__doc__ or "").partition("\n\n")[2]
