"""A `Fitted` in a model file, and back. Opening is: verify the file, migrate it to the newest format, and build."""

from os import PathLike
from pathlib import Path

from unconfound.errors import InputError
from unconfound.estimator.registry import METHODS
from unconfound.estimator.storage import migrations, records
from unconfound.estimator.storage.sizes import require_sound_sizes
from unconfound.io import atomic, model_file
from unconfound.io.results import MODEL
from unconfound.model.fitted import Fitted

_UNREADABLE = (LookupError, TypeError, ValueError, ArithmeticError, RuntimeError, AttributeError)


def write(fitted: Fitted, path: str | PathLike[str]) -> None:
    atomic.write(Path(path), model_file.to_bytes(records.content_of(fitted)))


def read(path: str | PathLike[str]) -> Fitted:
    """From a model file, or the result folder that holds one."""
    path = Path(path, MODEL) if Path(path).is_dir() else Path(path)
    version, content = model_file.read(path)
    if isinstance(name := content.get("method"), str) and name not in METHODS:
        raise InputError(
            f"The method of {path}, {name[:60]!r}, is not in this release. Upgrade unconfound, or if the method is "
            "your own, list it in the registry."
        )
    try:
        fitted = records.fitted_from(migrations.newest(content, version))
        require_sound_sizes(fitted)
    except _UNREADABLE as error:
        raise model_file.damaged(path, f"its content cannot be read ({str(error)[:300]})") from error
    return fitted
