"""The work of `unconfound cluster`."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import cast

import numpy as np
import pandas as pd

from unconfound import storage
from unconfound.data import annotated
from unconfound.data.rows import Rows
from unconfound.errors import InputError, counted
from unconfound.estimator.base import Clusterer
from unconfound.evaluation.assessment import Assessment, assess_fit, require_refits, stability_of
from unconfound.evaluation.origin import Origin
from unconfound.findings import notice
from unconfound.fitting import recutting, train
from unconfound.fitting.inheritance import with_inherited_columns
from unconfound.fitting.plan import Plan
from unconfound.fitting.source_fit import SourceFit
from unconfound.io import results, single_cell
from unconfound.io.assembly import Columns
from unconfound.io.publisher import Publisher
from unconfound.io.table import ReadOptions
from unconfound.model.correction import Correction
from unconfound.model.fitted import Fitted
from unconfound.model.intake import random_source, read_rows
from unconfound.model.labelling import Fit, Labelled, name_column
from unconfound.model.levels import cut_blind, level_columns
from unconfound.model.settings import described
from unconfound.report.maps import Maps, every_row
from unconfound.streaming import sinks
from unconfound.streaming.labelling import Chunk, Sink
from unconfound.streaming.sampling import RowSample
from unconfound.streaming.source import RowSource
from unconfound.streaming.tally import RunningTally
from unconfound.workflow import large_files
from unconfound.workflow.audits import write_audit, write_map
from unconfound.workflow.inputs import origin_of, read_again, require_some_truth
from unconfound.workflow.outputs import RunOptions, corrected_table, correction_target, result_publisher, write_model
from unconfound.workflow.refit import is_of_a_sensitive_attribute


def cluster_file(
    model: Clusterer, path: Path, reading: ReadOptions, columns: Columns, out: Path, options: RunOptions
) -> Assessment:
    plan = Plan.of(model.__method__, model.get_params(deep=False))
    require_refits(options.refits)
    publisher = result_publisher(out, [path, *columns.files()], options, model=options.like)
    if options.annotated and columns.more_inputs:
        raise InputError("--annotated writes a copy of one file. Leave it out, or join the inputs first.")
    if options.annotated:
        single_cell.require_annotatable(path)
    plan = replace(plan, settings={**plan.settings, "checkpoint": _checkpoint(publisher, options)})

    with large_files.opened(path, reading, columns, options, publisher) as source:
        origin = origin_of([path, *columns.files()], options)
        require_some_truth(source.whole, columns)
        if source.whole is not None:
            _announce_shape(source.whole)

        def check(data: Rows) -> None:
            if options.correct_to:
                data = with_inherited_columns(data, options.earlier, plan.settings)
                correction_target(plan.method, read_rows(data, plan.settings)[1].confounder.variables, options)

        trained = SourceFit.trained(plan, source, options.earlier, keeps_rows=not options.partitioned, check=check)
        with _kept_on_failure(trained.fit.fitted, publisher):
            met = trained.with_constraints_met(holds_rows=options.annotated)
            assessment = _write_result(met, origin, path, publisher, options)
    train.discard_checkpoint(plan)
    return assessment


def _write_result(
    result: SourceFit, origin: Origin, path: Path, publisher: Publisher, options: RunOptions
) -> Assessment:
    """Label and write every row, audit the fit, and publish its folder. `path` is the file that the rows came from."""
    fit, drawn, held = result.fit, result.drawn, result.labelling.held
    rng = random_source(fit.fitted.settings["random_state"])
    stability = stability_of(fit, options.refits, rng)
    tables = _tables(result, None if stability is None else pd.Series(stability.rows, drawn.positions), options)
    counter = RunningTally()
    cuts = fit.rows.confounder.quartiles() if held is None else None
    with publisher.staged() as stage:
        files = {stage.folder / name: table for name, table in tables.items() if name != results.PARTS}
        folders = {stage.for_parts(stage.folder / results.PARTS): tables[results.PARTS]} if options.partitioned else {}
        with sinks.writing(files, folders) as writers:
            counting = Sink(partial(sinks.tally_of, cuts=cuts), counter.add)
            fitted = result.labelled([*writers, counting], keeps_rows=not options.partitioned)
        origin = replace(origin, stability=stability)
        assessment = assess_fit(
            Fit(fitted, fit.rows), drawn, counter.total(), origin, sensitive=options.sensitive, rng=rng
        )
        write_model(stage.folder, fitted)
        maps = cast(Maps, write_audit(stage.folder, assessment, options))
        labels = fit.rows.labels if held is None else held.labels[drawn.positions]
        places = write_map(stage.folder, maps, drawn.data.ids, fit.rows.embedding, labels)
        if options.annotated and held is not None:
            if len(places) < drawn.n_rows:
                places = every_row(held.embedding, held.labels, maps.sample.rows[maps.rows], maps.main)
            _write_annotated(path, stage.folder / f"{results.ANNOTATED}{path.suffix.lower()}", fitted, held, places)
    return assessment


def _tables(result: SourceFit, stability: pd.Series | None, options: RunOptions) -> dict[str, sinks.TableOf]:
    """Say, for each table with a line for each row, how a chunk's lines are made."""
    fitted = result.fit.fitted.without_rows()
    tables: dict[str, sinks.TableOf] = {results.PARTS: partial(_everything, fitted, stability)}
    if not options.partitioned:
        tables = {
            results.LABELS: partial(_labels, fitted, stability),
            results.LEVELS: partial(_levels, fitted),
            results.EMBEDDING: sinks.embedding_table,
        }
    if options.correct_to and (fitted.solution.decoder is not None or result.labelling.source.is_whole):
        tables[results.CORRECTED] = partial(_corrected, fitted, options)
    elif options.correct_to:
        notice("The corrected features are each row's own, moved by the effect that its group has in the sample.")
        target = correction_target(fitted.method, fitted.variables, options)
        tables[results.CORRECTED] = partial(_moved, fitted, Correction.of(fitted, result.fit.rows), target)
    return tables | {results.PRETRAINED: partial(_pretrained, fitted)}


def _figures(stability: pd.Series | None, chunk: Chunk) -> pd.DataFrame:
    """`stability` is under the positions of the rows that were refitted. The others have none."""
    table = sinks.figures(chunk)
    if stability is None:
        return table
    return table.assign(stability=stability.reindex(table.index + chunk.place.start).to_numpy())


def _labels(fitted: Fitted, stability: pd.Series | None, chunk: Chunk) -> pd.DataFrame:
    return _figures(stability, chunk).assign(**name_column(fitted, chunk.rows.labels))


def _levels(fitted: Fitted, chunk: Chunk) -> pd.DataFrame:
    return level_columns(replace(fitted, labels=chunk.rows.labels, leaves=chunk.rows.leaves))


def _everything(fitted: Fitted, stability: pd.Series | None, chunk: Chunk) -> pd.DataFrame:
    """It has no names, since the user may change them."""
    table = _figures(stability, chunk).assign(leaf=chunk.rows.leaves)
    return pd.concat([table, _levels(fitted, chunk), sinks.embedding_table(chunk)], axis=1)


def _corrected(fitted: Fitted, options: RunOptions, chunk: Chunk) -> pd.DataFrame:
    return corrected_table(fitted, chunk.rows, options)


def _moved(fitted: Fitted, correction: Correction, target: Mapping[str, str], chunk: Chunk) -> pd.DataFrame:
    return results.features_table(correction(fitted, chunk.rows, target))


def _pretrained(fitted: Fitted, chunk: Chunk) -> pd.DataFrame | None:
    return fitted.encoding.pretrained_features(chunk.rows.views)


def _write_annotated(path: Path, target: Path, fitted: Fitted, rows: Labelled, coordinates: np.ndarray) -> None:
    source = fitted.encoding.source
    where = {"confounder": ", ".join(fitted.groups), "layer": source.layer, "obsm": source.obsm}
    settings = described(fitted.method, fitted.settings, **where)
    columns = rows.columns() | name_column(fitted, rows.labels)
    levels = level_columns(replace(fitted, labels=rows.labels, leaves=rows.leaves))
    obs, obsm, uns = annotated.slots("unconfound", columns, levels, rows.embedding, settings)
    single_cell.write_annotated(path, target, obs, obsm | {"X_unconfound_map": coordinates}, uns)


def cut_file(
    result: Path, n_clusters: int, path: Path, reading: ReadOptions, columns: Columns, out: Path, options: RunOptions
) -> Assessment:
    """`unconfound cut`, given the input again: a whole result, as from a fit with that number."""
    publisher = result_publisher(out, [path, *columns.files()], options, model=result)
    fitted = storage.read(result)
    cut_blind(fitted, n_clusters)  # so that a wrong number is refused before the reading
    data = read_again(fitted, path, reading, columns)
    fit = recutting.cut(fitted, n_clusters, data if fitted.variables else replace(data, confounder=None))
    options = replace(options, sensitive=is_of_a_sensitive_attribute(fitted, result))
    return write_revised(fit, data, origin_of([path, *columns.files()], options), path, publisher, options)


def write_revised(
    fit: Fit, data: Rows, origin: Origin, path: Path, publisher: Publisher, options: RunOptions
) -> Assessment:
    """Audit and publish a fit that was made from an earlier result, and from all its rows."""
    return _write_result(SourceFit.of(fit, RowSample.whole(data), RowSource.of(data)), origin, path, publisher, options)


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
