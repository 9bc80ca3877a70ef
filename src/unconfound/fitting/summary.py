"""What every model knows of its training rows, whatever the method: a tree, names, and where they lie."""

from dataclasses import dataclass, replace
from functools import partial
from typing import cast

import numpy as np

from unconfound.algorithms.effects import WithinClasses
from unconfound.data.dataset import Dataset
from unconfound.data.matrices import chunks, some_rows
from unconfound.data.sample_weights import effective_size
from unconfound.encoding.joint_pca import JointPCA
from unconfound.encoding.readable import Readable
from unconfound.encoding.views import Encoding
from unconfound.fitting.influence import influences, warn_if_just_one_column
from unconfound.fitting.reference import SAMPLE, TrainingRows, coverage_of
from unconfound.fitting.trait_names import names_from_traits
from unconfound.fitting.tree import grown, tree_sample
from unconfound.model.baseline import Baseline
from unconfound.model.coverage import Coverage
from unconfound.model.fitted import OUTLIER, Weighting
from unconfound.model.labelling import Encoded, Labelled
from unconfound.model.method import Outline, Problem
from unconfound.model.names import Names
from unconfound.model.tree import Tree
from unconfound.system.threads import both_at_once, each_at_once, own_generator

_ROWS_FOR_NAMES = 8_000


@dataclass(frozen=True)
class Summary:
    tree: Tree
    leaves: np.ndarray  # of every row
    naming: Names
    coverage: Coverage
    known_counts: np.ndarray | None
    baseline: Baseline
    weighted_baseline: Baseline | None


def summarise(
    dataset: Dataset,
    encoding: Encoding,
    encoded: Encoded,
    rows: Labelled,
    problem: Problem,
    ordinary: np.ndarray,
    outline: Outline | None,
    *,
    is_drawn_apart: bool,
) -> Summary:
    """Summarise the labelled rows. `problem` holds the `ordinary` ones among them.

    An embedding that `is_drawn_apart`, by a network or a review, makes any clusters look clear.
    """
    within = problem.rows_of_a_sample(SAMPLE)
    sample = problem[within]
    sampled = ordinary[within]
    training = TrainingRows(sample.views, encoded.gap_shares[sampled], sample.covariates, rows.labels[sampled])

    def named_tree() -> tuple[Tree, np.ndarray, Names]:
        tree, leaves = tree_and_leaves(rows, ordinary, problem.rng, outline, is_drawn_apart=is_drawn_apart)
        return tree, leaves, names_of(tree, replace(rows, leaves=leaves), dataset, encoding, ordinary)

    def covered(rng: np.random.Generator) -> Coverage:
        coverage = coverage_of(training, rng)
        genes = None if encoding.counts is None else encoding.expression(dataset[sampled])
        if genes is None:
            return coverage
        return replace(coverage, of_genes=coverage_of(replace(training, views=[genes]), rng))

    named, coverage = both_at_once(named_tree, partial(covered, own_generator(problem.rng)))
    tree, leaves, naming = named
    known = sample.covariates.known
    known_counts = None if known is None else known.counts(leaves[sampled], tree.n_leaves)
    baseline = partial(Baseline.to_keep, dataset, encoding, rows.confounder)
    weighted = None if rows.covariates.weights is None else baseline(rows.covariates.weights)
    return Summary(tree, leaves, naming, coverage, known_counts, baseline(None), weighted)


def tree_and_leaves(
    rows: Labelled, ordinary: np.ndarray, rng: np.random.Generator, outline: Outline | None, *, is_drawn_apart: bool
) -> tuple[Tree, np.ndarray]:
    """Grow the tree on the ordinary rows, and find the leaf of every row."""
    sample = ordinary[tree_sample(rows.labels[ordinary], rng)]
    embedding = rows.embedding[sample]
    neutral = _without_the_groups(rows, sample, rng) if is_drawn_apart else embedding
    tree = grown(embedding, rows.costs[sample], neutral, outline)
    runs = chunks(len(rows.labels), tree.n_leaves // tree.n_clusters, narrowest=64)
    leaves = each_at_once(lambda run: tree.leaves(rows.embedding[run], rows.costs[run].argmin(1)), runs)
    return tree, np.concatenate(leaves)


def _without_the_groups(rows: Labelled, sample: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Components less the groups' effects. Clarity is measured there."""
    views = [view[sample] for view in rows.views]
    components = JointPCA.fit(views, rng, even=True)(views)
    design = rows.confounder[sample].design()
    return components - design @ WithinClasses(design, rows.labels[sample]).effects(components)


def names_of(tree: Tree, rows: Labelled, dataset: Dataset, encoding: Encoding, ordinary: np.ndarray) -> Names:
    """Name each node of the tree by the traits of a sample of its rows, and warn if one column is all there is."""
    sample = ordinary[some_rows(len(ordinary), _ROWS_FOR_NAMES, np.random.default_rng(0))]
    features = Readable.of(dataset, encoding, sample).features
    warn_if_just_one_column(influences(features, rows.labels[sample], rows.confounder[sample]))
    return names_from_traits(features, cast(np.ndarray, rows.leaves)[sample], rows.confounder[sample].design(), tree)


def weighting_of(tree: Tree, rows: Labelled, column: str | None, n_in_all: int | None = None) -> Weighting | None:
    """Sum the rows' weights, if they have any. With `n_in_all`, they are a sample of so many."""
    weights = rows.covariates.weights
    if weights is None:
        return None
    inside = weights * (rows.labels != OUTLIER)
    of_leaves = np.bincount(cast(np.ndarray, rows.leaves), inside, tree.n_leaves)
    total = float(weights.mean() * n_in_all if n_in_all else weights.sum())
    return Weighting(column, total, of_leaves, effective_size(inside))
