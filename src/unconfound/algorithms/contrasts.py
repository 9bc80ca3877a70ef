"""Each cluster against the other rows, compared only within strata such as batches."""

from collections import defaultdict
from dataclasses import dataclass, fields

import numpy as np
from scipy import sparse, special

from unconfound.algorithms.microclusters import weighted_members
from unconfound.data.matrices import Matrix, chunks, dense, has_gaps

_FEWEST_TO_JUDGE_A_STRATUM = 3  # rows on each side
_LEAST_EFFECT = 0.1  # standard deviations, for an effect to hold in a stratum
_FEWEST_SAMPLES = 4  # strata, for a test across them
_LEAST_SKEW = 1e-3  # below it the gamma tail is the normal one
_FAR_TAIL = 1.5  # a smaller z is no finding under any skew, and is spared the slow gamma function
_PSEUDOCOUNT = 0.1  # per 10,000; it keeps the fold change of a gene that the rest lack finite
_ROUNDING = 1e-12  # of a mean square


@dataclass(frozen=True)
class Contrasts:
    """Each table is clusters × features. `inside`, `outside` and the shares are plain; the rest is within strata."""

    observed: np.ndarray
    observed_outside: np.ndarray
    inside: np.ndarray
    outside: np.ndarray
    share_inside: np.ndarray
    share_outside: np.ndarray
    difference: np.ndarray  # in the feature's units; NaN if no stratum has rows on both sides
    effect: np.ndarray  # in standard deviations within the strata
    p: np.ndarray
    groups: np.ndarray  # strata with a few rows on both sides
    groups_holding: np.ndarray
    log2_fold_change: np.ndarray
    p_across_groups: np.ndarray  # with each stratum as one observation


def contrasts(
    values: Matrix,
    labels: np.ndarray,
    n_clusters: int,
    strata: np.ndarray,
    weights: np.ndarray | None = None,
    *,
    thresholds: np.ndarray | None = None,
    are_logs: bool = False,
) -> Contrasts:
    """A row has a feature if its value is over the column's threshold, or 0. `are_logs` are log(1 + x), and sparse.

    The test is that of Cochran, Mantel and Haenszel: labels are shuffled within each stratum.
    """
    weights = np.ones(len(labels)) if weights is None else weights
    counted = np.flatnonzero(weights)
    order = counted[np.argsort(strata[counted], kind="stable")]
    by_stratum = np.split(order, np.flatnonzero(np.diff(strata[order])) + 1)
    if sparse.issparse(values) and not has_gaps(values):
        return _of_columns(sparse.csr_array(values), None, labels, n_clusters, by_stratum, weights, are_logs)
    found = []
    for run in chunks(values.shape[1], values.shape[0] // 4):
        columns = dense(values[:, run]).astype(np.float64)
        has = columns > (0 if thresholds is None else thresholds[run])
        found.append(_of_columns(columns, has, labels, n_clusters, by_stratum, weights, are_logs=False))
    return Contrasts(*(np.hstack([getattr(each, own.name) for each in found]) for own in fields(Contrasts)))


def q_values(p: np.ndarray) -> np.ndarray:
    """By Benjamini and Hochberg (1995). NaN is no test."""
    tested = np.flatnonzero(~np.isnan(p))
    order = tested[np.argsort(p[tested])]
    scaled = p[order] * len(order) / np.arange(1, len(order) + 1)
    q = np.full(len(p), np.nan)
    q[order] = np.minimum.accumulate(scaled[::-1])[::-1].clip(max=1)
    return q


def tail_probability(z: np.ndarray, skew: np.ndarray) -> np.ndarray:
    """Two-sided. On the long side it is a gamma distribution's, as a rare feature in a small cluster is not normal."""
    tail = special.ndtr(-np.abs(z))
    is_long = (np.sign(z) * skew > _LEAST_SKEW) & (np.abs(z) > _FAR_TAIL)
    shape = 4 / skew[is_long] ** 2
    tail[is_long] = np.maximum(tail[is_long], special.gammaincc(shape, shape + np.abs(z[is_long]) * np.sqrt(shape)))
    return (2 * tail).clip(max=1)


def _of_columns(
    values: Matrix,
    has: np.ndarray | None,
    labels: np.ndarray,
    n_clusters: int,
    by_stratum: list[np.ndarray],
    weights: np.ndarray,
    are_logs: bool,
) -> Contrasts:
    origin = column_origins(values)
    totals: dict[str, np.ndarray] = defaultdict(lambda: np.zeros((n_clusters, values.shape[1])))
    with np.errstate(divide="ignore", invalid="ignore"):
        for rows in filter(len, by_stratum):
            clusters, own_labels = np.unique(labels[rows], return_inverse=True)
            own = values[rows] - origin if isinstance(values, np.ndarray) else values[rows].astype(np.float64)
            sums = _sums(own, None if has is None else has[rows], own_labels, weights[rows], are_logs)
            for name, table in (sums | _terms(sums, own, weights[rows])).items():
                totals[name][clusters] += table
        return _pooled(totals, origin, are_logs)


def column_origins(values: Matrix) -> np.ndarray:
    """A known value of each dense column. Sums from it keep their digits, and those of a constant are exactly 0."""
    if not isinstance(values, np.ndarray):
        return np.zeros(values.shape[1])
    first_known = np.isnan(values).argmin(0)
    return np.nan_to_num(values[first_known, np.arange(values.shape[1])]).astype(np.float64)


def _sums(
    values: Matrix, has: np.ndarray | None, labels: np.ndarray, weights: np.ndarray, are_logs: bool
) -> dict[str, np.ndarray]:
    """Over each cluster's known cells in one stratum."""

    def summed(table: Matrix, row_weights: np.ndarray) -> np.ndarray:
        return dense(weighted_members(labels, row_weights.astype(np.float64)) @ table)

    if isinstance(values, np.ndarray):
        known = ~np.isnan(values)
        tables = {"sum": np.where(known, values, 0), "having": has}
    else:
        known = np.ones((len(labels), 1))
        tables = {"sum": values, "having": _with_data(values, values.data > 0)}
        tables |= {"counts": _with_data(values, np.expm1(values.data))} if are_logs else {}
    sizes = {"rows": np.ones(len(labels)), "weight": weights, "squared weight": weights**2}
    sums = {name: summed(known, each) for name, each in sizes.items()}
    return sums | {name: summed(table, weights) for name, table in tables.items()}


def _with_data(matrix: sparse.csr_array, data: np.ndarray) -> sparse.csr_array:
    return sparse.csr_array((data, matrix.indices, matrix.indptr), matrix.shape)


def _rest(table: np.ndarray) -> np.ndarray:
    """For each cluster, the sum over the others."""
    return table.sum(0) - table


def _terms(sums: dict[str, np.ndarray], values: Matrix, weights: np.ndarray) -> dict[str, np.ndarray]:
    """What one stratum adds to the pooled figures. Weighted rows count by their effective number."""
    weight = sums["weight"]
    n_inside = weight**2 / sums["squared weight"]
    n_outside = _rest(weight) ** 2 / _rest(sums["squared weight"])
    n_rows = n_inside + n_outside
    fewest = np.minimum(sums["rows"], _rest(sums["rows"]))
    variance, third_moment = _central_moments(values, weights, weight.sum(0), sums["sum"].sum(0))

    precision = n_inside * n_outside / n_rows
    difference = sums["sum"] / weight - _rest(sums["sum"]) / _rest(weight)
    is_judged = fewest >= _FEWEST_TO_JUDGE_A_STRATUM
    least = _LEAST_EFFECT * np.sqrt(variance)
    third_cumulant = precision * n_rows * (n_outside - n_inside) / ((n_rows - 1) * (n_rows - 2)) * third_moment
    terms = {
        "precision": precision,
        "statistic": precision * difference,
        "spread": precision * variance,
        "variance": precision * variance * n_rows / (n_rows - 1),
        "third cumulant": np.where(n_rows > 2, third_cumulant, 0),
        "judged": is_judged,
        "rising": is_judged & (difference > least) & (variance > 0),
        "falling": is_judged & (difference < -least) & (variance > 0),
    }
    if "counts" in sums:
        terms["counts inside"] = precision * sums["counts"] / weight
        terms["counts outside"] = precision * _rest(sums["counts"]) / _rest(weight)
        terms["differences"] = is_judged * difference
        terms["squared differences"] = is_judged * difference**2
    is_compared = (fewest > 0) & np.isfinite(precision)
    return {name: np.where(is_compared, term, 0) for name, term in terms.items()}


def _central_moments(
    values: Matrix, weights: np.ndarray, total_weight: np.ndarray, sums: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The second and third, of each column."""
    mean = sums / total_weight
    values = np.where(np.isnan(values), 0, values) if isinstance(values, np.ndarray) else values
    squares = values * values
    second = weights @ squares / total_weight
    third = weights @ (squares * values) / total_weight
    variance = second - mean**2
    return np.where(variance > _ROUNDING * second, variance, 0), third - 3 * mean * second + 2 * mean**3


def _pooled(totals: dict[str, np.ndarray], origin: np.ndarray, are_logs: bool) -> Contrasts:
    precision = totals["precision"]
    varies = totals["variance"] > 0
    statistic = np.where(varies, totals["statistic"], 0)
    difference = statistic / precision
    z = statistic / np.sqrt(totals["variance"])
    log2_fold_change = p_across_groups = np.full(z.shape, np.nan)
    if are_logs:
        inside, outside = (totals[side] / precision + _PSEUDOCOUNT for side in ("counts inside", "counts outside"))
        log2_fold_change = np.log2(inside / outside)
        p_across_groups = _t_test(totals["judged"], totals["differences"], totals["squared differences"])
    return Contrasts(
        observed=totals["rows"].astype(int),
        observed_outside=_rest(totals["rows"]).astype(int),
        inside=totals["sum"] / totals["weight"] + origin,
        outside=_rest(totals["sum"]) / _rest(totals["weight"]) + origin,
        share_inside=totals["having"] / totals["weight"],
        share_outside=_rest(totals["having"]) / _rest(totals["weight"]),
        difference=difference,
        effect=np.where(varies, difference / np.sqrt(totals["spread"] / precision), difference),
        p=tail_probability(z, totals["third cumulant"] / totals["variance"] ** 1.5),
        groups=totals["judged"].astype(int),
        groups_holding=np.where(statistic > 0, totals["rising"], totals["falling"]).astype(int),
        log2_fold_change=log2_fold_change,
        p_across_groups=p_across_groups,
    )


def _t_test(count: np.ndarray, sums: np.ndarray, squares: np.ndarray) -> np.ndarray:
    """That the strata's differences have a mean of 0."""
    variance = (squares - sums**2 / count).clip(min=0) / (count - 1)
    t = sums / np.sqrt(count * variance)
    is_tested = (count >= _FEWEST_SAMPLES) & ~np.isnan(t)
    p = np.full(t.shape, np.nan)
    p[is_tested] = 2 * special.stdtr(count[is_tested] - 1, -np.abs(t[is_tested]))
    return p
