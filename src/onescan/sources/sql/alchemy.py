"""The driver's own connection inside a SQLAlchemy Engine or Connection."""

import contextlib
import sqlite3
from collections.abc import Iterator
from typing import Any

from onescan.core.errors import DataError, Error
from onescan.core.messages import option


def driver_of(location: Any) -> str:
    import sqlalchemy

    if not isinstance(location, sqlalchemy.Engine | sqlalchemy.Connection):
        raise Error(
            f"Give a SQLAlchemy Engine or Connection, not its {type(location).__name__}. Name "
            f"what to read with {option('table')} or {option('query')}."
        )
    if location.dialect.is_async:
        raise Error("An asyncio engine cannot be read. Give a plain Engine, or a URL.")
    return str(location.dialect.loaded_dbapi.__name__).partition(".")[0]


@contextlib.contextmanager
def driver_connection(location: Any, writing: bool) -> Iterator[Any]:
    if location is location.engine:
        with contextlib.closing(_checked_out(location)) as pooled:
            yield pooled.driver_connection
        return
    connection = location.connection.driver_connection
    if writing and location.in_transaction():
        _begin(location, connection)
    yield connection


def _checked_out(engine: Any) -> Any:
    try:
        return engine.raw_connection()
    except Exception as error:
        kind = type(error).__name__
    # SQLAlchemy takes what follows an @ in a password for the host, which the reason would name.
    raise DataError(
        f"Cannot connect through the SQLAlchemy engine: {kind}. Its connect() gives the reason."
    )


def _begin(location: Any, connection: Any) -> None:
    """Drivers put off a transaction's start, so a write would commit before the user says so."""
    if not isinstance(connection, sqlite3.Connection):
        location.exec_driver_sql("SELECT 1").close()
    elif connection.isolation_level is not None and not connection.in_transaction:
        connection.execute("BEGIN")
