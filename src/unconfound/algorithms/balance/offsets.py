"""Reaching a bound without seeing any row's group (after Xian and Zhao 2024).

The bound's dual is one offset to the cost for each group and cluster. Here a row gets the offsets of all groups,
weighted by its estimated chance of being in each. The multipliers are set by counting the true groups, which makes up
for the estimate's bias inside the clusters.
"""

import numpy as np

from unconfound.algorithms.balance.bounds import Attribute, Bound

_STEPS = 250
_FIRST_STEP = 0.05  # in mean costs of a move
_GROWTH = 1.2  # of a multiplier's step while its sign holds, as in Rprop (Riedmiller and Braun 1993)
_SHRINKAGE = 0.6
_LARGEST_MULTIPLIER = 20.0  # with larger ones, the noise of the estimate would decide the clusters
_SAFETY = 1.5  # standard errors by which the aim lies inside the bound, for the sake of new rows
_NARROWEST_AIM = 0.2  # of the bound
_STEP_RANGE = (1e-4, 0.5)
_PRICE_OF_MOVES = 0.02  # a miss of the aim that is as bad as moving every row


def blind_offsets(
    costs: np.ndarray, chances: list[np.ndarray], attributes: list[Attribute], bound: Bound, least_share: float
) -> list[np.ndarray]:
    """For each attribute, groups × clusters. A row's costs are to rise by the sum of its `chances` times these."""
    n_clusters = costs.shape[1]
    weights = attributes[0].weights
    excess = costs - costs.min(1, keepdims=True)
    unit = excess.mean() or 1.0
    first = costs.argmin(1)
    floors = np.maximum(np.bincount(first, weights, n_clusters) / len(costs) / 2, least_share)
    inputs = np.hstack(chances)
    overall = np.concatenate([each.shares for each in attributes])[:, None]
    starts = np.cumsum([0, *(len(each.groups) for each in attributes)])

    def offsets_of(multipliers: np.ndarray) -> np.ndarray:
        """A row's chances sum to 1 in each attribute, so a term for all rows can lie in the first one's."""
        too_many, too_few, too_small = np.split(multipliers, [len(overall), 2 * len(overall)])
        offsets = too_many - too_few
        offsets[: starts[1]] -= (overall * offsets).sum(0) + too_small[0]
        return unit * offsets

    multipliers = np.zeros((2 * len(overall) + 1, n_clusters))
    steps = np.full(multipliers.shape, _FIRST_STEP)
    signs = np.zeros(multipliers.shape)
    best = (np.inf, multipliers)
    for _ in range(_STEPS):
        labels = (excess + inputs @ offsets_of(multipliers)).argmin(1)
        shortfall = floors - np.bincount(labels, weights, n_clusters) / len(costs)
        breaches = np.vstack([*misses_of_aim(labels, n_clusters, attributes, bound), shortfall])
        badness = (
            np.linalg.norm(breaches.clip(min=0)) + (shortfall > 0).any() + _PRICE_OF_MOVES * np.mean(labels != first)
        )
        if badness < best[0]:
            best = (badness, multipliers)
        new_signs = np.where((multipliers > 0) | (breaches > 0), np.sign(breaches), 0)
        factors = np.select([signs * new_signs > 0, signs * new_signs < 0], [_GROWTH, _SHRINKAGE], 1)
        steps = (steps * factors).clip(*_STEP_RANGE)
        signs = new_signs
        multipliers = (multipliers + signs * steps).clip(0, _LARGEST_MULTIPLIER)
    return np.split(offsets_of(best[1]), starts[1:-1])


def misses_of_aim(labels: np.ndarray, n_clusters: int, attributes: list[Attribute], bound: Bound) -> list[np.ndarray]:
    """By how much each group's share lies over the aim, and under it: two tables of all groups × clusters."""
    over = []
    under = []
    for attribute in attributes:
        overall = attribute.shares
        counts, sizes = attribute.counts(labels), attribute.effective_sizes(labels)[:, None]
        counts, sizes = (np.pad(each, ((0, n_clusters - len(each)), (0, 0))) for each in (counts, sizes))
        shares = np.where(sizes > 0, counts / counts.sum(1, keepdims=True).clip(min=1e-300), overall)
        margin = _SAFETY * np.sqrt(overall * (1 - overall) / sizes.clip(min=1))
        low, high = bound.limits(overall)
        aim_high = np.maximum(high - margin, overall + _NARROWEST_AIM * (high - overall))
        aim_low = np.where(low > 0, np.minimum(low + margin, overall - _NARROWEST_AIM * (overall - low)), 0)
        over.append((shares - aim_high).T)
        under.append((aim_low - shares).T)
    return [np.vstack(over), np.vstack(under)]
