"""Which GPU, if any, the work in hand may use for its linear algebra."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import torch

FEWEST_ROWS = 1_000  # for fewer, the trip costs more than it saves
_requested: ContextVar[str] = ContextVar("the device that the work in hand asked for", default="cpu")


def available() -> list[str]:
    """The names of this machine's GPUs, starting with "cuda" for the default one."""
    import torch

    count = torch.cuda.device_count() if torch.cuda.is_available() else 0
    if not count:
        return []
    return ["cuda", *(f"cuda:{number}" for number in range(count))]


@contextmanager
def using(device: str) -> Iterator[None]:
    """Let the work inside use `device`. It is only looked for once `for_rows` has a job that is worth it."""
    token = _requested.set(str(device))
    try:
        yield
    finally:
        _requested.reset(token)


def for_rows(n_rows: int) -> "torch.device | None":
    """The GPU for a job of this size, or None for the CPU.

    A GPU that this machine lacks is passed over, since a model predicts wherever it is opened.
    """
    requested = _requested.get()
    if requested == "cpu" or n_rows < FEWEST_ROWS:
        return None

    import torch  # takes seconds, which small jobs and those on the CPU are spared

    for name in available():
        if requested in (name, "auto"):
            return torch.device(name)
    return None
