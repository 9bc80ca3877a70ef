"""The work of `unconfound predict`."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from unconfound.algorithms.balance.bounds import Bound
from unconfound.algorithms.balance.price import Price
from unconfound.errors import InputError, listing, notice
from unconfound.estimator import storage
from unconfound.estimator.intake import label_new_rows, map_new_rows
from unconfound.io import assembly, atomic, results
from unconfound.io.assembly import Columns
from unconfound.io.table import ReadOptions
from unconfound.model.fitted import OUTLIER, Fitted
from unconfound.streaming.files import parts_of
from unconfound.streaming.runner import runner_on
from unconfound.workflow import large_files
from unconfound.workflow.outputs import RunOptions, corrected_table, correction_target, require_new


def predict_file(
    model_path: Path,
    path: Path,
    reading: ReadOptions,
    columns: Columns,
    balance: dict[str, Any],
    out: Path,
    options: RunOptions,
) -> tuple[dict[int, int], Price | None]:
    """Write a label for each row: blind, unless `balance` holds a bound. Returns the sizes and the price."""
    bound = Bound.checked(**balance)
    targets = [out, *filter(None, [options.embedding, options.corrected])]
    if bool(options.correct_to) != bool(options.corrected):
        raise InputError("--corrected FILE and --correct-to GROUP go together. Give both, or neither.")
    require_new(targets, [path, *columns.files()], options.overwrite)
    for target in targets:
        results.require_table_name(target)
    model = storage.read(model_path)
    encoding = model.encoding
    reading, columns = as_at_the_fit(model, reading, columns)
    if model.novelty is None:
        notice("This model is from a release that did not measure novelty. It needs a new fit for that.")
    if options.adapt:
        if bound is not None:
            raise InputError("--adapt and a bound do not go together. Leave out one of them.")
        columns = replace(
            columns, confounders=columns.confounders or list(model.groups), may_lack_confounders=not columns.confounders
        )
    elif bound is not None:
        model = model.with_settings(
            **{name: value for name, value in balance.items() if value is not None and value is not False}
        )
        columns = replace(columns, confounders=columns.confounders or list(model.groups))
        notice(f"Balancing {listing(columns.confounders) or 'nothing'} (--sensitive names other columns).")
    elif model.method.labels_use_groups and not columns.confounders:
        notice("These labels are blind: the effects are projected out. Name --confounder to subtract each row's own.")
    elif columns.confounders and not model.method.labels_use_groups:
        raise InputError("Labels do not depend on --sensitive. To balance it, add --max-gap or --min-ratio.")
    elif model.price is not None:
        notice("These labels are blind: the model's bound held for its own rows. --max-gap or --min-ratio sets one.")
    if options.correct_to:
        correction_target(model.method, model.variables, options)

    if large_files.goes_in_parts(
        path, reading, columns, {"--corrected": options.corrected}, on_workers=options.on_workers
    ):
        assemble = partial(assembly.for_prediction, path, reading, source=encoding.source, fitted=encoding.columns)
        with (
            runner_on(options.scheduler, options.workers) as runner,
            _staged_files(targets, options) as (labels, *more),
        ):
            parts = parts_of(path.absolute(), reading, columns, assemble, encoding.source.id_column)
            bound = bound and model.bound
            totals = large_files.predict(
                model, parts, runner, bound, labels, next(iter(more), None), adapt=options.adapt
            )
        return cluster_sizes(totals.labels, model.n_clusters), totals.price

    data = assembly.for_prediction(path, reading, columns, encoding.source, encoding.columns)
    confounder = data.confounder if bound or columns.confounders else None
    result = (map_new_rows if options.adapt else label_new_rows)(model, data.dataset, confounder)
    tables = {out: pd.DataFrame(result.columns())}
    if options.embedding:
        tables[options.embedding] = results.embedding_table(result.embedding)
    if options.corrected:
        tables[options.corrected] = corrected_table(model, result, options)
    with _staged_files(list(tables), options) as files:
        for file, table in zip(files, tables.values(), strict=True):
            results.write_table(file, data.ids, table)
    return cluster_sizes(result.labels, model.n_clusters), result.price


def as_at_the_fit(model: Fitted, reading: ReadOptions, columns: Columns) -> tuple[ReadOptions, Columns]:
    """So that a later file's columns are read as those of the fit were."""
    groups = [name for name, groups in model.groups.items() if groups is not None]
    texts = [name for name, kind in model.encoding.treatments().items() if kind in ("category", "text", "image")]
    if not (reading.layer or reading.obsm):
        reading = replace(reading, layer=model.encoding.source.layer, obsm=model.encoding.source.obsm)
    return reading, replace(columns, verbatim=[*groups, *texts])


def cluster_sizes(labels: np.ndarray, n_clusters: int) -> dict[int, int]:
    """With the outliers first, if there are any."""
    sizes = dict(enumerate(np.bincount(labels - OUTLIER, minlength=n_clusters + 1).tolist(), start=OUTLIER))
    return {cluster: size for cluster, size in sizes.items() if size or cluster != OUTLIER}


@contextmanager
def _staged_files(targets: list[Path], options: RunOptions) -> Iterator[list[Path]]:
    """Where to write each, so that all are written before any appears."""
    with ExitStack() as stack:
        yield [
            stack.enter_context(atomic.staged(each.parent, overwrite=options.overwrite)) / each.name for each in targets
        ]
