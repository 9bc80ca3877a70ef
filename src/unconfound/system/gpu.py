"""Which GPU, if any, the work in hand may use for its linear algebra."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

import torch

FEWEST_ROWS = 1_000  # for fewer, the trip costs more than it saves
_active: ContextVar[torch.device | None] = ContextVar("the GPU of the work in hand", default=None)


def available() -> list[str]:
    numbered = [f"cuda:{number}" for number in range(torch.cuda.device_count())] if torch.cuda.is_available() else []
    return ["cuda", *numbered] if numbered else []


@contextmanager
def using(device: str) -> Iterator[None]:
    """A GPU that this machine lacks is passed over, since a model predicts wherever it is opened."""
    gpus = [] if device == "cpu" else available()
    token = _active.set(next((torch.device(name) for name in gpus if str(device) in (name, "auto")), None))
    try:
        yield
    finally:
        _active.reset(token)


def for_rows(n_rows: int) -> torch.device | None:
    return _active.get() if n_rows >= FEWEST_ROWS else None
