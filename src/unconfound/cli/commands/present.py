"""The commands that put a result in the user's terms: names, rules and a workbook."""

from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from unconfound.cli import summary, terminal
from unconfound.cli.app import app
from unconfound.cli.flags import (
    PLAIN,
    FittedId,
    Input,
    Reading,
    ViewFiles,
    missing_codes,
)


@app.command(sort_key=30)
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


@app.command(sort_key=50)
def export(
    model: Path,
    input: Input,
    /,
    *more: Path,
    sql: Path | None = None,
    text: Path | None = None,
    dialect: str | None = None,
    max_rules: int = 30,
    forbid: list[str] | None = None,
    weights: str | None = None,
    overwrite: bool = False,
    reading: Reading = PLAIN,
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


@app.command(sort_key=80)
def workbook(
    result: Path,
    input: Input,
    /,
    *more: Path,
    out: Path,
    outcome: list[str] | None = None,
    missing: Annotated[list[str] | None, Parameter(allow_leading_hyphen=True)] = None,
    id: FittedId = None,
    view: ViewFiles = None,
    overwrite: bool = False,
    reading: Reading = PLAIN,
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
    overwrite
        Replace the file if it exists.
    """
    from unconfound.io.assembly import Columns
    from unconfound.workflow.workbook import write_workbook

    columns = Columns(id=id, views=view or [], metadata=reading.metadata, more_inputs=more, outcomes=outcome or [])
    codes = missing_codes(missing or [])
    write_workbook(result, input, reading.options(), columns, out, missing=codes, overwrite=overwrite)
    terminal.tell(f"Wrote {out}")
