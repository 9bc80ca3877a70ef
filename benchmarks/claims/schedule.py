"""The published SCAB on its whole schedule, looked at as it trains."""

import io
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any
from unittest.mock import patch

import numpy as np
import pandas as pd
import torch
from filelock import FileLock
from sklearn.cluster import KMeans

from benchmarks import yardstick
from benchmarks.claims.bench import Bench, by_run
from benchmarks.claims.tables import by_figure, means
from benchmarks.measure import scores
from benchmarks.tasks import Task
from unconfound import SCAB, SCABRecipe
from unconfound.data.matrices import squared_distances
from unconfound.io import atomic
from unconfound.methods.scab.objective import Objective

PAPER = SCABRecipe.paper()
EPOCHS_BETWEEN_LOOKS = 25
# The seeds and epochs that one core could afford. The learning rate is constant, so a run that is cut short is the
# start of the whole one, and a longer run goes on from its checkpoint.
AFFORDED = {"faces": (3, 1000), "office31": (3, 1000), "har": (1, 100), "cifar10_c": (1, 100)}
_TABULATED_EPOCHS = (50, 250)
_RIVALS = {"SCAB, default": "scab", "RUV": "ruv", "k-means": "plainkmeans"}
_NARROW = (100, 100, 400)  # a fifth of the published widths


class _EnoughError(Exception):
    """Ends a fit and leaves its checkpoint."""


def whole_schedule(bench: Bench) -> list[str]:
    """SCAB beats the baselines when it gets the paper's 1,000 epochs."""
    runs = curves(bench)
    last = runs.groupby(["task", "seed"], sort=False).tail(1)
    accuracy = {f"After {epoch} epochs": runs["accuracy"].xs(epoch, level="epoch") for epoch in _TABULATED_EPOCHS[:1]}
    figures = {f"At the end: {name}": last[name].droplevel("epoch") for name in ("accuracy", "nmi", "ari", "leakage")}
    return [means(pd.concat(accuracy | figures, names=["method"]), "SCAB, paper")]


def one_change(bench: Bench) -> list[str]:
    """Not a claim, but a search for why the published SCAB falls short on `faces`, with a narrower network."""
    task, narrow = bench.task("faces"), replace(PAPER, hidden=_NARROW)

    def ours(seed: int, **changes: Any) -> np.ndarray:
        model = SCAB(task.k, recipe=replace(narrow, **changes), random_state=seed)
        return model.fit_predict(task.X, confounder=task.c)

    variants = {
        "Published": ours,
        "Plain PyTorch": lambda seed: yardstick.labels(task.X, task.c, task.k, _NARROW, PAPER.epochs, seed),
        "No clustering module": partial(ours, clustering=False),
        # The default's weight is for rows with a mean square of 1.
        "Our neighbours added": partial(
            ours, neighbour_weight=SCABRecipe().neighbour_weight * float(task.X.var(0).mean())
        ),
    }
    figures = {}
    for title, labels in variants.items():
        for seed in bench.seeds:
            run = bench.kept(f"narrow {title} {seed}", lambda labels=labels, seed=seed: {"labels": labels(seed)})
            figures["faces", title, seed] = scores(task, run["labels"])
    return [means(by_figure(by_run(figures)[["accuracy", "leakage"]]), "Narrow, on `faces`")]


def curves(bench: Bench) -> pd.DataFrame:
    """A row for each task, seed and look, and a column for each figure."""
    figures = {}
    for name, afforded in AFFORDED.items():
        n_seeds, epochs = (len(bench.seeds), PAPER.epochs) if bench.is_thorough else afforded
        task = bench.task(name)
        for seed in bench.seeds[:n_seeds]:
            with FileLock(bench.cache / f"{name}-{seed}.lock"):
                files = looks(task, PAPER, seed, epochs, bench.cache / f"{name}-{seed}")
            figures |= {(name, seed, epoch): scores(task, labels_in(file, task.k)) for epoch, file in files.items()}
    return pd.DataFrame(figures).T.rename_axis(["task", "seed", "epoch"])


def draw(bench: Bench, file: Path) -> None:
    """Each seed's accuracy against epochs, and the means of some rivals."""
    from matplotlib.figure import Figure

    accuracy = curves(bench)["accuracy"]
    rivals = bench.runs(AFFORDED, _RIVALS)["accuracy"].groupby(["task", "method"]).mean()
    figure = Figure((10, 3.2), layout="constrained")
    for axes, name in zip(figure.subplots(1, len(AFFORDED)), AFFORDED, strict=True):
        by_seed = accuracy[name].unstack("seed")
        axes.plot(by_seed.index, by_seed.to_numpy(), color="black", linewidth=1)[0].set_label("SCAB, paper")
        for number, (title, style) in enumerate(zip(_RIVALS, ("-.", "--", ":"), strict=True)):
            axes.axhline(rivals[name, title], color=f"C{number}", linestyle=style, label=title)
        axes.set(title=name, xlabel="Epochs", xlim=(0, PAPER.epochs))
    figure.axes[0].set_ylabel("Accuracy")
    figure.legend(*figure.axes[0].get_legend_handles_labels(), loc="outside lower center", ncols=4, frameon=False)
    figure.savefig(file, dpi=90)


def labels_in(file: Path, n_clusters: int) -> np.ndarray:
    """Each row's nearest centroid. Before there are any, k-means on the code."""
    with np.load(file) as look:
        if "centres" in look:
            return squared_distances(look["code"], look["centres"]).argmin(1)
        return KMeans(n_clusters, n_init=10, random_state=0).fit_predict(look["code"])


def looks(task: Task, recipe: SCABRecipe, seed: int, epochs: int, folder: Path) -> dict[int, Path]:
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

    folder.mkdir(exist_ok=True)
    model = SCAB(task.k, recipe=recipe, random_state=seed, progress=look, checkpoint=folder / "checkpoint")
    with patch("unconfound.methods.scab.fit.Objective", watched), suppress(_EnoughError):
        model.fit(task.views, confounder=task.c)
    return files


@torch.no_grad()
def _state(objective: Objective) -> dict[str, np.ndarray]:
    """It draws no random number, so looking does not change the fit."""
    rows = torch.arange(objective.n_rows, device=objective.device)
    state = {"code": torch.cat([objective.network.encode(objective.inputs[each])[0] for each in rows.split(256)])}
    if hasattr(objective, "centroids"):
        state["centres"] = objective.centroids.centres
    return {name: values.cpu().numpy() for name, values in state.items()}


CLAIMS = (whole_schedule, one_change)
