"""The tables that a run writes."""

from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet

from unconfound.errors import InputError, counted, notice
from unconfound.io import parquet

LABELS, EMBEDDING, MODEL = "labels.csv", "embedding.parquet", "model.safetensors"

CORRECTED, PRETRAINED, ANNOTATED = "corrected.parquet", "pretrained.parquet", "annotated"
COMPARISON, COMPARISON_PAGE = "compare.csv", "compare.html"
AUDIT, REPORT = "audit.json", "report.html"
NAMES = (LABELS, EMBEDDING, MODEL, AUDIT, REPORT, CORRECTED, PRETRAINED, f"{ANNOTATED}.h5ad", f"{ANNOTATED}.h5mu")

_FORMULA = r"[=@\t\r]|[+\-](?!\d*\.?\d+$)"


def require_table_name(path: Path) -> None:
    if path.suffix.lower() not in (".csv", ".tsv", ".txt", ".parquet", ".pq"):
        raise InputError(f"A result must name a .csv, .tsv or .parquet file, not {path}.")


class TableWriter:
    """Parquet or text, by the name's ending, with the ids first, a run of rows at a time."""

    def __init__(self, path: Path) -> None:
        self.path, self.is_started = path, False
        self.parquet: Any = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if self.parquet is not None:
            self.parquet.close()

    def add(self, ids: pd.Series, table: pd.DataFrame) -> None:
        table = table.reset_index(drop=True).rename(columns=str)
        table.attrs = {}
        table.insert(0, "id" if ids.name in table else ids.name, ids.reset_index(drop=True), allow_duplicates=True)
        if self.path.suffix.lower() in parquet.ENDINGS:
            mixed = [name for name in table if pd.api.types.infer_dtype(table[name]).startswith("mixed")]
            rows = pa.Table.from_pandas(table.astype(dict.fromkeys(mixed, "string")), preserve_index=False)
            repeating = [field.name for field in rows.schema if not pa.types.is_floating(field.type)]
            self.parquet = self.parquet or pyarrow.parquet.ParquetWriter(
                self.path, rows.schema, use_dictionary=repeating
            )
            try:
                rows = rows.cast(self.parquet.schema)
            except (ValueError, pa.ArrowException) as error:
                raise InputError(f"The ids differ in kind between parts ({error}). Make them alike.") from error
            self.parquet.write_table(rows)
        else:
            separator, mode = "\t" if self.path.suffix.lower() == ".tsv" else ",", "a" if self.is_started else "w"
            _defused(table, self.path).to_csv(
                self.path, sep=separator, index=False, lineterminator="\n", mode=mode, header=not self.is_started
            )
        self.is_started = True


def write_table(path: Path, ids: pd.Series, table: pd.DataFrame) -> None:
    with TableWriter(path) as writer:
        writer.add(ids, table)


def embedding_table(embedding: np.ndarray) -> pd.DataFrame:
    return pd.DataFrame(
        embedding.astype(np.float32), columns=[f"z{number + 1}" for number in range(embedding.shape[1])]
    )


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


def _defused(table: pd.DataFrame, path: Path) -> pd.DataFrame:
    """Put an apostrophe before each text that a spreadsheet would run as a formula."""

    def defuse(text: pd.Series) -> pd.Series:
        risky = text.str.match(_FORMULA).fillna(False).astype(bool)
        changes.append(risky.sum())
        return text.mask(risky, "'" + text)

    changes: list[int] = []
    texts = {name: defuse(table[name].astype("string")) for name in table if table[name].dtype.kind == "O"}
    table = table.assign(**texts).set_axis(defuse(pd.Series(table.columns, dtype="string")), axis=1)
    if sum(changes):
        notice(f"{counted(sum(changes), 'cell')} of {path.name} got a leading apostrophe, so no spreadsheet runs them.")
    return table
