"""Writing that leaves all of the new result or all of the old one."""

import json
import os
import shutil
import tempfile
from collections.abc import Collection, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from pathlib import Path

from unconfound.errors import InputError, listing
from unconfound.io import stores

# Within the scratch folder: the files to publish, and those that they displace, kept until all is well.
_NEW = "new"
_OLD = "old"
_OWNER = "lock"  # held by the run that made the scratch folder; the system lets go of it when that run dies
_JOURNAL = "journal.json"  # there only while files change places, so that another run can put them back
_JOURNAL_DRAFT = "journal.draft"
_PREFIX = ".unconfound-"

PART_FILES = "part-???????-?????.parquet"  # a folder of nothing else counts as one file of a result


def require_writable(folder: Path, names: Collection[str], overwrite: bool) -> None:
    """Find out before any long work whether these files can be written in `folder`."""
    _tidy(folder)
    _require_writable(folder, names, overwrite)


def _require_writable(folder: Path, names: Collection[str], overwrite: bool) -> None:
    home = _nearest_existing(folder)
    if not home.is_dir():
        raise InputError(f"{home} is no folder, so nothing can be written in it. Choose another --out.")
    try:
        tempfile.TemporaryFile(dir=home).close()
    except OSError as error:
        raise InputError(f"Nothing can be written in {home}: {error.strerror}. Choose another --out.") from error
    if folders := [folder / name for name in names if _is_someones_folder(folder / name)]:
        raise InputError(f"{folders[0]} is a folder, where a file is to be written. Choose another --out.")
    if not overwrite and (taken := [name for name in names if (folder / name).exists()]):
        raise InputError(f"{folder} already holds {listing(taken)}. Choose another --out, or pass --overwrite.")


def _is_someones_folder(path: Path) -> bool:
    return path.is_dir() and {file.match(PART_FILES) for file in path.iterdir()} != {True}


@contextmanager
def working_folder(folder: Path) -> Iterator[Path]:
    """On the disk of `folder`, for files that only this run needs. If it is killed, the next run removes them."""
    with _scratch_folder(folder) as scratch:
        (scratch / _NEW).mkdir()
        yield scratch / _NEW


@contextmanager
def staged(folder: Path, *, overwrite: bool, outdated: Collection[str] = ()) -> Iterator[Path]:
    """A scratch folder whose files appear in `folder` if the block ends well.

    The `outdated` files of an earlier result go, so that two are never mixed. Other files are left alone.
    """
    _tidy(folder)
    with _scratch_folder(folder) as scratch:
        new = scratch / _NEW
        new.mkdir()
        (scratch / _OLD).mkdir()
        yield new
        written = sorted(file.name for file in new.iterdir())
        for file in filter(Path.is_file, new.rglob("*")):
            _flush(file)
        with _lock():
            _require_writable(folder, written, overwrite)  # another run may have finished meanwhile
            _publish(scratch, folder, written, outdated)


def restore(file: Path) -> None:
    """Put back a file that is missing because a run was killed while replacing it."""
    if not os.access(file, os.F_OK):
        _tidy(file.parent)


def write(path: str | os.PathLike[str], content: bytes) -> None:
    """One file, in place of any that is there."""
    if (address := stores.address_of(path)) is not None:
        stores.write(address, content)
        return
    path = Path(path)
    require_writable(path.parent, [path.name], overwrite=True)
    with staged(path.parent, overwrite=True) as scratch:
        (scratch / path.name).write_bytes(content)


@contextmanager
def _scratch_folder(folder: Path) -> Iterator[Path]:
    from filelock import FileLock  # slow to import

    with _lock():  # so that no run finds it without an owner
        # Beside the target, since a rename is atomic only within one file system.
        scratch = Path(tempfile.mkdtemp(prefix=_PREFIX, dir=_nearest_existing(folder))).absolute()
        owner = FileLock(scratch / _OWNER)
        with suppress(OSError, NotImplementedError):  # where files cannot be locked, no run can tidy either
            owner.acquire(blocking=False)
    try:
        yield scratch
    finally:
        with _lock():
            owner.release()
            (scratch / _JOURNAL).unlink(missing_ok=True)  # first, since it must not outlast the files that it lists
            shutil.rmtree(scratch, ignore_errors=True)


def _tidy(folder: Path) -> None:
    """Clear away what killed runs left in or beside the folder, and put back any result that they had moved."""
    for place in {_nearest_existing(folder), _nearest_existing(folder.resolve().parent)}:
        for leftover in sorted(place.glob(f"{_PREFIX}*")):
            # It may be another user's, or its run may be alive: filelock's Timeout is an OSError.
            with _lock(), suppress(OSError, NotImplementedError):
                _clear(leftover)


def _clear(leftover: Path) -> None:
    from filelock import FileLock  # slow to import

    if leftover.is_symlink() or not leftover.is_dir():
        return
    is_hidden_result = (leftover / leftover.name).is_dir()
    scratch = leftover / leftover.name if is_hidden_result else leftover
    if {entry.name for entry in scratch.iterdir()} - {_NEW, _OLD, _OWNER, _JOURNAL, _JOURNAL_DRAFT}:
        return  # not ours
    with FileLock(scratch / _OWNER, blocking=False):
        has_journal = (scratch / _JOURNAL).exists()
        if has_journal:
            journal = json.loads((scratch / _JOURNAL).read_bytes())
            _undo(journal["arriving"], scratch, scratch.parent)
    if is_hidden_result:
        if not has_journal:
            return  # it holds a result, and nothing says where that belongs
        home = leftover.with_name(journal["folder"])
        leftover.rename(home)
        scratch = home / leftover.name
    (scratch / _JOURNAL).unlink(missing_ok=True)
    shutil.rmtree(scratch)


def _flush(path: Path) -> None:
    """A full disk may only show when the cache is flushed."""
    with path.open("rb+") as file:
        os.fsync(file.fileno())


def _lock() -> AbstractContextManager[object]:
    """A user's runs move their files one after the other, which takes each an instant."""
    # Both are slow to import.
    import psutil
    from filelock import FileLock

    # Unlike getpass, psutil also answers in a container whose user has no name.
    user = psutil.Process().username().replace("\\", "-")
    return FileLock(Path(tempfile.gettempdir(), f"unconfound-{user}.lock"))


def _publish(scratch: Path, folder: Path, written: list[str], outdated: Collection[str]) -> None:
    if not folder.exists():
        folder.parent.mkdir(parents=True, exist_ok=True)
        (scratch / _NEW).rename(folder)
        return
    names = sorted({*written, *outdated})
    if not _is_one_rename(names, scratch, folder):
        _write_journal(scratch, folder, written)
    other_names = {file.name for file in folder.iterdir()} - set(names)
    holds_only_a_result = bool(outdated) and len(names) > 1 and other_names == {scratch.name}
    if holds_only_a_result:
        with _hidden(folder.resolve(), scratch.name) as hidden:
            _swap(names, written, hidden / scratch.name, hidden)
    else:  # a folder with someone's other files in it must not vanish, even for an instant
        _swap(names, written, scratch, folder)
    (scratch / _JOURNAL).unlink(missing_ok=True)


def _is_one_rename(names: list[str], scratch: Path, folder: Path) -> bool:
    """One file takes another's place atomically. A folder of parts must first move out of the way."""
    return len(names) == 1 and not any((place / names[0]).is_dir() for place in (scratch / _NEW, folder))


def _write_journal(scratch: Path, folder: Path, arriving: list[str]) -> None:
    draft = scratch / _JOURNAL_DRAFT
    draft.write_text(json.dumps({"folder": folder.resolve().name, "arriving": arriving}))
    _flush(draft)
    draft.rename(scratch / _JOURNAL)


@contextmanager
def _hidden(folder: Path, name: str) -> Iterator[Path]:
    """The folder under a hidden name, so that a kill leaves it whole or absent."""
    hidden = folder.with_name(name)
    try:
        with suppress(OSError):  # a mount point, or on Windows a folder in use, stays where it is
            folder.rename(hidden)
        yield hidden if hidden.exists() else folder
    finally:
        if hidden.exists():
            hidden.rename(folder)


def _swap(names: list[str], arriving: list[str], scratch: Path, folder: Path) -> None:
    """Move the new files in. All the old ones leave first, so that two results are never mixed."""
    new = scratch / _NEW
    old = scratch / _OLD
    if _is_one_rename(names, scratch, folder):
        for name in arriving:
            (new / name).replace(folder / name)
        return
    try:
        for name in names:
            if (folder / name).exists() and not _is_someones_folder(folder / name):
                (folder / name).replace(old / name)
        for name in arriving:
            (new / name).replace(folder / name)
    except BaseException:  # an interruption too
        _undo(arriving, scratch, folder)
        raise


def _undo(arriving: list[str], scratch: Path, folder: Path) -> None:
    """Take back as much of a swap as was done. If this is interrupted too, it can be run again."""
    for name in arriving:
        if not (scratch / _NEW / name).exists() and (folder / name).exists():
            (folder / name).replace(scratch / _NEW / name)
    for file in list((scratch / _OLD).iterdir()):
        file.replace(folder / file.name)


def _nearest_existing(path: Path) -> Path:
    return next(each for each in (path, *path.absolute().parents) if os.path.lexists(each))
