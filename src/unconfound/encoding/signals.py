"""Windows of rows × channels × time, as summaries that do not depend on where in a cycle a window starts."""

from dataclasses import dataclass, replace
from typing import ClassVar

import numpy as np
import pandas as pd

from unconfound.data.confounder import Confounder
from unconfound.data.dataset import NamedMatrix
from unconfound.data.matrices import chunks, dense
from unconfound.encoding.numbers import Plain
from unconfound.encoding.scaling import wild_cells, without

_BANDS = 6  # an octave each, in a window of 128 steps
_MOMENTS = ("mean", "log_variance")  # the summaries of a channel that come before its bands
_SAMPLE_SIZE = 1_000  # evenly spaced windows, which give the typical variances
_QUIETEST = 1e-6  # of a channel's typical variance: the floor under each logarithm


@dataclass(frozen=True)
class Signals:
    name: ClassVar[str] = "signals"
    steps: ClassVar[str] = "summarised by each channel's mean, spread and band energies"
    floors: np.ndarray  # one for each channel
    scaling: Plain

    @classmethod
    def fit(cls, data: NamedMatrix, confounder: Confounder, where: str) -> tuple["Signals", np.ndarray]:
        windows = _as_windows(data)
        sample = windows[:: max(1, len(windows) // _SAMPLE_SIZE)]
        variances = sample.astype(np.float64).var(2).mean(0)
        floors = _QUIETEST * np.where(variances > 0, variances, 1.0)
        features = summaries(windows, floors)

        # A channel's mean is one number against many for its energy, and would be outvoted.
        n_energies = features.shape[1] // len(floors) - 1
        weights = np.tile([np.sqrt(n_energies), *[1] * n_energies], len(floors))
        standard = Plain.standardising(without(features, wild_cells(features)))
        scaling = replace(standard, spreads=standard.spreads / weights)
        return cls(floors, scaling), scaling.scaled(features)

    @property
    def width(self) -> int:
        return self.scaling.width

    def transform(self, data: NamedMatrix, where: str) -> np.ndarray:
        return self.scaling.scaled(summaries(_as_windows(data), self.floors))

    def invert(self, matrix: np.ndarray) -> pd.DataFrame:
        """There is no way back to a waveform, so this gives the summaries."""
        n_channels = len(self.floors)
        n_bands = self.width // n_channels - len(_MOMENTS)
        of_a_channel = [*_MOMENTS, *(f"log_band_{band + 1}" for band in range(n_bands))]
        names = [f"{channel + 1}.{name}" for channel in range(n_channels) for name in of_a_channel]
        return pd.DataFrame(self.scaling.invert(matrix), columns=names)


def summaries(windows: np.ndarray, floors: np.ndarray) -> np.ndarray:
    """For each channel in turn: the mean, the log variance, and the log energy in bands of growing width."""
    n_rows, n_channels, n_steps = windows.shape
    band_edges = np.geomspace(1, n_steps // 2 + 1, _BANDS + 1)
    band_starts = np.unique(band_edges[:-1].astype(int))
    summarised = []
    for run in chunks(n_rows, n_channels * n_steps):
        chunk = windows[run].astype(np.float64)
        means = chunk.mean(2, keepdims=True)
        energies = [chunk.var(2, keepdims=True)]
        if n_steps > 1:  # a single step has no spectrum
            tapered = (chunk - means) * np.hamming(n_steps)
            power = np.abs(np.fft.rfft(tapered) / n_steps) ** 2
            energies.append(np.add.reduceat(power, band_starts, axis=2))
        log_energies = np.log(np.concatenate(energies, axis=2) + floors[:, None])
        summarised.append(np.concatenate([means, log_energies], axis=2).reshape(len(chunk), -1))
    return np.concatenate(summarised)


def _as_windows(data: NamedMatrix) -> np.ndarray:
    """A matrix of rows × time is one channel."""
    return data.matrix if data.matrix.ndim == 3 else dense(data.matrix)[:, None]
