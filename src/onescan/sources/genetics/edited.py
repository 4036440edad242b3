"""Sources that recode genotypes or phenotypes on their way out."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from onescan.core.arrays import Ints
from onescan.sources.base import Block, Request, Source
from onescan.sources.blockwise import Blockwise, Edit
from onescan.summary.packed import Packed


class _Recoded(Blockwise):
    def __init__(self, table: Source, names: Sequence[str], remarks: tuple[str, ...] = ()) -> None:
        super().__init__(table, remarks)
        self._names = frozenset(names)

    def _asked(self, request: Request) -> tuple[list[int], frozenset[str]]:
        """Of the columns named, the places among the numbers, and the names among the cells."""
        places = [at for at, name in enumerate(request.numbers) if name in self._names]
        return places, self._names.intersection(request.cells)


class ZeroIsMissing(_Recoded):
    """In the columns named, none of which is a variant."""

    def _step(self, request: Request) -> Edit:
        return Edit(request, partial(blanked, 0, *self._asked(request)))

    def packed_calls(self, names: Sequence[str], rows: Ints) -> Packed | None:
        return self._table.packed_calls(names, rows)


def blanked(code: int, places: list[int] | slice, names: frozenset[str], block: Block) -> Block:
    """The block with `code` as a missing value, in the numbers at `places` and the cells named."""
    block.values[places] = np.where(block.values[places] == code, np.nan, block.values[places])
    cells = dict(block.cells)
    for name in names:
        is_code = pc.match_substring_regex(cells[name].cast(pa.string()), rf"^{code}([.,]0*)?$")
        cells[name] = pc.if_else(is_code, pa.scalar(None, cells[name].type), cells[name])
    return replace(block, cells=cells)


class CountingOtherAlleles(_Recoded):
    """The table with 2 − dosage for these variants."""

    def _step(self, request: Request) -> Edit:
        return Edit(request, partial(_swapped, *self._asked(request)))


def _swapped(places: list[int], names: frozenset[str], block: Block) -> Block:
    block.values[places] = 2 - block.values[places]
    cells = {name: pc.subtract(2.0, block.cells[name].cast(pa.float64())) for name in names}
    return replace(block, cells={**block.cells, **cells})
