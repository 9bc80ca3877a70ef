"""Short ways to the publisher, for writers that have no inputs to protect."""

import os
from pathlib import Path

from unconfound.io import scratch, stores
from unconfound.io.publisher import Publisher


def write(path: str | os.PathLike[str], content: bytes) -> None:
    """Write one file, in place of any that is there."""
    target = stores.located(path)
    with Publisher.of_files([target], overwrite=True).staged() as stage:
        stage[target].write_bytes(content)


def restore(file: Path) -> None:
    """Put back a file that is missing because a run was killed while replacing it."""
    if not os.access(file, os.F_OK):
        scratch.tidy(file.parent)
