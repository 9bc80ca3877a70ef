"""What every recipe has: the schedule of its training, and checks on its values."""

import math
from dataclasses import dataclass, fields
from numbers import Integral, Real
from types import UnionType
from typing import Any, ClassVar, Literal, Self, get_args, get_origin

from unconfound.errors import InputError, unknown_name

_MOST_LAYERS = 200


@dataclass(frozen=True, kw_only=True)
class BaseRecipe:
    """A method's sizes, weights and switches."""

    max_rows: int | None = 30_000  # training draws a sample of about this many; every row is labelled

    _SHARES: ClassVar[tuple[str, ...]] = ()  # fields that run from 0 to 1

    def __post_init__(self) -> None:
        for field in fields(self):
            value = getattr(self, field.name)
            if isinstance(value, list):
                object.__setattr__(self, field.name, value := tuple(value))
            if demand := _unmet_demand(field.type, value, field.name in self._SHARES):
                raise InputError(f"The recipe's {field.name} must be {demand}, not {value!r}.")

    @classmethod
    def paper(cls) -> Self:
        """The published settings."""
        raise InputError("This method has no recipe 'paper'. Use 'default'; its page in the docs says how they differ.")

    @classmethod
    def _resolve(cls, recipe: Any) -> Self:
        """From a recipe, its name, or a dict of the fields that differ from the default."""
        if isinstance(recipe, cls):  # a subclass may have fields that a model file could not be opened with
            return cls(**{field.name: getattr(recipe, field.name) for field in fields(cls)})
        if isinstance(recipe, str) and recipe in ("default", "paper"):
            return cls() if recipe == "default" else cls.paper()
        if not isinstance(recipe, dict):
            raise InputError(f"recipe must be 'default', 'paper', a dict or a {cls.__name__}, not {recipe!r}.")
        names = [field.name for field in fields(cls)]
        for name in recipe.keys() - set(names):
            raise unknown_name("field of the recipe called", name, names)
        return cls(**recipe)


@dataclass(frozen=True, kw_only=True)
class Recipe(BaseRecipe):
    """With the schedule of a training."""

    steps: int = 800
    epochs: int | None = None  # replaces `steps` when given
    batch_size: int | None = 256  # None is every row
    optimiser: Literal["adam", "sgd"] = "adam"
    learning_rate: float = 4e-3
    weight_decay: float = 0.0
    ramp_up: float = 0.05  # the share of the steps over which the learning rate rises
    ramp_down: float = 0.25  # and over which it falls to zero
    warm_up: float = 0.5  # the share of the steps in the method's first phase

    _SHARES: ClassVar[tuple[str, ...]] = ("ramp_up", "ramp_down", "warm_up")

    def _rows_in_a_batch(self, n_rows: int) -> int:
        return min(n_rows, self.batch_size or n_rows)

    def _weights(self) -> dict[str, float]:
        """Of the terms of the loss, from the fields called TERM_weight."""
        return {name.removesuffix("_weight"): value for name, value in vars(self).items() if name.endswith("_weight")}


def _unmet_demand(kind: Any, value: Any, is_share: bool) -> str | None:
    if get_origin(kind) is UnionType:  # a type, or None
        return None if value is None else _unmet_demand(get_args(kind)[0], value, is_share)
    if get_origin(kind) is Literal:
        return None if value in get_args(kind) else f"one of {get_args(kind)}"
    if kind is bool:
        return None if isinstance(value, bool) else "True or False"
    if kind is float:
        fits = isinstance(value, Real) and 0 <= float(value) < math.inf and (not is_share or value <= 1)
        return None if fits else "from 0 to 1" if is_share else "a finite number of 0 or more"
    if get_origin(kind) is tuple:
        fits = isinstance(value, tuple) and len(value) <= _MOST_LAYERS and all(map(_is_count, value))
        return None if fits else f"a tuple of positive whole numbers, {_MOST_LAYERS} at most"
    return None if _is_count(value) else "a positive whole number"


def _is_count(value: Any) -> bool:
    return isinstance(value, Integral) and int(value) > 0
