"""Mapping from raw counts, with each class in turn left out of the reference: `python -m benchmarks.unseen DATA`.

The first half of the groups is the reference, and the rest the query, on which nothing is fitted beforehand.
"flagged" is the share of the left-out class that a tool leaves unassigned, "false alarms" that of the known classes,
and "accuracy" is on the rest of those.
"""

from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.decomposition import PCA
from sklearn.linear_model import LogisticRegression
from sklearn.neighbors import NearestNeighbors
from sklearn.preprocessing import normalize

from benchmarks.parts import main
from unconfound import Auto

_FILES = ("sc_pbmc_ifnb_counts", "real/pancreas_mice", "real/pancreas_species")
_FEWEST = 15  # rows of the left-out class in the query
_SHIFT_STEPS = 5


def ours(cells: pd.DataFrame, about: pd.DataFrame, query: pd.DataFrame, groups: pd.Series, seed: int) -> np.ndarray:
    has_groups = about["group"].nunique() > 1
    model = Auto(random_state=seed).fit(cells, confounder=about["group"] if has_groups else None, known=about["class"])
    return model.map(query, confounder=groups if has_groups else None)["label"].to_numpy(str)


def simple(cells: pd.DataFrame, about: pd.DataFrame, query: pd.DataFrame, groups: pd.Series, seed: int) -> np.ndarray:
    """Logistic regression on 30 components. A row is new if it lies further out than 99% of a held-out third."""
    old, new = (np.log1p(1e4 * normalize(each.to_numpy(np.float32), "l1")) for each in (cells, query))
    is_held = np.random.default_rng(seed).random(len(old)) < 1 / 3
    classes = about["class"].to_numpy()[~is_held]
    pca = PCA(30, random_state=seed).fit(old[~is_held])
    unit = pca.transform(old[~is_held]).std()
    seen, held, new = (pca.transform(rows) / unit for rows in (old[~is_held], old[is_held], new))
    classifier = LogisticRegression(max_iter=500).fit(seen, classes)
    means = pd.DataFrame(seen).groupby(classes).mean()
    for _ in range(_SHIFT_STEPS):
        labels = classifier.predict(new)
        new -= np.median(new - means.loc[labels].to_numpy(), 0)
    search = NearestNeighbors(n_neighbors=5).fit(normalize(seen))
    usual, scores = (search.kneighbors(normalize(rows))[0].mean(1) for rows in (held, new))
    return np.where(scores > np.quantile(usual, 0.99), "unassigned", labels)


def left_out_classes(data: Path, seeds: list[int]) -> pd.DataFrame:
    runs = []
    for name in _FILES:
        file = np.load(data / f"{name}.npz")
        counts = pd.DataFrame(file["counts" if "counts" in file else "X"], columns=file["genes"])
        about = pd.DataFrame({"class": file["y"], "group": file["c"]}).astype(str)
        groups = np.unique(about["group"])
        in_query = about["group"].isin(groups[len(groups) // 2 :])
        truth = about["class"][in_query]
        for left_out, size in truth.value_counts().items():
            if not _FEWEST <= size < len(truth) / 2:
                continue
            kept = ~in_query & (about["class"] != left_out)
            is_known = truth.isin(about["class"][kept])
            for tool, seed in ((tool, seed) for tool in (ours, simple) for seed in seeds):
                labels = tool(counts[kept], about[kept], counts[in_query], about["group"][in_query], seed)
                is_flagged = labels == "unassigned"
                figures = {
                    "flagged": is_flagged[truth == left_out].mean(),
                    "false alarms": is_flagged[is_known].mean(),
                    "accuracy": (labels == truth)[is_known & ~is_flagged].mean(),
                }
                runs.append({"tool": tool.__name__, "task": Path(name).name, **figures})
    by_task = pd.DataFrame(runs).groupby(["tool", "task"]).mean()
    means = by_task.groupby("tool").mean().assign(task="mean").set_index("task", append=True)
    return pd.concat([by_task, means])


if __name__ == "__main__":
    main("unseen", __doc__, left_out_classes)
