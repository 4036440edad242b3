"""Row labels, ids and codes in Parquet and Arrow data."""

import datetime
from decimal import Decimal

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from pyarrow import dataset, feather

import onescan
from onescan.sources.base import Request

ROWS = pd.DataFrame({"x": [1.0, 2, 4, 8], "y": [3.0, 5, 9, 17]})
WRITERS = [
    lambda frame, path: frame.to_parquet(path, row_group_size=3),
    lambda frame, path: feather.write_feather(pa.table(frame), path, chunksize=3),
]
RANGES = [
    pd.RangeIndex(1001, 1005),
    pd.RangeIndex(0, 8, 2),
    pd.RangeIndex(3, -1, -1),
    pd.RangeIndex(4, name="patient"),
]


@pytest.fixture(scope="module")
def model():
    return onescan.regress(ROWS, "y")


@pytest.mark.parametrize("write", WRITERS)
@pytest.mark.parametrize("order", [(0, 1, 2), (2, 1, 0), (0, 2)])
def test_the_index_of_every_file_counts(tmp_path, model, write, order):
    indexes = [pd.RangeIndex(4), pd.Index([70, 10, 30, 20]), pd.RangeIndex(1001, 1005)]
    frames = [ROWS.set_axis(indexes[at]) for at in order]
    for number, frame in enumerate(frames):
        write(frame, tmp_path / str(number))
    whole, summary = pd.concat(frames), onescan.summarize(tmp_path)
    assert (summary.names, summary.n) == (("x", "y"), len(whole))
    assert not any("lack" in note for note in summary.notes)
    assert model.predict(tmp_path).index.tolist() == whole.index.tolist()
    assert model.predict(tmp_path, where="x > 3").index.tolist() == [*whole.query("x > 3").index]


@pytest.mark.parametrize("index", RANGES)
def test_a_range_gives_the_labels(tmp_path, model, index):
    frame = ROWS.set_axis(index)
    for number, write in enumerate(WRITERS):
        write(frame, tmp_path / str(number))
    in_memory = [pa.table(frame), pa.record_batch(frame), dataset.dataset(tmp_path / "0")]
    for data in (tmp_path / "0", tmp_path / "1", *in_memory):
        assert onescan.summarize(data).names == ("x", "y")
        assert model.predict(data).index.tolist() == [*index]
        assert model.predict(data, where="x > 1").index.tolist() == [*index[1:]]
        if index.name:
            assert onescan.summarize(data, where="patient >= 2").mean["x"] == 6


def test_a_range_over_many_blocks(tmp_path, model):
    index = pd.RangeIndex(7, 450_007, 3)
    pd.DataFrame({"x": np.ones(len(index))}, index).to_parquet(path := tmp_path / "long")
    np.testing.assert_array_equal(model.predict(path).index, index)


def test_a_range_that_no_longer_fits_the_rows(tmp_path):
    rest = pa.table(ROWS.set_axis(RANGES[0])).slice(1)
    pq.write_table(rest, path := tmp_path / "rest")
    assert onescan.source(rest).schema.label is onescan.source(path).schema.label is None


def test_an_index_that_lost_its_metadata_is_no_variable(tmp_path):
    rows = pa.table(ROWS.set_axis([7, 1, 3, 2])).replace_schema_metadata()
    pq.write_table(rows, path := tmp_path / "copied")
    assert onescan.summarize(rows).names == onescan.summarize(path).names == ("x", "y")


def test_row_numbers_do_not_name_transposed_variables(tmp_path):
    frame = ROWS.assign(gene=[*"abcd"]).set_axis(RANGES[0])
    frame.to_parquet(path := tmp_path / "genes")
    for data in (path, pa.table(frame)):
        assert onescan.summarize(onescan.source(data, transposed=True)).names == (*"abcd",)


DAY, NOON = datetime.date(2024, 1, 2), datetime.datetime(2024, 1, 2, 12)


@pytest.mark.parametrize(
    ("first", "second", "expected"),
    [
        ([2**53 + 1, 10**11], [1e11, 2.5], ["9007199254740993", *["100000000000"] * 2, "2.5"]),
        ([1e11, None], [2**53 + 1], ["100000000000", None, "9007199254740993"]),
        (pa.array([1], pa.int8()), [2**53 + 1], [1, 2**53 + 1]),
        ([-1], pa.array([2**64 - 1], pa.uint64()), ["-1", "18446744073709551615"]),
        (pa.array([0.1], pa.float32()), [0.1, 1e300], ["0.1", "0.1", "1e+300"]),
        ([Decimal("250.10"), Decimal("100.00")], [250.1], ["250.1", "100", "250.1"]),
        ([1e11], ["007"], ["100000000000", "007"]),
        ([True], [1, 2], ["1", "1", "2"]),
        ([None], [2**53 + 1], [None, 2**53 + 1]),
        ([DAY], [NOON], [NOON.replace(hour=0), NOON]),
    ],
)
def test_cells_whose_type_differs_between_files(tmp_path, first, second, expected):
    for number, cells in enumerate((first, second)):
        pq.write_table(pa.table({"x": [1.0] * len(cells), "k": cells}), tmp_path / f"{number}.pq")
    parts = onescan.source(tmp_path).map(Request((), ("k",)), list)
    cells = pa.chunked_array(block.cells["k"] for part in parts for block in part)
    assert cells.to_pylist() == expected


def test_an_id_is_kept_whole_beside_a_file_of_doubles(tmp_path, model):
    for number, account in enumerate([1e11, 2**53 + 1]):
        pq.write_table(pa.table({"x": [1.0], "account": [account]}), tmp_path / str(number))
    kept = model.predict(tmp_path, keep="account")["account"]
    assert [*map(str, kept)] == ["100000000000", "9007199254740993"]


def test_a_column_of_mixed_types_keeps_its_values_as_a_number(tmp_path):
    pq.write_table(pa.table({"k": pa.array([0.1], pa.float32())}), tmp_path / "0")
    pq.write_table(pa.table({"k": [3, 10]}), tmp_path / "1")
    mean = onescan.summarize(tmp_path, where="k < 5").mean["k"]
    assert mean == pytest.approx((float(np.float32(0.1)) + 3) / 2, rel=1e-14)


def test_partition_values_are_labels_as_written(tmp_path, model):
    for state, code in [("01", "250.1"), ("01", "250.10"), ("10", "38")]:
        (folder := tmp_path / f"state={state}" / f"code={code}").mkdir(parents=True)
        ROWS[:1].to_parquet(folder / "0.parquet")
    kept = model.predict(tmp_path, keep=["state", "code"])
    assert kept["state"].tolist() == ["01", "01", "10"]
    assert kept["code"].tolist() == ["250.1", "250.10", "38"]
    assert len(onescan.summarize(tmp_path, "x", by="code")) == 3
    assert onescan.summarize(tmp_path, "code", where="code > 100").mean["code"] == 250.1
