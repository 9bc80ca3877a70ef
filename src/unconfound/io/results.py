"""The tables that a run writes."""

from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from unconfound.errors import InputError, counted, notice

LABELS, EMBEDDING, MODEL = "labels.csv", "embedding.parquet", "model.safetensors"

CORRECTED, PRETRAINED, ANNOTATED = "corrected.parquet", "pretrained.parquet", "annotated"
COMPARISON, COMPARISON_PAGE = "compare.csv", "compare.html"
AUDIT, REPORT = "audit.json", "report.html"
NAMES = (LABELS, EMBEDDING, MODEL, AUDIT, REPORT, CORRECTED, PRETRAINED, f"{ANNOTATED}.h5ad", f"{ANNOTATED}.h5mu")

_FORMULA = r"[=@\t\r]|[+\-](?!\d*\.?\d+$)"


def require_table_name(path: Path) -> None:
    if path.suffix.lower() not in (".csv", ".tsv", ".txt", ".parquet", ".pq"):
        raise InputError(f"A result must name a .csv, .tsv or .parquet file, not {path}.")


def write_table(path: Path, ids: pd.Series, table: pd.DataFrame) -> None:
    """As Parquet or as text, by the name's ending, with the ids first."""
    table = table.reset_index(drop=True).rename(columns=str)
    table.attrs = {}
    table.insert(0, "id" if ids.name in table else ids.name, ids.reset_index(drop=True), allow_duplicates=True)
    if path.suffix.lower() in (".parquet", ".pq"):
        mixed = [name for name in table if pd.api.types.infer_dtype(table[name]).startswith("mixed")]
        table.astype(dict.fromkeys(mixed, "string")).to_parquet(path, index=False)
    else:
        separator = "\t" if path.suffix.lower() == ".tsv" else ","
        _defused(table, path).to_csv(path, sep=separator, index=False, lineterminator="\n")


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
