"""The state of a long fit, from which it goes on as if it had never stopped.

What comes before training repeats exactly from the seed, so only the trainings themselves are stored.
"""

import json
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from importlib.metadata import version
from pathlib import Path
from typing import Any

from unconfound.errors import InputError, listing
from unconfound.findings import notice
from unconfound.io import atomic, model_file
from unconfound.io.publisher import Publisher

SECONDS_BETWEEN = 60.0
_FIRST_WITHOUT_AUTOS_NETWORK = 3  # of the formats
_SETTINGS_OF_LONG_TRAININGS = ("method", "n_clusters", "random_state", "image_steps", "view_steps")

_active: ContextVar["Checkpoint | None"] = ContextVar("the checkpoint of the fit under way", default=None)


class Checkpoint:
    def __init__(self, path: Path, data_checksum: str, settings: dict[str, Any]) -> None:
        self.path, self.begun, self.last_written = path, 0, time.monotonic()
        settings = {name: json.dumps(value, default=str) for name, value in settings.items()}
        self.identity: dict[str, Any] = {"data": data_checksum, "settings": settings, "release": version("unconfound")}
        self.trainings: dict[str, dict[str, Any]] = {}
        Publisher.of_files([path], overwrite=True)  # refuses a place that cannot be written
        if path.exists():
            content = _migrated(*model_file.read(path))
            if objection := self._objection(content):
                raise InputError(
                    f"{path} is no checkpoint of this fit: {objection}. Repeat the first run exactly, or delete the "
                    "file to start afresh."
                )
            self.trainings = content["trainings"]
            notice(f"Going on from {path}.")
            if content["release"] != self.identity["release"]:
                notice(f"Release {content['release']} wrote it, so the result may not be that of an unbroken run.")

    def _objection(self, content: dict[str, Any]) -> str | None:
        """Only the stored settings are compared, since a later release may have more."""
        if not {*self.identity, "trainings"} <= set(content):
            return "it holds something else"
        if changed := [name for name, was in content["settings"].items() if self.identity["settings"].get(name) != was]:
            return f"it had other settings ({listing(changed)})"
        return None if content["data"] == self.identity["data"] else "it was made from other data"

    @property
    def earlier(self) -> dict[str, Any] | None:
        """The stored state of the training under way."""
        return self.trainings.get(str(self.begun))

    def is_due(self, *, is_last_step: bool) -> bool:
        return time.monotonic() - self.last_written >= SECONDS_BETWEEN or (is_last_step and self.earlier is not None)

    def write(self, state: dict[str, Any]) -> None:
        self.trainings[str(self.begun)] = state
        atomic.write(self.path, model_file.to_bytes(self.identity | {"trainings": self.trainings}))
        self.last_written = time.monotonic()


def _migrated(version: int, content: dict[str, Any]) -> dict[str, Any]:
    """Auto once ended with a short training, which is dropped. Its long ones, on images or several views, go on."""
    settings = content.get("settings", {})
    if version < _FIRST_WITHOUT_AUTOS_NETWORK and "corrections" in settings and "trainings" in content:
        content["settings"] = {name: settings[name] for name in _SETTINGS_OF_LONG_TRAININGS if name in settings}
        trainings = content["trainings"].items()
        content["trainings"] = {key: each for key, each in trainings if "labels" not in each["history"][-1]}
    return content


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


def discard(path: Path) -> None:
    """Delete a checkpoint. Any other file stays, as a fit with no network never looked at it."""
    with suppress(InputError):
        if "trainings" in model_file.read(path)[1]:
            path.unlink(missing_ok=True)
