"""The commands and their flags. The docstrings are the help pages."""

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

from cyclopts import App, Parameter

from unconfound.cli import summary, terminal
from unconfound.errors import InputError, notice

if TYPE_CHECKING:
    from unconfound.io.table import Spelling

app = App(
    name="unconfound",
    help="Find the clusters in a table while ignoring a column that you name.",
    help_format="plaintext",
    default_parameter=Parameter(negative=(), json_list=False),
    result_action="return_value",
    suppress_keyboard_interrupt=False,
)


@Parameter(name="*", group="Text files")
@dataclass(frozen=True, kw_only=True)
class TextFile:
    no_header: bool = False
    "The first line is data. Columns are then named 1, 2, ..."
    encoding: str = "utf-8"
    "The text encoding, such as cp1252 or utf-16."
    separator: str | None = None
    "The character between cells, or 'tab'. Detected when not given."
    decimal: Literal[".", ","] | None = None
    "The decimal mark. Detected when not given."

    def spelling(self) -> "Spelling":
        from unconfound.io.table import Spelling

        return Spelling(not self.no_header, self.encoding, self.separator, self.decimal)


_PLAIN = TextFile()


@app.command(sort_key=1)
def cluster(
    input: Path,
    /,
    *,
    confounder: list[str],
    clusters: Annotated[int, Parameter(alias="-k")],
    out: Path,
    id: str | None = None,
    drop: list[str] | None = None,
    truth: str | None = None,
    continuous: list[str] | None = None,
    categorical: list[str] | None = None,
    scale: Literal["auto", "columns", "none"] = "auto",
    method: str = "scab",
    recipe: Literal["default", "paper"] = "default",
    seed: int = 0,
    device: str = "auto",
    overwrite: bool = False,
    text: TextFile = _PLAIN,
) -> None:
    """Cluster the rows of a file, ignoring a column.

    Parameters
    ----------
    input
        A CSV, TSV, Parquet, .npy or .npz file with one row for each sample.
    confounder
        A column to ignore, such as the batch. May be repeated.
    clusters
        The number of clusters.
    out
        The folder for labels.csv, embedding.parquet and model.safetensors.
    id
        The column that names the rows.
    drop
        A column to leave out. May be repeated.
    truth
        A column of known classes, used only to score the result.
    continuous
        A confounder to read as a measurement. May be repeated.
    categorical
        A confounder to read as groups. May be repeated.
    scale
        Standardise each column, keep their relative scale, or decide from the columns.
    method
        The clustering method.
    recipe
        The fast default, or the published settings, which can take hours.
    seed
        The same seed gives the same result.
    device
        Where to train: auto, cpu or cuda.
    overwrite
        Replace an earlier result in the folder.
    """
    from unconfound import workflow
    from unconfound.methods.registry import method_named

    columns = workflow.Columns(confounder, id, truth, drop or [])
    with terminal.progress_bar() as progress:
        model = method_named(method)().set_params(
            n_clusters=clusters,
            recipe=recipe,
            scale=scale,
            continuous=continuous,
            categorical=categorical,
            device=device,
            random_state=seed,
            progress=progress,
        )
        result = workflow.cluster_file(model, input, text.spelling(), columns, out, overwrite=overwrite)
    print(summary.describe(result, out))


@app.command(sort_key=2)
def predict(
    model: Path, input: Path, /, *, out: Path, id: str | None = None, overwrite: bool = False, text: TextFile = _PLAIN
) -> None:
    """Label new rows with a saved model. They need no confounder column.

    Parameters
    ----------
    model
        A model.safetensors, or the result folder that holds it.
    input
        A file with the model's feature columns, in any order.
    out
        The file to write: CSV, or Parquet if its name ends so.
    id
        The column that names the rows. Defaults to the one that the model was fitted with.
    overwrite
        Replace the file if it exists.
    """
    from unconfound import workflow

    sizes = workflow.predict_file(model, input, text.spelling(), id, out, overwrite=overwrite)
    print(f"{summary.sizes_line(sizes)}\nWrote {out}")


@app.command(sort_key=3)
def demo(*, out: Path = Path("unconfound-demo"), overwrite: bool = False) -> None:
    """Make a table with a strong batch effect, and cluster it.

    Parameters
    ----------
    out
        The folder for the table and the result.
    overwrite
        Replace whatever result is in the folder, even if the demo did not write it.
    """
    from unconfound.demo import KINDS, cells
    from unconfound.io import atomic

    table, text = out / "cells.csv", cells().to_csv(index=False, lineterminator="\n").encode()
    overwrite = overwrite or (table.is_file() and table.read_bytes() == text)  # its own earlier run may go
    if not overwrite and out.is_dir() and any(out.iterdir()):
        raise InputError(f"{out} already holds files. Choose another --out, or pass --overwrite.")
    atomic.require_writable(out, [table.name], overwrite)
    with atomic.staged(out, overwrite=overwrite) as scratch:
        (scratch / table.name).write_bytes(text)
    notice(f"Made {table}: four kinds of cell, measured in three batches. Running:")
    arguments = ["cluster", str(table), "--id", "cell", "--confounder", "batch", "--truth", "kind"]
    arguments += ["--clusters", str(len(KINDS)), "--out", str(out), "--overwrite"]
    notice(f"  unconfound {' '.join(arguments)}\n")
    app(arguments, exit_on_error=False, print_error=False)
