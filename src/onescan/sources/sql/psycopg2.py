"""PostgreSQL through a user's psycopg2 connection."""

import contextlib
from collections.abc import Iterator
from functools import partial
from typing import Any

import psycopg2.extras
import pyarrow as pa
from sqlglot import exp

from onescan.sources.sql.postgres import Postgres
from onescan.sources.sql.session import python_rows


class Psycopg2(Postgres):
    @contextlib.contextmanager
    def atomic(self, commit: bool) -> Iterator[None]:
        if not self.is_idle():
            undo = "ROLLBACK TO onescan; RELEASE onescan"
            self.script("SAVEPOINT onescan")
            keep, drop = partial(self.script, "RELEASE onescan"), partial(self.script, undo)
        elif self.connection.autocommit:
            self.script("BEGIN")
            keep, drop = partial(self.script, "COMMIT"), partial(self.script, "ROLLBACK")
        else:  # The driver begins a transaction at the first statement.
            keep, drop = self.connection.commit, self.connection.rollback
        try:
            if not commit:
                self.script("SET LOCAL IntervalStyle = postgres")  # The one that it parses.
            yield
        except BaseException:
            if not self.connection.closed:
                drop()
            raise
        (keep if commit else drop)()

    def cursor(self) -> Any:
        return self.connection.cursor(cursor_factory=psycopg2.extensions.cursor)

    def script(self, statements: str) -> None:
        self.rows(statements)

    def insert(self, table: exp.Table, rows: pa.RecordBatch) -> None:
        statement = f"INSERT INTO {self.sql(table).replace('%', '%%')} VALUES %s"
        with self.cursor() as cursor:
            psycopg2.extras.execute_values(cursor, statement, python_rows(rows))
