"""The command that labels new rows."""

from pathlib import Path
from typing import Annotated, Literal

from cyclopts import Parameter

from unconfound.cli import summary, terminal
from unconfound.cli.app import app
from unconfound.cli.flags import (
    ALONE,
    PLAIN,
    UNBOUND,
    Balance,
    FittedId,
    Input,
    Reading,
    ViewFiles,
    WritingWorkers,
)


@app.command(sort_key=40)
def predict(
    model: Path,
    input: Input,
    /,
    *more: Path,
    out: Path,
    id: FittedId = None,
    view: ViewFiles = None,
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
    balance: Balance = UNBOUND,
    reading: Reading = PLAIN,
    workers: WritingWorkers = ALONE,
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
