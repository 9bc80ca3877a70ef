"""What every method shares: checking the input, scikit-learn's contract, prediction and saving."""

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

from unconfound.confounder import Confounder, Variable
from unconfound.dataset import Dataset, require_same_index
from unconfound.encoding.scaling import SCALES
from unconfound.encoding.views import Encoding
from unconfound.errors import InputError, counted, unknown_name, warn
from unconfound.io import atomic, model_file
from unconfound.matrices import Matrix, pieces
from unconfound.methods.diagnostics import Territory, warn_of_copies
from unconfound.training.recipe import Recipe
from unconfound.training.trainer import Progress

MOST_CLUSTERS = 1_000


@dataclass(frozen=True)
class Fit:
    """What a fit worked out about its rows. The model does not keep it; the command writes and measures it."""

    views: list[Matrix]
    confounder: Confounder
    embedding: np.ndarray
    costs: np.ndarray


class Clusterer(ClassNamePrefixFeaturesOutMixin, TransformerMixin, ClusterMixin, BaseEstimator, ABC):
    """A method supplies the five abstract functions, which see only encoded and checked arrays."""

    _method: ClassVar[str]
    _recipe_type: ClassVar[type[Recipe]]
    __metadata_request__fit: ClassVar[dict[str, bool]] = {"confounder": True}

    n_clusters: int
    scale: str
    continuous: Collection[str | int] | None
    categorical: Collection[str | int] | None
    random_state: Any
    progress: Progress | None
    cluster_centers_: np.ndarray

    @abstractmethod
    def _fit(self, views: list[Matrix], confounder: Confounder, rng: np.random.Generator) -> None:
        """Learn the method's own state, `cluster_centers_` included."""

    @abstractmethod
    def _embed(self, views: list[Matrix]) -> np.ndarray:
        """The embedding of a few rows, in float64."""

    @abstractmethod
    def _costs(self, embedding: np.ndarray) -> np.ndarray:
        """For each row and cluster, minus the logit of the soft assignment."""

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
        return self._embedding(self._new_views(X))

    def predict(self, X: Any) -> np.ndarray:
        """Each row's cluster, from its features alone."""
        embedding = self._embedding(self._new_views(X))
        return self._costs(embedding).argmin(1)

    def predict_proba(self, X: Any) -> np.ndarray:
        """Each row's soft assignment. It ranks rows by certainty, and is not a calibrated probability."""
        embedding = self._embedding(self._new_views(X))
        return softmax(-self._costs(embedding), axis=1)

    def save(self, path: str | PathLike[str]) -> None:
        """Write the model to a file that `unconfound.load` opens. A file already there is replaced."""
        check_is_fitted(self)
        path = Path(path)
        atomic.require_writable(path.parent, [path.name], overwrite=True)
        content = {
            "method": self._method,
            "settings": {name: _plain_setting(value) for name, value in self.get_params(deep=False).items()},
            "encoding": asdict(self._encoding),
            "confounders": [asdict(variable) for variable in self._variables],
            "territory": asdict(self._territory),
            "labels": self.labels_.astype(np.int16),
            "centres": self.cluster_centers_,
            "state": self._state(),
        }
        with atomic.staged(path.parent, overwrite=True) as scratch:
            (scratch / path.name).write_bytes(model_file.to_bytes(content))

    def _fit_fully(self, X: Any, y: Any, confounder: Any) -> Fit:
        rng = self._checked_settings()
        dataset = Dataset.of(X)
        coded = self._read_confounder(dataset, confounder)
        if dataset.shape[0] < self.n_clusters:
            raise InputError(f"n_samples={dataset.shape[0]} is fewer than n_clusters={self.n_clusters}. Ask for fewer.")
        encoding = Encoding.fit(dataset, self.scale, self.__sklearn_tags__().input_tags.allow_nan)
        views = encoding.transform(dataset, type(self).__name__)
        coded.announce()
        if not coded.variables:
            ignored = "" if y is None else "The second argument, y, is ignored. "
            warn(f"No confounder was given, so nothing is removed. {ignored}Call fit(X, confounder=batch).")
        warn_of_copies(views, encoding, coded, rng)

        self.__dict__.pop("labels_", None)  # a refit that fails must not pass for fitted
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", ConvergenceWarning)  # from inner k-means; empty clusters are told below
            self._fit(views, coded, rng)
            self._remember(encoding, coded.variables, Territory.of(views, rng))
        embedding = self._embedding(views)
        costs = self._costs(embedding)
        self.labels_ = costs.argmin(1)
        if (found := len(np.unique(self.labels_))) < self.n_clusters:
            warn(f"Only {counted(found, 'cluster')} of {self.n_clusters} got any rows. Ask for fewer.")
        return Fit(views, coded, embedding, costs)

    @classmethod
    def _restored(cls, content: dict[str, Any]) -> Self:
        settings = content["settings"]
        if isinstance(settings.get("recipe"), dict):
            settings["recipe"] = cls._recipe_type(**settings["recipe"])
        model = cls(**settings)
        model.labels_, model.cluster_centers_ = content["labels"].astype(np.intp), content["centres"]
        variables = [Variable(**variable) for variable in content["confounders"]]
        model._remember(Encoding.from_state(content["encoding"]), variables, Territory(**content["territory"]))
        model._restore(content["state"])
        return model

    def _remember(self, encoding: Encoding, variables: list[Variable], territory: Territory) -> None:
        self._encoding, self._variables, self._territory = encoding, variables, territory
        self._n_features_out = self.cluster_centers_.shape[1]
        self.n_features_in_ = sum(view.width for view in encoding.views)
        self.groups_ = {variable.name: variable.groups for variable in variables}
        scales = {"none" if view.spreads is None else "columns" for view in encoding.views}
        self.scale_ = scales.pop() if len(scales) == 1 else "mixed"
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

    def _read_confounder(self, dataset: Dataset, confounder: Any) -> Confounder:
        parts = confounder if isinstance(confounder, Mapping) else {"": confounder}
        named = {f"the confounder {name}".strip(): part for name, part in parts.items()}
        require_same_index({f"view {name!r}": view for name, view in dataset.views.items()} | named)
        return Confounder.read(confounder, dataset.shape, _names(self.continuous), _names(self.categorical))

    def _new_views(self, X: Any) -> list[Matrix]:
        check_is_fitted(self)
        views = self._encoding.transform(Dataset.of(X), type(self).__name__)
        self._territory.warn_of_strangers(views)
        return views

    def _embedding(self, views: list[Matrix]) -> np.ndarray:
        runs = pieces(views[0].shape[0], self.n_features_in_)
        return np.concatenate([self._embed([view[run] for view in views]) for run in runs])

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "labels_")

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        tags.transformer_tags.preserves_dtype = ["float64"]
        return tags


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
