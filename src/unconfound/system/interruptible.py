"""Waiting for compiled code in a way that Ctrl-C can end."""

from collections.abc import Callable
from concurrent.futures import Future
from threading import Thread
from typing import Any, TypeVar

_Result = TypeVar("_Result")
_SECONDS_A_WAIT = 0.1  # on Windows, a signal does not end a wait


def interruptibly(function: Callable[..., _Result], *arguments: Any, **keywords: Any) -> _Result:
    """Python acts on a signal only between its own steps, so the call runs in a thread while this one waits.

    An interrupted call runs on to its end, or to the program's, and its result is dropped. It must change nothing.
    """
    outcome: Future[_Result] = Future()

    def call() -> None:
        try:
            outcome.set_result(function(*arguments, **keywords))
        except BaseException as error:
            outcome.set_exception(error)

    thread = Thread(target=call, daemon=True)
    thread.start()
    while thread.is_alive():
        thread.join(_SECONDS_A_WAIT)
    return outcome.result()
