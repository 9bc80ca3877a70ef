"""The scales that counts come on. Scaling to one depth undoes any linear one, but a logarithm must be undone first."""

import numpy as np
from scipy import sparse

from unconfound.errors import InputError

LARGEST_LOG = 21.0  # log2 of a million is 19.9
_SMALLEST_TOP = 1.0  # a row that stays at or under this holds shares
_BASES = (np.e, 2.0, 10.0)
_LARGEST_NATURAL_LOG = np.log1p(1e6)
_USUAL_TOTALS = (1e4, 1e5, 1e6)  # that cells are scaled to
_PERCENT = 100.0
_TOLERANCE = 0.005  # of a total; it allows for values that were saved with two decimals
_SINGLE_PRECISION = 1e-5  # of a value, once the rounding of its logarithm has been raised to a power
_NEARLY_ALL = 0.95  # of a group's rows
# Of the logarithms of a group's totals. Depths vary by less; raising counts to a power spreads them by several.
_WIDEST_SPREAD = 1.0


def require_no_negative(values: np.ndarray, where: str) -> None:
    if (values < 0).any():
        raise InputError(f"{where} holds negative values, so it is not raw counts. Name the layer that is (--layer).")


def has_fractions(counts: sparse.csr_array) -> np.ndarray:
    """For each row."""
    return _row_sums(counts, counts.data % 1 > 0) > 0


def has_usual_total(totals: np.ndarray) -> np.ndarray:
    return np.asarray(np.isclose(totals[:, None], _USUAL_TOTALS, rtol=_TOLERANCE).any(1))


def may_be_logged(counts: sparse.csr_array) -> np.ndarray:
    """The rows that hold fractions and no large value, and are not shares or percentages."""
    tops = counts.max(1).toarray().ravel()
    is_percent = np.isclose(counts.sum(1), _PERCENT, rtol=_TOLERANCE / 100)
    return has_fractions(counts) & (tops > _SMALLEST_TOP) & (tops <= LARGEST_LOG) & ~is_percent


def logged_rows(counts: sparse.csr_array, groups: np.ndarray) -> np.ndarray:
    """Those that hold logarithms. A shallow cell's estimated counts look the same, so whole groups are judged."""
    candidates = may_be_logged(counts)
    is_logged = _evident_bases(counts, candidates) > 0
    is_filled = np.diff(counts.indptr) > 0
    for group in np.unique(groups[candidates]):
        members = (groups == group) & is_filled
        rows = counts[np.flatnonzero(members & candidates)]
        if candidates[members].mean() < _NEARLY_ALL:
            is_logged[members] &= is_logged[members & candidates].mean() > _NEARLY_ALL  # else they fit by chance
        elif np.log(_totals(rows, _likely_base(rows))).std() < _WIDEST_SPREAD:
            is_logged |= members & candidates
    return is_logged


def log_base(counts: sparse.csr_array, is_logged: np.ndarray) -> float | None:
    """The base for rows whose own total does not show it, or None if no row is logged."""
    if not is_logged.any():
        return None
    unclear = is_logged & (_evident_bases(counts, is_logged) == 0)
    return _likely_base(counts[np.flatnonzero(unclear if unclear.any() else is_logged)])


def unlogged(counts: sparse.csr_array, base: float | None) -> sparse.csr_array:
    """Undo log(1 + x) in each row that looks logged or, with no `base`, that proves it. Rows are judged one by one."""
    if base is None and np.array_equal(counts.data, counts.data.round()):
        return counts
    candidates = may_be_logged(counts)
    bases = _proven_bases(counts, candidates) if base is None else _evident_bases(counts, candidates)
    if base is not None:
        bases[candidates & (bases == 0)] = base
    lengths = np.diff(counts.indptr)
    is_logged = np.repeat(bases > 0, lengths)
    if not is_logged.any():
        return counts
    linear = counts.astype(np.float64)
    linear.data[is_logged] = np.expm1(linear.data[is_logged] * np.log(np.repeat(bases, lengths)[is_logged]))
    return linear


def _evident_bases(counts: sparse.csr_array, candidates: np.ndarray) -> np.ndarray:
    """For each row, the base under which it sums to a usual total, or 0."""
    bases = np.zeros(counts.shape[0])
    rows = np.flatnonzero(candidates)
    chosen = counts[rows]
    for base in reversed(_BASES):
        bases[rows[has_usual_total(_totals(chosen, base))]] = base
    return bases


def _proven_bases(counts: sparse.csr_array, candidates: np.ndarray) -> np.ndarray:
    """For each row, the base under which its values are whole multiples of the least, as scaled counts are; or 0."""
    bases = np.zeros(counts.shape[0])
    rows = np.flatnonzero(candidates)
    logs = counts[rows].astype(np.float64)
    logs.eliminate_zeros()
    for base in _BASES if len(rows) and logs.data.min() > 0 else ():
        values = np.expm1(logs.data * np.log(base))
        multiples = values / np.repeat(np.minimum.reduceat(values, logs.indptr[:-1]), np.diff(logs.indptr))
        is_off = ~np.isclose(multiples, multiples.round(), rtol=_SINGLE_PRECISION)
        bases[rows[(_row_sums(logs, is_off) == 0) & (_row_sums(logs, multiples > 1) > 0)]] = base
    return bases


def _likely_base(logs: sparse.csr_array) -> float:
    """The one that gives all rows one total, or whole numbers. Failing that, e unless the values are too large."""
    for base in _BASES:
        totals = _totals(logs, base)
        values = np.expm1(logs.data.astype(np.float64) * np.log(base))
        has_one_total = len(totals) > 1 and np.isclose(totals, np.median(totals), rtol=_TOLERANCE).mean() > _NEARLY_ALL
        if has_one_total or np.allclose(values, values.round(), rtol=_TOLERANCE):
            return base
    return 2.0 if logs.data.max() > _LARGEST_NATURAL_LOG else np.e


def _totals(logs: sparse.csr_array, base: float) -> np.ndarray:
    return _row_sums(logs, np.expm1(logs.data.astype(np.float64) * np.log(base)))


def _row_sums(matrix: sparse.csr_array, values: np.ndarray) -> np.ndarray:
    """Of other values in the places of the matrix's own."""
    return sparse.csr_array((values.astype(np.float64), matrix.indices, matrix.indptr), shape=matrix.shape).sum(1)
