"""Search for the best clusters, and teach them to one network."""

from dataclasses import replace
from functools import partial

import numpy as np

from unconfound.algorithms.effects import shrinkage
from unconfound.data.matrices import Matrix, cluster_means, has_gaps, some_rows, typical_size
from unconfound.deep import layers
from unconfound.deep.batches import Batches
from unconfound.deep.device import seeded_generator
from unconfound.deep.trainer import Phase, train
from unconfound.encoding.gaps import Filler
from unconfound.encoding.joint_pca import JointPCA
from unconfound.errors import FitWarning
from unconfound.findings import notice, warn
from unconfound.methods import baselines
from unconfound.methods.auto import several_views
from unconfound.methods.auto import strength as dial
from unconfound.methods.auto.recipe import AutoRecipe, steps_for
from unconfound.methods.auto.search import Search, best_search
from unconfound.methods.auto.spaces import Source, components_for
from unconfound.methods.auto.starting import following
from unconfound.methods.auto.student import Student, TrainingSet
from unconfound.methods.baselines.recipes import ContrastiveRecipe
from unconfound.model.choice import Choice, TradeOff
from unconfound.model.method import History, Problem, Solution
from unconfound.model.predictors import JoinedViews, placed
from unconfound.model.preprocessor import Preprocessor
from unconfound.system.threads import both_at_once, own_generator, single_threaded_libraries

_LOUDEST_EFFECT = 5.0  # the variance that an effect may keep in the student's input, in mean corrected variances
_INDEPENDENCE = 10.0  # the weight of the student's dependence on the groups, at full strength
_LEAST_FIDELITY = 0.85
_ROWS_FOR_CENTRES = 5_000


def fit(problem: Problem, recipe: AutoRecipe) -> Solution:
    strength = problem.settings["strength"]
    if not several_views.suit_fair_mvc(problem) or problem.start is not None:
        solution = _choose_and_learn(problem, recipe)
    else:
        solution = several_views.by_fair_mvc(problem, recipe)
        if not any(map(has_gaps, problem.views)):  # with gaps, the joined views would be largely guesses
            solution = several_views.better_of(solution, _choose_and_learn(problem, recipe), problem)
    notice(str(solution.choice))
    if solution.choice and solution.choice.fidelity < _LEAST_FIDELITY and not dial.pressure(strength):
        warn(
            f"Only {solution.choice.fidelity:.0%} of the chosen labels follow from the features. Trust them less.",
            FitWarning,
        )
    return solution


def _choose_and_learn(problem: Problem, recipe: AutoRecipe) -> Solution:
    rng = problem.rng
    strength = problem.settings["strength"]
    fillers = [
        Filler.fit(view, rng) if has_gaps(view) else Filler.by_means(view[:_ROWS_FOR_CENTRES]) for view in problem.views
    ]
    views = [filler(view) for filler, view in zip(fillers, problem.views, strict=True)]
    problem = replace(problem, views=views)
    joint_pca = JointPCA.fit(
        views, rng, even=True, factors=problem.view_factors, components=components_for(problem.confounder, recipe)
    )
    rows = joint_pca(views)
    problem = replace(problem, covariates=problem.covariates.imputed(rows, rng))
    features = [rows, _learned_features(problem, recipe)] if recipe.image_steps and problem.image_shape else [rows]
    searches = [_search(each, problem, recipe) for each in features]
    search = best_search(searches) if len(searches) > 1 else searches[0]
    is_on_the_rows = search is searches[0]
    if problem.start is not None:
        search = replace(search, vote=following(search.vote, problem.start, search.corrected))
    source = search.source
    labels = dial.evened(search.vote.labels, search.corrected, source.groupings, dial.pressure(strength))

    curve = partial(_trade_off, search, problem, own_generator(rng))
    if is_on_the_rows:
        shifts = source.share * source.shifts
        squeeze = shrinkage(shifts, _LOUDEST_EFFECT * max(typical_size(rows - shifts) ** 2, 1e-12))
        squeeze /= typical_size((rows - shifts) @ squeeze)
        preprocessor = Preprocessor(
            joint_pca.projection.centre, joint_pca.projection.axes @ squeeze, 1.0, [rows.shape[1]]
        )
        teach = partial(_taught, rows @ squeeze, preprocessor.shape, shifts @ squeeze, labels, search, problem, recipe)
        taught, trade_off = both_at_once(teach, curve)
        student, history = taught
    else:
        notice("The convolutional features gave better clusters than the pixels.")
        preprocessor = Preprocessor.fit(views, None, problem.image_shape, rng)
        student, history = _taught(
            preprocessor.in_float32(views), preprocessor.shape, None, labels, search, problem, recipe
        )
        trade_off = curve()  # not meanwhile, as convolutions use all the threads
    predictor = JoinedViews(preprocessor, *student.export(), fillers)

    sample = some_rows(len(rows), _ROWS_FOR_CENTRES, rng)
    embedding, costs = placed(predictor, [view[sample] for view in views])
    choice = Choice(
        search.ranking(),
        fidelity=float((costs.argmin(1) == labels[sample]).mean()),
        trade_off=trade_off,
        kept_a_factor=problem.covariates.kept is not None,
        agreement=search.vote.agreement,
    )
    return Solution(predictor, cluster_means(embedding, costs.argmin(1), problem.n_clusters), history, choice=choice)


def _search(rows: np.ndarray, problem: Problem, recipe: AutoRecipe) -> Search:
    share = dial.share_removed(problem.settings["strength"])
    source = Source(
        rows,
        problem.covariates,
        problem.n_clusters,
        share,
        recipe,
        problem.settings["device"],
        problem.rng,
    )
    with single_threaded_libraries():
        return Search.of(source, problem.n_clusters)


def _trade_off(search: Search, problem: Problem, rng: np.random.Generator) -> TradeOff | None:
    if not problem.confounder.variables:
        return None
    return dial.trade_off(search, problem.settings["strength"], problem.n_clusters, rng)


def _learned_features(problem: Problem, recipe: AutoRecipe) -> np.ndarray:
    solution = baselines.CONTRASTIVE.fit(problem, ContrastiveRecipe(image_steps=recipe.image_steps or 1))
    features: list[Matrix] = [placed(solution.predictor, problem.views)[0]]
    return JointPCA.fit(features, problem.rng, components=recipe.components)(features)


def _taught(
    inputs: np.ndarray,
    shape: list[int],
    shifts: np.ndarray | None,
    labels: np.ndarray,
    search: Search,
    problem: Problem,
    recipe: AutoRecipe,
) -> tuple[Student, History]:
    generator = seeded_generator(problem.settings["device"], problem.rng)
    pressure = dial.pressure(problem.settings["strength"])
    embedding = JointPCA.fit([search.corrected], problem.rng, components=recipe.code)([search.corrected])
    student = Student(shape, embedding.shape[1], problem.n_clusters, recipe)
    layers.initialise(student, generator)
    data = Batches(inputs, shape, recipe.augmentation, generator)
    groupings = search.source.groupings if pressure and problem.confounder.variables else None
    was_moved = (labels != search.vote.labels)[:, None]
    shares = np.where(was_moved, np.eye(problem.n_clusters)[labels], search.vote.shares)
    training_set = TrainingSet(data, shifts, shares, embedding, groupings)
    phase = Phase(1.0, partial(training_set.terms, student), is_replayable=data.rows.is_on_device and not pressure)
    weights = {"labels": 1.0, "embedding": 1.0, "dependence": _INDEPENDENCE * pressure**2}
    recipe = replace(recipe, steps=steps_for(recipe.steps, len(inputs)))
    return student, train(student, [phase], weights, recipe, len(inputs), generator, problem.settings["progress"])
