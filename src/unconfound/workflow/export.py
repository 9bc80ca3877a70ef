"""The work of `unconfound export`."""

from dataclasses import dataclass, replace
from pathlib import Path

import pandas as pd
from sqlglot import Dialects

from unconfound import storage
from unconfound.data.dataset import ONLY_VIEW
from unconfound.errors import InputError, OutputWarning, listing, unknown_name
from unconfound.evaluation.binning import Categories
from unconfound.evaluation.rules import MOST_RULES, RuleSet
from unconfound.findings import notice, warn
from unconfound.io import assembly
from unconfound.io.assembly import Columns
from unconfound.io.publisher import Publisher
from unconfound.io.table import ReadOptions
from unconfound.model.labelling import Encoded, label
from unconfound.streaming.labelling import groups_of
from unconfound.workflow import large_files
from unconfound.workflow.predict import as_at_the_fit

_GOOD_AGREEMENT = 0.9
_NEAR_THE_LIMIT = 0.75  # of --max-rules; a list that reached it may then have lost a few needless rules
_NUMBERED_COLUMNS = (
    'The table has no header, so the SQL calls its columns "1", "2" and so on, counting from 1. Load it under those '
    'names: what DuckDB calls column0 is "1".'
)
_BORROWED_COLUMNS = (
    "The table has no header, so the SQL calls its columns as the model does. Load it under those names."
)


@dataclass(frozen=True)
class Targets:
    sql: Path | None
    text: Path | None
    dialect: str | None
    overwrite: bool

    @property
    def files(self) -> list[Path]:
        return [path for path in (self.sql, self.text) if path is not None]


def export_rules(
    model_path: Path, path: Path, reading: ReadOptions, columns: Columns, most_rules: int, targets: Targets
) -> str:
    """Write the rules, and give them in words."""
    dialects = [each.value for each in Dialects if each.value]
    dialect = targets.dialect and targets.dialect.lower()
    if dialect is not None and dialect not in dialects:
        raise unknown_name("dialect", dialect, dialects)
    if not 2 <= most_rules <= MOST_RULES:
        raise InputError(f"--max-rules must be from 2 to {MOST_RULES}, not {most_rules}.")
    publisher = Publisher.of_files(
        targets.files, [path, *columns.files()], model=model_path, overwrite=targets.overwrite
    )
    model = storage.read_model(model_path)
    encoding = model.encoding
    reading, columns = as_at_the_fit(model, reading, replace(columns, confounders=list(model.groups)))
    large_files.require_room_to_read_whole(path, reading, columns)
    columns = replace(columns, may_lack_confounders=True)
    data = assembly.for_prediction(path, reading, columns, encoding.source, encoding.columns)
    frame = data.dataset.views.get(ONLY_VIEW)
    if not isinstance(frame, pd.DataFrame):
        raise InputError(f"Rules are about a table's columns, and {path} is no table.")
    if data.weights is None and model.weighting is not None and model.weighting.column in frame:
        data = replace(data, weights=frame[[model.weighting.column]])
    if media := [name for name, kind in encoding.treatments().items() if kind in ("text", "image")]:
        warn(f"The model also reads {listing(media)}, which no rule can use.", OutputWarning)
    if model.bound is not None:
        notice(
            "The rules follow the model's blind labels, before its bound moved any row. For balance, fit with --blind."
        )

    labels = label(model, Encoded.of(model, data.dataset)).labels
    if encoding.columns and set(encoding.columns).isdisjoint(frame):
        raise InputError(
            f"Rules name the model's columns ({listing(encoding.columns, 3)}), and {path} has none of those names. "
            "Give a table that does."
        )
    rules = RuleSet.of(model, frame, labels, groups_of(model, data), most_rules)
    if rules.agreement < _GOOD_AGREEMENT:
        is_short = len(rules.rules) < _NEAR_THE_LIMIT * most_rules
        remedy = "No further rule was found that helps. Use" if is_short else "Allow more (--max-rules), or use"
        warn(f"The rules follow the model only roughly. {remedy} `unconfound predict`.", OutputWarning)
    notes = _notes_on_names(frame, reading)
    if targets.sql is not None:
        for note in notes:
            notice(note)
        _warn_of_categories_that_need_text(rules)
    others = [name for name in frame if name.lower() != "cluster"]
    contents = {
        targets.sql: rules.in_sql(dialect, None if len(others) == frame.shape[1] else others, notes),
        targets.text: rules.in_words() + "\n",
    }
    with publisher.staged() as stage:
        for target in targets.files:
            stage[target].write_bytes(contents[target].encode())
    return rules.in_words()


def _notes_on_names(frame: pd.DataFrame, reading: ReadOptions) -> list[str]:
    if reading.header:
        return []
    return [_NUMBERED_COLUMNS if any(name.isdecimal() for name in frame) else _BORROWED_COLUMNS]


def _warn_of_categories_that_need_text(rules: RuleSet) -> None:
    if names := [each.name for each in rules.used_columns if isinstance(each, Categories) and each.must_be_text]:
        warn(
            f"Load {listing(names)} as text. Some values differ only in their spelling, as 1.1 and 1.10 or yes and "
            "true do, and the SQL could not tell them apart otherwise.",
            OutputWarning,
        )
