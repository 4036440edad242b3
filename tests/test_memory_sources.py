from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from contract import NUMBERS, SourceContract, assert_summarises, table
from scipy import sparse

import onescan
from onescan.sources.base import Request

UNNAMED = table().set_axis(["x0", "x1", "x2", "x3"], axis=1)


class TestInMemory(SourceContract):
    @pytest.fixture(
        params=[
            pytest.param(lambda frame: frame, id="pandas"),
            pytest.param(
                lambda frame: pa.table(frame).to_pandas(types_mapper=pd.ArrowDtype),
                id="pandas-arrow",
            ),
            pytest.param(lambda frame: {name: frame[name].to_numpy() for name in frame}, id="dict"),
            pytest.param(lambda frame: frame.to_records(index=False), id="structured"),
            pytest.param(pa.table, id="arrow"),
            pytest.param(pl.from_pandas, id="polars"),
            pytest.param(lambda frame: pl.from_pandas(frame).lazy(), id="polars-lazy"),
        ]
    )
    def put(self, request):
        return request.param


@pytest.mark.parametrize(
    "convert",
    [
        np.ascontiguousarray,
        np.asfortranarray,
        np.ndarray.tolist,
        lambda values: values.astype(">f8"),
        lambda values: values.astype(object),
        sparse.csr_matrix,
        sparse.csc_array,
        sparse.coo_array,
    ],
)
def test_matrices(convert):
    values = UNNAMED.to_numpy(copy=True)
    data = convert(values)
    assert_summarises(onescan.summarize(data), UNNAMED)
    groups = onescan.summarize(data, ["x2", "x0"], by="x3", where="x1 < -2")
    assert_summarises(groups[1], UNNAMED.query("x3 == 1 and x1 < -2")[["x2", "x0"]])
    assert_summarises(
        onescan.summarize(onescan.source(convert(values.T), transposed=True)), UNNAMED
    )
    np.testing.assert_array_equal(values, UNNAMED)


def test_a_frame_is_left_as_it_was():
    frame = table()[NUMBERS].copy()
    frame.loc[3, "a"] = np.nan
    before = frame.copy()
    onescan.summarize(frame, missing="mean")
    onescan.summarize(frame, "b")
    pd.testing.assert_frame_equal(frame, before)


def test_masked_cells_are_gaps():
    masked = np.ma.masked_greater(UNNAMED.to_numpy(), 31)
    assert_summarises(onescan.summarize(masked), UNNAMED[UNNAMED.x2 <= 31])
    assert onescan.summarize(masked, "x0", where="x2 IS NULL").n == (UNNAMED.x2 > 31).sum()
    named = np.ma.array(
        np.array([(1, 2.0), (3, 4), (5, 9)], "i4,f8"), mask=[(1, 0), (0, 0), (0, 0)]
    )
    assert onescan.summarize(named).mean.tolist() == [4, 6.5]


def test_a_read_only_memory_map(tmp_path):
    np.save(tmp_path / "x.npy", UNNAMED)
    assert_summarises(onescan.summarize(np.load(tmp_path / "x.npy", mmap_mode="r")), UNNAMED)


@pytest.mark.parametrize("convert", [np.array, pd.Series, pl.Series, pa.array])
def test_one_column(convert):
    assert_summarises(onescan.summarize(convert(UNNAMED.x0.to_numpy())), UNNAMED[["x0"]])


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (np.zeros((2, 2, 2)), "3 dimensions"),
        (np.ones((3, 2)) * 1j, "complex"),
        (np.array([["a"]]), "not real numbers"),
        (np.zeros((0, 2)), "no rows"),
        (pd.DataFrame(), "no numeric column"),
        ({"a": [1, 2], "b": [1]}, "same length"),
        (pd.DataFrame([[1, 2]], columns=[1, "1"]), "more than one column named '1'"),
        (None, "Cannot read a NoneType"),
    ],
)
def test_what_is_not_a_table(data, message):
    with pytest.raises(onescan.Error, match=message):
        onescan.summarize(data)


def test_pandas_types():
    frame = pd.DataFrame(
        {
            0: pd.array([1, None, 3, 4], "Int64"),
            1.5: pd.array([True, False, True, False], "boolean"),
            "objects": pd.Series([1, 2.5, Decimal("3.5"), "4"], dtype=object),
            "sparse": pd.arrays.SparseArray([0, 0, 1.0, 0], fill_value=0),
            "band": pd.cut([1, 2, 8, 9], [0, 5, 10]),
            "code": pd.Categorical([1, 2, 1, 2]),
            "zip": ["01234", "02345", "01234", "99999"],
            "month": pd.period_range("2024-01", periods=4, freq="M"),
            "lists": [[1], [2], [], [3]],
        }
    )
    expected = {"0": [1, 3, 4], "1.5": [1, 1, 0], "objects": [1, 3.5, 4], "sparse": [0, 1, 0]}
    assert_summarises(onescan.summarize(frame), pd.DataFrame(expected))
    assert list(onescan.summarize(frame, 1.5, by="band")) == ["(0, 5]", "(5, 10]"]
    assert (1, "2024-01") in onescan.summarize(frame, 1.5, by=["code", "month"])


@pytest.mark.parametrize("dtype", [object, "str"])
def test_a_stray_word_among_numbers(dtype):
    frame = table().astype({"k": dtype})
    frame.loc[41, "k"] = "oops"
    with pytest.raises(onescan.DataError, match=r"'k'.*row 42.*'oops'"):
        onescan.summarize(frame)
    assert_summarises(onescan.summarize(frame, exclude="k"), frame[NUMBERS])
    assert onescan.summarize(frame, factors="k").names[-1] == "k[oops]"


def test_an_index_is_the_label_and_never_a_predictor():
    frame = table().set_index(pd.Index(np.arange(300) * 2, name="patient"))
    assert onescan.source(frame).schema.label == "patient"
    assert onescan.source(table()).schema.label is None
    assert_summarises(onescan.summarize(frame, where="patient < 100"), frame.iloc[:50])
    assert_summarises(onescan.summarize(onescan.source(frame, id="K")), frame[NUMBERS])
    levels = frame.set_index("k", append=True)
    assert list(onescan.summarize(levels, by="k")) == [0, 1, 2]


@pytest.mark.parametrize("convert", [pd.DataFrame, lambda frame: pa.table(frame.reset_index())])
def test_a_transposed_table(convert):
    frame = table(20).rename(index="s{}".format)
    data = onescan.source(convert(frame.T), transposed=True)
    assert_summarises(onescan.summarize(data, where="sample <> 's0'"), frame.iloc[1:])


def test_tiny_chunks_make_whole_blocks_and_the_same_bits():
    whole = pa.table(table(10_000))
    chunked = pa.Table.from_batches(whole.to_batches(7))
    parts = onescan.source(chunked).parts(Request(("a",)))
    assert [len(block) for part in parts for block in part()] == [8192, 1808]
    assert onescan.summarize(chunked).cov().equals(onescan.summarize(whole).cov())


def test_a_reader_is_read_once():
    data = onescan.source(pa.table(table()).to_reader(50))
    assert_summarises(onescan.summarize(data), table())
    with pytest.raises(onescan.DataError, match="only once"):
        onescan.summarize(data)


def test_polars_types():
    frame = pl.DataFrame({"^a.*$": [1.0, 2, 6], "big": [1, 2, 3], "g": ["u", "v", "u"]})
    frame = frame.cast({"big": pl.Int128, "g": pl.Categorical})
    assert onescan.summarize(frame, by="g")["u"].mean.tolist() == [3.5, 2]


def test_a_lazy_frame_that_fails_part_way_is_not_a_shorter_table(tmp_path):
    for name, cells in {"0.csv": "1\n2\n" * 200_000, "1.csv": "3\nx\n"}.items():
        (tmp_path / name).write_text(f"a\n{cells}")
    with pytest.raises(onescan.DataError, match=r"Polars cannot read.*`x`"):
        onescan.summarize(pl.scan_csv(tmp_path / "*.csv", schema={"a": pl.Int64}))


class TestAnnData:
    @pytest.fixture(params=[np.array, sparse.csr_matrix, sparse.csc_matrix])
    def annotated(self, request):
        anndata = pytest.importorskip("anndata")
        anndata.settings.allow_write_nullable_strings = True
        frame = table().rename(index="cell{}".format)
        kind = pd.Categorical.from_codes(frame.k, pd.Index(["B", "NK", "T"], dtype=object))
        obs = pd.DataFrame({"k": frame.k.astype("Int64"), "kind": kind})
        var = pd.DataFrame(index=pd.Index(NUMBERS, dtype=object))
        obs.index = obs.index.astype(object)
        return anndata.AnnData(request.param(frame[NUMBERS].to_numpy()), obs, var)

    @pytest.fixture(params=["object", "file"])
    def data(self, request, annotated, tmp_path):
        if request.param == "object":
            return annotated
        annotated.write_h5ad(tmp_path / "cells.h5ad", convert_strings_to_categoricals=False)
        return tmp_path / "cells.h5ad"

    def test_x_and_obs(self, data):
        frame = table()
        assert_summarises(onescan.summarize(data), frame[NUMBERS])
        assert_summarises(onescan.summarize(data, ["b", "k", "a"]), frame[["b", "k", "a"]])
        groups = onescan.summarize(data, NUMBERS, by="kind", where="a > 1")
        assert_summarises(groups["T"], frame.query("k == 2 and a > 1")[NUMBERS])

    def test_transposed(self, data):
        expected = table()[NUMBERS].T.rename(columns="cell{}".format)
        assert_summarises(onescan.summarize(onescan.source(data, transposed=True)), expected)
