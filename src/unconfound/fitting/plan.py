"""An estimator's arguments, checked before any work."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from unconfound.algorithms.balance.bounds import Bound
from unconfound.data.groups import require_pool_size
from unconfound.encoding.views import Encoding
from unconfound.errors import FitWarning, InputError, unknown_name
from unconfound.findings import warn
from unconfound.methods.auto.recipe import AutoRecipe
from unconfound.model.counts import counts_allowed, least_size, require_room
from unconfound.model.fitted import bound_of
from unconfound.model.method import Method
from unconfound.model.recipe import BaseRecipe
from unconfound.system.extras import require
from unconfound.system.gpu import require_device_name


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
        for switch in ("outliers", "blind"):
            if not isinstance(settings[switch], bool | np.bool_):
                raise InputError(f"{switch} must be True or False, not {settings[switch]!r}.")
        if settings["blind"] and bound_of(settings) is None:
            raise InputError("blind (--blind) is a way to reach a bound. Add max_gap or min_ratio.")
        if settings["blind"] and method.labels_use_groups:
            raise InputError(
                f"{method.title}'s labels use each row's group, so it cannot be blind. Use another method."
            )
        require_pool_size(settings["pool_under"])
        least_size(settings["min_size"], 0)
        recipe = method.recipe(settings)
        _warn_of_unused_steps(settings["recipe"], method)
        plan = cls(method, settings, counts, recipe, bound_of(settings))
        plan.require_device(None)
        return plan

    def trains_a_network(self, encoding: Encoding | None) -> bool:
        """Whether the fit needs torch. Before there is an encoding, whether it does on any data."""
        if isinstance(self.recipe, AutoRecipe) and encoding is not None:
            has_views = len(encoding.views) > 1
            return bool((self.recipe.image_steps and encoding.image_shape) or (self.recipe.view_steps and has_views))
        return self.method.is_deep or self.settings.get("variant") == "latent"

    def require_device(self, encoding: Encoding | None) -> None:
        """Refuse a fit whose network lacks torch or its device. Any other fit runs on the CPU."""
        require_device_name(self.settings["device"])
        if self.trains_a_network(encoding):
            purpose = self.method.title if encoding is None else "At thorough effort, a network for images or views"
            require("torch", "deep", purpose)
            from unconfound.deep.device import device_named

            device_named(self.settings["device"])

    @property
    def fewest_clusters(self) -> int:
        return self.counts if isinstance(self.counts, int) else self.counts[0]

    def for_rows(self, n_rows: int, weights: np.ndarray | None = None) -> "Plan":
        """With only the numbers of clusters that leave room for `min_size`."""
        if n_rows < self.fewest_clusters:
            raise InputError(f"n_samples={n_rows} is fewer than n_clusters={self.fewest_clusters}. Ask for fewer.")
        if n_rows == self.fewest_clusters > 1:
            raise InputError(f"{n_rows:,} clusters of {n_rows:,} rows would each be a single row. Ask for fewer.")
        least = least_size(self.settings["min_size"], n_rows, None if weights is None else weights.sum())
        require_room(self.fewest_clusters, least, n_rows)
        if isinstance(self.counts, int):
            return self
        return replace(self, counts=range(self.counts.start, min(self.counts.stop, n_rows // least + 1)))


def _warn_of_unused_steps(given: Any, method: Method) -> None:
    fields = given if isinstance(given, dict) else getattr(given, "__dict__", {})
    usual = getattr(method.recipe_type, "steps", None)
    if fields.get("epochs") is not None and fields.get("steps", usual) != usual:
        warn(
            f"The recipe's epochs={fields['epochs']} replaces its steps. To train by steps, set epochs=None too.",
            FitWarning,
        )
