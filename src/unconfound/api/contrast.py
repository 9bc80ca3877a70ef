"""`contrast`: a caller's clusters, conditions and samples, checked."""

from collections.abc import Collection
from dataclasses import dataclass, replace
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from unconfound.algorithms.linear_models import pydeseq2
from unconfound.data import annotated
from unconfound.data.dataset import as_column, require_same_index
from unconfound.data.groups import folded, group_name
from unconfound.data.rows import Rows
from unconfound.data.samples import read_names
from unconfound.encoding.inputs import Inputs
from unconfound.encoding.readable import Readable
from unconfound.encoding.unfitted import fitted_views
from unconfound.errors import DataWarning, counted, listing, unknown_name
from unconfound.estimator.base import Clusterer
from unconfound.evaluation.clustering import Clustering
from unconfound.evaluation.responses import FALSE_DISCOVERIES, Responses, measured
from unconfound.evaluation.shares import natural_order
from unconfound.evaluation.study import Study
from unconfound.findings import notice, shown_once, warn
from unconfound.fitting.recutting import require_rows
from unconfound.io import atomic
from unconfound.model.intake import as_dataset, read_rows, rows_only
from unconfound.report.contrast import render_contrast

_CONTROLS = ("control", "ctrl", "healthy", "normal", "untreated", "unstimulated", "placebo", "wt", "baseline", "before")


@dataclass(frozen=True, repr=False)
class Contrast:
    """The result of `contrast`. Each `q` is corrected for all the tests of its table."""

    _responses: Responses
    _clusters: np.ndarray  # as the caller gave them
    _titles: list[str]

    @property
    def abundance(self) -> pd.DataFrame:
        """Each `cluster`, its mean share of each condition's samples, and the `effect` (a log2 ratio), `p` and `q`."""
        return self._as_given(self._responses.abundance)

    @property
    def features(self) -> pd.DataFrame:
        """Each `cluster` and `feature` that could be tested, with `effect`, `p` and `q`, and each cluster's best first.

        An effect is a log2 fold change for counts, and otherwise a difference of means.
        """
        return self._as_given(self._responses.features)

    def to_html(self, path: str | PathLike[str] | None = None) -> str:
        """Draw one page, with each sample as a dot. With a path, it is also written there."""
        page = render_contrast(self._responses, self._titles, str(self).splitlines())
        if path is not None:
            atomic.write(Path(path), page.encode(errors="backslashreplace"))
        return page

    def __repr__(self) -> str:
        abundance, features = self._responses.abundance, self._responses.features
        changed = abundance[abundance["q"] < FALSE_DISCOVERIES]["cluster"].unique()
        which = listing([self._titles[cluster] for cluster in changed]) or "no cluster"
        lines = [str(self._responses.study), f"At q < {FALSE_DISCOVERIES}, the share changes in {which}."]
        for cluster, own in features.groupby("cluster"):
            found = own[own["q"] < FALSE_DISCOVERIES]["feature"].unique()
            told = f"{len(found):,} of {counted(own['feature'].nunique(), 'feature')} differ"
            lines.append(f"In {self._titles[cluster]!r}, {told}{': ' * bool(len(found))}{listing(found, 3)}.")
        return "\n".join(lines)

    def _as_given(self, table: pd.DataFrame) -> pd.DataFrame:
        return table.assign(cluster=self._clusters[table["cluster"].to_numpy(int)])


@shown_once()
def contrast(
    labels: Any,
    X: Any = None,
    *,
    condition: Any,
    sample: Any,
    confounder: Any = None,
    reference: Any = None,
    inputs: Inputs | None = None,
    continuous: Collection[str | int] | None = None,
    categorical: Collection[str | int] | None = None,
) -> Contrast:
    """Test which clusters change their share between conditions, and which features respond within each cluster.

    Parameters
    ----------
    labels : each row's cluster, from any tool, with -1 for none; or a model of ours that was fitted on `X`
    X : the original features, such as raw counts. With an AnnData, the vectors may be names of columns of `obs`.
    condition : each row's condition, such as the disease or treatment
    sample : each row's donor or the like. These are the replicates. If most are in several conditions, they are paired.
    confounder : vector, or table of several, to adjust for
    reference : the condition that each other is compared with, as the tables' `condition` says.
        It defaults to one with a name such as "control", or else the first in order.
    inputs, continuous, categorical : as for the estimators. A model brings its own `inputs`.
    """
    fitted = labels.__fitted__ if isinstance(labels, Clusterer) else None
    if fitted is not None:
        require_rows(fitted)
    labels = as_column(annotated.by_name(X, labels), "labels") if fitted is None else fitted.labels
    condition, sample, confounder = (annotated.by_name(X, each) for each in (condition, sample, confounder))
    source = None if fitted is None else fitted.encoding.source
    dataset = rows_only(np.size(labels)) if X is None else as_dataset(X, source)
    given = {"labels": labels, "condition": condition, "sample": sample}
    require_same_index(given | {"confounder": confounder})
    _, conditions, samples = (read_names(values, role, dataset) for role, values in given.items())
    settings = {"scale": "none", "inputs": inputs, "continuous": continuous, "categorical": categorical}
    choices, covariates = read_rows(Rows.of(dataset, confounder=confounder), settings)
    clustering = Clustering.of(labels, replace(covariates, samples=samples))

    conditions[~clustering.assigned] = None
    study = Study.of(pd.Categorical(conditions, _in_order(conditions, reference)), samples, covariates.confounder)
    if n_left_out := int((clustering.assigned & (study.units < 0)).sum()):
        lack = "whose condition or sample is unknown, or whose sample has very few rows in that condition"
        warn(f"Left out {counted(n_left_out, 'row')}, {lack}.", DataWarning)
    readable = Readable()
    if fitted is None or X is None:
        views = [] if X is None else fitted_views(dataset, covariates.confounder, choices, readable)
    else:
        paired = zip(fitted.encoding.views, fitted.encoding.paired(dataset), strict=True)
        views = [(view, data) for view, data in paired if data is not None]
    features = list(measured(views, readable))
    if any(each.are_counts for each in features):
        pydeseq2()
        notice("Testing each sample's summed counts with PyDESeq2, which takes some seconds for each 1,000 genes.")

    responses = Responses.of(study, clustering.labels, len(clustering.names), features)
    titles = [name if fitted is None else f"{name}: {fitted.names[int(name)]}" for name in clustering.names]
    tested = set(responses.features["cluster"])
    if features and (untested := [title for cluster, title in enumerate(titles) if cluster not in tested]):
        notice(f"No feature could be tested in {listing(untested)}, for want of samples that have such rows.")
    rows = np.flatnonzero(clustering.assigned)
    return Contrast(
        responses, np.asarray(labels)[rows[np.unique(clustering.labels[rows], return_index=True)[1]]], titles
    )


def _in_order(conditions: np.ndarray, reference: Any) -> list[str]:
    """List the conditions, with the reference first."""
    names = list(pd.Series(conditions).dropna().unique())
    names = [names[position] for position in natural_order(names)]
    if reference is not None and group_name(reference) not in names:
        raise unknown_name("condition", group_name(reference), names)
    if reference is None:
        return sorted(names, key=lambda name: folded(name) not in _CONTROLS)
    return sorted(names, key=lambda name: name != group_name(reference))
