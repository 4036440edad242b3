"""Numbers and dates that are stored as text, and the mistakes that are reported."""

import calendar
import itertools
import operator
import re
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pytest
from where.picking import picked

import onescan
from onescan.sources.where.literals import ISO_DATE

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


def refusal(data, where):
    with pytest.raises(onescan.Error) as caught:
        picked(data, where)
    return str(caught.value)


@pytest.mark.parametrize("place", PLACES)
@pytest.mark.parametrize(
    "cell",
    [
        *("2024-02-30", "2100-02-29", "2024-04-31 10:00:00", "2024-04-31T10:00:00.000000"),
        *("2024-13-01", "0000-00-00", "2024-03-01 24:00:00", "2024-03-01 10:00:60"),
        *("2024-03/01", "2024-03-01 10:00+25:00"),
    ],
)
def test_a_date_that_does_not_exist(put, place, cell):
    data = put(place, ["2024-01-31", cell, "2024-02-29", "2024-03-01"])
    for where in ("v >= '2024-02-01'", "year(v) = 2024")[cell.startswith("0000") :]:
        message = refusal(data, where)
        assert f"'v' holds '{cell}'" in message
    (remedy,) = re.findall(r"TRY_CAST\(.*?\)", message)
    assert picked(data, f"{remedy} >= '2024-02-01'") == [2, 3]
    assert picked(data, f"v >= '2024-02-01' AND v NOT LIKE '{cell}'") == [2, 3]


def test_the_pattern_of_dates_is_the_calendar():
    years = (0, 1, 4, 400, 1900, 1996, 2000, 2023, 2024, 2100, 9999)
    for year, month, day in itertools.product(years, range(14), range(33)):
        exists = bool(year and 1 <= month <= 12 and 1 <= day <= calendar.monthrange(year, month)[1])
        for text in (f"{year:04}-{month:02}-{day:02}", f"{year:04}/{month}/{day}"):
            assert bool(re.fullmatch(ISO_DATE, text)) == exists, text


@pytest.mark.parametrize("place", PLACES)
def test_ranges_of_dates_in_every_spelling(put, place):
    cells = [
        *("2023-12-31", "2023/12/5", "2024-1-5", "2024-01-5 10:00", "2024-01-05", "2024/01/20"),
        *("2024-01-20T08:00:00", "2024-01-20 07:59:59.9999999", "2024-01-19 23:00-12:00"),
        *("2024-01-21 01:00:00+14:00", "2024-10-01", "2024-9-1", "2025-01-01 00:00:00"),
    ]
    data, moments = put(place, [*cells, None, ""]), [*map(pd.Timestamp, cells)]
    tests = {"<": operator.lt, "<=": operator.le, ">": operator.gt, ">=": operator.ge}
    tests |= {"=": operator.eq}
    for text in ("2024-01-05", "2024-01-20 08:00", "2024-01-20 11:00Z", "2024-09-15"):
        bound = pd.Timestamp(text)
        seen = [
            (one.tz_convert if bound.tz and one.tz else one.tz_localize)(None) for one in moments
        ]
        for sign, test in tests.items():
            rows = [row for row, one in enumerate(seen) if test(one, bound.tz_localize(None))]
            assert picked(data, f"v {sign} '{text}'") == rows, (sign, text)
            others = [row for row in range(len(cells)) if row not in rows]
            assert picked(data, f"NOT v {sign} '{text}' AND v <> ''") == others, (sign, text)
    assert picked(data, "v BETWEEN '2024-01-06' AND '2024-09-15'") == [5, 6, 7, 8, 9, 11]
    assert picked(data, "v IN ('2024-01-05', '2024-09-01')") == [2, 4, 11]


@pytest.mark.parametrize("place", PLACES)
def test_a_day_out_of_range_rules_out_its_row(put, place):
    data = put(place, ["2024-01-31", "2024-02-30", "2024-03-01", "2024-06-31"])
    assert picked(data, "v >= '2024-03-01' AND v < '2024-04-01'") == [2]
    assert "'2024-31-01'" in refusal(put(place, ["2024-01-01", "2024-31-01"]), "v < '2024-02-01'")


@pytest.mark.parametrize("place", PLACES)
@pytest.mark.parametrize(
    ("cells", "iso"),
    [
        (["Mar 1, 2022", "Feb 1, 2024", "Dec 5, 2024"], "2024-02-01"),
        (["1 March 2022", "1 February 2024", "5 December 2024"], "2024-02-01"),
        (["01MAR2022", "01FEB2024", "05DEC2024"], "2024-02-01"),
        (["Mar-22", "Feb-24", "Dec-24"], "2024-02-01"),
        (["3/2022", "2/2024", "10/2024"], "2024-02-01"),
        (["3/21/22 9:30 AM", "2/21/24 1:00 PM", "12/21/24 1:00 AM"], "2024-02-21 13:00"),
        (["9:30 AM", "12:00 PM", "1:00 PM"], "12:00"),
    ],
)
def test_dates_and_times_that_need_a_format(put, place, cells, iso):
    data = put(place, cells)
    messages = [refusal(data, f"v >= '{text}'") for text in (cells[1], iso)]
    for message in (*messages, refusal(data, f"v = '{iso}'")):
        if place in PLACES[3:]:
            assert "`query`" in message
            continue
        (remedy,) = re.findall(r"as in (.*?\))\. ", message)
        assert picked(data, f"{remedy} >= '{iso}'") == [1, 2]
    (as_text,) = re.findall(r"write (CAST\(.*?\))", messages[0])
    in_order = [row for row, cell in enumerate(cells) if cell >= cells[1]]
    assert picked(data, f"{as_text} >= '{cells[1]}'") == in_order
    assert picked(data, f"v = '{cells[1]}'") == [1]


@pytest.mark.parametrize("place", PLACES)
def test_words_that_begin_like_a_month_are_text(put, place):
    data = put(place, ["Decile 10", "MARCH1", "May", "SEPT9"])
    for row, cell in enumerate(["Decile 10", "MARCH1", "May", "SEPT9"]):
        assert picked(data, f"v <= '{cell}'") == [*range(row + 1)]


@pytest.mark.parametrize("place", PLACES)
def test_times_are_equal_however_they_are_spelt(put, place):
    data = put(place, ["09:00:00", "13:30:00", "9:00", None, "09:00:00.000000", "00:00:00"])
    assert picked(data, "v = '09:00'") == [0, 2, 4]
    assert picked(data, "v <> '9:00:00'") == picked(data, "v IN ('13:30', '0:00')") == [1, 5]
    data = put(place, ["09:00", "25:61", "10:00"])
    assert "'25:61'" in refusal(data, "v > '09:30'")
    assert picked(data, "TRY_CAST(v AS TIME) > '09:30'") == [2]
    assert picked(put(place, ["1:10", "1:100", "1:1000"]), "v = '1:10'") == [0]


@pytest.mark.parametrize("place", PLACES)
def test_a_range_of_codes(put, place):
    data = put(place, ["250.01", "401.9", "V10", "042", "99", "unknown", "251", "428.0", "1.5"])
    assert picked(data, "v BETWEEN '250' AND '251'") == [0, 6]
    assert picked(data, "v BETWEEN 'V01' AND 'V99'") == [2]
    assert picked(data, "v BETWEEN '800' AND 'W'") == [2, 4]


@pytest.mark.parametrize(
    ("cells", "cell", "as_numbers", "as_text"),
    [
        (["10", "9", "2", "100"], "10", [0, 1, 3], [1]),
        (["6", "7", "2", "unknown"], "unknown", [0, 1], [0, 1, 3]),
        (["6", "7", "2", "<0.5"], "<0.5", [0, 1], [0, 1, 3]),
    ],
)
def test_a_file_of_numerals_with_two_orders(put, cells, cell, as_numbers, as_text):
    data = put("csv", cells)
    message = refusal(data, "v > '5'")
    assert f"'v' holds '{cell}'" in message
    remedies = re.findall(r"write (\w*CAST\(.*?\))", message)
    assert [picked(data, f"{remedy} > '5'") for remedy in remedies] == [as_numbers, as_text]
    assert picked(put("pandas", cells), "v > '5'") == as_text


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
        (["9", "10", "100"], "v > 9", [1, 2]),
        (["20", "10", "30"], "v < '25'", [0, 1]),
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
        ("WEEKDAY(d) <= 5", "Write isodow"),
        ("extract(weekday FROM d) = 7", "Write isodow"),
        ("date_part('weekday', d) = 7", "Write isodow"),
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
