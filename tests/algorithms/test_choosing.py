"""The parts of a choice without labels."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import entropy
from sklearn.cluster import KMeans
from sklearn.metrics import adjusted_rand_score

from unconfound import metrics
from unconfound.algorithms import corrections, mixtures, score, voting
from unconfound.algorithms.groupings import interpolation_weights
from unconfound.algorithms.neighbours import nearest
from unconfound.data.matrices import indicators
from unconfound.methods.auto.ranking import Vote


def test_the_likelihood_equals_its_definition():
    rng = np.random.default_rng(0)
    labels, groups, rows = rng.integers(3, size=80), rng.integers(2, size=80), rng.normal(size=(80, 3))
    design = np.hstack([np.eye(3)[labels], np.eye(2)[groups]])
    additive = rows - design @ np.linalg.lstsq(design, rows)[0]
    residuals = []
    for row in range(80):
        others = (labels == labels[row]) & (groups == groups[row]) & (np.arange(80) != row)
        residuals.append(additive[row] - additive[others].sum(0) / (others.sum() + 10))
    given_group = entropy(np.bincount(2 * labels + groups)) - entropy(np.bincount(groups))
    expected = -np.linalg.slogdet(np.transpose(residuals) @ residuals / 80)[1] / 2 - score._COST_OF_LABELS * given_group
    assert score.likelihood(rows, labels, indicators(groups), indicators(groups)) == pytest.approx(expected, abs=1e-3)


@given(st.integers(0, 10**6), st.integers(1, 6))
def test_agreement_is_the_adjusted_rand_index_and_a_vote_keeps_the_leaders_clusters(seed, n_clusters):
    rng = np.random.default_rng(seed)
    labelings = list(rng.integers(n_clusters, size=(4, 25)))
    agreements = voting.agreements(labelings)
    np.testing.assert_allclose(agreements, [[adjusted_rand_score(a, b) for a in labelings] for b in labelings])
    vote = Vote.of(labelings, -rng.random(4), agreements, n_clusters)
    assert set(vote.labels) >= set(labelings[vote.leader])
    np.testing.assert_array_equal(vote.shares.argmax(1), vote.labels)
    np.testing.assert_allclose(vote.shares.sum(1), 1)


def test_a_vote_mends_errors_that_the_candidates_do_not_share():
    rng, truth = np.random.default_rng(0), np.arange(600) % 3
    noisy = [np.where(rng.random(600) < 0.2, rng.integers(3, size=600), truth) for _ in range(7)]
    labelings = [rng.permutation(3)[each] for each in noisy]
    vote = Vote.of(labelings, np.zeros(7), voting.agreements(labelings), 3)
    assert max(metrics.accuracy(truth, each) for each in labelings) < 0.92 < 0.99 < metrics.accuracy(truth, vote.labels)


def test_mixtures_mend_what_kmeans_gets_wrong():
    rng, truth = np.random.default_rng(0), (np.arange(1000) < 150).astype(int)
    rows = rng.normal(size=(1000, 4)) + 3.5 * np.eye(4)[0] * truth[:, None]
    start = KMeans(2, random_state=0).fit_predict(rows)
    assert metrics.accuracy(truth, mixtures.shared_covariance_mixture(rows, start)) > metrics.accuracy(truth, start)
    rows = rng.normal(size=(1000, 4)) * np.where(truth, 0.2, 1.5)[:, None] + 4 * np.eye(4)[0] * truth[:, None]
    start = KMeans(2, random_state=0).fit_predict(rows)
    before, after = (
        1 - metrics.accuracy(truth, each) for each in (start, mixtures.own_covariance_mixture(rows, start))
    )
    assert after < before / 2


def test_whitening_the_noise_brings_out_a_quiet_contrast():
    rng, truth = np.random.default_rng(0), np.arange(600) % 2
    rows = np.column_stack([truth - 0.5 + rng.normal(0, 0.05, 600), rng.normal(size=(600, 6))])
    whitened = corrections.whitened_noise(rows, nearest(rows, 5))
    before, after = ((truth[nearest(each, 15)] == truth[:, None]).mean() for each in (rows, whitened))
    assert after > before + 0.03


def test_a_continuous_confounder_is_corrected_without_steps():
    rng, dose = np.random.default_rng(0), np.linspace(0, 1, 3000)
    rows = np.column_stack([3 * dose, rng.normal(0, 0.02, 3000)])
    memberships = interpolation_weights(dose)
    np.testing.assert_allclose(memberships.sum(1), 1)
    smooth, binned = (
        np.abs(np.diff(corrections.locally_shifted(rows, each, 1, 1, rng)[:, 0])).max()
        for each in (memberships, indicators(pd.qcut(dose, 6).codes))
    )
    assert smooth < 0.01 < 0.2 < binned
