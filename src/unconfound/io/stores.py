"""Addresses such as s3://bucket/key, and what is done to files there, through fsspec, or on a disk.

Files are handled one by one: fsspec's calls for several read brackets in a name as a pattern, and pass over failures.
"""

import os
import re
import shutil
import tempfile
from collections.abc import Callable, Collection, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from unconfound.errors import InputError, StorageError
from unconfound.system.extras import require

REMEDY = "Check that the store is up, and that your credentials hold and allow this; then run it again."

# A Path folds the two slashes into one. A single letter is a drive.
_ADDRESS = re.compile(r"([a-z][a-z0-9]+)://?(.+)", re.DOTALL)
# Their errors are no OSErrors.
_CLIENTS = ("botocore", "aiobotocore", "aiohttp", "gcsfs", "google", "azure", "fsspec", "s3fs")
_OBJECT_STORES = ("s3", "s3a", "gs", "gcs", "az", "abfs", "abfss")
_REQUESTS_AT_ONCE = 8  # each mostly waits, and botocore keeps ten connections

_origins: dict[Path, Any] = {}  # for each local copy, while it lasts, its address


def address_of(path: object) -> Any:
    """As a UPath, which has a Path's methods; or None, if it is local."""
    text = path.as_posix() if isinstance(path, Path) else path
    found = _ADDRESS.fullmatch(text) if isinstance(text, str) else None
    if found is None or Path(f"{found[1]}:").exists():
        return None
    protocol, rest = found.groups()
    upath = require("upath", "remote", f"A {protocol}:// address")
    try:
        address = upath.UPath(f"{protocol}://{'/' * (protocol == 'file')}{rest}")
        address.fs.invalidate_cache()
    except (ImportError, ValueError) as error:
        raise InputError(
            f"{protocol}:// addresses cannot be opened here ({error}). Install fsspec's package for them."
        ) from error
    return address


def located(path: str | os.PathLike[str]) -> Any:
    """As a Path if it is on this machine, even under a file:// address, and otherwise as a UPath."""
    address = address_of(path)
    return Path(path) if address is None else Path(address.path) if address.protocol == "file" else address


def origin_of(path: Any) -> Any:
    """The address that a local copy came from. Any other path is its own origin."""
    return _origins.get(path, path)


def is_a_clients(error: BaseException) -> bool:
    return type(error).__module__.partition(".")[0] in _CLIENTS


@contextmanager
def failing_to(deed: str, remedy: str = REMEDY) -> Iterator[None]:
    """Any failure of a disk, a store or its client becomes one error, which says what could not be done."""
    try:
        yield
    except StorageError:
        raise
    except Exception as error:
        if isinstance(error, OSError) or is_a_clients(error):
            raise StorageError(f"Could not {deed} ({error}). {remedy}") from error
        raise


def writing(folder: Any) -> AbstractContextManager[None]:
    """Name a store's failures. A disk's own errors say enough."""
    return nullcontext() if isinstance(folder, Path) else failing_to(f"write {folder}")


def names_in(folder: Any) -> list[str]:
    """Its entries. A folder that is absent has none."""
    with suppress(FileNotFoundError, NotADirectoryError):
        if isinstance(folder, Path):
            return sorted(entry.name for entry in folder.iterdir())
        folder.fs.invalidate_cache()
        paths = {path.rstrip("/") for path in folder.fs.ls(folder.path, detail=False)} - {folder.path.rstrip("/")}
        return sorted(path.rpartition("/")[2] for path in paths)
    return []


def existing(folder: Any, names: Collection[str]) -> list[str]:
    """Those of the names that are taken in the folder. A disk is asked for each, since it may ignore their case."""
    if isinstance(folder, Path):
        return sorted(name for name in names if os.path.lexists(folder / name))
    return [name for name in names_in(folder) if name in names]


def make_folder(folder: Any) -> None:
    """An object store has no folders, and would take this for an order to make the bucket."""
    if isinstance(folder, Path) or folder.protocol not in _OBJECT_STORES:
        folder.mkdir(parents=True, exist_ok=True)


def write(file: Any, content: bytes) -> None:
    """Write a file of the publisher's own."""
    make_folder(file.parent)
    file.write_bytes(content)
    if isinstance(file, Path):
        flush(file)


def flush(path: Path) -> None:
    """A full disk may only show when the cache is flushed."""
    with path.open("rb+") as file:
        os.fsync(file.fileno())


def move(source: Any, target: Any, names: Sequence[str]) -> None:
    """Move those files and folders to another folder on the same disk, or in the same store."""

    def move_one(file: str) -> None:
        old, new = source / file, target / file
        make_folder(new.parent)
        try:
            source.fs.cp_file(old.path, new.path)
        except NotImplementedError:  # as over SFTP, which renames instead
            source.fs.mv(old.path, new.path)
        else:
            source.fs.rm_file(old.path)

    if not isinstance(source, Path):
        _empty(source, names, move_one)
        return
    make_folder(target)
    for name in names:
        (source / name).replace(target / name)


def remove(folder: Any, names: Sequence[str]) -> None:
    """Remove those files and folders, if they are there."""
    if not isinstance(folder, Path):
        _empty(folder, names, lambda file: folder.fs.rm_file((folder / file).path))
        return
    for path in (folder / name for name in names):
        if path.is_dir():
            shutil.rmtree(path)
        else:
            path.unlink(missing_ok=True)


def _empty(folder: Any, names: Sequence[str], action: Callable[[str], None]) -> None:
    """Take away each file at or under those names, and then the folders that held them."""
    paths = [(folder / name).path for name in existing(folder, names)]
    _for_each_file(folder, paths, action)
    for path in paths if folder.protocol not in _OBJECT_STORES else ():
        for inner in sorted({path, *folder.fs.find(path, withdirs=True)}, reverse=True):
            with suppress(OSError):
                folder.fs.rmdir(inner)


def _for_each_file(folder: Any, paths: list[str], action: Callable[[str], None]) -> None:
    """Act on each file at or under those paths, by its name from the folder. No request outlasts this call."""
    start = folder.path.rstrip("/") + "/"
    files = [file.removeprefix(start) for path in paths for file in folder.fs.find(path) if not file.endswith("/")]
    with ThreadPoolExecutor(_REQUESTS_AT_ONCE if folder.fs.async_impl else 1) as pool:
        list(pool.map(action, files))


def file_name(address: Any) -> str:
    """The last part of the address. The query of a web address is no part of it."""
    return Path(urlsplit(str(address)).path).name if address.protocol in ("http", "https") else str(address.name)


@contextmanager
def local_copy(address: Any) -> Iterator[Path]:
    """Of a file or a folder, under the same name. An error that names the copy names the address instead."""
    with tempfile.TemporaryDirectory() as scratch:
        local = Path(scratch, file_name(address))
        with failing_to(f"read {address}"):
            _download(address, local)
        _origins[local] = address
        try:
            yield local
        except InputError as error:
            raise InputError(str(error).replace(str(local), str(address))) from error
        finally:
            del _origins[local]


def _download(address: Any, local: Path) -> None:
    def download_one(name: str) -> None:
        (local / name).parent.mkdir(parents=True, exist_ok=True)
        address.fs.get_file((address / name).path, str(local / name))

    try:
        is_folder = address.fs.info(address.path)["type"] == "directory"
    except FileNotFoundError as error:
        raise InputError(f"There is nothing at {address}. Check the address, and that you may read it.") from error
    if is_folder:
        local.mkdir()
        _for_each_file(address, [address.path], download_one)
    else:
        address.fs.get_file(address.path, str(local))
