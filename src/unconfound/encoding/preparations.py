"""The kinds of matrix: how each is recognised, and how its field prepares it. The first that fits is taken."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial
from typing import TypeAlias

import numpy as np
from scipy import sparse

from unconfound.data.confounder import Confounder
from unconfound.data.dataset import NamedMatrix
from unconfound.data.feature_names import MOLECULE, are_a_panel, are_taxa
from unconfound.data.gene_names import are_mostly
from unconfound.data.matrices import dense
from unconfound.encoding import assays, count_scales
from unconfound.encoding.abundances import LARGEST_LOG, Abundances, Assay
from unconfound.encoding.antibodies import Antibodies, are_raw
from unconfound.encoding.count_detection import has_genes, has_the_shape_of_counts, holds_counts
from unconfound.encoding.counts import FEWEST_GENES, Counts
from unconfound.encoding.cytometry import Cytometry
from unconfound.encoding.signals import Signals

Prepared: TypeAlias = Antibodies | Cytometry | Abundances | Counts | Signals

ROWS_TO_INSPECT = 200
FEWEST_TAXA = 10
_FEWEST_EVENTS = 200  # fewer rows under the names of markers are more likely patients
_WIDEST_PANEL = 300  # channels, with each pulse's height and width
_FEWEST_MOLECULES = 40  # a narrower table is more likely one of mixed measurements
_LEAST_SPAN = 100  # from the weak intensities to the strong ones
_LEAST_PEAK = 10_000  # the median area of a spectrometer's peaks; a gene's median count is far lower
_LEAST_LOGGED_PEAK = 10
_DOMINANT_TAXA = 10  # hold over half of a typical community
_MOST_FILLED_BY_TAXA = 0.8  # the share of a table's cells; no sample has every taxon
_FEWEST_UNNAMED_GENES = 500  # fewer amounts under unknown names are more likely a panel of metabolites
_NEARLY_ALL = 0.9
_USUAL_COUNT_OF_A_CELL = 2  # the median of its counts above zero is at most this
_FEWEST_READS = 500  # of a sample; the few words of a short text are dominant too
_LEAST_BULK_COUNT = 20  # the median of the best-expressed quarter of the genes
_MOST_DROPOUTS = 0.05  # the share of zeros among those; a cell lacks far more
_STEPS_TO_A_CHANNEL = 2  # a grid that is more than this many times as wide as it is high is taken for signals


@dataclass(frozen=True)
class Evidence:
    """Some rows of a view, from which its kind is told. Values alone tell only counts, of any depth, and signals."""

    view_name: str
    where: str
    sample: NamedMatrix
    confounder: Confounder  # of the sample
    n_rows: int  # of the whole view
    is_table: bool

    @property
    def names(self) -> list[str]:
        return self.sample.columns or []

    @cached_property
    def values(self) -> sparse.csr_array:
        """With 0 for a gap."""
        values = sparse.csr_array(self.sample.matrix, dtype=np.float64, copy=True)
        values.data[~np.isfinite(values.data)] = 0
        values.eliminate_zeros()
        return values

    @cached_property
    def has_genes(self) -> bool:
        return has_genes(self.sample)

    @cached_property
    def holds_counts(self) -> bool:
        if self.sample.matrix.ndim != 2 or (not self.names and np.isnan(self.sample.matrix.sum())):
            return False
        filled = NamedMatrix(self.values, self.sample.columns, other_names=self.sample.other_names)
        return holds_counts(filled, self.confounder, self.where, is_table=self.is_table)

    @property
    def filled_share(self) -> float:
        return float(self.values.nnz / np.prod(self.values.shape))

    def are_amounts(self, fewest: int) -> bool:
        """Whether it has that many named columns, and no negative value."""
        return len(self.names) >= fewest and self.values.nnz > 0 and self.values.data.min() > 0

    def are_bare_counts(self) -> bool:
        """Whether a wide array holds whole numbers that are spread as genes' counts are, and not as pixels."""
        if self.names or self.sample.matrix.ndim != 2 or self.sample.shape[1] < _FEWEST_UNNAMED_GENES:
            return False
        are_whole = self.values.nnz > 0 and self.values.data.min() > 0 and not (self.values.data % 1).any()
        return are_whole and has_the_shape_of_counts(self.values)


@dataclass(frozen=True)
class Preparation:
    name: str
    recognises: Callable[[Evidence], bool]
    fit: Callable[[NamedMatrix, Confounder, str], tuple[Prepared, np.ndarray]]  # the encoder, and the data under it
    features: str  # what they are called
    takes_gaps: bool = True
    axes: tuple[int, ...] = (2,)  # the numbers of them that its matrix may have


def _is_antibodies(seen: Evidence) -> bool:
    return bool(seen.names) and assays.are_antibodies(seen.view_name, seen.sample) and are_raw(seen.sample)


def _is_cytometry(seen: Evidence) -> bool:
    if seen.n_rows < _FEWEST_EVENTS or len(seen.names) > _WIDEST_PANEL or not are_a_panel(seen.names):
        return False
    is_genes = len(seen.names) >= FEWEST_GENES and not count_scales.has_fractions(seen.values).any()
    return not (is_genes or assays.are_antibodies(seen.view_name, seen.sample))


def _is_microbiome(seen: Evidence) -> bool:
    """By the names of taxa, or as counts of features that are no genes, a few of which dominate each sample."""
    if not seen.are_amounts(FEWEST_TAXA) or count_scales.may_be_logged(seen.values).mean() > 0.5:
        return False
    if are_taxa(seen.names):
        return True
    if seen.has_genes or len(seen.names) < FEWEST_GENES or seen.filled_share > _MOST_FILLED_BY_TAXA:
        return False
    totals = seen.values.sum(1)
    rows = np.split(seen.values.data, seen.values.indptr[1:-1])
    dominant = np.array([np.sort(row)[-_DOMINANT_TAXA:].sum() for row in rows])
    are_shares = np.isclose(np.median(totals), [1, 100], rtol=0.02).any()
    is_deep = np.median(totals) >= _FEWEST_READS and _USUAL_COUNT_OF_A_CELL < np.median(seen.values.data) < _LEAST_PEAK
    are_reads = is_deep and not count_scales.has_fractions(seen.values).any()
    return bool((are_shares or are_reads) and np.median(2 * dominant - totals) > 0)


def _is_intensities(seen: Evidence) -> bool:
    """Amounts of a wide span that are as large as peaks, of molecules, or all skewed; or their logarithms with gaps."""
    if not seen.are_amounts(_FEWEST_MOLECULES):
        return False
    values = seen.values.data
    weak, usual, strong = np.percentile(values, [1, 50, 99])
    are_molecules = are_mostly(MOLECULE, seen.names)
    if values.max() <= LARGEST_LOG:
        return bool(seen.filled_share < 1 and (values % 1).any() and (are_molecules or weak >= _LEAST_LOGGED_PEAK))
    if strong < _LEAST_SPAN * weak:
        return False
    return bool(are_molecules or usual >= _LEAST_PEAK or _is_a_skewed_panel(seen))


def _is_a_skewed_panel(seen: Evidence) -> bool:
    """Concentrations are fractions, mostly above zero, and have a long upper tail in nearly every column."""
    if seen.has_genes or len(seen.names) >= _FEWEST_UNNAMED_GENES or (seen.values.data % 1 > 0).mean() < 0.5:
        return False
    values = dense(seen.values)
    medians = np.median(values, axis=0)
    return bool(((medians > 0) & (values.mean(0) > medians)).mean() >= _NEARLY_ALL)


def _is_bulk(seen: Evidence) -> bool:
    """Counts of genes that are deep, and whose well-expressed genes are found in every sample."""
    if not (seen.are_amounts(FEWEST_GENES) or seen.are_bare_counts()) or count_scales.may_be_logged(seen.values).any():
        return False
    means = seen.values.mean(0)
    busiest = seen.values[:, np.flatnonzero(means >= np.percentile(means[means > 0], 75))]
    has_dropouts = busiest.nnz < (1 - _MOST_DROPOUTS) * np.prod(busiest.shape)
    if has_dropouts or np.median(dense(busiest)) < _LEAST_BULK_COUNT:
        return False
    weak, strong = np.percentile(means[means > 0], [1, 99])
    return (len(means) >= _FEWEST_UNNAMED_GENES and strong >= _LEAST_SPAN * weak) or seen.holds_counts


def _is_signals(seen: Evidence) -> bool:
    shape = seen.sample.matrix.shape
    return len(shape) == 3 and shape[2] > _STEPS_TO_A_CHANNEL * shape[1]


def _abundances(name: Assay, recognises: Callable[[Evidence], bool], features: str) -> Preparation:
    return Preparation(name, recognises, partial(Abundances.fit, name), features)


PREPARATIONS = {
    each.name: each
    for each in (
        Preparation("antibodies", _is_antibodies, Antibodies.fit, "antibodies"),
        Preparation("cytometry", _is_cytometry, Cytometry.fit, "markers"),
        _abundances("microbiome", _is_microbiome, "taxa"),
        _abundances("intensities", _is_intensities, "intensities"),
        _abundances("bulk", _is_bulk, "counts"),
        Preparation("counts", lambda seen: seen.holds_counts, Counts.fit, "counts", takes_gaps=False),
        Preparation("signals", _is_signals, Signals.fit, "signals", takes_gaps=False, axes=(2, 3)),
    )
}


def preparation_for(seen: Evidence, requested: str) -> Preparation | None:
    """The one that the user names, or else the first that recognises the view. None leaves it as it is."""
    if requested == "auto":
        return next((each for each in PREPARATIONS.values() if each.recognises(seen)), None)
    if requested == "counts" and seen.names and assays.are_antibodies(seen.view_name, seen.sample):
        return PREPARATIONS["antibodies"] if are_raw(seen.sample) else None  # they lay among the genes
    return PREPARATIONS.get(requested)
