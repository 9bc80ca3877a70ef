"""Where a clustering came from: enough to repeat it."""

import platform
from dataclasses import asdict, dataclass, field
from importlib.metadata import distributions
from typing import Any

import pandas as pd

from unconfound.algorithms.balance.bounds import Bound
from unconfound.algorithms.stability import Stability
from unconfound.evaluation.moves import Arrivals, Offer
from unconfound.evaluation.reviews import Reviewed
from unconfound.findings import Finding, warnings_among
from unconfound.model.choice import Choice
from unconfound.model.fitted import Fitted
from unconfound.model.levels import cluster_summary, level_summary
from unconfound.model.settings import plain_settings

_PACKAGES = ("unconfound", "numpy", "scipy", "pandas", "scikit-learn", "torch")


@dataclass(frozen=True)
class Origin:
    command: str | None = None
    checksums: dict[str, str] = field(default_factory=dict)  # SHA-256, by input
    model: Fitted | None = None
    stability: Stability | None = None
    findings: list[Finding] = field(default_factory=list)  # of the reading and the fit
    arrivals: list[Arrivals] = field(default_factory=list)
    price_curve: list[Offer] = field(default_factory=list)
    poor_clusters: list[str] = field(default_factory=list)  # of shallow or dying cells, each in words
    choice: Choice | None = None  # the model's, with the leakage that the audit measured

    @property
    def bound(self) -> Bound | None:
        """The one that the labels were balanced to. The audit counts whether it holds."""
        if self.model is None or self.model.price is None:
            return None
        return self.model.bound

    @property
    def changes(self) -> pd.DataFrame | None:
        """Since the earlier model that the fit started from."""
        if self.model is None or self.model.changes is None:
            return None
        return self.model.changes.table(self.model.names)

    @property
    def review(self) -> Reviewed | None:
        return None if self.model is None else Reviewed.of(self.model)

    def record(self) -> dict[str, Any]:
        model, stability = self.model, self.stability
        price = None if model is None else model.price
        count = None if model is None else model.count
        return {
            "stability": stability and {"refits": stability.refits, "ari": stability.ari},
            "bound": price and self.bound and asdict(self.bound) | asdict(price) | {"moved": price.moved.sum()},
            "blind": price and model and model.aim and asdict(model.aim) | asdict(price) | {"moved": price.moved.sum()},
            "arrivals": [asdict(each) for each in self.arrivals],
            "price_curve": [asdict(each) for each in self.price_curve],
            "changes": None
            if self.changes is None
            else self.changes.astype(object).replace({pd.NA: None}).to_dict("records"),
            "count": count and asdict(count) | {"is_clear": count.is_clear},
            "levels": model and level_summary(model).reset_index().to_dict("records"),
            "clusters": model and cluster_summary(model).reset_index().to_dict("records"),
            "choice": self.choice and asdict(self.choice),
            "review": self.review and asdict(self.review),
            "run": {
                "command": self.command,
                "method": None if model is None else model.method.name,
                "settings": None if model is None else plain_settings(model.method, model.settings),
                "warnings": warnings_among(self.findings),
                "checksums": self.checksums,
                "versions": {"python": platform.python_version()} | _versions(),
            },
        }


def _versions() -> dict[str, str | None]:
    """Of the packages that bear on a result. None for one that is not installed, as torch may not be."""
    return {name: next((each.version for each in distributions(name=name)), None) for name in _PACKAGES}
