"""The work of `unconfound cluster`."""

import os
from functools import partial
from pathlib import Path

import pandas as pd

from unconfound.algorithms.cluster_count import counts_allowed
from unconfound.api.audit import require_refits
from unconfound.api.audit_result import Audit, assess_fit
from unconfound.data import annotated
from unconfound.data.confounder import Confounder
from unconfound.errors import InputError, captured_messages, counted, notice
from unconfound.estimator import fitting
from unconfound.estimator.base import Clusterer
from unconfound.estimator.intake import random_source
from unconfound.io import assembly, atomic, results, single_cell
from unconfound.io.assembly import Columns
from unconfound.io.table import ReadOptions
from unconfound.streaming.files import parts_of
from unconfound.streaming.runner import runner_on
from unconfound.workflow import large_files
from unconfound.workflow.inputs import origin_of, read_whole
from unconfound.workflow.outputs import RunOptions, corrected_table, correction_target, require_new, write_audit


def cluster_file(
    model: Clusterer, path: Path, reading: ReadOptions, columns: Columns, out: Path, options: RunOptions
) -> Audit:
    counts_allowed(model.n_clusters)
    require_refits(options.refits)
    require_new([out / name for name in results.NAMES], [path, *columns.files()], options.overwrite)
    if options.annotated and path.suffix.lower() not in single_cell.ENDINGS:
        raise InputError("--annotated writes a copy of an .h5ad or .h5mu file, and the input is neither.")
    model.set_params(checkpoint=_checkpoint(out, options))
    whole = {"--correct-to": options.correct_to, "--annotated": options.annotated, "--stability": options.refits}
    if not large_files.goes_in_parts(path, reading, columns, whole, on_workers=options.on_workers):
        return _cluster_in_memory(model, path, reading, columns, out, options)
    with runner_on(options.scheduler, options.workers) as runner:
        parts = parts_of(path.absolute(), reading, columns, partial(assembly.for_fit, path, reading))
        with atomic.staged(out, overwrite=options.overwrite, outdated=results.NAMES) as scratch:
            origin = origin_of([path, *columns.files()], options)
            audit = large_files.cluster(model, parts, runner, scratch, origin, sensitive=options.sensitive)
            model.save(scratch / results.MODEL)
            write_audit(scratch, audit, options)
    return audit


def _checkpoint(out: Path, options: RunOptions) -> Path | None:
    """Beside the result folder, which is whole or absent. Where nothing may be written there, the fit goes without."""
    path = Path(f"{out.resolve()}.checkpoint")
    if options.resume and not path.exists():
        notice(f"There is no {path} to go on from, so this fit starts afresh.")
    if path.exists() and not options.resume:
        raise InputError(f"An earlier run left {path}. Pass --resume to go on from it, or delete it to start afresh.")
    return path if not path.parent.exists() or os.access(path.parent, os.W_OK) else None


def _cluster_in_memory(
    model: Clusterer, path: Path, reading: ReadOptions, columns: Columns, out: Path, options: RunOptions
) -> Audit:
    data, origin = read_whole(path, reading, columns), origin_of([path, *columns.files()], options)
    (n_rows, n_features), views = data.dataset.shape, data.dataset.views
    widths = " (" + ", ".join(f"{name}: {view.shape[1]:,}" for name, view in views.items()) + ")"
    notice(f"Read {counted(n_rows, 'row')} and {counted(n_features, 'feature')}{widths if len(views) > 1 else ''}.")
    if options.correct_to:
        with captured_messages():  # the fit will give them
            kinds = model._choices(data.dataset, data.confounder)[1:]
            correction_target(model, Confounder.read(data.confounder, data.dataset.shape, *kinds).variables, options)

    result = fitting.fit(model, data.dataset, None, data.confounder, data.keep)
    notice("Auditing the result.")
    audit = assess_fit(
        model,
        data.dataset,
        result,
        origin,
        sensitive=options.sensitive,
        refits=options.refits,
        rng=random_source(model.random_state),
        truth=data.truth,
        ids=data.ids,
    )
    stability = {} if audit.row_stability is None else {"stability": audit.row_stability}
    tables = {
        results.LABELS: pd.DataFrame(result.columns() | stability),
        results.EMBEDDING: results.embedding_table(result.embedding),
    }
    if options.correct_to:
        tables[results.CORRECTED] = corrected_table(model, result, options)
    if (pretrained := model._encoding.pretrained_features(result.views)) is not None:
        tables[results.PRETRAINED] = pretrained
    with atomic.staged(out, overwrite=options.overwrite, outdated=results.NAMES) as scratch:
        for name, table in tables.items():
            results.write_table(scratch / name, data.ids, table)
        if options.annotated:
            told = model._described(confounder=", ".join(columns.confounders), layer=reading.layer, obsm=reading.obsm)
            slots = annotated.slots("unconfound", result.columns(), result.embedding, told)
            single_cell.write_annotated(path, scratch / f"{results.ANNOTATED}{path.suffix.lower()}", *slots)
        model.save(scratch / results.MODEL)
        write_audit(scratch, audit, options)
    return audit
