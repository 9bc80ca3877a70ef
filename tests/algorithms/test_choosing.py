"""The parts of a choice without labels."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import entropy, multivariate_normal, multivariate_t
from sklearn.cluster import KMeans
from sklearn.metrics import adjusted_rand_score

from unconfound import metrics
from unconfound.algorithms import corrections, mixtures, score, voting
from unconfound.algorithms.cells import _STEPS, Moments, memberships
from unconfound.algorithms.groupings import interpolation_weights
from unconfound.algorithms.neighbours import nearest
from unconfound.data.matrices import indicators
from unconfound.methods.auto.candidates import Candidate
from unconfound.methods.auto.hierarchy import silhouette
from unconfound.methods.auto.vote import Vote, favouring


@given(st.integers(0, 10**6), st.integers(1, 4), st.integers(1, 3))
def test_the_likelihood_of_cells_is_that_of_least_squares_on_their_rows(seed, n_clusters, n_groups):
    rng = np.random.default_rng(seed)
    cells, groups = rng.permutation(80) % 12, rng.permutation(80) % n_groups
    of_cells = rng.permutation(12) % n_clusters
    labels = of_cells[cells]
    rows = rng.normal(size=(80, 3)) + rng.normal(size=(4, 3))[labels] + rng.normal(size=(3, 3))[groups]
    design = np.hstack([np.eye(n_clusters)[labels], np.eye(n_groups)[groups]])
    residuals = rows - design @ np.linalg.lstsq(design, rows)[0]
    given_group = entropy(np.bincount(n_groups * labels + groups)) - entropy(np.bincount(groups))
    expected = -np.linalg.slogdet(residuals.T @ residuals / 80)[1] / 2 - score._COST_OF_LABELS * given_group
    likelihood = score.Likelihood.of(rows, cells, indicators(groups), groups)
    assert likelihood(memberships(of_cells)) == pytest.approx(expected, abs=2e-3)  # which allows for its ridge


def vote_of(labelings, scores, sizes, n_clusters):
    candidates = [Candidate(str(number), labels) for number, labels in enumerate(labelings)]
    return Vote.of(candidates, {"score": scores}, {"score": 1.0}, sizes, n_clusters)


@given(st.integers(0, 10**6), st.integers(1, 6))
def test_agreement_is_the_adjusted_rand_index_of_the_rows_and_a_vote_keeps_the_leaders_clusters(seed, n_clusters):
    rng = np.random.default_rng(seed)
    labelings, sizes = list(rng.integers(n_clusters, size=(3, 25))), rng.integers(1, 5, 25)
    expected = [[adjusted_rand_score(a.repeat(sizes), b.repeat(sizes)) for a in labelings] for b in labelings]
    np.testing.assert_allclose(voting.agreements(labelings, sizes.astype(float)), expected, atol=1e-12)
    vote = vote_of(labelings, rng.random(3), sizes, n_clusters)
    assert set(vote.labels) >= set(labelings[int(vote.ranking.names[0])])
    np.testing.assert_allclose(vote.shares.sum(1), 1)
    shares = favouring(vote.shares, vote.labels)
    np.testing.assert_array_equal(shares.argmax(1), vote.labels)
    np.testing.assert_allclose(shares.sum(1), 1)


@given(st.integers(0, 10**6), st.integers(2, 8))
def test_the_silhouette_leaves_each_cell_out_of_its_own_centroid(seed, n_clusters):
    rng = np.random.default_rng(seed)
    points, labels, sizes = rng.normal(size=(12, 3)), rng.permutation(12) % n_clusters, 1 + 4 * rng.random(12)
    widths = np.zeros(12)
    for cell, own in enumerate(labels):
        members = [(labels == cluster) & (np.arange(12) != cell) for cluster in range(n_clusters)]
        if members[own].any():
            apart = [np.linalg.norm(points[cell] - np.average(points[each], 0, sizes[each])) for each in members]
            inside = apart.pop(own)
            widths[cell] = (min(apart) - inside) / max(min(apart), inside)
    assert silhouette(points, labels, sizes) == pytest.approx(np.average(widths, weights=sizes), abs=1e-6)


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("has_own_shapes", [False, True])
def test_with_one_row_a_cell_the_mixtures_are_those_of_the_rows(seed, has_own_shapes):
    rng, truth = np.random.default_rng(seed), np.repeat(range(3), [80, 40, 30])
    rows = 3 * np.eye(4)[truth] + rng.normal(size=(150, 4)) * rng.uniform(0.3, 1.5, (3, 4))[truth]
    rows -= rows.mean(0)
    labels = start = np.where(rng.random(150) < 0.4, rng.integers(3, size=150), truth)
    for _ in range(_STEPS):
        members = [rows[labels == cluster] for cluster in range(3)]
        scatters = [len(own) * np.cov(own.T, bias=True) for own in members]
        pooled, prior_rows = mixtures.with_a_ridge(sum(scatters) / 150, 150), 4 * mixtures.PRIOR_ROWS_A_COLUMN
        densities = []
        for own, scatter in zip(members, scatters, strict=True):
            shape = (scatter + prior_rows * pooled) / (len(own) + prior_rows)
            heavy = multivariate_t(own.mean(0), shape, mixtures.DEGREES_OF_FREEDOM)
            densities.append(
                len(own) * (heavy if has_own_shapes else multivariate_normal(own.mean(0), pooled)).pdf(rows)
            )
        labels = np.argmax(densities, 0)
    moments = Moments(rows, np.arange(150))
    np.testing.assert_array_equal((moments.own_shapes if has_own_shapes else moments.shared_shape)(start), labels)
    assert (labels != start).sum() > 20


def test_a_vote_mends_errors_that_the_candidates_do_not_share():
    rng, truth = np.random.default_rng(0), np.arange(600) % 3
    noisy = [np.where(rng.random(600) < 0.2, rng.integers(3, size=600), truth) for _ in range(7)]
    labelings = [rng.permutation(3)[each] for each in noisy]
    vote = vote_of(labelings, np.zeros(7), np.ones(600), 3)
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
    whitened = corrections.whitened_noise(rows, nearest(rows, 5), np.zeros((7, 7)))
    before, after = ((truth[nearest(each, 15)] == truth[:, None]).mean() for each in (rows, whitened))
    assert after > before + 0.03


def test_a_continuous_confounder_is_corrected_without_steps():
    rng, dose = np.random.default_rng(0), np.linspace(0, 1, 3000)
    rows = np.column_stack([3 * dose, rng.normal(0, 0.02, 3000)])
    weights = interpolation_weights(dose)
    np.testing.assert_allclose(weights.sum(1), 1)
    smooth, binned = (
        np.abs(np.diff(corrections.locally_shifted(rows, each, 1, 1)[:, 0])).max()
        for each in (weights, indicators(pd.qcut(dose, 6).codes))
    )
    assert smooth < 0.01 < 0.2 < binned
