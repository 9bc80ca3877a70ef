"""Summaries of some rows in the user's own terms. A model keeps those of its training rows, to tell drift by."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse

from unconfound.algorithms.pooling import FEWEST_IN_A_MEAN
from unconfound.data.confounder import Confounder
from unconfound.data.dataset import Dataset, NamedMatrix
from unconfound.data.matrices import Matrix, chunks, dense, some_rows
from unconfound.encoding import cells
from unconfound.encoding.numbers import Plain
from unconfound.encoding.readable import Readable
from unconfound.encoding.scaling import wild_cells
from unconfound.encoding.tables import TableEncoder
from unconfound.encoding.view import ViewEncoding, view_in_words, with_text_names
from unconfound.encoding.views import Encoding
from unconfound.findings import withheld

MOST_ROWS = 4_000  # they give a mean to 0.016 standard deviations, and a shift counts from 0.25
MEASUREMENTS = ("number", "date", "attribute")  # the other kinds are 0 in most rows
_RARE = 0.01  # a word, gene or group in a smaller share of the rows is not kept
_STEPS_IN_A_SPREAD = 30  # at least, on the grid to which stored figures are rounded


@dataclass(frozen=True)
class _Block:
    """Features of one kind, with NaN where a value is unknown."""

    kind: str
    columns: list[str]
    names: list[str]
    values: Matrix
    present: np.ndarray | None = None  # the rows that count, if not all


@dataclass(frozen=True)
class Baseline:
    """An entry for each measurement, category, word, gene and group, and for each column's blank cells."""

    kinds: list[str]
    columns: list[str]  # the attribute, or the view and its column, that each comes from
    names: list[str]
    means: np.ndarray
    spreads: np.ndarray
    rows: np.ndarray  # the effective number that each mean is of
    ties: np.ndarray  # the chance that two rows have the same value; 1 where it was not measured

    @classmethod
    def to_keep(
        cls, dataset: Dataset, encoding: Encoding, confounder: Confounder, weights: np.ndarray | None
    ) -> "Baseline":
        """Summarise the training rows, leaving out what is rare and any mean of too few rows.

        The figures are rounded, so that no row follows from their difference from other means in the model.
        """
        table = summaries(dataset, encoding, confounder, weights)
        is_common = (table["holders"] >= FEWEST_IN_A_MEAN) & (table["holders"] >= _RARE * table["rows"])
        table = table[is_common | table["kind"].isin(MEASUREMENTS)]
        figures = table[["mean", "spread"]].where(table["rows"] >= FEWEST_IN_A_MEAN).to_numpy()
        with np.errstate(divide="ignore", invalid="ignore"):
            step = 10 ** np.floor(np.log10(figures[:, 1:] / _STEPS_IN_A_SPREAD))
            means, spreads = np.where(step > 0, np.round(figures / step) * step, figures).T.copy()
        rows, ties = (table[name].to_numpy(np.float32) for name in ("rows", "ties"))
        return cls(list(table["kind"]), list(table["column"]), list(table["name"]), means, spreads, rows, ties)

    def table(self) -> pd.DataFrame:
        """Give the entries in the form of `summaries`."""
        names = {"kind": self.kinds, "column": self.columns, "name": self.names}
        figures = {"mean": self.means, "spread": self.spreads, "rows": self.rows, "ties": self.ties}
        return pd.DataFrame(names, dtype=object).assign(**figures)


def summaries(dataset: Dataset, encoding: Encoding, confounder: Confounder, weights: np.ndarray | None) -> pd.DataFrame:
    """Measure each feature and group on a sample of the rows that have any weight."""
    weights = np.ones(dataset.shape[0]) if weights is None else weights / weights.max()
    counted = np.flatnonzero(weights)
    rows = counted[some_rows(len(counted), MOST_ROWS, np.random.default_rng(0))]
    blocks = list(_of_groups(confounder[rows]))
    with withheld():  # the encoding has given them
        for view, data in zip(encoding.views, encoding.paired(dataset[rows]), strict=True):
            present = data.present if isinstance(data, NamedMatrix) else None
            is_absent = np.full(len(rows), data is None) if present is None else ~present
            blocks.append(_blanks([view_in_words(view.name)], is_absent))
            own = [] if data is None else _of_a_view(view, data, is_only=len(encoding.views) == 1)
            blocks += [replace(each, columns=[f"{view.name}: {name}" for name in each.columns]) for each in own]
    return pd.concat([table for block in blocks for table in _measured(block, weights[rows])], ignore_index=True)


def _of_groups(confounder: Confounder) -> Iterator[_Block]:
    for variable, codes in zip(confounder.variables, confounder.codes.T, strict=True):
        name = variable.name
        if variable.groups is None:
            yield _Block("attribute", [name], [name], codes[:, None] * variable.spread + variable.mean)
        else:
            names = [f"{name} = {group}" for group in variable.groups]
            yield _Block(
                "group", [name] * len(names), names, Confounder([variable], codes[:, None]).design(), codes >= 0
            )


def _of_a_view(view: ViewEncoding, data: Any, *, is_only: bool) -> Iterator[_Block]:
    readable = Readable()
    readable.add_view(view, _as_fitted(view, data), is_only=is_only)
    has_text = {name: cells.as_text(readable.cells[name]).notna().to_numpy() for name in readable.texts}
    yield from (_blanks([name], ~present) for name, present in has_text.items())
    for each in readable.features:
        present = has_text[each.columns[0]] if each.kind == "word" else each.present
        yield _Block(each.kind, each.columns, each.names, each.values, present)
        if each.kind == "category":
            yield _blanks(each.columns[:1], np.isnan(each.values[:, 0]))
        elif isinstance(each.values, np.ndarray):
            yield _blanks(each.names, np.isnan(each.values))


def _as_fitted(view: ViewEncoding, data: Any) -> Any:
    """Give a view's columns the names that they had at the fit, whether it comes as a table or as a matrix."""
    if isinstance(data, pd.DataFrame) and view.columns and isinstance(view.encoder, TableEncoder | Plain):
        return with_text_names(data)[view.columns]
    matrix = view.as_matrix(data)
    if not (matrix.columns and view.columns):
        matrix = replace(matrix, columns=view.columns, other_names=None)
    if isinstance(view.encoder, TableEncoder):
        return pd.DataFrame(dense(matrix.matrix), columns=matrix.columns)
    return matrix


def _blanks(names: list[str], is_blank: np.ndarray) -> _Block:
    return _Block("blank", names, names, is_blank.reshape(len(is_blank), -1))


def _measured(block: _Block, weights: np.ndarray) -> Iterator[pd.DataFrame]:
    """Yield the figures of a block, a run of its features at a time."""
    values = block.values
    if block.present is not None:
        values, weights = values[block.present], weights[block.present]
    if not len(weights):
        return
    is_sparse = sparse.issparse(values)
    for run in [slice(None)] if is_sparse else chunks(values.shape[1], len(weights)):
        own = values[:, run].astype(np.float64)
        figures = _of_sparse(own, weights) if is_sparse else _of_dense(own, weights, block.kind in MEASUREMENTS)
        yield pd.DataFrame({"kind": block.kind, "column": block.columns[run], "name": block.names[run], **figures})


def _of_sparse(values: sparse.csr_array, weights: np.ndarray) -> dict[str, Any]:
    shares = weights / weights.sum()
    means = shares @ values
    spreads = np.sqrt((shares @ values.power(2) - means**2).clip(min=0))
    return {
        "mean": means,
        "spread": spreads,
        "rows": 1 / (shares @ shares),
        "ties": 1.0,
        "holders": (values != 0).sum(0),
    }


def _of_dense(values: np.ndarray, weights: np.ndarray, are_measurements: bool) -> dict[str, Any]:
    """A wild cell does not count: it would hide any shift, and could be told from the mean."""
    is_known = ~np.isnan(values)
    ties: Any = 1.0
    with np.errstate(divide="ignore", invalid="ignore"):  # a column may be blank in every row
        if are_measurements:
            is_known &= ~wild_cells(values)
            partners = np.random.default_rng(0).permutation(len(values))
            is_pair = is_known & is_known[partners]
            ties = (is_pair & (values == values[partners])).sum(0) / is_pair.sum(0)
        # Counted from a value of its own, a constant column has a spread of exactly 0.
        origin = values[is_known.argmax(0), np.arange(values.shape[1])]
        offsets = np.where(is_known, values - origin, 0)
        total = weights @ is_known
        means = weights @ offsets / total
        spreads = np.sqrt((weights @ offsets**2 / total - means**2).clip(min=0))
        rows = np.nan_to_num(total**2 / (weights**2 @ is_known))
    return {"mean": origin + means, "spread": spreads, "rows": rows, "ties": ties, "holders": (values > 0).sum(0)}
