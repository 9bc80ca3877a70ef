"""The metric in which noise is equally loud in every direction."""

import numpy as np

_NOISE_FLOOR = 0.1  # of the residuals' mean variance; a quieter direction counts as this loud
_LEAST_NOISE = 1e-4  # of the mean variance of the rows


def whitening_of(residuals: np.ndarray, floor: float = _NOISE_FLOOR, rows: np.ndarray | None = None) -> np.ndarray:
    """The matrix that brings residuals to a variance near 1. Repeated `rows` leave none, so they set a floor too."""
    variances, directions = np.linalg.eigh(residuals.T @ residuals / len(residuals))
    least = 1e-12 if rows is None else _LEAST_NOISE * rows.var(0).mean() + 1e-12
    return directions / np.sqrt(variances.clip(min=0) + floor * variances.mean() + least)
