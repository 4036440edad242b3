"""The functions that have one meaning on every engine. Choices and casts are defined here."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import reduce

from sqlglot import exp

from onescan.sources.base import Kind
from onescan.sources.where.compare import common_type, compare, is_missing
from onescan.sources.where.convert import convert, is_loose, try_reading
from onescan.sources.where.dates import date_function, day_of, time_of, with_day
from onescan.sources.where.expression import (
    NULL,
    TRUE,
    Engine,
    Expression,
    Mismatch,
    Sql,
    Type,
    Visit,
    coalesce,
    compose,
    joined,
)
from onescan.sources.where.numbers import number_function, rounded, to_whole
from onescan.sources.where.texts import text_function

_TYPES = exp.DataType.Type


def portable_function(engine: Engine, node: exp.Expr, visit: Visit) -> Expression | None:
    """None for what only DuckDB can compute."""
    families = (_choice, _cast, date_function, number_function, text_function)
    return next(filter(None, (family(engine, node, visit) for family in families)), None)


def truth(engine: Engine, expr: Expression) -> Sql:
    return convert(engine, expr, Type.BOOLEAN).sql


def _choice(engine: Engine, node: exp.Expr, visit: Visit) -> Expression | None:
    if isinstance(node, exp.Case | exp.If):
        subject = visit(node.this) if isinstance(node, exp.Case) and node.this else None
        branches = node.args.get("ifs", [node])
        tests = [
            compare(engine, "=", subject, visit(one.this))
            if subject
            else truth(engine, visit(one.this))
            for one in branches
        ]
        default = node.args.get("default") or node.args.get("false")
        values = [
            *(visit(one.args["true"]) for one in branches),
            visit(default) if default else NULL,
        ]
        return _chosen(engine, [*tests, TRUE], _alike(engine, values))
    if isinstance(node, exp.Nullif):
        value = visit(node.this)
        tests = [compare(engine, "=", value, visit(node.expression)), TRUE]
        if is_loose(engine, value):  # The word that it names is no mistake.
            value = Expression(
                Type.TEXT, convert(engine, value, Type.TEXT).sql, value.name, Kind.NUMBER
            )
        return _chosen(engine, tests, _alike(engine, [NULL, value]))
    if not isinstance(node, exp.Coalesce | exp.Greatest | exp.Least):
        return None
    values = _alike(engine, [visit(one) for one in (node.this, *node.expressions)])
    tests = [compose("NOT {}", is_missing(engine, value)) for value in values]
    if not isinstance(node, exp.Coalesce):
        sign = ">=" if isinstance(node, exp.Greatest) else "<="
        for place, value in enumerate(values):
            wins = (
                coalesce(compare(engine, sign, value, one), TRUE) for one in values[place + 1 :]
            )
            tests[place] = joined(" AND ", [tests[place], *wins])
    return _chosen(engine, tests, values)


def _alike(engine: Engine, exprs: Sequence[Expression]) -> list[Expression]:
    type_ = common_type(exprs)
    return [expr if expr.type is Type.NULL else convert(engine, expr, type_) for expr in exprs]


def _chosen(engine: Engine, tests: Sequence[Sql], exprs: Sequence[Expression]) -> Expression:
    """The first of `exprs` whose test is true."""
    given = [expr for expr in exprs if expr.type is not Type.NULL]
    if not given:
        return NULL

    def case(value: Callable[[Expression], Sql | None]) -> Sql:
        branches = (
            compose("WHEN {} THEN {}", test, value(expr) or NULL.sql)
            for test, expr in zip(tests, exprs, strict=True)
        )
        return compose(
            "(CASE {} END)", reduce(lambda one, other: compose("{} {}", one, other), branches)
        )

    kinds = {expr.kind for expr in given if expr.constant is None}
    return Expression(
        given[0].type,
        case(lambda expr: expr.sql),
        kind=kinds.pop() if len(kinds) == 1 else Kind.TEXT,
        whole=case(lambda expr: expr.whole and engine("whole", expr.whole))
        if any(expr.whole for expr in given)
        else None,
        is_whole=all(expr.is_whole for expr in given),
        utc=case(lambda expr: expr.utc or expr.sql) if any(expr.utc for expr in given) else None,
        is_zoned=any(expr.is_zoned for expr in given),
    )


def _cast(engine: Engine, node: exp.Expr, visit: Visit) -> Expression | None:
    if not isinstance(node, exp.Cast):
        return None
    to, expr = node.to, visit(node.this)
    if to.is_type(*exp.DataType.TEXT_TYPES):
        try:
            return Expression(Type.TEXT, convert(engine, expr, Type.TEXT).sql, kind=Kind.OTHER)
        except Mismatch:
            return None
    if to.is_type(*exp.DataType.NUMERIC_TYPES) and not to.is_type(_TYPES.BIT):
        type_ = Type.NUMBER
    elif to.is_type(_TYPES.TIME):
        if expr.type is Type.DURATION or isinstance(expr.constant, str):
            return convert(engine, expr, Type.DURATION)
        expr, type_ = with_day(engine, expr), Type.DATE
    elif to.is_type(*exp.DataType.TEMPORAL_TYPES) and not to.is_type(_TYPES.TIMETZ):
        type_ = Type.DATE
    elif to.is_type(_TYPES.BOOLEAN) and (expr.type is not Type.TEXT or expr.kind is Kind.NUMBER):
        return convert(engine, expr, Type.BOOLEAN)
    else:
        return None
    if isinstance(node, exp.TryCast) and (expr.type is Type.TEXT or is_loose(engine, expr)):
        text = convert(engine, expr, Type.TEXT)
        read = try_reading(engine, text, type_) or NULL
        if expr.column and expr.type is Type.NUMBER:
            read = replace(read, sql=coalesce(expr.sql, read.sql))
        expr = read
    expr = convert(engine, expr, type_)
    if to.is_type(*exp.DataType.INTEGER_TYPES):
        return to_whole(engine, "cast", expr)
    if to.is_type(_TYPES.DECIMAL):
        return rounded(engine, expr, int(to.expressions[1].name) if to.expressions[1:] else 0)
    if to.is_type(_TYPES.TIME):
        return time_of(engine, expr)
    if type_ is not Type.DATE:
        return expr
    if to.is_type(_TYPES.TIMESTAMPTZ):
        return replace(expr, is_zoned=True)
    if expr.constant is not None:
        wall_clock = expr.constant.replace(tzinfo=None)
        return engine.constant(wall_clock.date() if to.is_type(_TYPES.DATE) else wall_clock)
    return day_of(engine, expr) if to.is_type(_TYPES.DATE) else Expression(type_, expr.sql)
