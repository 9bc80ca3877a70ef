"""New models from a fitted one: cut at another level, or with one cluster divided afresh."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from unconfound.data.covariates import Covariates
from unconfound.data.dataset import Dataset
from unconfound.data.rows import Rows
from unconfound.errors import BalanceWarning, InputError, counted, listing
from unconfound.findings import warn
from unconfound.model import levels
from unconfound.model.counts import is_whole_number
from unconfound.model.fitted import OUTLIER, Fitted
from unconfound.model.intake import random_source, read_for_model
from unconfound.model.labelling import Encoded, Fit, label
from unconfound.system import gpu

_FORBIDDEN = 100.0  # times the range of the costs
SAME_ROWS = 0.99  # the share whose clusters must be those of the fit; rounding may move a row on a boundary


def cut(fitted: Fitted, n_clusters: object, given: Rows | None) -> Fit:
    """Cut the tree at another level. A bound is solved on the rows' features if given, and else on their leaves."""
    require_rows(fitted)
    blind = levels.cut_blind(fitted, n_clusters)
    blind.require_room()
    if not len(fitted.labels):
        raise InputError("This model was kept from a run that did not finish, so it has no rows to cut. Run it again.")
    given = given or without_features(fitted)
    coded = _training_covariates(fitted, given)
    if not given.dataset.views:
        if fitted.aim is not None:
            raise InputError(
                "A blind model's rule must be fitted again for other clusters. Give the training rows too."
            )
        return Fit(blind, levels.from_leaves(blind, coded)).with_constraints_met()
    rows = label(blind, Encoded.of(blind, given.dataset), coded)
    require_training_rows(fitted, rows.leaves)
    return with_any_rule(Fit(replace(blind, labels=rows.labels, leaves=rows.leaves), rows)).with_constraints_met()


def split(fitted: Fitted, cluster: object, n_clusters: Any, given: Rows) -> Fit:
    # Slow to import, and a model that is only loaded or cut never needs it.
    from unconfound.fitting.splitting import with_a_split

    if not is_whole_number(cluster, 0, fitted.n_clusters - 1):
        raise InputError(f"The cluster to split is a number from 0 to {fitted.n_clusters - 1}, not {cluster!r}.")
    work = partial(with_a_split, labelled_again(fitted, given)[0], int(cluster), n_clusters, given.dataset)
    fit = gpu.or_on_the_cpu(fitted.settings["device"], work)
    if fitted.price is None or fitted.aim is not None:
        return with_any_rule(fit).with_constraints_met()
    return _with_the_rest_as_it_was(fit, fitted, int(cluster))


def labelled_again(fitted: Fitted, given: Rows) -> tuple[Fit, Encoded]:
    """Label the training rows as before any bound or blind rule. They must come with all that the fit had."""
    fitted.require_coverage()
    require_rows(fitted)
    if fitted.variables and fitted.method.removes and given.confounder is None:
        raise InputError(f"The model was fitted with {listing(fitted.groups)}. Pass confounder=, as for the fit.")
    if fitted.solution.choice and fitted.solution.choice.kept_a_factor and given.keep is None:
        raise InputError("This model was fitted with keep=. Pass the same, so that the factor survives here too.")
    if fitted.weighting is not None and given.weights is None:
        raise InputError("This model was fitted with sample_weight=. Pass the same.")
    fitted = replace(fitted, rule=None)
    covariates = _training_covariates(fitted, given)
    encoded = Encoded.of(fitted, given.dataset)
    rows = label(fitted, encoded, covariates)
    require_training_rows(fitted, rows.leaves)
    return Fit(fitted, rows), encoded


def without_features(fitted: Fitted, **roles: Any) -> Rows:
    """The training rows, known only by these roles."""
    return Rows(Dataset({}), pd.Series(range(len(fitted.labels))), is_numbered=True, **roles)


def require_rows(fitted: Fitted) -> None:
    if fitted.tallied_sizes is not None:
        raise InputError("This model's rows lie beside it, in a partitioned result. Open that folder, not the file.")


def with_any_rule(fit: Fit) -> Fit:
    if fit.fitted.aim is None:
        return fit
    from unconfound.fitting.blind_rule import with_its_rule  # slow to import

    return with_its_rule(fit, random_source(fit.fitted.settings["random_state"]))


def _with_the_rest_as_it_was(fit: Fit, before: Fitted, cluster: int) -> Fit:
    """The bound and the least size are met again by moving rows only between the parts of the split cluster."""
    is_part = np.arange(fit.fitted.n_clusters) >= before.n_clusters
    is_part[cluster] = True
    is_allowed = np.where(
        (before.labels == cluster)[:, None], is_part, before.labels[:, None] == np.arange(len(is_part))
    )
    costs = fit.rows.costs
    confined = np.where(is_allowed, costs, costs + _FORBIDDEN * np.ptp(costs))
    start = np.where(before.labels == OUTLIER, OUTLIER, confined.argmin(1))
    met = Fit(fit.fitted, replace(fit.rows, costs=confined, labels=start)).with_constraints_met()
    if strays := ((met.rows.labels != before.labels) & (before.labels != cluster)).sum():
        warn(
            f"The parts of cluster {cluster} cannot meet the bound alone, so it moved {counted(strays, 'other row')}.",
            BalanceWarning,
        )
    price = met.rows.price and replace(met.rows.price, moved=met.rows.labels != fit.rows.labels)
    return Fit(replace(met.fitted, price=price), replace(met.rows, costs=costs, price=price))


def _training_covariates(fitted: Fitted, given: Rows) -> Covariates:
    bound = fitted.bound or fitted.aim
    if given.confounder is None and bound is not None:
        raise InputError(
            f"This model has the bound {bound}, which must be solved again for other clusters. Pass "
            f"confounder= with {listing(fitted.groups)} for its training rows; to the command, give the input file."
        )
    if given.weights is None and fitted.weighting is not None and (bound or fitted.least_size > 1):
        raise InputError(
            "This model's bound or least size counts by weight. Pass sample_weight= for its training rows; to the "
            "command, give the input file."
        )
    return read_for_model(fitted, given)


def has_the_fits_leaves(fitted: Fitted, leaves: np.ndarray | None, positions: np.ndarray | slice = slice(None)) -> bool:
    """Whether these leaves lie in the clusters of the training rows at these positions."""
    if leaves is None or fitted.leaves is None:
        return False
    owners = fitted.tree.owners  # and not the leaves themselves, which may have been pooled since
    return bool(np.mean(owners[leaves] == owners[fitted.leaves[positions]]) >= SAME_ROWS)


def require_training_rows(fitted: Fitted, leaves: np.ndarray | None) -> None:
    has_as_many = leaves is not None and len(leaves) == len(fitted.labels)
    if not (has_as_many and has_the_fits_leaves(fitted, leaves)):
        raise InputError(
            f"These are not the {len(fitted.labels):,} rows that the model was fitted on, in their order, with its "
            "confounder. Give those, with confounder= if the fit had it; `predict` then labels other rows."
        )
