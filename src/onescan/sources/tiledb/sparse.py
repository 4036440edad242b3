"""Reading a sparse array: its cells once, in stored order, dealt out to blocks of rows."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np

from onescan.core.arrays import Floats, Ints
from onescan.core.errors import DataError
from onescan.sources.tiledb.matrix import Matrix, Pending, cut, runs
from onescan.sources.tiledb.spill_buffer import SpillBuffer

# `place` counts along a block's rows, one after another.
_CELL = np.dtype([("place", np.int64), ("value", np.float64)])
_MOST_RANGES = 1000
_STRIPE_CELLS = 2**22


class SparseMatrix(Matrix):
    def blocks(self, wanted: Ints, block_rows: int) -> Iterator[Pending]:
        slots = np.full(self.columns.size, -1)
        slots[wanted] = np.arange(len(wanted))
        for stripe in self._stripes(block_rows):
            blocks = cut(stripe, block_rows)
            with SpillBuffer() as spill:
                for rows, columns, values in self._cells(stripe, wanted):
                    kept = slots[columns] >= 0
                    places = (rows[kept] - stripe.start) * len(wanted) + slots[columns[kept]]
                    _deal(places, values[kept], len(blocks[0]) * len(wanted), spill)
                for at, block in enumerate(blocks):
                    yield block, partial(self._filled, spill.take(at), block, wanted)

    def remarks(self) -> tuple[str, ...]:
        if self.rows.keys is not None:
            return ()
        first, last = map(int, self.array.nonempty_domain()[self.rows.index])
        if not (empty := self.rows.size - (last - first + 1)):
            return ()
        return (f"Counted as zeros the rows without a cell at the array's ends: {empty:,}.",)

    def _stripes(self, block_rows: int) -> list[range]:
        """Runs of rows whose cells are stored together, which may be no fewer than all of them."""
        rows, columns, schema = self.rows, self.columns, self.array.schema
        if rows.keys is not None:
            return [range(rows.size)]
        one_across = columns.keys is not None or columns.tile >= columns.offset + columns.size
        if one_across and self.rows_lead(schema.cell_order):
            step = 1
        elif one_across or self.rows_lead(schema.tile_order):
            step = rows.tile
        else:
            return [range(rows.size)]
        height = max(block_rows, _STRIPE_CELLS // columns.size)
        return rows.stripes(step * max(1, height // step))

    def _cells(self, stripe: range, wanted: Ints) -> Iterator[tuple[Ints, Ints, Floats]]:
        if not len(wanted):
            return
        name, rows, columns = self.attribute.name, self.rows, self.columns
        down = slice(None) if rows.keys is not None else rows.between(stripe.start, stripe.stop)
        query = self.array.query(attrs=[name], coords=True, order="U", return_incomplete=True)
        indexer = query.multi_index[self.oriented(down, self._ranges(wanted))]
        for cells in indexer:
            values = cells[name].astype(np.float64)
            if (nulls := self.nulls(indexer)) is not None:
                values[nulls] = np.nan
            yield rows.positions(cells[rows.name]), columns.positions(cells[columns.name]), values

    def _ranges(self, wanted: Ints) -> Any:
        """A selection that covers the wanted columns, and no others where that is quicker."""
        keys = self.columns.keys
        if keys is not None:
            return list(keys[wanted]) if len(wanted) <= _MOST_RANGES else slice(None)
        pieces = runs(wanted) if (np.diff(wanted) > 1).sum() < _MOST_RANGES else [wanted]
        return [self.columns.between(run[0], run[-1] + 1) for run in pieces]

    def _filled(self, pieces: list[np.ndarray], rows: range, wanted: Ints) -> Floats:
        cells = np.concatenate([np.empty(0, _CELL), *pieces])
        if self.array.schema.allows_duplicates:
            places = np.sort(cells["place"])
            for place in places[1:][places[1:] == places[:-1]][:1]:
                row, slot = divmod(place, len(wanted))
                raise DataError(
                    f"Row {rows[row] + 1:,} of {self.title} has more than one value in column "
                    f"{wanted[slot] + 1:,}. Write the array again with one value for each cell."
                )
        values = np.zeros(len(rows) * len(wanted))
        values[cells["place"]] = cells["value"]
        return values.reshape(len(rows), len(wanted)).T


def _deal(places: Ints, values: Floats, block_cells: int, spill: SpillBuffer) -> None:
    if not len(places):
        return
    cells = np.empty(len(places), _CELL)
    blocks, cells["place"] = np.divmod(places, block_cells)
    cells["value"] = values
    order = np.argsort(blocks, kind="stable")
    for chosen in np.split(order, np.flatnonzero(np.diff(blocks[order])) + 1):
        spill.put(int(blocks[chosen[0]]), cells[chosen])
