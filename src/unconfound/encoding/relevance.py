"""How much each column of a table should count, by the signs that it takes part in any clusters.

Clusters show as dependence between columns, or as several modes in one measurement. A column with neither only blurs
the distances, and if it is discrete it cuts every cluster in pieces.
"""

from collections.abc import Collection, Mapping
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy import linalg, special

from unconfound.data.confounder import Confounder
from unconfound.data.matrices import some_rows
from unconfound.encoding.cells import FEW_VALUES

MOST_COLUMNS = 500  # among more, no single column decides anything
_MOST_ROWS = 2_000  # they show a dependence of 1% of the variance
_FALSE_ALARMS = 0.01  # the chance that an unrelated column seems related
_COPY = 0.97  # the share of one column's variance that another explains
_LEAST_OVERLAP = 0.5  # of the rows in which two copies are known
_CLEAR = 0.3  # a measurement of which the others explain so much counts in full
_FAINT = 0.05  # if no column reaches this, nothing tells the columns apart
_LEAST_OF_A_MEASUREMENT = 0.1  # it makes no gaps, and may still hold clusters that overlap
_LEAST_OF_A_DISCRETE_COLUMN = 0.001  # its gaps are then narrower than those between neighbouring rows
_KNOTS = (0.25, 0.5, 0.75)  # quantiles at which the line that predicts another column may bend
_BINS = 12  # of a histogram, enough for five modes
_TAIL = 0.005  # left out of it at each end
_DEEP_VALLEY = 3  # standard errors
_ROUNDING = 1e-9


@dataclass(frozen=True)
class Relevance:
    """A column's weight multiplies its variance."""

    weights: dict[str, float]
    copies: list[str]
    unrelated: list[str]

    @classmethod
    def of(cls, columns: Mapping[str, np.ndarray], confounder: Confounder, dates: Collection[str] = ()) -> "Relevance":
        """`columns` holds each one's encoded features: one for a number, and a category's indicators.

        The `dates` among them count as discrete, since their gaps come from when rows were gathered.
        """
        rng = np.random.default_rng(0)
        rows = some_rows(len(confounder.codes), _MOST_ROWS, rng)
        sample = {name: features[rows] for name, features in columns.items() if _variance(features[rows]) > 0}
        if len(sample) < 2:
            return cls({}, [], [])
        confounder = confounder[rows].without_absent_groups()
        widths = [features.shape[1] for features in sample.values()]
        residuals = np.split(beyond(confounder, np.hstack(list(sample.values()))), np.cumsum(widths)[:-1], axis=1)
        left = np.array(
            [_variance(own) / _variance(all_of) for own, all_of in zip(residuals, sample.values(), strict=True)]
        )
        residuals = [own * (share > _ROUNDING) for own, share in zip(residuals, left, strict=True)]
        n_values = np.array([pd.Series(features[:, 0]).nunique() for features in sample.values()])
        is_discrete = (n_values <= FEW_VALUES) | [name in dates for name in sample]

        dependence, are_copies, chance = _dependence(residuals, confounder.width)
        n_copies = 1 + are_copies.sum(1)
        evidence = 1 - np.prod((1 - np.where(are_copies, 0, dependence)) ** (1 / n_copies), axis=1)
        for position, features in enumerate(sample.values()):
            if not is_discrete[position] and has_several_modes(residuals[position], features, rng):
                evidence[position] = max(evidence[position], _CLEAR)

        weights = _by_evidence(evidence, chance, is_discrete) / n_copies
        weights /= weights.max()
        # Only what the confounder leaves of a column is held down, so that its own effect stays as plain as it was.
        weights = np.minimum(weights / left.clip(_ROUNDING, 1), 1)
        names = np.array(list(sample), object)
        is_unrelated = (evidence < _FAINT) & (weights < _CLEAR)
        return cls(
            dict(zip(names, weights.tolist(), strict=True)), list(names[n_copies > 1]), list(names[is_unrelated])
        )


def beyond(confounder: Confounder, matrix: np.ndarray) -> np.ndarray:
    """Centred columns, less each variable's group means or slope in turn. NaN where it or the cell is unknown."""
    table = pd.DataFrame(matrix, dtype=float)
    table -= table.mean()
    for variable, codes in zip(confounder.variables, confounder.codes.T, strict=True):
        if variable.groups is not None:
            table -= table.groupby(codes).transform("mean")
            continue
        values = table * 0 + codes[:, None]
        values -= values.mean()
        table -= values * ((values * table).sum() / (values**2).sum()).fillna(0)
        table -= table.mean()
    return table.to_numpy()


def has_several_modes(residuals: np.ndarray, measured: np.ndarray, rng: np.random.Generator) -> bool:
    """Whether the histogram has a valley beyond chance. Jitter fills the gaps that come from rounding."""
    values = residuals[~np.isnan(residuals)]
    if len(values) < _BINS:
        return False
    step = np.median(np.diff(np.unique(measured[~np.isnan(measured)])))
    values = values + step * rng.uniform(-0.5, 0.5, len(values))
    counts, _ = np.histogram(values, _BINS, tuple(np.quantile(values, [_TAIL, 1 - _TAIL])))
    lower_peaks = np.minimum(np.maximum.accumulate(counts), np.maximum.accumulate(counts[::-1])[::-1])
    return bool((lower_peaks - counts > _DEEP_VALLEY * np.sqrt(lower_peaks + counts)).any())


def _by_evidence(evidence: np.ndarray, chance: np.ndarray, is_discrete: np.ndarray) -> np.ndarray:
    """A measurement has the benefit of the doubt. A discrete column counts in full only if none is better supported."""
    best = evidence.max()
    if best < _FAINT:
        return np.ones(len(evidence))
    of_measurements = np.clip((evidence + chance) / min(best, _CLEAR), _LEAST_OF_A_MEASUREMENT, 1)
    return np.where(is_discrete, np.maximum((evidence / best) ** 2, _LEAST_OF_A_DISCRETE_COLUMN), of_measurements)


def _dependence(columns: list[np.ndarray], n_fitted: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """For each pair, the larger R² of one on the other beyond chance, and whether they are copies.

    Last comes the R² that each column may reach by chance.
    """
    known = np.column_stack([~np.isnan(column[:, 0]) for column in columns]).astype(float)
    in_both = (known.T @ known).clip(min=1)
    overlap = in_both**2 / np.outer(in_both.diagonal(), in_both.diagonal())  # by which gaps shrink an R²
    targets = [np.nan_to_num(column) / (np.sqrt(np.nansum(column**2)) or 1) for column in columns]
    starts = np.cumsum([0, *(target.shape[1] for target in targets[:-1])])
    joined = np.hstack(targets)
    bases = [_basis(column) for column in columns]
    explained = np.array([np.add.reduceat(((basis.T @ joined) ** 2).sum(0), starts) for basis in bases]) / overlap

    ranks = np.array([max(basis.shape[1], 1) for basis in bases])
    n_free = (in_both * (1 - n_fitted / len(known))).clip(min=1)
    chance = special.chdtri(ranks, _FALSE_ALARMS / len(columns))[:, None] / n_free
    excess = np.divide(explained.clip(max=1) - chance, 1 - chance, out=np.zeros_like(chance), where=chance < 1)
    np.fill_diagonal(excess, 0)
    excess = np.maximum(excess, excess.T).clip(min=0)
    return excess * overlap, (excess > _COPY) & (overlap > _LEAST_OVERLAP), chance.diagonal()


def _basis(column: np.ndarray) -> np.ndarray:
    """Orthonormal functions of a column, which are 0 in its gaps: its indicators, or a linear spline."""
    if np.isnan(column).all():
        return np.zeros((len(column), 0))
    if column.shape[1] == 1:
        column = np.hstack([column, np.maximum(column, np.nanquantile(column, _KNOTS))])
    return np.asarray(linalg.orth(np.nan_to_num(column - np.nanmean(column, 0)), _ROUNDING))


def _variance(features: np.ndarray) -> float:
    known = features[~np.isnan(features[:, 0])]
    return float((known - known[0]).var(0).sum()) if len(known) else 0.0
