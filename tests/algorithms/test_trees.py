"""Small clusters, the trees above them and the edges that a level cuts, against plain ways to the same."""

from itertools import combinations

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from unconfound import metrics
from unconfound.algorithms import graphs
from unconfound.algorithms.clarity import crossings
from unconfound.algorithms.dendrograms import average_linkage, cut, graph_linkage, nearness, ward_linkage
from unconfound.algorithms.microclusters import means_of, principal_partition
from unconfound.algorithms.neighbours import nearest

seeds = st.integers(0, 10**6)


def symmetric(rng, count):
    half = rng.random((count, count))
    return (half + half.T) / (2 * half.sum())


def assert_merged_a_pair_at_a_time(merges, cost, families=None):
    """At every level, `cut` gives the clusters of joining the cheapest two, within a family while that is possible."""
    families = np.zeros(len(merges) + 1) if families is None else families
    clusters = [[leaf] for leaf in range(len(families))]
    while len(clusters) > 1:
        pairs = list(combinations(clusters, 2))
        a, b = min([(a, b) for a, b in pairs if len(set(families[a + b])) == 1] or pairs, key=lambda pair: cost(*pair))
        clusters = sorted([*(each for each in clusters if each not in (a, b)), sorted(a + b)])
        labels = cut(merges, len(clusters))
        assert [np.flatnonzero(labels == number).tolist() for number in range(len(clusters))] == clusters


@given(seeds, st.integers(2, 12), st.integers(1, 3))
def test_average_linkage(seed, count, n_families):
    rng = np.random.default_rng(seed)
    costs, weights, families = symmetric(rng, count), 1 + 9 * rng.random(count), rng.integers(n_families, size=count)

    def cost(a, b):
        return np.average(costs[a][:, b], weights=np.outer(weights[a], weights[b]))

    assert_merged_a_pair_at_a_time(average_linkage(costs, weights, families), cost, families)


@given(seeds, st.integers(2, 12))
def test_ward_linkage(seed, count):
    rng = np.random.default_rng(seed)
    centres, weights = rng.normal(size=(count, 3)), 1 + 9 * rng.random(count)

    def error(own):
        return weights[own] @ ((centres[own] - np.average(centres[own], 0, weights[own])) ** 2).sum(1)

    assert_merged_a_pair_at_a_time(ward_linkage(centres, weights), lambda a, b: error(a + b) - error(a) - error(b))


@given(seeds, st.integers(2, 12), st.integers(1, 3))
def test_graph_linkage(seed, count, n_families):
    rng = np.random.default_rng(seed)
    links, centres, families = symmetric(rng, count), rng.normal(size=(count, 3)), rng.integers(n_families, size=count)
    volumes = links.sum(1)
    near = nearness(centres, volumes)

    def cost(a, b):
        by_chance = np.outer(volumes[a], volumes[b])
        return -links[a][:, b].sum() / by_chance.sum() - np.average(near[a][:, b], weights=by_chance)

    assert_merged_a_pair_at_a_time(graph_linkage(7 * links, centres, families), cost, families)


def test_a_small_island_is_joined_last():
    points = np.r_[np.random.default_rng(0).normal(size=(300, 2)), 50 + np.eye(8, 2)]
    pieces = np.r_[np.digitize(points[:300, 0], [-1, 0, 1]), [4] * 8]
    merges = graph_linkage(graphs.links(graphs.neighbour_graph(nearest(points, 5)), pieces), means_of(points, pieces))
    assert cut(merges, 2).tolist() == [0, 0, 0, 0, 1]


@given(seeds, st.integers(2, 12))
def test_crossings_are_the_edges_between_clusters_over_those_by_chance(seed, count):
    rng = np.random.default_rng(seed)
    links, merges = symmetric(rng, count), average_linkage(symmetric(rng, count), np.ones(count))
    by_chance = np.outer(links.sum(1), links.sum(1))
    are_apart = [cut(merges, level)[:, None] != cut(merges, level) for level in range(2, count + 1)]
    expected = [1, *(links[each].sum() / by_chance[each].sum() for each in are_apart)]
    assert crossings(7 * links, merges) == pytest.approx(expected)


@given(seeds, st.integers(1, 40))
def test_the_principal_partition_ignores_the_order_of_the_rows_and_never_parts_equal_ones(seed, count):
    rng = np.random.default_rng(seed)
    originals = rng.permutation(np.r_[:30, rng.integers(30, size=70)])
    points, order = rng.normal(size=(30, 4))[originals], rng.permutation(100)
    labels = principal_partition(points, count)
    assert len(set(labels)) == min(count, 30)
    assert len(set(zip(originals, labels, strict=True))) == 30
    assert metrics.accuracy(labels[order], principal_partition(points[order], count)) == 1
