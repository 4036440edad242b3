"""Functions of text, which heed no collation and no locale."""

import re
from functools import cache, reduce

import pyarrow as pa
import pyarrow.compute as pc
from sqlglot import exp

from onescan.sources.where.compare import common_type
from onescan.sources.where.condition import function_name
from onescan.sources.where.convert import convert
from onescan.sources.where.expression import (
    Engine,
    Expression,
    Mismatch,
    Sql,
    Type,
    Visit,
    compose,
    whole_constant,
)

_PATTERNS: dict[type, str] = {exp.StartsWith: "{}%", exp.EndsWith: "%{}", exp.Contains: "%{}%"}
_TRIMS = {"LEADING": ["ltrim"], "TRAILING": ["rtrim"]}
_LONGEST_TEXT = 2**30
# No letter above this has another case.
_LAST_CASED = 0x1E943


def text_function(engine: Engine, node: exp.Expr, visit: Visit) -> Expression | None:
    escape = ""
    if isinstance(node, exp.Escape):
        node, escape = node.this, node.expression.name
    if isinstance(node, (exp.Like, exp.ILike, *_PATTERNS)):
        if isinstance(node.expression, exp.Any | exp.All):
            return None
        expr, pattern = visit(node.this), visit(node.expression).constant
        if not isinstance(pattern, str) or expr.type is Type.OTHER:
            return None
        if type(node) in _PATTERNS:
            pattern, escape = _PATTERNS[type(node)].format(_literally(pattern)), "!"
        test = _like(engine, expr, pattern, escape, isinstance(node, exp.ILike))
        return Expression(
            Type.BOOLEAN, compose("(NOT {})", test) if node.args.get("negate") else test
        )
    if isinstance(node, exp.Lower | exp.Upper | exp.Length | exp.DPipe | exp.Replace):
        exprs = [visit(one) for one in node.iter_expressions()]
        name = "concat" if isinstance(node, exp.DPipe) else function_name(node)
        return None if common_type(exprs) is Type.OTHER else _function(engine, name, *exprs)
    if isinstance(node, exp.Trim) and not node.expression:
        ends = _TRIMS.get(node.args.get("position") or "", ["ltrim", "rtrim"])
        return reduce(lambda expr, end: _function(engine, end, expr), ends, visit(node.this))
    if isinstance(node, exp.Substring | exp.Left):
        start = whole_constant(node.args.get("start"), visit, 1)
        length = whole_constant(node.args.get("length") or node.expression, visit, _LONGEST_TEXT)
        if start is not None and length is not None and start > 0 and length >= 0:
            return _substring(engine, visit(node.this), start, length)
    return None


def _function(engine: Engine, name: str, *exprs: Expression) -> Expression:
    texts = [convert(engine, expr, Type.TEXT).sql for expr in exprs]
    if name in ("lower", "upper") and engine.dialect == "postgres":
        texts += map(engine.quoted, _letters(name))
    sql = engine(name, *texts)
    return engine.whole(sql) if name == "length" else Expression(Type.TEXT, sql)


def _substring(engine: Engine, expr: Expression, start: int, length: int) -> Expression:
    return Expression(
        Type.TEXT, engine("substring", convert(engine, expr, Type.TEXT).sql, start, length)
    )


def _like(
    engine: Engine, expr: Expression, pattern: str, escape: str = "", any_case: bool = False
) -> Sql:
    if len(escape) > 1:
        raise Mismatch("ESCAPE takes one character")
    pieces = re.findall(f"{re.escape(escape)}.|." if escape else ".", pattern, re.DOTALL)
    if any_case:
        expr = _function(engine, "lower", expr)
    as_like, as_glob = "", ""
    for piece in pieces:
        letter = pc.utf8_lower(piece[-1]).as_py() if any_case else piece[-1]
        if piece in ("%", "_"):
            as_like, as_glob = as_like + piece, as_glob + {"%": "*", "_": "?"}[piece]
        else:
            as_like += _literally(letter)
            as_glob += f"[{letter}]" if letter in "*?[" else letter
    text = convert(engine, expr, Type.TEXT).sql
    return engine("like", text, engine.quoted(as_like), engine.quoted(as_glob))


def _literally(text: str) -> str:
    """A pattern for this text alone, with ! as its escape."""
    return re.sub("[%_!]", r"!\g<0>", text)


@cache
def _letters(case: str) -> tuple[str, str]:
    """The letters that change when put in this case, and what each becomes."""
    codes = [*range(1, 0xD800), *range(0xE000, _LAST_CASED + 1)]
    before = pa.array(map(chr, codes), pa.string())
    after = pc.call_function(f"utf8_{case}", [before])
    changed = pc.not_equal(before, after)
    return "".join(before.filter(changed).to_pylist()), "".join(after.filter(changed).to_pylist())
