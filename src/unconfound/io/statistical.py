"""Files of Stata, SPSS and SAS, with their value labels and the values that they declare missing."""

import re
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from unconfound.data.groups import group_name
from unconfound.data.numbers import parse_number, parse_numbers
from unconfound.errors import InputError, listing
from unconfound.findings import notice
from unconfound.io.table import ReadOptions, Roles, Table
from unconfound.system.extras import require

_FUNCTIONS = {
    ".dta": "read_dta",
    ".sav": "read_sav",
    ".zsav": "read_sav",
    ".por": "read_por",
    ".sas7bdat": "read_sas7bdat",
    ".xpt": "read_xport",
}
ENDINGS = tuple(_FUNCTIONS)

_LEAST_LABELLED = 0.95  # of the cells, so that a stray code does not turn a column of labels into numbers
_NO_ANSWER = re.compile(
    r"[\W\d]*(refus(ed|al)|(do(es)? ?n.?t) know|missing|no answer|not (applicable|asked|stated)|unknown|dk|n/?a)"
    r"\s*($|[^\w\s]|or |to )",  # as in "Refused to say", but not "Missing teeth"
    re.IGNORECASE,
)


def read(path: Path, reading: ReadOptions, roles: Roles) -> Table:
    frame, about = _frame_and_metadata(path, reading)
    if frame.empty:
        raise InputError(f"{path} holds no rows.")
    for name in frame.select_dtypes(object):
        if pd.api.types.infer_dtype(frame[name]) in ("date", "datetime"):  # nanoseconds would end in the year 2262
            frame[name] = np.array(frame[name].where(frame[name].notna(), None), "datetime64[us]")
    stored = frame.copy() if reading.keeps_stored else None
    labelled = []
    unanswered = []
    for name, labels in about.variable_value_labels.items():
        if name not in frame or name in roles.unused:
            continue
        is_scale = about.variable_measure.get(name) == "ordinal" and name not in roles.named
        is_labelled = frame[name].isin(list(labels)).sum() >= _LEAST_LABELLED * frame[name].count()
        if name not in roles.measured and (name in roles.verbatim or (is_labelled and not is_scale)):
            frame[name] = _as_labels(frame[name], labels)
            labelled.append(name)
        elif (is_gap := frame[name].isin(_codes_for_no_answer(frame[name], labels))).any():
            frame[name] = frame[name].mask(is_gap)
            unanswered.append(name)
    if unanswered:
        notice(f"In {listing(unanswered)}, numbers that are labelled 'Refused' or the like are read as missing.")
    if labelled:
        notice(f"Read {listing(labelled)} by their value labels (--continuous keeps a column's numbers).")
    for name in roles.verbatim:
        if name in frame and frame[name].dtype.kind == "f":  # these formats hold the id 7 as 7.0
            frame[name] = frame[name].map(group_name, na_action="ignore")
    return Table(frame, stored=stored)


def _frame_and_metadata(path: Path, reading: ReadOptions) -> tuple[pd.DataFrame, Any]:
    """Declared missing values come as NaN."""
    pyreadstat = require("pyreadstat", "stats", "Reading Stata, SPSS and SAS files")
    ending = path.suffix.lower()
    if ending not in _FUNCTIONS:
        raise InputError(f"{path} is compressed. Unpack it first.")
    options: dict[str, Any] = {}
    if not reading.encoding.startswith("utf-8") and ending != ".por":
        options["encoding"] = reading.encoding
    catalogue = _catalogue_of(path) if ending == ".sas7bdat" else None
    if catalogue:
        notice(f"The value labels are those of {catalogue}.")
    try:
        frame, about = getattr(pyreadstat, _FUNCTIONS[ending])(str(path), **options)
        if catalogue:
            formats = pyreadstat.read_sas7bcat(str(catalogue))[1].value_labels
            own = about.variable_to_label.items()
            about.variable_value_labels = {name: formats[key] for name, key in own if key in formats}
    except (pyreadstat.ReadstatError, pyreadstat.PyreadstatError, UnicodeError, OverflowError) as error:
        raise InputError(
            f"{path} cannot be read as a {ending} file ({error}). Save it again, or name its text's --encoding."
        ) from error
    return frame, about


def _catalogue_of(path: Path) -> Path | None:
    """SAS keeps value labels in a file of their own."""
    usual = (path.with_suffix(".sas7bcat"), path.with_name("formats.sas7bcat"))
    return next((file for file in usual if file.is_file()), None)


def _as_labels(column: pd.Series, labels: dict[Any, str]) -> pd.Series:
    """Codes that share a label stay apart."""
    names = pd.Series(labels, dtype=object)
    for code in names.index[names.duplicated(keep=False)]:
        names[code] = f"{names[code]} ({group_name(code)})"
    by_code = names.to_dict()
    return column.map(lambda code: by_code.get(code) or group_name(code), na_action="ignore").astype("category")


def _codes_for_no_answer(column: pd.Series, labels: dict[Any, str]) -> list[Any]:
    """Find those whose labels say so. One amid the answers is a scale's midpoint."""
    codes = {code for code, label in labels.items() if _NO_ANSWER.match(label)}
    answers = parse_numbers(list({*column.unique(), *labels} - codes))
    return [code for code in codes if not answers.min() < parse_number(code) < answers.max()]
