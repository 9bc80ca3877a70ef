"""The work of `unconfound cluster`."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import cast

import numpy as np
import pandas as pd

from unconfound import storage
from unconfound.data import annotated
from unconfound.data.rows import Rows
from unconfound.errors import InputError, counted
from unconfound.estimator.base import Clusterer
from unconfound.evaluation.assessment import Assessment, assess_fit, assess_fit_in_parts, require_refits
from unconfound.evaluation.origin import Origin
from unconfound.findings import notice
from unconfound.fitting import in_parts, recutting, train
from unconfound.fitting.plan import Plan
from unconfound.io import assembly, results, single_cell
from unconfound.io.assembly import Columns
from unconfound.io.publisher import Publisher
from unconfound.io.table import ReadOptions
from unconfound.model.fitted import Fitted
from unconfound.model.intake import random_source, read_rows
from unconfound.model.labelling import Fit, name_column
from unconfound.model.levels import cut_blind, level_columns
from unconfound.model.settings import described
from unconfound.report.maps import Maps
from unconfound.streaming.files import parts_for_fit
from unconfound.streaming.writing import Content
from unconfound.workflow import large_files
from unconfound.workflow.audits import write_audit, write_map
from unconfound.workflow.inputs import origin_of, read_whole
from unconfound.workflow.outputs import RunOptions, corrected_table, correction_target, result_publisher, write_model
from unconfound.workflow.predict import as_at_the_fit

_SINGLE_FILES: dict[Content, str] = {"labels": results.LABELS, "levels": results.LEVELS, "embedding": results.EMBEDDING}
_PARTITIONED: dict[Content, str] = {"everything": results.PARTS}
_BYTES_A_ROW = 20  # its label and its leaf, and their copies while the model is written


def cluster_file(
    model: Clusterer, path: Path, reading: ReadOptions, columns: Columns, out: Path, options: RunOptions
) -> Assessment:
    plan = Plan.of(model.__method__, model.get_params(deep=False))
    require_refits(options.refits)
    publisher = result_publisher(out, [path, *columns.files()], options)
    if options.annotated and columns.more_inputs:
        raise InputError("--annotated writes a copy of one file. Leave it out, or join the inputs first.")
    if options.annotated:
        single_cell.require_annotatable(path)
    plan = replace(plan, settings={**plan.settings, "checkpoint": _checkpoint(publisher, options)})

    like = None if options.like is None else storage.read_model(options.like)
    need_all_rows = {
        "--correct-to": options.correct_to,
        "--annotated": options.annotated,
        "--stability": options.refits,
    }
    is_large = large_files.goes_in_parts(path, reading, columns, need_all_rows, on_workers=options.on_workers)
    work = _cluster_in_parts if is_large else _cluster_in_memory
    assessment = work(plan, like, path, reading, columns, publisher, options)
    train.discard_checkpoint(plan)
    return assessment


def _cluster_in_memory(
    plan: Plan,
    like: Fitted | None,
    path: Path,
    reading: ReadOptions,
    columns: Columns,
    publisher: Publisher,
    options: RunOptions,
) -> Assessment:
    data = read_whole(path, reading, columns)
    origin = origin_of([path, *columns.files()], options)
    _announce_shape(data)
    if options.correct_to:
        variables = read_rows(data, plan.settings)[1].confounder.variables
        correction_target(plan.method, variables, options)

    fit = train.train(plan, data, like=like)
    with _kept_on_failure(fit.fitted, publisher):
        return write_result(fit.with_constraints_met(), data, origin, path, publisher, options)


def write_result(
    fit: Fit, data: Rows, origin: Origin, path: Path, publisher: Publisher, options: RunOptions
) -> Assessment:
    """Audit a fit on rows in memory, and write its folder. `path` is the file that the rows came from."""
    fitted = fit.fitted
    rows = fit.rows
    notice("Auditing the result.")
    assessment = assess_fit(
        fit,
        data.dataset,
        origin,
        sensitive=options.sensitive,
        refits=options.refits,
        rng=random_source(fitted.settings["random_state"]),
        truth=data.truth,
        ids=data.ids,
    )
    stability = {} if assessment.origin.stability is None else {"stability": assessment.origin.stability.rows}
    tables = {
        results.LABELS: pd.DataFrame(rows.columns() | stability | name_column(fitted, rows.labels)),
        results.LEVELS: level_columns(fitted),
        results.EMBEDDING: results.embedding_table(rows.embedding),
    }
    if options.correct_to:
        tables[results.CORRECTED] = corrected_table(fitted, rows, options)
    if (pretrained := fitted.encoding.pretrained_features(rows.views)) is not None:
        tables[results.PRETRAINED] = pretrained

    with publisher.staged() as stage:
        for name, table in tables.items():
            results.write_table(stage.folder / name, data.ids, table)
        write_model(stage.folder, fitted)
        maps = cast(Maps, write_audit(stage.folder, assessment, options))
        coordinates = write_map(stage.folder, maps, data.ids, rows.embedding, rows.labels)
        if options.annotated:
            _write_annotated(path, stage.folder / f"{results.ANNOTATED}{path.suffix.lower()}", fit, coordinates)
    return assessment


def _write_annotated(path: Path, target: Path, fit: Fit, coordinates: np.ndarray) -> None:
    fitted = fit.fitted
    source = fitted.encoding.source
    where = {"confounder": ", ".join(fitted.groups), "layer": source.layer, "obsm": source.obsm}
    settings = described(fitted.method, fitted.settings, **where)
    columns = fit.rows.columns() | name_column(fitted, fit.rows.labels)
    obs, obsm, uns = annotated.slots("unconfound", columns, level_columns(fitted), fit.rows.embedding, settings)
    single_cell.write_annotated(path, target, obs, obsm | {"X_unconfound_map": coordinates}, uns)


def _cluster_in_parts(
    plan: Plan,
    like: Fitted | None,
    path: Path,
    reading: ReadOptions,
    columns: Columns,
    publisher: Publisher,
    options: RunOptions,
) -> Assessment:
    with large_files.reading_in_parts(publisher, reading, options) as (runner, reading):
        parts = parts_for_fit(path, reading, columns)
        origin = origin_of([path, *columns.files()], options)
        drawn, fit = in_parts.train(plan, parts, runner, like, 0 if options.partitioned else _BYTES_A_ROW)
        with _kept_on_failure(fit.fitted, publisher), publisher.staged() as stage:
            names = _PARTITIONED if options.partitioned else _SINGLE_FILES
            targets = large_files.targets_at(
                stage, {content: stage.folder / name for content, name in names.items()}, options
            )
            fitted, written = in_parts.write_all(fit, parts, runner, targets)
            notice("Auditing the result.")
            assessment = assess_fit_in_parts(fitted, drawn, fit.rows, written, origin, sensitive=options.sensitive)
            write_model(stage.folder, fitted)
            maps = cast(Maps, write_audit(stage.folder, assessment, options))
            labels = fit.rows.labels if written.totals is None else written.totals.labels[drawn.positions]
            write_map(stage.folder, maps, drawn.data.ids, fit.rows.embedding, labels)
    return assessment


def cut_file(
    result: Path, n_clusters: int, path: Path, reading: ReadOptions, columns: Columns, out: Path, options: RunOptions
) -> Assessment:
    """`unconfound cut`, given the input again: a whole result, as from a fit with that number."""
    publisher = result_publisher(out, [path, *columns.files()], options, model=result)
    fitted = storage.read(result)
    kept = fitted.kept if fitted.encoding.source.from_file else []
    weights = fitted.weighting.column if fitted.weighting else None
    cut_blind(fitted, n_clusters)  # so that a wrong number is refused before the reading
    reading, columns = as_at_the_fit(
        fitted, reading, replace(columns, confounders=list(fitted.groups), keep=kept, weights=weights)
    )
    large_files.require_room_to_read_whole(path, reading, columns)
    data = assembly.for_prediction(path, reading, columns, fitted.encoding.source, fitted.encoding.columns)
    fit = recutting.cut(fitted, n_clusters, data if fitted.variables else replace(data, confounder=None))
    options = replace(options, sensitive=bool(fitted.bound or fitted.aim) or _was_of_a_sensitive_attribute(result))
    return write_result(fit, data, origin_of([path, *columns.files()], options), path, publisher, options)


def _was_of_a_sensitive_attribute(result: Path) -> bool:
    """Only the audit says so. The model is the same for a nuisance."""
    path = result / results.AUDIT
    try:
        return path.is_file() and json.loads(path.read_bytes())["sensitive"] is True
    except (ValueError, KeyError, TypeError) as error:
        raise InputError(f"{path} is damaged. Give the model file beside it, in place of the folder.") from error


def _announce_shape(data: Rows) -> None:
    n_rows, n_features = data.dataset.shape
    views = data.dataset.views
    widths = " (" + ", ".join(f"{name}: {view.shape[1]:,}" for name, view in views.items()) + ")"
    notice(f"Read {counted(n_rows, 'row')} and {counted(n_features, 'feature')}{widths if len(views) > 1 else ''}.")


@contextmanager
def _kept_on_failure(fitted: Fitted, publisher: Publisher) -> Iterator[None]:
    """The trained model lies beside the result folder until the block ends well, so that not even a kill loses it."""
    path = publisher.beside("unfinished.safetensors")
    if path is None:
        yield
        return
    storage.write(fitted.without_rows(), path)
    try:
        yield
    except BaseException:
        if not publisher.overwrite and (publisher.folder / results.MODEL).exists():
            path.unlink(missing_ok=True)  # another run finished first, and this file may be either's
        else:
            notice(f"The trained model is kept in {path}. `unconfound predict` labels rows with it.")
        raise
    path.unlink(missing_ok=True)


def _checkpoint(publisher: Publisher, options: RunOptions) -> Path | None:
    path = publisher.beside("checkpoint")
    exists = path is not None and path.exists()
    if options.resume and not exists:
        notice(f"There is no {path or 'checkpoint'} to go on from, so this fit starts afresh.")
    if exists and not options.resume:
        raise InputError(f"An earlier run left {path}. Pass --resume to go on from it, or delete it to start afresh.")
    return path
