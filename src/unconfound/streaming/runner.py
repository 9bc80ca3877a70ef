"""Running one function on every part. The passes do not know where."""

import logging
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

from unconfound.errors import InputError, captured_messages, notice, warn
from unconfound.io.assembly import Assembled
from unconfound.system.extras import require

Result = TypeVar("Result")

MOST_WORKERS = 256  # more on one machine is a slip of the hand
_SECONDS_TO_CONNECT = 5
_SECONDS_FOR_A_WORKER = 30  # it has to start Python first
_MOST_MESSAGES = 4  # of each kind, since a thousand parts may each say much the same
_PARTS_PER_THREAD = 2  # so that a thread that finishes early has another to take
_PURPOSE = "Working on several processes"


@dataclass(frozen=True)
class Part:
    """Rows that one task reads: `read(source)` yields them in pieces. `source` may be a task of Dask's."""

    name: str
    n_rows: int  # at most; a text file may end in a row of totals
    read: Callable[[Any], Iterable[Assembled]]
    source: Any


@dataclass(frozen=True)
class Outcome(Generic[Result]):
    """What a function returned for one piece of a part, with the messages that a worker could not show."""

    part: str
    result: Result
    notices: list[str]
    warnings: list[str]


def relayed(outcomes: Iterable[Outcome[Result]]) -> Iterator[Outcome[Result]]:
    """The same outcomes, while the first few things that the parts had to say are passed on."""
    notices_told: set[str] = set()
    warnings_told: set[str] = set()
    for outcome in outcomes:
        _relay(notice, outcome.part, outcome.notices, notices_told)
        _relay(warn, outcome.part, outcome.warnings, warnings_told)
        yield outcome


def _relay(say: Callable[[str], None], part: str, messages: list[str], told: set[str]) -> None:
    for message in messages:
        if message not in told and len(told) < _MOST_MESSAGES:
            say(f"In {part}: {message}")
            told.add(message)


@dataclass(frozen=True)
class Runner:
    """`parts_at_once` are in memory together. With none, they run one by one in this process."""

    parts_at_once: int | None = None

    def each(
        self, function: Callable[[Assembled, tuple[int, int]], Result], parts: Sequence[Part]
    ) -> Iterator[Outcome[Result]]:
        """In the order of the rows. The function also gets the numbers of the part and of the piece in it.

        It must have no effects, as Dask runs it again when a worker is lost.
        """
        tasks = [(function, number, part.name, part.read, part.source) for number, part in enumerate(parts)]
        if self.parts_at_once is None:
            for task in tasks:
                yield from _run(*task)
            return
        dask = require("dask", "dask", _PURPOSE)
        for start in range(0, len(tasks), self.parts_at_once):
            batch = [dask.delayed(_run)(*task) for task in tasks[start : start + self.parts_at_once]]
            for outcomes in dask.compute(*batch):
                yield from outcomes


def _run(
    function: Callable[..., Result], number: int, name: str, read: Callable[..., Any], source: Any
) -> list[Outcome[Result]]:
    outcomes = []
    try:
        with captured_messages() as (notices, warnings):
            for position, piece in enumerate(read(source)):
                result = function(piece, (number, position))
                outcomes.append(Outcome(name, result, list(notices), list(warnings)))
                notices.clear()
                warnings.clear()
    except (ValueError, OSError) as error:
        raise InputError(f"In {name}: {error}") from error
    return outcomes


@contextmanager
def runner_on(scheduler: str | None, workers: int | None) -> Iterator[Runner]:
    """A scheduler that is already running, or that many local workers, or neither."""
    if scheduler is None and workers is None:
        yield Runner()
        return
    if scheduler is not None and workers is not None:
        raise InputError("Give --scheduler for a running cluster, or --workers to start one, not both.")
    if workers is not None and not 1 <= workers <= MOST_WORKERS:
        raise InputError(f"--workers must be from 1 to {MOST_WORKERS}, not {workers}.")
    distributed = require("distributed", "dask", _PURPOSE)
    with ExitStack() as stack:
        target = scheduler or stack.enter_context(
            distributed.LocalCluster(
                n_workers=workers,
                threads_per_worker=1,
                host="127.0.0.1",
                dashboard_address=None,
                silence_logs=logging.ERROR,
            )
        )
        try:
            client = stack.enter_context(distributed.Client(target, timeout=_SECONDS_TO_CONNECT))
            client.wait_for_workers(1, timeout=_SECONDS_FOR_A_WORKER)
        except (OSError, ValueError) as error:
            raise InputError(
                f"No Dask scheduler with workers answers at {scheduler!r} ({error}). Check the address, as in "
                "tcp://host:8786, or pass --workers to start local ones."
            ) from error
        n_threads = sum(client.nthreads().values())
        yield Runner(_PARTS_PER_THREAD * n_threads)
