"""What every method shares: scikit-learn's contract, prediction and saving."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from os import PathLike
from pathlib import Path
from typing import Any, ClassVar, Self

import numpy as np
from scipy.special import softmax
from sklearn.base import BaseEstimator, ClassNamePrefixFeaturesOutMixin, ClusterMixin, TransformerMixin
from sklearn.utils.validation import check_is_fitted

from unconfound.algorithms.balance.bounds import Attribute, Bound, attributes_to_bound
from unconfound.algorithms.balance.price import rebalanced
from unconfound.data.confounder import Confounder, kinds_as_fitted
from unconfound.data.dataset import Dataset
from unconfound.data.matrices import Matrix, pieces
from unconfound.data.variables import Variable
from unconfound.deep.device import device_named
from unconfound.deep.trainer import History
from unconfound.encoding.view import Choices
from unconfound.encoding.views import Encoding
from unconfound.errors import InputError, unknown_name
from unconfound.estimator import fitting, in_parts
from unconfound.estimator.diagnostics import TrainingRegion
from unconfound.estimator.intake import as_dataset, encoding_choices, random_source, read_confounder
from unconfound.estimator.saving import content_of
from unconfound.estimator.settings import Settings, shared_help
from unconfound.io import atomic, model_file
from unconfound.model.labelling import Labelled
from unconfound.model.recipe import BaseRecipe
from unconfound.streaming.collections import is_dask, parts_of
from unconfound.system import gpu

_FEWEST_TO_LABEL_ON_A_GPU = 50_000  # for fewer, it is not worth waking
_PIECES_AT_ONCE_ON_A_GPU = 20
_NARROWEST = 1_000  # so that a piece of rows stays in the cache on its way through a network


class Clusterer(ClassNamePrefixFeaturesOutMixin, TransformerMixin, ClusterMixin, BaseEstimator, Settings, ABC):
    """A method supplies the four abstract functions, which see only encoded and checked arrays."""

    _method: ClassVar[str]
    _recipe_type: ClassVar[type[BaseRecipe]]
    _variants: ClassVar[tuple[str, ...]] = ()  # the values of its `variant` argument, if it has one
    _removes: ClassVar[bool] = True  # whether the confounder plays a part in training
    _labels_use_groups: ClassVar[bool] = False
    _takes_keep: ClassVar[bool] = False
    _takes_gaps: ClassVar[bool] = False
    __metadata_request__fit: ClassVar[dict[str, bool]] = {"confounder": True}
    __metadata_request__predict: ClassVar[dict[str, bool]] = {"confounder": True}

    n_clusters_: int
    recipe_: BaseRecipe
    history_: History
    cluster_centers_: np.ndarray

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        cls.__doc__ = f"{(cls.__doc__ or '').rstrip()}\n\n{shared_help()}"

    @abstractmethod
    def _fit(self, views: list[Matrix], confounder: Confounder, rng: np.random.Generator) -> None:
        """Learn the method's own state, `cluster_centers_` and `history_`, from the training sample and `recipe_`."""

    @abstractmethod
    def _place(self, views: list[Matrix]) -> tuple[np.ndarray, np.ndarray]:
        """A few rows' embedding and their cost for each cluster (minus its logit), both in float64."""

    @abstractmethod
    def _state(self) -> dict[str, Any]:
        """All that `_fit` learned, as arrays and JSON values."""

    @abstractmethod
    def _restore(self, state: dict[str, Any]) -> None:
        """The inverse of `_state`."""

    def _objection(self, recipe: Any, encoding: Encoding | None, confounder: Confounder) -> str | None:
        """Why the method does not fit this data, as in "needs images". It is asked before and after the encoding."""
        return None

    def _place_in_groups(self, views: list[Matrix], confounder: Confounder) -> tuple[np.ndarray, np.ndarray]:
        """`_place`, for a method whose labels use the groups."""
        return self._place(views)

    def fit(self, X: Any, y: Any = None, *, confounder: Any = None) -> Self:
        """Find the clusters of `X` that remain when `confounder` is ignored.

        Parameters
        ----------
        X : array, sparse matrix or DataFrame with one row a sample, or a list or dict of them (views)
        y : ignored
        confounder : vector, or table of several
            Text, booleans, categories and whole numbers are groups; other numbers are continuous.
            Unknown values are imputed.
        """
        return self._fit_any(X, y, confounder, None)

    def _fit_any(self, X: Any, y: Any, confounder: Any, keep: Any) -> Self:
        if is_dask(X):
            in_parts.fit(self, *parts_of(X, confounder, keep))
        else:
            fitting.fit(self, X, y, confounder, keep)
        return self

    def transform(self, X: Any) -> np.ndarray:
        """Each row's place in the space where the clusters were found."""
        return self._for_each_row(X, lambda embedding, costs: embedding)

    def predict(self, X: Any, *, confounder: Any = None) -> np.ndarray:
        """Each row's cluster, from its features alone.

        A model with `max_gap` or `min_ratio` that is also given the confounder solves its bound afresh on these rows.
        RUV subtracts the effect of each row's group.
        """
        bound = Bound.checked(self.max_gap, self.min_ratio, self.intersections)
        if confounder is None or not (bound or self._labels_use_groups):
            return self._for_each_row(X, lambda embedding, costs: costs.argmin(1))
        if is_dask(X):
            return in_parts.predict(self, *parts_of(X, confounder), bound).labels
        return self._predict_fully(X, confounder).labels

    def predict_proba(self, X: Any) -> np.ndarray:
        """Each row's blind soft assignment. It ranks rows by certainty, and is not a calibrated probability."""
        return self._for_each_row(X, lambda embedding, costs: softmax(-costs, axis=1))

    def save(self, path: str | PathLike[str]) -> None:
        """Write the model to a file that `unconfound.load` opens. A file already there is replaced."""
        check_is_fitted(self)
        atomic.write(Path(path), model_file.to_bytes(content_of(self)))

    def _fit_on_a_sample(
        self, views: list[Matrix], confounder: Confounder, most: int, rng: np.random.Generator
    ) -> None:
        size = max(min(self.recipe_.max_rows or most, most), self.n_clusters_)
        rows = confounder.sample(size, rng) if views[0].shape[0] > size else slice(None)
        self._fit([view[rows] for view in views], confounder[rows], rng)

    def _predict_fully(self, X: Any, confounder: Any) -> Labelled:
        bound = Bound.checked(self.max_gap, self.min_ratio, self.intersections) if confounder is not None else None
        views = self._new_views(X)
        if confounder is None or (bound is None and not self._labels_use_groups):
            return self._labelling(views, Confounder.read(None, views[0].shape), [], None)
        kinds = kinds_as_fitted(self._variables, confounder)
        coded = read_confounder(as_dataset(X, self._encoding.source), confounder, *kinds, as_fitted=bound is None)
        attributes = [] if bound is None else attributes_to_bound(coded, bound, self.intersections)
        return self._labelling(views, coded, attributes, bound)

    def _labelling(
        self, views: list[Matrix], confounder: Confounder, attributes: list[Attribute], bound: Bound | None
    ) -> Labelled:
        embedding, costs = self._placed(views, confounder if self._labels_use_groups and confounder.variables else None)
        labels, price = costs.argmin(1), None
        if bound is not None:
            labels, price = rebalanced(costs, attributes, bound, embedding, self.cluster_centers_)
        return Labelled(views, confounder, embedding, costs, labels, price)

    def _remember(self, encoding: Encoding, variables: list[Variable], territory: TrainingRegion) -> None:
        self._encoding, self._variables, self._territory = encoding, variables, territory
        self._n_features_out = self.cluster_centers_.shape[1]
        self.n_features_in_ = sum(math.prod(view.shape) for view in encoding.views)
        self.groups_ = {variable.name: variable.groups for variable in variables}
        self.scale_, self.inputs_ = encoding.scale, encoding.treatments()
        self.__dict__.pop("feature_names_in_", None)
        if len(encoding.columns) == self.n_features_in_:
            self.feature_names_in_ = np.array(encoding.columns, object)

    def _checked_settings(self) -> np.random.Generator:
        """Check what every method takes, and return the source of this fit's randomness."""
        if self.progress is not None and not callable(self.progress):
            raise InputError(f"progress must be a function of the steps done and their total, not {self.progress!r}.")
        if self._variants and (variant := self.get_params()["variant"]) not in self._variants:
            raise unknown_name("variant", variant, self._variants)
        device_named(self.device)
        return random_source(self.random_state)

    def _choices(self, dataset: Dataset, confounder: Any) -> tuple[Choices, list[Any], list[Any]]:
        settings = self.scale, self.inputs, self.continuous, self.categorical
        return encoding_choices(dataset, confounder, *settings, allow_missing=self._takes_gaps)

    def _described(self, **more: Any) -> dict[str, Any]:
        """The settings, for a record beside a result."""
        return {"method": self._method, **self.get_params(deep=False), "progress": None, "checkpoint": None, **more}

    def _resolved_recipe(self) -> BaseRecipe:
        return self._recipe_type._resolve(self.recipe)

    def _for_each_row(self, X: Any, wanted: Callable[[np.ndarray, np.ndarray], np.ndarray]) -> np.ndarray:
        """Something of each row's embedding and costs, of which only a few rows' are held at a time."""
        check_is_fitted(self)
        if is_dask(X):
            found: list[np.ndarray] = []
            in_parts.predict(
                self, *parts_of(X, None), None, lambda each: found.append(wanted(each.embedding, each.costs))
            )
            return np.concatenate(found)
        views = self._new_views(X)
        return np.concatenate([wanted(*piece) for piece in self._placed_in_pieces(views)])

    def _new_views(self, X: Any) -> list[Matrix]:
        check_is_fitted(self)
        views = self._encoding.transform(as_dataset(X, self._encoding.source), type(self).__name__)
        self._territory.warn_of_strangers(views)
        return views

    def _placed(self, views: list[Matrix], groups: Confounder | None = None) -> tuple[np.ndarray, np.ndarray]:
        embedding, costs = zip(*self._placed_in_pieces(views, groups), strict=True)
        return np.concatenate(embedding), np.concatenate(costs)

    def _placed_in_pieces(
        self, views: list[Matrix], groups: Confounder | None = None
    ) -> Iterator[tuple[np.ndarray, np.ndarray]]:
        n_rows = views[0].shape[0]
        device, width = self.device if n_rows >= _FEWEST_TO_LABEL_ON_A_GPU else "cpu", self._encoding.width
        with gpu.using(device):
            factor = 1 if gpu.for_rows(n_rows) is None else _PIECES_AT_ONCE_ON_A_GPU
        for run in pieces(n_rows, max(width, _NARROWEST) // factor, 1):
            piece = [view[run] for view in views]
            with gpu.using(device):  # not around the yield, where it would reach the caller
                placed = self._place(piece) if groups is None else self._place_in_groups(piece, groups[run])
            yield placed

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "labels_")

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = tags.input_tags.three_d_array = True
        tags.input_tags.allow_nan = self._takes_gaps
        tags.transformer_tags.preserves_dtype = ["float64"]
        return tags
