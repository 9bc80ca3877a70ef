"""From a file to a result: read, fit, measure, write."""

import json
import os
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from unconfound import annotated, large_files
from unconfound.assessment import Audit, assess, assess_fit, checked_embedding, require_refits
from unconfound.auditing.clustering import Clustering
from unconfound.auditing.origin import Origin
from unconfound.balance.bounds import Bound
from unconfound.balance.price import Price
from unconfound.comparison import compare
from unconfound.confounder import Confounder, Variable, group_codes
from unconfound.encoding.views import Encoding
from unconfound.errors import InputError, counted, heard, hushed, listing, notice
from unconfound.io import assembly, atomic, results, single_cell
from unconfound.io.assembly import Assembled, Columns
from unconfound.io.reading import checksum
from unconfound.io.table import Spelling
from unconfound.methods.base import Clusterer, Labelling
from unconfound.methods.intake import encoding_choices, random_source
from unconfound.methods.registry import load
from unconfound.methods.scab.estimator import SCAB
from unconfound.passes.files import parts_of
from unconfound.passes.runner import runner_on
from unconfound.selection.count import counts_allowed


@dataclass(frozen=True)
class Wanted:
    """What to write besides the labels."""

    overwrite: bool = False
    correct_to: Sequence[str] = ()  # one group or value for each confounder, in their order
    annotated: bool = False
    embedding: Path | None = None
    corrected: Path | None = None
    report: bool = True
    refits: int = 0
    sensitive: bool = False  # the verdict is for an attribute, and not for a nuisance
    command: str | None = None
    resume: bool = False
    scheduler: str | None = None
    workers: int | None = None

    @property
    def on_workers(self) -> bool:
        return self.scheduler is not None or self.workers is not None


def cluster_file(
    model: Clusterer, path: Path, spelling: Spelling, columns: Columns, out: Path, wanted: Wanted
) -> Audit:
    counts_allowed(model.n_clusters)
    require_refits(wanted.refits)
    _require_new([out / name for name in results.NAMES], [path, *columns.files()], wanted.overwrite)
    if wanted.annotated and path.suffix.lower() not in single_cell.ENDINGS:
        raise InputError("--annotated writes a copy of an .h5ad or .h5mu file, and the input is neither.")
    model.set_params(checkpoint=_checkpoint(out, wanted))
    whole = {"--correct-to": wanted.correct_to, "--annotated": wanted.annotated, "--stability": wanted.refits}
    if not large_files.goes_in_parts(path, spelling, columns, whole, on_workers=wanted.on_workers):
        return _cluster_in_memory(model, path, spelling, columns, out, wanted)
    with runner_on(wanted.scheduler, wanted.workers) as runner:
        parts = parts_of(path.absolute(), spelling, columns, partial(assembly.for_fit, path, spelling))
        with atomic.staged(out, overwrite=wanted.overwrite, outdated=results.NAMES) as scratch:
            origin = _origin([path, *columns.files()], wanted)
            audit = large_files.cluster(model, parts, runner, scratch, origin, sensitive=wanted.sensitive)
            model.save(scratch / results.MODEL)
            _write_audit(scratch, audit, wanted)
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
    data, origin = _read(path, spelling, columns), _origin([path, *columns.files()], wanted)
    (n_rows, n_features), views = data.dataset.shape, data.dataset.views
    widths = " (" + ", ".join(f"{name}: {view.shape[1]:,}" for name, view in views.items()) + ")"
    notice(f"Read {counted(n_rows, 'row')} and {counted(n_features, 'feature')}{widths if len(views) > 1 else ''}.")
    if wanted.correct_to:
        with hushed():  # the fit will give them
            kinds = model._choices(data.dataset, data.confounder)[1:]
            _target(model, Confounder.read(data.confounder, data.dataset.shape, *kinds).variables, wanted)

    result = model._fit_fully(data.dataset, None, data.confounder, data.keep)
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
        tables[results.CORRECTED] = _corrected(model, result, wanted)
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
        _write_audit(scratch, audit, wanted)
    return audit


def audit_file(
    path: Path, spelling: Spelling, columns: Columns, settings: dict[str, Any], seed: int, out: Path, wanted: Wanted
) -> Audit:
    """Audit a column of labels. `settings` are the estimators' arguments on how to read the columns."""
    names, inputs, rng = [results.AUDIT, results.REPORT], [path, *columns.files()], random_source(seed)
    _require_new([out / name for name in names], inputs, wanted.overwrite)
    data = _read(path, spelling, columns)
    dataset = data.dataset if data.dataset.views else None
    choices, *kinds = encoding_choices(dataset, data.confounder, **settings, allow_missing=True)
    confounder = Confounder.read(data.confounder, data.ids.shape, *kinds)
    clustering = Clustering.of(data.labels, confounder, data.truth)
    embedding = None if data.embedding is None else checked_embedding(data.embedding, len(data.ids))
    confounder.announce()
    encoded = None if dataset is None else (dataset, *Encoding.fit(dataset, confounder, choices))
    origin = _origin(inputs, wanted)
    audit = assess(clustering, encoded, embedding, origin, sensitive=wanted.sensitive, rng=rng, ids=data.ids)
    with atomic.staged(out, overwrite=wanted.overwrite, outdated=names) as scratch:
        _write_audit(scratch, audit, wanted)
    return audit


def compare_file(path: Path, spelling: Spelling, columns: Columns, **settings: Any) -> pd.DataFrame:
    data = _read(path, spelling, columns)
    return compare(data.dataset, data.confounder, truth=data.truth, **settings)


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
    _require_new(targets, [path, *columns.files()], wanted.overwrite)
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
        _target(model, model._variables, wanted)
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
        tables[wanted.corrected] = _corrected(model, result, wanted)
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


def _require_new(targets: list[Path], inputs: list[Path], overwrite: bool) -> None:
    if len({target.resolve() for target in targets}) < len(targets):
        raise InputError("Two results are to be written to the same file. Give each its own name.")
    for target in targets:
        if target.exists() and any(source.exists() and target.samefile(source) for source in inputs):
            raise InputError(f"{target} is an input of this run, and would be lost. Choose another --out.")
        atomic.require_writable(target.parent, [target.name], overwrite)


def _target(model: Clusterer, variables: list[Variable], wanted: Wanted) -> dict[str, str]:
    """The group to correct to, checked."""
    if not isinstance(model, SCAB):
        raise InputError("Only SCAB can correct the features. Pass --method scab, or leave out --correct-to.")
    names = [variable.name for variable in variables]
    if len(names) != len(wanted.correct_to):
        raise InputError(f"Give --correct-to once for each confounder, in their order: {listing(names)}.")
    target = dict(zip(names, wanted.correct_to, strict=True))
    Confounder.constant(variables, target, 1)
    return target


def _corrected(model: Any, result: Labelling, wanted: Wanted) -> pd.DataFrame:
    target = _target(model, model._variables, wanted)
    notice(
        "The corrected features are drawn by the decoder, so every row is smoothed, even in the chosen group. "
        "Raw counts come back as expected counts; text, encoded images and signals as their features."
    )
    return results.features_table(model._corrected(result.embedding, result.costs, target))


def _write_audit(folder: Path, result: Audit, wanted: Wanted) -> None:
    (folder / results.AUDIT).write_text(json.dumps(result.to_dict(), indent=1) + "\n")
    if wanted.report:
        result.to_html(folder / results.REPORT)


def _origin(inputs: list[Path], wanted: Wanted) -> Origin:
    return Origin(
        wanted.command, {str(path): found for path in inputs if (found := checksum(path))}, warnings=heard.get([])
    )


def _read(path: Path, spelling: Spelling, columns: Columns) -> Assembled:
    large_files.require_to_fit(path, spelling)
    data = assembly.for_fit(path, spelling, columns)
    if data.truth is not None and not group_codes(data.truth)[1]:
        raise InputError(f"The column {columns.truth!r} is empty, so nothing can be scored. Leave out --truth.")
    return data
