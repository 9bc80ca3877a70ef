"""Two layers that are fitted in closed form. With a linear one after them, they are all of Auto's predictor."""

from dataclasses import dataclass

import numpy as np

_FAINTEST = -30.0  # a logarithm; smaller weights would be subnormal in float32 products, which is very slow
_FARTHEST_ORDINARY = 20.0  # the fall of the logarithm of a row's nearest bump, which is 8 at the usual distance
_WIDENING = 4  # a power


@dataclass(frozen=True)
class GroupEffects:
    """Guesses each row's group from its features, and takes out the effect that it expects.

    A row is `gain × (prototype + shift + noise)`, and the noise has a variance of 1. Besides the stored groups there is
    an unknown one, whose shift is drawn from a Gaussian like theirs.
    """

    gains: np.ndarray
    shifts: np.ndarray  # groups × columns
    prototypes: np.ndarray
    log_shares: np.ndarray  # of all rows: groups, and last the unknown one × prototypes
    squeeze: np.ndarray  # symmetric; it brings an unknown group's shift and noise together to a variance of 1

    def __call__(self, rows: np.ndarray) -> np.ndarray:
        columns = rows.T.astype(np.float64)
        to_prototypes = self.prototypes @ columns
        places = self.shifts[:, None] + self.prototypes
        priors = self.log_shares[:-1] - (places**2).sum(2) / 2
        scores = np.empty((len(self.log_shares), len(rows)))
        for group, (gain, prior) in enumerate(zip(self.gains, priors, strict=True)):
            scores[group] = (to_prototypes + gain * prior[:, None]).max(0) / gain
        gains = self.gains[:, None]
        scores[:-1] += (self.shifts @ columns - _squares(columns) / (2 * gains)) / gains - len(columns) * np.log(gains)

        squeezed, prototypes = self.squeeze @ columns, self.prototypes @ self.squeeze
        of_unknown = prototypes @ squeezed + (self.log_shares[-1] - _squares(prototypes.T) / 2)[:, None]
        scores[-1] = of_unknown.max(0) - _squares(squeezed) / 2 + np.linalg.slogdet(self.squeeze)[1]
        chances, responsibilities = _softmax(scores), _softmax(of_unknown)

        corrected = self.squeeze @ squeezed + (self.prototypes - prototypes @ self.squeeze).T @ responsibilities
        corrected *= chances[-1]
        corrected += columns * (chances[:-1].T @ (1 / self.gains)) - self.shifts.T @ chances[:-1]
        return corrected.T.astype(rows.dtype)


@dataclass(frozen=True)
class Bumps:
    """Gives each row, followed by its shares in Gaussian bumps at some landmarks. The shares sum to 1.

    The bumps widen for a row that is far from all of them, so that one between two clusters shares in both.
    """

    landmarks: np.ndarray
    sharpness: float  # the fall of a bump's logarithm for a unit of squared distance

    def __call__(self, rows: np.ndarray) -> np.ndarray:
        width = rows.shape[1]
        features = np.empty((width + len(self.landmarks), len(rows)), rows.dtype)
        features[:width] = rows.T
        logits = np.matmul((2 * self.sharpness * self.landmarks).astype(rows.dtype), rows.T, out=features[width:])
        logits -= (self.sharpness * _squares(self.landmarks.T)).astype(rows.dtype)[:, None]
        remoteness = (self.sharpness * _squares(rows.T) - logits.max(0)) / _FARTHEST_ORDINARY
        logits /= remoteness.clip(min=1) ** _WIDENING
        _softmax(logits)
        return features.T


def _squares(columns: np.ndarray) -> np.ndarray:
    return np.einsum("ij,ij->j", columns, columns)


def _softmax(logits: np.ndarray) -> np.ndarray:
    """Down each column, in place."""
    logits -= logits.max(0)
    np.exp(np.maximum(logits, _FAINTEST, out=logits), out=logits)
    logits /= logits.sum(0)
    return logits
