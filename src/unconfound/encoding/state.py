"""An encoding as plain data, and back. Parts are looked up in this fixed list, never by import path."""

from dataclasses import fields
from typing import Any

from unconfound.dataset import Source
from unconfound.encoding.categories import Category
from unconfound.encoding.counts import Counts
from unconfound.encoding.gaps import Filler
from unconfound.encoding.media import Media
from unconfound.encoding.numbers import Numbers, Plain
from unconfound.encoding.pretrained import Encoder
from unconfound.encoding.projection import Projection
from unconfound.encoding.signals import Signals
from unconfound.encoding.tables import TableEncoder
from unconfound.encoding.view import ViewEncoding
from unconfound.encoding.views import Encoding

_PARTS: dict[str, Any] = {
    "encoding": Encoding,
    "source": Source,
    "view": ViewEncoding,
    "table": TableEncoder,
    "numbers": Numbers,
    "category": Category,
    "media": Media,
    "encoder": Encoder,
    "plain": Plain,
    "counts": Counts,
    "signals": Signals,
    "filler": Filler,
    "projection": Projection,
}
_NAMES = {kind: name for name, kind in _PARTS.items()}


def to_state(part: Any) -> Any:
    if type(part) in _NAMES:
        return {
            "part": _NAMES[type(part)],
            **{field.name: to_state(getattr(part, field.name)) for field in fields(part)},
        }
    return [to_state(item) for item in part] if isinstance(part, list) else part


def from_state(state: Any) -> Any:
    if isinstance(state, dict):
        return _PARTS[state["part"]](**{name: from_state(value) for name, value in state.items() if name != "part"})
    return [from_state(item) for item in state] if isinstance(state, list) else state
