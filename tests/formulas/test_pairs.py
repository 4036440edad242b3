"""Each side of a^b is a label: it is taken as written, and matched by value between sources."""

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


def test_a_number_that_could_be_either_spelling_is_refused():
    rows = visits(["01", "1", "2"])
    typed = rows.astype({"code": int})
    fit = onescan.regress(rows, "y ~ x | arm^code")
    for model in fit, onescan.regress(rows, "y ~ x", by="arm^code"):
        with pytest.raises(onescan.DataError, match="must be text to tell the levels '01'"):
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
