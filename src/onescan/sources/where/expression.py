"""Typed pieces of SQL, and how columns and constants become them."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from enum import StrEnum
from typing import Any

import pyarrow as pa
from sqlglot import exp

from onescan.core.errors import Error
from onescan.sources.arrow import kind_of
from onescan.sources.base import Kind
from onescan.sources.where.dialects import NATIVE, operations_of
from onescan.sources.where.literals import DAY, EXACT_BELOW, MICROSECOND, utc_text


class Mismatch(Exception):
    """The condition does not suit the types of its columns, on any engine."""


@dataclass(frozen=True)
class Operand:
    """A column as an engine has it. `ref` is SQL that an index can serve."""

    ref: str
    type: pa.DataType
    kind: Kind = Kind.TEXT
    # `ref` with NULL for a missing value, where more than NaN stands for one.
    value: str | None = None
    # Its wall clock, if `ref` is text or is the same instant in UTC.
    wall_clock: str | None = None
    # The instant of text that has offsets.
    utc: str | None = None
    # The column in the session's zone, where only that form has an index.
    local_time: str | None = None
    # Its numerals as doubles, if all are valid and none is too long for one.
    number: str | None = None
    # Whether it holds numerals that write every whole number with a point, as in 2020.0.
    pads_whole_numbers: bool = False


@dataclass(frozen=True)
class Check:
    """A `cell` for which `fails` is true cannot be read as the condition needs. Both are SQL."""

    name: str
    cell: str
    fails: str
    # What to say of such a cell, given its value.
    complaint: Callable[[object], str] = field(compare=False)
    # A faster form of `fails`, for which the engine may raise an error in place of an answer.
    fails_or_raises: str | None = None

    def raise_for(self, found: Sequence[Sequence[object]]) -> None:
        for (cell,) in found:
            raise Error(self.complaint(cell))


@dataclass(frozen=True)
class Sql:
    """It is right only if no cell fails its `checks`, and no operation in it is `lacking`."""

    text: str
    checks: tuple[Check, ...] = ()
    lacking: bool = False
    # For a test, rows on which it is false whether or not their cells pass the checks.
    rules_out: str | None = None


class Type(StrEnum):
    NULL = "a missing value"
    BOOLEAN = "true or false"
    NUMBER = "a number"
    TEXT = "text"
    DATE = "a date"
    DURATION = "a time or a duration"
    OTHER = "a value of another type"


@dataclass(frozen=True)
class Expression:
    """An expression with NULL for a missing value. `sql` is a double, a wall clock and so on."""

    type: Type
    sql: Sql
    # How messages name it.
    name: str = ""
    # What text is known to spell. OTHER is text that is never read as anything else.
    kind: Kind = Kind.TEXT
    # A number's exact value if it is whole, and otherwise NULL, which `is_whole` rules out.
    whole: Sql | None = None
    is_whole: bool = False
    # A number in a form that is quick to read, and that loses no digit. It may be NaN.
    exact: Sql | None = None
    # A date's instant. One without it is compared with wall clocks.
    utc: Sql | None = None
    is_zoned: bool = False
    constant: Any = None
    column: Operand | None = None


# Translates any node.
Visit = Callable[[exp.Expr], Expression]
NULL = Expression(Type.NULL, Sql("NULL"))
TRUE, FALSE = Sql("(1 = 1)"), Sql("(1 = 0)")


def compose(template: str, *parts: Sql | str | int) -> Sql:
    pieces = [part if isinstance(part, Sql) else Sql(str(part)) for part in parts]
    return Sql(
        template.format(*(piece.text for piece in pieces)),
        tuple(dict.fromkeys(check for piece in pieces for check in piece.checks)),
        any(piece.lacking for piece in pieces),
    )


def joined(separator: str, parts: Iterable[Sql]) -> Sql:
    parts = list(parts)
    return compose(f"({separator.join(['{}'] * len(parts))})", *parts)


def when(test: Sql, value: Sql) -> Sql:
    return compose("CASE WHEN {} THEN {} END", test, value)


def unless(exempt: Sql, test: Sql) -> Sql:
    """`test`, which is false and never worked out where `exempt` is true."""
    return compose("CASE WHEN {} THEN {} ELSE {} END", exempt, FALSE, test)


def coalesce(*values: Sql) -> Sql:
    return values[0] if len(values) == 1 else compose("COALESCE{}", joined(", ", values))


def whole_constant(node: exp.Expr | None, visit: Visit, default: int | None = None) -> int | None:
    if node is None:
        return default
    expr = visit(node)
    return int(expr.constant) if expr.is_whole and expr.constant is not None else None


class Engine:
    """Writes the operations of one dialect: `engine("sqrt", x)`."""

    def __init__(self, dialect: str) -> None:
        self.dialect, self.operations = dialect, operations_of(dialect)
        self.syntax = dialect if dialect in NATIVE else "duckdb"

    def __call__(self, operation: str, *parts: Sql | str | int) -> Sql:
        if operation not in self.operations:
            return Sql("NULL", lacking=True)
        return compose(self.operations[operation], *parts)

    def quoted(self, text: str) -> Sql:
        if text.isalnum():  # sqlglot is slow for a list of thousands.
            return Sql(f"'{text}'")
        return Sql(exp.Literal.string(text).sql(self.syntax))

    def double(self, value: float) -> Sql:
        if self.dialect == "mysql" and abs(value) == float("inf"):
            return Sql("NULL", lacking=True)
        return self("double literal", repr(value))

    def whole(self, sql: Sql) -> Expression:
        return Expression(Type.NUMBER, self("double", sql), whole=sql, is_whole=True)

    def constant(self, value: Any) -> Expression:
        if value is None or value != value:
            return NULL
        if isinstance(value, bool):
            expr = Expression(Type.BOOLEAN, TRUE if value else FALSE)
        elif isinstance(value, str):
            expr = Expression(Type.TEXT, self.quoted(value))
        elif isinstance(value, int | float | Decimal):
            value = Decimal(str(value))
            expr = Expression(Type.NUMBER, self.double(float(value)))
            is_sqlite = self.dialect == "sqlite"
            digits = 2**63 if is_sqlite else 10**38
            if value.copy_abs() < digits and value == int(value):
                expr = replace(expr, whole=compose("({})", int(value)), is_whole=True)
            if value.copy_abs() < EXACT_BELOW:
                expr = replace(expr, exact=expr.whole if is_sqlite and expr.whole else expr.sql)
        elif isinstance(value, date):
            value = value if isinstance(value, datetime) else datetime.combine(value, time())
            sql = self("timestamp literal", utc_text(value))
            expr = Expression(
                Type.DATE, sql, utc=sql if value.tzinfo else None, is_zoned=bool(value.tzinfo)
            )
        else:
            value = _as_interval(value)
            microseconds = (30 * value.months + value.days) * DAY + value.nanoseconds // 1000
            expr = Expression(Type.DURATION, compose("({})", microseconds))
        return replace(expr, constant=value)

    def value(self, column: Operand) -> Sql:
        """The column in its own type, with NULL for a missing value."""
        if column.value is None and pa.types.is_floating(column.type):
            return self("without nan", column.ref)
        return Sql(column.value or column.ref)

    def column(self, column: Operand) -> Expression:
        return replace(self._typed(column, self.value(column)), column=column)

    def _typed(self, column: Operand, value: Sql) -> Expression:
        type_, types = column.type, pa.types
        if self.dialect == "sqlite" and column.kind is Kind.NUMBER:
            # Each of its cells has a type of its own.
            whole = when(compose("typeof({}) = 'integer'", column.ref), Sql(column.ref))
            exact = when(compose("{} < ''", column.ref), Sql(column.ref))
            return Expression(Type.NUMBER, self("double", exact), whole=whole, exact=exact)
        if kind_of(type_) is Kind.TEXT:
            return Expression(Type.TEXT, self("text", value), kind=column.kind)
        if types.is_boolean(type_):
            return Expression(Type.BOOLEAN, value)
        if types.is_integer(type_):
            return self.whole(value)
        if types.is_float64(type_):
            return Expression(Type.NUMBER, self("double", value), exact=Sql(column.ref))
        if types.is_floating(type_):
            return Expression(Type.NUMBER, self("shortest decimal", value))
        if types.is_decimal(type_):
            whole = when(compose("{} = {}", value, self("trunc", value)), self("whole", value))
            # DuckDB's own cast of a long decimal may be off in the last bit.
            through_text = self.dialect == "duckdb" and type_.precision > 15
            double = self("shortest decimal" if through_text else "double", value)
            return Expression(Type.NUMBER, double, whole=whole)
        if types.is_timestamp(type_) or types.is_date(type_):
            if has_zone := bool(getattr(type_, "tz", None)):
                value = self("utc", value)
            elif type_ != pa.timestamp("us"):
                value = self("timestamp", value)
            if column.wall_clock:
                return Expression(Type.DATE, Sql(column.wall_clock), utc=value, is_zoned=True)
            return Expression(Type.DATE, value, utc=value, is_zoned=has_zone)
        if types.is_temporal(type_):
            return Expression(Type.DURATION, self("duration", value))
        return NULL if types.is_null(type_) else Expression(Type.OTHER, value)


def _as_interval(value: Any) -> Any:
    if isinstance(value, time):
        value = datetime.combine(date.min, value) - datetime.min
    if isinstance(value, timedelta):
        days, rest = divmod(value // MICROSECOND, DAY)
        return pa.MonthDayNano([0, days, 1000 * rest])
    return value
