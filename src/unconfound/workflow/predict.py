"""The work of `unconfound predict`."""

from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from unconfound import storage
from unconfound.algorithms.balance.bounds import Bound
from unconfound.algorithms.balance.price import Price
from unconfound.data import annotated
from unconfound.data.rows import Rows
from unconfound.errors import InputError, listing
from unconfound.evaluation.drift import Drift
from unconfound.findings import notice
from unconfound.io import results, single_cell
from unconfound.io.assembly import Columns
from unconfound.io.publisher import Publisher
from unconfound.io.table import ReadOptions
from unconfound.model.correction import corrected
from unconfound.model.explanation import explanation
from unconfound.model.fitted import OUTLIER, Fitted, Split
from unconfound.model.intake import warn_if_unweighted
from unconfound.model.labelling import Encoded, Labelled, name_column
from unconfound.model.settings import described
from unconfound.streaming import sinks
from unconfound.streaming.labelling import Chunk, Pass, Sink, groups_of
from unconfound.streaming.source import RowSource
from unconfound.streaming.tally import RunningTally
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
) -> tuple[dict[str, int], Price | None]:
    """Write a label for each row: blind, unless `balance` holds a bound. Returns the sizes and the price."""
    bound = Bound.checked(**balance)
    tables = [out, *filter(None, [options.embedding, options.corrected, options.explanation])]
    targets = [*tables, *filter(None, [options.drift_report, options.annotated_query])]
    _require_suitable_outputs(path, tables, options)
    if options.annotated_query and columns.more_inputs:
        raise InputError("--annotated writes a copy of one file. Leave it out, or give one input at a time.")
    publisher = Publisher.of_files(targets, [path, *columns.files()], model=model_path, overwrite=options.overwrite)
    model = storage.read_model(model_path)
    reading, columns = as_at_the_fit(model, reading, columns)
    if options.adapt:
        model.require_coverage()
    is_blind = not (columns.confounders or bound or options.correct_to)  # though a report reads the groups
    columns = _with_confounders(model, columns, bound, options)
    model, columns = _with_kinds(model, columns, options)
    model = _with_dates(model, options)
    if bound is not None:
        model = model.with_settings(
            **{name: value for name, value in balance.items() if value is not None and value is not False}
        )
        model = replace(model, rule=None).with_settings(blind=False)
        warn_if_unweighted(model, columns.weights)
    elif columns.weights is not None and not options.drift_report:
        raise InputError("Labels do not depend on --weights. They count in a bound, and in --report.")
    if options.correct_to:
        correction_target(model.method, model.variables, options)
        if model.solution.decoder is None:  # each row is moved from its own groups
            model.require_coverage()
            columns = replace(columns, confounders=columns.confounders or list(model.groups))

    uses_groups = model.method.labels_use_groups and columns.confounders and not (is_blind or options.adapt)
    with large_files.opened(path, reading, columns, options, publisher, model) as source:
        labelling = Pass.of_new_rows(model, source, adapts=options.adapt)
        labelling = replace(labelling, labeller=replace(labelling.labeller, uses_groups=not is_blind))
        if model.bound is not None and (bound is not None or uses_groups):
            labelling = replace(labelling, held=labelling.within_the_bound())
        elif options.annotated_query:
            labelling = replace(labelling, held=labelling.all_rows())
        return _write_predictions(labelling, path, out, publisher, options)


def _write_predictions(
    labelling: Pass, path: Path, out: Path, publisher: Publisher, options: RunOptions
) -> tuple[dict[str, int], Price | None]:
    model, source, held = labelling.labeller.fitted, labelling.source, labelling.held
    price = None if held is None else held.price
    light = model.without_rows()
    wanted: dict[Path | None, sinks.TableOf] = {
        out: partial(sinks.label_table, light),
        options.explanation: partial(_reasons, light),
        options.embedding: sinks.embedding_table,
        options.corrected: partial(_corrected, light, options),
    }
    sample = _sample_for_drift(source) if options.drift_report else None
    groups = None if sample is None else groups_of(model, sample)
    cuts = {} if groups is None else groups.confounder.without_absent_groups().quartiles()
    counter = RunningTally()
    tally_of = partial(sinks.tally_of, cuts=None if source.is_whole else cuts, with_leaves=sample is not None)
    counting = Sink(tally_of, counter.add)
    with publisher.staged() as staged:
        files = {staged[target]: table for target, table in wanted.items() if target is not None}
        folders = {staged.for_parts(file): table for file, table in files.items()} if options.partitioned else {}
        with sinks.writing({} if folders else files, folders) as writers:
            labelling.feed([*writers, counting])
        tally = counter.total()
        if options.annotated_query and held is not None:
            _write_annotated(path, staged[options.annotated_query], model, held)
        if options.drift_report and sample is not None and groups is not None:
            drift = Drift.of(model, tally, price, sample.dataset, groups, adapted=options.adapt)
            _write_drift(staged[options.drift_report], drift)
    return by_cluster(model, tally.sizes(model.n_clusters)), price


def _reasons(model: Fitted, chunk: Chunk) -> pd.DataFrame:
    return explanation(model, chunk.data.dataset, _FEATURES_EXPLAINED)


def _corrected(model: Fitted, options: RunOptions, chunk: Chunk) -> pd.DataFrame:
    if model.solution.decoder is not None:
        return corrected_table(model, chunk.rows, options)
    notice("The corrected features are each row's own, moved by the effect that its group had in the fit.")
    target = correction_target(model.method, model.variables, options)
    encoded = Encoded.of(model, chunk.data.dataset)
    adapts = options.adapt and chunk.is_whole  # each part would find an effect of its own
    return results.features_table(corrected(model, encoded, chunk.rows.confounder, target, adapts=adapts))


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
        if not (options.adapt or options.drift_report or options.correct_to or model.method.labels_use_groups):
            raise InputError("Labels do not depend on --sensitive. To balance it, add --max-gap or --min-ratio.")
        return columns
    if model.method.labels_use_groups and not options.adapt:
        notice("These labels are blind: the effects are projected out. Name --confounder to subtract each row's own.")
    elif model.bound is not None:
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
    edits = [
        replace(edit, encoding=edit.encoding.with_dates(options.dates)) if isinstance(edit, Split) else edit
        for edit in model.edits
    ]
    return replace(model, encoding=model.encoding.with_dates(options.dates), edits=edits)


def _write_annotated(source: Path, target: Path, model: Fitted, result: Labelled) -> None:
    settings = described(model.method, model.settings)
    slots = annotated.slots(
        "unconfound", result.columns() | name_column(model, result.labels), pd.DataFrame(), result.embedding, settings
    )
    single_cell.write_annotated(source, target, *slots)


def _sample_for_drift(source: RowSource) -> Rows:
    """Draw rows at random, without those that a sample adds for its rare groups."""
    if source.whole is not None:
        return source.whole
    drawn = source.sample(_ROWS_FOR_DRIFT, np.random.default_rng(0))
    return drawn.data[np.flatnonzero(drawn.keys < _ROWS_FOR_DRIFT / source.n_rows)]


def _write_drift(target: Path, drift: Drift) -> None:
    from unconfound.report.page import render_drift  # plotly is slow to import, and most runs have no report

    results.write_page(target, render_drift(drift))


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


def by_cluster(model: Fitted, sizes: np.ndarray) -> dict[str, int]:
    """With the user's names for the clusters, and the outliers first if there are any."""
    names = model.class_names()
    return {
        f"{cluster} ({names[cluster]})" if cluster in names else str(cluster): size
        for cluster, size in enumerate(sizes.tolist(), OUTLIER)
        if size or cluster != OUTLIER
    }
