"""Mixed tables, through every method."""

import numpy as np
import pandas as pd
import polars
import pytest
from sklearn.cluster import KMeans
from sklearn.preprocessing import scale

from tests.support import mixed, never, quick
from unconfound import InputError, Inputs, UnconfoundWarning, load, metrics
from unconfound.encoding import cells

KINDS = {"spend": "number", "visits": "number", "joined": "date", "plan": "category", "active": "category"}
TREATMENTS = KINDS | {"code": "set aside: identifier"}


def test_each_column_is_read_as_what_it_is_and_replayed(own_method, tmp_path):
    table, truth, site = mixed()
    own_method().fit(table, confounder=site).save(tmp_path / "model")
    model = load(tmp_path / "model")
    assert model.inputs_ == TREATMENTS
    assert metrics.accuracy(truth, model.labels_) > 0.95
    np.testing.assert_array_equal(model.predict(table.drop(columns="code").iloc[:, ::-1]), model.labels_)
    np.testing.assert_array_equal(model.predict(table[:3]), model.labels_[:3])


@pytest.fixture(scope="module")
def clean_embedding():
    table, _, site = mixed()
    return quick(changes={"steps": 8}).fit(table, confounder=site).transform(table)


@pytest.mark.parametrize(
    "convert",
    [
        polars.from_pandas,
        lambda table: polars.from_pandas(table).lazy(),
        lambda table: table.convert_dtypes(),
        lambda table: table.convert_dtypes(dtype_backend="pyarrow"),
        lambda table: table.astype({"plan": "category"}),
        lambda table: table.astype(str).mask(table.isna(), ""),
        lambda table: table.assign(plan=table.plan.where(table.index % 2 == 0, " " + table.plan.str.upper())),
        lambda table: table.assign(joined=table.joined.dt.date),
        lambda table: table.assign(joined=table.joined.dt.strftime("%d.%m.%Y")),
        lambda table: table.assign(joined=table.joined.dt.strftime("%m/%d/%y")),
        lambda table: table.assign(joined=table.joined.dt.strftime("%b %d, %Y")),
        lambda table: table.assign(joined=table.joined.dt.strftime("%d-%b-%Y")),
        lambda table: table.assign(joined=table.joined.dt.strftime("%Y/%m/%d")),
    ],
)
def test_every_container_and_spelling_gives_the_same_embedding(clean_embedding, convert):
    table, _, site = mixed()
    other = quick(changes={"steps": 8}).fit(convert(table), confounder=polars.Series(site))
    np.testing.assert_allclose(other.transform(convert(table)), clean_embedding, atol=1e-4)


def test_a_heavy_tail_and_hundreds_of_categories_do_not_take_over(own_method):
    table, truth, site = mixed(900)
    rng = np.random.default_rng(1)
    table = table.assign(windfall=rng.pareto(0.7, 900), town=[f"town {n}" for n in rng.integers(300, size=900)])
    with pytest.warns(UnconfoundWarning, match="far outside their columns.*windfall"):
        assert metrics.accuracy(truth, own_method().fit_predict(table, confounder=site)) > 0.93
    naive = scale(pd.get_dummies(table[["spend", "visits", "plan", "windfall", "town"]].dropna()).astype(float))
    kept = table.spend.notna() & table.plan.notna()
    assert metrics.accuracy(truth[kept], KMeans(3, n_init=3, random_state=0).fit_predict(naive)) < 0.9


def test_corrected_rows_have_the_tables_columns_and_kinds():
    table, truth, site = mixed()
    corrected = quick(changes={"steps": 300}).fit(table, confounder=site).correct(table, to="north")
    assert list(corrected) == list(KINDS)
    expected = table[site == "north"].groupby(truth[site == "north"]).spend.mean()
    np.testing.assert_allclose(corrected.groupby(truth).spend.mean(), expected, rtol=0.1)
    assert (corrected.plan == table.plan).mean() > 0.85
    assert (corrected.joined - table.joined).abs().median() < pd.Timedelta(days=60)


def test_a_new_level_is_told(own_method):
    table, _, site = mixed()
    model = own_method().fit(table, confounder=site)
    with (
        pytest.warns(UnconfoundWarning, match="lie far"),
        pytest.warns(UnconfoundWarning, match="never saw: 'platinum'"),
    ):
        model.predict(table.assign(plan=table.plan.mask(table.index == 0, "platinum")))


@pytest.mark.parametrize(
    ("column", "values", "message"),
    [
        (
            "visits",
            lambda t: t.visits.astype(str).mask(t.index == 4, "many"),
            "row 4, column 'visits' holds 'many'.*--categorical",
        ),
        ("visits", lambda t: t.spend.fillna(1).astype(str) + " kg", "not a plain number"),
        ("joined", lambda t: t.joined.astype(str).mask(t.index == 4, "soon"), "row 4, column 'joined' holds 'soon'"),
        ("joined", lambda t: ["01/02/2024", "03/04/2024"] * 150, "--dates day-first"),
        ("joined", lambda t: ["13/02/2024", "03/14/2024"] * 150, "disagree"),
        ("plan", lambda t: t.plan.mask(t.index == 4, "x" * 100_001), "Row 4, column 'plan' holds more than 100,000"),
    ],
)
def test_doubt_is_an_error_that_names_the_cell_and_the_flag(column, values, message):
    table, _, site = mixed()
    with pytest.raises(InputError, match=message):
        quick(progress=never).fit(table.assign(**{column: values}), confounder=site)


def test_the_user_settles_it():
    table, _, site = mixed()
    table = table.assign(joined=["01/02/2024", "03/04/2024"] * 150, number=range(300))
    model = quick(inputs=Inputs(dates="month-first"), categorical=["visits"], continuous=["number"])
    assert model.fit(table, confounder=site).inputs_ == TREATMENTS | {"visits": "category", "number": "number"}
    assert np.diff(cells.Column(table.joined[:2]).days(day_first=False)) == [62]
    assert np.diff(cells.Column(table.joined[:2]).days(day_first=True)) == [62]
    assert cells.Column(table.joined[:1]).days(day_first=True) - cells.Column(table.joined[:1]).days(
        day_first=False
    ) == [30]


def test_a_column_of_vectors_is_spread(data):
    listed = quick().fit(pd.DataFrame({"e": list(data.X)}), confounder=data.batch)
    np.testing.assert_array_equal(listed.labels_, quick().fit(data.frame, confounder=data.batch).labels_)


def test_too_many_columns_are_refused():
    with pytest.raises(InputError, match="100,001 columns"):
        quick().fit(pd.DataFrame(np.zeros((3, 100_001))), confounder=[0, 0, 1])


def test_columns_that_are_empty_throughout_are_named():
    table, _, site = mixed()
    model = quick().fit(table, confounder=site)
    with pytest.warns(UnconfoundWarning, match="'visits', 'plan' are empty in every row"):
        model.predict(table.assign(visits=np.nan, plan=None))
