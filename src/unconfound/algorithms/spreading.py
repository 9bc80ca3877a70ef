"""Spreading a few rows' classes over the others, and choosing the rows to ask about next.

It is Gaussian process regression of the classes' indicators (Rasmussen and Williams 2006, sections 2.2 and 5.4).
"""

from dataclasses import dataclass

import numpy as np
from scipy import linalg
from scipy.special import softmax

from unconfound.algorithms.mixtures import mahalanobis_distances
from unconfound.data.matrices import cluster_means, squared_distances, typical_size

# Weights of the similarities: along the graph, in the embedding, in all the components, linear in those, and of
# sharing a cluster. The first mix suits classes that follow the clusters, and the last those that cut across them.
_MIXES = np.array(
    [
        [0.10, 0.60, 0.20, 0.02, 0.03],
        [0.40, 0.40, 0.05, 0.02, 0.05],
        [0.02, 0.30, 0.60, 0.05, 0.00],
        [0.00, 0.05, 0.45, 0.45, 0.00],
    ],
    np.float32,
)
_HEAD_START = 3.0  # of the first mix, in log likelihood, since a few answers say little about the mix
_ANSWERS_FOR_THE_MIX = 300
_REACH = 2.0  # the distance at which a similarity falls by e, in units of that between two typical rows
_NOISE = 0.04  # of an answer, beside a similarity of about 1
_NOISE_IF_DOUBTED = 1.0
_DOUBTED_LEAD = 0.5  # of another class over the answer, when that answer is left out
_LEAST_DOUBT = 0.3  # of a row, so that one that seems sure is still asked about in time
_SOFTNESS = 0.5  # the weight of the scores beside the bare classes, in a row's shares
_TEMPERATURE = 3.0  # of a discriminant, which is too sure of classes that are not Gaussian
_DAMPING = 0.98  # of a walk on the graph, which so takes some fifty steps
_WALKS = 100  # directions that are kept of the walks, the widest first
_EVENING = 0.4  # the power of its spread that a component keeps


@dataclass(frozen=True)
class Points:
    """Rows in the terms by which they are alike."""

    walks: np.ndarray  # where a walk from each ends, at a length of 1
    embedding: np.ndarray
    components: np.ndarray
    clusters: np.ndarray

    def __getitem__(self, rows: np.ndarray | slice) -> "Points":
        return Points(*(values[rows] for values in vars(self).values()))

    def similarities(self, other: "Points") -> np.ndarray:
        """Kinds of similarity × these rows × the others."""
        return np.array(
            [
                self.walks @ other.walks.T,
                _laplacian(self.embedding, other.embedding),
                _laplacian(self.components, other.components),
                self.components @ other.components.T,
                self.clusters[:, None] == other.clusters,
            ],
            np.float32,
        )


def _laplacian(rows: np.ndarray, others: np.ndarray) -> np.ndarray:
    squares = squared_distances(rows, others) if len(others) else np.empty((len(rows), 0))
    return np.exp(-np.sqrt(squares / 2) / _REACH)


def unit_length(centred: np.ndarray) -> float:
    """The length of a typical row. `Points` takes rows at a length of about 1."""
    return typical_size(centred) * float(np.sqrt(centred.shape[1]))


def walks_from(links: np.ndarray) -> np.ndarray:
    """Patches × directions: where a damped walk from each ends (Zhou et al. 2004)."""
    scales = links.sum(1).clip(min=1e-9) ** -0.5
    steps, directions = np.linalg.eigh(scales[:, None] * links * scales)
    return (directions / (1 - _DAMPING * steps))[:, -_WALKS:].astype(np.float32)


def evening(rows: np.ndarray) -> np.ndarray:
    """The linear map to components of more even spread, so that answers can lean on a quiet one."""
    variances, axes = np.linalg.eigh(np.atleast_2d(np.cov(rows.T, bias=True)))
    return axes * (variances.clip(min=0) + 1e-3 * variances.mean() + 1e-12) ** ((_EVENING - 1) / 2)


@dataclass(frozen=True)
class Spreading:
    """What some rows of known class say about any other."""

    sources: Points
    mix: np.ndarray
    inverse: np.ndarray  # of the sources' similarities, with their noise
    weights: np.ndarray  # sources × classes
    likelier: np.ndarray  # for each source, the class that the others speak for in its place, or -1

    @classmethod
    def of(cls, sources: Points, classes: np.ndarray, n_classes: int) -> "Spreading":
        """A source that the others speak against counts for little, unless it is the only one of its class."""
        targets = np.eye(n_classes)[classes]
        kinds = sources.similarities(sources)
        few = slice(None, None, len(classes) // _ANSWERS_FOR_THE_MIX + 1)
        fits = [_log_likelihood(np.tensordot(mix, kinds[:, few, few], 1), targets[few]) for mix in _MIXES]
        mix = _MIXES[np.argmax(np.array(fits) + _HEAD_START * (np.arange(len(fits)) == 0))]
        similarities = np.tensordot(mix, kinds, 1).astype(np.float64)

        inverse = _inverse(similarities, np.full(len(classes), _NOISE))
        left_out = targets - inverse @ targets / inverse.diagonal()[:, None]
        is_doubted = left_out.max(1) - (left_out * targets).sum(1) > _DOUBTED_LEAD
        is_doubted &= np.bincount(classes, ~is_doubted, n_classes)[classes] > 0
        if is_doubted.any():
            inverse = _inverse(similarities, np.where(is_doubted, _NOISE_IF_DOUBTED, _NOISE))
        return cls(sources, mix, inverse, inverse @ targets, np.where(is_doubted, left_out.argmax(1), -1))

    def scores(self, rows: Points) -> np.ndarray:
        """Rows × classes: about 1 for a row's own class, and 0 for the others."""
        return self._similarity(rows, self.sources) @ self.weights.astype(np.float32)

    def _similarity(self, rows: Points, others: Points) -> np.ndarray:
        return np.tensordot(self.mix, rows.similarities(others), 1)

    def most_telling(self, candidates: Points, sizes: np.ndarray, is_open: np.ndarray, count: int) -> list[int]:
        """Pick open candidates, each to take away most of the variance that is left where the class is in doubt.

        `sizes` are the numbers of rows that the candidates stand for. A region far from every source has much variance
        left, which is how a class is found that no answer has named.
        """
        to_sources = self._similarity(candidates, self.sources)
        covariance = self._similarity(candidates, candidates) - to_sources @ self.inverse @ to_sources.T
        weights = (sizes * (doubt(to_sources @ self.weights) + _LEAST_DOUBT)).astype(np.float32)
        covariance, is_open = covariance.astype(np.float32), is_open.copy()
        picked = []
        for _ in range(min(count, is_open.sum())):
            variances = covariance.diagonal().clip(min=0) + np.float32(_NOISE)
            best = int(np.where(is_open, weights @ covariance**2 / variances, -1).argmax())
            covariance -= np.outer(covariance[best], covariance[best] / variances[best])
            is_open[best] = False
            picked.append(best)
        return picked


def unreached(rows: Points, parts: np.ndarray, n_parts: int, answered: Points, classes: np.ndarray) -> np.ndarray:
    """Tell which parts of the rows are likelier to be classes of their own than to belong to one that was named.

    A part's tie to its nearest answer, along the graph, is set against the chance that a row is of a new class, which
    is about the share of answers whose class was named only once (Good 1953).
    """
    if not len(classes):
        return np.ones(n_parts, bool)
    ties = (cluster_means(rows.walks, parts, n_parts) @ answered.walks.T).max(1)
    return ties < ((np.bincount(classes) == 1).sum() + 1) / (len(classes) + 1)


def shares_of(scores: np.ndarray) -> np.ndarray:
    """Rows × classes. Each row's sum to 1, and its best class has the most."""
    best = np.eye(scores.shape[1], dtype=np.float32)[scores.argmax(1)]
    soft = scores.clip(min=0) ** 2 + 1e-6 * best
    return (1 - _SOFTNESS) * best + _SOFTNESS * soft / soft.sum(1)[:, None]


def reshaped(scores: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """Average the scores with those of a discriminant that is fitted to them.

    That learns from the rows with no answer too, and stretches the directions in which the classes differ.
    """
    distances = mahalanobis_distances(rows.astype(np.float64), shares_of(scores))
    return (scores + softmax(-distances / (2 * _TEMPERATURE), axis=1)) / 2


def doubt(scores: np.ndarray) -> np.ndarray:
    """From 0 to 1: what the best class of each row lacks of a whole lead over the next."""
    second, best = np.sort(np.pad(scores.clip(0, 1), ((0, 0), (2, 0))), axis=1)[:, -2:].T
    return 1 - (best - second)


def _inverse(similarities: np.ndarray, noise: np.ndarray) -> np.ndarray:
    return np.linalg.inv(similarities + np.diag(noise))


def _log_likelihood(similarities: np.ndarray, targets: np.ndarray) -> float:
    """Of the classes' indicators, at the scale that suits them best, and less a constant."""
    targets = targets[:, targets.any(0)]
    if targets.shape[1] < 2:
        return 0.0
    factor = np.linalg.cholesky(similarities.astype(np.float64) + _NOISE * np.eye(len(targets)))
    whitened = linalg.solve_triangular(factor, targets - targets.mean(0), lower=True)
    return float(-len(targets) / 2 * np.log((whitened**2).mean()) - np.log(factor.diagonal()).sum())
