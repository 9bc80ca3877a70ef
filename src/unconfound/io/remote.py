"""Inputs and results at addresses such as s3://bucket/key.

Parquet is read where it lies. Any other input is copied to a local folder first. A result is written locally and then
sent, but for the parts of a partitioned one, which the workers send themselves.
"""

import hashlib
import os
import secrets
import shutil
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import Any, cast

from unconfound.errors import InputError, OutputWarning, listing
from unconfound.findings import warn
from unconfound.io import folders, parquet, results, stores
from unconfound.io.atomic import PART_FILES

# A folder that has one of these is whole, so they leave first and arrive last.
_MARKS = (results.MODEL, results.AUDIT)

_sending: ContextVar[tuple["Upload", ...]] = ContextVar("the results that are to be sent", default=())


def can_be_read_in_place(address: Any) -> bool:
    if address.is_dir():
        return not (address / folders.DELTA_LOG).exists() and parquet.recognises(address)
    return address.suffix.lower() in parquet.ENDINGS and address.exists()


def folder_for_parts(path: Path) -> Path:
    """Where the workers write the parts that belong at `path`, within the scratch folder of some result."""
    for upload in _sending.get():
        if path.is_relative_to(upload.home):
            stores.make_folder(upload.staging / path.name)
            return cast(Path, upload.staging / path.name)
    path.mkdir()
    return path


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
        upload = cls(address, _home_of(address), names, secrets.token_hex(4))
        with stores.failing_to(f"write {address}", f"Check the address. {stores.REMEDY}"):
            upload._require_free(upload._taken(), overwrite)
            stores.write(upload.staging / "probe", b"")
            stores.remove_folder(upload.staging)
        _remove_local(upload.local)  # what an earlier run could not send
        upload.home.mkdir(parents=True, exist_ok=True)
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

    @property
    def backup(self) -> Any:
        """It holds a whole copy of an earlier result while that is replaced."""
        return self.folder / f".unconfound-{self.token}-earlier"

    @contextmanager
    def expected(self) -> Iterator[None]:
        token = _sending.set((*_sending.get(), self))
        try:
            yield
        finally:
            _sending.reset(token)
            _discard(self.staging)

    def send(self) -> None:
        """To the hidden folder. An earlier result stays as it is meanwhile."""
        with stores.failing_to(f"write {self.address}"):
            stores.make_folder(self.staging)
            for path in [self.local] if self.names is None else sorted(self.local.glob("*")):
                if path.is_file():
                    self.staging.fs.put_file(str(path), (self.staging / path.name).path)

    @contextmanager
    def published(self, overwrite: bool) -> Iterator[None]:
        """If this or the block fails, the earlier result is put back.

        A store cannot rename a folder at once. So a result has no model or audit until all its files are there.
        """
        with stores.failing_to(f"write {self.address}"):
            arriving = stores.files_under(self.staging)
            earlier = self._taken()
        if not arriving:  # as after a dry run
            yield
            return
        self._require_free(earlier, overwrite)  # another run may have finished meanwhile
        self._back_up(earlier)
        try:
            with stores.failing_to(f"write {self.address}"):
                self._replace(self.staging, arriving)
            yield
        except BaseException:
            self._put_back(earlier)
            raise
        _discard(self.backup)

    def _back_up(self, earlier: list[str]) -> None:
        try:
            with stores.failing_to(f"write {self.address}"):
                _copy_marks_last(self.folder, self.backup, earlier)
        except BaseException:
            _discard(self.backup)
            raise

    def _put_back(self, earlier: list[str]) -> None:
        try:
            self._replace(self.backup, earlier)
        except Exception:  # the store still fails, and the first error says how
            if earlier:
                warn(
                    f"The earlier result could not be put back at {self.address}. It is whole in {self.backup}.",
                    OutputWarning,
                )
            else:
                warn(
                    f"Some files may be left at {self.address}. They are no result: replace them with --overwrite.",
                    OutputWarning,
                )
        else:
            _discard(self.backup)

    def _replace(self, source: Any, files: list[str]) -> None:
        """All the old ones leave first, so that two results are never mixed."""
        marks, others = _marks_and_others(self._taken())
        stores.remove(self.folder, marks)
        stores.remove(self.folder, others)
        _copy_marks_last(source, self.folder, files)

    def _taken(self) -> list[str]:
        """The files that this result would replace, by their paths from `folder`."""
        if self.names is not None:
            return [file for file in stores.files_under(self.folder) if file.partition("/")[0] in self.names]
        name = self.address.name
        if parts := stores.files_under(self.address):
            return [f"{name}/{part}" for part in parts]
        return [name] if self.address.is_file() else []

    def _require_free(self, taken: list[str], overwrite: bool) -> None:
        for file in taken:
            name, _, within = file.partition("/")
            if within and not PurePosixPath(within).match(PART_FILES):
                raise InputError(
                    f"{self.folder / name} is a folder, where a file is to be written. Choose another --out."
                )
        if taken and not overwrite:
            names = sorted({file.partition("/")[0] for file in taken})
            raise InputError(
                f"{self.folder} already holds {listing(names)}. Choose another --out, or pass --overwrite."
            )


def _marks_and_others(files: list[str]) -> tuple[list[str], list[str]]:
    marks = [file for file in files if file in _MARKS]
    others = [file for file in files if file not in _MARKS]
    return marks, others


def _copy_marks_last(source: Any, target: Any, files: list[str]) -> None:
    marks, others = _marks_and_others(files)
    stores.copy(source, target, others)
    stores.copy(source, target, marks)


def _discard(folder: Any) -> None:
    with suppress(Exception):  # the store may be what failed
        stores.remove_folder(folder)


def _home_of(address: Any) -> Path:
    from platformdirs import user_cache_path

    chosen = os.environ.get("UNCONFOUND_CACHE")
    cache = Path(chosen).absolute() if chosen and chosen != "off" else user_cache_path("unconfound")
    return cache / "sending" / hashlib.sha256(str(address).encode()).hexdigest()[:16]


def _remove_local(path: Path) -> None:
    shutil.rmtree(path, ignore_errors=True)
    path.unlink(missing_ok=True)
