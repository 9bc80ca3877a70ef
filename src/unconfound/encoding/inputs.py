"""What the user can say about how features are encoded."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from numbers import Integral, Real
from typing import Any, Literal, get_args

from unconfound.data.groups import group_name
from unconfound.data.missing import EVERY_COLUMN
from unconfound.encoding.matrix_kinds import MatrixKind
from unconfound.errors import InputError, unknown_name

DateOrder = Literal["day-first", "month-first"]
PIXELS = "pixels"
LARGEST_IMAGE_SIZE = 1_024
_LARGEST_WEIGHT = 1e6  # beyond it, or below its inverse, single precision loses the lighter columns


@dataclass(frozen=True, kw_only=True)
class Inputs:
    """How features that are not plain numbers are encoded. Whatever is left out is worked out from the data.

    Parameters
    ----------
    text, images : names of columns that hold free text, or paths of images
    text_encoder, image_encoder : a model on the Hugging Face hub, or a folder. For images, also "pixels".
        Unless one is named, texts get an English or a multilingual encoder, by their languages.
    image_size : the side to which images are resized; 224 for an encoder and 32 for pixels unless given
    dates : "day-first" or "month-first", for dates such as 01/02/2024
    matrix : what the features are, and so how they are prepared: "counts" of cells, "bulk" counts, a "microbiome",
        "intensities", "cytometry", "antibodies", "signals", "pixels", plain "numbers" or a mixed "table"
    missing : codes that stand for a gap in every feature, as in [-999]; or by column, as in {"q*": [7, 9], "sex": 9}
    feature_weights : by column or view, as in {"income": 2, "q*": 0.5}. A weight of 2 counts as two copies would.
    """

    text: Sequence[str] = ()
    images: Sequence[str] = ()
    text_encoder: str | None = None
    image_encoder: str = "facebook/dinov2-small"
    image_size: int | None = None
    dates: DateOrder | None = None
    matrix: MatrixKind = "auto"
    missing: Any = field(default=None, hash=False)
    feature_weights: Mapping[str, float] | None = field(default=None, hash=False)

    def __post_init__(self) -> None:
        for name in ("text", "images"):
            value = getattr(self, name)
            columns = (value,) if isinstance(value, str) else tuple(map(str, value))
            object.__setattr__(self, name, columns)
        for name in ("text_encoder", "image_encoder"):
            if (encoder := getattr(self, name)) is not None:
                object.__setattr__(self, name, str(encoder))
        if self.matrix not in get_args(MatrixKind):
            raise unknown_name("kind of matrix", self.matrix, get_args(MatrixKind))
        if self.dates not in (None, *get_args(DateOrder)):
            raise unknown_name("order of dates", self.dates, get_args(DateOrder))
        size = self.image_size
        if size is not None and not (isinstance(size, Integral) and 1 <= size <= LARGEST_IMAGE_SIZE):
            raise InputError(f"The image size must be from 1 to {LARGEST_IMAGE_SIZE:,} pixels, not {size!r}.")
        if self.missing is not None:
            object.__setattr__(self, "missing", _codes_by_column(self.missing))
        if self.feature_weights is not None:
            object.__setattr__(self, "feature_weights", _checked_weights(self.feature_weights))


def _codes_by_column(missing: Any) -> dict[str, list[str]]:
    by_column = missing if isinstance(missing, Mapping) else {EVERY_COLUMN: missing}
    codes = {}
    for name, given in by_column.items():
        own = list(given) if isinstance(given, Iterable) and not isinstance(given, str) else [given]
        if not all(isinstance(code, str | Real) for code in own):
            raise InputError(f"missing takes numbers or words, or a dict of them by column, not {given!r}.")
        codes[str(name)] = sorted(map(group_name, own))
    return codes


def _checked_weights(weights: Any) -> dict[str, float]:
    if not isinstance(weights, Mapping):
        raise InputError(f"feature_weights must be a dict, as in {{'income': 2}}, not {weights!r}.")
    for name, weight in weights.items():
        if not (isinstance(weight, Real) and 1 / _LARGEST_WEIGHT <= float(weight) <= _LARGEST_WEIGHT):
            raise InputError(
                f"The weight of {name!r} must be a number from {1 / _LARGEST_WEIGHT:f} to {_LARGEST_WEIGHT:,.0f}, not "
                f"{weight!r}. To leave a column out, drop it."
            )
    return {str(name): float(weight) for name, weight in weights.items()}
