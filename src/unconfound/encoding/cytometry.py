"""Markers of flow, mass and imaging cytometry, under the inverse hyperbolic sine."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from unconfound.data.confounder import Confounder
from unconfound.data.dataset import NamedMatrix
from unconfound.data.matrices import dense, some_rows
from unconfound.encoding.gaps import Filler

_SAMPLE_SIZE = 20_000  # events, which settle the cofactors
_BRIGHT = 99.5  # the percentile of a channel that stands for its positive cells
# The field's usual cofactors.
_FLOW, _MASS, _IMAGING = 150.0, 5.0, 1.0
_DIMMEST_FLOW = 1_000  # of the brightest channel
_DIMMEST_MASS = 100
_DIMMEST_RAW = 12  # no arcsinh or logarithm of a signal is larger
_FEWEST_ZEROS_OF_MASS = 0.05  # ions are counted, so that many values are 0 or just under it
_LARGEST_JITTER = 1.0  # by which exports of mass cytometry spread the zeros downwards
_LEAST_CONTRAST = 3  # a bright cell over a dim one, in some channel of an image that is not yet transformed
_NOISE_WIDTHS = 2  # of a channel's median negative value, within which it stays linear, as under the logicle


@dataclass(frozen=True)
class Cytometry:
    """No marker is standardised, which would raise the noise of one that few cells have."""

    name: ClassVar[str] = "cytometry"
    cofactors: np.ndarray  # of each marker; 0 where the values came transformed

    @classmethod
    def fit(cls, data: NamedMatrix, confounder: Confounder, where: str) -> tuple["Cytometry", np.ndarray]:
        rows = some_rows(data.matrix.shape[0], _SAMPLE_SIZE, np.random.default_rng(0))
        events = dense(data.matrix[rows]).astype(np.float64)
        cytometry = cls(_cofactors(dense(Filler.by_means(events)(events))))
        return cytometry, cytometry.transform(data, where)

    @property
    def width(self) -> int:
        return len(self.cofactors)

    @property
    def steps(self) -> str:
        low, high = self.cofactors.min(), self.cofactors.max()
        if not high:
            return "already transformed, and kept as it is"
        return f"arcsinh with a cofactor of {low:,.0f}" + (f" to {high:,.0f}" if high > low else "")

    def transform(self, data: NamedMatrix, where: str) -> np.ndarray:
        values = dense(data.matrix).astype(np.float64)
        return np.arcsinh(values / self.cofactors) if self.cofactors.all() else values

    def invert(self, matrix: np.ndarray) -> np.ndarray:
        return np.sinh(matrix) * self.cofactors if self.cofactors.all() else matrix


def _cofactors(events: np.ndarray) -> np.ndarray:
    """By the instrument, as the values show it. Fluorescence has a wider one where its negative cells spread."""
    dim, bright = np.percentile(events, [50, _BRIGHT], axis=0)
    is_counted = (events <= 0).mean() > _FEWEST_ZEROS_OF_MASS and np.percentile(events, 1) >= -_LARGEST_JITTER
    if bright.max() < _DIMMEST_RAW or not (bright > _LEAST_CONTRAST * dim).any():
        return np.zeros(len(dim))
    if bright.max() < _DIMMEST_MASS:
        return np.full(len(dim), _IMAGING)
    if is_counted or bright.max() < _DIMMEST_FLOW:
        return np.full(len(dim), _MASS)
    noise = [np.median(-channel[channel < 0]) if (channel < 0).any() else 0.0 for channel in events.T]
    return np.maximum(_FLOW, _NOISE_WIDTHS * np.array(noise)).round()
