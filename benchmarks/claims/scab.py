"""The claims of Yao et al. 2023."""

import numpy as np
import pandas as pd

from benchmarks.claims.bench import Bench
from unconfound import IDEC, SCAB, audit

TASKS = ["faces", "office", "har", "cifar10_c", "rotated_fashion", "mnist_usps"]
# The baselines get convolutions and warps where a task has images. Elsewhere PICA gets noise in their place.
ESTIMATORS = {
    "SCAB": "scab",
    "RUV": "ruv",
    "RUV latent": "ruv:variant=latent",
    "ISM": "ism",
    "DFC": "dfc:images",
    "k-means": "plainkmeans",
    "IDEC": "idec:images",
    "PICA": "pica:images,images=auto",
    "SPICE": "spice",
}
SCORES = ["accuracy", "nmi", "ari"]


def _of(*titles: str) -> dict[str, str]:
    return {title: ESTIMATORS[title] for title in titles}


def scab_beats_all(bench: Bench) -> pd.DataFrame:
    """SCAB beats every baseline in accuracy, NMI and ARI on every data set."""
    return bench.table(TASKS, ESTIMATORS, SCORES)


def latent_ruv_and_dfc(bench: Bench) -> pd.DataFrame:
    """Latent RUV beats raw RUV. DFC degrades when there are many groups."""
    table = bench.table(TASKS, _of("RUV", "RUV latent", "DFC", "SCAB"), ["accuracy"]).droplevel(1)
    return table.assign(groups=[len(np.unique(bench.task(name).c)) for name in table.index]).sort_values("groups")


def continuous(bench: Bench) -> pd.DataFrame:
    """SCAB removes a continuous confounder."""
    return bench.table(["rotated_fashion_continuous"], _of("SCAB", "RUV", "k-means"), ["accuracy", "leakage"])


def ablations(bench: Bench) -> pd.DataFrame:
    """Dropping the clustering module hurts, so does dropping the disentangling module, and dropping both is worst."""
    methods = {
        "SCAB": "scab",
        "no clustering": "scab:clustering=False",
        "no disentangling": "scab:disentangling=False",
        "neither": "scab:clustering=False,disentangling=False",
    }
    return bench.table(["faces", "office", "har", "rotated_fashion"], methods, ["accuracy"])


def partly_known(bench: Bench) -> pd.DataFrame:
    """With 0.1% to 100% of the confounder known, SCAB beats IDEC throughout, and does well from 1%."""
    table = bench.table([f"rotated_fashion@{share}" for share in (0.001, 0.01, 0.1, 1)], _of("SCAB"), ["accuracy"])
    return table.assign(IDEC=bench.table(["rotated_fashion"], _of("IDEC"), ["accuracy"]).iloc[0, 0])


def maps_and_centroids(bench: Bench) -> pd.DataFrame:
    """Groups overlap in SCAB's code and not in IDEC's, and its centroids show each group. See the two reports."""
    task, rows = bench.task("faces"), {}
    images = task.X.reshape(-1, *task.shape)
    for method in (SCAB, IDEC):
        model = method(
            task.k, recipe={"image_steps": 600} if method is IDEC else "default", random_state=bench.seeds[0]
        )
        result = audit(model.fit(images, confounder=task.c), task.c, X=images)
        result.to_html(bench.out / f"{method.__name__}.html")
        rows[method.__name__] = result.to_dict()["confounders"][0]["embedding"]
    return pd.DataFrame(rows)


CLAIMS = (scab_beats_all, latent_ruv_and_dfc, continuous, ablations, partly_known, maps_and_centroids)
