"""The tables that a run writes."""

import re
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd
import pyarrow as pa

from unconfound.errors import InputError, counted, notice
from unconfound.io import parquet

LABELS = "labels.csv"
LEVELS = "levels.csv"
EMBEDDING = "embedding.parquet"
MODEL = "model.safetensors"
CORRECTED = "corrected.parquet"
PRETRAINED = "pretrained.parquet"
ANNOTATED = "annotated"  # with the ending of the input
COMPARISON = "compare.csv"
COMPARISON_PAGE = "compare.html"
AUDIT = "audit.json"
REPORT = "report.html"
SHAREABLE = "report_shareable.html"
CLUSTER_NAMES = "cluster_names.csv"
TRAITS = "cluster_traits.csv"
MAP = "map_coordinates.csv"
# All that one clustering may write, and so all that the next must clear away.
NAMES = (
    LABELS,
    LEVELS,
    EMBEDDING,
    MODEL,
    AUDIT,
    REPORT,
    SHAREABLE,
    CLUSTER_NAMES,
    TRAITS,
    MAP,
    CORRECTED,
    PRETRAINED,
    f"{ANNOTATED}.h5ad",
    f"{ANNOTATED}.h5mu",
)

# How a formula starts in a spreadsheet. A signed number is none.
_FORMULA = r"[=@\t\r]|[+\-](?!\d*\.?\d+$)"


def require_table_name(path: Path) -> None:
    if path.suffix.lower() not in (".csv", ".tsv", ".txt", ".parquet", ".pq"):
        raise InputError(f"A result must name a .csv, .tsv or .parquet file, not {path}.")


class TableWriter:
    """Parquet or text, by the name's ending, with the ids first, a run of rows at a time."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._has_header = False
        self._parquet_writer: Any = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if self._parquet_writer is not None:
            self._parquet_writer.close()

    def add(self, ids: pd.Series, table: pd.DataFrame) -> None:
        table = table.reset_index(drop=True).rename(columns=str)
        table.attrs = {}  # Parquet would store them
        if ids.name == "name":  # the user's own heading keeps its place
            table = table.rename(columns={"name": "cluster_name"})
        id_name = "id" if ids.name in table else ids.name
        table.insert(0, id_name, ids.reset_index(drop=True), allow_duplicates=True)
        if self.path.suffix.lower() in parquet.ENDINGS:
            self._add_parquet(table)
        else:
            self._add_text(table)

    def _add_parquet(self, table: pd.DataFrame) -> None:
        from pyarrow.parquet import ParquetWriter  # slow to import

        mixed = [name for name in table if pd.api.types.infer_dtype(table[name]).startswith("mixed")]
        table = table.astype(dict.fromkeys(mixed, "string"))
        rows = pa.Table.from_pandas(table, preserve_index=False)
        if self._parquet_writer is None:
            # Floats seldom repeat, so a dictionary of them only costs time.
            repeating = [field.name for field in rows.schema if not pa.types.is_floating(field.type)]
            self._parquet_writer = ParquetWriter(self.path, rows.schema, use_dictionary=repeating)
        try:
            rows = rows.cast(self._parquet_writer.schema)
        except (ValueError, pa.ArrowException) as error:
            raise InputError(f"The ids differ in kind between parts ({error}). Make them alike.") from error
        self._parquet_writer.write_table(rows)

    def _add_text(self, table: pd.DataFrame) -> None:
        _escape_formulas(table, self.path).to_csv(
            self.path,
            sep="\t" if self.path.suffix.lower() == ".tsv" else ",",
            index=False,
            lineterminator="\n",
            mode="a" if self._has_header else "w",
            header=not self._has_header,
        )
        self._has_header = True


def write_table(path: Path, ids: pd.Series, table: pd.DataFrame) -> None:
    with TableWriter(path) as writer:
        writer.add(ids, table)


def write_plain_table(path: Path, table: pd.DataFrame) -> None:
    """One whose rows have no ids."""
    write_table(path, table.iloc[:, 0], table.iloc[:, 1:])


def as_typed(cell: str) -> str:
    """Without the apostrophe that kept it from being a formula."""
    return re.sub(r"^'(?=[=@+\-\t\r])", "", cell)


def embedding_table(embedding: np.ndarray) -> pd.DataFrame:
    names = [f"z{number + 1}" for number in range(embedding.shape[1])]
    return pd.DataFrame(embedding.astype(np.float32), columns=names)


def features_table(features: Any) -> pd.DataFrame:
    """Decoded rows in one table: an array's columns are numbered, and those of several views carry their names."""
    if isinstance(features, dict):
        tables = {name: features_table(view) for name, view in features.items()}
        joined = pd.concat(tables.values(), axis=1)
        if joined.columns.is_unique:
            return joined
        return pd.concat([table.add_prefix(f"{name}.") for name, table in tables.items()], axis=1)
    if isinstance(features, pd.DataFrame):
        return features
    flat = features.reshape(len(features), -1)
    return pd.DataFrame(flat, columns=[str(number + 1) for number in range(flat.shape[1])])


def _escape_formulas(table: pd.DataFrame, path: Path) -> pd.DataFrame:
    """Put an apostrophe before each text that a spreadsheet would run as a formula."""
    header, n_escaped = _escaped(pd.Series(table.columns, dtype="string"))
    texts = {}
    for name in table:
        if table[name].dtype.kind == "O":
            texts[name], count = _escaped(table[name].astype("string"))
            n_escaped += count
    if n_escaped:
        notice(f"{counted(n_escaped, 'cell')} of {path.name} got a leading apostrophe, so no spreadsheet runs them.")
    return table.assign(**texts).set_axis(header, axis=1)


def _escaped(text: pd.Series) -> tuple[pd.Series, int]:
    """The cells, and how many of them were changed."""
    is_formula = text.str.match(_FORMULA).fillna(False).astype(bool)
    return text.mask(is_formula, "'" + text), int(is_formula.sum())
