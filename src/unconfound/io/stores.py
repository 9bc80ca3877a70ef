"""Addresses such as s3://bucket/key, and what is done to the files there, through fsspec.

Files are handled one by one: fsspec's calls for several read brackets in a name as a pattern, and pass over failures.
"""

import re
import shutil
import tempfile
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from unconfound.errors import InputError, StorageError
from unconfound.system.extras import require

REMEDY = "Check that the store is up, and that your credentials hold and allow this; then run it again."

# A Path folds the two slashes into one. A single letter is a drive.
_ADDRESS = re.compile(r"([a-z][a-z0-9]+)://?(.+)", re.DOTALL)
# Their errors are no OSErrors.
_CLIENTS = ("botocore", "aiobotocore", "aiohttp", "gcsfs", "google", "azure", "fsspec", "s3fs")
_OBJECT_STORES = ("s3", "s3a", "gs", "gcs", "az", "abfs", "abfss")
_REQUESTS_AT_ONCE = 8  # each mostly waits, and botocore keeps ten connections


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


def files_under(address: Any) -> list[str]:
    """Their paths from that folder. Unlike `is_dir`, it does not take a store that fails for one that is empty."""
    store = address.fs
    store.invalidate_cache()
    start = address.path.rstrip("/") + "/"
    found = store.find(address.path)
    return sorted(path.removeprefix(start) for path in found if path.startswith(start) and not path.endswith("/"))


def make_folder(address: Any) -> None:
    """An object store has no folders, and would take this for an order to make the bucket."""
    if address.protocol not in _OBJECT_STORES:
        address.mkdir(parents=True, exist_ok=True)


def copy(source: Any, target: Any, files: Sequence[str]) -> None:
    """Those files of one folder, to another in the same store."""

    def copy_one(name: str) -> None:
        old = source / name
        new = target / name
        make_folder(new.parent)
        try:
            source.fs.cp_file(old.path, new.path)
        except NotImplementedError:  # as over SFTP
            with old.open("rb") as reading, new.open("wb") as writing:
                shutil.copyfileobj(reading, writing)

    _for_each(source.fs, copy_one, files)


def remove(folder: Any, files: Sequence[str]) -> None:
    """Those files of the folder, and any folder within it that they leave empty."""
    _for_each(folder.fs, lambda name: folder.fs.rm_file((folder / name).path), files)
    for inner in {name.rpartition("/")[0] for name in files} - {""}:
        _remove_if_empty(folder / inner)


def remove_folder(folder: Any) -> None:
    remove(folder, files_under(folder))
    _remove_if_empty(folder)


def _remove_if_empty(folder: Any) -> None:
    if folder.protocol not in _OBJECT_STORES:
        with suppress(OSError):
            folder.fs.rmdir(folder.path)


def _for_each(store: Any, action: Callable[[str], None], files: Sequence[str]) -> None:
    """No request is still under way when this ends, even by an error."""
    with ThreadPoolExecutor(_REQUESTS_AT_ONCE if store.async_impl else 1) as pool:
        list(pool.map(action, files))


@contextmanager
def local_copy(address: Any) -> Iterator[Path]:
    """Of a file or a folder, under the same name. An error that names the copy names the address instead."""
    with tempfile.TemporaryDirectory() as scratch:
        local = Path(scratch, address.name)
        with failing_to(f"read {address}"):
            _download(address, local)
        try:
            yield local
        except InputError as error:
            raise InputError(str(error).replace(str(local), str(address))) from error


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
        _for_each(address.fs, download_one, files_under(address))
    else:
        address.fs.get_file(address.path, str(local))


def write(address: Any, content: bytes) -> None:
    """One file, in place of any that is there."""
    with failing_to(f"write {address}"):
        make_folder(address.parent)
        address.fs.pipe_file(address.path, content)
