"""The audit of labels that came with the rows, from any tool."""

from collections.abc import Mapping
from functools import partial
from typing import Any

import numpy as np

from unconfound.data.confounder import Confounder, Kinds, kinds_as_fitted
from unconfound.data.covariates import Covariates
from unconfound.data.dataset import as_pandas, checked_matrix
from unconfound.data.matrices import Matrix, fingerprint
from unconfound.data.rows import Rows
from unconfound.data.sample_weights import read_weights
from unconfound.data.samples import read_samples
from unconfound.encoding.numbers import require_finite
from unconfound.encoding.views import Encoding
from unconfound.errors import InputError, counted
from unconfound.evaluation.assessment import Assessment, Entries, assess
from unconfound.evaluation.origin import Origin
from unconfound.findings import notice
from unconfound.model.intake import read_rows, rows_only
from unconfound.streaming.runner import Place
from unconfound.streaming.sampling import RowSample
from unconfound.streaming.source import RowSource
from unconfound.streaming.tally import RunningTally, Tally

_SAMPLE = 30_000


def sample_of(source: RowSource, rng: np.random.Generator) -> RowSample:
    """Draw the rows whose features are examined. No group and no cluster is left out."""
    drawn = source.sample(_SAMPLE, rng)
    if not source.is_whole:
        notice(f"Read {counted(drawn.n_rows, 'row')} in parts. Their features are examined in {len(drawn.keys):,}.")
    return drawn


def assess_labels(
    source: RowSource,
    settings: dict[str, Any],
    pool_under: int | None,
    origin: Origin | None,
    sensitive: bool,
    rng: np.random.Generator,
) -> Assessment:
    """Count every row, and examine a sample. `settings` are the estimators' arguments on how to read the columns.

    Rows with no `origin` are a program's, and are known by their checksum.
    """
    drawn = sample_of(source, rng)
    data = drawn.data
    choices, covariates = read_rows(data, settings)
    confounder = covariates.confounder
    embedding = None if data.embedding is None else checked_embedding(data.embedding, len(data.ids))
    if origin is not None:
        confounder.announce()
    if source.is_whole:
        tally = Tally.by_row(_counted_columns(data), covariates)
    else:
        job = partial(_tally, kinds_as_fitted(confounder.variables, data.confounder, settings), confounder.quartiles())
        counter = RunningTally()
        for each in source.each(job):
            counter.add(each)
        tally = counter.total()
    entries = Entries.of(tally, drawn, _counted_columns(data), covariates, pool_under)
    encoded = (data.dataset, *Encoding.fit(data.dataset, confounder, choices)) if data.dataset.views else None
    origin = origin or (Origin() if encoded is None else origin_of_views(encoded[2]))
    return assess(entries, encoded, embedding, origin, sensitive=sensitive, rng=rng)


def origin_of_views(views: list[Matrix]) -> Origin:
    return Origin(checksums={"the encoded features": fingerprint(views)})


def checked_embedding(embedding: Any, n_rows: int) -> Matrix:
    matrix = checked_matrix(as_pandas(embedding), "The embedding: ")
    if matrix.ndim != 2 or matrix.shape[0] != n_rows:
        raise InputError(f"The embedding has shape {matrix.shape}. It needs one row for each of the {n_rows:,} labels.")
    require_finite(matrix, "the embedding", allow_missing=False)
    return matrix


def _counted_columns(data: Rows) -> dict[str, Any]:
    return {"cluster": data.labels, "truth": data.truth}


def _tally(kinds: Kinds, cuts: Mapping[str, np.ndarray], data: Rows, place: Place) -> Tally:
    rows = rows_only(len(data.ids))
    groups = Confounder.read(data.confounder, rows.shape, *kinds, as_fitted=True)
    weights = read_weights(data.weights, rows, is_part=True)
    covariates = Covariates(groups, weights=weights, samples=read_samples(data.samples, rows))
    return Tally.of_rows(_counted_columns(data), covariates, cuts).merged()
