"""Each kind of data gets its field's preparation: microbiomes, cytometry, intensities and bulk counts."""

from pathlib import Path

import flowio
import numpy as np
import pandas as pd
import pytest

import unconfound
from tests.users.made_up import assert_planted, cluster, cluster_by_default, command, read_labels, with_control
from unconfound import InputError, Inputs
from unconfound.data.confounder import Confounder
from unconfound.data.feature_names import last_rank, measure_markers
from unconfound.encoding.view import Choices, ViewEncoding
from unconfound.io import fcs
from unconfound.io.table import ReadOptions, Roles
from unconfound.model import explanation

LINEAGE = "k__Bacteria;p__Firmicutes;c__Bacilli;o__Lactobacillales;f__Lactobacillaceae;g__Lactobacillus;s__species"
MARKERS = ["CD3", "CD4", "CD19", "CD14"]
SPILLOVER = np.eye(4) + 0.4 * np.eye(4, k=1)


def kinds(n_rows):
    return np.arange(n_rows) % 3


def labs(n_rows):
    return np.arange(n_rows) // 3 % 2


def habitats(n_samples=30, n_taxa=700, n_common=45):
    """Nine tenths zeros. The common taxa mark three habitats, and the rare ones are seen here and there."""
    rng = np.random.default_rng(3)
    is_common = np.arange(n_taxa) < n_common
    is_at_home = np.arange(n_taxa) % 3 == kinds(n_samples)[:, None]
    richness = rng.lognormal(0, 1.3, (n_samples, 1))
    is_seen = rng.random(is_at_home.shape) < np.where(is_common, np.where(is_at_home, 0.9, 0.15), 0.03 * richness)
    usual = np.where(is_common, np.where(is_at_home, 300, 10), 8) * rng.lognormal(0, 1, n_taxa)
    reads = np.ceil(is_seen * usual * rng.lognormal(0, 1, is_seen.shape) * rng.lognormal(0, 0.7, (n_samples, 1)))
    return pd.DataFrame(reads).add_prefix("ASV")


def communities(n_samples=90):
    """Each type is dominated by one species, over rare taxa that come and go together."""
    rng = np.random.default_rng(0)
    together = rng.normal(size=(n_samples, 6)) @ rng.normal(0, 0.6, (6, 400))
    rare = np.exp(rng.normal(-2, 1.5, 400) + together + rng.normal(size=together.shape))
    shares = 0.1 * rare / rare.sum(1, keepdims=True)
    shares[np.arange(n_samples), kinds(n_samples)] += 0.9
    return pd.DataFrame([rng.multinomial(2000, row) for row in shares]).add_prefix(LINEAGE)


def log_levels(n_samples=60, n_features=300):
    """Each kind raises 20 features, and the laboratory moves all of them."""
    rng = np.random.default_rng(1)
    raised = 2.0 * (np.arange(n_features) // 20 == kinds(n_samples)[:, None])
    by_lab = rng.normal(0, 1, (2, n_features))[labs(n_samples)]
    return (
        rng.normal(0, 2.5, n_features)
        + raised
        + by_lab
        + rng.normal(0, 0.3, raised.shape)
        + rng.normal(size=(n_samples, 1))
    )


def intensities():
    """The second laboratory misses a third of the values at random, and 50 proteins altogether."""
    values = np.exp2(20 + log_levels())
    is_missed = (np.random.default_rng(2).random(values.shape) < 0.3) | (np.arange(300) >= 250)
    return pd.DataFrame(np.where(is_missed & (labs(60) == 1)[:, None], np.nan, values)).add_prefix("protein ")


def bulk():
    return pd.DataFrame(np.random.default_rng(4).poisson(np.exp2(7 + log_levels()))).add_prefix("ENSG000000")


def fluorescence(n_events=300):
    rng = np.random.default_rng(5)
    is_positive = np.arange(4) == kinds(n_events)[:, None]
    return is_positive * rng.lognormal(9, 0.4, is_positive.shape) + rng.normal(0, 50, is_positive.shape)


def mass():
    ions = np.random.default_rng(6).poisson(fluorescence().clip(min=0) / 40)
    return pd.DataFrame(ions, columns=MARKERS).assign(
        Time=np.arange(300.0), Event_length=20, Ir191Di=np.arange(300) % 7
    )


def write_fcs(path, gain=1.0, last_stain=""):
    markers = gain * fluorescence() @ SPILLOVER
    others = np.random.default_rng(7).uniform(0, 2e5, (len(markers), 4))
    detectors = ["FITC-A", "PE-A", "APC-A", "BV421-A"]
    spillover = ",".join(["4", *detectors, *map(str, SPILLOVER.ravel())])
    with Path(path).open("wb") as file:
        flowio.create_fcs(
            file,
            np.hstack([markers, others]).ravel().tolist(),
            [*detectors, "Time", "FSC-A", "FITC-H", "BV605-A"],
            [*MARKERS, "", "", "CD3", last_stain],
            {"spillover": spillover},
        )


def encoded(frame, matrix="auto", batches=None):
    choices = Choices("auto", Inputs(matrix=matrix), {}, False)
    return ViewEncoding.fit("X", frame, Confounder.read(batches, frame.shape), choices)


KINDS = {
    "taxa by name": (habitats, "microbiome"),
    "taxa by number": (lambda: habitats().set_axis(range(700), axis=1), "microbiome"),
    "shares of a few genera": (lambda: communities().iloc[:, :20] / 2000, "microbiome"),
    "peaks with gaps": (intensities, "intensities"),
    "peaks with zeros": (lambda: intensities().fillna(0).round(), "intensities"),
    "logged peaks": (lambda: np.log2(intensities()), "intensities"),
    "concentrations": (
        lambda: (intensities().iloc[:, :60] / 1e6).set_axis(range(60), axis=1).add_prefix("HMDB0"),
        "intensities",
    ),
    "bulk": (bulk, "bulk"),
    "bulk under unknown names": (lambda: pd.DataFrame(np.exp2(7 + log_levels(n_features=600)).round()), "bulk"),
    "a panel under unknown names": (lambda: pd.DataFrame(np.exp2(log_levels(n_features=60))), "intensities"),
    "cells": (lambda: bulk() // 2000, "counts"),
    "ions": (mass, "cytometry"),
    "a few patients": (lambda: mass()[:50], "table"),
    "an embedding": (lambda: pd.DataFrame(log_levels()).add_prefix("e"), "table"),
    "a bare array": (lambda: intensities().fillna(0).to_numpy(), "numbers"),
}


@pytest.mark.parametrize("case", KINDS)
def test_each_kind_is_recognised(case):
    make, kind = KINDS[case]
    assert encoded(make())[0].kind == kind


@pytest.mark.parametrize(
    ("make", "kind"), [(habitats, "microbiome"), (intensities, "intensities"), (bulk, "bulk"), (mass, "cytometry")]
)
def test_a_preparation_is_named_stored_replayed_and_explained(make, kind):
    frame = make()
    model = unconfound.RUV(3, random_state=0).fit(frame, confounder=labs(len(frame)))
    assert_planted(model.labels_, kinds(len(frame)))
    assert model.inputs_["X"] == kind
    model.save("model.safetensors")
    loaded = unconfound.load("model.safetensors")
    np.testing.assert_allclose(loaded.transform(frame.iloc[:5, ::-1]), model.transform(frame)[:5], atol=1e-4)
    assert set(loaded.explain(frame[:5])["feature"]) <= set(frame)
    frame.assign(lab=labs(len(frame))).to_csv("in.csv", index=False)
    assert kind in command("cluster", "in.csv", "--confounder", "lab", "--dry-run").stdout


@pytest.mark.parametrize(("suffix", "kind"), [("", "cytometry"), ("_TotalSeq", "antibodies")])
def test_a_panel_with_a_few_empty_cells_is_still_prepared(suffix, kind):
    whole = mass()[MARKERS].add_suffix(suffix)
    frame = whole.mask(np.random.default_rng(0).random(whole.shape) < 0.01)
    model = unconfound.RUV(3, random_state=0).fit(frame, confounder=labs(len(frame)))
    assert model.inputs_ == {"X": kind}
    assert_planted(model.labels_, kinds(len(frame)))
    model.save("model.safetensors")
    np.testing.assert_array_equal(unconfound.load("model.safetensors").predict(frame), model.predict(frame))


def test_columns_beside_an_assay_are_listed_as_set_aside():
    model = unconfound.PlainKMeans(3, random_state=0).fit(mass().assign(Event_length=20))
    assert model.inputs_["Event_length"] == "set aside: no feature"


def test_the_formulas():
    taxa, genes, ions = habitats().to_numpy(), bulk().to_numpy(), mass()
    view, found = encoded(taxa, "microbiome")
    np.testing.assert_allclose(found, np.sqrt(taxa / taxa.sum(1, keepdims=True))[:, view.encoder.chosen])
    view, found = encoded(genes, "bulk")
    np.testing.assert_allclose(found, np.log2(1 + 1e6 * genes / genes.sum(1, keepdims=True))[:, view.encoder.chosen])
    np.testing.assert_allclose(encoded(ions)[1], np.arcsinh(ions[MARKERS] / 5), rtol=1e-6)
    transformed = np.arcsinh(ions[MARKERS] / 5)
    np.testing.assert_allclose(encoded(transformed)[1], transformed, rtol=1e-6)


def test_a_batchs_gaps_are_filled_at_its_own_level():
    """A gap at the mean of all rows would lie half the laboratories' difference from the truth, and so mark its row."""
    frame = intensities()
    view, found = encoded(frame, batches=labs(60))
    assert view.encoder.chosen.max() < 250
    truth = view.transform(pd.DataFrame(np.exp2(20 + log_levels()), columns=frame.columns), False, "")
    is_gap = frame.isna().to_numpy()[:, view.encoder.chosen]
    assert (found - truth)[is_gap].std() < 0.6 * (truth.mean(0) - truth)[is_gap].std()


def test_new_samples_may_lack_rare_taxa_but_not_all():
    frame = habitats()
    view, whole = encoded(frame)
    first = frame[:1]
    np.testing.assert_allclose(view.transform(first.loc[:, first.any()], False, ""), whole[:1])
    with pytest.raises(InputError, match="too few"):
        view.transform(frame.add_prefix("other "), False, "")


@with_control
def test_microbiome_counts(is_control):
    """In the control the user has taken the logarithms of the shares, and keeps them from being standardised."""
    taxa = habitats().rename(index="s{}".format).T.rename_axis("#OTU ID")
    (np.log1p(1e4 * taxa / taxa.sum()) if is_control else taxa).to_csv("in.tsv", sep="\t")
    pd.DataFrame({"id": taxa.columns, "lab": labs(30)}).to_csv("about.csv", index=False)
    as_they_are = ("--matrix", "numbers", "--scale", "none") if is_control else ()
    run = cluster_by_default("in.tsv", "--metadata", "about.csv", "--confounder", "lab", *as_they_are)
    assert run.returncode == 0, run.stderr
    assert_planted(read_labels(), kinds(30))


def test_community_types_are_found_and_named_for_their_species():
    communities().rename(index="s{}".format).T.rename_axis("#OTU ID").to_csv("in.tsv", sep="\t")
    assert cluster_by_default("in.tsv").returncode == 0
    assert_planted(read_labels(), kinds(90))
    assert all("s__species" in name for name in pd.read_csv("out/labels.csv")["name"])
    assert last_rank("k__Bacteria; g__Blautia; s__") == "g__Blautia"


def test_an_fcs_file_is_compensated_and_named_by_its_markers():
    write_fcs("one.fcs")
    table = fcs.read(Path("one.fcs"), ReadOptions(), Roles())
    assert list(table.annotations) == ["Time", "FSC-A", "FITC-H", "BV605-A"]
    np.testing.assert_allclose(table.frame[MARKERS], fluorescence(), atol=0.01)


def test_a_viability_dye_is_set_aside_with_the_other_channels():
    write_fcs("one.fcs", last_stain="l/d")
    assert list(fcs.read(Path("one.fcs"), ReadOptions(), Roles()).annotations) == ["Time", "FSC-A", "FITC-H", "l/d"]


def test_several_fcs_files():
    write_fcs("one.fcs")
    write_fcs("two.fcs", gain=2)
    run = cluster("one.fcs", "two.fcs", "--confounder", "file")
    assert "The data is read as cytometry: arcsinh with a cofactor of 150" in run.stderr
    assert_planted(read_labels(), kinds(600))
    assert command("predict", "out/model.safetensors", "two.fcs", "--out", "again.csv").returncode == 0
    assert_planted(read_labels("again.csv"), kinds(300))


@pytest.mark.parametrize("length", [0, 30, 400, 3_000])
def test_a_truncated_fcs_file_is_refused(length):
    write_fcs("one.fcs")
    Path("one.fcs").write_bytes(Path("one.fcs").read_bytes()[:length])
    run = cluster_by_default("one.fcs")
    assert run.returncode
    assert "one.fcs" in run.stderr


def test_which_channels_measure_markers():
    markers = ["Comp-FITC-A :: CD3", "142Nd_CD19", "CD45RA", "Ki67", "Cd112"]
    others = [
        "Time",
        "SSC-A",
        "FSC-H",
        "FITC-W",
        "Event_length",
        "191Ir_DNA1",
        "Live/Dead",
        "Ce140Di",
        "centroid-0",
        "X",
    ]
    assert list(measure_markers(markers + others)) == [True] * len(markers) + [False] * len(others)


@pytest.mark.parametrize("n_clusters", [3, 5])
def test_a_linear_explanation_needs_only_the_directions_of_the_centres(n_clusters, monkeypatch):
    """The naive version takes a finite difference along every column. Five clusters are a cut of the tree."""
    frame = pd.DataFrame(log_levels(n_features=80))
    model = unconfound.RUV(3, random_state=0).fit(frame, confounder=labs(60)).cut(n_clusters)
    found = model.explain(frame[:6])
    of = explanation._Stage.of
    monkeypatch.setattr(explanation._Stage, "of", lambda encoding, predictor, trees: of(encoding, predictor, None))
    pd.testing.assert_frame_equal(found, model.explain(frame[:6]), rtol=0.01)
