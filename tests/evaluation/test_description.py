import anndata
import mudata
import numpy as np
import pandas as pd
import pytest
from scipy import sparse

from tests.support import DATA, mixed, needs_data
from unconfound import InputError, UnconfoundWarning, audit, describe
from unconfound.encoding.words import word_counts


def findings(table, cluster):
    return list(table.query("cluster == @cluster and q < 0.05")["feature"])


@pytest.fixture
def lopsided():
    """The first cluster is 85% one batch, and only the batch moves `drift`."""
    rng = np.random.default_rng(0)
    kind = np.arange(600) % 3
    batch = np.where(rng.random(600) < np.where(kind == 0, 0.85, 0.3), "late", "early")
    columns = {"size": 3.0 * kind, "drift": 2.0 * (batch == "late"), "noise": np.zeros(600)}
    return pd.DataFrame(columns) + rng.normal(size=(600, 3)), kind, batch


def test_a_batch_effect_is_no_trait(lopsided):
    X, kind, batch = lopsided
    assert findings(describe(kind, X), 0) == ["size", "drift"]
    assert findings(describe(kind, X, confounder=batch), 0) == ["size"]
    assert [each["name"] for each in audit(kind, batch, X=X).to_dict()["profiles"][0]["traits"]] == ["size"]


def test_nor_is_the_effect_of_a_continuous_confounder():
    rng = np.random.default_rng(0)
    kind = np.arange(900) % 2
    age = rng.normal(size=900) + kind
    X = np.column_stack([kind, age]) + rng.normal(size=(900, 2))
    assert len(findings(describe(kind, X), 0)) == 2
    assert findings(describe(kind, X, confounder=age), 0) == ["column 1"]


def test_a_table_keeps_its_units_levels_labels_and_observed_cells():
    table, kind, site = mixed()
    labels = np.array(["bulk", "light", "late"], object)[kind]
    labels[:9] = None
    found = describe(labels, table, confounder=site).set_index(["cluster", "feature"])
    own = table[labels == "light"]
    assert found.loc["light", "inside"]["spend"] == pytest.approx(own["spend"].mean())
    assert found.loc["light", "observed"]["spend"] == own["spend"].count() < len(own)
    assert found.loc["bulk", "difference"]["spend"] == pytest.approx(-150, abs=10)
    assert found.loc["light", "share_inside"]["plan = Gold"] == pytest.approx((own["plan"].dropna() == "Gold").mean())


def test_text_gets_words_and_phrases_that_are_no_sources_own():
    kind, source = np.arange(400) % 2, (np.arange(400) % 8 > 4) ^ (np.arange(400) % 2 == 0)
    subjects, openings = ["the battery life is short", "the soup is not hot"], ["Dear madam,", "Howdy there,"]
    texts = pd.DataFrame(
        {"note": [f"{openings[int(s)]} {subjects[k]} {n}." for n, (k, s) in enumerate(zip(kind, source, strict=True))]}
    )

    def raised(**confounder):
        return set(findings(describe(kind, texts, **confounder).query("effect > 0"), 1))

    assert raised(confounder=source) == {"soup", "not", "hot", "not hot"}
    assert "dear madam" in raised()


def test_genes_get_their_symbols():
    rng, kind = np.random.default_rng(0), np.arange(300) % 2
    rates = np.full((2, 150), 0.5)
    rates[0, 7] = 8
    var = pd.DataFrame({"gene_symbols": [f"Sym{n}x" for n in range(150)]}, [f"ENSG{n:011}" for n in range(150)])
    obs = pd.DataFrame({"kind": kind, "donor": np.arange(300) // 50}, np.arange(300).astype(str))
    cells = anndata.AnnData(sparse.csr_matrix(rng.poisson(rates[kind]), dtype=np.float32), obs, var)
    best = describe("kind", cells, confounder="donor").iloc[0]
    assert (best["feature"], best["column"], best["groups_holding"]) == ("Sym7x", "ENSG00000000007", 6)
    assert best["log2_fold_change"] == pytest.approx(3.9, abs=0.3)
    assert best["q_across_groups"] < 0.01


def test_what_cannot_be_described_is_said(lopsided):
    X, kind, _ = lopsided
    with pytest.raises(InputError, match="one for each row"):
        describe(kind[1:], X)
    with pytest.warns(UnconfoundWarning, match="'0' share no group"):
        assert describe(kind, X, confounder=kind == 0).query("cluster == 0")["effect"].isna().all()


def test_the_audit_counts_only_observed_cells(lopsided):
    X, kind, batch = lopsided
    batch[0] = "solo"
    rare = np.where(np.arange(600) < 18, 50.0 * (kind == 1) + np.arange(600) % 2, np.nan)
    found = audit(kind, batch, X=X.assign(rare=rare, once=np.arange(600) == 0)).to_dict()
    assert [each["observed"] for each in found["profiles"][1]["traits"] if each["name"] == "rare"] == [6]
    assert {each["feature"] for each in found["confounders"][0]["stand_ins"]} <= {"drift"}


@pytest.mark.parametrize("follows_the_batch", [False, True])
def test_leakage_is_measured_within_a_kept_factors_levels(follows_the_batch):
    rng = np.random.default_rng(0)
    treated = np.arange(800) % 2
    batch = np.where(rng.random(800) < 0.95, treated, 1 - treated)
    labels = batch if follows_the_batch else treated
    X = pd.DataFrame({"response": 6.0 * labels + rng.normal(size=800), "noise": rng.normal(size=800)})

    def kinds(**keep):
        return {flag["kind"] for flag in audit(labels, batch, X=X, embedding=X, **keep).to_dict()["flags"]}

    of_the_batch = {"confounded", "lonely-cluster", "recoverable", "stand-in"}
    # Without `keep`, the few rows of each treatment in the other batch show that the batches share the clusters.
    assert kinds() >= (of_the_batch if follows_the_batch else {"unlike-mix", "recoverable", "stand-in"})
    assert of_the_batch & kinds(keep=treated) == (of_the_batch if follows_the_batch else set())


@needs_data
@pytest.mark.parametrize("thinned", [0, 1])
def test_b_cells_that_are_scarce_in_one_batch_get_no_interferon_gene(thinned):
    stored, rng = np.load(DATA / "sc_pbmc_ifnb_counts.npz"), np.random.default_rng(0)
    kind, batch = stored["cell_types"][stored["y"]], stored["c"]
    stays = (kind != "B cells") | (batch != thinned) | (rng.random(len(kind)) < 0.15)
    X = pd.DataFrame(stored["X"][stays], columns=stored["genes"])
    best = pd.Series(findings(describe(kind[stays], X, confounder=batch[stays]), "B cells")[:15])
    assert {"CD79A", "MS4A1"} <= set(best)
    assert not best.str.match("ISG|IFI|MX[12]|OAS|RSAD2|LY6E|IRF7|CXCL1[01]").any()
    assert (describe(rng.permutation(kind[stays]), X, confounder=batch[stays])["q"] < 0.05).sum() <= 5


def test_several_continuous_confounders_leave_no_trait_in_their_coarse_bins():
    rng = np.random.default_rng(0)
    kind = np.arange(600) % 2
    about = pd.DataFrame(
        {"age": rng.normal(size=600) + kind, "mass": rng.normal(size=600), "site": np.arange(600) // 100}
    )
    X = np.column_stack([kind, 5 * about["age"]]) + rng.normal(size=(600, 2))
    assert findings(describe(kind, X, confounder=about), 0) == ["column 1"]


@pytest.mark.filterwarnings("ignore::FutureWarning")
def test_cells_that_lack_a_modality_are_not_observed():
    rng, kind = np.random.default_rng(0), np.arange(300) % 2
    obs = pd.DataFrame(index=np.arange(300).astype(str))
    var = pd.DataFrame(index=[f"GENE{number}" for number in range(150)])
    rna = anndata.AnnData(sparse.csr_matrix(rng.poisson(rng.lognormal(0, 1, 150), (300, 150)), dtype="f4"), obs, var)
    other = anndata.AnnData(rng.normal(size=(300, 3)), obs)
    both = mudata.MuData({"other": other, "rna": rna[(kind == 0) | (np.arange(300) < 100)].copy()})
    found = describe(kind, both).query("cluster == 1 and kind == 'gene'")
    assert set(found["observed"]) == {50}
    assert found["q"].min() > 0.05


def test_words_in_other_scripts():
    words, _ = word_counts(pd.Series(["फिल्म अच्छी है।", "电影很好。"] * 2))
    assert set(words) == {"फिल्म", "अच्छी", "है", "फिल्म अच्छी", "अच्छी है", "电影", "影很", "很好"}


def test_a_kept_factor_that_is_the_batch_gives_no_clean_verdict(lopsided):
    _, _, batch = lopsided
    with pytest.warns(UnconfoundWarning, match="cannot be told apart"):
        assert "cannot be told" in audit(batch, batch, keep=batch == "late").verdict


def test_a_shareable_page_shows_no_mean_of_a_few_rows(lopsided):
    X, _, batch = lopsided
    X.loc[:2, "size"] = 987_654
    result = audit((np.arange(600) > 2).astype(int), batch, X=X, scale="none")
    assert "987,654" in result.to_html()
    assert "987,654" not in result.to_html(shareable=True)
