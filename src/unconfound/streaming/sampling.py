"""The first pass: a random sample of all the rows, which leaves out no group, whatever their order."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
import pandas as pd

from unconfound.data.variables import MOST_GROUPS
from unconfound.errors import InputError
from unconfound.io.assembly import Assembled
from unconfound.streaming.runner import Part, Runner, relayed

_ROWS_OF_A_GROUP = 20
_PIECES_BETWEEN_TRIMS = 16


@dataclass(frozen=True)
class Drawn:
    """Every row draws a ticket from 0 to 1. The sample is those under a rate, and each group's lowest few."""

    data: Assembled
    tickets: np.ndarray
    positions: np.ndarray
    n_rows: int  # that these were drawn from

    @classmethod
    def joined(cls, draws: Sequence["Drawn"]) -> "Drawn":
        starts = np.cumsum([0, *(each.n_rows for each in draws)])
        positions = np.concatenate([each.positions + start for each, start in zip(draws, starts, strict=False)])
        tickets = np.concatenate([each.tickets for each in draws])
        return cls(Assembled.joined([each.data for each in draws]), tickets, positions, int(starts[-1]))

    def trimmed(self, rate: float) -> "Drawn":
        is_kept, order = self.tickets < rate, np.argsort(self.tickets)
        for table in (self.data.confounder, self.data.keep):
            for _, column in () if table is None else table.items():
                groups, names = pd.factorize(column.iloc[order], use_na_sentinel=False)
                if len(names) <= MOST_GROUPS + 1:
                    is_kept[order[pd.Series(groups).groupby(groups).cumcount() < _ROWS_OF_A_GROUP]] = True
        rows = np.flatnonzero(is_kept)
        return Drawn(self.data[rows], self.tickets[rows], self.positions[rows], self.n_rows)


def sampled(parts: Sequence[Part], runner: Runner, size: int, rng: np.random.Generator) -> Drawn:
    """About `size` rows, in their order."""
    rate, draws = size / max(1, sum(part.n_rows for part in parts)), list[Drawn]()
    for outcome in relayed(runner.each(partial(_draw, rate=rate, seed=int(rng.integers(2**63))), parts)):
        if draws and (columns := outcome.result.data.layout) != draws[0].data.layout:
            odd = sorted(set(columns) ^ set(draws[0].data.layout))[:5] or "their order"
            raise InputError(f"The columns of {outcome.part} differ from those before it, in {odd}. Make them alike.")
        draws.append(outcome.result)
        if len(draws) >= _PIECES_BETWEEN_TRIMS:
            draws = [Drawn.joined(draws).trimmed(rate)]
    if not draws:
        raise InputError("The data holds no rows.")
    return Drawn.joined(draws).trimmed(rate)


def _draw(data: Assembled, place: tuple[int, int], *, rate: float, seed: int) -> Drawn:
    n_rows = len(data.ids)
    return Drawn(data, np.random.default_rng([seed, *place]).random(n_rows), np.arange(n_rows), n_rows).trimmed(rate)
