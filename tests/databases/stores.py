"""Putting a pandas frame in each engine, and running SQL there, with no help from onescan."""

import contextlib
import itertools
import sqlite3
from dataclasses import dataclass
from decimal import Decimal

import duckdb
import pandas as pd
from databases.servers import Server

import onescan

# A valid result of the aggregate, for two columns.
PACKED = [1, 2, 5, 0, 5, 0, 0, 0, 1, 2, 0, 0, 4, 1, 3]
# Makes PostgreSQL give even a tiny table to its workers.
PARALLEL = """
SET parallel_setup_cost = 0; SET parallel_tuple_cost = 0; SET min_parallel_table_scan_size = 0;
SET parallel_leader_participation = off
"""
ENGINES = ("postgres", "mariadb", "sqlite", "duckdb")
_TYPES = {
    "float64": "DOUBLE PRECISION",
    "float32": "FLOAT4",
    "int32": "INTEGER",
    "int64": "BIGINT",
    "bool": "BOOLEAN",
}
_numbers = itertools.count()


@dataclass
class Store:
    dialect: str
    location: str
    server: Server | None = None

    def connect(self):
        if self.server:
            return self.server.connect()
        if self.dialect == "sqlite":
            connection = sqlite3.connect(self.location, isolation_level=None)
            connection.execute("PRAGMA synchronous = OFF")
            return connection
        return duckdb.connect(self.location)

    def quoted(self, name):
        mark = "`" if self.dialect == "mysql" else '"'
        return mark + name.replace(mark, mark * 2) + mark

    def run(self, statement):
        """The rows of a statement as a frame, if it has any."""
        with contextlib.closing(self.connect()) as connection:
            cursor = connection.cursor()
            cursor.execute(statement)
            if cursor.description:
                names = [entry[0] for entry in cursor.description]
                return pd.DataFrame(list(cursor.fetchall()), columns=names)
        return None

    def new_name(self):
        return f"t{next(_numbers)}"

    def put(self, frame, name=None):
        """Store the frame as a new table, and return its name."""
        name = name or self.new_name()
        columns = ", ".join(f"{self.quoted(key)} {_type(cells)}" for key, cells in frame.items())
        rows = frame.astype(object).where(frame.notna(), None).to_numpy().tolist()
        with contextlib.closing(self.connect()) as connection:
            connection.cursor().execute(f"CREATE TABLE {self.quoted(name)} ({columns})")
            getattr(self, f"_fill_{self.dialect}")(connection, self.quoted(name), frame, rows)
        return name

    def source(self, frame, **options):
        return onescan.source(self.location, table=self.put(frame), **options)

    def _fill_postgres(self, connection, table, frame, rows):
        with connection.cursor().copy(f"COPY {table} FROM STDIN") as copy:
            for row in rows:
                copy.write_row(row)

    def _fill_mysql(self, connection, table, frame, rows):
        marks = ", ".join(["%s"] * frame.shape[1])
        statement = f"INSERT INTO {table.replace('%', '%%')} VALUES ({marks})"
        connection.cursor().executemany(statement, rows)

    def _fill_sqlite(self, connection, table, frame, rows):
        rows = [[float(one) if isinstance(one, Decimal) else one for one in row] for row in rows]
        connection.execute("BEGIN")
        connection.executemany(
            f"INSERT INTO {table} VALUES ({','.join('?' * frame.shape[1])})", rows
        )
        connection.commit()

    def _fill_duckdb(self, connection, table, frame, rows):
        connection.register("given", frame)
        connection.execute(f"INSERT INTO {table} SELECT * FROM given")


def _type(cells):
    if len(cells) and isinstance(cells.iloc[0], Decimal):
        return "DECIMAL(20, 6)"
    return _TYPES.get(str(cells.dtype), "VARCHAR(100)")
