"""Measurements with their verdict and origin: all that the report and audit.json show."""

import math
from dataclasses import asdict, dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from unconfound.algorithms.stability import Stability
from unconfound.data.confounder import Confounder
from unconfound.data.covariates import Covariates
from unconfound.data.dataset import Dataset
from unconfound.data.matrices import Matrix
from unconfound.errors import InputError
from unconfound.evaluation.clustering import Clustering, EncodedDataset, Sample
from unconfound.evaluation.description import strata_of
from unconfound.evaluation.measurements import Measurements, pools_of
from unconfound.evaluation.moves import Offer, arrivals, price_curve
from unconfound.evaluation.origin import Origin
from unconfound.evaluation.verdict import Verdict
from unconfound.fitting import train
from unconfound.model.counts import is_whole_number
from unconfound.model.fitted import Fitted
from unconfound.model.intake import random_source
from unconfound.model.labelling import Fit, Labelled, confidence
from unconfound.streaming.sampling import RowSample
from unconfound.streaming.tally import Tally
from unconfound.streaming.writing import Written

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
        worst = {name: getattr(self, name) for name in ("leakage", "p_value", "max_gap", "min_ratio")}
        return _plain(head | verdict | worst | asdict(self.findings) | self.origin.record())

    def __str__(self) -> str:
        warnings = [f"- {flag.message}" for flag in self.verdict.flags]
        return "\n".join([self.verdict.headline, *self.verdict.details, *warnings])


def require_refits(count: object) -> None:
    if not is_whole_number(count, 0, MOST_REFITS):
        raise InputError(f"stability (--stability) is a number of refits from 0 to {MOST_REFITS}, not {count!r}.")


def assess(
    clustering: Clustering,
    encoded: EncodedDataset | None,
    embedding: Matrix | None,
    origin: Origin,
    *,
    sensitive: bool,
    rng: np.random.Generator,
    ids: Any = None,
) -> Assessment:
    """The audit of checked input."""
    return assess_sample(
        clustering, Sample.of(clustering, encoded, embedding, ids, rng), origin, sensitive=sensitive, rng=rng
    )


def assess_sample(
    clustering: Clustering, sample: Sample | None, origin: Origin, *, sensitive: bool, rng: np.random.Generator
) -> Assessment:
    findings = Measurements.of(clustering, sample, rng)
    if origin.stability is not None:
        scored = [replace(each, stability=origin.stability.clusters[int(each.cluster)]) for each in findings.profiles]
        findings = replace(findings, profiles=scored)
    if origin.model is not None:
        names = origin.model.names
        findings = replace(
            findings, profiles=[replace(each, name=names[int(each.cluster)]) for each in findings.profiles]
        )
        if origin.model.price is not None:
            origin = replace(origin, arrivals=arrivals(clustering, sample, origin.model.price.moved))
    verdict = Verdict.of(findings, origin, pools_of(clustering), sensitive=sensitive)
    return Assessment(findings, verdict, origin, clustering, sample, sensitive)


def assess_fit(
    fit: Fit,
    dataset: Dataset,
    origin: Origin,
    *,
    sensitive: bool,
    refits: int,
    rng: np.random.Generator,
    truth: Any = None,
    ids: Any = None,
) -> Assessment:
    """The audit of a model on its training rows. Stability compares blind labels, before any bound."""
    model = fit.fitted
    result = fit.rows
    stability = None
    if refits:
        stability = Stability.of(result.costs.argmin(1), train.refits(fit, refits, rng), model.n_clusters)
    clustering = Clustering.of(result.labels, result.covariates, truth, model.settings["pool_under"])
    clustering = replace(clustering, confidence=confidence(result.costs, result.labels))
    encoded = (dataset, model.encoding, result.views)
    origin = replace(origin, model=model, stability=stability, price_curve=_price_curve(model, result, sensitive))
    return assess(clustering, encoded, result.embedding, origin, sensitive=sensitive, rng=rng, ids=ids)


def assess_fit_in_parts(
    model: Fitted, drawn: RowSample, rows: Labelled, written: Written, origin: Origin, *, sensitive: bool
) -> Assessment:
    """Counts are of all the rows. Whatever needs their features is measured on those `drawn` for training."""
    if (totals := written.totals) is None:
        own = {"cluster": rows.labels, "leaf": rows.leaves, "truth": drawn.data.truth}
        clustering, entries = tallied(own, rows.covariates, written.tally, model.settings["pool_under"])
        positions = np.arange(len(rows.labels))
        certainty = np.pad(confidence(rows.costs, rows.labels), (0, len(written.tally.columns)))
        labels, leaves = (entries[name].to_numpy() for name in ("cluster", "leaf"))
        model = replace(model, labels=labels, leaves=leaves, tallied_sizes=written.sizes(model.n_clusters))
    else:
        clustering = Clustering.of(totals.labels, totals.covariates, totals.truth, model.settings["pool_under"])
        positions = drawn.positions
        certainty = totals.confidence
    return assess_part(
        replace(clustering, confidence=certainty),
        positions,
        rows.covariates.kept,
        (drawn.data.dataset, model.encoding, rows.views),
        rows.embedding,
        replace(origin, model=model, price_curve=_price_curve(model, rows, sensitive)),
        sensitive=sensitive,
        rng=random_source(model.settings["random_state"]),
        ids=drawn.data.ids,
    )


def tallied(
    columns: dict[str, Any], covariates: Covariates, tally: Tally, pool_under: int | None
) -> tuple[Clustering, pd.DataFrame]:
    """Entries for a sample's rows, which count for nothing since they are in the tally too, and then the tally's."""
    entries = Tally.joined([Tally.of_rows(columns, covariates, tally.covariates.cuts, repeats=0), tally])
    table = entries.columns
    return Clustering.of(table["cluster"], entries.covariates, table.get("truth"), pool_under), table


def assess_part(
    clustering: Clustering,
    positions: np.ndarray,
    kept: Confounder | None,
    encoded: EncodedDataset | None,
    embedding: Matrix | None,
    origin: Origin,
    *,
    sensitive: bool,
    rng: np.random.Generator,
    ids: Any,
) -> Assessment:
    """The features, the embedding, the ids and the kept factors are of only the entries at `positions`."""
    if kept is not None:
        kept_strata = np.full(len(clustering.labels), -1)
        kept_strata[positions] = strata_of(kept)
        clustering = replace(clustering, kept_strata=kept_strata)
    # The sample may lack a tiny cluster, but keeps the numbers of the whole.
    groups = replace(clustering.covariates[positions], kept=kept, repeats=None)
    sample = Sample.of(Clustering(clustering.labels[positions], clustering.names, groups), encoded, embedding, ids, rng)
    sample = sample and replace(sample, rows=positions[sample.rows], population=positions)
    return assess_sample(clustering, sample, origin, sensitive=sensitive, rng=rng)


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
