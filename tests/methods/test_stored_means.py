"""A model file holds no mean of under five rows."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.support import STORED, planted, quick, stored_rows
from unconfound import ISM, Auto, OutputWarning, PlainKMeans, load
from unconfound.algorithms.microclusters import microclusters
from unconfound.algorithms.pooling import pooled_means
from unconfound.data.dataset import Dataset
from unconfound.data.matrices import squared_distances


def rows_behind(means, rows):
    """1 over each mean's top share of a row. Rows are fewer than columns, so a mean mixes them in only one way."""
    system = np.column_stack([rows, np.ones(len(rows))]).T
    assert np.linalg.matrix_rank(system) == len(rows)
    shares = np.linalg.lstsq(system, np.column_stack([means, np.ones(len(means))]).T, rcond=None)[0]
    return (1 / shares.max(0)).round(1)


def saved(model, folder):
    model.save(folder / "model")
    return load(folder / "model")


def pool_sizes(means, sizes):
    return np.bincount(np.unique(means, axis=0, return_inverse=True)[1], sizes).round()


@pytest.mark.parametrize("method", [Auto, PlainKMeans])
def test_each_stored_mean_is_of_five_rows_or_more(method, tmp_path, monkeypatch):
    # In fewer components than rows, a mean could be mixed in many ways, and its rows could not be counted.
    monkeypatch.setattr("unconfound.fitting.reference.narrowed", lambda coordinates, _: coordinates)
    rng = np.random.default_rng(0)
    kind = np.arange(28) % 2
    X = rng.standard_t(3, (28, 60)) + 4 * kind[:, None]
    known = ["alone", *kind[1:].astype(str)]  # the mean of its class is one row
    model = saved(quick(method, 2).fit(X, known=known) if method is PlainKMeans else fitted_alone(X), tmp_path)
    record = model.__fitted__
    embedding = record.tree.points(model.transform(X))
    coordinates = record.novelty.space(record.encoding.transform(Dataset.of(X), ""))[:, :-1]
    assert rows_behind(0.9 * embedding[:1] + 0.1 * embedding.mean(0), embedding) < 2  # the control
    for means, rows in [
        (record.tree.centres, embedding),
        (record.novelty.scorer.patches.centres[:, :-1], coordinates),
        (record.reference.scorer.patches.centres[:, :-1], coordinates),
        (record.reference.prototypes, coordinates @ record.reference.whitening),
    ]:
        assert rows_behind(means, rows).min() >= 5


def fitted_alone(X):
    with pytest.warns(match="No confounder"):
        return quick(Auto, 2).fit(X)


def test_the_effect_of_a_group_of_one_row_is_not_stored(data):
    batch = np.where(np.arange(len(data.X)) == 0, "alone", data.batch)
    with pytest.warns(match="alone"):
        model = quick(Auto).fit(data.X, confounder=batch)
    effects = dict(zip(model.groups_["confounder"], model.__fitted__.reference.effects, strict=True))
    assert [group for group, effect in effects.items() if not effect.any()] == ["alone"]


def test_the_landmarks_of_ism_are_no_rows(data):
    model = quick(ISM).fit(data.X, confounder=data.batch)
    head = model.__fitted__.solution.predictor.head
    assert head.sizes.min() >= 5
    assert squared_distances(head.places, model.transform(data.X)).min() > 1e-9


@pytest.mark.parametrize("name", ["2-auto", "2-kmeans", "2-ism", "1-ism", "2-scab-cut"])
def test_saving_an_old_model_again_takes_its_rows_out(name, tmp_path):
    def smallest_pools(record):
        means = [(record.tree.centres, record.tree.sizes)]
        if "ism" in name:
            means.append((record.solution.predictor.head.places, record.solution.predictor.head.sizes))
        if name.startswith("2"):
            means.append((record.reference.prototypes, record.reference.sizes))
        return min(pool_sizes(*each).min() for each in means)

    file = STORED / f"{name}.safetensors"
    old = load(file)
    again = saved(old, tmp_path)
    assert smallest_pools(old.__fitted__) < 5 <= smallest_pools(again.__fitted__)
    rows = stored_rows(file)
    np.testing.assert_array_equal(again.labels_, old.labels_)
    assert (again.predict(rows) == old.predict(rows)).mean() > 0.97
    pd.testing.assert_frame_equal(again.levels_, old.levels_)


def test_an_old_model_that_was_saved_again_can_still_be_cut_on_its_rows(tmp_path):
    file = STORED / "2-kmeans.safetensors"
    old = load(file)
    np.testing.assert_array_equal(saved(old, tmp_path).cut(2, stored_rows(file)).labels_, old.cut(2).labels_)


def test_a_tiny_cluster_of_a_classifier_is_pooled_with_another(tmp_path):
    old = load(STORED / "1-contrastive.views.safetensors")
    sizes = np.bincount(old.labels_)
    assert pool_sizes(old.cluster_centers_, sizes).min() < 5
    assert pool_sizes(saved(old, tmp_path).cluster_centers_, sizes).min() >= 5


def test_the_user_is_told_of_a_cluster_too_small_to_hide_its_rows(tmp_path):
    model = quick(PlainKMeans).fit(planted(9, effect=0).X)
    with pytest.warns(OutputWarning, match="means of under 5 rows"):
        model.save(tmp_path / "model")


@given(st.integers(1, 120), st.integers(1, 60), st.integers(0, 99))
def test_microclusters_hold_five_rows_unless_there_are_fewer(n_rows, count, seed):
    rng = np.random.default_rng(seed)
    points = rng.standard_t(1, (n_rows, 3)).round(seed % 3)
    centres, labels = microclusters(points, min(count, n_rows))
    assert np.bincount(labels, minlength=len(centres)).min() >= min(5, n_rows)


@given(st.lists(st.integers(1, 8), min_size=1, max_size=30), st.booleans())
def test_pooling_keeps_the_total_and_is_done_once(sizes, across):
    rng = np.random.default_rng(len(sizes))
    sizes, means, families = np.array(sizes), rng.normal(size=(len(sizes), 2)), rng.integers(2, size=len(sizes))
    pooled = pooled_means(means, sizes, families, across=across)
    np.testing.assert_allclose(sizes @ pooled, sizes @ means, atol=1e-9)
    np.testing.assert_array_equal(pooled_means(pooled, sizes, families, across=across), pooled)
    for members in [families >= 0] if across else [families == each for each in set(families)]:
        assert pool_sizes(pooled[members], sizes[members]).min() >= min(5, sizes[members].sum())
