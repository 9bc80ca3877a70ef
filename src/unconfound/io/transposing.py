"""A table with a column for each sample, turned so that each has a row."""

import re
from pathlib import Path

import numpy as np
import pandas as pd

from unconfound.data.dataset import distinct_names
from unconfound.data.groups import group_name
from unconfound.data.numbers import parse_numbers
from unconfound.data.vectors import numbered_names
from unconfound.errors import counted, listing
from unconfound.findings import notice
from unconfound.io.orientation import Clues, naming_column, sample_columns
from unconfound.io.table import Table

_SAMPLE_COLUMN = "sample"
_LINEAGE = re.compile(r"taxonomy|taxon|(consensus ?)?lineage", re.IGNORECASE)
_EMPTY_RANKS = r"([;|] ?([a-z]?__|NA))+;?$"
_UNASSIGNED_READS = r"__[a-z_]+|N_(unmapped|multimapping|noFeature|ambiguous)"  # rows of HTSeq's and STAR's


def with_samples_as_rows(clues: Clues, table: Table, path: Path) -> Table:
    """The table, transposed if its samples are columns. The columns beside them are then set aside."""
    samples = sample_columns(table, path, clues)
    if not samples:
        return table
    frame = table.frame
    naming = naming_column(table, samples, clues.features)
    names = pd.Series(numbered_names(len(frame))) if naming is None else _feature_names(frame, naming)
    is_feature = ~names.str.fullmatch(_UNASSIGNED_READS).to_numpy(bool)
    id_column = clues.id_column or _SAMPLE_COLUMN
    features = distinct_names([id_column, *names[is_feature]])[1:]
    turned = _turned(frame.loc[is_feature, samples]).set_axis(features, axis=1)
    aside = [*frame.columns.difference([*samples, naming], sort=False), *names[~is_feature]]
    notice(
        f"The table is transposed, since its samples are {counted(len(samples), 'column')}: {listing(samples, 3)}."
        + (f" Set aside {listing(aside)}." if aside else "")
    )
    turned = pd.concat([pd.DataFrame({id_column: samples}), turned], axis=1)
    turned.attrs = frame.attrs
    return Table(turned, row_names=id_column, annotations=[id_column])


def _feature_names(frame: pd.DataFrame, naming: str) -> pd.Series:
    """A taxon goes by its lineage where the file has one, and by its id too, since many share a lineage."""
    ids = _as_names(frame[naming])
    lineage = next((name for name in frame if name != naming and _LINEAGE.fullmatch(name)), None)
    if lineage is not None:
        return _as_names(frame[lineage]).str.replace(_EMPTY_RANKS, "", regex=True) + " (" + ids + ")"
    return ids.str.replace(r"^(\d+)$", r"OTU_\1", regex=True) if "otu" in naming.lower() else ids


def _as_names(column: pd.Series) -> pd.Series:
    return pd.Series(["unnamed" if pd.isna(cell) else group_name(cell) for cell in column])


def _turned(samples: pd.DataFrame) -> pd.DataFrame:
    """A cell that is no number stays text, so that --missing can name it."""
    if all(dtype.kind in "iuf" for dtype in samples.dtypes):
        return pd.DataFrame(samples.to_numpy(np.float64, na_value=np.nan).T)
    numbers = samples.apply(parse_numbers)
    cells = numbers.astype(object).mask(numbers.isna() & samples.notna(), samples)
    return pd.DataFrame(cells.to_numpy().T).infer_objects()
