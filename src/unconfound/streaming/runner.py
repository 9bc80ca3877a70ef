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

MOST_WORKERS = 256
_SECONDS_TO_CONNECT = 5
_MOST_MESSAGES = 4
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
    part: str
    result: Result
    notices: list[str]
    warnings: list[str]


def relayed(outcomes: Iterable[Outcome[Result]]) -> Iterator[Outcome[Result]]:
    """The same outcomes, while the first few things that the parts had to say are passed on."""
    told: dict[Callable[[str], None], set[str]] = {notice: set(), warn: set()}
    for outcome in outcomes:
        for say, messages in ((notice, outcome.notices), (warn, outcome.warnings)):
            for message in messages:
                if message not in told[say] and len(told[say]) < _MOST_MESSAGES:
                    say(f"In {outcome.part}: {message}")
                    told[say].add(message)
        yield outcome


@dataclass(frozen=True)
class Runner:
    """`width` parts are in memory at once. With none, they run one by one in this process."""

    width: int | None = None

    def each(
        self, function: Callable[[Assembled, tuple[int, int]], Result], parts: Sequence[Part]
    ) -> Iterator[Outcome[Result]]:
        """In the order of the rows. The function also gets the numbers of the part and of the piece in it.

        It must have no effects, as Dask runs it again when a worker is lost.
        """
        tasks = [(function, number, part.name, part.read, part.source) for number, part in enumerate(parts)]
        if self.width is None:
            for task in tasks:
                yield from _run(*task)
            return
        dask = require("dask", "dask", _PURPOSE)
        for start in range(0, len(tasks), self.width):
            for outcomes in dask.compute(*(dask.delayed(_run)(*task) for task in tasks[start : start + self.width])):
                yield from outcomes


def _run(
    function: Callable[..., Result], number: int, name: str, read: Callable[..., Any], source: Any
) -> list[Outcome[Result]]:
    outcomes = []
    try:
        with captured_messages() as (notices, warnings):
            for position, piece in enumerate(read(source)):
                outcomes.append(Outcome(name, function(piece, (number, position)), list(notices), list(warnings)))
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
            client.wait_for_workers(1, timeout=6 * _SECONDS_TO_CONNECT)
        except (OSError, ValueError) as error:
            raise InputError(
                f"No Dask scheduler with workers answers at {scheduler!r} ({error}). Check the address, as in "
                "tcp://host:8786, or pass --workers to start local ones."
            ) from error
        yield Runner(2 * sum(client.nthreads().values()))
