"""A small awkward table, and conditions with the rows that plain Python picks."""

import math
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal
from types import SimpleNamespace

import pyarrow as pa

NAN, BIG = float("nan"), 2**53


def _parsed(kind, texts):
    return [text and kind.fromisoformat(text) for text in texts]


# fmt: off
COLUMNS = {
    "bit": (pa.int64(), [2**row for row in range(10)]),
    "k": (pa.int64(), [-7, -2, 0, 1, 2, 3, 21, 29, None, 1000]),
    "n": (pa.int64(), [2, 0, 0, -3, 4, None, 10, -10, 5, 2000000000]),
    "x": (pa.float64(), [-2.5, -0.5, 0.0, 0.5, 1.5, 2.5, 150.0, NAN, None, 1000.0]),
    "y": (pa.float64(), [0.1, 0.0, 0.0, 0.2, -1.0, 2.5, None, 8.0, 0.3, 0.125]),
    "dose": (pa.float32(), [0.1, 0.2, 0.3, 0.05, 1.2345678, NAN, None, 0.0, 2.5, -0.1]),
    "cost": (pa.decimal128(12, 2), [text and Decimal(text) for text in [
        "0.10", "0.20", "2.50", "-2.50", "100.00", None, "0.00", "19.99", "7.00", "0.30"]]),
    "big": (pa.int64(), [BIG, BIG + 1, BIG + 2, -BIG - 1, 2**63 - 1, 0, 1, None, 10**18 + 7, 5]),
    "flag": (pa.bool_(), [True, False, True, None, False, True, False, False, True, True]),
    "s": (pa.string(), [
        "abc", "ABC", "ab c", "Émile", "emile", "a_c", "a%c", None, "it's\\", "Zoë"]),
    "zip": (pa.string(), ["01001", "1001", "01002", "99999", None, "00010", "10", "9", "100", "7"]),
    "d": (pa.date32(), _parsed(date, [
        "2023-12-31", "2024-01-01", "2024-01-31", "2024-02-01", "2024-02-29", None, "2024-03-31",
        "2021-01-03", "2024-12-30", "1969-12-31"])),
    "t": (pa.timestamp("us"), _parsed(datetime, [
        "2023-12-31 23:59:59.999999", "2024-01-01 00:00", "2024-01-31 12:30:15", "2024-01-31 00:00",
        "2024-03-01 00:00:00.5", "2024-02-01 09:05", None, "2021-01-04 01:00", "2099-01-01 00:00",
        "1969-12-31 23:00"])),
    "z": (pa.timestamp("us", "UTC"), _parsed(datetime, [text and f"{text}Z" for text in [
        "2024-01-31 23:30", "2024-02-01 00:00", "2024-02-01 04:00", "2024-01-31 12:30:15", None,
        "2024-02-01 09:05", "2024-03-10 07:30", "2024-11-03 06:30", "2024-01-31 00:00",
        "2024-01-31 19:00"]])),
    "iso": (pa.string(), [
        "2024-01-31", "2024-01-31 00:00:00", "2024-01-31T08:00", "2024-02-01", "2024/2/3", None,
        "2024-01-31 23:30:00-05:00", "2024-02-01T03:00:00+05:30", "2023-06-01", "2024-10-01"]),
    "clock": (pa.time64("us"), _parsed(time, [
        "09:30", "10:00", "23:59:59", "00:00", None, "10:00:01", "12:00", "01:00", "09:59",
        "18:00"])),
}
# fmt: on
TABLE = pa.table({name: pa.array(cells, type_) for name, (type_, cells) in COLUMNS.items()})
ISO = [
    text and datetime.fromisoformat(text.replace("2024/2/3", "2024-02-03"))
    for text in COLUMNS["iso"][1]
]


class Row(SimpleNamespace):
    """Asking for a missing value raises LookupError, unless it is asked for with `get`."""

    def __getattr__(self, name):
        raise LookupError(name)

    def get(self, name, default=None):
        return vars(self).get(name, default)


def expected(test):
    """The rows that pass. One that lacks a value, or has no answer, does not."""
    found = []
    for row in range(len(TABLE)):
        cells = {name: cells[row] for name, (_, cells) in COLUMNS.items()} | {"when": ISO[row]}
        try:
            if test(Row(**{k: v for k, v in cells.items() if v is not None and v == v})):
                found.append(row)
        except (LookupError, ZeroDivisionError, ValueError):
            pass
    return found


def quotient(a, b):
    return abs(a) // abs(b) * (1 if (a < 0) == (b < 0) else -1)


def half_away(x):
    return math.copysign(math.floor(abs(x) + 0.5), x)


def wall(moment):
    return moment.replace(tzinfo=None)


def instant(moment):
    return moment if moment.tzinfo else moment.replace(tzinfo=UTC)


def midnight(day):
    return datetime.combine(day, time())


FEB = datetime(2024, 2, 1)

# Every source must pick these rows.
PORTABLE = {
    # Missing values and NaN.
    "x > 0": lambda r: r.x > 0,
    "0 < x": lambda r: r.x > 0,
    "x <> 0": lambda r: r.x != 0,
    "NOT (x <= 0)": lambda r: r.x > 0,
    "NOT (x > 0)": lambda r: r.x <= 0,
    "x IS NULL": lambda r: r.get("x") is None,
    "isnan(x)": lambda r: r.get("x") is None,
    "isfinite(x) AND NOT isinf(x)": lambda r: math.isfinite(r.x),
    "x IS NOT NULL AND k IS NOT NULL": lambda r: [r.x, r.k],
    "x > 100 OR k > 25": lambda r: r.get("x", 0) > 100 or r.k > 25,
    "x BETWEEN -0.5 AND 1.5": lambda r: -0.5 <= r.x <= 1.5,
    "x NOT BETWEEN -0.5 AND 1.5": lambda r: not -0.5 <= r.x <= 1.5,
    "x IN (0.5, 150, NULL)": lambda r: r.x in (0.5, 150),
    "x NOT IN (0.5, 150)": lambda r: r.x not in (0.5, 150),
    "k NOT IN (1, NULL) OR k = 2": lambda r: r.k == 2,
    "k IN (n, 1, 2.5, 21.0)": lambda r: r.k in (r.get("n"), 1, 21),
    "(k, s) IN ((1, 'Émile'), (2, 'abc'))": lambda r: r.k == 1,
    "x IS DISTINCT FROM y": lambda r: r.get("x") != r.get("y"),
    "(x > 0) IS NOT TRUE": lambda r: not r.get("x", 0) > 0,
    "coalesce(x, y, -1) > 0.2": lambda r: r.get("x", r.get("y", -1)) > 0.2,
    "nullif(k, 0) < 2": lambda r: r.k != 0 and r.k < 2,
    "greatest(x, y, 0.25) < 2": lambda r: max(r.get("x", 0), r.get("y", 0)) < 2,
    "least(k, n) = 5": lambda r: r.get("k") is None,
    "CASE WHEN x > 1 THEN k WHEN x < 0 THEN 5 END > 2": lambda r: r.x < 0 or (r.x > 1 and r.k > 2),
    "CASE s WHEN 'abc' THEN 'a' ELSE 'A' END = 'A'": lambda r: r.get("s") != "abc",
    "if(flag, x, y) > 0": lambda r: (r.x if r.get("flag") else r.y) > 0,
    # Arithmetic.
    "k / 2 = 1": lambda r: r.k == 2,
    "k / n >= 0.5": lambda r: r.k / r.n >= 0.5,
    "NOT (k / n >= 0.5)": lambda r: r.k / r.n < 0.5,
    "x / y > 0.5": lambda r: r.x / r.y > 0.5,
    "NOT (x / y < 0.5)": lambda r: r.x / r.y >= 0.5,
    "k / 3 = 1 / 3": lambda r: r.k == 1,
    "k // 10 = 2": lambda r: 20 <= r.k < 30,
    "k // n = -3": lambda r: quotient(r.k, r.n) == -3,
    "x // 2 = 0": lambda r: abs(r.x) < 2,
    "k % 2 = -1": lambda r: r.k == -7,
    "k % n > 0": lambda r: math.fmod(r.k, r.n) > 0,
    "x % 2 = -0.5": lambda r: math.fmod(r.x, 2) == -0.5,
    "n * n > 1e18": lambda r: r.n > 1e9,
    "-k > 1 AND abs(k) < 5 AND sign(x) = -1": lambda r: r.k == -2,
    "y + 0.2 > 0.3": lambda r: r.y + 0.2 > 0.3,
    "log(x) > 2": lambda r: math.log10(r.x) > 2,
    "log10(x) = 3": lambda r: r.x == 1000,
    "log2(y) IN (3, -3)": lambda r: r.y in (8, 0.125),
    "log(3, k) > 3": lambda r: r.k > 27,
    "NOT (ln(x) > 0)": lambda r: math.log(r.x) <= 0,
    "sqrt(x) >= 0": lambda r: r.x >= 0,
    "exp(y) > 1.2": lambda r: math.exp(r.y) > 1.2,
    "pow(x, 0.5) < 2": lambda r: math.pow(r.x, 0.5) < 2,
    "x ^ -1 < 1": lambda r: math.pow(r.x, -1) < 1,
    "x > pi() / 2": lambda r: r.x > math.pi / 2,
    "cast(x as int) = 0": lambda r: round(r.x) == 0,
    "x::int IN (2, -2)": lambda r: round(r.x) in (2, -2),
    "round(x) IN (-3, -1, 1, 3)": lambda r: half_away(r.x) in (-3, -1, 1, 3),
    "round(y, 2) = 0.13": lambda r: r.y == 0.125,
    "round(k, -1) = 30": lambda r: r.k == 29,
    "cast(y as decimal(9, 1)) = 0.1": lambda r: r.y in (0.1, 0.125),
    "floor(x) = -1 OR ceil(x) = 2 OR trunc(x) = -2": lambda r: r.x in (-0.5, 1.5, -2.5),
    "cast(k as float) / 2 = 0.5": lambda r: r.k == 1,
    # Kinds of number.
    "k <> '2'": lambda r: r.k != 2,
    "k > '3'": lambda r: r.k > 3,
    "k < '0'": lambda r: r.k < 0,
    "k IN (1, 21, 1000) AND x NOT IN (0, 150)": lambda r: r.k in (1, 1000),
    "cost IN (7, 100) OR dose IN (0, 16777217) OR zip IN (9, 1002)": lambda r: (
        r.get("cost") in (7, 100) or r.get("dose") == 0 or int(r.zip) in (9, 1002)
    ),
    "x = '150'": lambda r: r.x == 150,
    "k > 2.5": lambda r: r.k > 2.5,
    "k > x": lambda r: r.k > r.x,
    "dose > 0.1": lambda r: r.dose > 0.1,
    "dose IN (0.1, 0.3, 1.2345678)": lambda r: r.dose in (0.1, 0.3, 1.2345678),
    "dose < 0.100000001": lambda r: r.dose <= 0.1,
    "NOT dose >= 0.299999999999": lambda r: r.dose < 0.3,
    "dose = y": lambda r: r.dose == r.y,
    "dose * 2 IN (0.2, 2.4691356)": lambda r: r.dose in (0.1, 1.2345678),
    "cost >= 0.2": lambda r: r.cost >= Decimal("0.2"),
    "cost > 19.985": lambda r: r.cost > 19,
    "cost = y": lambda r: float(r.cost) == r.y,
    "cost + 0.2 > 0.3": lambda r: float(r.cost) + 0.2 > 0.3,
    "cost % 2 = 1": lambda r: r.cost == 7,
    "big = 9007199254740993": lambda r: r.big == BIG + 1,
    "big > '9007199254740992'": lambda r: r.big > BIG,
    "big NOT IN (9007199254740992, 5)": lambda r: r.big not in (BIG, 5),
    "big % 2 = 1": lambda r: r.big > 0 and r.big % 2,
    "big // 10 = 100000000000000000": lambda r: r.big == 10**18 + 7,
    "big - 1 = 9007199254740992": lambda r: r.big == BIG + 1,
    "coalesce(big, 0) = 9007199254740993": lambda r: r.big == BIG + 1,
    "flag": lambda r: r.flag,
    "NOT flag": lambda r: not r.flag,
    "flag = true": lambda r: r.flag,
    "flag = 0": lambda r: not r.flag,
    "flag = 'false'": lambda r: not r.flag,
    "flag + (k > 0) = 2": lambda r: r.flag and r.k > 0,
    "flag = (x > 0)": lambda r: r.flag == (r.x > 0),
    "k AND true": lambda r: r.k,
    # Text.
    "s = 'abc'": lambda r: r.s == "abc",
    "s <> 'abc'": lambda r: r.s != "abc",
    "s IN ('abc ', 'Emile', 'Zoë', '日本')": lambda r: r.s == "Zoë",
    "s = 'it''s\\'": lambda r: r.s == "it's\\",
    "s > 'Z'": lambda r: r.s > "Z",
    "s BETWEEN 'a' AND 'f'": lambda r: "a" <= r.s <= "f",
    "s LIKE 'a%'": lambda r: r.s[0] == "a",
    "s NOT LIKE '_mile'": lambda r: r.s[1:] != "mile",
    "s LIKE '%\\'": lambda r: r.s[-1] == "\\",
    "s LIKE 'a#_c' ESCAPE '#' OR s LIKE '*' OR s LIKE '[a]%'": lambda r: r.s == "a_c",
    "s ILIKE 'AB%' OR s ILIKE 'é%'": lambda r: r.s.lower().startswith(("ab", "é")),
    "lower(s) IN ('abc', 'émile')": lambda r: r.s.lower() in ("abc", "émile"),
    "upper(s) = 'ZOË' OR upper(s) = s": lambda r: r.s in ("Zoë", "ABC"),
    "contains(s, '%') OR starts_with(s, 'A') OR ends_with(s, 'ë')": lambda r: (
        r.s in ("a%c", "ABC", "Zoë")
    ),
    "length(s) = 5": lambda r: len(r.s) == 5,
    "substr(s, 2) = 'mile' AND left(s, 1) <> 'e'": lambda r: r.s == "Émile",
    "trim(' ' || replace(s, 'b', 'x') || ' ') = 'axc'": lambda r: r.s == "abc",
    "zip = '01001'": lambda r: r.zip == "01001",
    "zip = '10'": lambda r: r.zip == "10",
    "zip = 1001": lambda r: int(r.zip) == 1001,
    "zip < 100": lambda r: int(r.zip) < 100,
    "zip LIKE '01%'": lambda r: r.zip[:2] == "01",
    "k LIKE '2%'": lambda r: str(r.k)[0] == "2",
    "cast(zip as varchar) < '2'": lambda r: r.zip < "2",
    "try_cast(s as double) IS NULL AND try_cast(x as double) > 1": lambda r: r.x > 1,
    # Dates.
    "d >= '2024-02-01'": lambda r: r.d >= FEB.date(),
    "d < '2024-01-31 00:00:01'": lambda r: r.d < FEB.date(),
    "d IN ('2024-01-01', DATE '2024-02-29', '2024-3-31')": lambda r: (
        f"{r.d}" in ("2024-01-01", "2024-02-29", "2024-03-31")
    ),
    "d < '9999-12-31' AND t < '9999-12-31' AND z < '9999-12-31'": lambda r: [r.d, r.t, r.z],
    "t <= '2024-01-31'": lambda r: r.t <= datetime(2024, 1, 31),
    "t = '2024-01-31'": lambda r: r.t == datetime(2024, 1, 31),
    "t > '2024-03-01T00:00:00.4'": lambda r: r.t > datetime(2024, 3, 1),
    "t = d": lambda r: r.t == midnight(r.d),
    "t > d": lambda r: r.t > midnight(r.d),
    "t::date = d": lambda r: r.t.date() == r.d,
    "z < '2024-02-01'": lambda r: wall(r.z) < FEB,
    "NOT z < '2024-02-01'": lambda r: wall(r.z) >= FEB,
    "z >= '2024-01-31 23:00:00-05:00'": lambda r: wall(r.z) >= datetime(2024, 2, 1, 4),
    "z > TIMESTAMPTZ '2024-02-01 00:00:00'": lambda r: wall(r.z) > FEB,
    "z < TIMESTAMP '2024-02-01' AT TIME ZONE 'Asia/Tokyo'": lambda r: (
        wall(r.z) < FEB - timedelta(hours=9)
    ),
    "z = t": lambda r: wall(r.z) == r.t,
    "hour(z) < 6 AND date(z) = '2024-02-01'": lambda r: r.z.hour < 6 and r.z.month == 2,
    "iso <= '2024-01-31'": lambda r: wall(r.when) <= datetime(2024, 1, 31),
    "iso = '2024-01-31'": lambda r: wall(r.when) == datetime(2024, 1, 31),
    "iso <> '2024-02-03'": lambda r: r.iso != "2024/2/3",
    "iso < '2024-02-01'": lambda r: wall(r.when) < FEB,
    "iso < '2024-01-31 21:45:00Z'": lambda r: (
        instant(r.when) < datetime(2024, 1, 31, 21, 45, tzinfo=UTC)
    ),
    "iso > z": lambda r: instant(r.when) > r.z,
    "month(iso) = 2": lambda r: r.when.month == 2,
    "coalesce(d, '2030-01-01') > '2024-06-01'": lambda r: r.get("d", date.max) > date(2024, 6, 1),
    "year(d) = 2024 AND month(d) < 3 AND day(d) > 1": lambda r: (
        r.d.year == 2024 and r.d.month < 3 and r.d.day > 1
    ),
    "dayofweek(d) = 0": lambda r: r.d.isoweekday() == 7,
    "isodow(d) IN (1, 7)": lambda r: r.d.isoweekday() in (1, 7),
    "week(d) IN (1, 53)": lambda r: r.d.isocalendar().week in (1, 53),
    "dayofyear(d) = 60 OR quarter(d) = 4": lambda r: r.d.timetuple().tm_yday == 60 or r.d.month > 9,
    "extract(minute FROM t) = 30 OR date_part('second', t) = 59": lambda r: (
        r.t.minute == 30 or r.t.second == 59
    ),
    "epoch(z) = 1706745600": lambda r: wall(r.z) == FEB,
    "date_trunc('month', d) <> '2024-02-01'": lambda r: r.d.replace(day=1) != FEB.date(),
    "date_trunc('week', t) = '2024-01-29'": lambda r: r.t.isocalendar()[:2] == (2024, 5),
    "date_trunc('quarter', d) = '2024-01-01'": lambda r: r.d.year == 2024 and r.d.month < 4,
    "date_trunc('hour', t) = t": lambda r: not (r.t.minute or r.t.microsecond),
    "strftime(t, '%d/%m %Y') = '31/01 2024'": lambda r: r.t.date() == date(2024, 1, 31),
    "d LIKE '2024-02%'": lambda r: f"{r.d}"[:7] == "2024-02",
    "d + INTERVAL 1 MONTH = '2024-02-29'": lambda r: r.d == date(2024, 1, 31),
    "t - INTERVAL '1 day 2 hours' < '2024-01-31'": lambda r: r.t < FEB + timedelta(hours=2),
    "d::date + 1 = '2024-03-01'": lambda r: r.d == date(2024, 2, 29),
    "d > DATE '2024-03-31' - INTERVAL 1 MONTH": lambda r: r.d > date(2024, 2, 29),
    "t - d > INTERVAL 24 HOUR": lambda r: r.t - midnight(r.d) > timedelta(1),
    "d - DATE '2024-01-01' = 30": lambda r: r.d == date(2024, 1, 31),
    "date_diff('day', d, t) = 1": lambda r: (r.t.date() - r.d).days == 1,
    "date_diff('month', d, t) = -1": lambda r: r.d == FEB.date(),
    "t < now() AND d < current_date - 30": lambda r: r.t.year < 2099 and r.d,
    "clock > '9:45'": lambda r: r.clock > time(9, 45),
    "t::time >= TIME '12:30:15'": lambda r: r.t.time() >= time(12, 30, 15),
}

# Databases refuse these. The rest must pick these rows.
DUCKDB_ONLY = {
    "sin(x) > 0.5": lambda r: math.sin(r.x) > 0.5,
    "NOT (cbrt(k) < 2)": lambda r: r.k >= 8,
    "k & 1 = 1": lambda r: r.k & 1,
    "regexp_matches(s, '^[A-Z]')": lambda r: "A" <= r.s[0] <= "Z",
    "right(zip, 2) = '01'": lambda r: r.zip[-2:] == "01",
    "concat(k, zip) = '299'": lambda r: r.k == 29,
    "s = ANY(['abc', 'Zoë'])": lambda r: r.s in ("abc", "Zoë"),
    "list_contains([1, 21], k)": lambda r: r.k in (1, 21),
    "dayname(z) = 'Thursday'": lambda r: r.z.isoweekday() == 4,
    "last_day(d) = d": lambda r: (r.d + timedelta(1)).day == 1,
    "d + INTERVAL (k) MONTH = '2024-03-01'": lambda r: r.k == 1,
    "to_timestamp(k * 3600) < '1970-01-01 02:00'": lambda r: r.k < 2,
    "hour(z AT TIME ZONE 'Asia/Tokyo') = 9": lambda r: r.z.hour == 0,
    "strftime(z, '%a') = 'Thu'": lambda r: r.z.isoweekday() == 4,
}
