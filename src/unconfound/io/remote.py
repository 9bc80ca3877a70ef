"""Files at addresses such as s3://bucket/key, through fsspec.

Parquet is read where it lies. Any other input is copied to a local folder first. A result is written locally and then
sent, but for the parts of a partitioned one, which the workers send themselves.
"""

import hashlib
import re
import secrets
import shutil
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from dataclasses import dataclass
from pathlib import Path
from typing import Any, cast

from unconfound.errors import InputError, listing
from unconfound.io import folders, parquet
from unconfound.io.atomic import PART_FILES
from unconfound.system.extras import require

# A Path folds the two slashes into one. A single letter is a drive.
_ADDRESS = re.compile(r"([a-z][a-z0-9]+)://?(.+)", re.DOTALL)
# Their errors are no OSErrors.
_CLIENTS = ("botocore", "aiobotocore", "aiohttp", "gcsfs", "google", "azure", "fsspec", "s3fs")
_OBJECT_STORES = ("s3", "s3a", "gs", "gcs", "az", "abfs", "abfss")
# A folder that has one of these is whole, so they leave first and arrive last.
_MARKS = ("model.safetensors", "audit.json")

_sending: ContextVar[tuple["Upload", ...]] = ContextVar("the results that are to be sent", default=())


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


@contextmanager
def failing_as_files_do() -> Iterator[None]:
    try:
        yield
    except Exception as error:
        if type(error).__module__.partition(".")[0] in _CLIENTS:
            raise OSError(f"The store failed: {error}") from error
        raise


def can_be_read_in_place(address: Any) -> bool:
    if address.is_dir():
        return not (address / folders.DELTA_LOG).exists() and parquet.recognises(address)
    return address.suffix.lower() in parquet.ENDINGS and address.exists()


def downloaded(address: Any, folder: Path) -> Path:
    """A copy of the file or folder, under the same name."""
    if not address.exists():
        raise InputError(f"There is nothing at {address}. Check the address, and that you may read it.")
    local = folder / address.name
    folder.mkdir(parents=True, exist_ok=True)
    address.fs.get(address.path, str(local), recursive=address.is_dir())
    return local


def folder_for_parts(path: Path) -> Path:
    """Where the workers write the parts that belong at `path`, within the scratch folder of some result."""
    for upload in _sending.get():
        if path.is_relative_to(upload.home):
            _make_folder(upload.staging / path.name)
            return cast(Path, upload.staging / path.name)
    path.mkdir()
    return path


def _make_folder(address: Any) -> None:
    """An object store has no folders, and would take this for an order to make the bucket."""
    if address.protocol not in _OBJECT_STORES:
        address.mkdir(parents=True, exist_ok=True)


@dataclass(frozen=True)
class Upload:
    """A file or a result folder that is written at `local`, and then sent."""

    address: Any
    home: Path  # the same for each run to this address, so that a checkpoint is found again
    names: Collection[str] | None  # all that the folder may hold of a result; None for a file or a folder of parts
    token: str

    @classmethod
    def to(cls, address: Any, names: Collection[str] | None, overwrite: bool) -> "Upload":
        """It is checked before any long work."""
        from platformdirs import user_cache_path

        home = user_cache_path("unconfound") / "sending" / hashlib.sha256(str(address).encode()).hexdigest()[:16]
        upload = cls(address, home, names, secrets.token_hex(4))
        upload._require_free(overwrite)
        try:
            _make_folder(upload.staging)
            probe = upload.staging / "probe"
            probe.write_bytes(b"")
            probe.fs.rm_file(probe.path)
        except (OSError, NotImplementedError) as error:
            raise InputError(f"Nothing can be written at {address} ({error}). Choose another --out.") from error
        shutil.rmtree(upload.local, ignore_errors=True)  # what an earlier run could not send
        upload.local.unlink(missing_ok=True)
        home.mkdir(parents=True, exist_ok=True)
        return upload

    @property
    def local(self) -> Path:
        return self.home / (self.address.name or "result")

    @property
    def folder(self) -> Any:
        return self.address.parent if self.names is None else self.address

    @property
    def staging(self) -> Any:
        """Hidden, so that no reader takes it for data."""
        return self.folder / f".unconfound-{self.token}"

    @contextmanager
    def expected(self) -> Iterator[None]:
        token = _sending.set((*_sending.get(), self))
        try:
            yield
        finally:
            _sending.reset(token)
            with suppress(Exception):  # the store may be what failed
                self.staging.fs.invalidate_cache()
                self.staging.fs.rm(self.staging.path, recursive=True)

    def send(self) -> None:
        """To the hidden folder. An earlier result stays as it is meanwhile."""
        for path in [self.local] if self.names is None else sorted(self.local.glob("*")):
            if path.is_file():
                self.staging.fs.put_file(str(path), (self.staging / path.name).path)

    def publish(self, overwrite: bool) -> None:
        """A store cannot rename a folder at once. So a result has no model or audit until all its files are there."""
        store = self.folder.fs
        store.invalidate_cache()
        self._require_free(overwrite)  # another run may have finished meanwhile
        arriving = [path.name for path in self.staging.iterdir()] if self.staging.exists() else []
        if not arriving:  # as after a dry run
            return
        for name in sorted(self._taken(), key=lambda name: name not in _MARKS):
            store.rm((self.folder / name).path, recursive=True)
        try:
            for name in sorted(arriving, key=lambda name: (name in _MARKS, name)):
                store.mv((self.staging / name).path, (self.folder / name).path, recursive=True)
        except BaseException:
            with suppress(Exception):
                store.rm([(self.folder / name).path for name in self._taken()], recursive=True)
            raise

    def _taken(self) -> list[str]:
        if self.names is None:
            return [self.address.name] if self.address.exists() else []
        return [path.name for path in self.folder.iterdir() if path.name in self.names] if self.folder.is_dir() else []

    def _require_free(self, overwrite: bool) -> None:
        taken = self._taken()
        for path in (self.folder / name for name in taken):
            if path.is_dir() and not all(file.match(PART_FILES) for file in path.iterdir()):
                raise InputError(f"{path} is a folder, where a file is to be written. Choose another --out.")
        if taken and not overwrite:
            raise InputError(
                f"{self.folder} already holds {listing(taken)}. Choose another --out, or pass --overwrite."
            )
