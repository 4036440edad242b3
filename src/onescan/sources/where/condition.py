"""Parsing a condition, and refusing the forms that would pick the wrong rows."""

from collections.abc import Iterable
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import cached_property

import sqlglot
from sqlglot import exp

from onescan.core.errors import ColumnError, Error
from onescan.core.messages import REPR, marked, option
from onescan.core.names import Names
from onescan.summary.row_counts import USED_WHERE

_COMPARISONS = (exp.EQ, exp.NEQ, exp.LT, exp.LTE, exp.GT, exp.GTE)
_TAKING_PARTS = {(name, "(") for name in ("extract", "date_part", "datepart")}
_QUOTING = "Text goes in 'single quotes', and a name with spaces or signs in \"double quotes\"."
_NOW = {"now", "current_timestamp", "get_current_timestamp", "transaction_timestamp"}
_RANDOM = {"rand", "uuid", "uuidv4", "uuidv7", "gen_random_uuid", "nextval", "currval"}
_LOCAL = {
    *("current_time", "localtime", "localtimestamp", "get_current_time", "current_localtime"),
    *("current_localtimestamp", "make_timestamptz", "current_setting", "getvariable", "typeof"),
}


@dataclass(frozen=True, eq=False)
class Condition:
    """A checked condition: the AND of `conjuncts`, with columns spelt as the table has them."""

    text: str
    conjuncts: tuple[exp.Expr, ...]

    @cached_property
    def columns(self) -> tuple[str, ...]:
        return columns_of(self.conjuncts)

    def title_of(self, table: str) -> str:
        """How messages name the rows of `table` that meet it."""
        return f"{table} where {self.text}"

    @property
    def remark(self) -> str:
        return f"{USED_WHERE}{self.text}."

    def failed(self, reason: object) -> Error:
        first_line = marked(reason).strip().partition("\n")[0].rstrip(".")
        return Error(f"Cannot apply {option('where', self.text, REPR)}. {first_line}.")


def columns_of(trees: Iterable[exp.Expr]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(one.name for tree in trees for one in tree.find_all(exp.Column)))


def function_name(node: exp.Expr) -> str:
    if isinstance(node, exp.Anonymous):
        return node.name.lower()
    return node.sql_name().lower() if isinstance(node, exp.Func) else ""


def parse_condition(text: str, names: Names) -> Condition:
    """Check that `text` is one condition on single rows, and resolve its column names."""
    if not isinstance(text, str):
        raise Error(
            f'{option("where")} is SQL text, such as "age > 60", not a {type(text).__name__}.'
        )
    try:
        trees = [
            tree
            for tree in sqlglot.Dialect.get_or_raise("duckdb").parse_into(exp.Condition, text)
            if tree
        ]
    except (sqlglot.errors.SqlglotError, RecursionError):
        trees = []
    if len(trees) != 1 or "\0" in text:
        raise Error(
            f"{option('where', text, REPR)} is not one SQL condition, such as age > 60. {_QUOTING}"
        )
    if _calls_weekday(text):
        raise Error(
            f"{option('where', text, REPR)} uses weekday, which engines count in different ways. "
            "Write isodow for Monday 1 to Sunday 7, as in a formula, or dayofweek for Sunday 0."
        )
    root = exp.paren(trees[0])
    nodes = [node for node in root.walk() if not isinstance(node, exp.Literal)]
    for node in nodes:
        if fault := _fault(node, names):
            raise Error(f"{option('where', text, REPR)} {fault}")
    now = datetime.now(UTC)
    for node in nodes:
        if isinstance(node, exp.Column):
            _resolve(node, names)
        elif (stopped := _stop_clock(node, now)) is not node:
            node.replace(stopped)
    for node in nodes:
        # Without brackets, IN looks inside a list or a text.
        if isinstance(node, exp.In) and (field := node.args.get("field")):
            node.replace(exp.Contains(this=field, expression=node.this))
    tree = root.unnest()
    return Condition(text.strip(), tuple(tree.flatten()) if isinstance(tree, exp.And) else (tree,))


def _calls_weekday(text: str) -> bool:
    """The parser gives it another function's name, so only the tokens show it."""
    words = [token.text.lower() for token in sqlglot.tokenize(text, "duckdb")]
    return any(
        words[at + 1 : at + 2] == ["("] or tuple(words[at - 2 : at]) in _TAKING_PARTS
        for at, word in enumerate(words)
        if word == "weekday"
    )


def _stop_clock(node: exp.Expr, now: datetime) -> exp.Expr:
    """Every block, pass and engine must see the same time."""
    if isinstance(node, exp.CurrentDate):
        return exp.cast(exp.Literal.string(now.date().isoformat()), "date")
    if function_name(node) in _NOW:
        return exp.cast(exp.Literal.string(now.isoformat()), "timestamptz")
    return node


def _fault(node: exp.Expr, names: Names) -> str | None:
    """What is wrong with this piece. Engines accept most of these, and pick the wrong rows."""
    if isinstance(node, exp.Query | exp.AggFunc | exp.Window | exp.Star | exp.Columns):
        return "must judge each row by its own values. Work out the rest first."
    function = function_name(node)
    if function in _RANDOM:
        return "would pick other rows each time that it is read. Use a column instead."
    if function in _LOCAL or (function == "age" and len(node.expressions) == 1):
        return f"uses {function}, which depends on the machine or the source. now() does not."
    if isinstance(node, exp.Collate):
        return "names a collation. To ignore letter case, use lower() or ILIKE."
    if isinstance(node, exp.PositionalColumn | exp.Placeholder | exp.Parameter):
        return f"has {node.sql('duckdb')} in place of a column's name or a value."
    if isinstance(node, exp.Dot) and isinstance(node.expression, exp.Func):
        return "calls a function with a dot. Write it as in lower(name)."
    if isinstance(
        node, exp.BitwiseAnd | exp.BitwiseOr | exp.BitwiseNot | exp.ArrayOverlaps | exp.DPipe
    ) and any(isinstance(side.unnest(), exp.Predicate) for side in node.iter_expressions()):
        return "joins conditions with a sign. Write AND, OR or NOT."
    if not isinstance(node, _COMPARISONS):
        return None
    sides = (node.this, node.expression)
    if any(isinstance(side, _COMPARISONS) for side in sides):
        return "chains comparisons. Join them with AND or OR, as in 1 < x AND x < 5."
    if any(isinstance(side, exp.Null) for side in sides):
        return "compares with NULL, which is never true. Write IS NULL or IS NOT NULL."
    if not node.find(exp.Column) and isinstance(node.this, exp.Literal) and node.this.name in names:
        return f'takes {node.this.name!r} as a value. A column\'s name goes in "double quotes".'
    return None


def _resolve(column: exp.Column, names: Names) -> None:
    # With no tables to tell apart, a dot is part of the name, as in Sepal.Length.
    try:
        name = names.one(".".join(part.name for part in column.parts))
    except ColumnError as error:
        raise ColumnError(f"{marked(error)} In {option('where')}: {_QUOTING}") from None
    column.replace(exp.column(name, quoted=True))
