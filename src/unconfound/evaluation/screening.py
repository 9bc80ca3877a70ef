"""How much of the data's structure each column of the metadata explains, and how those columns hang together."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from scipy import sparse

from unconfound.data.groups import group_codes, merged_spellings, na_is_a_name
from unconfound.data.matrices import indicators
from unconfound.data.numbers import parse_numbers
from unconfound.data.samples import is_nested
from unconfound.data.variables import MOST_GROUPS
from unconfound.encoding.identifiers import is_row_number

COLUMNS = ["column", "explained", "p", "kind", "values", "nested_in", "tied_to"]
_SHUFFLES = 199
_MOST_GROUPS_A_ROW = 0.5  # beyond it, most groups are single rows
_MOST_BINS = 10  # of a measurement, so that an effect that is not linear shows too
_ROWS_A_BIN = 5
_VALUES_A_BIN = 3  # with fewer, the bins of arbitrary codes would explain nearly as much as the codes
_KEPT_BY_BINS = 0.75  # of what its values explain as groups, for a column to count as a measurement
_KEPT_BY_OUTER = 0.9  # of what a nested column explains, for the one that it divides to rank above it
_TIED = 0.5  # Cramér's V, from which an association is by custom called strong


@dataclass(frozen=True)
class Reading:
    """One way to read a column of the metadata. In both vectors, -1 is unknown."""

    column: str
    kind: str  # "groups" or "measurement"
    values: np.ndarray  # a number for each distinct value
    groups: np.ndarray  # the same, or a measurement's bins

    def __getitem__(self, rows: np.ndarray) -> "Reading":
        return replace(self, values=self.values[rows], groups=self.groups[rows])


def readings_of(column: pd.Series) -> list[Reading]:
    """Read a column as a measurement, as groups, or both if it may be either. An id or a constant is neither."""
    codes, names = merged_spellings(*group_codes(column, keep_na=na_is_a_name(column)))
    n_known = int((codes >= 0).sum())
    do_repeat = len(names) <= min(MOST_GROUPS, _MOST_GROUPS_A_ROW * n_known)
    is_date = column.dtype.kind == "M"
    numbers = pd.Series(pd.to_datetime(names, format="mixed", utc=True).asi8) if is_date else parse_numbers(names)
    is_numeric = bool(numbers.notna().all())
    n_bins = int(np.clip(n_known // _ROWS_A_BIN, 2, _MOST_BINS))
    found = []
    if is_numeric and len(names) > (_VALUES_A_BIN * n_bins if do_repeat else 1):
        values = pd.Series(np.append(numbers, np.nan)[codes], name=column.name)
        if do_repeat or is_date or not is_row_number(values):
            bins = ((values.rank() - 0.5) * n_bins // n_known).fillna(-1).to_numpy(int)
            found.append(Reading(str(column.name), "measurement", codes, bins))
    if len(names) > 1 and do_repeat:
        found.append(Reading(str(column.name), "groups", codes, codes))
    return found


def ranked(points: np.ndarray, readings: list[Reading], rng: np.random.Generator) -> pd.DataFrame:
    """Give a line for each column, under the reading that suits it, with the column that explains most first."""
    seed = rng.integers(2**63)  # the same shuffles for all, so that columns that are alike score alike
    scores = pd.DataFrame([_explained(points, each.groups, np.random.default_rng(seed)) for each in readings])
    table = scores.assign(column=[each.column for each in readings], kind=[each.kind for each in readings])
    merits = table["explained"] * np.where(table["kind"] == "groups", _KEPT_BY_BINS, 1)
    table = table.loc[merits.groupby(table["column"], sort=False).idxmax()]
    table = table.sort_values(["explained", "p"], ascending=[False, True], kind="stable")
    best = [readings[position] for position in table.index]
    others = [[other for other in best if other is not each] for each in best]
    pairs = list(zip(best, others, strict=True))
    table = table.assign(
        values=[len(np.unique(each.values[each.values >= 0])) for each in best],
        nested_in=[[other.column for other in rest if _lies_within(each, other)] for each, rest in pairs],
        tied_to=[[other.column for other in rest if _are_tied(each, other)] for each, rest in pairs],
    )
    return _outer_first(table)[COLUMNS].reset_index(drop=True)


def _outer_first(table: pd.DataFrame) -> pd.DataFrame:
    """Move a column below one that it only divides, and adds little to."""
    explained = dict(zip(table["column"], table["explained"], strict=True))
    merits = [
        min([own, *(explained[outer] for outer in outers if explained[outer] >= _KEPT_BY_OUTER * own)])
        for own, outers in zip(table["explained"], table["nested_in"], strict=True)
    ]
    return table.iloc[np.lexsort([table["nested_in"].str.len(), np.negative(merits)])]


def _explained(points: np.ndarray, groups: np.ndarray, rng: np.random.Generator) -> dict[str, float]:
    """Find the share of the variance that lies between the groups, beyond that of the luckiest shuffle.

    A column with more values is luckier, and so gains nothing by them.
    """
    total = ((points - points.mean(0)) ** 2).sum()
    points, groups = points[groups >= 0], groups[groups >= 0]
    if len(groups) < 2 or not total:
        return {"explained": 0.0, "p": 1.0}
    points = points - points.mean(0)
    summing = (indicators(groups) / np.sqrt(np.bincount(groups)[groups, None])).T.tocsr()
    found, *by_chance = (
        ((summing @ each) ** 2).sum() / total
        for each in (points if turn == 0 else rng.permutation(points) for turn in range(1 + _SHUFFLES))
    )
    luckiest = max(by_chance)
    p = (1 + sum(np.isclose(by_chance, found) | (by_chance > found))) / (1 + _SHUFFLES)
    return {"explained": (found - luckiest) / (1 - luckiest) if found > luckiest else 0.0, "p": p}


def _lies_within(inner: Reading, outer: Reading) -> bool:
    is_finer = inner.kind == "groups" and not is_nested(outer.values, inner.values)
    return is_finer and is_nested(inner.values, outer.values)


def _are_tied(one: Reading, other: Reading) -> bool:
    return not (_lies_within(one, other) or _lies_within(other, one)) and association(one.groups, other.groups) >= _TIED


def association(one: np.ndarray, other: np.ndarray) -> float:
    """Cramér's V of two vectors of codes, corrected for chance (Bergsma 2013)."""
    known = (one >= 0) & (other >= 0)
    n_rows = known.sum()
    if n_rows < 2:
        return 0.0
    cells = sparse.coo_array(indicators(one[known]).T @ indicators(other[known]))
    heights, widths = cells.sum(1), cells.sum(0)
    degrees = np.array([np.count_nonzero(heights), np.count_nonzero(widths)]) - 1
    excess = (cells.data**2 / heights[cells.row] / widths[cells.col]).sum() - 1 - degrees.prod() / (n_rows - 1)
    most = (degrees - degrees**2 / (n_rows - 1)).min()
    return float(np.sqrt(max(excess, 0) / most)) if most > 0 else 0.0
