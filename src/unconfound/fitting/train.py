"""A fit on rows in memory: the checks, the encoding, training on a sample, and a label for every row."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, replace
from functools import partial
from numbers import Integral
from pathlib import Path
from typing import Any, cast, get_args

import numpy as np
import pandas as pd
from sklearn.exceptions import ConvergenceWarning

from unconfound.algorithms.balance.bounds import attributes_of, check_attributes
from unconfound.algorithms.balance.feasibility import require_feasible
from unconfound.algorithms.wild_rows import wild_rows
from unconfound.data.confounder import Confounder
from unconfound.data.covariates import Covariates
from unconfound.data.dataset import Dataset
from unconfound.data.matrices import Matrix, chunks, fingerprint, gap_shares, most_wild, some_rows
from unconfound.data.rows import Rows
from unconfound.data.sample_weights import drawn_by_weight, effective_size
from unconfound.deep.checkpoints import Checkpoint, kept_in
from unconfound.deep.device import device_named, usual_torch_state
from unconfound.encoding.cells import Kind
from unconfound.encoding.readable import Readable
from unconfound.encoding.scaling import column_moments
from unconfound.encoding.views import Encoding
from unconfound.errors import DataWarning, FitWarning, InputError, counted, listing
from unconfound.findings import notice, warn, withheld
from unconfound.fitting.blind_rule import require_rows_for_a_rule, with_a_blind_rule
from unconfound.fitting.copied_features import warn_of_copies
from unconfound.fitting.patches import outliers_of
from unconfound.fitting.plan import Plan
from unconfound.fitting.reference import SAMPLE, TrainingRows, survey
from unconfound.fitting.residual_structure import emptying_confounder, holds_all_structure
from unconfound.fitting.trait_names import names_from_traits
from unconfound.fitting.tree import grown
from unconfound.fitting.warm_start import Earlier
from unconfound.methods.auto import count as counting
from unconfound.methods.registry import methods_for
from unconfound.model.choice import CountChoice
from unconfound.model.fitted import OUTLIER, Fitted, Split, Weighting
from unconfound.model.intake import READING, encoding_choices, random_source, read_rows
from unconfound.model.labelling import Encoded, Fit, Labelled, divided, label
from unconfound.model.levels import require_tree
from unconfound.model.method import Problem
from unconfound.model.patches import Outliers
from unconfound.model.predictors import placed
from unconfound.model.recipe import BaseRecipe
from unconfound.model.settings import plain_settings
from unconfound.system import gpu
from unconfound.system.library_warnings import ignoring
from unconfound.system.threads import both_at_once, each_at_once, own_generator, single_threaded_libraries, suited_to

_REFITTED_SHARE = 0.8
_ROWS_FOR_NAMES = 8_000
_ROWS_THAT_NEARLY_ALWAYS_VARY = 100


def train(plan: Plan, *arguments: Any, **options: Any) -> Fit:
    """`_train`, and again on the CPU if a GPU that was chosen for the user fails."""
    work = partial(_train, plan, *arguments, **options)
    return gpu.or_on_the_cpu(plan.settings["device"], work, partial(discard_checkpoint, plan))


def _train(
    plan: Plan,
    given: Rows,
    *,
    like: Fitted | None = None,
    has_y: bool = False,
    n_in_all: int | None = None,
) -> Fit:
    """No row is moved to meet a bound or a least size until `with_constraints_met`.

    With `n_in_all`, the dataset is a sample of that many rows, which cannot tell whether either can be met.
    """
    is_sample = n_in_all is not None
    rng = random_source(plan.settings["random_state"])
    dataset = given.dataset
    if given.keep is not None and not plan.method.takes_keep:
        raise InputError(f"Only Auto can keep a factor, and {plan.method.title} cannot. Leave out the method, or keep.")
    choices, covariates = read_rows(given, plan.settings, allow_missing=plan.method.takes_gaps)
    coded = covariates.confounder
    if not is_sample:
        plan = plan.for_rows(dataset.shape[0], covariates.weights)
    if covariates.weights is not None:
        notice(f"The rows are weighted, and are as precise as {effective_size(covariates.weights):,.0f} equal ones.")
    coded.announce()
    if covariates.known is not None and not plan.method.is_guided:
        notice(f"The known labels name {plan.method.title}'s clusters and are handed on, but guide only Auto's.")
    attributes = []
    if plan.bound is not None:
        attributes = attributes_of(covariates, plan.settings["intersections"], plan.settings["pool_under"])
        check_attributes(attributes, coded, plan.bound)
    to_guarantee = None if is_sample or plan.settings["blind"] else plan.bound
    if to_guarantee is not None:
        require_feasible(attributes, to_guarantee, plan.fewest_clusters)
    if plan.settings["blind"]:
        require_rows_for_a_rule(dataset.shape[0])
    earlier = None if like is None else Earlier.of(like, dataset, covariates.weights)
    _require_to_apply(plan, None, coded)
    _warn_if_nothing_is_removed(plan, dataset, coded, has_y)

    encoding, with_gaps = Encoding.fit_with_gaps(dataset, coded, choices)
    encoded = Encoded(encoding.filled(with_gaps), gap_shares(with_gaps))
    views = encoded.views
    _require_to_apply(plan, encoding, coded)
    _require_variation(views, plan.fewest_clusters)
    with single_threaded_libraries():
        warn_of_copies(views, encoding, coded, rng)
        if plan.method.removes and (emptied := emptying_confounder(views, covariates, plan.fewest_clusters)):
            warn(holds_all_structure(emptied), FitWarning)

    problem = Problem.of(encoding, views, covariates, plan.fewest_clusters, rng, plan.settings)
    with _computing(plan.settings["device"]), suited_to(problem.n_rows * encoding.width):
        outliers = outliers_of(problem) if plan.settings["outliers"] else None
        ordinary = _ordinary_rows(problem, outliers, dataset.index)
        if earlier is None:
            problem, count = _with_a_count(_only(problem, ordinary), plan)
        else:
            earlier = earlier.among(ordinary)
            problem = _only(_following(earlier, problem, plan), ordinary)
            count = None
        if to_guarantee is not None and problem.n_clusters > plan.fewest_clusters:
            require_feasible(attributes, to_guarantee, problem.n_clusters)
        with kept_in(_checkpoint_for(plan, views, covariates, problem.start)):
            solution = plan.method.fit(_by_weight(problem, plan.recipe), plan.recipe)
        fitted = Fitted(
            plan.method,
            plan.settings,
            plan.recipe,
            encoding,
            coded.variables,
            solution,
            region=None,
            count=count,
            labels=np.empty(0, np.intp),
            price=None,
            outliers=outliers,
            kept=[] if covariates.kept is None else [variable.name for variable in covariates.kept.variables],
        )
        rows = label(fitted, encoded, covariates)
        if earlier is not None:
            fitted = replace(fitted, solution=earlier.renumbered(solution, rows.labels))
            rows = label(fitted, encoded, covariates)
        fit = _completed(Fit(fitted, rows), dataset, encoded, problem, ordinary)
        fit = _with_weighting(fit, _name_of(given.weights), n_in_all)
        fit = fit if earlier is None else earlier.succeeded_by(fit)
        fit = with_its_rule(fit, rng, n_in_all)
    if (found := len(np.setdiff1d(fit.rows.labels, OUTLIER))) < problem.n_clusters:
        warn(f"Only {counted(found, 'cluster')} of {problem.n_clusters} got any rows. Ask for fewer.", FitWarning)
    return fit


def with_its_rule(fit: Fit, rng: np.random.Generator, n_in_all: int | None = None) -> Fit:
    """If the model is blind."""
    fitted = fit.fitted
    if fitted.aim is None:
        return fit
    n_rows = n_in_all or len(fit.rows.labels)
    least = 0 if fitted.settings["min_size"] is None else fitted.least_size_among(n_rows)
    return with_a_blind_rule(fit, fitted.aim, least / n_rows, rng)


def _by_weight(problem: Problem, recipe: BaseRecipe) -> Problem:
    """No method knows of weights. Each is given rows that were drawn by them."""
    weights = problem.covariates.weights
    if weights is None:
        return problem
    drawn = drawn_by_weight(weights, recipe.max_rows)
    if len(np.unique(drawn)) < problem.n_clusters:
        raise InputError(
            f"Nearly all the weight lies on {counted(len(np.unique(drawn)), 'row')}, which is too few for "
            f"{problem.n_clusters} clusters. Check the weights, or ask for fewer."
        )
    return problem[drawn]


def _name_of(column: Any) -> str | None:
    name = column.columns[0] if isinstance(column, pd.DataFrame) else getattr(column, "name", None)
    return name if isinstance(name, str) else None


def _with_weighting(fit: Fit, column: str | None, n_in_all: int | None = None) -> Fit:
    weights = fit.rows.covariates.weights
    if weights is None:
        return fit
    inside = weights * (fit.rows.labels != OUTLIER)
    of_leaves = np.bincount(cast(np.ndarray, fit.rows.leaves), inside, require_tree(fit.fitted).n_leaves)
    total = float(weights.mean() * n_in_all if n_in_all else weights.sum())
    weighting = Weighting(column, total, of_leaves, effective_size(inside))
    return replace(fit, fitted=replace(fit.fitted, weighting=weighting))


def with_a_split(fit: Fit, cluster: int, n_clusters: Any, dataset: Dataset) -> Fit:
    """The cluster's rows are encoded and fitted by themselves, so that counts get their own variable genes."""
    fitted = fit.fitted
    changes = {
        "n_clusters": n_clusters,
        "checkpoint": None,
        "min_size": None if fitted.weighting else fitted.least_size,
    }
    members = np.flatnonzero(fit.rows.labels == cluster)
    plan = replace(Plan.of(fitted.method, {**fitted.settings, **changes}), recipe=fitted.recipe).for_rows(len(members))
    rng = random_source(plan.settings["random_state"])
    covariates = fit.rows.covariates[members].without_absent_groups()
    confounder = covariates.confounder
    # A column keeps its kind, though within one cluster it may look like another.
    choices = encoding_choices(
        dataset, None, *(plan.settings[name] for name in READING), allow_missing=plan.method.takes_gaps
    )[0]
    treatments = fitted.encoding.treatments()
    kinds: dict[str, Any] = {name: kind for name, kind in treatments.items() if kind in get_args(Kind)}
    is_counts = set(treatments.values()) - {"antibodies"} == {"counts"}
    inputs = replace(choices.inputs, matrix="counts") if is_counts else choices.inputs
    with withheld():  # they were given at the first fit
        encoding, views = Encoding.fit(dataset[members], confounder, replace(choices, kinds=kinds, inputs=inputs))
        all_views = encoding.transform(dataset, plan.method.title)
    _require_to_apply(plan, encoding, confounder)

    with _computing(plan.settings["device"]):
        problem = Problem.of(encoding, views, covariates, plan.fewest_clusters, rng, plan.settings)
        problem, _ = _with_a_count(_only(problem, _ordinary_rows(problem, None, pd.Index(members))), plan)
        predictor = plan.method.fit(_by_weight(problem, plan.recipe), plan.recipe).predictor
        costs = divided(fit.rows.costs, cluster, placed(predictor, all_views)[1])
        labels = np.where(fit.rows.labels == OUTLIER, OUTLIER, costs.argmin(1))
        splits = [*fitted.splits, Split(require_tree(fitted), cluster, encoding, predictor)]
        fitted = replace(fitted, splits=splits, price=None, count=None, changes=None).with_settings(
            n_clusters=costs.shape[1]
        )
        ordinary = np.setdiff1d(np.flatnonzero(labels != OUTLIER), _wild_rows(fit.rows.views, fit.rows.confounder))
        split = _with_a_tree(fitted, replace(fit.rows, costs=costs, labels=labels), ordinary, rng)
    split = _with_weighting(
        _with_names(split, dataset, ordinary), fitted.weighting.column if fitted.weighting else None
    )
    given = {number: name for number, name in fit.fitted.given_names().items() if number != cluster}
    split = replace(split, fitted=split.fitted.with_names(given))
    if fitted.known_counts is None:
        return split
    # Each old leaf's known labels are shared out among the new leaves that its rows went to.
    moves = pd.crosstab(split.rows.leaves, fit.rows.leaves, normalize="columns")
    moves = moves.reindex(
        range(require_tree(split.fitted).n_leaves), columns=range(len(fitted.known_counts)), fill_value=0
    )
    return replace(split, fitted=replace(split.fitted, known_counts=moves.to_numpy() @ fitted.known_counts))


def _following(earlier: Earlier, problem: Problem, plan: Plan) -> Problem:
    earlier.warn_if_mostly_novel()
    if isinstance(plan.counts, range):
        problem = replace(problem, n_clusters=earlier.n_clusters(plan.counts))
        notice(f"Following the earlier model, with {counted(problem.n_clusters, 'cluster')}.")
    if not plan.method.takes_start:
        notice(f"{plan.method.title} is fitted afresh, and its clusters are then matched with the earlier ones.")
    return replace(problem, start=earlier.start(problem.n_clusters))


def _with_a_count(problem: Problem, plan: Plan) -> tuple[Problem, CountChoice | None]:
    if isinstance(plan.counts, int):
        return problem, None
    count = counting.choose(_by_weight(problem, plan.recipe), plan.counts, plan.recipe)
    count.announce()
    return replace(problem, n_clusters=count.chosen), count


def _with_a_tree(fitted: Fitted, rows: Labelled, ordinary: np.ndarray, rng: np.random.Generator) -> Fit:
    inside = slice(None) if len(ordinary) == len(rows.labels) else ordinary
    tree = grown(rows.embedding[inside], rows.costs[inside], has_finer_levels=fitted.method.has_finer_levels, rng=rng)
    runs = chunks(len(rows.labels), tree.n_leaves // tree.n_clusters, narrowest=64)
    leaves = np.concatenate(each_at_once(lambda run: tree.leaves(rows.embedding[run], rows.costs[run].argmin(1)), runs))
    return Fit(replace(fitted, labels=rows.labels, tree=tree, leaves=leaves), replace(rows, leaves=leaves))


def _completed(fit: Fit, dataset: Dataset, encoded: Encoded, problem: Problem, ordinary: np.ndarray) -> Fit:
    """With its tree, its names, and what judges and maps new rows. `problem` holds the `ordinary` rows of the fit."""
    within = problem.rows_of_a_sample(SAMPLE)
    sample = problem[within]
    rows = ordinary[within]
    training = TrainingRows(sample.views, encoded.gap_shares[rows], sample.covariates, fit.rows.labels[rows])
    surveying = partial(survey, training, own_generator(problem.rng))
    fit, surveyed = both_at_once(
        lambda: _with_names(_with_a_tree(fit.fitted, fit.rows, ordinary, problem.rng), dataset, ordinary), surveying
    )
    novelty, reference = surveyed
    known_counts = None
    if sample.covariates.known is not None and fit.rows.leaves is not None:
        known_counts = sample.covariates.known.counts(fit.rows.leaves[rows], require_tree(fit.fitted).n_leaves)
    return replace(fit, fitted=replace(fit.fitted, novelty=novelty, reference=reference, known_counts=known_counts))


def _with_names(fit: Fit, dataset: Dataset, ordinary: np.ndarray) -> Fit:
    rows = ordinary[some_rows(len(ordinary), _ROWS_FOR_NAMES, np.random.default_rng(0))]
    features = Readable.of(dataset, fit.fitted.encoding, rows).features
    design = fit.rows.confounder[rows].design()
    leaves = cast(np.ndarray, fit.rows.leaves)[rows]
    naming = names_from_traits(features, leaves, design, require_tree(fit.fitted))
    return replace(fit, fitted=replace(fit.fitted, naming=naming))


def refits(fit: Fit, count: int, rng: np.random.Generator) -> Iterator[np.ndarray]:
    """Blind labels for all these rows, from fits on other draws of them."""
    fitted = replace(
        fit.fitted, variables=fit.rows.confounder.variables, tree=None, splits=[], outliers=None, rule=None
    )
    views = fit.rows.views
    problem = Problem.of(
        fitted.encoding, views, replace(fit.rows.covariates, known=None), fit.fitted.n_clusters, rng, fitted.settings
    )
    with withheld():  # the fit has named them
        problem = _only(problem, _ordinary_rows(problem, fit.fitted.outliers, None))
    size = max(1, int(_REFITTED_SHARE * problem.n_rows))
    recipe = replace(fitted.recipe, max_rows=min(size, fitted.recipe.max_rows or size))
    for number in range(count):
        notice(f"Refit {number + 1} of {count}.")
        with withheld(), _computing(fitted.settings["device"]):
            solution = fitted.method.fit(_by_weight(problem, fitted.recipe), recipe)
        yield label(replace(fitted, solution=solution), Encoded(views, gap_shares(views)), fit.rows.covariates).labels


def discard_checkpoint(plan: Plan) -> None:
    """Once nothing that follows the training can fail any more."""
    if plan.settings["checkpoint"] is not None:
        Path(plan.settings["checkpoint"]).unlink(missing_ok=True)


def _ordinary_rows(problem: Problem, outliers: Outliers | None, index: pd.Index | None) -> np.ndarray:
    """Wild rows and outliers are labelled later, but would move the components, the corrections and the network."""
    if outliers is not None:
        inside = np.flatnonzero(~outliers(problem.views))
        notice(f"Rows that fit no cluster, and get -1: {problem.n_rows - len(inside):,} of {problem.n_rows:,}.")
        if len(inside) < problem.n_clusters:
            raise InputError(f"Only {len(inside):,} rows are no outliers. Ask for fewer clusters, or for no outliers.")
        return inside
    wild = _wild_rows(problem.views, problem.confounder)
    if not 0 < len(wild) <= problem.n_rows - problem.n_clusters:
        return np.arange(problem.n_rows)
    names = listing(wild) + " (counting from 0)" if index is None else listing(index[wild])
    warn(
        f"Training leaves out {counted(len(wild), 'row')} far from all the others: {names}. Such rows get the nearest "
        "cluster, which may mean little. Check them for typing errors, other units, or codes for missing values.",
        DataWarning,
    )
    return np.delete(np.arange(problem.n_rows), wild)


def _wild_rows(views: list[Matrix], confounder: Confounder) -> np.ndarray:
    """The rows of a tiny group may lie anywhere: that is its effect."""
    wild = np.unique(np.concatenate([wild_rows(view) for view in views]))
    if not len(wild):
        return wild
    strata = confounder.strata()
    return wild[np.bincount(strata)[strata[wild]] > most_wild(len(strata))]


def _only(problem: Problem, rows: np.ndarray) -> Problem:
    """Without a copy, if they are all."""
    return problem if len(rows) == problem.n_rows else problem[rows]


@contextmanager
def _computing(device: str) -> Iterator[None]:
    # An inner k-means may warn of repeated rows. Empty clusters are told at the end.
    with ignoring(category=ConvergenceWarning), gpu.using(device), usual_torch_state():
        yield


def _checkpoint_for(
    plan: Plan, views: list[Matrix], covariates: Covariates, start: np.ndarray | None
) -> Checkpoint | None:
    if plan.settings["checkpoint"] is None:
        return None
    if not isinstance(plan.settings["random_state"], Integral):
        raise InputError("A fit can go on from a checkpoint only if it repeats. Give random_state a whole number.")
    settings: dict[str, Any] = {"method": plan.method.name} | plain_settings(plan.method, plan.settings)
    settings |= asdict(plan.recipe) | {"recipe": None}
    settings |= settings.pop("inputs") or {}
    settings["device"] = str(device_named(plan.settings["device"])).partition(":")[0]
    further = [each for each in (covariates.weights, start) if each is not None]
    data_checksum = fingerprint(
        [*views, covariates.confounder.codes, (covariates.kept or covariates.confounder).codes, *further]
    )
    return Checkpoint(Path(plan.settings["checkpoint"]), data_checksum, settings)


def _require_to_apply(plan: Plan, encoding: Encoding | None, confounder: Confounder) -> None:
    if objection := plan.method.objection(plan.recipe, encoding, confounder):
        others = listing(methods_for(encoding, confounder), 20)
        raise InputError(f"{plan.method.title} {objection}. These methods fit this data: {others}.")


def _require_variation(views: list[Matrix], n_clusters: int) -> None:
    first_rows = [view[:_ROWS_THAT_NEARLY_ALWAYS_VARY] for view in views]
    if n_clusters > 1 and not any(column_moments(view)[1].any() for view in (*first_rows, *views)):
        raise InputError("Every feature is constant, so all rows are alike. Check that the right columns were read.")


def _warn_if_nothing_is_removed(plan: Plan, dataset: Dataset, confounder: Confounder, has_y: bool) -> None:
    if confounder.variables and not plan.method.removes and plan.bound is None:
        warn(
            f"{plan.method.title} ignores the confounder: its clusters are what they would be without one.", FitWarning
        )
    if not confounder.variables and plan.method.removes:
        if dataset.source.from_file:
            notice("No confounder was given, so nothing is removed. --confounder names a column to ignore.")
        else:
            ignored = "The second argument, y, is ignored. " if has_y else ""
            warn(f"No confounder was given, so nothing is removed. {ignored}Call fit(X, confounder=batch).", FitWarning)
