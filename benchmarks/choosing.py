"""Try a way of ranking Auto's candidates in seconds: `python -m benchmarks.choosing DATA`.

The first run finds every candidate of every task, and keeps them under benchmarks/results/. Delete that folder after
changing a correction or a clustering. To try a new figure, add it to `Scores.of`, or compute it here from the labels.
"""

import argparse
import warnings
from collections.abc import Mapping
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd
from unconfound.methods.auto.ranking import WEIGHTS, Scores, Vote

from benchmarks.tasks import CONFOUNDED, REAL, TASKS
from unconfound import metrics
from unconfound.data.confounder import Confounder
from unconfound.data.covariates import Covariates
from unconfound.encoding.joint_pca import JointPCA
from unconfound.methods.auto.recipe import AutoRecipe
from unconfound.methods.auto.search import Search
from unconfound.methods.auto.spaces import Source, components_for

CACHE = Path(__file__).parent / "results" / "candidates"
MOST_ROWS = 6_000
GRID = (0.0, 1.0, 2.0)  # for each weight, in cross-validation


def source_of(task: str) -> str:
    """Tasks made from one study share a fold."""
    return {"office31": "office", "pbmc_chemistries": "pbmc_chemistries"}.get(task, task.partition("_")[0])


def cached(name: str, data: Path, seed: int) -> dict[str, np.ndarray]:
    path = CACHE / f"{name}-{seed}.npz"
    if not path.exists():
        task, rng, recipe = TASKS[name](data), np.random.default_rng(seed), AutoRecipe()
        X = task.X[:MOST_ROWS]
        confounder = Confounder.read(task.c[:MOST_ROWS], X.shape)
        rows = JointPCA.fit([X], rng, components=components_for(confounder, recipe))([X])
        source = Source(rows, Covariates(confounder), task.k, 1.0, recipe, "cpu", rng)
        search = Search.of(source, task.k)
        labels = [each.labels for each in search.candidates]
        CACHE.mkdir(parents=True, exist_ok=True)
        np.savez(
            path, y=task.y[:MOST_ROWS], labels=labels, agreements=search.scores.agreements, **search.scores.figures
        )
    return dict(np.load(path))


def accuracy(pool: dict[str, np.ndarray], weights: Mapping[str, float]) -> float:
    totals = Scores(pool, pool["agreements"], has_repeats=False).total(weights)
    return metrics.accuracy(
        pool["y"], Vote.of(list(pool["labels"]), totals, pool["agreements"], pool["y"].max() + 1).labels
    )


def cross_validated(pools: dict[str, dict[str, np.ndarray]]) -> pd.Series:
    """Each source's tasks are scored under the weights that are best on all the other sources."""
    settings = [dict(zip(WEIGHTS, each, strict=True)) for each in product(GRID, repeat=len(WEIGHTS)) if 1 in each]
    table = pd.DataFrame([{name: accuracy(pool, weights) for name, pool in pools.items()} for weights in settings])
    others = {name: [other for other in pools if source_of(other) != source_of(name)] for name in pools}
    return pd.Series({name: table[name][table[others[name]].mean(axis=1).idxmax()] for name in pools})


if __name__ == "__main__":
    parser = argparse.ArgumentParser(prog="python -m benchmarks.choosing", description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--weights", nargs="+", default=[], metavar="FIGURE=WEIGHT", help="changes to Auto's own")
    parser.add_argument("--cross-validate", action="store_true")
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    pools = {name: cached(name, options.data, options.seed) for name in [*REAL, *CONFOUNDED]}
    weights = WEIGHTS | {name: float(value) for name, _, value in (each.partition("=") for each in options.weights)}
    columns = {
        "vote": {name: accuracy(pool, weights) for name, pool in pools.items()},
        "best candidate": {
            name: max(metrics.accuracy(pool["y"], labels) for labels in pool["labels"]) for name, pool in pools.items()
        },
    }
    table = pd.DataFrame(columns | ({"cross-validated": cross_validated(pools)} if options.cross_validate else {}))
    means = pd.DataFrame({"real": table.loc[list(REAL)].mean(), "confounded": table.loc[list(CONFOUNDED)].mean()})
    print(pd.concat([table, means.T]).round(3).to_string())
