import pickle
import traceback
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from contract import NUMBERS, assert_summarises, table

import onescan
from onescan.sources.base import Request, Source
from onescan.sources.frame import FrameSource


@pytest.fixture
def folder(tmp_path):
    frame = table()
    frame.iloc[:100].to_parquet(tmp_path / "a1.parquet")
    frame.iloc[100:].to_parquet(tmp_path / "a[1].parquet")
    return tmp_path


def test_an_exact_path_wins_over_a_pattern(folder):
    assert onescan.summarize(folder / "a[1].parquet").n == 200
    assert onescan.summarize(folder / "a[0-9].parquet").n == 100


def test_a_file_named_twice_is_read_once(folder, monkeypatch):
    monkeypatch.setenv("HOME", str(folder))
    assert_summarises(onescan.summarize(["~/*.parquet", folder / "a1.parquet"]), table())


def test_drafts_and_markers_are_not_data(folder):
    (folder / "_temporary").mkdir()
    table().to_parquet(folder / "_temporary" / "draft.parquet")
    (folder / ".a1.parquet.crc").touch()
    assert onescan.summarize(folder).n == onescan.summarize(folder / "**/*.parquet").n == 300
    assert onescan.summarize(folder / "**").n == 300


@pytest.mark.parametrize(
    ("name", "message"),
    [("b.csv", "no file or folder"), ("*.tsv", "No file matches"), ("*", "different kinds")],
)
def test_bad_paths(folder, name, message):
    (folder / "notes.txt").write_text("hello")
    with pytest.raises(onescan.DataError, match=message):
        onescan.source(folder / name)


@pytest.mark.parametrize(
    "url",
    [
        "postgress://me:{}@db/shop",
        "postgresql:/me:{}@db/shop",
        "postgresql//me:{}@db/shop",
        "me:{}@db/shop",
        "host=db password={}",
        "https://db/x.csv?password={}",
    ],
)
def test_a_mistyped_url_is_not_repeated(url):
    secret = "hunter" + "2"
    for location in (url.format(secret), [url.format(secret)], Path(url.format(secret))):
        with pytest.raises(onescan.Error, match="postgresql://") as caught:
            onescan.summarize(location)
        assert secret not in "".join(traceback.format_exception(caught.value))


@pytest.mark.parametrize(
    "option", [{"table": "t"}, {"method": "sql"}, {"skip": 0}, {"header": False}, {"long": "a,b,c"}]
)
def test_an_option_that_does_not_apply_is_refused(folder, option):
    for data in (folder, table(), onescan.source(table())):
        with pytest.raises(onescan.Error, match=f"`{next(iter(option))}` does not apply"):
            onescan.source(data, **option)


def test_a_mistyped_option():
    with pytest.raises(onescan.Error, match="Did you mean 'separator'"):
        onescan.source(table(), seperator=";")


def test_reopening_keeps_the_conditions():
    data = onescan.source(onescan.source(table(), where="a > 0"), where="b < 0")
    expected = table().query("a > 0 and b < 0")[NUMBERS]
    assert_summarises(onescan.summarize(onescan.source(data, id="k")), expected)


PLANES = pd.DataFrame(
    {
        "x": [1.0, 2, 4, 8],
        "X": [0, 0, 1, 1],
        "origin": ["JFK", "EWR", None, "JFK"],
        "Sepal.Length": [1, 2, 3, np.nan],
        "day": pd.date_range("2024-01-01", periods=4),
        "late": [True, False, False, True],
    }
)


@pytest.mark.parametrize(
    ("where", "total"),
    [
        ("ORIGIN == 'JFK'", 9),
        ("origin <> 'JFK'", 2),
        ("origin LIKE 'J%' OR X = 1 -- a comment", 13),
        ("X = 1 AND x < 8;", 4),
        ("Sepal.Length >= 2", 6),
        ("day BETWEEN '2024-01-02' AND '2024-01-03'", 6),
        ("NOT late", 6),
        ("x IN (1, 4) AND abs(x) % 2 = 1", 1),
    ],
)
def test_where(where, total):
    summary = onescan.summarize(PLANES, "x", where=where)
    assert summary.n * summary.mean["x"] == pytest.approx(total)


@pytest.mark.parametrize(
    ("where", "message"),
    [
        ('origin = "JFK"', "no column 'JFK'.*single quotes"),
        ("orign = 'JFK'", "Did you mean 'origin'"),
        ("'origin' <> 'JFK'", "double quotes"),
        ("x >", "not one SQL condition"),
        ("", "not one SQL condition"),
        ("x > 1; x < 2", "not one SQL condition"),
        ("x > 1 ORDER BY x", "not one SQL condition"),
        ("1 < x < 5", "chains"),
        ("x > 1 & X < 1", "AND"),
        ("(x > 1) | (X < 1)", "AND"),
        ("origin = NULL", "IS NULL"),
        ("x > avg(x)", "its own values"),
        ("x IN (SELECT 1)", "its own values"),
        ("random() < 0.5", "other rows each time"),
        ("x = 'JFK'", "Cannot apply.*JFK"),
        ("nonesuch(x)", "Cannot apply.*nonesuch"),
        (PLANES.x > 1, "SQL text"),
    ],
)
def test_a_bad_condition(where, message):
    with pytest.raises(onescan.Error, match=message):
        onescan.summarize(PLANES, "x", where=where)


class Remote(FrameSource):
    """Sends the digest through pickle, as a cluster would."""

    def reduce(self, request, digest, merge):
        return super().reduce(request, pickle.loads(pickle.dumps(digest)), merge)


def test_where_leaves_the_reduction_to_the_source():
    assert_summarises(onescan.summarize(Remote(table()), where="a > 1"), table().query("a > 1"))


def test_where_keeps_row_numbers_and_the_block_size():
    data = onescan.source(table(), where="k = 1")
    request = Request(("a",), block_rows=16)
    for parts in (data.map(request, list), partial(Source.map, data)(request, list)):
        blocks = [block for part in parts for block in part]
        assert max(map(len, blocks)) == 16
        numbers = np.concatenate([block.row_numbers for block in blocks])
        np.testing.assert_array_equal(numbers, np.flatnonzero(table().k == 1) + 1)
