from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.cluster import KMeans
from sklearn.datasets import load_digits

from tests.support import customers, never, planted, quick, shares
from unconfound import FairMVC, FairMVCRecipe, InputError, UnconfoundWarning, load, metrics

VARIANTS = ["contrastive", "non-contrastive"]
no_attribute = pytest.mark.filterwarnings("ignore:No confounder was given")


def fair(n_clusters=3, **settings):
    return quick(FairMVC, n_clusters, **settings)


def kmeans_accuracy(X, truth):
    return metrics.accuracy(truth, KMeans(len(set(truth)), n_init=10, random_state=0).fit_predict(X))


def three_views(n_rows=600):
    rng = np.random.default_rng(0)
    truth = np.arange(n_rows) % 3
    return [2 * rng.normal(size=(3, width))[truth] + rng.normal(size=(n_rows, width)) for width in (12, 8, 20)], truth


@no_attribute
@pytest.mark.parametrize("variant", VARIANTS)
def test_a_quiet_view_counts_as_much_as_a_loud_one(variant):
    (first, second, _), truth = three_views()
    loud = np.random.default_rng(1).normal(0, 1000, (600, 10))
    assert metrics.accuracy(truth, fair(variant=variant).fit([first, second, loud]).labels_) > 0.97
    assert kmeans_accuracy(np.hstack([first, second, loud]), truth) < 0.5


def test_the_defaults_ignore_an_attribute_that_dominates_one_view():
    data = planted(600)
    assert metrics.accuracy(data.truth, FairMVC(3, random_state=0).fit_predict(data.X, confounder=data.batch)) > 0.97
    assert kmeans_accuracy(data.X, data.truth) < 0.6


@no_attribute
def test_neighbours_beat_kmeans_on_two_halves_of_digits():
    X, truth = (part[:700] for part in load_digits(return_X_y=True))
    model = FairMVC(10, random_state=0).fit([X[:, :32], X[:, 32:]])
    assert "neighbours" in model.history_[0]
    plain = KMeans(10, n_init=10, random_state=0).fit_predict(X)
    assert metrics.nmi(truth, model.labels_) > metrics.nmi(truth, plain) + 0.04


def test_the_default_pressure_spares_a_clear_cluster_that_is_lopsided():
    X, people = customers(900, hint=0.7)
    capped, uncapped = (
        fair(changes={"skew_limit": limit, "steps": 200}).fit_predict(X, confounder=people.age)
        for limit in (0.05, None)
    )
    assert metrics.accuracy(people.kind, capped) > 0.97 > 0.9 > metrics.accuracy(people.kind, uncapped)


def test_the_default_fairness_weight_narrows_the_gap_of_overlapping_clusters():
    """The pressure is gentle and moves only rows near a boundary, so here the attribute pushes rows across one."""
    rng = np.random.default_rng(0)
    X = 1.5 * np.tile(np.eye(3), 2)[np.arange(900) % 3] + rng.normal(size=(900, 6))
    attribute = rng.normal(size=900)
    X[:, 0] += attribute
    X[:, 1] -= attribute
    groups = attribute > 0

    def gap(confounder, **changes):
        # Additive effects would take the shift out before the term saw it. The quick recipe stops too soon.
        model = FairMVC(3, recipe={"additive_effects": False, **changes}, random_state=0)
        model.fit(X, confounder=confounder)
        assert ("fairness" in model.history_[-1]) == bool(model.recipe_.fairness_weight)
        found, overall = shares(model.predict(X), groups)
        return (found - overall).abs().max(axis=None)

    assert max(gap(groups), gap(attribute)) < 0.6 * gap(groups, fairness_weight=0)


@no_attribute
def test_without_fairness_the_attribute_changes_nothing():
    X, people = customers()
    told, untold = (fair(changes={"fairness_weight": 0}).fit(X, confounder=each) for each in (people.sex, None))
    np.testing.assert_array_equal(told.cluster_centers_, untold.cluster_centers_)


@no_attribute
@pytest.mark.parametrize("variant", VARIANTS)
def test_missing_cells_and_views_in_training_and_prediction(variant, tmp_path):
    views, truth = three_views(900)
    rng = np.random.default_rng(1)
    views = [np.where(rng.random(view.shape) < 0.25, np.nan, view) for view in views]
    for number, view in enumerate(views):
        view[(np.arange(900) // 3 % 3 != number) & (rng.random(900) < 0.5)] = np.nan
    before = [view.copy() for view in views]
    fair(variant=variant, changes={"steps": 150}).fit([view[:600] for view in views]).save(tmp_path / "model")
    model = load(tmp_path / "model")
    assert metrics.accuracy(truth, model.predict(views)) > 0.97
    assert np.isfinite(model.transform(views)).all()
    np.testing.assert_array_equal(model.predict(views)[:600], model.labels_)
    np.testing.assert_equal(views, before)


@no_attribute
def test_a_whole_view_may_be_left_out_at_prediction():
    views, _ = three_views()
    frames = {name: pd.DataFrame(view).add_prefix(name) for name, view in zip("abc", views, strict=True)}
    model = fair().fit(frames)
    table = pd.concat(frames.values(), axis=1)
    np.testing.assert_array_equal(model.predict(table), model.labels_)
    for X in (
        {"c": frames["c"], "a": frames["a"]},
        [views[0], None, views[2]],
        table.drop(columns=frames["b"].columns),
    ):
        with pytest.warns(UnconfoundWarning, match="lacks the view 'b'"):
            assert np.mean(model.predict(X) == model.labels_) > 0.97
    with pytest.raises(InputError, match="fitted on the views 'a', 'b', 'c', but got 'z'"):
        model.predict({"z": views[0]})
    with pytest.raises(InputError, match="'a', 'b', 'c', but got '0', '1'"):
        model.predict(views[:2])


@no_attribute
def test_gaps_inside_a_sparse_view():
    views, truth = three_views()
    views[0][::7, 2], views[1][::5] = np.nan, np.nan
    assert metrics.accuracy(truth, fair().fit([sparse.csr_array(view) for view in views]).labels_) > 0.97


@pytest.mark.parametrize(("variant", "distance_weight"), list(zip(VARIANTS, [10, 20], strict=True)))
def test_the_paper_recipe(variant, distance_weight, tmp_path):
    views, truth = three_views(150)
    views[1][::9] = np.nan
    assert FairMVC.__method__.recipe({"variant": variant, "recipe": "paper"}).distance_weight == distance_weight
    recipe = replace(FairMVCRecipe.paper(variant), epochs=30)
    model = FairMVC(3, variant=variant, recipe=recipe, random_state=0).fit(views, confounder=np.arange(150) % 2)
    assert metrics.accuracy(truth, model.labels_) > 0.95
    assert set(model.history_[0]) == {"step", "distance", "agreement", "regulariser"}
    assert set(model.history_[3]) == {"step", "distance", "agreement", "regulariser", "fairness"}
    model.save(tmp_path / "model")
    np.testing.assert_array_equal(load(tmp_path / "model").predict_proba(views), model.predict_proba(views))


@no_attribute
def test_the_paper_recipe_draws_each_view_to_its_own_nearest_centroid():
    """Two views that disagree are each nearer to their own choice than to their joint one."""
    views = list(np.random.default_rng(0).normal(size=(2, 200, 5)))
    paper = replace(FairMVCRecipe.paper(), epochs=1)
    own, joint = (
        FairMVC(3, recipe=recipe, random_state=0).fit(views).history_[0]["distance"]
        for recipe in (paper, replace(paper, own_centroid="row"))
    )
    assert own < 0.99 * joint


@no_attribute
def test_the_paper_recipe_does_not_guess_a_missing_cell_from_its_row():
    views, _ = three_views(150)
    gappy, at_the_mean = views[0].copy(), views[0].copy()
    gappy[:, 0], at_the_mean[:, 0] = np.nan, views[0][:, 0].mean()

    def change(recipe):
        model = FairMVC(3, recipe=recipe, random_state=0).fit(views)
        return np.abs(model.transform([gappy, *views[1:]]) - model.transform([at_the_mean, *views[1:]])).max()

    paper = replace(FairMVCRecipe.paper(), epochs=1)
    assert change(paper) < 1e-5 < 1e-2 < change(replace(paper, imputation="factors"))


@no_attribute
def test_a_batch_too_large_to_compare_all_pairs_is_refused():
    views = [np.random.default_rng(0).normal(size=(20_001, 2))] * 2
    with pytest.raises(InputError, match="at most 20,000"):
        FairMVC(2, recipe="paper", progress=never).fit(views)


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda a, b: {"a": a, "b": b[:-1]}, "'a' has 240, 'b' has 239"),
        (lambda a, b: {"a": a, "b": b[::-1]}, "index of view 'b'"),
    ],
)
def test_bad_views_are_refused_before_training(data, spoil, message):
    with pytest.raises(InputError, match=message):
        fair(progress=never).fit(spoil(data.frame.iloc[:, :4], data.frame.iloc[:, 4:]), confounder=data.batch)


def test_a_row_with_no_view_gets_no_cluster(data):
    frame = data.frame.drop(7).reindex(data.frame.index)
    labels = fair().fit({"a": frame.iloc[:, :4], "b": frame.iloc[:, 4:]}, confounder=data.batch).labels_
    assert np.flatnonzero(labels == -1).tolist() == [7]


def test_a_mistyped_variant(data):
    with pytest.raises(InputError, match="Did you mean 'non-contrastive'"):
        fair(variant="noncontrastive").fit(data.X, confounder=data.batch)
