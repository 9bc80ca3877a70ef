"""Going on from an earlier model's clusters, where the data does not call for others."""

import numpy as np
from scipy import sparse

from unconfound.algorithms import voting
from unconfound.findings import notice
from unconfound.methods.auto.vote import favouring

_THE_SAME = 0.97  # the agreement from which the fresh clusters are the earlier ones, better drawn
_ROUNDS = 3
_PULL = 0.4  # of a row's neighbours; under a half, it moves only rows that the earlier model was unsure of


def following(fresh: np.ndarray, start: np.ndarray, graph: sparse.csr_array) -> np.ndarray:
    """Bring the rows' `fresh` shares of the vote in line with an earlier model.

    `start` has the earlier probabilities of up to as many clusters, and only zeros for a row of a new kind.
    A fresh fit often finds other clusters that are just as good. So the earlier ones stay, with their edges drawn anew,
    and the fresh ones only fill the places that are left.
    """
    n_clusters = fresh.shape[1]
    n_earlier = start.shape[1]
    earlier = np.where(start.any(1), start.argmax(1), n_earlier)
    labels = fresh.argmax(1)
    matched = voting.best_matches(labels, earlier.clip(max=n_clusters - 1), n_clusters)[labels]
    is_new = matched >= n_earlier
    agreement = float(np.mean(is_new | (matched == earlier)))
    notice(f"A fresh fit would keep {agreement:.0%} of the rows in the earlier model's clusters.")
    if agreement >= _THE_SAME:
        return fresh

    shares = np.pad(start, ((0, 0), (0, n_clusters - n_earlier)))
    if (earlier == n_earlier).any():
        shares[earlier == n_earlier, n_earlier] = 1
        is_new &= matched > n_earlier
    shares[is_new] = np.eye(n_clusters)[matched[is_new]]
    smoothed = shares
    for _ in range(_ROUNDS):
        smoothed = (1 - _PULL) * shares + _PULL * graph @ smoothed / graph.sum(1)[:, None]
    return favouring(shares, smoothed.argmax(1))
