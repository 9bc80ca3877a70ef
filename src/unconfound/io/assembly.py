"""From the files and flags of a command to a Dataset."""

from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import pandas as pd

from unconfound.data.dataset import ONLY_VIEW, Dataset, NamedMatrix, Source, stacked_tables
from unconfound.data.long_cells import require_short
from unconfound.data.matrices import side_by_side
from unconfound.data.rows import Rows
from unconfound.errors import InputError, listing, unknown_name
from unconfound.findings import notice, withheld
from unconfound.io import joining, single_cell
from unconfound.io.orientation import Clues, possible_ids, sample_columns
from unconfound.io.readers import members
from unconfound.io.reading import ENDINGS, read_table
from unconfound.io.selection import possible_names, select
from unconfound.io.several import read_input
from unconfound.io.table import FILE, ReadOptions, Roles, Table
from unconfound.io.transposing import with_samples_as_rows

_MAIN_VIEW = "main"


@dataclass(frozen=True)
class Columns:
    """What the flags say of the columns."""

    confounders: Sequence[str] = ()
    verbatim: Sequence[str] = ()  # to be read as typed, though they may look like numbers
    id: str | None = None
    truth: str | None = None
    drop: Sequence[str] = ()
    views: Sequence[str] = ()  # each is NAME=COLUMNS or NAME=FILE
    metadata: Path | None = None
    keep: Sequence[str] = ()
    labels: str | None = None  # clusters to audit; there then need be no features
    embedding: str | None = None  # the space that they were found in: columns, an obsm entry or a file
    known: str | None = None  # labels that some rows already have
    may_lack_confounders: bool = False  # a file with none of them is then one group
    weights: str | None = None
    more_inputs: Sequence[Path] = ()  # files whose rows follow those of the main one
    measured: Sequence[str] = ()  # to be read as numbers, though they may have value labels
    outcomes: Sequence[str] = ()  # to describe the clusters by
    sample: str | None = None  # the donor or the like, whose rows are not independent

    def files(self) -> list[Path]:
        """Those that are read besides the main one."""
        return [*self.more_inputs, *self.joined_files()]

    def joined_files(self) -> list[Path]:
        """Those that bring more columns for the same rows."""
        others = [path for path in (self.metadata, self.embedding_file) if path is not None]
        return [*self.view_files, *others]

    def roles(self, usual_id: str | None) -> Roles:
        """`usual_id` is the id column that a model was fitted with."""
        names = (self.id, usual_id, self.truth, self.labels, self.known, self.sample, *self.verbatim)
        verbatim = [name for name in names if name]
        unused = [name for text in self.drop for name in possible_names(text)]
        return Roles(verbatim, [*self.confounders, *self.keep], unused, self.measured)

    def confounders_of(self, frame: pd.DataFrame) -> Sequence[str]:
        """Those that this table must have."""
        lacks_all = not any(name in frame for name in self.confounders)
        return () if self.may_lack_confounders and lacks_all else self.confounders

    @property
    def with_a_role(self) -> list[str]:
        single = (self.id, self.truth, self.labels, self.known, self.weights, self.sample)
        return [*self.confounders, *self.keep, *self.outcomes, *(name for name in single if name is not None)]

    @property
    def view_files(self) -> list[Path]:
        _, files = _parse_views(self.views)
        return list(files.values())

    @property
    def embedding_file(self) -> Path | None:
        if self.embedding is None or not _names_a_file(self.embedding):
            return None
        return Path(self.embedding).expanduser()


@dataclass(frozen=True)
class Beside:
    """What other files hold about the rows of one that is read in parts, in the order of those rows."""

    metadata: pd.DataFrame
    row_names: str | None
    views: dict[str, pd.DataFrame]
    embedding: pd.DataFrame | None

    @classmethod
    def of(
        cls, path: Path, reading: ReadOptions, columns: Columns, usual_id: str | None, chunks: Iterable[Table]
    ) -> "Beside":
        """Join the other files to the ids of all these chunks."""
        metadata = _metadata(reading, columns, usual_id)
        wanted = {columns.id, usual_id, FILE, *(() if metadata is None else metadata.frame)}
        keys: list[Table] = []
        for chunk in chunks:
            own = [name for name in chunk.frame if name in wanted or name == chunk.row_names]
            keys.append(replace(chunk, frame=chunk.frame[own].copy(), views={}, annotations=()))
        table = replace(keys[0], frame=stacked_tables([each.frame for each in keys], ignore_index=True))
        if columns.metadata is not None and metadata is not None:
            table = joining.with_metadata(table, metadata, columns.metadata, columns.id or usual_id)
        _require_columns(table, path, [columns.id] if columns.id else [])
        id_column = columns.id or _find_id_column(table, usual_id)
        views = _joined_views(_parse_views(columns.views)[1], reading, table, id_column, columns.verbatim)
        embedding = _embedding(path, reading, columns, table, id_column) if columns.embedding_file else None
        if embedding is not None and len(embedding) != len(table.frame):
            raise InputError(f"{columns.embedding} needs one row for each of the {len(table.frame):,} of {path}.")
        return cls(table.frame[list(table.annotations)], table.row_names, views, embedding)

    def __getitem__(self, rows: slice) -> "Beside":
        views = {name: view.iloc[rows] for name, view in self.views.items()}
        embedding = None if self.embedding is None else self.embedding.iloc[rows]
        return Beside(self.metadata.iloc[rows], self.row_names, views, embedding)


def for_fit(
    path: Path,
    reading: ReadOptions,
    columns: Columns,
    table: Table | None = None,
    beside: Beside | None = None,
    usual_id: str | None = None,
) -> Rows:
    """Read the rows of a fit or an audit. `table` and `beside` are a chunk that has already been read."""
    selections, files = _parse_views(columns.views)
    table, id_column = _main_table(path, reading, columns, usual_id, table, beside)
    frame = table.frame
    joined = _joined_views(files, reading, table, id_column, columns.verbatim, beside)
    if beside is not None and beside.embedding is not None:
        embedding = beside.embedding
    else:
        embedding = _embedding(path, reading, columns, table, id_column)
    dropped = _dropped(columns.drop, table, joined)

    # A column that has another role is not a feature.
    named = {id_column, *columns.with_a_role}
    if isinstance(embedding, pd.DataFrame) and not columns.embedding_file:
        named |= set(embedding)
    reserved = {name for name in named | dropped if name}

    views: dict[str, Any]
    if selections:
        views = _selected_views(frame, selections, reserved)
    elif table.views:
        views = {name: view for name, view in _own_views(table, joined).items() if name not in dropped}
    else:
        views = _view_of_free_columns(path, table, reserved, joined)
    for name, view in joined.items():
        views[name] = view[[column for column in view if column not in reserved]]
    lacks_features = not views and columns.labels is None
    if lacks_features or any(view.shape[1] == 0 for view in views.values()):
        raise InputError("No column is left to be a feature. Each file needs columns besides those that you named.")

    source = Source(
        from_file=True,
        layer=reading.layer,
        obsm=reading.obsm,
        id_column=id_column,
        numbered_width=_numbered_width(table),
        joined_views=list(joined),
    )
    return _with_roles(Dataset(views, source, notes=_notes(table, reserved)), frame, columns, id_column, embedding)


def for_prediction(
    path: Path,
    reading: ReadOptions,
    columns: Columns,
    source: Source,
    fitted: list[str],
    table: Table | None = None,
    beside: Beside | None = None,
) -> Rows:
    """`fitted` holds the names of the model's features, if it knows them."""
    selections, files = _parse_views(columns.views)
    if selections:
        raise InputError("The model knows its views' columns, so predict takes only --view NAME=FILE.")
    table, id_column = _main_table(path, reading, columns, source.id_column, table, beside, fitted)
    columns = replace(columns, confounders=columns.confounders_of(table.frame))
    reserved = {name for name in (id_column, *columns.with_a_role) if name}
    numbers_have_shifted = _numbered_width(table) not in (0, source.numbered_width)
    views: dict[str, Any]
    if table.views:
        views = _own_views(table, files)
    elif not fitted or numbers_have_shifted:
        views = {ONLY_VIEW: _features_by_position(path, table, reserved, fitted)}
    else:
        views = {ONLY_VIEW: table.frame}  # the model picks its columns by name
    views |= _joined_views(files, reading, table, id_column, columns.verbatim, beside)
    return _with_roles(Dataset(views, notes=_notes(table, reserved)), table.frame, columns, id_column)


def table_for_prediction(
    path: Path, reading: ReadOptions, columns: Columns, source: Source, fitted: list[str]
) -> Table:
    """The whole table, with any metadata, as `for_prediction` would read it."""
    return _main_table(path, reading, columns, source.id_column, None, None, fitted)[0]


def _with_roles(
    dataset: Dataset, frame: pd.DataFrame, columns: Columns, id_column: str | None, embedding: Any = None
) -> Rows:
    """Put each column that has a role beside the features."""
    return Rows(
        dataset=dataset,
        ids=_ids(frame, id_column),
        confounder=_each_once(frame, columns.confounders),
        keep=_each_once(frame, columns.keep) if columns.keep else None,
        outcomes=_each_once(frame, columns.outcomes) if columns.outcomes else None,
        known=None if columns.known is None else frame[[columns.known]],
        weights=None if columns.weights is None else frame[[columns.weights]],
        truth=None if columns.truth is None else frame[columns.truth],
        labels=None if columns.labels is None else frame[columns.labels],
        samples=None if columns.sample is None else frame[columns.sample],
        embedding=embedding,
        is_numbered=id_column is None,
    )


def _dropped(flags: Sequence[str], table: Table, joined: dict[str, pd.DataFrame]) -> set[str]:
    """--drop may name a column of any file, or a view of the main one."""
    names = [*table.frame, *table.views]
    for view in joined.values():
        names += list(view)
    distinct = list(dict.fromkeys(names))
    return {name for text in flags for name in select(text, distinct)}


def _selected_views(frame: pd.DataFrame, selections: dict[str, str], reserved: set[str]) -> dict[str, pd.DataFrame]:
    views = {name: frame[select(text, list(frame), reserved)] for name, text in selections.items()}
    used = reserved.union(*views.values())
    if unused := [name for name in frame if name not in used]:
        notice(f"Set aside {listing(unused)}, which no view names.")
    return views


def _view_of_free_columns(
    path: Path, table: Table, reserved: set[str], joined: Collection[str]
) -> dict[str, pd.DataFrame]:
    features = _features(table, reserved)
    if not features:
        return {}
    if _MAIN_VIEW in joined:
        raise InputError(f"The view of {path}'s own columns is called {_MAIN_VIEW!r}. Give yours another name.")
    name = _MAIN_VIEW if joined else ONLY_VIEW
    return {name: table.frame[features]}


def _features_by_position(path: Path, table: Table, reserved: set[str], fitted: list[str]) -> pd.DataFrame:
    """For when the file or the model has no names to go by. The count of features must then match."""
    features = table.frame[_features(table, reserved)]
    if not fitted:
        return features
    if features.shape[1] != len(fitted):
        raise InputError(
            f"{path} has {len(features):,} rows of {features.shape[1]:,} unnamed columns, but the model takes "
            f"{len(fitted):,} features. Give just those, in their order, with one row for each sample."
        )
    return features.set_axis(fitted, axis=1)


def _embedding(path: Path, reading: ReadOptions, columns: Columns, table: Table, id_column: str | None) -> Any:
    """From a file of its own, an obsm entry, or columns of the main file."""
    if columns.embedding is None:
        return None
    file = columns.embedding_file
    if file is not None and id_column is not None:
        return _joined_view(file, ReadOptions(), table, id_column, ())
    if file is not None:
        other = read_table(file, ReadOptions(), Roles())
        return other.frame[_features(other, {"row"})]
    if (members(path) or [path])[0].suffix.lower() in single_cell.ENDINGS:
        of_the_entry = replace(reading, layer=None, obsm=columns.embedding)
        inputs = [path, *columns.more_inputs]
        entry = read_input(inputs, of_the_entry, Roles(), columns.joined_files(), lambda own, _: own)
        return side_by_side([view.matrix for view in entry.views.values()])
    return table.frame[select(columns.embedding, list(table.frame))]


def _own_views(table: Table, joined: Collection[str]) -> dict[str, Any]:
    """Those of a file that is no table. They are already in the order of its rows, and take its numbers."""
    views = {}
    for name, view in table.views.items():
        if isinstance(view, NamedMatrix):
            view = replace(view, index=table.frame.index)
        if joined and name == ONLY_VIEW:
            name = _MAIN_VIEW
        views[name] = view
    return views


def _names_a_file(text: str) -> bool:
    return text.lower().endswith(ENDINGS)


def _parse_views(flags: Sequence[str]) -> tuple[dict[str, str], dict[str, Path]]:
    """The views that are columns of the main file, and those that are files of their own."""
    views: dict[str, str] = {}
    for flag in flags:
        name, _, text = (part.strip() for part in flag.partition("="))
        if not name or not text:
            raise InputError(f"--view takes NAME=COLUMNS or NAME=FILE, as in --view money=income,debt; got {flag!r}.")
        if name == ONLY_VIEW:
            raise InputError(f"{name!r} stands for a whole table. Give the view another name.")
        if name in views:
            raise InputError(f"Two views are called {name!r}. Give each its own name.")
        views[name] = text
    selections = {name: text for name, text in views.items() if not _names_a_file(text)}
    files = {name: Path(text).expanduser() for name, text in views.items() if _names_a_file(text)}
    return selections, files


def _metadata(reading: ReadOptions, columns: Columns, usual_id: str | None) -> Table | None:
    if columns.metadata is None:
        return None
    return read_table(columns.metadata, replace(reading, header=True), columns.roles(usual_id))


def has_samples_in_columns(
    first_rows: Table, path: Path, reading: ReadOptions, columns: Columns, usual_id: str | None
) -> bool:
    """Judge a large file by its start. If they are, it cannot be read in parts."""
    with withheld():  # the run reads it again
        clues = _clues(reading, columns, usual_id, _metadata(reading, columns, usual_id), ())
        return bool(sample_columns(first_rows, path, clues))


def _clues(
    reading: ReadOptions, columns: Columns, usual_id: str | None, metadata: Table | None, fitted: Sequence[str]
) -> Clues:
    named = [*columns.with_a_role, *columns.verbatim]
    ids = [] if metadata is None else possible_ids(metadata.frame)
    return Clues(reading.samples_in, ids, columns.id or usual_id, named, fitted)


def _main_table(
    path: Path,
    reading: ReadOptions,
    columns: Columns,
    usual_id: str | None,
    table: Table | None,
    beside: Beside | None,
    fitted: Sequence[str] = (),
) -> tuple[Table, str | None]:
    """The table, with its rows numbered from 1 as messages give them, and its id column."""
    roles = columns.roles(usual_id)
    if table is None:
        metadata = _metadata(reading, columns, usual_id)
        turned = partial(with_samples_as_rows, _clues(reading, columns, usual_id, metadata, fitted))
        table = read_input([path, *columns.more_inputs], reading, roles, columns.joined_files(), turned)
        if columns.metadata is not None and metadata is not None:
            table = joining.with_metadata(table, metadata, columns.metadata, columns.id or usual_id)
    elif columns.metadata is not None and beside is not None:
        table = joining.with_columns(table, beside.metadata.set_axis(table.frame.index))
        table = replace(table, row_names=beside.row_names)
    wanted = replace(columns, confounders=columns.confounders_of(table.frame)).with_a_role
    _require_columns(
        table, path, wanted, " If it is in another file, pass that as --metadata." * (not columns.metadata)
    )
    id_column = columns.id or _find_id_column(table, usual_id)
    row_numbers = pd.RangeIndex(len(table.frame)) + table.first_row + 1
    frame = table.frame.set_axis(row_numbers)
    for name in (id_column, *roles.named):
        if name in frame:
            require_short(frame[name])
    return replace(table, frame=frame), id_column


def _find_id_column(table: Table, usual_id: str | None) -> str | None:
    """Where no flag names it: the one that the model was fitted with, or else the file's own index."""
    id_column = table.row_names
    if usual_id and usual_id in table.frame:
        is_position = table.numbered and usual_id.isdecimal()  # which may by now hold another column
        if not is_position:
            id_column = usual_id
    if id_column is None and usual_id is not None:
        notice("The rows are numbered, since the model's id column is not in this file. --id names another.")
    if id_column is not None and id_column == table.row_names:
        notice(f"The column {id_column!r} names the rows, and is not a feature.")
    return id_column


def _joined_views(
    files: dict[str, Path],
    reading: ReadOptions,
    main: Table,
    id_column: str | None,
    verbatim: Sequence[str],
    beside: Beside | None = None,
) -> dict[str, pd.DataFrame]:
    if beside is not None:
        return {name: view.set_axis(main.frame.index) for name, view in beside.views.items()}
    if not files:
        return {}
    if id_column is None:
        raise InputError("Views in separate files are joined on an id. Name its column with --id.")
    return {name: _joined_view(path, reading, main, id_column, verbatim) for name, path in files.items()}


def _joined_view(
    path: Path, reading: ReadOptions, main: Table, id_column: str, verbatim: Sequence[str]
) -> pd.DataFrame:
    """The file's features, in the order of the main table's rows."""
    table = read_table(path, reading, Roles([id_column, *verbatim]))
    if table.views:
        raise InputError(f"{path} is no table, so it cannot be joined. Make it the main file.")
    key = id_column
    if key not in table.frame and table.row_names:
        key = table.row_names
    _require_columns(table, path, [key])
    features = table.frame[_features(table, {key})]
    return joining.on_ids(features, table.frame[key], main.frame[id_column], path)


def _require_columns(table: Table, path: Path, names: Sequence[str], hint: str = "") -> None:
    for name in names:
        if name not in table.frame:
            problem = unknown_name("column", name, [*table.annotations, *table.frame])
            raise InputError(f"{path}: {problem}{_hint_for_missing(name, table) or hint}")


def _hint_for_missing(name: str, table: Table) -> str:
    if table.frame.shape[1] == 1:
        return " The file was read as one column: --separator says what divides them."
    if not name.isdecimal():
        return ""
    if table.numbered:
        return " Columns count from 1."
    return " If the file has no header, pass --no-header."


def _each_once(frame: pd.DataFrame, names: Sequence[str]) -> pd.DataFrame:
    return frame[list(dict.fromkeys(names))]


def _features(table: Table, reserved: set[str]) -> list[str]:
    aside = {*table.annotations, table.row_names}
    free = [name for name in table.frame if name not in reserved]
    if described := [name for name in free if name in aside]:
        notice(f"Set aside {listing(described)}, which describe the rows and are not features.")
    return [name for name in free if name not in aside]


def _notes(table: Table, reserved: set[str]) -> pd.DataFrame | None:
    """Take the columns that describe the rows, unless they were dropped or have a role."""
    names = [name for name in table.annotations if name not in reserved and name in table.frame]
    return table.frame[names] if names else None


def _numbered_width(table: Table) -> int:
    """How many columns go by their numbers, for want of a header."""
    return table.frame.shape[1] - len(table.annotations) if table.numbered else 0


def _ids(frame: pd.DataFrame, id_column: str | None) -> pd.Series:
    if id_column is None:
        return pd.Series(frame.index, name="row")
    return frame[id_column].rename("id" if id_column.startswith("Unnamed: 0") else id_column)
