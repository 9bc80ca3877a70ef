"""The default method: several corrections and clusterings, their vote, one tree, and one small model at the end."""

from collections.abc import Mapping
from numbers import Real
from typing import Any

from unconfound.data.confounder import Confounder
from unconfound.encoding.views import Encoding
from unconfound.errors import InputError, listing, unknown_name
from unconfound.findings import notice
from unconfound.methods.auto.recipe import EFFORTS, FORMER_FIELDS, AutoRecipe
from unconfound.model.method import Method
from unconfound.model.recipe import resolved


def _recipe(settings: Mapping[str, Any]) -> AutoRecipe:
    effort = settings["effort"]
    if not isinstance(effort, str) or effort not in EFFORTS:
        raise unknown_name("effort", effort, EFFORTS)
    strength = settings["strength"]
    if not isinstance(strength, Real) or not 0 <= float(strength) <= 1:
        raise InputError(f"strength (--strength) must be from 0 to 1, not {strength!r}.")
    changes = {} if settings["recipe"] == "default" else settings["recipe"]
    if isinstance(changes, AutoRecipe):  # as in a dict, what it leaves at the default follows the effort
        usual = vars(AutoRecipe())
        changes = {name: getattr(changes, name) for name in usual if getattr(changes, name) != usual[name]}
    if not isinstance(changes, dict):
        return resolved(AutoRecipe, changes)
    if former := sorted(FORMER_FIELDS.intersection(changes)):
        notice(f"Auto trains no network of its own, so the recipe's {listing(former)} play no part.")
    return resolved(AutoRecipe, EFFORTS[effort] | {name: changes[name] for name in changes if name not in former})


def _objection(recipe: AutoRecipe, encoding: Encoding | None, confounder: Confounder) -> str | None:
    return "needs at least two rows, not n_samples=1" if len(confounder.codes) < 2 else None


METHOD = Method(
    "auto",
    "Auto",
    "auto.fit:fit",
    AutoRecipe,
    _objection,
    _recipe,
    own_settings=("effort", "strength"),
    chooses_count=True,
    is_deep=False,
    is_guided=True,
    takes_start=True,
    takes_keep=True,
    takes_gaps=True,
)
