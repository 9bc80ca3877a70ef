"""The work of `unconfound scan` and `unconfound contrast`."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import pandas as pd

from unconfound import storage
from unconfound.api.contrast import Contrast, contrast
from unconfound.api.scan import scan
from unconfound.data.dataset import Source
from unconfound.errors import InputError
from unconfound.estimator.classes import estimator_of
from unconfound.findings import notice
from unconfound.fitting import recutting
from unconfound.io import assembly, results
from unconfound.io.assembly import Columns
from unconfound.io.publisher import Publisher
from unconfound.io.table import ReadOptions
from unconfound.model.intake import read_for_model
from unconfound.model.labelling import Encoded, label, name_column
from unconfound.workflow import large_files
from unconfound.workflow.inputs import read_again

CONTRAST_FILES = ABUNDANCE, FEATURES, PAGE = "abundance.csv", "features.csv", "contrast.html"


def scan_file(path: Path, reading: ReadOptions, columns: Columns, **settings: Any) -> pd.DataFrame:
    """Scan the columns that describe the rows, and `columns.confounders`."""
    large_files.require_room_to_read_whole(path, reading, columns)
    table = assembly.table_for_prediction(path, reading, columns, Source(), [])
    described = [name for name in table.annotations if name not in (columns.id, table.row_names, *columns.drop)]
    if not (suspects := [*columns.confounders, *described]):
        raise InputError(f"No column describes the rows of {path}. Give --metadata FILE, or name some with --column.")
    data = assembly.for_fit(path, reading, replace(columns, confounders=suspects), table)
    return scan(data.dataset, data.confounder, **settings)


def contrast_file(
    result: Path, path: Path, reading: ReadOptions, columns: Columns, out: Path, *, reference: Any, overwrite: bool
) -> Contrast:
    """The first of `columns.outcomes` is the condition. The others are adjusted for, or else the fit's confounders."""
    publisher = Publisher({out: list(CONTRAST_FILES)}, [path, *columns.files()], model=result, overwrite=overwrite)
    fitted = storage.read(result)
    recutting.require_rows(fitted)
    data = read_again(fitted, path, reading, columns)
    covariates = read_for_model(fitted, data)
    recutting.require_training_rows(fitted, label(fitted, Encoded.of(fitted, data.dataset), covariates).leaves)
    if fitted.weighting is not None:
        notice("A contrast counts each sample once, and its rows alike. The fit's weights play no part.")

    condition, *named = columns.outcomes
    table: pd.DataFrame = data.confounder.assign(**dict(pd.DataFrame(data.outcomes).items()))
    confounders = named or [name for name in fitted.groups if name != condition]
    kinds = {name: groups is None for name, groups in fitted.groups.items() if name in confounders}
    found = contrast(
        estimator_of(fitted),
        data.dataset,
        condition=table[condition],
        sample=data.samples,
        confounder=table[confounders] if confounders else None,
        reference=reference,
        continuous=[name for name, is_continuous in kinds.items() if is_continuous],
        categorical=[name for name, is_continuous in kinds.items() if not is_continuous],
    )
    with publisher.staged() as stage:
        for name, lines in ((ABUNDANCE, found.abundance), (FEATURES, found.features)):
            results.write_plain_table(
                stage[out / name], lines.assign(**name_column(fitted, lines["cluster"].to_numpy()))
            )
        results.write_page(stage[out / PAGE], found.to_html())
    return found
