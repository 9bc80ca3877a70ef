"""The design of a study: its samples, the conditions that they are in, and what else they differ by."""

from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy import sparse

from unconfound.algorithms.linear_models import FEWEST_REPLICATES, Design
from unconfound.data.confounder import Confounder
from unconfound.data.matrices import indicators
from unconfound.data.samples import is_nested
from unconfound.errors import DataWarning, InputError, counted, listing
from unconfound.findings import warn

_STRAY = 0.05  # of the median unit's rows; so few tell little, and may be mislabelled
_LEAST_BETWEEN_UNITS = 0.01  # of a covariate's variance, beyond chance. One that all units share alike needs no term.


@dataclass(frozen=True)
class Study:
    """A unit is the rows of one sample in one condition. Units are the replicates of every test."""

    units: np.ndarray  # of each row, or -1
    samples: list[str]  # of each unit
    conditions: list[str]  # the reference first
    design: Design
    is_paired: bool
    covariates: list[str]

    @classmethod
    def of(cls, conditions: pd.Categorical, samples: np.ndarray, confounder: Confounder) -> "Study":
        """Work out the design, and refuse one in which the conditions cannot be tested."""
        sample_codes, sample_names = pd.factorize(samples)
        names = list(conditions.categories)
        if len(names) < 2:
            raise InputError(f"A contrast needs two conditions or more, and there is only {listing(names) or 'none'}.")
        units, keys = _units(np.where(conditions.isna(), -1, sample_codes * len(names) + conditions.codes))
        unit_samples, unit_conditions = np.divmod(keys, len(names))
        counts = np.bincount(unit_conditions, minlength=len(names))
        if few := [name for name, count in zip(names, counts, strict=True) if count < FEWEST_REPLICATES]:
            raise InputError(
                f"There are too few samples in {listing(few)}: a condition needs {FEWEST_REPLICATES} or more, since "
                "the rows of one sample are no replicates. Check the columns, or leave out that condition's rows."
            )

        is_paired = bool((np.bincount(unit_samples)[np.unique(unit_samples)] > 1).mean() > 0.5)
        pairs = indicators(unit_samples).toarray() if is_paired else np.zeros((len(keys), 1))
        covariates = _covariates(confounder[units >= 0], units[units >= 0], unit_samples)
        design = Design(unit_conditions, len(names), np.column_stack([pairs, *covariates.values()]))
        if not design.is_testable:
            raise InputError(
                f"The condition cannot be told from {listing(covariates) or 'the sample'}: the conditions must share "
                f"its groups, with a sample to spare among the {len(keys):,}. Either could cause any difference. Add "
                "samples that mix them; or, if its groups are the replicates, give it as the sample."
            )
        return cls(units, list(sample_names[unit_samples]), names, design, is_paired, list(covariates))

    def members(self, is_counted: np.ndarray) -> sparse.csr_array:
        """Units × rows, with a 1 for each of these rows in its unit."""
        rows = np.flatnonzero(is_counted & (self.units >= 0))
        return sparse.csr_array((np.ones(len(rows)), (self.units[rows], rows)), (len(self.samples), len(self.units)))

    def __str__(self) -> str:
        counts = np.bincount(self.design.conditions)
        reference, *others = (f"{name!r} ({count:,})" for name, count in zip(self.conditions, counts, strict=True))
        how = ("Paired" if self.is_paired else "Unpaired") + " samples"
        adjusted = f", adjusted for {listing(self.covariates)}" if self.covariates else ""
        return f"{how}: {' and '.join(others)} against {reference}{adjusted}."


def _units(keys: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Number the keys that are not negative and not stray. Gives each row's number, and each number's key."""
    distinct, sizes = np.unique(keys[keys >= 0], return_counts=True)
    if not len(distinct):
        raise InputError("No row has a cluster, a condition and a sample. Check those columns.")
    distinct = distinct[sizes >= _STRAY * np.median(sizes)]
    return pd.Index(distinct).get_indexer(keys), distinct


def _covariates(confounder: Confounder, units: np.ndarray, unit_samples: np.ndarray) -> dict[str, np.ndarray]:
    """Give each unit's mean of each confounder's design. The samples themselves are the noise, and no covariate."""
    sizes = np.bincount(units)
    found = {}
    for variable, codes in zip(confounder.variables, confounder.codes.T, strict=True):
        is_known = ~np.isnan(codes)
        if variable.groups is not None and is_nested(np.where(is_known, codes, -1).astype(int), unit_samples[units]):
            continue
        design = Confounder([variable], codes[:, None]).design()
        n_known = np.bincount(units, is_known)
        if n_blank := int((n_known == 0).sum()):
            warn(f"{variable.name!r} is unknown in {counted(n_blank, 'sample')}, which form a group.", DataWarning)
        means = (indicators(units).T @ design).toarray() / n_known.clip(min=1)[:, None]
        overall = design.sum(0) / is_known.sum()
        total = design.power(2).sum(0) - is_known.sum() * overall**2
        between = n_known @ (means - overall) ** 2
        by_chance = np.minimum((len(sizes) - 1) / is_known.sum(), 0.5)
        is_uneven = (between > (by_chance + _LEAST_BETWEEN_UNITS) * total) & (np.ptp(means, axis=0) > 0)
        if is_uneven.any():
            found[variable.name] = np.column_stack([means[:, is_uneven], n_known == 0])
    return found
