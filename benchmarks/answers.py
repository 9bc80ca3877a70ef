"""What a few answers buy: `python -m benchmarks.answers DATA`.

The true classes stand in for a person who names the rows that are put to them, in ten rounds, after a fit with no
number of clusters. Accuracy is by name, on all rows. A careless person names another class for a tenth of the rows.
"covered" is the share of draws of 40 checks whose interval holds the true accuracy.
"""

from collections.abc import Callable, Sequence
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.sparse.linalg import splu
from sklearn.cluster import KMeans
from sklearn.neighbors import kneighbors_graph

from benchmarks import peers
from benchmarks.catalogue import SETS, TASKS
from benchmarks.parts import main
from benchmarks.tasks import Task
from unconfound import Auto, Review

_ROUNDS = 10
_CARELESS_SHARE = 0.1
_CHECKS, _DRAWS_OF_CHECKS = 40, 100


def budget(task: Task, a_class: int) -> int:
    """As if there were at least four classes, and for at most a quarter of the rows."""
    return min(a_class * max(task.k, 4), len(task.y) // 4)


def reviewed(model: Auto, task: Task, count: int, told: np.ndarray) -> Review:
    review = Review(model, task.X, confounder=task.c)
    for round_ in np.array_split(np.arange(count), min(_ROUNDS, count)):
        review.answer({row: told[row] for row in review.questions(len(round_))})
    return review


def intervals(review: Review, truth: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Draws of checks × the interval's two ends."""
    open_rows, ends = review.checks(len(truth)), []
    for _ in range(_DRAWS_OF_CHECKS):
        review.answer({row: truth[row] for row in rng.permutation(open_rows)[:_CHECKS]}, check=True)
        ends.append(review.accuracy[1:])
        review.undo()
    return np.array(ends)


def peer(space: np.ndarray, y: np.ndarray, count: int) -> np.ndarray:
    """Half of the questions cover the rows, and the rest go where it doubts. Answers spread over a neighbour graph."""
    graph = kneighbors_graph(space, 10)
    graph = graph + graph.T
    scale = sparse.diags(np.asarray(graph.sum(1)).ravel() ** -0.5)
    walk = splu((sparse.eye(len(y)) - 0.98 * scale @ graph @ scale).tocsc()).solve
    asked = list(dict.fromkeys(_medoids(space, count // 2)[0]))
    centres, patches = _medoids(space, min(4 * count, len(y) // 3))
    while len(asked) < count:
        doubt = np.bincount(patches, 1 - _shares(walk, y, asked).max(1) + 1e-3)
        doubt[patches[asked]] *= 0.1
        fresh = [row for row in centres[np.argsort(-doubt)] if row not in asked]
        asked += fresh[: min(max(1, count // _ROUNDS), count - len(asked))]
    guesses = np.unique(y[asked])[_shares(walk, y, asked).argmax(1)]
    guesses[asked] = y[asked]
    return guesses


def _medoids(space: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    means = KMeans(count, n_init=2, random_state=0).fit(space)
    return means.transform(space).argmin(0), means.labels_


def _shares(walk: Callable[[np.ndarray], np.ndarray], y: np.ndarray, asked: list[int]) -> np.ndarray:
    marks = np.zeros((len(y), len(asked)))
    marks[asked, np.arange(len(asked))] = 1
    reach = walk(walk(marks))
    indicators = y[asked, None] == np.unique(y[asked])
    weights = np.linalg.solve(reach[asked] + 1e-3 * np.diag(reach[asked].diagonal()), indicators)
    shares = (reach @ weights).clip(0) + 1e-12
    return shares / shares.sum(1, keepdims=True)


def _figures(task: Task, seed: int) -> dict[str, float]:
    rng = np.random.default_rng(seed)
    model = Auto(random_state=seed).fit(task.X, confounder=task.c)
    space = np.asarray(peers.harmonised(task, seed))
    slips = (rng.random(len(task.y)) < _CARELESS_SHARE) * rng.integers(1, task.k, len(task.y))
    truth, careless = task.y.astype(str), ((task.y + slips) % task.k).astype(str)
    truth, careless = np.char.add("class ", truth), np.char.add("class ", careless)
    figures = {}
    for a_class in (3, 10):
        count = budget(task, a_class)
        review = reviewed(model, task, count, truth)
        accuracy = (review.labels == truth).mean()
        low, high = intervals(review, truth, rng).T
        figures |= {
            f"ours {a_class}": accuracy,
            f"careless {a_class}": (reviewed(model, task, count, careless).labels == truth).mean(),
            f"peer {a_class}": (peer(space, task.y, count) == task.y).mean(),
            f"covered {a_class}": ((low <= accuracy) & (accuracy <= high)).mean(),
            f"width {a_class}": (high - low).mean(),
        }
    return figures


def answers(data: Path, seeds: list[int], names: Sequence[str] = SETS["more"]) -> pd.DataFrame:
    runs = [{"task": name, **_figures(TASKS[name](data), seed)} for name in names for seed in seeds]
    table = pd.DataFrame(runs).groupby("task", sort=False).mean()
    table.loc["mean"] = table.mean()
    return table


if __name__ == "__main__":
    main("answers", __doc__, answers)
