"""Keeping single rows out of a model: every mean that it stores is of several."""

import numpy as np

from unconfound.data.matrices import squared_distances

FEWEST_IN_A_MEAN = 5  # rows; from a mean of fewer, one could be told too well


def pooled_means(means: np.ndarray, sizes: np.ndarray, families: np.ndarray, *, across: bool) -> np.ndarray:
    """Replace each mean of too few rows, and the nearest of its family, by their joint mean, until none is left.

    Equal means are one pool, so a second call changes nothing. A family that is too small as a whole pools with the
    nearest other one if `across`, and otherwise stays one small pool.
    """
    _, firsts, pools = np.unique(means, axis=0, return_index=True, return_inverse=True)
    totals = np.bincount(pools, sizes)
    centres = means[firsts].astype(np.float64)
    family = families[firsts]
    is_alive = np.ones(len(firsts), bool)
    for pool in np.argsort(totals, kind="stable"):
        while is_alive[pool] and round(totals[pool]) < FEWEST_IN_A_MEAN:
            is_other = is_alive & (np.arange(len(totals)) != pool)
            is_kin = is_other & (family == family[pool])
            others = np.flatnonzero(is_other if across and not is_kin.any() else is_kin)
            if not len(others):
                break
            nearest = others[squared_distances(centres[[pool]], centres[others]).argmin()]
            pair = [pool, nearest]
            centres[pool] = np.average(centres[pair], axis=0, weights=totals[pair] + 1e-12)
            totals[pool] += totals[nearest]
            family[pool] = family[nearest]
            is_alive[nearest] = False
            pools[pools == nearest] = pool
    return centres[pools].astype(means.dtype)
