"""The claims of Zheng et al. 2023."""

import time
from dataclasses import replace

import numpy as np
import pandas as pd
from scipy.optimize import linear_sum_assignment

from benchmarks.claims.bench import Bench
from unconfound import FairMVC, FairMVCRecipe

OURS = {"C": "fair-mvc", "N": "fair-mvc:variant=non-contrastive", "NF": "fair-mvc:fairness_weight=0"}
BASELINES = {"k-means": "kmeans", "spectral": "spectral", "DEC": "dec", "CC": "contrastive"}
# The paper's formulas, weights and number of steps, on batches of 500 rows: a full batch takes ten minutes a fit.
PAPER = "fair-mvc:paper,batch_size=500,epochs=100"
FIGURES = ["nmi", "balance_share"]


def fairness_and_accuracy(bench: Bench) -> pd.DataFrame:
    """NF beats the baselines in NMI. C and N beat them in balance."""
    return bench.table(["credit", "bank", "zafar"], OURS | BASELINES, FIGURES)


def group_counts(bench: Bench) -> pd.DataFrame:
    """Each cluster's group counts are closer to its class's than the baselines' are (rows off, over all rows)."""

    def distance(name: str, contender: str, seed: int) -> float:
        task, labels = bench.task(name), bench.labels(name, contender, seed)
        found, true = (np.histogram2d(each, task.c, [np.arange(task.k + 1), 2])[0] for each in (labels, task.y))
        clusters, classes = linear_sum_assignment(
            np.histogram2d(labels, task.y, np.arange(task.k + 1))[0], maximize=True
        )
        return np.abs(found[clusters] - true[classes]).sum() / len(labels)

    return pd.DataFrame(
        {
            title: {
                name: np.mean([distance(name, method, seed) for seed in bench.seeds])
                for name in ("credit", "bank", "zafar")
            }
            for title, method in (OURS | BASELINES).items()
        }
    )


def clean_and_damaged(bench: Bench) -> pd.DataFrame:
    """N beats C on clean data. C beats N with cells missing, and under noise."""
    tasks = ["credit", "credit_missing_25", "credit_missing_50", "credit_noisy_25"]
    methods = {"C": OURS["C"], "N": OURS["N"], "C paper": PAPER, "N paper": f"{PAPER},variant=non-contrastive"}
    return bench.table(tasks, methods, ["nmi"])


def no_attribute(bench: Bench) -> pd.DataFrame:
    """Both variants beat the baselines on data with no sensitive attribute."""
    return bench.table(["noisy_mnist", "mfeat"], {"C": OURS["C"], "N": OURS["N"]} | BASELINES, ["nmi"])


def growth_of_time(bench: Bench) -> pd.DataFrame:
    """At full batch, C's time grows quadratically and N's linearly (seconds a step, and the fitted exponent)."""
    task, sizes = bench.task("zafar"), [1_000, 2_000, 5_000, 10_000]

    def seconds(variant: str, n_rows: int) -> float:
        ticks, recipe = [], replace(FairMVCRecipe.paper(variant), epochs=4)
        model = FairMVC(2, variant=variant, recipe=recipe, progress=lambda *_: ticks.append(time.perf_counter()))
        model.fit([view[:n_rows] for view in task.views], confounder=task.c[:n_rows])
        return float(np.median(np.diff(ticks)))

    table = pd.DataFrame({v: [seconds(v, size) for size in sizes] for v in ("contrastive", "non-contrastive")}, sizes)
    table.loc["exponent"] = np.polyfit(np.log(sizes), np.log(table), 1)[0]
    return table


def weights(bench: Bench) -> pd.DataFrame:
    """Raising α from 0.01 to 10 trades NMI for balance. β = 0.01 and γ = 10 to 20 are best."""
    sweeps = [
        ("α", "fairness", (0.01, 1, 5, 10)),
        ("β", "regulariser", (0.001, 0.01, 0.1, 1)),
        ("γ", "distance", (0.1, 1, 10, 20, 100)),
    ]
    methods = {
        f"{name} = {value}": f"{PAPER},{term}_weight={value}" for name, term, values in sweeps for value in values
    }
    return bench.table(["credit"], methods, FIGURES).T


CLAIMS = (fairness_and_accuracy, group_counts, clean_and_damaged, no_attribute, growth_of_time, weights)
