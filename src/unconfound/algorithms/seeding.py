"""Where k-means starts."""

import numpy as np

_MOST_ONE_BY_ONE = 64  # centres
_ROUNDS_FOR_MANY = 32
_TRIALS_AMONG_MANY = 2  # for each centre, when a round picks several


def spread_out(points: np.ndarray, count: int, rng: np.random.Generator | np.random.RandomState) -> np.ndarray:
    """Greedy k-means++ (Arthur and Vassilvitskii 2007): each centre is the best of a few rows, drawn by their distance.

    Hundreds of centres are picked several in a round, which is ten times faster than one by one.
    """
    centred = points - points.mean(0)
    centred = (centred / (np.abs(centred).max() or 1)).astype(np.float32)
    half_lengths = np.einsum("ij,ij->i", centred, centred) / 2

    def half_distances(rows: np.ndarray) -> np.ndarray:
        distances = half_lengths - centred[rows] @ centred.T
        distances += half_lengths[rows, None]
        return distances

    chosen = [(rng.random(1) * len(points)).astype(int)]
    closest = half_distances(chosen[0])[0].clip(min=0)
    are_few = count <= _MOST_ONE_BY_ONE
    n_trials = 2 + int(np.log(count)) if are_few else _TRIALS_AMONG_MANY
    n_rounds = count - 1 if are_few else _ROUNDS_FOR_MANY
    for slots in np.array_split(np.arange(count - 1), n_rounds) if n_rounds else []:
        totals = closest.cumsum(dtype=np.float64)
        drawn = np.searchsorted(totals, rng.random(len(slots) * n_trials) * totals[-1])
        distances = np.minimum(half_distances(drawn), closest)
        best = distances.sum(1).reshape(-1, n_trials).argmin(1) + n_trials * np.arange(len(slots))
        closest = distances[best].min(0).clip(min=0)
        chosen.append(drawn[best])
    return points[np.concatenate(chosen)]
