"""The DuckDB that judges rows for sources that have no engine, and works out constants."""

import threading
from typing import Any

import pyarrow as pa

_per_thread = threading.local()


def local_engine() -> Any:
    """This thread's DuckDB, which is in UTC and can reach no file and no network."""
    import duckdb

    if not hasattr(_per_thread, "engine"):
        off = (
            "enable_external_access",
            "autoinstall_known_extensions",
            "autoload_known_extensions",
        )
        engine = duckdb.connect(config={"threads": 1, **dict.fromkeys(off, False)})
        _per_thread.engine = engine.execute("SET TimeZone = 'UTC'")
    return _per_thread.engine


def type_in(rows: Any, sql: str) -> pa.DataType:
    """The type of an expression on a DuckDB relation."""
    return rows.project(sql).limit(0).to_arrow_table().schema.types[0]
