"""A step as a CUDA graph. A small step is hundreds of kernels, which take longer to launch than to run."""

import threading
from collections import Counter
from collections.abc import Callable
from typing import TypeAlias

import torch
from torch import Tensor

Terms: TypeAlias = dict[str, Tensor]

_STEPS_BEFORE_RECORDING = 3  # in which the optimiser and the libraries set themselves up

_one_at_a_time = threading.Lock()  # a process can record only one graph at once


class Replay:
    """Runs `step` on each batch of row numbers: at first as it is, and then as recorded for that size of batch.

    The step must never read a tensor's value, and must change all its state in place.
    """

    def __init__(self, step: Callable[[Tensor], Terms], generator: torch.Generator) -> None:
        self.step, self.generator, self.runs = step, generator, Counter[int]()
        self.recorded: dict[int, tuple[Tensor, Callable[[], Terms]]] = {}

    def __call__(self, rows: Tensor) -> Terms:
        self.runs[len(rows)] += 1
        if self.runs[len(rows)] <= _STEPS_BEFORE_RECORDING:
            return _aside(lambda: self.step(rows), rows.device)
        if len(rows) not in self.recorded:
            slot = rows.clone()
            self.recorded[len(rows)] = slot, _recorded(lambda: self.step(slot), self.generator)
        slot, replay = self.recorded[len(rows)]
        slot.copy_(rows)
        terms = replay()
        return dict(zip(terms, torch.stack(list(terms.values())), strict=True))  # the next replay overwrites its own


def is_possible(device: torch.device) -> bool:
    return device.type == "cuda"


def _aside(step: Callable[[], Terms], device: torch.device) -> Terms:
    """On a side stream, as torch requires of the steps before a recording."""
    main, side = torch.cuda.current_stream(device), _side_stream(device)
    with _one_at_a_time:
        side.wait_stream(main)
        with torch.cuda.stream(side):
            terms = step()
        main.wait_stream(side)
    return terms


def _side_stream(device: torch.device) -> torch.cuda.Stream:
    """Any but the default stream. The caller's own is kept, so that fits on different streams share no workspace."""
    current = torch.cuda.current_stream(device)
    return torch.cuda.Stream(device) if current == torch.cuda.default_stream(device) else current


def _recorded(step: Callable[[], Terms], generator: torch.Generator) -> Callable[[], Terms]:
    graph = torch.cuda.CUDAGraph()
    with _one_at_a_time, torch.cuda.device(generator.device):
        graph.register_generator_state(generator)
        # By default, any other thread that used the card meanwhile would fail.
        with torch.cuda.graph(graph, stream=_side_stream(generator.device), capture_error_mode="thread_local"):
            terms = step()

    def replay() -> Terms:
        graph.replay()
        return terms

    return replay
