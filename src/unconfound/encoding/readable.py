"""Some rows as the user knows them: their own columns and units, genes, words and pictures."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Literal

import numpy as np
import pandas as pd
from scipy import sparse

from unconfound.data.dataset import FOLDER, ONLY_VIEW, Dataset
from unconfound.data.feature_names import are_taxa, last_rank
from unconfound.data.gene_names import symbols_of
from unconfound.data.matrices import Matrix, column_medians, dense
from unconfound.encoding import cells
from unconfound.encoding.categories import Category
from unconfound.encoding.count_scales import unlogged
from unconfound.encoding.counts import Counts, per_ten_thousand
from unconfound.encoding.images import as_picture, read_image
from unconfound.encoding.media import Media
from unconfound.encoding.numbers import Numbers, Plain
from unconfound.encoding.signals import Signals
from unconfound.encoding.tables import TableEncoder
from unconfound.encoding.view import ViewEncoding, with_text_names
from unconfound.encoding.views import Encoding
from unconfound.encoding.words import word_counts
from unconfound.errors import InputError
from unconfound.findings import withheld

Kind = Literal["number", "date", "category", "gene", "word"]
FEWEST_WITH_A_TRAIT = 5  # rows; a trait of fewer is chance, and could identify them
PICTURE_SIZE = 64  # pixels a side, for the report's thumbnails
_LONGEST_PHRASE = 44  # characters of a feature's name
_SHORTEST_EMBEDDING = 48  # numbered columns; fewer could be the questions on a form
_ENDS = {"number": ("low", "high"), "date": ("early", "late")}


def fewest_with_a_trait(sizes: Any, usual_size: float) -> Any:
    """Count the rows of a cluster that must have a trait: five, or a third if it and the usual one are small."""
    return np.clip(np.maximum(sizes, usual_size) // 3, 2, FEWEST_WITH_A_TRAIT)


@dataclass(frozen=True)
class Features:
    """Columns of one kind. Dates are in days, categories and words are 0 or 1, and genes are log counts per 10,000."""

    kind: Kind
    names: list[str]
    values: Matrix  # NaN where unknown
    columns: list[str]  # the column of the data that each comes from
    present: np.ndarray | None = None  # the rows that have these features, if some lack their whole view

    @property
    def marks_by_presence(self) -> bool:
        """A gene, a word or a category is known by where it is present, and a measurement by either end."""
        return self.kind not in ("number", "date") or (sparse.issparse(self.values) and self.values.min() >= 0)

    def thresholds(self) -> np.ndarray | None:
        """A row has a measurement if it lies over the median, and any other feature if that is over 0."""
        if self.marks_by_presence or sparse.issparse(self.values):
            return None
        return column_medians(self.values)

    def marks(self, by_presence: bool, rows: np.ndarray) -> Iterator[tuple[int, Matrix, list[str]]]:
        """Give each direction in which the features can mark a row, the rows so marked, and the words for that.

        A measurement is low or high against the median of `rows`. If none lies beyond it, it is named by that value.
        """
        has_lineages = self.kind != "category" and are_taxa(self.names)
        names = [_shortened(last_rank(name) if has_lineages else name) for name in self.names]
        if by_presence:
            yield 1, self.values > 0, names
            return
        values = dense(self.values)
        medians = column_medians(values[rows])
        for sign, word in zip((-1, 1), _ENDS[self.kind], strict=True):
            is_beyond = sign * (values - medians) > 0
            is_the_end = ~is_beyond.any(0) & (self.kind == "number")
            phrases = [
                f"{name} = {median:.7g}" if is_at else f"{word} {name}"
                for name, median, is_at in zip(names, medians, is_the_end, strict=True)
            ]
            yield sign, np.where(is_the_end, values == medians, is_beyond), phrases

    def only(self, chosen: np.ndarray) -> "Features":
        names = [self.names[position] for position in chosen]
        return Features(
            self.kind, names, self.values[:, chosen], [self.columns[position] for position in chosen], self.present
        )

    def with_gaps(self) -> "Features":
        """With NaN in the rows that lack the view. That makes them dense, so they should be few."""
        if self.present is None:
            return self
        return replace(self, values=np.where(self.present[:, None], dense(self.values), np.nan), present=None)

    def __getitem__(self, rows: np.ndarray) -> "Features":
        return replace(self, values=self.values[rows], present=None if self.present is None else self.present[rows])


@dataclass
class Readable:
    """The sampled rows in the user's own terms, from which clusters are described."""

    features: list[Features] = field(default_factory=list)
    cells: dict[str, pd.Series] = field(default_factory=dict)  # a table's own columns
    texts: list[str] = field(default_factory=list)  # which of them are free text
    picture: Callable[[int], np.ndarray | None] | None = None  # from a position among the rows to RGB from 0 to 1
    picture_size: int = PICTURE_SIZE  # at which files are read

    @classmethod
    def of(cls, dataset: Dataset, encoding: Encoding, rows: np.ndarray, picture_size: int = PICTURE_SIZE) -> "Readable":
        readable = cls(picture_size=picture_size)
        dataset = dataset if len(rows) == dataset.shape[0] else dataset[rows]
        with withheld():  # the encoding has given them
            for view, data in zip(encoding.views, encoding.paired(dataset), strict=True):
                if data is not None:
                    readable.add_view(view, data, is_only=len(encoding.views) == 1)
        readable._prefer_words(dataset.notes)
        return readable

    def _prefer_words(self, notes: pd.DataFrame | None) -> None:
        """Describe an embedding's rows by the texts among or beside them, since its columns tell a reader nothing."""
        if notes is not None and not any(len(_telling(each)) for each in self.features) and self.picture is None:
            for _, column in notes.items():
                with suppress(InputError):  # a column that is no feature need not be fit for one
                    if cells.Column(column).kind() == "text":
                        self.add_text(column)
        if any(each.kind == "word" for each in self.features):
            self.features = [each.only(own) for each in self.features if len(own := _telling(each))]

    def __getitem__(self, rows: np.ndarray) -> "Readable":
        features = [each[rows] for each in self.features]
        own_cells = {name: column.iloc[rows] for name, column in self.cells.items()}
        picture = self.picture
        return Readable(features, own_cells, self.texts, picture and (lambda position: picture(rows[position])))

    def add_view(self, view: ViewEncoding, data: Any, *, is_only: bool) -> None:
        if isinstance(view.encoder, TableEncoder) and isinstance(data, pd.DataFrame):
            self._add_table(view.encoder, with_text_names(data))
        else:
            self._add_matrix(view, data, "" if is_only else f"{view.name}: ")

    def add_text(self, column: pd.Series) -> None:
        name = str(column.name)
        self.texts.append(name)
        self.cells[name] = column
        words, found = word_counts(cells.as_text(column).fillna(""))
        self._add("word", words, found, [name] * len(words))

    def _add(self, kind: Kind, names: list[str], values: Matrix, columns: list[str] | None = None) -> None:
        if names:
            self.features.append(Features(kind, names, values, columns or names))

    def _add_table(self, table: TableEncoder, frame: pd.DataFrame) -> None:
        self.cells |= {name: frame[name] for name in table.columns}
        for block in table.blocks:
            if isinstance(block, Numbers):
                values = Numbers(block.columns, block.dates, Plain(len(block.columns))).transform(frame, ONLY_VIEW)
                is_date = np.isin(block.columns, list(dict(block.dates)))
                columns = np.array(block.columns, object)
                self._add("number", list(columns[~is_date]), values[:, ~is_date])
                self._add("date", list(columns[is_date]), values[:, is_date])
            elif isinstance(block, Category):
                names = [f"{block.column} = {value}" for value in block.values]
                indicators = replace(block, weight=1.0).transform(frame, ONLY_VIEW).astype(np.float32)
                self._add("category", names, indicators, [block.column] * block.width)
            elif block.image_size is None:
                self.add_text(frame[block.column])
            else:
                self.picture = _from_files(block, frame, self.picture_size)

    def _add_matrix(self, view: ViewEncoding, raw: Any, prefix: str) -> None:
        data = view.as_matrix(raw)
        columns = data.columns or [f"column {number + 1}" for number in range(data.shape[1])]
        if isinstance(view.encoder, Counts):
            genes = np.flatnonzero(pd.Index(columns).isin(view.columns or columns))
            counts = sparse.csr_array(data.matrix)
            counts = unlogged(counts if len(genes) == len(columns) else counts[:, genes], view.encoder.log_base)
            logs = per_ten_thousand(counts, np.arange(len(genes)), view.name).log1p()
            if data.present is not None:  # the matrix holds only the rows that have this view
                logs = sparse.csr_array(logs[data.present.cumsum() - 1] * data.present[:, None])
            symbols = symbols_of(columns, data.other_names)
            names = [prefix + symbols[gene] for gene in genes]
            self.features.append(Features("gene", names, logs, [columns[gene] for gene in genes], data.present))
        elif view.image_shape:
            self.picture = lambda position: as_picture(data.matrix[position])
        elif isinstance(view.encoder, Signals):
            summaries = view.encoder.invert(dense(view.transform(raw, True, "")))
            self._add("number", [f"{prefix}channel {name}" for name in summaries], summaries.to_numpy())
        elif isinstance(view.encoder, Plain) and len(view.shape) == 1 and data.present is None:
            self._add("number", [prefix + name for name in columns], data.matrix, columns)
        elif len(view.shape) == 1:
            values = view.invert(dense(view.transform(raw, True, "")), None)
            names = view.names if view.columns else [f"column {number + 1}" for number in pd.DataFrame(values)]
            sources = list(values) if view.columns else names
            self._add("number", [prefix + name for name in names], np.asarray(values), sources)


def _telling(features: Features) -> np.ndarray:
    """Find the features that are not of an embedding, which is a long numbered series of signed numbers."""
    if features.kind != "number" or not (features.values < 0).sum():
        return np.arange(len(features.names))
    stems = pd.Series(features.names).str.replace(r"\d+", "#", regex=True)
    return np.flatnonzero(stems.map(stems.value_counts()) < _SHORTEST_EMBEDDING)


def _shortened(name: str) -> str:
    """Cut out the middle of a long name, since its end often tells it from others."""
    kept = _LONGEST_PHRASE // 2
    return name if len(name) <= _LONGEST_PHRASE else f"{name[: kept - 1]}…{name[-kept:]}"


def _from_files(media: Media, frame: pd.DataFrame, size: int) -> Callable[[int], np.ndarray | None]:
    paths = cells.as_text(frame[media.column])
    folder = frame.attrs.get(FOLDER, "")

    def picture(position: int) -> np.ndarray | None:
        path = paths.iloc[position]
        return None if pd.isna(path) else read_image(Path(folder, path), size)

    return picture
