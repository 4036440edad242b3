"""Functions of dates. They work on the wall clock, and a date is its midnight."""

import re
from dataclasses import replace
from datetime import datetime
from functools import reduce

import pyarrow as pa

from onescan.sources.base import Kind
from onescan.sources.where import numbers
from onescan.sources.where.convert import checked, convert, number
from onescan.sources.where.literals import DAY, OFFSET, TIME
from onescan.sources.where.terms import Engine, Sql, Term, Type, coalesce, fill, when

_EPOCH = datetime(1970, 1, 1)
_ORIGIN = "0000-01-01 00:00:00"
# Where each part lies in a timestamp's text, and its code in strftime.
_PLACES = {
    "year": (0, 4, "%Y"),
    "month": (5, 7, "%m"),
    "day": (8, 10, "%d"),
    "hour": (11, 13, "%H"),
    "minute": (14, 16, "%M"),
    "second": (17, 19, "%S"),
}
PARTS = (*_PLACES, "dow", "isodow", "doy", "week", "quarter", "epoch")
_LENGTHS = {"day": DAY, "hour": DAY // 24, "minute": 60_000_000, "second": 1_000_000}
_MONTHS = {"year": 12, "quarter": 3, "month": 1}
_SYNONYMS = {
    "dayofmonth": "day",
    "dayofweek": "dow",
    "weekday": "dow",
    "dayofweekiso": "isodow",
    "dayofyear": "doy",
    "weekofyear": "week",
    "timetounix": "epoch",
}


def unit_named(name: str) -> str:
    name = name.lower().replace("_", "")
    return _SYNONYMS.get(name, name.removesuffix("s"))


def part(engine: Engine, unit: str, term: Term) -> Term | None:
    if term.type is Type.DURATION:
        return None
    if unit == "epoch":
        instant = convert(engine, term, Type.DATE)
        gone = engine("difference", instant.utc or instant.sql, engine.constant(_EPOCH).sql)
        return Term(Type.NUMBER, fill("({} / 1000000)", engine("double", gone)))
    date = _wall_clock(engine, term)
    if unit == "quarter":
        return engine.whole(engine("whole div", fill("({} + 2)", engine("month", date)), 3))
    if unit == "isodow":
        return engine.whole(fill("(({} + 6) % 7 + 1)", engine("dow", date)))
    return engine.whole(engine(unit, date))


def truncated(engine: Engine, unit: str, term: Term) -> Term | None:
    if unit not in (*_PLACES, "week", "quarter"):
        return None
    return Term(Type.DATE, _start(engine, unit, _wall_clock(engine, term)))


def day_of(engine: Engine, term: Term) -> Term:
    return Term(Type.DATE, _start(engine, "day", _wall_clock(engine, term)))


def with_day(engine: Engine, term: Term) -> Term:
    """Text that is only a time of day is given a day."""
    if term.type is not Type.TEXT:
        return term
    dated = engine("concat", engine.quoted("1970-01-01 "), term.sql)
    sql = coalesce(when(engine("matches", term.sql, TIME), dated), term.sql)
    return replace(term, sql=sql, column=None)


def time_of(engine: Engine, term: Term) -> Term:
    date = _wall_clock(engine, term)
    return Term(Type.DURATION, engine("difference", date, _start(engine, "day", date)))


def in_zone(engine: Engine, term: Term, zone: Term) -> Term:
    """AT TIME ZONE turns an instant into the wall clock there, and a wall clock into an instant."""
    date = convert(engine, term, Type.DATE)
    instant = date.utc or date.sql
    if term.type is Type.TEXT and term.constant is None:
        fails = fill("NOT {}", engine("matches", term.sql, f".*:.*(Z|UTC|{OFFSET[:-1]})"))
        advice = f"has no offset. For a wall clock there, write CAST({term.name} AS TIMESTAMP)"
        instant = checked(instant, term, fails, advice)
    elif not date.is_zoned:
        instant = engine("utc", engine("in zone", date.sql, zone.sql))
        return Term(Type.DATE, instant, utc=instant, is_zoned=True)
    return Term(Type.DATE, engine("in zone", engine("utc", instant), zone.sql))


def _start(engine: Engine, unit: str, date: Sql) -> Sql:
    if "date_trunc" in engine.operations:
        return engine("date_trunc", date, unit)
    if unit == "week":
        back = fill("(-(({} + 6) % 7) * {})", engine("dow", date), DAY)
        return engine("add duration", _start(engine, "day", date), back)
    if unit == "quarter":
        back = fill("(-(({} - 1) % 3))", engine("month", date))
        return engine("add months", _start(engine, "month", date), back)
    end = _PLACES[unit][1]
    kept = engine("substring", engine("timestamp text", date), 1, end)
    return engine("timestamp", engine("concat", kept, engine.quoted(_ORIGIN[end:])))


def formatted(engine: Engine, term: Term, format_: str) -> Term | None:
    text = engine("timestamp text", _wall_clock(engine, term))
    codes = {
        code: engine("substring", text, start + 1, end - start)
        for start, end, code in _PLACES.values()
    }
    pieces = re.findall("%.?|[^%]+", format_)
    if not any(piece in codes for piece in pieces) or any(
        piece[0] == "%" and piece not in codes for piece in pieces
    ):
        return None
    parts = [codes.get(piece) or engine.quoted(piece) for piece in pieces]
    return Term(Type.TEXT, reduce(lambda a, b: engine("concat", a, b), parts), kind=Kind.OTHER)


def boundaries(engine: Engine, unit: str, start: Term, end: Term) -> Term | None:
    """date_diff: how many times a new day, month or other unit begins between two dates."""
    if unit in _LENGTHS:
        first, last = (_start(engine, unit, _wall_clock(engine, one)) for one in (start, end))
        gone = Term(Type.NUMBER, engine("double", engine("difference", last, first)))
        return numbers.arithmetic(engine, "/", gone, engine.constant(_LENGTHS[unit]))
    if unit not in _MONTHS:
        return None
    first, last = (
        engine(
            "whole div",
            fill("(12 * {} + {} - 1)", engine("year", one), engine("month", one)),
            _MONTHS[unit],
        )
        for one in (_wall_clock(engine, start), _wall_clock(engine, end))
    )
    return engine.whole(fill("({} - {})", last, first))


def is_date(term: Term) -> bool:
    return term.type is Type.DATE or (term.type is Type.TEXT and term.kind is Kind.DATE)


def arithmetic(engine: Engine, sign: str, left: Term, right: Term) -> Term | None:
    """A sum or difference that has a date in it, if this is one."""
    if sign == "+" and (is_date(right) or (left.type, right.type) == (Type.DURATION, Type.TEXT)):
        left, right = right, left
    words = [term.type is Type.TEXT and term.kind is not Kind.NUMBER for term in (left, right)]
    if sign == "-" and (is_date(left) or words[0]) and (is_date(right) or words[1]):
        one, other = (convert(engine, term, Type.DATE) for term in (left, right))
        ends = (one.utc, other.utc) if one.utc and other.utc else (one.sql, other.sql)
        # As a number it counts days, like the difference of two DATEs.
        return Term(Type.DURATION, engine("difference", *ends), kind=Kind.NUMBER)
    if not (is_date(left) or (words[0] and right.type is Type.DURATION)):
        return None
    date = convert(engine, left, Type.DATE)
    utc = date.utc and _moved(engine, date.utc, sign, right)
    return Term(Type.DATE, _moved(engine, date.sql, sign, right), utc=utc, is_zoned=date.is_zoned)


def _moved(engine: Engine, date: Sql, sign: str, step: Term) -> Sql:
    if step.type is not Type.DURATION:
        amount = fill("({} * {})", number(engine, step).sql, DAY)
    elif step.constant is not None:
        months, days, nanoseconds = step.constant
        if months:
            date = engine("add months", date, f"({sign}({months}))")
        amount = fill("({})", days * DAY + nanoseconds // 1000)
    elif (
        step.column
        and "add interval" in engine.operations
        and not pa.types.is_time(step.column.type)
    ):
        return engine("add interval", date, engine.value(step.column), sign)
    else:
        amount = step.sql
    return engine("add duration", date, fill("({}{})", sign, amount))


def _wall_clock(engine: Engine, term: Term) -> Sql:
    return convert(engine, term, Type.DATE).sql
