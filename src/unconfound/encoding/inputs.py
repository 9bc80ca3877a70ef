"""What the user can say about how features are encoded."""

from collections.abc import Sequence
from dataclasses import dataclass
from numbers import Integral
from typing import Literal, get_args

from unconfound.errors import InputError, unknown_name

MatrixKind = Literal["auto", "numbers", "counts", "signals", "pixels"]
DateOrder = Literal["day-first", "month-first"]
PIXELS = "pixels"
LARGEST_IMAGE_SIZE = 1_024


@dataclass(frozen=True, kw_only=True)
class Inputs:
    """How features that are not plain numbers are encoded. Whatever is left out is worked out from the data.

    Parameters
    ----------
    text, images : names of columns that hold free text, or paths of images
    text_encoder, image_encoder : a model on the Hugging Face hub, or a folder. For images, also "pixels".
    image_size : the side to which images are resized; 224 for an encoder and 32 for pixels unless given
    dates : "day-first" or "month-first", for dates such as 01/02/2024
    matrix : what an array holds: "numbers", raw "counts", "signals" or "pixels"
    """

    text: Sequence[str] = ()
    images: Sequence[str] = ()
    text_encoder: str = "sentence-transformers/all-MiniLM-L6-v2"
    image_encoder: str = "facebook/dinov2-small"
    image_size: int | None = None
    dates: DateOrder | None = None
    matrix: MatrixKind = "auto"

    def __post_init__(self) -> None:
        for name in ("text", "images"):
            value = getattr(self, name)
            columns = (value,) if isinstance(value, str) else tuple(map(str, value))
            object.__setattr__(self, name, columns)
        for name in ("text_encoder", "image_encoder"):
            object.__setattr__(self, name, str(getattr(self, name)))
        if self.matrix not in get_args(MatrixKind):
            raise unknown_name("kind of matrix", self.matrix, get_args(MatrixKind))
        if self.dates not in (None, *get_args(DateOrder)):
            raise unknown_name("order of dates", self.dates, get_args(DateOrder))
        size = self.image_size
        if size is not None and not (isinstance(size, Integral) and 1 <= size <= LARGEST_IMAGE_SIZE):
            raise InputError(f"The image size must be from 1 to {LARGEST_IMAGE_SIZE:,} pixels, not {size!r}.")
