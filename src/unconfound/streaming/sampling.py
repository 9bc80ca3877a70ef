"""The first pass: a random sample of all the rows, which leaves out no group, whatever their order."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from unconfound.data.rows import Rows
from unconfound.data.variables import MOST_GROUPS
from unconfound.errors import InputError
from unconfound.streaming.runner import Outcome, Place

_ROWS_PER_GROUP = 20  # kept of every group however rare, so that the model meets it
_CHUNKS_BETWEEN_TRIMS = 16  # each chunk brings its own rows of every group, which would otherwise pile up
_COLUMNS_QUOTED = 5  # in a message


@dataclass(frozen=True)
class RowSample:
    """Every row gets a uniform random key. The sample is the rows with keys under a rate, and each group's lowest few.

    The samples of chunks can therefore be joined and trimmed again, to give that of the whole.
    """

    data: Rows
    keys: np.ndarray
    positions: np.ndarray  # among the rows that these were drawn from
    n_rows: int  # that these were drawn from

    @classmethod
    def whole(cls, data: Rows) -> "RowSample":
        n_rows = len(data.ids)
        return cls(data, np.broadcast_to(0.0, n_rows), np.arange(n_rows), n_rows)

    @classmethod
    def joined(cls, samples: Sequence["RowSample"]) -> "RowSample":
        positions = []
        n_rows = 0
        for sample in samples:
            positions.append(sample.positions + n_rows)
            n_rows += sample.n_rows
        data = Rows.joined([sample.data for sample in samples])
        keys = np.concatenate([sample.keys for sample in samples])
        return cls(data, keys, np.concatenate(positions), n_rows)

    def trimmed(self, rate: float) -> "RowSample":
        is_kept = self.keys < rate
        order = np.argsort(self.keys)
        for column in self._group_columns():
            groups, names = pd.factorize(column.iloc[order], use_na_sentinel=False)
            is_categorical = len(names) <= MOST_GROUPS + 1  # the missing are one more group
            if is_categorical:
                rank_in_group = pd.Series(groups).groupby(groups).cumcount()
                is_kept[order[rank_in_group < _ROWS_PER_GROUP]] = True
        rows = np.flatnonzero(is_kept)
        return RowSample(self.data[rows], self.keys[rows], self.positions[rows], self.n_rows)

    def _group_columns(self) -> list[pd.Series]:
        tables = [table for table in (self.data.confounder, self.data.keep, self.data.known) if table is not None]
        labels = [] if self.data.labels is None else [self.data.labels]
        return [*labels, *(column for table in tables for _, column in table.items())]


def joined_samples(outcomes: Iterable[Outcome[RowSample]], rate: float) -> RowSample:
    """Join the samples of all the chunks into that of the whole."""
    samples: list[RowSample] = []
    for outcome in outcomes:
        if samples:
            _require_same_layout(outcome.result.data, samples[0].data, outcome.part)
        samples.append(outcome.result)
        if len(samples) >= _CHUNKS_BETWEEN_TRIMS:
            samples = [RowSample.joined(samples).trimmed(rate)]
    return RowSample.joined(samples).trimmed(rate)


def _require_same_layout(chunk: Rows, first: Rows, part: str) -> None:
    if chunk.layout != first.layout:
        unshared = sorted(set(chunk.layout) ^ set(first.layout))
        difference = unshared[:_COLUMNS_QUOTED] or "their order"
        raise InputError(f"The columns of {part} differ from those before it, in {difference}. Make them alike.")


def sample_of_chunk(data: Rows, place: Place, *, rate: float, seed: int) -> RowSample:
    """Seeded by the chunk's place, so that the result does not depend on which worker runs it, or when."""
    n_rows = len(data.ids)
    keys = np.random.default_rng([seed, place.part, place.chunk]).random(n_rows)
    return RowSample(data, keys, np.arange(n_rows), n_rows).trimmed(rate)
