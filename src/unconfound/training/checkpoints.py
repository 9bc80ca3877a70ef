"""The state of a long fit, from which it goes on as if it had never stopped.

What comes before training repeats exactly from the seed, so only the trainings themselves are stored.
"""

import time
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from pathlib import Path
from typing import Any

from unconfound.errors import InputError, notice
from unconfound.io import atomic, model_file

SECONDS_BETWEEN = 60.0

_active: ContextVar["Checkpoint | None"] = ContextVar("the checkpoint of the fit under way", default=None)


class Checkpoint:
    def __init__(self, path: Path, identity: str) -> None:
        """`identity` is a checksum of the data, the settings and the release."""
        self.path, self.identity, self.begun, self.last_written = path, identity, 0, time.monotonic()
        self.trainings: dict[str, dict[str, Any]] = {}
        atomic.require_writable(path.parent, [path.name], overwrite=True)
        if path.exists():
            content = model_file.read(path)
            if content.get("identity") != identity:
                raise InputError(
                    f"{path} is no checkpoint of this fit: the data, the settings or the release differ. Repeat the "
                    "first run exactly, or delete the file to start afresh."
                )
            self.trainings = content["trainings"]
            notice(f"Going on from {path}.")

    @property
    def earlier(self) -> dict[str, Any] | None:
        """The stored state of the training under way."""
        return self.trainings.get(str(self.begun))

    def is_due(self, *, is_last_step: bool) -> bool:
        return time.monotonic() - self.last_written >= SECONDS_BETWEEN or (is_last_step and self.earlier is not None)

    def write(self, state: dict[str, Any]) -> None:
        self.trainings[str(self.begun)] = state
        with atomic.staged(self.path.parent, overwrite=True) as scratch:
            content = {"identity": self.identity, "trainings": self.trainings}
            (scratch / self.path.name).write_bytes(model_file.to_bytes(content))
        self.last_written = time.monotonic()


@contextmanager
def kept_in(checkpoint: Checkpoint | None) -> Iterator[None]:
    token = _active.set(checkpoint)
    try:
        yield
    finally:
        _active.reset(token)


@contextmanager
def next_training() -> Iterator[Checkpoint | None]:
    """The fit's checkpoint, for one training. A training within it is part of its state, and gets none."""
    if (checkpoint := _active.get()) is not None:
        checkpoint.begun += 1
    with kept_in(None):
        yield checkpoint
