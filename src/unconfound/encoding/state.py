"""An encoding as plain data, and back. Parts are looked up in this fixed list, never by import path."""

import math
from dataclasses import fields
from typing import Any

from unconfound.data.dataset import Source
from unconfound.data.records import require, sound
from unconfound.encoding.categories import MOST_LEVELS, Category
from unconfound.encoding.counts import Counts
from unconfound.encoding.gaps import Filler
from unconfound.encoding.inputs import LARGEST_IMAGE_SIZE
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
_MOST_AXES = 64  # as in NumPy
_NAMES = {kind: name for name, kind in _PARTS.items()}


def to_state(part: Any) -> Any:
    if type(part) in _NAMES:
        return {
            "part": _NAMES[type(part)],
            **{field.name: to_state(getattr(part, field.name)) for field in fields(part)},
        }
    return [to_state(item) for item in part] if isinstance(part, list) else part


def from_state(state: Any, width: int) -> Encoding:
    """`width` is that of the encoded features, by which every size in the encoding is bounded."""
    encoding = _built(state)
    require(isinstance(encoding, Encoding) and sound(encoding).views, "the encoding")
    for media in encoding.blocks(Media):
        sizes = [media.image_size or 1, (media.encoder and media.encoder.image_size) or 1]
        require(0 < media.width <= width and max(sizes) <= LARGEST_IMAGE_SIZE, "the size of a text or image column")
        require(media.encoder is not None or media.width == 3 * sizes[0] ** 2, "the number of pixels")
    require(all(category.width <= MOST_LEVELS for category in encoding.blocks(Category)), "the number of levels")
    for view in encoding.views:
        is_plain = isinstance(view.encoder, Plain)
        require(0 < len(view.shape) <= _MOST_AXES and view.width > 0, "the shape of a view")
        require(not is_plain or math.prod(view.shape) == view.width, "the shape of a view")
    require(encoding.width == width, "the number of features")
    return encoding


def _built(state: Any) -> Any:
    if isinstance(state, dict):
        return _PARTS[state["part"]](**{name: _built(value) for name, value in state.items() if name != "part"})
    return [_built(item) for item in state] if isinstance(state, list) else state
