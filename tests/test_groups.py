"""Groups in one table, and subtracting and pooling summaries."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from test_cli import shell, wpbc  # noqa: F401

import onescan

# ruff: noqa: F811


@pytest.fixture
def rows():
    rng = np.random.default_rng(0)
    rows = pd.DataFrame(rng.normal(size=(240, 2)), columns=["x", "y"])
    return rows.assign(month=np.arange(240) // 60, shop=["n", "s", None] * 80)


def test_one_table_of_coefficients(rows):
    fits = onescan.regress(rows, "y", "x", by=["month", "shop"])
    slopes = fits.coefficients["estimate"].unstack()["x"]
    for (month, shop), own in rows.dropna().groupby(["month", "shop"]):
        assert_allclose(slopes[month, shop], np.polyfit(own["x"], own["y"], 1)[0])
    assert len(slopes) == 12
    assert repr(fits).count("(Intercept)") == fits._repr_html_().count("(Intercept)") == 12
    assert repr(fits).count("estimate") == 1
    many = onescan.regress(rows.assign(g=np.arange(240) // 6), "y", "x", by="g")
    assert "first 30 of 40 groups" in repr(many)
    assert not hasattr(onescan.summarize(rows, by="shop"), "coefficients")


def test_a_groups_warning_is_in_the_headline(rows):
    rows["yes"] = np.where(rows["month"] == 2, rows["x"], rows["y"]) > 0
    fits = onescan.regress(rows, "yes", "x", family="logistic", by="month")
    assert "For 'month = 2': SEPARATION" in repr(fits)


def test_grouped_fits_and_tests_at_the_shell(shell, wpbc):
    done = shell("regress wpbc.csv -y time --columns tsize mean_area --by status -o fits.onescan")
    assert (done.out.count("estimate"), done.out.count("tsize")) == (1, 2)
    table = pd.DataFrame(shell("show fits.onescan --json").json["coefficients"])
    found = shell("test fits.onescan 'tsize - mean_area' --export joint=joint.csv --json").json
    for group, (status, own) in zip(found["groups"], wpbc.groupby("status"), strict=True):
        line = np.linalg.lstsq(own[["tsize", "mean_area"]].assign(one=1), own["time"])[0]
        assert_allclose(table[table["status"] == status]["estimate"], np.roll(line, 1))
        assert_allclose(group["contrasts"][0]["estimate"], line[0] - line[1])
    assert_allclose(pd.read_csv("joint.csv")["p"], [group["p"] for group in found["groups"]])
    assert "Contrasts" in shell("test fits.onescan tsize").out
    assert "Did you mean 'tsize'" in shell("test fits.onescan tsiz", 1).err


def test_a_saved_fit_at_the_shell(shell, wpbc):
    shell("regress wpbc.csv -y time --columns tsize --errors classical -o fit.onescan")
    line, covariance = np.polyfit(wpbc["tsize"], wpbc["time"], 1, cov=True)
    shell("show fit.onescan --export cov=cov.csv")
    assert_allclose(pd.read_csv("cov.csv", index_col=0), covariance[::-1, ::-1])
    assert "cov" in shell("show fit.onescan --show cov --json").json
    assert "cov" not in shell("show fit.onescan --json").json
    found = shell("test fit.onescan 'tsize = -1' --json").json
    assert_allclose(found["f"], (line[0] + 1) ** 2 / covariance[0, 0])
    shell("summarize wpbc.csv -o all.onescan")
    assert "not a regression" in shell("test all.onescan tsize", 1).err


def test_subtract_and_pool_at_the_shell(shell, rows):
    rows.to_csv("rows.csv", index=False)
    for name, options in {"all": "", "old": "--where 'month = 0'"}.items():
        shell(f"summarize rows.csv --columns x y --by shop month {options} -o {name}.onescan")
    shell("subtract all.onescan old.onescan -o rest.onescan")
    rest = rows[rows["month"] > 0]
    assert len(onescan.load("rest.onescan")) == 9
    assert_allclose(shell("pool rest.onescan --json").json["mean"], rest[["x", "y"]].mean())
    for name in ("all", "old"):
        shell(f"pool {name}.onescan --by shop -o {name}-shops.onescan")
    found = shell("subtract all-shops.onescan old-shops.onescan --json").json["groups"]
    means = rest.groupby("shop", dropna=False)[["x", "y"]].mean()
    assert_allclose([group["mean"] for group in found], means)

    shell("pool all.onescan -o pooled.onescan")
    for line, message in {
        "subtract pooled.onescan old.onescan": "onescan pool",
        "subtract old.onescan all.onescan": "month = 1, which the other lacks",
        "subtract old-shops.onescan all-shops.onescan": "For shop = n",
        "subtract pooled.onescan pooled.onescan": "leaves no row",
        "subtract all.onescan old.onescan -o all.onescan": "input",
        "pool pooled.onescan": "no groups",
        "pool all.onescan --by x": "no column 'x'",
    }.items():
        assert message in shell(line, 1).err


def test_the_notes_of_a_difference_are_of_its_rows(rows, tmp_path):
    rows.loc[[0, 1, 70], "x"] = np.nan

    def summary(where=None, rows=rows):
        return onescan.summarize(rows, ["x", "y"], where=where)

    first, second, third = (summary(f"month = {month}") for month in range(3))
    (first + second).save(tmp_path / "window.onescan")
    window = onescan.load(tmp_path / "window.onescan") + third - first
    assert window.notes == (
        "Used the rows where month = 1.",
        "Used the rows where month = 2.",
        "Left out 1 of 120 rows for missing values in 'x' (1).",
    )
    assert (summary() - first).notes[0] == "Subtracted 60 rows where month = 0."
    assert (summary() - first + first).notes == summary().notes
    early, late = (summary("y > 0", part) for part in (rows[100:170], rows[170:]))
    assert (early + late - early).notes == ("Used the rows where y > 0.",)
    rest = summary("month > 1") - summary(rows=rows[200:])
    assert rest.notes == ("Used the rows where month > 1.", "Subtracted 40 rows.")


@pytest.mark.parametrize(("large", "kind"), [(2**62, "Int64"), (2**64 - 2, "UInt64")])
def test_large_ids_beside_a_missing_one_are_not_rounded(large, kind):
    table = pd.DataFrame(np.random.default_rng(0).normal(size=(30, 2)), columns=["x", "y"])
    table["id"] = pd.array([large, large + 1, None] * 10, kind)
    stacked = onescan.regress(table, "y", "x", by="id").coefficients.reset_index()
    assert stacked["id"].tolist()[::2] == [large, large + 1, pd.NA]


def test_a_group_that_was_a_term_is_computed_from_new_rows_in_the_fits_zone():
    hours = pd.date_range("2020-01-31", periods=48, freq="h", tz="Asia/Tokyo")
    table = pd.DataFrame({"t": hours, "x": np.arange(48), "a": ["p", "q"] * 24, "b": "r"})
    table["y"] = table["x"] * (hours.month + 2 * (table["a"] == "p"))
    fits = onescan.regress(table, "y ~ x", by=["month(t)", "a^b"])
    for new in table, table.assign(t=hours.tz_convert("UTC")):
        assert_allclose(fits.predict(new)["prediction"], table["y"], atol=1e-9)
    with pytest.raises(onescan.ColumnError, match="'t'"):
        fits.predict(table.drop(columns="t"))


def test_a_group_that_was_a_term_is_saved_and_may_be_given_as_a_column(tmp_path):
    days = pd.date_range("2020-01-01", periods=60)
    table = pd.DataFrame({"t": days, "x": np.arange(60), "y": np.arange(60) * days.month})
    fits = onescan.regress(table, "y ~ x", by="month(t)")
    fits.save(tmp_path / "fits.onescan")
    loaded = onescan.load(tmp_path / "fits.onescan")
    assert_allclose(loaded.predict(table)["prediction"], table["y"], atol=1e-9)
    from_summaries = onescan.regress(onescan.summarize(table, "y ~ x", by="month(t)"), "y")
    with pytest.raises(onescan.ColumnError, match="add it"):
        from_summaries.predict(table)
    for one in fits, loaded, from_summaries:
        predicted = one.predict(table.drop(columns="t").assign(**{"month(t)": days.month}))
        assert_allclose(predicted["prediction"], table["y"], atol=1e-9)
    assert not np.signbit([fit.sigma for fit in fits.values()]).any()
