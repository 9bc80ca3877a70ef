import anndata
import numpy as np
import pytest
from scipy import sparse

from tests.support import mixed
from unconfound import audit


def traits(result, cluster):
    return {trait["name"]: trait for trait in result.to_dict()["profiles"][cluster]["traits"]}


def test_a_table_is_described_in_its_own_columns_and_units():
    table, kind, site = mixed()
    result = audit(kind, site, X=table.set_index("code"))
    visits, gold = traits(result, 0)["visits"], traits(result, 1)["plan = Gold"]
    assert (visits["inside"], visits["elsewhere"]) == pytest.approx(
        (table.visits[kind == 0].mean(), table.visits[kind > 0].mean())
    )
    assert visits["strength"] == pytest.approx((visits["inside"] - visits["elsewhere"]) / table.visits.std(), rel=0.02)
    assert gold["inside"] == pytest.approx((table.plan[kind == 1].dropna() == "Gold").mean())
    assert traits(result, 2)["joined"]["kind"] == "date"
    assert ">2022-03-" in result.to_html()
    row = result.to_dict()["profiles"][0]["typical"][0]
    assert (int(row["id"][2:]) % 3, row["cells"]["visits"]) == (0, str(table.visits[int(row["id"][2:])]))
    assert [each["feature"] for each in result.to_dict()["confounders"][0]["stand_ins"]] == ["spend"]


def test_noise_and_constants_set_nothing_apart():
    X = np.random.default_rng(0).normal(size=(90, 20))
    X[:, 0] = 0.1
    result = audit(np.arange(90) % 3, np.arange(90) % 2, X=X).to_dict()
    assert not [trait for each in result["profiles"] for trait in each["traits"]]
    assert not result["confounders"][0]["stand_ins"]


def test_a_rare_cluster_is_described_without_tilting_the_rest():
    labels = np.repeat([0, 1, 2], [30_000, 30_000, 20])
    X = np.array([[0.0], [1.0], [500.0]])[labels] + np.eye(3)[labels]
    result = audit(labels, np.arange(len(labels)) % 2, X=X)
    assert traits(result, 2)["column 1"]["inside"] == pytest.approx(500)
    assert traits(result, 2)["column 1"]["elsewhere"] == pytest.approx(1)


def test_counts_get_marker_genes():
    rng, kind = np.random.default_rng(0), np.arange(300) % 2
    rates = np.full((2, 150), 0.5)
    rates[0, 7] = rates[1, 90] = 20
    cells = anndata.AnnData(sparse.csr_matrix(rng.poisson(rates[kind]), dtype=np.float32))
    cells.var_names = [f"GENE{number}" for number in range(150)]
    result = audit(kind, np.arange(300) // 150, X=cells)
    assert [next(iter(traits(result, cluster))) for cluster in (0, 1)] == ["GENE7", "GENE90"]


@pytest.mark.parametrize("shape", [(8, 8), (8, 8, 3), (3, 8, 8)])
def test_images_get_pictures(shape):
    X = np.random.default_rng(0).random((60, *shape))
    assert audit(np.arange(60) % 2, np.arange(60) // 30, X=X).to_html().count('alt="A typical image"') == 16
