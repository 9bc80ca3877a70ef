"""Writing that leaves all of the new result or all of the old one."""

import os
import tempfile
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import psutil
from filelock import FileLock

from unconfound.errors import InputError, listing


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
    with tempfile.TemporaryDirectory(prefix=".unconfound-", dir=_nearest_existing(folder)) as scratch:
        new, old = Path(scratch, "new"), Path(scratch, "old")
        new.mkdir()
        old.mkdir()
        yield new
        names = sorted(file.name for file in new.iterdir())
        for name in names:
            with (new / name).open("rb+") as file:  # a full disk may only show when the cache is flushed
                os.fsync(file.fileno())
        with _turn():
            require_writable(folder, names, overwrite)  # another run may have finished meanwhile
            if not folder.exists():
                folder.parent.mkdir(parents=True, exist_ok=True)
                new.rename(folder)
            elif outdated and {file.name for file in folder.iterdir()} - {*names, *outdated} == {Path(scratch).name}:
                with _out_of_sight(folder.resolve(), Path(scratch).name) as hidden:
                    inside = hidden / Path(scratch).name
                    _swap(sorted({*names, *outdated}), inside / new.name, hidden, inside / old.name)
            else:
                _swap(sorted({*names, *outdated}), new, folder, old)


def write(path: Path, content: bytes) -> None:
    """One file, in place of any that is there."""
    require_writable(path.parent, [path.name], overwrite=True)
    with staged(path.parent, overwrite=True) as scratch:
        (scratch / path.name).write_bytes(content)


def _turn() -> FileLock:
    """A user's runs move their files one after the other, which takes each an instant."""
    user = psutil.Process().username().replace("\\", "-")
    return FileLock(Path(tempfile.gettempdir(), f"unconfound-{user}.lock"))


@contextmanager
def _out_of_sight(folder: Path, name: str) -> Iterator[Path]:
    """The folder under a hidden name, so that a kill leaves it whole or absent. One that cannot be renamed stays."""
    hidden = folder
    try:
        with suppress(OSError):
            hidden = folder.rename(folder.with_name(name))
        yield hidden
    finally:
        if folder.with_name(name).exists():
            folder.with_name(name).rename(folder)


def _swap(names: list[str], new: Path, folder: Path, old: Path) -> None:
    """Move the new files in. All the old ones leave first, so that two results are never mixed."""
    arriving = [name for name in names if (new / name).exists()]
    try:
        if len(names) > 1:
            for name in names:
                if (folder / name).is_file():
                    (folder / name).replace(old / name)
        for name in arriving:
            (new / name).replace(folder / name)
    except BaseException:
        for name in names:
            if (old / name).exists():
                (old / name).replace(folder / name)
            elif len(names) > 1 and name in arriving and not (new / name).exists():
                (folder / name).unlink()
        raise


def _nearest_existing(path: Path) -> Path:
    return next(each for each in (path, *path.absolute().parents) if os.path.lexists(each))
