"""The one way in which files are written, on a disk or in a store: checked first, staged, and published together."""

import os
import shutil
import tempfile
from collections.abc import Collection, Hashable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import KW_ONLY, dataclass, field
from functools import partial
from pathlib import Path, PurePath
from typing import Any, Self, cast

from unconfound.errors import InputError, listing
from unconfound.findings import notice
from unconfound.io import ownership, results, stores
from unconfound.io.scratch import Scratch, home_of, lock, scratch_for, tidy


@dataclass(frozen=True)
class Stage:
    """Where a run writes its files until they are published."""

    scratches: dict[Path, Scratch]

    @property
    def folder(self) -> Path:
        """The local folder that stands for the result folder."""
        return next(iter(self.scratches.values())).written

    def __getitem__(self, target: Path) -> Path:
        """The local file that stands for this target."""
        return self.scratches[target.parent].written / target.name

    def for_parts(self, path: Path) -> Path:
        """Make the folder in which workers write the parts that belong at this staged path. It may be in a store."""
        parts = next(each.ready for each in self.scratches.values() if each.written == path.parent) / path.name
        stores.make_folder(parts)
        return cast(Path, parts)


@dataclass
class Publisher:
    """The files that a run may write. Making one refuses whatever would fail or lose data."""

    names: dict[Any, list[str]]  # by their folder
    inputs: Sequence[Path] = ()
    _: KW_ONLY
    overwrite: bool
    model: Path | None = None  # the model file or result folder that the run reads
    outdated: Collection[str] | None = None  # for a result: the names that an earlier one gives up, if it owns them
    _versions: dict[Path, Hashable] = field(default_factory=dict)

    def __post_init__(self) -> None:
        if self.model is not None and self.outdated is not None:
            self.follow(self.model)
        for folder, names in self.names.items():
            tidy(folder)
            _require_writable(folder)
            with stores.writing(folder):
                leaving = self._leaving(folder, names)
                ownership.require_unread([folder / name for name in leaving], self.inputs, self.model)
                self._require_replaceable(folder, leaving)

    @classmethod
    def of_files(
        cls, targets: Sequence[Path], inputs: Sequence[Path] = (), *, model: Path | None = None, overwrite: bool
    ) -> Self:
        """For files that the user named."""
        if len(set(map(ownership.identity, targets))) < len(targets):
            raise InputError("Two results are to be written to the same file. Give each its own name.")
        names = {target.parent: [each.name for each in targets if each.parent == target.parent] for target in targets}
        return cls(names, inputs, model=model, overwrite=overwrite)

    def follow(self, model: Path) -> None:
        """Publish only if this result stays as it now is, so that nothing is made of two results."""
        file = model / results.MODEL if model.is_dir() else model
        tidy(file.parent)
        self._versions[file] = _version(file)

    @property
    def folder(self) -> Path:
        """The folder of the first target."""
        return cast(Path, next(iter(self.names)))

    def beside(self, ending: str) -> Path | None:
        """A local path next to the result folder, the same for each run. None where nothing may be written there."""
        folder: Any = self.folder
        local = folder.resolve() if isinstance(folder, Path) else home_of(folder) / (folder.name or "result")
        return Path(f"{local}.{ending}") if not local.parent.exists() or os.access(local.parent, os.W_OK) else None

    @contextmanager
    def working_folder(self) -> Iterator[Path]:
        """A local folder for files that only this run needs. If it is killed, the next run removes them."""
        with scratch_for(self.folder) as scratch:
            yield scratch.written

    @contextmanager
    def staged(self) -> Iterator[Stage]:
        """Publish what the block writes, if it ends well. If one file cannot appear, none stays."""
        with ExitStack() as stack:
            scratches = {folder: stack.enter_context(scratch_for(folder)) for folder in self.names}
            yield Stage(scratches)
            try:
                self._publish(list(scratches.values()))
            except BaseException:
                for scratch in scratches.values():
                    if scratch.ready != scratch.written and any(scratch.written.iterdir()):
                        scratch.is_kept = True
                        notice(f"What could not be sent to {scratch.folder} is kept in {scratch.written}.")
                raise

    def _publish(self, scratches: list[Scratch]) -> None:
        for scratch in scratches:
            for file in filter(Path.is_file, scratch.written.rglob("*")):
                stores.flush(file)
            with stores.writing(scratch.folder):
                scratch.send()
        with ExitStack() as stack:
            # Every run takes the locks in the same order.
            for scratch in sorted(scratches, key=lambda each: (isinstance(each.folder, Path), str(each.folder))):
                stack.enter_context(lock(scratch.folder))
                stack.enter_context(stores.writing(scratch.folder))
                arriving = self._arriving(scratch)
                leaving = partial(self._displaced, scratch, arriving)
                stack.enter_context(scratch.swapped(arriving, leaving, is_alone=len(scratches) == 1))

    def _arriving(self, scratch: Scratch) -> list[str]:
        """The staged names, with a result's list of them."""
        tidy(scratch.folder)
        for file, version in self._versions.items():
            if _version(file) != version:
                raise InputError(f"Another run has changed {file} meanwhile, so nothing was written. Run this again.")
        if self.outdated is not None:
            staying = ownership.own_files(scratch.folder) - set(self.outdated)
            listed = ownership.file_list({*staying, *stores.names_in(scratch.ready)})
            stores.write(scratch.ready / results.FILE_LIST, listed)
        return stores.names_in(scratch.ready)

    def _displaced(self, scratch: Scratch, arriving: list[str]) -> list[str]:
        """The names that leave. They are checked again, since another run may have ended meanwhile."""
        folder = scratch.folder
        leaving = self._leaving(folder, arriving)
        self._require_replaceable(folder, leaving)
        for name in arriving if isinstance(folder, Path) else ():
            if (folder / name).is_file() and (scratch.ready / name).is_file():
                shutil.copymode(folder / name, scratch.ready / name)  # a private file stays private
        return leaving

    def _leaving(self, folder: Any, names: Collection[str]) -> list[str]:
        outdated = ownership.own_files(folder) & set(self.outdated) if self.outdated else ()
        return stores.existing(folder, {*names, *outdated})

    def _require_replaceable(self, folder: Any, leaving: list[str]) -> None:
        for path in (folder / name for name in leaving):
            if path.is_dir() and {PurePath(name).match(results.PART_FILES) for name in stores.names_in(path)} != {True}:
                raise InputError(f"{path} is a folder, where a file is to be written. Choose another --out.")
        if self.outdated is not None and (others := sorted(set(leaving) - ownership.own_files(folder))):
            raise InputError(
                f"{folder} already holds {listing(others)}, which no result there lists as its own, so even "
                "--overwrite leaves it alone. Move it away, or choose another --out."
            )
        if not self.overwrite and (taken := [name for name in leaving if name != results.FILE_LIST]):
            raise InputError(f"{folder} already holds {listing(taken)}. Choose another --out, or pass --overwrite.")


def _require_writable(folder: Any) -> None:
    home = home_of(folder)
    if not home.is_dir():
        raise InputError(f"{home} is no folder, so nothing can be written in it. Choose another --out.")
    try:
        tempfile.TemporaryFile(dir=home).close()
    except OSError as error:
        raise InputError(f"Nothing can be written in {home}: {error.strerror}. Choose another --out.") from error
    if not isinstance(folder, Path):
        with stores.failing_to(f"write {folder}", f"Check the address. {stores.REMEDY}"), scratch_for(folder) as probe:
            stores.write(probe.ready / "probe", b"")


def _version(file: Path) -> Hashable:
    return (ownership.identity(file), file.stat().st_mtime_ns) if file.is_file() else None
