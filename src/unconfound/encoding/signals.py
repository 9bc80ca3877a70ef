"""Windows of rows × channels × time, as summaries that do not depend on where in a cycle a window starts."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from unconfound.data.matrices import pieces
from unconfound.data.records import Vector
from unconfound.encoding.numbers import Plain
from unconfound.errors import notice

_BANDS = 6
_QUIETEST = 1e-6  # of a channel's typical variance: the floor under each logarithm


@dataclass(frozen=True)
class Signals:
    floors: Vector  # one for each channel
    scaling: Plain

    @classmethod
    def fit(cls, windows: np.ndarray, where: str) -> "Signals":
        notice(
            f"{where} is read as signals of {windows.shape[1]:,} channels and {windows.shape[2]:,} steps, and "
            "summarised by each channel's mean, spread and band energies (--matrix pixels keeps the values)."
        )
        variances = windows[:: max(1, len(windows) // 1_000)].astype(np.float64).var(2).mean(0)
        floors = _QUIETEST * np.where(variances > 0, variances, 1.0)
        plain = Plain.standardising(summaries(windows, floors))
        # A channel's level is one number against many for its energy, and would be outvoted.
        weights = np.tile(
            [np.sqrt(plain.width / len(floors) - 1), *[1] * (plain.width // len(floors) - 1)], len(floors)
        )
        return cls(
            floors, Plain(plain.width, plain.centres, None if plain.spreads is None else plain.spreads / weights)
        )

    @property
    def width(self) -> int:
        return self.scaling.width

    def transform(self, windows: np.ndarray) -> np.ndarray:
        return self.scaling.transform(summaries(windows, self.floors))

    def invert(self, matrix: np.ndarray) -> pd.DataFrame:
        """There is no way back to a waveform, so this gives the summaries."""
        bands = [f"log_band_{band + 1}" for band in range(self.width // len(self.floors) - 2)]
        names = [
            f"{channel + 1}.{name}" for channel in range(len(self.floors)) for name in ("mean", "log_variance", *bands)
        ]
        return pd.DataFrame(self.scaling.invert(matrix), columns=names)


def summaries(windows: np.ndarray, floors: np.ndarray) -> np.ndarray:
    """For each channel in turn: the mean, the log variance, and the log energy in bands of growing width."""
    n_rows, n_channels, n_steps = windows.shape
    starts = (
        np.unique(np.geomspace(1, n_steps // 2 + 1, _BANDS + 1)[:-1].astype(int)) if n_steps > 1 else np.empty(0, int)
    )
    found = []
    for run in pieces(n_rows, n_channels * n_steps):
        piece = windows[run].astype(np.float64)
        means = piece.mean(2, keepdims=True)
        power = np.abs(np.fft.rfft((piece - means) * np.hamming(n_steps)) / n_steps) ** 2
        bands = [np.add.reduceat(power, starts, axis=2)] if len(starts) else []
        energies = np.concatenate([piece.var(2, keepdims=True), *bands], axis=2)
        found.append(np.concatenate([means, np.log(energies + floors[:, None])], axis=2).reshape(len(piece), -1))
    return np.concatenate(found)
