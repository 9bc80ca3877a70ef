"""How many clusters there are, judged without labels."""

import re
from dataclasses import dataclass
from numbers import Integral

import numpy as np
from sklearn.metrics import silhouette_score
from sklearn.preprocessing import normalize

from unconfound.algorithms.effects import additive_fit
from unconfound.algorithms.graphs import modularity, neighbour_graph, spectrum
from unconfound.algorithms.kmeans import KMeans
from unconfound.algorithms.neighbours import nearest
from unconfound.data.confounder import Confounder
from unconfound.data.matrices import Matrix, some_rows
from unconfound.encoding.overview import Overview
from unconfound.errors import InputError, notice, warn

MOST_CLUSTERS = 1_000
MOST_TO_CHOOSE = 100
ROWS_TO_COUNT_ON = 6_000
CLEAR = 0.6  # single lumps, lines and squares score up to about 0.55
_USUAL = range(2, 21)
_NEIGHBOURS = 15
_ROWS_FOR_EFFECTS, _ROWS_FOR_SILHOUETTE = 3_000, 1_500
_FEWEST_ROWS_A_CLUSTER = 3
_EIGENVALUE_FLOOR = 0.05  # ratios of smaller ones are noise


def counts_allowed(setting: object) -> int | range:
    """A number of clusters as it is, or the range that "auto", "2-12" or a range stands for."""
    if isinstance(setting, Integral) and not isinstance(setting, bool) and 1 <= int(setting) <= MOST_CLUSTERS:
        return int(setting)
    if isinstance(setting, str) and setting.strip().lower() == "auto":
        return _USUAL
    counts = setting
    if isinstance(setting, str) and (ends := re.fullmatch(r"\s*(\d{1,9})\s*(?:-|–|\.\.|:)\s*(\d{1,9})\s*", setting)):
        counts = range(int(ends[1]), int(ends[2]) + 1)
    if isinstance(counts, range) and counts.step == 1 and 2 <= counts.start < counts.stop <= MOST_TO_CHOOSE + 1:
        return counts
    raise InputError(
        f"The number of clusters must be from 1 to {MOST_CLUSTERS:,}, or 'auto', or a range such as '2-12' within "
        f"2-{MOST_TO_CHOOSE}; not {setting!r}."
    )


@dataclass(frozen=True)
class CountChoice:
    """The clarity of the best clusters at each number that was tried."""

    counts: list[int]
    clarity: list[float]

    @classmethod
    def of(cls, points: np.ndarray, confounder: Confounder, allowed: range, rng: np.random.Generator) -> "CountChoice":
        """Spectral clusters of the neighbour graph, once the groups' effects are gone.

        Clarity is the product of three figures that each fail alone: modularity prefers many clusters, the silhouette
        of the spectral coordinates few, and the jump to the next eigenvalue is erratic.
        """
        counts = [count for count in allowed if count * _FEWEST_ROWS_A_CLUSTER <= len(points)]
        if not counts:
            return cls([allowed[0]], [0.0])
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
        return cls(counts, clarity)

    @property
    def chosen(self) -> int:
        return self.counts[int(np.argmax(self.clarity))]

    @property
    def is_clear(self) -> bool:
        return max(self.clarity) >= CLEAR

    def announce(self) -> None:
        (notice if self.is_clear else warn)(str(self))

    def __str__(self) -> str:
        span, best = f"from {self.counts[0]} to {self.counts[-1]}", f"{max(self.clarity):.2f}"
        if not self.is_clear:
            return (
                f"The data has no clear clusters at any number {span} (clarity {best}, where {CLEAR} is clear). "
                f"{self.chosen} is the least unclear: take them as a way to divide the rows, not as natural kinds."
            )
        ranked = sorted(zip(self.clarity, self.counts, strict=True), reverse=True)
        runner_up = "".join(f"; next best is {count}, with {clarity:.2f}" for clarity, count in ranked[1:2])
        edge = (
            " It is the top of the range, so try a wider one." if runner_up and self.chosen == self.counts[-1] else ""
        )
        return f"Chose {self.chosen} clusters {span} (clarity {best}{runner_up}).{edge}"


def counted_clusters(
    views: list[Matrix], confounder: Confounder, allowed: range, rng: np.random.Generator
) -> CountChoice:
    rows = confounder.sample(ROWS_TO_COUNT_ON, rng)
    sample = [view[rows] for view in views]
    choice = CountChoice.of(Overview.fit(sample, rng, even=True)(sample), confounder[rows], allowed, rng)
    choice.announce()
    return choice
