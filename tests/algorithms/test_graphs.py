import numpy as np
import pytest
from scipy import sparse
from sklearn.neighbors import NearestNeighbors

from unconfound.algorithms import graphs
from unconfound.algorithms.neighbours import nearest
from unconfound.algorithms.score import quality
from unconfound.methods.auto.search import _ranking


@pytest.fixture(params=[60, 400])
def case(request):
    rng = np.random.default_rng(0)
    labels = np.arange(request.param) % 3
    points = 2 * np.eye(4)[labels] + rng.normal(size=(request.param, 4))
    return points, graphs.neighbour_graph(nearest(points, 6)), labels


def test_modularity_and_quality_equal_their_definitions(case):
    points, graph, labels = case
    weights, same = graph.toarray().astype(float), labels[:, None] == labels
    degrees = weights.sum(1)
    modularity = ((weights - np.outer(degrees, degrees) / degrees.sum()) * same).sum() / degrees.sum()
    assert graphs.modularity(graph, labels) == pytest.approx(modularity, rel=1e-5)
    cohesion = np.mean([(weights * same)[labels == k].sum() / degrees[labels == k].sum() for k in range(3)])
    explained = 1 - sum(points[labels == k].var(0).sum() * np.mean(labels == k) for k in range(3)) / points.var(0).sum()
    assert quality(labels, graph, points, 3) == pytest.approx(cohesion + 0.25 * modularity + 0.1 * explained, rel=1e-5)


def test_the_spectrum_is_that_of_the_normalised_laplacian(case):
    expected = np.linalg.eigvalsh(sparse.csgraph.laplacian(case[1].toarray(), normed=True))[:5]
    np.testing.assert_allclose(graphs.spectrum(case[1], 5, np.random.default_rng(0))[0], expected, atol=0.005)


def test_merging_spares_a_small_island():
    points = np.r_[np.random.default_rng(0).normal(size=(300, 2)), 50 + np.eye(8, 2)]
    pieces = np.r_[np.digitize(points[:300, 0], [-1, 0, 1]), [4] * 8]
    merged = graphs.merged(graphs.neighbour_graph(nearest(points, 5)), pieces, 2)
    np.testing.assert_array_equal(merged, np.arange(308) >= 300)


@pytest.mark.parametrize(("n_rows", "recall"), [(500, 1.0), (9_000, 0.9)])
def test_nearest_finds_the_true_neighbours(n_rows, recall):
    points = np.random.default_rng(0).normal(size=(n_rows, 8))
    exact = NearestNeighbors(n_neighbors=5).fit(points).kneighbors(return_distance=False)
    assert (nearest(points, 5)[:, :, None] == exact[:, None]).any(2).mean() >= recall


def test_a_call_is_close_only_against_other_clusters():
    same, other = np.arange(40) % 2, np.arange(40) // 20
    assert "clear call: the best with other clusters (c;" in str(
        _ranking("abc", [0.999, 1, 0.8], [same, 1 - same, other])
    )
    assert "close call" in str(_ranking("ab", [0.999, 1], [same, other]))
