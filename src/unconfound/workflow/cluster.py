"""The work of `unconfound cluster`."""

import os
from functools import partial
from pathlib import Path

import pandas as pd

from unconfound import annotated
from unconfound.assessment.entry import require_refits
from unconfound.assessment.result import Audit, assess_fit
from unconfound.confounder.coded import Confounder
from unconfound.errors import InputError, counted, hushed, notice
from unconfound.io import assembly, atomic, results, single_cell
from unconfound.io.assembly import Columns
from unconfound.io.table import Spelling
from unconfound.methods import fitting
from unconfound.methods.base import Clusterer
from unconfound.methods.intake import random_source
from unconfound.passes.files import parts_of
from unconfound.passes.runner import runner_on
from unconfound.selection.count import counts_allowed
from unconfound.workflow import large_files
from unconfound.workflow.inputs import origin_of, read_whole
from unconfound.workflow.outputs import Wanted, corrected_table, correction_target, require_new, write_audit


def cluster_file(
    model: Clusterer, path: Path, spelling: Spelling, columns: Columns, out: Path, wanted: Wanted
) -> Audit:
    counts_allowed(model.n_clusters)
    require_refits(wanted.refits)
    require_new([out / name for name in results.NAMES], [path, *columns.files()], wanted.overwrite)
    if wanted.annotated and path.suffix.lower() not in single_cell.ENDINGS:
        raise InputError("--annotated writes a copy of an .h5ad or .h5mu file, and the input is neither.")
    model.set_params(checkpoint=_checkpoint(out, wanted))
    whole = {"--correct-to": wanted.correct_to, "--annotated": wanted.annotated, "--stability": wanted.refits}
    if not large_files.goes_in_parts(path, spelling, columns, whole, on_workers=wanted.on_workers):
        return _cluster_in_memory(model, path, spelling, columns, out, wanted)
    with runner_on(wanted.scheduler, wanted.workers) as runner:
        parts = parts_of(path.absolute(), spelling, columns, partial(assembly.for_fit, path, spelling))
        with atomic.staged(out, overwrite=wanted.overwrite, outdated=results.NAMES) as scratch:
            origin = origin_of([path, *columns.files()], wanted)
            audit = large_files.cluster(model, parts, runner, scratch, origin, sensitive=wanted.sensitive)
            model.save(scratch / results.MODEL)
            write_audit(scratch, audit, wanted)
    return audit


def _checkpoint(out: Path, wanted: Wanted) -> Path | None:
    """Beside the result folder, which is whole or absent. Where nothing may be written there, the fit goes without."""
    path = Path(f"{out.resolve()}.checkpoint")
    if wanted.resume and not path.exists():
        notice(f"There is no {path} to go on from, so this fit starts afresh.")
    if path.exists() and not wanted.resume:
        raise InputError(f"An earlier run left {path}. Pass --resume to go on from it, or delete it to start afresh.")
    return path if not path.parent.exists() or os.access(path.parent, os.W_OK) else None


def _cluster_in_memory(
    model: Clusterer, path: Path, spelling: Spelling, columns: Columns, out: Path, wanted: Wanted
) -> Audit:
    data, origin = read_whole(path, spelling, columns), origin_of([path, *columns.files()], wanted)
    (n_rows, n_features), views = data.dataset.shape, data.dataset.views
    widths = " (" + ", ".join(f"{name}: {view.shape[1]:,}" for name, view in views.items()) + ")"
    notice(f"Read {counted(n_rows, 'row')} and {counted(n_features, 'feature')}{widths if len(views) > 1 else ''}.")
    if wanted.correct_to:
        with hushed():  # the fit will give them
            kinds = model._choices(data.dataset, data.confounder)[1:]
            correction_target(model, Confounder.read(data.confounder, data.dataset.shape, *kinds).variables, wanted)

    result = fitting.fit(model, data.dataset, None, data.confounder, data.keep)
    notice("Auditing the result.")
    audit = assess_fit(
        model,
        data.dataset,
        result,
        origin,
        sensitive=wanted.sensitive,
        refits=wanted.refits,
        rng=random_source(model.random_state),
        truth=data.truth,
        ids=data.ids,
    )
    stability = {} if audit.row_stability is None else {"stability": audit.row_stability}
    tables = {
        results.LABELS: pd.DataFrame(result.columns() | stability),
        results.EMBEDDING: results.embedding_table(result.embedding),
    }
    if wanted.correct_to:
        tables[results.CORRECTED] = corrected_table(model, result, wanted)
    if (pretrained := model._encoding.pretrained_features(result.views)) is not None:
        tables[results.PRETRAINED] = pretrained
    with atomic.staged(out, overwrite=wanted.overwrite, outdated=results.NAMES) as scratch:
        for name, table in tables.items():
            results.write_table(scratch / name, data.ids, table)
        if wanted.annotated:
            told = model._described(confounder=", ".join(columns.confounders), layer=spelling.layer, obsm=spelling.obsm)
            slots = annotated.slots("unconfound", result.columns(), result.embedding, told)
            single_cell.write_annotated(path, scratch / f"{results.ANNOTATED}{path.suffix.lower()}", *slots)
        model.save(scratch / results.MODEL)
        write_audit(scratch, audit, wanted)
    return audit
