"""What every recipe has: the schedule of its training, and checks on its values."""

import sys
from dataclasses import dataclass, fields
from typing import Annotated, Any, Literal, Self, TypeAlias, TypeVar

import msgspec
import numpy as np

from unconfound.errors import InputError, unknown_name

_MOST_LAYERS = 200

Count: TypeAlias = Annotated[int, msgspec.Meta(ge=1)]
Amount: TypeAlias = Annotated[float, msgspec.Meta(ge=0, le=sys.float_info.max)]
Share: TypeAlias = Annotated[float, msgspec.Meta(ge=0, le=1)]
Widths: TypeAlias = Annotated[tuple[Count, ...], msgspec.Meta(max_length=_MOST_LAYERS)]


@dataclass(frozen=True, kw_only=True)
class BaseRecipe:
    """A method's sizes, weights and switches."""

    max_rows: Count | None = 30_000  # training draws a sample of about this many; every row is labelled

    def __post_init__(self) -> None:
        for field in fields(self):
            value = getattr(self, field.name)
            try:
                msgspec.convert(msgspec.to_builtins(value, enc_hook=np.generic.item), field.type)
            except (msgspec.ValidationError, TypeError) as error:
                raise InputError(f"The recipe's {field.name} cannot be {value!r:.60}. {error}.") from error
            if isinstance(value, list):
                object.__setattr__(self, field.name, tuple(value))

    @classmethod
    def paper(cls) -> Self:
        """The published settings."""
        raise InputError("This method has no recipe 'paper'. Use 'default'; its page in the docs says how they differ.")


@dataclass(frozen=True, kw_only=True)
class Recipe(BaseRecipe):
    """With the schedule of a training."""

    steps: Count = 800
    epochs: Count | None = None  # replaces `steps` when given
    batch_size: Count | None = 256  # None is every row
    optimiser: Literal["adam", "sgd"] = "adam"
    learning_rate: Amount = 4e-3
    weight_decay: Amount = 0.0
    ramp_up: Share = 0.05  # the share of the steps over which the learning rate rises
    ramp_down: Share = 0.25  # and over which it falls to zero
    warm_up: Share = 0.5  # the share of the steps in the method's first phase


@dataclass(frozen=True, kw_only=True)
class NetworkRecipe(Recipe):
    """For a method that trains one network, on components or on images."""

    components: Count | None = 64  # None trains on the raw features, as convolutions always do
    hidden: Widths = (256, 256)
    images: Literal["auto", "required", "flatten"] = "auto"  # whether they get convolutions and warps
    image_steps: Count = 800  # replaces `steps` for them
    augmentation: Amount = 1.0  # the strength of the warps of an image, or of the noise on any other row


AnyRecipe = TypeVar("AnyRecipe", bound=BaseRecipe)


def rows_in_a_batch(recipe: Recipe, n_rows: int) -> int:
    return min(n_rows, recipe.batch_size or n_rows)


def resolved(kind: type[AnyRecipe], recipe: Any) -> AnyRecipe:
    """From a recipe, its name, or a dict of the fields that differ from the default."""
    names = [field.name for field in fields(kind)]
    if isinstance(recipe, kind):  # a subclass may have fields that a model file could not be opened with
        return kind(**{name: getattr(recipe, name) for name in names})
    if isinstance(recipe, str) and recipe in ("default", "paper"):
        return kind() if recipe == "default" else kind.paper()
    if not isinstance(recipe, dict):
        raise InputError(f"recipe must be 'default', 'paper', a dict or a {kind.__name__}, not {recipe!r}.")
    for name in recipe.keys() - set(names):
        raise unknown_name("field of the recipe called", name, names)
    return kind(**recipe)
