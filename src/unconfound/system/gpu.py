"""Which GPU, if any, a network may train on."""

import re
from collections.abc import Callable
from contextvars import ContextVar
from functools import cache
from typing import TypeVar

from unconfound.errors import InputError
from unconfound.findings import notice

Result = TypeVar("Result")

_PROBE = 64  # the side of a matrix
_CARD_ERROR = re.compile(r"cuda|cublas|cudnn|cusolver", re.IGNORECASE)  # torch has no one class for them

_is_given_up: ContextVar[bool] = ContextVar("whether the work in hand has failed on the GPU", default=False)


def require_device_name(device: object) -> None:
    if not re.fullmatch(r"auto|cpu|cuda(:\d+)?", str(device)):
        raise InputError(f"The device {str(device)!r} is not available here. Choose 'auto', 'cpu', 'cuda' or 'cuda:N'.")


def available() -> list[str]:
    """The names of this machine's GPUs, starting with "cuda" for the default one."""
    import torch

    count = torch.cuda.device_count() if torch.cuda.is_available() else 0
    if not count:
        return []
    return ["cuda", *(f"cuda:{number}" for number in range(count))]


def automatic() -> str:
    """What "auto" stands for: the default GPU if it passes a small computation, and else the CPU."""
    if _is_given_up.get() or not available():
        return "cpu"
    return "cuda" if _works("cuda") else "cpu"


@cache
def _works(name: str) -> bool:
    """A card can be listed and still fail, as under a driver or a build of torch that does not suit it."""
    import torch

    try:
        with torch.inference_mode(False), torch.enable_grad():
            weights = torch.ones(_PROBE, _PROBE, device=name, dtype=torch.float32, requires_grad=True)
            (weights @ weights).sum().backward()
            if weights.grad is None or weights.grad.mean().item() != 2 * _PROBE:
                raise RuntimeError("it gave a wrong result")
    except (RuntimeError, AssertionError) as error:  # the second is torch's for a build without CUDA
        notice(f"The GPU failed a small test ({_first_line(error)}), so the CPU is used.")
        return False
    return True


def or_on_the_cpu(device: str, work: Callable[[], Result], before_a_retry: Callable[[], None] = lambda: None) -> Result:
    """Under "auto", work that fails on the GPU or runs out of its memory is done again on the CPU."""
    try:
        return work()
    except RuntimeError as error:
        if device != "auto" or not _CARD_ERROR.search(str(error)) or automatic() == "cpu":
            raise
        notice(f"The GPU failed ({_first_line(error)}), so the fit starts again on the CPU.")
    before_a_retry()
    token = _is_given_up.set(True)
    try:
        return work()
    finally:
        _is_given_up.reset(token)


def _first_line(error: Exception) -> str:
    return str(error).partition("\n")[0][:120]
