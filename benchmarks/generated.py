"""Further confounded tasks, drawn from a seed, to judge defaults on data that they were not chosen on.

A task is a base (classes in some shape), a design (which classes each group holds) and an effect of the group.
"""

from collections.abc import Callable
from functools import partial
from itertools import product
from pathlib import Path

import numpy as np
from sklearn.datasets import load_digits

from benchmarks.tasks import Task, task

WIDTH = 60
Rng = np.random.Generator


def blobs(y: np.ndarray, rng: Rng) -> np.ndarray:
    """Round clusters that overlap a little."""
    return rng.uniform(0.45, 0.7) * rng.normal(size=(y.max() + 1, WIDTH))[y] + rng.normal(size=(len(y), WIDTH))


def ellipses(y: np.ndarray, rng: Rng) -> np.ndarray:
    """Each class varies along a few directions of its own, and by its own amount."""
    k = y.max() + 1
    axes = rng.normal(size=(k, 4, WIDTH)) * rng.uniform(0.15, 0.5, (k, 1, 1))
    return blobs(y, rng) + np.einsum("ni,niw->nw", rng.normal(size=(len(y), 4)), axes[y])


def curves(y: np.ndarray, rng: Rng) -> np.ndarray:
    """Each class is a bent sheet that is wider than its distance from the others."""
    k, place = y.max() + 1, rng.uniform(-1.5, 1.5, (len(y), 2))
    waves = np.hstack([place, np.sin(2 * place), np.cos(2 * place)])
    axes = 0.8 * rng.normal(size=(6, WIDTH)) + 0.5 * rng.normal(size=(k, 6, WIDTH))
    centres = 0.5 * rng.normal(size=(k, WIDTH))
    return centres[y] + np.einsum("ni,niw->nw", waves, axes[y]) + 0.5 * rng.normal(size=(len(y), WIDTH))


def digits(y: np.ndarray, rng: Rng) -> np.ndarray:
    """Real handwriting (Alpaydin and Kaynak 1998), with noise so that rows drawn twice differ."""
    images, digit = load_digits(return_X_y=True)
    pools = [rng.permutation(np.flatnonzero(digit == each)) for each in rng.permutation(10)]
    rank = np.cumsum(y[:, None] == np.arange(y.max() + 1), 0)[np.arange(len(y)), y]
    rows = [pools[label][position % len(pools[label])] for label, position in zip(y, rank, strict=True)]
    return images[rows] + rng.normal(0, 2, (len(y), images.shape[1]))


def even(n: int, k: int, rng: Rng) -> tuple[np.ndarray, np.ndarray]:
    return rng.integers(k, size=n), rng.integers(rng.integers(2, 6), size=n)


def missing(n: int, k: int, rng: Rng) -> tuple[np.ndarray, np.ndarray]:
    """Class 0 exists in group 0 only, and each other group lacks one more class."""
    y, c = rng.integers(k, size=n), rng.integers(3, size=n)
    return y, np.where((y == 0) | (y == c), 0, c)


def rare(n: int, k: int, rng: Rng) -> tuple[np.ndarray, np.ndarray]:
    """Sizes fall evenly on a logarithmic scale, the smallest a twentieth of the largest."""
    shares = np.geomspace(1, 0.05, k)
    return rng.choice(k, n, p=shares / shares.sum()), even(n, k, rng)[1]


def many_groups(n: int, k: int, rng: Rng) -> tuple[np.ndarray, np.ndarray]:
    return rng.integers(k, size=n), rng.integers(n // 25, size=n)


def none(x: np.ndarray, y: np.ndarray, c: np.ndarray, rng: Rng) -> np.ndarray:
    return x


def additive(x: np.ndarray, y: np.ndarray, c: np.ndarray, rng: Rng) -> np.ndarray:
    return x + rng.uniform(0.5, 1.5) * rng.normal(size=(c.max() + 1, x.shape[1]))[c]


def multiplicative(x: np.ndarray, y: np.ndarray, c: np.ndarray, rng: Rng) -> np.ndarray:
    return (x + 2) * rng.lognormal(0, 0.4, (c.max() + 1, x.shape[1]))[c]


def non_linear(x: np.ndarray, y: np.ndarray, c: np.ndarray, rng: Rng) -> np.ndarray:
    """Each group passes its rows through a random network of its own, so each class is moved differently."""
    hidden = np.tanh(x @ rng.normal(size=(x.shape[1], 8)) * 2 / np.sqrt(x.shape[1]))
    return additive(x, y, c, rng) + np.einsum(
        "ni,niw->nw", hidden, 0.3 * rng.normal(size=(c.max() + 1, 8, x.shape[1]))[c]
    )


BASES, DESIGNS = (blobs, ellipses, curves, digits), (even, missing, rare, many_groups)
EFFECTS = (none, additive, multiplicative, non_linear)


def drawn(base: Callable, design: Callable, effect: Callable, seed: int, data: Path | None = None) -> Task:
    rng = np.random.default_rng(seed)
    k = int(rng.integers(4, 9))
    y, c = design(180 * k if base is digits else int(rng.integers(1_500, 4_000)), k, rng)
    x = base(y, rng)
    return task([effect((x - x.mean(0)) / x.std(0).mean(), y, c, rng)], y, c)


def _half(parity: int) -> dict[str, Callable[[Path], Task]]:
    """Alternate cells of the grid, so that the two halves share no combination."""
    grid = enumerate(product(enumerate(BASES), enumerate(DESIGNS), enumerate(EFFECTS)))
    return {
        f"{base.__name__}-{design.__name__}-{effect.__name__}": partial(drawn, base, design, effect, seed)
        for seed, ((i, base), (j, design), (m, effect)) in grid
        if (i + j + m) % 2 == parity
    }


DEVELOPMENT, HELD_OUT = _half(0), _half(1)
