"""Where training runs."""

import math
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
import torch

from unconfound.errors import InputError
from unconfound.system import gpu
from unconfound.system.threads import allowed_now

_WORK_FOR_SEVERAL_THREADS = 100_000_000  # weights × rows in a batch


def seeded_generator(device: str, rng: np.random.Generator) -> torch.Generator:
    """The source of a fit's random tensors. Its `device` is where they, and the network, live."""
    return torch.Generator(device_named(device)).manual_seed(int(rng.integers(2**63)))


def device_named(device: str) -> str:
    available = ["cpu", *gpu.available()]
    if device == "auto":
        device = gpu.automatic()
    if str(device) not in available:
        raise InputError(f"The device {str(device)!r} is not available here. Choose 'auto' or one of {available}.")
    return device


def room_on(device: torch.device) -> float:
    """The bytes that one matrix may take: half of what is free on a GPU."""
    return torch.cuda.mem_get_info(device.index)[0] / 2 if device.type == "cuda" else math.inf


@contextmanager
def usual_torch_state() -> Iterator[None]:
    """Gradients on and float32 by default, whatever the calling program has set. Its settings then come back."""
    dtype = torch.get_default_dtype()
    torch.set_default_dtype(torch.float32)
    try:
        with torch.inference_mode(False), torch.enable_grad(), torch.autocast("cpu", enabled=False):
            yield
    finally:
        torch.set_default_dtype(dtype)


@contextmanager
def threads_for(network: torch.nn.Module, batch_size: int) -> Iterator[None]:
    """Run small steps on one thread. More gain nothing, and on a busy machine they wait for each other at every op."""
    threads = torch.get_num_threads()
    has_convolutions = any(isinstance(layer, torch.nn.Conv2d) for layer in network.modules())
    work = batch_size * sum(weights.numel() for weights in network.parameters())
    is_small = work < _WORK_FOR_SEVERAL_THREADS and not has_convolutions
    torch.set_num_threads(1 if is_small else allowed_now() or threads)
    try:
        yield
    finally:
        torch.set_num_threads(threads)
