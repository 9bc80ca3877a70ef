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
from benchmarks.claims.scab import SCORES
from benchmarks.claims.tables import means
from benchmarks.measure import scores
from benchmarks.tasks import Task
from unconfound import SCAB, SCABRecipe
from unconfound.data.matrices import squared_distances
from unconfound.io import atomic
from unconfound.methods.scab.objective import Objective

PAPER = SCABRecipe.paper()
EPOCHS_BETWEEN_LOOKS = 25
AFFORDED_SEEDS = {"faces": 3, "office31": 3, "har": 1, "cifar10_c": 1}  # 45 minutes of one core in all
_RIVALS = {"SCAB, default": "scab", "RUV": "ruv", "k-means": "plainkmeans"}


class _EnoughError(Exception):
    """Ends a fit and leaves its checkpoint."""


def whole_schedule(bench: Bench) -> list[str]:
    """SCAB beats the baselines when it gets the paper's 1,000 epochs."""
    runs = curves(bench)
    last = runs.groupby(["task", "seed"], sort=False).tail(1).droplevel("epoch")
    placed = round(PAPER.warm_up * PAPER.epochs)
    figures = {f"Accuracy at epoch {placed}": runs["accuracy"].xs(placed, level="epoch")}
    figures |= {f"Final {title}": last[name] for name, title in SCORES.items()}
    return [means(pd.concat(figures, names=["method"]), "SCAB, paper")]


def one_change(bench: Bench) -> list[str]:
    """Not a claim, but a search for why the published SCAB falls short on `faces`. One seed, unless it is thorough."""
    task = bench.task("faces")

    def ours(seed: int, copies: int = 1, **changes: Any) -> np.ndarray:
        model = SCAB(task.k, recipe=replace(PAPER, **changes), random_state=seed)
        model.fit(np.tile(task.X, (copies, 1)), confounder=np.tile(task.c, copies))
        return model.labels_[: len(task.y)]

    variants = {
        "No clustering module": partial(ours, clustering=False),
        "Each row three times": partial(ours, copies=3),
        "Plain PyTorch, random centroids": partial(
            yardstick.labels, task.X, task.c, task.k, PAPER.hidden, PAPER.epochs
        ),
    }
    figures = {}
    for title, labels in variants.items():
        for seed in bench.seeds if bench.is_thorough else bench.seeds[:1]:
            run = bench.kept(f"faces {title} {seed}", lambda labels=labels, seed=seed: {"labels": labels(seed)})
            figures["faces", title, seed] = scores(task, run["labels"])
    return [means(by_run(figures)["accuracy"], "Accuracy after one change")]


def curves(bench: Bench) -> pd.DataFrame:
    """A row for each task, seed and look, and a column for each figure."""
    figures = {}
    for name, n_seeds in AFFORDED_SEEDS.items():
        task = bench.task(name)
        for seed in bench.seeds if bench.is_thorough else bench.seeds[:n_seeds]:
            with FileLock(bench.cache / f"{name}-{seed}.lock"):
                files = looks(task, PAPER, seed, PAPER.epochs, bench.cache / f"{name}-{seed}")
            figures |= {(name, seed, epoch): scores(task, labels_in(file, task.k)) for epoch, file in files.items()}
    return pd.DataFrame(figures).T.rename_axis(["task", "seed", "epoch"])


def draw(bench: Bench, file: Path) -> None:
    """Each seed's accuracy against epochs, and the means of some rivals."""
    from matplotlib.figure import Figure

    accuracy = curves(bench)["accuracy"]
    rivals = bench.runs(AFFORDED_SEEDS, _RIVALS)["accuracy"].groupby(["task", "method"]).mean()
    figure = Figure((10, 3.2), layout="constrained")
    for axes, name in zip(figure.subplots(1, len(AFFORDED_SEEDS)), AFFORDED_SEEDS, strict=True):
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
