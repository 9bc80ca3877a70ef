import re

import numpy as np
import pandas as pd
import pytest

from benchmarks import generated
from tests.methods.test_baselines import strokes
from tests.support import customers, never, planted, quick
from unconfound import RUV, Auto, InputError, Inputs, UnconfoundWarning, audit, cluster_anndata, load, metrics
from unconfound.algorithms.corrections import locally_shifted, matched_moments
from unconfound.algorithms.groupings import Groupings
from unconfound.data.confounder import Confounder
from unconfound.data.covariates import Covariates
from unconfound.data.matrices import indicators
from unconfound.findings import withheld
from unconfound.methods.auto import fit, several_views
from unconfound.methods.auto.recipe import AutoRecipe
from unconfound.methods.auto.spaces import Source, spaces
from unconfound.model.network import Convolution


def auto(n_clusters, **settings):
    return Auto(n_clusters, random_state=0, **settings)


def accuracy(model, X, batch, truth):
    return metrics.accuracy(truth, model.fit(X, confounder=batch).labels_)


def pure_and_mixed():
    """Two batches that each hold one kind, and one that holds both."""
    rng, batch = np.random.default_rng(0), np.arange(900) % 3
    kind = np.where(batch == 2, rng.integers(2, size=900), batch)
    return 8 * np.eye(10)[kind] + rng.normal(size=(3, 10))[batch] + rng.normal(size=(900, 10)), batch, kind


@pytest.mark.parametrize(
    "name",
    [
        "curves-even-multiplicative",
        "curves-missing-additive",
        "blobs-missing-non_linear",
        "ellipses-missing-multiplicative",
    ],
)
def test_it_succeeds_where_subtracting_means_fails(name):
    task = generated.DEVELOPMENT[name](None)  # never a held-out task, which a test would turn into a target
    ours, subtracted = (
        accuracy(model, task.X, task.c, task.y) for model in (auto(task.k), RUV(task.k, random_state=0))
    )
    assert ours > max(0.85, subtracted + 0.03)


def test_unlike_batches_keep_their_kinds():
    assert accuracy(RUV(2, random_state=0), *pure_and_mixed()) < 0.8 < 0.99 < accuracy(auto(2), *pure_and_mixed())


@pytest.mark.parametrize(("effort", "in_one_group"), [("quick", False), ("quick", True), ("normal", True)])
def test_a_class_of_one_in_a_hundred_survives(effort, in_one_group):
    data = planted(3000, 4, width=20, effect=3)
    is_rare = data.truth == 3
    kept = ~is_rare | ((data.batch == "b0") | (not in_one_group))
    kept &= ~is_rare | ((kept & is_rare).cumsum() <= 23)
    labels = auto(4, effort=effort).fit(data.X[kept], confounder=data.batch[kept]).labels_
    assert metrics.accuracy(data.truth[kept], labels) > 0.995


@pytest.mark.parametrize("effort", ["quick", "normal"])
def test_a_rare_distinct_class_gets_a_cluster_before_a_large_one_is_halved(effort):
    rng, kind, batch = np.random.default_rng(0), np.repeat(range(3), [1000, 500, 15]), np.arange(1515) % 2
    X = 8 * np.eye(10)[kind] + 3 * np.eye(10)[3 + batch] + rng.normal(size=(1515, 10))
    X[kind == 0, 5] *= 3
    assert (
        accuracy(RUV(3, random_state=0), X, batch, kind)
        < 0.8
        < 0.995
        < accuracy(auto(3, effort=effort), X, batch, kind)
    )


@pytest.mark.filterwarnings("ignore:The data has no clear")
def test_another_seed_and_order_of_the_rows_give_the_same_clusters():
    data, rng = planted(600, 5, effect=3), np.random.default_rng(1)
    X, order = data.X + rng.normal(0, 2.5, data.X.shape), rng.permutation(600)
    labels = Auto(random_state=0).fit(X, confounder=data.batch).labels_
    assert 0.5 < metrics.accuracy(data.truth, labels) < 0.95  # so there is room to differ
    assert metrics.ari(labels, Auto(random_state=1).fit(X, confounder=data.batch).labels_) == 1
    assert metrics.ari(labels[order], Auto(random_state=1).fit(X[order], confounder=data.batch[order]).labels_) > 0.9


def test_one_gap_in_one_of_two_views_gives_the_same_search(data):
    holed = data.X[:, 4:].copy()
    holed[7, 1] = np.nan
    whole, other = (
        auto(3, effort="quick").fit([data.X[:, :4], each], confounder=data.batch) for each in (data.X[:, 4:], holed)
    )
    assert sorted(whole.__fitted__.solution.choice.ranking.names) == sorted(
        other.__fitted__.solution.choice.ranking.names
    )
    assert metrics.accuracy(whole.labels_, other.labels_) == 1


def test_a_shuffled_confounder_does_no_harm_even_in_two_dimensions():
    rng, kind = np.random.default_rng(0), np.arange(900) % 3
    X = np.array([[-8, 0], [0, 0], [8, 0]])[kind] + rng.normal(size=(900, 2))
    assert accuracy(auto(3), X, rng.integers(5, size=900), kind) > 0.99


def test_strength_runs_from_the_batches_through_the_kinds_to_independence(data):
    assert accuracy(auto(3, strength=0), data.X, data.batch, data.batch) > 0.99
    X, batch, _ = pure_and_mixed()
    models = [auto(2, strength=strength, effort="quick").fit(X, confounder=batch) for strength in (0.5, 0.75, 1)]
    usual, more, full = (metrics.leakage(model.labels_, batch) for model in models)
    assert usual > 0.6 > more > 0.05 > full
    curve = audit(models[0], batch, X=X).to_dict()["choice"]["trade_off"]
    assert curve["leakage"][2] == pytest.approx(usual, abs=0.02)
    assert curve["leakage"][-1] < 0.05
    assert curve["kept"][-1] < curve["kept"][2] - 0.1


def treated(mixing, size=3):
    """A treatment that moves every row, and is mostly given in one batch. `mixing` is the share given in the other."""
    rng, batch = np.random.default_rng(0), np.arange(1200) % 2
    treatment = np.where(rng.random(1200) < mixing, 1 - batch, batch)
    return rng.normal(size=(1200, 12)) + size * np.eye(12)[treatment] + 6 * np.eye(12)[2 + batch], batch, treatment


def effect_left(model, X, treatment):
    embedding = model.transform(X)
    means = [embedding[treatment == level].mean(0) for level in (0, 1)]
    return np.linalg.norm(means[1] - means[0]) / np.sqrt(embedding[treatment == 0].var(0).mean())


def test_a_kept_factor_survives_where_it_would_have_gone_with_the_batch():
    X, batch, treatment = treated(0.1, size=1)  # too small to show as clusters, which would save it anyway
    kept, lost = (auto(1, effort="quick").fit(X, confounder=batch, keep=keep) for keep in (treatment, None))
    assert effect_left(lost, X, treatment) < 0.6 * np.sqrt(2) < 0.82 * np.sqrt(2) < effect_left(kept, X, treatment)
    X, batch, treatment = treated(0.1)
    assert metrics.accuracy(treatment, auto(2).fit(X, confounder=batch, keep=treatment).labels_) > 0.95


def test_a_kept_factor_that_is_the_batch_by_another_name_is_told():
    X, batch, treatment = treated(0)
    with pytest.warns(UnconfoundWarning, match="'dose' cannot be told apart"):
        model = auto(2, effort="quick").fit(X, confounder=batch, keep=pd.Series(treatment, name="dose"))
    assert metrics.accuracy(treatment, model.labels_) > 0.99


def test_it_explains_itself_also_after_loading(data, tmp_path):
    model = auto(3).fit(data.X, confounder=data.batch)
    model.save(tmp_path / "model")
    assert re.match(r"Tried \d\d ways, and let them vote", model.explanation_)
    assert re.search(r"got (9\d|100)% of the vote", model.explanation_)
    lump = np.random.default_rng(0).normal(size=data.X.shape)
    assert re.search(r"got [3-7]\d% of the vote", auto(3).fit(lump, confounder=data.batch).explanation_)
    assert load(tmp_path / "model").explanation_ == model.explanation_


def test_several_views_with_gaps_may_go_to_fair_mvc(tmp_path, monkeypatch):
    X, people = customers()
    views = [X[:, :3], np.where(np.arange(600)[:, None] < 100, np.nan, X[:, 3:])]
    assert accuracy(auto(3), views, people.sex, people.kind) > 0.95
    monkeypatch.setattr(several_views, "_MODULARITY_LEAD", -1)
    model = quick(Auto, changes={"view_steps": 60}).fit(views, confounder=people.sex)
    model.save(tmp_path / "model")
    assert "Fair-MVC" in model.explanation_
    np.testing.assert_array_equal(load(tmp_path / "model").predict(views), model.labels_)
    assert metrics.accuracy(people.kind, model.labels_) > 0.9


@pytest.mark.parametrize("convolutions_win", [False, True])
def test_thorough_effort_on_images_tries_convolutions_and_is_saved(tmp_path, monkeypatch, convolutions_win):
    if convolutions_win:
        monkeypatch.setattr(fit, "_best_search", lambda searches, n_clusters: 1)
    images, truth = strokes()
    images += np.random.default_rng(0).normal(0, 0.4, images.shape)
    model = Auto(2, effort="thorough", recipe={"image_steps": 80}, random_state=0)
    assert accuracy(model, images, np.arange(240) // 120, truth) > 0.95
    layers = model.__fitted__.solution.predictor.encoder.layers
    assert any(isinstance(layer, Convolution) for layer in layers) or not convolutions_win
    model.save(tmp_path / "model")
    np.testing.assert_array_equal(load(tmp_path / "model").predict(images), model.labels_)


def test_local_shifts_undo_an_effect_that_differs_between_clusters():
    data, rng = planted(1200, width=12, effect=0), np.random.default_rng(0)
    groups = pd.factorize(data.batch)[0]
    X = data.X + 0.6 * rng.normal(size=(3, 3, 12))[data.truth, groups]

    def between_groups(rows):
        return pd.DataFrame(rows).groupby([data.truth, groups]).mean().groupby(level=0).var().mean(axis=None)

    assert between_groups(locally_shifted(X - X.mean(0), indicators(groups), 20, 6)) < 0.25 * between_groups(X)


def test_matched_groups_have_the_harmonic_mean_of_their_covariances():
    rng, groups = np.random.default_rng(0), np.arange(40_000) % 2
    matched = matched_moments(
        rng.normal(size=(40_000, 2)) * np.array([[1, 3], [2, 1]])[groups] + groups[:, None], indicators(groups)
    )
    for group in (0, 1):
        np.testing.assert_allclose(np.cov(matched[groups == group].T), np.diag([1.6, 1.8]), atol=0.06)


@pytest.mark.parametrize(
    ("settings", "keep", "message"),
    [
        ({"effort": "thorugh"}, None, "Did you mean 'thorough'"),
        ({"strength": 2}, None, "from 0 to 1"),
        ({"strength": float("nan")}, None, "from 0 to 1"),
        ({}, [1, 2], "one value for each row"),
    ],
)
def test_bad_settings_are_refused(data, settings, keep, message):
    with pytest.raises(InputError, match=message):
        Auto(3, progress=never, **settings).fit(data.X, confounder=data.batch, keep=keep)


@pytest.mark.parametrize("seed", range(2))
def test_answers_to_a_few_questions_are_not_grouped_by_their_islands(seed):
    rng = np.random.default_rng(seed)
    kind, answers = rng.integers(3, size=900), rng.integers(3, size=(3, 900))
    table = pd.DataFrame(np.array(list("abc"))[np.where(rng.random((3, 900)) < 0.9, kind, answers)].T)
    assert accuracy(auto(3), table.assign(coin=rng.integers(2, size=900)), rng.integers(2, size=900), kind) > 0.95


def test_unlike_batches_keep_their_kinds_in_several_views_too():
    X, batch, kind = pure_and_mixed()
    assert accuracy(auto(2), [X[:, ::2], X[:, 1::2]], batch, kind) > 0.99


def test_a_continuous_kept_factor_survives_every_correction():
    rng, batch = np.random.default_rng(0), np.arange(900) % 3
    age = 1.5 * batch + rng.normal(size=900)
    rows = rng.normal(size=(900, 6)) + 3 * np.eye(6)[1 + batch] + 2 * np.outer(age, np.eye(6)[0])
    covariates = Covariates(Confounder.read(batch, rows.shape), kept=Confounder.read(age, rows.shape))
    for space in spaces(Source(rows - rows.mean(0), covariates, 1.0, AutoRecipe(rounds=4, corrections=4))):
        assert np.corrcoef(space.rows @ np.linalg.lstsq(space.rows, age)[0], age)[0, 1] > 0.85, space.name


def test_a_measurement_with_ties_is_not_one_bin():
    assert (
        Groupings.of(Covariates(Confounder.read(np.where(np.arange(100) < 12, 0.5, 1.5), (100,)))).groups[0].max() == 1
    )


def test_an_audit_refits_with_the_kept_factor():
    X, batch, treatment = treated(0.1)
    model = auto(2, strength=1, effort="quick").fit(X, confounder=batch, keep=treatment)
    assert audit(model, batch, X=X, keep=treatment, stability=1).to_dict()["stability"]["ari"] > 0.8
    with pytest.raises(InputError, match="fitted with keep="):
        audit(model, batch, X=X)


@pytest.mark.parametrize(
    ("settings", "values", "told"),
    [
        ({"continuous": ["dose"]}, range(12), "'dose' is read as continuous"),
        ({"categorical": ["dose"]}, [0.5, 1.5], "'dose' is read as 2 groups"),
        ({"inputs": Inputs(missing={"dose": ["-9"]})}, [0, 1, -9], "'dose' is read as 2 groups"),
    ],
)
def test_a_kept_factor_is_read_later_as_the_fit_read_it(data, small_forests, settings, values, told):
    roles = {"confounder": data.batch, "keep": pd.Series(np.resize(values, len(data.X)), name="dose")}
    model = quick(Auto, changes={"votes_a_doubling": 1}, **settings)
    for step in (
        lambda: model.fit(data.X, **roles),
        lambda: model.split(0, data.X, n_clusters=2, **roles),
        lambda: audit(model, X=data.X, **roles),
    ):
        with withheld() as findings:
            step()
        assert any(finding.message.startswith(told) for finding in findings)


def test_with_anndata_none_names_no_column(data):
    cells = pytest.importorskip("anndata").AnnData(data.X)
    with pytest.warns(UnconfoundWarning, match="No confounder was given"):
        cluster_anndata(cells, 3, confounder=None, keep=None, method=quick(Auto))
    assert cells.obs["unconfound"].nunique() == 3


def test_a_predictor_that_does_not_repeat_the_choice_is_told(data, monkeypatch):
    chance = np.eye(3)[np.random.default_rng(0).integers(3, size=len(data.X))]
    monkeypatch.setattr(fit, "_shares_of_rows", lambda *_: chance)
    with pytest.warns(UnconfoundWarning, match="follow from the features"):
        quick(Auto).fit(data.X, confounder=data.batch)
