"""What every reader is given, and what it returns."""

from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass, field
from typing import Any

import pandas as pd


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


@dataclass(frozen=True)
class Roles:
    """Columns of a text file that are not simply numbers."""

    verbatim: Collection[str] = ()  # always text, as typed
    groups: Collection[str] = ()  # text, unless they hold fractions


@dataclass(frozen=True)
class Table:
    frame: pd.DataFrame  # columns have distinct text names
    numbered: bool = False  # the names are 1, 2, … because the file gave none
    row_names: str | None = None  # the column that the file itself marks as its index
    annotations: Collection[str] = ()  # columns that describe the rows, and are never features
    views: dict[str, Any] = field(default_factory=dict)  # features that are no table: signals, cells × genes
    first_row: int = 0  # how many rows of the file come before these


@dataclass(frozen=True)
class Slice:
    name: str
    n_rows: int  # at most
    tables: Callable[[], Iterator[Table]]
