"""Ways to take a confounder out of some rows, each of which fails on some data.

`memberships` is a matrix of rows × groups, as in `Groupings`.
"""

import numpy as np
from scipy import sparse

from unconfound.algorithms.microclusters import means_of, small_clusters
from unconfound.data.matrices import Matrix, on_sphere, squared_distances, typical_size

_ROWS_FOR_PATCHES = 6_001
_ROWS_FOR_THE_REACH = 500
_MOST_DENSE_GROUPS = 200  # up to which products with their memberships are quicker dense
_NEARBY = 0.1  # the share of the patches over which a row's weight falls…
_SHARPNESS = 4.5  # …by e to this power
_FAINTEST = -40.0  # a logarithm; smaller weights would be subnormal in products, which is very slow
_DIVERSITY = 1.5  # the power of the pressure on each patch to hold every group
_RIDGE = 0.4  # of a group's expected weight in a patch: where it has much less, it is left alone
_FEWEST_FOR_A_GAIN = 12  # rows
_ROWS_FOR_A_GAIN = 300
_PLAIN_GAIN = 2.0  # the ratio between two groups' scales; the other corrections cope with less
_CHANCE_IN_A_GAIN = 4.0  # standard errors
_PRIOR_ROWS_A_COLUMN = 2  # with which a group's covariance is drawn to the pooled one
_NOISE_FLOOR = 0.1  # of the mean variance between neighbours; whitening a quieter direction would only amplify it


def locally_shifted(rows: np.ndarray, memberships: sparse.csr_array, n_patches: int, rounds: int) -> np.ndarray:
    """Cover the rows with soft patches that are pressed to mix the groups, and remove each group's offset in each.

    This is the idea of Harmony (Korsunsky et al. 2019). A patch that lacks a group does not move it.
    """
    rows = rows.astype(np.float32)
    sample = on_sphere(rows)[:: len(rows) // _ROWS_FOR_PATCHES + 1]
    patches = means_of(sample, small_clusters(sample, n_patches))
    order = np.argsort(memberships @ np.arange(memberships.shape[1]), kind="stable")
    rows, memberships = rows[order], memberships[order].astype(np.float32)
    runs = [_as_a_run(*each) for each in _members(memberships)]  # which are short, since the rows are sorted
    design = memberships.toarray() if len(runs) <= _MOST_DENSE_GROUPS else memberships
    pressure = np.ones((len(runs), len(patches)), np.float32)
    corrected = rows
    for _ in range(rounds):
        points = on_sphere(corrected)
        for _ in range(2):
            weights, observed, pressure = _mixed_patches(_nearness(points, patches), design, pressure)
            patches = weights @ points
        sums = np.array([weights[:, own] @ (degrees * rows[own]) for own, degrees in runs])
        corrected = rows.copy()
        for (own, degrees), offset in zip(runs, _offsets(sums, observed), strict=True):
            corrected[own] -= degrees * (weights[:, own].T @ offset)
    return corrected[np.argsort(order)].astype(np.float64)


def gains(rows: np.ndarray, groups: np.ndarray) -> np.ndarray:
    """Each group's scale, as from another gain or unit. It is 1 unless the evidence is plain.

    A group with fewer classes spreads less too, but its rows lie no closer to each other. So its spread and its
    spacing must both be off, and the smaller of the two counts.
    """
    sizes = np.bincount(groups)
    measured = np.flatnonzero(sizes >= _FEWEST_FOR_A_GAIN)
    found = np.ones(len(sizes))
    if len(measured) < 2:
        return found
    count = min(sizes[measured].min(), _ROWS_FOR_A_GAIN)  # the same in every group, since spacing falls with it
    scales = np.array([_spread_and_spacing(rows[groups == group], count) for group in measured])
    if not scales.all():
        return found
    offsets = np.log(scales) - np.median(np.log(scales), axis=0)
    shared = np.median(np.column_stack([offsets, np.zeros(len(offsets))]), axis=1)
    if np.ptp(shared) > np.log(_PLAIN_GAIN) + _CHANCE_IN_A_GAIN / np.sqrt(count * rows.shape[1]):
        found[measured] = np.exp(shared)
    return found


def _spread_and_spacing(rows: np.ndarray, count: int) -> tuple[float, float]:
    """The root mean square about the mean, and the median distance to the nearest other among `count` of the rows."""
    centred = rows - rows.mean(0)
    few = centred[np.argsort(centred[:, -1], kind="stable")[np.linspace(0, len(rows) - 1, count).astype(int)]]
    distances = np.sort(squared_distances(few, few), axis=1)[:, 1]
    return float(np.sqrt((centred**2).mean())), float(np.sqrt(np.median(distances)))


def matched_moments(rows: np.ndarray, memberships: sparse.csr_array) -> np.ndarray:
    """Give each group the same mean and covariance, by the linear map that moves its rows least.

    The target is the harmonic mean of the covariances, so a direction that only some groups vary in is damped.
    """
    members = _members(memberships)
    centred = [rows[own] - np.average(rows[own], 0, degrees[:, 0]) for own, degrees in members]
    scatters = [(degrees * each).T @ each for each, (_, degrees) in zip(centred, members, strict=True)]
    pooled = sum(scatters) / len(rows) + 1e-6 * np.eye(rows.shape[1])
    prior_rows = _PRIOR_ROWS_A_COLUMN * rows.shape[1]
    covariances = (np.array(scatters) + prior_rows * pooled) / (memberships.sum(0) + prior_rows)[:, None, None]
    target = np.linalg.inv(np.linalg.inv(covariances).mean(0))
    matched = np.zeros_like(rows)
    for (own, degrees), each, covariance in zip(members, centred, covariances, strict=True):
        root = _root(covariance)
        inverse = np.linalg.inv(root)
        matched[own] += degrees * (each @ (inverse @ _root(root @ target @ root) @ inverse))
    return matched


def evened_scales(rows: np.ndarray) -> np.ndarray:
    """Shrink the directions of more than average variance, so that one large contrast does not hide the rest."""
    variances, directions = np.linalg.eigh(rows.T @ rows / len(rows))
    evened = rows @ (directions * np.maximum(variances, variances.mean() + 1e-12) ** -0.25 @ directions.T)
    return evened * (typical_size(rows) / typical_size(evened))


def whitened_noise(rows: np.ndarray, neighbours: np.ndarray, grain: np.ndarray) -> np.ndarray:
    """Shrink the directions in which near neighbours differ, which hold noise and not clusters.

    It is discriminant analysis with neighbours standing in for the classes. Neighbours agree on a yes/no column
    whatever it means, so `grain`, the covariance that such columns add, counts as noise too.
    """
    differences = (rows - rows[column] for column in neighbours.T)
    variances, directions = np.linalg.eigh(sum(each.T @ each for each in differences) / (2 * neighbours.size) + grain)
    floored = variances.clip(min=0) + _NOISE_FLOOR * variances.mean() + 1e-12
    whitened = rows @ (directions * floored**-0.5 @ directions.T)
    return whitened * (typical_size(rows) / typical_size(whitened))


def _members(memberships: sparse.csr_array) -> list[tuple[np.ndarray, np.ndarray]]:
    """For each group, its rows and a column of their degrees of membership."""
    by_group = memberships.tocsc()
    rows = np.split(by_group.indices, by_group.indptr[1:-1])
    degrees = np.split(by_group.data[:, None], by_group.indptr[1:-1])
    return list(zip(rows, degrees, strict=True))


def _as_a_run(rows: np.ndarray, degrees: np.ndarray) -> tuple[slice, np.ndarray]:
    """All the rows from a group's first to its last, and a column of their degrees of membership."""
    return slice(rows[0], rows[-1] + 1), np.bincount(rows - rows[0], degrees[:, 0]).astype(degrees.dtype)[:, None]


def _nearness(points: np.ndarray, patches: np.ndarray) -> np.ndarray:
    """Patches × rows."""
    patches = patches / np.linalg.norm(patches, axis=1, keepdims=True).clip(1e-9)
    cosines = np.sort(points[:: len(points) // _ROWS_FOR_THE_REACH + 1] @ patches.T)
    reach = np.median(cosines[:, -1] - cosines[:, int((1 - _NEARBY) * (len(patches) - 1))])
    logits = _SHARPNESS / max(reach, 1e-6) * patches @ points.T
    logits -= logits.max(0)
    np.maximum(logits, np.full(len(points), _FAINTEST, np.float32), out=logits)  # a single number is slower
    return np.exp(logits, out=logits)


def _mixed_patches(
    nearness: np.ndarray, memberships: Matrix, pressure: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Patches × rows of weights, their sums by group, and the new pressure on a group to join patches that lack it."""
    for _ in range(2):
        weights = pressure.T @ memberships.T
        weights *= nearness
        weights /= np.ones(len(weights), np.float32) @ weights
        observed = (weights @ memberships).T
        scarcity = (_expected(observed) + 1) / (observed + 1)
        pressure = pressure * (scarcity**_DIVERSITY / pressure) ** (1 / (1 + _DIVERSITY))
    return weights, observed, pressure


def _offsets(sums: np.ndarray, observed: np.ndarray) -> np.ndarray:
    """Groups × patches × columns: how far each group lies from the others in each patch."""
    means = sums / (observed[..., None] + 1e-9)
    trust = (observed / (observed + 1 + _RIDGE * _expected(observed)))[..., None]
    return trust * (means - (trust * means).sum(0) / (trust.sum(0) + 1e-9))


def _expected(observed: np.ndarray) -> np.ndarray:
    return np.outer(observed.sum(1) / observed.sum(), observed.sum(0))


def _root(matrix: np.ndarray) -> np.ndarray:
    values, vectors = np.linalg.eigh(matrix)
    return vectors * np.sqrt(values.clip(min=1e-18)) @ vectors.T
