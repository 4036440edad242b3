"""Connections of psycopg2, and SQLAlchemy's engines and connections."""

import contextlib
import datetime as dt

import pandas as pd
import psycopg2.extras
import pytest
import sqlalchemy
import sqlalchemy.orm
from contract import assert_summarises, table
from databases.servers import PASSWORD

import onescan

ENGINES = [
    ("postgres", "postgresql+psycopg"),
    ("postgres", "postgresql+psycopg2"),
    ("mariadb", "mariadb+pymysql"),
    ("sqlite", "sqlite"),
]


@pytest.fixture(params=[False, True], ids=["transactions", "autocommit"])
def old_driver(request, aggregate):
    connection = psycopg2.connect(aggregate.location, cursor_factory=psycopg2.extras.RealDictCursor)
    connection.autocommit = request.param
    with contextlib.closing(connection):
        yield connection


def is_idle(connection):
    return connection.info.transaction_status == psycopg2.extensions.TRANSACTION_STATUS_IDLE


@pytest.mark.parametrize("method", ["sql", "stream", "aggregate"])
def test_psycopg2_is_left_as_it_was(aggregate, old_driver, method):
    frame, cursor = table(), old_driver.cursor()
    name = aggregate.put(frame)
    data = onescan.source(old_driver, table=name, method=method)
    assert_summarises(onescan.summarize(data), frame)
    with pytest.raises(onescan.DataError, match="weight 'b'"):
        onescan.summarize(data, weights="b")
    with pytest.raises(onescan.DataError, match="division by zero"):
        onescan.summarize(onescan.source(old_driver, query="SELECT 1 / 0", method=method))
    assert is_idle(old_driver)

    cursor.execute(f"BEGIN; SET LOCAL extra_float_digits = -10; DELETE FROM {name} WHERE k = 0")
    with pytest.raises(onescan.DataError, match="division by zero"):
        onescan.summarize(onescan.source(old_driver, query="SELECT 1 / 0", method=method))
    assert_summarises(onescan.summarize(data), frame[frame.k != 0])
    cursor.execute("SHOW extra_float_digits")
    assert cursor.fetchone() == {"extra_float_digits": "-10"}
    cursor.execute("ROLLBACK")
    assert_summarises(onescan.summarize(data), frame)


@pytest.mark.parametrize("method", ["sql", "stream"])
def test_psycopg2_gives_exact_labels(old_driver, method):
    old_driver.cursor().execute("SET TimeZone = 'Asia/Kolkata'; SET IntervalStyle = iso_8601")
    query = """
        SELECT 1 y, 0.1::real a, 1e19 + 1 b, 2.5::numeric(3, 2) c, 2::money d,
            TIMESTAMPTZ '2020-01-01 00:00Z' e, INTERVAL '1 year' f"""
    data = onescan.source(old_driver, query=query, method=method)
    assert onescan.summarize(data, factors=[*"abcdef"]).names[1:] == (
        *("a[0.1]", f"b[{10**19 + 1}]", "c[2.5]", "d[2]"),
        *("e[2020-01-01 00:00:00+00:00]", "f[365 days, 0:00:00]"),
    )


def test_writing_through_psycopg2(aggregate, old_driver):
    frame, name = table(), f"5% {aggregate.new_name()}"
    onescan.write(onescan.summarize(frame), old_driver, name)
    assert is_idle(old_driver)
    assert_summarises(onescan.load(aggregate.location, table=name), frame)
    old_driver.cursor().execute("BEGIN")
    odd = pd.DataFrame({"a": [float("inf"), None], "b": ["%s\\", None], "c": dt.date(2020, 1, 1)})
    onescan.write(odd, old_driver, name, replace=True)
    assert list(
        onescan.summarize(onescan.source(old_driver, table=name), factors="c", by="b", columns="c")
    ) == ["%s\\", None]
    old_driver.cursor().execute("ROLLBACK")
    assert_summarises(onescan.load(old_driver, table=name), frame)


@pytest.fixture(params=ENGINES, ids=[scheme for _, scheme in ENGINES])
def alchemy(request):
    name, scheme = request.param
    store = request.getfixturevalue(name)
    place = store.location.partition("://")[2] if store.server else f"/{store.location}"
    engine = sqlalchemy.create_engine(f"{scheme}://{place}")
    yield store, engine
    engine.dispose()


@pytest.mark.parametrize("method", ["sql", "stream"])
def test_a_sqlalchemy_engine(alchemy, method):
    (store, engine), frame = alchemy, table()
    data = onescan.source(engine, table=store.put(frame), method=method)
    summary = onescan.summarize(data)
    assert_summarises(summary, frame)
    onescan.write(summary, engine, name := store.new_name())
    assert_summarises(onescan.load(store.location, table=name), frame)
    assert_summarises(onescan.load(engine, table=name), frame)
    with pytest.raises(onescan.DataError) as caught:
        onescan.source(engine, query="SELECT absent")
    assert engine.pool.checkedout() == 0
    assert PASSWORD[:6] not in f"{data!r} {data._database!r} {summary.notes} {caught.value}"


def test_a_sqlalchemy_connection_keeps_its_transaction(alchemy):
    (store, engine), frame = alchemy, table()
    name = store.put(frame)
    with engine.connect() as connection:
        data = onescan.source(connection, table=name)
        assert not connection.in_transaction()
        connection.exec_driver_sql(f"DELETE FROM {name} WHERE k = 0")
        assert_summarises(onescan.summarize(data), frame[frame.k != 0])
        connection.rollback()
        assert_summarises(onescan.summarize(data), frame)
    with pytest.raises(onescan.DataError, match="closed"):
        onescan.summarize(data)
    with contextlib.closing(engine.raw_connection()) as pooled:
        assert_summarises(onescan.summarize(onescan.source(pooled, table=name)), frame)


def test_a_write_waits_for_sqlalchemys_commit(alchemy):
    store, engine = alchemy
    kept, undone = store.new_name(), store.new_name()
    with engine.begin() as connection:
        onescan.write(table(3), connection, kept)
    with engine.connect() as connection, connection.begin() as transaction:
        onescan.write(table(3), connection, undone)
        transaction.rollback()
    found = sqlalchemy.inspect(engine).get_table_names()
    assert kept in found
    # MariaDB commits each CREATE TABLE.
    assert (undone in found) == (store.dialect == "mysql")


def test_an_engine_in_memory():
    engine, frame = sqlalchemy.create_engine("sqlite://"), table()
    frame.to_sql("t", engine, index=False)
    assert_summarises(onescan.summarize(engine), frame)
    with pytest.raises(onescan.Error, match="Engine or Connection, not its Session"):
        onescan.summarize(sqlalchemy.orm.Session(engine))
    engine.dispose()


def test_an_engines_password_reaches_no_error(postgres):
    # The second stands for a password whose end SQLAlchemy took for a part of the address.
    place = f"127.0.0.1:{postgres.server.port}"
    for login in (f"s3cr3t@{place}/shop", postgres.location.split(":", 2)[2] + "s3cr3t"):
        engine = sqlalchemy.create_engine(f"postgresql+psycopg2://postgres:{login}")
        with pytest.raises(onescan.DataError, match="Cannot connect") as caught:
            onescan.source(engine, table="t")
        assert "s3cr3t" not in str(caught.value)
        assert caught.value.__context__ is None
