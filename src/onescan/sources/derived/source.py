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
from onescan.summary.levels import LevelIndex
from onescan.summary.packed import Packed

# The levels that a model knows of each term such as a^b.
Pairs = Mapping[str, LevelIndex]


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
    pairs: Pairs | None

    def __call__(self, block: Block) -> Block:
        own, asked = self.definitions, self.asked
        numbers = dict(zip(self.read.numbers, block.values, strict=True))
        evaluator = Evaluator(block, numbers, is_strict=self.pairs is not None)
        values = np.empty((len(asked.numbers), len(block)))
        for at, name in enumerate(asked.numbers):
            values[at] = evaluator.numbers(name, own[name]) if name in own else numbers[name]
        pairs = self.pairs or {}
        cells = {
            name: evaluator.cells(name, own[name], pairs.get(name))
            if name in own
            else block.cells[name]
            for name in asked.cells
        }
        return replace(block, values=values, cells=cells)


class Derived(Blockwise):
    """New rows come with their model's `pairs`. In those, a level that a term lacks is an error."""

    def __init__(self, table: Source, schema: Schema, pairs: Pairs | None = None) -> None:
        super().__init__(table)
        self._schema, self._pairs = schema, pairs

    @property
    def schema(self) -> Schema:
        return self._schema

    def deriving(self, schema: Schema) -> "Derived":
        return Derived(self._table, schema, self._pairs)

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
        return _Deriving(read, request, own, self._pairs)
