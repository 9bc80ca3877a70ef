"""Made-up data for files as users have them, and how a run on one is judged.

There are 240 rows, three planted clusters, and a batch effect that would otherwise decide the result. The right
behaviour is the result of the clean file. Only where a file is ambiguous may a message stand in for that.
"""

import io
import json
import re
import subprocess
from contextlib import redirect_stderr, redirect_stdout
from pathlib import Path

import anndata
import numpy as np
import openpyxl
import pandas as pd
import pytest
from scipy import sparse
from sklearn.metrics import adjusted_rand_score

from unconfound import cli

N_ROWS, N_GENES, N_CLUSTERS = 240, 300, 3
ORDER = np.random.default_rng(0).permutation(N_ROWS)
KIND, SITE = ORDER % N_CLUSTERS, ORDER // N_CLUSTERS % 2
IDS = [f"s{row:03}" for row in range(N_ROWS)]
BATCH = np.array(["east", "west"])[SITE]
FEATURES = ["length", "width", "mass", "speed", "depth", "heat"]
GENES = [f"ENSG{gene:011}" for gene in range(N_GENES)]

BY_ID = ("--id", "id", "--confounder", "batch")
BY_ROW_NAMES = ("--confounder", "batch")
WITH_METADATA = ("--metadata", "about.csv", *BY_ID)

with_control = pytest.mark.parametrize("is_control", [True, False], ids=["control", "case"])


# Made-up data


def measurements(site=SITE, shift=9.0):
    """Every column tells the clusters apart, and every column is shifted further by the batch."""
    centres = 3.0 * np.array([[0, 1, 2, 0, 2, 1], [1, 2, 0, 2, 1, 0], [2, 0, 1, 1, 0, 2]])
    noise = np.random.default_rng(1).normal(0, 0.4, (N_ROWS, len(FEATURES)))
    return pd.DataFrame(20 + centres[KIND] + shift * site[:, None] + noise, columns=FEATURES).round(3)


def labelled(features):
    return pd.concat([pd.DataFrame({"id": IDS, "batch": BATCH}), features], axis=1)


def table():
    return labelled(measurements())


def counts():
    """Each cluster raises 50 genes and the batch moves all of them. Cells differ widely in depth."""
    rng = np.random.default_rng(2)
    markers = np.where(np.arange(N_GENES) // 50 == KIND[:, None], 8.0, 1.0)
    rates = rng.lognormal(0, 0.6, N_GENES) * markers * rng.lognormal(0, 0.6, (2, N_GENES))[SITE]
    return rng.poisson(rates * rng.lognormal(0, 0.6, (N_ROWS, 1))).astype(np.float32)


def cells(matrix, names=GENES):
    obs = pd.DataFrame({"batch": pd.Categorical(BATCH)}, index=IDS)
    return anndata.AnnData(sparse.csr_matrix(matrix), obs, pd.DataFrame(index=names))


def write_metadata():
    pd.DataFrame({"id": IDS, "batch": BATCH}).sample(frac=1, random_state=0).to_csv("about.csv", index=False)


def write_csv_with_rows_under_the_header(*rows):
    frame = table()
    pd.concat([pd.DataFrame(rows, columns=frame.columns), frame]).to_csv("in.csv", index=False)


def sheet_rows(frame):
    return [list(frame), *frame.to_numpy().tolist()]


def write_workbook(sheets, hidden=()):
    book = openpyxl.Workbook()
    book.remove(book.active)
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        sheet.sheet_state = "hidden" if name in hidden else "visible"
        for row in rows:
            sheet.append(row)
    book.active = len(sheets) - 1
    book.save("in.xlsx")


# Running and judging


def command(*arguments):
    with redirect_stdout(io.StringIO()) as out, redirect_stderr(io.StringIO()) as err:
        code = cli.run(arguments)
    return subprocess.CompletedProcess(arguments, code, out.getvalue(), err.getvalue())


def cluster(path, *flags, how=("--method", "ruv")):
    return command("cluster", path, *flags, *how, "--clusters", str(N_CLUSTERS), "--no-report", "--out", "out")


def cluster_by_default(path, *flags):
    return cluster(path, *flags, how=("--effort", "quick"))


def read_labels(path="out/labels.csv"):
    frame = pd.read_csv(path, dtype=str, keep_default_na=False)
    return frame.set_index(frame.columns[0])["cluster"]


def assert_planted(labels, truth=KIND):
    score = adjusted_rand_score(truth, labels)
    assert score >= 0.95, f"the ARI is {score:.2f}"


def assert_recovered(run, ids=IDS, path="out/labels.csv"):
    assert run.returncode == 0, run.stderr
    labels, ids = read_labels(path), [str(each) for each in ids]
    assert len(labels) == len(ids), f"{len(labels)} rows came back, not {len(ids)}"
    has_the_ids = set(labels.index) == set(ids)
    assert has_the_ids, f"the ids are {list(labels.index[:3])}, not {ids[:3]}"
    assert_planted(labels[ids])


def names_the_cause(run, pattern):
    """Whether an error or a warning matches. Notices do not count."""
    return re.search(rf"^(Error|Warning): .*({pattern})", run.stderr, re.IGNORECASE | re.MULTILINE) is not None


def assert_only_measurements_are_features():
    """Then the model labels a file that holds nothing else."""
    table().to_csv("plain.csv", index=False)
    run = command("predict", "out", "plain.csv", "--id", "id", "--out", "again.csv")
    assert run.returncode == 0, run.stderr


def audited_groups():
    """The rows in each group of the confounder, as the audit counted them."""
    shares = json.loads(Path("out/audit.json").read_text())["confounders"][0]["shares"]
    return dict(zip(shares["groups"], np.sum(shares["counts"], 0).tolist(), strict=True))
