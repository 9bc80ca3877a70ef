"""The work of `unconfound workbook`."""

from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from unconfound import storage
from unconfound.data.confounder import Confounder
from unconfound.data.dataset import Dataset
from unconfound.data.rows import Rows
from unconfound.encoding.inputs import Inputs
from unconfound.encoding.readable import Features, Readable
from unconfound.encoding.sentinels import with_unmistakable_codes
from unconfound.encoding.unfitted import readable_of
from unconfound.encoding.view import Choices
from unconfound.errors import InputError, listing
from unconfound.evaluation import crosstab
from unconfound.findings import withheld
from unconfound.fitting import recutting
from unconfound.io.assembly import Columns
from unconfound.io.publisher import Publisher
from unconfound.io.table import ReadOptions
from unconfound.model.fitted import OUTLIER, Fitted
from unconfound.model.intake import read_for_model
from unconfound.model.labelling import Encoded, label
from unconfound.report.workbook import workbook
from unconfound.workflow.inputs import read_again

_NOTES = [
    "Each figure is of the rows that have a value in that column. (missing) is the share of those that have none.",
    "Orange is half a standard deviation or more above all the rows, and blue as far below them.",
    "The segments were drawn from the features, so they differ in those by design. No outcome took part in that.",
    "A difference in an outcome does not show its cause, and in a small segment it may be chance.",
]


def write_workbook(
    result: Path, path: Path, reading: ReadOptions, columns: Columns, out: Path, *, missing: Any, overwrite: bool
) -> None:
    """Tabulate a result's segments against its input's columns. `missing` holds the codes for gaps in the outcomes."""
    if out.suffix.lower() != ".xlsx":
        raise InputError(f"A workbook's name must end in .xlsx, and {out} does not.")
    publisher = Publisher.of_files([out], [path, *columns.files()], model=result, overwrite=overwrite)
    fitted = storage.read(result)
    recutting.require_rows(fitted)
    if used := [name for name in columns.outcomes if name in (*fitted.encoding.columns, *fitted.groups, *fitted.kept)]:
        raise InputError(
            f"The segments were fitted on {listing(used)}, which is therefore no outcome. Fit them again with --drop, "
            "or leave it out of --outcome."
        )
    data = read_again(fitted, path, reading, columns)
    covariates = read_for_model(fitted, data)
    recutting.require_training_rows(fitted, label(fitted, Encoded.of(fitted, data.dataset), covariates).leaves)

    everyone = np.arange(len(fitted.labels))
    names = {cluster: f"{cluster}: {name}" for cluster, name in enumerate(fitted.names)}
    names |= {OUTLIER: "No segment"} if OUTLIER in fitted.labels else {}
    members = [everyone, *(np.flatnonzero(fitted.labels == cluster) for cluster in names)]
    weights = np.ones(len(everyone)) if covariates.weights is None else covariates.weights
    sections = {"Size": crosstab.sizes(members, weights)}
    for title, features in _features_by_role(fitted, data, missing).items():
        tabulated = [each for each in features if each.kind in crosstab.TABULATED]
        if lines := [line for each in tabulated for line in crosstab.lines_of(each, members, weights)]:
            sections[title] = lines
    notes = [*_NOTES, *["All figures but the count of rows are weighted."] * (covariates.weights is not None)]
    with publisher.staged() as stage:
        stage[out].write_bytes(workbook(["All rows", *names.values()], sections, notes))


def _features_by_role(fitted: Fitted, data: Rows, missing: Any) -> dict[str, list[Features]]:
    found = {}
    if data.outcomes is not None:
        numbers = dict.fromkeys(data.outcomes.select_dtypes("number"), "number")
        codes = with_unmistakable_codes(missing, Dataset.of(data.outcomes).views, {})
        found["Outcomes, kept out of the fit"] = _as_features(data.outcomes, numbers, codes)
    if fitted.variables:
        kinds = {name: "number" if groups is None else "category" for name, groups in fitted.groups.items()}
        given = (fitted.settings["inputs"] or Inputs()).missing or {}
        found["Groups"] = _as_features(data.confounder, kinds, {name: given[name] for name in kinds if name in given})
    return found | {"Features": Readable.of(data.dataset, fitted.encoding, np.arange(len(data.ids))).features}


def _as_features(table: pd.DataFrame, kinds: dict[str, Any], missing: Any) -> list[Features]:
    """Read columns that the model did not encode, and refuse any that cannot be tabulated."""
    choices = Choices("none", Inputs(matrix="table", missing=missing), kinds, allow_missing=True)
    with withheld():  # what it says is about a fit
        features = readable_of(Dataset.of(table), Confounder.read(None, table.shape), choices).features
    found = {column for each in features if each.kind in crosstab.TABULATED for column in each.columns}
    if others := [name for name in table if name not in found]:
        raise InputError(f"{listing(others)} holds no numbers, dates or categories. Leave it out of --outcome.")
    return features
