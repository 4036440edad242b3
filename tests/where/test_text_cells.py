"""Numbers and dates that are stored as text, and the mistakes that are reported."""

import re
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pytest
from where.picking import picked

import onescan

CASES = Path(__file__).parents[1] / "data" / "cases" / "where"
PLACES = ["csv", "pandas", "duckdb", "sqlite", "postgres", "mariadb"]


@pytest.fixture
def put(request, tmp_path):
    """Stores a column `v` of text."""

    def stored(place, cells):
        frame = pd.DataFrame({"bit": [2**row for row in range(len(cells))], "v": cells})
        if place == "csv":
            frame.to_csv(tmp_path / "a.csv", index=False)
            return tmp_path / "a.csv"
        return frame if place == "pandas" else request.getfixturevalue(place).source(frame)

    return stored


@pytest.mark.parametrize(
    ("file", "where", "total"),
    [
        ("us_dates.csv", "strptime(day, '%m/%d/%Y') >= '2024-02-01'", 4 + 8 + 16),
        ("us_dates.csv", "day = '2/5/2024'", 4),
        ("ratio.csv", "hits/tries > 0.5", 4 + 16),
        ("ratio.csv", "NOT hits/tries <= 0.5", 4 + 16),
        ("ages.csv", "age // 10 = 2", 1 + 2 + 4 + 16),
        ("tz.csv", "t < '2024-02-01'", 1 + 2 + 8),
        ("tz.csv", "t < '2024-02-01 00:00Z'", 2 + 8),
        ("tz.csv", "t AT TIME ZONE 'Asia/Tokyo' < '2024-02-01'", 8),
        ("years.sqlite", "year <> '2020'", 1 + 8),
        ("years.sqlite", "ts <= '2024-01-31'", 1 + 2),
    ],
)
def test_reported_cases(file, where, total):
    summary = onescan.summarize(CASES / file, "y", where=where)
    assert summary.n * summary.mean["y"] == pytest.approx(total)


@pytest.mark.parametrize("zone", ["America/New_York", "-05:00"])
def test_a_date_without_a_zone_is_in_the_columns(zone):
    t = pd.to_datetime(pd.read_csv(CASES / "tz.csv").t).dt.tz_convert(zone)
    frame = pd.DataFrame({"bit": [1, 2, 4, 8], "t": t})
    assert picked(frame, "t < '2024-02-01'") == [0, 1, 3]
    assert picked(frame, "hour(t) = 23") == [0]
    assert picked(frame, "t < '2024-02-01 00:00:00+00'") == [1, 3]


@pytest.mark.parametrize("place", PLACES)
def test_dates_with_the_year_last_are_never_ranked_as_text(put, place):
    data = put(place, ["12/15/2023", "1/20/2024", "2/5/2024", "3/1/2022"])
    for where in ("v >= '2024-02-01'", "v = '2024-02-05'", "year(v) = 2024", "v <= v"):
        with pytest.raises(onescan.Error, match=r"'v' holds '12/15/2023'.*(strptime|`query`)"):
            picked(data, where)
    for where in ("v > '2/1/2024'", "v > '2024'"):
        with pytest.raises(onescan.Error, match="not a date"):
            picked(data, where)
    if place in PLACES[:3]:
        assert picked(data, "strptime(\"v\", '%m/%d/%Y') >= '2024-01-01'") == [1, 2]


@pytest.mark.parametrize("place", PLACES)
def test_a_word_among_dates(put, place):
    data = put(place, ["2024-01-31", "soon", "2024-02-01 00:00", None, "2024-03-01"])
    with pytest.raises(onescan.Error, match="'v' holds 'soon'") as caught:
        picked(data, "v > '2024-01-31'")
    (remedy,) = re.findall(r"TRY_CAST\(.*?\)", str(caught.value))
    assert picked(data, f"{remedy} > '2024-01-31'") == [2, 4]
    assert picked(data, "v > '2024-01-31' AND v <> 'soon'") == [2, 4]
    with pytest.raises(onescan.Error, match="not spelt like '1/31/2024'"):
        picked(data, "v <> '1/31/2024'")


@pytest.mark.parametrize("place", PLACES)
def test_a_word_among_numbers(put, place):
    data = put(place, ["9", "10", "<0.5", "1e2", None, "12345678901234567", "-3."])
    with pytest.raises(onescan.Error, match=r"'v' holds '<0\.5'") as caught:
        picked(data, "v > 9")
    (remedy,) = re.findall(r"TRY_CAST\(.*?\)", str(caught.value))
    assert picked(data, f"{remedy} > 9") == [1, 3, 5]
    assert picked(data, "v % 2 <> 0 AND v <> '<0.5'") == [0, 5, 6]
    assert picked(data, "nullif(v, '<0.5') < 10") == [0, 6]
    assert picked(data, "bit > 4 AND v = 12345678901234568") == []


@pytest.mark.parametrize("place", ["csv", "sqlite"])
@pytest.mark.parametrize(
    "ends", [("Z", "Z"), ("-05:00", "+01:00"), ("+05:00", "-05"), (".250000", ".0-0500")]
)
def test_the_ends_of_timestamps(put, place, ends):
    cells = [f"2024-01-31 23:30:15{end}" for end in ends]
    data, instants = put(place, cells), pd.to_datetime(cells, utc=True, format="ISO8601")
    assert picked(data, "v BETWEEN '2024-01-31 23:30:15' AND '2024-01-31 23:30:16'") == [0, 1]
    assert 1 in picked(data, f"v = '{instants[1]}'")


def test_a_word_in_one_of_sqlites_columns_of_numbers(sqlite):
    sqlite.run("CREATE TABLE t (bit, v)")
    sqlite.run("INSERT INTO t VALUES (1, 1), (2, 'high'), (4, 2.5), (8, ''), (16, 'NA'), (32, 3)")
    for where in ("v > 2", "v + 1 > 2", "v", "coalesce(v, 0) > 2"):
        with pytest.raises(onescan.Error, match="'v' holds 'high'"):
            picked(sqlite.location, where)
    for where in ("v <> 'high' AND v > 2", "TRY_CAST(v AS DOUBLE) > 2", "nullif(v, 'high') > 2"):
        assert picked(sqlite.location, where) == [2, 5]
    assert picked(sqlite.location, "v IS NULL") == [3, 4]


@pytest.mark.parametrize(
    ("cells", "where", "rows"),
    [
        (["250.0", "250.00", "250", "250.1", "250.10"], "v = '250.10'", [4]),
        (["250.0", "250.00", "250", "250.1", "250.10"], "v = '250'", [2]),
        (["250.0", "250.00", "250", "250.1", "250.10"], "v = 250.1", [3, 4]),
        (["2019.0", "2020.0", None, "2020.0"], "v <> '2020'", [0]),
        (["2019.0", "2020.0", None, "2021.0"], "v IN ('2020', '2021')", [1, 3]),
        (["9", "10", "100"], "v > '9'", [1, 2]),
        (["0.5", "9007199254740993", "9007199254740992"], "v = 9007199254740993", [1]),
        (["0.5", "9007199254740993", "3", "4"], "v % 2 = 1", [1, 2]),
        (["0.5", "4000000001", "4000000000"], "v * v % 2 = 1", [1]),
        (["9:30", "10:15", "23:00"], "v < '10:00'", [0]),
    ],
)
@pytest.mark.parametrize("padding", [0, 300_000])
def test_numerals_in_a_file_of_any_size(tmp_path, cells, where, rows, padding):
    """The first row is repeated until the others are in a later block."""
    lines = [f"{2**row},{cell or ''}\n" for row, cell in enumerate(cells)]
    (tmp_path / "a.csv").write_text("".join(["bit,v\n", lines[0] * padding, *lines]))
    assert sorted(set(picked(tmp_path / "a.csv", where))) == rows


def test_infinity_less_itself_is_missing(postgres):
    frame = pd.DataFrame({"bit": [1, 2], "v": [float("inf"), 1]})
    for data in (frame, postgres.source(frame)):
        assert picked(data, "v - v >= 0") == picked(data, "NOT v * 0 < 0") == [1]
        assert picked(data, "round(v) > 5") == [0]


@pytest.mark.parametrize(
    ("where", "message"),
    [
        ("d > 5", "is a number, but is used as a date"),
        ("d > '2024-02-30'", "not a date"),
        ("d > '01/02/2024'", "Write dates as"),
        ("bit = 'many'", "'many' is not a number"),
        ("s COLLATE NOCASE = 'a'", "ILIKE"),
        ("d < localtimestamp", "depends on the machine"),
        ("uuid()::text < 'a'", "other rows each time"),
        ("bit > ?", "in place of"),
        ("s.lower() = 'a'", r"lower\(name\)"),
        ("(bit / 2) & 1 = 1", "0.5 is not whole"),
    ],
)
def test_mistakes(where, message):
    table = pa.table({"bit": [1], "s": ["a"], "d": [pd.Timestamp("2024-01-01")]})
    with pytest.raises(onescan.Error, match=message):
        picked(table, where)


def test_long_lists(sqlite):
    frame = pd.DataFrame({"bit": [1, 2, 4], "v": [5, 4000, 1500]})
    for data in (frame, sqlite.source(frame)):
        assert picked(data, f"v IN {tuple(range(2000))}") == [0, 2]
        assert picked(data, " OR ".join(f"v = {one}" for one in range(300))) == [0]
