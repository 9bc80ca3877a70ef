"""Telling counts, on any scale, from surveys, pixels, embeddings and other wide matrices."""

import re

import numpy as np
import pandas as pd
from scipy import sparse

from unconfound.data.confounder import Confounder
from unconfound.data.dataset import NamedMatrix
from unconfound.data.gene_names import are_genes, are_mostly
from unconfound.data.matrices import Matrix, dense, some_rows
from unconfound.encoding import count_scales
from unconfound.encoding.counts import FEWEST_GENES
from unconfound.errors import DataWarning
from unconfound.findings import warn

_ROWS_TO_INSPECT = 200
_COLUMNS_TO_INSPECT = 4_000  # limits the dense copy
_NEARLY_ALL = 0.95
_FEWEST_ZEROS = 0.2  # as a share of all values
_MOST_AT_THE_TOP = 0.01  # as a share of the nonzero values; pixels and ratings pile up at their top
_NUMBERED_GENE = re.compile(r"g_?\d+", re.IGNORECASE)
_OTHER_SERIES = re.compile(r"(q|item|question|pixel|px|emb|embedding|dim|pc)[\W_]?\d", re.IGNORECASE)

_LEAST_RANGE = 8  # the largest value, over the median of those above zero; a normal tail reaches about 7
_LEAST_RANGE_WITHOUT_ZEROS = 20  # deep counts of well-expressed genes span far more
_LONGEST_RATING_SCALE = 12  # distinct values: 0 to 10, and a code for "no answer"
_FEWEST_RICH_COLUMNS = 5  # that have more distinct values than that
_LEAST_SPREAD_OF_MEANS = 0.5  # of the logarithms of the columns' means; an embedding's columns are more alike
_LEAST_TIE_TO_DEPTH = 0.2  # a rank correlation; age and income have none with the answers beside them
_SMOOTH = 0.5  # the correlation of neighbouring pixels is above this


def holds_counts(data: NamedMatrix, confounder: Confounder, where: str, *, is_table: bool) -> bool:
    """The less the names say, the more the values must. A case that stays in doubt gets a warning, and False."""
    if data.matrix.ndim != 2 or data.matrix.shape[1] < FEWEST_GENES:
        return False
    rows = confounder.sample(_ROWS_TO_INSPECT, np.random.default_rng(0))
    sample = sparse.csr_array(data.matrix[rows], dtype=np.float64, copy=True)
    sample.eliminate_zeros()
    of_genes = has_genes(data)
    if not sample.nnz or not np.isfinite(sample.data).all():
        return False
    if sample.data.min() < 0:
        if of_genes:
            _warn_of_centred_rows(sample, where)
        return False
    names = data.columns or []
    if names and not is_table and looks_like_counts(data.matrix):  # a single-cell file vouches for its columns
        return True

    is_logged = count_scales.logged_rows(sample, confounder[rows].strata())
    linear = count_scales.unlogged(sample, count_scales.log_base(sample, is_logged))
    is_sparse = sample.nnz < (1 - _FEWEST_ZEROS) * np.prod(sample.shape)
    if is_logged.mean() > _NEARLY_ALL and not is_sparse:
        return False  # such as microarrays, which are ready as they are
    if of_genes:
        is_whole = not count_scales.has_fractions(sample).any()
        least_range = _LEAST_RANGE if is_sparse else _LEAST_RANGE_WITHOUT_ZEROS
        return (is_whole and looks_like_counts(sample)) or (_range(linear) >= least_range and _is_rich(linear))
    if not is_sparse or are_mostly(_OTHER_SERIES, names) or not has_the_shape_of_counts(linear):
        return False
    is_vouched_for = ~count_scales.has_fractions(sample) | count_scales.has_usual_total(linear.sum(1))
    if is_vouched_for.mean() > _NEARLY_ALL:
        return True
    if len({re.sub(r"\d+", "", name) for name in names}) > 1:  # a numbered series is more likely an embedding
        warn(
            f"{where} may hold counts, but has fractions and no known names of genes, so it is not normalised. "
            "--matrix counts prepares it as counts, and --matrix numbers confirms it as it is.",
            DataWarning,
        )
    return False


def looks_like_counts(matrix: Matrix) -> bool:
    if matrix.shape[1] < FEWEST_GENES:
        return False
    sample = dense(matrix[some_rows(matrix.shape[0], _ROWS_TO_INSPECT, np.random.default_rng(0))])
    has_a_tail = (sample == sample.max()).sum() < _MOST_AT_THE_TOP * (sample > 0).sum()
    has_many_zeros = (sample == 0).mean() > _FEWEST_ZEROS
    return bool(has_a_tail and has_many_zeros and (sample >= 0).all() and (sample % 1 == 0).all())


def has_genes(data: NamedMatrix) -> bool:
    namings = [data.columns or [], *(data.other_names or [])]
    return any(are_genes(names) or are_mostly(_NUMBERED_GENE, names) for names in namings)


def _range(sample: sparse.csr_array) -> float:
    """Of the rows with their depths evened out, so that studies on different scales do not widen it."""
    lengths = np.diff(sample.indptr)
    typical = sample.sum(1) / lengths.clip(min=1)
    values = sample.data / np.repeat(typical, lengths)
    return float(values.max() / np.median(values))


def _busiest_columns(sample: sparse.csr_array) -> pd.DataFrame:
    filled = np.bincount(sample.indices, minlength=sample.shape[1])
    return pd.DataFrame(dense(sample[:, np.sort(np.argsort(-filled, kind="stable")[:_COLUMNS_TO_INSPECT])]))


def _rich_columns(sample: sparse.csr_array) -> pd.DataFrame:
    """Those with more distinct values than a rating has, or than half the rows where those are few."""
    columns = _busiest_columns(sample)
    n_distinct = 1 + (np.diff(np.sort(columns.to_numpy(), axis=0), axis=0) > 0).sum(0)
    return columns.loc[:, n_distinct > min(_LONGEST_RATING_SCALE, len(columns) // 2)]


def _is_rich(sample: sparse.csr_array) -> bool:
    return _rich_columns(sample).shape[1] >= _FEWEST_RICH_COLUMNS


def has_the_shape_of_counts(sample: sparse.csr_array) -> bool:
    """A long tail, columns of very different means, and busy columns that rise and fall with the row's depth."""
    rich = _rich_columns(sample)
    means = sample.mean(0)
    if _range(sample) < _LEAST_RANGE or rich.shape[1] < _FEWEST_RICH_COLUMNS or _is_smooth(sample):
        return False
    if np.log(means[means > 0]).std() < _LEAST_SPREAD_OF_MEANS:
        return False
    if 2 * rich.shape[1] > sample.shape[1] or count_scales.has_fractions(sample).any():
        return True  # too many to be a few measurements beside ratings; or scaled, which removes the depth
    filled = pd.Series(np.diff(sample.indptr) - (rich > 0).sum(axis=1))
    return bool(
        np.median(_correlations(rich.rank().to_numpy(), filled.rank().to_numpy()[:, None])) > _LEAST_TIE_TO_DEPTH
    )


def _is_smooth(sample: sparse.csr_array) -> bool:
    """Whether neighbouring columns are far more alike than distant ones, as in a picture or a spectrum."""
    columns = np.log1p(_busiest_columns(sample).to_numpy())
    columns -= columns.mean(1, keepdims=True)
    means = columns.mean(0)[:, None]
    in_rows = np.median(_correlations(columns[:, 1:], columns[:, :-1]))
    return bool(min(in_rows, _correlations(means[1:], means[:-1])[0]) > _SMOOTH)


def _correlations(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Of each pair of columns in which both vary; one 0 if there is none."""
    first = first - first.mean(0)
    second = second - second.mean(0)
    norms = np.linalg.norm(first, axis=0) * np.linalg.norm(second, axis=0)
    varies = norms > 0
    return (first * second).sum(0)[varies] / norms[varies] if varies.any() else np.zeros(1)


def _warn_of_centred_rows(sample: sparse.csr_array, where: str) -> None:
    never_negative = sample.min(1).toarray().ravel() >= 0
    if (never_negative & (sample.max(1).toarray().ravel() > count_scales.LARGEST_LOG)).mean() > 1 - _NEARLY_ALL:
        warn(
            f"Some rows of {where} look like counts, and others hold negative values, so they were normalised "
            "differently and cannot be brought to one scale. Give counts for all, or confirm with --matrix numbers.",
            DataWarning,
        )
