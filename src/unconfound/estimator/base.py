"""What every estimator shares: scikit-learn's contract, over one `Fitted`."""

import copy
import math
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from os import PathLike
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd
from scipy.special import softmax
from sklearn.base import BaseEstimator, ClassNamePrefixFeaturesOutMixin, ClusterMixin, TransformerMixin
from sklearn.utils.validation import check_is_fitted

from unconfound import storage
from unconfound.data.rows import Rows
from unconfound.errors import InputError
from unconfound.estimator import scoring
from unconfound.findings import shown_once
from unconfound.fitting import recutting
from unconfound.fitting.inheritance import KINDS, differ, inherited_settings, with_single_inputs
from unconfound.model import levels, mapping
from unconfound.model.counts import is_whole_number
from unconfound.model.explanation import explanation
from unconfound.model.fitted import Fitted
from unconfound.model.intake import as_dataset, rows_of, warn_if_unweighted
from unconfound.model.judging import checked_for_novelty
from unconfound.model.labelling import (
    Encoded,
    Labelled,
    Surveyed,
    label_in_chunks,
)
from unconfound.model.method import Method
from unconfound.model.names import checked_names
from unconfound.model.settings import Settings, shared_help
from unconfound.streaming.collections import source_of
from unconfound.streaming.labelling import Pass
from unconfound.streaming.runner import Place
from unconfound.streaming.source import RowSource

_ROWS_TO_CHECK = 20_000  # for a warning of novel rows, where their novelty is not asked for


class Clusterer(ClassNamePrefixFeaturesOutMixin, TransformerMixin, ClusterMixin, BaseEstimator, Settings):
    """It holds its arguments and, after a fit, one record. The attributes that end in `_` only show that record.

    `__method__` and `__fitted__` are how the rest of the package sees an estimator. They are not public.
    """

    __method__: ClassVar[Method]
    __metadata_request__fit: ClassVar[dict[str, bool]] = {"confounder": True}
    __metadata_request__score: ClassVar[dict[str, bool]] = {"confounder": True}
    __metadata_request__predict: ClassVar[dict[str, bool]] = {"confounder": True}

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        cls.__doc__ = f"{(cls.__doc__ or '').rstrip()}\n\n{shared_help()}"

    def fit(
        self,
        X: Any,
        y: Any = None,
        *,
        confounder: Any = None,
        known: Any = None,
        sample_weight: Any = None,
        like: Any = None,
    ) -> Self:
        """Find the clusters of `X` that remain when `confounder` is ignored.

        Parameters
        ----------
        X : array, sparse matrix or DataFrame with one row a sample, or a list or dict of them (views)
        y : ignored
        confounder : vector, or table of several
            Text, booleans, categories and whole numbers are groups; other numbers are continuous.
            Unknown values are imputed.
        known : vector
            Labels that some or all rows already have, with None or -1 for the rest. They name the clusters, and `map`
            hands them on.
        sample_weight : vector
            How much each row counts in the fit, the bound and the least size.
        like : a fitted model, or the path of one
            An earlier model, whose columns, cluster numbers and names are kept, as are its settings wherever this
            estimator has the default. `changes_` says what became of its clusters.
        """
        return self._fit(X, y, like, confounder=confounder, known=known, weights=sample_weight)

    def transform(self, X: Any) -> np.ndarray:
        """Each row's place in the space where the clusters were found."""
        return _for_each_row(self.__fitted__, X, lambda rows: rows.embedding)

    @shown_once()
    def predict(self, X: Any, *, confounder: Any = None, sample_weight: Any = None) -> np.ndarray:
        """Each row's cluster, from its features alone.

        A model with `max_gap` or `min_ratio` that is also given the confounder solves its bound afresh on these rows,
        under any `sample_weight`, unless it is `blind`.
        RUV subtracts the effect of each row's group.
        """
        fitted = self.__fitted__
        if not (fitted.bound or fitted.method.labels_use_groups) or confounder is None:
            return _for_each_row(fitted, X, lambda rows: rows.labels)
        warn_if_unweighted(fitted, sample_weight)
        labelling = Pass.of_new_rows(fitted, _source(fitted, X, confounder=confounder, weights=sample_weight))
        if fitted.bound is None:
            return np.concatenate(list(labelling.each(lambda chunk: chunk.rows.labels)))
        return labelling.within_the_bound().labels

    def predict_proba(self, X: Any) -> np.ndarray:
        """Each row's probability of each cluster, from its features alone. The largest is the row's confidence."""
        return _for_each_row(self.__fitted__, X, lambda rows: softmax(-rows.costs, axis=1))

    @shown_once()
    def novelty(self, X: Any) -> np.ndarray:
        """From 0 to 1: the share of ordinary rows that are less unusual than each of these. 1% of them exceed 0.99."""
        fitted = self.__fitted__
        return np.concatenate(list(_source(fitted, X).each(partial(_novelty, fitted.without_rows()))))

    @shown_once()
    def map(self, X: Any, *, confounder: Any = None) -> pd.DataFrame:
        """Label new rows after taking out the effect of each group that the model never saw. The model stays as it is.

        Unlike in `predict`, a row's result depends on the other rows of its group. Without `confounder`, all the rows
        are one new group. The columns are `cluster`, `name`, `confidence`, `novelty`, `new_class` and, if the fit had
        `known` labels, the `likeliest` of those and a `label`, which is "unassigned" for a novel row or a toss-up.
        """
        fitted = self.__fitted__
        labelling = Pass.of_new_rows(fitted, _source(fitted, X, confounder=confounder), adapts=True)
        tables = list(labelling.each(lambda chunk: mapping.as_table(chunk.rows, chunk.data.dataset.index)))
        return pd.concat(tables, ignore_index=len(tables) > 1 and not hasattr(X, "columns"))

    @shown_once()
    def explain(self, X: Any, *, most: int = 5) -> pd.DataFrame:
        """For each row, the `most` features that do most to put it in its cluster and not in the runner-up.

        Each is a line under the row's index, with the `cluster`, the `runner_up`, the `feature` and its `contribution`
        to the log odds between the two. The clusters are those of `predict(X)`, before any bound.
        """
        fitted = self.__fitted__
        if not is_whole_number(most, 1):
            raise InputError(f"most is the number of features for each row, 1 or more, not {most!r}.")
        dataset = as_dataset(X, fitted.encoding.source)
        table = explanation(fitted, dataset, most)
        return table if dataset.index is None else table.set_axis(dataset.index[table.index])

    @shown_once()
    def score(self, X: Any, y: Any = None, sample_weight: Any = None, *, confounder: Any = None) -> float:
        """From -1 to 1: how well the predicted clusters stand apart in the features, once the groups' means are gone.

        Without `confounder`, the directions in which the training groups differ are squeezed instead. `y` is ignored.
        """
        return scoring.score(self.__fitted__, self._rows(X, confounder=confounder, weights=sample_weight))

    @shown_once()
    def cut(self, n_clusters: int, X: Any = None, *, confounder: Any = None, sample_weight: Any = None) -> Self:
        """A new fitted model with this many clusters, from the same tree and embedding. Nothing is trained.

        A model with a bound needs the training rows' `confounder`, to solve the bound for the new clusters. With their
        features `X` too, it can tell better which rows mind a move least. A blind model needs both, and a weighted one
        its `sample_weight`.
        """
        fitted = self.__fitted__
        roles = {"confounder": confounder, "weights": sample_weight}
        rows = recutting.without_features(fitted, **roles) if X is None else self._rows(X, **roles)
        return self._holding(recutting.cut(fitted, n_clusters, rows).fitted)

    @shown_once()
    def split(
        self,
        cluster: int,
        X: Any,
        *,
        confounder: Any = None,
        n_clusters: int | str | range = "auto",
        keep: Any = None,
        sample_weight: Any = None,
    ) -> Self:
        """A new fitted model in which one cluster is divided afresh, on its own rows. The others keep their numbers.

        `X`, `confounder`, `keep` and `sample_weight` are those of the fit, for all its rows. `n_clusters` is the number
        of parts. The first part keeps the cluster's number, and the others get new ones.
        """
        fitted = self.__fitted__
        rows = self._rows(X, confounder=confounder, keep=keep, weights=sample_weight)
        return self._holding(recutting.split(fitted, cluster, n_clusters, rows).fitted)

    @property
    def levels_(self) -> pd.DataFrame:
        """The training rows' clusters at each level, from coarse to fine. A column's name is its number of clusters."""
        recutting.require_rows(self.__fitted__)
        return levels.level_labels(self.__fitted__)

    @property
    def names_(self) -> list[str]:
        """Each cluster's name. Set one, all, or a dict of some by their numbers; they are saved with the model."""
        check_is_fitted(self)
        return self._names

    @names_.setter
    def names_(self, names: Any) -> None:
        fitted = self.__fitted__
        self.__fitted__ = fitted.with_names(checked_names(names, fitted.n_clusters))

    @property
    def level_names_(self) -> pd.DataFrame:
        """The `name` of each `cluster` at each `level`."""
        return levels.name_table(self.__fitted__)

    @property
    def level_summary_(self) -> pd.DataFrame:
        """For each level, its clarity and the mean confidence of its rows, both from 0 to 1."""
        return levels.level_summary(self.__fitted__)

    @property
    def cluster_summary_(self) -> pd.DataFrame:
        """For each cluster, its name, its number of training rows, and their mean confidence."""
        return levels.cluster_summary(self.__fitted__)

    @property
    def changes_(self) -> pd.DataFrame | None:
        """After a fit with `like=`: each cluster's `change`, its `earlier` clusters, and its share before and now.

        Both shares are from before any bound or least size moved rows.
        """
        fitted = self.__fitted__
        return None if fitted.changes is None else fitted.changes.table(fitted.names)

    def save(self, path: str | PathLike[str]) -> None:
        """Write the model, with its fit's settings, for `unconfound.load`. It replaces only a file that is a model."""
        storage.write(replace(self.__fitted__, settings=self._record.settings), path)

    @property
    def __fitted__(self) -> Fitted:
        """The record, under the arguments as they are now: a bound may be set after the fit."""
        check_is_fitted(self)
        fitted = replace(self._record, settings=self._settings())
        if self._names == self._stored_names:
            return fitted
        names = checked_names(self._names, fitted.n_clusters)  # the list was changed in place
        return fitted.with_names({key: name for key, name in names.items() if name != self._stored_names[key]})

    @__fitted__.setter
    def __fitted__(self, fitted: Fitted) -> None:
        own = self.get_params(deep=False)
        self._inherited = {name: value for name, value in fitted.settings.items() if differ(value, own[name])}
        self._record = replace(fitted, settings=self._settings() | {"progress": None})
        self._stored_names = fitted.names
        self._names = list(self._stored_names)
        self.labels_ = fitted.labels
        self.balance_ = fitted.price
        self.n_clusters_ = fitted.n_clusters
        self.cluster_centers_ = fitted.centres
        self.history_ = fitted.solution.history
        self.recipe_ = fitted.recipe
        self.groups_ = fitted.groups
        self.scale_ = fitted.encoding.scale
        self.inputs_ = fitted.encoding.treatments()
        self.n_features_in_ = sum(math.prod(view.shape) for view in fitted.encoding.views)
        self._n_features_out = fitted.centres.shape[1]
        self.__dict__.pop("feature_names_in_", None)
        if len(fitted.encoding.columns) == self.n_features_in_:
            self.feature_names_in_ = np.array(fitted.encoding.columns, object)

    @shown_once()
    def _fit(self, X: Any, y: Any, like: Any, **roles: Any) -> Self:
        # Slow to import, and a model that is only loaded never needs it.
        from unconfound.fitting import train
        from unconfound.fitting.plan import Plan
        from unconfound.fitting.source_fit import SourceFit

        earlier = earlier_model(like)
        own = self.get_params(deep=False)
        inherited = {} if earlier is None else inherited_settings(earlier, self.__method__, own, self._given())
        plan = Plan.of(self.__method__, own | inherited)
        self.__dict__.pop("labels_", None)  # a refit that fails must not pass for fitted
        trained = SourceFit.trained(plan, source_of(X, **roles), earlier, has_y=y is not None)
        fitted = trained.with_constraints_met().labelled()
        self.__fitted__ = replace(fitted, labels=fitted.labels.astype(np.intp, copy=False))
        if isinstance(X, pd.DataFrame) and all(isinstance(name, str) for name in X.columns):
            self.feature_names_in_ = np.array(X.columns, object)  # with those that were set aside, or hold vectors
            self.n_features_in_ = X.shape[1]
        train.discard_checkpoint(plan)
        return self

    def _settings(self) -> dict[str, Any]:
        """The arguments, with those that the fit inherited. scikit-learn forbids a fit to change the arguments."""
        given = set(self._given()) - set(KINDS) if self._inherited else ()
        return self.get_params(deep=False) | {
            name: value for name, value in self._inherited.items() if name not in given
        }

    def _given(self) -> list[str]:
        """Name the arguments, and the fields of `inputs`, that are not at their defaults."""
        own, usual = (with_single_inputs(each.get_params(deep=False)) for each in (self, type(self)()))
        return [name for name in own if differ(own[name], usual[name])]

    def _rows(self, X: Any, **roles: Any) -> Rows:
        return rows_of(X, self._record.encoding.source, **roles)

    def _holding(self, fitted: Fitted) -> Self:
        other = copy.copy(self).set_params(n_clusters=fitted.settings["n_clusters"])
        other.__fitted__ = fitted
        return other

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "labels_")

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = tags.input_tags.three_d_array = True
        tags.input_tags.allow_nan = self.__method__.takes_gaps
        tags.transformer_tags.preserves_dtype = ["float64"]
        return tags


def _source(fitted: Fitted, X: Any, **roles: Any) -> RowSource:
    return source_of(X, fitted.encoding.source, **roles)


@shown_once()
def _for_each_row(fitted: Fitted, X: Any, output: Callable[[Labelled], np.ndarray]) -> np.ndarray:
    """Work out one output for each row. The others are held for only a few rows at a time."""
    found = _source(fitted, X).each(partial(_outputs, fitted.without_rows(), output))
    return np.concatenate([values for of_chunk in found for values in of_chunk])


def _outputs(fitted: Fitted, output: Callable[[Labelled], np.ndarray], data: Rows, _: Place) -> list[np.ndarray]:
    encoded = Encoded.of(fitted, data.dataset)
    checked_for_novelty(fitted, encoded, _ROWS_TO_CHECK)
    return [output(rows) for rows in label_in_chunks(fitted, encoded, with_leaves=False)]


def _novelty(fitted: Fitted, data: Rows, _: Place) -> np.ndarray:
    encoded = Encoded.of(fitted, data.dataset)
    surveyed = Surveyed.of(fitted, encoded)
    return surveyed.coverage.novelty(surveyed.views, encoded.gap_shares)


def earlier_model(like: Any) -> Fitted | None:
    if isinstance(like, str | PathLike):
        return storage.read_model(like)
    if like is not None and not (isinstance(like, Clusterer) and like.__sklearn_is_fitted__()):
        raise InputError(f"like takes a fitted unconfound model or the path of one, not {type(like).__name__}.")
    return None if like is None else like.__fitted__
