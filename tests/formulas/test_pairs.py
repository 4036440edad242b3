"""Each side of a^b is a label: it is taken as written, and matched by value between sources."""

import sqlite3
from contextlib import closing

import duckdb
import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose

import onescan

CODES = [["01", "1", "2"], ["250.1", "250.10", "7.5"], ["1", "2", "A"], ["01", "02", "10"]]


def visits(codes):
    rng, at = np.random.default_rng(0), np.arange(120)
    rows = pd.DataFrame({"arm": np.array(["p ^ q", "^"])[at % 2], "code": np.array(codes)[at % 3]})
    x = rng.normal(size=120) + at % 3
    return rows.assign(x=x, y=x + 5 * np.cos(at % 6) + rng.normal(size=120))


def saved(rows, folder):
    rows.to_csv(folder / "visits.csv", index=False)
    return folder / "visits.csv"


@pytest.mark.parametrize("codes", CODES)
def test_codes_of_a_text_file_are_paired_as_written(tmp_path, codes):
    rows = visits(codes)
    path, dummies = saved(rows, tmp_path), smf.ols("y ~ x + arm:code", rows).fit()
    fit = onescan.regress(path, "y ~ x | arm^code")
    assert_allclose(fit.coefficients["estimate"]["x"], dummies.params["x"])
    assert_allclose(duckdb.sql(fit.sql(table="rows")).df()["prediction"], dummies.fittedvalues)
    groups = onescan.regress(path, "y ~ x", by="arm^code")
    separate = smf.ols("y ~ x * arm:code", rows).fit()
    for new in path, rows:
        assert_allclose(fit.predict(new), dummies.fittedvalues)
        assert_allclose(groups.predict(new)["prediction"], separate.fittedvalues)
    clusters = {"groups": np.arange(120) % 6}
    clustered = smf.ols("y ~ x", rows).fit(cov_type="cluster", cov_kwds=clusters)
    found = onescan.regress(path, "y ~ x", cluster="arm^code")
    assert_allclose(found.coefficients["se"], clustered.bse)


@pytest.mark.parametrize("kind", [int, float])
def test_a_side_with_another_spelling_is_matched_by_value(tmp_path, kind):
    rows = visits(["01", "02", "10"])
    typed = rows.astype({"code": kind})
    dummies, separate = (smf.ols(f"y ~ x {sign} arm:code", rows).fit() for sign in "+*")
    for old, new in (saved(rows, tmp_path), typed), (typed, rows):
        onescan.regress(old, "y ~ x | code^arm").save(tmp_path / "fit.onescan")
        assert_allclose(onescan.load(tmp_path / "fit.onescan").predict(new), dummies.fittedvalues)
        groups = onescan.regress(old, "y ~ x", by="code^arm")
        assert_allclose(groups.predict(new)["prediction"], separate.fittedvalues)


def test_groups_with_other_spellings_merge(tmp_path):
    rows = visits(["01", "02", "10"])
    parts = saved(rows[:60], tmp_path), rows[60:].astype({"code": int})
    first, second = (onescan.summarize(part, "y ~ x", by="arm^code") for part in parts)
    for total in first + second, second + first:
        assert [summary.n for summary in total.values()] == [20] * 6
        assert_allclose(total["^^ ^ 02"].mean["y"], rows["y"][1::6].mean())


def test_groups_merge_where_a_column_has_a_caret_in_its_name():
    rows = visits(["01", "02", "10"]).rename(columns={"code": "m^2"})
    parts = rows[:60], rows[60:].astype({"m^2": int})
    first, second = (onescan.summarize(part, "y ~ x", by="`m^2`^arm") for part in parts)
    assert [summary.n for summary in (first + second).values()] == [20] * 6


def test_a_number_that_could_be_either_spelling_is_refused():
    rows = visits(["01", "1", "2"])
    typed = rows.astype({"code": int})
    fit = onescan.regress(rows, "y ~ x | arm^code")
    for model in fit, onescan.regress(rows, "y ~ x", by="arm^code"):
        with pytest.raises(onescan.DataError, match="could be any of the model's '01'"):
            model.predict(typed)
    scored = duckdb.sql(fit.sql(table="typed")).df()["prediction"]
    assert (scored.isna() == (typed["code"] == 1)).all()


def test_a_missing_or_unseen_side_has_no_prediction():
    rows = visits([1.0, 2.5, 3.0])
    rows.loc[0, "code"] = np.nan
    fit = onescan.regress(rows, "y ~ x | arm^code")
    expected = smf.ols("y ~ x + arm:C(code)", rows).fit().fittedvalues.reindex(rows.index)
    rows.loc[1, "code"], expected[1] = 4.0, np.nan
    assert_allclose(fit.predict(rows), expected)
    assert_allclose(duckdb.sql(fit.sql(table="rows")).df()["prediction"], expected)


def test_each_group_matches_a_pair_against_its_own_levels():
    east, west = visits(["01", "02", "10"]), visits(["1", "2", "10"])
    parts = east.assign(site="east"), west.assign(site="west", y=-west["y"])
    rows = pd.concat(parts, ignore_index=True)
    expected = np.concatenate([smf.ols("y ~ x + arm:code", one).fit().predict() for one in parts])
    fits = onescan.regress(rows, "y ~ x | arm^code", by="site")
    for codes in rows["code"].astype(int), rows["code"].str.zfill(2):
        assert_allclose(fits.predict(rows.assign(code=codes))["prediction"], expected)


@pytest.mark.parametrize("absorbed", ["code", "arm^code"])
def test_a_singleton_is_not_taken_for_a_level_with_its_value(tmp_path, absorbed):
    rows = visits(["1", "2", "3"])
    rows.loc[0, "code"], rows.loc[1, "code"] = "01", "77"
    dummies = smf.ols(f"y ~ x + {absorbed.replace('^', ':')}", rows[2:]).fit()
    expected = dummies.fittedvalues.reindex(rows.index)
    fit = onescan.regress(rows, f"y ~ x | {absorbed}")
    fit.save(tmp_path / "fit.onescan")
    for model in fit, onescan.load(tmp_path / "fit.onescan"):
        assert_allclose(model.predict(rows), expected)
        assert_allclose(duckdb.sql(model.sql(table="rows")).df()["prediction"], expected)
        with pytest.raises(onescan.DataError, match="could be any of"):
            model.predict(rows.astype({"code": int}))


@pytest.mark.parametrize(
    ("terms", "by", "key"),
    [
        (["y", "x"], "code", "01"),
        ([["y", "z"], "x"], "code", ("y", "01")),
        (["y ~ x"], "half^code", "a ^ 01"),
    ],
)
def test_a_failed_group_is_not_taken_for_one_with_its_value(tmp_path, terms, by, key):
    rows = visits(["1", "2", "3"]).assign(half="a", z=lambda rows: -rows.y)
    rows.loc[0, "code"] = "01"
    expected = smf.ols("y ~ x * code", rows[1:]).fit().fittedvalues
    fits = onescan.regress(rows, *terms, by=by)
    fits.save(tmp_path / "fits.onescan")
    for model in fits, onescan.load(tmp_path / "fits.onescan"):
        assert key in model.failed
        assert key not in model
        assert_allclose(model.predict(rows[1:]).iloc[:, 0], expected)
        with pytest.raises(onescan.DataError, match=r"no model for the group .*01' in row 1"):
            model.predict(rows)
        with pytest.raises(onescan.DataError, match="could be any of"):
            model.predict(rows[1:].astype({"code": int}))


def test_text_that_only_looks_like_a_pair_is_compared_whole():
    first, second = (visits([code] * 3) for code in ("1 ^ 2", "01 ^ 2"))
    total = onescan.summarize(first, "y ~ x", by="code")
    total += onescan.summarize(second, "y ~ x", by="code")
    assert [*total] == ["1 ^ 2", "01 ^ 2"]


def test_a_pair_given_as_one_text_is_matched_side_by_side():
    rows = visits(["01", "02", "10"]).assign(arm="p", site="n")
    fits = onescan.regress(onescan.summarize(rows, "y ~ x", by="code^arm^site"), "y ~ x")
    pairs = rows["code"].str.lstrip("0") + " ^^ p ^ n"
    found = fits.predict(rows.assign(**{"code^arm^site": pairs}))["prediction"]
    assert_allclose(found, smf.ols("y ~ x * code", rows).fit().fittedvalues)
    assert fits["1 ^^ p ^ n"] is fits["01 ^^ p ^ n"]


def test_a_type_that_an_engine_spells_in_its_own_way_is_streamed():
    rows = visits([1, 2, 3])
    with closing(duckdb.connect()) as connection:
        connection.execute("CREATE TABLE t AS SELECT * REPLACE (to_days(code) AS code) FROM rows")
        source = onescan.source(connection, table="t")
        fit = onescan.regress(source, "y ~ x | arm^code")
        assert_allclose(fit.predict(source), smf.ols("y ~ x + arm:C(code)", rows).fit().predict())
        with pytest.raises(onescan.Error, match=r"cannot pair 'code'.*stream"):
            onescan.regress(onescan.source(connection, table="t", method="sql"), "y ~ x | arm^code")


@pytest.mark.parametrize("method", ["auto", "sql"])
def test_numbers_and_words_in_one_sqlite_column_are_paired(method):
    rows = visits(["1", "2.5", "X9"])
    with closing(sqlite3.connect(":memory:")) as connection:
        rows.to_sql("t", connection, index=False, dtype={"code": "INTEGER"})
        source = onescan.source(connection, table="t", method=method)
        fit = onescan.regress(source, "y ~ x | arm^code", errors="classical")
    assert_allclose(fit.predict(rows), smf.ols("y ~ x + arm:code", rows).fit().predict())


@pytest.mark.parametrize("formula", ["y ~ x + code", "y ~ x | code", "y ~ x | arm^code"])
def test_lists_are_refused_as_labels(formula):
    rows = visits(["a", "b", "c"])
    lists = rows.assign(code=[[1]] * 120)
    with pytest.raises(onescan.ColumnError, match="'code' is of a type"):
        onescan.regress(rows, formula).predict(lists)
