"""The pass that labels every row, and feeds the result to sinks."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple, Self

import numpy as np

from unconfound.algorithms.balance.price import Price
from unconfound.data.covariates import Covariates
from unconfound.data.rows import Rows
from unconfound.data.sample_weights import read_weights
from unconfound.model import mapping
from unconfound.model.fitted import Fitted
from unconfound.model.intake import read_for_model
from unconfound.model.judging import checked_for_novelty
from unconfound.model.labelling import Encoded, Labelled, balanced, label
from unconfound.streaming.runner import Job, Place, Result
from unconfound.streaming.source import RowSource
from unconfound.system.memory import require_memory

_COPIES_IN_THE_SOLVER = 6
_OTHER_BYTES_IN_THE_SOLVER = 400  # for each row, whatever the number of clusters
_ROWS_TO_ADAPT_ON = 50_000


@dataclass(frozen=True)
class Chunk:
    """Some rows of a part, as given and as labelled."""

    data: Rows
    rows: Labelled
    place: Place
    is_whole: bool  # there are no others


class Sink(NamedTuple):
    """What becomes of each chunk. `work` runs on any thread or worker, and `take` gets its results here, in order."""

    work: Callable[[Chunk], Any]
    take: Callable[[Any], None]


@dataclass(frozen=True)
class Labeller:
    """Labels a chunk by itself, before any bound."""

    fitted: Fitted
    is_new: bool = True  # or these are the rows of the fit, whose novelty is not measured
    uses_groups: bool = True  # if the method does
    adapts: bool = False
    adaptations: mapping.Adaptations | None = None  # without them, it adapts to the chunk's own rows

    def __call__(self, data: Rows, covariates: Covariates) -> Labelled:
        fitted = self.fitted
        encoded = Encoded.of(fitted, data.dataset)
        if self.adapts:
            found = self.adaptations
            found = mapping.adapt(fitted, encoded, covariates.confounder) if found is None else found
            return mapping.mapped(fitted, encoded, covariates, found)
        outputs = checked_for_novelty(fitted, encoded) if self.is_new else {}
        rows = label(fitted, encoded, covariates if self.uses_groups else None)
        return replace(rows, covariates=covariates, outputs=outputs | rows.outputs)


@dataclass(frozen=True)
class Pass:
    """A source and how to label it. With `held`, the result for every row is at hand, and any moves in it stand."""

    source: RowSource
    labeller: Labeller
    held: Labelled | None = None

    @classmethod
    def of_new_rows(cls, fitted: Fitted, source: RowSource, *, adapts: bool = False) -> Self:
        """To adapt to the groups of several parts takes one more pass, for a sample."""
        adaptations = None
        if adapts and not source.is_whole:
            data = source.sample(_ROWS_TO_ADAPT_ON, np.random.default_rng(0)).data
            adaptations = mapping.adapt(fitted, Encoded.of(fitted, data.dataset), groups_of(fitted, data).confounder)
        return cls(source, Labeller(fitted, adapts=adapts, adaptations=adaptations))

    def within_the_bound(self) -> Labelled:
        """Label every row, and move some so that the model's bound holds on them."""
        fitted = self.labeller.fitted
        return balanced(fitted, self.all_rows(checks_groups=True), fitted.bound)

    def all_rows(self, *, checks_groups: bool = False) -> Labelled:
        """Hold the costs and embedding of every row, as a bound or a least size needs before any label is final."""
        fitted = self.labeller.fitted
        if (data := self.source.whole) is not None:
            return self.labeller(data, groups_of(fitted, data, are_checked=checks_groups))
        require_room_to_hold(self.source.n_rows, fitted.n_clusters)
        chunks = list(self.each(_without_features))
        return Labelled.joined(chunks, [], Covariates.joined([chunk.covariates for chunk in chunks]))

    def feed(self, sinks: Sequence[Sink]) -> None:
        for results in self.each(partial(_each_work, [sink.work for sink in sinks])):
            for sink, result in zip(sinks, results, strict=True):
                sink.take(result)

    def each(self, work: Callable[[Chunk], Result]) -> Iterator[Result]:
        """Yield what `work` makes of each labelled chunk."""
        source, held = self.source, self.held
        if source.whole is not None and held is not None:
            return iter([work(Chunk(source.whole, held, Place(0, 0, 0), is_whole=True))])
        light = replace(self.labeller, fitted=self.labeller.fitted.without_rows())
        jobs: list[Job[Result]] = []
        start = 0
        for part in source.parts:
            moves = None if held is None else _Moves.among(held, start, start + part.n_rows)
            jobs.append(partial(_label_chunk, light, moves, work, source.is_whole))
            start += part.n_rows
        return source.each(jobs, quietly=not light.is_new)  # at a fit, the sample has said it all


@dataclass(frozen=True)
class _Moves:
    """The rows of a part that a bound or a least size gave another label."""

    positions: np.ndarray  # among all the rows
    labels: np.ndarray
    price: Price

    @classmethod
    def among(cls, rows: Labelled, start: int, stop: int) -> Self | None:
        if rows.price is None:
            return None
        positions = start + np.flatnonzero(rows.price.moved[start:stop])
        return cls(positions, rows.labels[positions], replace(rows.price, moved=np.empty(0, bool)))

    def made_in(self, rows: Labelled, start: int) -> Labelled:
        own = slice(*np.searchsorted(self.positions, [start, start + len(rows.labels)]))
        labels, moved = rows.labels.copy(), np.zeros(len(rows.labels), bool)
        labels[self.positions[own] - start] = self.labels[own]
        moved[self.positions[own] - start] = True
        return replace(rows, labels=labels, price=replace(self.price, moved=moved))


def groups_of(fitted: Fitted, data: Rows, *, are_checked: bool = False) -> Covariates:
    """Read a chunk's covariates as the fit did. Only all the rows together can be checked for odd groups."""
    groups = read_for_model(
        fitted, Rows(data.dataset, data.ids, data.confounder, samples=data.samples), as_fitted=not are_checked
    )
    return replace(groups, weights=read_weights(data.weights, data.dataset, is_part=True))


def require_room_to_hold(n_rows: int, n_clusters: int) -> None:
    bytes_a_row = 4 * n_clusters * _COPIES_IN_THE_SOLVER + _OTHER_BYTES_IN_THE_SOLVER
    remedy = "Fit on a part, and solve the bound on each part with predict. --annotated needs as much."
    require_memory(n_rows * bytes_a_row, f"A bound on {n_rows:,} rows", remedy)


def _label_chunk(
    labeller: Labeller, moves: _Moves | None, work: Callable[[Chunk], Result], is_whole: bool, data: Rows, place: Place
) -> Result:
    rows = labeller(data, groups_of(labeller.fitted, data))
    return work(Chunk(data, rows if moves is None else moves.made_in(rows, place.start), place, is_whole))


def _each_work(works: list[Callable[[Chunk], Any]], chunk: Chunk) -> list[Any]:
    return [work(chunk) for work in works]


def _without_features(chunk: Chunk) -> Labelled:
    return replace(chunk.rows, views=[], embedding=chunk.rows.embedding.astype(np.float32))
