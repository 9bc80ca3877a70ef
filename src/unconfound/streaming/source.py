"""Where a run's rows come from. Rows in memory are one part, whose sample is all of them."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Self

import numpy as np

from unconfound.data.rows import Rows
from unconfound.errors import InputError
from unconfound.streaming.runner import Job, Part, Place, Result, Runner, relayed
from unconfound.streaming.sampling import RowSample, joined_samples, sample_of_chunk


@dataclass(frozen=True)
class RowSource:
    """Parts that are read anew for each pass, or rows that are held `whole`."""

    parts: Sequence[Part]
    runner: Runner
    whole: Rows | None = None

    @classmethod
    def of(cls, rows: Rows) -> Self:
        return cls([Part("memory", len(rows.ids), iter, [rows])], Runner(), rows)

    @property
    def is_whole(self) -> bool:
        return self.whole is not None

    @property
    def n_rows(self) -> int:
        return sum(part.n_rows for part in self.parts)

    def each(self, job: Job[Result] | list[Job[Result]], *, quietly: bool = False) -> Iterator[Result]:
        """Run a job, or one for each part, on every chunk in order. `quietly` drops what the parts have to say."""
        jobs = job if isinstance(job, list) else [job] * len(self.parts)
        if self.whole is not None:  # a job may then use all the threads, and its messages name no part
            yield jobs[0](self.whole, Place(0, 0, 0))
            return
        self._require_rows()
        outcomes = self.runner.each(jobs, self.parts)
        for outcome in outcomes if quietly else relayed(outcomes):
            yield outcome.result

    def sample(self, size: int, rng: np.random.Generator) -> RowSample:
        """Draw about `size` rows, in their order, and leave out no group."""
        if self.whole is not None:
            return RowSample.whole(self.whole)
        self._require_rows()
        rate = size / self.n_rows
        job = partial(sample_of_chunk, rate=rate, seed=int(rng.integers(2**63)))
        return joined_samples(relayed(self.runner.each([job] * len(self.parts), self.parts)), rate)

    def _require_rows(self) -> None:
        if not self.n_rows:
            raise InputError("The data holds no rows.")
