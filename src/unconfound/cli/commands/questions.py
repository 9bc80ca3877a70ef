"""The commands for the questions before and after clustering: what to remove, and what differs between conditions."""

import shlex
from pathlib import Path
from typing import TYPE_CHECKING

from unconfound.cli import terminal
from unconfound.cli.app import app, typed
from unconfound.cli.flags import AS_FOUND, PLAIN, Features, FittedId, Input, Named, Reading, ViewFiles
from unconfound.errors import listing

if TYPE_CHECKING:
    import pandas as pd

_LEAST_EXPLAINED = 0.01  # of the variance; less is unlikely to move a cluster


@app.command(sort_key=5)
def scan(
    input: Input,
    /,
    *more: Path,
    column: list[str] | None = None,
    id: str | None = None,
    drop: list[str] | None = None,
    features: Features = AS_FOUND,
    reading: Reading = PLAIN,
) -> None:
    """Rank the columns that describe the rows by how much the data follows each, to find the confounder.

    Parameters
    ----------
    input
        A file as for cluster. The columns of --metadata are scanned, as are a single-cell file's own.
    more
        Further files, whose rows follow. The column `file` says which a row came from.
    column
        A column of the input to scan too. It is then no feature. May be repeated.
    id
        The column that names the rows.
    drop
        Columns to leave out, written as for cluster. May be repeated.
    """
    from unconfound.workflow.questions import scan_file

    columns = Named(confounder=column, id=id, drop=drop).columns(features, reading, more_inputs=more)
    table = scan_file(input, reading.options(), columns, inputs=features.inputs())
    shown = table.assign(**{name: table[name].str.join(", ") for name in ("nested_in", "tied_to")})
    terminal.tell(shown.to_string(index=False, formatters={"explained": "{:.1%}".format, "p": "{:.3f}".format}))
    terminal.tell(f"\n{_next_step(table.iloc[0])}")


def _next_step(first: "pd.Series") -> str:
    """Spell out the command that clusters the same input without the column that explains most."""
    name = first["column"]
    if first["explained"] < _LEAST_EXPLAINED:
        return f"No column explains {_LEAST_EXPLAINED:.0%} of the structure beyond chance, so none needs removing."
    words = [
        word.replace("--column", "--drop") if word.split("=")[0] == "--column" else word
        for word in shlex.split(typed.get())
    ]
    kind = "--categorical" if first["kind"] == "groups" else "--continuous"
    command = shlex.join(["unconfound", "cluster", *words[2:], "--confounder", name, kind, name, "--out", "clusters"])
    along = f"Removing it also removes {listing(first['nested_in'])}. " if first["nested_in"] else ""
    return (
        f"The data follows {name!r} most. {along}If that is what you want to find, and no nuisance, take the next. "
        f"To cluster without it:\n\n{command}"
    )


@app.command(sort_key=65)
def contrast(
    result: Path,
    input: Input,
    /,
    *more: Path,
    condition: str,
    sample: str,
    out: Path,
    reference: str | None = None,
    confounder: list[str] | None = None,
    id: FittedId = None,
    view: ViewFiles = None,
    overwrite: bool = False,
    reading: Reading = PLAIN,
) -> None:
    """Test which clusters change their share between conditions, and which features respond within each.

    Parameters
    ----------
    result
        A result folder, or its model.safetensors.
    input
        The file that was clustered.
    more
        Further files, whose rows follow.
    condition
        The column of conditions, such as the disease or treatment.
    sample
        The column of replicates, such as the donor. If most are in several conditions, they are paired.
    out
        The folder for abundance.csv, features.csv and contrast.html.
    reference
        The condition that each other is compared with. Defaults to one such as 'control', or else the first in order.
    confounder
        A column to adjust for. May be repeated. Defaults to the confounders of the fit, but for the condition.
    overwrite
        Replace an earlier contrast in the folder.
    """
    from unconfound.io.assembly import Columns
    from unconfound.workflow.questions import contrast_file

    named = [condition, *(confounder or [])]
    columns = Columns(
        id=id, views=view or [], metadata=reading.metadata, more_inputs=more, outcomes=named, sample=sample
    )
    found = contrast_file(result, input, reading.options(), columns, out, reference=reference, overwrite=overwrite)
    terminal.tell(f"{found}\n\nWrote abundance.csv, features.csv and contrast.html in {out}")
