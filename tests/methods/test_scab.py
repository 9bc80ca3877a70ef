from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from scipy.special import expit
from sklearn.cluster import KMeans

from tests.support import planted, quick
from unconfound import SCAB, InputError, SCABRecipe, UnconfoundWarning, metrics


def assert_beats_kmeans(model, X, truth, at_least=0.97):
    assert metrics.accuracy(truth, model.labels_) >= at_least
    assert metrics.accuracy(truth, KMeans(model.n_clusters, n_init=10, random_state=0).fit_predict(X)) < 0.7


def test_the_defaults_find_the_structure_and_label_new_rows_blind():
    data = planted(900, effect=100)
    model = SCAB(3, random_state=0).fit(data.X[:600], confounder=data.batch[:600])
    assert_beats_kmeans(model, data.X[:600], data.truth[:600])
    assert metrics.accuracy(data.truth[600:], model.predict(data.X[600:])) >= 0.97


def test_a_continuous_confounder():
    data, age = planted(400, effect=0), np.random.default_rng(1).uniform(20, 80, 400)
    X = data.X + np.outer(age, np.linspace(-1, 1, 8))
    assert_beats_kmeans(quick().fit(X, confounder=age), X, data.truth)


def test_several_confounders_are_all_removed():
    data, age = planted(600), np.random.default_rng(1).uniform(20, 80, 600)
    X = data.X + np.outer(age, np.linspace(-1, 1, 8))
    model = quick(changes={"steps": 150})
    assert_beats_kmeans(model.fit(X, confounder={"batch": data.batch, "age": age}), X, data.truth, 0.95)
    assert metrics.accuracy(data.truth, model.fit(X, confounder=data.batch).labels_) < 0.8


def test_a_confounder_known_for_few_rows():
    data = planted(600)
    with pytest.warns(UnconfoundWarning, match="570 of 600"):
        model = quick().fit(data.X, confounder=np.where(np.arange(600) < 30, data.batch, None))
    assert_beats_kmeans(model, data.X, data.truth)


def test_many_small_groups():
    data = planted(600, n_batches=6, width=16)
    subject = [f"{batch}-{row % 12}" for row, batch in enumerate(data.batch)]
    assert_beats_kmeans(quick(changes={"steps": 150}).fit(data.X, confounder=subject), data.X, data.truth, 0.95)


def test_a_class_that_lives_in_one_batch_survives():
    data = planted(900, effect=1.5)
    kept = (data.truth != 2) | (data.batch == "b0")
    kept &= (data.batch != "b1") | (data.truth == 0)
    X, truth, batch = data.X[kept], data.truth[kept], data.batch[kept]
    assert metrics.accuracy(truth, quick().fit(X, confounder=batch).labels_) > 0.97
    centred = X - pd.DataFrame(X).groupby(batch).transform("mean").to_numpy()
    assert metrics.accuracy(truth, KMeans(3, n_init=10, random_state=0).fit_predict(centred)) < 0.95


def test_training_on_a_sample_labels_every_row():
    data = planted(3000)
    assert_beats_kmeans(quick(changes={"max_rows": 200}).fit(data.X, confounder=data.batch), data.X, data.truth)


def test_views_are_joined(data):
    whole = quick().fit(data.X, confounder=data.batch)
    parts = quick().fit([data.X[:, :3], data.X[:, 3:]], confounder=data.batch)
    np.testing.assert_array_equal(whole.labels_, parts.labels_)
    np.testing.assert_array_equal(whole.labels_, quick().fit(data.X.tolist(), confounder=data.batch).labels_)


def test_without_disentangling_the_clusters_are_the_batches(data):
    model = quick(changes={"disentangling": False}).fit(data.X, confounder=data.batch)
    assert metrics.leakage(model.labels_, data.batch) > 0.9
    assert "pairwise" not in model.history_[-1]
    assert model.centroid_features().shape == (3, 8)


def test_without_clustering_kmeans_runs_on_the_code(data):
    model = quick(changes={"clustering": False}).fit(data.X, confounder=data.batch)
    assert_beats_kmeans(model, data.X, data.truth)
    assert "distance" not in model.history_[-1]
    assert "distance" in quick().fit(data.X, confounder=data.batch).history_[-1]


@pytest.mark.parametrize("container", [np.array, sparse.csr_array])
def test_the_paper_recipe_trains_on_raw_features(container):
    data = planted(effect=0)
    recipe = replace(SCABRecipe.paper(), hidden=(32, 32), epochs=150, learning_rate=3e-3)
    model = SCAB(3, recipe=recipe, random_state=0).fit(container(data.X), confounder=data.batch)
    assert metrics.accuracy(data.truth, model.labels_) > 0.95
    assert set(model.history_[-1]) == {"step", "reconstruction", "prior", "pairwise", "distance", "entropy"}


def test_cross_entropy_rebuilds_values_from_0_to_1():
    data = planted(effect=0.3)
    X, model = expit(data.X), quick(changes={"reconstruction": "cross-entropy", "steps": 200})
    rebuilt = model.fit(X, confounder=data.batch).correct(X, to="b0")
    assert metrics.accuracy(data.truth, model.labels_) > 0.95
    assert 0 <= rebuilt.min() <= rebuilt.max() <= 1
    assert np.mean((rebuilt - X) ** 2) < X.var(0).mean() / 2
    with pytest.raises(InputError, match="from 0 to 1"):
        model.fit(data.X, confounder=data.batch)


@pytest.mark.parametrize("group", ["b0", "b2"])
def test_rows_and_centroids_are_decoded_into_the_chosen_group_in_the_original_units(data, group):
    frame = (data.frame + 1000).add_prefix("r", axis=0)
    model = quick(changes={"steps": 200}).fit(frame, confounder=data.batch)
    expected = frame[data.batch == group].groupby(model.labels_[data.batch == group]).mean()
    corrected = model.correct(frame, to=group)
    assert corrected.index.equals(frame.index)
    for decoded in (model.centroid_features(to=group), corrected.groupby(model.labels_).mean()):
        assert (decoded - expected).abs().max(axis=None) < 1.2
    assert (frame.groupby(model.labels_).mean() - expected).abs().max(axis=None) > 5


def test_decoding_at_a_value_of_a_continuous_confounder():
    data, age = planted(400, effect=0), np.random.default_rng(1).uniform(20, 80, 400)
    slope = np.linspace(-1, 1, 8)
    model = quick(changes={"steps": 200}).fit(data.X + np.outer(age, slope), confounder=age)
    change = model.centroid_features(to=70) - model.centroid_features(to=30)
    np.testing.assert_allclose(change, np.tile(40 * slope, (3, 1)), atol=1.5)


@pytest.mark.parametrize(
    ("to", "message"),
    [
        ("b0", "'batch', 'age'"),
        (None, "'batch', 'age'"),
        ({"batch": "b00", "age": 1}, "Did you mean 'b0'"),
        ({"batch": "b0", "age": "old"}, "give a number"),
    ],
)
def test_a_wrong_target_is_explained(data, to, message):
    model = quick(changes={"steps": 30}).fit(data.X, confounder={"batch": data.batch, "age": np.linspace(0, 1, 240)})
    with pytest.raises(InputError, match=message):
        model.centroid_features(to=to)


def test_confidence_ranks_the_wrong_rows_low():
    data = planted(1500)
    X = data.X + np.random.default_rng(1).normal(0, 3.5, data.X.shape)
    model = quick(changes={"steps": 200}).fit(X, confounder=data.batch)
    wrong = pd.crosstab(model.labels_, data.truth).idxmax(axis=1).to_numpy()[model.labels_] != data.truth
    ranked = wrong[model.predict_proba(X).max(1).argsort()]
    assert ranked[:150].sum() > 5 * ranked[-150:].sum() + 10


@pytest.mark.parametrize(
    ("spreads", "kept"),
    [([1.3] * 6 + [1] * 34, 6), ([5] * 6 + [1] * 34, 40), (np.geomspace(9, 1, 40), 40), ([1] * 40, 40)],
    ids=["weak on a floor", "strong on a floor", "a slope", "whitened"],
)
def test_only_a_flat_floor_of_noise_is_dropped_from_the_components(spreads, kept):
    X = np.random.default_rng(0).normal(size=(10_000, 40))
    X = np.linalg.qr(X - X.mean(0))[0] * spreads
    model = quick(changes={"steps": 2}).fit(X, confounder=np.arange(10_000) % 2)
    assert model.__fitted__.solution.predictor.preprocessor.axes.shape == (40, kept)
