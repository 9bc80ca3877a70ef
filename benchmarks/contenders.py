"""Our methods, the peers and the yardstick behind one signature."""

import time
import warnings
from ast import literal_eval
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from benchmarks.peers import PEERS
from benchmarks.tasks import Task

YARDSTICK = "yardstick"
YARDSTICK_EPOCHS = 1000


@dataclass(frozen=True)
class Outcome:
    labels: np.ndarray | None
    seconds: float


def run(contender: str, task: Task, seed: int, *, warm_up: bool = False) -> Outcome:
    """`warm_up` does a little of the work, so that imports and compilation stay out of the next timing."""
    if warm_up:
        rows = slice(500)
        known = None if task.known is None else np.ones_like(task.known[rows])
        task = Task(
            [view[rows] for view in task.views], task.y, None if task.c is None else task.c[rows], known, task.shape
        )
    start = time.perf_counter()
    if contender == YARDSTICK:
        from benchmarks import yardstick

        return Outcome(None, yardstick.seconds_an_epoch(task.X, task.c, task.k) * YARDSTICK_EPOCHS)
    labels = PEERS[contender](task, seed) if contender in PEERS else fitted(contender, task, seed, warm_up).labels_
    return Outcome(labels, time.perf_counter() - start)


def fitted(contender: str, task: Task, seed: int, warm_up: bool = False) -> Any:
    """`name`, or `name:word,…`. A word is `paper`, `images` (tell it their shape, if they are), or `key=value`.

    A key is an argument of the estimator or a field of its recipe.
    """
    from unconfound import UnconfoundWarning
    from unconfound.estimator.classes import estimator_named

    name, _, options = contender.partition(":")
    words = [word for word in options.split(",") if word]
    pairs = (word.partition("=") for word in words if word not in ("paper", "images"))
    settings = {key: _value(text) for key, _, text in pairs}
    model = estimator_named(name).set_params(n_clusters=task.k, random_state=seed)
    model.set_params(**{key: settings.pop(key) for key in model.get_params() if key in settings})
    model.set_params(recipe="paper" if "paper" in words else "default")
    recipe = replace(model.__method__.recipe(model.get_params()), **settings)
    brief = {key: 4 for key in ("steps", "image_steps", "view_steps", "epochs") if getattr(recipe, key, None)}
    model.set_params(recipe=replace(recipe, **brief) if warm_up else recipe)
    confounder = task.c if task.known is None else np.where(task.known, task.c, None)
    X = task.X.reshape(-1, *task.shape) if "images" in words and task.shape is not None else task.views
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", UnconfoundWarning)
        return model.fit(X, confounder=confounder)


def _value(text: str) -> object:
    try:
        return literal_eval(text)
    except (ValueError, SyntaxError):
        return text
