"""Flags that several commands share. The strings under the fields are their help."""

import shlex
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

from cyclopts import Group, Parameter

from unconfound.encoding.matrix_kinds import MatrixKind
from unconfound.errors import InputError

if TYPE_CHECKING:
    from unconfound.encoding.inputs import Inputs
    from unconfound.io.assembly import Columns
    from unconfound.io.table import ReadOptions


# The groups of a help page, in its order.
MAIN = Group("Main flags", sort_key=1)
COLUMNS = Parameter(group=Group("Roles of columns", sort_key=2))
READING = Parameter(group=Group("Reading the input", sort_key=3))
ENCODING = Parameter(group=Group("Encoding the features", sort_key=4))
FITTING = Parameter(group=Group("Fitting", sort_key=5))
BALANCE = Parameter(group=Group("Balance", sort_key=6))
WRITING = Parameter(group=Group("What is written", sort_key=7))
PROCESSES = Parameter(group=Group("Working on several processes", sort_key=8))


@Parameter(name="*", group=COLUMNS.group)
@dataclass(frozen=True, kw_only=True)
class Named:
    confounder: Annotated[list[str] | None, Parameter(group=MAIN)] = None
    "A nuisance to ignore, such as the batch. May be repeated."
    sensitive: Annotated[list[str] | None, Parameter(group=MAIN)] = None
    "Instead, an attribute that the clusters must not track, such as sex. May be repeated."
    id: Annotated[str | None, Parameter(group=MAIN)] = None
    "The column that names the rows."
    view: list[str] | None = None
    "NAME=COLUMNS, as in a,b or first:last or 'pay_*'; or NAME=FILE, joined on --id. May be repeated."
    drop: list[str] | None = None
    "Columns to leave out, written as for --view. May be repeated."
    truth: str | None = None
    "A column of known classes, used only to score the result."
    continuous: list[str] | None = None
    "A confounder or feature to read as a measurement. May be repeated."
    categorical: list[str] | None = None
    "A confounder or feature to read as groups. May be repeated."
    scale: Annotated[Literal["auto", "columns", "none"], ENCODING] = "auto"
    "Standardise each column, keep their relative scale, or decide from the columns."

    def is_multi_view(self, path: Path) -> bool:
        return bool(self.view) or path.suffix.lower() == ".h5mu"

    def require_one_kind(self, *, or_none: bool = False) -> None:
        if self.confounder and self.sensitive:
            raise InputError(
                "Use --confounder or --sensitive, not both. Either can be repeated, and either can be bounded."
            )
        if not (self.confounder or self.sensitive or or_none):
            raise InputError("Name the column to ignore: --confounder for a nuisance, or --sensitive for an attribute.")

    def columns(self, features: "Features", reading: "Reading", **more: Any) -> "Columns":
        from unconfound.io.assembly import Columns

        verbatim = [*(self.categorical or []), *(features.text or []), *(features.images or [])]
        named = self.confounder or self.sensitive or []
        more["measured"] = self.continuous or []
        return Columns(named, verbatim, self.id, self.truth, self.drop or [], self.view or [], reading.metadata, **more)

    def settings(self, features: "Features") -> dict[str, Any]:
        """The estimators' arguments on how to read the columns."""
        return {
            "scale": self.scale,
            "inputs": features.inputs(),
            "continuous": self.continuous,
            "categorical": self.categorical,
        }


@Parameter(name="*", group=READING.group)
@dataclass(frozen=True, kw_only=True)
class Reading:
    metadata: Path | None = None
    "A table about the rows, joined on --id or else by position. Its columns are never features."
    samples_in: Literal["rows", "columns"] | None = None
    "Whether each row of a table is a sample, or each column. Asked for when the file leaves it in doubt."
    no_header: bool = False
    "The first line is data. Columns are then named 1, 2, ..."
    encoding: str = "utf-8"
    "The text encoding, such as cp1252 or utf-16."
    separator: str | None = None
    "The character between cells, or 'tab'. Detected when not given."
    decimal: Literal[".", ","] | None = None
    "The decimal mark. Detected when not given."
    sheet: str | None = None
    "The sheet of a workbook. Defaults to the largest that is not hidden."
    layer: str | None = None
    "In single-cell data, the layer to use instead of X."
    obsm: str | None = None
    "In single-cell data, the obsm entry to use instead of X."

    def options(self) -> "ReadOptions":
        from unconfound.io.table import ReadOptions

        given = {name: value for name, value in vars(self).items() if name not in ("metadata", "no_header")}
        return ReadOptions(header=not self.no_header, **given)


@Parameter(name="*", group=BALANCE.group)
@dataclass(frozen=True, kw_only=True)
class Balance:
    max_gap: float | None = None
    "The most by which a group's share of a cluster may differ from its overall share, as in 0.02."
    min_ratio: float | None = None
    "The least that a group's share of a cluster may be, over its overall share, as in 0.8."
    intersections: bool = False
    "With several attributes, also bound the combinations of their groups."


@Parameter(name="*", group=ENCODING.group)
@dataclass(frozen=True, kw_only=True)
class Features:
    text: list[str] | None = None
    "A column of free text, if it is not recognised. May be repeated."
    images: list[str] | None = None
    "A column of paths of images, if it is not recognised. May be repeated."
    text_encoder: str | None = None
    "A model on the Hugging Face hub, or a folder. Defaults to an English or a multilingual one, by the texts."
    image_encoder: str | None = None
    "A model on the hub, a folder, or 'pixels'. Defaults to dinov2-small."
    image_size: int | None = None
    "The side to which images are resized. Defaults to 224, or 32 for pixels."
    dates: Literal["day-first", "month-first"] | None = None
    "How to read a date such as 01/02/2024."
    matrix: MatrixKind = "auto"
    "The kind of data, which says how it is prepared. counts are of cells; numbers and table prepare nothing."
    missing: Annotated[list[str] | None, Parameter(allow_leading_hyphen=True)] = None
    "Codes that stand for a gap in every feature, as in -999; or in some columns, as in 'q*,sex=7,9'. May be repeated."
    feature_weight: list[str] | None = None
    "NAME=W, for a column, a pattern or a view. A weight of 2 counts as two copies would. May be repeated."

    def inputs(self) -> "Inputs":
        from unconfound.encoding.inputs import Inputs

        given: dict[str, Any] = vars(self) | {"missing": missing_codes(self.missing or []), "feature_weight": None}
        given["feature_weights"] = _weights(self.feature_weight or [])
        return Inputs(**{name: value for name, value in given.items() if value is not None})


@Parameter(name="*", group=PROCESSES.group)
@dataclass(frozen=True, kw_only=True)
class Workers:
    workers: int | None = None
    "Start this many local Dask workers to read and label the rows."
    scheduler: str | None = None
    "Instead, the address of a running Dask scheduler, whose workers see the input at the same path."


@Parameter(name="*", group=PROCESSES.group)
@dataclass(frozen=True, kw_only=True)
class WritingWorkers(Workers):
    partitioned: bool = False
    "Write the rows as a folder of Parquet files, each by the worker that labelled it. Memory then stays flat."


Clusters = Annotated[str, Parameter(alias="-k", allow_leading_hyphen=True)]
Input = Annotated[Path, Parameter(allow_leading_hyphen=True)]
FittedId = Annotated[
    str | None, Parameter(help="The column that names the rows. Defaults to the one that the model was fitted with.")
]
ViewFiles = Annotated[
    list[str] | None, Parameter(help="NAME=FILE, for a view that is in a file of its own. May be repeated.")
]

# Each group with none of its flags given.
PLAIN, UNBOUND, AS_FOUND, UNNAMED = Reading(), Balance(), Features(), Named()
ALONE, READING_ALONE = WritingWorkers(), Workers()


def missing_codes(flags: list[str]) -> dict[str, list[str]] | None:
    codes: dict[str, list[str]] = {}
    for flag in flags:
        columns, _, own = flag.rpartition("=")
        if not _items(own) or own.startswith("--"):
            raise InputError(f"--missing takes CODES or COLUMNS=CODES, as in -999 or q1,q2=7,9; got {flag!r}.")
        for column in _items(columns) or ["*"]:
            codes.setdefault(column, []).extend(_items(own))
    return codes or None


def _weights(flags: list[str]) -> dict[str, float] | None:
    weights: dict[str, float] = {}
    for flag in flags:
        names, _, weight = flag.rpartition("=")
        problem = InputError(f"--feature-weight takes NAME=W, as in income=2; got {flag!r}.")
        if not _items(names):
            raise problem
        try:
            weights |= dict.fromkeys(_items(names), float(weight))
        except ValueError:
            raise problem from None
    return weights or None


def _items(text: str) -> list[str]:
    return [item.strip() for item in text.split(",") if item.strip()]


def flags_in(command: str) -> list[str]:
    """Name the flags of a command line as their arguments are named. Their values cannot show if they were typed."""
    return [word[2:].partition("=")[0].replace("-", "_") for word in shlex.split(command) if word.startswith("--")]


def cluster_count(text: str) -> int | str:
    return int(text) if text.strip().isdecimal() and len(text) < 20 else text
