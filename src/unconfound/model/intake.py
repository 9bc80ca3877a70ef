"""A caller's data and settings, checked: what estimators and the audit take alike."""

from collections.abc import Mapping
from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd
from scipy import linalg
from sklearn.utils import check_random_state

from unconfound.algorithms.effects import Regression
from unconfound.data import annotated
from unconfound.data.confounder import UNNAMED, Confounder, Kinds, as_table, kinds_as_fitted
from unconfound.data.covariates import Covariates
from unconfound.data.dataset import Dataset, Source, require_same_index
from unconfound.data.known import Known
from unconfound.data.rows import Rows
from unconfound.data.sample_weights import read_weights
from unconfound.data.samples import read_samples
from unconfound.encoding.inputs import Inputs
from unconfound.encoding.scaling import SCALES
from unconfound.encoding.view import Choices
from unconfound.encoding.views import require_known_names
from unconfound.errors import BalanceWarning, FitWarning, InputError, listing, unknown_name
from unconfound.findings import warn
from unconfound.model.fitted import Fitted

READING = ("scale", "inputs", "continuous", "categorical")  # the arguments that say how columns are read
_ROWS_FOR_OVERLAP = 20_000
_INSEPARABLE = 0.9  # the share of some contrast of a kept factor that the confounder explains


def rows_only(n_rows: int) -> Dataset:
    """Stands in for features where an audit has none."""
    return Dataset.of(np.zeros((n_rows, 1), bool))


def as_dataset(X: Any, source: Source | None = None) -> Dataset:
    """AnnData is read from the layer or entry that `source` names."""
    source = source or Source()
    return Dataset(annotated.parts(X, source.layer, source.obsm)[0]) if annotated.is_annotated(X) else Dataset.of(X)


def rows_of(X: Any, source: Source | None = None, **roles: Any) -> Rows:
    """A caller's features and roles as one record. With an AnnData, a role may name columns of `obs`."""
    return Rows.of(as_dataset(X, source), **{role: annotated.by_name(X, values) for role, values in roles.items()})


def warn_if_unweighted(fitted: Fitted, sample_weight: Any) -> None:
    """Warn that a weighted model's bound is about to be solved on rows with no weights."""
    if fitted.weighting is not None and fitted.bound is not None and sample_weight is None:
        warn(
            "The model was fitted with weights, but the bound counts these rows alike. Pass sample_weight (--weights).",
            BalanceWarning,
        )


def read_rows(rows: Rows, settings: Mapping[str, Any], *, allow_missing: bool = True) -> tuple[Choices, Covariates]:
    """Check rows against the estimators' arguments on reading. Gives how to encode them, and their covariates."""
    given = (settings[name] for name in READING)
    choices, continuous, categorical = encoding_choices(
        rows.dataset, rows.confounder, *given, allow_missing=allow_missing
    )
    covariates = _read_covariates(rows, Kinds(continuous, categorical, choices.inputs.missing or {}, {}))
    factors = [each for each in (covariates.confounder, covariates.kept) if each is not None]
    require_known_names(choices.inputs, rows.dataset, [each.name for factor in factors for each in factor.variables])
    return choices, covariates


def read_for_model(fitted: Fitted, rows: Rows, *, as_fitted: bool = False) -> Covariates:
    """Read the covariates, with each column of the kind, and under the codes for gaps, that the model's fit gave it."""
    kinds = kinds_as_fitted(fitted.variables, rows.confounder, fitted.settings)
    of_kept = kinds_as_fitted([], None if rows.keep is None else _kept_table(rows.keep), fitted.settings)
    of_both = Kinds(
        kinds.continuous + of_kept.continuous,
        kinds.categorical + of_kept.categorical,
        {**of_kept.missing, **kinds.missing},
        kinds.fitted_groups,
    )
    return _read_covariates(rows, of_both, as_fitted=as_fitted)


def _read_covariates(rows: Rows, kinds: Kinds, *, as_fitted: bool = False) -> Covariates:
    dataset = rows.dataset if rows.dataset.views else rows_only(len(rows.ids))
    parts = rows.confounder if isinstance(rows.confounder, Mapping) else {"": rows.confounder}
    named = {f"the confounder {name}".strip(): part for name, part in parts.items()}
    kept_table = None if rows.keep is None else _kept_table(rows.keep)
    kept_names = [] if kept_table is None else list(kept_table)
    require_same_index({"keep": rows.keep, **dataset.views_in_words})
    require_same_index(dataset.views_in_words | named)
    ours = [[name for name in names if name not in kept_names] for names in kinds[:2]]
    confounder = Confounder.read(rows.confounder, dataset.shape, ours[0], ours[1], *kinds[2:], as_fitted=as_fitted)
    kept = None
    if kept_table is not None:
        theirs = [[name for name in names if name in kept_names] for names in kinds[:2]]
        kept = Confounder.read(kept_table, dataset.shape, theirs[0], theirs[1], kinds.missing)
        _check_kept(confounder, kept)
    known = None if rows.known is None else Known.read(rows.known, dataset)
    return Covariates(confounder, kept, known, read_weights(rows.weights, dataset), read_samples(rows.samples, dataset))


def _kept_table(keep: Any) -> pd.DataFrame:
    return as_table(keep).rename(columns={UNNAMED: "keep"})


def _check_kept(coded: Confounder, kept: Confounder) -> None:
    kept_names = [variable.name for variable in kept.variables]
    if both := [variable.name for variable in coded.variables if variable.name in kept_names]:
        raise InputError(f"{listing(both)} cannot be both removed and kept. Name it once.")
    kept.announce()
    rows = coded.sample(_ROWS_FOR_OVERLAP, np.random.default_rng(0))
    regression = Regression(coded[rows].design())
    for position, variable in enumerate(kept.variables):
        own = Confounder([variable], kept.codes[rows, position : position + 1]).design().toarray()
        basis = linalg.orth(own - own.mean(0), 1e-8)
        explained = regression.explained(basis)
        if explained.size and np.linalg.norm(explained, 2) ** 2 > _INSEPARABLE:
            warn(
                f"{variable.name!r} cannot be told apart from the confounder, whose groups hardly mix its values. What "
                "either could explain is kept, so some of the confounder's effect stays with it.",
                FitWarning,
            )


def encoding_choices(
    dataset: Dataset,
    confounder: Any,
    scale: str,
    inputs: Inputs | None,
    continuous: Any,
    categorical: Any,
    *,
    allow_missing: bool,
) -> tuple[Choices, list[Any], list[Any]]:
    """Also splits `continuous` and `categorical`: it keeps the features that they name, and returns the confounders."""
    inputs = Inputs() if inputs is None else inputs
    if not isinstance(inputs, Inputs):
        raise InputError(f"inputs must be an unconfound.Inputs, not {inputs!r}.")
    if scale not in SCALES:
        raise unknown_name("scale", scale, SCALES)
    columns = [str(name) for view in dataset.views.values() if isinstance(view, pd.DataFrame) for name in view]
    for name in (*inputs.text, *inputs.images):
        if name not in columns:
            raise unknown_name("feature column", name, columns)
    features = set(columns) - set([] if confounder is None else as_table(confounder))
    kinds: dict[str, Any] = dict.fromkeys(inputs.text, "text") | dict.fromkeys(inputs.images, "image")
    others = []
    for kind, names in (("number", names_in(continuous)), ("category", names_in(categorical))):
        kinds |= {name: kind for name in names if name in features}
        others.append([name for name in names if name not in features])
    return Choices(scale, inputs, kinds, allow_missing), others[0], others[1]


def columns_of_a_named_kind(settings: Mapping[str, Any]) -> list[Any]:
    """List the columns that the settings call measurements, categories, text or images."""
    inputs = settings["inputs"]
    media = [*inputs.text, *inputs.images] if isinstance(inputs, Inputs) else []
    return [*names_in(settings["continuous"]), *names_in(settings["categorical"]), *media]


def random_source(random_state: Any) -> np.random.Generator:
    if isinstance(random_state, np.random.Generator):
        return random_state
    if random_state is None:
        return np.random.default_rng()
    try:
        return np.random.default_rng(check_random_state(random_state).randint(2**31 - 1))
    except ValueError as error:
        raise InputError(f"The seed must be a whole number from 0 to 2³² − 1, not {random_state!r}.") from error


def names_in(setting: Any) -> list[Any]:
    if any(isinstance(each, bool | np.bool_) for each in np.ravel(np.array(setting, object))):
        raise InputError(f"continuous and categorical take confounders' names or positions, not {setting!r}.")
    return [] if setting is None else [setting] if isinstance(setting, str | Integral) else list(setting)
