"""`scan`, `contrast` and `--sample`, as typed."""

from pathlib import Path

import numpy as np
import pandas as pd


def test_scan_ends_with_a_command_that_runs(run, table):
    table.drop(columns="batch").to_csv("in.csv", index=False)
    table[["name", "batch"]].assign(coin=np.arange(240) // 120).sample(frac=1, random_state=0).to_csv(
        "meta.csv", index=False
    )
    lines = run("scan in.csv --id name --metadata meta.csv --column kind").out.splitlines()
    assert [line.split()[0] for line in lines[:4]] == ["column", "batch", "kind", "coin"]
    assert "--drop kind --confounder batch" in lines[-1]
    run(f"{lines[-1].removeprefix('unconfound')} --method kmeans -k 3 --no-report")
    assert "--metadata" in run("scan in.csv", expect=2).err


def test_contrast_writes_both_tables_and_a_dot_for_each_sample(run, table):
    donor = np.arange(240) % 6
    table = table.assign(donor=[f"<b>{each}" for each in donor], arm=np.where(np.arange(240) < 120, "=drug", "control"))
    feature = table.filter(like="level").columns[0]
    table.loc[table.arm != "control", feature] += 50
    table.to_csv("in.csv", index=False)
    run("cluster in.csv --id name --confounder arm --drop kind,batch,donor --method ruv -k 2 --no-report --out out")
    line = "contrast out in.csv --condition arm --sample donor --out found"
    assert "Paired samples: '=drug' (6) against 'control' (6)." in run(line).out

    abundance, features = pd.read_csv("found/abundance.csv"), pd.read_csv("found/features.csv")
    assert abundance.cluster.tolist() == [0, 1]
    assert set(features.condition) == {"'=drug"}
    assert set(features.query("q < 0.05").feature) == {feature}
    page = Path("found/contrast.html").read_text()
    assert page.count("<circle") == 4 * 12
    assert "<b>0" not in page

    assert "--overwrite" in run(line, expect=2).err
    assert "too few samples" in run(f"{line.replace('donor', 'arm')} --overwrite", expect=2).err
    table[::-1].to_csv("in.csv", index=False)
    assert "not the 240 rows" in run(f"{line} --overwrite", expect=2).err
