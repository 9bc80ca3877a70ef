"""What every reader is given, and what it returns."""

from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any, Literal

import pandas as pd

Axis = Literal["rows", "columns"]

FILE = "file"  # the column that says which of several files a row came from
BYTES_PER_VALUE = 8  # a float64 in memory, and about as many characters in a text file


@dataclass(frozen=True)
class ReadOptions:
    """How a file is written, and which part of it is meant. None is worked out from the file."""

    header: bool = True
    encoding: str = "utf-8-sig"
    separator: str | None = None
    decimal: str | None = None
    sheet: str | None = None
    layer: str | None = None
    obsm: str | None = None
    samples_in: Axis | None = None
    parsed_in: Path | None = None  # a folder where a large text file's parsed blocks may wait for the next pass
    keeps_stored: bool = False  # whether a text file's cells are also wanted as it has them, in `Table.stored`


@dataclass(frozen=True)
class Roles:
    """Columns of a text file that are not simply numbers."""

    verbatim: Collection[str] = ()  # always text, as typed
    groups: Collection[str] = ()  # text, unless they hold fractions
    unused: Collection[str] = ()  # dropped by name, so whatever they hold is no error
    measured: Collection[str] = ()  # numbers, though the file may have labels for them

    @property
    def named(self) -> tuple[str, ...]:
        """The columns that a flag marks as ids, groups, labels or text."""
        return *self.verbatim, *self.groups


@dataclass(frozen=True)
class Table:
    """The rows of a file, before any column is chosen as a feature."""

    frame: pd.DataFrame  # columns have distinct text names
    numbered: bool = False  # the names are 1, 2, … because the file gave none
    row_names: str | None = None  # the column that the file itself marks as its index
    annotations: Collection[str] = ()  # columns that describe the rows, and are never features
    views: dict[str, Any] = field(default_factory=dict)  # features that are no table: signals, cells × genes
    is_ordered: bool = True  # whether the format keeps its rows in an order
    first_row: int = 0  # how many rows of the file come before these
    symbols: dict[str, str] = field(default_factory=dict)  # by column, the currency or per cent sign that was dropped
    stored: pd.DataFrame | None = None  # columns that the reader has respelled, as the file has them
    nested: Collection[str] = ()  # the file's structs and lists, which have become columns such as NAME.FIELD

    def as_stored(self) -> pd.DataFrame:
        """The frame as a database would get it from the file: untrimmed, unparsed, and with codes for labels."""
        if self.stored is None:
            return self.frame
        return self.frame.assign(**{name: self.stored[name].array for name in self.stored if name in self.frame})


@dataclass(frozen=True)
class Slice:
    """Consecutive rows of a file, not yet read. It is sent to Dask's workers, so it must be picklable."""

    name: str  # for messages
    n_rows: int
    tables: Callable[[], Iterator[Table]]

    @classmethod
    def of_rows(cls, path: Path, rows: slice, read: Callable[[], Table]) -> "Slice":
        """Rows that one call reads."""
        name = f"rows {rows.start + 1:,} to {rows.stop:,} of {path}"
        return cls(name, rows.stop - rows.start, partial(_one_table, read))


def row_ranges(n_rows: int, n_values: int, values_per_slice: int) -> list[slice]:
    """Divide a matrix that holds `n_values` in all into ranges of about `values_per_slice`."""
    step = max(1, values_per_slice * n_rows // max(n_values, 1))
    return [slice(start, min(start + step, n_rows)) for start in range(0, n_rows, step)]


def _one_table(read: Callable[[], Table]) -> Iterator[Table]:
    yield read()
