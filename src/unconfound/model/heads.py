"""The last step of labelling: from an encoder's output to the embedding, and each cluster's cost (minus its logit)."""

from dataclasses import dataclass
from typing import TypeAlias

import numpy as np
from scipy.special import log_softmax

from unconfound.data.matrices import chunks, squared_distances
from unconfound.model.network import Network

Placed: TypeAlias = tuple[np.ndarray, np.ndarray]  # the embedding and the costs, in float64

_LANDMARK_SHARPNESS = 3.0  # a cluster twice as far, in squared distance, is an eighth as likely


@dataclass(frozen=True)
class Centroids:
    centres: np.ndarray
    sharpness: float  # the cost of a unit of squared distance

    def __call__(self, codes: np.ndarray) -> Placed:
        return codes, self.sharpness * squared_distances(codes, self.centres)


@dataclass(frozen=True)
class StudentT:
    """Student's t kernel with one degree of freedom (Xie et al. 2016, equation 1)."""

    centres: np.ndarray

    def __call__(self, codes: np.ndarray) -> Placed:
        logits = -np.log1p(squared_distances(codes, self.centres.astype(np.float64)))
        return codes, -log_softmax(logits, axis=1)


@dataclass(frozen=True)
class Classifier:
    network: Network

    def __call__(self, codes: np.ndarray) -> Placed:
        return codes, -log_softmax(self.network(codes), axis=1)


@dataclass(frozen=True)
class Logits:
    """The encoder gives the embedding, and then the logits."""

    embedding_width: int

    def __call__(self, outputs: np.ndarray) -> Placed:
        embedding, logits = np.split(outputs, [self.embedding_width], axis=1)
        return embedding, -log_softmax(logits, axis=1)


@dataclass(frozen=True)
class Landmarks:
    """A cluster's cost grows with the mean squared distance to its nearest few landmarks."""

    projection: np.ndarray
    places: np.ndarray
    labels: np.ndarray
    n_clusters: int
    n_neighbours: int
    sizes: np.ndarray  # the rows of which each landmark is the mean

    def __call__(self, rows: np.ndarray) -> Placed:
        rows = rows @ self.projection
        distances = np.full((len(rows), self.n_clusters), np.inf)
        for cluster in np.unique(self.labels):
            own = self.places[self.labels == cluster]
            count = min(self.n_neighbours, len(own))
            for run in chunks(len(rows), len(own)):
                nearest = np.partition(squared_distances(rows[run], own), count - 1)[:, :count]
                distances[run, cluster] = nearest.mean(1)
        return rows, _LANDMARK_SHARPNESS * np.log((distances + 1e-9).clip(max=1e100))


Head: TypeAlias = Centroids | StudentT | Classifier | Logits | Landmarks
