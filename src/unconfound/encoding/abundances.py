"""How much of each gene, taxon, protein or metabolite a whole sample holds: bulk counts, microbiomes, intensities."""

from dataclasses import dataclass, replace
from typing import Literal

import numpy as np
import pandas as pd

from unconfound.data.confounder import Confounder
from unconfound.data.dataset import NamedMatrix
from unconfound.data.matrices import chunks, dense
from unconfound.encoding.count_scales import require_no_negative
from unconfound.encoding.gaps import Filler
from unconfound.encoding.genes import match_genes
from unconfound.encoding.scaling import column_moments
from unconfound.errors import DataWarning, InputError, counted, listing
from unconfound.findings import warn

Assay = Literal["bulk", "microbiome", "intensities"]

LARGEST_LOG = 50.0  # log2 of any instrument's intensity is smaller
_MOST_FEATURES = 1_000  # between DESeq2's 500 and the 2,000 of single cells
_SAMPLE_SIZE = 1_000  # rows that they are chosen from
_MILLION = 1e6
_LEAST_DETECTED = 0.5  # the share of each batch's samples in which a feature must be found
_SMALLEST_BATCH = 3  # smaller ones are pooled
_FEWEST_FOUND = 0.2  # of the chosen features, in new data; taxa count by their abundance
_STEPS = {
    "bulk": "log counts per million of the {} that vary most within batches",
    "microbiome": "square roots of the shares (Hellinger) of the {} that vary most within batches",
    "intensities": "log2, levelled by each sample's median, of the {} that every batch detects and that vary most; "
    "a zero or gap is not detected, and is filled from the rest of its row",
}


@dataclass(frozen=True)
class Abundances:
    """No feature is standardised, which would give a rare one's noise the weight of a common one's signal."""

    name: Assay
    is_logged: bool  # as the values came
    usual: np.ndarray  # of every fitted feature: its mean share, or its mean log2 if it is an intensity
    chosen: np.ndarray  # the positions of those that are used
    filler: Filler | None = None  # a taxon needs none, since one that is not listed was not seen
    other_names: list[list[str]] | None = None

    @classmethod
    def fit(cls, name: Assay, data: NamedMatrix, confounder: Confounder, where: str) -> tuple["Abundances", np.ndarray]:
        rng = np.random.default_rng(0)
        rows = confounder.sample(_SAMPLE_SIZE, rng)
        batches = confounder[rows].strata()
        batches = np.where(np.bincount(batches)[batches] < _SMALLEST_BATCH, -1, batches)
        values = dense(data.matrix[rows]).astype(np.float64)
        known = values[~np.isnan(values)]
        is_logged = name != "microbiome" and bool(known.max(initial=0) <= LARGEST_LOG and (known % 1 > 0).any())
        linear = _linear(values, name, is_logged, where)
        usual = column_moments(np.log2(linear) if name == "intensities" else _shares(linear))[0]
        every = cls(name, is_logged, usual, np.arange(len(usual)), other_names=data.other_names)

        scaled = pd.DataFrame(every._scaled(linear))
        detected = scaled.notna().groupby(batches).mean().min().to_numpy()
        batch_means = scaled.groupby(batches).transform("mean")
        spreads = column_moments((scaled - batch_means).to_numpy())[1]
        usable = np.flatnonzero((detected >= _LEAST_DETECTED) & (spreads > 0))
        if not len(usable):
            raise InputError(
                f"No feature of {where} varies and is found in half the samples of every batch. Leave out the "
                "batches that measured other features, or give --matrix numbers."
            )
        chosen = np.sort(usable[np.argsort(-spreads[usable], kind="stable")[:_MOST_FEATURES]])
        # With its batch's mean in each gap, the filler learns to fill a row at the level of its own batch.
        complete = np.where(scaled.isna(), batch_means, scaled)[:, chosen]
        abundances = replace(every, chosen=chosen, filler=None if name == "microbiome" else Filler.fit(complete, rng))
        return abundances, abundances.transform(data, None, where)

    @property
    def width(self) -> int:
        return len(self.chosen)

    @property
    def steps(self) -> str:
        return _STEPS[self.name].format(counted(self.width, "feature"))

    def transform(self, data: NamedMatrix, fitted: list[str] | None, where: str) -> np.ndarray:
        """Features are matched by name if both sides have names. One that is absent is a gap."""
        positions = np.arange(len(self.usual))
        if fitted is not None and data.columns is not None:
            positions = match_genes(fitted, self.other_names, data.columns, data.other_names).positions
            self._require_enough(positions >= 0, fitted, where)
        parts = []
        for run in chunks(data.matrix.shape[0], len(positions)):
            values = np.where(positions >= 0, dense(data.matrix[run])[:, positions].astype(np.float64), np.nan)
            parts.append(self._scaled(_linear(values, self.name, self.is_logged, where))[:, self.chosen])
        encoded = np.concatenate(parts)
        return encoded if self.filler is None else dense(self.filler(encoded))

    def invert(self, matrix: np.ndarray) -> np.ndarray:
        """Of the chosen features: shares, counts per million or intensities, and logarithms where those were given."""
        if self.name == "microbiome":
            return matrix.clip(min=0) ** 2
        if self.is_logged:
            return matrix
        return np.exp2(matrix) if self.name == "intensities" else (np.exp2(matrix) - 1).clip(min=0)

    def _scaled(self, linear: np.ndarray) -> np.ndarray:
        if self.name == "microbiome":
            return np.sqrt(_shares(linear))
        if self.name == "bulk":  # a row with gaps holds only a part of its sample
            return np.log2(1 + _MILLION * _shares(linear) * (~np.isnan(linear) @ self.usual)[:, None])
        logs = np.log2(linear)
        return logs - pd.DataFrame(logs - self.usual).median(axis=1).to_numpy()[:, None]

    def _require_enough(self, is_found: np.ndarray, fitted: list[str], where: str) -> None:
        found = is_found[self.chosen]
        absent = [fitted[position] for position in self.chosen[~found]]
        lacks = f"{where} lacks {len(absent):,} of the model's {self.width:,} features: {listing(absent, 4)}."
        if np.average(found, weights=self.usual[self.chosen] if self.filler is None else None) < _FEWEST_FOUND:
            raise InputError(f"{lacks} That leaves too few for labels. Name the features as at the fit.")
        if absent and self.filler is not None:
            warn(f"{lacks} They are estimated from the others, so the labels are less sure.", DataWarning)


def _linear(values: np.ndarray, name: Assay, is_logged: bool, where: str) -> np.ndarray:
    """With logarithms undone, and NaN for what was not measured."""
    if name == "intensities":
        values = np.where(values == 0, np.nan, values)
    if is_logged:
        return np.exp2(values) if name == "intensities" else (np.exp2(values) - 1).clip(min=0)
    require_no_negative(values, where)
    return np.nan_to_num(values) if name == "microbiome" else values


def _shares(values: np.ndarray) -> np.ndarray:
    totals = np.nansum(values, axis=1, keepdims=True)
    return values / np.where(totals > 0, totals, 1)
