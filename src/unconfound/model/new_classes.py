"""Rows of a new group that are alike, and together unlike every class of the fit.

One row's departure from its class drowns in its noise. The mean of some dozens that resemble each other does not.
"""

from dataclasses import dataclass

import numpy as np
from scipy.sparse.csgraph import connected_components

from unconfound.algorithms.microclusters import means_of, microclusters
from unconfound.data.matrices import squared_distances
from unconfound.encoding.projection import Projection
from unconfound.model.patches import InputSpace
from unconfound.model.reference import Reference

_FEWEST_ROWS = 60  # of a group
_COMPONENTS = 20  # of the group's own, which show what the training rows' cannot
_ROWS_A_PIECE = 25
_FEWEST_PIECES, _MOST_PIECES = 4, 40
_FLOOR = 0.01  # under each logarithm
# The log odds that a piece is of a new class, by a logistic regression on real sets with one class left out.
_WEIGHTS = {"beside the group": 1.54, "beside its class": 0.74, "angle": 0.57, "doubt": 0.37, "size": 0.97}
_LEAST_ODDS = 4.0
_LEAST_DEPARTURE = 8.0  # squared, in units of noise. A slice from the edge of a known class departs less.
_LEAST_GAIN = 1.2  # of a piece's own mean over the prototypes, in its rows' squared distances
_LEAST_RATIO = 1.6  # to the misfit of the group's typical piece


@dataclass(frozen=True)
class Pieces:
    """A group's rows in small clusters. All is in the centred features of an `InputSpace`, less the group's effect."""

    projection: Projection
    centres: np.ndarray
    sizes: np.ndarray
    means: np.ndarray  # pieces × features
    departures: np.ndarray  # of those, from the nearest prototype
    noise: np.ndarray  # the squared length that sampling adds to either
    is_new: np.ndarray

    @classmethod
    def of(
        cls, rows: np.ndarray, probabilities: np.ndarray, space: InputSpace, reference: Reference
    ) -> "Pieces | None":
        """None if the rows are too few. A piece is judged beside the others, since all share the group's misfit."""
        if len(rows) < _FEWEST_ROWS:
            return None
        projection = Projection.principal(rows, _COMPONENTS, np.random.default_rng(0))
        centres, own = microclusters(
            projection(rows), np.clip(len(rows) // _ROWS_A_PIECE, _FEWEST_PIECES, _MOST_PIECES)
        )
        sizes = np.bincount(own)

        points = rows @ space.axes @ reference.whitening
        whitened, noise = _means_and_noise(points, own)
        # Shallow cells of several classes may fall in one piece. Its mean then suits them little better.
        from_own = squared_distances(points, reference.prototypes).min(1)
        is_a_mix = np.bincount(own, from_own) / sizes < _LEAST_GAIN * noise * sizes
        distances = squared_distances(whitened, reference.prototypes)
        misfit = (distances.min(1) - noise).clip(min=0) / whitened.shape[1]
        prototypes = np.linalg.solve(reference.whitening.T, reference.prototypes.T).T
        means, noise = _means_and_noise(rows, own)
        departures = means - prototypes[squared_distances(means @ space.axes, prototypes).argmin(1)] @ space.axes.T
        floor = _FLOOR * (reference.shares @ (prototypes**2).sum(1)) + 1e-12
        excess = ((departures**2).sum(1) - noise).clip(min=0)

        probabilities = means_of(probabilities, own)
        classes = probabilities.argmax(1)
        logs = np.log(misfit + _FLOOR)
        figures = {
            "beside the group": logs - np.median(logs),
            "beside its class": logs - np.where(classes[:, None] == classes, logs, np.inf).min(1),
            "angle": np.log((excess + floor) / (((means**2).sum(1) - noise).clip(min=0) + floor)),
            "doubt": np.log(1 + _FLOOR - probabilities.max(1)),
            "size": np.log(sizes),
        }
        odds = sum(weight * figures[name] for name, weight in _WEIGHTS.items())
        is_far = misfit > max(_LEAST_DEPARTURE / whitened.shape[1], _LEAST_RATIO * np.median(misfit))
        return cls(projection, centres, sizes, means, departures, noise, is_far & ~is_a_mix & (odds > _LEAST_ODDS))

    def nearest(self, rows: np.ndarray) -> np.ndarray:
        return squared_distances(self.projection(rows), self.centres).argmin(1)


def numbered(groups: list[Pieces]) -> np.ndarray:
    """Give each piece of some groups its new class, from 1, or 0. Those nearer each other than to any class are one."""
    is_new = np.concatenate([each.is_new for each in groups])
    means = np.vstack([each.means[each.is_new] for each in groups])
    noise = np.concatenate([each.noise[each.is_new] for each in groups])
    excess = np.concatenate([(each.departures[each.is_new] ** 2).sum(1) for each in groups]) - noise
    are_alike = squared_distances(means, means) - noise - noise[:, None] < np.minimum.outer(excess, excess)
    numbers = np.zeros(len(is_new), int)
    numbers[is_new] = 1 + connected_components(are_alike, directed=False)[1]
    return numbers


def _means_and_noise(rows: np.ndarray, own: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each piece's mean, and the squared length that sampling alone adds to it."""
    means = means_of(rows, own)
    return means, np.bincount(own, ((rows - means[own]) ** 2).sum(1)) / (np.bincount(own) * (np.bincount(own) - 1))
