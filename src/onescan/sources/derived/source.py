"""Any source with further columns, which are computed on each of its blocks."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from onescan.core.arrays import Ints
from onescan.core.inputs import inputs_of, with_inputs
from onescan.core.names import without
from onescan.sources.base import Block, Request, Schema, Source
from onescan.sources.blockwise import BlockStep, Blockwise
from onescan.sources.derived.values import Evaluator
from onescan.summary.expression import Definitions, leaves
from onescan.summary.packed import Packed


def with_columns(
    table: Source, definitions: Definitions, groups: Mapping[str, tuple[str, ...]] | None = None
) -> Source:
    """The table with these columns too, computed in its engine if that can."""
    if not definitions:
        return table
    schema = table.schema.with_columns(definitions, groups or {})
    return with_inputs(table.deriving(schema) or Derived(table, schema), inputs_of(table))


@dataclass(frozen=True, eq=False)
class _Deriving(BlockStep):
    asked: Request
    definitions: Definitions
    is_new: bool

    def __call__(self, block: Block) -> Block:
        own, asked = self.definitions, self.asked
        numbers = dict(zip(self.read.numbers, block.values, strict=True))
        evaluator = Evaluator(block, numbers, is_strict=self.is_new)
        values = np.empty((len(asked.numbers), len(block)))
        for at, name in enumerate(asked.numbers):
            values[at] = evaluator.numbers(name, own[name]) if name in own else numbers[name]
        computed = evaluator.sides if self.is_new else evaluator.cells
        cells = {
            name: computed(name, own[name]) if name in own else block.cells[name]
            for name in asked.cells
        }
        return replace(block, values=values, cells=cells)


class Derived(Blockwise):
    """In rows to score, a level that a term lacks is an error and a pair keeps its sides."""

    def __init__(self, table: Source, schema: Schema, is_new: bool = False) -> None:
        super().__init__(table)
        self._schema, self._is_new = schema, is_new

    @property
    def schema(self) -> Schema:
        return self._schema

    def deriving(self, schema: Schema) -> "Derived":
        return Derived(self._table, schema, self._is_new)

    def packed_calls(self, names: Sequence[str], rows: Ints) -> Packed | None:
        return self._table.packed_calls(names, rows)

    def _step(self, request: Request) -> _Deriving:
        known = self._schema.definitions
        own = {name: known[name] for name in (*request.numbers, *request.cells) if name in known}
        inputs = [leaf for expression in own.values() for leaf in leaves(expression)]
        numbers = [leaf[1] for leaf in inputs if leaf[0] == "number"]
        cells = [leaf[1] for leaf in inputs if leaf[0] != "number"]
        read = replace(
            request,
            numbers=tuple(dict.fromkeys((*without(request.numbers, own), *numbers))),
            cells=tuple(dict.fromkeys((*without(request.cells, own), *cells))),
            verbatim=request.verbatim.difference(own, cells),
        )
        return _Deriving(read, request, own, self._is_new)
