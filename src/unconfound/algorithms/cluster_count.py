"""How many clusters there are, judged without labels."""

import numpy as np
from sklearn.metrics import silhouette_score
from sklearn.preprocessing import normalize

from unconfound.algorithms.effects import additive_fit
from unconfound.algorithms.graphs import modularity, neighbour_graph, spectrum
from unconfound.algorithms.kmeans import KMeans
from unconfound.algorithms.neighbours import nearest
from unconfound.data.confounder import Confounder
from unconfound.data.matrices import some_rows

_NEIGHBOURS = 15
_ROWS_FOR_EFFECTS, _ROWS_FOR_SILHOUETTE = 3_000, 1_500
_FEWEST_ROWS_A_CLUSTER = 3
_EIGENVALUE_FLOOR = 0.05  # ratios of smaller ones are noise


def clarity_by_count(
    points: np.ndarray, confounder: Confounder, allowed: range, rng: np.random.Generator
) -> tuple[list[int], list[float]]:
    """Spectral clusters of the neighbour graph, once the groups' effects are gone.

    Clarity is the product of three figures that each fail alone: modularity prefers many clusters, the silhouette
    of the spectral coordinates few, and the jump to the next eigenvalue is erratic.
    """
    counts = [count for count in allowed if count * _FEWEST_ROWS_A_CLUSTER <= len(points)]
    if not counts:
        return [allowed[0]], [0.0]
    if confounder.variables:
        design, rows = confounder.imputed(points, rng).design(), confounder.sample(_ROWS_FOR_EFFECTS, rng)
        points = points - design @ additive_fit(points[rows], design[rows], counts[len(counts) // 2], rng)[0]
    graph = neighbour_graph(nearest(points, min(_NEIGHBOURS, len(points) // 4 + 1)))
    values, vectors = spectrum(graph, counts[-1] + 1, rng)
    rows, clarity = some_rows(len(points), _ROWS_FOR_SILHOUETTE, rng), []
    for count in counts:
        coordinates = normalize(vectors[:, :count])
        labels = KMeans(count, n_init=2, random_state=rng.integers(2**31)).fit_predict(coordinates)
        is_scorable = np.ptp(labels[rows]) > 0 and np.ptp(points, axis=0).any()
        silhouette = silhouette_score(coordinates[rows], labels[rows]) if is_scorable else 0.0
        jump = (values[count] + _EIGENVALUE_FLOOR) / (values[count - 1] + _EIGENVALUE_FLOOR)
        clarity.append(float(max(modularity(graph, labels), 0) * max(silhouette, 0) * jump))
    return counts, clarity
