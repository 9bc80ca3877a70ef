"""The arguments of `compare`, and its loop over the methods."""

from collections.abc import Collection, Mapping, Sequence
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from sklearn.utils import get_tags

from unconfound import metrics
from unconfound.algorithms.balance.bounds import Bound
from unconfound.data import annotated
from unconfound.data.dataset import require_same_index
from unconfound.data.matrices import fingerprint, has_gaps
from unconfound.data.rows import Rows
from unconfound.encoding.inputs import Inputs
from unconfound.encoding.tables import TableEncoder
from unconfound.encoding.views import Encoding
from unconfound.errors import InputError, counted, listing
from unconfound.evaluation.comparison import MethodScorer
from unconfound.evaluation.contenders import Arena, named_estimators, warn_of_own_counts
from unconfound.findings import notice, shown_once
from unconfound.io import results
from unconfound.io.publisher import Publisher
from unconfound.io.runs import Runs
from unconfound.methods.auto import count as counting
from unconfound.methods.registry import methods_for
from unconfound.model.counts import counts_allowed, is_whole_number
from unconfound.model.intake import as_dataset, read_rows
from unconfound.model.method import Problem
from unconfound.model.settings import Settings
from unconfound.report.comparison import render_comparison
from unconfound.system.gpu import require_device_name

MOST_SEEDS = 100


@shown_once()
def compare(
    X: Any,
    confounder: Any,
    n_clusters: int | str | range,
    *,
    truth: Any = None,
    methods: Sequence[Any] | Mapping[str, Any] | None = None,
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
    """Run several methods with several seeds, and give a row of mean figures for each.

    `score` is the structure kept less the leakage, `spread` its standard deviation, and `pick` marks the highest.

    Parameters
    ----------
    X : the features, as for `fit`. With an AnnData, `confounder` and `truth` may name columns of `obs`.
    confounder : vector, or table of several
    n_clusters : a number; or "auto" or a range such as "2-12", from which one number is chosen for all the methods
    truth : known classes, which only add accuracy, NMI and ARI
    methods : names, estimators, or a dict of them by name; by default all of ours that take this data.
        Any scikit-learn clusterer will do, and gets the confounder if its `fit` has that keyword.
        One that fails is a row with its reason under `error`.
    seeds : the number of runs of each, with the seeds 0, 1, …
    out : a folder for compare.csv, compare.html and each finished run. Calling again resumes from those.
    max_gap, min_ratio, intersections : a bound for every method, as for the estimators. Only ours can take one.
    scale, inputs, continuous, categorical, device : as for the estimators. Those that you give replace each one's own.
    """
    allowed, rng = counts_allowed(n_clusters), np.random.default_rng(0)
    bound = Bound.checked(max_gap, min_ratio, intersections)
    require_device_name(device)
    if not is_whole_number(seeds, 1, MOST_SEEDS):
        raise InputError(f"seeds is the number of runs of each method, from 1 to {MOST_SEEDS}, not {seeds!r}.")
    estimators, folder = named_estimators(methods), None if out is None else Path(out)
    if folder is not None:
        Runs.require_own(folder)
    dataset, confounder = as_dataset(X), annotated.by_name(X, confounder)
    truth = (
        annotated.columns(annotated.all_obs(X), truth)[truth]
        if annotated.is_annotated(X) and isinstance(truth, str)
        else truth
    )
    if truth is not None:
        require_same_index({"the truth": truth, **dataset.views})
        metrics.accuracy(truth, np.zeros(dataset.shape[0]))  # refuses what cannot be scored
    reading = {"scale": scale, "inputs": inputs, "continuous": continuous, "categorical": categorical}
    choices, covariates = read_rows(Rows.of(dataset, confounder=confounder), reading)
    coded = covariates.confounder
    coded.announce()
    encoding, views = Encoding.fit(dataset, coded, choices)
    count = allowed
    if not isinstance(count, int):
        problem = Problem.of(encoding, views, covariates, count[0], rng, {"device": device})
        count = counting.choose(problem, count)
        notice(f"Chose {count} clusters for every method.")
    if count > dataset.shape[0]:
        raise InputError(f"n_samples={dataset.shape[0]} is fewer than n_clusters={count}. Ask for fewer.")
    warn_of_own_counts(estimators, count)
    if not estimators:
        pairs = zip(encoding.views, views, strict=True)
        has_holes = any(has_gaps(matrix) and not isinstance(view.encoder, TableEncoder) for view, matrix in pairs)
        fitting = named_estimators(methods_for(encoding, coded)).items()
        estimators = {name: each for name, each in fitting if not has_holes or get_tags(each).input_tags.allow_nan}
    shared: dict[str, Any] = {
        "max_gap": max_gap,
        "min_ratio": min_ratio,
        "intersections": intersections,
        "scale": scale,
    }
    shared |= {"inputs": inputs, "continuous": continuous, "categorical": categorical, "device": device}
    usual = vars(Settings())
    shared = {name: value for name, value in shared.items() if repr(value) != repr(usual[name])} | {"n_clusters": count}

    arena = Arena(dataset, confounder, views, shared, Runs(folder, fingerprint([*views, coded.codes])))
    scorer = MethodScorer(views, coded, count, truth, rng)
    rows = {}
    for name, estimator in estimators.items():
        try:
            rows[name] = scorer.row([arena.run(name, estimator, seed) for seed in range(seeds)])
        except Exception as error:  # whatever goes wrong in one method, the others are still worth having
            rows[name] = {"error": str(error) if isinstance(error, InputError) else f"{type(error).__name__}: {error}"}
    table = scorer.table(rows)
    task = f"{counted(count, 'cluster')} of {counted(dataset.shape[0], 'row')}"
    if coded.variables:
        task += f", despite {listing([variable.name for variable in coded.variables])}"
    table.attrs["about"] = f"{task}, with {bound or 'no bound'}. Means of {counted(seeds, 'seed')}."
    if folder is not None:
        write_comparison(table, folder)
    return table


def write_comparison(table: pd.DataFrame, folder: Path, command: str | None = None) -> None:
    with Publisher({folder: []}, overwrite=True).staged() as stage:
        results.write_table(stage.folder / results.COMPARISON, table.index.to_series(), table)
        results.write_page(stage.folder / results.COMPARISON_PAGE, render_comparison(table, command))
