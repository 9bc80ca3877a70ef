"""Confounders as memberships of groups. A continuous one belongs, by degrees, to the two nearest of a few knots."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
from scipy import sparse

from unconfound.data.covariates import Covariates
from unconfound.data.matrices import indicators

_KNOTS = 6  # enough for an effect that bends twice
_MOST_KEPT_STRATA = 20


@dataclass(frozen=True)
class Groupings:
    """For each confounder, a matrix of rows × groups whose rows sum to 1; and the strata of the factors to keep."""

    memberships: list[sparse.csr_array]
    kept_strata: np.ndarray

    @classmethod
    def of(cls, covariates: Covariates) -> "Groupings":
        confounder = covariates.confounder
        memberships = [
            interpolation_weights(codes) if is_continuous else indicators(pd.factorize(codes)[0])
            for codes, is_continuous in zip(confounder.codes.T, confounder.is_continuous, strict=True)
        ]
        one_stratum = np.zeros(len(confounder.codes), int)
        strata = one_stratum if covariates.kept is None else covariates.kept.strata()
        return cls(memberships, strata if strata.max() < _MOST_KEPT_STRATA else one_stratum)

    def __getitem__(self, rows: np.ndarray) -> "Groupings":
        return Groupings([each[rows] for each in self.memberships], self.kept_strata[rows])

    def design(self) -> sparse.csr_array:
        """All memberships side by side. An effect that is linear in it is a smooth curve in a continuous confounder."""
        return sparse.hstack([sparse.csr_array((len(self.kept_strata), 0)), *self.memberships], format="csr")

    @cached_property
    def groups(self) -> list[np.ndarray]:
        """Each row's group, or nearest knot, for whatever counts rows."""
        return [pd.factorize(np.rint(each @ np.arange(each.shape[1])))[0] for each in self.memberships]

    @cached_property
    def cells(self) -> list[np.ndarray]:
        """Each confounder's groups, split by kept stratum."""
        return [pd.factorize(each * _MOST_KEPT_STRATA + self.kept_strata)[0] for each in self.groups]


def interpolation_weights(values: np.ndarray) -> sparse.csr_array:
    """The basis of a linear spline, with its knots at quantiles."""
    knots = np.unique(np.quantile(values, np.linspace(0, 1, _KNOTS), method="nearest"))
    return sparse.csr_array(np.column_stack([np.interp(values, knots, peak) for peak in np.eye(len(knots))]))
