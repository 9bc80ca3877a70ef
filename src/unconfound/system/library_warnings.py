"""Silencing a library's warnings, from any number of threads."""

import threading
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any


class _SharedFilters:
    """Python has one list of filters for the whole process. Of several threads, the last to leave restores it."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._holders = 0
        self._undo = ExitStack()

    @contextmanager
    def restored(self) -> Iterator[None]:
        with self._lock:
            if not self._holders:
                self._undo.enter_context(warnings.catch_warnings())
            self._holders += 1
        try:
            yield
        finally:
            with self._lock:
                self._holders -= 1
                if not self._holders:
                    self._undo.close()


filters_restored = _SharedFilters().restored


@contextmanager
def ignoring(**which: Any) -> Iterator[None]:
    """Ignore the warnings that these arguments of `warnings.filterwarnings` match. Other threads ignore them too."""
    with filters_restored():
        warnings.filterwarnings("ignore", **which)
        yield
