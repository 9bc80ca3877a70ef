"""`max_gap` and `min_ratio`, on top of any method."""

import logging

import numpy as np
import pandas as pd
import pytest

from tests.support import customers, never, quick, shares
from unconfound import RUV, Auto, InputError, UnconfoundWarning, load
from unconfound.model.intake import read_for_model, rows_of
from unconfound.model.labelling import Encoded, label


def gap(labels, groups):
    found, overall = shares(labels, groups)
    return (found - overall).abs().max(axis=None)


def test_the_bound_is_met_and_its_price_is_true(any_method, tmp_path):
    X, people = customers()
    model, unbound = (any_method(max_gap=limit).fit(X, confounder=people.sex) for limit in (0.005, None))
    blind, price = unbound.labels_, model.balance_
    assert gap(model.labels_, people.sex) <= 0.005 < 0.01 < gap(blind, people.sex)
    np.testing.assert_array_equal(model.predict(X), unbound.predict(X))
    np.testing.assert_array_equal(price.moved, blind != model.labels_)
    np.testing.assert_array_equal(
        [price.sizes_before, price.sizes_after], [np.bincount(blind), np.bincount(model.labels_)]
    )
    assert (price.gap_before, price.gap_after) == pytest.approx(
        (gap(blind, people.sex), gap(model.labels_, people.sex))
    )
    rows = rows_of(X, confounder=people.sex)
    encoded, covariates = Encoded.of(model.__fitted__, rows.dataset), read_for_model(model.__fitted__, rows)
    embedding = label(model.__fitted__, encoded, covariates).embedding
    before, after = (((embedding - model.cluster_centers_[each]) ** 2).sum() for each in (blind, model.labels_))
    assert price.added_distance == pytest.approx(after / before - 1)

    model.save(tmp_path / "model.safetensors")
    loaded = load(tmp_path / "model.safetensors")
    assert str(loaded.balance_) == str(price)
    np.testing.assert_array_equal(loaded.predict(X, confounder=people.sex), model.labels_)


def test_new_rows_are_blind_unless_the_attribute_is_given():
    X, people = customers(1200)
    model = quick(Auto, min_ratio=0.99).fit(X[:600], confounder=people.sex[:600])
    for confounder, is_met in ((None, False), (people.sex[600:], True)):
        found, overall = shares(model.predict(X[600:], confounder=confounder), people.sex[600:])
        assert ((found / overall).min(axis=None) >= 0.99 - 1e-12) == is_met


def test_each_attribute_is_bounded_and_their_intersections_on_request():
    X, people = customers()
    both = people.sex + people.region
    for intersections in (False, True):
        labels = quick(max_gap=0.02, intersections=intersections).fit_predict(X, confounder=people[["sex", "region"]])
        assert max(gap(labels, people.sex), gap(labels, people.region)) <= 0.02 + 1e-12
        assert (gap(labels, both) <= 0.02 + 1e-12) == intersections


def test_a_continuous_attribute_is_bounded_in_stated_bins(caplog):
    X, people = customers()
    with caplog.at_level(logging.INFO, "unconfound"):
        labels = quick(RUV, max_gap=0.03).fit_predict(X, confounder=people.age)
    assert "'age' is cut at its quartiles: '(-inf, " in caplog.text
    assert gap(labels, pd.qcut(people.age, 4)) <= 0.03 + 1e-12


def test_only_observed_values_are_counted():
    X, people = customers()
    sex = people.sex.mask((people.kind == 0) & (people.index % 9 > 0))
    with pytest.warns(UnconfoundWarning, match="unknown"):
        labels = quick(RUV, max_gap=0.02).fit_predict(X, confounder=sex)
    assert gap(labels[sex.notna()], sex.dropna()) <= 0.02 + 1e-12 < gap(labels, people.sex)


def test_a_group_smaller_than_the_gap_is_pointed_to_the_ratio():
    X, people = customers()
    sex = people.sex.mask(people.index < 9, "x")
    with pytest.warns(UnconfoundWarning, match="'x' hold no more .* min_ratio"):
        quick(RUV, max_gap=0.05).fit(X, confounder=sex)
    assert (shares(quick(RUV, max_gap=0.05, min_ratio=0.5).fit_predict(X, confounder=sex), sex)[0] > 0).all(axis=None)


@pytest.mark.parametrize(
    ("setting", "message"),
    [
        ({"max_gap": -0.1}, "max_gap"),
        ({"max_gap": 2}, "Two points are 0.02"),
        ({"max_gap": float("nan")}, "max_gap"),
        ({"max_gap": "0.1"}, "max_gap"),
        ({"min_ratio": 80}, "min_ratio"),
        ({"min_ratio": 0}, "min_ratio"),
        ({"intersections": True}, "needs a bound"),
        ({"max_gap": 0.001}, "tightest bound that can be met"),
    ],
)
def test_a_bad_bound_is_refused_before_training(any_method, data, setting, message):
    with pytest.raises(InputError, match=message):
        any_method(progress=never, **setting).fit(data.X[:7], confounder=list("aaabbbb"))


def test_a_bound_needs_groups(any_method, data):
    with pytest.raises(InputError, match="needs groups to balance"):
        any_method(max_gap=0.1, progress=never).fit(data.X)
