"""The work of `unconfound audit` and `unconfound compare`."""

from pathlib import Path
from typing import Any

import pandas as pd

from unconfound.api.compare import compare, write_comparison
from unconfound.api.given_labels import assess_labels
from unconfound.data.groups import require_pool_size
from unconfound.evaluation.assessment import Assessment
from unconfound.io.assembly import Columns
from unconfound.io.publisher import Publisher
from unconfound.io.results import COMPARISON, COMPARISON_PAGE
from unconfound.io.table import ReadOptions
from unconfound.model.intake import random_source
from unconfound.workflow import large_files
from unconfound.workflow.audits import write_audit
from unconfound.workflow.inputs import origin_of, read_whole, require_some_truth
from unconfound.workflow.outputs import RunOptions, audit_publisher


def audit_file(
    path: Path,
    reading: ReadOptions,
    columns: Columns,
    settings: dict[str, Any],
    seed: int,
    out: Path,
    options: RunOptions,
) -> Assessment:
    """Audit a column of labels. `settings` are the estimators' arguments on how to read the columns."""
    inputs = [path, *columns.files()]
    rng = random_source(seed)
    require_pool_size(options.pool_under)
    publisher = audit_publisher(out, inputs, options)
    with large_files.opened(path, reading, columns, options, publisher) as source:
        require_some_truth(source.whole, columns)
        audit = assess_labels(source, settings, options.pool_under, origin_of(inputs, options), options.sensitive, rng)
    with publisher.staged() as stage:
        write_audit(stage.folder, audit, options)
    return audit


def compare_file(path: Path, reading: ReadOptions, columns: Columns, command: str, **settings: Any) -> pd.DataFrame:
    if out := settings["out"]:
        Publisher.of_files([out / COMPARISON, out / COMPARISON_PAGE], [path, *columns.files()], overwrite=True)
    data = read_whole(path, reading, columns)
    table = compare(data.dataset, data.confounder, truth=data.truth, **settings)
    if out:
        write_comparison(table, out, command)  # the page then says which file was compared
    return table
