"""Short ways to the publisher, for writers that have no inputs to protect."""

import os
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from pathlib import Path

from unconfound.io import scratch, stores
from unconfound.io.publisher import Publisher


def write(path: str | os.PathLike[str], content: bytes) -> None:
    """Write one file, in place of any that is there."""
    target = stores.located(path)
    with Publisher.of_files([target], overwrite=True).staged() as stage:
        stage[target].write_bytes(content)


def require_writable(folder: Path, names: Collection[str], overwrite: bool) -> None:
    """Find out before any long work whether these files can be written in `folder`."""
    Publisher.of_files([folder / name for name in names], overwrite=overwrite)


@contextmanager
def staged(folder: Path, *, overwrite: bool) -> Iterator[Path]:
    """A scratch folder whose files appear in `folder` if the block ends well."""
    with Publisher({folder: []}, overwrite=overwrite).staged() as stage:
        yield stage.folder


def restore(file: Path) -> None:
    """Put back a file that is missing because a run was killed while replacing it."""
    if not os.access(file, os.F_OK):
        scratch.tidy(file.parent)
