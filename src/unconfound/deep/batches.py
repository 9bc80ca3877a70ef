"""Rows of a dense or sparse matrix as float32 tensors."""

import math

import numpy as np
import torch
from scipy import sparse
from torch import Tensor

from unconfound.data.matrices import Matrix, dense
from unconfound.deep.device import room_on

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
