"""A setting of the whole process, changed for as long as any thread needs it."""

import threading
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from typing import Any


class SharedSetting:
    """The first thread to come enters the context that `change` makes, and the last to leave ends it."""

    def __init__(self, change: Callable[[], AbstractContextManager[Any]]) -> None:
        self._change = change
        self._lock = threading.Lock()
        self._holders = 0
        self._undo = ExitStack()

    @contextmanager
    def held(self) -> Iterator[Any]:
        with self._lock:
            if not self._holders:
                self._value = self._undo.enter_context(self._change())
            self._holders += 1
        try:
            yield self._value
        finally:
            with self._lock:
                self._holders -= 1
                if not self._holders:
                    self._undo.close()
