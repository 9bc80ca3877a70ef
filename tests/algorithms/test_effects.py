import numpy as np
import pytest

from unconfound.algorithms.effects import additive_fit, shrinkage
from unconfound.data.confounder import Confounder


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
