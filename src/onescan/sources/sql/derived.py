"""A relation with a formula's columns, which the engine computes."""

from collections.abc import Iterator, Sequence

import pyarrow as pa
from sqlglot import exp

from onescan.core.names import unused_name
from onescan.sources.arrow import kind_of
from onescan.sources.base import Kind
from onescan.sources.derived.faults import no_value
from onescan.sources.derived.sql import SqlWriter
from onescan.sources.sql.relation import Relation
from onescan.sources.sql.session import Column, Session, subquery
from onescan.summary.expression import Definitions, Expression

_LABEL_TYPES = {"date": pa.date32(), "pair": pa.string(), "whole": pa.int64()}
_CHECKS_AT_ONCE = 200


def _writer(rows: Relation, session: Session) -> SqlWriter:
    return SqlWriter(
        session.dialect,
        lambda name: session.sql(session.number(rows.columns[name])),
        lambda name: session.sql(session.value(rows.columns[name])),
        dict(_texts(rows, session)),
    )


def _texts(rows: Relation, session: Session) -> Iterator[tuple[str, str]]:
    """Where a cast would lose something.

    PostgreSQL's text for a date follows its DateStyle, MariaDB's lacks the offset, and SQLite
    rounds a number.
    """
    for name, column in rows.columns.items():
        if session.dialect == "sqlite" and kind_of(column.type) is Kind.NUMBER:
            yield name, session.sql(session.text(column))
        if pa.types.is_timestamp(column.type) or pa.types.is_date(column.type):
            cell = session.sql(session.value(column))
            if session.dialect == "postgres":
                yield name, f"(to_jsonb({cell}) #>> '{{}}')"
            elif session.dialect == "mysql" and getattr(column.type, "tz", None):
                yield name, f"concat({cell}, '+00:00')"


def _is_spelt_alike(column: Column, session: Session) -> bool:
    """Whether the engine's text for each cell is a label with that cell's value."""
    types, type_ = pa.types, column.type
    tests = types.is_integer, types.is_boolean, types.is_date, types.is_timestamp
    is_exact = any(test(type_) for test in tests)
    return is_exact or kind_of(type_) is Kind.TEXT or session.dialect == "sqlite"


def spelt_otherwise(rows: Relation, definitions: Definitions, session: Session) -> list[Column]:
    """The columns of pairs whose cells the engine may not spell as we do."""
    sides = (side for one in definitions.values() if one[0] == "pair" for side in _sides(one))
    columns = (rows.columns[side[1]] for side in sides if side[0] == "label")
    return [column for column in columns if not _is_spelt_alike(column, session)]


def _sides(pair: Expression) -> list[Expression]:
    return [side for half in pair[1:] for side in _sides(half)] if pair[0] == "pair" else [pair]


def _in_whole_numbers(expression: Expression, rows: Relation, session: Session) -> Expression:
    """Of other numbers, an engine spells only the whole ones as we do."""

    def half(own: Expression) -> Expression:
        if own[0] == "label" and not _is_spelt_alike(rows.columns[own[1]], session):
            return ("whole", ("number", own[1]))
        return _in_whole_numbers(own, rows, session)

    return ("pair", *map(half, expression[1:])) if expression[0] == "pair" else expression


def with_definitions(rows: Relation, definitions: Definitions, session: Session) -> Relation:
    writer, columns, outputs = _writer(rows, session), dict(rows.columns), ["t.*"]
    for at, (name, expression) in enumerate(definitions.items()):
        if expression[0] == "label":
            columns[name] = rows.columns[expression[1]]
            continue
        # A term's own name may be longer than an engine allows.
        alias = unused_name(f"onescan_term_{at}", rows.columns)
        columns[name] = _column(alias, expression, session)
        outputs.append(f"{writer.sql(_in_whole_numbers(expression, rows, session))} AS {alias}")
    select = f"SELECT {', '.join(outputs)} FROM {session.sql(rows.source)}"
    return Relation(rows.title, subquery(select, "t"), columns)


def _column(alias: str, expression: Expression, session: Session) -> Column:
    is_text = expression[0] == "date" and session.dialect == "sqlite"
    return Column(alias, pa.string() if is_text else _LABEL_TYPES.get(expression[0], pa.float64()))


def check_domains(rows: Relation, definitions: Definitions, session: Session) -> None:
    """Refuse a row that a term has no value for, which would otherwise be dropped as missing."""
    writer, terms = _writer(rows, session), dict[tuple[str, str, str], str]()
    for name, expression in definitions.items():
        for check in writer.checks(_in_whole_numbers(expression, rows, session)):
            terms.setdefault(check, name)
    checks, source = [*terms], session.sql(rows.source)
    for start in range(0, len(checks), _CHECKS_AT_ONCE):
        some = checks[start : start + _CHECKS_AT_ONCE]
        cases = " ".join(f"WHEN {check[0]} THEN {at}" for at, check in enumerate(some))
        first = f"SELECT CASE {cases} END FROM {source} WHERE CASE {cases} END IS NOT NULL LIMIT 1"
        for (at,) in session.rows(first):
            test, value, needs = some[at]
            for (found,) in session.rows(f"SELECT {value} FROM {source} WHERE {test} LIMIT 1"):
                raise no_value(terms[some[at]], found, f"a row of {rows.title}", needs)


def order_statistics(
    rows: Relation, name: str, shares: Sequence[float], session: Session
) -> tuple[int, dict[int, float]]:
    """The number of values, and by rank from 0, those on either side of each quantile."""
    number = session.number(rows.columns[name])
    present = exp.select(number.as_("x")).from_(rows.source).where(number.is_(exp.null()).not_())
    values = f"({session.sql(present)}) AS v"
    ((count,),) = session.rows(f"SELECT COUNT(*) FROM {values}")
    ranks = ", ".join(str(int(share * (count - 1)) + step) for share in shares for step in (0, 1))
    ranked = f"(SELECT x, ROW_NUMBER() OVER (ORDER BY x) - 1 AS n FROM {values}) AS r"
    found = session.rows(f"SELECT n, x FROM {ranked} WHERE n IN ({ranks})")
    return count, {int(rank): float(value) for rank, value in found}
