"""Sparse matrices are scored and screened as the tables that they stand for."""

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import onescan
import onescan.sklearn
from onescan.core.errors import DataError
from onescan.sources.base import Request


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


def untidy(kind, dtype, rows=70_000):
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


@pytest.mark.parametrize("form", ["csr", "csc"])
def test_a_boolean_cell_that_is_stored_twice_is_one(form):
    matrix, counts = untidy(sparse.csr_array, bool, 3000)
    matrix, frame = matrix.asformat(form), (counts > 0) * 1.0
    stored, pca = matrix.nnz, onescan.pca(frame, components=2)
    assert stored > frame.to_numpy().sum()
    np.testing.assert_allclose(onescan.summarize(matrix).cov(), frame.cov(), atol=1e-15)
    expected = (frame - frame.mean()) @ pca.loadings
    np.testing.assert_allclose(pca.transform(matrix), expected, atol=1e-13)
    theirs = onescan.sklearn.PCA(2).fit(matrix)
    np.testing.assert_allclose(theirs.mean_, frame.mean(), atol=1e-15)
    np.testing.assert_allclose(abs(theirs.transform(matrix)), abs(expected), atol=1e-9)
    assert matrix.nnz == stored


def test_a_frame_is_not_taken_for_a_sparse_matrix_by_a_columns_name():
    frame = pd.DataFrame({"tocsr": [1.0, 2, 4], "toarray": [3.0, 1, 1]})
    np.testing.assert_allclose(onescan.summarize(frame).cov(), frame.cov())
