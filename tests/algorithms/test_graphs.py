import numpy as np
import pytest
from scipy import sparse
from sklearn.metrics import mutual_info_score
from sklearn.neighbors import NearestNeighbors

from unconfound.algorithms import graphs, score
from unconfound.algorithms.neighbours import nearest


@pytest.fixture(params=[60, 400])
def case(request):
    rng = np.random.default_rng(0)
    labels = np.arange(request.param) % 3
    points = 2 * np.eye(4)[labels] + rng.normal(size=(request.param, 4))
    return points, graphs.neighbour_graph(nearest(points, 6)), labels


def test_the_figures_of_a_graph_equal_their_definitions(case):
    points, graph, labels = case
    weights, same = graph.toarray().astype(float), labels[:, None] == labels
    degrees = weights.sum(1)
    modularity = ((weights - np.outer(degrees, degrees) / degrees.sum()) * same).sum() / degrees.sum()
    assert graphs.modularity(graph, labels) == pytest.approx(modularity, rel=1e-5)
    cohesion = np.mean([(weights * same)[labels == k].sum() / degrees[labels == k].sum() for k in range(3)])
    explained = 1 - sum(points[labels == k].var(0).sum() * np.mean(labels == k) for k in range(3)) / points.var(0).sum()
    assert score.cohesion(graph, labels, 3) == pytest.approx(cohesion, rel=1e-5)
    assert score.explained_variance(points, labels) == pytest.approx(explained)
    counts = np.array([[weights[labels == a][:, labels == b].sum() for a in range(3)] for b in range(3)])
    information = mutual_info_score(None, None, contingency=(1e6 * counts).round())
    assert score.edge_information(graph, labels) == pytest.approx(information, rel=1e-4)


def test_an_edge_of_the_shared_neighbour_graph_weighs_a_jaccard_index(case):
    neighbours = nearest(case[0], 6)
    graph = graphs.shared_neighbour_graph(neighbours)
    for row in range(20):
        for other in neighbours[row]:
            first, second = {row, *neighbours[row]}, {other, *neighbours[other]}
            assert graph[row, other] == graph[other, row] == pytest.approx(len(first & second) / len(first | second))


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
