"""A SQL condition on rows: checking it, and applying it to a source that cannot itself."""

import contextlib
import threading
from collections.abc import Callable, Generator, Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa
import sqlglot
from sqlglot import exp

from onescan.core.arrays import Ints
from onescan.core.errors import ColumnError, Error
from onescan.core.names import Names
from onescan.sources.base import Block, Part, Request, Schema, Source, Value

_COMPARISONS = (exp.EQ, exp.NEQ, exp.LT, exp.LTE, exp.GT, exp.GTE)
_QUOTING = "Text goes in 'single quotes', and a name with spaces or signs in \"double quotes\"."
# A query costs as much as thousands of rows, so each judges up to this many cells.
_CELLS_AT_ONCE = 2**21
_per_thread = threading.local()


@dataclass(frozen=True, eq=False)
class Condition:
    """A checked condition. In `tree`, each of `columns` is quoted and spelt as the table has it."""

    text: str
    tree: exp.Expr
    columns: tuple[str, ...]

    def sql(self, dialect: str, standing_for: Mapping[str, exp.Expr] | None = None) -> str:
        """The condition in an engine's SQL, with any columns replaced by other expressions."""
        tree = exp.paren(self.tree)
        for column in list(tree.find_all(exp.Column)):
            if standing_for and column.name in standing_for:
                column.replace(standing_for[column.name].copy())
        return tree.sql(dialect, comments=False)

    def title_of(self, table: str) -> str:
        """How messages name the rows of `table` that meet it."""
        return f"{table} where {self.text}"

    @property
    def remark(self) -> str:
        return f"Used the rows where {self.text}."

    def failed(self, reason: object) -> Error:
        first_line = str(reason).strip().partition("\n")[0].rstrip(".")
        return Error(f"Cannot apply where={self.text!r}. {first_line}.")


def parse_condition(text: str, names: Names) -> Condition:
    """Check that `text` is one condition on single rows, and resolve its column names."""
    if not isinstance(text, str):
        raise Error(f'`where` is SQL text, such as "age > 60", not a {type(text).__name__}.')
    try:
        trees = [
            tree
            for tree in sqlglot.Dialect.get_or_raise("duckdb").parse_into(exp.Condition, text)
            if tree
        ]
    except (sqlglot.errors.SqlglotError, RecursionError):
        trees = []
    if len(trees) != 1:
        raise Error(f"where={text!r} is not one SQL condition, such as age > 60. {_QUOTING}")
    root = exp.paren(trees[0])
    for node in root.walk():
        if fault := _fault(node, names):
            raise Error(f"where={text!r} {fault}")
    columns = [_resolve(column, names) for column in list(root.find_all(exp.Column))]
    return Condition(text.strip(), root.this, tuple(dict.fromkeys(columns)))


def _fault(node: exp.Expr, names: Names) -> str | None:
    """What is wrong with this piece. Engines accept most of these, and pick the wrong rows."""
    if isinstance(node, exp.Query | exp.AggFunc | exp.Window | exp.Star | exp.Columns):
        return "must judge each row by its own values. Work out the rest first."
    if isinstance(node, exp.Rand):
        return "would pick other rows each time that it is read. Use a column instead."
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


def _resolve(column: exp.Column, names: Names) -> str:
    # With no tables to tell apart, a dot is part of the name, as in Sepal.Length.
    try:
        name = names.one(".".join(part.name for part in column.parts))
    except ColumnError as error:
        raise ColumnError(f"{error} In `where`: {_QUOTING}") from None
    column.replace(exp.column(name, quoted=True))
    return name


def filter_rows(source: Source, text: str) -> Source:
    """The source's rows that meet a condition: picked by the source itself, if it can."""
    if isinstance(text, str) and (own := source.filtered(text)) is not None:
        return own
    return Filtered(source, parse_condition(text, source.names))


def possible_rows(condition: Condition, known: pa.Table) -> Ints:
    """The rows of `known` that may meet the condition, judged by its terms on those columns."""
    tree = condition.tree.unnest()
    terms = [
        term
        for term in (tree.flatten() if isinstance(tree, exp.And) else [tree])
        if all(column.name in known.column_names for column in term.find_all(exp.Column))
    ]
    columns = tuple(name for name in condition.columns if name in known.column_names)
    narrower = Condition(condition.text, exp.and_(exp.true(), *terms), columns)
    cells = {name: known[name] for name in columns}
    return _Sieve(narrower, Request(())).rows(cells, len(known))


class Filtered(Source):
    """Reads the condition's columns as cells beside those asked for, and sifts each block."""

    def __init__(self, whole: Source, condition: Condition) -> None:
        self._whole, self._condition = whole, condition
        self.title = condition.title_of(whole.title)
        self.names = whole.names

    @property
    def schema(self) -> Schema:
        return self._whole.schema

    def estimated_rows(self) -> int | None:
        return self._whole.estimated_rows()

    def remarks(self) -> tuple[str, ...]:
        return (*self._whole.remarks(), self._condition.remark)

    def parts(self, request: Request) -> Iterator[Part]:
        sieve = _Sieve(self._condition, request)
        return (partial(sieve.part, part) for part in self._whole.parts(sieve.wider))

    def mapped_in_place(
        self, request: Request, convert: Callable[[Block], pa.RecordBatch]
    ) -> object | None:
        sieve = _Sieve(self._condition, request)
        return self._whole.mapped_in_place(sieve.wider, partial(sieve.converted, convert))

    def reduce(
        self,
        request: Request,
        digest: Callable[[Iterator[Block]], Value],
        merge: Callable[[Value, Value], Value],
    ) -> Value:
        sieve = _Sieve(self._condition, request)
        return self._whole.reduce(sieve.wider, partial(sieve.digested, digest), merge)

    def map(
        self, request: Request, digest: Callable[[Iterator[Block]], Value]
    ) -> Generator[Value, None, None]:
        sieve = _Sieve(self._condition, request)
        return self._whole.map(sieve.wider, partial(sieve.digested, digest))


class _Sieve:
    """Holds no source, so that it can be sent to other machines."""

    def __init__(self, condition: Condition, request: Request) -> None:
        self._condition, self._request = condition, request
        cells = tuple(dict.fromkeys(request.cells + condition.columns))
        rows = min(2**17, _CELLS_AT_ONCE // max(len(request.numbers) + len(cells), 1))
        self.wider = replace(request, cells=cells, block_rows=max(request.block_rows, rows))
        # DuckDB ignores letter case, so names that differ only in it take a suffix.
        self._aliases: dict[str, str] = {}
        taken = {"#"}
        for name in condition.columns:
            alias = name or "_"
            while alias.lower() in taken:
                alias += "_"
            taken.add(alias.lower())
            self._aliases[name] = alias
        renamed = {name: exp.column(alias, quoted=True) for name, alias in self._aliases.items()}
        self._sql, self._measured = condition.sql("duckdb", renamed), _measured(condition)

    def part(self, part: Part) -> Iterator[Block]:
        return self._sifted(part())

    def digested(
        self, digest: Callable[[Iterator[Block]], Value], blocks: Iterator[Block]
    ) -> Value:
        return digest(self._sifted(blocks))

    def converted(self, convert: Callable[[Block], pa.RecordBatch], block: Block) -> pa.RecordBatch:
        return convert(self._asked_for(block).take(self.rows(block.cells, len(block))))

    def _sifted(self, blocks: Iterable[Block]) -> Iterator[Block]:
        most = self._request.block_rows
        for block in blocks:
            rows, asked = self.rows(block.cells, len(block)), self._asked_for(block)
            for start in range(0, len(rows), most):
                yield asked.take(rows[start : start + most])

    def _asked_for(self, block: Block) -> Block:
        return replace(block, cells={name: block.cells[name] for name in self._request.cells})

    def rows(self, cells: Mapping[str, pa.Array], count: int) -> Ints:
        import duckdb

        columns = {alias: self._typed(name, cells[name]) for name, alias in self._aliases.items()}
        table = pa.table({**columns, "#": np.arange(count)})
        try:
            found = _engine().from_arrow(table).filter(self._sql).project('"#"').fetchnumpy()
        except duckdb.Error as error:
            raise self._condition.failed(error) from None
        return np.asarray(found["#"])

    def _typed(self, name: str, cells: pa.Array) -> pa.Array:
        """Codes such as 007 are text, but `code < 10` means their values."""
        if name not in self._measured or cells.type != pa.string():
            return cells
        with contextlib.suppress(pa.ArrowInvalid):
            return cells.cast(pa.int64())
        try:
            return cells.cast(pa.float64())
        except pa.ArrowInvalid as error:
            raise self._condition.failed(f"Column {name!r} holds text: {error}") from None


def _measured(condition: Condition) -> set[str]:
    """The columns that the condition ranks against a number."""
    ranks = condition.tree.find_all(exp.LT, exp.LTE, exp.GT, exp.GTE, exp.Between)
    return {
        side.name
        for sides in (list(rank.iter_expressions()) for rank in ranks)
        for side in sides
        if isinstance(side, exp.Column) and any(other.is_number for other in sides)
    }


def _engine() -> Any:
    """This thread's DuckDB, which can reach no file and no network."""
    import duckdb

    if not hasattr(_per_thread, "engine"):
        off = (
            "enable_external_access",
            "autoinstall_known_extensions",
            "autoload_known_extensions",
        )
        _per_thread.engine = duckdb.connect(config={"threads": 1, **dict.fromkeys(off, False)})
    return _per_thread.engine
