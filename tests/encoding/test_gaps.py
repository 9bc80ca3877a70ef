import numpy as np

from unconfound.encoding.gaps import Filler


def correlated():
    rng = np.random.default_rng(0)
    whole = 5 + rng.normal(size=(500, 2)) @ rng.normal(size=(2, 10)) + rng.normal(0, 0.2, (500, 10))
    return whole, np.where(rng.random(whole.shape) < 0.3, np.nan, whole)


def test_a_filled_cell_is_the_gaussian_conditional_mean():
    _, gappy = correlated()
    filler = Filler.fit(gappy, np.random.default_rng(0))
    covariance = filler.loadings @ filler.loadings.T + np.eye(10)
    for row, filled in zip(gappy[:20], filler(gappy), strict=False):
        known = ~np.isnan(row)
        weights = np.linalg.solve(covariance[known][:, known], (row - filler.means)[known])
        np.testing.assert_allclose(filled, np.where(known, row, filler.means + covariance[:, known] @ weights))


def test_it_beats_column_means():
    whole, gappy = correlated()
    fillers = Filler.fit(gappy, np.random.default_rng(0)), Filler.by_means(gappy)
    ours, means = (np.mean((filler(gappy) - whole) ** 2) for filler in fillers)
    assert ours < means / 4
