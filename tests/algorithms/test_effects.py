import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import softmax
from scipy.stats import multivariate_normal

from unconfound.algorithms.corrections import gains
from unconfound.algorithms.effects import additive_fit, shrinkage
from unconfound.data.confounder import Confounder
from unconfound.model.kernels import GroupEffects


@pytest.mark.parametrize("size", [1, 300])
def test_effects_are_recovered_where_group_means_mislead(size):
    rng = np.random.default_rng(0)
    group = np.repeat([0, 1], 300)
    kind = rng.random(600) < np.where(group, 0.9, 0.1)
    shift = size * np.array([0.0, 2, 1])
    rows = np.outer(kind, [10, 0, 0]) + np.outer(group, shift) + rng.normal(size=(600, 3))
    effects = additive_fit(rows, Confounder.read(group, rows.shape).design(), 2, rng)[0]
    assert np.abs(effects[1] - effects[0] - shift).max() < 0.4
    assert np.abs(rows[300:].mean(0) - rows[:300].mean(0) - shift).max() > 7


def test_effects_equal_joint_least_squares_on_clear_clusters(data):
    design = Confounder.read(data.batch, data.X.shape).design()
    effects = design @ additive_fit(data.X, design, 3, np.random.default_rng(0))[0]
    joint = np.linalg.lstsq(np.hstack([design.toarray(), np.eye(3)[data.truth]]), data.X, rcond=None)[0]
    expected = design @ joint[:3]
    np.testing.assert_allclose(effects - effects.mean(0), expected - expected.mean(0), atol=1e-3)


def test_shrinkage_squeezes_only_the_direction_of_the_effect():
    effects = np.outer([-100, 100], [0.6, 0.8])
    squeeze = shrinkage(effects, 4.0)
    assert (effects @ squeeze).var(0).sum() == pytest.approx(4, rel=1e-3)
    np.testing.assert_allclose([0.8, -0.6] @ squeeze, [0.8, -0.6])


@pytest.mark.parametrize("gain", [1, 1.5, 10])
def test_only_a_plain_gain_is_found_and_a_batch_of_one_class_has_none(gain):
    rng, groups = np.random.default_rng(0), np.arange(900) % 3
    kind = np.where(groups == 0, 0, rng.integers(3, size=900))
    rows = 20 * np.eye(6)[kind] + rng.normal(size=(900, 6))
    assert rows[groups == 1].var(0).sum() > 25 * rows[groups == 0].var(0).sum()
    rows[groups == 2] *= gain
    found = gains(rows, groups)
    if gain < 10:
        assert found.tolist() == [1, 1, 1]
    else:
        assert found[2] / found[1] == pytest.approx(10, rel=0.1)


@given(st.integers(0, 10**6), st.integers(1, 3))
def test_the_effect_taken_out_is_that_of_a_plain_loop_over_the_groups(seed, n_groups):
    rng = np.random.default_rng(seed)
    scales, shifts, prototypes = rng.uniform(0.5, 2, n_groups), rng.normal(size=(n_groups, 3)), rng.normal(size=(4, 3))
    shares = rng.dirichlet(np.ones(4 * n_groups + 4)).reshape(-1, 4)
    of_shifts = np.cov(rng.normal(size=(3, 6)))
    values, vectors = np.linalg.eigh(np.eye(3) + of_shifts)
    rows, expected = rng.normal(0, 2, (5, 3)), []
    for row in rows:
        scores, corrected = [], []
        for gain, shift, own in zip(scales, shifts, shares, strict=False):
            scores.append(max(np.log(own) + multivariate_normal(row, gain**2).logpdf(gain * (prototypes + shift))))
            corrected.append(row / gain - shift)
        unknown = np.log(shares[-1]) + multivariate_normal(row, np.eye(3) + of_shifts).logpdf(prototypes)
        scores.append(max(unknown))
        corrected.append(row - of_shifts @ np.linalg.solve(np.eye(3) + of_shifts, row - softmax(unknown) @ prototypes))
        expected.append(softmax(scores) @ corrected)
    layer = GroupEffects(scales, shifts, prototypes, np.log(shares), vectors / np.sqrt(values) @ vectors.T)
    np.testing.assert_allclose(layer(rows), expected, atol=1e-8)


@pytest.mark.parametrize("gain", [1, 1.5])
def test_clusters_to_spare_do_not_hide_a_shift(gain):
    rng, kind, group = np.random.default_rng(0), np.arange(240) % 3, np.arange(240) % 2
    rows = 10 * np.eye(6)[kind] * np.where(group, gain, 1)[:, None] + 30 * group[:, None] + rng.normal(size=(240, 6))
    effects = additive_fit(rows, Confounder.read(group, rows.shape).design(), 10, None)[0]
    shift = np.abs(effects[1] - effects[0])
    assert 29 < shift.min() <= shift.max() < 21 + 10 * gain  # within the kinds' own shifts
