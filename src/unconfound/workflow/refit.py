"""What `unconfound cluster --like` takes over from an earlier result, where no flag says otherwise."""

import json
from collections.abc import Collection
from dataclasses import replace
from pathlib import Path

from unconfound.errors import InputError, listing
from unconfound.estimator.base import Clusterer
from unconfound.findings import notice
from unconfound.fitting.inheritance import inherited_settings
from unconfound.io import results
from unconfound.io.assembly import Columns
from unconfound.io.selection import possible_names
from unconfound.io.table import ReadOptions
from unconfound.model.fitted import Fitted
from unconfound.model.intake import names_in

# The settings whose flags have another name.
_SETTINGS_OF_FLAGS = {"seed": "random_state", "feature_weight": "feature_weights", "method": "variant"}


def inherit_settings(model: Clusterer, earlier: Fitted, flags: Collection[str]) -> None:
    """Give an estimator each earlier setting for which none of these flags was typed."""
    given = [_SETTINGS_OF_FLAGS.get(flag, flag) for flag in flags]
    model.set_params(**inherited_settings(earlier, model.__method__, model.get_params(deep=False), given))


def inherited_roles(
    earlier: Fitted, model: Clusterer, reading: ReadOptions, columns: Columns
) -> tuple[ReadOptions, Columns]:
    """Give each role that no flag names to the columns that had it before, unless they are dropped.

    The estimator forgets the kind of a confounder that is one no longer.
    """
    taken = {*columns.with_a_role, *(name for text in columns.drop for name in possible_names(text))}

    def inherited(role: str, names: Collection[str | None]) -> list[str]:
        free = [name for name in names if name is not None and name not in taken]
        if free:
            notice(f"{role} from the earlier model: {listing(free)}.")
        return free

    source = earlier.encoding.source
    if not (reading.layer or reading.obsm):
        reading = replace(reading, layer=source.layer, obsm=source.obsm)
    weights = [earlier.weighting.column] if earlier.weighting else []
    columns = replace(
        columns,
        confounders=columns.confounders or inherited("Groups", earlier.groups),
        keep=columns.keep or inherited("Kept factors", earlier.kept),
        weights=columns.weights or next(iter(inherited("Weights", weights)), None),
    )
    gone = {*earlier.groups, *earlier.kept} - set(columns.with_a_role)
    kinds = {
        kind: [name for name in names_in(getattr(model, kind)) if name not in gone]
        for kind in ("continuous", "categorical")
    }
    model.set_params(**{kind: names or None for kind, names in kinds.items()})
    media = [*model.inputs.text, *model.inputs.images] if model.inputs else []
    return reading, replace(columns, verbatim=[*kinds["categorical"], *media], measured=kinds["continuous"])


def is_of_a_sensitive_attribute(fitted: Fitted, result: Path) -> bool:
    """Tell whether a result's groups are an attribute. Without a bound, only its audit says so."""
    path = result / results.AUDIT
    try:
        return bool(fitted.bound or fitted.aim) or (
            path.is_file() and json.loads(path.read_bytes())["sensitive"] is True
        )
    except (ValueError, KeyError, TypeError) as error:
        raise InputError(f"{path} is damaged. Give the model file beside it, in place of the folder.") from error
