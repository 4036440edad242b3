"""Arithmetic: exact on whole numbers, in doubles on the rest, and missing where undefined."""

from dataclasses import replace

from onescan.sources.where.convert import number
from onescan.sources.where.terms import Engine, Sql, Term, Type, coalesce, fill, when


def arithmetic(engine: Engine, sign: str, left: Term, right: Term) -> Term:
    left, right = number(engine, left), number(engine, right)
    # SQLite's own +, - and * are exact for two integers, but its / drops their remainder.
    is_exact = left.exact and right.exact and (sign in "+-*" or engine.dialect != "sqlite")
    x, y = ((term.exact if is_exact else None) or term.sql for term in (left, right))
    if sign in "+-*":
        double = engine("double", fill("({} {} {})", x, sign, y))
    else:
        double = fill("({} / NULLIF({}, 0))", x, y)
        if sign != "/":
            double = engine("trunc", double)
        if sign == "%":
            double = fill("({} - {} * {})", x, y, double)
    double = engine("without nan", double)
    if sign == "/" or not (left.whole and right.whole):
        return Term(Type.NUMBER, double)
    dividend = left.whole if left.exact else engine("still whole", left.whole)
    divisor = right.whole if right.exact else engine("still whole", right.whole)
    divisor = fill("NULLIF({}, 0)", divisor)
    if sign == "%":
        whole = engine("whole mod", dividend, divisor)
    elif sign == "//":
        whole = engine("whole div", engine("whole", dividend), divisor)
    else:
        whole = fill("({} {} {})", engine("whole", left.whole), sign, right.whole)
    if left.is_whole and right.is_whole:
        return engine.whole(whole)
    sql = double if is_exact else coalesce(engine("double", whole), double)
    return Term(Type.NUMBER, sql, whole=whole)


def absolute(engine: Engine, term: Term) -> Term:
    term = number(engine, term)
    whole = term.whole and fill("abs({})", engine("whole", term.whole))
    return Term(Type.NUMBER, fill("abs({})", term.sql), whole=whole, is_whole=term.is_whole)


def sign_of(engine: Engine, term: Term) -> Term:
    sql = "CASE WHEN {0} > 0 THEN 1 WHEN {0} < 0 THEN -1 WHEN {0} = 0 THEN 0 END"
    return engine.whole(fill(sql, number(engine, term).sql))


def is_finite(engine: Engine, term: Term) -> Sql:
    return fill("(abs({}) <= {})", number(engine, term).sql, engine.double(1.7976931348623157e308))


def function(engine: Engine, name: str, term: Term) -> Term:
    """exp, sqrt or a logarithm."""
    value = number(engine, term).sql
    if name != "exp":
        value = when(fill("{} >= 0" if name == "sqrt" else "{} > 0", value), value)
    return Term(Type.NUMBER, engine(name, value))


def logarithm(engine: Engine, base: Term, term: Term) -> Term:
    if base.constant in (2, 10):
        return function(engine, f"log{int(base.constant)}", term)
    return arithmetic(engine, "/", function(engine, "log10", term), function(engine, "log10", base))


def power(engine: Engine, base: Term, exponent: Term) -> Term:
    x, y = number(engine, base).sql, number(engine, exponent).sql
    defined = "{0} > 0 OR ({0} = 0 AND {1} >= 0) OR ({0} < 0 AND {1} = {2})"
    return Term(Type.NUMBER, when(fill(defined, x, y, engine("trunc", y)), engine("power", x, y)))


def to_whole(engine: Engine, how: str, term: Term) -> Term:
    """floor, ceil, trunc, or the nearest: "round" takes halves away from 0, and "cast" to even."""
    term = number(engine, term)
    if term.is_whole:
        return term
    if how in ("round", "cast"):
        x, kept = term.sql, engine("trunc", term.sql)
        sql = fill("({} + {})", kept, engine("trunc", fill("2 * ({} - {})", x, kept)))
        if how == "cast":
            is_even = fill("{} = 2 * {}", kept, engine("trunc", fill("{} / 2", x)))
            sql = fill(
                "CASE WHEN abs({0} - {1}) = 0.5 AND {2} THEN {1} ELSE {3} END",
                x,
                kept,
                is_even,
                sql,
            )
        # An infinity less itself is NaN.
        sql = fill("CASE WHEN {0} = {1} THEN {0} ELSE {2} END", x, kept, sql)
    else:
        sql = engine(how, term.sql)
    return Term(Type.NUMBER, sql, whole=term.whole)


def rounded(engine: Engine, term: Term, places: int) -> Term:
    if not places:
        return to_whole(engine, "round", term)
    term, scale = number(engine, term), engine.double(10.0 ** abs(places))
    up, down = ("({} * {})", "({} / {})")[:: 1 if places > 0 else -1]
    nearest = to_whole(engine, "round", Term(Type.NUMBER, fill(up, term.sql, scale)))
    result = Term(Type.NUMBER, fill(down, nearest.sql, scale))
    return replace(result, whole=term.whole, is_whole=term.is_whole) if places > 0 else result
