"""What is compared: our methods, and any scikit-learn clusterer."""

import time
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from inspect import signature
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator, DensityMixin, clone
from sklearn.pipeline import Pipeline
from sklearn.utils.validation import has_fit_parameter

from unconfound.data.dataset import Dataset
from unconfound.data.matrices import Matrix, has_gaps, side_by_side
from unconfound.encoding.gaps import Filler
from unconfound.errors import FitWarning, InputError, listing
from unconfound.estimator.base import Clusterer
from unconfound.estimator.classes import ESTIMATORS, estimator_named
from unconfound.findings import notice, warn, withheld
from unconfound.io.runs import Run, Runs
from unconfound.model.fitted import OUTLIER
from unconfound.model.settings import plain_settings

_BOUNDS = ("max_gap", "min_ratio")


def named_estimators(methods: Any) -> dict[str, BaseEstimator]:
    listed = [] if methods is None else [methods] if isinstance(methods, str | BaseEstimator) else methods
    found: dict[str, BaseEstimator] = {}
    for key, method in methods.items() if isinstance(methods, Mapping) else ((None, each) for each in listed):
        if not isinstance(method, str | BaseEstimator):
            raise InputError(f"A method is a name, or an instance of a scikit-learn estimator, not {method!r}.")
        name = str(key or (_name_of(method)))
        if name in found:
            raise InputError(f"Two methods are called {name!r}. Name each once, or give a dict of them by name.")
        found[name] = estimator_named(method) if isinstance(method, str) else method
    return found


def _name_of(method: str | BaseEstimator) -> str:
    if isinstance(method, Clusterer):
        return method.__method__.name
    return method if isinstance(method, str) else type(method).__name__


@dataclass
class Arena:
    """The data and the settings that all contenders get."""

    dataset: Dataset
    confounder: Any
    views: list[Matrix]
    settings: dict[str, Any]
    runs: Runs

    def run(self, name: str, estimator: BaseEstimator, seed: int) -> Run:
        model, settings = clone(estimator), self.settings | {"random_state": seed}
        if not isinstance(model, Clusterer):
            notice(f"{name}, seed {seed}.")
            return self._run_foreign(name, model, settings)
        settings = model.set_params(**settings).get_params(deep=False)
        record = {"class": type(model).__qualname__, **plain_settings(model.__method__, settings)}
        is_settled = type(model) in ESTIMATORS.values()  # the code of any other may have changed since
        if is_settled and (run := self.runs.find(record)) is not None:
            notice(f"{name}, seed {seed}: kept from an earlier run.")
            return run
        notice(f"{name}, seed {seed}.")
        with withheld():  # what there is to say about the data has been said once
            start = time.perf_counter()
            run = Run(model.fit(self.dataset, confounder=self.confounder).labels_, time.perf_counter() - start)
        if is_settled:
            self.runs.keep(record, run)
        return run

    @cached_property
    def _features(self) -> Matrix:
        joined = side_by_side(self.views)
        return Filler.fit(joined, np.random.default_rng(0))(joined) if has_gaps(joined) else joined

    def _run_foreign(self, name: str, model: BaseEstimator, settings: dict[str, Any]) -> Run:
        """It gets the encoded features, and what it has arguments for. Rows that it labels −1 are one more cluster."""
        if any(bound in settings for bound in _BOUNDS):
            raise InputError("Only unconfound's own estimators can take a bound.")
        for part in (model, *model.get_params().values()):  # estimators at any depth
            if isinstance(part, BaseEstimator):
                count = "n_components" if isinstance(part, DensityMixin) else "n_clusters"
                wanted = {count: settings["n_clusters"], "random_state": settings["random_state"]}
                part.set_params(**{name: value for name, value in wanted.items() if name in part.get_params()})
        steps = {f"{name}__": step for name, step in model.steps} if isinstance(model, Pipeline) else {"": model}
        given = {
            f"{prefix}confounder": self.confounder
            for prefix, step in steps.items()
            if has_fit_parameter(step, "confounder")
        }
        features, start = self._features.copy(), time.perf_counter()
        labels = model.fit_predict(features, **given)
        seconds = time.perf_counter() - start
        if (noise := np.mean(np.asarray(labels) == OUTLIER)) and settings["random_state"] == 0:
            warn(
                f"{name} gave -1 to {noise:.0%} of the rows. Unlike in an audit, they count as one cluster here.",
                FitWarning,
            )
        return Run(np.unique(labels, return_inverse=True)[1], seconds)


def warn_of_own_counts(estimators: Mapping[str, BaseEstimator], n_clusters: int) -> None:
    """Of those that were given a number of clusters, which the comparison replaces."""
    replaced = []
    for name, estimator in estimators.items():
        usual = signature(type(estimator)).parameters.get("n_clusters")
        if usual is not None and estimator.get_params()["n_clusters"] not in (usual.default, n_clusters):
            replaced.append(name)
    if replaced:
        warn(
            f"Every method is run with {n_clusters} clusters, in place of the number given to {listing(replaced)}.",
            FitWarning,
        )
