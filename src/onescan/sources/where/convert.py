"""Converting an expression. Text that does not fit is a mistake, and never a guess."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import pyarrow as pa

from onescan.core.messages import option
from onescan.sources.base import Kind
from onescan.sources.where.expression import (
    Check,
    Engine,
    Expression,
    Mismatch,
    Sql,
    Type,
    coalesce,
    compose,
    joined,
    unless,
    when,
)
from onescan.sources.where.literals import (
    BLANKS,
    DAY,
    ISO_DATE,
    OFFSET,
    TIME,
    WALL_CLOCK,
    WHOLE,
    formats_of,
    read_date,
    read_number,
    read_time,
)

TRUTHS = {"true": 1, "false": 0}
ISO_ADVICE = "Write dates as '2024-01-31' or '2024-01-31 23:30:00'"
_WANTED = {
    Type.NUMBER: ("a number", "DOUBLE"),
    Type.DATE: ("a date like 2024-01-31", "TIMESTAMP"),
    Type.DURATION: ("a time like 23:30", "TIME"),
}


def convert(engine: Engine, expr: Expression, type_: Type) -> Expression:
    if expr.type is type_:
        return _without_words(engine, expr) if type_ is Type.NUMBER else expr
    if expr.type is Type.NULL:
        cast = {Type.DATE: "timestamp", Type.TEXT: "as text"}.get(type_, "double")
        sql = Sql("(NULL = 1)") if type_ is Type.BOOLEAN else engine(cast, "NULL")
        whole = engine("whole", "NULL")
        return Expression(type_, sql, whole=whole, is_whole=type_ is Type.NUMBER)
    if type_ is Type.BOOLEAN:
        return Expression(type_, compose("({} <> 0)", number(engine, expr).sql))
    if expr.type is Type.TEXT and expr.constant is not None:
        return _from_literal(engine, expr, type_)
    converted = _from_text(engine, expr, type_) if expr.type is Type.TEXT else None
    if type_ is Type.TEXT:
        converted = _as_text(engine, expr)
    elif type_ is Type.NUMBER and expr.type is Type.BOOLEAN:
        if expr.constant is not None:
            return engine.constant(int(expr.constant))
        converted = engine.whole(compose("CASE WHEN {0} THEN 1 WHEN NOT {0} THEN 0 END", expr.sql))
    elif type_ is Type.NUMBER and expr.type is Type.DURATION and expr.kind is Kind.NUMBER:
        converted = Expression(type_, compose("({} / {})", engine("double", expr.sql), DAY))
    if converted is None:
        raise Mismatch(f"{expr.name} is {expr.type}, but is used as {type_}")
    return replace(converted, name=expr.name)


def number(engine: Engine, expr: Expression) -> Expression:
    return convert(engine, expr, Type.NUMBER)


def checked(sql: Sql, cell: Expression, fails: Sql, complaint: Callable[[object], str]) -> Sql:
    """`sql`, for as long as no cell `fails`."""
    check = Check(cell.name, cell.sql.text, fails.text, complaint)
    return Sql(sql.text, (*sql.checks, check), sql.lacking or fails.lacking)


def checked_date(
    engine: Engine, sql: Sql, cell: Expression, fails: Sql, complaint: Callable[[object], str]
) -> Sql:
    """The same, where no real date fails, so that an engine's fast test of one can come first."""
    if "plainly a date" in engine.operations:
        fails = unless(engine("plainly a date", as_stored(engine, cell)), fails)
    sql = checked(sql, cell, fails, complaint)
    if "casts as a date" not in engine.operations:
        return sql
    fast = unless(engine("casts as a date", cell.sql), fails)
    return replace(
        sql, checks=(*sql.checks[:-1], replace(sql.checks[-1], fails_or_raises=fast.text))
    )


def as_stored(engine: Engine, text: Expression) -> Sql:
    """Text without the cast that would slow SQLite down."""
    return Sql(text.column.ref) if text.column and engine.dialect == "sqlite" else text.sql


def is_not_blank(engine: Engine, text: Expression) -> Sql:
    """Whether it is none of the texts that stand for a missing number or date."""
    blanks = joined(", ", map(engine.quoted, BLANKS))
    return compose("{} NOT IN {}", engine("bytes", text.sql), blanks)


def is_loose(engine: Engine, expr: Expression) -> bool:
    """Whether it is a column of numbers that may hold words too."""
    return engine.dialect == "sqlite" and expr.type is Type.NUMBER and expr.column is not None


def _without_words(engine: Engine, expr: Expression) -> Expression:
    if expr.column is None or not is_loose(engine, expr) or expr.sql.checks:
        return expr
    # SQLite ranks text above every number, so an index finds it at once.
    value = engine.value(expr.column)
    word = compose("({} >= '' AND {} IS NOT NULL)", expr.column.ref, value)
    cell, complaint = replace(expr, sql=value), partial(unreadable, engine, expr, Type.NUMBER)
    sql, whole, exact = (
        one and checked(one, cell, word, complaint) for one in (expr.sql, expr.whole, expr.exact)
    )
    return replace(expr, sql=sql or expr.sql, whole=whole, exact=exact)


def _from_literal(engine: Engine, expr: Expression, type_: Type) -> Expression:
    text = expr.constant
    value: object = None
    if type_ is Type.NUMBER and text.lower() == "nan":
        return convert(engine, engine.constant(None), type_)
    if type_ is Type.NUMBER:
        value = TRUTHS.get(text.lower(), read_number(text))
    elif type_ is Type.DATE:
        value = read_date(text)
    elif type_ is Type.DURATION:
        value = read_time(text)
    if value is None:
        advice = {Type.DATE: ISO_ADVICE, Type.DURATION: "Write '09:30' or INTERVAL 2 DAY"}
        raise Mismatch(f"{text!r} is not {type_}. {advice.get(type_, '')}")
    return replace(engine.constant(value), name=expr.name)


def _as_text(engine: Engine, expr: Expression) -> Expression | None:
    """Only where every source spells the value alike."""
    if expr.column is not None and is_loose(engine, expr):
        return Expression(Type.TEXT, engine("as text", engine.value(expr.column)))
    if expr.whole is not None and expr.is_whole:  # The cast drops MySQL's ZEROFILL.
        return Expression(Type.TEXT, engine("as text", engine("whole", expr.whole)))
    if expr.type is Type.BOOLEAN:
        return Expression(
            Type.TEXT, compose("CASE WHEN {0} THEN 'true' WHEN NOT {0} THEN 'false' END", expr.sql)
        )
    type_ = expr.column.type if expr.column else pa.null()
    if expr.whole is not None and pa.types.is_decimal(type_) and not type_.scale:
        return Expression(Type.TEXT, engine("as text", expr.whole))
    if pa.types.is_date(type_):
        return Expression(Type.TEXT, engine("substring", engine("timestamp text", expr.sql), 1, 10))
    return None


def _from_text(engine: Engine, expr: Expression, type_: Type) -> Expression | None:
    column = expr.column
    if type_ is Type.NUMBER and column and column.number:
        double = engine("without nan", column.number)
        is_whole = compose("{} = {}", double, engine("trunc", double))
        integer = when(is_whole, compose("CAST({} AS BIGINT)", double))
        return Expression(type_, double, whole=integer, exact=Sql(column.number))
    if type_ is Type.DATE and column and column.wall_clock:
        return Expression(type_, Sql(column.wall_clock), utc=Sql(column.utc or column.wall_clock))
    if (read := try_reading(engine, expr, type_)) is None:
        return None
    fails = compose("({} IS NULL AND {})", read.sql, is_not_blank(engine, expr))
    if type_ is Type.DATE and "valid wall clock" in engine.operations:
        text = as_stored(engine, expr)
        read = Expression(type_, engine("valid wall clock", text), utc=engine("valid utc", text))

    def sure(sql: Sql) -> Sql:
        check = partial(checked_date, engine) if type_ is Type.DATE else checked
        return check(sql, expr, fails, partial(unreadable, engine, expr, type_))

    whole, utc = read.whole and sure(read.whole), read.utc and sure(read.utc)
    return replace(read, sql=sure(read.sql), whole=whole, utc=utc)


def try_reading(engine: Engine, expr: Expression, type_: Type) -> Expression | None:
    """Text as another type, with NULL where it does not fit."""
    text = expr.sql

    def read(operation: str, pattern: str, value: Sql) -> Sql:
        if operation in engine.operations:
            return engine(operation, text)
        return when(engine("matches", text, pattern), value)

    if type_ is Type.NUMBER:
        double = read("read number", engine.operations.get("numeral", ""), engine("double", text))
        return Expression(type_, double, whole=read("read whole", WHOLE, engine("whole", text)))
    if type_ is Type.DATE:
        parsed = engine("parse timestamp", text, WALL_CLOCK)
        utc = engine("add duration", parsed, compose("-{}", _offset(engine, text)))
        wall_clock = read("read wall clock", ISO_DATE, parsed)
        return Expression(type_, wall_clock, utc=read("read utc", ISO_DATE, utc))
    if type_ is Type.DURATION:
        return Expression(type_, read("read time", TIME, engine("parse time", text)))
    return None


def _offset(engine: Engine, text: Sql) -> Sql:
    """The microseconds in the -05:00 that may end a timestamp."""
    found = engine("first match", engine("substring", text, 11, 99), OFFSET)
    digits = engine(
        "concat", engine("replace", compose("NULLIF({}, '')", found), "':'", "''"), "'00'"
    )
    hours = engine("double", engine("substring", digits, 1, 3))
    signed = engine("concat", engine("substring", digits, 1, 1), engine("substring", digits, 4, 2))
    minutes = compose("({} * 60 + {})", hours, engine("double", signed))
    return compose("({} * 60000000)", coalesce(minutes, Sql("0")))


def unreadable(engine: Engine, expr: Expression, type_: Type, cell: object) -> str:
    """The complaint about a cell of `expr` that is not of this type."""
    wanted, cast = _WANTED[type_]
    advice = "" if type_ is Type.NUMBER else format_advice(engine, expr, str(cell))
    return (
        f"is not {wanted}. {advice}"
        f"To take such cells as missing, write TRY_CAST({expr.name} AS {cast})"
    )


def format_advice(engine: Engine, expr: Expression, example: str) -> str:
    """A sentence on how to read `expr`, if it is spelt like `example` and some format fits."""
    formats = formats_of(example)
    if not formats:
        return ""
    if engine.dialect not in ("duckdb", "spark"):
        return f"Convert {expr.name} in {option('query')}. "
    calls = [f"strptime({expr.name}, {engine.quoted(one).text})" for one in formats]
    if formats[0].startswith(("%H", "%I")):
        calls = [f"CAST({call} AS TIME)" for call in calls]
    return f"Give the format of {expr.name}, as in {' or '.join(calls)}. "
