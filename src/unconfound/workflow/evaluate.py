"""The work of `unconfound audit` and `unconfound compare`."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import pandas as pd

from unconfound.api.audit import checked_embedding
from unconfound.api.compare import compare
from unconfound.data.groups import require_pool_size
from unconfound.data.sample_weights import read_weights
from unconfound.encoding.views import Encoding
from unconfound.estimator.intake import encoding_choices, random_source, read_confounder, rows_only
from unconfound.evaluation.assessment import Assessment, assess
from unconfound.evaluation.clustering import Clustering
from unconfound.io import atomic
from unconfound.io.assembly import Columns
from unconfound.io.table import ReadOptions
from unconfound.workflow.audits import AUDIT_FILES, write_audit
from unconfound.workflow.inputs import origin_of, read_whole
from unconfound.workflow.outputs import RunOptions, require_new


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
    require_new([out / name for name in AUDIT_FILES], inputs, options.overwrite)
    data = read_whole(path, reading, columns)
    dataset = data.dataset if data.dataset.views else None
    choices, continuous, categorical = encoding_choices(dataset, data.confounder, **settings, allow_missing=True)
    rows, missing = rows_only(len(data.ids)), choices.inputs.missing
    confounder = read_confounder(rows, data.confounder, continuous, categorical, missing, keep=data.keep)
    confounder = replace(confounder, weights=read_weights(data.weights, rows))
    clustering = Clustering.of(data.labels, confounder, data.truth, options.pool_under)
    embedding = None if data.embedding is None else checked_embedding(data.embedding, len(data.ids))
    confounder.announce()
    encoded = None if dataset is None else (dataset, *Encoding.fit(dataset, confounder, choices))
    origin = origin_of(inputs, options)
    audit = assess(clustering, encoded, embedding, origin, sensitive=options.sensitive, rng=rng, ids=data.ids)
    with atomic.staged(out, overwrite=options.overwrite, outdated=AUDIT_FILES) as scratch:
        write_audit(scratch, audit, options)
    return audit


def compare_file(path: Path, reading: ReadOptions, columns: Columns, **settings: Any) -> pd.DataFrame:
    data = read_whole(path, reading, columns)
    return compare(data.dataset, data.confounder, truth=data.truth, **settings)
