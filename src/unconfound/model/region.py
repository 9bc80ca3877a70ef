"""All that a model of format version 1 knows of where its training rows lie. Later ones have a `Coverage`."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from unconfound.data.matrices import (
    Matrix,
    chunks,
    dense,
    side_by_side,
    some_rows,
    squared_distances,
)
from unconfound.errors import NoveltyWarning
from unconfound.findings import warn

_SAMPLE = 2_000
_SHARE_WORTH_A_WARNING = 0.02


@dataclass(frozen=True)
class TrainingRegion:
    """Where the training rows lie: within `radius` of a few k-means centres. No row itself is kept."""

    landmarks: np.ndarray
    radius: float
    has_genes: ClassVar[bool] = False

    @property
    def width(self) -> int:
        return self.landmarks.shape[1]

    def typical_rows(self) -> np.ndarray:
        return self.landmarks.astype(np.float64)

    def judge(self, views: list[Matrix], gap_shares: np.ndarray, names: list[str]) -> dict[str, np.ndarray]:
        """Warn if many rows lie outside. It gives no column."""
        rows = some_rows(views[0].shape[0], _SAMPLE, np.random.default_rng(0))
        distances = _distances(side_by_side([view[rows] for view in views]), self.landmarks)
        share = (distances > self.radius + 1e-6 * np.abs(self.landmarks).max()).mean()
        if share > _SHARE_WORTH_A_WARNING:
            warn(
                f"{share:.0%} of these rows lie far from everything the model was fitted on, so their labels are "
                "guesses. Check their units. If they are from a new group, fit again with that group included.",
                NoveltyWarning,
            )
        return {}


def _distances(rows: Matrix, landmarks: np.ndarray) -> np.ndarray:
    """From each row to its nearest landmark, over the cells that the row has."""
    origin, nearest = landmarks.mean(0), []
    landmarks = landmarks - origin
    for run in chunks(*rows.shape):
        chunk = dense(rows[run]) - origin
        gaps = np.isnan(chunk)
        nearest.append((squared_distances(np.where(gaps, 0, chunk), landmarks) - gaps @ landmarks.T**2).min(1))
    return np.sqrt(np.concatenate(nearest).clip(min=0))
