"""The work of `unconfound predict`."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from unconfound.balance.bounds import Bound
from unconfound.balance.price import Price
from unconfound.errors import InputError, listing, notice
from unconfound.io import assembly, atomic, results
from unconfound.io.assembly import Columns
from unconfound.io.table import Spelling
from unconfound.methods.registry import load
from unconfound.passes.files import parts_of
from unconfound.passes.runner import runner_on
from unconfound.workflow import large_files
from unconfound.workflow.outputs import Wanted, corrected_table, correction_target, require_new


def predict_file(
    model_path: Path,
    path: Path,
    spelling: Spelling,
    columns: Columns,
    balance: dict[str, Any],
    out: Path,
    wanted: Wanted,
) -> tuple[np.ndarray, Price | None]:
    """Write a label for each row: blind, unless `balance` holds a bound. Returns the sizes and the price."""
    bound, targets = Bound.checked(**balance), [out, *filter(None, [wanted.embedding, wanted.corrected])]
    if bool(wanted.correct_to) != bool(wanted.corrected):
        raise InputError("--corrected FILE and --correct-to GROUP go together. Give both, or neither.")
    require_new(targets, [path, *columns.files()], wanted.overwrite)
    for target in targets:
        results.require_table_name(target)
    model = load(model_path)
    encoding, groups = model._encoding, [name for name, groups in model.groups_.items() if groups is not None]
    texts = [name for name, kind in model.inputs_.items() if kind in ("category", "text", "image")]
    columns = replace(columns, verbatim=[*groups, *texts])
    if bound is not None:
        model.set_params(**{name: value for name, value in balance.items() if value is not None and value is not False})
        columns = replace(columns, confounders=columns.confounders or list(model.groups_))
        notice(f"Balancing {listing(columns.confounders) or 'nothing'} (--sensitive names other columns).")
    elif model._labels_use_groups and not columns.confounders:
        notice("These labels are blind: the effects are projected out. Name --confounder to subtract each row's own.")
    elif columns.confounders and not model._labels_use_groups:
        raise InputError("Labels do not depend on --sensitive. To balance it, add --max-gap or --min-ratio.")
    elif model.balance_ is not None:
        notice("These labels are blind: the model's bound held for its own rows. --max-gap or --min-ratio sets one.")
    if wanted.correct_to:
        correction_target(model, model._variables, wanted)
    if not (spelling.layer or spelling.obsm):
        spelling = replace(spelling, layer=encoding.source.layer, obsm=encoding.source.obsm)

    if large_files.goes_in_parts(
        path, spelling, columns, {"--corrected": wanted.corrected}, on_workers=wanted.on_workers
    ):
        assemble = partial(assembly.for_prediction, path, spelling, source=encoding.source, fitted=encoding.columns)
        with runner_on(wanted.scheduler, wanted.workers) as runner, _staged_files(targets, wanted) as (labels, *more):
            parts = parts_of(path.absolute(), spelling, columns, assemble, encoding.source.id_column)
            bound = bound and Bound.checked(model.max_gap, model.min_ratio)
            totals = large_files.predict(model, parts, runner, bound, labels, next(iter(more), None))
        return np.bincount(totals.labels, minlength=model.n_clusters_), totals.price

    data = assembly.for_prediction(path, spelling, columns, encoding.source, encoding.columns)
    result = model._predict_fully(data.dataset, data.confounder if bound or columns.confounders else None)
    tables = {out: pd.DataFrame(result.columns())}
    if wanted.embedding:
        tables[wanted.embedding] = results.embedding_table(result.embedding)
    if wanted.corrected:
        tables[wanted.corrected] = corrected_table(model, result, wanted)
    with _staged_files(list(tables), wanted) as files:
        for file, table in zip(files, tables.values(), strict=True):
            results.write_table(file, data.ids, table)
    return np.bincount(result.labels, minlength=model.n_clusters_), result.price


@contextmanager
def _staged_files(targets: list[Path], wanted: Wanted) -> Iterator[list[Path]]:
    """Where to write each, so that all are written before any appears."""
    with ExitStack() as stack:
        yield [
            stack.enter_context(atomic.staged(each.parent, overwrite=wanted.overwrite)) / each.name for each in targets
        ]
