"""The files that a run writes: their names, and how tables and pages are written."""

import json
import re
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, Self, TypeAlias

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from unconfound.data.vectors import numbered_names
from unconfound.errors import InputError, counted
from unconfound.findings import notice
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
PARTS = "labelled_parts"  # a folder, in place of the labels, the levels and the embedding
PART_FILES = "part-???????-?????.parquet"  # a folder of nothing else counts as one file of a result
FILE_LIST = "unconfound_files.json"  # the files that the result owns, and so all that the next may replace
ON_REQUEST = {"--annotated": (f"{ANNOTATED}.h5ad", f"{ANNOTATED}.h5mu"), "--correct-to": (CORRECTED,)}
AUDIT_FILES = (AUDIT, REPORT, SHAREABLE, TRAITS)
# All that one clustering may write.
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
    PARTS,
    CORRECTED,
    PRETRAINED,
    *ON_REQUEST["--annotated"],
)

_FEWEST_FOR_ARROW = 10_000  # rows

# How a formula starts in a spreadsheet. A signed number is none.
_FORMULA = r"[=@\t\r]|[+\-](?!\d*\.?\d+$)"


def require_table_name(path: Path) -> None:
    if path.suffix.lower() not in (".csv", ".tsv", ".txt", ".parquet", ".pq"):
        raise InputError(f"A result must name a .csv, .tsv or .parquet file, not {path}.")


@dataclass(frozen=True)
class Lines:
    """Some rows of a text file."""

    header: bytes
    body: bytes
    n_escaped: int  # cells


Run: TypeAlias = Lines | pa.Table


def run_of(name: str, ids: pd.Series, table: pd.DataFrame) -> Run:
    """Rows with their ids first, ready for a file of this name: Parquet or text. Any thread or worker may make them."""
    table = table.reset_index(drop=True).rename(columns=str)
    table.attrs = {}  # Parquet would store them
    if ids.name == "name":  # the user's own heading keeps its place
        table = table.rename(columns={"name": "cluster_name"})
    id_name = "id" if ids.name in table else ids.name
    table.insert(0, id_name, ids.reset_index(drop=True), allow_duplicates=True)
    ending = Path(name).suffix.lower()
    if ending not in parquet.ENDINGS:
        return _lines(table, "\t" if ending == ".tsv" else ",")
    mixed = [name for name in table if pd.api.types.infer_dtype(table[name]).startswith("mixed")]
    table = table.astype(dict.fromkeys(mixed, "string")) if mixed else table
    return pa.Table.from_pandas(table, preserve_index=False, nthreads=1)


def parquet_writer(file: Any, schema: pa.Schema) -> Any:
    from pyarrow.parquet import ParquetWriter  # slow to import

    # Floats seldom repeat, so a dictionary of them, their extremes or their compression would only cost time.
    repeating = [field.name for field in schema if not pa.types.is_floating(field.type)]
    compression = {name: "snappy" if name in repeating else "none" for name in schema.names}
    return ParquetWriter(file, schema, use_dictionary=repeating, write_statistics=repeating, compression=compression)


class TableWriter:
    """A file that is written a run of rows at a time."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self._has_header = False
        self._n_escaped = 0
        self._parquet_writer: Any = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if self._parquet_writer is not None:
            self._parquet_writer.close()
        if self._n_escaped:
            cells = counted(self._n_escaped, "cell")
            notice(f"{cells} of {self.path.name} got a leading apostrophe, so no spreadsheet runs them.")

    def add(self, ids: pd.Series, table: pd.DataFrame) -> None:
        self.append(run_of(self.path.name, ids, table))

    def append(self, run: Run) -> None:
        if isinstance(run, Lines):
            with self.path.open("ab" if self._has_header else "wb") as file:
                file.writelines([b"" if self._has_header else run.header, run.body])
            self._has_header = True
            self._n_escaped += run.n_escaped
            return
        if self._parquet_writer is None:
            self._parquet_writer = parquet_writer(self.path, run.schema)
        try:
            rows = run.cast(self._parquet_writer.schema)
        except (ValueError, pa.ArrowException) as error:
            raise InputError(f"The ids differ in kind between parts ({error}). Make them alike.") from error
        self._parquet_writer.write_table(rows)


def write_table(path: Path, ids: pd.Series, table: pd.DataFrame) -> None:
    with TableWriter(path) as writer:
        writer.add(ids, table)


def write_plain_table(path: Path, table: pd.DataFrame) -> None:
    """One whose rows have no ids."""
    write_table(path, table.iloc[:, 0], table.iloc[:, 1:])


def write_json(path: Path, content: dict[str, Any]) -> None:
    path.write_text(json.dumps(content, indent=1) + "\n")


def write_page(path: Path, page: str) -> None:
    """A file's name need not be valid Unicode, and a page may quote one."""
    path.write_bytes(page.encode(errors="backslashreplace"))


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
    return pd.DataFrame(flat, columns=numbered_names(flat.shape[1]))


def _lines(table: pd.DataFrame, separator: str) -> Lines:
    """An apostrophe goes before each text that a spreadsheet would run as a formula."""
    header, n_escaped = _escaped(pd.Series(table.columns, dtype="string"))
    texts = {}
    for name in table:
        if table[name].dtype.kind == "O":
            texts[name], count = _escaped(table[name].astype("string"))
            n_escaped += count
    table = table.assign(**texts).set_axis(header, axis=1)
    as_text = partial(pd.DataFrame.to_csv, sep=separator, index=False, lineterminator="\n")
    is_plain = table.iloc[:, 0].dtype.kind in "iuO" and all(dtype.kind in "biufO" for dtype in table.dtypes)
    if is_plain and len(table) >= _FEWEST_FOR_ARROW:
        body = _by_arrow(table, separator)
    else:
        body = as_text(table, header=False).encode()
    return Lines(as_text(table[:0]).encode(), body, n_escaped)


def _by_arrow(table: pd.DataFrame, separator: str) -> bytes:
    """Ten times faster than pandas. It quotes either all texts or none."""
    columns = [pa.array(column, from_pandas=True) for _, column in table.items()]
    columns = [pc.if_else(each, "True", "False") if pa.types.is_boolean(each.type) else each for each in columns]
    texts = [each for each in columns if pa.types.is_string(each.type) or pa.types.is_large_string(each.type)]
    marks = f'["\r\n{separator}]'
    needs_quotes = any(pc.any(pc.match_substring_regex(each.unique(), marks)).as_py() for each in texts)
    style = "needed" if needs_quotes else "none"
    options = pyarrow.csv.WriteOptions(include_header=False, delimiter=separator, quoting_style=style)
    sink = pa.BufferOutputStream()
    pyarrow.csv.write_csv(pa.table(columns, names=[str(number) for number in range(len(columns))]), sink, options)
    return sink.getvalue().to_pybytes()


def _escaped(text: pd.Series) -> tuple[pd.Series, int]:
    """The cells, and how many of them were changed."""
    distinct = text.dropna().drop_duplicates()  # a column of names has few
    formulas = distinct[distinct.str.match(_FORMULA)]
    if formulas.empty:
        return text, 0
    is_formula = text.isin(formulas)
    return text.mask(is_formula, "'" + text), int(is_formula.sum())
