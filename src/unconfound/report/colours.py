"""Colours and shapes for a page's clusters and groups, such that each colour means one thing."""

from collections.abc import Sequence
from functools import cache

import numpy as np

# Okabe and Ito's colours, which readers with any common colour blindness can tell apart. Their black is for outlines.
_FIRST_OF_CLUSTERS = ("#0072b2", "#e69f00", "#009e73", "#cc79a7", "#56b4e9", "#d55e00", "#d8c900")
# From Paul Tol's muted scheme, which is for the same readers.
_FIRST_OF_GROUPS = ("#332288", "#ddcc77", "#882255", "#44aa99", "#cc6677", "#117733", "#aa4499")
_SHAPES = ("circle", "square", "triangle-up", "diamond")  # a cross is for what is unknown
_LIGHTNESS, _CHROMA = (0.42, 0.85), (0.06, 0.19)  # in Oklab: seen on white, and neither grey nor glaring
_APART = 3  # colours that are drawn together are kept this many times further apart than others on the page
# Ottosson's matrices, from linear RGB to cone responses, and from their cube roots to Oklab.
_TO_CONES = np.array([[0.4122, 0.5363, 0.0514], [0.2119, 0.6807, 0.1074], [0.0883, 0.2817, 0.6300]])
_TO_OKLAB = np.array([[0.2105, 0.7936, -0.0041], [1.9780, -2.4286, 0.4506], [0.0259, 0.7828, -0.8087]])


def cluster_colour(position: int) -> str:
    """Give the colour of a cluster at the result's own level. It does not depend on how many there are."""
    return _cluster_colours(1 << position.bit_length())[position]


def shape(position: int) -> str:
    return _SHAPES[position // len(_FIRST_OF_CLUSTERS) % len(_SHAPES)]


class Palette:
    """Hands out colours that neither the result's own clusters nor anything else on the page has."""

    def __init__(self, n_clusters: int) -> None:
        self.taken = [cluster_colour(position) for position in range(n_clusters)]

    def for_groups(self, count: int) -> list[str]:
        first = [colour for colour in _FIRST_OF_GROUPS if colour not in self.taken][:count]
        self.taken += first
        return first + self.more(count - len(first), first)

    def more(self, count: int, beside: Sequence[str]) -> list[str]:
        """Choose colours that are to be drawn together, and with those `beside` them."""
        found = _furthest(count, beside, self.taken)
        self.taken += found
        return found


@cache
def _cluster_colours(count: int) -> list[str]:
    return [*_FIRST_OF_CLUSTERS, *_furthest(count - len(_FIRST_OF_CLUSTERS), _FIRST_OF_CLUSTERS, _FIRST_OF_GROUPS)]


def _furthest(count: int, beside: Sequence[str], elsewhere: Sequence[str]) -> list[str]:
    """Choose each colour as far as can be from all before it (Glasbey et al. 2007)."""
    names, places = _candidates()
    room = np.full(len(names), np.inf)
    for colours, weight in ((beside, 1), (elsewhere, _APART)):
        for place in _oklab(colours):
            room = np.minimum(room, weight * np.linalg.norm(places - place, axis=1))
    found = []
    for _ in range(count):
        best = room.argmax()
        found.append(str(names[best]))
        room = np.minimum(room, np.linalg.norm(places - places[best], axis=1))
    return found


@cache
def _candidates() -> tuple[np.ndarray, np.ndarray]:
    names = ["#" + "".join(2 * digit for digit in f"{number:03x}") for number in range(16**3)]
    places = _oklab(names)
    lightness, chroma = places[:, 0], np.hypot(places[:, 1], places[:, 2])
    is_fit = (lightness == lightness.clip(*_LIGHTNESS)) & (chroma == chroma.clip(*_CHROMA))
    return np.array(names)[is_fit], places[is_fit]


def _oklab(colours: Sequence[str]) -> np.ndarray:
    rgb = np.array([list(bytes.fromhex(colour[1:])) for colour in colours]).reshape(-1, 3) / 255
    return np.asarray(np.cbrt(rgb**2.2 @ _TO_CONES.T) @ _TO_OKLAB.T)
