"""The commands that make a result."""

from pathlib import Path
from typing import Annotated, Literal

from cyclopts import Parameter

from unconfound.cli import summary, terminal
from unconfound.cli.app import app, typed
from unconfound.cli.flags import (
    ALONE,
    AS_FOUND,
    BALANCE,
    COLUMNS,
    FITTING,
    PLAIN,
    UNBOUND,
    UNNAMED,
    WRITING,
    Balance,
    Clusters,
    Features,
    FittedId,
    Input,
    Named,
    Reading,
    ViewFiles,
    WritingWorkers,
    cluster_count,
    flags_in,
)
from unconfound.errors import InputError
from unconfound.findings import notice


@app.command(sort_key=10)
def cluster(
    input: Input,
    /,
    *more: Path,
    out: Path | None = None,
    clusters: Clusters = "auto",
    outliers: Annotated[bool, FITTING] = False,
    min_size: Annotated[float | None, FITTING] = None,
    keep: Annotated[list[str] | None, COLUMNS] = None,
    known: Annotated[str | None, COLUMNS] = None,
    weights: Annotated[str | None, COLUMNS] = None,
    sample: Annotated[str | None, COLUMNS] = None,
    blind: Annotated[bool, BALANCE] = False,
    pool_under: Annotated[int | None, BALANCE] = None,
    like: Annotated[Path | None, FITTING] = None,
    effort: Annotated[Literal["quick", "normal", "thorough"] | None, FITTING] = None,
    strength: Annotated[float | None, FITTING] = None,
    method: Annotated[str | None, FITTING] = None,
    recipe: Annotated[Literal["default", "paper"], FITTING] = "default",
    seed: Annotated[int, FITTING] = 0,
    device: Annotated[str, FITTING] = "auto",
    correct_to: Annotated[list[str] | None, WRITING] = None,
    annotated: Annotated[bool, WRITING] = False,
    stability: Annotated[int, FITTING] = 0,
    resume: Annotated[bool, FITTING] = False,
    dry_run: bool = False,
    no_report: Annotated[bool, WRITING] = False,
    shareable: Annotated[bool, WRITING] = False,
    overwrite: Annotated[bool, WRITING] = False,
    named: Named = UNNAMED,
    features: Features = AS_FOUND,
    balance: Balance = UNBOUND,
    reading: Reading = PLAIN,
    workers: WritingWorkers = ALONE,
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
    sample
        A column such as the donor. The audit then judges chance by whole samples, and not by rows.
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

    columns = named.columns(
        features, reading, keep=keep or [], known=known, weights=weights, sample=sample, more_inputs=more
    )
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
    if estimator.__method__.name != "auto":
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
            treatments, question = preview_file(model, input, read_as, columns, options)
            terminal.tell(summary.of_preview(treatments))
            if question is not None:
                raise question
            return
        result = cluster_file(model, input, read_as, columns, out, options)
    terminal.tell(summary.of_audit(result))
    labels = "labelled_parts/" if workers.partitioned else "labels.csv"
    terminal.tell(f"Wrote {labels}{'' if no_report else ', report.html'} and the rest of the result in {out}")


@app.command(sort_key=20)
def cut(
    result: Path,
    input: Input | None = None,
    /,
    *more: Path,
    clusters: Annotated[int, Parameter(alias="-k", allow_leading_hyphen=True)],
    out: Path,
    id: FittedId = None,
    view: ViewFiles = None,
    partitioned: bool = False,
    no_report: bool = False,
    shareable: bool = False,
    overwrite: bool = False,
    reading: Reading = PLAIN,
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
        from unconfound.workflow.predict import by_cluster

        model = cut_folder(result, clusters, out, options)
        sizes = by_cluster(model, model.sizes)
        terminal.tell(summary.of_labels(sizes, model.price, has_bound=model.bound is not None))
    else:
        from unconfound.workflow.cluster import cut_file

        columns = Columns(id=id, views=view or [], metadata=reading.metadata, more_inputs=more)
        terminal.tell(summary.of_audit(cut_file(result, clusters, input, reading.options(), columns, out, options)))
    labels = "labelled_parts/" if partitioned else "labels.csv"
    terminal.tell(f"Wrote {labels} and the rest of the result in {out}")
