"""Counts of genes in cells: depth, logarithm, variable genes, components. Never a dense copy."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import ClassVar

import numpy as np
import pandas as pd
from scipy import sparse

from unconfound.data.confounder import Confounder
from unconfound.data.dataset import NamedMatrix
from unconfound.data.matrices import Matrix, chunks
from unconfound.encoding import count_scales
from unconfound.encoding.genes import GeneMatch, match_genes
from unconfound.encoding.projection import Projection
from unconfound.encoding.scaling import column_moments
from unconfound.errors import DataWarning, InputError, counted, listing
from unconfound.findings import notice, warn

# The usual preprocessing of single-cell counts.
_DEPTH = 10_000  # the total that each cell is scaled to
_N_GENES = 2_000
_N_COMPONENTS = 50
_LARGEST_SCORE = 10.0  # standard deviations
_MEAN_BINS = 20  # a gene's dispersion is compared within its bin of mean expression

_POOLS = 500  # of the genes that are not variable, in the expression by which new cells are judged
_MOST_ABSENT = 0.05  # of a cell's counts, in genes that new data lacks; beyond that, the lack would look like a change

_SAMPLE_SIZE = 8_000  # cells that the genes and components are chosen from; it limits the time of a fit
_SMALLEST_BATCH = 30  # smaller ones give noisy dispersions, and are pooled

# New data that lacks genes. Tuned on mouse pancreas, with genes removed at random.
_FEWEST_FOUND = 0.2  # of the model's genes; 85% of the labels stay at a fifth, 79% at a tenth, 69% at a twentieth
_NOISE = 1.0  # the variance of a standardised gene, little of which the components explain
_LEAST_SIGNAL = 0.1  # keeps the ridge finite for a component that varies no more than noise
_RIDGE = 0.03  # for a model without its components' variances; 0.01 to 0.1 kept about as many labels
_EXAMPLES = 4  # names shown from each side

# Telling raw counts from other matrices.
FEWEST_GENES = 100  # a narrower matrix is more likely a panel or a questionnaire
_ROWS_TO_INSPECT = 200


@dataclass(frozen=True)
class Counts:
    name: ClassVar[str] = "counts"
    genes: np.ndarray  # the positions of the variable ones
    names_of_genes: list[str] | None
    means: np.ndarray
    spreads: np.ndarray
    usual_depth: float
    projection: Projection
    other_names: list[list[str]] | None = None  # of all the fitted genes, variable or not
    depth_shares: np.ndarray | None = None  # each fitted gene's mean share of a cell's counts
    variances: np.ndarray | None = None  # of the components
    depth_of_fitted_genes: bool = False  # a query's other columns add nothing to its depth
    log_base: float | None = None  # if rows that look logged are to be unlogged
    has_fractions: bool = False  # as the training data had

    @classmethod
    def fit(cls, data: NamedMatrix, confounder: Confounder, where: str) -> tuple["Counts", np.ndarray]:
        """The encoder, learned from a sample of the cells, and all the cells under it."""
        rng = np.random.default_rng(0)
        rows = confounder.sample(_SAMPLE_SIZE, rng)
        sample = sparse.csr_array(data.matrix[rows])
        strata = confounder[rows].strata()
        has_fractions = bool(count_scales.has_fractions(sample).any())
        count_scales.require_no_negative(sample.data, where)
        log_base = _log_base(sample, strata, where)
        sample = count_scales.unlogged(sample, log_base)
        relative = per_ten_thousand(sample, np.arange(sample.shape[1]), where)
        genes = variable_genes(relative, strata, _N_GENES)
        logs = relative[:, genes].log1p()
        means, spreads = column_moments(logs)
        spreads = np.where(spreads > 0, spreads, 1.0)
        scores = _scores(logs, means, spreads)
        projection = Projection.principal(scores, _N_COMPONENTS, rng)
        counts = cls(
            genes=genes,
            names_of_genes=None if data.columns is None else [data.columns[gene] for gene in genes],
            means=means,
            spreads=spreads,
            usual_depth=float(np.median(sample.sum(1))),
            projection=projection,
            other_names=data.other_names,
            depth_shares=relative.astype(np.float64).mean(0) / _DEPTH,
            variances=projection(scores).var(0),
            depth_of_fitted_genes=True,
            log_base=log_base,
            has_fractions=has_fractions,
        )
        return counts, counts.transform(data, fitted_genes=None, where=where)

    @property
    def steps(self) -> str:
        return (
            f"{'estimated or normalised' if self.has_fractions else 'raw'} counts of cells, scaled to one depth, "
            f"logged, and reduced to {self.width} components of {counted(len(self.genes), 'variable gene')}"
        )

    @property
    def width(self) -> int:
        return self.projection.axes.shape[1]

    def transform(self, data: NamedMatrix, fitted_genes: list[str] | None, where: str) -> np.ndarray:
        """Genes are matched by name if both sides have names, and otherwise by position."""
        if not self.has_fractions:
            _warn_of_logs(data.matrix, where, 1)
        elif self.log_base is None and fitted_genes is not None:  # a few shallow cells' estimates look like logarithms
            _warn_of_logs(data.matrix, where, _SMALLEST_BATCH)
        if data.columns is None or fitted_genes is None:
            return self._components(data.matrix, self.genes, self.projection, where)
        match = match_genes(fitted_genes, self.other_names, data.columns, data.other_names)
        variable = match[self.genes]
        _report_match(variable, [fitted_genes[gene] for gene in self.genes], data.columns, where)
        is_same = match.found.all() and len(fitted_genes) == len(data.columns)
        uses_own_total = variable.found.all() and (is_same or not self.depth_of_fitted_genes)
        weights = None if uses_own_total else self._depth_weights(match, len(data.columns))
        return self._components(data.matrix, variable.positions, self._projection_from(variable.found), where, weights)

    def expression(self, data: NamedMatrix, fitted_genes: list[str] | None, where: str) -> sparse.csr_array | None:
        """Give the logs of the variable genes, then of all others in a few pools. None if too many genes are absent.

        A marker of a class that training never saw is seldom variable there. Sums with alternating signs keep the
        distances between cells, on average, in few columns.
        """
        assert self.depth_shares is not None
        positions, weights = np.arange(len(self.depth_shares)), None
        if data.columns is not None and fitted_genes is not None:
            match = match_genes(fitted_genes, self.other_names, data.columns, data.other_names)
            if self.depth_shares[~match.found].sum() > _MOST_ABSENT:
                return None
            positions, weights = match.positions, self._depth_weights(match, len(data.columns))
        order = np.concatenate([self.genes, np.delete(np.arange(len(positions)), self.genes)])
        turns, pools = np.divmod(np.arange(len(order) - len(self.genes)), _POOLS)
        signs = np.concatenate([np.ones(len(self.genes)), 1 - 2 * (turns % 2)]).astype(np.float32)
        columns = np.concatenate([np.arange(len(self.genes)), len(self.genes) + pools])
        pooling = sparse.csr_array((signs, (order, columns)))
        return sparse.vstack([logs @ pooling for logs in self._logs(data.matrix, positions, where, weights)], "csr")

    @property
    def variable_names(self) -> list[str]:
        return self.names_of_genes or [f"gene {position + 1}" for position in self.genes]

    def shifts_of_components(self, shifts: np.ndarray) -> np.ndarray:
        """Turn shifts of the `expression` into shifts of the components."""
        return shifts[:, : len(self.genes)] / self.spreads @ self.projection.axes

    def invert(self, matrix: np.ndarray) -> pd.DataFrame:
        """Expected counts of the variable genes, at the median depth of the training cells."""
        logs = (matrix @ self.projection.axes.T + self.projection.centre) * self.spreads
        counts = np.expm1(logs.clip(0, np.log1p(_DEPTH))) * self.usual_depth / _DEPTH
        return pd.DataFrame(counts.astype(np.float32), columns=self.names_of_genes or self.genes.astype(str))

    def _components(
        self, matrix: Matrix, genes: np.ndarray, projection: Projection, where: str, weights: np.ndarray | None = None
    ) -> np.ndarray:
        runs = self._logs(matrix, genes, where, weights)
        return np.concatenate([projection(_scores(logs, self.means, self.spreads)) for logs in runs])

    def _logs(
        self, matrix: Matrix, genes: np.ndarray, where: str, weights: np.ndarray | None
    ) -> Iterator[sparse.csr_array]:
        """Chunk by chunk. `weights` says what each column adds to a cell's depth, if they are not all 1."""
        stored_width = matrix.size // matrix.shape[0]
        for run in chunks(matrix.shape[0], stored_width):
            counts = count_scales.unlogged(sparse.csr_array(matrix[run]), self.log_base)
            yield per_ten_thousand(counts, genes, where, None if weights is None else counts @ weights).log1p()

    def _projection_from(self, found: np.ndarray) -> Projection:
        """`found` marks the variable genes that the data has. The others are estimated from those."""
        if found.all():
            return self.projection
        ridge = _RIDGE if self.variances is None else _NOISE / np.maximum(self.variances - _NOISE, _LEAST_SIGNAL)
        return partial_projection(self.projection, found, ridge)

    def _depth_weights(self, match: GeneMatch, n_columns: int) -> np.ndarray:
        """The weighted sum of a cell's columns estimates the depth that it would have in all the fitted genes."""
        share = 0.0 if self.depth_shares is None else self.depth_shares[match.found].sum()
        if share <= 0:
            return np.ones(n_columns)
        weights = np.zeros(n_columns)
        weights[match.positions[match.found]] = 1 / share
        return weights


def _scores(logs: sparse.csr_array, means: np.ndarray, spreads: np.ndarray) -> sparse.csr_array:
    """Standard scores clipped at 10, but for the centring, which the projection does without filling zeros."""
    scaled = logs.astype(np.float64)
    ceilings = means / spreads + _LARGEST_SCORE
    scaled.data = np.minimum(scaled.data / spreads[scaled.indices], ceilings[scaled.indices])
    return scaled


def partial_projection(projection: Projection, found: np.ndarray, ridge: float | np.ndarray) -> Projection:
    """The projection of rows whose absent columns take the values that the others predict.

    The prediction is by ridge regression on the axes. With each component's ratio of noise to signal as its ridge,
    that is the posterior mean of probabilistic PCA (Tipping and Bishop, 1999).
    """
    axes = projection.axes * found[:, None]
    identity = np.eye(axes.shape[1])
    gram = axes.T @ axes
    through_absent = np.linalg.solve(gram + ridge * identity, identity - gram)
    return Projection(projection.centre, axes @ (identity + through_absent))


def _report_match(match: GeneMatch, names: list[str], query: list[str], where: str) -> None:
    """Say how far the genes were matched, and refuse too few."""
    absent = [name for name, is_found in zip(names, match.found, strict=True) if not is_found]
    has = f"{where} has {match.in_words()}"
    if not absent:
        notice(f"{has}; none is absent.")
        return
    lacks = f"{has} and lacks {len(absent):,}: {listing(absent, _EXAMPLES)}."
    if match.found.mean() < _FEWEST_FOUND:
        raise InputError(
            f"{lacks} Labels need at least {_FEWEST_FOUND:.0%} of them. Its own genes are called "
            f"{listing(query, _EXAMPLES)}. Give more genes, or the model's names for them, as the names of the "
            "columns or in var['gene_symbols'] or var['gene_ids']."
        )
    warn(f"{lacks} The components are estimated from the genes that it has, so the labels are less sure.", DataWarning)


def _warn_of_logs(matrix: Matrix, where: str, fewest_rows: int) -> None:
    """Of those that cannot be undone, as when they were rounded."""
    first = count_scales.unlogged(sparse.csr_array(matrix[:_ROWS_TO_INSPECT]), None)
    if first.shape[0] >= fewest_rows and count_scales.logged_rows(first, np.zeros(first.shape[0], int)).any():
        warn(f"The model expects counts, but {where} seems to hold their logarithms. Give it the counts.", DataWarning)


def _log_base(sample: sparse.csr_array, strata: np.ndarray, where: str) -> float | None:
    """Of the rows that hold logarithms, if any do. The user is told."""
    is_logged = count_scales.logged_rows(sample, strata)
    if not is_logged.any():
        return None
    notice(f"{is_logged.mean():.0%} of the rows of {where} hold log(1 + counts), which is undone first.")
    unclear = count_scales.may_be_logged(sample) & ~is_logged
    if unclear.any():
        warn(
            f"Another {unclear.mean():.1%} of the rows of {where} hold only small fractions, and are taken for "
            "logarithms too, though they may be counts. Give all the studies as counts.",
            DataWarning,
        )
    return count_scales.log_base(sample, is_logged)


def variable_genes(relative: sparse.csr_array, batches: np.ndarray, count: int) -> np.ndarray:
    """The genes whose dispersion stands out among those of a similar mean, within each batch.

    A gene that only differs between batches is thus not chosen.
    """
    batches = np.where(np.bincount(batches)[batches] < _SMALLEST_BATCH, -1, batches)
    scores = np.zeros(relative.shape[1])
    for batch in np.unique(batches):
        members = np.flatnonzero(batches == batch)
        means, spreads = column_moments(relative[members])
        varies = spreads > 0
        excess = np.full(len(means), -1.0)
        if varies.any():
            dispersions = pd.Series(np.log(spreads[varies] ** 2 / means[varies]))
            mean_bins = pd.cut(np.log1p(means[varies]), _MEAN_BINS, labels=False)
            by_bin = dispersions.groupby(mean_bins)
            standardised = (dispersions - by_bin.transform("mean")) / by_bin.transform("std")
            excess[varies] = standardised.fillna(1.0)  # a gene that is alone in its bin has no spread to go by
        scores += len(members) * excess
    return np.sort(np.argsort(-scores, kind="stable")[:count])


def per_ten_thousand(
    counts: sparse.csr_array, genes: np.ndarray, where: str, depths: np.ndarray | None = None
) -> sparse.csr_array:
    """The chosen genes in counts per 10,000 of the whole cell, or of `depths`. A position of -1 gives zeros."""
    count_scales.require_no_negative(counts.data, where)
    counts = counts.astype(np.float32)
    found = np.flatnonzero(genes >= 0)
    ones = np.ones(len(found), np.float32)
    selection = sparse.csr_array((ones, (genes[found], found)), shape=(counts.shape[1], len(genes)))
    if depths is None:
        depths = counts.sum(1)
    size_factors = sparse.diags_array(_DEPTH / np.where(depths > 0, depths, 1))
    return sparse.csr_array(size_factors @ (counts @ selection))
