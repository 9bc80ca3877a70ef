"""How new rows differ from those that a model was fitted on."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from unconfound.algorithms.balance.bounds import Attribute, achieved
from unconfound.algorithms.balance.price import Price
from unconfound.data.dataset import Dataset
from unconfound.data.matrices import chunks
from unconfound.data.sample_weights import counted_by
from unconfound.findings import warnings_among, withheld
from unconfound.model.fitted import OUTLIER, Fitted
from unconfound.model.labelling import Encoded
from unconfound.model.novelty import Novelty, is_many
from unconfound.streaming.tally import Tally

_LEAST_SHIFT = 0.25  # standard deviations: a small effect, by Cohen's convention
_STANDARD_ERRORS = 5  # so that none of thousands of columns is listed by chance


@dataclass(frozen=True)
class Drift:
    n_rows: int
    n_examined: int  # for the shifts and the remarks
    clusters: pd.DataFrame  # by name: the shares at the fit and now, and the rows now
    n_novel: int | None
    are_many_novel: bool
    shifts: pd.Series | None  # by feature, in standard deviations, the largest first
    remarks: list[str]  # of the encoding, such as categories that it never saw
    gaps: dict[str, float]  # by attribute
    gap_at_the_fit: float | None
    price: Price | None

    @classmethod
    def of(cls, fitted: Fitted, rows: Tally, price: Price | None, sample: Dataset) -> "Drift":
        """Compare new rows with those of the fit. Shares are of all the `rows`, and shifts of the `sample`."""
        with withheld() as findings:
            encoded = Encoded.of(fitted, sample)
        sizes = rows.sizes(fitted.n_clusters)
        n_novel, are_many_novel, shifts = None, False, None
        if "is_novel" in rows.columns:
            n_novel = int(counted_by(rows.columns["is_novel"].to_numpy(), 2, repeats=rows.covariates.repeats)[1])
            are_many_novel = is_many(n_novel, int(sizes.sum()), len(fitted.novelty.scorer.ordinary))
            shifts = _shifts(fitted.novelty, encoded, fitted.encoding.feature_names, fitted.n_rows)
        return cls(
            n_rows=int(sizes.sum()),
            n_examined=encoded.n_rows,
            clusters=_shares(fitted, sizes),
            n_novel=n_novel,
            are_many_novel=are_many_novel,
            shifts=shifts,
            remarks=warnings_among(findings),
            gaps=_gaps(rows),
            gap_at_the_fit=fitted.price.gap_after if fitted.price and fitted.bound else None,
            price=price,
        )


def _shares(fitted: Fitted, now: np.ndarray) -> pd.DataFrame:
    before = fitted.sizes
    columns = {"before": before / before.sum(), "now": now / now.sum(), "rows": now}
    table = pd.DataFrame(columns, ["outliers", *fitted.names])
    return table.iloc[1:] if fitted.outliers is None and not (before[0] or now[0]) else table


def _shifts(novelty: Novelty, encoded: Encoded, names: list[str], n_fitted: int) -> pd.Series:
    n_rows = encoded.n_rows
    total = sum(novelty.space.centred(encoded[run].views).sum(0) for run in chunks(n_rows, len(names)))
    shifts = pd.Series(total / n_rows / novelty.deviations(), names)
    least = max(_LEAST_SHIFT, _STANDARD_ERRORS * np.sqrt(1 / n_rows + 1 / n_fitted))
    return shifts[shifts.abs() > least].sort_values(key=abs, ascending=False)


def _gaps(rows: Tally) -> dict[str, float]:
    labels = rows.columns["cluster"].to_numpy()
    gaps = {}
    for variable, codes in zip(rows.covariates.confounder.variables, rows.covariates.confounder.codes.T, strict=True):
        counts = ~np.isnan(codes) & (labels != OUTLIER)
        if variable.groups is not None and len(np.unique(codes[counts])) > 1:  # one group has no gap to speak of
            present, own = np.unique(codes[counts].astype(np.intp), return_inverse=True)
            names = [variable.groups[code] for code in present]
            counted = rows.covariates[counts]
            attribute = Attribute(variable.name, names, own, counted.weights, counted.repeats)
            gaps[variable.name] = achieved(labels[counts], [attribute])[0]
    return gaps
