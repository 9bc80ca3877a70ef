"""The work of `unconfound predict`."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from unconfound import storage
from unconfound.algorithms.balance.bounds import Bound
from unconfound.algorithms.balance.price import Price
from unconfound.data import annotated
from unconfound.data.dataset import Dataset
from unconfound.errors import InputError, listing
from unconfound.evaluation.drift import Drift, NewRows
from unconfound.findings import notice, withheld
from unconfound.io import assembly, results, single_cell
from unconfound.io.assembly import Columns
from unconfound.io.publisher import Publisher
from unconfound.io.table import ReadOptions
from unconfound.model.explanation import explanation
from unconfound.model.fitted import OUTLIER, Fitted
from unconfound.model.intake import label_new_rows, map_new_rows, warn_if_unweighted
from unconfound.model.labelling import Labelled, name_column
from unconfound.model.novelty import NOVEL
from unconfound.model.settings import described
from unconfound.streaming.files import parts_for_prediction
from unconfound.streaming.labelling import adapt_to_parts, groups_of
from unconfound.streaming.sampling import sampled
from unconfound.streaming.writing import Content, Pass
from unconfound.workflow import large_files
from unconfound.workflow.outputs import RunOptions, corrected_table, correction_target

_FEATURES_EXPLAINED = 5
_ROWS_FOR_DRIFT = 50_000  # of a file that is read in parts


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
    tables = [out, *filter(None, [options.embedding, options.corrected, options.explanation])]
    targets = [*tables, *filter(None, [options.drift_report, options.annotated_query])]
    _require_suitable_outputs(path, tables, options)
    if options.annotated_query and columns.more_inputs:
        raise InputError("--annotated writes a copy of one file. Leave it out, or give one input at a time.")
    publisher = Publisher.of_files(targets, [path, *columns.files()], model=model_path, overwrite=options.overwrite)
    model = storage.read_model(model_path)
    encoding = model.encoding
    reading, columns = as_at_the_fit(model, reading, columns)
    if options.adapt:
        model.require_coverage()
    columns = _with_confounders(model, columns, bound, options)
    model, columns = _with_kinds(model, columns, options)
    model = _with_dates(model, options)
    labels_use_groups = bound is not None or options.adapt or model.method.labels_use_groups
    if bound is not None:
        model = model.with_settings(
            **{name: value for name, value in balance.items() if value is not None and value is not False}
        )
        model = replace(model, rule=None).with_settings(blind=False)
        warn_if_unweighted(model, columns.weights)
    elif columns.weights is not None and not options.drift_report:
        raise InputError("Labels do not depend on --weights. They count in a bound, and in the gaps of --report.")
    if options.correct_to:
        if model.solution.decoder is None:
            raise InputError("Only SCAB can correct new rows. For Auto, pass --correct-to to `unconfound cluster`.")
        correction_target(model.method, model.variables, options)

    need_all_rows = {
        "--corrected": options.corrected,
        "--annotated": options.annotated_query,
        "--explain": options.explanation,
    }
    if large_files.goes_in_parts(path, reading, columns, need_all_rows, on_workers=options.on_workers):
        in_parts = large_files.reading_in_parts(publisher, reading, options)
        with in_parts as (runner, reading), publisher.staged() as staged:
            parts = parts_for_prediction(path, reading, columns, encoding.source, encoding.columns)
            paths: dict[Content, Path] = {"labels": staged[out]}
            if options.embedding:
                paths["embedding"] = staged[options.embedding]
            adaptations = adapt_to_parts(model, parts, runner) if options.adapt else None
            each_chunk = Pass(
                model, large_files.targets_at(staged, paths, options), is_new=True, adaptations=adaptations
            )
            written = each_chunk.run(parts, runner, bound and model.bound)
            price = None if written.totals is None else written.totals.price
            if options.drift_report:
                with withheld():  # the first pass has given them
                    sample = sampled(parts, runner, _ROWS_FOR_DRIFT, np.random.default_rng(0)).data
                entries = written.tally.columns
                is_novel = entries["is_novel"].to_numpy() if "is_novel" in entries else None
                rows = NewRows(entries["cluster"].to_numpy(), is_novel, written.tally.covariates, price)
                _write_drift(staged[options.drift_report], model, rows, sample.dataset)
        return by_cluster(written.sizes(model.n_clusters)), price

    data = assembly.for_prediction(path, reading, columns, encoding.source, encoding.columns)
    confounder = data.confounder if labels_use_groups and (bound or data.confounder.shape[1]) else None
    if options.adapt:
        result = map_new_rows(model, replace(data, confounder=confounder))
    else:
        result = label_new_rows(model, replace(data, confounder=confounder))
    with publisher.staged() as staged:
        results.write_table(staged[out], data.ids, pd.DataFrame(result.columns() | name_column(model, result.labels)))
        if options.explanation:
            reasons = explanation(model, data.dataset, _FEATURES_EXPLAINED)
            results.write_table(staged[options.explanation], data.ids.iloc[reasons.index], reasons)
        if options.embedding:
            results.write_table(staged[options.embedding], data.ids, results.embedding_table(result.embedding))
        if options.corrected:
            results.write_table(staged[options.corrected], data.ids, corrected_table(model, result, options))
        if options.annotated_query:
            _write_annotated(path, staged[options.annotated_query], model, result)
        if options.drift_report:
            is_novel = result.outputs["novelty"] > NOVEL if "novelty" in result.outputs else None
            rows = NewRows(result.labels, is_novel, groups_of(model, data), result.price)
            _write_drift(staged[options.drift_report], model, rows, data.dataset)
    return cluster_sizes(result.labels, model.n_clusters), result.price


def _require_suitable_outputs(path: Path, tables: list[Path], options: RunOptions) -> None:
    if bool(options.correct_to) != bool(options.corrected):
        raise InputError("--corrected FILE and --correct-to GROUP go together. Give both, or neither.")
    for table in [] if options.partitioned else tables:
        results.require_table_name(table)
    if options.explanation and options.adapt:
        raise InputError("--explain is about a row's own features, and --adapt changes them. Leave out one of the two.")
    if options.drift_report and options.drift_report.suffix.lower() not in (".html", ".htm"):
        raise InputError(f"The report is a web page. Give it a name that ends in .html, not {options.drift_report}.")
    if options.annotated_query:
        single_cell.require_annotatable(path)
        ending = path.suffix.lower()
        if options.annotated_query.suffix.lower() != ending:
            raise InputError(f"--annotated writes a copy of the input. Give it a name that ends in {ending}.")


def _with_confounders(model: Fitted, columns: Columns, bound: Bound | None, options: RunOptions) -> Columns:
    """With the confounders that this run reads. The user is told what part they play."""
    if options.adapt and bound is not None:
        raise InputError("--adapt and a bound do not go together. Leave out one of them.")
    if bound is not None:
        columns = replace(columns, confounders=columns.confounders or list(model.groups))
        notice(f"Balancing {listing(columns.confounders) or 'nothing'} (--sensitive names other columns).")
        return columns
    if columns.confounders:
        if not (options.adapt or options.drift_report or model.method.labels_use_groups):
            raise InputError("Labels do not depend on --sensitive. To balance it, add --max-gap or --min-ratio.")
        return columns
    if model.method.labels_use_groups and not options.adapt:
        notice("These labels are blind: the effects are projected out. Name --confounder to subtract each row's own.")
        return columns
    if model.bound is not None:
        notice("These labels are blind: the model's bound held for its own rows. --max-gap or --min-ratio sets one.")
    if options.adapt or options.drift_report:
        return replace(columns, confounders=list(model.groups), may_lack_confounders=True)
    return columns


def _with_kinds(model: Fitted, columns: Columns, options: RunOptions) -> tuple[Fitted, Columns]:
    """With the attributes that the user calls continuous or categorical in this file."""
    named = [*options.continuous, *options.categorical]
    if not named:
        return model, columns
    is_compared_with_the_fit = options.adapt or options.drift_report or model.method.labels_use_groups
    for name in named:
        if name not in columns.confounders:
            raise InputError(
                f"{name!r} is no attribute of this run, and the model fixes how its features are read. "
                "--continuous and --categorical are for a column that --sensitive or --confounder names."
            )
        is_changed = name in model.groups and (model.groups[name] is None) != (name in options.continuous)
        if is_changed and is_compared_with_the_fit:
            raise InputError(
                f"The model learned the effect of {name!r} as the other kind. Fit it again to change that."
            )
    verbatim = [name for name in (*columns.verbatim, *options.categorical) if name not in options.continuous]
    if both := set(options.continuous) & set(options.categorical):
        raise InputError(f"{listing(both)} is named as both continuous and categorical. Choose one.")
    model = model.with_settings(continuous=list(options.continuous), categorical=list(options.categorical))
    return model, replace(columns, verbatim=verbatim, measured=[*columns.measured, *options.continuous])


def _with_dates(model: Fitted, options: RunOptions) -> Fitted:
    if options.dates is None:
        return model
    splits = [replace(split, encoding=split.encoding.with_dates(options.dates)) for split in model.splits]
    return replace(model, encoding=model.encoding.with_dates(options.dates), splits=splits)


def _write_annotated(source: Path, target: Path, model: Fitted, result: Labelled) -> None:
    settings = described(model.method, model.settings)
    slots = annotated.slots(
        "unconfound", result.columns() | name_column(model, result.labels), pd.DataFrame(), result.embedding, settings
    )
    single_cell.write_annotated(source, target, *slots)


def _write_drift(target: Path, model: Fitted, rows: NewRows, sample: Dataset) -> None:
    from unconfound.report.page import render_drift  # plotly is slow to import, and most runs have no report

    results.write_page(target, render_drift(Drift.of(model, rows, sample)))


def as_at_the_fit(model: Fitted, reading: ReadOptions, columns: Columns) -> tuple[ReadOptions, Columns]:
    """So that a later file's columns are read as those of the fit were."""
    if not (reading.layer or reading.obsm):
        reading = replace(reading, layer=model.encoding.source.layer, obsm=model.encoding.source.obsm)
    categorical = [name for name, groups in model.groups.items() if groups is not None]
    continuous = [name for name, groups in model.groups.items() if groups is None]
    kinds = model.encoding.treatments()
    texts = [name for name, kind in kinds.items() if kind in ("category", "text", "image")]
    numbers = [name for name, kind in kinds.items() if kind == "number"]
    return reading, replace(columns, verbatim=[*categorical, *texts], measured=[*numbers, *continuous])


def cluster_sizes(labels: np.ndarray, n_clusters: int) -> dict[int, int]:
    return by_cluster(np.bincount(labels - OUTLIER, minlength=n_clusters + 1))


def by_cluster(sizes: np.ndarray) -> dict[int, int]:
    """With the outliers first, if there are any."""
    return {cluster: size for cluster, size in enumerate(sizes.tolist(), OUTLIER) if size or cluster != OUTLIER}
