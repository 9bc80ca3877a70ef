"""The claims of Zheng et al. 2023."""

import time
from dataclasses import replace

import numpy as np
import pandas as pd
from scipy.optimize import linear_sum_assignment

from benchmarks.claims.bench import Bench, by_run
from benchmarks.claims.tables import Detail, contests, markdown, means
from unconfound import FairMVC, FairMVCRecipe

TASKS = ["credit", "bank", "zafar"]
VARIANTS = {"C": "contrastive", "N": "non-contrastive"}
RECIPES = {"paper": "paper,", "default": ""}
FAIR = {
    f"{letter}, {recipe}": f"fair-mvc:{words}variant={variant}"
    for recipe, words in RECIPES.items()
    for letter, variant in VARIANTS.items()
}
UNFAIR = {f"{title}, NF": f"{contender},fairness_weight=0" for title, contender in FAIR.items()}
BASELINES = {"k-means": "kmeans", "Spectral": "spectral", "DEC": "dec", "Contrastive Clustering": "contrastive"}
_STEPS_IN_A_SWEEP = 300  # unless the run is thorough
SWEEPS = {
    "α": ("fairness_weight", (0.01, 0.1, 1, 5, 10)),
    "β": ("regulariser_weight", (0.001, 0.01, 0.1, 1, 10)),
    "γ": ("distance_weight", (0.01, 0.1, 1, 10, 20, 100)),
}


def fairness_and_accuracy(bench: Bench) -> list[str]:
    """NF beats the baselines in NMI. C and N beat them in balance."""
    runs = bench.runs(TASKS, FAIR | UNFAIR | BASELINES)
    nmi, balance = runs["nmi"], runs["balance_share"]
    rows = [(f"{title}: NMI against every baseline", nmi, title, list(BASELINES)) for title in UNFAIR]
    rows += [(f"{title}: balance against every baseline", balance, title, list(BASELINES)) for title in FAIR]
    return [contests(rows), means(nmi, "NMI"), Detail(means(balance, "Balance"))]


def group_counts(bench: Bench) -> list[str]:
    """Each cluster's group counts are closer to its class's than the baselines' are."""

    def distance(name: str, contender: str, seed: int) -> float:
        task, labels = bench.task(name), bench.run(name, contender, seed)["labels"]
        edges = np.arange(task.k + 1)
        found, true = (np.histogram2d(each, task.c, [edges, 2])[0] for each in (labels, task.y))
        clusters, classes = linear_sum_assignment(np.histogram2d(labels, task.y, edges)[0], maximize=True)
        return np.abs(found[clusters] - true[classes]).sum() / len(labels)

    figures = {
        (name, title, seed): {"distance": distance(name, contender, seed)}
        for name in TASKS
        for title, contender in (FAIR | BASELINES).items()
        for seed in bench.seeds
    }
    distances = by_run(figures)["distance"]
    rows = [(f"{title}: closeness against every baseline", -distances, title, list(BASELINES)) for title in FAIR]
    return [contests(rows), Detail(means(distances, "Counts' differences, over the rows"))]


def clean_and_damaged(bench: Bench) -> list[str]:
    """N beats C on clean data. C beats N with cells missing, and under noise."""
    clean = bench.runs(TASKS, FAIR)["nmi"]
    damaged = bench.runs(["credit_missing_25", "credit_missing_50", "credit_noisy_25"], FAIR)["nmi"]
    rows = [(f"Clean, {recipe}: N against C", clean, f"N, {recipe}", [f"C, {recipe}"]) for recipe in RECIPES]
    rows += [(f"Damaged, {recipe}: C against N", damaged, f"C, {recipe}", [f"N, {recipe}"]) for recipe in RECIPES]
    return [contests(rows), Detail(means(damaged, "NMI"))]


def no_attribute(bench: Bench) -> list[str]:
    """Both variants beat the baselines on data with no sensitive attribute."""
    nmi = bench.runs(["noisy_mnist"], FAIR | BASELINES)["nmi"]
    rows = [(f"{title}: NMI against every baseline", nmi, title, list(BASELINES)) for title in FAIR]
    return [contests(rows), Detail(means(nmi, "NMI"))]


def growth_of_time(bench: Bench) -> list[str]:
    """At full batch, C's time grows quadratically and N's linearly."""
    task, sizes = bench.task("zafar"), [1_000, 2_000, 5_000, 10_000]

    def seconds(variant: str, n_rows: int) -> float:
        ticks, recipe = [], replace(FairMVCRecipe.paper(variant), epochs=4)
        model = FairMVC(2, variant=variant, recipe=recipe, device="cpu")  # a GPU would hide the growth at these sizes
        model.set_params(progress=lambda *_: ticks.append(time.perf_counter()))
        model.fit([view[:n_rows] for view in task.views], confounder=task.c[:n_rows])
        return float(np.median(np.diff(ticks)))

    table = pd.DataFrame({f"{size:,} rows": [seconds(each, size) for each in VARIANTS.values()] for size in sizes})
    table["Fitted exponent"] = np.polyfit(np.log(sizes), np.log(table.T), 1)[0]
    return [markdown(table.set_axis(list(VARIANTS)).map("{:.3g}".format), "Seconds a step")]


def weights(bench: Bench) -> list[str]:
    """Raising α from 0.01 to 10 trades NMI for balance. β = 0.01 and γ = 10 to 20 are best."""
    columns = {}
    for letter, variant in VARIANTS.items():
        paper, methods = FAIR[f"{letter}, paper"] + ("" if bench.is_thorough else f",steps={_STEPS_IN_A_SWEEP}"), {}
        for symbol, (field, values) in SWEEPS.items():
            usual = getattr(FairMVCRecipe.paper(variant), field)
            methods |= {f"{symbol} = {each}": paper if each == usual else f"{paper},{field}={each}" for each in values}
        runs = bench.runs(["credit"], methods).droplevel("task")
        columns |= {f"{letter}: NMI": runs["nmi"], f"{letter}: balance": runs["balance_share"]}
    return [Detail(means(pd.concat(columns, names=["task"]), "Weight"))]


CLAIMS = (fairness_and_accuracy, group_counts, clean_and_damaged, no_attribute, growth_of_time, weights)
