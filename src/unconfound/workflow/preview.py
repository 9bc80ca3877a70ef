"""The work of `unconfound cluster --dry-run`."""

from pathlib import Path

import numpy as np

from unconfound.data.confounder import Confounder
from unconfound.data.rows import Rows
from unconfound.encoding.preview import Treatment, kinds_of, treatments_of
from unconfound.errors import InputError, counted, listing
from unconfound.estimator.base import Clusterer
from unconfound.findings import notice
from unconfound.fitting.inheritance import with_inherited_columns
from unconfound.fitting.plan import Plan
from unconfound.io.assembly import Columns
from unconfound.io.table import ReadOptions
from unconfound.model.intake import read_rows
from unconfound.workflow import large_files
from unconfound.workflow.inputs import require_some_truth
from unconfound.workflow.outputs import RunOptions

_SAMPLE_SIZE = 50_000  # rows, of a file that is read in parts
_GROUPS_SHOWN = 5


def preview_file(
    model: Clusterer, path: Path, reading: ReadOptions, columns: Columns, options: RunOptions
) -> tuple[list[Treatment], InputError | None]:
    """List the columns that the flags name and then the features, with any question that would stop a fit."""
    plan = Plan.of(model.__method__, model.get_params(deep=False))
    data = with_inherited_columns(_rows(path, reading, columns, options), options.earlier, plan.settings)
    choices, covariates = read_rows(data, plan.settings, allow_missing=plan.method.takes_gaps)
    coded = covariates.confounder
    coded.announce()

    named = [] if data.is_numbered else [Treatment(str(data.ids.name), "id", "names the rows")]
    named += _of_variables(coded, "attribute" if options.sensitive else "confounder")
    if covariates.kept is not None:
        named += _of_variables(covariates.kept, "kept factor")
    if columns.known is not None:
        named.append(Treatment(columns.known, "known labels", "handed on"))
    if columns.weights is not None:
        named.append(Treatment(columns.weights, "weights", "say how much each row counts"))
    if columns.sample is not None:
        named.append(Treatment(columns.sample, "sample", "the audit judges chance by whole ones"))
    if columns.truth is not None:
        named.append(Treatment(columns.truth, "truth", "only scores the result"))
    named += [Treatment(selection, "dropped", "set aside") for selection in columns.drop]
    try:
        return [*named, *treatments_of(data.dataset, coded, choices)], None
    except InputError as question:
        return [*named, *kinds_of(data.dataset, choices)], question


def _rows(path: Path, reading: ReadOptions, columns: Columns, options: RunOptions) -> Rows:
    with large_files.opened(path, reading, columns, options) as source:
        require_some_truth(source.whole, columns)
        drawn = source.sample(_SAMPLE_SIZE, np.random.default_rng(0))
    how = "" if source.is_whole else f" in parts. Counts are of a sample of {len(drawn.data.ids):,}"
    notice(f"Read {counted(drawn.n_rows, 'row')}{how}.")
    return drawn.data


def _of_variables(confounder: Confounder, role: str) -> list[Treatment]:
    treatments = []
    for variable, codes in zip(confounder.variables, confounder.codes.T, strict=True):
        groups = variable.groups
        steps = "continuous" if groups is None else f"{counted(len(groups), 'group')}: {listing(groups, _GROUPS_SHOWN)}"
        treatments.append(Treatment(variable.name, role, steps, int(np.isnan(codes).sum())))
    return treatments
