"""Small planted data, and models that train in a blink."""

import os
import tracemalloc
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from unconfound import SCAB
from unconfound.estimator.classes import ESTIMATORS

_SMALL = {"steps": 60, "hidden": (48,), "learning_rate": 1e-2}
_CHANGES = {
    "auto": {"corrections": 2, "rounds": 2, "cells": 100, "landmarks": 60},
    "scab": _SMALL | {"code": 6},
    "fair-mvc": _SMALL | {"code": 6},
    "ruv": _SMALL | {"restarts": 3},
    "ism": {"iterations": 3, "max_rows": 600},
    "dfc": _SMALL | {"steps": 40, "image_steps": 40, "code": 6},
    "dec": _SMALL | {"steps": 40, "image_steps": 40, "code": 6},
    "idec": _SMALL | {"steps": 40, "image_steps": 40, "code": 6},
    "pica": _SMALL | {"steps": 40, "image_steps": 40, "code": 16, "images": "auto"},
    "spice": _SMALL | {"steps": 30, "heads": 2, "augmentation": 1.0, "learning_rate": 3e-2},
    "contrastive": _SMALL | {"steps": 40, "image_steps": 40, "code": 16, "images": "auto"},
    "kmeans": {"restarts": 3},
}
QUICK = {method: method.__method__.recipe_type(**_CHANGES.get(name, {})) for name, method in ESTIMATORS.items()}
SHARED = ["auto", "fair-mvc", "ruv"]  # code that all methods share is checked on one with each kind of predictor
BARELY = {"steps": 4, "image_steps": 4, "view_steps": 4}  # changes for a test that does not need good clusters
BARELY |= {"restarts": 1, "rounds": 1, "cells": 40, "votes_a_doubling": 1}


def quick(method=SCAB, n_clusters=3, *, changes=None, **settings):
    """Changes to fields that the method's recipe lacks are passed over."""
    recipe = replace(
        QUICK[method], **{name: value for name, value in (changes or {}).items() if hasattr(QUICK[method], name)}
    )
    return method(n_clusters, **{"recipe": recipe, "random_state": 0, **settings})


@dataclass
class Planted:
    X: np.ndarray
    truth: np.ndarray
    batch: np.ndarray

    @property
    def frame(self):
        return pd.DataFrame(self.X, columns=[f"{letter}_level" for letter in "abcdefghijklmnop"[: self.X.shape[1]]])


def planted(n_rows=240, n_clusters=3, n_batches=3, width=8, effect=12.0, seed=0):
    """Clear clusters, under a batch effect that is larger still unless `effect` is small."""
    rng = np.random.default_rng(seed)
    truth, batch = rng.permutation(n_rows) % n_clusters, rng.permutation(n_rows) % n_batches
    centres = 8 * np.linalg.qr(rng.normal(size=(width, width)))[0][:n_clusters]
    X = centres[truth] + effect * rng.normal(size=(n_batches, width))[batch] + rng.normal(size=(n_rows, width))
    return Planted(X, truth, np.array([f"b{number}" for number in batch], object))


def customers(n_rows=600, hint=0.0):
    """Three kinds of customer whose sex, age, and sex within region depend on the kind. Features show a `hint`."""
    rng = np.random.default_rng(0)
    kind = np.arange(n_rows) % 3
    is_woman = rng.random(n_rows) < np.take([0.25, 0.5, 0.75], kind)
    is_north = is_woman ^ (rng.random(n_rows) < np.take([0.5, 0.1, 0.9], kind))
    age = rng.normal(40, 8, n_rows) + 6 * kind
    X = 3 * np.tile(np.eye(3), 2)[kind] + rng.normal(size=(n_rows, 6))
    X[:, :2] += hint * np.column_stack([4 * is_woman, age / 4])
    people = {"sex": np.where(is_woman, "f", "m"), "region": np.where(is_north, "n", "s"), "age": age, "kind": kind}
    return X, pd.DataFrame(people)


def shares(labels, groups):
    """Each group's share of each cluster, and of all rows."""
    counts = pd.crosstab(np.asarray(labels), np.asarray(groups))
    return counts.div(counts.sum(axis=1), axis=0), counts.sum() / counts.sum().sum()


def never(*_):
    """A progress callback for input that must be refused before training."""
    raise AssertionError("training started")


def mixed(n_rows=300):
    """A table with every kind of column, gaps and an identifier; its three kinds of row; and a site that adds spend."""
    rng = np.random.default_rng(0)
    kind, site = np.arange(n_rows) % 3, rng.choice(["north", "south"], n_rows)
    table = {
        "code": [f"C-{row:05}" for row in range(n_rows)],
        "spend": (rng.normal(200 + 100 * kind + 400 * (site == "south"), 15)).round(2),
        "visits": rng.poisson(np.take([30, 3, 12], kind)),
        "joined": pd.Timestamp("2021-01-01") + pd.to_timedelta(400 * (kind == 2) + rng.integers(90, size=n_rows), "D"),
        "plan": np.where(rng.random(n_rows) < 0.95, np.take(["basic", "Gold", "family"], kind), "basic"),
        "active": (rng.random(n_rows) < 0.05) | (kind == 1),
    }
    table = pd.DataFrame(table)
    table.loc[10::30, "spend"], table.loc[11::30, "plan"] = np.nan, None
    return table, kind, site


DATA = Path(os.environ.get("UNCONFOUND_DATA", Path(__file__).parents[2] / "shared/benchmark/data"))
needs_data = pytest.mark.skipif(not DATA.is_dir(), reason="needs the benchmark data, in the folder UNCONFOUND_DATA")

STORED = Path(__file__).parent / "stored"


def stored_rows(file, most=300):
    """The rows that a stored model was fitted on. Its name says which: VERSION-METHOD or VERSION-METHOD.ROWS."""
    kind = file.stem.partition(".")[2]
    if kind in ("images", "counts"):
        return np.load(STORED / f"{kind}.npy")[:most]
    table = pd.read_parquet(STORED / "table.parquet").drop(columns="site")[:most]
    return [table.iloc[:, :3], table.iloc[:, 3:]] if kind == "views" else table


def peak_bytes(work):
    """Of the second of two runs, so that what Python and the libraries set up only once is never counted."""
    work()
    tracemalloc.start()
    try:
        work()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def read_predicted(path, **options):
    """What `predict` wrote, less the novelty, which the rows of a fit do not have."""
    return pd.read_csv(path, **options).drop(columns="novelty")
