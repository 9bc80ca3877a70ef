"""A run's hidden folder, whose files change places with those of a folder on a disk or in a store.

A journal lasts as long as the change. So one rule undoes it after a failure and, in the next run, after a kill.
"""

import hashlib
import json
import os
import shutil
import tempfile
from collections.abc import Callable, Collection, Iterator
from contextlib import AbstractContextManager, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from unconfound.errors import InputError, OutputWarning
from unconfound.findings import warn
from unconfound.io import results, stores

_PREFIX = ".unconfound-"
_NEW = "new"
_OLD = "old"  # the files that the new ones displace, kept until all is well
_OWNER = "lock"  # held by the run that made the folder; the system lets go of it when that run dies
_JOURNAL = "moves.json"
_EMPTIED = "emptied"  # says that all the old files have left
_MARKS = (results.MODEL, results.AUDIT)  # a folder that has one is whole, so they leave first and arrive last


@dataclass
class Scratch:
    folder: Any
    local: Path
    is_kept: bool = False  # the local files outlast this run

    @property
    def written(self) -> Path:
        """Where the run writes."""
        return self.local / _NEW

    @property
    def depot(self) -> Any:
        """Where the journal and the old files lie. In a local folder that exists, this is `local`."""
        return self.folder / self.local.name

    @property
    def ready(self) -> Any:
        """Where the new files wait, on the disk or in the store of the folder."""
        return self.written if isinstance(self.folder, Path) else self.depot / _NEW

    def send(self) -> None:
        """Bring the written files to where they wait."""
        if self.ready != self.written:
            stores.make_folder(self.ready)
            for file in sorted(self.written.iterdir()):
                self.folder.fs.put_file(str(file), (self.ready / file.name).path)

    @contextmanager
    def swapped(self, arriving: list[str], leaving: Callable[[], list[str]], *, is_alone: bool) -> Iterator[None]:
        """Move the old files out and then the new ones in. If this or the block fails, all is put back.

        On a disk, and if no other folder has to change with it, a new folder or a single file needs only one rename.
        """
        is_alone = is_alone and isinstance(self.folder, Path)
        try:
            if is_alone and not self.folder.exists():
                self.folder.parent.mkdir(parents=True, exist_ok=True)
                self.written.rename(self.folder)
            else:
                self._announce(arriving)
                self._swap(arriving, leaving(), is_alone)
            yield
            stores.remove(self.depot, [_JOURNAL])
        except BaseException:  # an interruption too
            try:
                self._undo()
            except Exception:  # the store still fails, and the first error says how
                warn(
                    f"{self.folder} could not be put back as it was. Any earlier files that had left it are in "
                    f"{self.depot / _OLD}. The next run that writes there puts them back.",
                    OutputWarning,
                )
            raise

    def _announce(self, arriving: list[str]) -> None:
        """Write the journal. A lock reaches only one machine; of two runs on two, at least one sees the other's."""
        stores.write(self.depot / _JOURNAL, json.dumps(arriving).encode())
        for name in stores.names_in(self.folder):
            if name.startswith(_PREFIX) and name != self.local.name and _journal(self.folder / name) & {*arriving}:
                raise InputError(
                    f"Another run is replacing files in {self.folder}, or was killed while it did. Run this again "
                    f"when it has ended. If it is dead, move {self.folder / name} away: it holds the earlier files."
                )

    def _swap(self, arriving: list[str], leaving: list[str], is_alone: bool) -> None:
        paths = [place / name for place in (self.ready, self.folder) for name in arriving]
        if is_alone and len({*arriving, *leaving}) == 1 and not any(path.is_dir() for path in paths):
            stores.move(self.ready, self.folder, arriving)
            return
        for names in reversed(_marks_last(leaving)):
            stores.move(self.folder, self.depot / _OLD, names)
        stores.write(self.depot / _EMPTIED, b"")
        for names in _marks_last(arriving):
            stores.move(self.ready, self.folder, names)

    def _undo(self) -> None:
        """Take back as much of a swap as was done. If this is interrupted too, it can be run again."""
        if not (arriving := _journal(self.depot)):
            return
        if stores.existing(self.depot, [_EMPTIED]):
            for names in reversed(_marks_last(arriving & set(stores.names_in(self.folder)))):
                stores.remove(self.folder, names)
            stores.remove(self.depot, [_EMPTIED])
        for names in _marks_last(stores.names_in(self.depot / _OLD)):
            stores.move(self.depot / _OLD, self.folder, names)
        stores.remove(self.depot, [_JOURNAL])

    def clear(self) -> None:
        """Undo any unfinished swap, and remove the scratch folder. If that fails, it stays for the next run."""
        with suppress(OSError), stores.writing(self.folder):
            self._undo()
            stores.remove(self.folder, [self.local.name])
            if not self.is_kept:
                shutil.rmtree(self.local, ignore_errors=True)


@contextmanager
def scratch_for(folder: Any) -> Iterator[Scratch]:
    """Make a scratch folder, and clear it when the block ends."""
    from filelock import FileLock  # slow to import

    with lock(folder):  # so that no run finds it without an owner
        scratch = Scratch(folder, Path(tempfile.mkdtemp(prefix=_PREFIX, dir=home_of(folder))).absolute())
        owner = FileLock(scratch.local / _OWNER)
        with suppress(OSError, NotImplementedError):  # where files cannot be locked, no run can tidy either
            owner.acquire(blocking=False)
    try:
        scratch.written.mkdir()
        yield scratch
    finally:
        with lock(folder):
            owner.release()
            scratch.clear()


def tidy(folder: Any) -> None:
    """Clear away what dead runs left in or beside the folder, and put back any result that they had moved."""
    from filelock import FileLock  # slow to import

    is_local = isinstance(folder, Path)
    for home in {home_of(folder), home_of(folder.resolve().parent if is_local else folder)}:
        for leftover in sorted(home.glob(f"{_PREFIX}*")):
            # It may be another user's, or its run may be alive: filelock's Timeout is an OSError.
            with suppress(OSError, NotImplementedError), lock(folder):
                is_ours = {entry.name for entry in leftover.iterdir()} <= {_NEW, _OLD, _OWNER, _JOURNAL, _EMPTIED}
                if is_ours and not leftover.is_symlink():
                    with FileLock(leftover / _OWNER, blocking=False):
                        pass
                    Scratch(home if is_local else folder, leftover).clear()


def home_of(folder: Any) -> Path:
    """Where its scratch folders lie: on its own disk, since a rename cannot leave that, or for a store in the cache."""
    if isinstance(folder, Path):
        return next(each for each in (folder, *folder.absolute().parents) if os.path.lexists(each))
    from platformdirs import user_cache_path

    chosen = os.environ.get("UNCONFOUND_CACHE")
    cache = Path(chosen).absolute() if chosen and chosen != "off" else user_cache_path("unconfound")
    home = cache / "sending" / hashlib.sha256(str(folder).encode()).hexdigest()[:16]
    home.mkdir(parents=True, exist_ok=True)
    return home


def lock(folder: Any) -> AbstractContextManager[object]:
    """Make a user's runs move their files in turn. A store is slow, so each folder there has its own lock."""
    # Both are slow to import.
    import psutil
    from filelock import FileLock

    # Unlike getpass, psutil also answers in a container whose user has no name.
    user = psutil.Process().username().replace("\\", "-")
    shared = Path(tempfile.gettempdir(), f"unconfound-{user}")
    return FileLock(f"{shared if isinstance(folder, Path) else home_of(folder)}.lock", is_singleton=True)


def _journal(depot: Any) -> set[str]:
    """The names that a swap under way brings. A journal that was cut short has none, since nothing had moved."""
    try:
        return set(json.loads((depot / _JOURNAL).read_bytes()) if stores.existing(depot, [_JOURNAL]) else [])
    except ValueError:
        return set()


def _marks_last(names: Collection[str]) -> list[list[str]]:
    return [sorted(set(names) - set(_MARKS)), [name for name in _MARKS if name in names]]
