import contextlib
import csv
import os
import pickle
import subprocess
import sys
from decimal import Decimal

import openpyxl
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from where.cases import COLUMNS, DUCKDB_ONLY, PORTABLE, TABLE, expected
from where.picking import assert_picks, picked

import onescan

EVERY = PORTABLE | DUCKDB_ONLY
_SQL_TYPES = {
    "int64": "BIGINT",
    "double": "DOUBLE PRECISION",
    "float": "FLOAT4",
    "decimal128(12, 2)": "DECIMAL(12, 2)",
    "bool": "BOOLEAN",
    "string": "VARCHAR(40)",
    "date32[day]": "DATE",
    "timestamp[us]": "TIMESTAMP",
    "timestamp[us, tz=UTC]": "TIMESTAMPTZ",
    "time64[us]": "TIME",
}
_OWN_TYPES = {
    "mysql": {"TIMESTAMP": "DATETIME(6)", "TIMESTAMPTZ": "TIMESTAMP NULL"},
    "sqlite": {"VARCHAR(40)": "TEXT COLLATE NOCASE"},
    "duckdb": {"VARCHAR(40)": "TEXT COLLATE NOCASE.NOACCENT"},
    "postgres": {"VARCHAR(40)": 'TEXT COLLATE "und-x-icu"'},
}
_SESSIONS = {
    "mysql": ["SET time_zone = '+09:00'", "SET div_precision_increment = 0"],
    "postgres": [
        "SET TimeZone = 'Asia/Tokyo'",
        "SET extra_float_digits = 0",
        "SET DateStyle = 'SQL, DMY'",
    ],
    "duckdb": ["SET TimeZone = 'Asia/Tokyo'", "SET integer_division = true"],
    "sqlite": ["PRAGMA case_sensitive_like = OFF"],
}


def rows():
    return list(zip(*(cells for _, cells in COLUMNS.values()), strict=True))


def stored(store):
    """The table in an engine, on a connection whose settings and collations are in the way."""
    own, name, connection = _OWN_TYPES[store.dialect], store.new_name(), store.connect()
    types = (_SQL_TYPES[str(type_)] for type_ in TABLE.schema.types)
    columns = (
        f"{store.quoted(key)} {own.get(sql, sql)}" for key, sql in zip(COLUMNS, types, strict=True)
    )
    cursor = connection if store.dialect == "duckdb" else connection.cursor()
    cursor.execute(f"CREATE TABLE {name} ({', '.join(columns)})")
    if store.dialect == "mysql":
        cursor.execute("SET time_zone = '+00:00'")

    def cell(value):
        if store.dialect == "mysql" and value != value:
            return None
        is_plain = value is None or isinstance(value, int | float)
        return value if is_plain or store.dialect != "sqlite" else str(value)

    marks = ", ".join(["%s" if store.server else "?"] * len(COLUMNS))
    if store.dialect == "duckdb":
        connection.from_arrow(TABLE).insert_into(name)
    else:
        cursor.executemany(
            f"INSERT INTO {name} VALUES ({marks})", [[*map(cell, row)] for row in rows()]
        )
    for setting in _SESSIONS[store.dialect]:
        cursor.execute(setting)
    return connection, name


def assert_picks_from_numerals(data):
    """Where a source has no types, a quoted number could also mean the order of text."""
    ambiguous = ("k > '3'", "big > '9007199254740992'")
    assert_picks(data, {where: EVERY[where] for where in EVERY if where not in ambiguous})
    for where in ambiguous:
        with pytest.raises(onescan.Error, match="ranks differently as a number and as text"):
            picked(data, where)
        assert picked(data, where.replace("'", "")) == expected(EVERY[where])


def test_the_conditions_tell_rows_apart():
    assert all(0 < len(expected(test)) < len(TABLE) for test in EVERY.values())


def test_arrow():
    assert_picks(TABLE, EVERY)


def test_pandas():
    frame = TABLE.to_pandas(date_as_object=False)
    frame["big"] = TABLE["big"].to_pandas(integer_object_nulls=True).astype("Int64")
    frame["t"], frame["s"] = frame["t"].dt.as_unit("ns"), frame["s"].astype("category")
    # These columns have become floats and timestamps, which have no one spelling.
    as_text = ("k LIKE", "d LIKE", "concat(k")
    assert_picks(
        frame, {where: test for where, test in EVERY.items() if not where.startswith(as_text)}
    )
    with pytest.raises(onescan.Error, match="is a number, but is used as text"):
        picked(frame, "k LIKE '2%'")


def test_polars():
    assert_picks(pl.from_arrow(TABLE), EVERY)


def test_parquet(tmp_path):
    pq.write_table(TABLE, tmp_path / "a.parquet", row_group_size=3)
    assert_picks(tmp_path / "a.parquet", EVERY)


def test_parquet_in_partitions(tmp_path):
    pq.write_to_dataset(TABLE, tmp_path, partition_cols=["k", "zip", "d", "flag"])
    assert_picks(tmp_path, EVERY)


def test_csv(tmp_path):
    with (tmp_path / "a.csv").open("w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows([COLUMNS, *rows()])
    assert_picks_from_numerals(onescan.source(tmp_path / "a.csv"))


def test_workbook(tmp_path):
    def cell(value):
        # A workbook has no zones, no NaN, and only 15 digits.
        is_long = isinstance(value, int) and abs(value) > 10**15
        if is_long or getattr(value, "tzinfo", None) or getattr(value, "microsecond", 0):
            return str(value)
        return None if value != value else float(value) if isinstance(value, Decimal) else value

    book = openpyxl.Workbook()
    for row in [COLUMNS, *rows()]:
        book.active.append([*map(cell, row)])
    book.save(tmp_path / "a.xlsx")
    assert_picks_from_numerals(onescan.source(tmp_path / "a.xlsx"))


def test_a_join():
    table = TABLE.append_column("id", pa.array([f"p{row}" for row in range(len(TABLE))]))
    sides = table.select(["id", "bit", "k"]), table.drop(["bit", "k"]).take([*range(9, -1, -1)])
    assert_picks(onescan.join(*(onescan.source(side, id="id") for side in sides)), EVERY)


@pytest.mark.parametrize("method", ["stream", "sql"])
def test_duckdb(duckdb, method):
    connection, name = stored(duckdb)
    assert_picks(onescan.source(connection, table=name, method=method), EVERY)


@pytest.mark.parametrize("engine", ["sqlite", "postgres", "mariadb"])
def test_databases(request, engine):
    connection, name = stored(request.getfixturevalue(engine))
    with contextlib.closing(connection):
        data = onescan.source(connection, table=name)
        assert_picks(data, PORTABLE)
        for where, test in DUCKDB_ONLY.items():
            if engine == "postgres" and "AT TIME ZONE" in where:
                assert picked(data, where) == expected(test)
                continue
            with pytest.raises(onescan.Error, match="Put it in `query`"):
                picked(data, where)
        summed = onescan.source(connection, table=name, method="sql")
        for where, test in list(PORTABLE.items())[::7]:
            summary = onescan.summarize(summed, "bit", where=where)
            assert round(summary.n * summary.mean["bit"]) == sum(2**row for row in expected(test))


@pytest.mark.parametrize("engine", ["sqlite", "duckdb", "postgres", "mariadb"])
def test_a_long_table(request, engine):
    store, names = request.getfixturevalue(engine), ["bit", "k", "n", "x", "y"]
    frame = TABLE.select(names).to_pandas().reset_index().melt("index").dropna()
    data = store.source(frame, long=("index", "variable", "value"))
    chosen = [
        "x IS NULL",
        "k / 2 = 1",
        "k // 10 = 2",
        "NOT (x / y < 0.5)",
        "log(x) > 2",
        "k <> '2'",
    ]
    assert_picks(data, {where: PORTABLE[where] for where in chosen})


@pytest.mark.parametrize("zone", ["America/New_York", "Pacific/Kiritimati"])
def test_the_machines_zone_plays_no_part(zone):
    dated = {where: test for where, test in EVERY.items() if "z" in where or "iso" in where}
    code = """
import duckdb, pickle, sys
from where.cases import TABLE
from where.picking import picked
wheres, sources = pickle.load(sys.stdin.buffer), (TABLE, duckdb.from_arrow(TABLE))
pickle.dump([[picked(data, where) for where in wheres] for data in sources], sys.stdout.buffer)"""
    env = os.environ | {"TZ": zone, "PYTHONPATH": os.pathsep.join(sys.path)}
    out = subprocess.check_output(
        [sys.executable, "-c", code], input=pickle.dumps([*dated]), env=env
    )
    assert pickle.loads(out) == 2 * [[*map(expected, dated.values())]]
