"""Tests of conditions on a few samples, with nuisances as covariates: by least squares, and by DESeq2 for counts."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy import linalg, special, stats

from unconfound.system.extras import require
from unconfound.system.library_warnings import filters_restored, ignoring

FEWEST_REPLICATES = 2  # of a condition
_ROUNDING = 1e-8
_LEAST_NOISE = 0.25  # of what drawing the rows gives; samples that agree more closely do so by luck
_FEWEST_COUNTS = 10  # of a gene over all samples, as DESeq2's authors advise
_STEADY = 0.7  # the share of the genes that are taken not to respond


@dataclass(frozen=True)
class Design:
    """A line for each sample. Each condition is compared with condition 0."""

    conditions: np.ndarray
    n_conditions: int
    nuisances: np.ndarray  # any columns, which may depend on each other

    def __getitem__(self, samples: np.ndarray) -> "Design":
        return Design(self.conditions[samples], self.n_conditions, self.nuisances[samples])

    def matrix(self) -> np.ndarray:
        """An intercept, as many nuisances as are independent, and last an indicator of each further condition."""
        _, triangle, order = linalg.qr(self.nuisances - self.nuisances.mean(0), mode="economic", pivoting=True)
        independent = order[: np.sum(np.abs(triangle.diagonal()) > _ROUNDING)]
        indicators = self.conditions[:, None] == np.arange(1, self.n_conditions)
        return np.column_stack([np.ones(len(indicators)), self.nuisances[:, independent], indicators])

    @property
    def has_replicates(self) -> bool:
        return bool(np.bincount(self.conditions, minlength=self.n_conditions).min() >= FEWEST_REPLICATES)

    @property
    def is_testable(self) -> bool:
        """Whether the conditions can be told from the nuisances, with something left to measure the noise by."""
        if not self.has_replicates:
            return False
        matrix = self.matrix()
        return bool(len(matrix) > matrix.shape[1] == np.linalg.matrix_rank(matrix, _ROUNDING))

    def untested(self, n_features: int) -> tuple[np.ndarray, np.ndarray]:
        """Effects and p-values, further conditions × features, that are yet to be filled."""
        shape = (self.n_conditions - 1, n_features)
        return np.full(shape, np.nan), np.full(shape, np.nan)


def least_squares(design: Design, values: np.ndarray, noise: np.ndarray | None = None) -> tuple[np.ndarray, np.ndarray]:
    """Give each condition's effect on each column, and the p-value of its t-test. A NaN in `values` is left out.

    `noise` is the variance that drawing its rows gives each sample, in every column alike. With it, a noisy sample
    weighs less, and the columns lend each other their variances.
    """
    effects, p = design.untested(values.shape[1])
    spreads = np.ones(len(values))
    if noise is not None:
        spreads = np.sqrt(noise + max(np.median(values.var(0, ddof=1)) - noise.mean(), 0))
    patterns, pattern_of = np.unique(~np.isnan(values), axis=1, return_inverse=True)
    for number, is_known in enumerate(patterns.T):
        if not design[is_known].is_testable:
            continue
        columns = np.flatnonzero(pattern_of == number)
        own = values[is_known][:, columns]
        matrix, scaled = (each / spreads[is_known, None] for each in (design[is_known].matrix(), own))
        solving = np.linalg.pinv(matrix)
        coefficients = solving @ scaled
        freedom: float = len(matrix) - matrix.shape[1]
        variances = ((scaled - matrix @ coefficients) ** 2).sum(0) / freedom
        if noise is not None:
            variances, freedom = moderated(variances.clip(_LEAST_NOISE * np.mean(noise / spreads**2)), freedom)
        variances[(variances <= _ROUNDING**2 * (scaled**2).mean(0)) | (np.ptp(own, axis=0) == 0)] = np.nan
        tested = slice(1 - design.n_conditions, None)
        errors = np.sqrt(np.outer((solving[tested] ** 2).sum(1), variances))
        effects[:, columns] = coefficients[tested]
        p[:, columns] = 2 * stats.t.sf(np.abs(coefficients[tested]) / errors, freedom)
    return effects, p


def moderated(variances: np.ndarray, freedom: float) -> tuple[np.ndarray, float]:
    """Draw variances together as far as they are alike, as limma does (Smyth 2004). Gives their new freedom too."""
    if len(variances) <= 2:  # two shares mirror each other
        return variances, freedom

    def bias(own: float) -> float:
        return special.digamma(own / 2) - np.log(own / 2)

    logs = np.log(variances) - bias(freedom)
    excess = logs.var(ddof=1) - special.polygamma(1, freedom / 2)
    # Trigamma is about 1 / (x - 1/2). The others cannot lend more freedom than they have.
    lent = min(1 + 2 / max(excess, _ROUNDING), (len(variances) - 2) * freedom)
    return (lent * np.exp(logs.mean() + bias(lent)) + freedom * variances) / (lent + freedom), lent + freedom


def pydeseq2() -> tuple[Any, Any]:
    """Import its data set and its tests, without the filter of warnings that the import sets."""
    with filters_restored():
        dds, ds = (require(f"pydeseq2.{module}", "contrast", "A contrast of counts") for module in ("dds", "ds"))
    return dds.DeseqDataSet, ds.DeseqStats


def _steady_genes(design: Design, counts: np.ndarray) -> np.ndarray:
    """Find the genes by which to measure depth, since those that respond would pull the median (Kadota et al. 2012)."""
    depths = counts.sum(1, keepdims=True)
    effects, _ = least_squares(design, np.log1p(counts / depths * np.median(depths)))
    departures = np.abs(effects - np.median(effects, axis=1, keepdims=True)).max(0)
    return np.flatnonzero(departures <= np.quantile(departures, _STEADY))


def negative_binomial(design: Design, counts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Give each condition's log2 fold change of each gene, and its p-value, by DESeq2 (Love et al. 2014)."""
    effects, p = design.untested(counts.shape[1])
    genes = np.flatnonzero((counts.sum(0) >= _FEWEST_COUNTS) & ((counts > 0).sum(0) >= FEWEST_REPLICATES))
    has_counts = np.flatnonzero(counts[:, genes].any(1))
    if len(genes) < 2 or not design[has_counts].is_testable:
        return effects, p
    counts = counts[has_counts][:, genes].astype(np.int64)
    matrix = pd.DataFrame(design[has_counts].matrix()).rename(index=str, columns=str)
    steady = _steady_genes(design[has_counts], counts)
    data_set_type, tests_type = pydeseq2()
    with ignoring(module=r"(pydeseq2|numpy|scipy)\b"):  # of single genes, and of steps that it then takes otherwise
        data_set = data_set_type(
            counts=pd.DataFrame(counts).rename(index=str, columns=str),
            metadata=matrix[[]],
            design=matrix,
            size_factors_fit_type="ratio" if counts[:, steady].all(0).any() else "poscounts",
            control_genes=steady,
            n_cpus=1,
            quiet=True,
        )
        data_set.deseq2()
        for condition, contrast in enumerate(np.eye(matrix.shape[1])[1 - design.n_conditions :]):
            tests = tests_type(data_set, contrast, independent_filter=False, n_cpus=1, quiet=True)
            tests.summary()
            effects[condition, genes], p[condition, genes] = tests.results_df[["log2FoldChange", "pvalue"]].T.to_numpy()
    return effects, p
