"""The operators and functions that have one meaning on every engine."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import reduce

from sqlglot import exp

from onescan.sources.base import Kind
from onescan.sources.where import dates, numbers, texts
from onescan.sources.where.compare import common_type, compare, is_missing
from onescan.sources.where.condition import function_name
from onescan.sources.where.convert import convert, is_loose, number, try_reading
from onescan.sources.where.terms import (
    FALSE,
    NULL,
    TRUE,
    Engine,
    Mismatch,
    Sql,
    Term,
    Type,
    coalesce,
    fill,
    joined,
)

# Gives the term of any node.
Visit = Callable[[exp.Expr], Term]

_SIGNS: dict[type, str] = {
    exp.Add: "+",
    exp.Sub: "-",
    exp.Mul: "*",
    exp.Div: "/",
    exp.IntDiv: "//",
    exp.Mod: "%",
}
_PATTERNS: dict[type, str] = {exp.StartsWith: "{}%", exp.EndsWith: "%{}", exp.Contains: "%{}%"}
_TRIMS = {"LEADING": ["ltrim"], "TRAILING": ["rtrim"]}
_LONGEST_TEXT = 2**30
_TYPES = exp.DataType.Type


def portable_term(engine: Engine, node: exp.Expr, visit: Visit) -> Term | None:
    """None for what only DuckDB can compute."""
    families = (_choice, _cast, _of_numbers, _of_text, _of_dates)
    return next(filter(None, (family(engine, node, visit) for family in families)), None)


def truth(engine: Engine, term: Term) -> Sql:
    return convert(engine, term, Type.BOOLEAN).sql


def _whole_constant(node: exp.Expr | None, visit: Visit, default: int | None = None) -> int | None:
    if node is None:
        return default
    term = visit(node)
    return int(term.constant) if term.is_whole and term.constant is not None else None


def _choice(engine: Engine, node: exp.Expr, visit: Visit) -> Term | None:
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
            value = Term(Type.TEXT, convert(engine, value, Type.TEXT).sql, value.name, Kind.NUMBER)
        return _chosen(engine, tests, _alike(engine, [NULL, value]))
    if not isinstance(node, exp.Coalesce | exp.Greatest | exp.Least):
        return None
    values = _alike(engine, [visit(one) for one in (node.this, *node.expressions)])
    tests = [fill("NOT {}", is_missing(engine, value)) for value in values]
    if not isinstance(node, exp.Coalesce):
        sign = ">=" if isinstance(node, exp.Greatest) else "<="
        for place, value in enumerate(values):
            wins = (
                coalesce(compare(engine, sign, value, one), TRUE) for one in values[place + 1 :]
            )
            tests[place] = joined(" AND ", [tests[place], *wins])
    return _chosen(engine, tests, values)


def _alike(engine: Engine, terms: Sequence[Term]) -> list[Term]:
    type_ = common_type(terms)
    return [term if term.type is Type.NULL else convert(engine, term, type_) for term in terms]


def _chosen(engine: Engine, tests: Sequence[Sql], terms: Sequence[Term]) -> Term:
    """The first of `terms` whose test is true."""
    given = [term for term in terms if term.type is not Type.NULL]
    if not given:
        return NULL

    def case(value: Callable[[Term], Sql | None]) -> Sql:
        branches = (
            fill("WHEN {} THEN {}", test, value(term) or NULL.sql)
            for test, term in zip(tests, terms, strict=True)
        )
        return fill("(CASE {} END)", reduce(lambda one, other: fill("{} {}", one, other), branches))

    kinds = {term.kind for term in given if term.constant is None}
    return Term(
        given[0].type,
        case(lambda term: term.sql),
        kind=kinds.pop() if len(kinds) == 1 else Kind.TEXT,
        whole=case(lambda term: term.whole and engine("whole", term.whole))
        if any(term.whole for term in given)
        else None,
        is_whole=all(term.is_whole for term in given),
        utc=case(lambda term: term.utc or term.sql) if any(term.utc for term in given) else None,
        is_zoned=any(term.is_zoned for term in given),
    )


def _cast(engine: Engine, node: exp.Expr, visit: Visit) -> Term | None:
    if not isinstance(node, exp.Cast):
        return None
    to, term = node.to, visit(node.this)
    if to.is_type(*exp.DataType.TEXT_TYPES):
        try:
            return Term(Type.TEXT, convert(engine, term, Type.TEXT).sql, kind=Kind.OTHER)
        except Mismatch:
            return None
    if to.is_type(*exp.DataType.NUMERIC_TYPES) and not to.is_type(_TYPES.BIT):
        type_ = Type.NUMBER
    elif to.is_type(_TYPES.TIME):
        if term.type is Type.DURATION or isinstance(term.constant, str):
            return convert(engine, term, Type.DURATION)
        term, type_ = dates.with_day(engine, term), Type.DATE
    elif to.is_type(*exp.DataType.TEMPORAL_TYPES) and not to.is_type(_TYPES.TIMETZ):
        type_ = Type.DATE
    elif to.is_type(_TYPES.BOOLEAN) and (term.type is not Type.TEXT or term.kind is Kind.NUMBER):
        return convert(engine, term, Type.BOOLEAN)
    else:
        return None
    if isinstance(node, exp.TryCast) and (term.type is Type.TEXT or is_loose(engine, term)):
        text = convert(engine, term, Type.TEXT)
        read = try_reading(engine, text, type_) or NULL
        if term.column and term.type is Type.NUMBER:
            read = replace(read, sql=coalesce(term.sql, read.sql))
        term = read
    term = convert(engine, term, type_)
    if to.is_type(*exp.DataType.INTEGER_TYPES):
        return numbers.to_whole(engine, "cast", term)
    if to.is_type(_TYPES.DECIMAL):
        return numbers.rounded(
            engine, term, int(to.expressions[1].name) if to.expressions[1:] else 0
        )
    if to.is_type(_TYPES.TIME):
        return dates.time_of(engine, term)
    if type_ is not Type.DATE:
        return term
    if to.is_type(_TYPES.TIMESTAMPTZ):
        return replace(term, is_zoned=True)
    if term.constant is not None:
        wall_clock = term.constant.replace(tzinfo=None)
        return engine.constant(wall_clock.date() if to.is_type(_TYPES.DATE) else wall_clock)
    return dates.day_of(engine, term) if to.is_type(_TYPES.DATE) else Term(type_, term.sql)


def _of_numbers(engine: Engine, node: exp.Expr, visit: Visit) -> Term | None:
    name = function_name(node)
    if sign := "+" if isinstance(node, exp.DateAdd) else _SIGNS.get(type(node)):
        left, right = visit(node.this), visit(node.expression)
        if sign in "+-" and (date := dates.arithmetic(engine, sign, left, right)):
            return date
        if any(
            term.type is Type.DURATION and term.kind is not Kind.NUMBER for term in (left, right)
        ):
            return None
        return numbers.arithmetic(engine, sign, left, right)
    if isinstance(node, exp.Neg | exp.Abs):
        term = visit(node.this)
        if term.type is Type.DURATION:
            sql = fill("abs({})" if name else "(-{})", term.sql)
            return None if term.column else Term(term.type, sql, kind=term.kind)
        if name:
            return numbers.absolute(engine, term)
        if (term := number(engine, term)).constant is not None:
            return engine.constant(term.constant.copy_negate())
        return numbers.arithmetic(engine, "-", engine.constant(0), term)
    if isinstance(node, exp.Pow):
        return numbers.power(engine, visit(node.this), visit(node.expression))
    if isinstance(node, exp.Log) and node.expression:
        return numbers.logarithm(engine, visit(node.this), visit(node.expression))
    if name in ("log", "ln", "exp", "sqrt"):
        return numbers.function(engine, "log10" if name == "log" else name, visit(node.this))
    if name in ("floor", "ceil", "trunc") and not node.args.get("decimals"):
        return numbers.to_whole(engine, name, visit(node.this))
    if isinstance(node, exp.Round):
        places = _whole_constant(node.args.get("decimals"), visit, 0)
        return (
            None
            if places is None or abs(places) > 22
            else numbers.rounded(engine, visit(node.this), places)
        )
    if isinstance(node, exp.Sign):
        return numbers.sign_of(engine, visit(node.this))
    if isinstance(node, exp.IsNan):
        return Term(Type.BOOLEAN, fill("({} IS NULL)", number(engine, visit(node.this)).sql))
    if isinstance(node, exp.IsInf):
        return Term(Type.BOOLEAN, fill("(NOT {})", numbers.is_finite(engine, visit(node.this))))
    if name == "isfinite" and len(node.expressions) == 1:
        return Term(
            Type.BOOLEAN, coalesce(numbers.is_finite(engine, visit(node.expressions[0])), FALSE)
        )
    return None


def _of_text(engine: Engine, node: exp.Expr, visit: Visit) -> Term | None:
    escape = ""
    if isinstance(node, exp.Escape):
        node, escape = node.this, node.expression.name
    if isinstance(node, (exp.Like, exp.ILike, *_PATTERNS)):
        if isinstance(node.expression, exp.Any | exp.All):
            return None
        term, pattern = visit(node.this), visit(node.expression).constant
        if not isinstance(pattern, str) or term.type is Type.OTHER:
            return None
        if type(node) in _PATTERNS:
            pattern, escape = _PATTERNS[type(node)].format(texts.literally(pattern)), "!"
        test = texts.like(engine, term, pattern, escape, isinstance(node, exp.ILike))
        return Term(Type.BOOLEAN, fill("(NOT {})", test) if node.args.get("negate") else test)
    if isinstance(node, exp.Lower | exp.Upper | exp.Length | exp.DPipe | exp.Replace):
        terms = [visit(one) for one in node.iter_expressions()]
        name = "concat" if isinstance(node, exp.DPipe) else function_name(node)
        return None if common_type(terms) is Type.OTHER else texts.function(engine, name, *terms)
    if isinstance(node, exp.Trim) and not node.expression:
        ends = _TRIMS.get(node.args.get("position") or "", ["ltrim", "rtrim"])
        return reduce(lambda term, end: texts.function(engine, end, term), ends, visit(node.this))
    if isinstance(node, exp.Substring | exp.Left):
        start = _whole_constant(node.args.get("start"), visit, 1)
        length = _whole_constant(node.args.get("length") or node.expression, visit, _LONGEST_TEXT)
        if start is not None and length is not None and start > 0 and length >= 0:
            return texts.substring(engine, visit(node.this), start, length)
    return None


def _of_dates(engine: Engine, node: exp.Expr, visit: Visit) -> Term | None:
    name, arguments = function_name(node), list(node.iter_expressions())
    unit = dates.unit_named(node.text("unit"))
    if isinstance(node, exp.TimestampTrunc | exp.DateTrunc):
        return dates.truncated(engine, unit, visit(node.this))
    if isinstance(node, exp.DateDiff):
        return dates.boundaries(engine, unit, visit(node.expression), visit(node.this))
    if isinstance(node, exp.TimeToStr):
        date, format_ = sorted(
            map(visit, arguments), key=lambda term: isinstance(term.constant, str)
        )
        return (
            dates.formatted(engine, date, format_.constant)
            if isinstance(format_.constant, str)
            else None
        )
    if isinstance(node, exp.AtTimeZone) or (name == "timezone" and len(arguments) == 2):
        date, zone = map(visit, arguments[:: -1 if name == "timezone" else 1])
        return dates.in_zone(engine, date, zone)
    if isinstance(node, exp.Date) and len(arguments) == 1:
        return dates.day_of(engine, visit(node.this))
    if name in ("extract", "date_part", "datepart") and len(arguments) == 2:
        name = dates.unit_named(arguments.pop(0).name)
    if dates.unit_named(name) in dates.PARTS and len(arguments) == 1:
        return dates.part(engine, dates.unit_named(name), visit(arguments[0]))
    return None
