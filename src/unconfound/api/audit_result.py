"""The result of `audit`."""

import html
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from unconfound.evaluation.assessment import Assessment
from unconfound.io import atomic
from unconfound.report.page import render


@dataclass(frozen=True, repr=False)
class Audit:
    """The result of `audit`. In a notebook it shows as the report."""

    _assessment: Assessment

    @property
    def verdict(self) -> str:
        """Whether to use the clusters, and why, in one sentence."""
        return self._assessment.verdict.headline

    @property
    def warnings(self) -> list[str]:
        """Each finding that asks for an action, with that action."""
        return [str(flag) for flag in self._assessment.verdict.warnings]

    @property
    def leakage(self) -> float:
        """From 0 to 1, for the confounder that the clusters tell most about."""
        return self._assessment.leakage

    @property
    def p_value(self) -> float:
        """Of the test that the clusters are independent of each confounder; by Bonferroni for several."""
        return self._assessment.p_value

    @property
    def max_gap(self) -> float:
        """The most by which a group's share of a cluster differs from its share of all rows."""
        return self._assessment.max_gap

    @property
    def min_ratio(self) -> float:
        """The least that a group's share of a cluster is, over its share of all rows."""
        return self._assessment.min_ratio

    @property
    def row_stability(self) -> np.ndarray | None:
        """For each row, the share of the refits that kept it in its cluster; None without refits."""
        stability = self._assessment.origin.stability
        return None if stability is None else stability.rows

    def to_dict(self) -> dict[str, Any]:
        """Everything that was measured, in JSON's types: the content of audit.json."""
        return self._assessment.to_dict()

    def to_html(self, path: str | PathLike[str] | None = None, *, shareable: bool = False) -> str:
        """The report, as one page that needs no network. With a path, it is also written there.

        A `shareable` one holds no single row, id or text.
        """
        page = render(self._assessment, shareable=shareable)
        if path is not None:
            atomic.write(Path(path), page.encode(errors="backslashreplace"))
        return page

    def __repr__(self) -> str:
        return str(self._assessment)

    def _repr_html_(self) -> str:
        frame = (
            'sandbox="allow-scripts allow-downloads" title="unconfound report" style="width:100%;height:720px;border:0"'
        )
        return f'<div><iframe {frame} srcdoc="{html.escape(self.to_html())}"></iframe></div>'
