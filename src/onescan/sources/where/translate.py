"""A condition as SQL for one engine."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from datetime import UTC
from decimal import Decimal
from functools import partial

import sqlglot
from sqlglot import exp

from onescan.core.errors import Error
from onescan.core.messages import marked, option
from onescan.sources.base import Kind
from onescan.sources.where.compare import compare, in_range, is_in, is_in_integers, is_missing
from onescan.sources.where.condition import Condition
from onescan.sources.where.dialects import NATIVE
from onescan.sources.where.expression import (
    FALSE,
    NULL,
    TRUE,
    Check,
    Engine,
    Expression,
    Mismatch,
    Operand,
    Sql,
    Type,
    coalesce,
    compose,
    joined,
    unless,
)
from onescan.sources.where.functions import portable_function, truth
from onescan.sources.where.native import TypeOf, local_engine, native_function, type_in

_SIGNS: dict[type, str] = {
    exp.EQ: "=",
    exp.NEQ: "<>",
    exp.LT: "<",
    exp.LTE: "<=",
    exp.GT: ">",
    exp.GTE: ">=",
}


class Untranslatable(Error):
    """The engine cannot be made to pick the rows that other sources do."""


def translate(
    condition: Condition,
    dialect: str,
    columns: Mapping[str, Operand],
    type_of: TypeOf | None = None,
) -> tuple[str, list[Check]]:
    """The test of a row, which is right if no row fails a check. DuckDB must give `type_of`."""
    try:
        tests = [
            _Translator(dialect, columns, type_of).whole_test(one) for one in condition.conjuncts
        ]
    except Mismatch as error:
        raise condition.failed(error) from None
    except RecursionError:
        raise condition.failed("It is nested too deeply") from None
    except Untranslatable as piece:
        reason = (
            f"In {dialect}, {piece} might not pick the rows that it does from other sources. Put "
            f"it in {option('query')}, in the engine's own SQL"
        )
        raise Untranslatable(marked(condition.failed(reason))) from None
    test = joined(" AND ", tests or [TRUE])
    sql = test.text if dialect in NATIVE else sqlglot.transpile(test.text, "duckdb", dialect)[0]
    return sql, [_within(condition, tests, check) for check in test.checks]


def _within(condition: Condition, tests: Sequence[Sql], check: Check) -> Check:
    """The check for the whole condition: a row that a conjunct rules out need not be judged."""
    ruled_out = [Sql(test.rules_out) for test in tests if test.rules_out and check in test.checks]
    still_open = [
        joined(" OR ", [test, *(Sql(one.fails) for one in test.checks)])
        for test in tests
        if check not in test.checks
    ]

    def narrowed(fails: str) -> str:
        own = unless(joined(" OR ", ruled_out), Sql(fails)) if ruled_out else Sql(fails)
        return joined(" AND ", [*still_open, own]).text

    return replace(
        check,
        fails=narrowed(check.fails),
        fails_or_raises=check.fails_or_raises and narrowed(check.fails_or_raises),
        complaint=partial(_message, condition, check),
    )


def _message(condition: Condition, check: Check, cell: object) -> str:
    names = {exp.column(name, quoted=True).sql("duckdb"): name for name in condition.columns}
    subject = f"Column {names[check.name]!r}" if check.name in names else check.name
    reason = f"{subject} holds {repr(cell)[:60]}, which {check.complaint(cell)}"
    return marked(condition.failed(reason))


def _literal_name(node: exp.Literal) -> str:
    """Without sqlglot's generator, which is slow for a list of thousands."""
    return "'" + node.name.replace("'", "''") + "'" if node.is_string else node.name


def _integers(nodes: Sequence[exp.Expr]) -> list[int]:
    """Their values, if they are all digits without quotes."""
    plain = (type(one) is exp.Literal and not one.is_string and one.name.isdigit() for one in nodes)
    return [int(one.name) for one in nodes] if all(plain) else []


class _Translator:
    """`folds` says that what has no column is worked out first, so any engine can be given it."""

    def __init__(
        self,
        dialect: str,
        columns: Mapping[str, Operand],
        type_of: TypeOf | None,
        folds: bool = True,
    ) -> None:
        self._engine, self._columns = Engine(dialect), columns
        self._type_of, self._folds = type_of, folds
        self._expressions: dict[int, Expression] = {}
        self._native_checks: list[Check] = []

    def whole_test(self, node: exp.Expr) -> Sql:
        test = self._test(node, positive=True)
        if test.lacking:
            raise Untranslatable(node.sql("duckdb"))
        return replace(test, checks=(*test.checks, *self._native_checks))

    def expr(self, node: exp.Expr) -> Expression:
        node = node.unnest()
        if id(node) not in self._expressions:
            name = _literal_name(node) if isinstance(node, exp.Literal) else node.sql("duckdb")
            self._expressions[id(node)] = replace(self._translated(node), name=name)
        return self._expressions[id(node)]

    def _test(self, node: exp.Expr, positive: bool = False) -> Sql:
        return self._predicate(node.unnest(), positive) or truth(self._engine, self.expr(node))

    def _translated(self, node: exp.Expr) -> Expression:
        engine = self._engine
        if isinstance(node, exp.Column):
            return engine.column(self._columns[node.name])
        if isinstance(node, exp.Null):
            return NULL
        if isinstance(node, exp.Boolean | exp.Literal | exp.RawString | exp.ByteString):
            return engine.constant(Decimal(node.name) if node.is_number else node.this)
        folds = self._folds and not node.find(exp.Column)
        # These need no DuckDB, which is slow to load.
        if folds and not (node.is_number or (isinstance(node, exp.Cast) and node.this.is_string)):
            return self._folded(node)
        if test := self._predicate(node, positive=False):
            return Expression(Type.BOOLEAN, test)
        if expr := portable_function(engine, node, self.expr):
            return expr
        if folds:
            return self._folded(node)
        if self._type_of is None:
            raise Untranslatable(node.sql("duckdb"))
        expr, checks = native_function(engine, node, self.expr, self._type_of)
        self._native_checks += checks
        return expr

    def _predicate(self, node: exp.Expr, positive: bool) -> Sql | None:
        engine, expr = self._engine, self.expr
        if isinstance(node, exp.And | exp.Or):
            tests = (self._test(one, positive) for one in node.flatten())
            return joined(f" {node.key.upper()} ", tests)
        if isinstance(node, exp.Not):
            return compose("(NOT {})", self._test(node.this))
        if isinstance(node, exp.EQ | exp.In) and isinstance(node.this, exp.Tuple):
            return joined(
                " OR ",
                map(partial(self._same_row, node.this), node.expressions or [node.expression]),
            )
        if type(node) in _SIGNS and not isinstance(node.expression, exp.Any | exp.All):
            return compare(
                engine, _SIGNS[type(node)], expr(node.this), expr(node.expression), positive
            )
        if isinstance(node, exp.In) and node.expressions:
            left, integers = expr(node.this), _integers(node.expressions)
            if integers and (test := is_in_integers(engine, left, integers, positive)):
                return test
            return is_in(engine, left, [*map(expr, node.expressions)], positive)
        if isinstance(node, exp.Between) and not node.args.get("symmetric"):
            bounds = {">=": expr(node.args["low"]), "<=": expr(node.args["high"])}
            return in_range(engine, expr(node.this), bounds, positive)
        if isinstance(node, exp.NullSafeEQ | exp.NullSafeNEQ):
            sides = expr(node.this), expr(node.expression)
            neither = joined(" AND ", (is_missing(engine, side) for side in sides))
            test = coalesce(compare(engine, "=", *sides), neither)
            return test if isinstance(node, exp.NullSafeEQ) else compose("(NOT {})", test)
        if isinstance(node, exp.Is) and isinstance(node.expression, exp.Null | exp.Boolean):
            if isinstance(node.expression, exp.Null):
                test = is_missing(engine, expr(node.this))
            else:
                wanted = "{}" if node.expression.this else "NOT {}"
                test = coalesce(compose(wanted, self._test(node.this)), FALSE)
            return compose("(NOT {})", test) if node.args.get("negate") else test
        return None

    def _same_row(self, row: exp.Expr, other: exp.Expr) -> Sql:
        if len(row.expressions) != len(other.expressions):
            raise Mismatch(f"{row.sql('duckdb')} and {other.sql('duckdb')} differ in length")
        pairs = zip(map(self.expr, row.expressions), map(self.expr, other.expressions), strict=True)
        return joined(" AND ", (compare(self._engine, "=", *pair) for pair in pairs))

    def _folded(self, node: exp.Expr) -> Expression:
        import duckdb

        one_row = local_engine().sql("SELECT 1")
        expr = _Translator("duckdb", {}, partial(type_in, one_row), folds=False).expr(node)
        if expr.constant is not None or expr.type is Type.NULL:
            return self._engine.constant(expr.constant)
        if expr.type is Type.OTHER:
            return replace(expr, sql=replace(expr.sql, lacking=self._type_of is None), column=None)
        sql = expr.sql.text
        if expr.type is Type.DURATION:
            sql = expr.column.ref if expr.column else f"to_microseconds(CAST({sql} AS BIGINT))"
        try:
            found = one_row.project(f"{sql}, {(expr.whole or NULL.sql).text}").to_arrow_table()
        except duckdb.Error as error:
            raise Mismatch(error) from None
        value, whole = (column[0].as_py() for column in found.columns)
        if value is not None and expr.is_zoned:
            value = value.replace(tzinfo=UTC)
        constant = self._engine.constant(value if whole is None else whole)
        return replace(constant, kind=Kind.NUMBER) if expr.kind is Kind.NUMBER else constant
