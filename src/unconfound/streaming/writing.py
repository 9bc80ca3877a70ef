"""The pass that labels every row and writes it. Of the rows, the command keeps only a tally."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Literal, TypeAlias

import numpy as np
import pandas as pd

from unconfound.algorithms.balance.bounds import Bound
from unconfound.data.rows import Rows
from unconfound.data.sample_weights import counted_by
from unconfound.io import partitions, results
from unconfound.model.fitted import OUTLIER, Fitted
from unconfound.model.labelling import Labelled, confidence, name_column
from unconfound.model.levels import level_columns
from unconfound.model.mapping import Adaptations
from unconfound.model.novelty import NOVEL
from unconfound.streaming.labelling import Totals, label_chunk, label_parts
from unconfound.streaming.runner import Part, Runner, relayed
from unconfound.streaming.tally import Tally

Content: TypeAlias = Literal["labels", "levels", "embedding", "everything"]
Moves: TypeAlias = tuple[np.ndarray, np.ndarray]  # rows of a chunk, and their new labels


@dataclass(frozen=True)
class Targets:
    """Where each table goes: a file that the command joins, or a folder in which each chunk writes its own."""

    paths: Mapping[Content, Path]
    is_partitioned: bool


@dataclass(frozen=True)
class Written:
    tally: Tally  # its columns are `cluster` and, as far as they apply, `leaf`, `truth` and `is_novel`
    labels: np.ndarray | None  # of every row, with its leaf, for a model that holds them
    leaves: np.ndarray | None
    totals: Totals | None  # if rows were moved

    def sizes(self, n_clusters: int) -> np.ndarray:
        """The outliers, and then each cluster's rows."""
        labels = self.tally.columns["cluster"].to_numpy()
        return counted_by(labels - OUTLIER, n_clusters + 1, repeats=self.tally.repeats)


@dataclass(frozen=True)
class _WrittenChunk:
    tally: Tally
    runs: dict[Content, results.Run]
    labels_and_leaves: np.ndarray | None


@dataclass(frozen=True)
class Pass:
    """What is done to each chunk, on whichever thread or worker."""

    fitted: Fitted
    targets: Targets
    is_new: bool  # or these are the rows of the fit
    adaptations: Adaptations | None = None
    cuts: Mapping[str, np.ndarray] = field(default_factory=dict)  # for the tally
    moves: Mapping[int, Moves] | None = None  # by chunk of one part

    def run(self, parts: Sequence[Part], runner: Runner, bound: Bound | None) -> Written:
        """A bound or a least size must see all the rows before any is final, and so takes a pass of its own first."""
        light = replace(self, fitted=self.fitted.without_rows())
        passes = [light] * len(parts)
        totals = None
        is_ruled = self.fitted.rule is not None or self.fitted.settings["min_size"] is not None
        if bound is not None or (is_ruled and not self.is_new):
            totals, moves = self._moves(parts, runner, bound)
            passes = [replace(light, moves=moves[number]) for number in range(len(parts))] if totals.price else passes
        outcomes = runner.each(passes, parts)
        if self.is_new and totals is None:  # otherwise an earlier pass has given the parts' messages
            outcomes = relayed(outcomes)
        kept: list[np.ndarray] = []
        tally = Tally.summed(self._joined((each.result for each in outcomes), kept))
        labels, leaves = np.hstack(kept) if kept else (None, None)
        return Written(tally, labels, leaves, totals)

    def __call__(self, data: Rows, place: tuple[int, int]) -> _WrittenChunk:
        rows = label_chunk(self.fitted, self.is_new, self.adaptations, data, place).rows
        moved = {}
        if self.moves is not None:
            positions, labels = self.moves[place[1]]
            rows.labels[positions] = labels
            moved = {"moved": np.isin(np.arange(len(rows.labels)), positions)}
        runs = {}
        for content, path in self.targets.paths.items():
            table = self._table(content, rows, moved)
            if self.targets.is_partitioned:
                partitions.write_part(path, place, data.ids, table)
            else:
                runs[content] = results.run_of(path.name, data.ids, table)
        leaves = None if self.is_new else rows.leaves
        is_novel = rows.outputs["novelty"] > NOVEL if "novelty" in rows.outputs else None
        columns = {"cluster": rows.labels, "leaf": leaves, "truth": data.truth, "is_novel": is_novel}
        is_kept = leaves is not None and not self.targets.is_partitioned
        by_row = np.array([rows.labels, leaves], np.int16) if is_kept else None
        return _WrittenChunk(Tally.of_rows(columns, rows.covariates, self.cuts).merged(), runs, by_row)

    def _table(self, content: Content, rows: Labelled, moved: dict[str, np.ndarray]) -> pd.DataFrame:
        if content == "embedding":
            return results.embedding_table(rows.embedding)
        if content == "levels":
            return level_columns(replace(self.fitted, labels=rows.labels, leaves=rows.leaves))
        figures = {"cluster": rows.labels, "confidence": confidence(rows.costs, rows.labels), **moved, **rows.outputs}
        table = pd.DataFrame(figures)
        table = table.astype(dict.fromkeys(table.select_dtypes("float"), np.float32))
        if content == "labels":
            return table.assign(**name_column(self.fitted, rows.labels))
        others = [self._table("levels", rows, moved), self._table("embedding", rows, moved)]
        return pd.concat([table.assign(leaf=rows.leaves), *others], axis=1)  # no names, since the user may change them

    def _joined(self, chunks: Iterator[_WrittenChunk], kept: list[np.ndarray]) -> Iterator[Tally]:
        """Their tallies, while their rows are added to the files and to `kept`."""
        with ExitStack() as stack:
            paths = self.targets.paths
            writers = {content: stack.enter_context(results.TableWriter(path)) for content, path in paths.items()}
            for chunk in chunks:
                for content, run in chunk.runs.items():
                    writers[content].append(run)
                if chunk.labels_and_leaves is not None:
                    kept.append(chunk.labels_and_leaves)
                yield chunk.tally

    def _moves(
        self, parts: Sequence[Part], runner: Runner, bound: Bound | None
    ) -> tuple[Totals, dict[int, dict[int, Moves]]]:
        lengths: dict[tuple[int, int], int] = {}
        totals = label_parts(
            self.fitted,
            parts,
            runner,
            bound,
            lambda chunk: lengths.update({chunk.place: len(chunk.ids)}),
            is_new=self.is_new,
        )
        is_moved = np.zeros(len(totals.labels), bool) if totals.price is None else totals.price.moved
        moves: dict[int, dict[int, Moves]] = defaultdict(dict)
        start = 0
        for (part, chunk), length in lengths.items():
            positions = np.flatnonzero(is_moved[start : start + length])
            moves[part][chunk] = positions, totals.labels[start + positions]
            start += length
        return totals, moves
