"""Arrays and frames are scored and screened where they lie, and small groups side by side."""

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
from onescan.sources.base import Request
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


@pytest.mark.parametrize("mean", [0, 1e9])
def test_a_sparse_matrix_is_scored_and_screened_as_if_dense(mean):
    rng = np.random.default_rng(0)
    noise = rng.integers(1, 99, (3000, 40)) / 8 * (rng.random((3000, 40)) < 0.05)
    noise[:, 2], noise[:, 3], noise[:, 4] = rng.integers(9, size=3000), 0, rng.integers(1, 4, 3000)
    values = noise + np.r_[0, 0, mean, 0.1, np.zeros(36)]
    matrix = sparse.coo_array(values)
    covariance = np.cov(noise[:, [2, 0, 1, *range(5, 40)]].T, fweights=noise[:, 4].astype(int))
    expected = covariance[0, 1:] / np.sqrt(covariance[0, 0] * covariance.diagonal()[1:])
    found = onescan.screen(matrix, "x2", keep=40, weights="x4", weight_kind="counts")
    names = [f"x{at}" for at in (0, 1, *range(5, 40))]
    assert sorted(found.index) == sorted(names)
    np.testing.assert_allclose(found["correlation"][names], expected, atol=1e-13)
    other = onescan.screen(matrix, "x0", keep=40)["correlation"]["x2"]
    assert other == pytest.approx(np.corrcoef(noise[:, 0], noise[:, 2])[0, 1], abs=1e-13)

    pca = onescan.pca(matrix, exclude="x1", components=3)
    values[7, 3] = values[8, 5] = values[9, 1] = np.nan
    linear = pca.linear_map
    scores = (np.delete(values, 1, 1).astype(np.longdouble) - linear.centre) @ linear.weights
    for form in (sparse.csc_matrix, sparse.coo_array):
        np.testing.assert_allclose(pca.transform(form(values)), scores.astype(float), atol=1e-13)
    values[-1, 3] = np.inf
    with pytest.raises(DataError, match="'x3' holds inf in row 3,000"):
        pca.transform(sparse.csr_array(values))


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


@pytest.mark.parametrize(("errors", "kind"), [("classical", "nonrobust"), ("robust", "HC3")])
def test_many_groups_match_statsmodels_beside_awkward_ones(errors, kind):
    frame = table(1200).assign(group=np.arange(1200) % 24)
    frame.loc[frame["group"] == 3, "c"] = frame["a"] - frame["b"]
    frame.loc[frame["group"] == 4, "y"] = 2.0
    frame = frame[(frame["group"] != 5) | (frame.index < 96)]
    fits = onescan.regress(frame, "y", by="group", errors=errors)
    assert [*fits.failed] == [4, 5]
    stacked = fits.coefficients
    for group in fits:
        rows = frame[frame["group"] == group]
        peer = sm.OLS(rows["y"], sm.add_constant(rows[list("ab" if group == 3 else "abc")]))
        peer = peer.fit(cov_type=kind, use_t=True)
        expected = np.c_[peer.params, peer.bse, peer.tvalues, peer.pvalues, peer.conf_int()]
        np.testing.assert_allclose(stacked.loc[group].dropna(), expected, rtol=1e-8)
        np.testing.assert_allclose(stacked.loc[group], fits[group].coefficients, rtol=1e-12)
        assert fits[group].r2 == pytest.approx(peer.rsquared)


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


@pytest.mark.parametrize("rows", [15, 3000])
def test_sparse_scores_keep_their_digits_beside_a_column_with_a_huge_mean(rows):
    random = np.random.default_rng(0)
    values = random.normal(size=(3000, 300)) * (random.random((3000, 300)) < 0.01)
    values[:, 7] = random.normal(1e12, 1, 3000)
    pca, theirs = onescan.pca(values[:50], components=2), onescan.sklearn.PCA(2).fit(values[:50])
    linear, values = pca.linear_map, values[:rows]
    expected = (values - linear.centre) @ linear.weights + linear.intercept
    np.testing.assert_allclose(pca.transform(sparse.csr_array(values)), expected, atol=1e-12)
    expected = (values - theirs.mean_) @ theirs.components_.T
    np.testing.assert_allclose(theirs.transform(sparse.csc_matrix(values)), expected, atol=1e-12)
    values[1, 3] = np.nan
    with pytest.raises(ValueError, match="NaN"):
        theirs.transform(sparse.csr_array(values))


def untidy(kind, dtype, rows=ROWS):
    """A CSR matrix with cells out of order and stored twice, and the table that it stands for."""
    random = np.random.default_rng(0)
    starts = np.r_[0, random.integers(4, size=rows).cumsum()]
    columns, cells = random.integers(60, size=starts[-1]), random.integers(1, 4, starts[-1])
    values = np.zeros((rows, 61))
    np.add.at(values, (np.arange(rows).repeat(np.diff(starts)), columns), cells)
    frame = pd.DataFrame(values).add_prefix("x")
    return kind((cells.astype(dtype), columns, starts), values.shape), frame


@pytest.mark.parametrize(
    ("kind", "dtype"),
    [(sparse.csr_array, "f8"), (sparse.csr_array, "i1"), (sparse.csr_matrix, "f4")],
)
def test_an_untidy_sparse_matrix_is_read_in_pieces_and_left_as_it_was(kind, dtype):
    matrix, frame = untidy(kind, dtype)
    before, pca = matrix.copy(), onescan.pca(frame[:500], components=2)
    expected = (frame - frame[:500].mean()) @ pca.loadings
    np.testing.assert_allclose(pca.transform(matrix), expected, atol=1e-13)
    found = onescan.screen(matrix, "x7", keep=60)["correlation"]
    expected = frame.drop(columns=["x7", "x60"]).corrwith(frame["x7"])
    pd.testing.assert_series_equal(found[expected.index], expected, check_names=False, atol=1e-13)
    assert len(found) == 59
    for name in ("data", "indices", "indptr"):
        assert (getattr(matrix, name) == getattr(before, name)).all()


def test_a_sparse_matrix_in_another_order_with_weights_a_huge_mean_and_a_missing_value():
    frame = untidy(sparse.csr_array, float, 3000)[1]
    random = np.random.default_rng(1)
    frame = frame.assign(x2=random.integers(3, size=3000), x9=random.normal(1e12, 1, 3000))
    frame.loc[5, "x20"] = np.nan
    options = {"weights": "x2", "weight_kind": "counts", "keep": 60}
    found = onescan.screen(sparse.csr_array(frame), "x7", **options)["correlation"]
    rows = frame.loc[frame.index.repeat(frame.pop("x2"))].dropna().drop(columns="x60")
    rows["x9"] -= 1e12
    expected = rows.drop(columns="x7").corrwith(rows["x7"])
    np.testing.assert_allclose(found[expected.index], expected, atol=1e-12)


def test_an_untidy_sparse_column_can_be_both_a_number_and_a_label():
    matrix, frame = untidy(sparse.csr_array, "i1", 300)
    request = Request(tuple(frame)[::-1], ("x5",), sparse=True)
    ((block,),) = onescan.source(matrix).map(request, list)
    np.testing.assert_array_equal(block.values.toarray()[::-1].T, frame)
    assert block.cells["x5"].to_pylist() == frame["x5"].tolist()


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
