"""Arrays and frames are read, scored and screened where they lie."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import statsmodels.api as sm
from scipy import sparse

import onescan
import onescan.sklearn
from onescan.core.errors import DataError
from onescan.core.names import array_names
from onescan.summary.terms import Terms

ROWS = 70_000


def table(rows, mean=1.0):
    values = np.random.default_rng(0).normal(mean, 1, (rows, 4))
    return pd.DataFrame(values, columns=[*"abcy"])


@pytest.mark.parametrize("mean", [1, 1e12])
@pytest.mark.parametrize("rows", [1, ROWS])
def test_scores_keep_their_digits_and_leave_the_rows_alone(mean, rows):
    frame = table(ROWS, mean).set_axis(np.arange(ROWS)[::-1] * 2)
    pca = onescan.pca(frame)
    linear, frame = pca.linear_map, frame[:rows]
    values = np.array(frame, order="C")
    values.flags.writeable = False
    expected = (values.astype(np.longdouble) - linear.centre) @ linear.weights
    for data in (values, frame, frame[[*"ybca"]].assign(text="word")):
        scores = pca.transform(data, threads=2)
        np.testing.assert_allclose(scores, expected.astype(float), rtol=0, atol=1e-13)
        assert scores.equals(pca.transform(data, threads=1))
    assert scores.index.equals(frame.index)


@pytest.mark.parametrize("rows", [3, ROWS])
def test_bad_values_are_found_in_the_last_row(rows):
    fit, values = onescan.regress(table(50), "y"), np.array(table(rows)[[*"abc"]])
    estimator = onescan.sklearn.PCA(1).fit(values)
    values[-1, 1] = np.nan
    assert fit.predict(values).isna().tolist() == [False] * (rows - 1) + [True]
    with pytest.raises(ValueError, match="contains NaN"):
        estimator.transform(values)
    values[-1, 1] = np.inf
    with pytest.raises(DataError, match=f"'x1' holds inf in row {rows:,}"):
        fit.predict(values)


@pytest.mark.parametrize("rows", [5, ROWS])
@pytest.mark.parametrize("missing", ["drop", "mean"])
def test_every_kind_of_table_scores_its_missing_values_alike(rows, missing):
    training, frame = table(200), table(rows).assign(b=np.arange(rows) % 3)
    training["y"] = 1 * (training["y"] > training["a"])
    fit = onescan.regress(training, "y", family="logistic", missing=missing)
    peer = sm.Logit(training.pop("y"), sm.add_constant(training)).fit(disp=False)
    frame.loc[[1, rows - 1], "c"] = np.nan
    filled = frame.fillna(training.mean()) if missing == "mean" else frame
    expected = peer.predict(sm.add_constant(filled[[*"abc"]]))
    arrow = pa.concat_tables(map(pa.table, (frame[:3], frame[3:].reset_index(drop=True))))
    polars = pl.from_arrow(arrow, rechunk=False)
    for data in (frame, arrow, polars, polars.with_columns(text=pl.lit("word")), polars.lazy()):
        np.testing.assert_allclose(fit.predict(data), expected, rtol=1e-7)
    frame.loc[rows - 1, "a"] = np.inf
    with pytest.raises(DataError, match=f"'a' holds inf in row {rows:,}"):
        fit.predict(pl.from_pandas(frame))


@pytest.mark.parametrize("mean", [1, 1e9])
def test_a_long_array_is_screened_in_parts(mean):
    noise = np.random.default_rng(0).integers(-99, 99, (ROWS, 40)) / 8
    noise[ROWS // 2 :] += np.arange(40)
    expected = pd.DataFrame(noise).add_prefix("x").corr()["x3"].drop("x3")
    found, again = (onescan.screen(noise + mean, "x3", keep=40, threads=n) for n in (1, 2))
    np.testing.assert_allclose(found["correlation"][expected.index], expected, atol=1e-13)
    assert found.equals(again)
    noise[-1, 5] = np.inf
    with pytest.raises(DataError, match=f"'x5' holds inf in row {ROWS:,}"):
        onescan.screen(noise, "x3", keep=5)


def test_a_wide_array_is_screened_whatever_its_means():
    rng = np.random.default_rng(0)
    noise = rng.integers(-99, 99, (30, 12_000)) / 8
    noise[:, 7] = 0
    values = noise + rng.choice([0, 50, 1e9], noise.shape[1], p=[0.6, 0.2, 0.2])
    found = onescan.screen(values, "x5000", keep=12_000)["correlation"]
    frame = pd.DataFrame(noise).add_prefix("x").drop(columns="x7")
    unit = (frame - frame.mean()) / frame.std()
    expected = unit.pop("x5000") @ unit / 29
    np.testing.assert_allclose(found[expected.index], expected, atol=1e-13)
    assert len(found) == len(expected)
    values[3, 9] = np.nan
    notes = onescan.screen(values, "x5000", keep=5).attrs["notes"]
    assert any("'x9'" in note or "x9 " in note for note in notes)


@pytest.mark.parametrize("kind", ["i1", "f2", ">f4", "?"])
@pytest.mark.parametrize("shape", [(60, 1200), (500, 30)])
def test_an_array_of_any_type_is_screened_as_its_floats(kind, shape):
    values = np.random.default_rng(0).choice([0, 0, 1, 120], shape).astype(kind)
    expected = np.corrcoef(values.T.astype(float))[4]
    found = onescan.screen(values, "x4", keep=20, rounds=2).query("round == 1")["correlation"]
    np.testing.assert_allclose(found, [expected[int(name[1:])] for name in found.index])
    np.testing.assert_allclose(abs(found), -np.sort(-abs(expected))[1:11])


def test_places_and_names_of_many_columns():
    for count in (0, 999, 1000, 1001, 20_000):
        assert array_names(count) == tuple(f"x{at}" for at in range(count))
    names = "x0", "x19999", "x20000", "x01", "x-1", "x1\n", "x", "y1"
    assert [name for name in names if name in array_names(20_000)] == ["x0", "x19999"]
    for places in ([5, 4], [*range(9000), *range(9001, 20_000), 9000], range(0, 99, 2)):
        found = Terms(array_names(20_000)).positions([f"x{at}" for at in places])
        assert found.tolist() == [*places]


@pytest.mark.parametrize("dtype", [">f8", ">i4", np.longdouble])
def test_numbers_of_unusual_types_can_be_picked_and_be_labels(dtype):
    values = np.random.default_rng(0).integers(0, 3, (60, 5))
    frame = pd.DataFrame(values.astype(dtype), columns=array_names(5))
    own = values[values[:, 1] == 2]
    expected = sm.OLS(own[:, 0], sm.add_constant(own[:, [4, 2]])).fit()
    for data in (frame, frame.to_numpy()):
        fit = onescan.regress(data, "x0", ["x4", "x2"], by="x1")[2]
        np.testing.assert_allclose(fit.predict(data)[values[:, 1] == 2], expected.fittedvalues)
    assert {*frame.dtypes} == {np.dtype(dtype)}


@pytest.mark.parametrize("kind", [pl.String, pl.Categorical, pl.Enum(["a", "b" * 20])])
def test_a_polars_frame_of_mixed_types_in_pieces(kind):
    frame = table(90).assign(k=["a", "b" * 20, None] * 30, b=np.arange(90, dtype="u1"))
    mixed = pl.from_pandas(frame).with_columns(pl.col("k").cast(kind))
    mixed = pl.concat([mixed[:7], mixed[7:]], rechunk=False)
    expected = sm.formula.ols("y ~ a + b + k", frame).fit().predict(frame)
    fit = onescan.regress(mixed, "y", factors="k", exclude="c", missing="drop")
    np.testing.assert_allclose(fit.predict(mixed), expected)


@pytest.mark.parametrize("far", [slice(0, None, 2), slice(0, None, 1024), slice(0, 45_000)])
def test_far_rows_do_not_cost_the_others_their_digits(far):
    pca = onescan.pca(table(100, 1e12))
    linear, values = pca.linear_map, table(ROWS, 1e12).to_numpy(copy=True)
    values[far] = 0
    expected = (values - linear.centre) @ linear.weights + linear.intercept
    np.testing.assert_allclose(pca.transform(values), expected, rtol=1e-11, atol=1e-12)


@pytest.mark.parametrize("form", [np.array, sparse.csr_matrix])
def test_the_parts_of_a_sliced_anndata_are_tables(form):
    frame = table(60).rename(index=str)
    part = pytest.importorskip("anndata").AnnData(form(frame.to_numpy()), frame)[::2]
    for data in (part.X, part.obs):
        np.testing.assert_allclose(onescan.summarize(data).cov(), frame[::2].cov())
    found = onescan.summarize(part, ["3", "2", "1", "0"]).cov()
    np.testing.assert_allclose(found, frame.iloc[::2, ::-1].cov())
    pca = onescan.pca(part.X)
    expected = (frame[::2] - frame[::2].mean()).to_numpy() @ pca.loadings.to_numpy()
    np.testing.assert_allclose(pca.transform(part.X), expected, atol=1e-13)
