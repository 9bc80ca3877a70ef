import re
import subprocess
import sys
from fractions import Fraction
from itertools import product

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse
from scipy.optimize import LinearConstraint, milp

from tests.support import shares
from unconfound import InputError
from unconfound.algorithms.balance.assignment import balanced_labels
from unconfound.algorithms.balance.bounds import Attribute, Bound
from unconfound.algorithms.balance.feasibility import require_feasible

bounds = st.builds(Bound, st.sampled_from([0.01, 0.03, 0.1, 0.2]), st.sampled_from([None, 0.5, 0.9])) | st.builds(
    Bound, st.none(), st.sampled_from([0.5, 0.8])
)


def attribute(codes, name="group"):
    groups, codes = np.unique(codes, return_inverse=True)
    unknown = int(groups[0] == -1)
    return Attribute(name, [f"g{group}" for group in groups[unknown:]], codes - unknown)


def problem(n_rows, n_clusters, n_groups, seed, unknown=0.0):
    """Costs with clear favourites, and groups that follow them."""
    rng = np.random.default_rng(seed)
    favourite = np.arange(n_rows) % n_clusters
    costs = rng.random((n_rows, n_clusters)) + (favourite[:, None] != np.arange(n_clusters)) * rng.uniform(1, 3)
    attributes = []
    for count in n_groups:
        codes = np.where(rng.random(n_rows) < 0.4, favourite % count, rng.integers(count, size=n_rows))
        attributes.append(attribute(np.where(rng.random(n_rows) < unknown, -1, codes)))
    return costs, attributes


def meets(labels, attributes, bound):
    """The definition, in exact fractions."""
    gap, ratio = Fraction(str(bound.max_gap or 1)), Fraction(str(bound.min_ratio or 0))
    for each, cluster in product(attributes, set(labels)):
        known, members = each.codes[each.codes >= 0], each.codes[(each.codes >= 0) & (labels == cluster)]
        for group in set(known):
            if not len(members):
                return False
            overall, share = (Fraction(int((rows == group).sum()), len(rows)) for rows in (known, members))
            if abs(share - overall) > gap or share < ratio * overall:
                return False
    return True


def least_cost(costs, attributes, bound, floors, integer=True):
    """One variable for each row and cluster."""
    n_rows, n_clusters = costs.shape

    def in_each_cluster(weights, low):
        return LinearConstraint(sparse.kron(np.array([weights], float), sparse.eye(n_clusters)), low)

    rules = [LinearConstraint(sparse.kron(sparse.eye(n_rows), np.ones((1, n_clusters))), 1, 1)]
    rules.append(in_each_cluster(np.ones(n_rows), floors))
    for each in attributes:
        known, gap = each.codes >= 0, bound.max_gap or 1
        rules.append(in_each_cluster(known, 1))
        for group in range(len(each.groups)):
            inside = each.codes == group
            share = inside.sum() / known.sum()
            rules.append(in_each_cluster(inside - max(share - gap, (bound.min_ratio or 0) * share) * known, 0))
            rules.append(in_each_cluster((share + gap) * known - inside, 0))
    return milp(costs.ravel(), integrality=integer, bounds=(0, 1), constraints=rules, options={"mip_rel_gap": 0}).fun


@settings(max_examples=20)
@given(
    st.integers(9, 28),
    st.integers(2, 3),
    st.sampled_from([[2], [3], [2, 2]]),
    st.integers(0, 999),
    st.sampled_from([0, 0.15]),
    bounds,
)
def test_small_cases_meet_the_bound_within_1_percent_of_the_optimum(n_rows, n_clusters, groups, seed, unknown, bound):
    costs, attributes = problem(n_rows, n_clusters, groups, seed, unknown)
    costs -= costs.min(1, keepdims=True)  # the strictest reading: 1% of what the bound adds
    best = least_cost(costs, attributes, bound, np.ceil(np.bincount(costs.argmin(1)) / 2))
    best = least_cost(costs, attributes, bound, 1) if best is None else best
    if best is None:
        with pytest.raises(InputError, match="No assignment"):
            balanced_labels(costs, attributes, bound)
        return
    labels = balanced_labels(costs, attributes, bound)
    assert meets(labels, attributes, bound)
    assert len(set(labels)) == n_clusters
    assert costs[np.arange(n_rows), labels].sum() <= 1.01 * best + 1e-9


@settings(max_examples=6)
@given(st.integers(1300, 2500), st.integers(2, 5), st.sampled_from([[2], [4], [2, 3]]), st.integers(0, 999), bounds)
def test_large_cases_meet_the_bound_within_1_percent_of_the_relaxation(n_rows, n_clusters, groups, seed, bound):
    costs, attributes = problem(n_rows, n_clusters, groups, seed, unknown=0.05)
    labels = balanced_labels(costs, attributes, bound)
    assert meets(labels, attributes, bound)
    floors = np.bincount(costs.argmin(1)) / 2
    assert costs[np.arange(n_rows), labels].sum() <= 1.01 * least_cost(costs, attributes, bound, floors, integer=False)


def test_the_blind_labels_of_these_problems_do_break_the_bounds():
    costs, attributes = problem(1500, 3, [2], 0)
    assert not meets(costs.argmin(1), attributes, Bound(0.1))
    np.testing.assert_array_equal(balanced_labels(costs, attributes, Bound(0.5)), costs.argmin(1))


@pytest.mark.parametrize("n_rows", [40, 20_000])
def test_clusters_that_are_the_groups_do_not_empty(n_rows):
    groups = np.arange(n_rows) % 2
    costs = np.array([[0.0, 100.0], [1.0, 0.0]])[groups]  # emptying cluster 1 would be cheapest
    labels = balanced_labels(costs, [attribute(groups)], Bound(0.02))
    assert meets(labels, [attribute(groups)], Bound(0.02))
    assert np.bincount(labels).min() >= n_rows / 4


def test_a_cluster_that_no_row_wants_stays_empty():
    costs, attributes = problem(60, 2, [2], 0)
    labels = balanced_labels(np.insert(costs, 1, 9.0, axis=1), attributes, Bound(0.05))
    assert set(labels) == {0, 2}


@pytest.mark.parametrize("check", ["before training", "with costs"])
@pytest.mark.parametrize(
    ("codes", "n_clusters"), [([0] * 3 + [1] * 4, 2), ([0] * 4 + [1] * 3 + [2] * 2, 2), ([0] * 3 + [1] * 5, 3)]
)
def test_an_impossible_gap_names_a_cluster_a_group_and_the_tightest_bound(check, codes, n_clusters):
    groups = [attribute(codes)]
    costs = np.eye(n_clusters)[np.arange(len(codes)) % n_clusters] * -1

    def solve(bound):
        return (
            require_feasible(groups, bound, n_clusters)
            if check == "before training"
            else balanced_labels(costs, groups, bound)
        )

    with pytest.raises(InputError, match=r"cluster \d would have \d of its \d rows .* group 'g\d' of 'group'") as error:
        solve(Bound(0.01))
    tightest = float(re.search(r"can be met is max_gap=(\S+)\. ", str(error.value))[1])
    solve(Bound(tightest))
    splits = (
        np.array(split) for split in product(range(n_clusters), repeat=len(codes)) if len(set(split)) == n_clusters
    )
    assert not any(meets(split, groups, Bound(round(0.99 * tightest, 6))) for split in splits)


def test_a_group_with_fewer_rows_than_clusters_meets_no_ratio():
    with pytest.raises(InputError, match=r"0 of its .* 'g1'.*No min_ratio above 0"):
        require_feasible([attribute([0] * 998 + [1] * 2)], Bound(min_ratio=0.8), 3)


def test_too_many_combinations_are_refused():
    with pytest.raises(InputError, match="Merge small groups"):
        require_feasible([attribute(np.arange(4000) % 1000)], Bound(0.1), 30)


def test_a_bound_and_its_price_import_no_torch_and_only_the_base_of_scikit_learn():
    program = """
import sys, sklearn.base, sklearn.utils
before = set(sys.modules)
import unconfound.algorithms.balance.bounds, unconfound.algorithms.balance.price
print(*(name for name in set(sys.modules) - before if name.startswith(("torch", "sklearn"))))
"""
    assert subprocess.check_output([sys.executable, "-c", program], text=True).split() == []


@pytest.mark.parametrize(("n_groups", "max_gap"), [(4, 0.005), (7, 0.005)])
def test_a_bound_that_dealing_the_rows_meets_is_met_on_many_intersections(n_groups, max_gap):
    rng = np.random.default_rng(0)
    costs = rng.normal(size=(20_000, 8))
    columns = {name: (rng.integers(n_groups, size=20_000) + (costs[:, 0] > 1)) % n_groups for name in "abc"}
    columns["a"][costs[:, 1] < -2] = 0
    attributes = Attribute.all_of(
        {name: pd.Categorical(each.astype(str)) for name, each in columns.items()}, intersections=True
    )
    labels = balanced_labels(costs, attributes, Bound(max_gap))
    for attribute in attributes:
        inside, overall = shares(labels, attribute.codes)
        assert (inside - overall).abs().max().max() <= max_gap
    assert (labels == costs.argmin(1)).mean() > 0.9
