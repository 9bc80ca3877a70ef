"""From a fitted record and some rows to their labels."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import log_softmax, softmax

from unconfound.algorithms.balance.bounds import Bound, check_attributes
from unconfound.algorithms.balance.price import Price, rebalanced
from unconfound.data.confounder import Confounder
from unconfound.data.covariates import Covariates
from unconfound.data.dataset import Dataset
from unconfound.data.matrices import Matrix, chunks, gap_shares, squared_distances
from unconfound.encoding.counts import Counts
from unconfound.encoding.views import Encoding
from unconfound.errors import counted, listing
from unconfound.findings import notice, withheld
from unconfound.model.coverage import Coverage
from unconfound.model.fitted import OUTLIER, Fitted, Labeller, Split
from unconfound.model.predictors import placed, runs_of_rows
from unconfound.model.ties import near_a_tie
from unconfound.model.tree import Tree
from unconfound.system.threads import each_at_once

_FEWEST_FOR_FLOAT32 = 5_000  # rows; fewer take no time anyway
_NARROWEST_JOB = 128  # columns, so that a job has some 8,000 rows
_JOBS_IN_MEMORY = 16
_ARRAYS = ("embedding", "costs", "labels", "leaves", "before_the_rule")  # of `Labelled`, with a value for each row


@dataclass(frozen=True)
class Encoded:
    """Some rows under the model's encoding, and under that of each cluster that was split."""

    views: list[Matrix]
    gap_shares: np.ndarray  # of each row's cells, before any were filled
    for_splits: list[list[Matrix]] = field(default_factory=list)
    quality: dict[str, np.ndarray] = field(default_factory=dict)  # of cells, as columns of the result
    genes: Matrix | None = None  # their expression, if the model judges rows by it and they hold enough of its genes

    @classmethod
    def of(cls, fitted: Fitted, dataset: Dataset) -> "Encoded":
        with_gaps = fitted.encoding.transform_with_gaps(dataset, fitted.method.title)
        with withheld():  # the first encoding has said all that concerns the user
            for_splits = [split.encoding.transform(dataset, fitted.method.title) for split in fitted.splits]
        genes = fitted.encoding.expression(dataset) if fitted.coverage.has_genes else None
        return replace(cls.filled(fitted.encoding, dataset, with_gaps), for_splits=for_splits, genes=genes)

    @classmethod
    def filled(cls, encoding: Encoding, dataset: Dataset, with_gaps: list[Matrix]) -> "Encoded":
        """Fill the gaps of a dataset's encoded views, and tell the user of any empty rows."""
        encoded = cls(encoding.filled(with_gaps), gap_shares(with_gaps), quality=encoding.cell_quality(dataset))
        if len(empty := np.flatnonzero(encoded.is_empty)):
            index = dataset.index
            names = f"{listing(empty, 5)} (counting from 0)" if index is None else listing(index[empty], 5)
            notice(f"No value or count, and so the cluster -1, in {counted(len(empty), 'row')}: {names}.")
        return encoded

    @property
    def is_empty(self) -> np.ndarray:
        """Whether each row holds no evidence at all. Such a row takes no part in a fit, and gets no cluster."""
        return np.asarray(self.gap_shares == 1)

    @property
    def n_rows(self) -> int:
        return len(self.gap_shares)

    def __getitem__(self, rows: Any) -> "Encoded":
        for_splits = [[view[rows] for view in own] for own in self.for_splits]
        quality = {name: values[rows] for name, values in self.quality.items()}
        genes = None if self.genes is None else self.genes[rows]
        return Encoded([view[rows] for view in self.views], self.gap_shares[rows], for_splits, quality, genes)


@dataclass(frozen=True)
class Surveyed:
    """Some rows in the features by which they are judged and mapped: their genes, or else the encoded ones."""

    coverage: Coverage
    views: list[Matrix]
    names: list[str]  # of the features, but for any that pool many genes
    counts: Counts | None = None  # if they are genes

    @classmethod
    def of(cls, fitted: Fitted, encoded: Encoded) -> "Surveyed":
        coverage, counts = fitted.require_coverage(), fitted.encoding.counts
        if coverage.of_genes is None or encoded.genes is None or counts is None:
            return cls(coverage, encoded.views, fitted.encoding.feature_names)
        return cls(coverage.of_genes, [encoded.genes], counts.variable_names, counts)

    def as_encoded(self, shifts: np.ndarray) -> np.ndarray:
        """Turn shifts of these features, as their input space weights them, into shifts of the encoded ones."""
        shifts = shifts / self.coverage.novelty.space.weights
        return shifts if self.counts is None else self.counts.shifts_of_components(shifts)


@dataclass(frozen=True)
class Labelled:
    """All that was worked out about some rows. The model does not keep it; the command writes and measures it."""

    views: list[Matrix]
    covariates: Covariates
    embedding: np.ndarray
    costs: np.ndarray
    labels: np.ndarray  # OUTLIER for a row that fits no cluster
    leaves: np.ndarray | None = None  # before any bound
    price: Price | None = None
    outputs: dict[str, np.ndarray] = field(default_factory=dict)  # further columns of the result, such as novelty
    before_the_rule: np.ndarray | None = None  # the method's own labels, under a blind rule

    @classmethod
    def joined(cls, chunks: Sequence["Labelled"], views: list[Matrix], covariates: Covariates) -> "Labelled":
        if len(chunks) == 1:  # which spares a copy, and the start of threads
            return replace(chunks[0], views=views, covariates=covariates)

        def of_all(name: str) -> Any:
            return (
                None if getattr(chunks[0], name) is None else np.concatenate([getattr(each, name) for each in chunks])
            )

        outputs = {name: np.concatenate([each.outputs[name] for each in chunks]) for name in chunks[0].outputs}
        arrays = dict(zip(_ARRAYS, each_at_once(of_all, _ARRAYS), strict=True))
        return cls(views, covariates, outputs=outputs, **arrays)

    @property
    def confounder(self) -> Confounder:
        return self.covariates.confounder

    def counted_rows(self) -> np.ndarray:
        """The numbers of those that count towards a balance: they have a cluster, and some weight."""
        weights = self.covariates.weights
        return np.flatnonzero((self.labels != OUTLIER) & (True if weights is None else weights > 0))

    def columns(self) -> dict[str, np.ndarray]:
        """The outputs for each row, as every result holds them."""
        return row_outputs(self.labels, confidence(self.costs, self.labels), self.price) | self.outputs


@dataclass(frozen=True)
class Fit:
    """A model, and what was worked out about its training rows."""

    fitted: Fitted
    rows: Labelled

    def with_constraints_met(self) -> "Fit":
        self.fitted.require_room()
        if self.fitted.rule is not None:
            rows = with_the_rules_price(self.fitted, self.rows)
        else:
            rows = balanced(self.fitted, self.rows, self.fitted.bound, self.fitted.least_size)
        return Fit(replace(self.fitted, labels=rows.labels, price=rows.price), rows)


def row_outputs(labels: np.ndarray, confidence: np.ndarray, price: Price | None) -> dict[str, np.ndarray]:
    moved = {} if price is None else {"moved": price.moved}
    return {"cluster": labels, "confidence": confidence, **moved}


def cluster_names(fitted: Fitted, labels: np.ndarray) -> np.ndarray:
    """The name of each row's cluster. An outlier has none."""
    return np.array([*fitted.names, ""], object)[labels]


def name_column(fitted: Fitted, labels: np.ndarray) -> dict[str, np.ndarray]:
    """The rows' names as a column, if the model has any."""
    return {} if fitted.naming is None else {"name": cluster_names(fitted, labels)}


def confidence(costs: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """The probability of each row's own cluster. An outlier has none."""
    return np.where(labels == OUTLIER, 0.0, softmax(-costs, axis=1)[np.arange(len(labels)), labels])


def label_in_chunks(
    fitted: Labeller, encoded: Encoded, covariates: Covariates | None = None, *, with_leaves: bool = True
) -> Iterator[Labelled]:
    """Each row by itself, before any bound, a few rows at a time.

    Many rows are taken in float32, and those near a tie again in float64, so a label does not depend on the other rows.
    """
    covariates = covariates or Covariates.none(encoded.n_rows)
    confounder = covariates.confounder
    uses_groups = fitted.method.labels_use_groups and confounder.variables
    groups = confounder.recoded(fitted.variables) if uses_groups else None
    is_rough = encoded.n_rows >= _FEWEST_FOR_FLOAT32 and not fitted.edits

    def of_run(run: slice) -> Labelled:
        chunk = encoded[run]
        own_groups = groups and groups[run]
        rows, unsure = _labelled(fitted, chunk, covariates[run], own_groups, with_leaves, is_rough)
        if len(unsure):
            exact, _ = _labelled(
                fitted, chunk[unsure], rows.covariates, own_groups and own_groups[unsure], with_leaves, False
            )
            for name in _ARRAYS:
                if (values := getattr(rows, name)) is not None:
                    values[unsure] = getattr(exact, name)
        return rows

    runs = runs_of_rows(encoded.views, max(_NARROWEST_JOB, fitted.n_clusters))
    for start in range(0, len(runs), _JOBS_IN_MEMORY):
        yield from each_at_once(of_run, runs[start : start + _JOBS_IN_MEMORY])


def _labelled(
    fitted: Labeller,
    chunk: Encoded,
    covariates: Covariates,
    groups: Confounder | None,
    with_leaves: bool,
    is_rough: bool,
) -> tuple[Labelled, np.ndarray]:
    """The rows and, if they were taken in float32, the numbers of those that its rounding may have mislabelled."""
    embedding, costs = placed(fitted.solution.predictor, chunk.views, groups, roughly=is_rough)
    is_unsure = np.zeros(len(costs), bool)
    if is_rough:
        is_unsure = near_a_tie(costs)
        embedding[is_unsure] = costs[is_unsure] = 0  # they may be NaN, and are taken again
    if fitted.solution.order is not None:
        costs = costs[:, fitted.solution.order]
    for_splits = iter(chunk.for_splits)
    for edit in fitted.edits:
        costs = _at_level(edit.tree, embedding, costs)[0]
        if isinstance(edit, Split):
            costs = divided(costs, edit.cluster, placed(edit.predictor, next(for_splits))[1])
        else:
            embedding, costs = edit(embedding, costs, chunk.views)
    leaves = None
    if fitted.tree is not None and (with_leaves or fitted.tree.is_cut):
        costs, leaves, is_between_leaves = _at_level(fitted.tree, embedding, costs)
        is_unsure |= is_between_leaves
    before_the_rule = None
    if fitted.rule is not None:
        before_the_rule = costs.argmin(1)
        costs = costs + fitted.rule(chunk.views)
        is_unsure |= near_a_tie(costs)
    costs[chunk.is_empty] = 0  # no cluster is likelier than another
    labels = np.where(chunk.is_empty, OUTLIER, costs.argmin(1))
    if fitted.outliers is not None:
        labels[fitted.outliers(chunk.views)] = OUTLIER
    rows = Labelled(chunk.views, covariates, embedding, costs, labels, leaves, None, chunk.quality, before_the_rule)
    return rows, np.flatnonzero(is_unsure & is_rough)


def label(fitted: Labeller, encoded: Encoded, covariates: Covariates | None = None) -> Labelled:
    covariates = covariates or Covariates.none(encoded.n_rows)
    found = [replace(chunk, views=[]) for chunk in label_in_chunks(fitted, encoded, covariates)]
    return Labelled.joined(found, encoded.views, covariates)


def balanced(fitted: Fitted, rows: Labelled, bound: Bound | None, least_size: int = 1) -> Labelled:
    """With rows moved to meet the bound and the least size. Outliers stay so, and count towards neither."""
    if bound is None and least_size == 1:
        return rows
    is_inside = rows.labels != OUTLIER
    inside = slice(None) if is_inside.all() else is_inside  # which spares a copy
    attributes = fitted.attributes(rows.covariates, is_inside)
    if bound is not None:
        check_attributes(attributes, rows.confounder, bound)
    if not is_inside.all():
        attributes = [attribute[is_inside] for attribute in attributes]
    weights = rows.covariates.relative_weights()
    if weights is not None:
        weights = weights[inside]
    labels = rows.labels.copy()
    labels[inside], price = rebalanced(
        rows.costs[inside], attributes, bound, rows.embedding[inside], fitted.centres, least_size, weights
    )
    return replace(rows, labels=labels, price=replace(price, moved=labels != rows.labels))


def with_the_rules_price(fitted: Fitted, rows: Labelled) -> Labelled:
    """No row is moved here: the labels are already those of the blind rule."""
    if fitted.rule is None or rows.before_the_rule is None:
        return rows
    inside = rows.labels != OUTLIER
    attributes = [attribute[inside] for attribute in fitted.attributes(rows.covariates, inside)]
    price = Price.of(
        rows.before_the_rule[inside], rows.labels[inside], attributes, rows.embedding[inside], fitted.centres
    )
    moved = inside & (rows.labels != rows.before_the_rule)
    return replace(
        rows, price=replace(price, moved=moved, held_out=fitted.rule.held_out, stand_ins=fitted.rule.stand_ins)
    )


def divided(costs: np.ndarray, cluster: int, own_costs: np.ndarray) -> np.ndarray:
    """The costs once `cluster` is split. Its first part keeps the number, and the others come after all the old."""
    parts = -log_softmax(-own_costs, axis=1) + costs[:, [cluster]]
    result = np.hstack([costs, parts[:, 1:]])
    result[:, cluster] = parts[:, 0]
    # Dividing a cluster's probability among its parts must not hand any row to another cluster.
    members = np.flatnonzero(costs.argmin(1) == cluster)
    own = np.array([cluster, *range(costs.shape[1], result.shape[1])])[parts[members].argmin(1)]
    result[members, own] = np.nextafter(result[members].min(1), -np.inf)
    return result


def decoded(fitted: Fitted, codes: np.ndarray, to: Any, index: pd.Index | None = None) -> Any:
    """Codes as the decoder draws them in the group `to`, in the original columns and units."""
    decoder = fitted.solution.decoder
    if decoder is None:
        raise ValueError("the model has no decoder")
    design = Confounder.constant(fitted.variables if decoder.takes_groups else [], to, 1).design().toarray()
    centres = fitted.solution.centres  # the decoder knows only the clusters that it was trained with
    codes = codes[:, : centres.shape[1]]  # nor the columns that a review adds
    features = [
        decoder(codes[run], centres[squared_distances(codes[run], centres).argmin(1)], design)
        for run in chunks(len(codes), max(fitted.encoding.width, design.shape[1]))
    ]
    return fitted.encoding.invert(np.concatenate(features), index)


def _at_level(tree: Tree, embedding: np.ndarray, costs: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The costs of the clusters at the tree's level, each row's leaf, and whether another is almost as near."""
    leaves, is_near_a_tie = tree.leaves_and_ties(embedding, costs.argmin(1))
    if tree.is_cut:
        costs = tree.costs(tree.leaf_probabilities(embedding, costs), leaves)
    return costs, leaves, is_near_a_tie
