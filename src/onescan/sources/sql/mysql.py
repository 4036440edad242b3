"""MariaDB and MySQL, through PyMySQL."""

import contextlib
import os
from collections.abc import Generator, Iterator, Sequence
from typing import Any
from urllib.parse import unquote

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from sqlglot import exp

from onescan.core.arrays import Floats
from onescan.core.errors import Error
from onescan.core.extras import import_extra
from onescan.core.passwords import Login, check_options
from onescan.sources.sql.session import Column, Row, Session, cast, decimal_column, python_rows

pymysql = import_extra("pymysql", "mysql")

_FIELD = pymysql.constants.FIELD_TYPE
_STATUS = pymysql.constants.SERVER_STATUS
_WHOLE = (_FIELD.TINY, _FIELD.SHORT, _FIELD.INT24, _FIELD.LONG, _FIELD.LONGLONG, _FIELD.YEAR)
_TYPES = {
    **dict.fromkeys((*_WHOLE, _FIELD.BIT), pa.int64()),
    _FIELD.FLOAT: pa.float32(),
    _FIELD.DOUBLE: pa.float64(),
    _FIELD.DATETIME: pa.timestamp("us"),
    _FIELD.TIMESTAMP: pa.timestamp("us", "UTC"),
    _FIELD.DATE: pa.date32(),
    _FIELD.TIME: pa.duration("us"),
    _FIELD.NULL: pa.null(),
}
# A FLOAT is sent with only six digits, and a TIMESTAMP in the session's time zone.
_VIA = {
    _FIELD.BIT: "UBIGINT",
    # A YEAR would take 20 to mean 2020.
    _FIELD.YEAR: "UBIGINT",
    _FIELD.FLOAT: "DOUBLE",
    _FIELD.TIMESTAMP: "DATETIME",
}
_OPTIONS = {"unix_socket", "ssl_ca", "ssl_cert", "ssl_key", "read_default_file"}
_UNSIGNED_FLAG = 32
_BINARY_CHARSET = 63
# Access denied to a table, and to a column.
_DENIED = (1142, 1143)
_EVERY_ROW = 2**64 - 1
_LONGEST_NUMERAL = 40
_ENCODINGS = ("character_set_client", "character_set_results", "collation_connection")


def connect(login: Login) -> Any:
    check_options(login, _OPTIONS)
    host, colon, port = login.hosts.rpartition(":")
    if not colon or port.endswith("]"):
        host, port = login.hosts, ""
    verified = "ssl_ca" in login.options
    return pymysql.connect(
        host=unquote(host).strip("[]") or None,
        port=int(port or 0),
        user=login.user or None,
        password=login.secrets.get("password", os.environ.get("MYSQL_PWD", "")).encode(),
        database=login.database or None,
        autocommit=True,
        ssl_verify_cert=verified or None,
        ssl_verify_identity=verified or None,
        **login.options,
    )


def _column(field: Any) -> Column:
    code, unsigned = field.type_code, bool(field.flags & _UNSIGNED_FLAG)
    if code == _FIELD.NEWDECIMAL:  # Its length counts the sign and the point.
        precision = field.length - (not unsigned) - (field.scale > 0)
        return decimal_column(field.name, max(precision, 1), field.scale)
    if (code == _FIELD.LONGLONG and unsigned) or (code == _FIELD.BIT and field.length == 64):
        return Column(field.name, pa.uint64(), _VIA.get(code))
    # Text and bytes have the same type codes. MySQL marks its JSON as binary.
    is_bytes = field.charsetnr == _BINARY_CHARSET and code != _FIELD.JSON
    other = pa.binary() if is_bytes else pa.string()
    return Column(field.name, _TYPES.get(code, other), _VIA.get(code))


class MySQL(Session):
    # A statement may have 16 MB by default.
    most_constants = 300_000
    ordered_join = "STRAIGHT_JOIN"

    @contextlib.contextmanager
    def transaction(self, writing: bool) -> Iterator[None]:
        with self._in_unicode(), self._transaction(writing):
            yield

    @contextlib.contextmanager
    def _in_unicode(self) -> Iterator[None]:
        """The server turns each letter that the connection's character set lacks into a `?`."""
        connection = self.connection
        asked = ", ".join(f"CAST(@@{name} AS BINARY)" for name in _ENCODINGS)
        (found,) = self.rows(f"SELECT {asked} LIMIT 1")
        own = {
            name: f"'{value.decode()}'" if value else "NULL"
            for name, value in zip(_ENCODINGS, found, strict=True)
            if not (value or b"").startswith(b"utf8mb4")
        }
        if own:
            names = (name.replace("collation", "character_set") for name in own)
            self.rows("SET " + ", ".join(f"{name} = utf8mb4" for name in names))
        decoding = connection.encoding, connection.use_unicode
        connection.encoding, connection.use_unicode = "utf8", True
        try:
            yield
        finally:
            connection.encoding, connection.use_unicode = decoding
            if own and connection.open:
                self.rows("SET " + ", ".join(map(" = ".join, own.items())))

    @contextlib.contextmanager
    def _transaction(self, writing: bool) -> Iterator[None]:
        self.rows("DO 0")  # The driver learns of an open transaction only from such a reply.
        if self.connection.server_status & _STATUS.SERVER_STATUS_IN_TRANS:
            if writing:
                raise Error("Making a table would commit your open transaction. End it first.")
            yield
            return
        if not writing:
            self.rows("SET TRANSACTION ISOLATION LEVEL REPEATABLE READ")
            self.rows("START TRANSACTION WITH CONSISTENT SNAPSHOT, READ ONLY")
        try:
            yield
        finally:
            if self.connection.open:
                self.connection.rollback()

    def sql(self, statement: exp.Expr | str) -> str:
        text = super().sql(statement)
        if "\\" in text and (
            self.connection.server_status & _STATUS.SERVER_STATUS_NO_BACKSLASH_ESCAPES
        ):
            raise Error(
                "With NO_BACKSLASH_ESCAPES in its sql_mode, the server could misread a backslash "
                "or a line break in a name or a condition. Turn that mode off."
            )
        # Without a LIMIT of its own, a SELECT stops silently at the server's sql_select_limit.
        unlimited = isinstance(statement, exp.Select) and not statement.args.get("limit")
        return f"{text} LIMIT {_EVERY_ROW}" if unlimited else text

    @contextlib.contextmanager
    def executed(self, statement: exp.Expr | str) -> Iterator[Any]:
        cursor = pymysql.cursors.Cursor(self.connection)
        try:
            cursor.execute(self.sql(statement))
        except KeyboardInterrupt:
            self._cancel()
            raise
        yield cursor

    def fetched(self, select: exp.Expr | str, size: int) -> Generator[Sequence[Row], None, None]:
        cursor = pymysql.cursors.SSCursor(self.connection)
        try:
            cursor.execute(self.sql(select))
            while rows := cursor.fetchmany(size):
                yield rows
        except (KeyboardInterrupt, GeneratorExit):
            self._cancel()
            raise
        finally:
            self._discard(cursor)

    def sent_numbers(self, numbers: Sequence[Column]) -> list[exp.Expr]:
        """One text, since the driver's cost is by the field. A double comes as text in any case."""
        doubles = [self.sql(self.number(one)) for one in numbers]
        if self._is_mariadb():
            numerals = ", ".join(f"IFNULL({one}, 'null')" for one in doubles)
            text = f"CONCAT_WS(', ', {numerals})"
        else:  # Slower, but MySQL's CONCAT drops the last digits of a long numeral.
            text = f"JSON_ARRAY({', '.join(doubles)})"
        # A temporary table would cut the text to the length that the server expects.
        length = _LONGEST_NUMERAL * len(numbers)
        return [exp.var(f"CAST({text} AS CHAR({length}))")]

    def received_numbers(self, sent: list[Any], numbers: Sequence[Column]) -> Floats:
        texts = pa.array(sent, pa.string())
        if texts.null_count:  # The server only warns.
            raise Error(
                f"A row of {len(numbers):,} numbers does not fit in the server's "
                "max_allowed_packet. Raise that, or name fewer columns."
            )
        rows = pc.replace_substring(pc.ascii_trim(texts, "[]"), "null", "nan")
        return np.asarray(pc.split_pattern(rows, ", ").flatten().cast(pa.float64()))

    def _discard(self, cursor: Any) -> None:
        """Read to the end of a result, as the protocol demands, unless the connection is lost."""
        if self.connection.open:
            with contextlib.suppress(pymysql.Error):
                cursor.close()
        if cursor._result is not None:
            # Or the driver's finalisers would try again, and print their failure.
            cursor._result.unbuffered_active = False

    def _cancel(self) -> None:
        """The protocol has no cancel message: a second connection must ask."""
        busy = self.connection
        place = {name: getattr(busy, name) for name in ("host", "port", "unix_socket", "user")}
        secure = {"password": busy.password, "ssl": busy.ctx if busy._ssl_required else None}
        with contextlib.suppress(pymysql.Error), pymysql.connect(**place, **secure) as other:
            other.query(f"KILL QUERY {busy.thread_id():d}")

    def tables(self) -> list[str] | None:
        chosen = self.rows("SELECT DATABASE()")[0][0]
        return [name for (name,) in self.rows("SHOW TABLES")] if chosen else None

    def row_number(self) -> exp.Expr:
        # MariaDB sorts even for an empty window, and ties come in another order from run to run.
        return exp.var("ROWNUM()") if self._is_mariadb() else super().row_number()

    def insert(self, table: exp.Table, rows: pa.RecordBatch) -> None:
        marks = ", ".join(["%s"] * rows.num_columns)
        statement = f"INSERT INTO {self.sql(table).replace('%', '%%')} VALUES ({marks})"
        pymysql.cursors.Cursor(self.connection).executemany(statement, python_rows(rows))
        self.connection.commit()

    def needs_primary_key(self) -> bool:
        rules = "'sql_require_primary_key', 'innodb_force_primary_key'"
        found = self.rows(f"SHOW VARIABLES WHERE Variable_name IN ({rules})")
        return any(setting == "ON" for _, setting in found)

    def ignores_case_of_tables(self) -> bool:
        return bool(self.rows("SELECT @@lower_case_table_names LIMIT 1")[0][0])

    def granted_columns(self, table: exp.Table) -> list[str]:
        try:
            self.rows(exp.select("*").from_(table).limit(0))
        except pymysql.OperationalError as error:
            if error.args[0] not in _DENIED:
                raise
            described = self.rows(f"SHOW FULL COLUMNS FROM {self.sql(table)}")
            return [
                name
                for name, *_, extra, privileges, _ in described
                if "select" in privileges.split(",") and "INVISIBLE" not in extra
            ]
        return []

    def columns(self, source: exp.Expr) -> list[Column]:
        with self.executed(exp.select("*").from_(self.readable(source)).limit(0)) as cursor:
            return [_column(field) for field in cursor._result.fields]

    def value(self, column: Column) -> exp.Expr:
        """The zero date, 0000-00-00, is a missing value."""
        if column.via == _VIA[_FIELD.TIMESTAMP]:
            seconds = f"NULLIF(UNIX_TIMESTAMP({self.sql(column.ref)}), 0)"
            return exp.var(f"(TIMESTAMP '1970-01-01 00:00:00' + INTERVAL {seconds} SECOND)")
        if pa.types.is_date(column.type) or pa.types.is_timestamp(column.type):
            return exp.case().when(column.ref.neq(0), column.ref)
        return cast(column.ref, column.via) if column.via else column.ref

    def text(self, column: Column) -> exp.Expr:
        return exp.Var(this=self._exact(self.sql(self.value(column))))

    def join_key(self, cell: str, column: Column) -> str:
        # A derived table gets no index on TEXT, and the join would compare every pair of rows.
        return f"UNHEX(SHA2({cell}, 256))" if pa.types.is_string(column.type) else cell

    def text_literal(self, text: str) -> str:
        # Hex digits mean the same in every sql_mode and in every connection's character set.
        return self._exact(f"X'{text.encode().hex()}'")

    def _exact(self, value: str) -> str:
        collation = "utf8mb4_nopad_bin" if self._is_mariadb() else "utf8mb4_0900_bin"
        return f"CONVERT({value} USING utf8mb4) COLLATE {collation}"

    def _is_mariadb(self) -> bool:
        return "MariaDB" in self.connection.get_server_info()

    def materialized(self, select: exp.Select) -> exp.Select:
        return select.limit(_EVERY_ROW, copy=False)

    def constants(self, names: Sequence[str], rows: Sequence[Sequence[str]], mark: str = "") -> str:
        return super().constants(names, rows, "" if self._is_mariadb() else "ROW")
