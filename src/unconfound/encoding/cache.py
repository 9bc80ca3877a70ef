"""Embeddings kept on disk between runs, under a hash of the encoder and the content."""

import os
import sqlite3
from collections.abc import Iterable
from contextlib import closing
from pathlib import Path

import numpy as np
from platformdirs import user_cache_path

from unconfound.errors import OutputWarning
from unconfound.findings import warn

_OFF = "off"
_SECONDS_TO_WAIT = 30  # for another run that is writing


def fetch(keys: Iterable[bytes]) -> dict[bytes, np.ndarray]:
    rows = _run("SELECT key, vector FROM embeddings WHERE key = ?", ((key,) for key in keys))
    return {key: np.frombuffer(vector, "<f4") for key, vector in rows}


def store(vectors: dict[bytes, np.ndarray]) -> None:
    rows = ((key, vector.astype("<f4").tobytes()) for key, vector in vectors.items())
    _run("REPLACE INTO embeddings VALUES (?, ?)", rows)


def _run(statement: str, arguments: Iterable[tuple[bytes, ...]]) -> list[tuple[bytes, bytes]]:
    """Run a statement once for each tuple of arguments. A cache that cannot be used only costs time."""
    setting = os.environ.get("UNCONFOUND_CACHE")
    if setting == _OFF:
        return []
    folder = Path(setting) if setting else user_cache_path("unconfound")
    try:
        folder.mkdir(parents=True, exist_ok=True)
        with closing(sqlite3.connect(folder / "embeddings.sqlite", timeout=_SECONDS_TO_WAIT)) as database, database:
            database.execute("CREATE TABLE IF NOT EXISTS embeddings (key BLOB PRIMARY KEY, vector BLOB)")
            return [row for each in arguments for row in database.execute(statement, each)]
    except (OSError, sqlite3.Error) as error:
        warn(
            f"The cache in {folder} cannot be used ({error}). Delete it, or set UNCONFOUND_CACHE to a folder or 'off'.",
            OutputWarning,
        )
        return []
