"""Whether a table's samples are its rows or, as in most published counts, its columns."""

import re
from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from unconfound.data.gene_names import are_genes, are_mostly
from unconfound.data.groups import group_name
from unconfound.data.numbers import parse_numbers
from unconfound.errors import DataWarning, InputError, listing
from unconfound.findings import warn
from unconfound.io.table import Axis, Table

_MOST_NAMING_COLUMNS = 10  # the first ones of a table, where the metadata's ids are looked for
_CELLS_JUDGED = 1_000  # of a column; they tell as much as all
_FEWEST_FEATURES = 100  # that an assay measures; in a shorter table, the sizes of the numbers prove nothing
_ASSAY_SPREAD = 1.0  # of the features' log abundances, which span orders of magnitude

_ID_HEADING = re.compile(r"(.*[\W_])?(ids?|taxid)([\W_].*)?|entrez.*|gene(id)?|#?otu(id)?|unnamed: 0.*", re.IGNORECASE)
# What counting and search programs put beside the samples.
_ANNOTATION = re.compile(
    r"chr(om(osome)?)?|start|end|strand|(.*[\W_])?(length|score|coverage|peptides?|mass|weight)([\W_].*)?"
    rf"|gc([\W_].*)?|(row )?(m/?z|rt|retention time)|totals?|{_ID_HEADING.pattern}",
    re.IGNORECASE,
)
# The headings that QIIME, MetaPhlAn, featureCounts, GEO, MaxQuant and DIA-NN give to the names of features.
_FEATURE_HEADING = re.compile(r"#?(otu|asv|gene|protein).?(ids?|group)|#?clade_name|id_ref", re.IGNORECASE)
# Lineages, sequence variants, UniProt, the probes of arrays, and metabolites.
_FEATURE_ID = re.compile(
    r"[kd]__|(Bacteria|Archaea)[;|]|[ACGT]{50}|(sp|tr)\|\w+\|"
    r"|\d+(_\w)?_at$|ILMN_\d|cg\d{8}|HMDB\d"
)
# Cell barcodes, and the accessions of archives.
_SAMPLE_ID = re.compile(r"(.*[\W_])?[ACGT]{12,20}(\W|_|$)|(GSM|[SED]R[RSX]|SAMN)\d{5}|(TCGA|GTEX)\W")
_MAYBE_FEATURES = re.compile(r"\W*(gene|protein|peptide|probe|otu|asv|tax(on|a)|metabolite|feature)s?(\W|_|$)", re.I)
_MAYBE_SAMPLE = re.compile(r"(sample|cell)[\W_]?\d", re.IGNORECASE)
_STATISTIC = re.compile(r"p[\W_]?(val|adj)|fdr|log.?f(c|old)|(est|expected)_count|(tpm|fpkm|numreads)$", re.IGNORECASE)


@dataclass(frozen=True)
class Clues:
    """What a command knows of a table, besides the table."""

    samples_in: Axis | None
    listed_ids: list[set[str]]  # each column of the metadata that may hold ids
    id_column: str | None
    named: Collection[str]  # columns that flags give a role
    features: Collection[str]  # those of a fitted model


def sample_columns(table: Table, path: Path, clues: Clues) -> list[str]:
    """The columns that are samples; none if the rows are. In doubt, the user is asked."""
    if clues.samples_in == "columns" and table.views:
        raise InputError(f"--samples-in columns is for tables. Save {path} with a row for each sample.")
    is_told = clues.samples_in == "columns"
    if clues.samples_in == "rows" or table.views or table.frame.empty or (table.numbered and not is_told):
        return []
    measured = [name for name in _columns_of_numbers(table) if not _ANNOTATION.fullmatch(name)]
    if listed := _listed_headings(table, measured, clues):
        if unlisted := pd.Index(measured).difference(listed, sort=False).tolist():
            warn(f"The metadata does not list {listing(unlisted)} of {path}, so they are no samples.", DataWarning)
        return listed
    if is_told and not measured:
        raise InputError(f"No column of {path} holds numbers, so none can be a sample. Leave out --samples-in.")
    return measured if is_told or (measured and _rows_are_features(table, path, measured, clues)) else []


def naming_column(table: Table, samples: Collection[str], features: Collection[str]) -> str | None:
    """The column beside the samples that names the rows: by a model's features, or by genes, or else the first."""
    kinds = table.frame.dtypes.drop(list(samples))
    others = [name for name, dtype in kinds.items() if dtype.kind == "O" or _ID_HEADING.fullmatch(name)]
    names = {name: _first_names(table, name) for name in others}
    distinct = [name for name in others if 2 * len(set(names[name])) > len(names[name])]
    known = [name for name in distinct if _are_mostly_among(names[name], features)]
    genes = [name for name in distinct if are_genes(names[name])]
    return next(iter([*known, *genes, *distinct]), None)


def possible_ids(frame: pd.DataFrame) -> list[set[str]]:
    """The values of each column in which few repeat."""
    distinct = (column.dropna().unique() for _, column in frame.items())
    return [set(map(group_name, values)) for values in distinct if 2 * len(values) > len(frame)]


def _columns_of_numbers(table: Table) -> list[str]:
    head = table.frame.head(_CELLS_JUDGED)
    filled = head.columns[table.frame.notna().any()].difference(list(table.annotations), sort=False)
    kinds = {name: dtype.kind for name, dtype in head.dtypes.items()}
    return [name for name in filled if kinds[name] in "iuf" or (kinds[name] == "O" and _is_mostly_numbers(head[name]))]


def _is_mostly_numbers(cells: pd.Series) -> bool:
    return bool(2 * parse_numbers(cells).count() > cells.count())


def _listed_headings(table: Table, measured: list[str], clues: Clues) -> list[str]:
    """The headings that are the metadata's ids, unless those ids suit the rows as well."""
    headings = set(table.frame)
    ids = max(clues.listed_ids, key=lambda names: len(names & headings), default=set())
    listed = [name for name in table.frame if name in ids]
    if len(listed) < 2 or not _are_mostly_among(measured or listed, ids):
        return []
    if clues.samples_in == "columns":
        return listed
    rows = possible_ids(table.frame.iloc[:, :_MOST_NAMING_COLUMNS])
    pairs_by_position = len(listed) < len(ids) == len(table.frame)
    names_the_rows = any(
        _overlap(names, other) >= _overlap(set(listed), ids) for names in rows for other in clues.listed_ids
    )
    return [] if pairs_by_position or names_the_rows else listed


def _rows_are_features(table: Table, path: Path, measured: list[str], clues: Clues) -> bool:
    """Judge by the names of the rows and columns."""
    frame = table.frame
    if any(name in frame for name in clues.named) or _are_mostly_among(measured, clues.features):
        return False
    naming = naming_column(table, measured, clues.features)
    if naming is None or are_genes(measured) or are_mostly(_FEATURE_ID, measured):
        return False
    names = _first_names(table, naming)
    if _are_mostly_among(names, clues.features):
        return True
    if any(_are_mostly_among(names, ids) for ids in clues.listed_ids):
        return False
    has_features = _FEATURE_HEADING.fullmatch(naming) or are_genes(names) or are_mostly(_FEATURE_ID, names)
    is_plain = has_features or are_mostly(_SAMPLE_ID, measured)
    if is_plain and not any(map(_STATISTIC.match, measured)):
        return True
    is_hinted = is_plain or _MAYBE_FEATURES.match(naming) or are_mostly(_MAYBE_SAMPLE, measured)
    if is_hinted or _rows_differ_as_features_do(frame[measured]):
        raise InputError(
            f"Are the samples of {path} its rows ({listing(frame[naming], 2)}) or its columns "
            f"({listing(measured, 2)})? Pass --samples-in rows or --samples-in columns."
        )
    return False


def _rows_differ_as_features_do(frame: pd.DataFrame) -> bool:
    """Whether the rows' totals span orders of magnitude while the columns' totals are alike."""
    values = frame.select_dtypes("number").to_numpy(np.float64, na_value=0)
    if len(values) < _FEWEST_FEATURES or values.shape[1] < 3 or not 0 <= values.min() < values.max() < np.inf:
        return False
    of_rows, of_columns = (np.log(totals[totals > 0]).std() for totals in (values.sum(1), values.sum(0)))
    return bool(of_rows > max(_ASSAY_SPREAD, of_columns))


def _first_names(table: Table, name: str) -> list[str]:
    return [group_name(cell) for cell in table.frame[name].head(_CELLS_JUDGED)]


def _are_mostly_among(names: list[str], known: Collection[str]) -> bool:
    return 2 * len(set(names).intersection(known)) > min(len(names), len(known))


def _overlap(first: set[str], second: set[str]) -> float:
    return len(first & second) / len(first | second)
