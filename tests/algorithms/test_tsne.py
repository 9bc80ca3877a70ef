import numpy as np
from scipy.spatial.distance import pdist, squareform
from scipy.special import rel_entr
from sklearn.decomposition import PCA
from sklearn.manifold import trustworthiness

from unconfound.algorithms.tsne import affinities, gradient, tsne


def test_the_gradient_is_that_of_the_divergence():
    rng = np.random.default_rng(0)
    targets, plane = affinities(rng.normal(size=(130, 5)), 10), rng.normal(size=(130, 2))

    def divergence(plane):
        kernels = squareform(1 / (1 + pdist(plane, "sqeuclidean")))
        return rel_entr(targets, kernels / kernels.sum()).sum()

    direction = 1e-5 * rng.normal(size=plane.shape)
    change = (divergence(plane + direction) - divergence(plane - direction)) / 2
    np.testing.assert_allclose((gradient(plane, targets, 1) * direction).sum(), change, rtol=1e-4)


def test_each_row_has_the_perplexity_that_was_asked_for():
    angles = np.linspace(0, 2 * np.pi, 100, endpoint=False)  # on a ring, symmetry changes nothing
    chances = 100 * affinities(np.column_stack([np.cos(angles), np.sin(angles)]), 8)
    np.testing.assert_allclose(chances.sum(1), 1, rtol=1e-5)
    np.testing.assert_allclose(np.exp(-rel_entr(chances, 1).sum(1)), 8, rtol=1e-3)


def test_clusters_that_two_components_mix_lie_apart():
    points = 10 * np.eye(12)[np.arange(360) % 12] + np.random.default_rng(0).normal(size=(360, 12))
    assert trustworthiness(points, PCA(2).fit_transform(points)) < 0.9 < 0.98 < trustworthiness(points, tsne(points))


def test_many_repeats_and_any_scale_give_finite_places():
    points = np.random.default_rng(0).normal(size=(12, 4))[np.minimum(np.arange(200), 11)]
    for scale in (1e-20, 1, 1e20):
        assert np.isfinite(tsne((scale * points).astype(np.float32))).all()


def test_a_few_rows_keep_their_pairs():
    rng = np.random.default_rng(0)
    plane = tsne(rng.normal(size=(6, 10)) + 5 * rng.normal(size=(3, 10))[np.arange(6) % 3])
    distances = np.linalg.norm(plane[:, None] - plane, axis=2)
    assert list(distances.argsort(1)[:, 1]) == [3, 4, 5, 0, 1, 2]
