"""The finished runs of a comparison, kept so that it can be resumed."""

import hashlib
import json
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np

from unconfound.errors import InputError
from unconfound.io import atomic, model_file
from unconfound.io.publisher import Publisher
from unconfound.io.results import COMPARISON, COMPARISON_PAGE

_FOLDER = "runs"
_CHECKSUM_DIGITS = 16  # 64 bits tell runs apart, and keep the names short


@dataclass(frozen=True)
class Run:
    labels: np.ndarray
    seconds: float


class Runs:
    """A run is filed under a checksum of its data, its settings and the release, so it is never taken for another."""

    def __init__(self, folder: Path | None, data_checksum: str) -> None:
        self.folder = None if folder is None else folder / _FOLDER
        self.prefix = data_checksum[:_CHECKSUM_DIGITS]
        if self.folder is not None:
            if any(not file.name.startswith(self.prefix) for file in self.folder.glob("*.safetensors")):
                raise InputError(f"{folder} holds a comparison of other data. Choose another --out, or delete it.")
            self.folder.mkdir(parents=True, exist_ok=True)

    @staticmethod
    def require_own(folder: Path) -> None:
        """Results may be replaced only where a comparison made them."""
        Publisher.of_files([folder / COMPARISON, folder / COMPARISON_PAGE], overwrite=(folder / _FOLDER).is_dir())

    def find(self, settings: dict[str, Any]) -> Run | None:
        if self.folder is None:
            return None
        try:
            _, content = model_file.read(self.folder / self._name(settings))
        except InputError:  # absent or damaged, so it is run again
            return None
        return Run(content["labels"].astype(np.intp), content["seconds"])

    def keep(self, settings: dict[str, Any], run: Run) -> None:
        if self.folder is not None:
            content = {"labels": run.labels.astype(np.int16), "seconds": run.seconds}
            atomic.write(self.folder / self._name(settings), model_file.to_bytes(content))

    def _name(self, settings: dict[str, Any]) -> str:
        text = json.dumps([version("unconfound"), settings], default=str, sort_keys=True)
        settings_checksum = hashlib.sha256(text.encode()).hexdigest()[:_CHECKSUM_DIGITS]
        return f"{self.prefix}-{settings_checksum}.safetensors"
