"""Counts of antibodies, as in CITE-seq: centred log ratios, standardised."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np

from unconfound.data.confounder import Confounder
from unconfound.data.dataset import NamedMatrix
from unconfound.data.matrices import dense
from unconfound.encoding.count_scales import LARGEST_LOG, require_no_negative
from unconfound.encoding.numbers import Plain

_FEWEST_TO_CENTRE = 4  # the mean of fewer is more the cell's type than how well it was stained


def are_raw(data: NamedMatrix) -> bool:
    """Whether antibodies are still counts, and not yet logged or centred."""
    values = np.nan_to_num(dense(data.matrix))
    return bool((values >= 0).all() and (values.max() > LARGEST_LOG or (values % 1 == 0).all()))


@dataclass(frozen=True)
class Antibodies:
    """A cell's mean logarithm is how strongly it was stained, and is taken out."""

    name: ClassVar[str] = "antibodies"
    scaling: Plain
    usual_staining: float | None  # that mean in a typical cell; None where it is left in

    @classmethod
    def fit(cls, data: NamedMatrix, confounder: Confounder, where: str) -> tuple["Antibodies", np.ndarray]:
        logs = _logs(data, where)
        is_centred = logs.shape[1] >= _FEWEST_TO_CENTRE
        usual_staining = float(np.nanmedian(_staining(logs))) if is_centred else None
        antibodies = cls(Plain.standardising(_centred(logs) if is_centred else logs), usual_staining)
        return antibodies, antibodies.transform(data, where)

    @property
    def steps(self) -> str:
        return (
            "logged and standardised"
            if self.usual_staining is None
            else "logged, centred in each cell, and standardised"
        )

    @property
    def width(self) -> int:
        return self.scaling.width

    def transform(self, data: NamedMatrix, where: str) -> np.ndarray:
        logs = _logs(data, where)
        return dense(self.scaling.scaled(logs if self.usual_staining is None else _centred(logs)))

    def invert(self, matrix: np.ndarray) -> np.ndarray:
        """Counts, as a typically stained cell would have them."""
        return np.expm1((self.scaling.invert(matrix) + (self.usual_staining or 0.0)).clip(min=0))


def _logs(data: NamedMatrix, where: str) -> np.ndarray:
    counts = dense(data.matrix).astype(np.float64)
    require_no_negative(counts, where)
    return np.log1p(counts)


def _centred(logs: np.ndarray) -> np.ndarray:
    return logs - _staining(logs)


def _staining(logs: np.ndarray) -> np.ndarray:
    """Each cell's mean, over the antibodies that it has."""
    return np.ma.masked_invalid(logs).mean(1, keepdims=True).filled(np.nan)
