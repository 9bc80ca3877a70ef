"""Tables that have a row for each gene and a column for each sample, as most published counts do."""

import re
from collections.abc import Collection
from pathlib import Path

import numpy as np
import pandas as pd

from unconfound.data.gene_names import are_genes, made_unique
from unconfound.errors import InputError, counted, listing
from unconfound.findings import notice
from unconfound.io.table import Table

_SAMPLE_COLUMN = "sample"
_FEWEST_GENES = 100  # fewer rows with the names of genes are more likely a study of those genes
_MOST_NAMING_COLUMNS = 10  # the first ones of a table, where the names of its rows are looked for
# What featureCounts, RSEM and annotations put beside the samples, and what HTSeq and STAR put among the genes.
_ABOUT_THE_GENE = re.compile(
    r"chr(om(osome)?)?|start|end|strand|(effective_?|gene_?)?length|entrez.*|gene_?id|Unnamed: 0", re.IGNORECASE
)
_TOTALS = r"__[a-z_]+|N_(unmapped|multimapping|noFeature|ambiguous)"


def with_samples_as_rows(
    table: Table, path: Path, metadata: Table | None, id_column: str | None, named: Collection[str], *, is_part: bool
) -> Table:
    """The table, transposed if the metadata lists its header, or if its rows are genes and no flag names a column.

    `named` are the columns that flags give a role. `id_column` is what --id says.
    """
    frame = table.frame
    if table.views or table.numbered or frame.empty:
        return table
    naming = [name for name in frame.columns[:_MOST_NAMING_COLUMNS] if _is_naming(table, name)]
    if table.row_names is not None and table.row_names not in naming:
        naming.insert(0, table.row_names)
    genes = next((name for name in naming if len(frame) >= _FEWEST_GENES and are_genes(frame[name])), None)
    if metadata is not None and naming and _lists_the_header(metadata.frame, frame, naming):
        return _transposed(table, path, genes or naming[0], id_column)
    if metadata is not None or genes is None or any(name in frame for name in named) or are_genes(frame.columns):
        return table
    samples = _sample_columns(table)
    if 2 * len(samples) <= frame.shape[1] or (frame[samples].min() < 0).any():
        return table  # such as statistics of genes
    if is_part:
        raise InputError(
            f"The rows of {path} are genes, and it is too large to be transposed in parts. Give --metadata with the "
            f"samples' names, which reads it whole, or save it as .h5ad. --id {genes!r} clusters the genes."
        )
    return _transposed(table, path, genes, id_column)


def _is_naming(table: Table, name: str) -> bool:
    is_text = table.frame[name].dtype.kind not in "iufbM"
    return is_text or name == table.row_names or _ABOUT_THE_GENE.fullmatch(name) is not None


def _lists_the_header(metadata: pd.DataFrame, frame: pd.DataFrame, naming: list[str]) -> bool:
    """Whether a column of the metadata holds most of the table's headings, and none holds the names of its rows."""
    columns = [set(column.astype(str)) for _, column in metadata.items()]

    def is_listed(names: pd.Index | pd.Series) -> bool:
        distinct = set(names.astype(str))
        return any(2 * len(distinct & column) > min(len(distinct), len(metadata)) for column in columns)

    headings = frame.columns.difference(naming)
    names_of_rows = [frame[name] for name in naming if 2 * frame[name].nunique() > len(frame)]
    return is_listed(headings) and not any(map(is_listed, names_of_rows))


def _sample_columns(table: Table) -> list[str]:
    numeric = [name for name, dtype in table.frame.dtypes.items() if dtype.kind in "iuf"]
    filled = [name for name in numeric if table.frame[name].notna().any()]
    return [name for name in filled if name != table.row_names and not _ABOUT_THE_GENE.fullmatch(name)]


def _transposed(table: Table, path: Path, naming: str, id_column: str | None) -> Table:
    frame = table.frame
    samples = _sample_columns(table)
    for name in frame.columns.difference([*samples, naming], sort=False):
        is_text = pd.to_numeric(frame[name], errors="coerce").isna() & frame[name].notna()
        if 0 < is_text.mean() < 1 / 2 and not _ABOUT_THE_GENE.fullmatch(name):
            row = int(np.argmax(is_text))
            raise InputError(f"Row {row + 1:,} of {path} has {frame[name].iloc[row]!r} under {name!r}. Give a number.")
    names = frame[naming].astype(object).fillna("unnamed").astype(str)
    is_total = names.str.fullmatch(_TOTALS).to_numpy(bool)
    id_column = id_column or _SAMPLE_COLUMN
    values = frame[samples].to_numpy(np.float64, na_value=np.nan)[~is_total]
    features = pd.DataFrame(values.T, columns=made_unique([id_column, *names[~is_total]])[1:])
    aside = [*frame.columns.difference([*samples, naming], sort=False), *names[is_total]]
    notice(
        f"{path} is transposed: its {counted(len(samples), 'column')} are the samples, and {naming!r} names the "
        f"features.{f' Set aside {listing(aside)}.' if aside else ''}"
    )
    turned = pd.concat([pd.DataFrame({id_column: samples}), features], axis=1)
    turned.attrs = frame.attrs
    return Table(turned, row_names=id_column, annotations=[id_column])
