"""A fit on a source: one pass for a sample, training on it, and one pass to label. In memory, the sample is all."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from unconfound.data.rows import Rows
from unconfound.data.sample_weights import read_weights
from unconfound.errors import counted
from unconfound.findings import notice
from unconfound.fitting import train
from unconfound.fitting.plan import Plan
from unconfound.model.fitted import OUTLIER, Fitted
from unconfound.model.intake import random_source
from unconfound.model.labelling import Fit
from unconfound.streaming.labelling import Chunk, Labeller, Pass, Sink, require_room_to_hold
from unconfound.streaming.sampling import RowSample
from unconfound.streaming.source import RowSource
from unconfound.system.memory import require_memory

_SMALLEST_SAMPLE = 10_000
_LARGEST_SAMPLE = 200_000
_BYTES_A_ROW = 20  # its label and its leaf, and their copies while the model is written


@dataclass(frozen=True)
class SourceFit:
    """A fit on the rows that were `drawn` from a source, and the pass that labels all of them."""

    fit: Fit
    drawn: RowSample
    labelling: Pass

    @classmethod
    def of(cls, fit: Fit, drawn: RowSample, source: RowSource) -> "SourceFit":
        return cls(fit, drawn, Pass(source, Labeller(fit.fitted, is_new=False), fit.rows if source.is_whole else None))

    @classmethod
    def trained(
        cls,
        plan: Plan,
        source: RowSource,
        like: Fitted | None,
        *,
        has_y: bool = False,
        keeps_rows: bool = True,
        check: Callable[[Rows], None] = lambda _: None,
    ) -> "SourceFit":
        """Train on a sample. No row is moved yet.

        `keeps_rows` is whether the model is to hold every row's label. `check` sees the sample before the training.
        """
        n_rows = source.n_rows
        if source.whole is not None:
            check(source.whole)
            return cls.of(
                train.train(plan, source.whole, like=like, has_y=has_y), RowSample.whole(source.whole), source
            )
        if plan.bound is not None or plan.settings["min_size"] is not None:
            require_room_to_hold(n_rows, plan.fewest_clusters)
        remedy = "The command keeps none with --partitioned."
        require_memory(keeps_rows * _BYTES_A_ROW * n_rows, f"Keeping the labels of {n_rows:,} rows", remedy)
        size = int(np.clip(plan.recipe.max_rows or _LARGEST_SAMPLE, _SMALLEST_SAMPLE, _LARGEST_SAMPLE))
        drawn = source.sample(size, random_source(plan.settings["random_state"]))
        data = drawn.data
        notice(f"Read {counted(n_rows, 'row')} in parts. Until all are labelled, counts are of {len(data.ids):,}.")
        check(data)
        weights = read_weights(data.weights, data.dataset)
        plan = plan.for_rows(n_rows, None if weights is None else weights * n_rows / len(weights))
        return cls.of(train.train(plan, data, like=like, has_y=has_y, n_in_all=n_rows), drawn, source)

    def with_constraints_met(self, *, holds_rows: bool = False) -> "SourceFit":
        """Move rows to meet a bound or a least size. That holds the result for every row, as `holds_rows` does."""
        fitted = self.fit.fitted
        if self.labelling.source.is_whole:
            return self.of(self.fit.with_constraints_met(), self.drawn, self.labelling.source)
        if not (holds_rows or fitted.bound or fitted.rule is not None or fitted.settings["min_size"] is not None):
            return self
        rows = self.labelling.all_rows()
        fitted = _with_total_weight(fitted, _weight(rows.covariates.weights))
        met = Fit(replace(fitted, labels=rows.labels, leaves=rows.leaves), rows).with_constraints_met()
        return replace(self, fit=replace(self.fit, fitted=met.fitted), labelling=replace(self.labelling, held=met.rows))

    def labelled(self, sinks: Sequence[Sink] = (), *, keeps_rows: bool = True) -> Fitted:
        """Feed every row to the sinks, and return the model with their labels, or else with their counts.

        The labels of rows in parts take two bytes each, as in the model file.
        """
        fitted = self.fit.fitted
        if self.labelling.held is not None:
            if sinks:
                self.labelling.feed(sinks)
            sizes, weight = fitted.sizes, None
        else:
            found: list[tuple[np.ndarray | None, np.ndarray, float]] = []
            self.labelling.feed([*sinks, Sink(_rows_and_sums if keeps_rows else _sums, found.append)])
            by_row, counts, weights = zip(*found, strict=True)
            sizes, weight = np.sum(counts, 0), sum(weights)
            if keeps_rows:
                labels, leaves = np.hstack(by_row)
                fitted = replace(fitted, labels=labels, leaves=leaves)
        fitted = _with_total_weight(fitted, weight)
        if keeps_rows or fitted.price is not None:  # the model needs its rows to say which were moved
            return fitted
        return replace(fitted.without_rows(), tallied_sizes=sizes)


def _sums(chunk: Chunk) -> tuple[None, np.ndarray, float]:
    rows = chunk.rows
    return None, np.bincount(rows.labels - OUTLIER, minlength=rows.costs.shape[1] + 1), _weight(rows.covariates.weights)


def _rows_and_sums(chunk: Chunk) -> tuple[np.ndarray, np.ndarray, float]:
    return np.array([chunk.rows.labels, chunk.rows.leaves], np.int16), *_sums(chunk)[1:]


def _weight(weights: np.ndarray | None) -> float:
    return 0.0 if weights is None else float(weights.sum())


def _with_total_weight(fitted: Fitted, total: float | None) -> Fitted:
    if fitted.weighting is None or total is None:
        return fitted
    return replace(fitted, weighting=replace(fitted.weighting, total=total))
