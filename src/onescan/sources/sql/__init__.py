"""Tables in SQL engines: summed where they lie, or streamed."""

from dataclasses import replace

from onescan.sources.base import Source
from onescan.sources.options import SourceOptions
from onescan.sources.sql.database import locate_database
from onescan.sources.sql.long import open_long
from onescan.sources.sql.relation import find_relation
from onescan.sources.sql.source import TableSource, check_method


def open_database(location: object, opening: SourceOptions) -> Source:
    """The table or query at a URL, in a SQLite or DuckDB file, or behind a DB-API connection."""
    check_method(opening["method"])
    database = locate_database(location)
    with database.session() as session:
        relation = find_relation(session, database.title, opening["table"], opening["query"])
        relation = replace(relation, source=session.readable(relation.source))
        if opening["long"]:
            return open_long(database, session, relation, opening)
    return TableSource(database, relation, opening["method"], opening["id"])
