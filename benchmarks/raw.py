"""The command on files as their owners have them: `python -m benchmarks.raw DATA [TASK ...]`.

Each folder of DATA/raw holds the files, truth.csv and task.json. That gives the only flags that the owner would pass,
the credit, and the adjusted Rand index of the field's usual pipeline. A refusal scores 0, and so do labels for the
wrong axis. Rows that get -1 count as one more cluster. The last lines say how well the warnings tell good results from
bad ones, and how much a run prints.
"""

import argparse
import io
import json
import tempfile
from contextlib import chdir, redirect_stderr, redirect_stdout
from pathlib import Path

import pandas as pd

from unconfound import cli, metrics

MODES = ("k given", "no k")
GOOD, BAD = 0.8, 0.3  # adjusted Rand indices


def run(folder: Path, arguments: list[str], truth: pd.Series) -> dict[str, float]:
    said = io.StringIO()
    with tempfile.TemporaryDirectory() as scratch, chdir(folder), redirect_stdout(said), redirect_stderr(said):
        out = Path(scratch, "out")
        is_refused = bool(cli.run(["cluster", *arguments, "--no-report", "--out", str(out)]))
        labels = None if is_refused else pd.read_csv(out / "labels.csv", dtype=str, keep_default_na=False)
    lines = said.getvalue().splitlines()
    figures = {
        "refused": is_refused,
        "warnings": sum(line.startswith("Warning:") for line in lines),
        "lines": len(lines),
    }
    if labels is None:
        return {"ari": 0.0, **figures}
    found = labels.set_index(labels.columns[0])["cluster"].reindex(truth.index)
    ari = 0.0 if found.isna().mean() > 0.5 else metrics.ari(truth, found.fillna("-1"))
    return {"ari": ari, "clusters": found.nunique(), **figures}


def runs(folder: Path, modes: list[str], seeds: list[int]) -> list[dict[str, object]]:
    about = json.loads((folder / "task.json").read_text())
    truth = pd.read_csv(folder / "truth.csv", dtype=str, keep_default_na=False).set_index("id")["class"]
    flags = {"k given": ["-k", str(truth.nunique())], "no k": []}
    peers = {"k given": about["peer_with_k"], "no k": about["peer_without_k"]}
    return [
        {"mode": mode, "kind": about["kind"], "task": folder.name, "classes": truth.nunique(), "peer": peers[mode]}
        | run(folder, [*about["arguments"], *flags[mode], "--seed", str(seed)], truth)
        for mode in modes
        for seed in seeds
    ]


def warnings_told(table: pd.DataFrame) -> str:
    good, bad = (table.loc[is_such, "warnings"] for is_such in (table["ari"] >= GOOD, table["ari"] < BAD))
    return (
        f"Results with an ARI of {GOOD} or more that draw no warning: {(good == 0).sum()} of {len(good)}\n"
        f"Results with an ARI under {BAD} that draw one: {(bad > 0).sum()} of {len(bad)}\n"
        f"Lines printed: {table['lines'].median():g} by the median run, and {table['lines'].max()} at most"
    )


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.raw", description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("tasks", nargs="*")
    parser.add_argument("--modes", nargs="+", choices=MODES, default=MODES)
    parser.add_argument("--seeds", nargs="+", type=int, default=[0])
    options = parser.parse_args()
    root = options.data.resolve() / "raw"
    folders = [root / task for task in options.tasks] or sorted(root.iterdir())
    table = pd.DataFrame([each for folder in folders for each in runs(folder, options.modes, options.seeds)])
    for mode, own in table.groupby("mode"):
        by_task = own.drop(columns="mode").groupby(["kind", "task"]).mean()
        by_kind = by_task[["peer", "ari"]].groupby("kind").mean()
        by_kind.loc["mean"] = by_task.mean()
        print(mode, by_task.round(3).to_string(), by_kind.round(3).to_string(), sep="\n\n", end="\n\n")
    print(warnings_told(table))


if __name__ == "__main__":
    main()
