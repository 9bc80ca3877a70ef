"""What every method shares: checking the input, scikit-learn's contract, prediction and saving."""

import math
import warnings
from abc import ABC, abstractmethod
from collections.abc import Collection, Mapping
from dataclasses import asdict, dataclass, is_dataclass
from numbers import Integral
from os import PathLike
from pathlib import Path
from typing import Any, ClassVar, Self

import numpy as np
import pandas as pd
from scipy.special import softmax
from sklearn.base import BaseEstimator, ClassNamePrefixFeaturesOutMixin, ClusterMixin, TransformerMixin
from sklearn.exceptions import ConvergenceWarning
from sklearn.utils import check_random_state
from sklearn.utils.validation import check_is_fitted

from unconfound import annotated
from unconfound.balance.assignment import balanced_labels
from unconfound.balance.bounds import Attribute, Bound, attributes_to_bound
from unconfound.balance.feasibility import require_feasible
from unconfound.balance.price import Price
from unconfound.confounder import Confounder, Variable, as_table, kinds_as_fitted
from unconfound.dataset import Dataset, Source, require_same_index
from unconfound.encoding.inputs import Inputs
from unconfound.encoding.scaling import SCALES
from unconfound.encoding.state import from_state, to_state
from unconfound.encoding.view import Choices
from unconfound.encoding.views import Encoding
from unconfound.errors import InputError, counted, notice, unknown_name, warn
from unconfound.io import atomic, model_file
from unconfound.matrices import Matrix, pieces
from unconfound.methods.diagnostics import Territory, warn_of_copies
from unconfound.training.recipe import Recipe
from unconfound.training.trainer import History, Progress

MOST_CLUSTERS = 1_000


@dataclass(frozen=True)
class Labelling:
    """All that was worked out about some rows. The model does not keep it; the command writes and measures it."""

    views: list[Matrix]
    confounder: Confounder
    embedding: np.ndarray
    costs: np.ndarray
    labels: np.ndarray
    price: Price | None

    def columns(self) -> dict[str, np.ndarray]:
        confidence = softmax(-self.costs, axis=1)[np.arange(len(self.labels)), self.labels]
        moved = {} if self.price is None else {"moved": self.price.moved}
        return {"cluster": self.labels, "confidence": confidence, **moved}


class Clusterer(ClassNamePrefixFeaturesOutMixin, TransformerMixin, ClusterMixin, BaseEstimator, ABC):
    """A method supplies the four abstract functions, which see only encoded and checked arrays."""

    _method: ClassVar[str]
    _recipe_type: ClassVar[type[Recipe]]
    __metadata_request__fit: ClassVar[dict[str, bool]] = {"confounder": True}
    __metadata_request__predict: ClassVar[dict[str, bool]] = {"confounder": True}

    n_clusters: int
    recipe: Any
    max_gap: float | None
    min_ratio: float | None
    intersections: bool
    scale: str
    inputs: Inputs | None
    continuous: Collection[str | int] | None
    categorical: Collection[str | int] | None
    random_state: Any
    progress: Progress | None
    recipe_: Recipe
    history_: History
    cluster_centers_: np.ndarray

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
        self._fit_fully(X, y, confounder)
        return self

    def transform(self, X: Any) -> np.ndarray:
        """Each row's place in the space where the clusters were found."""
        views = self._new_views(X)
        return self._placed(views)[0]

    def predict(self, X: Any, *, confounder: Any = None) -> np.ndarray:
        """Each row's cluster, from its features alone.

        A model with `max_gap` or `min_ratio` that is also given the confounder solves its bound afresh on these rows.
        """
        return self._predict_fully(X, confounder).labels

    def predict_proba(self, X: Any) -> np.ndarray:
        """Each row's blind soft assignment. It ranks rows by certainty, and is not a calibrated probability."""
        return softmax(-self._placed(self._new_views(X))[1], axis=1)

    def save(self, path: str | PathLike[str]) -> None:
        """Write the model to a file that `unconfound.load` opens. A file already there is replaced."""
        check_is_fitted(self)
        path = Path(path)
        atomic.require_writable(path.parent, [path.name], overwrite=True)
        content = {
            "method": self._method,
            "settings": {name: _plain_setting(value) for name, value in self.get_params(deep=False).items()},
            "encoding": to_state(self._encoding),
            "confounders": [asdict(variable) for variable in self._variables],
            "territory": asdict(self._territory),
            "labels": self.labels_.astype(np.int16),
            "centres": self.cluster_centers_,
            "balance": None if self.balance_ is None else asdict(self.balance_),
            "recipe": asdict(self.recipe_),
            "history": self.history_,
            "state": self._state(),
        }
        with atomic.staged(path.parent, overwrite=True) as scratch:
            (scratch / path.name).write_bytes(model_file.to_bytes(content))

    def _fit_fully(self, X: Any, y: Any, confounder: Any) -> Labelling:
        rng, recipe = self._checked_settings(), self._resolved_recipe()
        bound = Bound.checked(self.max_gap, self.min_ratio, self.intersections)
        dataset = as_dataset(X)
        choices, continuous, categorical = self._choices(dataset, confounder)
        coded = _read_confounder(dataset, confounder, continuous, categorical)
        n_rows = dataset.shape[0]
        if n_rows < self.n_clusters:
            raise InputError(f"n_samples={n_rows} is fewer than n_clusters={self.n_clusters}. Ask for fewer.")
        coded.announce()
        attributes = [] if bound is None else attributes_to_bound(coded, bound, self.intersections)
        if bound is not None:
            require_feasible(attributes, bound, self.n_clusters)
        if not coded.variables:
            ignored = "" if y is None else "The second argument, y, is ignored. "
            remedy = "" if dataset.source.from_file else f" {ignored}Call fit(X, confounder=batch)."
            warn(f"No confounder was given, so nothing is removed.{remedy}")
        encoding, views = Encoding.fit(dataset, coded, choices)
        warn_of_copies(views, encoding, coded, rng)

        self.__dict__.pop("labels_", None)  # a refit that fails must not pass for fitted
        self.recipe_, size = recipe, max(recipe.max_rows or n_rows, self.n_clusters)
        rows = coded.sample(size, rng) if n_rows > size else slice(None)
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", ConvergenceWarning)  # from inner k-means; empty clusters are told below
            self._fit([view[rows] for view in views], coded[rows], rng)
            self._remember(encoding, coded.variables, Territory.of(views, rng))
        result = self._labelling(views, coded, attributes, bound)
        self.labels_, self.balance_ = result.labels, result.price
        if (found := len(np.unique(self.labels_))) < self.n_clusters:
            warn(f"Only {counted(found, 'cluster')} of {self.n_clusters} got any rows. Ask for fewer.")
        return result

    def _predict_fully(self, X: Any, confounder: Any) -> Labelling:
        bound = Bound.checked(self.max_gap, self.min_ratio, self.intersections) if confounder is not None else None
        views = self._new_views(X)
        if bound is None:
            return self._labelling(views, Confounder.read(None, views[0].shape), [], None)
        coded = _read_confounder(
            as_dataset(X, self._encoding.source), confounder, *kinds_as_fitted(self._variables, confounder)
        )
        return self._labelling(views, coded, attributes_to_bound(coded, bound, self.intersections), bound)

    def _labelling(
        self, views: list[Matrix], confounder: Confounder, attributes: list[Attribute], bound: Bound | None
    ) -> Labelling:
        embedding, costs = self._placed(views)
        labels, price = costs.argmin(1), None
        if bound is not None:
            notice(f"Solving {bound}. With many clusters or groups and few rows, this can take a minute.")
            blind, labels = labels, balanced_labels(costs, attributes, bound)
            price = Price.of(blind, labels, attributes, embedding, self.cluster_centers_)
            notice(f"Met {bound} by moving {counted(price.moved.sum(), 'row')}.")
        return Labelling(views, confounder, embedding, costs, labels, price)

    @classmethod
    def _restored(cls, content: dict[str, Any]) -> Self:
        settings = content["settings"]
        if isinstance(settings.get("recipe"), dict):
            settings["recipe"] = cls._recipe_type(**settings["recipe"])
        model = cls(**settings | {"inputs": settings["inputs"] and Inputs(**settings["inputs"])})
        model.labels_, model.cluster_centers_ = content["labels"].astype(np.intp), content["centres"]
        variables = [Variable(**variable) for variable in content["confounders"]]
        model._remember(from_state(content["encoding"]), variables, Territory(**content["territory"]))
        model.recipe_, model.history_ = cls._recipe_type(**content["recipe"]), content["history"]
        model.balance_ = content["balance"] and Price(**content["balance"])
        model._restore(content["state"])
        return model

    def _remember(self, encoding: Encoding, variables: list[Variable], territory: Territory) -> None:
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
        if not isinstance(self.n_clusters, Integral) or not 1 <= self.n_clusters <= MOST_CLUSTERS:
            raise InputError(f"The number of clusters must be from 1 to {MOST_CLUSTERS:,}, not {self.n_clusters!r}.")
        if self.progress is not None and not callable(self.progress):
            raise InputError(f"progress must be a function of the steps done and their total, not {self.progress!r}.")
        if self.scale not in SCALES:
            raise unknown_name("scale", self.scale, SCALES)
        if isinstance(self.random_state, np.random.Generator):
            return self.random_state
        if self.random_state is None:
            return np.random.default_rng()
        try:
            return np.random.default_rng(check_random_state(self.random_state).randint(2**31 - 1))
        except ValueError as error:
            raise InputError(
                f"The seed must be a whole number from 0 to 2³² − 1, not {self.random_state!r}."
            ) from error

    def _choices(self, dataset: Dataset, confounder: Any) -> tuple[Choices, list[Any], list[Any]]:
        """Split `continuous` and `categorical` into the features that they name, and the confounders."""
        inputs = Inputs() if self.inputs is None else self.inputs
        if not isinstance(inputs, Inputs):
            raise InputError(f"inputs must be an unconfound.Inputs, not {inputs!r}.")
        columns = [str(name) for view in dataset.views.values() if isinstance(view, pd.DataFrame) for name in view]
        for name in (*inputs.text, *inputs.images):
            if name not in columns:
                raise unknown_name("feature column", name, columns)
        features = set(columns) - set([] if confounder is None else as_table(confounder))
        kinds: dict[str, Any] = dict.fromkeys(inputs.text, "text") | dict.fromkeys(inputs.images, "image")
        others = []
        for kind, names in (("number", _names(self.continuous)), ("category", _names(self.categorical))):
            kinds |= {name: kind for name in names if name in features}
            others.append([name for name in names if name not in features])
        return Choices(self.scale, inputs, kinds, self.__sklearn_tags__().input_tags.allow_nan), others[0], others[1]

    def _described(self, **more: Any) -> dict[str, Any]:
        """The settings, for a record beside a result."""
        return {"method": self._method, **self.get_params(deep=False), "progress": None, **more}

    def _resolved_recipe(self) -> Recipe:
        return self._recipe_type.resolve(self.recipe)

    def _new_views(self, X: Any) -> list[Matrix]:
        check_is_fitted(self)
        views = self._encoding.transform(as_dataset(X, self._encoding.source), type(self).__name__)
        self._territory.warn_of_strangers(views)
        return views

    def _placed(self, views: list[Matrix]) -> tuple[np.ndarray, np.ndarray]:
        runs = pieces(views[0].shape[0], self._encoding.width)
        embedding, costs = zip(*(self._place([view[run] for view in views]) for run in runs), strict=True)
        return np.concatenate(embedding), np.concatenate(costs)

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "labels_")

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = tags.input_tags.three_d_array = True
        tags.transformer_tags.preserves_dtype = ["float64"]
        return tags


def as_dataset(X: Any, source: Source | None = None) -> Dataset:
    """AnnData is read from the layer or entry that `source` names."""
    source = source or Source()
    return Dataset(annotated.parts(X, source.layer, source.obsm)[0]) if annotated.is_annotated(X) else Dataset.of(X)


def _read_confounder(dataset: Dataset, confounder: Any, continuous: list[Any], categorical: list[Any]) -> Confounder:
    parts = confounder if isinstance(confounder, Mapping) else {"": confounder}
    named = {f"the confounder {name}".strip(): part for name, part in parts.items()}
    require_same_index({f"view {name!r}": view for name, view in dataset.views.items()} | named)
    return Confounder.read(confounder, dataset.shape, continuous, categorical)


def _names(setting: Any) -> list[Any]:
    if any(isinstance(each, bool | np.bool_) for each in np.ravel(np.array(setting, object))):
        raise InputError(f"continuous and categorical take confounders' names or positions, not {setting!r}.")
    return [] if setting is None else [setting] if isinstance(setting, str | Integral) else list(setting)


def _plain_setting(value: Any) -> Any:
    """A setting as JSON. A callback or a random generator has no such form, and is saved as None."""
    if is_dataclass(value) and not isinstance(value, type):
        return asdict(value)
    if isinstance(value, set | frozenset | range | pd.Index | np.ndarray):
        return list(value)
    if callable(value) or isinstance(value, np.random.RandomState | np.random.Generator):
        return None
    return value if value is None or np.isscalar(value) or isinstance(value, list | tuple) else str(value)
