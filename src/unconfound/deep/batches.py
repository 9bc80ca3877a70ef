"""Rows of a dense or sparse matrix as float32 tensors."""

import math
from typing import Any

import numpy as np
import torch
from scipy import sparse
from torch import Tensor

from unconfound.data.matrices import Matrix, dense
from unconfound.deep.device import room_on
from unconfound.deep.images import jittered, warped

_WIDEST_TO_HOLD_DENSE = 64


def draw(below: int, count: int, generator: torch.Generator) -> Tensor:
    return torch.randint(below, (count,), generator=generator, device=generator.device)


class Rows:
    """A matrix indexed by tensors of row numbers.

    A wide sparse one, or one too large for a GPU, stays on the host and is sent a batch at a time.

    `shifts` is the part of each row that its confounder adds.
    """

    def __init__(self, matrix: Matrix, device: torch.device, shifts: np.ndarray | None = None) -> None:
        self.device, self.shifts = device, None if shifts is None else Rows(shifts, device)
        self.stored: Tensor | Matrix
        is_wide = sparse.issparse(matrix) and matrix.shape[1] > _WIDEST_TO_HOLD_DENSE
        if is_wide or 4 * math.prod(matrix.shape) > room_on(device):
            self.stored = matrix.astype(np.float32)
        else:
            self.stored = torch.from_numpy(np.array(dense(matrix), np.float32, order="C")).to(device)

    @property
    def is_on_device(self) -> bool:
        return isinstance(self.stored, Tensor)

    def __getitem__(self, rows: Tensor) -> Tensor:
        if isinstance(self.stored, Tensor):
            return self.stored.index_select(0, rows)
        return torch.from_numpy(dense(self.stored[rows.cpu().numpy()])).to(self.device)

    def disguised(self, rows: Tensor, donors: Tensor) -> Tensor:
        """Each row with its donor's shift in place of its own, so that an encoder learns to ignore the shifts."""
        return self[rows] if self.shifts is None else self[rows] - self.shifts[rows] + self.shifts[donors]


class Batches:
    """The fed training rows on the device, and random variations of them."""

    def __init__(self, inputs: np.ndarray, shape: list[int], strength: float, generator: torch.Generator) -> None:
        self.rows, self.n_rows = Rows(inputs, generator.device), len(inputs)
        self.shape, self.strength, self.generator = shape, strength, generator

    def __getitem__(self, rows: Tensor) -> Tensor:
        return self.rows[rows]

    def augmented(self, rows: Tensor, factor: float = 1.0) -> Tensor:
        if not (strength := factor * self.strength):
            return self[rows]
        if len(self.shape) == 1:
            return jittered(self[rows], strength, self.generator)
        return warped(self[rows], self.shape, strength, self.generator)

    def shuffled(self, most: int | None = None) -> Tensor:
        return torch.randperm(self.n_rows, generator=self.generator, device=self.generator.device)[:most]

    @torch.no_grad()
    def through(self, network: Any, rows: Tensor) -> Tensor:
        """A function's output for many rows, a batch at a time."""
        return torch.cat([network(self[batch]) for batch in rows.split(1024)])
