"""The keys of audit.json and the columns of the result files, one promise a line in outputs.txt.

Lines are only ever added. A column is pinned with its position, so a new one goes after the old ones.
"""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from tests.cli.conftest import run  # noqa: F401
from tests.support import planted

# The keys of these are names from the user's data.
OPEN_MAPPINGS = ("cells", "checksums", "small_groups")
COLUMNS = "--id name --confounder batch --confounder sex --truth kind"


@pytest.fixture
def _table(tmp_path):
    """Rows that fill in the optional parts of an audit: with a small group, a lopsided cluster and a proxy."""
    data = planted(effect=4.0)
    rng = np.random.default_rng(0)
    table = data.frame.assign(
        name=[f"row{row}" for row in range(240)],
        batch=data.batch,
        sex=np.where(rng.random(240) < np.take([0.0, 0.5, 0.9], data.truth), "f", "m"),
        dose=np.where(data.truth == 0, "low", "high"),
        kind=data.truth,
    )
    table.loc[:19, "batch"] = "b3"
    table.to_csv(tmp_path / "in.csv", index=False)
    table.assign(label=np.where(table.batch == "b0", -1, table.kind)).to_csv(tmp_path / "labelled.csv", index=False)


def keys(value, path=""):
    """The path of every key, at any depth. `[]` stands for each item of a list."""
    if isinstance(value, list):
        for item in value:
            yield from keys(item, f"{path}[]")
    elif isinstance(value, dict) and not path.endswith(OPEN_MAPPINGS):
        for key, item in value.items():
            yield f"{path}.{key}"
            yield from keys(item, f"{path}.{key}")


def audit_keys(folder):
    return {f"audit.json: {key}" for key in keys(json.loads(Path(folder, "audit.json").read_text("utf-8")))}


def columns(title, path, most=None):
    table = pd.read_parquet(path) if path.endswith(".parquet") else pd.read_csv(path)
    return {f"{title}: {name} (at {position})" for position, name in enumerate(table.columns[:most])}


@pytest.mark.usefixtures("_table")
def test_no_key_or_column_went_moved_or_slipped_in(run):  # noqa: F811
    # The bound must move some rows, which adds keys, but a tight one takes long to solve.
    run(f"cluster in.csv {COLUMNS} --keep dose -k auto --max-gap 0.3 --stability 1 --no-report --out full")
    run(f"cluster in.csv {COLUMNS} -k 3 --method kmeans --no-report --out plain")
    run(f"audit labelled.csv {COLUMNS} --labels label --no-report --out audited")
    run("predict full in.csv --out blind.csv --embedding new.parquet")
    run("predict full in.csv --adapt --out adapted.csv")
    run("predict full in.csv --max-gap 0.6 --out bounded.csv")
    run(f"compare in.csv {COLUMNS} -k 3 --method kmeans --seeds 1 --out compared")

    # The width of an embedding depends on the data, so only the id and the first two dimensions are pinned.
    found = {
        *audit_keys("full"),
        *audit_keys("audited"),
        *columns("labels.csv", "plain/labels.csv"),
        *columns("labels.csv with a bound and --stability", "full/labels.csv"),
        *columns("predict --adapt", "adapted.csv"),
        *columns("embedding.parquet", "full/embedding.parquet", most=3),
        *columns("predict", "blind.csv"),
        *columns("predict with a bound", "bounded.csv"),
        *columns("predict --embedding", "new.parquet", most=3),
        *columns("compare.csv with --truth", "compared/compare.csv"),
    }
    pinned = set(Path(__file__).with_name("outputs.txt").read_text("utf-8").splitlines())
    assert not pinned - found, "these would break users' programs"
    assert sorted(found - pinned) == [], "add these to outputs.txt if they are meant to stay for good"
