"""A `Fitted` in a model file, and back. Opening is: verify the file, migrate it to the newest format, and build."""

from dataclasses import replace
from os import PathLike
from pathlib import Path

import numpy as np

from unconfound.errors import InputError
from unconfound.io import atomic, model_file, partitions, stores
from unconfound.io.results import MODEL, PARTS
from unconfound.methods.registry import METHODS
from unconfound.model.fitted import Fitted
from unconfound.storage import migrations, records
from unconfound.storage.privacy import fit_to_store
from unconfound.storage.sizes import require_sound_sizes

_UNREADABLE = (LookupError, TypeError, ValueError, ArithmeticError, RuntimeError, AttributeError)


def write(fitted: Fitted, path: str | PathLike[str]) -> None:
    target = stores.located(path)
    with stores.writing(target):
        model_file.require_replaceable(target)
    atomic.write(path, model_file.to_bytes(records.content_of(fit_to_store(fitted))))


def read(path: str | PathLike[str]) -> Fitted:
    """From a model file, or the result folder that holds one. A partitioned folder brings its rows' labels."""
    fitted = read_model(path)
    folder = stores.address_of(path) or Path(path)
    if fitted.tallied_sizes is None or not folder.is_dir():
        return fitted
    labels, leaves = partitions.read_columns(folder / PARTS, ["cluster", "leaf"], fitted.n_rows)
    return replace(fitted, labels=labels.astype(np.intp), leaves=leaves, tallied_sizes=None)


def read_model(path: str | PathLike[str]) -> Fitted:
    """Only what the model file holds."""
    if (address := stores.address_of(path)) is not None:
        with stores.failing_to(f"read {address}"):
            file = address / MODEL if address.is_dir() else address
        with stores.local_copy(file) as copy:
            return read_model(copy)
    path = Path(path, MODEL) if Path(path).is_dir() else Path(path)
    atomic.restore(path)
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
