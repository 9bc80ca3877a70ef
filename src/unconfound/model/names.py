"""The names of clusters. They belong to the nodes of the tree, so a cluster has one name at every level that has it."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from unconfound.errors import InputError
from unconfound.model.counts import is_whole_number

LONGEST_NAME = 200  # characters
_MOST_JOINED = 3


@dataclass(frozen=True)
class Names:
    """For each node, or in a model with no tree for each cluster. An empty one is none."""

    from_traits: list[str]
    given: list[str]  # by the user


def told_apart(names: list[str]) -> list[str]:
    """With the cluster's number where a name is shared or lacking."""
    uses = Counter(names)
    numbered = [f"{name} ({number})" if name else str(number) for number, name in enumerate(names)]
    return [name if name and uses[name] == 1 else other for name, other in zip(names, numbered, strict=True)]


def joined(names: list[str]) -> str:
    """Name a cluster that holds several classes."""
    if len(names) > _MOST_JOINED:
        names = [*names[: _MOST_JOINED - 1], f"{len(names) - _MOST_JOINED + 1} more"]
    return " + ".join(names)


def checked_names(names: Any, n_clusters: int) -> dict[int, str]:
    """By cluster, from a name for each or a dict of some."""
    if hasattr(names, "to_dict"):
        names = names.to_dict()
    if not isinstance(names, Mapping):
        if isinstance(names, str) or not hasattr(names, "__len__") or len(names) != n_clusters:
            raise InputError(f"Give a name for each of the {n_clusters} clusters, or a dict of some by their numbers.")
        names = dict(enumerate(names))
    for cluster, name in names.items():
        if not is_whole_number(cluster, 0, n_clusters - 1):
            raise InputError(f"There is no cluster {cluster!r}. Their numbers run from 0 to {n_clusters - 1}.")
        if not isinstance(name, str) or len(name) > LONGEST_NAME:
            raise InputError(f"The name of cluster {cluster} must be text of at most {LONGEST_NAME} characters.")
    return {int(cluster): str(name).strip() for cluster, name in names.items()}
