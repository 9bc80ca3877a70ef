"""Rows of a dense or sparse matrix as float32 tensors."""

from collections.abc import Callable

import numpy as np
import torch
from scipy import sparse
from torch import Tensor

from unconfound.matrices import Matrix, dense


def row_reader(matrix: Matrix, device: torch.device) -> Callable[[Tensor], Tensor]:
    """A function from row numbers to rows. A wide sparse matrix is made dense a batch at a time."""
    if sparse.issparse(matrix) and matrix.shape[1] > 64:
        stored = matrix.astype(np.float32)
        return lambda rows: torch.from_numpy(dense(stored[rows.cpu().numpy()])).to(device)
    whole = torch.from_numpy(np.array(dense(matrix), np.float32)).to(device)
    return lambda rows: whole.index_select(0, rows)
