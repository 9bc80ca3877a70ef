"""The encoding of a whole Dataset: which columns each view has, and how they are scaled."""

from collections.abc import Collection
from contextlib import nullcontext
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd

from unconfound.data.confounder import Confounder
from unconfound.data.dataset import ONLY_VIEW, Dataset, NamedMatrix, Source
from unconfound.data.matrices import Matrix, is_blank
from unconfound.data.missing import EVERY_COLUMN, blanked, matching
from unconfound.data.vectors import numbered_names, spread_vectors
from unconfound.encoding import assays, weights
from unconfound.encoding.abundances import Abundances
from unconfound.encoding.categories import Category
from unconfound.encoding.cell_quality import cell_quality, depths
from unconfound.encoding.counts import Counts
from unconfound.encoding.empty_rows import lacks_values, with_rows_set, zeroed
from unconfound.encoding.inputs import DateOrder, Inputs
from unconfound.encoding.media import Media
from unconfound.encoding.numbers import Numbers, Plain
from unconfound.encoding.scaling import column_moments
from unconfound.encoding.tables import TableEncoder
from unconfound.encoding.view import (
    Choices,
    ViewEncoding,
    column_names,
    ready_to_encode,
    view_in_words,
    with_text_names,
)
from unconfound.errors import DataWarning, InputError, listing, unknown_name
from unconfound.findings import notice, warn, withheld


@dataclass(frozen=True)
class Encoding:
    views: list[ViewEncoding]
    source: Source
    allow_missing: bool
    missing: dict[str, list[str]] = field(default_factory=dict)  # codes for a gap, by a column's name or a pattern
    factors: np.ndarray | None = None  # of each encoded feature, from the user's weights
    view_factors: np.ndarray | None = None  # the part of those that whole views were given

    @classmethod
    def fit(cls, dataset: Dataset, confounder: Confounder, choices: Choices) -> tuple["Encoding", list[Matrix]]:
        """The encoding, and the data under it."""
        encoding, matrices = cls.fit_with_gaps(dataset, confounder, choices)
        return encoding, encoding.filled(matrices)

    @classmethod
    def fit_with_gaps(
        cls, dataset: Dataset, confounder: Confounder, choices: Choices
    ) -> tuple["Encoding", list[Matrix]]:
        """Fit on the rows that hold anything, and encode all. The others come back as rows of NaN."""
        is_empty = np.all([lacks_values(view) for view in dataset.views.values()], axis=0)
        is_first_fit = is_empty.any()
        if not is_first_fit:
            encoding, matrices = cls._fit(dataset, confounder, choices)
            is_empty = encoding.empty_rows(encoding.paired(dataset), matrices)
            if not is_empty.any():
                return encoding, matrices
        if is_empty.all():
            raise InputError("No row has any value or count. Check the file, and the codes for missing values.")
        rows = np.flatnonzero(~is_empty)
        with nullcontext() if is_first_fit else withheld():  # a second would say it all again, of a few rows fewer
            encoding, _ = cls._fit(dataset[rows], confounder[rows], choices)
        with withheld():  # the fit has said all that concerns the user
            return encoding, encoding.transform_with_gaps(dataset, "the method")

    @classmethod
    def _fit(cls, dataset: Dataset, confounder: Confounder, choices: Choices) -> tuple["Encoding", list[Matrix]]:
        dataset, missing = ready_to_encode(dataset, choices)
        _announce_codes(missing)
        fitted = [ViewEncoding.fit(name, view, confounder, choices) for name, view in dataset.views.items()]
        views = [view for view, _ in fitted]
        given = choices.inputs.feature_weights or {}
        weights.announce_weights(given, views)
        factors = weights.feature_factors(views, given)
        encoding = cls(
            views, dataset.source, choices.allow_missing, missing, factors, weights.view_factors(views, given)
        )
        matrices = encoding._weighted([matrix for _, matrix in fitted])
        encoding._matched(dataset)  # refuses a list with None in it, which a later list could not be matched to
        if len(views) > 1:
            _warn_of_constant_views(views, matrices)
        if not choices.allow_missing:
            with_fillers = [view.with_filler(matrix) for view, matrix in zip(views, matrices, strict=True)]
            encoding = replace(encoding, views=with_fillers)
        return encoding, matrices

    def filled(self, matrices: list[Matrix]) -> list[Matrix]:
        """Fill a table's gaps, if the method cannot take them. An empty row, which gets no cluster, holds zeros."""
        is_empty = np.all([is_blank(matrix) for matrix in matrices], axis=0)
        pairs = zip(self.views, matrices, strict=True)
        return [view.filled(with_rows_set(matrix, is_empty, 0)) for view, matrix in pairs]

    def unweighted(self, matrices: list[Matrix]) -> list[Matrix]:
        """Encoded views as their own encoders gave them."""
        return self._weighted(matrices, power=-1)

    def _weighted(self, matrices: list[Matrix], power: int = 1) -> list[Matrix]:
        if self.factors is None:
            return matrices
        by_view = self._by_view(self.factors**power)
        return [weights.scaled(matrix, own) for matrix, own in zip(matrices, by_view, strict=True)]

    def _by_view(self, joined: np.ndarray) -> list[np.ndarray]:
        """An array whose last axis holds all the encoded features, cut into each view's."""
        ends = np.cumsum([view.width for view in self.views])
        return np.split(joined, ends[:-1], axis=-1)

    def with_dates(self, order: DateOrder) -> "Encoding":
        """For a file that writes its dates in another order than that of the fit."""
        views = []
        for view in self.views:
            if isinstance(view.encoder, TableEncoder):
                view = replace(view, encoder=view.encoder.with_dates(day_first=order == "day-first"))
            views.append(view)
        return replace(self, views=views)

    @property
    def feature_names(self) -> list[str]:
        """Of the encoded columns, for messages."""
        names = []
        for view in self.views:
            prefix = f"{view.name}: " if len(self.views) > 1 else ""
            kind = "column" if isinstance(view.encoder, Plain) else "component"
            names += [prefix + (name if isinstance(name, str) else f"{kind} {name + 1}") for name in view.names]
        return names

    @property
    def columns(self) -> list[str]:
        return [name for view in self.views for name in view.columns or []]

    @property
    def width(self) -> int:
        return sum(view.width for view in self.views)

    @property
    def image_shape(self) -> list[int] | None:
        """If the features are one picture."""
        return self.views[0].image_shape if len(self.views) == 1 else None

    @property
    def scale(self) -> str:
        """How plain numbers were scaled: "columns", "none", or "mixed" if the views differ."""
        scalings = [view.encoder for view in self.views if isinstance(view.encoder, Plain)]
        scalings += [block.scaling for block in self.blocks(Numbers)]
        scales = {"none" if scaling.spreads is None else "columns" for scaling in scalings}
        if len(scales) > 1:
            return "mixed"
        return scales.pop() if scales else "none"

    def blocks(self, *kinds: type) -> list[Any]:
        tables = [view.encoder for view in self.views if isinstance(view.encoder, TableEncoder)]
        return [block for table in tables for block in table.blocks if isinstance(block, kinds)]

    def treatments(self) -> dict[str, str]:
        """Say what became of each column of a table, and how each other view is read as a whole."""
        treatments: dict[str, str] = {}
        for view in self.views:
            if isinstance(view.encoder, TableEncoder):
                treatments |= {name: f"set aside: {why}" for name, why in view.encoder.set_aside.items()}
            else:
                treatments[view.name] = getattr(view.encoder, "name", type(view.encoder).__name__.lower())
                treatments |= dict.fromkeys(view.set_aside, "set aside: no feature")
        for block in self.blocks(Numbers):
            treatments |= dict.fromkeys(block.columns, "number")
            treatments |= {name: "date" for name, _ in block.dates}
        for block in self.blocks(Category):
            treatments[block.column] = "category"
        for block in self.blocks(Media):
            treatments[block.column] = "image" if block.image_size else "text"
        return treatments

    def pretrained_features(self, matrices: list[Matrix]) -> pd.DataFrame | None:
        """The part of these encoded rows that came from a pretrained encoder, as it gave it."""
        found = []
        for view, matrix in zip(self.views, self.unweighted(matrices), strict=True):
            if not isinstance(view.encoder, TableEncoder):
                continue
            for block, part in view.encoder.by_block(matrix):
                if isinstance(block, Media) and block.encoder is not None:
                    found.append(block.invert(part).astype(np.float32))
        return pd.concat(found, axis=1) if found else None

    def transform(self, dataset: Dataset, method: str) -> list[Matrix]:
        """One matrix for each view. `method` is the model's name, for messages."""
        return self.filled(self.transform_with_gaps(dataset, method))

    def transform_with_gaps(self, dataset: Dataset, method: str) -> list[Matrix]:
        """Encode each view. A row with no value or count in any of them is NaN in all."""
        paired = self.paired(dataset)
        no_values = np.all([lacks_values(data) for data in paired if data is not None], axis=0)
        matrices = []
        for view, data in zip(self.views, paired, strict=True):
            if data is None:
                matrices.append(self._absent_view(view, dataset.shape[0], method))
                continue
            if no_values.any() and not isinstance(view.encoder, TableEncoder):
                data = zeroed(view.as_matrix(data), no_values)
            matrices.append(view.transform(data, self.allow_missing, method))
        is_empty = no_values | self.empty_rows(paired, matrices)
        return self._weighted([with_rows_set(matrix, is_empty, np.nan) for matrix in matrices])

    def empty_rows(self, paired: list[Any], matrices: list[Matrix]) -> np.ndarray:
        """Find the rows for which no view has a value, or a count."""
        is_empty = np.ones(matrices[0].shape[0], bool)
        for view, data, matrix in zip(self.views, paired, matrices, strict=True):
            has_counts = data is not None and isinstance(view.encoder, Counts | Abundances)
            is_empty &= depths(view.as_matrix(data)) == 0 if has_counts else is_blank(matrix)
        return is_empty

    @property
    def counts(self) -> Counts | None:
        """The encoder, if the features are the components of one view of counts and nothing else."""
        encoder = self.views[0].encoder
        return encoder if isinstance(encoder, Counts) and len(self.views) == 1 and self.factors is None else None

    def expression(self, dataset: Dataset) -> Matrix | None:
        """Give the rows' `Counts.expression`, if the features are such counts."""
        if self.counts is None:
            return None
        view = self.views[0]
        data = view.as_matrix(self.paired(dataset)[0])
        return self.counts.expression(zeroed(data, lacks_values(data)), view.columns, view_in_words(view.name))

    def cell_quality(self, dataset: Dataset) -> dict[str, np.ndarray]:
        """Measure each cell's depth and mitochondrial share, in the first view that holds counts of named genes."""
        for position, view in enumerate(self.views):
            is_raw = isinstance(view.encoder, Counts) and view.encoder.log_base is None
            if is_raw and view.columns not in (None, numbered_names(view.shape[0])):
                data = self.paired(dataset)[position]
                return {} if data is None else cell_quality(view.as_matrix(data))
        return {}

    def _absent_view(self, view: ViewEncoding, n_rows: int, method: str) -> np.ndarray:
        """Rows of NaN in its place, if the method can take them."""
        lack = f"The data lacks the view {view.name!r}"
        if view.columns:
            lack += f" ({listing(view.columns, 3)})"
        if not self.allow_missing:
            raise InputError(f"{lack}, which {method} needs. Give it too (--view NAME=FILE for a file of its own).")
        warn(f"{lack}, so the labels rest on the other views.", DataWarning)
        return np.broadcast_to(np.nan, (n_rows, view.width))

    def paired(self, dataset: Dataset) -> list[Any]:
        """The data for each view, with gaps in place of the codes for them. None for a view that is absent."""
        paired = []
        for view, data in zip(self.views, self._matched(dataset), strict=True):
            if isinstance(data, pd.DataFrame):
                data = self._renumbered(data)
                self._require_numbered_columns(data, view)
            paired.append(None if data is None else blanked(data, self.missing, view.columns))
        return paired

    def own_columns(self, dataset: Dataset, further: Collection[str]) -> Dataset:
        """Arrange a dataset in these views, each with only its columns. A `further` one joins the first that has it.

        Counts that lack some of the fitted genes keep all theirs.
        """
        views = {}
        unplaced = [name for name in further if name not in self.columns]
        left_out: list[str] = []
        for view, data in zip(self.views, self._matched(dataset), strict=True):
            if data is None:
                continue
            names = pd.Index(data.columns or [] if isinstance(data, NamedMatrix) else [])
            if is_table := isinstance(data, pd.DataFrame):
                data = with_text_names(self._renumbered(data))
                names = data.columns
            if view.columns and pd.Index(view.columns).isin(names).all():
                own = list(dict.fromkeys([*view.columns, *names.intersection(unplaced)]))
                unplaced = [name for name in unplaced if name not in own]
                left_out += list(names.difference([*self.columns, *self.treatments(), *further], sort=False))
                data = data[own] if is_table else data.with_columns(names.get_indexer(own))
            views[view.name] = data
        if left_out:
            notice(
                f"Left out {listing(list(dict.fromkeys(left_out)))}, which the earlier model did not use. "
                "--continuous, --categorical or --text makes one a feature."
            )
        width = dataset.source.numbered_width or self.source.numbered_width
        return Dataset(views, replace(dataset.source, numbered_width=width))

    def _matched(self, dataset: Dataset) -> list[Any]:
        """By name, by position or from one table."""
        names = [view.name for view in self.views]
        given = assays.as_separated(dataset.views, {view.name: view.columns for view in self.views})
        is_one_table = list(given) == [ONLY_VIEW] and len(names) > 1
        if set(given) <= set(names) and not dataset.listed and not is_one_table:
            return [given.get(name) for name in names]
        if dataset.listed == len(names):
            return [given.get(str(position)) for position in range(len(names))]
        table = given.get(ONLY_VIEW)
        if table is not None and set(given) - {ONLY_VIEW} <= set(names):
            if len(names) == 1 and len(given) == 1:
                return [table]
            if isinstance(table, pd.DataFrame):
                shared = {view.name: table for view in self.views if self._is_in(table, view)}
                separate = {name: data for name, data in given.items() if name != ONLY_VIEW}
                return [separate.get(name, shared.get(name)) for name in names]
        raise InputError(
            f"The model was fitted on the views {listing(names)}, but got {listing(given)}. "
            "Use the same names, or in Python a list with None for an absent one."
        )

    def _is_in(self, table: pd.DataFrame, view: ViewEncoding) -> bool:
        """Whether a table has any of a view's columns. A name that two tables used could belong to either."""
        own = set(view.columns or ())
        if own.isdisjoint(column_names(self._renumbered(table))):
            return False
        if self.source.from_file and view.name not in self.source.joined_views:
            return True  # the view came from the main file, as this table does
        others = {name for other in self.views if other is not view for name in other.columns or ()}
        return own.isdisjoint(others)

    def _renumbered(self, table: pd.DataFrame) -> pd.DataFrame:
        """For a model whose file gave its columns no names, the table with the columns that stand for those."""
        width = self.source.numbered_width
        if not width:
            return table
        if list(table.columns) == list(range(table.shape[1])):
            return table.set_axis(table.columns + 1, axis=1)  # pandas numbers from 0, the command from 1
        names = column_names(table)
        numbers = numbered_names(width)
        vectors = spread_vectors(names, width)
        if len(vectors) == 1 and set(numbers).isdisjoint(names):
            return table.rename(columns=dict(zip(vectors[0], numbers, strict=True)))
        return table

    def _require_numbered_columns(self, table: pd.DataFrame, view: ViewEncoding) -> None:
        """Asking for the columns '1', '2', … by name would not tell the user what to do."""
        width = self.source.numbered_width
        own = view.columns or []
        is_numbered = width > 1 and bool(own) and all(name.isdecimal() for name in own)
        if is_numbered and set(own).isdisjoint(column_names(table)):
            raise InputError(
                f"The model was fitted on {width:,} columns without names, so it cannot tell which of "
                f"{listing(table.columns, 4)} they are. Give them in their order as a .npy file, as a table with "
                f"--no-header, or as the only column of vectors of {width:,} numbers."
            )

    def invert(self, joined: np.ndarray, index: pd.Index | None = None) -> Any:
        """Encoded rows in the user's columns and units: one table or array, or a dict of them by view."""
        parts = self.unweighted(self._by_view(joined))
        views = {view.name: view.invert(part, index) for view, part in zip(self.views, parts, strict=True)}
        return views if len(views) > 1 else views[self.views[0].name]


def require_known_names(inputs: Inputs, dataset: Dataset, confounders: list[str]) -> None:
    """Refuse codes or weights for a column or view that is not there."""
    if not (inputs.missing or inputs.feature_weights):
        return
    columns: list[str] = []
    for view in dataset.views.values():
        columns += column_names(view) if isinstance(view, pd.DataFrame) else getattr(view, "columns", None) or []
    for pattern in inputs.missing or {}:
        if pattern not in (EVERY_COLUMN, *confounders) and not matching(pattern, columns):
            raise unknown_name("feature or confounder", pattern, [*columns, *confounders])
    for pattern in inputs.feature_weights or {}:
        if pattern not in dataset.views and not matching(pattern, columns):
            raise unknown_name("feature or view", pattern, [*dataset.views, *columns])


def _announce_codes(missing: dict[str, list[str]]) -> None:
    columns: dict[str, list[str]] = {}
    for pattern, codes in missing.items():
        columns.setdefault(listing(codes), []).append(pattern)
    told = [f"{codes} in {'every feature' if EVERY_COLUMN in own else listing(own)}" for codes, own in columns.items()]
    if told:
        notice(f"Read as missing: {'; '.join(told)}.")


def _warn_of_constant_views(views: list[ViewEncoding], matrices: list[Matrix]) -> None:
    for view, matrix in zip(views, matrices, strict=True):
        _, spreads = column_moments(matrix)
        if not spreads.any():
            warn(f"Nothing varies in {view_in_words(view.name)}, so it cannot help. Leave it out.", DataWarning)
