"""What samples, `contrast`, `scan` and `correct` are worth: `python -m benchmarks.questions DATA [--parts ...]`."""

import argparse
import warnings
from itertools import combinations, product
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks import tasks
from unconfound import Auto, Inputs, UnconfoundWarning, audit, contrast, scan

ALPHA = 0.05
INTERFERON_GENES = ("ISG15", "ISG20", "IFIT1", "IFIT3", "IFI6", "MX1", "OAS1", "LY6E", "CXCL10", "RSAD2")
MIX = np.array([5, 5, 10, 10, 15, 15, 20, 20]) / 100
LIKENESS = 100  # of the donors' mixes, as a Dirichlet's concentration: a share of 5% varies by about 2 points
LEAST_EFFECT = 0.01  # of the variance that a task's confounder must explain, to count as having an effect


def _blood(data: Path) -> tuple[pd.DataFrame, pd.DataFrame]:
    file = np.load(data / "sc_pbmc_ifnb_counts.npz")
    cells = pd.DataFrame({"type": file["cell_types"][file["y"]], "stimulated": file["c"], "donor": file["donor"]})
    return pd.DataFrame(file["X"], columns=file["genes"]), cells


def _alarms(labels: np.ndarray, condition: np.ndarray, sample: np.ndarray) -> dict[str, float]:
    (by_samples,) = audit(labels, condition, sample=sample).to_dict()["confounders"]
    abundance = contrast(labels, condition=condition, sample=sample).abundance
    return {
        "audit by rows": audit(labels, condition).p_value < ALPHA,
        "audit by samples": by_samples["clusters"]["p_value"] < ALPHA,
        "its worst cell": by_samples["shares"]["skewed"] is not None,
        "abundance, each p": (abundance["p"] < ALPHA).mean(),
        "abundance, any q": (abundance["q"] < ALPHA).any(),
        "first cluster's q": abundance["q"][0] < ALPHA,
    }


def _made_up(seed: int, n_cases: int = 6, factor: float = 1, depth: float = 1) -> tuple[np.ndarray, ...]:
    """Twelve donors of about 500 rows. In the cases, the first class has `factor` times its odds."""
    rng = np.random.default_rng(seed)
    mixes = rng.dirichlet(LIKENESS * MIX, 12)
    mixes[:n_cases, 0] *= factor
    sizes = (rng.lognormal(np.log(500), 0.5, 12) * np.where(np.arange(12) < n_cases, depth, 1)).astype(int)
    labels = np.concatenate(
        [rng.choice(len(MIX), size, p=mix / mix.sum()) for size, mix in zip(sizes, mixes, strict=True)]
    )
    donor = np.repeat(np.arange(12), sizes)
    return labels, donor < n_cases, donor


def _splits(donor: np.ndarray) -> list[np.ndarray]:
    """The 35 ways to halve eight donors."""
    return [np.isin(donor, [0, *others]) for others in combinations(range(1, 8), 3)]


def _swaps(cells: pd.DataFrame) -> list[np.ndarray]:
    """The 35 ways to swap the conditions of half the donors, which leaves a paired design with no effect."""
    return [cells["stimulated"].to_numpy() ^ half for half in _splits(cells["donor"].to_numpy())]


def shares(data: Path) -> pd.DataFrame:
    """How often each test of the clusters' shares fires. Only the last line has something to find."""
    _, cells = _blood(data)
    types, donor = cells["type"].to_numpy(), cells["donor"].to_numpy()
    seeds = range(200)
    trials = {
        "pbmc, donors halved": ((types, split, donor) for split in _splits(donor)),
        "pbmc, pairs swapped": ((types, swap, donor) for swap in _swaps(cells)),
        "made up, 6 and 6": map(_made_up, seeds),
        "made up, 3 and 9, a third the rows": (_made_up(seed, 3, depth=1 / 3) for seed in seeds),
        "made up, paired": ((labels, case, donor % 6) for labels, case, donor in map(_made_up, seeds)),
        "made up, first class tripled": (_made_up(seed, factor=3) for seed in seeds),
    }
    return pd.DataFrame({name: pd.DataFrame([_alarms(*each) for each in own]).mean() for name, own in trials.items()}).T


def _made_up_counts(seed: int, n_donors: int, *, is_paired: bool) -> tuple:
    rng = np.random.default_rng(seed)
    unit = np.repeat(np.arange(2 * n_donors), 50)
    sample = unit % n_donors if is_paired else unit
    donors, units = rng.lognormal(0, 0.25, (2, 2 * n_donors, 400))
    counts = rng.poisson(rng.lognormal(-1, 1.2, 400) * donors[sample] * units[unit])
    return unit * 0, counts, unit < n_donors, sample


def _feature_alarms(labels: np.ndarray, X: np.ndarray, condition: np.ndarray, sample: np.ndarray, matrix: str) -> dict:
    table = contrast(labels, X, condition=condition, sample=sample, inputs=Inputs(matrix=matrix)).features
    return {
        "each p": (table["p"] < ALPHA).mean(),
        "each p < .001": (table["p"] < 0.001).mean(),
        "any q": (table["q"] < ALPHA).any(),
        "findings": (table["q"] < ALPHA).sum(),
    }


def features(data: Path) -> pd.DataFrame:
    """How often the tests of features fire where there is nothing to find."""
    counts, cells = _blood(data)
    is_taken = cells["type"].isin(["CD14+ Monocytes", "CD4 T cells"])
    counts, cells = counts[is_taken].iloc[:, ::4], cells[is_taken]
    types, donor = cells["type"].to_numpy(), cells["donor"].to_numpy()
    trials = {
        "pbmc, donors halved": [(types, counts.to_numpy(), split, donor) for split in _splits(donor)[::3]],
        "made up, 3 and 3": [_made_up_counts(seed, 3, is_paired=False) for seed in range(12)],
        "made up, 6 and 6": [_made_up_counts(seed, 6, is_paired=False) for seed in range(12)],
        "made up, 4 pairs": [_made_up_counts(seed, 4, is_paired=True) for seed in range(12)],
    }
    found = {
        (name, matrix): pd.DataFrame([_feature_alarms(*each, matrix) for each in own]).mean()
        for (name, own), matrix in product(trials.items(), ["counts", "numbers"])
    }
    return pd.DataFrame(found).T


def interferon(data: Path) -> pd.DataFrame:
    """The paired contrast of stimulation, in the clusters that Auto finds."""
    counts, cells = _blood(data)
    model = Auto(random_state=0).fit(counts, confounder=cells["stimulated"])
    table = contrast(model, counts, condition=cells["stimulated"], sample=cells["donor"]).features
    is_found = table["q"] < ALPHA
    is_known = table["feature"].isin(INTERFERON_GENES)
    marks = {
        "tested": True,
        "found": is_found,
        "known, tested": is_known,
        "known, found up": is_known & is_found & (table["effect"] > 0),
    }
    summary = pd.DataFrame(marks).groupby(table["cluster"]).sum()
    best = table.groupby("cluster")["feature"].agg(lambda names: " ".join(names[:4]))
    return summary.assign(rows=pd.Series(np.bincount(model.labels_)), best=best)


def scans(data: Path) -> pd.DataFrame:
    """Where the confounder ranks among decoys, of which two are made from it."""
    lines = {}
    for name, build in (tasks.CONFOUNDED | tasks.REAL | tasks.MORE).items():
        task = build(data)
        if task.c is None:
            continue
        rng, n_rows = np.random.default_rng(0), len(task.y)
        groups = pd.qcut(task.c, 4, labels=False) if task.c.dtype.kind == "f" else task.c
        decoys = {f"{count} values": rng.integers(count, size=n_rows).astype(str) for count in (2, 5, 20, n_rows // 4)}
        decoys |= {"noise": rng.normal(size=n_rows), "id": [f"row{row}" for row in range(n_rows)]}
        decoys["divided"] = groups * 3 + rng.integers(3, size=n_rows)
        decoys["blurred"] = np.where(rng.random(n_rows) < 0.7, groups, rng.permutation(groups))
        table = scan(task.X, decoys | {"confounder": task.c}).set_index("column")
        unrelated = table.drop(["confounder", "divided", "blurred"], errors="ignore")
        lines[name] = {
            "explained": table["explained"]["confounder"],
            "first": table.index[0],
            "decoys under .05": (unrelated["p"] <= ALPHA).mean(),
        }
    table = pd.DataFrame(lines).T.infer_objects()
    with_effect = table[table["explained"] >= LEAST_EFFECT]
    print(f"First on {(table['first'] == 'confounder').sum()} of {len(table)} tasks, and on", end=" ")
    print(f"{(with_effect['first'] == 'confounder').sum()} of the {len(with_effect)} with an effect.")
    print(f"Unrelated decoys have p <= {ALPHA} at a rate of {table['decoys under .05'].mean():.3f}.")
    return table


def translations(data: Path) -> pd.DataFrame:
    """How often a sentence's nearest in the first language, by cosine, is its translation."""
    file = np.load(data / "sib200.npz")
    X, language = file["X"].astype(np.float32), file["c"]

    def matched(vectors: np.ndarray, languages: np.ndarray) -> list[float]:
        vectors = vectors / np.linalg.norm(vectors, axis=1, keepdims=True)
        first, *others = (vectors[languages == each] for each in np.unique(languages))
        return [((each @ first.T).argmax(1) == np.arange(len(first))).mean() for each in others]

    sentence = pd.Series(language).groupby(language).cumcount().to_numpy()
    everything = np.ones(len(X), bool)
    trials = {
        "all rows": (everything, everything),
        "new sentences": (sentence % 2 == 0, sentence % 2 == 1),
        "last language new": (language < 3, everything),
    }
    lines = {}
    for name, (fitted, scored) in trials.items():
        model = Auto(random_state=0).fit(X[fitted], confounder=language[fitted])
        means = pd.DataFrame(X).groupby(np.where(fitted | (name == "last language new"), language, -1)).mean()
        ways = {"raw": X, "less the means": X - means.loc[language].to_numpy()}
        lines |= {(name, way): matched(each[scored], language[scored]) for way, each in ways.items()}
        lines[name, "correct"] = matched(model.correct(X[scored], confounder=language[scored]), language[scored])
    return pd.DataFrame(lines).T


PARTS = {part.__name__: part for part in (shares, features, interferon, scans, translations)}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=list(PARTS))
    arguments = parser.parse_args()
    warnings.simplefilter("ignore", UnconfoundWarning)
    for name in arguments.parts:
        print(f"\n{name}: {PARTS[name].__doc__}")
        print(PARTS[name](arguments.data).to_string(float_format="{:.3f}".format), flush=True)


if __name__ == "__main__":
    main()
