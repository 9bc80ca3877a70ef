"""The commands and their flags. The docstrings are the help pages."""

import shlex
from collections.abc import Sequence
from contextvars import ContextVar
from pathlib import Path
from typing import Annotated, Literal

from cyclopts import App, Parameter

from unconfound.cli import summary, terminal
from unconfound.cli.flags import (
    Balance,
    Features,
    Named,
    Reading,
    Workers,
    WritingWorkers,
    cluster_count,
    flags_in,
    missing_codes,
)
from unconfound.errors import InputError, TrainingError
from unconfound.findings import notice, shown_once

app = App(
    name="unconfound",
    help="Find the clusters in a table while ignoring a column that you name.",
    help_format="plaintext",
    default_parameter=Parameter(negative=(), json_list=False),
    result_action="return_value",
    suppress_keyboard_interrupt=False,
)

typed: ContextVar[str] = ContextVar("the command line")

_Clusters = Annotated[str, Parameter(alias="-k", allow_leading_hyphen=True)]
_Input = Annotated[Path, Parameter(allow_leading_hyphen=True)]


_PLAIN, _UNBOUND, _AS_FOUND, _UNNAMED = Reading(), Balance(), Features(), Named()
_ALONE, _READING_ALONE = WritingWorkers(), Workers()


@app.command(sort_key=1)
def cluster(
    input: _Input,
    /,
    *more: Path,
    out: Path | None = None,
    clusters: _Clusters = "auto",
    outliers: bool = False,
    min_size: float | None = None,
    keep: list[str] | None = None,
    known: str | None = None,
    weights: str | None = None,
    blind: bool = False,
    pool_under: int | None = None,
    like: Path | None = None,
    effort: Literal["quick", "normal", "thorough"] | None = None,
    strength: float | None = None,
    method: str | None = None,
    recipe: Literal["default", "paper"] = "default",
    seed: int = 0,
    device: str = "auto",
    correct_to: list[str] | None = None,
    annotated: bool = False,
    stability: int = 0,
    resume: bool = False,
    dry_run: bool = False,
    no_report: bool = False,
    shareable: bool = False,
    overwrite: bool = False,
    named: Named = _UNNAMED,
    features: Features = _AS_FOUND,
    balance: Balance = _UNBOUND,
    reading: Reading = _PLAIN,
    workers: WritingWorkers = _ALONE,
) -> None:
    """Cluster the rows of a file, ignoring any column that you name.

    Parameters
    ----------
    input
        One row for each sample: CSV, Excel, Parquet, JSON Lines, Stata, SPSS, SAS, .npy, .npz, .h5ad, .h5mu, Zarr,
        Cell Ranger's output, a folder, or -. It may be at an address such as s3://bucket/rows, as may the result.
    more
        Further files, whose rows follow. The column `file` says which a row came from.
    clusters
        The number of clusters. Unless given, the one that the data supports best; a range such as 2-12 limits that.
    outliers
        Give -1 to rows that fit no cluster.
    min_size
        The least number of rows in a cluster, or under 1 their least share.
    out
        The folder for the labels, the embedding, the model, the audit and the report. Needed, except for a dry run.
    keep
        A known factor whose effect must survive, such as the treatment. May be repeated.
    known
        A column of labels that some or all rows already have. They guide the fit, and predict --adapt hands them on.
    weights
        A column of sampling weights, which count in the fit, the bound, the least size and the audit.
    blind
        Aim at the bound by a rule of the features alone, which never sees a row's group. It is no guarantee.
    pool_under
        In the bound and the audit, count the groups with fewer rows than this as one.
    like
        An earlier result or model. The fit keeps its columns, settings, numbers and names, and reports what changed.
        A flag overrides one setting.
    effort
        How hard to try; normal unless given. Thorough uses convolutions on images, and can take minutes.
    strength
        From 0, which leaves the data alone, through the usual 0.5, to 1, which presses for independence.
    method
        Instead of auto: scab, fair-mvc, ruv, ruv:latent, ism, dfc, dec, idec, pica, spice, contrastive or kmeans.
    recipe
        The fast default, or the published settings, which can take hours.
    seed
        The same seed gives the same result.
    device
        Where to train: auto, cpu or cuda.
    correct_to
        Also write corrected.parquet: the features as they would look in this group. Once for each confounder.
    annotated
        Also write a copy of the .h5ad or .h5mu input, with the result in it.
    stability
        Refit this many times on resampled rows, and score how well each cluster and row comes back.
    resume
        Go on from the checkpoint that an interrupted long fit left beside the result folder.
    dry_run
        Show how each column would be read, filled in and scaled, and stop. Nothing is trained or written.
    no_report
        Leave out report.html.
    shareable
        Also write report_shareable.html, which holds no single row, id or text.
    overwrite
        Replace an earlier result in the folder.
    """
    is_multi_view = named.is_multi_view(input)
    named.require_one_kind(or_none=True)
    if out is None and not dry_run:
        raise InputError("Name the folder for the result with --out, or pass --dry-run to see how the file is read.")

    from unconfound import storage
    from unconfound.estimator.classes import estimator_named
    from unconfound.workflow import refit
    from unconfound.workflow.cluster import cluster_file
    from unconfound.workflow.outputs import RunOptions
    from unconfound.workflow.preview import preview_file

    columns = named.columns(features, reading, keep=keep or [], known=known, weights=weights, more_inputs=more)
    earlier = None if like is None else storage.read_model(like)
    sensitive = bool(named.sensitive)
    if like is not None and earlier is not None:
        if method is None and earlier.method.name != "auto":
            method = earlier.method.name
        sensitive = sensitive or (not named.confounder and refit.is_of_a_sensitive_attribute(earlier, like))
    options = RunOptions(
        overwrite,
        correct_to or [],
        annotated,
        report=not no_report,
        shareable=shareable,
        refits=stability,
        resume=resume,
        like=like,
        earlier=earlier,
        **vars(workers),
        sensitive=sensitive,
        command=typed.get(),
    )
    if method is None and recipe == "paper":  # Auto has no paper
        method = "fair-mvc" if is_multi_view or named.sensitive else "scab"
    estimator = estimator_named(method or "auto")
    if own := {name: value for name, value in {"effort": effort, "strength": strength}.items() if value is not None}:
        if estimator.__method__.name != "auto":
            raise InputError(
                f"--{next(iter(own))} is for the method auto, and this run uses {estimator.__method__.name}."
            )
        estimator.set_params(**own)
    notice(f"Method: {estimator.__method__.name}.")
    with terminal.progress_bar() as progress:
        model = estimator.set_params(
            **vars(balance),
            **named.settings(features),
            n_clusters=cluster_count(clusters),
            blind=blind,
            pool_under=pool_under,
            outliers=outliers,
            min_size=min_size,
            recipe=recipe,
            device=device,
            random_state=seed,
            progress=progress,
        )
        read_as = reading.options()
        if earlier is not None:
            refit.inherit_settings(model, earlier, flags_in(typed.get()))
            read_as, columns = refit.inherited_roles(earlier, model, read_as, columns)
        if dry_run or out is None:
            terminal.tell(summary.of_preview(preview_file(model, input, read_as, columns, options)))
            return
        result = cluster_file(model, input, read_as, columns, out, options)
    terminal.tell(summary.of_audit(result))
    labels = "labelled_parts/" if workers.partitioned else "labels.csv"
    terminal.tell(f"\nWrote {labels}{'' if no_report else ', report.html'} and the rest of the result in {out}")


@app.command(sort_key=2)
def cut(
    result: Path,
    input: _Input | None = None,
    /,
    *more: Path,
    clusters: Annotated[int, Parameter(alias="-k", allow_leading_hyphen=True)],
    out: Path,
    id: str | None = None,
    view: list[str] | None = None,
    partitioned: bool = False,
    no_report: bool = False,
    shareable: bool = False,
    overwrite: bool = False,
    reading: Reading = _PLAIN,
) -> None:
    """Cut a result's tree at another number of clusters, with no training.

    Parameters
    ----------
    result
        A result folder, or its model.safetensors.
    input
        The file that was clustered. With it, the new result is audited, and a bound is solved for it.
    more
        Further files, whose rows follow. The column `file` says which a row came from.
    clusters
        The number of clusters.
    out
        The folder for the new result.
    id
        The column that names the rows. Defaults to the one that the model was fitted with.
    view
        NAME=FILE, for a view that is in a file of its own. May be repeated.
    partitioned
        Write the rows as a folder of Parquet files.
    no_report
        Leave out report.html.
    shareable
        Also write report_shareable.html, which holds no single row, id or text.
    overwrite
        Replace an earlier result in the folder.
    """
    from unconfound.io.assembly import Columns
    from unconfound.workflow.outputs import RunOptions

    options = RunOptions(
        overwrite, report=not no_report, shareable=shareable, command=typed.get(), partitioned=partitioned
    )
    if input is None:
        from unconfound.workflow.cut import cut_folder
        from unconfound.workflow.predict import cluster_sizes

        model = cut_folder(result, clusters, out, options)
        sizes = cluster_sizes(model.labels, model.n_clusters)
        terminal.tell(summary.of_labels(sizes, model.price, has_bound=model.bound is not None))
    else:
        from unconfound.workflow.cluster import cut_file

        columns = Columns(id=id, views=view or [], metadata=reading.metadata, more_inputs=more)
        terminal.tell(summary.of_audit(cut_file(result, clusters, input, reading.options(), columns, out, options)))
    labels = "labelled_parts/" if partitioned else "labels.csv"
    terminal.tell(f"\nWrote {labels} and the rest of the result in {out}")


@app.command(sort_key=3)
def name(
    result: Path,
    names: Path,
    /,
    *,
    encoding: str = "utf-8",
) -> None:
    """Give the clusters of a result your own names, in its model and in the files that show them.

    Parameters
    ----------
    result
        A result folder. It is changed in place.
    names
        A table with the columns cluster and name, and perhaps level. The report's download is one.
    encoding
        Its text encoding, such as cp1252 or utf-16.
    """
    from unconfound.io.table import ReadOptions
    from unconfound.workflow.name import name_clusters

    model = name_clusters(result, names, ReadOptions(encoding=encoding))
    terminal.tell(f"{summary.of_names(model)}\n\nWrote the names in {result}")


@app.command(sort_key=4)
def predict(
    model: Path,
    input: _Input,
    /,
    *more: Path,
    out: Path,
    id: str | None = None,
    view: list[str] | None = None,
    sensitive: Annotated[list[str] | None, Parameter(alias="--confounder")] = None,
    weights: str | None = None,
    continuous: list[str] | None = None,
    categorical: list[str] | None = None,
    dates: Literal["day-first", "month-first"] | None = None,
    embedding: Path | None = None,
    explain: Path | None = None,
    adapt: bool = False,
    report: Path | None = None,
    annotated: Path | None = None,
    corrected: Path | None = None,
    correct_to: list[str] | None = None,
    overwrite: bool = False,
    balance: Balance = _UNBOUND,
    reading: Reading = _PLAIN,
    workers: WritingWorkers = _ALONE,
) -> None:
    """Label new rows with a saved model. They need no confounder column, unless you ask for a bound.

    Parameters
    ----------
    model
        A model.safetensors, or the result folder that holds it.
    input
        A file with the model's feature columns, in any order.
    more
        Further files, whose rows follow. The column `file` says which a row came from.
    out
        The file to write: CSV, or Parquet if its name ends so. With --partitioned, a folder.
    id
        The column that names the rows. Defaults to the one that the model was fitted with.
    view
        NAME=FILE, for a view that is in a file of its own. May be repeated.
    sensitive
        The columns to balance under a bound. Defaults to those that the model was fitted with.
        Also the columns that name the groups for --adapt, and those whose effect RUV subtracts.
    weights
        A column of sampling weights, which count in the bound.
    continuous
        One of those columns to read as a measurement, if the fit did not. May be repeated.
    categorical
        One of those columns to read as groups, if the fit did not. May be repeated.
    dates
        How this file writes a date such as 01/02/2024. Defaults to the order of the fit.
    embedding
        A file to write the embedding to.
    explain
        A file to write the features to that put each row in its cluster, and not in the runner-up.
    adapt
        Take out the effect of groups that the model never saw, and hand on its known labels.
    report
        An HTML file to write, which compares these rows with those of the fit.
    annotated
        For an .h5ad or .h5mu input: a copy to write, with the results in obs and obsm.
    corrected
        A file to write the features to, as they would look in the group that --correct-to names.
    correct_to
        A group, or a continuous confounder's value. Once for each confounder.
    overwrite
        Replace the files if they exist.
    """
    from unconfound.io.assembly import Columns
    from unconfound.workflow.outputs import RunOptions
    from unconfound.workflow.predict import predict_file

    columns = Columns(
        sensitive or [], weights=weights, id=id, views=view or [], metadata=reading.metadata, more_inputs=more
    )
    options = RunOptions(
        overwrite,
        correct_to or [],
        embedding=embedding,
        corrected=corrected,
        explanation=explain,
        adapt=adapt,
        drift_report=report,
        annotated_query=annotated,
        continuous=continuous or [],
        categorical=categorical or [],
        dates=dates,
        **vars(workers),
    )
    result = predict_file(model, input, reading.options(), columns, vars(balance), out, options)
    written = ", ".join(str(path) for path in (out, embedding, explain, corrected, annotated, report) if path)
    terminal.tell(f"{summary.of_labels(*result)}\n\nWrote {written}")


@app.command(sort_key=5)
def export(
    model: Path,
    input: _Input,
    /,
    *more: Path,
    sql: Path | None = None,
    text: Path | None = None,
    dialect: str | None = None,
    max_rules: int = 30,
    forbid: list[str] | None = None,
    weights: str | None = None,
    overwrite: bool = False,
    reading: Reading = _PLAIN,
) -> None:
    """Find a few rules, in a table's own columns and units, that give nearly the model's labels.

    Parameters
    ----------
    model
        A model.safetensors, or the result folder that holds it.
    input
        A table with the model's columns. The rules are learned from most of its rows, and checked on the rest.
    more
        Further files, whose rows follow.
    sql
        A file to write the rules to, as one SELECT from a table called data that adds cluster and cluster_name.
    text
        A file to write the rules to, as they are printed.
    dialect
        Such as postgres, mysql, bigquery, snowflake, tsql, oracle or spark. The default suits DuckDB and SQLite too.
    max_rules
        The most rules, counting the last one that takes all other rows.
    forbid
        Columns that no rule may use, as in a,b or first:last or 'pay_*'. May be repeated.
    weights
        A column of sampling weights. Defaults to the one that the model was fitted with, if the table has it.
    overwrite
        Replace the files if they exist.
    """
    from unconfound.io.assembly import Columns
    from unconfound.workflow.export import Targets, export_rules

    columns = Columns(metadata=reading.metadata, more_inputs=more, weights=weights)
    targets = Targets(sql, text, dialect, overwrite)
    terminal.tell(export_rules(model, input, reading.options(), columns, max_rules, forbid or [], targets))
    if targets.files:
        terminal.tell(f"\nWrote {', '.join(map(str, targets.files))}")


@app.command(sort_key=6)
def audit(
    input: _Input,
    /,
    *more: Path,
    labels: str,
    out: Path,
    embedding: str | None = None,
    keep: list[str] | None = None,
    weights: str | None = None,
    pool_under: int | None = None,
    seed: int = 0,
    no_report: bool = False,
    shareable: bool = False,
    overwrite: bool = False,
    named: Named = _UNNAMED,
    features: Features = _AS_FOUND,
    reading: Reading = _PLAIN,
    workers: Workers = _READING_ALONE,
) -> None:
    """Audit clusters from any tool: what they tell about a column, what they kept, and what each one is.

    Parameters
    ----------
    input
        A file as for cluster. It need have no features.
    more
        Further files, whose rows follow. The column `file` says which a row came from.
    labels
        The column of clusters, with -1 or nothing for a row that has none. --metadata brings it from another file.
    out
        The folder for audit.json and report.html.
    embedding
        The space in which the clusters were found: columns, an obsm entry, or a file.
    keep
        A known factor whose effect was to survive, such as the treatment. May be repeated.
    weights
        A column of sampling weights, which count in the shares, the leakage and the traits.
    pool_under
        Count the groups with fewer rows than this as one.
    seed
        For the samples and shuffles.
    no_report
        Leave out report.html.
    shareable
        Also write report_shareable.html, which holds no single row, id or text.
    overwrite
        Replace an earlier audit in the folder.
    """
    named.require_one_kind()

    from unconfound.workflow.evaluate import audit_file
    from unconfound.workflow.outputs import RunOptions

    columns = named.columns(
        features, reading, labels=labels, embedding=embedding, keep=keep or [], weights=weights, more_inputs=more
    )
    options = RunOptions(
        overwrite,
        report=not no_report,
        shareable=shareable,
        pool_under=pool_under,
        **vars(workers),
        sensitive=bool(named.sensitive),
        command=typed.get(),
    )
    result = audit_file(input, reading.options(), columns, named.settings(features), seed, out, options)
    terminal.tell(f"{summary.of_audit(result)}\n\nWrote audit.json{'' if no_report else ' and report.html'} in {out}")


@app.command(sort_key=7)
def compare(
    input: _Input,
    /,
    *more: Path,
    clusters: _Clusters,
    method: list[str] | None = None,
    seeds: int = 3,
    out: Path | None = None,
    device: str = "auto",
    named: Named = _UNNAMED,
    features: Features = _AS_FOUND,
    balance: Balance = _UNBOUND,
    reading: Reading = _PLAIN,
) -> None:
    """Run several methods on a file, and compare their leakage, structure kept, balance, stability and time.

    Parameters
    ----------
    input
        A file as for cluster.
    more
        Further files, whose rows follow. The column `file` says which a row came from.
    clusters
        The number of clusters; or auto, or a range such as 2-12, to have it chosen.
    method
        A method to run, named as for cluster. May be repeated. The default is all that take this data.
    seeds
        The number of runs of each.
    out
        A folder for compare.csv, the plots in compare.html, and each finished run. The same command resumes from it.
    device
        Where to train: auto, cpu or cuda.
    """
    named.require_one_kind(or_none=named.is_multi_view(input))

    from unconfound.workflow.evaluate import compare_file

    settings = {"n_clusters": cluster_count(clusters), "methods": method, "seeds": seeds, "out": out, "device": device}
    settings |= vars(balance) | named.settings(features)
    table = compare_file(input, reading.options(), named.columns(features, reading, more_inputs=more), **settings)
    terminal.tell(summary.of_comparison(table))
    terminal.tell("\nAdd --out DIR for plots." if out is None else f"\nWrote compare.csv and compare.html in {out}")
    if table["error"].notna().all():
        raise TrainingError("No method gave a result.")


@app.command(sort_key=8)
def workbook(
    result: Path,
    input: _Input,
    /,
    *more: Path,
    out: Path,
    outcome: list[str] | None = None,
    missing: Annotated[list[str] | None, Parameter(allow_leading_hyphen=True)] = None,
    id: str | None = None,
    view: list[str] | None = None,
    overwrite: bool = False,
    reading: Reading = _PLAIN,
) -> None:
    """Write an Excel workbook of each segment against each column, and against outcomes that the fit never saw.

    Parameters
    ----------
    result
        A result folder, or its model.safetensors.
    input
        The file that was clustered.
    more
        Further files, whose rows follow.
    out
        The .xlsx file to write.
    outcome
        A column that was kept out of the fit, in the input or in --metadata. May be repeated.
    missing
        Codes that stand for a gap in the outcomes, written as for cluster. May be repeated.
    id
        The column that names the rows. Defaults to the one that the model was fitted with.
    view
        NAME=FILE, for a view that is in a file of its own. May be repeated.
    overwrite
        Replace the file if it exists.
    """
    from unconfound.io.assembly import Columns
    from unconfound.workflow.workbook import write_workbook

    columns = Columns(id=id, views=view or [], metadata=reading.metadata, more_inputs=more, outcomes=outcome or [])
    codes = missing_codes(missing or [])
    write_workbook(result, input, reading.options(), columns, out, missing=codes, overwrite=overwrite)
    terminal.tell(f"Wrote {out}")


@app.command(sort_key=9)
def demo(*, out: Path = Path("unconfound-demo"), overwrite: bool = False) -> None:
    """Make a table with a strong batch effect, and cluster it.

    Parameters
    ----------
    out
        The folder for the table and the result.
    overwrite
        Replace whatever result is in the folder, even if the demo did not write it.
    """
    from unconfound.cli.demo import KINDS, cells
    from unconfound.io import atomic

    table, text = out / "cells.csv", cells().to_csv(index=False, lineterminator="\n").encode()
    is_own = table.is_file() and table.read_bytes() == text  # its own earlier run may go
    if table.exists() and not is_own:
        raise InputError(f"{table} is not the demo's table, and would be lost. Choose another --out.")
    if not (overwrite or is_own) and out.is_dir() and any(out.iterdir()):
        raise InputError(f"{out} already holds files. Choose another --out, or pass --overwrite.")
    atomic.write(table, text)
    notice(f"Made {table}: four kinds of cell, measured in three batches. Running:")
    arguments = ["cluster", str(table), "--id", "cell", "--confounder", "batch", "--truth", "kind"]
    arguments += ["--clusters", str(len(KINDS)), "--out", str(out), "--overwrite"]
    notice(f"  unconfound {' '.join(arguments)}\n")
    execute(arguments)


@shown_once()
def execute(arguments: Sequence[str]) -> None:
    typed.set(shlex.join(["unconfound", *arguments]))
    if not any("://" in each for each in arguments):
        app(arguments, exit_on_error=False, print_error=False)
        return
    from unconfound.cli.addresses import run_with_addresses

    command, bound, _ = app.parse_args(arguments, exit_on_error=False, print_error=False)
    run_with_addresses(command, bound)
