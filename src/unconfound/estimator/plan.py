"""An estimator's arguments, checked before any work."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from unconfound.algorithms.balance.bounds import Bound
from unconfound.data.dataset import Dataset
from unconfound.deep.device import device_named
from unconfound.encoding.view import Choices
from unconfound.errors import InputError, unknown_name
from unconfound.estimator.intake import encoding_choices
from unconfound.model.counts import counts_allowed
from unconfound.model.fitted import bound_of
from unconfound.model.method import Method
from unconfound.model.recipe import BaseRecipe


@dataclass(frozen=True)
class Plan:
    method: Method
    settings: Mapping[str, Any]
    counts: int | range
    recipe: BaseRecipe
    bound: Bound | None

    @classmethod
    def of(cls, method: Method, settings: Mapping[str, Any]) -> "Plan":
        counts = counts_allowed(settings["n_clusters"])
        if (progress := settings["progress"]) is not None and not callable(progress):
            raise InputError(f"progress must be a function of the steps done and their total, not {progress!r}.")
        if method.variants and settings["variant"] not in method.variants:
            raise unknown_name("variant", settings["variant"], method.variants)
        device_named(settings["device"])
        return cls(method, settings, counts, method.recipe(settings), bound_of(settings))

    @property
    def fewest_clusters(self) -> int:
        return self.counts if isinstance(self.counts, int) else self.counts[0]

    @property
    def most_clusters(self) -> int:
        return self.counts if isinstance(self.counts, int) else self.counts[-1]

    def choices(self, dataset: Dataset, confounder: Any) -> tuple[Choices, list[Any], list[Any]]:
        """How to encode the features, and which confounders are named as continuous and as categorical."""
        given = (self.settings[name] for name in ("scale", "inputs", "continuous", "categorical"))
        return encoding_choices(dataset, confounder, *given, allow_missing=self.method.takes_gaps)
