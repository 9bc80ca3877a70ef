"""Optional dependencies, imported when they are first needed."""

from importlib import import_module
from typing import Any

from unconfound.errors import InputError


def require(module: str, extra: str, purpose: str) -> Any:
    try:
        return import_module(module)
    except (ImportError, RuntimeError) as error:  # the second is from a library that was built for another torch
        raise InputError(
            f"{purpose} needs the {extra!r} extra ({error}). Install it from unconfound's folder with: "
            f'pip install ".[{extra}]"'
        ) from error
