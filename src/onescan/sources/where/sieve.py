"""Applying a condition to the blocks of a source that cannot apply it itself."""

import contextlib
from collections.abc import Callable, Generator, Iterable, Iterator, Mapping
from dataclasses import replace
from functools import cached_property, partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from sqlglot import exp

from onescan.core.arrays import Ints
from onescan.core.errors import Error
from onescan.sources.base import Block, Kind, Part, Request, Schema, Source, Value
from onescan.sources.where.cells import operand_of
from onescan.sources.where.condition import Condition, columns_of, parse_condition
from onescan.sources.where.literals import PLAIN_WHOLE
from onescan.sources.where.local import local_engine, type_in
from onescan.sources.where.terms import Operand
from onescan.sources.where.translate import Fault, translate

# A query costs as much as thousands of rows, so each judges up to this many cells.
_CELLS_AT_ONCE = 2**21


def filter_rows(source: Source, text: str) -> Source:
    """The source's rows that meet a condition: picked by the source itself, if it can."""
    if isinstance(text, str) and (own := source.filtered(text)) is not None:
        return own
    return Filtered(source, parse_condition(text, source.names))


def possible_rows(condition: Condition, known: pa.Table, schema: Schema) -> Ints:
    """The rows of `known` that may meet the condition, judged by its terms on those columns."""
    terms = (one for one in condition.terms if set(columns_of([one])) <= set(known.column_names))
    narrower = replace(condition, terms=tuple(terms))
    cells = {name: known[name].combine_chunks() for name in narrower.columns}
    padded = {name for name in _quoted_whole(narrower, schema) if _is_padded(cells[name])}
    try:
        return _Sieve(narrower, Request(()), schema, padded).rows(cells, len(known))
    except Error:  # The other terms may rule out the rows at fault.
        return np.arange(len(known))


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
        sieve = self._sieve(request)
        return (partial(sieve.part, part) for part in self._whole.parts(sieve.wider))

    def mapped_in_place(
        self, request: Request, convert: Callable[[Block], pa.RecordBatch]
    ) -> object | None:
        sieve = self._sieve(request)
        return self._whole.mapped_in_place(sieve.wider, partial(sieve.converted, convert))

    def reduce(
        self,
        request: Request,
        digest: Callable[[Iterator[Block]], Value],
        merge: Callable[[Value, Value], Value],
    ) -> Value:
        sieve = self._sieve(request)
        return self._whole.reduce(sieve.wider, partial(sieve.digested, digest), merge)

    def map(
        self, request: Request, digest: Callable[[Iterator[Block]], Value]
    ) -> Generator[Value, None, None]:
        sieve = self._sieve(request)
        return self._whole.map(sieve.wider, partial(sieve.digested, digest))

    def _sieve(self, request: Request) -> "_Sieve":
        return _Sieve(self._condition, request, self.schema, self._padded)

    @cached_property
    def _padded(self) -> set[str]:
        found = set()
        for name in _quoted_whole(self._condition, self.schema):
            verdicts = self._whole.map(Request((), (name,)), partial(_are_padded, name))
            with contextlib.closing(verdicts):
                if all(verdicts):
                    found.add(name)
        return found


def _quoted_whole(condition: Condition, schema: Schema) -> list[str]:
    """The columns of numbers that are tested for being a whole number in quotes, like '2020'."""
    kinds = (exp.EQ, exp.NEQ, exp.In, exp.NullSafeEQ, exp.NullSafeNEQ, exp.Nullif, exp.Case)
    tests = [
        test
        for term in condition.terms
        for test in term.find_all(*kinds)
        if any(one.is_string and PLAIN_WHOLE.fullmatch(one.name) for one in test.walk())
    ]
    return [name for name in columns_of(tests) if schema.kind(name) is Kind.NUMBER]


def _are_padded(name: str, blocks: Iterator[Block]) -> bool:
    return all(_is_padded(block.cells[name]) for block in blocks)


def _is_padded(cells: pa.Array) -> bool:
    """Whether these are numerals, and write no whole number without a point."""
    is_text = cells.type == pa.string()
    return is_text and not pc.any(pc.match_substring_regex(cells, r"^-?\d+$")).as_py()


class _Sieve:
    """Holds no source, so that it can be sent to other machines."""

    def __init__(
        self, condition: Condition, request: Request, schema: Schema, padded: set[str]
    ) -> None:
        self._condition, self._request, self._padded = condition, request, padded
        self._kinds = {name: schema.kind(name) for name in condition.columns}
        cells = tuple(dict.fromkeys(request.cells + condition.columns))
        rows = min(2**17, _CELLS_AT_ONCE // max(len(request.numbers) + len(cells), 1))
        self.wider = replace(request, cells=cells, block_rows=max(request.block_rows, rows))
        self._translations: dict[tuple[Operand, ...], tuple[str, list[Fault]]] = {}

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

        arrays, operands = {"place": np.arange(count)}, {}
        for place, (name, kind) in enumerate(self._kinds.items()):
            operand, own = operand_of(cells[name], f"c{place}", kind)
            operands[name] = replace(operand, pads_whole_numbers=name in self._padded)
            arrays |= own
        try:
            table = local_engine().from_arrow(pa.table(arrays))
            if (key := tuple(operands.values())) not in self._translations:
                type_of = partial(type_in, table)
                self._translations[key] = translate(self._condition, "duckdb", operands, type_of)
            test, faults = self._translations[key]
            for fault in faults:
                fault.raise_for(table.filter(fault.rows).project(fault.cell).limit(1).fetchall())
            return np.asarray(table.filter(test).project("place").fetchnumpy()["place"])
        except duckdb.Error as error:
            raise self._condition.failed(error) from None
