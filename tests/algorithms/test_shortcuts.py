"""Quick ways to a result, against the plain ones."""

import numpy as np
import pandas as pd
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from unconfound import metrics
from unconfound.algorithms.kmeans import KMeans
from unconfound.algorithms.neighbours import _smallest
from unconfound.algorithms.seeding import spread_out
from unconfound.data.matrices import column_medians
from unconfound.deep.optimisers import Optimiser
from unconfound.model.recipe import Recipe
from unconfound.model.ties import near_a_tie


@given(st.integers(0, 10**6), st.integers(20, 3_000), st.integers(1, 15))
def test_the_smallest_values_are_those_of_a_sort(seed, width, n_wanted):
    values = np.random.default_rng(seed).normal(size=(5, width))
    np.testing.assert_array_equal(_smallest(values, n_wanted), values.argsort(1)[:, :n_wanted])


@pytest.mark.parametrize("n_rows", [0, 1, 2, 31])
def test_medians_are_those_of_the_known_cells(n_rows):
    values = np.random.default_rng(0).normal(size=(n_rows, 20))
    values[np.random.default_rng(1).random(values.shape) < np.linspace(0, 1, 20)] = np.nan
    np.testing.assert_allclose(column_medians(values), pd.DataFrame(values).median())


@pytest.mark.parametrize("n_centres", [10, 100])
def test_seeding_reaches_nearly_every_island_where_random_rows_do_not(n_centres):
    rng, island = np.random.default_rng(0), np.arange(20 * n_centres) % n_centres
    points = 100 * np.eye(n_centres)[island] + rng.normal(size=(len(island), n_centres)) / 10
    assert len(set(spread_out(points, n_centres, rng).argmax(1))) >= 0.95 * n_centres
    assert len(set(rng.choice(island, n_centres))) < 0.85 * n_centres


@pytest.mark.parametrize("scale", [1e-30, 1.0, 1e30])
def test_kmeans_finds_a_rare_cluster_at_any_scale(scale):
    rng, truth = np.random.default_rng(0), np.repeat(range(6), [200] * 5 + [5])
    rows = scale * (1_000 + 30 * np.eye(6)[truth] + rng.normal(size=(len(truth), 6)))
    assert metrics.accuracy(truth, KMeans(6, n_init=3, random_state=0).fit_predict(rows)) == 1


@given(st.integers(0, 10**6))
def test_every_choice_that_float32_turns_is_near_a_tie(seed):
    costs = 50 + np.random.default_rng(seed).normal(size=(200, 4)) * np.logspace(-7, 1, 200)[:, None]
    rounded = costs.astype(np.float32)
    is_near = near_a_tie(rounded)
    assert is_near[rounded.argmin(1) != costs.argmin(1)].all()
    assert not is_near[-20:].all()


@pytest.mark.parametrize("name", ["adam", "sgd"])
def test_the_optimiser_takes_the_steps_of_torchs(name):
    ours, theirs = (torch.nn.Parameter(torch.linspace(-1, 2, 6)) for _ in range(2))
    optimiser = Optimiser([ours], Recipe(optimiser=name, weight_decay=0.1), torch.device("cpu"))
    optimiser.set_learning_rate(0.01)
    usual = {"params": [theirs], "lr": 0.01, "weight_decay": 0.1}
    reference = torch.optim.AdamW(**usual) if name == "adam" else torch.optim.SGD(momentum=0.9, **usual)
    for _ in range(5):
        optimiser.clear_gradients()
        reference.zero_grad()
        (ours**4 + theirs**4).sum().backward()
        optimiser.step()
        reference.step()
    torch.testing.assert_close(ours, theirs)
