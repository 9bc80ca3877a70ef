"""The claims of Yao et al. 2023."""

from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.claims.bench import PICTURED, ROWS_ON_A_MAP, Bench, by_run
from benchmarks.claims.tables import Detail, by_figure, contests, markdown, means
from unconfound import DFC, audit, metrics

TASKS = ["faces", "office31", "har", "cifar10_c", "rotated_fashion", "mnist_usps"]
SCABS = {"SCAB, paper": "scab:paper", "SCAB, default": "scab"}
# The baselines get convolutions and warps where a task has images. Elsewhere PICA gets noise in their place.
BASELINES = {
    "RUV": "ruv",
    "RUV latent": "ruv:variant=latent",
    "ISM": "ism",
    "DFC": "dfc:images",
    "k-means": "plainkmeans",
    "IDEC": "idec:images",
    "PICA": "pica:images,images=auto",
    "SPICE": "spice",
}
SCORES = {"accuracy": "accuracy", "nmi": "NMI", "ari": "ARI"}
_SHIFTED_TABLES = 8


def _baselines(*titles: str) -> dict[str, str]:
    return {title: BASELINES[title] for title in titles}


def scab_beats_all(bench: Bench) -> list[str]:
    """SCAB beats every baseline in accuracy, NMI and ARI on every data set."""
    runs = bench.runs(TASKS, SCABS | BASELINES)
    rows = [
        (f"{scab}: {name} against every baseline", runs[score], scab, list(BASELINES))
        for scab in SCABS
        for score, name in SCORES.items()
    ]
    return [contests(rows), means(runs["accuracy"], "Accuracy")]


def latent_ruv_and_dfc(bench: Bench) -> list[str]:
    """Latent RUV beats raw RUV. DFC degrades when there are many groups."""
    runs = bench.runs(TASKS, _baselines("RUV", "RUV latent", "DFC", "IDEC"))
    rows = [(f"Latent against raw RUV: {name}", runs[score], "RUV latent", ["RUV"]) for score, name in SCORES.items()]
    accuracy = runs["accuracy"].groupby(["task", "method"]).mean().unstack()
    by_groups = pd.DataFrame(
        {
            "Groups": {task: len(np.unique(bench.task(task).c)) for task in TASKS},
            "DFC's accuracy less IDEC's": (accuracy["DFC"] - accuracy["IDEC"]).map("{:+.3f}".format),
            "Less latent RUV's": (accuracy["DFC"] - accuracy["RUV latent"]).map("{:+.3f}".format),
        }
    )
    return [contests(rows), Detail(markdown(by_groups.sort_values("Groups").rename("`{}`".format), "Task"))]


def dfc_under_a_shift(bench: Bench) -> list[str]:
    """Not a claim, but a check of a baseline: DFC on three clear clusters in two batches that differ by a shift."""
    # The authors' code sums two terms over a batch of 512 rows, and over its pairs, where we take means.
    weights = {"Ours": {}, "Those of the authors' code": {"structure_weight": 51.2, "adversary_weight": 0.1 / 512}}
    table = {}
    for title, recipe in weights.items():
        right = []
        for seed in range(_SHIFTED_TABLES):
            rng = np.random.default_rng(seed)
            kind, batch = rng.integers(3, size=600), rng.integers(2, size=600)
            X = rng.normal(0, 3, (3, 10))[kind] + rng.normal(0, 6, (2, 10))[batch] + rng.normal(size=(600, 10))
            labels = DFC(3, recipe=recipe, random_state=seed).fit_predict(X, confounder=batch)
            within = min(metrics.ari(kind[batch == each], labels[batch == each]) for each in (0, 1))
            right.append(
                {"Right within each batch": within > 0.95, "Right across them": metrics.ari(kind, labels) > 0.95}
            )
        table[title] = pd.DataFrame(right).sum().map(f"{{}} of {_SHIFTED_TABLES}".format)
    return [Detail(markdown(pd.DataFrame(table).T, "Weights of the loss"))]


def continuous(bench: Bench) -> list[str]:
    """SCAB removes a continuous confounder."""
    runs = bench.runs(["rotated_fashion_continuous"], SCABS | _baselines("RUV", "k-means") | {"IDEC": "idec"})
    return [means(by_figure(runs[["accuracy", "nmi", "leakage"]]), "Method")]


def ablations(bench: Bench) -> list[str]:
    """Dropping the clustering module hurts, so does dropping the disentangling module, and dropping both is worst."""
    dropped = {
        "no clustering": "clustering=False",
        "no disentangling": "disentangling=False",
        "neither": "clustering=False,disentangling=False",
    }
    methods, rows = {}, []
    for scab, contender in SCABS.items():
        separator = "," if ":" in contender else ":"
        methods |= {scab: contender} | {f"{scab}, {name}": contender + separator + off for name, off in dropped.items()}
    accuracy = bench.runs(["rotated_fashion"], methods)["accuracy"]
    for scab in SCABS:
        rows += [(f"{scab} against {name}", accuracy, scab, [f"{scab}, {name}"]) for name in dropped]
    return [contests(rows), means(accuracy, "Accuracy")]


def partly_known(bench: Bench) -> list[str]:
    """With 0.1% to 100% of the confounder known, SCAB beats IDEC throughout, and does well from 1%."""
    shares = {f"rotated_fashion@{share}": f"{100 * share:g}%" for share in (0.001, 0.01)}
    shares["rotated_fashion"] = "100%"
    idec = bench.runs(["rotated_fashion"], _baselines("IDEC"))
    runs = pd.concat([bench.runs(shares, SCABS), *(idec.rename({"rotated_fashion": name}) for name in shares)])
    return [means(runs["accuracy"].rename(shares), "Accuracy, by the share that is known")]


def maps_and_centroids(bench: Bench) -> list[str]:
    """Groups overlap in SCAB's code and not in IDEC's, and its decoded centroids show each group."""
    figures, groups = {}, bench.task(PICTURED).c[:ROWS_ON_A_MAP].astype(str)
    for title, contender in (SCABS | _baselines("IDEC")).items():
        for seed in bench.seeds:
            run = bench.run(PICTURED, contender, seed)
            (found,) = audit(run["labels"][:ROWS_ON_A_MAP], groups, embedding=run["code"]).to_dict()["confounders"]
            figures[PICTURED, title, seed] = {key: found["embedding"][key] for key in ("mixing", "nonlinear_probe")}
    return [means(by_figure(by_run(figures)), "Method")]


def draw(bench: Bench, file: Path) -> None:
    """Above, each code by t-SNE in the colours of the groups. Below, each centroid decoded in each group."""
    from matplotlib.figure import Figure
    from sklearn.manifold import TSNE

    figure, seed, task = Figure((10, 6.6), layout="constrained"), bench.seeds[0], bench.task(PICTURED)
    maps, centroids = figure.subplots(2, 3)
    for axes, (title, contender) in zip(maps, (SCABS | _baselines("IDEC")).items(), strict=True):
        plane = TSNE(random_state=0).fit_transform(bench.run(PICTURED, contender, seed)["code"])
        axes.scatter(*plane.T, c=task.c[:ROWS_ON_A_MAP], s=4, cmap="viridis")
        axes.set_title(title)
    for axes, (title, contender) in zip(centroids, SCABS.items(), strict=False):
        decoded = [in_group.reshape(-1, *task.shape) for in_group in bench.run(PICTURED, contender, seed)["centroids"]]
        axes.imshow(np.hstack([np.vstack(column) for column in decoded]), cmap="gray", vmin=0, vmax=1)
        axes.set_title(f"{title}: centroids")
    for axes in figure.axes:
        axes.set_axis_off()
    figure.savefig(file, dpi=80)


CLAIMS = (
    scab_beats_all,
    latent_ruv_and_dfc,
    dfc_under_a_shift,
    continuous,
    ablations,
    partly_known,
    maps_and_centroids,
)
