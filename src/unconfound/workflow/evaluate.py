"""The work of `unconfound audit` and `unconfound compare`."""

from functools import partial
from pathlib import Path
from typing import Any

import pandas as pd

from unconfound.api.compare import compare
from unconfound.api.in_parts import CheckedRows, audit_parts
from unconfound.data.groups import require_pool_size
from unconfound.evaluation.assessment import Assessment, assess
from unconfound.evaluation.clustering import Clustering
from unconfound.io.assembly import Columns
from unconfound.io.publisher import Publisher
from unconfound.io.results import COMPARISON, COMPARISON_PAGE
from unconfound.io.table import ReadOptions
from unconfound.model.intake import random_source
from unconfound.streaming.files import parts_for_fit
from unconfound.workflow import large_files
from unconfound.workflow.audits import write_audit
from unconfound.workflow.inputs import origin_of, read_whole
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
    origin = partial(origin_of, inputs, options)
    if large_files.goes_in_parts(path, reading, columns, {}, on_workers=options.on_workers):
        with large_files.reading_in_parts(publisher, reading, options) as (runner, reading):
            parts = parts_for_fit(path, reading, columns)
            audit = audit_parts(parts, runner, settings, options.pool_under, origin(), options.sensitive, rng)
    else:
        data = read_whole(path, reading, columns)
        rows = CheckedRows.of(data, settings)
        clustering = Clustering.of(data.labels, rows.covariates, data.truth, options.pool_under)
        audit = assess(
            clustering, rows.encoded(), rows.embedding, origin(), sensitive=options.sensitive, rng=rng, ids=data.ids
        )
    with publisher.staged() as stage:
        write_audit(stage.folder, audit, options)
    return audit


def compare_file(path: Path, reading: ReadOptions, columns: Columns, **settings: Any) -> pd.DataFrame:
    if out := settings["out"]:
        Publisher.of_files([out / COMPARISON, out / COMPARISON_PAGE], [path, *columns.files()], overwrite=True)
    data = read_whole(path, reading, columns)
    return compare(data.dataset, data.confounder, truth=data.truth, **settings)
