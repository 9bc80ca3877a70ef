"""Writing that leaves all of the new result or all of the old one."""

import os
import tempfile
from collections.abc import Collection, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from pathlib import Path

from unconfound.errors import InputError, listing

# Within the scratch folder: the files to publish, and those that they displace, kept until all is well.
_NEW = "new"
_OLD = "old"


def require_writable(folder: Path, names: Collection[str], overwrite: bool) -> None:
    """Find out before any long work whether these files can be written in `folder`."""
    home = _nearest_existing(folder)
    if not home.is_dir():
        raise InputError(f"{home} is no folder, so nothing can be written in it. Choose another --out.")
    try:
        tempfile.TemporaryFile(dir=home).close()
    except OSError as error:
        raise InputError(f"Nothing can be written in {home}: {error.strerror}. Choose another --out.") from error
    if folders := [folder / name for name in names if (folder / name).is_dir()]:
        raise InputError(f"{folders[0]} is a folder, where a file is to be written. Choose another --out.")
    if not overwrite and (taken := [name for name in names if (folder / name).exists()]):
        raise InputError(f"{folder} already holds {listing(taken)}. Choose another --out, or pass --overwrite.")


@contextmanager
def staged(folder: Path, *, overwrite: bool, outdated: Collection[str] = ()) -> Iterator[Path]:
    """A scratch folder whose files appear in `folder` if the block ends well.

    The `outdated` files of an earlier result go, so that two are never mixed. Other files are left alone.
    """
    # Beside the target, since a rename is atomic only within one file system.
    with tempfile.TemporaryDirectory(prefix=".unconfound-", dir=_nearest_existing(folder)) as name:
        scratch = Path(name)
        new = scratch / _NEW
        new.mkdir()
        (scratch / _OLD).mkdir()
        yield new
        written = sorted(file.name for file in new.iterdir())
        for each in written:
            _flush(new / each)
        with _lock():
            require_writable(folder, written, overwrite)  # another run may have finished meanwhile
            _publish(scratch, folder, written, outdated)


def write(path: Path, content: bytes) -> None:
    """One file, in place of any that is there."""
    require_writable(path.parent, [path.name], overwrite=True)
    with staged(path.parent, overwrite=True) as scratch:
        (scratch / path.name).write_bytes(content)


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
    other_names = {file.name for file in folder.iterdir()} - set(names)
    holds_only_a_result = bool(outdated) and other_names == {scratch.name}
    if holds_only_a_result:
        with _hidden(folder.resolve(), scratch.name) as hidden:
            _swap(names, hidden / scratch.name, hidden)
    else:  # a folder with someone's other files in it must not vanish, even for an instant
        _swap(names, scratch, folder)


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


def _swap(names: list[str], scratch: Path, folder: Path) -> None:
    """Move the new files in. All the old ones leave first, so that two results are never mixed."""
    new = scratch / _NEW
    old = scratch / _OLD
    arriving = [name for name in names if (new / name).exists()]
    if len(names) == 1:  # one rename is atomic as it is
        for name in arriving:
            (new / name).replace(folder / name)
        return
    try:
        for name in names:
            if (folder / name).is_file():
                (folder / name).replace(old / name)
        for name in arriving:
            (new / name).replace(folder / name)
    except BaseException:  # an interruption too
        for name in names:
            has_arrived = name in arriving and not (new / name).exists()
            if (old / name).exists():
                (old / name).replace(folder / name)
            elif has_arrived:
                (folder / name).unlink()
        raise


def _nearest_existing(path: Path) -> Path:
    return next(each for each in (path, *path.absolute().parents) if os.path.lexists(each))
