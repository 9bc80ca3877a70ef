"""Findings with a verdict, as a dict or a page."""

import html
import math
from dataclasses import asdict, dataclass, replace
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from unconfound.algorithms.stability import Stability
from unconfound.data.dataset import Dataset
from unconfound.data.matrices import Matrix
from unconfound.estimator import fitting
from unconfound.estimator.base import Clusterer
from unconfound.evaluation.clustering import Clustering, Encoded, Sample
from unconfound.evaluation.findings import Findings
from unconfound.evaluation.origin import Origin
from unconfound.evaluation.verdict import Verdict
from unconfound.io import atomic
from unconfound.model.labelling import Labelled
from unconfound.report.page import render

AUDIT_FORMAT = 1


@dataclass(frozen=True, repr=False)
class Audit:
    """The result of `audit`. In a notebook it shows as the report."""

    _findings: Findings
    _verdict: Verdict
    _origin: Origin
    _clustering: Clustering
    _sample: Sample | None
    _sensitive: bool

    @property
    def verdict(self) -> str:
        """One sentence."""
        return self._verdict.headline

    @property
    def warnings(self) -> list[str]:
        return [flag.message for flag in self._verdict.flags]

    @property
    def leakage(self) -> float:
        """From 0 to 1, for the confounder that the clusters tell most about."""
        return max((each.clusters.leakage for each in self._findings.confounders), default=0.0)

    @property
    def p_value(self) -> float:
        """Of the test that the clusters are independent of each confounder; by Bonferroni for several."""
        values = [each.clusters.p_value for each in self._findings.confounders]
        return min(1.0, len(values) * min(values)) if values else 1.0

    @property
    def max_gap(self) -> float:
        """The most by which a group's share of a cluster differs from its share of all rows."""
        return max((each.shares.max_gap for each in self._findings.confounders), default=0.0)

    @property
    def min_ratio(self) -> float:
        """The least that a group's share of a cluster is, over its share of all rows."""
        return min((each.shares.min_ratio for each in self._findings.confounders), default=1.0)

    @property
    def row_stability(self) -> np.ndarray | None:
        """For each row, the share of the refits that kept it in its cluster; None without refits."""
        return None if self._origin.stability is None else self._origin.stability.rows

    def to_dict(self) -> dict[str, Any]:
        """Everything that was measured, in JSON's types: the content of audit.json."""
        verdict = {"verdict": self.verdict, "details": self._verdict.details, "flags": asdict(self._verdict)["flags"]}
        worst = {name: getattr(self, name) for name in ("leakage", "p_value", "max_gap", "min_ratio")}
        head = {"format_version": AUDIT_FORMAT, "sensitive": self._sensitive}
        return _plain(head | verdict | worst | asdict(self._findings) | self._origin.record())

    def to_html(self, path: str | PathLike[str] | None = None) -> str:
        """The report, as one page that needs no network. With a path, it is also written there."""
        page = render(self._findings, self._verdict, self._origin, self._clustering, self._sample)
        if path is not None:
            atomic.write(Path(path), page.encode(errors="backslashreplace"))
        return page

    def __repr__(self) -> str:
        return "\n".join([self.verdict, *self._verdict.details, *(f"- {warning}" for warning in self.warnings)])

    def _repr_html_(self) -> str:
        frame = 'sandbox="allow-scripts" title="unconfound report" style="width:100%;height:720px;border:0"'
        return f'<div><iframe {frame} srcdoc="{html.escape(self.to_html())}"></iframe></div>'


def assess(
    clustering: Clustering,
    encoded: Encoded | None,
    embedding: Matrix | None,
    origin: Origin,
    *,
    sensitive: bool,
    rng: np.random.Generator,
    ids: Any = None,
) -> Audit:
    """The audit of checked input."""
    return assess_sample(
        clustering, Sample.of(clustering, encoded, embedding, ids, rng), origin, sensitive=sensitive, rng=rng
    )


def assess_sample(
    clustering: Clustering, sample: Sample | None, origin: Origin, *, sensitive: bool, rng: np.random.Generator
) -> Audit:
    findings = Findings.of(clustering, sample, rng)
    if origin.stability is not None:
        scored = [replace(each, stability=origin.stability.clusters[int(each.cluster)]) for each in findings.profiles]
        findings = replace(findings, profiles=scored)
    verdict = Verdict.of(findings, origin, sensitive=sensitive)
    return Audit(findings, verdict, origin, clustering, sample, sensitive)


def assess_fit(
    model: Clusterer,
    dataset: Dataset,
    result: Labelled,
    origin: Origin,
    *,
    sensitive: bool,
    refits: int,
    rng: np.random.Generator,
    truth: Any = None,
    ids: Any = None,
) -> Audit:
    """The audit of a model on its training rows. Stability compares blind labels, before any bound."""
    stability = None
    if refits:
        stability = Stability.of(result.costs.argmin(1), fitting.refits(model, result, refits, rng), model.n_clusters_)
    clustering, encoded = (
        Clustering.of(result.labels, result.confounder, truth),
        (dataset, model._encoding, result.views),
    )
    origin = replace(origin, model=model, stability=stability)
    return assess(clustering, encoded, result.embedding, origin, sensitive=sensitive, rng=rng, ids=ids)


def _plain(value: Any) -> Any:
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if isinstance(value, dict):
        return {name: _plain(item) for name, item in value.items()}
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    return None if isinstance(value, float) and not math.isfinite(value) else value
