"""The steps of a review, as the page sends them and the journal keeps them.

A class is known by its name. Its number would mean another class if the result's clusters were named between two runs.
"""

from typing import Annotated, TypeAlias

import msgspec

Position: TypeAlias = Annotated[int, msgspec.Meta(ge=0, lt=2**31)]


class _Step(msgspec.Struct, frozen=True, forbid_unknown_fields=True, tag_field="step", tag=str.lower):
    """Each is written with its class's name under "step"."""


class Answer(_Step, frozen=True):
    row: Position
    name: str
    check: bool = False


class Skip(_Step, frozen=True):
    row: Position


class Name(_Step, frozen=True):
    cluster: str
    name: str


class Merge(_Step, frozen=True):
    cluster: str
    other: str


class Split(_Step, frozen=True):
    cluster: str


class Undo(_Step, frozen=True):
    """Takes back the last step that still stands."""


Step: TypeAlias = Answer | Skip | Name | Merge | Split | Undo
