"""Which features and groups of new rows differ from the baseline, by more than a little and more than chance."""

import numpy as np
import pandas as pd
from scipy.special import ndtri

from unconfound.data.groups import folded
from unconfound.model.baseline import MEASUREMENTS

FEWEST_TO_COMPARE = 10  # rows; the spread of fewer is too unsure for a test
_ALPHA = 1e-3  # the chance that any of the figures in one table differs by chance
_LEAST_SHIFT = 0.25  # standard deviations: a small effect, by Cohen's convention
_MUCH_BLANKER = 0.1  # of the rows; a smaller rise in blank cells is a change, but no sign of a fault


def beyond_chance(differences: np.ndarray, variances: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """Test differences of means, with Bonferroni's correction. The last two have a line for before and for now.

    The larger variance stands for both, since a rare word may have none in a few rows.
    """
    with np.errstate(divide="ignore", invalid="ignore"):
        errors = np.sqrt(variances.max(0) * (1 / rows).sum(0))
    bar = -ndtri(_ALPHA / 2 / max(len(differences), 1))
    return np.asarray((np.abs(differences) > bar * errors) & (rows.min(0) >= FEWEST_TO_COMPARE))


def shifts(before: pd.DataFrame, now: pd.DataFrame) -> pd.DataFrame:
    """List what differs between two tables of `summaries`: any faults first, and then the largest.

    `before` and `now` are means, with NaN for what was too rare to keep. `size` is in standard deviations.
    """
    old, new = _paired(before, now)
    means, spreads, rows = (np.array([old[name], new[name]], float) for name in ("mean", "spread", "rows"))
    differences = np.where(
        np.isclose(means[0], means[1], rtol=1e-6, atol=0), 0, means[1] - means[0]
    )  # as float32 rounds
    with np.errstate(divide="ignore", invalid="ignore"):
        sizes = differences / np.sqrt((spreads**2).mean(0))
    has_moved = beyond_chance(differences, spreads**2, rows) & (np.abs(sizes) > _LEAST_SHIFT)

    kinds = old.index.get_level_values("kind")
    # n rows are all alike with a chance of at most that of two, to the power of n / 2.
    must_vary = (old["ties"].to_numpy() ** (rows[1] / 2) < _ALPHA / max(len(old), 1)) & (rows[1] >= FEWEST_TO_COMPARE)
    is_constant = (spreads[1] == 0) & (spreads[0] > 0) & (kinds != "attribute") & must_vary
    is_constant |= has_moved & (kinds == "category") & (means[1] == 1)
    is_blanker = has_moved & (kinds == "blank") & (differences > _MUCH_BLANKER)
    table = pd.DataFrame(
        {
            "kind": kinds,
            "name": old["name"].fillna(new["name"]).to_numpy(),
            "before": np.where(old["name"].isna(), np.nan, means[0]),
            "now": means[1],
            "spread_before": spreads[0],
            "size": np.abs(sizes),
            "is_constant": is_constant,
            "is_fault": is_constant | is_blanker,
        }
    )
    return table[has_moved | is_constant].sort_values(["is_fault", "size"], ascending=False, kind="stable")


def _paired(before: pd.DataFrame, now: pd.DataFrame) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Align the tables. A word, gene or group that one lacks is taken as 0 there, if that table has its column."""
    old, new = _keyed(before).align(_keyed(now))
    kinds = old.index.get_level_values("kind")
    rows_now = new["rows"].groupby(level=["kind", "column"]).transform("max")
    rows_before = old["rows"].groupby(level=["kind", "column"]).transform("max")
    # A rare gene, or a column with no blanks, has left no entry in the baseline.
    is_unkept = ~kinds.isin([*MEASUREMENTS, "group"])
    rows_before = rows_before.mask(rows_before.isna() & is_unkept, before["rows"].max())
    for table, rows in ((old, rows_before), (new, rows_now)):
        is_lacking = table["name"].isna()
        table.loc[is_lacking, ["mean", "spread"]] = 0.0
        table["rows"] = table["rows"].astype(float).mask(is_lacking, rows)
    return old, new


def _keyed(table: pd.DataFrame) -> pd.DataFrame:
    """Index the entries. A gene goes by its column, since another file may give it another symbol."""
    names, kinds = table["name"], table["kind"]
    table = table.assign(key=names.mask(kinds == "group", names.map(folded)).mask(kinds == "gene", ""))
    keys = ["kind", "column", "key"]
    return table.drop_duplicates(keys).set_index(keys)
