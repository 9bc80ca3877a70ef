"""An audit and a description of data that is read a part at a time."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from unconfound.data.confounder import Confounder, Kinds, kinds_as_fitted
from unconfound.data.covariates import Covariates
from unconfound.data.dataset import Dataset, as_pandas, checked_matrix
from unconfound.data.matrices import Matrix
from unconfound.data.rows import Rows
from unconfound.data.sample_weights import read_weights
from unconfound.encoding.numbers import require_finite
from unconfound.encoding.view import Choices
from unconfound.encoding.views import Encoding
from unconfound.errors import InputError, counted
from unconfound.evaluation.assessment import Assessment, assess_part, tallied
from unconfound.evaluation.clustering import EncodedDataset
from unconfound.evaluation.origin import Origin
from unconfound.findings import notice
from unconfound.model.intake import read_rows, rows_only
from unconfound.streaming.runner import Part, Runner
from unconfound.streaming.sampling import sampled
from unconfound.streaming.tally import Tally

_SAMPLE = 30_000


@dataclass(frozen=True)
class CheckedRows:
    """Rows of a file, or a sample of them, as an audit takes them."""

    dataset: Dataset | None
    covariates: Covariates
    embedding: Matrix | None
    choices: Choices

    @classmethod
    def of(cls, data: Rows, settings: dict[str, Any]) -> "CheckedRows":
        """`settings` are the estimators' arguments on how to read the columns."""
        choices, covariates = read_rows(data, settings)
        embedding = None if data.embedding is None else checked_embedding(data.embedding, len(data.ids))
        covariates.confounder.announce()
        return cls(data.dataset if data.dataset.views else None, covariates, embedding, choices)

    def encoded(self) -> EncodedDataset | None:
        if self.dataset is None:
            return None
        return self.dataset, *Encoding.fit(self.dataset, self.covariates.confounder, self.choices)


def checked_embedding(embedding: Any, n_rows: int) -> Matrix:
    matrix = checked_matrix(as_pandas(embedding), "The embedding: ")
    if matrix.ndim != 2 or matrix.shape[0] != n_rows:
        raise InputError(f"The embedding has shape {matrix.shape}. It needs one row for each of the {n_rows:,} labels.")
    require_finite(matrix, "the embedding", allow_missing=False)
    return matrix


def sample_of(parts: Sequence[Part], runner: Runner, rng: np.random.Generator) -> Rows:
    """It leaves out no group and no cluster."""
    drawn = sampled(parts, runner, _SAMPLE, rng)
    notice(f"Read {counted(drawn.n_rows, 'row')} in parts. Their features are examined in {len(drawn.keys):,}.")
    return drawn.data


def audit_parts(
    parts: Sequence[Part],
    runner: Runner,
    settings: dict[str, Any],
    pool_under: int | None,
    origin: Origin,
    sensitive: bool,
    rng: np.random.Generator,
) -> Assessment:
    """One pass draws a sample, and one counts every row."""
    data = sample_of(parts, runner, rng)
    rows = CheckedRows.of(data, settings)
    kinds = kinds_as_fitted(rows.covariates.confounder.variables, data.confounder, settings)
    outcomes = runner.each(partial(_tally, kinds, rows.covariates.confounder.quartiles()), parts)
    tally = Tally.summed(outcome.result for outcome in outcomes)
    clustering, _ = tallied(_counted_columns(data), rows.covariates, tally, pool_under)
    positions = np.arange(len(data.ids))
    spaces = rows.encoded(), rows.embedding
    return assess_part(
        clustering, positions, rows.covariates.kept, *spaces, origin, sensitive=sensitive, rng=rng, ids=data.ids
    )


def _counted_columns(data: Rows) -> dict[str, Any]:
    return {"cluster": data.labels, "truth": data.truth}


def _tally(kinds: Kinds, cuts: Mapping[str, np.ndarray], data: Rows, place: tuple[int, int]) -> Tally:
    rows = rows_only(len(data.ids))
    groups = Confounder.read(data.confounder, rows.shape, *kinds, as_fitted=True)
    covariates = Covariates(groups, weights=read_weights(data.weights, rows, is_part=True))
    return Tally.of_rows(_counted_columns(data), covariates, cuts).merged()
