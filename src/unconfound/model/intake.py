"""A caller's data and settings, checked: what estimators and the audit take alike."""

from collections.abc import Mapping
from dataclasses import replace
from numbers import Integral
from typing import Any

import numpy as np
import pandas as pd
from scipy import linalg
from sklearn.utils import check_random_state

from unconfound.algorithms.effects import Regression
from unconfound.data import annotated
from unconfound.data.confounder import UNNAMED, Confounder, as_table, kinds_as_fitted
from unconfound.data.dataset import Dataset, Source, require_same_index
from unconfound.data.missing import Codes
from unconfound.data.sample_weights import read_weights
from unconfound.encoding.inputs import Inputs
from unconfound.encoding.scaling import SCALES
from unconfound.encoding.view import Choices
from unconfound.errors import BalanceWarning, FitWarning, InputError, listing, unknown_name
from unconfound.findings import warn
from unconfound.model import mapping
from unconfound.model.fitted import Fitted
from unconfound.model.labelling import Encoded, Labelled, balanced, checked_for_novelty, label

_ROWS_FOR_OVERLAP = 20_000
_INSEPARABLE = 0.9  # the share of some contrast of a kept factor that the confounder explains


def rows_only(n_rows: int) -> Dataset:
    """Stands in for features where an audit has none."""
    return Dataset.of(np.zeros((n_rows, 1), bool))


def as_dataset(X: Any, source: Source | None = None) -> Dataset:
    """AnnData is read from the layer or entry that `source` names."""
    source = source or Source()
    return Dataset(annotated.parts(X, source.layer, source.obsm)[0]) if annotated.is_annotated(X) else Dataset.of(X)


def label_new_rows(fitted: Fitted, X: Any, confounder: Any, sample_weight: Any = None) -> Labelled:
    """With their novelty. Given the confounder, the model's bound is solved afresh on these rows."""
    dataset = as_dataset(X, fitted.encoding.source)
    encoded = Encoded.of(fitted, dataset)
    outputs = checked_for_novelty(fitted, encoded)
    if confounder is None or (fitted.bound is None and not fitted.method.labels_use_groups):
        return replace(label(fitted, encoded), outputs=outputs)
    coded = read_for_model(fitted, dataset, confounder, sample_weight=sample_weight, as_fitted=fitted.bound is None)
    return balanced(fitted, replace(label(fitted, encoded, coded), outputs=outputs), fitted.bound)


def warn_if_unweighted(fitted: Fitted, sample_weight: Any) -> None:
    """Before a bound is solved on new rows."""
    if fitted.weighting is not None and fitted.bound is not None and sample_weight is None:
        warn(
            "The model was fitted with weights, but the bound counts these rows alike. Pass sample_weight (--weights).",
            BalanceWarning,
        )


def map_new_rows(fitted: Fitted, dataset: Dataset, confounder: Any) -> Labelled:
    coded = read_for_model(fitted, dataset, confounder, as_fitted=True)
    encoded = Encoded.of(fitted, dataset)
    return mapping.mapped(fitted, encoded, coded, mapping.adapt(fitted, encoded, coded))


def read_confounder(
    dataset: Dataset,
    confounder: Any,
    continuous: list[Any],
    categorical: list[Any],
    missing: Codes | None = None,
    fitted_groups: Mapping[str, list[str]] | None = None,
    *,
    keep: Any = None,
    sample_weight: Any = None,
    as_fitted: bool = False,
) -> Confounder:
    """With the rows' weights, and the factors whose effect must survive its removal."""
    parts = confounder if isinstance(confounder, Mapping) else {"": confounder}
    named = {f"the confounder {name}".strip(): part for name, part in parts.items()}
    kept_table = None if keep is None else _kept_table(keep)
    kept_names = [] if kept_table is None else list(kept_table)
    if keep is not None:
        require_same_index({"keep": keep, **dataset.views_in_words})
    require_same_index(dataset.views_in_words | named)
    ours = [[name for name in names if name not in kept_names] for names in (continuous, categorical)]
    coded = Confounder.read(confounder, dataset.shape, ours[0], ours[1], missing, fitted_groups, as_fitted=as_fitted)
    if kept_table is not None:
        theirs = [[name for name in names if name in kept_names] for names in (continuous, categorical)]
        coded = _with_kept(coded, Confounder.read(kept_table, dataset.shape, theirs[0], theirs[1], missing))
    return replace(coded, weights=read_weights(sample_weight, dataset))


def read_for_model(
    fitted: Fitted,
    dataset: Dataset,
    confounder: Any,
    *,
    keep: Any = None,
    sample_weight: Any = None,
    as_fitted: bool = False,
) -> Confounder:
    """`read_confounder`, with each column of the kind, and under the codes for gaps, that the model's fit gave it."""
    kinds = kinds_as_fitted(fitted.variables, confounder, fitted.settings)
    of_kept = kinds_as_fitted([], None if keep is None else _kept_table(keep), fitted.settings)
    return read_confounder(
        dataset,
        confounder,
        kinds.continuous + of_kept.continuous,
        kinds.categorical + of_kept.categorical,
        {**of_kept.missing, **kinds.missing},
        kinds.fitted_groups,
        keep=keep,
        sample_weight=sample_weight,
        as_fitted=as_fitted,
    )


def _kept_table(keep: Any) -> pd.DataFrame:
    return as_table(keep).rename(columns={UNNAMED: "keep"})


def _with_kept(coded: Confounder, kept: Confounder) -> Confounder:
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
    return replace(coded, kept=kept)


def encoding_choices(
    dataset: Dataset | None,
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
    views = [] if dataset is None else dataset.views.values()
    columns = [str(name) for view in views if isinstance(view, pd.DataFrame) for name in view]
    for name in (*inputs.text, *inputs.images):
        if name not in columns:
            raise unknown_name("feature column", name, columns)
    features = set(columns) - set([] if confounder is None else as_table(confounder))
    kinds: dict[str, Any] = dict.fromkeys(inputs.text, "text") | dict.fromkeys(inputs.images, "image")
    others = []
    for kind, names in (("number", _names(continuous)), ("category", _names(categorical))):
        kinds |= {name: kind for name in names if name in features}
        others.append([name for name in names if name not in features])
    return Choices(scale, inputs, kinds, allow_missing), others[0], others[1]


def random_source(random_state: Any) -> np.random.Generator:
    if isinstance(random_state, np.random.Generator):
        return random_state
    if random_state is None:
        return np.random.default_rng()
    try:
        return np.random.default_rng(check_random_state(random_state).randint(2**31 - 1))
    except ValueError as error:
        raise InputError(f"The seed must be a whole number from 0 to 2³² − 1, not {random_state!r}.") from error


def _names(setting: Any) -> list[Any]:
    if any(isinstance(each, bool | np.bool_) for each in np.ravel(np.array(setting, object))):
        raise InputError(f"continuous and categorical take confounders' names or positions, not {setting!r}.")
    return [] if setting is None else [setting] if isinstance(setting, str | Integral) else list(setting)
