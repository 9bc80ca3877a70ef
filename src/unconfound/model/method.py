"""What a method is: a function from a `Problem` and a recipe to a `Solution`, and a few facts about it."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from importlib import import_module
from typing import Any, TypeAlias

import numpy as np

from unconfound.data.confounder import Confounder
from unconfound.data.covariates import Covariates
from unconfound.data.matrices import Matrix, cluster_means, some_rows
from unconfound.encoding.views import Encoding
from unconfound.model.choice import Choice
from unconfound.model.decoder import Decoder
from unconfound.model.predictors import Predictor, placed
from unconfound.model.recipe import BaseRecipe, resolved

Progress: TypeAlias = Callable[[int, int], None]
History: TypeAlias = list[dict[str, float]]
Objection: TypeAlias = Callable[[Any, Encoding | None, Confounder], str | None]

NEEDS_IMAGES = "needs images (an array of rows × height × width, or files with --image-encoder pixels)"
_ROWS_FOR_CENTRES = 5_000


@dataclass(frozen=True)
class Problem:
    """Encoded and checked rows to cluster."""

    views: list[Matrix]
    covariates: Covariates
    n_clusters: int
    image_shape: list[int] | None  # if the features are one picture
    rng: np.random.Generator
    settings: Mapping[str, Any]  # the estimator's arguments, such as `device`, `progress` and `variant`
    view_factors: np.ndarray | None = None  # from the weights of views, for a method that evens the views out
    start: np.ndarray | None = None  # rows × clusters: an earlier model's probabilities, where the fit is to follow it
    counts: range | None = None  # to choose from, for a method that can; `n_clusters` is then the least

    @classmethod
    def of(
        cls,
        encoding: Encoding,
        views: list[Matrix],
        covariates: Covariates,
        n_clusters: int,
        rng: np.random.Generator,
        settings: Mapping[str, Any],
    ) -> "Problem":
        return cls(views, covariates, n_clusters, encoding.image_shape, rng, settings, encoding.view_factors)

    @property
    def confounder(self) -> Confounder:
        return self.covariates.confounder

    @property
    def n_rows(self) -> int:
        return self.views[0].shape[0]

    def __getitem__(self, rows: np.ndarray) -> "Problem":
        views = [view[rows] for view in self.views]
        return replace(
            self,
            views=views,
            covariates=self.covariates[rows],
            start=None if self.start is None else self.start[rows],
        )

    def sample(self, most: int | None) -> "Problem":
        """About that many rows, with no group or known label left out."""
        size = max(most or self.n_rows, self.n_clusters)
        return self[self.rows_of_a_sample(size)] if self.n_rows > size else self

    def rows_of_a_sample(self, size: int) -> np.ndarray:
        rows = self.confounder.sample(size, self.rng)
        return rows if self.covariates.known is None else self.covariates.known.with_every_label(rows)

    def centres_under(self, predictor: Predictor) -> np.ndarray:
        """The mean embedding of each cluster, for a method that has no centroids of its own."""
        rows = some_rows(self.n_rows, _ROWS_FOR_CENTRES, self.rng)
        embedding, costs = placed(predictor, [view[rows] for view in self.views])
        return cluster_means(embedding, costs.argmin(1), self.n_clusters)


@dataclass(frozen=True)
class Outline:
    """A method's own tree, from which the model's leaves and levels are made."""

    centres: np.ndarray  # of its cells, in the embedding
    apart: np.ndarray  # cells × cells, for average linkage
    support: dict[int, float]  # for some numbers of clusters; more is better


@dataclass(frozen=True)
class Solution:
    """All that a method learned."""

    predictor: Predictor
    centres: np.ndarray  # in the embedding
    history: History = field(default_factory=list)
    decoder: Decoder | None = None
    choice: Choice | None = None
    order: np.ndarray | None = None  # the predictor's cluster for each of the model's, if they were renumbered
    outline: Outline | None = field(default=None, metadata={"stored": False})  # the fit makes a `Tree` of it


def no_objection(recipe: Any, encoding: Encoding | None, confounder: Confounder) -> None:
    return None


@dataclass(frozen=True)
class Method:
    """`objection` says why it does not fit some data, as in "needs images". It is asked before and after encoding."""

    name: str  # on the command line and in model files
    title: str  # of its estimator
    function: str  # "MODULE:FUNCTION" under `unconfound.methods`; imported only to train, since that takes torch
    recipe_type: type[BaseRecipe]
    objection: Objection = no_objection
    own_recipe: Callable[[Mapping[str, Any]], BaseRecipe] | None = None  # if other settings bear on the recipe
    own_settings: tuple[str, ...] = ()  # its estimator's arguments, besides those that all take
    variants: tuple[str, ...] = ()  # the values of its `variant` argument, if it has one
    removes: bool = True  # whether the confounder plays a part in training
    labels_use_groups: bool = False
    chooses_count: bool = False  # or Auto's tree chooses for it
    is_deep: bool = True  # it trains a network, whose embedding is drawn for its number of clusters
    is_guided: bool = False  # by known labels; any method hands them on
    takes_start: bool = False  # from an earlier model; any method keeps that model's numbers
    takes_keep: bool = False
    takes_gaps: bool = False

    def recipe(self, settings: Mapping[str, Any]) -> BaseRecipe:
        return self.own_recipe(settings) if self.own_recipe else resolved(self.recipe_type, settings["recipe"])

    def fit(self, problem: Problem, recipe: BaseRecipe) -> Solution:
        """On a sample of the rows, if they are more than the recipe takes."""
        module, _, function = self.function.partition(":")
        fit = getattr(import_module(f"unconfound.methods.{module}"), function)
        return fit(problem.sample(recipe.max_rows), recipe)
