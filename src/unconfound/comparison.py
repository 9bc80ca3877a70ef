"""`compare`: several methods on the same data, over several seeds, in one table."""

import time
import warnings
from collections.abc import Collection, Mapping, Sequence
from itertools import combinations
from numbers import Integral
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from sklearn.base import clone
from sklearn.utils import get_tags

from unconfound import metrics
from unconfound.auditing.structure import Ties
from unconfound.balance.bounds import Attribute, Bound, achieved
from unconfound.confounder.coded import Confounder
from unconfound.dataset import require_same_index
from unconfound.encoding.inputs import Inputs
from unconfound.encoding.overview import Overview
from unconfound.encoding.tables import TableEncoder
from unconfound.encoding.views import Encoding
from unconfound.errors import InputError, hushed, notice
from unconfound.io import atomic, results
from unconfound.io.runs import Run, Runs
from unconfound.matrices import Matrix, fingerprint, has_gaps, is_blank, some_rows
from unconfound.methods.base import Clusterer
from unconfound.methods.intake import as_dataset, encoding_choices, read_confounder
from unconfound.methods.registry import estimator_named, methods_for
from unconfound.methods.saving import plain_settings
from unconfound.methods.settings import Settings
from unconfound.report.page import render_comparison
from unconfound.selection.count import counted_clusters, counts_allowed
from unconfound.training.device import device_named

MOST_SEEDS = 100
_ROWS_FOR_STRUCTURE = 4_000
_SCORES = (metrics.accuracy, metrics.nmi, metrics.ari)


def compare(
    X: Any,
    confounder: Any,
    n_clusters: int | str | range,
    *,
    truth: Any = None,
    methods: Sequence[str | Clusterer] | Mapping[str, Clusterer] | None = None,
    seeds: int = 3,
    out: str | PathLike[str] | None = None,
    max_gap: float | None = None,
    min_ratio: float | None = None,
    intersections: bool = False,
    scale: str = "auto",
    inputs: Inputs | None = None,
    continuous: Collection[str | int] | None = None,
    categorical: Collection[str | int] | None = None,
    device: str = "auto",
) -> pd.DataFrame:
    """One row for each method: the mean over seeds of its leakage, structure kept, balance and time, and its stability.

    Parameters
    ----------
    truth : known classes, which only add accuracy, NMI and ARI
    methods : names, estimators, or a dict of estimators by name; by default all that take this data.
        One that fails is a row with its reason under `error`.
    seeds : the number of runs of each, with the seeds 0, 1, …
    out : a folder for compare.csv, compare.html and each finished run. Calling again resumes from those.

    The other arguments, where you give them, replace those of every estimator.
    """
    allowed, rng = counts_allowed(n_clusters), np.random.default_rng(0)
    Bound.checked(max_gap, min_ratio, intersections)
    device_named(device)
    if not isinstance(seeds, Integral) or not 1 <= seeds <= MOST_SEEDS:
        raise InputError(f"seeds is the number of runs of each method, from 1 to {MOST_SEEDS}, not {seeds!r}.")
    estimators, folder = _estimators(methods), None if out is None else Path(out)
    if folder is not None:
        Runs.require_own(folder)
    dataset = as_dataset(X)
    if truth is not None:
        require_same_index({"the truth": truth, **dataset.views})
        metrics.accuracy(truth, np.zeros(dataset.shape[0]))  # refuses what cannot be scored
    choices, *kinds = encoding_choices(dataset, confounder, scale, inputs, continuous, categorical, allow_missing=True)
    coded = read_confounder(dataset, confounder, *kinds)
    coded.announce()
    encoding, views = Encoding.fit(dataset, coded, choices)
    count = allowed if isinstance(allowed, int) else counted_clusters(views, coded, allowed, rng).chosen
    if count > dataset.shape[0]:
        raise InputError(f"n_samples={dataset.shape[0]} is fewer than n_clusters={count}. Ask for fewer.")
    if not estimators:
        pairs = zip(encoding.views, views, strict=True)
        has_holes = any(has_gaps(matrix) and not isinstance(view.encoder, TableEncoder) for view, matrix in pairs)
        fitting = _estimators(methods_for(encoding, coded)).items()
        estimators = {name: each for name, each in fitting if not has_holes or get_tags(each).input_tags.allow_nan}
    shared = {"max_gap": max_gap, "min_ratio": min_ratio, "intersections": intersections, "scale": scale}
    shared |= {"inputs": inputs, "continuous": continuous, "categorical": categorical, "device": device}
    usual = vars(Settings())
    shared = {name: value for name, value in shared.items() if repr(value) != repr(usual[name])} | {"n_clusters": count}

    runs, judge = Runs(folder, fingerprint([*views, coded.codes])), _Judge(views, coded, count, truth, rng)
    rows = {}
    for name, estimator in estimators.items():
        models = [clone(estimator).set_params(**shared, random_state=seed) for seed in range(seeds)]
        try:
            rows[name] = judge.row([_run(name, model, dataset, confounder, runs) for model in models])
        except Exception as error:  # whatever goes wrong in one method, the others are still worth having
            rows[name] = {"error": str(error) if isinstance(error, InputError) else f"{type(error).__name__}: {error}"}
    table = pd.DataFrame(list(rows.values()), pd.Index(rows, name="method"), [*judge.columns, "error"])
    if folder is not None:
        with atomic.staged(folder, overwrite=True) as scratch:
            results.write_table(scratch / results.COMPARISON, table.index.to_series(), table)
            (scratch / results.COMPARISON_PAGE).write_text(render_comparison(table, seeds), "utf-8", "backslashreplace")
    return table


def _estimators(methods: Any) -> dict[str, Clusterer]:
    named = methods.items() if isinstance(methods, Mapping) else ((None, each) for each in _listed(methods))
    found: dict[str, Clusterer] = {}
    for key, method in named:
        if not isinstance(method, str | Clusterer):
            raise InputError(f"A method is a name or an unconfound estimator, not {method!r}.")
        name = str(key or (method if isinstance(method, str) else method._method))
        if name in found:
            raise InputError(f"Two methods are called {name!r}. Name each once, or give a dict of them by name.")
        found[name] = estimator_named(method) if isinstance(method, str) else method
    return found


def _listed(methods: Any) -> list[Any]:
    return [] if methods is None else [methods] if isinstance(methods, str | Clusterer) else list(methods)


def _run(name: str, model: Clusterer, dataset: Any, confounder: Any, runs: Runs) -> Run:
    settings = {"class": type(model).__qualname__, **plain_settings(model)}
    if (run := runs.find(settings)) is not None:
        notice(f"{name}, seed {model.random_state}: kept from an earlier run.")
        return run
    notice(f"{name}, seed {model.random_state}.")
    with hushed():  # what there is to say about the data has been said once
        start = time.perf_counter()
        run = Run(model.fit(dataset, confounder=confounder).labels_, time.perf_counter() - start)
    runs.keep(settings, run)
    return run


class _Judge:
    """Holds every method to the same neighbours. With several confounders, each figure is that of the worst."""

    def __init__(
        self, views: list[Matrix], confounder: Confounder, count: int, truth: Any, rng: np.random.Generator
    ) -> None:
        self.groups, self.truth, self.count = confounder.discrete(), truth, count
        whole = np.flatnonzero(~np.any([is_blank(view) for view in views], 0))
        self.rows = whole[some_rows(len(whole), _ROWS_FOR_STRUCTURE, rng)]
        sample = [view[self.rows] for view in views]
        self.ties = None
        if len(self.rows) > 1 and not np.isnan(confounder.codes[self.rows]).all(0).any():
            with warnings.catch_warnings(action="ignore"):
                self.ties = Ties(Overview.fit(sample, rng)(sample), confounder[self.rows], count, rng)
        scores = [] if truth is None else [score.__name__ for score in _SCORES]
        self.columns = [*scores, "leakage", "structure_kept", "max_gap", "balance_share", "stability", "seconds"]

    def row(self, runs: list[Run]) -> dict[str, Any]:
        means = pd.DataFrame([self._figures(run.labels) | {"seconds": run.seconds} for run in runs], dtype=float).mean()
        agreements = [metrics.ari(first.labels, second.labels) for first, second in combinations(runs, 2)]
        return {**means, "stability": np.mean(agreements) if agreements else np.nan, "error": None}

    def _figures(self, labels: np.ndarray) -> dict[str, float | None]:
        figures: dict[str, float | None] = {}
        if self.truth is not None:
            figures |= {score.__name__: score(self.truth, labels) for score in _SCORES}
        if self.ties is not None:
            figures["structure_kept"] = self.ties.structure(labels[self.rows]).worst
        if groups := list(self.groups.values()):
            figures["leakage"] = max(metrics.leakage(labels, each) for each in groups)
            figures["max_gap"] = achieved(labels, Attribute.all_of(self.groups, intersections=False))[0]
            figures["balance_share"] = min(
                metrics.balance_share(labels, each, n_clusters=self.count) for each in groups
            )
        return figures
