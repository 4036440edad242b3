"""A condition as SQL for one engine."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import UTC
from decimal import Decimal
from functools import partial

import sqlglot
from sqlglot import exp

from onescan.core.errors import Error
from onescan.sources.base import Kind
from onescan.sources.where.compare import compare, is_in, is_missing
from onescan.sources.where.condition import Condition
from onescan.sources.where.dialects import NATIVE
from onescan.sources.where.functions import portable_term, truth
from onescan.sources.where.local import local_engine, type_in
from onescan.sources.where.native import TypeOf, native_term
from onescan.sources.where.terms import (
    FALSE,
    NULL,
    TRUE,
    Check,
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


@dataclass(frozen=True)
class Fault:
    """The condition cannot judge any of these `rows`, because of their `cell`. Both are SQL."""

    cell: str
    rows: str
    error: Callable[[object], Error]

    def raise_for(self, found: Sequence[Sequence[object]]) -> None:
        for (cell,) in found:
            raise self.error(cell)


def translate(
    condition: Condition,
    dialect: str,
    columns: Mapping[str, Operand],
    type_of: TypeOf | None = None,
) -> tuple[str, list[Fault]]:
    """The test of a row, which is right if no row has a fault. DuckDB must give `type_of`."""
    try:
        tests = [_Translator(dialect, columns, type_of).whole_test(one) for one in condition.terms]
    except Mismatch as error:
        raise condition.failed(error) from None
    except RecursionError:
        raise condition.failed("It is nested too deeply") from None
    except Untranslatable as piece:
        reason = (
            f"In {dialect}, {piece} might not pick the rows that it does from other sources. "
            "Put it in `query`, in the engine's own SQL"
        )
        raise Untranslatable(str(condition.failed(reason))) from None
    test = joined(" AND ", tests or [TRUE])
    faults = [
        Fault(check.cell, _at_fault(check, tests).text, partial(_error, condition, check))
        for check in test.checks
    ]
    sql = test.text if dialect in NATIVE else sqlglot.transpile(test.text, "duckdb", dialect)[0]
    return sql, faults


def _at_fault(check: Check, tests: Sequence[Sql]) -> Sql:
    """A row that another term rules out need not be judged."""
    open_ = (
        joined(" OR ", [test, *(Sql(one.fails) for one in test.checks)])
        for test in tests
        if check not in test.checks
    )
    return joined(" AND ", [Sql(check.fails), *open_])


def _error(condition: Condition, check: Check, cell: object) -> Error:
    names = {exp.column(name, quoted=True).sql("duckdb"): name for name in condition.columns}
    subject = f"Column {names[check.name]!r}" if check.name in names else check.name
    return condition.failed(f"{subject} holds {repr(cell)[:60]}, which {check.complaint}")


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
        self._terms: dict[int, Term] = {}
        self._native_checks: list[Check] = []

    def whole_test(self, node: exp.Expr) -> Sql:
        test = self._test(node, positive=True)
        if test.lacking:
            raise Untranslatable(node.sql("duckdb"))
        return replace(test, checks=(*test.checks, *self._native_checks))

    def term(self, node: exp.Expr) -> Term:
        node = node.unnest()
        if id(node) not in self._terms:
            self._terms[id(node)] = replace(self._term(node), name=node.sql("duckdb"))
        return self._terms[id(node)]

    def _test(self, node: exp.Expr, positive: bool = False) -> Sql:
        return self._predicate(node.unnest(), positive) or truth(self._engine, self.term(node))

    def _term(self, node: exp.Expr) -> Term:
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
            return Term(Type.BOOLEAN, test)
        if term := portable_term(engine, node, self.term):
            return term
        if folds:
            return self._folded(node)
        if self._type_of is None:
            raise Untranslatable(node.sql("duckdb"))
        term, checks = native_term(engine, node, self.term, self._type_of)
        self._native_checks += checks
        return term

    def _predicate(self, node: exp.Expr, positive: bool) -> Sql | None:
        engine, term = self._engine, self.term
        if isinstance(node, exp.And | exp.Or):
            tests = (self._test(one, positive) for one in node.flatten())
            return joined(f" {node.key.upper()} ", tests)
        if isinstance(node, exp.Not):
            return fill("(NOT {})", self._test(node.this))
        if isinstance(node, exp.EQ | exp.In) and isinstance(node.this, exp.Tuple):
            return joined(
                " OR ",
                map(partial(self._same_row, node.this), node.expressions or [node.expression]),
            )
        if type(node) in _SIGNS and not isinstance(node.expression, exp.Any | exp.All):
            return compare(
                engine, _SIGNS[type(node)], term(node.this), term(node.expression), positive
            )
        if isinstance(node, exp.In) and node.expressions:
            return is_in(engine, term(node.this), [*map(term, node.expressions)], positive)
        if isinstance(node, exp.Between) and not node.args.get("symmetric"):
            ends = ((">=", node.args["low"]), ("<=", node.args["high"]))
            tests = (
                compare(engine, sign, term(node.this), term(end), positive) for sign, end in ends
            )
            return joined(" AND ", tests)
        if isinstance(node, exp.NullSafeEQ | exp.NullSafeNEQ):
            sides = term(node.this), term(node.expression)
            neither = joined(" AND ", (is_missing(engine, side) for side in sides))
            test = coalesce(compare(engine, "=", *sides), neither)
            return test if isinstance(node, exp.NullSafeEQ) else fill("(NOT {})", test)
        if isinstance(node, exp.Is) and isinstance(node.expression, exp.Null | exp.Boolean):
            if isinstance(node.expression, exp.Null):
                test = is_missing(engine, term(node.this))
            else:
                wanted = "{}" if node.expression.this else "NOT {}"
                test = coalesce(fill(wanted, self._test(node.this)), FALSE)
            return fill("(NOT {})", test) if node.args.get("negate") else test
        return None

    def _same_row(self, row: exp.Expr, other: exp.Expr) -> Sql:
        if len(row.expressions) != len(other.expressions):
            raise Mismatch(f"{row.sql('duckdb')} and {other.sql('duckdb')} differ in length")
        pairs = zip(map(self.term, row.expressions), map(self.term, other.expressions), strict=True)
        return joined(" AND ", (compare(self._engine, "=", *pair) for pair in pairs))

    def _folded(self, node: exp.Expr) -> Term:
        import duckdb

        one_row = local_engine().sql("SELECT 1")
        term = _Translator("duckdb", {}, partial(type_in, one_row), folds=False).term(node)
        if term.constant is not None or term.type is Type.NULL:
            return self._engine.constant(term.constant)
        if term.type is Type.OTHER:
            return replace(term, sql=replace(term.sql, lacking=self._type_of is None), column=None)
        sql = term.sql.text
        if term.type is Type.DURATION:
            sql = term.column.ref if term.column else f"to_microseconds(CAST({sql} AS BIGINT))"
        try:
            found = one_row.project(f"{sql}, {(term.whole or NULL.sql).text}").to_arrow_table()
        except duckdb.Error as error:
            raise Mismatch(error) from None
        value, whole = (column[0].as_py() for column in found.columns)
        if value is not None and term.is_zoned:
            value = value.replace(tzinfo=UTC)
        constant = self._engine.constant(value if whole is None else whole)
        return replace(constant, kind=Kind.NUMBER) if term.kind is Kind.NUMBER else constant
