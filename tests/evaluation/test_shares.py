import numpy as np
import pandas as pd
import pytest
from fairlearn.metrics import MetricFrame, demographic_parity_difference, selection_rate
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import binomtest

from tests.evaluation.test_leakage import kinds
from tests.support import customers
from unconfound import audit, metrics
from unconfound.algorithms.balance.bounds import Attribute, achieved, wilson_interval


@pytest.mark.parametrize("seed", range(3))
def test_gaps_agree_with_fairlearn(seed):
    rng = np.random.default_rng(seed)
    groups = rng.choice(list("abc"), 500, p=[0.6, 0.3, 0.1])
    labels = np.where((groups == "b") & (rng.random(500) < 0.3), 0, rng.integers(4, size=500))
    result = audit(labels, groups, sensitive=True)
    shares = result.to_dict()["confounders"][0]["shares"]

    def rates(chosen, by):
        return MetricFrame(metrics=selection_rate, y_true=chosen, y_pred=chosen, sensitive_features=by)

    chances = [rates(labels == k, groups) for k in range(4)]
    assert result.max_gap == pytest.approx(max(rates(groups == g, labels).difference("to_overall") for g in "abc"))
    assert result.min_ratio == pytest.approx(min(each.group_min() / each.overall for each in chances))
    parity = max(demographic_parity_difference(labels == k, labels == k, sensitive_features=groups) for k in range(4))
    assert shares["parity_difference"] == pytest.approx(parity)
    assert shares["balance_ratio"] == metrics.balance_ratio(labels, groups)
    assert shares["balance_share"] == metrics.balance_share(labels, groups)


@given(st.integers(1, 500), st.floats(0, 1))
def test_intervals_are_wilsons(trials, share):
    hits = round(share * trials)
    expected = binomtest(hits, trials).proportion_ci(method="wilson")
    np.testing.assert_allclose(wilson_interval(np.array(hits), np.array(trials)), expected, atol=1e-6)


def test_an_imbalance_that_only_intersections_show():
    sex, region = np.tile(["f", "f", "m", "m"], 100), np.tile(["n", "s"], 200)
    result = audit((sex == "f") ^ (region == "n"), {"sex": sex, "region": region}, sensitive=True)
    assert (result.max_gap, result.to_dict()["intersections"]["shares"]["max_gap"]) == (0, 0.25)
    assert "0.0 percentage points from the mix of each of 'sex', 'region'" in result.verdict
    assert result.verdict.endswith("combinations, 25.0 percentage points), but the segments differ in 'sex & region'.")


def test_small_groups_and_unknown_values_stand_apart():
    groups = ["a"] * 100 + ["b"] * 100 + ["c"] + [None] * 9
    result = audit(np.arange(210) % 2, groups, sensitive=True)
    shares = result.to_dict()["confounders"][0]["shares"]
    assert (shares["groups"], shares["small_groups"]) == (["a", "b"], {"c": 1})
    assert (shares["unknown"], shares["unlisted"]) == ([4, 5], [1, 0])
    assert shares["min_ratio"] == 0 < 0.99 < shares["scarcest_listed"]["share"] / shares["scarcest_listed"]["overall"]
    assert kinds(result) == {"small-groups", "unknown-values"}


def test_the_verdict_depends_on_what_was_named_and_never_says_fair():
    _, people = customers()
    nuisance, attribute = (audit(people.kind, people.sex, sensitive=flag) for flag in (False, True))
    assert (nuisance.verdict, attribute.verdict) == (
        "Check before use: the clusters follow 'sex'.",
        "Check before use: the segments differ in 'sex'.",
    )
    mirrored = audit(pd.Series(0, people.index).groupby(people.sex).cumcount() % 3, people.sex, sensitive=True)
    assert mirrored.verdict.startswith("Ready to use: no segment strays more than 0.")
    assert (
        repr(mirrored).count("fair")
        == repr(mirrored).count("do not establish that any use of the segments is fair")
        == 1
    )


def test_a_cluster_in_one_group_is_flagged_but_not_one_that_mirrors_a_large_group():
    labels = np.arange(900) % 3
    result = audit(labels, np.where(labels == 2, "a", np.tile(["a", "b"], 450)))
    (warning,) = (each for each in result.warnings if "live in one group" in each)
    assert "cluster 2 is 100% 'a'" in warning
    assert "Compare those clusters' traits" in warning
    assert not audit(labels, np.arange(900) < 60).warnings


HALVES, CLUSTERS = np.tile(["f", "m"], 2500), np.arange(5000) // 2 % 20


@pytest.mark.parametrize(
    ("labels", "groups", "kind"),
    [
        (np.r_[CLUSTERS, [20] * 15], np.r_[HALVES, ["f"] * 15], "lonely-cluster"),
        (np.r_[CLUSTERS, [-1] * 150], np.r_[HALVES, ["x"] * 150], "uneven-noise"),
        (np.where(HALVES == "f", -1, CLUSTERS), HALVES, "uneven-noise"),
        (np.where(HALVES == "f", -1, 0), HALVES, "uneven-noise"),
        (CLUSTERS, np.where(CLUSTERS == 0, HALVES, None), "unmeasured"),
        (np.arange(6) % 2, list("ababab"), "small-groups"),
    ],
)
@pytest.mark.parametrize("sensitive", [False, True])
def test_trouble_that_an_overall_test_misses_is_never_good_news(labels, groups, kind, sensitive):
    assert 'class="clean"' in audit(CLUSTERS, HALVES, sensitive=sensitive).to_html()
    result = audit(labels, groups, sensitive=sensitive)
    assert kind in kinds(result)
    assert 'class="clean"' not in result.to_html()


def test_a_flag_cites_the_cell_that_raised_it():
    labels = np.r_[np.arange(4500) % 2, [0] * 160, [1] * 338, 1, 1]
    result = audit(labels, np.repeat(["A", "B", "tiny"], [4500, 498, 2]), sensitive=True)
    assert "'B' is 6.6% (160 rows) of cluster 0" in result.warnings[0]


def test_several_attributes_raise_no_more_false_alarms_than_one():
    draws = [np.random.default_rng(seed).integers(3, size=(300, 4)) for seed in range(100)]
    assert sum("unbalanced" in kinds(audit(each[:, 0], each[:, 1:], sensitive=True)) for each in draws) <= 7


def test_the_audit_and_the_bound_measure_the_gap_and_ratio_of_a_naive_count():
    rng = np.random.default_rng(0)
    labels = rng.integers(4, size=300)
    codes = np.where(labels == 1, -1, rng.integers(-1, 3, size=300))  # one cluster has no row of known group
    known = codes >= 0
    pairs = [
        (np.mean(codes[known & (labels == k)] == g), np.mean(codes[known] == g)) for k in (0, 2, 3) for g in range(3)
    ]
    gap = max(abs(share - overall) for share, overall in pairs)
    ratio = min(share / overall for share, overall in pairs)

    assert achieved(labels, [Attribute("group", list("abc"), codes)]) == pytest.approx((gap, ratio))
    result = audit(labels, pd.Categorical.from_codes(codes, list("abc")))
    assert (result.max_gap, result.min_ratio) == pytest.approx((gap, ratio))
    assert result.to_dict()["confounders"][0]["clusters"]["max_gap"] == result.max_gap
