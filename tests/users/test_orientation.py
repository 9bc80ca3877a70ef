"""Tables whose samples are columns."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from tests.users.made_up import BATCH, GENES, IDS, N_GENES, command, counts
from unconfound import InputError, UnconfoundWarning
from unconfound.io.assembly import Columns, for_fit
from unconfound.io.table import ReadOptions

SAMPLES = IDS[:12]
WORDS = [f"thing {chr(97 + number % 26)}{chr(97 + number // 26)}" for number in range(N_GENES)]
VALUES = np.round(counts()[:12] * np.random.default_rng(0).lognormal(0, 2, N_GENES))


def write(names, heading="", path="in.tsv", **annotations):
    pd.DataFrame(VALUES.T, pd.Index(names, name=heading), SAMPLES).assign(**annotations).to_csv(path, sep="\t")
    pd.DataFrame({"#SampleID": SAMPLES, "batch": BATCH[:12]})[::-1].to_csv("about.csv", index=False)


def read(path="in.tsv", samples_in=None, **flags):
    return for_fit(Path(path), ReadOptions(samples_in=samples_in), Columns(**flags))


def assert_samples_are_rows(rows):
    assert rows.ids.tolist() == SAMPLES
    np.testing.assert_array_equal(rows.dataset.views["X"], VALUES)


@pytest.mark.parametrize("names", [WORDS, range(N_GENES)], ids=["words", "numbers"])
def test_the_ids_of_the_metadata_settle_it(names):
    write(names, "id", **{"Peptide counts": ["6;2", "3", "3"] * 100, "Length": 900, "about": "a protein"})
    rows = read(metadata=Path("about.csv"), confounders=["batch"])
    assert_samples_are_rows(rows)
    assert rows.confounder["batch"].tolist() == list(BATCH[:12])


def test_numbers_that_the_metadata_does_not_list_are_no_sample():
    write(WORDS, iBAQ=5.0)
    with pytest.warns(UnconfoundWarning, match="does not list 'iBAQ'"):
        assert_samples_are_rows(read(metadata=Path("about.csv")))


def test_metadata_about_the_rows_leaves_numbered_columns_alone():
    pd.DataFrame(VALUES.T).to_csv("in.csv")
    pd.DataFrame({"batch": ["a", "b"] * 150}).to_csv("about.csv")
    assert read("in.csv", metadata=Path("about.csv")).dataset.shape[0] == N_GENES


@pytest.mark.parametrize(("names", "heading"), [(GENES, ""), (range(N_GENES), "#OTU ID")], ids=["genes", "qiime"])
def test_the_names_of_features_settle_it(names, heading):
    write(names, heading, Length=900)
    assert_samples_are_rows(read())
    assert read(samples_in="rows").dataset.shape[0] == N_GENES


def test_features_go_by_their_names_wherever_those_stand():
    write(WORDS, "name", Length=range(900, 900 + N_GENES))
    pd.read_csv("in.tsv", sep="\t").iloc[:, ::-1].to_csv("in.tsv", sep="\t", index=False)
    assert list(read(metadata=Path("about.csv")).dataset.views["X"]) == WORDS


def test_samples_that_the_metadata_spells_otherwise_are_not_paired_by_position():
    write(GENES)
    Path("about.csv").write_text(Path("about.csv").read_text().replace("s0", "S-"))
    with pytest.raises(InputError, match="Spell them alike"):
        read(metadata=Path("about.csv"))


def test_taxa_go_by_their_lineages():
    write(range(N_GENES), "#OTU ID", taxonomy="k__Bacteria; g__Blautia; s__")
    Path("in.tsv").write_text("# Constructed from biom file\n" + Path("in.tsv").read_text())
    assert list(read().dataset.views["X"])[:2] == ["k__Bacteria; g__Blautia (0)", "k__Bacteria; g__Blautia (1)"]


def test_a_doubt_is_a_question_and_the_model_then_knows():
    write(WORDS)
    fit = ["cluster", "in.tsv", "-k", "2", "--method", "kmeans", "--no-report", "--out", "out"]
    assert "--samples-in rows or --samples-in columns" in command(*fit).stderr
    assert command(*fit, "--samples-in", "columns").returncode == 0
    assert command("predict", "out", "in.tsv", "--out", "again.csv").returncode == 0
    assert pd.read_csv("again.csv")["sample"].tolist() == SAMPLES


def test_statistics_of_genes_are_a_question():
    write(GENES, log2FoldChange=1.5)
    with pytest.raises(InputError, match="--samples-in"):
        read()


def test_a_word_among_a_samples_numbers_is_kept_for_the_missing_flag():
    write(GENES, s000=["Filtered", *VALUES[0, 1:]])
    features = read().dataset.views["X"]
    assert features.iloc[0, 0] == "Filtered"
    np.testing.assert_array_equal(features.iloc[:, 1:], VALUES[:, 1:])


def test_tables_with_different_genes_are_joined_on_those_that_they_share():
    frame = pd.DataFrame(VALUES.T, GENES, SAMPLES)
    frame.iloc[:280, :6].to_csv("a.csv")
    frame.iloc[:19:-1, 6:].to_csv("b.csv")
    features = read("a.csv", more_inputs=[Path("b.csv")]).dataset.views["X"]
    assert list(features) == GENES[20:280]
    np.testing.assert_array_equal(features, VALUES[:, 20:280])
