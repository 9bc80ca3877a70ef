"""What sets each of the simpler and the published methods apart."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import torch
from sklearn.cluster import KMeans

from tests.support import never, planted, quick
from unconfound import (
    DEC,
    DFC,
    IDEC,
    ISM,
    PICA,
    RUV,
    SCAB,
    SPICE,
    ContrastiveClustering,
    InputError,
    PlainKMeans,
    UnconfoundWarning,
    load,
    metrics,
)
from unconfound.methods.baselines import dfc
from unconfound.methods.baselines.ism import scatter
from unconfound.methods.baselines.recipes import DECRecipe, DFCRecipe
from unconfound.model.network import Convolution


def strokes(n_rows=240):
    """Upright or level bars at random places, which k-means on the pixels cannot sort."""
    rng, images = np.random.default_rng(0), np.zeros((n_rows, 16, 16))
    for number, (at, start) in enumerate(zip(rng.integers(5, 10, n_rows), rng.integers(2, 5, n_rows), strict=True)):
        (images[number].T if number % 2 else images[number])[at : at + 2, start : start + 9] = 1
    return images, np.arange(n_rows) % 2


def test_raw_ruv_is_kmeans_on_the_residuals(data):
    residuals = data.X - pd.DataFrame(data.X).groupby(data.batch).transform("mean").to_numpy()
    model = RUV(5, random_state=3).fit(data.X, confounder=data.batch)
    assert metrics.ari(KMeans(5, n_init=10, random_state=3).fit_predict(residuals), model.labels_) == 1
    assert (
        metrics.ari(
            KMeans(5, n_init=10, random_state=3).fit_predict(data.X), PlainKMeans(5, random_state=3).fit(data.X).labels_
        )
        == 1
    )


def test_ruv_subtracts_a_known_group_and_projects_out_any_other(data):
    model = quick(RUV).fit(data.X, confounder=data.batch)
    assert metrics.accuracy(data.truth, model.labels_) > 0.99
    np.testing.assert_array_equal(model.predict(data.X[::-1], confounder=data.batch[::-1])[::-1], model.labels_)
    between = data.X[data.batch == "b0"].mean(0) - data.X[data.batch == "b1"].mean(0)
    np.testing.assert_allclose(model.transform(data.X + 0.01 * between), model.transform(data.X), atol=1e-9)
    mixed = model.predict(data.X[:3], confounder=[data.batch[0], "new", None])
    np.testing.assert_array_equal(mixed, [model.labels_[0], *model.predict(data.X[1:3])])
    assert (model.predict(data.X, confounder=np.roll(data.batch, 1)) != model.labels_).any()


def test_latent_ruv_removes_a_moderate_effect_and_is_saved(tmp_path):
    data = planted(effect=3)
    model = quick(RUV, variant="latent").fit(data.X, confounder=data.batch)
    assert metrics.accuracy(data.truth, PlainKMeans(3, random_state=0).fit(data.X).labels_) < 0.8
    assert metrics.accuracy(data.truth, model.labels_) > 0.95
    model.save(tmp_path / "model")
    np.testing.assert_array_equal(load(tmp_path / "model").predict(data.X, confounder=data.batch), model.labels_)


@pytest.mark.parametrize("seed", range(3))
def test_ism_finds_the_second_of_two_clusterings_when_given_the_first(seed):
    rng = np.random.default_rng(seed)
    first, second = rng.integers(3, size=(2, 600))
    X = np.hstack([15 * np.eye(3)[first], 5 * np.eye(3)[second], np.zeros((600, 6))]) + rng.normal(size=(600, 12))
    X = X @ np.linalg.qr(rng.normal(size=(12, 12)))[0]
    assert metrics.accuracy(first, PlainKMeans(3, random_state=0).fit(X).labels_) > 0.99
    assert (
        metrics.accuracy(second, ISM(3, recipe={"max_rows": 300}, random_state=0).fit(X, confounder=first).labels_)
        > 0.98
    )
    assert metrics.accuracy(first, ISM(3, random_state=0).fit(X, confounder=second).labels_) > 0.98


def test_isms_eigenproblem_holds_the_gradient_of_its_objective():
    rng = np.random.default_rng(0)
    X, W, gamma = (
        rng.normal(size=(8, 4)),
        torch.tensor(rng.normal(size=(4, 2)), requires_grad=True),
        np.cov(rng.normal(size=(8, 8))),
    )
    kernel = torch.stack([torch.stack([(-(torch.tensor(a - b) @ W).square().sum() / 2).exp() for b in X]) for a in X])
    (torch.tensor(gamma) * kernel).sum().backward()
    np.testing.assert_allclose(W.grad, -2 * scatter(X, gamma * kernel.detach().numpy()) @ W.detach().numpy())


def test_dfc_leaks_less_than_dec():
    data = planted(600, effect=2.5)
    leaks = [
        metrics.leakage(quick(method, changes={"steps": 400}).fit(data.X, confounder=data.batch).labels_, data.batch)
        for method in (DFC, DEC)
    ]
    assert leaks[0] < 0.1 < 0.3 < leaks[1]


def test_only_idec_goes_on_reconstructing(data):
    assert ["reconstruction" in quick(method).fit(data.X).history_[-1] for method in (DEC, IDEC)] == [False, True]


@pytest.mark.parametrize("method", [PICA, ContrastiveClustering])
def test_augmentations_find_what_pixels_hide(method):
    images, truth = strokes()
    assert metrics.accuracy(truth, PlainKMeans(2, random_state=0).fit(images).labels_) < 0.8
    model = quick(method, 2, changes={"image_steps": 200, "batch_size": 64, "augmentation": 2.0}).fit(images)
    assert metrics.accuracy(truth, model.labels_) > 0.95


def test_contrastive_clustering_takes_views_in_place_of_images():
    data = planted(effect=0)
    model = ContrastiveClustering(3, recipe={"steps": 100}, random_state=0).fit([data.X[:, :4], data.X[:, 4:]])
    assert metrics.accuracy(data.truth, model.labels_) > 0.95


@pytest.mark.parametrize("method", [SCAB, DFC, IDEC, PICA, ContrastiveClustering])
def test_a_convolutional_model_keeps_the_images_shape_and_is_saved(method, tmp_path):
    images = (255 * strokes(40)[0][:, :14, :, None].repeat(3, 3)).astype(np.uint8)
    changes = {"steps": 6, "image_steps": 6, "convolutions": True, "augmentation": 0.5}
    model = quick(method, 1, changes=changes).fit(images, confounder=np.arange(40) // 20)
    assert any(isinstance(layer, Convolution) for layer in model.__fitted__.solution.predictor.encoder.layers)
    model.save(tmp_path / "model")
    np.testing.assert_array_equal(load(tmp_path / "model").transform(images), model.transform(images))
    if method is SCAB:
        assert load(tmp_path / "model").correct(images, to=0).shape == images.shape


@pytest.mark.parametrize("method", [DEC, IDEC, PICA, SPICE, ContrastiveClustering, PlainKMeans])
def test_a_method_that_ignores_the_confounder_says_so_and_does(method, data):
    with pytest.warns(UnconfoundWarning, match="ignores the confounder"):
        told = quick(method).fit(data.X, confounder=data.batch)
    assert metrics.ari(told.labels_, quick(method).fit(data.X).labels_) == 1


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (
            PICA(progress=never),
            "PICA needs images.*fit this data: .*'scab', 'fair-mvc', 'ruv', 'ism', 'dec', 'idec', 'spice', 'kmeans'",
        ),
        (ContrastiveClustering(progress=never), "or several views"),
        (SCAB(recipe={"convolutions": True}, progress=never), "needs images"),
        (DFC(progress=never), "cannot take a continuous confounder"),
        (ISM(recipe="paper"), "no recipe 'paper'"),
        (ISM(recipe={"novlty": 1}), "Did you mean 'novelty'"),
        (RUV(variant="latnet"), "Did you mean 'latent'"),
    ],
)
def test_a_method_that_does_not_fit_says_why(data, model, message):
    with pytest.raises(InputError, match=message):
        model.fit(data.X, confounder=np.random.default_rng(0).normal(size=240))


def test_ism_removes_a_confounder_from_as_few_features_as_clusters():
    rng = np.random.default_rng(0)
    kind, batch = rng.integers(2, size=(2, 400))
    X = np.column_stack([10 * batch, 4 * kind]) + rng.normal(0, 0.5, (400, 2))
    assert metrics.accuracy(kind, ISM(2, random_state=0).fit(X, confounder=batch).labels_) > 0.99


@pytest.mark.parametrize(("method", "kind"), [(DEC, DECRecipe), (IDEC, DECRecipe), (DFC, DFCRecipe)])
def test_a_published_recipe_can_be_shortened(method, kind, data):
    model = method(3, recipe=replace(kind.paper(), steps=2), random_state=0)
    model.fit(data.X[:40], confounder=data.batch[:40] if method is DFC else None)
    assert model.history_[-1]["step"] == 2
    assert model.recipe_.hidden == (500, 500, 2000)


def test_dfcs_teachers_get_their_share_of_a_schedule_in_epochs(data, monkeypatch):
    steps, train = [], dfc.train
    monkeypatch.setattr(dfc, "train", lambda *given: steps.append(train(*given)[-1]["step"]))
    recipe = {"epochs": 8, "batch_size": None, "teacher_share": 0.25, "hidden": (8,)}
    DFC(2, recipe=recipe, random_state=0).fit(data.X[:40], confounder=np.arange(40) % 2)
    assert steps == [2, 2]
