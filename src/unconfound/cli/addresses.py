"""A command whose inputs or results are at addresses such as s3://bucket/key."""

from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import replace
from inspect import BoundArguments
from pathlib import Path
from typing import Any

from unconfound.errors import InputError, StorageError
from unconfound.io import folders, parquet, results, stores

_MODELS = ("model", "like")  # of a result folder, these need only the one file
_WRITTEN = ("out", "embedding", "explain", "report", "annotated", "corrected", "sql", "text")
_ONLY_LOCAL = {"name": "result", "review": "result", "compare": "out", "demo": "out"}  # they write bit by bit


def run_with_addresses(command: Callable[..., Any], bound: BoundArguments) -> None:
    """Run it with local copies of its inputs. Parquet is read where it lies, and the publisher sends the results."""
    is_one_input = not bound.arguments.get("more")

    def usable(name: str, value: Any) -> Any:
        if name == "more":
            return tuple(usable("input", each) for each in value)
        if name == "reading":
            return replace(value, metadata=usable("metadata", value.metadata))
        if not isinstance(value, Path):
            return value
        if isinstance(address := stores.located(value), Path):
            return address
        if _ONLY_LOCAL.get(command.__name__) == name:
            raise InputError(
                f"`unconfound {command.__name__}` needs a local folder, not {address}. Copy it afterwards."
            )
        with stores.failing_to(f"read {address}"):
            if name in _WRITTEN or (name == "input" and is_one_input and _is_parquet(address)):
                return address
            if name in _MODELS and address.is_dir():
                address /= results.MODEL
        return copies.enter_context(stores.local_copy(address))

    try:
        with ExitStack() as copies:
            bound.arguments.update({name: usable(name, value) for name, value in bound.arguments.items()})
            command(*bound.args, **bound.kwargs)
    except Exception as error:
        if stores.is_a_clients(error):
            raise StorageError(f"The store failed ({error}). {stores.REMEDY}") from error
        raise


def _is_parquet(address: Any) -> bool:
    if address.is_dir():
        return not (address / folders.DELTA_LOG).exists() and parquet.recognises(address)
    return address.suffix.lower() in parquet.ENDINGS and address.exists()
