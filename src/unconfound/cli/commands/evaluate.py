"""The commands that judge clusters and methods."""

from pathlib import Path
from typing import Annotated

from unconfound.cli import summary, terminal
from unconfound.cli.app import app, typed
from unconfound.cli.flags import (
    AS_FOUND,
    COLUMNS,
    PLAIN,
    READING_ALONE,
    UNBOUND,
    UNNAMED,
    WRITING,
    Balance,
    Clusters,
    Features,
    Input,
    Named,
    Reading,
    Workers,
    cluster_count,
)
from unconfound.errors import TrainingError


@app.command(sort_key=60)
def audit(
    input: Input,
    /,
    *more: Path,
    labels: str,
    out: Path,
    embedding: Annotated[str | None, COLUMNS] = None,
    keep: Annotated[list[str] | None, COLUMNS] = None,
    weights: Annotated[str | None, COLUMNS] = None,
    sample: Annotated[str | None, COLUMNS] = None,
    pool_under: int | None = None,
    seed: int = 0,
    no_report: Annotated[bool, WRITING] = False,
    shareable: Annotated[bool, WRITING] = False,
    overwrite: Annotated[bool, WRITING] = False,
    named: Named = UNNAMED,
    features: Features = AS_FOUND,
    reading: Reading = PLAIN,
    workers: Workers = READING_ALONE,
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
    sample
        A column such as the donor. The audit then judges chance by whole samples, and not by rows.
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
        features,
        reading,
        labels=labels,
        embedding=embedding,
        keep=keep or [],
        weights=weights,
        sample=sample,
        more_inputs=more,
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
    terminal.tell(f"{summary.of_audit(result)}\nWrote audit.json{'' if no_report else ' and report.html'} in {out}")


@app.command(sort_key=70)
def compare(
    input: Input,
    /,
    *more: Path,
    clusters: Clusters,
    method: list[str] | None = None,
    seeds: int = 3,
    out: Path | None = None,
    device: str = "auto",
    named: Named = UNNAMED,
    features: Features = AS_FOUND,
    balance: Balance = UNBOUND,
    reading: Reading = PLAIN,
) -> None:
    """Run several methods on a file, and pick the one that keeps most structure for the least leakage.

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
    columns = named.columns(features, reading, more_inputs=more)
    table = compare_file(input, reading.options(), columns, typed.get(), **settings)
    terminal.tell(summary.of_comparison(table))
    terminal.tell("\nAdd --out DIR for plots." if out is None else f"\nWrote compare.csv and compare.html in {out}")
    if table["error"].notna().all():
        raise TrainingError("No method gave a result.")
