"""Fit the weights by which Auto chooses its level, and score them: `python -m benchmarks.level_weights DATA`.

The first run keeps every level's figures in benchmarks/results/levels. Delete that folder after changing Auto.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.optimize import minimize
from scipy.special import log_softmax, softmax

from benchmarks import tasks
from benchmarks.catalogue import TASKS
from benchmarks.levels import MANY_CLASSES, is_within_two, with_means
from benchmarks.parts import main
from unconfound import Auto, metrics
from unconfound.algorithms.dendrograms import average_linkage, cut
from unconfound.encoding.views import Encoding
from unconfound.methods.auto.hierarchy import WEIGHTS, Hierarchy, central_level
from unconfound.methods.auto.recipe import AutoRecipe
from unconfound.methods.auto.search import Search
from unconfound.methods.auto.spaces import Source, components_of
from unconfound.model.intake import read_rows, rows_of
from unconfound.model.method import Problem

CACHE = Path(__file__).parent / "results" / "levels"
SCORED = (*tasks.REAL, *tasks.MORE)
_CONFOUNDED = [name for name in tasks.CONFOUNDED if name not in ("rotated_fashion_continuous", "mnist_usps")]
_MOST_ROWS = 10_000
_FEWEST_CLASSES_TO_DRAW_FROM, _FEWEST_ROWS = 5, 24

_CREDIT_WITHIN_TWO = 0.2  # added to a level's ARI
_TEMPERATURE = 0.06  # a level that is worse by so much is e times less of a target
_RIDGE = 0.02
_FOLDS = 8
_WEIGHT_OF_UNSCORED, _WEIGHT_OF_MANY_CLASSES = 0.6, 1.5  # of a task in the loss

Data = tuple[np.ndarray | pd.DataFrame, np.ndarray, np.ndarray | None]  # features, classes and confounder


@dataclass(frozen=True)
class Levels:
    """Those of one task."""

    name: str  # "BASE+N" for N classes of another task
    n_classes: int
    counts: np.ndarray
    figures: np.ndarray  # levels × WEIGHTS
    ari: np.ndarray

    @property
    def base(self) -> str:
        return self.name.partition("+")[0]

    @property
    def target(self) -> np.ndarray:
        return softmax((self.ari + _CREDIT_WITHIN_TWO * is_within_two(self.counts, self.n_classes)) / _TEMPERATURE)

    @property
    def weight(self) -> float:
        weight = 1 if self.name in SCORED else _WEIGHT_OF_UNSCORED
        return weight * (_WEIGHT_OF_MANY_CLASSES if self.n_classes >= MANY_CLASSES else 1)

    def scores(self, weights: np.ndarray) -> dict[str, float]:
        chosen = central_level(self.counts, self.figures @ weights)
        return {
            "classes": self.n_classes,
            "chosen": chosen,
            "within two": float(is_within_two(chosen, self.n_classes)),
            "ARI": self.ari[self.counts == chosen].item(),
            "best level's ARI": self.ari.max(),
        }


def mixed_table(number: int) -> Data:
    """Two to six classes in measurements and categories. Every third table has only categories."""
    rng = np.random.default_rng([0, number])
    n_rows, k = rng.choice([300, 600, 1_500]), rng.integers(2, 7)
    y = rng.choice(k, n_rows, p=rng.dirichlet(np.full(k, 6)))
    n_numbers, n_categories = (rng.integers(2, 7), rng.integers(2, 6)) if number % 3 else (0, rng.integers(8, 16))
    columns = [rng.normal(0, 2, k)[y] + rng.normal(size=n_rows) for _ in range(n_numbers)]
    for n_values in rng.integers(2, 5, n_categories):
        shares = rng.dirichlet(np.full(n_values, 0.5), k)
        columns.append(np.array(list("abcd"))[rng.multinomial(1, shares[y]).argmax(1)])
    return pd.DataFrame(dict(zip("abcdefghijklmno", columns, strict=False))), y, None


def few_samples(number: int) -> Data:
    """Two to four samples of each of four to fourteen classes, in two batches and 200 columns."""
    rng = np.random.default_rng([1, number])
    k = rng.integers(4, 15)
    repeat, y = np.divmod(np.arange(k * rng.integers(2, 5)), k)
    centres = 0.4 * rng.normal(size=(k, 6)) @ rng.normal(size=(6, 200)) + rng.normal(0, 0.7, (k, 200))
    return centres[y] + rng.normal(0, 2, (2, 200))[repeat % 2] + rng.normal(size=(len(y), 200)), y, repeat % 2


def _sample(task: tasks.Task) -> Data:
    task = task[:_MOST_ROWS]
    return task.X, task.y, task.c


def _with_subsets(name: str, whole: tasks.Task, n_subsets: int) -> Iterator[tuple[str, Callable[[], Data]]]:
    yield name, partial(_sample, whole)
    rng = np.random.default_rng(list(name.encode()))
    for seed in range(n_subsets if whole.k >= _FEWEST_CLASSES_TO_DRAW_FROM else 0):
        n_classes = int(np.exp(rng.uniform(np.log(2), np.log(0.7 * whole.k))))
        if len((part := tasks.some_classes(whole, n_classes, seed)).y) >= _FEWEST_ROWS:
            yield f"{name}+{n_classes}", partial(_sample, part)


def _all_data(data: Path, names: Sequence[str] | None) -> Iterator[tuple[str, Callable[[], Data]]]:
    for name in names or SCORED:
        yield from _with_subsets(name, TASKS[name](data), 1)
    if names is None:
        yield from _with_subsets("clinc150", tasks.real("clinc150", data), 4)
        yield from ((name, lambda name=name: _sample(TASKS[name](data))) for name in _CONFOUNDED)
        yield from ((f"mixed_table_{number}", partial(mixed_table, number)) for number in range(14))
        yield from ((f"few_samples_{number}", partial(few_samples, number)) for number in range(6))


def _search(X: np.ndarray | pd.DataFrame, confounder: np.ndarray | None, seed: int) -> Search:
    rows, settings, recipe = rows_of(X, confounder=confounder), Auto().get_params(), AutoRecipe()
    choices, covariates = read_rows(rows, settings)
    encoding, views = Encoding.fit(rows.dataset, covariates.confounder, choices)
    problem = Problem.of(encoding, views, covariates, 2, np.random.default_rng(seed), settings)
    joint_pca, grain = components_of(problem, recipe)
    return Search.of(Source(joint_pca(views), covariates, 1.0, recipe, grain), problem.n_clusters)


def cached(name: str, build: Callable[[], Data], seed: int) -> Levels:
    file = CACHE / f"{name}-{seed}.npz"
    if not file.exists():
        X, y, confounder = build()
        search = _search(X, confounder, seed)
        hierarchy = Hierarchy.of(search)
        merges = average_linkage(hierarchy.apart, search.sizes)
        ari = [metrics.ari(y, cut(merges, count)[search.cells]) for count in hierarchy.counts]
        CACHE.mkdir(parents=True, exist_ok=True)
        np.savez(file, n_classes=len(np.unique(y)), counts=hierarchy.counts, ari=ari, **hierarchy.figures)
    with np.load(file) as kept:
        figures = np.column_stack([kept[figure] for figure in WEIGHTS])
        return Levels(name, int(kept["n_classes"]), kept["counts"], figures, kept["ari"])


def fitted_weights(examples: Sequence[Levels]) -> np.ndarray:
    """Those under which a softmax over each task's levels has the least cross-entropy with its target."""
    terms = [(each.weight, each.figures, each.target) for each in examples]

    def loss_and_gradient(weights: np.ndarray) -> tuple[float, np.ndarray]:
        loss, gradient = _RIDGE * weights @ weights / 2, _RIDGE * weights
        for weight, figures, target in terms:
            logs = log_softmax(figures @ weights)
            loss -= weight * target @ logs
            gradient += weight * (np.exp(logs) - target) @ figures
        return loss, gradient

    return minimize(loss_and_gradient, np.zeros(len(WEIGHTS)), jac=True).x


def left_out(examples: Sequence[Levels]) -> pd.DataFrame:
    """Each task's scores, under weights that saw neither it nor any other made from the same base."""
    bases = np.unique([each.base for each in examples], return_inverse=True)[1]
    folds = np.random.default_rng(0).permutation(bases.max() + 1)[bases] % _FOLDS
    pairs = list(zip(examples, folds, strict=True))
    weights = {fold: fitted_weights([each for each, own in pairs if own != fold]) for fold in np.unique(folds)}
    return pd.DataFrame([each.scores(weights[fold]) for each, fold in pairs], [each.name for each in examples])


def weights(data: Path, seeds: list[int], names: Sequence[str] | None = None) -> pd.DataFrame:
    """Each seed's weights are fitted apart, so that the ridge counts the same however many there are."""
    scores, fitted = [], []
    for seed in seeds:
        examples = [cached(name, build, seed) for name, build in _all_data(data, names)]
        scores.append(left_out(examples))
        fitted.append(fitted_weights(examples))
    by_task = pd.concat(scores).groupby(level=0, sort=False).mean()
    is_scored = by_task.index.isin(names or SCORED)
    table = with_means(by_task[is_scored])
    table.loc[f"{sum(~is_scored)} further tasks"] = by_task[~is_scored].mean()
    print("With whole tasks left out:", table.round(3).to_string(), sep="\n")
    return pd.DataFrame({"in use": WEIGHTS}).assign(fitted=np.mean(fitted, 0).round(2))


if __name__ == "__main__":
    main("level_weights", __doc__, weights)
