"""Comparisons: which type two terms are compared in, and in a form that an index can serve."""

import math
import re
from collections.abc import Sequence
from dataclasses import replace
from datetime import datetime, time
from decimal import Decimal

import numpy as np
import pyarrow as pa

from onescan.sources.base import Kind
from onescan.sources.where import literals
from onescan.sources.where.convert import (
    ISO_ADVICE,
    TRUTHS,
    checked,
    convert,
    date_complaint,
    is_loose,
    try_reading,
)
from onescan.sources.where.terms import (
    Engine,
    Mismatch,
    Operand,
    Sql,
    Term,
    Type,
    coalesce,
    fill,
    joined,
)

# Ways to compare two terms. The first that does not give NULL decides.
Pairs = list[tuple[Sql, Sql]]

_MIRRORED = {"<": ">", "<=": ">=", ">": "<", ">=": "<="}


def compare(engine: Engine, sign: str, left: Term, right: Term, positive: bool = False) -> Sql:
    """`positive` says that NULL and false have the same effect here, as under no NOT."""
    if left.constant is not None and right.constant is None:
        sign, left, right = _MIRRORED.get(sign, sign), right, left
    if sign == "=":
        return is_in(engine, left, [right], positive)
    pairs = _pairs(engine, left, right, ordering=sign != "<>")
    test = coalesce(*(_test(engine, left, one, sign, other, positive) for one, other in pairs))
    column = left.column
    if positive and column and column.local_time and right.constant is not None and sign != "<>":
        # No zone is a day from UTC.
        slack = literals.DAY if "<" in sign else -literals.DAY
        bound = engine("add duration", pairs[0][1], slack)
        return fill(
            "({} {} {} AND {})", column.local_time, sign, coalesce(bound, pairs[0][1]), test
        )
    return test


def is_in(engine: Engine, left: Term, choices: Sequence[Term], positive: bool = False) -> Sql:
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
    return joined(" OR ", tests or [Sql("1 = 0")])


def is_missing(engine: Engine, term: Term) -> Sql:
    return fill("({} IS NULL)", engine.value(term.column) if term.column else term.sql)


def common_type(terms: Sequence[Term]) -> Type:
    """Text gives way to any other type, and true and false to numbers."""
    order = (Type.OTHER, Type.DATE, Type.NUMBER, Type.DURATION, Type.BOOLEAN, Type.TEXT, Type.NULL)
    return min((term.type for term in terms), key=order.index)


def _test(engine: Engine, term: Term, left: Sql, sign: str, right: Sql, positive: bool) -> Sql:
    column = term.column
    if positive and column and left.text == engine.value(column).text != column.ref:
        present = "{0} < ''" if is_loose(engine, term) else "{1} IS NOT NULL"
        return fill("({} {} {} AND {})", column.ref, sign, right, fill(present, column.ref, left))
    return fill("({} {} {})", left, sign, right)


def _with_index(engine: Engine, column: Operand, choices: Sequence[Term], exact: Sql) -> Sql:
    """Any collation finds the equal text, and perhaps more."""
    texts = [choice.constant for choice in choices]
    if not all(isinstance(text, str) and not literals.read_date(text) for text in texts):
        return exact
    listed = [choice.sql for choice in choices]
    if engine.dialect == "sqlite":
        listed += [fill("{} + 0", one) for one in listed]
    # MySQL refuses letters that the column's character set lacks.
    if engine.dialect == "mysql" and not all(text.isascii() for text in texts):
        return exact
    # The others refuse text that an enum or a UUID cannot be.
    ref = column.ref if engine.dialect in ("sqlite", "mysql") else engine("text", column.ref)
    return fill("({} IN {} AND {})", ref, joined(", ", listed), exact)


def _pairs(engine: Engine, left: Term, right: Term, ordering: bool) -> Pairs:
    if Type.NULL in (left.type, right.type):
        return [(Sql("NULL"), Sql("1"))]
    type_ = common_type([left, right])
    is_word = isinstance(right.constant, str) and literals.read_number(right.constant) is None
    if is_word and not ordering and is_loose(engine, left) and right.constant.lower() not in TRUTHS:
        left, type_ = convert(engine, left, Type.TEXT), Type.TEXT
    if type_ is Type.TEXT:
        return _text_pairs(engine, left, right, ordering)
    if type_ is Type.OTHER:
        return [(replace(left.sql, lacking=engine.dialect != "duckdb"), right.sql)]
    if type_ is Type.BOOLEAN and left.type is not right.type:
        type_ = Type.NUMBER
    return _typed_pairs(engine, left, right, type_)


def _typed_pairs(engine: Engine, left: Term, right: Term, type_: Type) -> Pairs:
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
    if right.constant is not None and abs(right.constant) < literals.EXACT_BELOW:
        return [(left.sql, right.sql)]
    return [(left.whole, right.whole), (left.sql, right.sql)]


def _stored(engine: Engine, column: Operand, term: Term) -> Sql | None:
    """The constant as something to compare the unconverted column with."""
    type_, value = column.type, term.constant
    if isinstance(value, datetime) and column.wall_clock is None:
        text = literals.utc_text(value)
        if getattr(type_, "tz", None):
            return engine("instant literal", text)
        if pa.types.is_date(type_) and datetime.fromisoformat(text).time() == time():
            return engine("date literal", text[:10])
    if not isinstance(value, Decimal):
        return None
    if engine.dialect == "sqlite":
        return term.whole or term.sql
    if pa.types.is_float64(type_):
        return term.sql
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


def _text_pairs(engine: Engine, left: Term, right: Term, ordering: bool) -> Pairs:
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
    one, other = (try_reading(engine, term, Type.DATE) for term in (left, right))
    assert one and other and one.utc and other.utc
    if ordering:
        exact = _no_other_dates(engine, left, exact[0]), _no_other_dates(engine, right, exact[1])
    return [(one.utc, other.utc), exact]


def _literal_pairs(
    engine: Engine, left: Term, right: Term, ordering: bool, exact: tuple[Sql, Sql]
) -> Pairs:
    text, is_dated = right.constant, ordering or left.kind is Kind.DATE
    if left.column and left.column.pads_whole_numbers and literals.PLAIN_WHOLE.fullmatch(text):
        return _typed_pairs(engine, left, right, Type.NUMBER)
    if is_dated and literals.read_time(text) is not None:
        return _typed_pairs(engine, left, right, Type.DURATION)
    if literals.read_date(text):
        if is_dated:
            return _typed_pairs(engine, left, right, Type.DATE)
        # A word is no date, so it is unequal. Anything with a digit might be this date.
        dates = try_reading(engine, left, Type.DATE)
        assert dates
        fails = fill("({} IS NULL AND {})", dates.sql, engine("matches", left.sql, ".*[0-9].*"))
        words = checked(exact[0], left, fails, _as_written(engine, left))
        return [*_typed_pairs(engine, dates, right, Type.DATE), (words, exact[1])]
    looks_dated = re.fullmatch(f"{literals.OTHER_DATE}|{literals.ISO_DATE}", text)
    if ordering and (looks_dated or left.kind is Kind.DATE):
        raise Mismatch(f"{text!r} is not {Type.DATE}. {ISO_ADVICE}")
    if looks_dated:
        fails = engine("matches", left.sql, literals.ISO_DATE)
        complaint = f"is not spelt like {text!r}. {ISO_ADVICE}"
        return [(checked(exact[0], left, fails, complaint), exact[1])]
    if ordering and text[:1].isdigit():
        return [(_no_other_dates(engine, left, exact[0]), exact[1])]
    return [exact]


def _no_other_dates(engine: Engine, term: Term, sql: Sql) -> Sql:
    fails = engine("matches", term.sql, literals.OTHER_DATE)
    return checked(sql, term, fails, _as_written(engine, term))


def _as_written(engine: Engine, term: Term) -> str:
    complaint = date_complaint(term, engine.dialect)
    return f"{complaint}. To compare it as text, write CAST({term.name} AS VARCHAR)"
