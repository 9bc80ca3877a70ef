"""The work of `unconfound name`."""

import json
from dataclasses import replace
from pathlib import Path

import pandas as pd

from unconfound import storage
from unconfound.data.numbers import parse_numbers
from unconfound.errors import InputError, listing
from unconfound.findings import notice, withheld
from unconfound.io import ownership, results
from unconfound.io.publisher import Publisher
from unconfound.io.reading import read_table
from unconfound.io.table import ReadOptions, Roles
from unconfound.model.fitted import Fitted
from unconfound.model.labelling import cluster_names
from unconfound.model.levels import name_table
from unconfound.model.names import checked_names

_COLUMNS = ("level", "cluster", "name")
_ROWS_AT_ONCE = 500_000


def name_clusters(result: Path, path: Path, reading: ReadOptions) -> Fitted:
    """Give a result the names in a file, in its model and in every file that shows them."""
    if not result.is_dir():
        raise InputError(f"{result} is no result folder. In Python, set a model's names_ and save it.")
    publisher = Publisher({result: []}, outdated=(), overwrite=True)
    publisher.follow(result)
    fitted = _with_names_of(path, reading, storage.read_model(result))
    own = ownership.own_files(result)
    names = name_table(fitted)
    if (earlier := result / results.CLUSTER_NAMES).is_file():
        is_given = ownership.identity(earlier) == ownership.identity(path)
        names = _with_other_columns(names, earlier, reading if is_given else ReadOptions(), fitted)
    with publisher.staged() as stage:
        storage.write(fitted, stage.folder / results.MODEL)
        results.write_plain_table(stage.folder / results.CLUSTER_NAMES, names)
        for name, rename in {
            results.LABELS: _rename_in_table,
            results.TRAITS: _rename_in_table,
            results.AUDIT: _rename_in_audit,
            results.REPORT: _rename_in_page,
            results.SHAREABLE: _rename_in_page,
        }.items():
            if name in own and (result / name).is_file():
                rename(result / name, stage.folder / name, fitted)
    if any(result.glob(f"{results.ANNOTATED}.*")):
        notice("The annotated copy keeps the old names. `unconfound predict --annotated` writes one with the new.")
    return fitted


def _with_names_of(path: Path, reading: ReadOptions, fitted: Fitted) -> Fitted:
    table = read_table(path, reading, Roles(verbatim=_COLUMNS)).frame.rename(columns=str.lower)
    if not {"cluster", "name"} <= set(table):
        raise InputError(
            f"{path} needs the columns cluster and name, and may have level; it has {listing(table.columns)}."
        )
    numbers = _numbers(table, fitted)
    present, own = (
        name_table(each).set_index(["level", "cluster"])["name"].to_dict() for each in (fitted, _unnamed(fitted))
    )
    names = [results.as_typed(str(name)) for name in table["name"].astype(object).fillna("")]
    seen: dict[tuple[int, int], str] = {}
    for row, (level, cluster, name) in enumerate(zip(numbers["level"], numbers["cluster"], names, strict=True), 1):
        if (level, cluster) not in present:
            raise InputError(
                f"Row {row} of {path} names no cluster of this result. {results.CLUSTER_NAMES} lists those that it has."
            )
        if seen.setdefault((level, cluster), name) != name:
            raise InputError(f"Row {row} of {path} gives cluster {cluster:g} a second name. Keep one.")
        # A line that nobody typed must not undo a name from a newer file, or from a line for another level.
        if name not in (present[level, cluster], own[level, cluster]):
            fitted = fitted.with_names(checked_names({int(cluster): name}, int(level)), int(level))
    return fitted


def _unnamed(fitted: Fitted) -> Fitted:
    """Take away the names that the user gave, which leaves the model's own."""
    return replace(fitted, naming=fitted.naming and replace(fitted.naming, given=[""] * len(fitted.naming.given)))


def _numbers(table: pd.DataFrame, fitted: Fitted) -> pd.DataFrame:
    """The level and the cluster of each row."""
    return table.reindex(columns=_COLUMNS[:2], fill_value=fitted.n_clusters).apply(parse_numbers)


def _with_other_columns(names: pd.DataFrame, path: Path, reading: ReadOptions, fitted: Fitted) -> pd.DataFrame:
    """The names, with any columns that the user added to the table that they replace."""
    with withheld():
        headings = list(read_table(path, reading, Roles(verbatim=_COLUMNS)).frame)
        table = read_table(path, reading, Roles(verbatim=headings)).frame
    others = [heading for heading in headings if heading.lower() not in names]
    added = _numbers(table.rename(columns=str.lower), fitted).join(table[others])
    return names.merge(added.drop_duplicates(["level", "cluster"]), how="left")


def _rename_in_table(source: Path, target: Path, fitted: Fitted) -> None:
    """Every other cell is copied as text."""
    try:
        chunks = pd.read_csv(source, dtype=str, keep_default_na=False, chunksize=_ROWS_AT_ONCE)
        with chunks, results.TableWriter(target) as writer, withheld():
            for table in chunks:
                ids = table.iloc[:, 0]
                names = cluster_names(fitted, table["cluster"].to_numpy(int))
                writer.add(ids, table.iloc[:, 1:].rename(columns={"cluster_name": "name"}).assign(name=names))
    except (ValueError, LookupError) as error:
        raise InputError(
            f"{source} has been changed, and cannot be read ({error}). Restore it, or move it away."
        ) from error


def _rename_in_audit(source: Path, target: Path, fitted: Fitted) -> None:
    names = fitted.names
    try:
        audit = json.loads(source.read_bytes())
        for record in (*audit["profiles"], *(audit.get("clusters") or [])):
            record["name"] = names[int(record["cluster"])]
    except (ValueError, LookupError, TypeError) as error:
        raise InputError(f"{source} is damaged ({error}). Restore it, or move it away.") from error
    results.write_json(target, audit)


def _rename_in_page(source: Path, target: Path, fitted: Fitted) -> None:
    from unconfound.report.page import renamed  # plotly is slow to import

    results.write_page(target, renamed(source.read_text("utf-8"), fitted))
