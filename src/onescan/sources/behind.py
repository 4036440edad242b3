"""The files that another library reads for a table, so that no output takes their place."""

import contextlib
from collections.abc import Iterator
from typing import Any


def files_behind(data: Any) -> list[str]:
    """Those of an Arrow Dataset, a Polars LazyFrame, a memory-mapped array or a backed AnnData."""
    library = type(data).__module__.partition(".")[0]
    if library == "pyarrow":
        return list(getattr(data, "files", []))
    if library == "polars" and hasattr(type(data), "collect"):
        # The printed plan shortens a list of files, and the serialised one copies frames.
        return list(_scanned(data._ldf.visit()))
    name = getattr(data, "filename", None) if library in ("numpy", "anndata") else None
    return [] if name is None else [str(name)]


def _scanned(plan: Any) -> Iterator[str]:
    """The paths of each scan at or below the node where a Polars plan's visitor stands."""
    inputs = plan.get_inputs()
    if not inputs:
        with contextlib.suppress(NotImplementedError):  # A node that Polars does not describe.
            yield from map(str, getattr(plan.view_current_node(), "paths", ()))
    for node in inputs:
        plan.set_node(node)
        yield from _scanned(plan)


def files_in_query(sql: str, connection: Any = None) -> Iterator[str]:
    """The paths and globs that DuckDB's SQL reads from, itself or through the views it names."""
    import sqlglot
    from sqlglot import exp

    listing = "SELECT lower(view_name), sql FROM duckdb_views() WHERE NOT internal"
    views = connection.execute(listing).fetchall() if connection else []
    unread = [sql]
    while unread:
        try:
            statement = sqlglot.parse_one(unread.pop(), read="duckdb")
        except sqlglot.errors.SqlglotError:
            continue
        for table in statement.find_all(exp.Table):
            if isinstance(table.this, exp.Func):
                first = next(table.this.iter_expressions(), exp.null())
                yield from (text.name for text in first.find_all(exp.Literal) if text.is_string)
                continue
            if "." in (dotted := ".".join(part.name for part in table.parts)):
                yield dotted
            unread += [text for name, text in views if name == table.name.lower()]
            views = [view for view in views if view[0] != table.name.lower()]
