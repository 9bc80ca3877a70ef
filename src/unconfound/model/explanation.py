"""Which features put a row in its cluster and not in the runner-up, by integrated gradients (Sundararajan 2017)."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from scipy import linalg

from unconfound.data.dataset import Dataset
from unconfound.data.gene_names import symbols_of
from unconfound.data.matrices import Matrix, chunks, dense, side_by_side, squared_distances
from unconfound.encoding import weights
from unconfound.encoding.counts import Counts
from unconfound.encoding.projection import Projection
from unconfound.encoding.view import ViewEncoding
from unconfound.encoding.views import Encoding
from unconfound.findings import withheld
from unconfound.model.fitted import OUTLIER, Fitted
from unconfound.model.labelling import Encoded, label, label_in_chunks
from unconfound.model.predictors import Predictor, Residuals, ViewInput, VotingViews
from unconfound.model.tree import Tree

_STOPS = (np.arange(4) + 0.5) / 4  # along the way from the reference to the row
_STEP = 1e-4  # of the way's length, for a finite difference


@dataclass(frozen=True)
class _Stage:
    """The model's first encoding, or that of a split."""

    encoding: Encoding
    directions: np.ndarray  # orthonormal columns, which span all that the labels rest on
    centre: np.ndarray

    @classmethod
    def of(cls, encoding: Encoding, predictor: Predictor, trees: list[Tree] | None) -> "_Stage":
        """`trees` are those that divide the predictor's embedding, or None if a rule also looks at the features."""
        if isinstance(predictor, VotingViews):
            centre = np.concatenate([each.filler.means for each in predictor.inputs])
            axes = linalg.block_diag(*map(_axes_of, predictor.inputs))
        elif (
            isinstance(predictor, Residuals)
            and predictor.preprocessor.axes is None
            and not predictor.encoder.layers
            and trees is not None
        ):
            # The embedding is linear, so only the directions of the centres in it count, however many the columns.
            centre = predictor.preprocessor.centre
            leaves = [tree.centres if tree.projection is None else tree.projection.axes.T for tree in trees]
            axes = predictor.effects.projected_out(np.vstack([predictor.head.centres, *leaves])).T
        else:
            centre = predictor.preprocessor.centre
            axes = np.eye(len(centre)) if predictor.preprocessor.axes is None else predictor.preprocessor.axes
        return cls(encoding, np.linalg.qr(axes)[0] if axes.shape[1] < len(axes) else np.eye(len(axes)), centre)

    def views(self, joined: np.ndarray) -> list[Matrix]:
        return list(np.split(joined, np.cumsum([view.width for view in self.encoding.views])[:-1], axis=1))


def _axes_of(view: ViewInput) -> np.ndarray:
    return np.eye(len(view.filler.means)) if view.projection is None else view.projection.axes


def explanation(fitted: Fitted, dataset: Dataset, most: int) -> pd.DataFrame:
    """Up to `most` lines for each row, under its position. An outlier is in no cluster, and has none."""
    trees = [edit.tree for edit in fitted.edits] + ([fitted.tree] if fitted.tree.is_cut else [])
    stages = [_Stage.of(fitted.encoding, fitted.solution.predictor, None if fitted.rule else trees)]
    for revision in fitted.revisions:
        directions = linalg.orth(np.hstack([stages[0].directions, revision.components.projection.axes]))
        stages[0] = replace(stages[0], directions=directions)
    stages += [_Stage.of(split.encoding, split.predictor, []) for split in fitted.splits]
    encoded = Encoded.of(fitted, dataset)
    rows = label(fitted, encoded)
    own = rows.costs.argmin(1)
    runner_up = np.where(np.eye(fitted.n_clusters, dtype=bool)[own], np.inf, rows.costs).argmin(1)

    references = fitted.coverage.typical_rows()
    centres = [np.tile(stage.centre, (len(references), 1)) for stage in stages[1:]]
    reference_costs = _costs(fitted, stages, [references, *centres])
    tables = []
    for run in chunks(len(own), max(sum(len(stage.centre) for stage in stages), dataset.shape[1])):
        positions = np.arange(len(own))[run]
        with withheld():  # the first encoding has given them
            with_gaps = [stage.encoding.transform_with_gaps(dataset[positions], "") for stage in stages]
        ends = [dense(side_by_side(views)).astype(np.float64) for views in with_gaps]
        starts = [references[_nearest_reference(ends[0], references, reference_costs, runner_up[run])]]
        starts += [np.tile(stage.centre, (len(positions), 1)) for stage in stages[1:]]
        ends = [np.where(np.isnan(end), start, end) for start, end in zip(starts, ends, strict=True)]

        slopes = _mean_slopes(fitted, stages, starts, ends, own[run], runner_up[run])
        by_stage = zip(stages, slopes, starts, ends, strict=True)
        shares = pd.concat([_by_feature(dataset[positions], *each) for each in by_stage], axis=1)
        tables.append(_largest(shares.T.groupby(level=0, sort=False).sum().T.set_axis(positions), most))
    table = pd.concat(tables)
    table = table[rows.labels[table.index] != OUTLIER]
    return table.assign(cluster=own[table.index], runner_up=runner_up[table.index])[
        ["cluster", "runner_up", "feature", "contribution"]
    ]


def _nearest_reference(
    rows: np.ndarray, references: np.ndarray, reference_costs: np.ndarray, runner_up: np.ndarray
) -> np.ndarray:
    """Of those in the runner-up, or failing that the closest to being in it. The nearest shares the row's group."""
    excess = reference_costs - reference_costs.min(1, keepdims=True)
    is_eligible = (excess == excess.min(0)).T[runner_up]
    distances = squared_distances(np.where(np.isnan(rows), references.mean(0), rows), references)
    return np.where(is_eligible, distances, np.inf).argmin(1)


def _costs(fitted: Fitted, stages: list[_Stage], points: list[np.ndarray]) -> np.ndarray:
    first, *for_splits = (stage.views(own) for stage, own in zip(stages, points, strict=True))
    encoded = Encoded(first, np.zeros(len(points[0])), for_splits)
    found = label_in_chunks(replace(fitted, outliers=None), encoded, with_leaves=False)
    return np.concatenate([chunk.costs for chunk in found])


def _mean_slopes(
    fitted: Fitted,
    stages: list[_Stage],
    starts: list[np.ndarray],
    ends: list[np.ndarray],
    own: np.ndarray,
    runner_up: np.ndarray,
) -> list[np.ndarray]:
    """For each stage, the gradient of the log odds of `own` over `runner_up`, averaged along the way."""
    each_row = np.arange(len(own))

    def log_odds(points: list[np.ndarray]) -> np.ndarray:
        costs = _costs(fitted, stages, points)
        return costs[each_row, runner_up] - costs[each_row, own]

    slopes = [np.zeros_like(start) for start in starts]
    for stop in _STOPS:
        points = [start + stop * (end - start) for start, end in zip(starts, ends, strict=True)]
        here = log_odds(points)
        for number, stage in enumerate(stages):
            steps = _STEP * np.linalg.norm(ends[number] - starts[number], axis=1, keepdims=True).clip(min=1e-6)
            rises = [
                log_odds([*points[:number], points[number] + steps * direction, *points[number + 1 :]]) - here
                for direction in stage.directions.T
            ]
            slopes[number] += np.column_stack(rises) / steps @ stage.directions.T / len(_STOPS)
    return slopes


def _by_feature(
    dataset: Dataset, stage: _Stage, slopes: np.ndarray, start: np.ndarray, end: np.ndarray
) -> pd.DataFrame:
    """Each feature's part in the log odds. The indicators of a category, or a text's vector, share one name."""
    encoding = stage.encoding
    factors = np.ones(encoding.width) if encoding.factors is None else encoding.factors
    by_view = (stage.views(each) for each in (slopes * factors, start / factors, end / factors))
    tables = []
    for view, data, own_slopes, own_start, own_end in zip(
        encoding.views, encoding.paired(dataset), *by_view, strict=True
    ):
        if data is None:
            continue
        if isinstance(view.encoder, Counts):
            table = _by_gene(view, view.encoder, data, own_slopes, own_start)
        else:
            sources = weights.sources(view) if view.kind == "table" or not view.columns else view.names
            names = [name or f"column {number + 1}" for number, name in enumerate(sources)]
            table = pd.DataFrame(own_slopes * (own_end - own_start), columns=names)
        tables.append(table.add_prefix(f"{view.name}: ") if len(encoding.views) > 1 else table)
    return pd.concat(tables, axis=1)


def _by_gene(view: ViewEncoding, counts: Counts, data: object, slopes: Matrix, start: Matrix) -> pd.DataFrame:
    """The components are linear in the genes, so their part can be shared out among the cell's own counts."""
    axes, centre = counts.projection.axes, counts.projection.centre
    as_genes = replace(counts, projection=Projection(centre, np.eye(len(centre))), variances=None)
    with withheld():
        genes = dense(replace(view, encoder=as_genes).transform(data, True, ""))
    names = symbols_of(view.columns, counts.other_names) if view.columns else None
    columns = [names[gene] if names else f"column {gene + 1}" for gene in counts.genes]
    return pd.DataFrame(np.nan_to_num(slopes @ axes.T * (genes - start @ axes.T)), columns=columns)


def _largest(shares: pd.DataFrame, most: int) -> pd.DataFrame:
    values = shares.to_numpy()
    best = np.argsort(-values, axis=1, kind="stable")[:, :most]
    columns = {"feature": shares.columns[best.ravel()], "contribution": np.take_along_axis(values, best, 1).ravel()}
    return pd.DataFrame(columns, shares.index.repeat(best.shape[1]))
