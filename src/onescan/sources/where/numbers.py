"""Arithmetic: exact on whole numbers, in doubles on the rest, and missing where undefined."""

from dataclasses import replace

from sqlglot import exp

from onescan.sources.base import Kind
from onescan.sources.where.condition import function_name
from onescan.sources.where.convert import number
from onescan.sources.where.expression import (
    FALSE,
    Engine,
    Expression,
    Sql,
    Type,
    Visit,
    coalesce,
    compose,
    when,
    whole_constant,
)

SIGNS: dict[type, str] = {
    exp.Add: "+",
    exp.DateAdd: "+",
    exp.Sub: "-",
    exp.Mul: "*",
    exp.Div: "/",
    exp.IntDiv: "//",
    exp.Mod: "%",
}


def number_function(engine: Engine, node: exp.Expr, visit: Visit) -> Expression | None:
    name = function_name(node)
    if sign := SIGNS.get(type(node)):
        left, right = visit(node.this), visit(node.expression)
        if any(
            expr.type is Type.DURATION and expr.kind is not Kind.NUMBER for expr in (left, right)
        ):
            return None
        return arithmetic(engine, sign, left, right)
    if isinstance(node, exp.Neg | exp.Abs):
        expr = visit(node.this)
        if expr.type is Type.DURATION:
            sql = compose("abs({})" if name else "(-{})", expr.sql)
            return None if expr.column else Expression(expr.type, sql, kind=expr.kind)
        if name:
            return _absolute(engine, expr)
        if (expr := number(engine, expr)).constant is not None:
            return engine.constant(expr.constant.copy_negate())
        return arithmetic(engine, "-", engine.constant(0), expr)
    if isinstance(node, exp.Pow):
        return _power(engine, visit(node.this), visit(node.expression))
    if isinstance(node, exp.Log) and node.expression:
        return _logarithm(engine, visit(node.this), visit(node.expression))
    if name in ("log", "ln", "exp", "sqrt"):
        return _function(engine, "log10" if name == "log" else name, visit(node.this))
    if name in ("floor", "ceil", "trunc") and not node.args.get("decimals"):
        return to_whole(engine, name, visit(node.this))
    if isinstance(node, exp.Round):
        places = whole_constant(node.args.get("decimals"), visit, 0)
        return (
            None
            if places is None or abs(places) > 22
            else rounded(engine, visit(node.this), places)
        )
    if isinstance(node, exp.Sign):
        return _sign_of(engine, visit(node.this))
    if isinstance(node, exp.IsNan):
        return Expression(
            Type.BOOLEAN, compose("({} IS NULL)", number(engine, visit(node.this)).sql)
        )
    if isinstance(node, exp.IsInf):
        return Expression(Type.BOOLEAN, compose("(NOT {})", _is_finite(engine, visit(node.this))))
    if name == "isfinite" and len(node.expressions) == 1:
        return Expression(
            Type.BOOLEAN, coalesce(_is_finite(engine, visit(node.expressions[0])), FALSE)
        )
    return None


def arithmetic(engine: Engine, sign: str, left: Expression, right: Expression) -> Expression:
    left, right = number(engine, left), number(engine, right)
    # SQLite's own +, - and * are exact for two integers, but its / drops their remainder.
    is_exact = left.exact and right.exact and (sign in "+-*" or engine.dialect != "sqlite")
    x, y = ((expr.exact if is_exact else None) or expr.sql for expr in (left, right))
    if sign in "+-*":
        double = engine("double", compose("({} {} {})", x, sign, y))
    else:
        double = compose("({} / NULLIF({}, 0))", x, y)
        if sign != "/":
            double = engine("trunc", double)
        if sign == "%":
            double = compose("({} - {} * {})", x, y, double)
    double = engine("without nan", double)
    if sign == "/" or not (left.whole and right.whole):
        return Expression(Type.NUMBER, double)
    dividend = left.whole if left.exact else engine("still whole", left.whole)
    divisor = right.whole if right.exact else engine("still whole", right.whole)
    divisor = compose("NULLIF({}, 0)", divisor)
    if sign == "%":
        whole = engine("whole mod", dividend, divisor)
    elif sign == "//":
        whole = engine("whole div", engine("whole", dividend), divisor)
    else:
        whole = compose("({} {} {})", engine("whole", left.whole), sign, right.whole)
    if left.is_whole and right.is_whole:
        return engine.whole(whole)
    sql = double if is_exact else coalesce(engine("double", whole), double)
    return Expression(Type.NUMBER, sql, whole=whole)


def _absolute(engine: Engine, expr: Expression) -> Expression:
    expr = number(engine, expr)
    whole = expr.whole and compose("abs({})", engine("whole", expr.whole))
    return Expression(
        Type.NUMBER, compose("abs({})", expr.sql), whole=whole, is_whole=expr.is_whole
    )


def _sign_of(engine: Engine, expr: Expression) -> Expression:
    sql = "CASE WHEN {0} > 0 THEN 1 WHEN {0} < 0 THEN -1 WHEN {0} = 0 THEN 0 END"
    return engine.whole(compose(sql, number(engine, expr).sql))


def _is_finite(engine: Engine, expr: Expression) -> Sql:
    return compose(
        "(abs({}) <= {})", number(engine, expr).sql, engine.double(1.7976931348623157e308)
    )


def _function(engine: Engine, name: str, expr: Expression) -> Expression:
    """exp, sqrt or a logarithm."""
    value = number(engine, expr).sql
    if name != "exp":
        value = when(compose("{} >= 0" if name == "sqrt" else "{} > 0", value), value)
    return Expression(Type.NUMBER, engine(name, value))


def _logarithm(engine: Engine, base: Expression, expr: Expression) -> Expression:
    if base.constant in (2, 10):
        return _function(engine, f"log{int(base.constant)}", expr)
    return arithmetic(
        engine, "/", _function(engine, "log10", expr), _function(engine, "log10", base)
    )


def _power(engine: Engine, base: Expression, exponent: Expression) -> Expression:
    x, y = number(engine, base).sql, number(engine, exponent).sql
    defined = "{0} > 0 OR ({0} = 0 AND {1} >= 0) OR ({0} < 0 AND {1} = {2})"
    return Expression(
        Type.NUMBER, when(compose(defined, x, y, engine("trunc", y)), engine("power", x, y))
    )


def to_whole(engine: Engine, how: str, expr: Expression) -> Expression:
    """floor, ceil, trunc, or the nearest: "round" takes halves away from 0, and "cast" to even."""
    expr = number(engine, expr)
    if expr.is_whole:
        return expr
    if how in ("round", "cast"):
        x, kept = expr.sql, engine("trunc", expr.sql)
        sql = compose("({} + {})", kept, engine("trunc", compose("2 * ({} - {})", x, kept)))
        if how == "cast":
            is_even = compose("{} = 2 * {}", kept, engine("trunc", compose("{} / 2", x)))
            sql = compose(
                "CASE WHEN abs({0} - {1}) = 0.5 AND {2} THEN {1} ELSE {3} END",
                x,
                kept,
                is_even,
                sql,
            )
        # An infinity less itself is NaN.
        sql = compose("CASE WHEN {0} = {1} THEN {0} ELSE {2} END", x, kept, sql)
    else:
        sql = engine(how, expr.sql)
    return Expression(Type.NUMBER, sql, whole=expr.whole)


def rounded(engine: Engine, expr: Expression, places: int) -> Expression:
    if not places:
        return to_whole(engine, "round", expr)
    expr, scale = number(engine, expr), engine.double(10.0 ** abs(places))
    up, down = ("({} * {})", "({} / {})")[:: 1 if places > 0 else -1]
    nearest = to_whole(engine, "round", Expression(Type.NUMBER, compose(up, expr.sql, scale)))
    result = Expression(Type.NUMBER, compose(down, nearest.sql, scale))
    return replace(result, whole=expr.whole, is_whole=expr.is_whole) if places > 0 else result
