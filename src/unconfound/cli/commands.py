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

_Input = Annotated[Path, Parameter(allow_leading_hyphen=True)]


@Parameter(name="*", group="Reading the input")
@dataclass(frozen=True, kw_only=True)
class Reading:
    metadata: Path | None = None
    "A table about the rows, joined on --id or else by position. Its columns are never features."
    no_header: bool = False
    "The first line is data. Columns are then named 1, 2, ..."
    encoding: str = "utf-8"
    "The text encoding, such as cp1252 or utf-16."
    separator: str | None = None
    "The character between cells, or 'tab'. Detected when not given."
    decimal: Literal[".", ","] | None = None
    "The decimal mark. Detected when not given."
    sheet: str | None = None
    "The sheet of a workbook. Defaults to the largest."
    layer: str | None = None
    "In single-cell data, the layer to use instead of X."
    obsm: str | None = None
    "In single-cell data, the obsm entry to use instead of X."

    def spelling(self) -> "Spelling":
        from unconfound.io.table import Spelling

        return Spelling(
            not self.no_header, self.encoding, self.separator, self.decimal, self.sheet, self.layer, self.obsm
        )


@Parameter(name="*", group="Guaranteed balance")
@dataclass(frozen=True, kw_only=True)
class Balance:
    max_gap: float | None = None
    "The most by which a group's share of a cluster may differ from its overall share, as in 0.02."
    min_ratio: float | None = None
    "The least that a group's share of a cluster may be, over its overall share, as in 0.8."
    intersections: bool = False
    "With several attributes, also bound the combinations of their groups."


@Parameter(name="*", group="Encoding the features")
@dataclass(frozen=True, kw_only=True)
class Features:
    text: list[str] | None = None
    "A column of free text, if it is not recognised. May be repeated."
    images: list[str] | None = None
    "A column of paths of images, if it is not recognised. May be repeated."
    text_encoder: str | None = None
    "A model on the Hugging Face hub, or a folder. Defaults to all-MiniLM-L6-v2."
    image_encoder: str | None = None
    "A model on the hub, a folder, or 'pixels'. Defaults to dinov2-small."
    image_size: int | None = None
    "The side to which images are resized. Defaults to 224, or 32 for pixels."
    dates: Literal["day-first", "month-first"] | None = None
    "How to read a date such as 01/02/2024."
    matrix: Literal["auto", "numbers", "counts", "signals", "pixels"] = "auto"
    "What an array holds."


_PLAIN, _UNBOUND, _AS_FOUND = Reading(), Balance(), Features()


@app.command(sort_key=1)
def cluster(
    input: _Input,
    /,
    *,
    confounder: list[str] | None = None,
    sensitive: list[str] | None = None,
    clusters: Annotated[int, Parameter(alias="-k")],
    out: Path,
    id: str | None = None,
    view: list[str] | None = None,
    drop: list[str] | None = None,
    truth: str | None = None,
    continuous: list[str] | None = None,
    categorical: list[str] | None = None,
    scale: Literal["auto", "columns", "none"] = "auto",
    method: str | None = None,
    recipe: Literal["default", "paper"] = "default",
    seed: int = 0,
    device: str = "auto",
    correct_to: list[str] | None = None,
    annotated: bool = False,
    overwrite: bool = False,
    features: Features = _AS_FOUND,
    balance: Balance = _UNBOUND,
    reading: Reading = _PLAIN,
) -> None:
    """Cluster the rows of a file, ignoring a column.

    Parameters
    ----------
    input
        One row for each sample: CSV, Excel, Parquet, JSON Lines, .npy, .npz, .h5ad, .h5mu, a folder of images, or -.
    confounder
        A nuisance to ignore, such as the batch. May be repeated.
    sensitive
        Instead, an attribute that the clusters must not track, such as sex. May be repeated.
    clusters
        The number of clusters.
    out
        The folder for labels.csv, embedding.parquet and model.safetensors.
    id
        The column that names the rows.
    view
        NAME=COLUMNS, as in a,b or first:last or 'pay_*'; or NAME=FILE, joined on --id. May be repeated.
    drop
        Columns to leave out, written as for --view. May be repeated.
    truth
        A column of known classes, used only to score the result.
    continuous
        A confounder or feature to read as a measurement. May be repeated.
    categorical
        A confounder or feature to read as groups. May be repeated.
    scale
        Standardise each column, keep their relative scale, or decide from the columns.
    method
        scab or fair-mvc. The default is fair-mvc with --sensitive or --view, and scab otherwise.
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
    overwrite
        Replace an earlier result in the folder.
    """
    if confounder and sensitive:
        raise InputError(
            "Use --confounder or --sensitive, not both. Either can be repeated, and either can be bounded."
        )
    is_multi_view = bool(view) or input.suffix.lower() == ".h5mu"
    if not (confounder or sensitive or is_multi_view):
        raise InputError("Name the column to ignore: --confounder for a nuisance, or --sensitive for an attribute.")

    from unconfound import workflow
    from unconfound.encoding.inputs import Inputs
    from unconfound.io.assembly import Columns
    from unconfound.methods.registry import default_method, method_named

    inputs = Inputs(**{name: value for name, value in vars(features).items() if value is not None})
    verbatim = [*(categorical or []), *inputs.text, *inputs.images]
    columns = Columns(confounder or sensitive or [], verbatim, id, truth, drop or [], view or [], reading.metadata)
    wanted = workflow.Wanted(overwrite, correct_to or [], annotated)
    estimator = method_named(method or default_method(is_multi_view=is_multi_view, is_sensitive=bool(sensitive)))
    notice(f"Method: {estimator._method}.")
    with terminal.progress_bar() as progress:
        model = estimator().set_params(
            **vars(balance),
            n_clusters=clusters,
            recipe=recipe,
            scale=scale,
            inputs=inputs,
            continuous=continuous,
            categorical=categorical,
            device=device,
            random_state=seed,
            progress=progress,
        )
        result = workflow.cluster_file(model, input, reading.spelling(), columns, out, wanted)
    print(summary.describe(result, sensitive=bool(sensitive)))
    print(f"\nWrote labels.csv and the rest of the result in {out}")


@app.command(sort_key=2)
def predict(
    model: Path,
    input: _Input,
    /,
    *,
    out: Path,
    id: str | None = None,
    view: list[str] | None = None,
    sensitive: list[str] | None = None,
    embedding: Path | None = None,
    corrected: Path | None = None,
    correct_to: list[str] | None = None,
    overwrite: bool = False,
    balance: Balance = _UNBOUND,
    reading: Reading = _PLAIN,
) -> None:
    """Label new rows with a saved model. They need no confounder column, unless you ask for a bound.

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
    view
        NAME=FILE, for a view that is in a file of its own. May be repeated.
    sensitive
        The columns to balance under a bound. Defaults to those that the model was fitted with.
    embedding
        A file to write the embedding to.
    corrected
        A file to write the features to, as they would look in the group that --correct-to names.
    correct_to
        A group, or a continuous confounder's value. Once for each confounder.
    overwrite
        Replace the files if they exist.
    """
    from unconfound import workflow
    from unconfound.io.assembly import Columns

    columns = Columns(sensitive or [], id=id, views=view or [], metadata=reading.metadata)
    wanted = workflow.Wanted(overwrite, correct_to or [], embedding=embedding, corrected=corrected)
    result = workflow.predict_file(model, input, reading.spelling(), columns, vars(balance), out, wanted)
    print(f"{summary.describe(result, sensitive=False)}\n\nWrote {out}")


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
