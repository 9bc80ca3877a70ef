import numpy as np
import pytest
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
    degrees, between = weights.sum(1), graphs.links(graph, labels)
    modularity = ((weights - np.outer(degrees, degrees) / degrees.sum()) * same).sum() / degrees.sum()
    assert score.modularity(between) == pytest.approx(modularity, rel=1e-5)
    cohesion = np.mean([(weights * same)[labels == k].sum() / degrees[labels == k].sum() for k in range(3)])
    explained = 1 - sum(points[labels == k].var(0).sum() * np.mean(labels == k) for k in range(3)) / points.var(0).sum()
    assert score.cohesion(between).mean() == pytest.approx(cohesion, rel=1e-5)
    assert score.explained_variance(points, labels) == pytest.approx(explained)
    counts = np.array([[weights[labels == a][:, labels == b].sum() for a in range(3)] for b in range(3)])
    information = mutual_info_score(None, None, contingency=(1e6 * counts).round())
    assert score.edge_information(between) == pytest.approx(information, rel=1e-4)


def test_an_edge_of_the_shared_neighbour_graph_weighs_a_jaccard_index(case):
    neighbours = nearest(case[0], 6)
    graph = graphs.shared_neighbour_graph(neighbours)
    for row in range(20):
        for other in neighbours[row]:
            first, second = {row, *neighbours[row]}, {other, *neighbours[other]}
            assert graph[row, other] == graph[other, row] == pytest.approx(len(first & second) / len(first | second))


@pytest.mark.parametrize(("n_rows", "recall"), [(500, 1.0), (9_000, 0.9)])
def test_nearest_finds_the_true_neighbours(n_rows, recall):
    points = np.random.default_rng(0).normal(size=(n_rows, 8))
    exact = NearestNeighbors(n_neighbors=5).fit(points).kneighbors(return_distance=False)
    assert (nearest(points, 5)[:, :, None] == exact[:, None]).any(2).mean() >= recall
