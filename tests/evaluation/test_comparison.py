import anndata
import numpy as np
import pandas as pd
import pytest
from sklearn.base import BaseEstimator, ClusterMixin
from sklearn.cluster import DBSCAN, KMeans
from sklearn.decomposition import PCA
from sklearn.mixture import GaussianMixture
from sklearn.pipeline import make_pipeline

from tests.evaluation.test_verdict import unlike_mix
from tests.support import quick
from unconfound import RUV, SCAB, InputError, PlainKMeans, UnconfoundWarning, compare, metrics
from unconfound.evaluation.comparison import pick_in_words
from unconfound.methods.baselines import kmeans


class Broken(PlainKMeans):
    def _fit(self, *_, **roles):
        raise ZeroDivisionError("<b>oops</b>")


class Guess(ClusterMixin, BaseEstimator):
    def __init__(self, random_state=None):
        self.random_state = random_state

    def fit(self, X):
        self.labels_ = np.random.default_rng(self.random_state).integers(3, size=len(X))
        return self


def test_each_method_is_a_row_and_a_failure_does_not_end_the_run(data):
    methods = {"scab": quick(), "broken": Broken(), "pica": "pica", "kmeans": "kmeans"}
    table = compare(data.X, data.batch, 3, truth=data.truth, methods=methods, seeds=2)
    assert list(table.index) == list(methods)
    assert table.error["broken"] == "ZeroDivisionError: <b>oops</b>"
    assert "needs images" in table.error["pica"]
    assert table.leakage["scab"] < 0.05 < 0.9 < table.leakage["kmeans"]
    assert table.structure_kept["kmeans"] < 0.3 < 0.9 < table.structure_kept["scab"]
    runs = [quick(SCAB, random_state=seed).fit(data.X, confounder=data.batch).labels_ for seed in range(2)]
    assert table.accuracy["scab"] == np.mean([metrics.accuracy(data.truth, labels) for labels in runs])
    assert table.stability["scab"] == metrics.ari(*runs)


def test_it_picks_without_the_truth_and_tells_the_spread_between_seeds(data):
    methods = {"plain": "kmeans", "broken": Broken(), "ruv": quick(RUV), "same": quick(RUV), "guess": Guess()}
    table = compare(data.X, data.batch, 3, methods=methods, seeds=3)
    assert table.index[table["pick"]].tolist() == ["ruv"]
    assert table.score["plain"] == pytest.approx(table.structure_kept["plain"] - table.leakage["plain"])
    first_seed = compare(data.X, data.batch, 3, methods={"guess": Guess()}, seeds=1)
    two_seeds = compare(data.X, data.batch, 3, methods={"guess": Guess()}, seeds=2)
    first = first_seed.score["guess"]
    second = 2 * two_seeds.score["guess"] - first
    assert 0 < two_seeds.spread["guess"] == pytest.approx(np.std([first, second], ddof=1))
    assert pick_in_words(table).startswith("Pick ruv")
    assert pick_in_words(table).endswith("As good within that spread: 'same'.")
    assert "One seed cannot show" in pick_in_words(first_seed)
    assert "no pick" in pick_in_words(compare(data.X, data.batch, 3, methods=[Broken()], seeds=1))


def test_the_pick_does_not_charge_a_method_for_an_unlike_mix():
    X, _, batch = unlike_mix()
    methods = {"free": quick(RUV), "evened": quick(RUV, max_gap=0.01)}
    table = compare(X, batch, 3, methods=methods, seeds=1)
    assert table.leakage["evened"] < 0.01 < 0.1 < table.leakage["free"]
    assert table.score["free"] == table.structure_kept["free"]
    assert table["pick"]["free"]


def test_it_resumes_and_never_takes_one_run_for_another(data, tmp_path, monkeypatch):
    fits, fit = [], kmeans.fit

    def counted(problem, recipe):
        fits.append(problem.settings["random_state"])
        if len(fits) == 2:
            raise KeyboardInterrupt
        return fit(problem, recipe)

    monkeypatch.setattr(kmeans, "fit", counted)
    with pytest.raises(KeyboardInterrupt):
        compare(data.X, data.batch, 3, methods="kmeans", out=tmp_path)
    table = compare(data.X, data.batch, 3, methods="kmeans", out=tmp_path)
    assert fits == [0, 1, 1, 2]
    pd.testing.assert_frame_equal(compare(data.X, data.batch, 3, methods="kmeans", out=tmp_path), table)
    compare(data.X, data.batch, 4, methods="kmeans", out=tmp_path, seeds=1)
    assert fits == [0, 1, 1, 2, 0]
    with pytest.raises(InputError, match="other data"):
        compare(data.X + 1, data.batch, 3, methods="kmeans", out=tmp_path)


def test_a_file_that_it_did_not_write_is_spared(data, tmp_path):
    (tmp_path / "compare.csv").write_text("mine")
    with pytest.raises(InputError, match="already holds"):
        compare(data.X, data.batch, 3, methods="kmeans", out=tmp_path)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"methods": ["scba"]}, "Did you mean 'scab'"),
        ({"methods": ["ruv", "ruv"]}, "Two methods"),
        ({"methods": [object()]}, "a name, or an instance"),
        ({"seeds": 0}, "number of runs"),
        ({"truth": [1, 2]}, "same length"),
        ({"max_gap": 5}, "max_gap"),
    ],
)
def test_bad_input_is_refused_before_any_run(data, change, message):
    with pytest.raises(InputError, match=message):
        compare(data.X, data.batch, 3, **change)


def test_an_estimator_keeps_its_own_settings(data):
    table = compare(data.X, data.batch, 3, methods={"bound": PlainKMeans(max_gap=0.1), "free": "kmeans"}, seeds=1)
    assert table.max_gap["bound"] <= 0.1 < table.max_gap["free"]


class Centring(ClusterMixin, BaseEstimator):
    def __init__(self, n_clusters=8, random_state=None):
        self.n_clusters, self.random_state = n_clusters, random_state

    def fit(self, X, y=None, *, confounder):
        X -= pd.DataFrame(X).groupby(confounder).transform("mean").to_numpy()
        self.labels_ = KMeans(self.n_clusters, n_init=3, random_state=self.random_state).fit_predict(X)
        return self


def test_any_scikit_learn_clusterer_can_take_part(data, tmp_path):
    methods = [Centring(), make_pipeline(PCA(4), KMeans()), DBSCAN(1e-9), Broken()]
    with pytest.warns(UnconfoundWarning, match="DBSCAN gave -1 to 100% of the rows"):
        table = compare(data.X, data.batch, 3, truth=data.truth, methods=methods, seeds=2, out=tmp_path)
    assert table.accuracy["Centring"] > 0.9
    assert table.leakage["Pipeline"] > 0.9  # nor did the first one's change in place reach it
    assert table.leakage["DBSCAN"] == 0
    assert not list(tmp_path.glob("runs/*"))
    assert "bound" in compare(data.X, data.batch, 3, methods=Centring(), max_gap=0.1).error["Centring"]


def test_mixtures_get_the_number_of_clusters_and_steps_the_confounder(data):
    adata = anndata.AnnData(data.X, {"batch": data.batch, "kind": data.truth})
    table = compare(adata, "batch", 3, truth="kind", methods=[GaussianMixture(), make_pipeline(PCA(8), RUV())], seeds=1)
    assert table.leakage["GaussianMixture"] > 0.9
    assert table.accuracy["Pipeline"] > 0.9


def test_settings_reach_a_clusterer_at_any_depth(data):
    flat, nested = make_pipeline(PCA(8), KMeans()), make_pipeline(PCA(8), make_pipeline(KMeans()))
    table = compare(data.X, data.batch, 3, truth=data.truth, methods={"flat": flat, "nested": nested}, seeds=1)
    assert table.nmi["nested"] == table.nmi["flat"]


def test_a_number_of_clusters_that_is_replaced_is_told_of(data):
    with pytest.warns(UnconfoundWarning, match="in place of the number given to 'two'.$"):
        compare(data.X, data.batch, 3, methods={"two": KMeans(2), "three": KMeans(3), "unset": KMeans()}, seeds=1)
