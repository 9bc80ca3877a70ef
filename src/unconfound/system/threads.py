"""Independent jobs on all the cores.

The jobs here are many small matrix operations. A library's own threads gain little on those, and the pools of NumPy,
scikit-learn and torch spin against each other. So each job gets one thread, and several jobs run at once.
"""

import os
import sys
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext
from contextvars import ContextVar, copy_context
from functools import lru_cache, partial
from typing import Any, TypeVar

import numpy as np
from threadpoolctl import ThreadpoolController

from unconfound.system.library_warnings import filters_restored
from unconfound.system.shared import SharedSetting

Item = TypeVar("Item")
Result = TypeVar("Result")
Other = TypeVar("Other")

_MOST_THREADS = 8  # more would mostly wait for the interpreter's lock
_CELLS_FOR_LIBRARY_THREADS = 5_000_000

_allowed: ContextVar[int | None] = ContextVar("threads for jobs, while the libraries are held to one", default=None)


def at_once(jobs: Iterable[Callable[[], Result]]) -> list[Result]:
    """Their results, in order. The first job runs on the calling thread, so it may report progress or be interrupted.

    Jobs must share no random generator, or their results would depend on the number of threads.
    """
    jobs = list(jobs)
    if len(jobs) < 2:
        return [job() for job in jobs]
    with single_threaded_libraries() as n_threads:
        if n_threads == 1:
            return [job() for job in jobs]
        pool = ThreadPoolExecutor(min(n_threads, _MOST_THREADS) - 1, initializer=_one_openmp_thread)
        alone = _allowed.set(1)  # jobs within a job run one by one
        try:
            with filters_restored():  # jobs that change the filters at the same time may leave them changed
                futures = [pool.submit(copy_context().run, job) for job in jobs[1:]]
                first = jobs[0]()
                taken = {future: job() for future, job in zip(futures, jobs[1:], strict=True) if future.cancel()}
                return [first, *(taken[future] if future in taken else future.result() for future in futures)]
        finally:
            pool.shutdown(cancel_futures=True)
            _allowed.reset(alone)


def each_at_once(function: Callable[[Item], Result], items: Iterable[Item]) -> list[Result]:
    return at_once(partial(function, item) for item in items)


def both_at_once(first: Callable[[], Result], second: Callable[[], Other]) -> tuple[Result, Other]:
    jobs: list[Callable[[], Any]] = [first, second]
    of_first, of_second = at_once(jobs)
    return of_first, of_second


def own_generator(rng: np.random.Generator) -> np.random.Generator:
    """For one job. `Generator.spawn` would not do, as it fails on one that was made from a RandomState."""
    return np.random.default_rng(rng.integers(2**63))


@contextmanager
def single_threaded_libraries() -> Iterator[int]:
    """Gives the number of threads that the libraries had, which is what the user allows."""
    if (allowed := _allowed.get()) is not None:
        yield allowed
        return
    openmp = _libraries().select(user_api="openmp").limit(limits=None)  # noted first, since torch's limit changes it
    with openmp, _shared_limits.held() as allowed:
        _one_openmp_thread()
        token = _allowed.set(allowed)
        try:
            yield allowed
        finally:
            _allowed.reset(token)


def suited_to(n_cells: int) -> AbstractContextManager[object]:
    """For all the work on a matrix of this size. Only a large one has products that are worth a library's threads."""
    return single_threaded_libraries() if n_cells < _CELLS_FOR_LIBRARY_THREADS else nullcontext()


def allowed_now() -> int | None:
    """The threads that the work in hand may take, if the libraries are being held to one."""
    return _allowed.get()


@contextmanager
def _limited() -> Iterator[int]:
    """Hold BLAS and torch, which have one setting for the whole process, to one thread. Gives what they had."""
    pools = _libraries().select(user_api=["blas", "openmp"])  # not SciPy's reader of .mtx, which reports 0
    counts = [library["num_threads"] for library in pools.info()]
    with ExitStack() as undo:
        if (torch := sys.modules.get("torch")) is not None:
            counts.append(torch.get_num_threads())
            undo.callback(torch.set_num_threads, counts[-1])
            torch.set_num_threads(1)
        undo.enter_context(_libraries().select(user_api="blas").limit(limits=1))
        yield min(os.cpu_count() or 1, *counts)


_shared_limits = SharedSetting(_limited)


def _one_openmp_thread() -> None:
    """OpenMP keeps its setting for each thread."""
    _libraries().select(user_api="openmp").limit(limits=1)


def _libraries() -> Any:
    return _libraries_among(len(sys.modules))


@lru_cache(maxsize=1)
def _libraries_among(n_modules: int) -> Any:
    """Finding them takes milliseconds, so it is done again only once more modules have been imported."""
    return ThreadpoolController()
