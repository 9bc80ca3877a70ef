"""The one record that a fit yields. It is all that labelling needs, and all that a model file holds."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from unconfound.algorithms.balance.bounds import Bound
from unconfound.algorithms.balance.price import Price
from unconfound.data.variables import Variable
from unconfound.encoding.views import Encoding
from unconfound.model.choice import CountChoice
from unconfound.model.method import Method, Solution
from unconfound.model.recipe import BaseRecipe
from unconfound.model.region import TrainingRegion


@dataclass(frozen=True)
class Fitted:
    method: Method
    settings: Mapping[str, Any]  # the estimator's arguments
    recipe: BaseRecipe
    encoding: Encoding
    variables: list[Variable]  # the confounders
    solution: Solution
    region: TrainingRegion
    count: CountChoice | None  # how the number of clusters was chosen, if it was not given
    labels: np.ndarray  # of the training rows
    price: Price | None  # of the bound on those

    @property
    def n_clusters(self) -> int:
        return len(self.solution.centres)

    @property
    def bound(self) -> Bound | None:
        return bound_of(self.settings)

    @property
    def groups(self) -> dict[str, list[str] | None]:
        return {variable.name: variable.groups for variable in self.variables}

    def with_settings(self, **changes: Any) -> "Fitted":
        return replace(self, settings={**self.settings, **changes})

    def without_rows(self) -> "Fitted":
        """Light enough to send to a worker."""
        return replace(self, labels=np.empty(0, np.intp), price=None).with_settings(progress=None)


def bound_of(settings: Mapping[str, Any]) -> Bound | None:
    return Bound.checked(settings["max_gap"], settings["min_ratio"], settings["intersections"])
