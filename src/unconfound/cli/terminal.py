"""The summary on standard output; notices, warnings and the progress bar on standard error."""

import logging
import os
import sys
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import IO

from rich.console import Console
from rich.text import Text

from unconfound.errors import UnconfoundWarning
from unconfound.findings import inert


class _Console(Console):
    def on_broken_pipe(self) -> None:
        """Nobody reads the notices any more, which is no reason to drop the work."""
        _discard(self.file)


_console = _Console(stderr=True, soft_wrap=True, highlight=False)


def _discard(stream: IO[str]) -> None:
    os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())


def tell(text: str) -> None:
    """On standard output. The result is already written, so a reader that has left is no failure."""
    try:
        print(inert(text), flush=True)
    except BrokenPipeError:
        _discard(sys.stdout)


def say(label: str, message: str, style: str = "") -> None:
    _console.print(Text.assemble((f"{label}: " if label else "", style), inert(message)))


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
