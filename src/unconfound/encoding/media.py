"""A column of free text, or of the paths of images."""

from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pandas as pd

from unconfound.data.dataset import FOLDER
from unconfound.data.long_cells import require_short
from unconfound.data.vectors import numbered_names
from unconfound.encoding import cells
from unconfound.encoding.images import read_image
from unconfound.encoding.inputs import PIXELS, Inputs
from unconfound.encoding.languages import encoder_for, warn_of_other_languages
from unconfound.encoding.pretrained import Encoder
from unconfound.encoding.projection import Projection
from unconfound.findings import notice

_ENCODER_SIZE = 224  # the side that most image encoders were trained at
_PIXELS_SIZE = 32  # raw pixels are features, so their number must stay small
_NO_VARIANCE = 1e-20  # what rounding leaves when all the vectors are equal
_LEADING_VARIANCE = 2.0  # in columns; with less, one column of noise decides, and with more the text always does


@dataclass(frozen=True)
class Media:
    column: str
    encoder: Encoder | None  # None takes the pixels themselves
    image_size: int | None  # None for text
    width: int = 0
    weight: float = 1.0

    @classmethod
    def fit(
        cls, text: pd.Series, folder: str, kind: str, inputs: Inputs, *, n_others: int, unit: float
    ) -> tuple["Media", np.ndarray]:
        """The block, and the column under it.

        `text` is the column as `cells.as_text` gives it, and paths in it count from `folder`. The table has
        `n_others` other columns, each with a spread of about `unit`.
        """
        column = str(text.name)
        if kind == "text":
            name = encoder_for(text, inputs.text_encoder)
            notice(f"Column {column!r} is read as free text: {name}.")
            size = None
            encoder: Encoder | None = Encoder.named(name, None)
        else:
            is_pixels = inputs.image_encoder == PIXELS
            size = inputs.image_size or (_PIXELS_SIZE if is_pixels else _ENCODER_SIZE)
            notice(f"Column {column!r} is read as images of {size} × {size}: {inputs.image_encoder}.")
            encoder = None if is_pixels else Encoder.named(inputs.image_encoder, size)
        media = cls(column, encoder, size)
        vectors = media.vectors(text, folder)
        weight = unit * _weight(vectors, n_others) if n_others else 1.0
        return replace(media, width=vectors.shape[1], weight=weight), vectors * weight

    @property
    def names(self) -> list[str]:
        return numbered_names(self.width, self.column)

    def vectors(self, text: pd.Series, folder: str) -> np.ndarray:
        """The vectors as the encoder gives them. An empty cell is a row of NaN."""
        items = text.dropna()
        if items.empty:
            return np.full((len(text), self.width), np.nan, np.float32)
        require_short(items)
        if self.encoder is not None and self.image_size is None:
            warn_of_other_languages(items, self.encoder.name, self.encoder.revision)
        if self.image_size is not None:
            items = items.map(lambda path: str(Path(folder, path)))
        if self.encoder is not None:
            embedded = self.encoder(items)
        else:
            size = self.image_size or _PIXELS_SIZE
            embedded = np.stack([read_image(Path(path), size).ravel() for path in items])
        vectors = np.full((len(text), embedded.shape[1]), np.nan, np.float32)
        vectors[text.notna().to_numpy()] = embedded
        return vectors

    def transform(self, frame: pd.DataFrame, where: str) -> np.ndarray:
        text = cells.as_text(frame[self.column])
        return self.vectors(text, frame.attrs.get(FOLDER, "")) * self.weight

    def invert(self, matrix: np.ndarray) -> pd.DataFrame:
        """There is no way back to words or files, so this gives the encoder's features, or the pixels."""
        return pd.DataFrame(matrix / self.weight, columns=self.names)


def _weight(vectors: np.ndarray, n_others: int) -> float:
    """As much variance as the other columns together, but never spread so thin that any one of them outweighs it."""
    known = vectors[~np.isnan(vectors[:, 0])]
    first_component = Projection.principal(known, 1, np.random.default_rng(0))
    leading_variance = first_component(known).var()
    if leading_variance > _NO_VARIANCE:
        to_match_all = n_others / known.var(0).sum()
        to_outweigh_each = _LEADING_VARIANCE / leading_variance
        return float(np.sqrt(max(to_match_all, to_outweigh_each)))
    return 1.0
