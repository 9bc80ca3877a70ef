"""A list of rules as a query, and what that query gives when it is run on a file's own cells."""

import sqlite3
from collections.abc import Callable, Collection
from contextlib import closing
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any

import numpy as np
import pandas as pd
from sqlglot import exp

from unconfound.algorithms.decision_lists import Rule
from unconfound.evaluation.binning import Binned
from unconfound.evaluation.sql_columns import Spellings, SqlColumn, sql_column
from unconfound.model.fitted import OUTLIER

TABLE = "data"
CLUSTER = "cluster"
NAME = "cluster_name"
_PORTABLE = "postgres"  # whose spelling of these queries DuckDB and SQLite understand too
_WITHOUT_DATE_TYPES = (None, "sqlite")
_WITH_NATIONAL_TEXT = ("tsql", "fabric")  # where other text loses the letters that are outside the code page
_LARGEST_INTEGER = 2**63 - 1  # of SQLite


@dataclass(frozen=True)
class Query:
    """The rules' labels count from the outliers' as 0. Their columns are positions in `names`."""

    rules: list[Rule]
    names: list[str]
    columns: dict[int, SqlColumn]  # those that the rules use

    @classmethod
    def of(cls, rules: list[Rule], binned: list[Binned], bins: np.ndarray, stored: pd.DataFrame) -> "Query":
        """`stored` has the file's own cells for the rows of `bins`."""
        used = sorted({position for rule in rules for position in rule.conditions})
        columns = {each: sql_column(binned[each], stored[binned[each].name], bins[each]) for each in used}
        return cls(rules, [column.name for column in binned], columns)

    @property
    def used(self) -> list[str]:
        return [self.names[position] for position in self.columns]

    @property
    def needing_text(self) -> list[str]:
        """The columns in which some values differ only as text."""
        return [
            self.names[at] for at, each in self.columns.items() if isinstance(each, Spellings) and each.must_be_text
        ]

    def text(self, dialect: str | None, cluster_names: list[str], table: list[str], nested: Collection[str]) -> str:
        """It selects the `table`'s columns, of which any earlier cluster or name gives way to the new one."""
        case = self._case(lambda at: _reference(self.names[at], nested), dialect not in _WITHOUT_DATE_TYPES)
        whole = list(dict.fromkeys(root_of(name, nested) for name in table))
        kept = [exp.column(name, quoted=True) for name in whole if name.lower() not in (CLUSTER, NAME)]
        selected = kept if len(kept) < len(whole) else [_every_column(TABLE)]
        labelled = exp.select(*selected, exp.alias_(case, CLUSTER, quoted=True)).from_(TABLE)
        name = exp.Case(this=exp.column(CLUSTER, quoted=True))
        for cluster in sorted({rule.label + OUTLIER for rule in self.rules}):
            name = name.when(exp.Literal.number(cluster), exp.Literal.string([*cluster_names, ""][cluster]))
        query = exp.select(_every_column("labelled"), exp.alias_(name, NAME, quoted=True))
        query = query.from_(labelled.subquery("labelled"))
        if dialect in _WITH_NATIONAL_TEXT:
            query = query.transform(_national)
        return query.sql(dialect or _PORTABLE, pretty=True)

    def run(self, stored: pd.DataFrame) -> np.ndarray:
        """Each row's cluster, from SQLite. It has no structs, so the columns go by their positions there."""
        cells = {f"c{at}": _for_sqlite(stored[self.names[at]]) for at in self.columns}
        case = self._case(lambda at: exp.column(f"c{at}"), False)
        with closing(sqlite3.connect(":memory:")) as database:
            table = pd.DataFrame(cells, range(len(stored)))
            table.to_sql(TABLE, database, dtype=dict.fromkeys(cells, "BLOB"))  # a type that converts nothing
            return np.ravel(database.execute(f"SELECT {case.sql(_PORTABLE)} FROM {TABLE} ORDER BY rowid").fetchall())

    def misread(self, stored: pd.DataFrame, bins: np.ndarray) -> list[str]:
        """The columns on whose stored cells some condition does not give what it gives on their `bins`."""

        def is_misread(at: int, allowed: np.ndarray) -> bool:
            test = Query([Rule({at: allowed}, 1), Rule({}, 0)], self.names, {at: self.columns[at]})
            return bool((test.run(stored) - OUTLIER != allowed[bins[at]]).any())

        found = {at for rule in self.rules for at, allowed in rule.conditions.items() if is_misread(at, allowed)}
        return [self.names[at] for at in sorted(found)]

    def _case(self, column: Callable[[int], Any], types_dates: bool) -> Any:
        *others, last = self.rules
        case = exp.case()
        for rule in others:
            conditions = sorted(rule.conditions.items())
            tests = [self.columns[at].condition(column(at), allowed, types_dates) for at, allowed in conditions]
            case = case.when(exp.and_(*tests), exp.Literal.number(rule.label + OUTLIER), copy=False)
        otherwise = exp.Literal.number(last.label + OUTLIER)
        return case.else_(otherwise, copy=False) if others else otherwise


def root_of(name: str, nested: Collection[str]) -> str:
    """The file's column that holds this one: a struct, a list, or itself."""
    return min((root for root in nested if name.startswith(f"{root}.")), key=len, default=name)


def _reference(name: str, nested: Collection[str]) -> Any:
    root = root_of(name, nested)
    reference: Any = exp.column(root, table=None if root == name else TABLE, quoted=True)
    for step in name.removeprefix(root).split(".")[1:]:
        if step.isdecimal():
            reference = exp.Bracket(this=reference, expressions=[exp.Literal.number(step)], offset=1)
        else:
            reference = exp.Dot(this=exp.paren(reference), expression=exp.to_identifier(step, quoted=True))
    return reference


def _every_column(table: str) -> Any:
    return exp.Column(this=exp.Star(), table=exp.to_identifier(table))


def _national(node: Any) -> Any:
    if isinstance(node, exp.DataType) and node.is_type("VARCHAR"):
        return exp.DataType.build("NVARCHAR(4000)")
    is_wide = isinstance(node, exp.Literal) and node.is_string and not node.this.isascii()
    return exp.National(this=node.this) if is_wide else node


def _for_sqlite(stored: pd.Series) -> pd.Series:
    """Numbers and text stay as they are. SQLite holds anything else as text, and a moment in UTC."""

    def cell(value: Any) -> Any:
        if isinstance(value, datetime) and value.tzinfo:
            value = value.astimezone(UTC)
        is_kept = isinstance(value, float) or (isinstance(value, int) and abs(value) <= _LARGEST_INTEGER)
        return value if is_kept else str(value)

    codes, distinct = pd.factorize(stored)
    return pd.Series(np.array([*map(cell, distinct.tolist()), None], object)[codes], dtype=object)
