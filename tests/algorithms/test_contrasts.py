import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse, stats

from unconfound.algorithms.contrasts import contrasts, q_values
from unconfound.algorithms.dendrograms import children, cut, nodes


@given(st.integers(0, 10**6), st.booleans(), st.booleans())
def test_the_difference_is_that_of_a_regression_with_a_term_for_each_stratum(seed, has_gaps, is_sparse):
    rng = np.random.default_rng(seed)
    labels, strata = rng.integers(3, size=(2, 90))
    values = rng.poisson(1 + strata[:, None], (90, 4)).astype(float)
    values[(rng.random(values.shape) < 0.2) & has_gaps] = np.nan
    found = contrasts(sparse.csr_array(values) if is_sparse else values, labels, 3, strata)
    for cluster, column in np.ndindex(3, 4):
        known = ~np.isnan(values[:, column])
        own, is_inside = values[known, column], labels[known] == cluster
        design = np.column_stack([is_inside, np.eye(3)[strata[known]]])
        assert found.difference[cluster, column] == pytest.approx(np.linalg.lstsq(design, own)[0][0], abs=1e-9)
        assert found.observed[cluster, column] == is_inside.sum()
        assert found.inside[cluster, column] == pytest.approx(own[is_inside].mean())
        assert found.share_outside[cluster, column] == pytest.approx((own[~is_inside] > 0).mean())


def test_the_p_value_is_that_of_shuffling_within_strata_even_for_a_skewed_feature():
    rng = np.random.default_rng(0)
    strata, labels = np.arange(400) // 200, (np.arange(400) % 20 == 0).astype(int)
    values = rng.exponential(size=400) ** 1.5 * (1 + strata) + 3.5 * labels
    residuals = (values - pd.Series(values).groupby(strata).transform("mean").to_numpy()).reshape(2, 200)
    shuffled = rng.permuted(np.tile(residuals, (20_000, 1, 1)), axis=2)[..., ::20].sum((1, 2))
    by_shuffling = 2 * (shuffled >= residuals[:, ::20].sum()).mean()
    as_if_normal = 2 * stats.norm.sf(residuals[:, ::20].sum() / shuffled.std())
    assert contrasts(values[:, None], labels, 2, strata).p[1, 0] == pytest.approx(by_shuffling, rel=0.2)
    assert as_if_normal < 0.6 * by_shuffling


def test_fold_changes_and_the_test_across_samples():
    rng = np.random.default_rng(0)
    labels, samples = np.arange(600) % 2, np.arange(600) // 100
    counts = rng.poisson((50 + 150 * labels) * (1 + samples))
    logs = np.log1p(counts)
    found = contrasts(sparse.csr_array(logs[:, None]), labels, 2, samples, are_logs=True)
    means = pd.Series(logs).groupby([labels, samples]).mean()
    assert found.log2_fold_change[1, 0] == pytest.approx(2, abs=0.03)
    assert found.p_across_groups[1, 0] == pytest.approx(stats.ttest_rel(means[1], means[0]).pvalue, rel=1e-6)
    assert (found.groups[1, 0], found.groups_holding[1, 0]) == (6, 6)


def test_q_values_are_scipys():
    p = np.random.default_rng(0).random(50) ** 3
    np.testing.assert_allclose(q_values(np.append(p, np.nan)), np.append(stats.false_discovery_control(p), np.nan))


@given(st.integers(0, 10**6), st.integers(1, 9))
def test_the_node_of_each_cluster_holds_just_its_pieces(seed, n_clusters):
    rng, alive, merges = np.random.default_rng(seed), list(range(9)), []
    while len(alive) > 1:
        merges.append(sorted(rng.choice(alive, 2, replace=False)))
        alive.remove(merges[-1][1])
    merges = np.array(merges)
    members = [{piece} for piece in range(9)]
    for first, second in children(merges):
        members.append(members[first] | members[second])
    expected = [set(np.flatnonzero(cut(merges, n_clusters) == cluster)) for cluster in range(n_clusters)]
    assert [members[node] for node in nodes(merges, n_clusters)] == expected
