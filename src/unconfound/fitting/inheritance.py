"""What a fit with `like` takes over from the earlier model: its settings and its columns."""

from collections.abc import Collection, Mapping
from dataclasses import replace
from typing import Any

from unconfound.data.rows import Rows
from unconfound.encoding.inputs import Inputs
from unconfound.findings import notice
from unconfound.model.fitted import Fitted
from unconfound.model.intake import columns_of_a_named_kind, names_in
from unconfound.model.method import Method

# The number of clusters follows the earlier clusters that still have rows. The rest concern only one process.
_NEVER_INHERITED = ("n_clusters", "device", "progress", "checkpoint")
KINDS = ("continuous", "categorical", "text", "images")  # lists of columns, each of which is inherited by itself


def with_single_inputs(settings: Mapping[str, Any]) -> dict[str, Any]:
    """Put the fields of `inputs` in its place, so that each can be given or inherited by itself."""
    others = dict(settings)
    inputs = others.pop("inputs")
    return others | vars(inputs if isinstance(inputs, Inputs) else Inputs())


def inherited_settings(
    earlier: Fitted, method: Method, settings: Mapping[str, Any], given: Collection[str]
) -> dict[str, Any]:
    """Find the earlier settings that replace these, and tell the user. `given` names those that the user has set."""
    of_another_method = () if method.name == earlier.method.name else ("recipe", *earlier.method.own_settings)
    own = with_single_inputs(settings)
    before = with_single_inputs(earlier.settings)
    taken = {
        name: value
        for name, value in before.items()
        if name not in (*given, *_NEVER_INHERITED, *KINDS, *of_another_method) and differ(value, own[name])
    }
    named = columns_of_a_named_kind(settings)
    for kind in KINDS:
        if others := [name for name in names_in(before[kind]) if name not in named]:
            taken[kind] = [*others, *names_in(own[kind])]
    if taken:
        told = (name if name == "recipe" else f"{name}={value!r}" for name, value in taken.items())
        notice(f"Settings from the earlier model: {', '.join(told)}.")
    if of_inputs := {name: taken.pop(name) for name in vars(Inputs()) if name in taken}:
        taken["inputs"] = replace(settings["inputs"] or Inputs(), **of_inputs)
    return taken


def differ(one: Any, other: Any) -> bool:
    """Compare two settings, either of which may be an array."""
    return one is not other and (one == other) is not True


def with_inherited_columns(rows: Rows, earlier: Fitted | None, settings: Mapping[str, Any]) -> Rows:
    """Keep the earlier model's views and features, and any further column whose kind the settings name."""
    if earlier is None:
        return rows
    further = [name for name in columns_of_a_named_kind(settings) if name not in (*earlier.groups, *earlier.kept)]
    return replace(rows, dataset=earlier.encoding.own_columns(rows.dataset, further))
