"""The published SCAB on its whole schedule, looked at as it trains."""

import io
from contextlib import suppress
from pathlib import Path
from typing import Any
from unittest.mock import patch

import numpy as np
import torch

from benchmarks.tasks import Task
from unconfound import SCAB, SCABRecipe
from unconfound.io import atomic
from unconfound.methods.scab.objective import Objective

EPOCHS_BETWEEN_LOOKS = 25


class _EnoughError(Exception):
    """Ends a fit and leaves its checkpoint, so that a longer run goes on from there."""


def looks(task: Task, recipe: SCABRecipe, seed: int, epochs: int, folder: Path, **settings: Any) -> dict[int, Path]:
    """By epoch, files of every row's `code`, and of the `centres` once there are any. The fit stops after `epochs`."""
    files = {epoch: folder / f"{epoch}.npz" for epoch in range(EPOCHS_BETWEEN_LOOKS, epochs + 1, EPOCHS_BETWEEN_LOOKS)}
    if all(file.exists() for file in files.values()):
        return files
    objectives = []

    def watched(*arguments: Any) -> Objective:
        objectives.append(Objective(*arguments))
        return objectives[-1]

    def look(step: int, total: int) -> None:
        epoch, within = divmod(step * recipe.epochs, total)
        if not within and epoch in files:
            content = io.BytesIO()
            np.savez(content, **_state(objectives[-1]))
            atomic.write(files[epoch], content.getvalue())
            if epoch == max(files) < recipe.epochs:
                raise _EnoughError

    folder.mkdir(parents=True, exist_ok=True)
    model = SCAB(task.k, recipe=recipe, random_state=seed, progress=look, checkpoint=folder / "checkpoint", **settings)
    with patch("unconfound.methods.scab.fit.Objective", watched), suppress(_EnoughError):
        model.fit(task.views, confounder=task.c)
        np.save(folder / "labels.npy", model.labels_)
    return files


@torch.no_grad()
def _state(objective: Objective) -> dict[str, np.ndarray]:
    """It draws no random number, so looking does not change the fit."""
    rows = torch.arange(objective.n_rows, device=objective.device)
    state = {"code": torch.cat([objective.network.encode(objective.inputs[each])[0] for each in rows.split(256)])}
    if hasattr(objective, "centroids"):
        state["centres"] = objective.centroids.centres
    return {name: values.cpu().numpy() for name, values in state.items()}
