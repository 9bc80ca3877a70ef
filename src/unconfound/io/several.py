"""The input of a command: one file, or several, or a folder of them."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import replace
from pathlib import Path

from unconfound.data.dataset import repeats
from unconfound.errors import InputError, listing
from unconfound.findings import notice, report, withheld
from unconfound.io import folders, stacking
from unconfound.io.readers import format_ending, members
from unconfound.io.reading import read_table
from unconfound.io.table import ReadOptions, Roles, Table

_MOST_NOTICES = 4  # since a hundred files may each say much the same


def read_input(
    paths: Sequence[Path],
    reading: ReadOptions,
    roles: Roles,
    others: Collection[Path],
    turned: Callable[[Table, Path], Table],
) -> Table:
    """`others` have roles of their own, such as the metadata, and are not taken from a folder.

    `turned` gives a file's table with the samples as its rows.
    """
    files = [pair for path in paths for pair in _files_of(path, others)]
    if len(paths) == 1 and files == [(paths[0], paths[0])]:
        return turned(read_table(paths[0], reading, roles), paths[0])
    if twice := repeats(str(file.resolve()) for file, _ in files):
        raise InputError(f"{twice[0]} is given twice, so its rows would count twice. Give it once.")
    names = folders.short_names([file for file, _ in files])
    tables = {}
    told: dict[str, str] = {}
    for file, root in files:
        name = names[file]
        try:
            with withheld() as findings:
                table = turned(read_table(file, reading, roles), file)
        except InputError as error:
            if str(file) in str(error):
                raise
            raise InputError(f"In {file}: {error}") from error
        for finding in findings:
            if finding.category is None:
                told.setdefault(finding.message, finding.within(name).message)
            else:
                report(finding.within(name))
        partitions = {
            key: value for key, value in folders.hive_partitions(file, root).items() if key not in table.frame
        }
        tables[name] = replace(table, frame=table.frame.assign(**partitions))
    for message in list(told.values())[:_MOST_NOTICES]:
        notice(message)
    if len(told) > _MOST_NOTICES:
        notice(f"Reading the other files gave {len(told) - _MOST_NOTICES:,} more such notices.")
    return stacking.stacked(tables, roles.unused)


def _files_of(path: Path, others: Collection[Path]) -> list[tuple[Path, Path]]:
    """Each with the path that it was found under."""
    taken = {other.resolve() for other in others}
    found = [file for file in members(path) if file.resolve() not in taken]
    if not found:
        return [(path, path)]
    # Beside files of another kind, a .txt is a note.
    files = [file for file in found if file.suffix.lower() != ".txt"] or found
    kinds = {"folder" if file.is_dir() else format_ending(file): file for file in files}
    if len(kinds) > 1:
        examples = [file.relative_to(path) for file in kinds.values()]
        raise InputError(
            f"{path} holds inputs of several kinds, such as {listing(examples)}. Name those that you mean, "
            f"as in {path / '*'}{max(files, key=lambda file: file.stat().st_size).suffix}."
        )
    chosen = {*files, *others}
    if rest := [each.relative_to(path) for each in folders.walk(path, chosen.__contains__) if each not in chosen]:
        notice(f"Set aside {listing(rest)} in {path}.")
    return [(file, path) for file in files]
