"""Notices, warnings and the progress bar, all on standard error."""

import logging
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich.console import Console
from rich.text import Text

from unconfound.errors import UnconfoundWarning

_console = Console(stderr=True, soft_wrap=True, highlight=False)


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
