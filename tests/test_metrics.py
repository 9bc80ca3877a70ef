from itertools import permutations

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics import adjusted_mutual_info_score, mutual_info_score

from unconfound import InputError, UnconfoundWarning, metrics

pairs = st.lists(st.tuples(st.integers(0, 3), st.integers(0, 3)), min_size=1, max_size=30).map(
    lambda rows: np.array(rows).T
)


@given(pairs)
def test_accuracy_is_the_best_of_all_matchings(pair):
    truth, labels = pair
    best = max(np.mean(np.array(order)[labels] == truth) for order in permutations(range(4)))
    assert metrics.accuracy(truth, labels) == pytest.approx(best)


@given(pairs)
def test_balances_equal_naive_counts(pair):
    labels, groups = pair
    counts = [[np.sum((labels == k) & (groups == g)) for g in set(groups)] for k in set(labels)]
    assert metrics.balance_ratio(labels, groups) == pytest.approx(min(min(row) / max(row) for row in counts))
    assert metrics.balance_share(labels, groups) == pytest.approx(min(min(row) / sum(row) for row in counts))


def test_nmi_and_ari_of_a_table_worked_by_hand():
    truth, labels = [0, 0, 1, 1], [0, 0, 1, 2]
    assert metrics.nmi(truth, labels) == pytest.approx(1 / ((1 + 1.5) / 2))
    assert metrics.ari(truth, labels) == pytest.approx(4 / 7)


@pytest.mark.parametrize("balance", [metrics.balance_ratio, metrics.balance_share])
def test_an_empty_cluster_never_scores_as_fair(balance):
    assert balance([0, 0, 1, 1], list("abab")) > 0
    assert balance([0, 0, 1, 1], list("abab"), n_clusters=3) == 0


@pytest.mark.parametrize("name", metrics.__all__)
def test_unused_categories_and_unknown_values_change_nothing(name):
    score = getattr(metrics, name)
    groups = pd.Categorical([*"aabbab", None], categories=["z", "a", "b"])
    assert score([0, 0, 0, 1, 1, 1, 1], groups) == score([0, 0, 0, 1, 1, 1], list("aabbab"))


def test_leakage_runs_from_chance_to_nesting():
    rng = np.random.default_rng(0)
    groups = rng.integers(200, size=1000)
    assert metrics.leakage(rng.integers(5, size=1000), groups) < 0.02
    assert metrics.leakage(groups % 5, groups) == pytest.approx(1)
    assert metrics.leakage(groups, groups % 5) == pytest.approx(1)
    assert metrics.leakage(np.zeros(1000), np.zeros(1000)) == 0


def test_leakage_equals_a_naive_mean_over_every_shuffle():
    labels = [0, 0, 0, 1, 1, 2, 2]
    groups = [0, 0, 0, 1, 1, 1, 0]
    by_chance = np.mean([mutual_info_score(labels, shuffled) for shuffled in set(permutations(groups))])
    smaller_entropy = min(mutual_info_score(each, each) for each in (labels, groups))
    expected = (mutual_info_score(labels, groups) - by_chance) / (smaller_entropy - by_chance)
    assert 0 < metrics.leakage(labels, groups) == pytest.approx(expected)


@pytest.mark.parametrize(
    ("n_rows", "n_clusters", "n_groups"), [(30, 3, 2), (500, 6, 200), (20_000, 2, 3), (5000, 40, 30)]
)
def test_leakage_equals_the_adjusted_mutual_information_of_scikit_learn(n_rows, n_clusters, n_groups):
    rng = np.random.default_rng(0)
    groups = rng.choice(n_groups, n_rows, p=rng.dirichlet(np.ones(n_groups)))
    labels = np.where(rng.random(n_rows) < 0.6, groups % n_clusters, rng.integers(n_clusters, size=n_rows))
    expected = adjusted_mutual_info_score(labels, groups, average_method="min")
    assert metrics.leakage(labels, groups) == pytest.approx(expected, abs=1e-9)


@pytest.mark.parametrize("n_rows", [4, 7, 100])
def test_groups_of_one_row_each_lie_in_one_cluster(n_rows):
    assert metrics.leakage(np.arange(n_rows) % 3, np.arange(n_rows)) == 1


def test_unequal_lengths_are_refused():
    with pytest.raises(InputError, match=r"\(2,\) and \(3,\)"):
        metrics.accuracy([0, 1], [0, 1, 1])


def test_differently_ordered_indexes_are_refused():
    labels = pd.Series([0, 0, 1])
    with pytest.raises(InputError, match="index"):
        metrics.accuracy(labels, labels[::-1])


def test_measurements_in_place_of_groups_are_warned_of():
    labels = np.arange(60) % 3
    with pytest.warns(UnconfoundWarning, match="Cut them first"):
        metrics.leakage(labels, np.random.default_rng(0).normal(size=60))
    assert metrics.leakage(labels, labels + 0.5) == pytest.approx(1)
