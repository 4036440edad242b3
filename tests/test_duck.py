import signal
import subprocess
import sys

import duckdb
import pyarrow as pa
import pytest
from contract import SourceContract, assert_summarises, table
from waiting import has_worked, wait_until

import onescan
from onescan.sources.duck_batches import batches_of


def store(connection, frame, name="t"):
    connection.from_arrow(pa.table(frame)).create(name)
    return connection


class TestDuckDB(SourceContract):
    @pytest.fixture(params=["file", "relation"])
    def put(self, tmp_path, request):
        def put(frame):
            if request.param == "relation":
                return store(duckdb.connect(), frame).table("t")
            store(duckdb.connect(tmp_path / "it's.db"), frame).close()
            return tmp_path / "it's.db"

        return put


@pytest.fixture
def shop(tmp_path):
    with store(duckdb.connect(tmp_path / "shop.duckdb"), table(), "orders") as connection:
        connection.execute('CREATE SCHEMA old; CREATE TABLE old."a;b" AS FROM orders LIMIT 9')
    return tmp_path / "shop.duckdb"


def test_choosing_a_table(shop):
    assert_summarises(onescan.summarize(onescan.source(shop, table="ORDERS")), table())
    assert onescan.summarize(onescan.source(shop, table="old.a;b")).n == 9
    with pytest.raises(onescan.Error, match=r"'orders', 'old.a;b'. Choose one with `table`"):
        onescan.source(shop)
    with pytest.raises(onescan.Error, match=r"no table 'order'.*'orders'"):
        onescan.source(shop, table="order")


def test_a_query(shop):
    data = onescan.source(shop, query="SELECT a + b AS s, k::HUGEINT AS k FROM orders ORDER BY a;")
    assert_summarises(onescan.summarize(data), table().eval("s = a + b")[["s", "k"]])
    with pytest.raises(onescan.DataError, match="nowhere"):
        onescan.source(shop, query="FROM nowhere")


@pytest.mark.parametrize("query", ["DELETE FROM t RETURNING *", "SELECT 1; DROP TABLE t"])
def test_a_query_cannot_write(query):
    connection = store(duckdb.connect(), table())
    with pytest.raises(onescan.Error, match="one SELECT"):
        onescan.source(connection, query=query)
    assert len(connection.table("t")) == 300


def test_a_connection_shows_its_temporary_tables_and_stays_usable():
    connection = duckdb.connect()
    connection.register("frame", table())
    assert_summarises(onescan.summarize(onescan.source(connection, table="frame")), table())
    assert connection.sql("SELECT count(*) FROM frame").fetchall() == [(300,)]


def test_the_file_is_free_between_scans(shop):
    data = onescan.source(shop, table="orders")
    onescan.summarize(data)
    with duckdb.connect(shop) as connection:
        connection.execute("DELETE FROM orders WHERE k = 0")
        with pytest.raises(onescan.DataError, match="Give onescan that connection"):
            onescan.summarize(data)
    assert onescan.summarize(data).n == (table().k > 0).sum()


def test_nan_is_a_gap_in_where():
    rows = duckdb.connect().sql("FROM (VALUES (1, 'nan'::DOUBLE), (2, 1), (4, 2), (8, 0)) t(a, b)")
    assert onescan.summarize(rows, "a", where="b > 0").mean["a"] == 3


def test_an_error_in_mid_scan_gives_no_summary():
    query = "SELECT if(i < 300000, i::TEXT, 'x')::INT AS a FROM range(400000) t(i)"
    with pytest.raises(onescan.DataError, match="'x'"):
        onescan.summarize(duckdb.connect().sql(query))


@pytest.mark.skipif(not duckdb.__version__.startswith("1."), reason="Only DuckDB 1 loses errors")
def test_an_error_that_the_stream_reports_as_an_interrupt_is_recovered():
    class Interrupted:
        aggregate = duckdb.sql("SELECT (i || 'x')::INT AS a FROM range(3) t(i)").aggregate

        def to_arrow_reader(self, size):
            raise OSError("INTERRUPT Error: Interrupted!")

    with pytest.raises(duckdb.ConversionException, match="'0x'"):
        list(batches_of(Interrupted(), 10, None))


def test_a_truncated_file(shop):
    shop.write_bytes(shop.read_bytes()[:20_000])
    with pytest.raises(onescan.DataError, match=r"Cannot read .*shop.duckdb"):
        onescan.summarize(onescan.source(shop, table="orders"))


@pytest.mark.parametrize("data", ["duckdb.sql(query)", "onescan.source(sys.argv[1], query=query)"])
def test_ctrl_c_ends_a_query_that_has_given_no_row(shop, data):
    if data.startswith("duckdb") and duckdb.__version__.startswith("1."):
        pytest.skip("DuckDB 1 cannot cancel a relation's query")
    code = f"""
import duckdb, onescan, signal, sys
signal.signal(signal.SIGINT, signal.default_int_handler)
query = "SELECT sum(sin(i)) AS a FROM range(1000000000000) t(i)"
data = onescan.source({data})
onescan.summarize(duckdb.sql("FROM range(3)"))  # After this, only the query can take much work.
print(flush=True)
onescan.summarize(data)
"""
    with subprocess.Popen([sys.executable, "-c", code, shop], stdout=subprocess.PIPE) as job:
        try:
            job.stdout.readline()
            wait_until(has_worked(job.pid, 0.2))
            job.send_signal(signal.SIGINT)
            assert job.wait(60) == -signal.SIGINT
        finally:
            job.kill()
