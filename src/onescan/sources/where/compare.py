"""Comparisons: the type in which they are made, and a form that an index can serve."""

import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from datetime import datetime, time
from decimal import Decimal
from functools import partial

import numpy as np
import pyarrow as pa

from onescan.sources.base import Kind
from onescan.sources.where.convert import (
    ISO_ADVICE,
    TRUTHS,
    checked,
    checked_date,
    convert,
    format_advice,
    is_loose,
    is_not_blank,
    number,
    try_reading,
    unreadable,
)
from onescan.sources.where.dates import by_day, days_of
from onescan.sources.where.expression import (
    Engine,
    Expression,
    Mismatch,
    Operand,
    Sql,
    Type,
    coalesce,
    compose,
    joined,
    when,
)
from onescan.sources.where.literals import (
    CODE,
    DAY,
    EXACT_BELOW,
    NUMERAL,
    OTHER_DATE,
    PLAIN_WHOLE,
    TIME,
    TWELVE_HOUR,
    YEAR_FIRST,
    read_date,
    read_number,
    read_time,
    utc_text,
)

# Ways to compare two expressions. The first that does not give NULL decides.
Pairs = list[tuple[Sql, Sql]]

_MIRRORED = {"<": ">", "<=": ">=", ">": "<", ">=": "<="}
_AS_TEXT = "To compare it as text, write CAST({} AS VARCHAR)"
# As in 2024, 2024-01 or 1/31.
_START_OF_DATE = "[12][0-9]{3}|[0-9]{1,2}[-/]"


def compare(
    engine: Engine, sign: str, left: Expression, right: Expression, positive: bool = False
) -> Sql:
    """`positive` says that NULL and false have the same effect here, as under no NOT."""
    if left.constant is not None and right.constant is None:
        sign, left, right = _MIRRORED.get(sign, sign), right, left
    if sign == "=":
        return is_in(engine, left, [right], positive)
    if sign != "<>":
        return in_range(engine, left, {sign: right}, positive)
    if left.type is Type.TEXT:
        return compose("(NOT {})", is_in(engine, left, [right]))
    return _compared(engine, sign, left, right, positive)


def in_range(
    engine: Engine, expr: Expression, bounds: Mapping[str, Expression], positive: bool
) -> Sql:
    """`bounds` holds a lower one, an upper one or both, each under its sign."""
    are_alike = len({type(one.constant) for one in bounds.values()}) == 1
    if len(bounds) > 1 and (expr.constant is not None or not are_alike):
        tests = (compare(engine, sign, expr, one, positive) for sign, one in bounds.items())
        return joined(" AND ", tests)
    texts = [one.constant for one in bounds.values() if isinstance(one.constant, str)]
    is_code = partial(re.fullmatch, f"{NUMERAL}|{CODE}")
    if (expr.type, expr.kind) == (Type.TEXT, Kind.NUMBER) and texts and all(map(is_code, texts)):
        return _range_of_numerals(engine, expr, bounds, positive)
    tests = (_compared(engine, sign, expr, one, positive) for sign, one in bounds.items())
    test, days = joined(" AND ", tests), days_of(expr, [*bounds.values()])
    if not days:
        return test
    ends = {sign[0]: day for sign, day in zip(bounds, days, strict=True)}
    return by_day(engine, expr, test, ends.get(">"), ends.get("<"), positive, is_range=True)


def _compared(
    engine: Engine, sign: str, left: Expression, right: Expression, positive: bool
) -> Sql:
    pairs = _pairs(engine, left, right, ordering=sign != "<>")
    test = coalesce(*(_test(engine, left, one, sign, other, positive) for one, other in pairs))
    column = left.column
    if positive and column and column.local_time and right.constant is not None and sign != "<>":
        # No zone is a day from UTC.
        slack = DAY if "<" in sign else -DAY
        bound = engine("add duration", pairs[0][1], slack)
        return compose(
            "({} {} {} AND {})", column.local_time, sign, coalesce(bound, pairs[0][1]), test
        )
    return test


def is_in(
    engine: Engine, left: Expression, choices: Sequence[Expression], positive: bool = False
) -> Sql:
    groups: dict[tuple[object, ...], list[Pairs]] = {}
    for place, choice in enumerate(choices):
        pairs = _pairs(engine, left, choice, ordering=False)
        # Constants that are compared in the same way share one list.
        key = (place,) if choice.constant is None else tuple(one for one, _ in pairs)
        groups.setdefault(key, []).append(pairs)
    tests = []
    for group in groups.values():
        sign = "IN" if len(group) > 1 else "="
        ways = [
            (way[0][0], joined(", ", (one for _, one in way))) for way in zip(*group, strict=True)
        ]
        test = coalesce(*(_test(engine, left, one, sign, other, positive) for one, other in ways))
        if positive and left.column and ways[0][0] == engine("bytes", left.sql):
            test = _with_index(engine, left.column, choices, test)
        tests.append(test)
    test = joined(" OR ", tests)
    if days := days_of(left, choices):
        return by_day(engine, left, test, min(days), max(days), positive, is_range=False)
    return test


def is_in_integers(
    engine: Engine, left: Expression, integers: Sequence[int], positive: bool
) -> Sql | None:
    """`is_in` with no work for each of thousands of ids, if all are compared in the same way."""
    largest = max(integers)
    if largest >= EXACT_BELOW or left.type not in (Type.NUMBER, Type.TEXT):
        return None
    if left.constant is not None or (left.column and pa.types.is_float32(left.column.type)):
        return None
    ((value, _),) = _pairs(engine, left, engine.constant(largest), ordering=False)
    return _test(engine, left, value, "IN", Sql(f"({', '.join(map(str, integers))})"), positive)


def is_missing(engine: Engine, expr: Expression) -> Sql:
    return compose("({} IS NULL)", engine.value(expr.column) if expr.column else expr.sql)


def common_type(exprs: Sequence[Expression]) -> Type:
    """Text gives way to any other type, and true and false to numbers."""
    order = (Type.OTHER, Type.DATE, Type.NUMBER, Type.DURATION, Type.BOOLEAN, Type.TEXT, Type.NULL)
    return min((expr.type for expr in exprs), key=order.index)


def _test(
    engine: Engine, expr: Expression, left: Sql, sign: str, right: Sql, positive: bool
) -> Sql:
    column = expr.column
    if positive and column and left.text == engine.value(column).text != column.ref:
        present = "{0} < ''" if is_loose(engine, expr) else "{1} IS NOT NULL"
        return compose(
            "({} {} {} AND {})", column.ref, sign, right, compose(present, column.ref, left)
        )
    return compose("({} {} {})", left, sign, right)


def _with_index(engine: Engine, column: Operand, choices: Sequence[Expression], exact: Sql) -> Sql:
    """Any collation finds the equal text, and perhaps more."""
    texts = [choice.constant for choice in choices]
    if not all(isinstance(text, str) for text in texts):
        return exact
    if any(read_date(text) or re.fullmatch(TIME, text) for text in texts):
        return exact
    listed = [choice.sql for choice in choices]
    if engine.dialect == "sqlite":
        listed += [compose("{} + 0", one) for one in listed]
    # MySQL refuses letters that the column's character set lacks.
    if engine.dialect == "mysql" and not all(text.isascii() for text in texts):
        return exact
    # The others refuse text that an enum or a UUID cannot be.
    ref = column.ref if engine.dialect in ("sqlite", "mysql") else engine("text", column.ref)
    return compose("({} IN {} AND {})", ref, joined(", ", listed), exact)


def _pairs(engine: Engine, left: Expression, right: Expression, ordering: bool) -> Pairs:
    if Type.NULL in (left.type, right.type):
        return [(Sql("NULL"), Sql("1"))]
    type_ = common_type([left, right])
    is_word = isinstance(right.constant, str) and read_number(right.constant) is None
    if is_word and not ordering and is_loose(engine, left) and right.constant.lower() not in TRUTHS:
        left, type_ = convert(engine, left, Type.TEXT), Type.TEXT
    if type_ is Type.TEXT:
        return _text_pairs(engine, left, right, ordering)
    if type_ is Type.OTHER:
        return [(replace(left.sql, lacking=engine.dialect != "duckdb"), right.sql)]
    if type_ is Type.BOOLEAN and left.type is not right.type:
        type_ = Type.NUMBER
    return _typed_pairs(engine, left, right, type_)


def _typed_pairs(engine: Engine, left: Expression, right: Expression, type_: Type) -> Pairs:
    left, right = convert(engine, left, type_), convert(engine, right, type_)
    if left.column and right.constant is not None:
        stored = _stored(engine, left.column, right)
        if stored is not None:
            return [(replace(engine.value(left.column), checks=left.sql.checks), stored)]
    if type_ is Type.DATE and left.utc and right.utc:
        return [(left.utc, right.utc)]
    if type_ is not Type.NUMBER or not (left.whole and right.whole):
        return [(left.sql, right.sql)]
    if left.is_whole and right.is_whole:
        return [(left.whole, right.whole)]
    if right.constant is not None and abs(right.constant) < EXACT_BELOW:
        return [(left.sql, right.sql)]
    return [(left.whole, right.whole), (left.sql, right.sql)]


def _stored(engine: Engine, column: Operand, expr: Expression) -> Sql | None:
    """The constant as something to compare the unconverted column with."""
    type_, value = column.type, expr.constant
    if isinstance(value, datetime) and column.wall_clock is None:
        text = utc_text(value)
        if getattr(type_, "tz", None):
            return engine("instant literal", text)
        if pa.types.is_date(type_) and datetime.fromisoformat(text).time() == time():
            return engine("date literal", text[:10])
    if not isinstance(value, Decimal):
        return None
    if engine.dialect == "sqlite":
        return expr.whole or expr.sql
    if pa.types.is_float64(type_):
        return expr.sql
    if pa.types.is_float32(type_):
        return engine.double(_float32_threshold(float(value)))
    if pa.types.is_decimal(type_) and value.is_finite():
        places = -int(value.as_tuple().exponent)
        if places <= type_.scale and value.adjusted() < type_.precision - type_.scale:
            return Sql(f"({value:f})")
    return None


def _float32_threshold(value: float) -> float:
    """A double that ranks among float32s as `value` does among their shortest decimals."""
    with np.errstate(over="ignore"):
        nearest = np.float32(value)
    shortest = float(str(nearest))
    if math.isinf(shortest):
        return value
    if shortest == value:
        return float(nearest)
    return math.nextafter(float(nearest), math.copysign(math.inf, value - shortest))


def _text_pairs(engine: Engine, left: Expression, right: Expression, ordering: bool) -> Pairs:
    """Text may spell numbers or dates, which have an order and an equality of their own."""
    exact = engine("bytes", left.sql), engine("bytes", right.sql)
    kinds = (left.kind, right.kind)
    if Kind.OTHER in kinds or left.constant is not None:
        return [exact]
    if ordering and Kind.NUMBER in kinds:
        return _typed_pairs(engine, left, right, Type.NUMBER)
    if right.constant is not None:
        return _literal_pairs(engine, left, right, ordering, exact)
    if Kind.DATE in kinds and (ordering or left.kind is right.kind):
        return _typed_pairs(engine, left, right, Type.DATE)
    if kinds == (Kind.NUMBER, Kind.NUMBER):
        return _typed_pairs(engine, left, right, Type.NUMBER)
    one, other = (try_reading(engine, expr, Type.DATE) for expr in (left, right))
    assert one and other and one.utc and other.utc
    if ordering:
        exact = _no_other_dates(engine, left, exact[0]), _no_other_dates(engine, right, exact[1])
    return [(one.utc, other.utc), exact]


def _literal_pairs(
    engine: Engine, left: Expression, right: Expression, ordering: bool, exact: tuple[Sql, Sql]
) -> Pairs:
    text, is_dated = right.constant, ordering or left.kind is Kind.DATE
    if left.column and left.column.pads_whole_numbers and PLAIN_WHOLE.fullmatch(text):
        return _typed_pairs(engine, left, right, Type.NUMBER)
    if is_dated and read_time(text) is not None:
        return _typed_pairs(engine, left, right, Type.DURATION)
    if re.fullmatch(TIME, text):
        # Text such as 1:100 is no time, so it is unequal. But 9:00 AM might be this time.
        times = try_reading(engine, left, Type.DURATION)
        assert times
        fails = when(compose("{} IS NULL", times.sql), engine("matches", left.sql, TWELVE_HOUR))
        words = checked(exact[0], left, fails, partial(_as_written, engine, left, Type.DURATION))
        return [*_typed_pairs(engine, times, right, Type.DURATION), (words, exact[1])]
    if read_date(text):
        if is_dated:
            return _typed_pairs(engine, left, right, Type.DATE)
        # A word is no date, so it is unequal. Anything with a digit might be this date.
        dates = try_reading(engine, left, Type.DATE)
        assert dates
        fails = compose("({} IS NULL AND {})", dates.sql, engine("matches", left.sql, ".*[0-9].*"))
        complaint = partial(_as_written, engine, left, Type.DATE)
        words = checked_date(engine, exact[0], left, fails, complaint)
        return [*_typed_pairs(engine, dates, right, Type.DATE), (words, exact[1])]
    looks_dated = re.fullmatch(f"{OTHER_DATE}|{YEAR_FIRST}", text)
    is_time = re.fullmatch(TWELVE_HOUR, text)
    advice = "Write times as '23:30'" if is_time else ISO_ADVICE
    if ordering and (looks_dated or left.kind is Kind.DATE):
        raise Mismatch(
            f"{text!r} is not {'a time like 23:30' if is_time else Type.DATE}. {advice}. "
            f"{format_advice(engine, left, text)}{_AS_TEXT.format(left.name)}"
        )
    if looks_dated:
        fails = engine("matches", left.sql, TIME if is_time else YEAR_FIRST)
        misspelt = f"is not spelt like {text!r}. {advice}"
        return [(checked(exact[0], left, fails, lambda _: misspelt), exact[1])]
    if ordering and re.match(_START_OF_DATE, text):
        return [(_no_other_dates(engine, left, exact[0]), exact[1])]
    return [exact]


def _no_other_dates(engine: Engine, expr: Expression, sql: Sql) -> Sql:
    fails = engine("matches", expr.sql, OTHER_DATE)
    return checked_date(engine, sql, expr, fails, partial(_as_written, engine, expr, Type.DATE))


def _as_written(engine: Engine, expr: Expression, type_: Type, cell: object) -> str:
    return f"{unreadable(engine, expr, type_, cell)}. {_AS_TEXT.format(expr.name)}"


def _range_of_numerals(
    engine: Engine, expr: Expression, bounds: Mapping[str, Expression], positive: bool
) -> Sql:
    """A file does not say whether its numerals are numbers or codes, so both orders must agree."""
    cell = engine("bytes", expr.sql)
    tests = (compose("{} {} {}", cell, sign, one.sql) for sign, one in bounds.items())
    as_text = when(is_not_blank(engine, expr), joined(" AND ", tests))
    if any(read_number(one.constant) is None for one in bounds.values()):
        return as_text
    is_read = expr.column and expr.column.number
    numbers = number(engine, expr) if is_read else try_reading(engine, expr, Type.NUMBER)
    assert numbers
    as_number = joined(
        " AND ", (compare(engine, sign, numbers, one) for sign, one in bounds.items())
    )
    # V10 can only be a code. A word matters if it would be picked, and 1,000 or <0.5 always does.
    stray = compose(
        "CASE WHEN {} THEN {} ELSE NOT {} END",
        engine("matches", expr.sql, "[^0-9]*"),
        as_text if positive else compose("{} IS NOT NULL", as_text),
        engine("matches", expr.sql, CODE),
    )
    fails = coalesce(compose("{} <> {}", as_text, as_number), stray)
    complaint = (
        "ranks differently as a number and as text. For the order of numbers, write "
        f"TRY_CAST({expr.name} AS DOUBLE). {_AS_TEXT.format(expr.name)}"
    )
    return checked(as_text, expr, fails, lambda _: complaint)
