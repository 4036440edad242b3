"""Each engine computes a formula's terms as the scan does, in fitting and in scoring."""

import re

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from formula_rows import shop

import onescan

FORMULA = (
    "log(y) ~ log10(price) + spline(age, 3) + dose*C(arm, ref='low') + I(2^dose / age) + log2(age)"
    " + member:log1p(price) + sqrt(price):C(site) + I(arm == 'low'):I(age > 50) + exp(-price)"
    " + days(at) + quarter(at) + weekday(at) + I(hour(at) + day(at) + year(at)) + abs(dose)"
)


def test_fit_and_scoring_sql(store):
    rows = shop(200).assign(row=range(200))
    rows.loc[:4, "dose"], rows.loc[3:8, "at"], rows.loc[10, "arm"] = np.nan, None, None
    table = store.put(rows)
    source = onescan.source(store.location, table=table, method="sql")
    options = {"cluster": "month(at)^site", "missing": "mean"}
    fit, expected = (onescan.regress(data, FORMULA, **options) for data in (source, rows))
    assert [*fit.coefficients.index] == [*expected.coefficients.index]
    assert fit.coefficients.to_numpy() == pytest.approx(expected.coefficients.to_numpy(), 1e-6)
    assert fit.dropped == expected.dropped == 7
    scored = store.run(fit.sql(store.dialect, table, keep="row")).sort_values("row")
    predicted = expected.predict(rows).to_numpy()
    assert scored["prediction"].to_numpy(float) == pytest.approx(predicted, 1e-9, nan_ok=True)


def test_absorbed_terms(store):
    rows = shop(200).assign(row=range(200))
    table = store.put(rows)
    source = onescan.source(store.location, table=table, method="sql")
    formula = "y ~ log(price) + dose:arm | arm^site + month(at)"
    fit = onescan.regress(source, formula, errors="classical")
    dummies = "y ~ np.log(price) + dose:arm + arm:C(site) + C(at.str[5:7])"
    expected = smf.ols(dummies, rows).fit()
    assert fit.coefficients["se"]["log(price)"] == pytest.approx(expected.bse["np.log(price)"])
    scored = store.run(fit.sql(store.dialect, table, keep="row")).sort_values("row")
    for found in scored["prediction"], fit.predict(rows):
        assert found.to_numpy(float) == pytest.approx(expected.fittedvalues.to_numpy())


@pytest.mark.parametrize("kind", [int, float, str])
def test_each_side_of_a_pair_is_matched_by_value(store, kind):
    rows = shop(200).assign(row=range(200))
    written = rows.assign(site=rows["site"].map("{:03}".format))
    fit = onescan.regress(written, "y ~ price | arm^site^member")
    expected = smf.ols("y ~ price + arm:C(site):member", rows).fit().fittedvalues.to_numpy()
    table = store.put(rows.astype({"site": kind}))
    scored = store.run(fit.sql(store.dialect, table, keep="row")).sort_values("row")
    assert scored["prediction"].to_numpy(float) == pytest.approx(expected)
    source = onescan.source(store.location, table=table, method="sql")
    fit = onescan.regress(source, "y ~ price | arm^site^member", errors="classical")
    assert fit.predict(written).to_numpy() == pytest.approx(expected)


@pytest.mark.parametrize("zone", ["", "+00:00"])
def test_times_in_a_pair_keep_their_fractions_of_a_second(store, zone):
    rows = shop(120).assign(row=range(120)).drop(columns="at")
    rows["tick"] = [f"2024-03-01 09:30:00.{1 + at % 3}" for at in range(120)]
    expected = smf.ols("y ~ price + arm:tick", rows).fit().fittedvalues.to_numpy()
    if store.dialect == "mysql":
        table = store.put(rows)
        store.run(f"ALTER TABLE {table} MODIFY tick {'TIMESTAMP' if zone else 'DATETIME'}(6)")
    else:
        table = store.put(rows.assign(tick=rows["tick"] + zone))
        if store.dialect != "sqlite":
            kind = "TIMESTAMPTZ" if zone else "TIMESTAMP"
            store.run(f"ALTER TABLE {table} ALTER tick TYPE {kind} USING CAST(tick AS {kind})")
    source = onescan.source(store.location, table=table, method="sql")
    rows["tick"] = pd.to_datetime(rows["tick"] + zone)
    for data in source, rows:
        fit = onescan.regress(data, "y ~ price | arm^tick", errors="classical")
        scored = store.run(fit.sql(store.dialect, table, keep="row")).sort_values("row")
        for found in scored["prediction"], fit.predict(rows), fit.predict(source):
            assert found.to_numpy(float) == pytest.approx(expected)


@pytest.mark.parametrize("method", ["auto", "sql"])
def test_long_ids_in_a_pair_keep_every_digit(store, method):
    rows = shop(120).assign(id=2**53 + np.arange(120) % 3)
    expected = smf.ols("y ~ price + arm:C(id)", rows).fit().fittedvalues.to_numpy()
    source = onescan.source(store.location, table=store.put(rows), method=method)
    fit = onescan.regress(source, "y ~ price | arm^id", errors="classical")
    assert fit.predict(rows).to_numpy() == pytest.approx(expected)


def test_fractions_are_paired_by_default(store):
    rows = shop(120).assign(dose=np.array([0.3, 0.1 + 0.2, 2])[np.arange(120) % 3])
    expected = smf.ols("y ~ price + arm:C(dose)", rows).fit().fittedvalues.to_numpy()
    source = onescan.source(store.location, table=store.put(rows))
    fit = onescan.regress(source, "y ~ price | arm^dose", errors="classical")
    assert fit.predict(rows).to_numpy() == pytest.approx(expected)


def test_typed_dates(store):
    rows, table = shop(100).astype({"at": "datetime64[us]"}), store.put(shop(100))
    kind = {"mysql": "DATETIME", "sqlite": "TEXT"}.get(store.dialect, "TIMESTAMP")
    query = f"SELECT y, CAST({store.quoted('at')} AS {kind}) AS {store.quoted('at')} FROM {table}"
    source = onescan.source(store.location, query=query)
    fits = [
        onescan.regress(data, "y ~ days(at) + month(at)", cluster="date(at)")
        for data in (source, rows)
    ]
    assert fits[0].coefficients.to_numpy() == pytest.approx(fits[1].coefficients.to_numpy(), 1e-6)


def test_values_outside_a_domain(store):
    rows = shop(30).assign(row=range(30))
    table = store.put(rows)
    source = onescan.source(store.location, table=table, method="sql")
    for term, value in ("log(row)", "0"), ("I(1 / (row - 3))", "0"), ("sqrt(row - 1)", "-1"):
        with pytest.raises(onescan.DataError, match=re.escape(f"{term!r} meets {value} in a row")):
            onescan.regress(source, f"y ~ {term}")
    with pytest.raises(onescan.DataError, match="a date must be written"):
        onescan.regress(source, "y ~ month(arm)")
    fit = onescan.regress(source, "y ~ log(row)", where='"row" > 0', missing="mean")
    scored = store.run(fit.sql(store.dialect, table, keep="row"))
    assert scored["row"][scored["prediction"].isna()].tolist() == [0]
