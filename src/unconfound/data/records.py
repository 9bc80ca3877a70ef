"""Holding dataclasses that came from a file to their annotations, since the code inside trusts its types."""

from dataclasses import fields, is_dataclass
from functools import cache
from numbers import Real
from types import UnionType
from typing import Annotated, Any, Literal, TypeAlias, TypeVar, Union, cast, get_args, get_origin, get_type_hints

import numpy as np

Vector: TypeAlias = Annotated[np.ndarray, 1]
Grid: TypeAlias = Annotated[np.ndarray, 2]
Record = TypeVar("Record")


def require(condition: object, what: str) -> None:
    if not condition:
        raise ValueError(f"{what} is not what unconfound writes")


def sound(record: Record) -> Record:
    """The same record, if each field has its type, at any depth. Arrays of other ranks could broadcast without end."""
    for name, kind in _annotations(cast(Any, type(record))).items():
        require(_fits(getattr(record, name), kind), f"{type(record).__name__}.{name}")
    return record


@cache
def _annotations(kind: Any) -> dict[str, Any]:
    hints = get_type_hints(kind, include_extras=True)
    return {field.name: hints[field.name] for field in fields(kind)}


def _fits(value: Any, kind: Any) -> bool:
    origin, details = get_origin(kind), get_args(kind)
    if origin in (Union, UnionType):
        return any(_fits(value, option) for option in details)
    if origin is Annotated:
        return isinstance(value, np.ndarray) and value.ndim == details[1]
    if origin is Literal:
        return isinstance(value, str) and value in details
    if origin is list:
        return isinstance(value, list) and all(_fits(item, details[0]) for item in value)
    if is_dataclass(kind):
        return type(value) is kind and sound(value) is value
    return kind is Any or isinstance(value, Real if kind is float else kind)
