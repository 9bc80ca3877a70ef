"""The tables that a run writes."""

from pathlib import Path

import numpy as np
import pandas as pd

from unconfound.errors import InputError, counted, notice

LABELS, EMBEDDING, MODEL = "labels.csv", "embedding.parquet", "model.safetensors"

_FORMULA = r"[=@\t\r]|[+\-](?!\d*\.?\d+$)"


def require_table_name(path: Path) -> None:
    if path.suffix.lower() not in (".csv", ".tsv", ".txt", ".parquet", ".pq"):
        raise InputError(f"--out must name a .csv, .tsv or .parquet file, not {path}.")


def write_labels(path: Path, ids: pd.Series, columns: dict[str, np.ndarray]) -> None:
    table = _with_ids(ids, pd.DataFrame(columns))
    if path.suffix.lower() in (".parquet", ".pq"):
        table.to_parquet(path, index=False)
    else:
        separator = "\t" if path.suffix.lower() == ".tsv" else ","
        _defused(table).to_csv(path, sep=separator, index=False, lineterminator="\n")


def write_embedding(path: Path, ids: pd.Series, embedding: np.ndarray) -> None:
    names = [f"z{number + 1}" for number in range(embedding.shape[1])]
    _with_ids(ids, pd.DataFrame(embedding.astype(np.float32), columns=names)).to_parquet(path, index=False)


def _with_ids(ids: pd.Series, table: pd.DataFrame) -> pd.DataFrame:
    table.insert(0, "id" if ids.name in table else ids.name, ids.reset_index(drop=True))
    return table


def _defused(table: pd.DataFrame) -> pd.DataFrame:
    """Put an apostrophe before each id that a spreadsheet would run as a formula."""
    name = table.columns[0]
    if table[name].dtype.kind not in "biuf":
        text = table[name].astype("string")
        risky = text.str.match(_FORMULA).fillna(False).astype(bool)
        if risky.any():
            notice(f"{counted(risky.sum(), 'id')} got a leading apostrophe, so that no spreadsheet runs them.")
        table = table.assign(**{name: text.mask(risky, "'" + text)})
    return table.rename(columns={name: f"'{name}"}) if pd.Series([name]).str.match(_FORMULA).any() else table
