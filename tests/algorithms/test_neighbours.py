import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial.distance import cdist

from unconfound.algorithms.neighbours import Peers, nearest_peers
from unconfound.data.confounder import Confounder


def assert_equals_a_naive_search(n_rows, n_groups, n_measurements, seed):
    rng = np.random.default_rng(seed)
    rows = rng.normal(size=(n_rows, 3))
    peers = Peers(rng.integers(n_groups, size=n_rows), rng.normal(0, 2, (n_rows, n_measurements)))
    allowed = peers.strata[:, None] == peers.strata
    allowed &= (np.abs(peers.measurements[:, None] - peers.measurements) <= 1).all(2)
    distances = cdist(rows, rows)
    expected = np.sort(np.where(allowed & ~np.eye(n_rows, dtype=bool), distances, np.inf), axis=1)[:, :3]
    found = nearest_peers(rows, peers, 3)
    assert np.take_along_axis(allowed, found, 1).all()
    np.testing.assert_allclose(np.take_along_axis(distances, found, 1), np.nan_to_num(expected, posinf=0), atol=1e-3)


@given(st.integers(3, 60), st.integers(1, 5), st.integers(0, 2), st.integers(0, 99))
def test_neighbours_equal_a_naive_search(n_rows, n_groups, n_measurements, seed):
    assert_equals_a_naive_search(n_rows, n_groups, n_measurements, seed)


@pytest.mark.parametrize("n_measurements", [0, 1])
def test_a_search_in_several_pieces_does_too(n_measurements):
    assert_equals_a_naive_search(2200, 1, n_measurements, 0)


def test_small_groups_are_pooled():
    peers = Peers.of(Confounder.read(list("aaaabbc"), (7, 1)), smallest_stratum=3)
    assert peers.strata.tolist() == [0, 0, 0, 0, -1, -1, -1]
