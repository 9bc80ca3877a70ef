"""What is refused, or told to the user, before any training."""

from unconfound.algorithms.balance.bounds import Attribute, attributes_of, check_attributes
from unconfound.algorithms.balance.feasibility import require_feasible
from unconfound.data.confounder import Confounder
from unconfound.data.covariates import Covariates
from unconfound.data.dataset import Dataset
from unconfound.data.matrices import Matrix
from unconfound.data.sample_weights import effective_size
from unconfound.encoding.scaling import column_moments
from unconfound.encoding.views import Encoding
from unconfound.errors import FitWarning, InputError, listing
from unconfound.findings import notice, warn
from unconfound.fitting.blind_rule import require_rows_for_a_rule
from unconfound.fitting.copied_features import warn_of_copies
from unconfound.fitting.plan import Plan
from unconfound.fitting.residual_structure import emptying_confounder, holds_all_structure
from unconfound.methods.registry import methods_for
from unconfound.model.method import Problem
from unconfound.system.threads import single_threaded_libraries

_ROWS_THAT_NEARLY_ALWAYS_VARY = 100


def check_rows(plan: Plan, dataset: Dataset, covariates: Covariates, *, has_y: bool) -> None:
    """Check the rows and their covariates against the plan, and say how they were read."""
    confounder = covariates.confounder
    if covariates.kept is not None and not plan.method.takes_keep:
        raise InputError(f"Only Auto can keep a factor, and {plan.method.title} cannot. Leave out the method, or keep.")
    if covariates.weights is not None:
        notice(f"The rows are weighted, and are as precise as {effective_size(covariates.weights):,.0f} equal ones.")
    confounder.announce()
    if covariates.known is not None and not plan.method.is_guided:
        notice(f"The known labels name {plan.method.title}'s clusters and are handed on, but guide only Auto's.")
    if plan.bound is not None:
        check_attributes(_attributes(plan, covariates), confounder, plan.bound)
    if plan.settings["blind"]:
        require_rows_for_a_rule(dataset.shape[0])
    require_to_apply(plan, None, confounder)
    _warn_if_nothing_is_removed(plan, dataset, confounder, has_y)


def check_encoded(plan: Plan, encoding: Encoding, problem: Problem) -> None:
    """Check that the encoded features suit the method, and hold something besides the confounder."""
    require_to_apply(plan, encoding, problem.confounder)
    plan.require_device(encoding)
    _require_variation(problem.views, problem.n_clusters)
    with single_threaded_libraries():
        warn_of_copies(problem.views, encoding, problem.confounder, problem.rng)
        if plan.method.removes and (
            emptied := emptying_confounder(problem.views, problem.covariates, problem.n_clusters)
        ):
            warn(holds_all_structure(emptied), FitWarning)


def require_guarantee(plan: Plan, covariates: Covariates, n_clusters: int) -> None:
    """Refuse a bound that so many clusters of these rows cannot meet. A blind model only aims at its own."""
    if plan.bound is not None and not plan.settings["blind"]:
        require_feasible(_attributes(plan, covariates), plan.bound, n_clusters)


def _attributes(plan: Plan, covariates: Covariates) -> list[Attribute]:
    return attributes_of(covariates, plan.settings["intersections"], plan.settings["pool_under"])


def require_to_apply(plan: Plan, encoding: Encoding | None, confounder: Confounder) -> None:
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
