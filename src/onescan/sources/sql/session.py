"""One transaction on a DB-API connection. Each engine that we know better has a subclass."""

import contextlib
import math
from collections.abc import Generator, Iterator, Sequence
from dataclasses import dataclass
from decimal import Decimal
from itertools import chain, islice
from typing import Any

import numpy as np
import pyarrow as pa
from sqlglot import exp

from onescan.core.arrays import Floats
from onescan.core.errors import DataError, Error
from onescan.core.messages import option

Row = tuple[Any, ...]
# Each has the numbers × rows, with NaN for a missing value, and the cells.
Batches = Generator[tuple[Floats, list[pa.Array]], None, None]

_SAMPLE_ROWS = 1000
_BYTES_A_ROW, _BYTES_A_VALUE = 100, 9
_CONVERSION_ERRORS = (pa.ArrowException, OverflowError)
# Stands for a number that may have more digits than any Arrow type holds.
ANY_DECIMAL = pa.decimal256(76, 38)


@dataclass(frozen=True)
class Column:
    """`via` is a type to pass through, for one that the engine does not send or cast exactly.

    `as_text` says that no one Arrow type holds all of these numbers, so their cells are strings.
    """

    name: str
    type: pa.DataType
    via: str | None = None
    as_text: bool = False

    @property
    def cell_type(self) -> pa.DataType:
        return pa.string() if self.as_text else self.type

    @property
    def ref(self) -> exp.Expr:
        return exp.column(self.name, table="t", quoted=True)


def decimal_column(name: str, precision: int | None, scale: int | None) -> Column:
    """SQL's scale may be negative or exceed its precision, and both may be left open."""
    if precision is not None and scale is not None:
        digits, places = max(precision - min(scale, 0), scale), max(scale, 0)
        if digits <= ANY_DECIMAL.precision:
            return Column(name, (pa.decimal128 if digits <= 38 else pa.decimal256)(digits, places))
    return Column(name, ANY_DECIMAL, as_text=True)


def cast(value: exp.Expr, type_name: str) -> exp.Expr:
    return exp.Cast(this=value, to=exp.DataType(this=exp.DataType.Type[type_name]))


def subquery(text: str, alias: str) -> exp.Subquery:
    return exp.Subquery(
        this=exp.Var(this=text), alias=exp.TableAlias(this=exp.to_identifier(alias))
    )


def null_if(value: exp.Expr, text: str) -> exp.Expr:
    return exp.Nullif(this=value, expression=exp.Literal.string(text))


def stray_value(name: str, value: object, title: str) -> DataError:
    return DataError(
        f"Column {name!r} of {title} holds {repr(value)[:60]} among its numbers. Correct it, "
        f"leave the row out with {option('where')}, or exclude the column."
    )


class Session:
    """`owned` says that we opened the connection, and are not borrowing a user's."""

    # The most numbers for which generated sums beat streaming.
    widest_for_sums = 8
    # How many of them a factor's further passes count for.
    width_of_factor = 0
    # Whether generated sums ever screen faster than streaming.
    screens_quickly = True
    # PostgreSQL's select list holds 1,664 entries, and SQLite's 2,000.
    most_outputs = 1600
    # Parsing this many literals takes an engine some hundreds of megabytes.
    most_constants = 1_000_000
    # Whether OFFSET 0 makes the engine work out a subquery's columns once, not at each use.
    offset_is_fence = False
    # An inner join that looks up its right side for each row of its left.
    ordered_join = "JOIN"
    # Small, so that a fetch's Python objects are converted while they are in the cache.
    bytes_a_fetch = 2**17

    def __init__(self, connection: Any, dialect: str, owned: bool) -> None:
        self.connection, self.dialect, self.owned = connection, dialect, owned

    @contextlib.contextmanager
    def transaction(self, writing: bool) -> Iterator[None]:
        """One snapshot for reading, or all or nothing for writing."""
        if writing:
            raise Error("Tables can be written to PostgreSQL, MariaDB, SQLite and DuckDB only.")
        yield

    def sql(self, statement: exp.Expr | str) -> str:
        return statement if isinstance(statement, str) else statement.sql(self.dialect)

    def rendered(self, rows: exp.Select, alias: str) -> exp.Subquery:
        """A subquery as finished text, which costs nothing to copy into many statements."""
        return subquery(rows.sql(self.dialect, copy=False), alias)

    def rows(self, statement: exp.Expr | str) -> list[Row]:
        with self.executed(statement) as cursor:
            return list(cursor.fetchall()) if cursor.description else []

    def labelled_rows(
        self, statement: str, labels: Sequence[Column]
    ) -> tuple[list[pa.Array], list[Row]]:
        """The first outputs, which are the cells of `labels`, and the rest of each row."""
        rows = self.rows(statement)
        found = [[row[place] for row in rows] for place in range(len(labels))]
        return cell_arrays(found, labels), [row[len(labels) :] for row in rows]

    def cursor(self) -> Any:
        """One that gives rows as tuples."""
        return self.connection.cursor()

    @contextlib.contextmanager
    def executed(self, statement: exp.Expr | str) -> Iterator[Any]:
        with contextlib.closing(self.cursor()) as cursor:
            cursor.execute(self.sql(statement))
            yield cursor

    def tables(self) -> list[str] | None:
        """The tables and views that need no schema's name, if the engine can list them."""
        return None

    def kind_of_table(self, table: exp.Table) -> str | None:
        """What a name that has its schema stands for, such as VIEW, if it is taken."""
        in_catalog = exp.column("table_catalog").eq(exp.convert(table.catalog))
        found = self.rows(
            exp.select("table_name", "table_type")
            .from_("information_schema.tables")
            .where(in_catalog if table.catalog else None)
            .where(exp.column("table_schema").eq(exp.convert(table.db)))
            .where(exp.func("LOWER", "table_name").eq(exp.func("LOWER", exp.convert(table.name))))
        )
        alike = (
            kind for name, kind in found if name == table.name or self.ignores_case_of_tables()
        )
        return next(alike, None)

    def granted_columns(self, table: exp.Table) -> list[str]:
        """The columns that the user may read, if that is not granted on the whole table."""
        return []

    def readable(self, source: exp.Expr) -> exp.Expr:
        """The source without the columns for which `SELECT *` would be denied."""
        if not isinstance(source, exp.Table):
            return source
        table = exp.table_(source.name, source.db or None, source.catalog or None, quoted=True)
        granted = [exp.column(name, quoted=True) for name in self.granted_columns(table)]
        return exp.select(*granted).from_(table).subquery(source.alias) if granted else source

    def needs_primary_key(self) -> bool:
        """Whether the server refuses to make a table without one."""
        return False

    def ignores_case_of_tables(self) -> bool:
        return False

    def estimated_rows(self, source: exp.Expr) -> int | None:
        return None

    def has_aggregate(self, weighted: bool = False) -> bool:
        return False

    def has_polynomial(self) -> bool:
        """Whether the extension has its C function for residuals and leverages."""
        return False

    def add_logarithms(self) -> None:
        """Give later statements EXP, LN and SIGN, if the engine lacks them."""

    def avoid_nested_loops(self) -> None:
        """Keep later joins from comparing each row with every other, on a wrong guess of sizes."""

    def keep_row_order(self) -> None:
        """Make every later statement meet the rows in the same order."""

    def row_number(self) -> exp.Expr:
        """From 1, in the order in which the rows are read."""
        return exp.Window(this=exp.RowNumber(), over="OVER")

    def insert(self, table: exp.Table, rows: pa.RecordBatch) -> None:
        raise NotImplementedError

    def columns(self, source: exp.Expr) -> list[Column]:
        """With no types from the driver, the first values tell them."""
        with self.executed(exp.select("*").from_(source).limit(_SAMPLE_ROWS)) as cursor:
            names, sample = [entry[0] for entry in cursor.description], cursor.fetchall()
        if not sample:
            return [Column(name, pa.float64()) for name in names]
        return [
            self._typed_by(name, values, source)
            for name, values in zip(names, zip(*sample, strict=True), strict=True)
        ]

    def _typed_by(self, name: str, values: Sequence[object], source: exp.Expr) -> Column:
        present = [value for value in values if value not in (None, "", "NA")]
        if not present:
            value = self.value(Column(name, pa.int64()))
            later = exp.select(value).from_(source).where(value.is_(exp.null()).not_()).limit(1)
            present = [row[0] for row in self.rows(later)]
        # One number makes it a numeric column, whose words are then mistakes to report.
        typed = [value for value in present if not isinstance(value, str | bytes)]
        if any(isinstance(value, Decimal) for value in typed):
            return decimal_column(name, None, None)
        type_ = pa.infer_type(typed or present[:1])
        if pa.types.is_timestamp(type_) and type_.tz:
            type_ = pa.timestamp("us", "UTC")
        return Column(name, type_, "INT" if pa.types.is_boolean(type_) else None)

    def as_label(self, column: Column, source: exp.Expr) -> Column:
        """The column with a type that holds each of its cells in `source`."""
        return column

    def value(self, column: Column) -> exp.Expr:
        """The column, with NULL for whatever else the engine can hold as a missing value."""
        return column.ref

    def raw_number(self, column: Column) -> exp.Expr:
        """The column as a double, in which a missing value may be NaN."""
        return cast(cast(column.ref, column.via) if column.via else column.ref, "DOUBLE")

    def number(self, column: Column) -> exp.Expr:
        """The column as a double, with NULL for a missing value."""
        return self.raw_number(column)

    def text(self, column: Column) -> exp.Expr:
        """The column as text that equals only itself, whatever its collation."""
        return cast(self.value(column), "TEXT")

    def cell(self, column: Column) -> exp.Expr:
        """The column as a group, a level or a label."""
        return self.text(column) if pa.types.is_string(column.type) else self.value(column)

    def fenced(self, select: exp.Select) -> exp.Select:
        return select.offset(0, copy=False) if self.offset_is_fence else select

    def materialized(self, select: exp.Select) -> exp.Select:
        """For columns that are too costly to work out at each use, even if that takes a copy."""
        return self.fenced(select)

    def join_key(self, cell: str, column: Column) -> str:
        """A column's cell in a form that the engine can index, equal just where the cells are."""
        return cell

    def text_literal(self, text: str) -> str:
        """A constant that equals only the same `text()`."""
        # No statement may hold a NUL.
        nul = f" || {self.sql(exp.Chr(expressions=[exp.convert(0)]))} || " if "\0" in text else ""
        return nul.join(self.sql(exp.Literal.string(part)) for part in text.split("\0"))

    def constants(self, names: Sequence[str], rows: Sequence[Sequence[str]], mark: str = "") -> str:
        """A SELECT of rows of literals. Engines differ in how VALUES alone names its columns."""
        first = ", ".join(map("{} AS {}".format, rows[0], names))
        rest = ", ".join(f"{mark}({', '.join(row)})" for row in rows[1:])
        return f"SELECT {first} UNION ALL VALUES {rest}" if rest else f"SELECT {first}"

    def batches(
        self, rows: exp.Select, numbers: Sequence[Column], cells: Sequence[Column], size: int
    ) -> Batches:
        """Run `rows`, a SELECT that has no outputs yet, for these columns."""
        outputs = self.sent_numbers(numbers) if numbers else [exp.null()]
        select = rows.select(*outputs, *map(self.cell, cells))
        row_bytes = _BYTES_A_ROW + _BYTES_A_VALUE * (len(numbers) + len(cells))
        pieces = min(math.ceil(size * row_bytes / self.bytes_a_fetch), size)

        def decoded(fetch: Sequence[Row]) -> tuple[Floats, list[list[Any]]]:
            flat = [*chain.from_iterable(fetch)]
            found = [flat[at :: len(fetch[0])] for at in range(len(outputs), len(fetch[0]))]
            for width in range(len(fetch[0]), len(outputs), -1):
                del flat[width - 1 :: width]
            values = self.received_numbers(flat, numbers) if numbers else np.empty(0)
            return values.reshape(len(fetch), len(numbers)), found

        with contextlib.closing(self.fetched(select, size // pieces)) as fetches:
            while some := [*map(decoded, islice(fetches, pieces))]:
                values, found = zip(*some, strict=True)
                labels = [[*chain(*column)] for column in zip(*found, strict=True)]
                yield np.concatenate(values, dtype=float).T, cell_arrays(labels, cells)

    def sent_numbers(self, numbers: Sequence[Column]) -> list[exp.Expr]:
        """The outputs that carry a row's numbers."""
        return [*map(self.number, numbers)]

    def received_numbers(self, sent: list[Any], numbers: Sequence[Column]) -> Floats:
        """The numbers, row after row, from those outputs in the same order."""
        with contextlib.suppress(*_CONVERSION_ERRORS):
            return np.asarray(pa.array(sent, pa.float64()))
        each = (_number_array(sent[at :: len(numbers)], one.name) for at, one in enumerate(numbers))
        return np.array([*each], float).T

    def fetched(self, select: exp.Expr | str, size: int) -> Generator[Sequence[Row], None, None]:
        with self.executed(select) as cursor:
            while rows := cursor.fetchmany(size):
                yield rows


class NaNSession(Session):
    """An engine whose floats may be NaN, which it ranks above every number."""

    def value(self, column: Column) -> exp.Expr:
        return null_if(column.ref, "NaN") if pa.types.is_floating(column.type) else column.ref

    def number(self, column: Column) -> exp.Expr:
        return null_if(self.raw_number(column), "NaN")

    def text(self, column: Column) -> exp.Expr:
        exact = exp.to_identifier("C", quoted=True)
        return exp.Collate(this=super().text(column), expression=exact)

    def cell(self, column: Column) -> exp.Expr:
        if not (pa.types.is_duration(column.type) or pa.types.is_interval(column.type)):
            return super().cell(column)
        # A year is named as 365 days, but the engine would group it with 360.
        ref = self.sql(column.ref)
        year = "(INTERVAL '365 days' - INTERVAL '1 year')"
        return exp.var(f"({ref} + date_part('year', {ref}) * {year})")


def python_rows(batch: pa.RecordBatch) -> list[Row]:
    return list(zip(*(column.to_pylist() for column in batch.columns), strict=True))


def cell_arrays(found: Sequence[Sequence[object]], cells: Sequence[Column]) -> list[pa.Array]:
    return [_cell_array(values, cell) for values, cell in zip(found, cells, strict=False)]


def _cell_array(values: Sequence[Any], column: Column) -> pa.Array:
    if column.as_text:
        values = [_numeral(value) if isinstance(value, Decimal) else value for value in values]
    with contextlib.suppress(*_CONVERSION_ERRORS):
        return pa.array(values, column.cell_type)
    if words := [value for value in values if isinstance(value, str | bytes)]:
        expected = "dates" if pa.types.is_temporal(column.type) else "numbers"
        raise DataError(
            f"Column {column.name!r} holds {repr(words[0])[:60]} among its {expected}. Correct "
            f"it, or read the column as text with a CAST in {option('query')}."
        )
    return pa.array(values)  # A type that was taken from the first rows may not fit these.


def _numeral(value: Decimal) -> str:
    """One spelling for 2.50 and 2.5, which the engine holds equal."""
    digits = f"{value:f}"
    return digits.rstrip("0").rstrip(".") if "." in digits else digits


def _number_array(values: Sequence[object], name: str) -> pa.Array:
    with contextlib.suppress(*_CONVERSION_ERRORS):
        return pa.array(values, pa.float64())
    if words := [value for value in values if isinstance(value, str | bytes)]:
        raise stray_value(name, words[0], "the table")
    return pa.array(values)
