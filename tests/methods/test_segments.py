"""Weights, moves, blind rules, pooled groups and `like`."""

import re

import dask.array
import numpy as np
import pandas as pd
import pytest
import sklearn
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.optimize import linprog
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from tests.support import BARELY, customers, never, planted, quick
from unconfound import RUV, Auto, InputError, PlainKMeans, UnconfoundWarning, audit, describe, load, metrics
from unconfound.algorithms.balance.assignment import balanced_labels
from unconfound.algorithms.balance.bounds import Attribute, Bound
from unconfound.algorithms.balance.meaning import with_meaning
from unconfound.algorithms.balance.price import MeasuredGap
from unconfound.data.sample_weights import drawn_by_weight
from unconfound.fitting import blind_rule


def gap(labels, groups, weights=None):
    weights = np.ones(len(labels)) if weights is None else weights
    table = pd.crosstab(np.asarray(labels), np.asarray(groups), np.asarray(weights), aggfunc="sum").fillna(0)
    return (table.div(table.sum(axis=1), axis=0) - table.sum() / table.sum().sum()).abs().max().max()


@pytest.fixture(scope="module")
def survey():
    """Women of the first kind were undersampled, so they weigh more."""
    X, people = customers(900)
    factors = np.where((people["kind"] == 0) & (people["sex"] == "f"), 5_000, 1_000)
    return X, people, factors * np.random.default_rng(0).lognormal(0, 0.5, 900)


# Weights


def test_the_bound_and_the_least_size_hold_by_weight_in_every_method(any_method, survey):
    X, people, weights = survey
    model = any_method(max_gap=0.02, min_size=0.3).fit(X, confounder=people["sex"], sample_weight=weights)
    assert gap(model.labels_, people["sex"], weights) == pytest.approx(model.balance_.gap_after)
    assert model.balance_.gap_after <= 0.02
    assert np.bincount(model.labels_, weights).min() >= 0.3 * weights.sum()


def test_without_its_weights_the_bound_fails_and_the_audit_shows_it(survey):
    X, people, weights = survey
    labels = quick(PlainKMeans, max_gap=0.02).fit(X, confounder=people["sex"]).labels_
    result = audit(labels, people["sex"], sample_weight=weights, sensitive=True)
    assert result.max_gap == pytest.approx(gap(labels, people["sex"], weights))
    assert result.max_gap > 0.05
    shares = result.to_dict()["confounders"][0]["shares"]
    own = weights[labels == 0]
    share, size = shares["shares"][0][0], own.sum() ** 2 / (own**2).sum()
    assert shares["high"][0][0] - shares["low"][0][0] == pytest.approx(
        3.92 * np.sqrt(share * (1 - share) / size), rel=0.02
    )


@settings(max_examples=15)
@given(st.integers(0, 10**6))
def test_a_weighted_bound_is_met_near_the_cost_of_the_linear_program(seed):
    rng = np.random.default_rng(seed)
    groups, weights = rng.integers(2, size=400), rng.lognormal(0, 0.7, 400) * (rng.random(400) > 0.05)
    weights /= weights.mean()
    costs = rng.normal(size=(400, 3)) + np.outer(groups, [1, 0, -1])
    costs -= costs.min(1, keepdims=True)
    labels = balanced_labels(costs, [Attribute("g", ["a", "b"], groups, weights)], Bound(0.03))
    assert gap(labels, groups, weights) <= 0.03 + 1e-9
    centred = groups - np.average(groups, weights=weights)
    limits = np.vstack([np.kron(weights * (sign * centred - 0.03), np.eye(3)) for sign in (1, -1)])
    best = linprog(
        (weights[:, None] * costs).ravel(), limits, np.zeros(6), np.kron(np.eye(400), np.ones(3)), np.ones(400)
    )
    assert weights @ costs[np.arange(400), labels] <= 1.15 * best.fun


def test_weights_count_in_the_fit_and_equal_ones_change_nothing(own_method):
    data = planted(n_clusters=4, effect=0)
    X = data.X + 20 * (data.truth == 3)[:, None]
    model = own_method().fit(X, confounder=data.batch, sample_weight=data.truth < 3)
    assert metrics.accuracy(data.truth[data.truth < 3], model.labels_[data.truth < 3]) > 0.95
    plain, equal = (own_method().fit(X, confounder=data.batch, sample_weight=each) for each in (None, np.full(240, 7)))
    np.testing.assert_array_equal(plain.labels_, equal.labels_)
    assert metrics.accuracy(data.truth[data.truth < 3], plain.labels_[data.truth < 3]) < 0.8


@given(st.integers(0, 10**6))
def test_each_row_is_drawn_as_often_as_its_weight_says(seed):
    weights = np.random.default_rng(seed).integers(5, size=50).astype(float)
    drawn = drawn_by_weight(weights, None)
    assert (np.abs(np.bincount(drawn, minlength=50) - len(drawn) * weights / weights.sum()) < 1 + 1e-9).all()


def test_traits_are_weighted(survey):
    X, people, weights = survey
    found = describe(people["kind"], X, sample_weight=weights).set_index(["cluster", "feature"])["inside"]
    assert found[0, "column 2"] == pytest.approx(np.average(X[::3, 1], weights=weights[::3]))


@pytest.mark.parametrize(
    ("weights", "cause"),
    [
        ([-1] + [1] * 899, "'-1' in row 0"),
        ([1, np.nan] * 450, "missing in row 1"),
        ([0] * 900, "zero"),
        ([1], "900 rows"),
    ],
)
def test_bad_weights_are_refused_before_training(survey, weights, cause):
    with pytest.raises(InputError, match=cause):
        Auto(3, progress=never).fit(survey[0], confounder=survey[1]["sex"], sample_weight=weights)


def test_cut_predict_and_dask_keep_to_the_weights(survey):
    X, people, weights = survey
    given = {"confounder": people["sex"].to_numpy(), "sample_weight": weights}
    model = quick(PlainKMeans, max_gap=0.02).fit(dask.array.from_array(X, (300, 6)), **given)
    for labels in (
        model.labels_,
        model.cut(2, **given).labels_,
        model.split(0, X, n_clusters=2, **given).labels_,
        model.predict(X, **given),
    ):
        assert gap(labels, people["sex"], weights) <= 0.02
    with pytest.raises(InputError, match="sample_weight"):
        model.cut(2, confounder=people["sex"])
    with pytest.warns(UnconfoundWarning, match="fitted with weights"):
        model.predict(X, confounder=people["sex"])


def test_a_cluster_at_the_weighted_bound_is_split_without_other_rows(survey):
    X, people, weights = survey
    given = {"confounder": people["sex"], "sample_weight": weights}
    model = quick(PlainKMeans, max_gap=0.02).fit(X, **given)
    bound = gap(model.labels_, people["sex"], weights) + 0.0001  # moving whole rows may leave more room than that
    model.set_params(max_gap=bound)
    for cluster in range(3):
        labels = model.split(cluster, X, n_clusters=2, **given).labels_
        np.testing.assert_array_equal(np.where(labels == 3, cluster, labels), model.labels_)
        assert gap(labels, people["sex"], weights) <= bound


@pytest.mark.parametrize("wrap", [list, pd.Series])
@pytest.mark.parametrize("name", ["known", "sample_weight"])
def test_a_ragged_list_is_refused_by_its_row(data, name, wrap):
    with pytest.raises(InputError, match=rf"{name}.* row 1 .* holds \[1, 2\]"):
        Auto(3, progress=never).fit(data.X, confounder=data.batch, **{name: wrap([1, [1, 2]] + [1] * 238)})


def test_a_pipeline_scores_under_metadata_routing(data):
    with sklearn.config_context(enable_metadata_routing=True):
        pipeline = make_pipeline(StandardScaler(), quick(RUV)).fit(data.X, confounder=data.batch)
        assert pipeline.score(data.X, confounder=data.batch) > 0.3


# Moves


def test_rows_leave_a_sharp_segment_sooner_than_join_it_without_its_trait():
    rng = np.random.default_rng(0)
    has_trait = np.arange(1_000) < 100
    groups = (rng.random(1_000) < np.where(has_trait, 0.3, 0.5)).astype(int)
    embedding = np.column_stack([5.0 * has_trait + rng.normal(0, 0.1, 1_000), rng.normal(size=1_000)])
    costs = np.column_stack([12.0 * has_trait, 5.0 * ~has_trait]) + rng.random((1_000, 2))
    attributes = [Attribute("g", ["a", "b"], groups)]
    plain, preferred = (
        balanced_labels(each, attributes, Bound(0.02)) for each in (costs, with_meaning(costs, embedding))
    )
    assert (plain[~has_trait] == 1).sum() > 20
    assert (preferred[~has_trait] == 1).sum() == 0


def test_rows_between_two_sharp_segments_may_join_the_smaller():
    rng = np.random.default_rng(0)
    places = np.concatenate([rng.normal(0, 0.05, 1_500), rng.uniform(0.3, 0.5, 100), rng.normal(1, 0.05, 400)])
    groups = (rng.random(2_000) < np.where(places > 0.5, 0.4, 0.5)).astype(int)
    costs = (places[:, None] - [0, 1]) ** 2
    attributes = [Attribute("g", ["a", "b"], groups)]
    plain, preferred = (
        balanced_labels(each, attributes, Bound(0.02)) for each in (costs, with_meaning(costs, places[:, None]))
    )
    assert preferred[1_500:1_600].sum() >= plain[1_500:1_600].sum() > 20
    assert not preferred[:1_500].any()


def test_the_moves_are_told_by_group_and_route_with_the_price_of_other_bounds(survey, tmp_path):
    X, people, _ = survey
    quick(PlainKMeans, max_gap=0.02).fit(X, confounder=people["sex"]).save(tmp_path / "model")
    model = load(tmp_path / "model")
    price, blind = model.balance_, model.predict(X)
    routes = pd.crosstab(blind, model.labels_).to_numpy() * (1 - np.eye(3))
    np.testing.assert_array_equal(price.flows, routes)
    assert {each.group: each.share for each in price.burdens} == pytest.approx(
        pd.Series(price.moved).groupby(people["sex"]).mean().to_dict()
    )

    result = audit(model, people["sex"], X=X, sensitive=True)
    found = result.to_dict()
    assert sum(each["rows"] for each in found["arrivals"]) == price.moved.sum()
    assert all(each["confidence"] < each["confidence_of_the_rest"] for each in found["arrivals"])
    curve = {each["max_gap"]: each["moved"] for each in found["price_curve"]}
    assert list(curve.values()) == sorted(curve.values())
    assert curve[0.02] == pytest.approx(price.moved.mean(), abs=0.01)
    page = result.to_html()
    assert all(title in page for title in ("Who was moved", "The price of a bound", "The record, for an auditor"))
    assert "Share moved</th>" in page


def test_the_report_says_which_shares_are_weighted_and_from_before_the_bound(survey):
    X, people, weights = survey
    given = {"confounder": people["sex"], "sample_weight": weights}
    first = quick(PlainKMeans, max_gap=0.02).fit(X, **given)
    model = quick(PlainKMeans, max_gap=0.02).fit(X, like=first, **given)
    blind_shares = np.bincount(model.predict(X), weights) / weights.sum()
    np.testing.assert_allclose(model.changes_["share_now"], blind_shares)
    page = audit(model, people["sex"], X=X, sample_weight=weights).to_html()
    assert "Share moved, by weight" in page
    assert "weighted, and from before any bound" in page


# Blind rules


@pytest.fixture(scope="module")
def hinted():
    X, people = customers(6_000, hint=1.0)
    return X[:3_000], people[:3_000], X[3_000:], people[3_000:]


def test_a_blind_rule_balances_new_rows_and_names_its_stand_in(hinted, tmp_path):
    X, people, later, later_people = hinted
    quick(Auto, max_gap=0.02, blind=True).fit(X, confounder=people["sex"]).save(tmp_path / "model")
    model = load(tmp_path / "model")
    np.testing.assert_array_equal(model.labels_, model.predict(X))
    np.testing.assert_array_equal(model.labels_, model.predict(X, confounder=people["sex"].to_numpy()[::-1]))
    plain = quick(Auto).fit(X, confounder=people["sex"])
    assert gap(model.predict(later), later_people["sex"]) < 0.05 < 0.15 < gap(plain.predict(later), later_people["sex"])
    assert model.balance_.stand_ins[0] == "column 1"
    assert model.balance_.held_out.rows == 600
    told = str(audit(model, people["sex"], X=X, sensitive=True))
    assert told.partition(": ")[2].startswith(
        f"on 600 held-out rows, the largest gap in 'sex' is {100 * model.balance_.held_out.gap:.1f} "
    )
    assert "held-out" not in audit(model, people["region"], X=X, sensitive=True).verdict
    assert "no guarantee" in told
    assert "is met" not in told

    coarse = model.cut(2, X, confounder=people["sex"])
    np.testing.assert_array_equal(coarse.labels_, coarse.predict(X))
    assert gap(coarse.predict(later), later_people["sex"]) < 0.05
    with pytest.raises(InputError, match="training rows"):
        model.cut(2, confounder=people["sex"])


def test_a_blind_rule_with_nothing_to_go_by_says_that_it_failed():
    kind = np.arange(3_000) % 2
    sex = np.random.default_rng(0).random(3_000) < 0.2 + 0.6 * kind
    with pytest.warns(UnconfoundWarning, match="does not reach"):
        quick(PlainKMeans, 2, max_gap=0.02, blind=True).fit(np.eye(2)[kind], confounder=sex)


@pytest.mark.parametrize("seed", range(3))
def test_no_stand_in_is_named_where_the_features_say_nothing(seed):
    X, _ = customers(600)
    sex = np.random.default_rng(seed + 1).choice(["f", "m"], 600)
    model = quick(PlainKMeans, max_gap=0.05, blind=True).fit(X, confounder=sex)
    assert model.balance_.stand_ins == []
    assert "no better than chance" in str(audit(model, sex, X=X, sensitive=True))


def test_a_blind_rule_on_a_sample_has_the_groups_of_all_the_rows(monkeypatch):
    monkeypatch.setattr(blind_rule, "_MOST_ROWS", 200)
    X, _ = customers(900)
    groups = np.repeat(["a", "b", "c"], [700, 100, 100])
    model = quick(PlainKMeans, max_gap=0.1, blind=True, pool_under=60).fit(X, confounder=groups)
    assert model.__fitted__.rule.offsets[0].shape == (3, 3)


def test_the_interval_of_a_gap_covers_the_truth():
    rng, labels = np.random.default_rng(0), np.arange(600) % 3
    covers = []
    for _ in range(200):
        codes = (rng.random(600) < np.take([0.4, 0.5, 0.6], labels)).astype(int)
        found = MeasuredGap.of(labels, [Attribute("g", ["a", "b"], codes)])
        covers.append(found.gap_low <= 0.1 <= found.gap_high < 0.3)
    assert np.mean(covers) >= 0.95


@pytest.mark.parametrize(
    ("model", "cause"),
    [
        (Auto(3, blind=True), "Add max_gap"),
        (RUV(3, blind=True, max_gap=0.1), "cannot be blind"),
        (Auto(3, pool_under=0.5), "pool_under"),
    ],
)
def test_settings_that_do_not_go_together(model, cause, data):
    with pytest.raises(InputError, match=cause):
        model.fit(data.X, confounder=data.batch)


# Small groups


def test_small_groups_are_pooled_under_a_name_that_lists_them(survey):
    X, people, _ = survey
    groups = people["sex"].mask(people.index < 12, [f"x{row // 2}" for row in range(900)])
    with pytest.raises(InputError, match="min_ratio"):
        quick(PlainKMeans, min_ratio=0.5).fit(X, confounder=groups)
    model = quick(PlainKMeans, min_ratio=0.5, pool_under=10).fit(X, confounder=groups)
    shares = audit(model, groups, X=X).to_dict()["confounders"][0]["shares"]
    assert shares["small_groups"] == {"pooled: x0 + x1 + x2 + x3 + x4 + x5": 12}
    assert shares["min_ratio"] >= 0.5
    assert "x4 + x5'. Neither the bound nor these figures say anything" in str(audit(model, groups, X=X))
    assert "x4 + x5'. These figures say nothing" in str(audit(model.labels_, groups, pool_under=10))
    assert "count as one" not in str(audit(model, people["sex"], X=X))


def test_outliers_do_not_make_the_bound_pool_other_groups_than_the_audit():
    X, kind = month_with_junk(0, 20)
    groups = np.full(900, "c")
    groups[np.flatnonzero(kind == 0)[:40]] = "a"
    groups[np.flatnonzero(kind == 1)[:40]] = "b"
    model = quick(PlainKMeans, min_ratio=0.5, pool_under=40, outliers=True).fit(X, confounder=groups)
    assert (model.labels_[groups != "c"] == -1).sum() >= 10
    assert audit(model, groups, X=X).min_ratio >= 0.5


def test_the_headline_tells_the_attributes_from_their_combinations(survey):
    X, people, _ = survey
    attributes = people[["sex", "region"]]
    labels = quick(PlainKMeans, max_gap=0.02).fit(X, confounder=attributes).labels_
    verdict = audit(labels, attributes, sensitive=True).verdict
    assert re.search(r"no segment strays more than [12]\.\d .* each of 'sex', 'region' .in their combinations", verdict)
    assert "the segments differ in 'sex & region'" in verdict


# An earlier model


@pytest.mark.parametrize("method", [Auto, PlainKMeans])
def test_a_refit_keeps_numbers_and_names_where_other_clusters_would_do_as_well(method):
    """Two fresh cuts of one lump may agree by chance, so both figures are means of several draws."""
    kept_afresh, kept = [], []
    for seed in range(3):
        X, batch = np.random.default_rng(seed).normal(size=(900, 4)), np.arange(900) % 2
        first = quick(method, 4).fit(X[:600], confounder=batch[:600])
        first.names_ = {1: "mine"}
        afresh, following = (
            quick(method, 4, random_state=1).fit(X[300:], confounder=batch[300:], like=each) for each in (None, first)
        )
        kept_afresh.append(metrics.accuracy(first.labels_[300:], afresh.labels_[:300]))
        kept.append((first.labels_[300:] == following.labels_[:300]).mean())
    assert np.mean(kept_afresh) < 0.75
    assert np.mean(kept) > (0.85 if method is Auto else 0.75)
    assert following.names_ == first.names_
    assert afresh.changes_ is None


@pytest.mark.filterwarnings("ignore::unconfound.UnconfoundWarning")
def test_every_method_takes_the_earlier_numbers(any_method, data, tmp_path):
    first = quick(PlainKMeans, random_state=3).fit(data.X)
    any_method(changes=BARELY).fit(data.X, confounder=data.batch, like=first).save(tmp_path / "model")
    model = load(tmp_path / "model")
    assert (model.labels_ == first.labels_).mean() == pytest.approx(metrics.accuracy(first.labels_, model.labels_))
    np.testing.assert_array_equal(model.predict(data.X, confounder=data.batch), model.labels_)
    np.testing.assert_array_equal(model.levels_[3], model.labels_)


@pytest.mark.parametrize(
    ("sizes", "n_before", "n_now", "changes"),
    [
        ([300, 150, 150, 0], 3, "auto", ["grew", "shrank", "shrank"]),
        ([150, 150, 150, 100], 3, "auto", ["new", "stable", "stable", "stable"]),
        ([200, 200, 0, 0], 3, "auto", ["gone", "grew", "grew"]),
        ([200, 200, 200, 0], 2, 3, ["split", "split", "stable"]),
        ([200, 200, 200, 0], 3, 2, ["merged", "stable"]),
    ],
)
@pytest.mark.parametrize("method", [Auto, RUV])
def test_the_changes_are_reported(method, sizes, n_before, n_now, changes):
    def month(sizes, seed):
        kind = np.repeat(np.arange(4), sizes)
        centres = np.diag([9, 9, 14, 14, 0])
        return centres[kind] + np.random.default_rng(seed).normal(size=(len(kind), 5)), kind, np.arange(len(kind)) % 2

    X, _, batch = month([400, 400, 400, 0], 0)
    first = quick(method, n_before).fit(X, confounder=batch)
    X, kind, batch = month(sizes, 1)
    model = quick(method, n_now).fit(X, confounder=batch, like=first)
    assert sorted(model.changes_["change"]) == changes
    assert metrics.ari(kind, model.labels_) > 0.95 or "merged" in changes


def month_with_junk(seed, n_junk):
    rng = np.random.default_rng(seed)
    kind = np.arange(900) % 3
    X = np.diag([9, 9, 9, 0, 0])[kind] + rng.normal(size=(900, 5))
    X[:n_junk] = rng.uniform(-15, 25, (n_junk, 5))
    return X, kind


@pytest.mark.parametrize("method", [Auto, PlainKMeans])
def test_outliers_are_no_new_kind_and_in_no_share(method):
    batch = np.arange(900) % 2
    first = quick(method, outliers=True).fit(month_with_junk(0, 60)[0], confounder=batch)
    model = quick(method, "auto", outliers=True).fit(month_with_junk(1, 110)[0], confounder=batch, like=first)
    assert list(model.changes_["change"]) == ["stable"] * 3
    sizes = np.bincount(model.labels_ + 1)[1:]
    np.testing.assert_allclose(model.changes_["share_now"], sizes / sizes.sum())


def test_rows_of_no_weight_are_no_new_kind():
    weights = np.arange(900) >= 110
    first = quick(PlainKMeans).fit(month_with_junk(0, 0)[0])
    X, _ = month_with_junk(1, 0)
    X[~weights, 3] += 9
    model = quick(PlainKMeans, "auto").fit(X, sample_weight=weights, like=first)
    assert list(model.changes_["change"]) == ["stable"] * 3


def test_mostly_novel_rows_are_warned_of():
    X, _ = month_with_junk(0, 0)
    first = quick(PlainKMeans).fit(X)
    with pytest.warns(UnconfoundWarning, match="100% of the rows lie far from everything the earlier model"):
        quick(PlainKMeans).fit(100 * X, like=first)


@pytest.mark.parametrize("is_uneven", [(True, False), (False, True), (True, True)])
def test_changes_under_weights_are_judged_by_the_effective_rows(is_uneven, tmp_path):
    X, kind = month_with_junk(0, 0)
    uneven = np.ones(900)
    uneven[np.flatnonzero(kind == 0)[:2]] = 100
    before, now = (uneven if each else np.ones(900) for each in is_uneven)
    quick(PlainKMeans).fit(X, sample_weight=before).save(tmp_path / "model")
    if all(is_uneven):
        now = np.roll(now, 1)
    model = quick(PlainKMeans).fit(X, sample_weight=now, like=tmp_path / "model")
    assert (model.changes_["share_now"] - model.changes_["share_before"]).abs().max() > 0.1
    assert list(model.changes_["change"]) == ["stable"] * 3
    errors = sum((each**2).sum() / each.sum() ** 2 for each in (before, now))
    assert model.__fitted__.changes.n_rows == pytest.approx(1 / errors)


def test_a_wrong_earlier_model_is_refused_before_training(data):
    for like, cause in (
        (PlainKMeans(3), "fitted unconfound model"),
        (PlainKMeans(3).fit(data.X[:, :2]), "cannot label"),
    ):
        with pytest.raises(InputError, match=cause):
            Auto(3, progress=never).fit(data.X, confounder=data.batch, like=like)


def test_a_refit_of_a_table_learns_from_its_components_as_a_first_fit_does(data, caplog):
    first = quick(Auto).fit(data.X, confounder=data.batch)
    with caplog.at_level("INFO", "unconfound"):
        model = quick(Auto).fit(data.X, confounder=data.batch, like=first)
    assert "convolutional" not in caplog.text
    assert model.__fitted__.solution.choice.trade_off is not None
    assert metrics.accuracy(data.truth, model.labels_) > 0.98
