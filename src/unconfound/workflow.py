"""From a file to a result: read, fit, measure, write."""

import json
import warnings
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import pandas as pd

from unconfound import annotated
from unconfound.assessment import Audit, assess, assess_fit, checked_embedding, require_refits
from unconfound.auditing.clustering import Clustering
from unconfound.auditing.origin import Origin
from unconfound.balance.bounds import Bound
from unconfound.comparison import compare
from unconfound.confounder import Confounder, Variable, group_codes
from unconfound.encoding.views import Encoding
from unconfound.errors import InputError, counted, heard, listing, notice
from unconfound.io import assembly, atomic, results, single_cell
from unconfound.io.assembly import Assembled, Columns
from unconfound.io.reading import checksum
from unconfound.io.table import Spelling
from unconfound.methods.base import Clusterer, Labelling
from unconfound.methods.intake import encoding_choices, random_source
from unconfound.methods.registry import load
from unconfound.methods.scab.estimator import SCAB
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


def cluster_file(
    model: Clusterer, path: Path, spelling: Spelling, columns: Columns, out: Path, wanted: Wanted
) -> Audit:
    counts_allowed(model.n_clusters)
    require_refits(wanted.refits)
    _require_new([out / name for name in results.NAMES], [path, *columns.files()], wanted.overwrite)
    if wanted.annotated and path.suffix.lower() not in single_cell.ENDINGS:
        raise InputError("--annotated writes a copy of an .h5ad or .h5mu file, and the input is neither.")
    data, origin = _read(path, spelling, columns), _origin([path, *columns.files()], wanted)
    (n_rows, n_features), views = data.dataset.shape, data.dataset.views
    widths = " (" + ", ".join(f"{name}: {view.shape[1]:,}" for name, view in views.items()) + ")"
    notice(f"Read {counted(n_rows, 'row')} and {counted(n_features, 'feature')}{widths if len(views) > 1 else ''}.")
    if wanted.correct_to:
        with warnings.catch_warnings(action="ignore"):  # the fit will give them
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
) -> Labelling:
    """Write a label for each row of the file: blind, unless `balance` holds a bound."""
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

    data = assembly.for_prediction(path, spelling, columns, encoding.source, encoding.columns)
    result = model._predict_fully(data.dataset, data.confounder if bound or columns.confounders else None)
    tables = {out: pd.DataFrame(result.columns())}
    if wanted.embedding:
        tables[wanted.embedding] = results.embedding_table(result.embedding)
    if wanted.corrected:
        tables[wanted.corrected] = _corrected(model, result, wanted)
    with ExitStack() as stack:  # all are written before any appears
        for target, table in tables.items():
            scratch = stack.enter_context(atomic.staged(target.parent, overwrite=wanted.overwrite))
            results.write_table(scratch / target.name, data.ids, table)
    return result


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
    data = assembly.for_fit(path, spelling, columns)
    if data.truth is not None and not group_codes(data.truth)[1]:
        raise InputError(f"The column {columns.truth!r} is empty, so nothing can be scored. Leave out --truth.")
    return data
