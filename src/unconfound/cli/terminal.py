"""The summary on standard output; notices, warnings and the progress bar on standard error."""

import logging
import os
import sys
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import reduce
from typing import IO

from rich.console import Console
from rich.text import Text

from unconfound.errors import InputError, UnconfoundWarning


class _Console(Console):
    def on_broken_pipe(self) -> None:
        """Nobody reads the notices any more, which is no reason to drop the work."""
        _discard(self.file)


_console = _Console(stderr=True, soft_wrap=True, highlight=False)
_held: ContextVar[list[str] | None] = ContextVar("the summary that waits", default=None)


def _discard(stream: IO[str]) -> None:
    os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())


def tell(text: str) -> None:
    """On standard output. The result is already written, so a reader that has left is no failure."""
    if (held := _held.get()) is not None:
        held.append(text)
        return
    try:
        print(text, flush=True)
    except BrokenPipeError:
        _discard(sys.stdout)


@contextmanager
def showing(addresses: dict[str, str]) -> Iterator[None]:
    """The summary and any error name these addresses, not their local copies. The summary waits for a good end."""

    def shown(text: str) -> str:
        return reduce(lambda text, pair: text.replace(*pair), addresses.items(), text)

    held: list[str] = []
    token = _held.set(held)
    try:
        yield
    except InputError as error:
        raise InputError(shown(str(error))) from error
    finally:
        _held.reset(token)
    for text in held:
        tell(shown(text))


def say(label: str, message: str, style: str = "") -> None:
    _console.print(Text.assemble((f"{label}: " if label else "", style), message))


class _Notices(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        say("", record.getMessage())


@contextmanager
def messages() -> Iterator[None]:
    logger, handler = logging.getLogger("unconfound"), _Notices()
    level = logger.level
    logger.addHandler(handler)
    logger.setLevel(logging.INFO)
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("always", UnconfoundWarning)
            warnings.showwarning = lambda message, *_, **__: say("Warning", str(message), "yellow")
            yield
    finally:
        logger.removeHandler(handler)
        logger.setLevel(level)


@contextmanager
def progress_bar() -> Iterator[Callable[[int, int], None]]:
    """A callback for the trainer. The bar appears with the first step."""
    from rich.progress import Progress

    bar = Progress(console=_console)
    task = bar.add_task("Training")

    def advance(done: int, total: int) -> None:
        bar.update(task, completed=done, total=total)
        if done == 1:
            bar.start()
        if done == total:
            bar.stop()

    try:
        yield advance
    finally:
        if bar.live.is_started:
            bar.stop()
