"""A prediction that the fit cannot estimate is missing, in Python, at a shell and in SQL."""

import sqlite3
from contextlib import closing
from io import StringIO

import duckdb
import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
from folders import STUDIES
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

import onescan
from onescan.cli import run
from onescan.sklearn import BayesianSelector

TRAIN, NEW = STUDIES / "aliased_train.csv", STUDIES / "aliased_new.csv"


def predicted(model, rows):
    """The predictions, once SQL has given the same."""
    found = model.predict(rows).to_numpy()
    with duckdb.connect() as duck, closing(sqlite3.connect(":memory:")) as lite:
        duck.register("data", rows)
        rows.to_sql("data", lite, index=False)
        for connection, dialect in ((duck, "duckdb"), (lite, "sqlite")):
            scores = np.array(connection.execute(model.sql(dialect)).fetchall(), float)
            assert_allclose(scores[:, 0], found, rtol=1e-7, atol=1e-9)
    return found


def normal(rows, names, seed=0):
    values = np.random.default_rng(seed).normal(size=(rows, len(names)))
    return pd.DataFrame(values, columns=list(names))


def test_the_row_has_no_prediction_or_interval_and_a_note_says_why(capsys):
    train = pd.read_csv(TRAIN)
    expected = sm.OLS(train.y, sm.add_constant(train.x0)).fit().get_prediction([[1, 1]])
    found = onescan.regress(TRAIN, "y").predict(NEW, interval=0.95)
    assert_allclose(found.iloc[0], [*expected.predicted_mean, *expected.conf_int(obs=True)[0]])
    assert found.iloc[1].isna().all()
    note = capsys.readouterr().err
    assert "cannot estimate 1 of 2 rows" in note
    assert "1 row where 'promo' is not the constant" in note
    assert "1 row where 'x1' is not the linear function of 'x0'" in note
    assert "row 2" in note
    # The remedy that the note gives.
    assert onescan.regress(TRAIN, "y", exclude=["promo", "x1"]).predict(NEW).notna().all()
    assert not capsys.readouterr().err


def test_at_a_shell(tmp_path, capsys):
    onescan.regress(TRAIN, "y").save(model := tmp_path / "fit.onescan")
    assert run(["predict", str(model), str(NEW), "--keep", "promo"]) == 0
    out, err = capsys.readouterr()
    assert pd.read_csv(StringIO(out)).prediction.isna().tolist() == [False, True]
    assert "1 of 2 rows" in err


def test_rows_are_counted_once_across_blocks_and_threads(tmp_path, capsys):
    rows = pd.DataFrame({"x0": 1, "x1": 2, "promo": np.arange(200_000) % 1000 == 999})
    rows.loc[0, ["x0", "x1"]] = np.nan
    rows.astype(float).to_csv(tmp_path / "new.csv", index=False)
    fit = onescan.regress(TRAIN, "y")
    fit.predict(tmp_path / "new.csv", keep="x1", output=tmp_path / "out.parquet", threads=2)
    assert capsys.readouterr().err.count("200 of 200,000 rows") == 1
    assert pd.read_parquet(tmp_path / "out.parquet").prediction.isna().sum() == 201


@pytest.mark.parametrize("seed", range(12))
def test_estimable_rows_are_those_in_the_row_space(seed):
    """Few rows of sparse factors and counts, so that cells are empty and columns collide."""
    random = np.random.default_rng(seed)
    table = pd.DataFrame({"city": random.integers(0, 6, 300), "a": random.integers(0, 3, 300)})
    loose = (np.arange(300) >= 30) & (random.random((3, 300)) < 0.2)
    table["region"] = (table.city // 2 + loose[0]) % 3
    table["b"] = 0.1 * table.a + 7 * (table.city == 1) + loose[1]
    table["c"] = 3.0 + loose[2]
    table["y"] = random.normal(size=300)
    fit = onescan.regress(table[:30], "y", factors=["city", "region"])
    design = pd.get_dummies(table.drop(columns="y"), columns=["city", "region"]).to_numpy(float)
    inverse = np.linalg.pinv(design[:30], 1e-10)
    estimable = np.isclose(design @ inverse @ design[:30], design, atol=1e-8).all(axis=1)
    expected = np.where(estimable, design @ inverse @ table.y[:30], np.nan)
    assert 50 < estimable.sum() < 250
    assert_allclose(predicted(fit, table), expected, atol=1e-8)


@pytest.mark.parametrize(
    "rounded",
    [np.float32, lambda values: values.map("{:.7g}".format).astype(float), lambda values: values],
)
@pytest.mark.parametrize(("mean", "unit"), [(0, 1), (30, 1e-9), (-5, 1e12)])
def test_rounding_breaks_no_relation(rounded, mean, unit):
    table = (normal(2000, "aby") + mean) * unit
    table.iloc[-5:] *= 1e6
    table = table.assign(c=table.a / 3 - table.b, k=unit * 1e-9 / 7)
    new = pd.DataFrame(rounded(table), columns=table.columns).astype(float)
    fit = onescan.regress(table[:1000], "y")
    assert fit.aliased == ("c", "k")
    assert not np.isnan(predicted(fit, new)).any()
    assert np.isnan(predicted(fit, new[:1000].assign(c=new.c + 1e-3 * unit))).all()


def test_every_training_row_is_predicted():
    table = normal(5000, "aby").assign(c=lambda t: t.a + t.b).astype(np.float32)
    table["d"] = (table.a - table.b).astype(float).round(6)
    fit = onescan.regress(table, "y")
    assert fit.aliased == ("c", "d")
    assert fit.predict(table).notna().all()


@pytest.mark.parametrize("constant", [0, 20240101, 1.7e9])
def test_the_next_whole_number_is_not_rounding(constant):
    table = normal(20, "ay").assign(day=constant)
    new = pd.DataFrame({"a": 0, "day": [constant, constant + 1]})
    assert_array_equal(np.isnan(predicted(onescan.regress(table, "y"), new)), [False, True])


def test_timestamps_keep_their_relation():
    table = normal(200, ["start", "length", "y"]) * [1e3, 10, 1] + [1.7e9, 60, 0]
    table["end"] = table.start + table.length
    fit = onescan.regress(table[:100], "y")
    assert not np.isnan(predicted(fit, table)).any()
    assert fit.predict(table.assign(end=table.end + 2)).isna().all()


@pytest.mark.parametrize("constant", [0, 0.1])
def test_a_constant_left_by_subtraction(constant):
    table = normal(70, "aky")
    table.loc[:39, "k"] = constant
    fit = onescan.regress(onescan.summarize(table) - onescan.summarize(table[40:]), "y")
    assert_array_equal(np.isnan(predicted(fit, table)), np.arange(70) >= 40)


def test_a_selection_weighs_collinear_candidates_as_rivals():
    found = onescan.select(TRAIN, "y").predict(NEW, interval=0.9)
    kept, parted = found.upper - found.lower
    assert parted > 3 * kept


@pytest.mark.parametrize("width", [3, 1100])
def test_a_selection_checks_its_always_columns(width):
    table = normal(40, [*"aby", *(f"z{at}" for at in range(width))])
    table = table.assign(c=table.a - 2 * table.b + 1, k=5)
    found = onescan.select(table, "y", always=[*"kabc"], max_size=1)
    new = table[:3].assign(c=table.c + np.eye(40)[1], k=[5, 5, 6])
    assert_array_equal(np.isnan(predicted(found, new)), [False, True, True])
    assert found.predict(new, interval=0.9)[1:].isna().all(axis=None)


@pytest.mark.parametrize(
    "options", [{"family": "probit"}, {"event": "dead"}, {"interactions": True}]
)
def test_so_does_every_other_kind_of_selection(options):
    table = normal(80, "abzy").assign(c=lambda t: 3 * t.a, dead=lambda t: t.b < 1)
    table["y"] = table.y > 0 if "family" in options else np.exp(table.y)
    found = onescan.select(table, "y", [*"bz"], always=[*"ac"], sweeps=100, **options)
    new = table.assign(c=table.c.mask(table.z > 0, 9))
    assert_array_equal(found.predict(new).isna(), table.z > 0)


@pytest.mark.parametrize("always", [None, "job"])
def test_and_factors_that_overlap(always):
    random = np.random.default_rng(0)
    job, home = random.integers(1, 4, (2, 300)) * (np.arange(300) >= 50)
    table = normal(300, "zy").assign(job=job, home=home)
    table["y"] += 2 * job - 3 * home
    found = onescan.select(table, "y", factors=["job", "home"], always=always)
    new = pd.DataFrame({"z": 0, "job": [0, 1, 0, 2], "home": [0, 3, 1, 0]})
    assert_array_equal(np.isnan(predicted(found, new)), [False, False, True, True])


@pytest.mark.parametrize("form", [pd.DataFrame, np.array, sparse.csr_array])
def test_the_estimator_gives_nan_and_warns(form):
    train = pd.read_csv(TRAIN)
    fit = BayesianSelector(always=[1]).fit(form(train.drop(columns="y")), train.y)
    with pytest.warns(UserWarning, match="NaN for 1 row"):
        assert_array_equal(np.isnan(fit.predict(form(pd.read_csv(NEW)))), [False, True])


def test_component_scores_need_no_relation():
    assert onescan.pca(TRAIN, exclude="y").transform(NEW).notna().all(axis=None)
