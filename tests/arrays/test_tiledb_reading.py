import json
import tracemalloc

import numpy as np
import pandas as pd
import pytest
from arrays.engines import create, engine, store
from contract import SourceContract, assert_summarises

import onescan
from onescan.scan import clean
from onescan.sources.base import Request
from onescan.sources.tiledb import dense, sparse, spill_buffer

tiledb = engine("tiledb")
ORDERS = ["row-major", "col-major"]


def matrix(rows=40, columns=11):
    rng = np.random.default_rng(0)
    return rng.normal(size=(rows, columns)) * (rng.random((rows, columns)) < 0.6)


def cells(path, columns=None, **options):
    """What onescan reads, as a frame indexed by any row labels."""
    table = onescan.source(path, **options)
    label = table.schema.label
    names = columns or [name for name in table.schema.names if name != label]
    request = Request(tuple(names), () if label is None else (label,), block_rows=6)
    blocks = [block for part in table.map(request, list) for block in part]
    assert max(map(len, blocks)) <= 6
    frame = pd.DataFrame(np.hstack([block.values for block in blocks]).T, columns=names)
    if label is not None:
        frame.index = [text for block in blocks for text in block.cells[label].to_pylist()]
    return frame


class ArrayContract(SourceContract):
    holds_text = holds_decimals = holds_no_rows = False


class TestDense(ArrayContract):
    @pytest.fixture
    def put(self, tmp_path):
        def put(frame):
            meta = {"columns": json.dumps(list(frame))}
            return store(tmp_path / "a", frame.to_numpy(float), (128, 3), meta=meta)

        return put


class TestSparseAndTransposed(ArrayContract):
    @pytest.fixture
    def put(self, tmp_path):
        def put(frame):
            values, meta = frame.to_numpy(float).T, {"i": json.dumps(list(frame))}
            path = store(tmp_path / "a", values, (2, 128), (1, -5), meta, sparse=True)
            return onescan.source(path, transposed=True)

        return put


@pytest.mark.parametrize("is_sparse", [False, True])
@pytest.mark.parametrize("cell_order", ORDERS)
@pytest.mark.parametrize("tile_order", ORDERS)
@pytest.mark.parametrize("tiles", [(7, 3), (40, 1), (1, 11)])
def test_every_tiling_either_way_round(
    tmp_path, monkeypatch, is_sparse, cell_order, tile_order, tiles
):
    monkeypatch.setattr(dense, "READ_CELLS", 50)
    monkeypatch.setattr(sparse, "_STRIPE_CELLS", 50)
    monkeypatch.setattr(spill_buffer, "MEMORY_BYTES", 200)
    values = matrix()
    orders = {"cell_order": cell_order, "tile_order": tile_order}
    path = store(tmp_path / "a", values, tiles, (5, -2), sparse=is_sparse, **orders)
    np.testing.assert_array_equal(cells(path), values)
    np.testing.assert_array_equal(cells(path, transposed=True), values.T)
    np.testing.assert_array_equal(cells(path, ["x10", "x0", "x2"]), values[:, [10, 0, 2]])


def test_only_the_tiles_of_requested_columns_are_read_and_each_once(tmp_path, monkeypatch):
    monkeypatch.setattr(dense, "READ_CELLS", 50)
    path, touched, read = store(tmp_path / "a", matrix()), [], dense.DenseMatrix._read

    def recorded(self, rows, columns):
        touched.extend({(row // 7, column // 3) for row in rows for column in columns})
        return read(self, rows, columns)

    monkeypatch.setattr(dense.DenseMatrix, "_read", recorded)
    onescan.summarize(path, ["x1", "x9", "x10"])
    assert sorted(touched) == [(down, across) for down in range(6) for across in (0, 3)]


def test_an_array_tiled_by_column_is_read_in_bounded_memory(tmp_path, monkeypatch):
    monkeypatch.setattr(dense, "READ_CELLS", 2**17)
    monkeypatch.setattr(spill_buffer, "MEMORY_BYTES", 2**20)
    # A full queue of the usual blocks would be half of so small an array.
    monkeypatch.setattr(clean, "_BLOCK_CELLS", 2**17)
    values = matrix(300_000, 16)
    table = onescan.source(store(tmp_path / "a", values, (300_000, 1)))
    onescan.summarize(table, "x0")
    tracemalloc.start()
    summary = onescan.summarize(table, threads=1)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < values.nbytes / 2
    np.testing.assert_allclose(summary.cov(), np.cov(values.T), atol=1e-12)


@pytest.mark.parametrize(
    ("dtype", "fill"),
    [("f4", None), ("f8", 0), ("i4", None), ("i1", None), ("u1", None), ("i2", -9), ("?", None)],
)
def test_unwritten_cells_are_gaps_and_written_ones_are_not(tmp_path, dtype, fill):
    values = np.resize([0, 1, -128, 255], (12, 4)).astype(dtype)
    attrs = [tiledb.Attr("v", dtype=dtype, fill=fill)]
    with create(tmp_path / "a", (1000, 4), (5, 3), (1, 1), attrs) as array:
        array[3:7, 1:5] = values[:4]
        array[9:15, 2:4] = values[6:, 1:3]
    expected = values.astype(float)
    expected[4:6] = expected[6:, [0, 3]] = np.nan
    np.testing.assert_array_equal(cells(tmp_path / "a"), expected)
    np.testing.assert_array_equal(cells(tmp_path / "a", transposed=True), expected.T)


@pytest.mark.parametrize("dtype", ["i1", "i4", "u8", "u1"])
def test_holes_are_never_data_after_consolidation(tmp_path, dtype):
    path = str(tmp_path / "a")
    create(path, (6, 2), (6, 2), attrs=[tiledb.Attr("v", dtype=dtype)]).close()
    for time, rows in enumerate([slice(0, 2), slice(4, 6)], start=1):
        with tiledb.open(path, "w", timestamp=time) as array:
            array[rows, :] = np.ones((2, 2), dtype)
    tiledb.consolidate(path)
    tiledb.vacuum(path)
    assert len(tiledb.array_fragments(path)) == 1
    if dtype == "u1":
        with pytest.raises(onescan.DataError, match="255 could be data or never written"):
            onescan.summarize(path)
        with tiledb.open(path) as array:
            assert onescan.summarize(np.ma.masked_equal(array[:]["v"], 255)).n == 4
    else:
        np.testing.assert_array_equal(cells(path).x0, [1, 1, np.nan, np.nan, 1, 1])


@pytest.mark.parametrize("is_sparse", [False, True])
@pytest.mark.parametrize("name", ["v", ""])
def test_nulls_are_gaps(tmp_path, is_sparse, name):
    values = matrix()
    values[::3, 1] = np.nan
    attrs = [tiledb.Attr(name, dtype=float, nullable=True)]
    with create(tmp_path / "a", values.shape, (7, 3), attrs=attrs, sparse=is_sparse) as array:
        if is_sparse:
            at = np.nonzero(values)
            array[at] = {name: np.where(np.isnan(values[at]), None, values[at])}
        else:
            array[:, :] = {name: values}
    np.testing.assert_array_equal(cells(tmp_path / "a"), values)


def test_rows_of_zeros_at_the_ends_of_a_sparse_array_count(tmp_path):
    values = matrix()
    values[:2] = values[-3:] = values[:, -1] = 0
    summary = onescan.summarize(store(tmp_path / "a", values, sparse=True))
    assert_summarises(summary, pd.DataFrame(values).add_prefix("x"))
    assert "ends: 5" in summary.notes[0]


def test_an_open_ended_sparse_array_stops_at_its_last_cell(tmp_path):
    values = matrix()
    values[0] = 0
    with create(tmp_path / "a", (2**31 - 99,) * 2, (8, 8), sparse=True) as array:
        array[np.nonzero(values)] = values[np.nonzero(values)]
    np.testing.assert_array_equal(cells(tmp_path / "a"), values)


def test_text_dimensions_label_rows_and_columns(tmp_path):
    frame = pd.DataFrame(matrix(9, 4) + np.eye(9, 4)[:, ::-1], columns=["a", "z", "é", "身"])
    frame.index, frame["a"] = [f"00{row}" for row in range(9)], 1.5
    dims = [tiledb.Dim(name, dtype="ascii") for name in ("patient", "gene")]
    schema = tiledb.ArraySchema(tiledb.Domain(*dims), [tiledb.Attr("v")], sparse=True, capacity=4)
    tiledb.Array.create(path := str(tmp_path / "a"), schema)
    i, j = np.nonzero(frame.to_numpy())
    with tiledb.open(path, "w") as array:
        genes = [name.encode() for name in frame.columns[j]]
        array[list(frame.index[i]), genes] = frame.to_numpy()[i, j]
    assert onescan.source(path).schema.label == "patient"
    pd.testing.assert_frame_equal(cells(path), frame)
    pd.testing.assert_frame_equal(cells(path, ["é", "a"]), frame[["é", "a"]])
    pd.testing.assert_frame_equal(cells(path, transposed=True), frame.T)


def test_dimension_labels(tmp_path):
    values, genes, ids = matrix(8, 3), ["brca", "egfr", "tp53"], np.arange(8) * 10
    dim = tiledb.Dim("any", (0, 1), tile=1, dtype=np.int32)
    labels = {
        0: {"sample": dim.create_label_schema("increasing", np.int64)},
        1: {"gene": dim.create_label_schema("increasing", np.dtype("U"))},
    }
    with create(tmp_path / "a", values.shape, (3, 2), (1, 1), dim_labels=labels) as array:
        array[:, :] = {"v": values, "sample": ids, "gene": np.array(genes)}
    frame = pd.DataFrame(values, ids.astype(str), genes)
    pd.testing.assert_frame_equal(cells(tmp_path / "a"), frame)
    pd.testing.assert_frame_equal(cells(tmp_path / "a", transposed=True), frame.T)


@pytest.mark.parametrize("is_sparse", [False, True])
def test_dates_label_rows(tmp_path, is_sparse):
    days, values = np.datetime64("2020-01-01") + np.arange(9), matrix(9, 2) + 5
    domain = tiledb.Domain(
        tiledb.Dim("day", (days[0], days[-1]), tile=np.timedelta64(4, "D"), dtype=days.dtype),
        tiledb.Dim("j", (0, 1), tile=2, dtype=np.int64),
    )
    schema = tiledb.ArraySchema(domain, [tiledb.Attr("v")], sparse=True)
    if not is_sparse:
        dims = [domain.dim(0), tiledb.Dim("j", (days[0], days[1]), tile=2, dtype=days.dtype)]
        schema = tiledb.ArraySchema(tiledb.Domain(*dims), [tiledb.Attr("v")])
    tiledb.Array.create(path := str(tmp_path / "a"), schema)
    with tiledb.open(path, "w") as array:
        if is_sparse:
            array[days.repeat(2), np.tile([0, 1], 9)] = values.ravel()
        else:
            array[:, :] = values
    np.testing.assert_array_equal(cells(path), values)
    assert list(cells(path).index) == list(days.astype(str))


def test_an_array_from_numpy(tmp_path):
    tiledb.from_numpy(str(tmp_path / "a"), matrix())
    assert_summarises(onescan.summarize(tmp_path / "a"), pd.DataFrame(matrix()).add_prefix("x"))


def test_table_picks_an_attribute(tmp_path):
    attrs = [tiledb.Attr("raw"), tiledb.Attr("scaled")]
    with create(tmp_path / "a", (40, 11), (7, 3), attrs=attrs) as array:
        array[:, :] = {"raw": matrix(), "scaled": 2 * matrix()}
    np.testing.assert_array_equal(cells(tmp_path / "a", table="scaled"), 2 * matrix())
    with pytest.raises(onescan.ColumnError, match=r"'raw', 'scaled'.*`table`"):
        onescan.source(tmp_path / "a")
    with pytest.raises(onescan.ColumnError, match=r"'log'.*'raw'"):
        onescan.source(tmp_path / "a", table="log")


def test_screening(tmp_path):
    values = matrix(60, 300)
    values[:, 0] += values[:, 17] - values[:, 250]
    found = onescan.screen(store(tmp_path / "a", values, (16, 50)), "x0", keep=5)
    expected = pd.DataFrame(values).add_prefix("x").corr().x0.drop("x0")
    expected = expected[expected.abs().nlargest(5).index]
    assert list(found.index) == list(expected.index)
    np.testing.assert_allclose(found.correlation, expected)


def test_a_cell_with_two_values_is_refused(tmp_path):
    with create(tmp_path / "a", (4, 2), (2, 2), sparse=True, allows_duplicates=True) as array:
        array[[0, 2, 2], [0, 1, 1]] = np.array([1.0, 2, 3])
    with pytest.raises(onescan.DataError, match=r"Row 3 .* more than one value in column 2"):
        onescan.summarize(tmp_path / "a")


def test_arrays_that_are_not_tables_are_refused(tmp_path):
    tiledb.from_numpy(str(tmp_path / "cube"), np.ones((2, 2, 2)))
    create(tmp_path / "empty", (4, 2), (2, 2)).close()
    store(tmp_path / "short", matrix(), meta={"columns": '["a", "b"]'})
    store(tmp_path / "twice", matrix(5, 2), meta={"columns": '["a", "a"]'})
    (tmp_path / "hollow" / "__schema").mkdir(parents=True)
    messages = {
        "cube": "3 dimensions",
        "empty": "no rows",
        "short": "'columns' has 2 labels",
        "twice": "more than one column named 'a'",
        "hollow": "Cannot read",
    }
    for name, message in messages.items():
        with pytest.raises(onescan.Error, match=message):
            onescan.source(tmp_path / name)


@pytest.mark.parametrize("is_sparse", [False, True])
def test_a_truncated_array_is_an_error(tmp_path, is_sparse):
    path = store(tmp_path / "a", matrix(), sparse=is_sparse)
    (tiles,) = path.glob("__fragments/*/a0.tdb")
    tiles.write_bytes(tiles.read_bytes()[:500])
    with pytest.raises(onescan.DataError, match="Cannot read"):
        onescan.summarize(path)
