"""Reading a term as another type. Text that does not fit is a mistake, and never a guess."""

from dataclasses import replace

import pyarrow as pa

from onescan.sources.base import Kind
from onescan.sources.where import literals
from onescan.sources.where.terms import (
    Check,
    Engine,
    Mismatch,
    Sql,
    Term,
    Type,
    coalesce,
    fill,
    joined,
    when,
)

TRUTHS = {"true": 1, "false": 0}
ISO_ADVICE = "Write dates as '2024-01-31' or '2024-01-31 23:30:00'"


def convert(engine: Engine, term: Term, type_: Type) -> Term:
    if term.type is type_:
        return _without_words(engine, term) if type_ is Type.NUMBER else term
    if term.type is Type.NULL:
        cast = {Type.DATE: "timestamp", Type.TEXT: "as text"}.get(type_, "double")
        sql = Sql("(NULL = 1)") if type_ is Type.BOOLEAN else engine(cast, "NULL")
        whole = engine("whole", "NULL")
        return Term(type_, sql, whole=whole, is_whole=type_ is Type.NUMBER)
    if type_ is Type.BOOLEAN:
        return Term(type_, fill("({} <> 0)", number(engine, term).sql))
    if term.type is Type.TEXT and term.constant is not None:
        return _from_literal(engine, term, type_)
    converted = _from_text(engine, term, type_) if term.type is Type.TEXT else None
    if type_ is Type.TEXT:
        converted = _as_text(engine, term)
    elif type_ is Type.NUMBER and term.type is Type.BOOLEAN:
        if term.constant is not None:
            return engine.constant(int(term.constant))
        converted = engine.whole(fill("CASE WHEN {0} THEN 1 WHEN NOT {0} THEN 0 END", term.sql))
    elif type_ is Type.NUMBER and term.type is Type.DURATION and term.kind is Kind.NUMBER:
        converted = Term(type_, fill("({} / {})", engine("double", term.sql), literals.DAY))
    if converted is None:
        raise Mismatch(f"{term.name} is {term.type}, but is used as {type_}")
    return replace(converted, name=term.name)


def number(engine: Engine, term: Term) -> Term:
    return convert(engine, term, Type.NUMBER)


def checked(sql: Sql, cell: Term, fails: Sql, complaint: str) -> Sql:
    """`sql`, for as long as no cell `fails`."""
    check = Check(cell.name, cell.sql.text, fails.text, complaint)
    return Sql(sql.text, (*sql.checks, check), sql.lacking or fails.lacking)


def is_loose(engine: Engine, term: Term) -> bool:
    """Whether it is a column of numbers that may hold words too."""
    return engine.dialect == "sqlite" and term.type is Type.NUMBER and term.column is not None


def _without_words(engine: Engine, term: Term) -> Term:
    if term.column is None or not is_loose(engine, term) or term.sql.checks:
        return term
    # SQLite ranks text above every number, so an index finds it at once.
    value = engine.value(term.column)
    word = fill("({} >= '' AND {} IS NOT NULL)", term.column.ref, value)
    cell, complaint = replace(term, sql=value), _complaint(term, Type.NUMBER)
    sql, whole, exact = (
        one and checked(one, cell, word, complaint) for one in (term.sql, term.whole, term.exact)
    )
    return replace(term, sql=sql or term.sql, whole=whole, exact=exact)


def _from_literal(engine: Engine, term: Term, type_: Type) -> Term:
    text = term.constant
    value: object = None
    if type_ is Type.NUMBER and text.lower() == "nan":
        return convert(engine, engine.constant(None), type_)
    if type_ is Type.NUMBER:
        value = TRUTHS.get(text.lower(), literals.read_number(text))
    elif type_ is Type.DATE:
        value = literals.read_date(text)
    elif type_ is Type.DURATION:
        value = literals.read_time(text)
    if value is None:
        advice = {Type.DATE: ISO_ADVICE, Type.DURATION: "Write '09:30' or INTERVAL 2 DAY"}
        raise Mismatch(f"{text!r} is not {type_}. {advice.get(type_, '')}")
    return replace(engine.constant(value), name=term.name)


def _as_text(engine: Engine, term: Term) -> Term | None:
    """Only where every source spells the value alike."""
    if term.column is not None and is_loose(engine, term):
        return Term(Type.TEXT, engine("as text", engine.value(term.column)))
    if term.whole is not None and term.is_whole:  # The cast drops MySQL's ZEROFILL.
        return Term(Type.TEXT, engine("as text", engine("whole", term.whole)))
    if term.type is Type.BOOLEAN:
        return Term(
            Type.TEXT, fill("CASE WHEN {0} THEN 'true' WHEN NOT {0} THEN 'false' END", term.sql)
        )
    type_ = term.column.type if term.column else pa.null()
    if term.whole is not None and pa.types.is_decimal(type_) and not type_.scale:
        return Term(Type.TEXT, engine("as text", term.whole))
    if pa.types.is_date(type_):
        return Term(Type.TEXT, engine("substring", engine("timestamp text", term.sql), 1, 10))
    return None


def _from_text(engine: Engine, term: Term, type_: Type) -> Term | None:
    column = term.column
    if type_ is Type.NUMBER and column and column.number:
        double = engine("without nan", column.number)
        is_whole = fill("{} = {}", double, engine("trunc", double))
        integer = when(is_whole, fill("CAST({} AS BIGINT)", double))
        return Term(type_, double, whole=integer, exact=Sql(column.number))
    if type_ is Type.DATE and column and column.wall_clock:
        return Term(type_, Sql(column.wall_clock), utc=Sql(column.utc or column.wall_clock))
    if (read := try_reading(engine, term, type_)) is None:
        return None
    blanks = joined(", ", map(engine.quoted, literals.BLANKS))
    fails = fill("({} IS NULL AND {} NOT IN {})", read.sql, engine("bytes", term.sql), blanks)
    if type_ is Type.DATE and "plainly a date" in engine.operations:
        text = Sql(column.ref) if column else term.sql
        fails = fill("(NOT {} AND {})", engine("plainly a date", text), fails)
        read = Term(type_, engine("valid wall clock", text), utc=engine("valid utc", text))

    def sure(sql: Sql) -> Sql:
        return checked(sql, term, fails, _complaint(term, type_, engine.dialect))

    whole, utc = read.whole and sure(read.whole), read.utc and sure(read.utc)
    return replace(read, sql=sure(read.sql), whole=whole, utc=utc)


def try_reading(engine: Engine, term: Term, type_: Type) -> Term | None:
    """Text as another type, with NULL where it does not fit."""
    text = term.sql

    def read(operation: str, pattern: str, value: Sql) -> Sql:
        if operation in engine.operations:
            return engine(operation, text)
        return when(engine("matches", text, pattern), value)

    if type_ is Type.NUMBER:
        double = read("read number", engine.operations.get("numeral", ""), engine("double", text))
        return Term(type_, double, whole=read("read whole", literals.WHOLE, engine("whole", text)))
    if type_ is Type.DATE:
        parsed = engine("parse timestamp", text, literals.WALL_CLOCK)
        utc = engine("add duration", parsed, fill("-{}", _offset(engine, text)))
        wall_clock = read("read wall clock", literals.ISO_DATE, parsed)
        return Term(type_, wall_clock, utc=read("read utc", literals.ISO_DATE, utc))
    if type_ is Type.DURATION:
        return Term(type_, when(engine("matches", text, literals.TIME), engine("parse time", text)))
    return None


def _offset(engine: Engine, text: Sql) -> Sql:
    """The microseconds in the -05:00 that may end a timestamp."""
    found = engine("first match", engine("substring", text, 11, 99), literals.OFFSET)
    digits = engine("concat", engine("replace", fill("NULLIF({}, '')", found), "':'", "''"), "'00'")
    hours = engine("double", engine("substring", digits, 1, 3))
    signed = engine("concat", engine("substring", digits, 1, 1), engine("substring", digits, 4, 2))
    minutes = fill("({} * 60 + {})", hours, engine("double", signed))
    return fill("({} * 60000000)", coalesce(minutes, Sql("0")))


def _complaint(term: Term, type_: Type, dialect: str = "") -> str:
    if type_ is Type.DATE:
        return date_complaint(term, dialect)
    cast = "DOUBLE" if type_ is Type.NUMBER else "TIME"
    return f"is not {type_}. To take such cells as missing, write TRY_CAST({term.name} AS {cast})"


def date_complaint(term: Term, dialect: str) -> str:
    remedy = (
        f"Give its format, as in strptime({term.name}, '%m/%d/%Y') or '%d/%m/%Y'"
        if dialect == "duckdb"
        else "Convert it in `query`"
    )
    return (
        f"is not a date like 2024-01-31. {remedy}. "
        f"To take such cells as missing, write TRY_CAST({term.name} AS TIMESTAMP)"
    )
