"""Types that only some engines have."""

import sqlite3
import sys
import types
from datetime import timedelta

import duckdb
import numpy as np
import pandas as pd
import pytest
from arrays.engines import engine, store
from where.picking import picked

import onescan

_DURATIONS = {
    "wait > INTERVAL 1 HOUR": [1],
    "wait = '00:30'": [0],
    "t + wait < '2024-01-01 01:00'": [0],
}


def assert_rows(data, cases):
    assert {where: picked(data, where) for where in cases} == cases


def test_postgres(postgres):
    mood = f"mood_{postgres.new_name()}"
    postgres.run(f"CREATE TYPE {mood} AS ENUM ('sad', 'glad')")
    query = f"""SELECT *, TIMESTAMP '2024-01-01' AS t FROM (VALUES
        (1, 'sad'::{mood}, 'a'::char(3), 2.5::money, 'NaN'::numeric, INTERVAL '30 min',
            '\\x00'::bytea),
        (2, 'glad', 'b', 7::money, 123456789012345678901234567891, INTERVAL '1 month', NULL)
        ) v(bit, mood, code, cash, exact, wait, raw)"""
    cases = {
        "mood < 'h'": [1],
        "mood IN ('sad', 'none')": [0],
        "code = 'a'": [0],
        "cash > 2.5 AND cash / 2 = 3.5": [1],
        "exact > 0": [1],
        "NOT exact < 0": [1],
        "exact % 10 = 1 AND exact <> 123456789012345678901234567890": [1],
        "raw IS NULL": [1],
        "t + wait = '2024-02-01'": [1],
    }
    assert_rows(onescan.source(postgres.location, query=query), cases | _DURATIONS)


def test_mariadb(mariadb):
    name = mariadb.new_name()
    mariadb.run(f"""CREATE TABLE {name} (bit INT, flag BIT(1), huge BIGINT UNSIGNED, y YEAR,
        mood ENUM('sad', 'glad'), note TEXT CHARACTER SET latin1, zero DATE, padded INT(4) ZEROFILL,
        wait TIME, t DATETIME)""")
    mariadb.run(f"""INSERT INTO {name} VALUES
        (1, 1, 18446744073709551615, 2020, 'sad', 'é', '0000-00-00', 7, '00:30', '2024-01-01'),
        (2, 0, 0, 2005, 'glad', 'e ', '2020-01-01', 70, '30:00', '2024-01-01')""")
    cases = {
        "flag": [0],
        "huge > 18446744073709551614": [0],
        "huge - 1 < 0": [1],
        "y = 20 OR y = 2005": [1],
        "mood < 'h'": [1],
        "note = 'é'": [0],
        "note IN ('e', '日本')": [],
        "upper(note) LIKE 'É'": [0],
        "zero < '2021-01-01'": [1],
        "zero IS NULL": [0],
        "padded LIKE '7%'": [0, 1],
    }
    assert_rows(onescan.source(mariadb.location, table=name), cases | _DURATIONS)


def test_duckdb():
    rows = duckdb.connect().sql("""SELECT *, TIMESTAMP_NS '2024-01-01' AS t FROM (VALUES
        (1, 'sad'::ENUM('sad', 'glad'), 2::HUGEINT << 100, [1, 2], INTERVAL '30 min'),
        (2, 'glad'::ENUM('sad', 'glad'), (2::HUGEINT << 100) + 1, [3], INTERVAL '1 month')
        ) v(bit, mood, huge, tags, wait)""")
    cases = {
        "mood < 'h'": [1],
        f"huge > {2**101}": [1],
        "huge % 2 = 1": [1],
        "tags[1] = 3 AND len(tags) = 1": [1],
        "2 IN tags": [0],
        "'la' IN mood": [1],
    }
    assert_rows(rows, cases | _DURATIONS)


def test_pandas_durations():
    waits = [timedelta(minutes=30), timedelta(days=2)]
    frame = pd.DataFrame({"bit": [1, 2], "wait": waits, "t": pd.Timestamp("2024-01-01")})
    assert_rows(frame, _DURATIONS | {"wait * 2 > INTERVAL 3 DAY": [1]})


def test_tiledb(tmp_path):
    engine("tiledb")
    values = np.array([[1, np.nan], [2, 25], [4, 0], [8, 31]])
    data = store(tmp_path / "array", values)
    name, other = onescan.source(data).schema.names[-2:]
    summary = onescan.summarize(data, name, where=f'NOT "{other}" // 10 <> 2 OR 0 / "{other}" > 0')
    assert (summary.n, summary.mean[name]) == (1, 2)


def test_an_engine_that_we_cannot_test_takes_only_plain_conditions(monkeypatch):
    driver = types.ModuleType("trino")
    driver.Error = sqlite3.Error
    monkeypatch.setitem(sys.modules, "trino", driver)
    connection = sqlite3.connect(
        ":memory:", factory=type("Connection", (sqlite3.Connection,), {"__module__": "trino"})
    )
    connection.executescript("CREATE TABLE t AS SELECT 1 AS bit, 'a' AS s UNION SELECT 2, 'b'")
    data = onescan.source(connection, table="t")
    assert_rows(data, {"bit / 2 = 0.5": [0], "s <> 'a' AND bit IN (1, 2)": [1]})
    with pytest.raises(onescan.Error, match="Put it in `query`"):
        picked(data, "log(bit) > 0")
