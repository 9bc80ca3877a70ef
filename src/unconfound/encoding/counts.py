"""Raw counts of genes in cells: depth, logarithm, variable genes, components. Never a dense copy."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from scipy import sparse

from unconfound.data.confounder import Confounder
from unconfound.data.matrices import Matrix, dense, pieces, some_rows
from unconfound.data.records import Vector
from unconfound.encoding.projection import Projection
from unconfound.encoding.scaling import column_moments
from unconfound.errors import InputError, counted, listing, notice, warn

_DEPTH = 10_000
_GENES, _COMPONENTS = 2_000, 50
_SAMPLE = 8_000
_CLIP = 10.0
_SMALLEST_BATCH = 30
_MEAN_BINS = 20
_FEWEST_GENES = 100
_MOST_ABSENT = 0.2


def looks_like_counts(matrix: Matrix) -> bool:
    if matrix.shape[1] < _FEWEST_GENES:
        return False
    sample = dense(matrix[some_rows(matrix.shape[0], 200, np.random.default_rng(0))])
    has_a_tail = (sample == sample.max()).sum() < 0.01 * (sample > 0).sum()  # pixels and ratings pile up at their top
    return bool(has_a_tail and (sample >= 0).all() and (sample % 1 == 0).all() and (sample == 0).mean() > 0.2)


@dataclass(frozen=True)
class Counts:
    genes: Vector  # the positions of the variable ones
    names_of_genes: list[str] | None
    means: Vector
    spreads: Vector
    usual_depth: float
    projection: Projection | None = None

    @classmethod
    def fit(cls, matrix: Matrix, names: list[str] | None, confounder: Confounder, where: str) -> "Counts":
        rng = np.random.default_rng(0)
        rows = confounder.sample(_SAMPLE, rng)
        sample = sparse.csr_array(matrix[rows])
        relative = per_ten_thousand(sample, np.arange(matrix.shape[1]), where)
        genes = variable_genes(relative, confounder[rows].strata(), _GENES)
        logs = relative[:, genes].log1p()
        means, spreads = column_moments(logs)
        chosen = None if names is None else [names[gene] for gene in genes]
        counts = cls(genes, chosen, means, np.where(spreads > 0, spreads, 1.0), float(np.median(sample.sum(1))))
        projection = Projection.principal(counts._scaled(logs), _COMPONENTS, rng)
        notice(
            f"{where} is read as raw counts: scaled to one depth, logged, and reduced to {projection.axes.shape[1]} "
            f"components of {counted(len(genes), 'variable gene')} (--matrix numbers leaves it as it is)."
        )
        return replace(counts, projection=projection)

    @property
    def width(self) -> int:
        return self._projection.axes.shape[1]

    def transform(self, matrix: Matrix, names: list[str] | None, where: str) -> np.ndarray:
        """With names on both sides, genes are found by name, and a few may be absent."""
        genes = self.genes
        if names is not None and self.names_of_genes is not None:
            genes = pd.Index(names).get_indexer(self.names_of_genes)
            if absent := [name for name, found in zip(self.names_of_genes, genes, strict=True) if found < 0]:
                lack = f"{where} lacks {len(absent):,} of the model's {len(genes):,} genes: {listing(absent)}."
                if len(absent) > _MOST_ABSENT * len(genes):
                    raise InputError(f"{lack} Give the same genes, under the same names.")
                warn(f"{lack} They count as zero.")
        if matrix.shape[1] >= _FEWEST_GENES and (dense(matrix[:200]) % 1 > 0).mean() > 0.001:
            warn(f"The model expects raw counts, but {where} holds fractions. Check that it is not normalised already.")
        runs = pieces(matrix.shape[0], matrix.size // matrix.shape[0])
        logs = (per_ten_thousand(sparse.csr_array(matrix[run]), genes, where).log1p() for run in runs)
        return np.concatenate([self._projection(self._scaled(each)) for each in logs])

    def invert(self, matrix: np.ndarray) -> pd.DataFrame:
        """Expected counts of the variable genes, at the median depth of the training cells."""
        logs = (matrix @ self._projection.axes.T + self._projection.centre) * self.spreads
        counts = np.expm1(logs.clip(0, np.log1p(_DEPTH))) * self.usual_depth / _DEPTH
        return pd.DataFrame(counts.astype(np.float32), columns=self.names_of_genes or self.genes.astype(str))

    @property
    def _projection(self) -> Projection:
        if self.projection is None:
            raise ValueError("the counts have no components")
        return self.projection

    def _scaled(self, logs: sparse.csr_array) -> sparse.csr_array:
        """Standard scores clipped at 10, but for the centring, which the projection does without filling zeros."""
        scaled = logs.astype(np.float64)
        ceilings = self.means / self.spreads + _CLIP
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
            alike = dispersions.groupby(pd.cut(np.log1p(means[varies]), _MEAN_BINS, labels=False))
            excess[varies] = ((dispersions - alike.transform("mean")) / alike.transform("std")).fillna(1.0)
        scores += len(members) * excess
    return np.sort(np.argsort(-scores, kind="stable")[:count])


def per_ten_thousand(counts: sparse.csr_array, genes: np.ndarray, where: str) -> sparse.csr_array:
    """The chosen genes in counts per 10,000 of the whole cell. A position of -1 gives zeros."""
    if counts.nnz and counts.data.min() < 0:
        raise InputError(f"{where} holds negative values, so it is not raw counts. Name the layer that is (--layer).")
    counts, found = counts.astype(np.float32), np.flatnonzero(genes >= 0)
    choice = sparse.csr_array((np.ones(len(found), np.float32), (genes[found], found)), (counts.shape[1], len(genes)))
    depths = counts.sum(1)
    return sparse.csr_array(sparse.diags_array(_DEPTH / np.where(depths > 0, depths, 1)) @ (counts @ choice))
