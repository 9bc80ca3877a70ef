"""Measurements with their verdict and origin: all that the report and audit.json show."""

import math
from dataclasses import asdict, dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from unconfound.algorithms.stability import Stability
from unconfound.data.confounder import Confounder
from unconfound.data.covariates import Covariates
from unconfound.data.matrices import Matrix
from unconfound.errors import InputError
from unconfound.evaluation.clustering import Clustering, EncodedDataset, Sample
from unconfound.evaluation.description import strata_of
from unconfound.evaluation.measurements import Measurements, pools_of
from unconfound.evaluation.moves import Offer, arrivals, price_curve
from unconfound.evaluation.origin import Origin
from unconfound.evaluation.poor_cells import poor_clusters
from unconfound.evaluation.verdict import Verdict
from unconfound.findings import inert
from unconfound.fitting import train
from unconfound.model.choice import Choice
from unconfound.model.counts import is_whole_number
from unconfound.model.fitted import Fitted
from unconfound.model.labelling import Fit, Labelled, confidence
from unconfound.streaming.sampling import RowSample
from unconfound.streaming.tally import Tally
from unconfound.system.threads import single_threaded_libraries

AUDIT_FORMAT = 1
MOST_REFITS = 100


@dataclass(frozen=True)
class Assessment:
    """With several confounders, each of its figures is that of the worst."""

    findings: Measurements
    verdict: Verdict
    origin: Origin
    clustering: Clustering
    sample: Sample | None
    sensitive: bool

    @property
    def leakage(self) -> float:
        return max((each.clusters.leakage for each in self.findings.confounders), default=0.0)

    @property
    def p_value(self) -> float:
        values = [each.clusters.p_value for each in self.findings.confounders]
        return min(1.0, len(values) * min(values)) if values else 1.0

    @property
    def max_gap(self) -> float:
        return max((each.shares.max_gap for each in self.findings.confounders), default=0.0)

    @property
    def min_ratio(self) -> float:
        return min((each.shares.min_ratio for each in self.findings.confounders), default=1.0)

    def to_dict(self) -> dict[str, Any]:
        head = {"format_version": AUDIT_FORMAT, "sensitive": self.sensitive}
        flags = [asdict(flag) for flag in self.verdict.flags]
        verdict = {"verdict": self.verdict.headline, "details": self.verdict.details, "flags": flags}
        verdict |= {"advice": self.verdict.advice}
        worst = {name: getattr(self, name) for name in ("leakage", "p_value", "max_gap", "min_ratio")}
        return _plain(head | verdict | worst | asdict(self.findings) | self.origin.record())

    def __str__(self) -> str:
        warnings = [f"Warning: {flag}" for flag in self.verdict.warnings]
        return inert("\n".join([self.verdict.headline, *warnings, *self.verdict.details]))


def require_refits(count: object) -> None:
    if not is_whole_number(count, 0, MOST_REFITS):
        raise InputError(f"stability (--stability) is a number of refits from 0 to {MOST_REFITS}, not {count!r}.")


@dataclass(frozen=True)
class Entries:
    """All the rows as an audit counts them, and those among them whose features are at hand."""

    clustering: Clustering
    columns: pd.DataFrame
    positions: np.ndarray
    kept: Confounder | None  # of the rows at `positions`, as are the ids
    ids: pd.Series

    @classmethod
    def of(
        cls, tally: Tally, drawn: RowSample, columns: dict[str, Any], covariates: Covariates, pool_under: int | None
    ) -> "Entries":
        """`columns` and `covariates` are of the rows `drawn`.

        A merged tally has lost those rows, so they get entries of their own before it, which count for nothing.
        """
        positions = drawn.positions
        if not tally.is_by_row:
            tally = Tally.joined([Tally.of_rows(columns, covariates, tally.covariates.cuts, repeats=0), tally])
            positions = np.arange(len(positions))
        table = tally.columns
        clustering = Clustering.of(table["cluster"], tally.covariates, table.get("truth"), pool_under)
        if covariates.kept is not None:
            kept_strata = np.full(len(table), -1)
            kept_strata[positions] = strata_of(covariates.kept)
            clustering = replace(clustering, kept_strata=kept_strata)
        return cls(clustering, table, positions, covariates.kept, drawn.data.ids)

    def sample(
        self, encoded: EncodedDataset | None, embedding: Matrix | None, rng: np.random.Generator
    ) -> Sample | None:
        """Draw the rows to probe. They may lack a tiny cluster, but keep the numbers of the whole."""
        whole, positions = self.clustering, self.positions
        groups = replace(whole.covariates[positions], kept=self.kept, repeats=None)
        sample = Sample.of(Clustering(whole.labels[positions], whole.names, groups), encoded, embedding, self.ids, rng)
        if sample is None or len(positions) == len(whole.labels):
            return sample
        return replace(sample, rows=positions[sample.rows], population=positions)


def assess(
    entries: Entries,
    encoded: EncodedDataset | None,
    embedding: Matrix | None,
    origin: Origin,
    *,
    sensitive: bool,
    rng: np.random.Generator,
) -> Assessment:
    """Audit checked input. Counts are of all the entries, and whatever needs features is of those that have them."""
    clustering = entries.clustering
    with single_threaded_libraries():  # the sample is small
        sample = entries.sample(encoded, embedding, rng)
        findings = Measurements.of(clustering, sample, rng, sensitive=sensitive)
    if origin.stability is not None:
        scored = [replace(each, stability=origin.stability.clusters[int(each.cluster)]) for each in findings.profiles]
        findings = replace(findings, profiles=scored)
    if (model := origin.model) is not None:
        origin = replace(origin, choice=_choice_as_measured(model, findings))
        names = model.names
        findings = replace(
            findings, profiles=[replace(each, name=names[int(each.cluster)]) for each in findings.profiles]
        )
        if model.price is not None:
            origin = replace(origin, arrivals=arrivals(clustering, sample, model.price.moved))
    verdict = Verdict.of(findings, origin, pools_of(clustering), sensitive=sensitive)
    return Assessment(findings, verdict, origin, clustering, sample, sensitive)


def _choice_as_measured(model: Fitted, findings: Measurements) -> Choice | None:
    """Put the audit's leakage on the curve of strengths, in place of the fit's estimate for its own strength.

    The curve is left out where it is of other clusters or other groups than those audited.
    """
    choice = model.solution.choice
    if choice is None or (curve := choice.trade_off) is None:
        return choice
    if model.tree.is_cut or model.edits or {each.name for each in findings.confounders} != set(model.groups):
        return replace(choice, trade_off=None)
    measured = max(each.clusters.leakage for each in findings.confounders)
    pairs = zip(curve.strengths, curve.leakage, strict=True)
    leakage = [measured if strength == model.settings["strength"] else estimate for strength, estimate in pairs]
    return replace(choice, trade_off=replace(curve, leakage=leakage))


def stability_of(fit: Fit, refits: int, rng: np.random.Generator) -> Stability | None:
    """Compare the blind labels of a fit's rows, before any bound, with those of so many refits."""
    if not refits:
        return None
    return Stability.of(fit.rows.costs.argmin(1), train.refits(fit, refits, rng), fit.fitted.n_clusters)


def assess_fit(
    fit: Fit, drawn: RowSample, tally: Tally, origin: Origin, *, sensitive: bool, rng: np.random.Generator
) -> Assessment:
    """Audit a model on its training rows. `tally` counts them all, and `fit.rows` are those `drawn`."""
    model, rows = fit.fitted, fit.rows
    own = {"cluster": rows.labels, "leaf": rows.leaves, "truth": drawn.data.truth}
    entries = Entries.of(tally, drawn, own, rows.covariates, model.settings["pool_under"])
    table = entries.columns
    if tally.is_by_row:
        certainty = table["confidence"].to_numpy()
    else:
        certainty = np.pad(confidence(rows.costs, rows.labels), (0, len(tally.columns)))
    if not tally.is_by_row or model.tallied_sizes is not None:
        labels, leaves = (table[name].to_numpy() for name in ("cluster", "leaf"))
        model = replace(model, labels=labels, leaves=leaves, tallied_sizes=tally.sizes(model.n_clusters))
    entries = replace(entries, clustering=replace(entries.clustering, confidence=certainty))
    origin = replace(origin, model=model, price_curve=_price_curve(model, rows, sensitive))
    origin = replace(origin, poor_clusters=poor_clusters(rows.labels, rows.outputs))
    encoded = drawn.data.dataset, model.encoding, rows.views
    return assess(entries, encoded, rows.embedding, origin, sensitive=sensitive, rng=rng)


def _price_curve(model: Fitted, rows: Labelled, sensitive: bool) -> list[Offer]:
    return price_curve(model, rows) if (sensitive or model.bound) and model.rule is None else []


def _plain(value: Any) -> Any:
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if isinstance(value, dict):
        return {name: _plain(item) for name, item in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value
