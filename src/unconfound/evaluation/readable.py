"""Some rows as the user knows them: their own columns and units, genes, words and pictures."""

from collections.abc import Callable
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.feature_extraction.text import ENGLISH_STOP_WORDS, CountVectorizer

from unconfound.data.dataset import FOLDER, ONLY_VIEW, Dataset
from unconfound.data.groups import NA, folded, group_codes
from unconfound.data.matrices import Matrix, dense
from unconfound.encoding import cells
from unconfound.encoding.antibodies import Antibodies
from unconfound.encoding.categories import Category
from unconfound.encoding.count_scales import unlogged
from unconfound.encoding.counts import Counts, per_ten_thousand
from unconfound.encoding.images import as_picture, read_image
from unconfound.encoding.media import Media
from unconfound.encoding.numbers import Numbers, Plain
from unconfound.encoding.signals import Signals
from unconfound.encoding.tables import TableEncoder
from unconfound.encoding.view import ViewEncoding, column_names
from unconfound.encoding.views import Encoding

Kind = Literal["number", "date", "level", "gene", "word"]
PICTURE_SIZE = 64  # pixels a side, for the report's thumbnails
_MOST_WORDS = 5_000  # the commonest; rarer ones are in too few of the sampled texts to mark a cluster
_KEPT_STOP_WORDS = {
    "not",
    "no",
    "never",
    "nothing",
    "cannot",
    "too",
    "very",
    "well",
}  # stop words that carry an opinion


@dataclass(frozen=True)
class Features:
    """Columns of one kind. Dates are in days, levels and words are 0 or 1, and genes are log counts per 10,000."""

    kind: Kind
    names: list[str]
    values: Matrix  # NaN where unknown


@dataclass
class Readable:
    """The sampled rows in the user's own terms, from which clusters are described."""

    features: list[Features] = field(default_factory=list)
    cells: dict[str, pd.Series] = field(default_factory=dict)  # a table's own columns
    texts: list[str] = field(default_factory=list)  # which of them are free text
    picture: Callable[[int], np.ndarray | None] | None = None  # from a position among the rows to RGB from 0 to 1

    @classmethod
    def of(cls, dataset: Dataset, encoding: Encoding, views: list[Matrix], rows: np.ndarray) -> "Readable":
        """`views` holds the whole dataset, encoded. `rows` are the ones to read."""
        readable = cls()
        for view, raw, encoded in zip(
            encoding.views, encoding.paired(dataset), encoding.unweighted(views), strict=True
        ):
            if isinstance(view.encoder, TableEncoder) and isinstance(raw, pd.DataFrame):
                readable._add_table(view.encoder, raw.set_axis(column_names(raw), axis=1).iloc[rows])
            elif raw is not None:
                readable._add_matrix(view, raw, encoded[rows], rows, is_only=len(views) == 1)
        return readable

    def _add_table(self, table: TableEncoder, frame: pd.DataFrame) -> None:
        self.cells |= {name: frame[name] for name in table.columns}
        for block in table.blocks:
            if isinstance(block, Numbers):
                values = Numbers(block.columns, block.dates, Plain(len(block.columns))).transform(frame, ONLY_VIEW)
                is_date = np.isin(block.columns, list(dict(block.dates)))
                names = np.array(block.columns, object)
                self.features.append(Features("number", list(names[~is_date]), values[:, ~is_date]))
                self.features.append(Features("date", list(names[is_date]), values[:, is_date]))
            elif isinstance(block, Category):
                self.features.append(_levels(block, frame[block.column]))
            elif block.image_size is None:
                self.texts.append(block.column)
                self.features += word_features(cells.as_text(frame[block.column]).fillna(""))
            else:
                self.picture = _from_files(block, frame)

    def _add_matrix(self, view: ViewEncoding, raw: Any, encoded: Matrix, rows: np.ndarray, *, is_only: bool) -> None:
        data = view.as_matrix(raw)
        prefix = "" if is_only else f"{view.name}: "
        names = [prefix + name for name in data.columns or (f"column {n + 1}" for n in range(data.shape[1]))]
        if isinstance(view.encoder, Counts):
            present = np.ones(data.shape[0], bool) if data.present is None else data.present
            stored_at = present.cumsum() - 1  # the matrix holds only the rows that have this view
            counts = sparse.csr_array(data.matrix[stored_at[rows]]) * present[rows, None]
            genes = np.flatnonzero(np.isin(data.columns, view.columns or data.columns)) if data.columns else slice(None)
            counts = unlogged(sparse.csr_array(counts)[:, genes], view.encoder.log_base)
            logs = per_ten_thousand(counts, np.arange(counts.shape[1]), view.name).log1p()
            self.features.append(Features("gene", np.array(names, object)[genes].tolist(), logs))
        elif isinstance(view.encoder, Antibodies):
            names = [prefix + name for name in view.names]
            self.features.append(Features("number", names, view.encoder.invert(dense(encoded))))
        elif isinstance(view.encoder, Signals):
            summaries = view.encoder.invert(dense(encoded))
            self.features.append(Features("number", [f"{prefix}channel {n}" for n in summaries], summaries.to_numpy()))
        elif view.image_shape:
            self.picture = lambda position: as_picture(data.matrix[rows[position]])
        elif len(view.shape) == 1 and isinstance(view.encoder, Plain):
            values = data.matrix[rows] if data.present is None else view.encoder.invert(dense(encoded))
            self.features.append(Features("number", names, values))


def _levels(category: Category, column: pd.Series) -> Features:
    codes, spellings = group_codes(column, keep_na=NA in category.levels)
    values = np.array([*map(folded, spellings), ""], object)[codes]
    levels = np.array([folded(level) for level in category.levels], object)
    found = values[:, None] == levels
    names = [f"{category.column} = {level}" for level in category.levels]
    return Features("level", names, np.where((codes < 0)[:, None], np.nan, found))


def word_features(texts: pd.Series) -> list[Features]:
    counter = CountVectorizer(
        binary=True, stop_words=list(ENGLISH_STOP_WORDS - _KEPT_STOP_WORDS), max_features=_MOST_WORDS
    )
    try:
        found = counter.fit_transform(texts)
    except ValueError:  # no words at all
        return []
    return [Features("word", list(counter.get_feature_names_out()), sparse.csr_array(found, dtype=np.float32))]


def _from_files(media: Media, frame: pd.DataFrame) -> Callable[[int], np.ndarray | None]:
    paths = cells.as_text(frame[media.column])
    folder = frame.attrs.get(FOLDER, "")

    def picture(position: int) -> np.ndarray | None:
        path = paths.iloc[position]
        return None if pd.isna(path) else read_image(Path(folder, path), PICTURE_SIZE)

    return picture
