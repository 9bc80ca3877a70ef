"""The work of `unconfound export`."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import pandas as pd
from sqlglot import Dialects

from unconfound import storage
from unconfound.data.dataset import ONLY_VIEW
from unconfound.errors import BalanceWarning, InputError, OutputWarning, listing, unknown_name
from unconfound.evaluation.rules import MOST_RULES, RuleSet
from unconfound.evaluation.sql import root_of
from unconfound.findings import notice, warn
from unconfound.io import assembly
from unconfound.io.assembly import Columns
from unconfound.io.publisher import Publisher
from unconfound.io.selection import select
from unconfound.io.table import ReadOptions, Table
from unconfound.model.fitted import Fitted, bound_of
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
_NESTED_COLUMNS = "The SQL reads fields of structs or items of lists. Load them as such; SQLite has neither."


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
    model_path: Path,
    path: Path,
    reading: ReadOptions,
    columns: Columns,
    most_rules: int,
    forbid: Sequence[str],
    targets: Targets,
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
    where = path, replace(reading, keeps_stored=True), replace(columns, may_lack_confounders=True)
    table = assembly.table_for_prediction(*where, encoding.source, encoding.columns)
    data = assembly.for_prediction(*where, encoding.source, encoding.columns, table)
    frame = data.dataset.views.get(ONLY_VIEW)
    if not isinstance(frame, pd.DataFrame):
        raise InputError(f"Rules are about a table's columns, and {path} is no table.")
    as_stored = replace(table, frame=table.as_stored())
    stored = assembly.for_prediction(*where, encoding.source, encoding.columns, as_stored).dataset.views[ONLY_VIEW]
    forbidden = [name for text in forbid for name in select(text, list(frame))]
    if twins := list(frame.columns[frame.columns.str.lower().duplicated()]):
        notice(f"No rule uses {listing(twins)}, which SQL would take for an earlier column in another letter case.")
    if data.weights is None and model.weighting is not None and model.weighting.column in frame:
        data = replace(data, weights=frame[[model.weighting.column]])
    if media := [name for name, kind in encoding.treatments().items() if kind in ("text", "image")]:
        warn(f"The model also reads {listing(media)}, which no rule can use.", OutputWarning)

    labels = label(model, Encoded.of(model, data.dataset)).labels
    if encoding.columns and set(encoding.columns).isdisjoint(frame):
        raise InputError(
            f"Rules name the model's columns ({listing(encoding.columns, 3)}), and {path} has none of those names. "
            "Give a table that does."
        )
    rules = RuleSet.of(
        model, frame.drop(columns=[*forbidden, *twins]), stored, labels, groups_of(model, data), most_rules
    )
    _warn_of_agreement(rules, most_rules)
    _warn_of_balance(rules, model, path)
    notes = _notes_on_loading(rules, table, frame, reading)
    if targets.sql is not None:
        for note in notes:
            notice(note)
        _warn_of_loading(rules)
    query = rules.query.text(dialect, rules.names, list(frame), table.nested)
    words = rules.in_words(any_forbidden=bool(forbid))
    contents = {targets.sql: rules.sql_header(notes) + query, targets.text: words}
    with publisher.staged() as stage:
        for target in targets.files:
            stage[target].write_bytes(f"{contents[target]}\n".encode())
    return words


def _warn_of_agreement(rules: RuleSet, most_rules: int) -> None:
    if rules.evidence.agreement < _GOOD_AGREEMENT:
        is_short = len(rules.rules) < _NEAR_THE_LIMIT * most_rules
        remedy = "No further rule was found that helps. Use" if is_short else "Allow more (--max-rules), or use"
        warn(f"The rules follow the model only roughly. {remedy} `unconfound predict`.", OutputWarning)
    if rules.lost:
        warn(f"No rule gives {listing([rules.names[each] for each in rules.lost])}.", OutputWarning)


def _warn_of_balance(rules: RuleSet, model: Fitted, path: Path) -> None:
    bound = bound_of(model.settings)
    if model.groups and not rules.attributes:
        lack = f"{path} has no {listing(model.groups)}, so the rules are not tested for balance or for stand-ins."
        if bound is None:
            notice(lack)
        else:
            warn(f"{lack} They do not aim at {bound} either. Add the groups, or pass --metadata.", BalanceWarning)
    for found in (rules.evidence.balance, rules.overall.balance):
        if found and bound and (found.gap_low > bound.largest_gap or found.ratio_high < bound.smallest_ratio):
            remedy = "Allow more rules or columns, or use `unconfound predict` with the bound."
            warn(f"The rules miss {bound}: they have {found}. {remedy}", BalanceWarning)
            return


def _notes_on_loading(rules: RuleSet, table: Table, frame: pd.DataFrame, reading: ReadOptions) -> list[str]:
    if not reading.header:
        return [_NUMBERED_COLUMNS if any(name.isdecimal() for name in frame) else _BORROWED_COLUMNS]
    return [_NESTED_COLUMNS] if any(root_of(name, table.nested) != name for name in rules.query.used) else []


def _warn_of_loading(rules: RuleSet) -> None:
    if rules.misread:
        warn(
            f"SQL cannot read {listing(rules.misread)} as the file writes them, so the query agrees with the model on "
            f"{rules.sql_evidence.agreement:.1%} of the held-out rows. Load numbers as numbers, and dates as dates.",
            OutputWarning,
        )
    if names := rules.query.needing_text:
        warn(
            f"Load {listing(names)} as text. Some values differ only in their spelling, as 1.1 and 1.10 or yes and "
            "true do, and the SQL could not tell them apart otherwise.",
            OutputWarning,
        )
