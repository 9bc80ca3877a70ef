"""Raw counts of genes in cells: depth, logarithm, variable genes, components. Never a dense copy."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from scipy import sparse

from unconfound.data.confounder import Confounder
from unconfound.data.dataset import NamedMatrix
from unconfound.data.matrices import Matrix, dense, pieces, some_rows
from unconfound.encoding.projection import Projection
from unconfound.encoding.scaling import column_moments
from unconfound.errors import InputError, counted, listing, notice, warn

# The usual preprocessing of single-cell counts.
_DEPTH = 10_000  # the total that each cell is scaled to
_N_GENES = 2_000
_N_COMPONENTS = 50
_LARGEST_SCORE = 10.0  # standard deviations
_MEAN_BINS = 20  # a gene's dispersion is compared within its bin of mean expression

_SAMPLE_SIZE = 8_000  # cells that the genes and components are chosen from; it bounds the time of a fit
_SMALLEST_BATCH = 30  # smaller ones give noisy dispersions, and are pooled
_MOST_ABSENT = 0.2  # the share of the model's genes that new data may lack

# Telling raw counts from other matrices.
_FEWEST_GENES = 100  # a narrower matrix is more likely a panel or a questionnaire
_ROWS_TO_INSPECT = 200
_FEWEST_ZEROS = 0.2  # as a share of all values
_MOST_AT_THE_TOP = 0.01  # as a share of the nonzero values; pixels and ratings pile up at their top
_MOST_FRACTIONS = 0.001  # as a share of all values


def looks_like_counts(matrix: Matrix) -> bool:
    if matrix.shape[1] < _FEWEST_GENES:
        return False
    sample = dense(matrix[some_rows(matrix.shape[0], _ROWS_TO_INSPECT, np.random.default_rng(0))])
    has_a_tail = (sample == sample.max()).sum() < _MOST_AT_THE_TOP * (sample > 0).sum()
    has_many_zeros = (sample == 0).mean() > _FEWEST_ZEROS
    return bool(has_a_tail and has_many_zeros and (sample >= 0).all() and (sample % 1 == 0).all())


@dataclass(frozen=True)
class Counts:
    genes: np.ndarray  # the positions of the variable ones
    names_of_genes: list[str] | None
    means: np.ndarray
    spreads: np.ndarray
    usual_depth: float
    projection: Projection | None = None

    @classmethod
    def fit(cls, data: NamedMatrix, confounder: Confounder, where: str) -> tuple["Counts", np.ndarray]:
        """The encoder, learned from a sample of the cells, and all the cells under it."""
        if data.present is not None:
            confounder = confounder[data.present]
        rng = np.random.default_rng(0)
        rows = confounder.sample(_SAMPLE_SIZE, rng)
        sample = sparse.csr_array(data.matrix[rows])
        relative = per_ten_thousand(sample, np.arange(sample.shape[1]), where)
        genes = variable_genes(relative, confounder[rows].strata(), _N_GENES)
        names = None if data.columns is None else [data.columns[gene] for gene in genes]
        logs = relative[:, genes].log1p()
        means, spreads = column_moments(logs)
        usual_depth = float(np.median(sample.sum(1)))
        counts = cls(genes, names, means, np.where(spreads > 0, spreads, 1.0), usual_depth)
        projection = Projection.principal(counts._scaled(logs), _N_COMPONENTS, rng)
        notice(
            f"{where} is read as raw counts: scaled to one depth, logged, and reduced to {projection.axes.shape[1]} "
            f"components of {counted(len(genes), 'variable gene')} (--matrix numbers leaves it as it is)."
        )
        counts = replace(counts, projection=projection)
        return counts, counts.transform(data, where)

    @property
    def width(self) -> int:
        return self._projection.axes.shape[1]

    def transform(self, data: NamedMatrix, where: str) -> np.ndarray:
        matrix = data.matrix
        genes = self._gene_positions(data.columns, where)
        if matrix.shape[1] >= _FEWEST_GENES:
            fractions = (dense(matrix[:_ROWS_TO_INSPECT]) % 1 > 0).mean()
            if fractions > _MOST_FRACTIONS:
                warn(
                    f"The model expects raw counts, but {where} holds fractions. "
                    "Check that it is not normalised already."
                )
        stored_width = matrix.size // matrix.shape[0]
        components = []
        for run in pieces(matrix.shape[0], stored_width):
            logs = per_ten_thousand(sparse.csr_array(matrix[run]), genes, where).log1p()
            components.append(self._projection(self._scaled(logs)))
        return np.concatenate(components)

    def invert(self, matrix: np.ndarray) -> pd.DataFrame:
        """Expected counts of the variable genes, at the median depth of the training cells."""
        logs = (matrix @ self._projection.axes.T + self._projection.centre) * self.spreads
        counts = np.expm1(logs.clip(0, np.log1p(_DEPTH))) * self.usual_depth / _DEPTH
        return pd.DataFrame(counts.astype(np.float32), columns=self.names_of_genes or self.genes.astype(str))

    def _gene_positions(self, names: list[str] | None, where: str) -> np.ndarray:
        """With names on both sides, genes are found by name, and a few may be absent. Those get -1."""
        if names is None or self.names_of_genes is None:
            return self.genes
        positions = pd.Index(names).get_indexer(self.names_of_genes)
        absent = [name for name, position in zip(self.names_of_genes, positions, strict=True) if position < 0]
        if absent:
            lack = f"{where} lacks {len(absent):,} of the model's {len(positions):,} genes: {listing(absent)}."
            if len(absent) > _MOST_ABSENT * len(positions):
                raise InputError(f"{lack} Give the same genes, under the same names.")
            warn(f"{lack} They count as zero.")
        return positions

    @property
    def _projection(self) -> Projection:
        if self.projection is None:
            raise ValueError("the counts have no components")
        return self.projection

    def _scaled(self, logs: sparse.csr_array) -> sparse.csr_array:
        """Standard scores clipped at 10, but for the centring, which the projection does without filling zeros."""
        scaled = logs.astype(np.float64)
        ceilings = self.means / self.spreads + _LARGEST_SCORE
        scaled.data = np.minimum(scaled.data / self.spreads[scaled.indices], ceilings[scaled.indices])
        return scaled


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


def per_ten_thousand(counts: sparse.csr_array, genes: np.ndarray, where: str) -> sparse.csr_array:
    """The chosen genes in counts per 10,000 of the whole cell. A position of -1 gives zeros."""
    if counts.nnz and counts.data.min() < 0:
        raise InputError(f"{where} holds negative values, so it is not raw counts. Name the layer that is (--layer).")
    counts = counts.astype(np.float32)
    found = np.flatnonzero(genes >= 0)
    ones = np.ones(len(found), np.float32)
    selection = sparse.csr_array((ones, (genes[found], found)), shape=(counts.shape[1], len(genes)))
    depths = counts.sum(1)
    size_factors = sparse.diags_array(_DEPTH / np.where(depths > 0, depths, 1))
    return sparse.csr_array(size_factors @ (counts @ selection))
