"""A column of free text, or of the paths of images."""

from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pandas as pd

from unconfound.data.dataset import FOLDER
from unconfound.encoding import cells
from unconfound.encoding.images import read_image
from unconfound.encoding.inputs import PIXELS, Inputs
from unconfound.encoding.pretrained import Encoder
from unconfound.encoding.projection import Projection
from unconfound.errors import notice

_ENCODER_SIZE, _PIXELS_SIZE = 224, 32
_LEADING_VARIANCE = 2.0  # in columns; with less, one column of noise decides, and with more the text always does


@dataclass(frozen=True)
class Media:
    column: str
    encoder: Encoder | None  # None takes the pixels themselves
    image_size: int | None  # None for text
    width: int = 0
    weight: float = 1.0

    @classmethod
    def fit(cls, frame: pd.DataFrame, column: str, kind: str, inputs: Inputs, n_others: int, unit: float) -> "Media":
        """`unit` is the spread of each of the table's other columns."""
        name = inputs.text_encoder if kind == "text" else inputs.image_encoder
        is_pixels = kind == "image" and name == PIXELS
        size = None if kind == "text" else inputs.image_size or (_PIXELS_SIZE if is_pixels else _ENCODER_SIZE)
        notice(f"Column {column!r} is read as {'free text' if size is None else f'images of {size} × {size}'}: {name}.")
        media = cls(column, None if is_pixels else Encoder.named(name, size), size)
        vectors = media.vectors(frame)
        return replace(media, width=vectors.shape[1], weight=unit * _weight(vectors, n_others) if n_others else 1.0)

    @property
    def names(self) -> list[str]:
        return [f"{self.column}.{number + 1}" for number in range(self.width)]

    def vectors(self, frame: pd.DataFrame) -> np.ndarray:
        """As the encoder gives them. An empty cell is a row of NaN."""
        text = cells.as_text(frame[self.column])
        items = text.dropna()
        if items.empty:
            return np.full((len(text), self.width), np.nan, np.float32)
        cells.require_short(items)
        if self.image_size is not None:
            items = items.map(lambda path: str(Path(frame.attrs.get(FOLDER, ""), path)))
        if self.encoder is not None:
            found = self.encoder(items)
        else:
            found = np.stack([read_image(Path(path), self.image_size or _PIXELS_SIZE).ravel() for path in items])
        vectors = np.full((len(text), found.shape[1]), np.nan, np.float32)
        vectors[text.notna().to_numpy()] = found
        return vectors

    def transform(self, frame: pd.DataFrame, where: str) -> np.ndarray:
        return self.vectors(frame) * self.weight

    def invert(self, matrix: np.ndarray) -> pd.DataFrame:
        """There is no way back to words or files, so this gives the encoder's features, or the pixels."""
        return pd.DataFrame(matrix / self.weight, columns=self.names)


def _weight(vectors: np.ndarray, n_others: int) -> float:
    """As much variance as the other columns together, but never spread so thin that any one of them outweighs it."""
    known = vectors[~np.isnan(vectors[:, 0])]
    leading = Projection.principal(known, 1, np.random.default_rng(0))(known).var()
    return float(np.sqrt(max(n_others / known.var(0).sum(), _LEADING_VARIANCE / leading))) if leading > 1e-20 else 1.0
