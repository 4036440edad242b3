"""The table or query that a user means, as something to select from."""

import contextlib
import difflib
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import partial

import pyarrow as pa
import sqlglot
from sqlglot import exp
from sqlglot.optimizer.normalize_identifiers import normalize_identifiers

from onescan.core.errors import DataError, Error
from onescan.core.messages import option
from onescan.core.words import listed
from onescan.sources.arrow import check_unique, kind_of
from onescan.sources.base import Kind
from onescan.sources.sql.session import Column, Row, Session, subquery
from onescan.sources.where import Check, Condition, Operand, translate, type_in
from onescan.sources.where.dialects import NATIVE
from onescan.sources.where.sqlite import add_functions


@dataclass(frozen=True, eq=False)
class Relation:
    """`source` has the alias `t`. `columns` are by the names that the user knows."""

    title: str
    source: exp.Expr
    columns: Mapping[str, Column]

    def meeting(
        self, conditions: Iterable[Condition], session: Session, checked: bool = True
    ) -> "Relation":
        """If `checked`, a cell that a condition cannot read is an error. That may take a scan."""
        title, source = self.title, self.source
        for condition in conditions:
            operands = {name: _operand(self.columns[name], session) for name in condition.columns}
            type_of = partial(_type_in, session, source) if session.dialect == "duckdb" else None
            test, checks = translate(condition, session.dialect, operands, type_of)
            if session.dialect == "sqlite" and any(
                "onescan_" in sql for sql in (test, *(one.fails for one in checks))
            ):
                add_functions(session.connection)
            for check in checks if checked else ():
                check.raise_for(_first_failure(check, session, source))
            title = condition.title_of(title)
            source = exp.select("*").from_(source).where(exp.var(test)).subquery("t")
        return Relation(title, source, self.columns)


def _first_failure(check: Check, session: Session, source: exp.Expr) -> list[Row]:
    def first(fails: str) -> list[Row]:
        cells = exp.select(exp.var(check.cell)).from_(source).where(exp.var(fails))
        return session.rows(cells.limit(1))

    if check.fails_or_raises:
        # Each driver has its own errors. One that is not about a cell comes again below.
        with contextlib.suppress(Exception), session.transaction(writing=False):
            return first(check.fails_or_raises)
    return first(check.fails)


def _operand(column: Column, session: Session) -> Operand:
    dialect = session.dialect if session.dialect in NATIVE else "duckdb"
    ref, value = (one.sql(dialect) for one in (column.ref, session.value(column)))
    type_, kind = column.type, kind_of(column.type)
    if dialect == "sqlite" and kind is Kind.DATE:  # The driver made these from text.
        type_ = pa.string()
    if dialect == "mysql" and getattr(type_, "tz", None):
        return Operand(value, pa.timestamp("us"), kind, value, local_time=ref)
    # PostgreSQL's money and MySQL's bits compare as numbers only once they are cast.
    needs_cast = column.via and not pa.types.is_floating(type_)
    return Operand(value if needs_cast else ref, type_, kind, value)


def _type_in(session: Session, source: exp.Expr, sql: str) -> pa.DataType:
    return type_in(
        session.connection.sql(session.sql(exp.select("*").from_(source))).set_alias("t"), sql
    )


def find_relation(session: Session, place: str, table: str | None, query: str | None) -> Relation:
    source: exp.Expr
    if query is not None:
        title, source = f"the query on {place}", _checked_query(query, session.dialect)
    else:
        named = find_table(session, place, table)
        title, source = f"table {named.name!r} of {place}", exp.alias_(named, "t", table=True)
    columns = session.columns(source)
    check_unique([column.name for column in columns], title)
    return Relation(title, source, {column.name: column for column in columns})


def find_table(session: Session, place: str, typed: str | None) -> exp.Table:
    """An exact name wins, then a unique one in another case, and then `schema.table`."""
    known = session.tables()
    has = f"Its tables are {listed(known, 12)}." if known else "It has none."
    if typed is None:
        if known is None or len(known) != 1:
            raise Error(
                f"Give {option('table')} or {option('query')} for {place}. "
                f"{has if known is not None else ''}"
            )
        typed = known[0]
    if known is None:
        return table_named(typed, session.dialect)
    alike = [name for name in known if name.casefold() == typed.casefold()]
    if typed in known or len(alike) == 1:
        return exp.table_(typed if typed in known else alike[0], quoted=True)
    table = table_named(typed, session.dialect)
    # MariaDB does not list temporary tables.
    if table.db or table.name in known or (session.dialect == "mysql" and not session.owned):
        return table
    for near in difflib.get_close_matches(typed, known, n=1):
        has = f"Did you mean {near!r}?"
    raise DataError(f"There is no table {typed!r} in {place}. {has}")


def table_named(typed: str, dialect: str) -> exp.Table:
    """`schema.table` and quoted names are read as SQL reads them. All else is one name."""
    if not isinstance(typed, str) or not typed:
        raise Error(f"{option('table')} is a table's name, not {typed!r}.")
    try:
        tokens = sqlglot.tokenize(typed, dialect)
    except sqlglot.errors.SqlglotError:
        tokens = []
    parts = [
        exp.Identifier(this=token.text, quoted=token.token_type is sqlglot.TokenType.IDENTIFIER)
        for token in tokens[::2]
    ]
    if not 1 <= len(parts) <= 3 or ".".join(part.sql(dialect) for part in parts) != typed:
        return exp.table_(typed, quoted=True)
    if len(parts) > 1:
        parts = [normalize_identifiers(part, dialect) for part in parts]
    catalog, schema, name = ["", "", *(part.name for part in parts)][-3:]
    return exp.table_(name, schema or None, catalog or None, quoted=True)


def _checked_query(query: str, dialect: str) -> exp.Subquery:
    """The query goes in as typed, since the engine knows more SQL than any parser of ours."""
    try:
        tokens = sqlglot.tokenize(query, dialect)
    except sqlglot.errors.SqlglotError:
        raise Error(f"{option('query')} has a quote or a comment that is never closed.") from None
    while tokens and tokens[-1].token_type is sqlglot.TokenType.SEMICOLON:
        tokens.pop()
    if not tokens or any(token.token_type is sqlglot.TokenType.SEMICOLON for token in tokens):
        raise Error(f"{option('query')} must be one SELECT statement.")
    return subquery(query[: tokens[-1].end + 1], "t")
