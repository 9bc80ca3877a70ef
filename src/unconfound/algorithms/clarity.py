"""How clear each level of a tree is, set against what a single lump would give."""

import numpy as np

from unconfound.algorithms import graphs
from unconfound.algorithms.dendrograms import graph_linkage
from unconfound.algorithms.microclusters import means_of, small_clusters
from unconfound.algorithms.neighbours import nearest
from unconfound.data.matrices import on_sphere, some_rows

_SAMPLE = 2_000
# A level is judged on the most of these that its mean cluster has room for twice. With more neighbours than rows, even
# a perfect cluster would have most of its edges cross.
_NEIGHBOURS = (8, 15, 30)
_ROWS_A_NEIGHBOUR = 5  # in a small table
_CELLS_OF_THE_LUMP = 200
_STEPS = 2  # of k-means, for those cells
_CHANCE = 0.5  # standard errors of the lump's crossings, which a level is charged, since few rows leave gaps by chance


def clarities(points: np.ndarray, leaves: np.ndarray, merges: np.ndarray) -> np.ndarray:
    """For each number of clusters from 1: 0 if as many edges cross as in a divided Gaussian, and near 1 if none does.

    The Gaussian has as many rows, and the same spread in each direction. The share of its crossings that a level
    avoids is squared, so that uniform and skewed lumps, which have somewhat fewer, stay well under 0.6.
    """
    n_leaves = len(merges) + 1
    rng = np.random.default_rng(0)
    rows = some_rows(len(points), _SAMPLE, rng)
    most = min(_NEIGHBOURS[-1], len(rows) // _ROWS_A_NEIGHBOUR)
    centred = points[rows] - points[rows].mean(0)
    if not most or not centred.any():
        return np.zeros(n_leaves)
    lump = on_sphere(gaussian_like(centred, rng))
    cells = small_clusters(lump, _CELLS_OF_THE_LUMP, _STEPS)
    own_neighbours, lumps_neighbours = nearest(on_sphere(centred), most), nearest(lump, most)

    def clarity(count: int) -> np.ndarray:
        links = graphs.links(graphs.neighbour_graph(own_neighbours[:, :count]), leaves[rows])
        own = crossings(np.pad(links, (0, n_leaves - len(links))), merges)
        links = graphs.links(graphs.neighbour_graph(lumps_neighbours[:, :count]), cells)
        by_chance = crossings(links, graph_linkage(links, means_of(lump, cells)))
        by_chance = by_chance[np.arange(n_leaves).clip(max=len(by_chance) - 1)].clip(min=1e-9)
        return (1 - (own + _CHANCE * np.sqrt(by_chance / len(rows))) / by_chance).clip(min=0) ** 2

    room = len(rows) / np.arange(1, n_leaves + 1) / 2
    return np.choose(np.digitize(room, _NEIGHBOURS[1:]), [clarity(count) for count in _NEIGHBOURS])


def last_division_clarity(clarities: np.ndarray) -> float:
    """Estimate the clarity of the one division that makes the last of these levels from the level before.

    A level's clarity is about a mean over its divisions, so many clear ones hide one that only halves a lump.
    """
    before, after = (1 - np.sqrt(clarities[-2:])) * [len(clarities) - 2, len(clarities) - 1]
    return float(np.clip(1 - (after - before), 0, 1) ** 2)


def crossings(links: np.ndarray, merges: np.ndarray) -> np.ndarray:
    """For each number of clusters from 1, the weight of the edges between clusters, over that of random edges."""
    links = links / links.sum()
    volumes = links.sum(1)
    crossing = [1 - np.trace(links)]
    random = [1 - volumes @ volumes]
    for stays, joins in merges:
        crossing.append(crossing[-1] - 2 * links[stays, joins])
        random.append(random[-1] - 2 * volumes[stays] * volumes[joins])
        links[stays] += links[joins]
        links[:, stays] += links[:, joins]
        volumes[stays] += volumes[joins]
    return np.divide(crossing, random, out=np.ones(len(random)), where=np.array(random) > 1e-6)[::-1]


def gaussian_like(points: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Gaussian rows with exactly the same variances along the principal axes."""
    noise = rng.normal(size=points.shape)
    directions, _ = np.linalg.qr(noise - noise.mean(0))
    return directions * np.linalg.svd(points - points.mean(0), compute_uv=False)
