"""The same table in every format, metadata in a second file, and the extra results."""

import io
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from tests.support import mixed, read_predicted
from unconfound import load, metrics

FLAGS = "--id code --confounder site -k 3 --no-report"


@pytest.fixture
def shop(run):
    table, _, site = mixed()
    table = table.assign(site=site, code=[f"{row:05}" for row in range(300)])
    table.to_csv("clean.csv", index=False)
    return table


def workbook(table, path):
    with pd.ExcelWriter(path, engine="openpyxl") as writer:
        pd.DataFrame({"note": ["see the next sheet"]}).to_excel(writer, sheet_name="About", index=False)
        table.to_excel(writer, sheet_name="Rows", index=False, startrow=2, startcol=1)
        writer.sheets["Rows"]["B1"] = "Customers in 2024"


WRITERS = {
    "t.tsv.gz": lambda table, path: table.to_csv(path, sep="\t", index=False),
    "t.csv.bz2": lambda table, path: table.to_csv(path, sep=";", decimal=",", date_format="%d.%m.%Y", index=False),
    "t.csv.xz": lambda table, path: table.assign(spend=table.spend.map("${:,.2f}".format, "ignore")).to_csv(
        path, index=False
    ),
    "t.xlsx": workbook,
    "t.parquet": lambda table, path: table.to_parquet(path),
    "t.jsonl": lambda table, path: table.to_json(path, orient="records", lines=True, date_format="iso"),
}


def test_every_format_and_standard_input_give_the_clean_files_result(run, shop, monkeypatch):
    run(f"cluster clean.csv {FLAGS} --out clean")
    clean = pd.read_csv("clean/labels.csv", dtype={"code": str})
    for name, write in WRITERS.items():
        write(shop, name)
        run(f"cluster {name} {FLAGS} --out out --overwrite")
        run(f"predict clean {name} --out again.csv --overwrite")
        for labels in (
            pd.read_csv("out/labels.csv", dtype={"code": str}),
            read_predicted("again.csv", dtype={"code": str}),
        ):
            pd.testing.assert_frame_equal(labels, clean, atol=1e-4, obj=name)
        assert Path("again.csv").read_text().splitlines()[8].startswith("00007,")

    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(Path("clean.csv").read_bytes())))
    run(f"cluster - {FLAGS} --out piped")
    assert Path("piped/labels.csv").read_bytes() == Path("clean/labels.csv").read_bytes()


@pytest.mark.parametrize(
    ("name", "content", "said"),
    [
        ("t.csv.gz", b"\x1f\x8b\x08\x00cut", "t.csv.gz cannot be read"),
        ("t.jsonl", b'{"a": 1}\n[1]\n', "Line 2 of t.jsonl"),
        ("t.h5ad", b"nonsense", "t.h5ad cannot be read"),
        ("t.csv", b",".join(b"c%d" % n for n in range(100_001)) + b"\n" + b"1," * 100_000 + b"1", "100,001 columns"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_file_is_named(run, name, content, said):
    Path(name).write_bytes(content)
    assert said in run(f"cluster {name} {FLAGS} --out out", expect=2).err


def test_metadata_is_joined_on_the_id_or_by_position(run, data):
    about = pd.DataFrame({"code": [f"r{row}" for row in range(240)], "site": data.batch, "noise": data.X[::-1, 0] * 99})
    np.save("X.npy", data.X)
    about.to_csv("about.csv", index=False)
    about[::-1].to_csv("reversed.csv", index=False)
    about[1:].to_csv("short.csv", index=False)
    data.frame.assign(code=about.code).to_csv("X.csv", index=False)
    assert "by position" in run(f"cluster X.npy --metadata about.csv {FLAGS} --out a").err
    run(f"cluster X.csv --metadata reversed.csv {FLAGS} --out b")
    run("predict a X.npy --metadata about.csv --out c.csv")
    first, second = (pd.read_csv(f"{out}/labels.csv", dtype=str).drop(columns="name") for out in "ab")
    assert first.equals(second)  # the names come from the columns' headings
    assert read_predicted("c.csv", dtype=str).equals(pd.read_csv("a/labels.csv", dtype=str))
    assert metrics.accuracy(data.truth, load("a").labels_) > 0.97
    assert "239 rows" in run(f"cluster X.npy --metadata short.csv {FLAGS} --out d", expect=2).err
    assert "--id code" in run("cluster X.csv --metadata reversed.csv --confounder site -k 3 --out d", expect=2).err


def test_both_commands_write_corrected_features_and_predict_the_embedding(run, shop):
    shop.assign(plan=shop.plan.replace("Gold", "=Gold")).to_csv("in.csv", index=False)
    run(f"cluster in.csv {FLAGS} --out out --method scab --correct-to north")
    said = run("predict out in.csv --out l.csv --embedding e.parquet --corrected c.csv --correct-to north").err
    pd.testing.assert_frame_equal(pd.read_parquet("e.parquet"), pd.read_parquet("out/embedding.parquet"))
    typed, defused = pd.read_parquet("out/corrected.parquet"), pd.read_csv("c.csv")
    assert list(typed) == list(defused) == list(shop.drop(columns="site"))
    np.testing.assert_allclose(typed.spend, defused.spend)
    assert abs(np.diff(typed.groupby(shop.site).spend.mean())) < 40 < 350 < np.diff(shop.groupby("site").spend.mean())
    assert "=Gold" in set(typed.plan)
    assert "'=Gold" in set(defused.plan)
    assert "leading apostrophe" in said


@pytest.mark.parametrize(
    ("flags", "said"),
    [
        ("--correct-to nort", "Did you mean 'north'"),
        ("--correct-to north --method fair-mvc", "Only Auto and SCAB"),
        ("--annotated", "neither"),
        ("--text pln", "Did you mean 'plan'"),
    ],
)
def test_a_result_that_cannot_be_made_is_refused_before_training(run, shop, flags, said):
    outcome = run(f"cluster clean.csv {FLAGS} --out out {flags}", expect=2)
    assert said in outcome.err
    assert "Training" not in outcome.err
