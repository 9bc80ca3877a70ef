"""Ways to take a confounder out of some rows, each of which fails on some data.

`memberships` is a matrix of rows × groups, as in `Groupings`.
"""

import numpy as np
from scipy import sparse

from unconfound.algorithms.microclusters import means_of, small_clusters
from unconfound.data.matrices import on_sphere, squared_distances, typical_size

_ROWS_FOR_PATCHES = 6_001
_ROWS_FOR_THE_REACH = 500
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
    memberships = memberships.astype(np.float32)
    sample = on_sphere(rows)[:: len(rows) // _ROWS_FOR_PATCHES + 1]
    patches = means_of(sample, small_clusters(sample, n_patches))
    pressure = np.ones((memberships.shape[1], len(patches)), np.float32)
    members = _members(memberships)
    corrected = rows
    for _ in range(rounds):
        points = on_sphere(corrected)
        for _ in range(2):
            weights, pressure = _mixed_patches(_nearness(points, patches), memberships, pressure)
            patches = weights.T @ points
        offsets = _offsets(rows, weights, memberships, members)
        corrected = rows.copy()
        for (own, degrees), offset in zip(members, offsets, strict=True):
            corrected[own] -= degrees * (weights[own] @ offset)
    return corrected.astype(np.float64)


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


def _nearness(points: np.ndarray, patches: np.ndarray) -> np.ndarray:
    cosines = points @ (patches / np.linalg.norm(patches, axis=1, keepdims=True).clip(1e-9)).T
    cosines -= cosines.max(1, keepdims=True)
    rank = int((1 - _NEARBY) * (len(patches) - 1))
    reach = -np.median(np.partition(cosines[:: len(points) // _ROWS_FOR_THE_REACH + 1], rank, axis=1)[:, rank])
    cosines *= _SHARPNESS / max(reach, 1e-6)
    return np.exp(cosines.clip(min=_FAINTEST), out=cosines)


def _mixed_patches(
    nearness: np.ndarray, memberships: sparse.csr_array, pressure: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Each row's weight in each patch, and the new pressure on each group to join the patches that lack it."""
    for _ in range(2):
        weights = nearness * (memberships @ pressure)
        weights /= weights.sum(1, keepdims=True)
        observed = memberships.T @ weights
        scarcity = (_expected(observed) + 1) / (observed + 1)
        pressure = pressure * (scarcity**_DIVERSITY / pressure) ** (1 / (1 + _DIVERSITY))
    return weights, pressure


def _offsets(
    rows: np.ndarray, weights: np.ndarray, memberships: sparse.csr_array, members: list[tuple[np.ndarray, np.ndarray]]
) -> np.ndarray:
    """Groups × patches × columns: how far each group lies from the others in each patch."""
    observed = memberships.T @ weights
    sums = np.array([weights[own].T @ (degrees * rows[own]) for own, degrees in members])
    means = sums / (observed[..., None] + 1e-9)
    trust = (observed / (observed + 1 + _RIDGE * _expected(observed)))[..., None]
    return trust * (means - (trust * means).sum(0) / (trust.sum(0) + 1e-9))


def _expected(observed: np.ndarray) -> np.ndarray:
    return np.outer(observed.sum(1) / observed.sum(), observed.sum(0))


def _root(matrix: np.ndarray) -> np.ndarray:
    values, vectors = np.linalg.eigh(matrix)
    return vectors * np.sqrt(values.clip(min=1e-18)) @ vectors.T
