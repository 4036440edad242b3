"""Functions of dates. They work on the wall clock, and a date is its midnight."""

import re
from collections.abc import Sequence
from dataclasses import replace
from datetime import datetime, timedelta
from functools import reduce

import pyarrow as pa
from sqlglot import exp

from onescan.sources.base import Kind
from onescan.sources.where.condition import function_name
from onescan.sources.where.convert import as_stored, checked, convert, number
from onescan.sources.where.expression import (
    TRUE,
    Engine,
    Expression,
    Sql,
    Type,
    Visit,
    coalesce,
    compose,
    joined,
    unless,
    when,
)
from onescan.sources.where.literals import DAY, OFFSET, TIME, read_date, utc_text
from onescan.sources.where.numbers import SIGNS, arithmetic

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
_PARTS = (*_PLACES, "dow", "isodow", "doy", "week", "quarter", "epoch")
_LENGTHS = {"day": DAY, "hour": DAY // 24, "minute": 60_000_000, "second": 1_000_000}
_MONTHS = {"year": 12, "quarter": 3, "month": 1}
_SYNONYMS = {
    "dayofmonth": "day",
    "dayofweek": "dow",
    "dayofweekiso": "isodow",
    "dayofyear": "doy",
    "weekofyear": "week",
    "timetounix": "epoch",
}


def date_function(engine: Engine, node: exp.Expr, visit: Visit) -> Expression | None:
    name, arguments = function_name(node), list(node.iter_expressions())
    unit = _unit_named(node.text("unit"))
    if (sign := SIGNS.get(type(node))) in ("+", "-"):
        return _sum(engine, sign, visit(node.this), visit(node.expression))
    if isinstance(node, exp.TimestampTrunc | exp.DateTrunc):
        return _truncated(engine, unit, visit(node.this))
    if isinstance(node, exp.DateDiff):
        return _boundaries(engine, unit, visit(node.expression), visit(node.this))
    if isinstance(node, exp.TimeToStr):
        date, format_ = sorted(
            map(visit, arguments), key=lambda expr: isinstance(expr.constant, str)
        )
        return (
            _formatted(engine, date, format_.constant)
            if isinstance(format_.constant, str)
            else None
        )
    if isinstance(node, exp.AtTimeZone) or (name == "timezone" and len(arguments) == 2):
        date, zone = map(visit, arguments[:: -1 if name == "timezone" else 1])
        return _in_zone(engine, date, zone)
    if isinstance(node, exp.Date) and len(arguments) == 1:
        return day_of(engine, visit(node.this))
    if name in ("extract", "date_part", "datepart") and len(arguments) == 2:
        name = _unit_named(arguments.pop(0).name)
    if _unit_named(name) in _PARTS and len(arguments) == 1:
        return _part(engine, _unit_named(name), visit(arguments[0]))
    return None


def _unit_named(name: str) -> str:
    name = name.lower().replace("_", "")
    return _SYNONYMS.get(name, name.removesuffix("s"))


def _part(engine: Engine, unit: str, expr: Expression) -> Expression | None:
    if expr.type is Type.DURATION:
        return None
    if unit == "epoch":
        instant = convert(engine, expr, Type.DATE)
        gone = engine("difference", instant.utc or instant.sql, engine.constant(_EPOCH).sql)
        return Expression(Type.NUMBER, compose("({} / 1000000)", engine("double", gone)))
    date = _wall_clock(engine, expr)
    if unit == "quarter":
        return engine.whole(engine("whole div", compose("({} + 2)", engine("month", date)), 3))
    if unit == "isodow":
        return engine.whole(compose("(({} + 6) % 7 + 1)", engine("dow", date)))
    return engine.whole(engine(unit, date))


def _truncated(engine: Engine, unit: str, expr: Expression) -> Expression | None:
    if unit not in (*_PLACES, "week", "quarter"):
        return None
    return Expression(Type.DATE, _start(engine, unit, _wall_clock(engine, expr)))


def day_of(engine: Engine, expr: Expression) -> Expression:
    return Expression(Type.DATE, _start(engine, "day", _wall_clock(engine, expr)))


def with_day(engine: Engine, expr: Expression) -> Expression:
    """Text that is only a time of day is given a day."""
    if expr.type is not Type.TEXT:
        return expr
    dated = engine("concat", engine.quoted("1970-01-01 "), expr.sql)
    sql = coalesce(when(engine("matches", expr.sql, TIME), dated), expr.sql)
    return replace(expr, sql=sql, column=None)


def time_of(engine: Engine, expr: Expression) -> Expression:
    date = _wall_clock(engine, expr)
    return Expression(Type.DURATION, engine("difference", date, _start(engine, "day", date)))


def _in_zone(engine: Engine, expr: Expression, zone: Expression) -> Expression:
    """AT TIME ZONE turns an instant into the wall clock there, and a wall clock into an instant."""
    date = convert(engine, expr, Type.DATE)
    instant = date.utc or date.sql
    if expr.type is Type.TEXT and expr.constant is None:
        fails = compose("NOT {}", engine("matches", expr.sql, f".*:.*(Z|UTC|{OFFSET[:-1]})"))
        advice = f"has no offset. For a wall clock there, write CAST({expr.name} AS TIMESTAMP)"
        instant = checked(instant, expr, fails, lambda _: advice)
    elif not date.is_zoned:
        instant = engine("utc", engine("in zone", date.sql, zone.sql))
        return Expression(Type.DATE, instant, utc=instant, is_zoned=True)
    return Expression(Type.DATE, engine("in zone", engine("utc", instant), zone.sql))


def _start(engine: Engine, unit: str, date: Sql) -> Sql:
    if "date_trunc" in engine.operations:
        return engine("date_trunc", date, unit)
    if unit == "week":
        back = compose("(-(({} + 6) % 7) * {})", engine("dow", date), DAY)
        return engine("add duration", _start(engine, "day", date), back)
    if unit == "quarter":
        back = compose("(-(({} - 1) % 3))", engine("month", date))
        return engine("add months", _start(engine, "month", date), back)
    end = _PLACES[unit][1]
    kept = engine("substring", engine("timestamp text", date), 1, end)
    return engine("timestamp", engine("concat", kept, engine.quoted(_ORIGIN[end:])))


def _formatted(engine: Engine, expr: Expression, format_: str) -> Expression | None:
    text = engine("timestamp text", _wall_clock(engine, expr))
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
    return Expression(
        Type.TEXT, reduce(lambda a, b: engine("concat", a, b), parts), kind=Kind.OTHER
    )


def _boundaries(engine: Engine, unit: str, start: Expression, end: Expression) -> Expression | None:
    """date_diff: how many times a new day, month or other unit begins between two dates."""
    if unit in _LENGTHS:
        first, last = (_start(engine, unit, _wall_clock(engine, one)) for one in (start, end))
        gone = Expression(Type.NUMBER, engine("double", engine("difference", last, first)))
        return arithmetic(engine, "/", gone, engine.constant(_LENGTHS[unit]))
    if unit not in _MONTHS:
        return None
    first, last = (
        engine(
            "whole div",
            compose("(12 * {} + {} - 1)", engine("year", one), engine("month", one)),
            _MONTHS[unit],
        )
        for one in (_wall_clock(engine, start), _wall_clock(engine, end))
    )
    return engine.whole(compose("({} - {})", last, first))


def _is_date(expr: Expression) -> bool:
    return expr.type is Type.DATE or (expr.type is Type.TEXT and expr.kind is Kind.DATE)


def _sum(engine: Engine, sign: str, left: Expression, right: Expression) -> Expression | None:
    """A sum or difference that has a date in it, if this is one."""
    if sign == "+" and (_is_date(right) or (left.type, right.type) == (Type.DURATION, Type.TEXT)):
        left, right = right, left
    words = [expr.type is Type.TEXT and expr.kind is not Kind.NUMBER for expr in (left, right)]
    if sign == "-" and (_is_date(left) or words[0]) and (_is_date(right) or words[1]):
        one, other = (convert(engine, expr, Type.DATE) for expr in (left, right))
        ends = (one.utc, other.utc) if one.utc and other.utc else (one.sql, other.sql)
        # As a number it counts days, like the difference of two DATEs.
        return Expression(Type.DURATION, engine("difference", *ends), kind=Kind.NUMBER)
    if not (_is_date(left) or (words[0] and right.type is Type.DURATION)):
        return None
    date = convert(engine, left, Type.DATE)
    utc = date.utc and _moved(engine, date.utc, sign, right)
    return Expression(
        Type.DATE, _moved(engine, date.sql, sign, right), utc=utc, is_zoned=date.is_zoned
    )


def _moved(engine: Engine, date: Sql, sign: str, step: Expression) -> Sql:
    if step.type is not Type.DURATION:
        amount = compose("({} * {})", number(engine, step).sql, DAY)
    elif step.constant is not None:
        months, days, nanoseconds = step.constant
        if months:
            date = engine("add months", date, f"({sign}({months}))")
        amount = compose("({})", days * DAY + nanoseconds // 1000)
    elif (
        step.column
        and "add interval" in engine.operations
        and not pa.types.is_time(step.column.type)
    ):
        return engine("add interval", date, engine.value(step.column), sign)
    else:
        amount = step.sql
    return engine("add duration", date, compose("({}{})", sign, amount))


def _wall_clock(engine: Engine, expr: Expression) -> Sql:
    return convert(engine, expr, Type.DATE).sql


def days_of(expr: Expression, constants: Sequence[Expression]) -> list[tuple[str, str]]:
    """The first and last day on which each constant falls, if a column of text is read as dates."""
    if expr.type is not Type.TEXT or expr.kind is Kind.OTHER:
        return []
    if expr.column is None or expr.column.wall_clock:
        return []
    days = []
    for value in (one.constant for one in constants):
        moment = read_date(value) if isinstance(value, str) else value
        if not isinstance(moment, datetime) or (moment.tzinfo and not 1 < moment.year < 9999):
            return []
        # No zone is a day from UTC.
        slack = timedelta(days=bool(moment.tzinfo))
        days.append((utc_text(moment - slack)[:10], utc_text(moment + slack)[:10]))
    return days


def by_day(
    engine: Engine,
    expr: Expression,
    test: Sql,
    low: tuple[str, str] | None,
    high: tuple[str, str] | None,
    positive: bool,
    is_range: bool,
) -> Sql:
    """`test`, with a cell's date parsed only where the order of text leaves the answer open.

    Days like 2024-01-05 sort as text. Other spellings, like 2024/1/5, sort later in the same year.
    """
    text = as_stored(engine, expr)
    # The check scans the table anyway, and a wide range is slower through SQLite's index.
    ordered = engine("bytes", compose("+{}", text) if engine.dialect == "sqlite" else text)

    def like(pattern: str) -> Sql:
        glob = pattern.replace("_", "?").replace("%", "*")
        return engine("like", text, engine.quoted(pattern), engine.quoted(glob))

    def sorts(sign: str, bound: str) -> Sql:
        return compose("{} {} {}", ordered, sign, engine.quoted(bound))

    is_padded = joined(" OR ", [like("____-__-_____:%"), like("____-__-__")])
    # ~ sorts after any time of day.
    outside, ruled_out, near = [], [], []
    inside = [sorts(">", f"{low[1]}~"), is_padded] if low else [sorts(">", "")]
    if low:
        outside.append(joined(" AND ", [sorts("<", low[0]), like("____-__-__%")]))
        ruled_out.append(outside[-1])
        near.append(sorts(">=", low[0]))
    if high:
        outside.append(joined(" AND ", [sorts(">", f"{high[1]}~"), is_padded]))
        # A month of 20 or more shows that days come before months, which must be reported.
        is_month = joined(" OR ", [like("_____0%"), like("_____1%")])
        ruled_out.append(joined(" AND ", [outside[-1], is_month]))
        near.append(sorts("<", f"{high[1][:4]}~"))
        inside.insert(0, sorts("<", high[0]))
    test = unless(joined(" OR ", outside), test)
    if is_range:
        test = compose("CASE WHEN {} THEN {} ELSE {} END", joined(" AND ", inside), TRUE, test)
    if positive and low:
        test = joined(" AND ", [*near, test])
    return replace(test, rules_out=joined(" OR ", ruled_out).text)
