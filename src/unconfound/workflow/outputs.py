"""What a run is to write, checked before it starts."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from unconfound import storage
from unconfound.data.confounder import Confounder
from unconfound.data.variables import Variable
from unconfound.encoding.inputs import DateOrder
from unconfound.errors import InputError, listing
from unconfound.findings import notice
from unconfound.io import results
from unconfound.io.publisher import Publisher
from unconfound.model.correction import Correction
from unconfound.model.fitted import Fitted
from unconfound.model.labelling import Labelled, decoded
from unconfound.model.levels import name_table
from unconfound.model.method import Method


@dataclass(frozen=True)
class RunOptions:
    """What to write besides the labels."""

    overwrite: bool = False
    correct_to: Sequence[str] = ()  # one group or value for each confounder, in their order
    annotated: bool = False
    embedding: Path | None = None
    corrected: Path | None = None
    report: bool = True
    refits: int = 0
    sensitive: bool = False  # the verdict is for an attribute, and not for a nuisance
    command: str | None = None
    shareable: bool = False
    like: Path | None = None
    earlier: Fitted | None = None  # the model of `like`
    pool_under: int | None = None  # of an audit; a model has its own
    explanation: Path | None = None
    adapt: bool = False
    drift_report: Path | None = None
    annotated_query: Path | None = None
    resume: bool = False
    scheduler: str | None = None
    workers: int | None = None
    partitioned: bool = False
    # How a later file differs from that of the fit.
    continuous: Sequence[str] = ()
    categorical: Sequence[str] = ()
    dates: DateOrder | None = None

    @property
    def on_workers(self) -> bool:
        return self.scheduler is not None or self.workers is not None or self.partitioned


def result_publisher(out: Path, inputs: list[Path], options: RunOptions, model: Path | None = None) -> Publisher:
    """Check a clustering's folder before any work. `model` is the result that it is made from."""
    names = _asked_for(results.NAMES, options)
    return Publisher({out: names}, inputs, outdated=results.NAMES, model=model, overwrite=options.overwrite)


def audit_publisher(out: Path, inputs: list[Path], options: RunOptions) -> Publisher:
    """Check an audit's folder before any work."""
    names = _asked_for(results.AUDIT_FILES, options)
    return Publisher({out: names}, inputs, outdated=results.AUDIT_FILES, overwrite=options.overwrite)


def _asked_for(names: Sequence[str], options: RunOptions) -> list[str]:
    """Those of the files that this run may write."""
    is_wanted = {
        results.REPORT: options.report,
        results.SHAREABLE: options.shareable,
        results.CORRECTED: bool(options.correct_to),
        results.PARTS: options.partitioned,
        **dict.fromkeys([results.LABELS, results.LEVELS, results.EMBEDDING], not options.partitioned),
        **dict.fromkeys(results.ON_REQUEST["--annotated"], options.annotated),
    }
    return [name for name in names if is_wanted.get(name, True)]


def correction_target(method: Method, variables: list[Variable], options: RunOptions) -> dict[str, str]:
    """The group to correct to, checked."""
    if method.name not in ("auto", "scab"):
        raise InputError("Only Auto and SCAB can correct the features. Name one of them, or leave out --correct-to.")
    names = [variable.name for variable in variables]
    if len(names) != len(options.correct_to):
        raise InputError(f"Give --correct-to once for each confounder, in their order: {listing(names)}.")
    target = dict(zip(names, options.correct_to, strict=True))
    Confounder.constant(variables, target, 1)
    return target


def corrected_table(fitted: Fitted, result: Labelled, options: RunOptions) -> pd.DataFrame:
    target = correction_target(fitted.method, fitted.variables, options)
    if fitted.solution.decoder is None:
        notice(
            "The corrected features are each row's own, moved by the effect of its group within its cluster. Raw "
            "counts come back as expected counts; text, encoded images and signals as their features."
        )
        return results.features_table(Correction.of(fitted, result)(fitted, result, target))
    notice(
        "The corrected features are drawn by the decoder, so every row is smoothed, even in the chosen group. "
        "Raw counts come back as expected counts; text, encoded images and signals as their features."
    )
    return results.features_table(decoded(fitted, result.embedding, target))


def write_model(folder: Path, fitted: Fitted) -> None:
    """With its names as a table."""
    storage.write(fitted, folder / results.MODEL)
    results.write_plain_table(folder / results.CLUSTER_NAMES, name_table(fitted))
