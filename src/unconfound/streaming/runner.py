"""Running one function on every part. The passes do not know where."""

import gc
import logging
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import partial
from itertools import accumulate, chain, islice
from itertools import count as counting
from typing import Any, Generic, NamedTuple, TypeAlias, TypeVar

import pyarrow as pa

from unconfound.data.rows import Rows
from unconfound.errors import InputError, StorageError, TrainingError
from unconfound.findings import Finding, report, withheld
from unconfound.system.extras import require
from unconfound.system.threads import at_once, single_threaded_libraries

Result = TypeVar("Result")
Job: TypeAlias = Callable[[Rows, "Place"], Result]

MOST_WORKERS = 256  # more on one machine is a slip of the hand
_SECONDS_TO_CONNECT = 5
_SECONDS_FOR_A_WORKER = 30  # it has to start Python first
_MOST_MESSAGES = 4  # of each kind, since a thousand parts may each say much the same
_PARTS_PER_THREAD = 2  # so that a thread that finishes early has another to take
_MOST_CHUNKS_AT_ONCE = 4  # in this process, which limits its memory
# Dask has its workers hand every freed array back to the system, which then takes two fifths of their time.
WORKER_MEMORY = {
    "distributed.nanny.pre-spawn-environ.MALLOC_TRIM_THRESHOLD_": 2**27,
    "distributed.nanny.pre-spawn-environ.MALLOC_MMAP_THRESHOLD_": 2**25,
}
_PURPOSE = "Working on several processes"


class Place(NamedTuple):
    """Where a chunk lies: the numbers of its part, of itself in that part, and of its first row among all."""

    part: int
    chunk: int
    start: int


@dataclass(frozen=True)
class Part:
    """Rows that one task reads: `read(source)` yields them in chunks. `source` may be a task of Dask's."""

    name: str
    n_rows: int
    read: Callable[[Any], Iterable[Rows]]
    source: Any


@dataclass(frozen=True)
class Outcome(Generic[Result]):
    """What a function returned for one chunk of a part, with the messages that a worker could not show."""

    part: str
    result: Result
    findings: list[Finding]


def relayed(outcomes: Iterable[Outcome[Result]]) -> Iterator[Outcome[Result]]:
    """Yield the outcomes, and report the first few findings of each class that they bring."""
    told: dict[object, set[Finding]] = defaultdict(set)
    for outcome in outcomes:
        for finding in outcome.findings:
            of_its_class = told[finding.category]
            if finding not in of_its_class and len(of_its_class) < _MOST_MESSAGES:
                of_its_class.add(finding)
                report(finding.within(outcome.part))
        yield outcome


@dataclass(frozen=True)
class Runner:
    """`parts_at_once` are in memory together. With none, they run on this process's threads."""

    parts_at_once: int | None = None

    def each(self, functions: Sequence[Job[Result]], parts: Sequence[Part]) -> Iterator[Outcome[Result]]:
        """Run each part's function on its chunks, in the order of the rows.

        It must be safe to repeat, as Dask runs it again when a worker is lost.
        """
        starts = list(accumulate((part.n_rows for part in parts), initial=0))
        pairs = enumerate(zip(functions, parts, strict=True))
        tasks = [(own, number, starts[number], part.name, part.read, part.source) for number, (own, part) in pairs]
        if self.parts_at_once is None:
            yield from _on_threads(chain.from_iterable(_jobs(*task) for task in tasks))
            return
        dask = require("dask", "dask", _PURPOSE)
        for start in range(0, len(tasks), self.parts_at_once):
            batch = [dask.delayed(_run)(*task) for task in tasks[start : start + self.parts_at_once]]
            for outcomes in dask.compute(*batch):
                yield from outcomes


def _on_threads(jobs: Iterator[Callable[[], Outcome[Result]]]) -> Iterator[Outcome[Result]]:
    """While some chunks are worked on, the next few are read."""
    with single_threaded_libraries() as n_threads:
        count = min(n_threads, _MOST_CHUNKS_AT_ONCE)

    def read() -> Any:
        return list(islice(jobs, count))

    ready = read()
    while ready:
        ready, *outcomes = at_once([read, *ready])
        yield from outcomes
        del outcomes
        gc.collect(1)  # pandas leaves whole columns in cycles, of too few objects to set off a collection
    pa.default_memory_pool().release_unused()  # or the chunks' memory would lie idle through whatever follows


def _run(*task: Any) -> list[Outcome]:
    return [job() for job in _jobs(*task)]


def _jobs(
    function: Job[Result], number: int, start: int, name: str, read: Callable[..., Any], source: Any
) -> Iterator[Callable[[], Outcome[Result]]]:
    """Each chunk is read when its job is asked for."""
    chunks = iter(read(source))
    for position in counting():
        with _failing_in(name), withheld() as findings:
            chunk = next(chunks, None)
        if chunk is None:
            return
        yield partial(_outcome, partial(function, chunk, Place(number, position, start)), name, findings)
        start += len(chunk.ids)
        del chunk


def _outcome(job: Callable[[], Result], part: str, findings: list[Finding]) -> Outcome[Result]:
    with _failing_in(part), withheld() as own:
        return Outcome(part, job(), findings + own)


@contextmanager
def _failing_in(part: str) -> Iterator[None]:
    try:
        yield
    except StorageError:  # no fault of the part's
        raise
    except (ValueError, OSError) as error:
        raise InputError(f"In {part}: {error}") from error


def require_one_way(scheduler: str | None, workers: int | None) -> None:
    if scheduler is not None and workers is not None:
        raise InputError("Give --scheduler for a running cluster, or --workers to start one, not both.")
    if workers is not None and not 1 <= workers <= MOST_WORKERS:
        raise InputError(f"--workers must be from 1 to {MOST_WORKERS}, not {workers}.")


@contextmanager
def runner_on(scheduler: str | None, workers: int | None) -> Iterator[Runner]:
    """A scheduler that is already running, or that many local workers, or neither."""
    if scheduler is None and workers is None:
        yield Runner()
        return
    distributed = require("distributed", "dask", _PURPOSE)
    with ExitStack() as stack:
        stack.enter_context(require("dask", "dask", _PURPOSE).config.set(WORKER_MEMORY))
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
        try:
            yield Runner(_PARTS_PER_THREAD * n_threads)
        except distributed.KilledWorker as error:
            raise TrainingError(
                "Every worker that took one of the parts died, most likely for lack of memory. No result was written; "
                "use fewer workers, or save the data in smaller row groups."
            ) from error
