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
        points = rows.astype(np.float64)
        to_prototypes = self.prototypes @ points.T
        places = self.shifts[:, None] + self.prototypes
        priors = self.log_shares[:-1] - (places**2).sum(2) / 2
        scores = np.empty((len(self.log_shares), len(rows)))
        for group, (gain, prior) in enumerate(zip(self.gains, priors, strict=True)):
            scores[group] = (to_prototypes + gain * prior[:, None]).max(0) / gain
        gains = self.gains[:, None]
        scores[:-1] += (self.shifts @ points.T - _dots(points, points) / (2 * gains)) / gains
        scores[:-1] -= rows.shape[1] * np.log(gains)

        precision = self.squeeze @ self.squeeze
        corrected, prototypes = points @ precision, self.prototypes @ precision
        of_unknown = prototypes @ points.T + (self.log_shares[-1] - _dots(prototypes, self.prototypes) / 2)[:, None]
        likeliest = of_unknown.max(0)
        scores[-1] = likeliest - _dots(corrected, points) / 2 + np.linalg.slogdet(self.squeeze)[1]
        chances, responsibilities = _softmax(scores - scores.max(0)), _softmax(of_unknown - likeliest)

        corrected *= chances[-1, :, None]
        points *= (1 / self.gains @ chances[:-1])[:, None]
        corrected += points
        weights = np.vstack([chances[-1] * responsibilities, chances[:-1]])
        corrected += np.matmul(weights.T, np.vstack([self.prototypes - prototypes, -self.shifts]), out=points)
        return corrected.astype(rows.dtype)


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
        halves = _dots(self.landmarks, self.landmarks) / 2
        slopes = (2 * self.sharpness * np.column_stack([self.landmarks, -halves])).astype(rows.dtype)
        logits = np.matmul(slopes, np.column_stack([rows, np.ones(len(rows), rows.dtype)]).T, out=features[width:])
        highest = logits.max(0)
        logits -= highest
        remoteness = (self.sharpness * _dots(rows, rows) - highest) / _FARTHEST_ORDINARY
        far = np.flatnonzero(remoteness > 1)
        logits[:, far] /= remoteness[far] ** _WIDENING
        _softmax(logits)
        return features.T


def _dots(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    return np.einsum("ij,ij->i", first, second)


def _softmax(logits: np.ndarray) -> np.ndarray:
    """Down each column, in place. The highest in each is 0."""
    floor = np.full(logits.shape[1], _FAINTEST, logits.dtype)  # a single number is slower
    np.exp(np.maximum(logits, floor, out=logits), out=logits)
    logits *= 1 / logits.sum(0)
    return logits
