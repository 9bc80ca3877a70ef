"""All that is known of each row besides its features, checked and coded."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd

from unconfound.data.confounder import Confounder
from unconfound.data.groups import pooled
from unconfound.data.known import Known
from unconfound.data.sample_weights import require_some_weight
from unconfound.data.variables import as_groups

_BY_ROW = ("confounder", "kept", "known", "weights", "samples", "repeats")


@dataclass(frozen=True)
class Covariates:
    """The groups, with the kept factors, known labels and weights beside them. They are sliced together."""

    confounder: Confounder
    kept: Confounder | None = None  # known factors whose effect must survive
    known: Known | None = None
    weights: np.ndarray | None = None
    samples: np.ndarray | None = None  # the name of each row's, or None
    # Of data in parts, only a tally is held: each entry stands for so many rows that are alike to an audit.
    repeats: np.ndarray | None = None
    cuts: Mapping[str, np.ndarray] = field(default_factory=dict)  # the quartiles of a tally's measurements

    @classmethod
    def none(cls, n_rows: int) -> "Covariates":
        return cls(Confounder.read(None, (n_rows,)))

    @classmethod
    def joined(cls, chunks: Sequence["Covariates"]) -> "Covariates":
        """What counting needs of several chunks of rows: their groups, weights, samples and repeats."""
        first = chunks[0]
        arrays: dict[str, Any] = {
            name: np.concatenate([getattr(chunk, name) for chunk in chunks])
            for name in _BY_ROW
            if isinstance(getattr(first, name), np.ndarray)
        }
        return cls(Confounder.joined([chunk.confounder for chunk in chunks]), cuts=first.cuts, **arrays)

    def __getitem__(self, rows: Any) -> "Covariates":
        return replace(self, **{name: own[rows] for name in _BY_ROW if (own := getattr(self, name)) is not None})

    def relative_weights(self) -> np.ndarray | None:
        """The weights at a mean of 1, or None if all rows count alike."""
        if self.weights is None:
            return None
        require_some_weight(self.weights)
        relative = self.weights / self.weights.max()
        return None if relative.min() == 1 else relative / np.average(relative, weights=self.repeats)

    def groups(self, pool_under: int | None = None) -> dict[str, pd.Categorical]:
        """Each confounder as named groups, with continuous ones cut at their quartiles, and any small ones pooled."""
        pairs = zip(self.confounder.variables, self.confounder.codes.T, strict=True)
        columns = {each.name: as_groups(each, codes, self.cuts.get(each.name)) for each, codes in pairs}
        return {name: pooled(column, pool_under, self.repeats) for name, column in columns.items()}

    def imputed(self, features: np.ndarray, rng: np.random.Generator) -> "Covariates":
        """The same, with every unknown confounder and kept factor guessed from the features."""
        confounder = self.confounder.imputed(features, rng)
        return replace(self, confounder=confounder, kept=self.kept and self.kept.imputed(features, rng))

    def without_absent_groups(self) -> "Covariates":
        kept = self.kept and self.kept.without_absent_groups()
        return replace(self, confounder=self.confounder.without_absent_groups(), kept=kept)
