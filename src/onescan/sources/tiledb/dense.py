"""Reading a dense array: each tile that holds a wanted column, whole and once."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import numpy as np

from onescan.core import memory
from onescan.core.arrays import Bools, Floats, Ints
from onescan.core.errors import DataError
from onescan.sources.tiledb.matrix import Matrix, Pending, cut, runs
from onescan.sources.tiledb.spill_buffer import SpillBuffer

READ_CELLS = 2**21
# TileDB's defaults for uint8 and uint16, which data may hold too.
_UNSIGNED_FILLS = (255, 65535)


@dataclass(frozen=True, eq=False)
class DenseMatrix(Matrix):
    # TileDB's list of the writes that made the array.
    fragments: Any

    def blocks(self, wanted: Ints, block_rows: int) -> Iterator[Pending]:
        rows, columns = self.rows, self.columns
        width, tile_rows = min(columns.tile, columns.size), min(rows.tile, rows.size)
        memory.require(
            8.0 * width * tile_rows
            + 2.0 * self.attribute.dtype.itemsize * columns.tile * rows.tile,
            f"One tile of {self.title}",
            "Write the array again with smaller tiles.",
        )
        tiles = self._tiles_of(wanted)
        touched = np.unique(tiles)
        height = rows.tile * max(1, READ_CELLS // (rows.tile * width * max(len(touched), 1)))
        most = max(1, READ_CELLS // (min(height, rows.size) * width))
        groups = [
            wanted[slice(*np.searchsorted(tiles, [run[at], run[at : at + most][-1] + 1]))]
            for run in runs(touched)
            for at in range(0, len(run), most)
        ]
        for stripe in rows.stripes(height):
            yield from self._blocks_of(stripe, groups, cut(stripe, block_rows))

    def _tiles_of(self, wanted: Ints) -> Ints:
        return (wanted + self.columns.offset % self.columns.tile) // self.columns.tile

    def _blocks_of(
        self, stripe: range, groups: list[Ints], blocks: list[range]
    ) -> Iterator[Pending]:
        with SpillBuffer() as spill:
            for group in groups:
                values = self._read(stripe, range(group[0], group[-1] + 1))
                if len(values) > len(group):
                    values = values[group - group[0]]
                for at, rows in enumerate(blocks):
                    spill.put(at, values[:, rows.start - stripe.start : rows.stop - stripe.start])
            for at, rows in enumerate(blocks):
                yield rows, partial(_stacked, spill.take(at), len(rows))

    def _read(self, rows: range, columns: range) -> Floats:
        # Asked for in the order that they are stored, cells are copied in long runs.
        order = self.array.schema.cell_order
        name = self.attribute.name
        query = self.array.query(attrs=[name], order="C" if order == "row-major" else "F")
        indexer = query.multi_index
        box = self.oriented(
            self.rows.between(rows.start, rows.stop),
            self.columns.between(columns.start, columns.stop),
        )
        cells = indexer[box][name].ravel()
        values: Floats = cells.astype(np.float64, copy=False)
        if (nulls := self.nulls(indexer)) is not None:
            values[nulls] = np.nan
        if self._fill_is_missing:
            values[cells == self._fill] = np.nan
        elif (
            self._fill in _UNSIGNED_FILLS and self._is_consolidated and (cells == self._fill).any()
        ):
            raise DataError(
                f"{self.title} was consolidated, so its cells of {self._fill} could be data or "
                "never written. Read it into a NumPy array, masking those that are missing, or "
                "write it again with a nullable attribute."
            )
        values = values.reshape(len(columns), -1, order="F" if self.rows_lead(order) else "C")
        if not np.isnan(self._fill):
            values[self._unwritten(rows, columns)] = np.nan
        return values

    @cached_property
    def _fill(self) -> Any:
        # TileDB does not tell a nullable attribute's fill value. Any ordinary one stands for it.
        return 0 if self.attribute.isnullable else np.ravel(self.attribute.fill)[0]

    @cached_property
    def _fill_is_missing(self) -> bool:
        """Whether the fill value means missing even in a written cell. 0 or 255 does not."""
        dtype = self.attribute.dtype
        if dtype.kind == "i" and dtype.itemsize < 4 and self._fill == np.iinfo(dtype).min:
            return self._is_consolidated
        return not (np.isnan(self._fill) or 0 <= float(self._fill) < 2**32 - 1)

    @cached_property
    def _is_consolidated(self) -> bool:
        """Consolidation writes the fill value into the holes between fragments."""
        return any(start != end for start, end in self.fragments.timestamp_range)

    @cached_property
    def _written(self) -> list[Ints]:
        """For the rows and then the columns, each fragment's first position and its last."""
        return [
            axis.positions(
                np.array(
                    [box[axis.index] for box in self.fragments.nonempty_domain],
                    dtype=self.array.dim(axis.index).dtype,
                )
            )
            for axis in (self.rows, self.columns)
        ]

    def _unwritten(self, rows: range, columns: range) -> Bools:
        unwritten = np.ones((len(columns), len(rows)), dtype=bool)
        down = (self._written[0] + [0, 1] - rows.start).clip(0, len(rows))
        across = (self._written[1] + [0, 1] - columns.start).clip(0, len(columns))
        for at in np.flatnonzero(np.diff(down) * np.diff(across)):
            unwritten[slice(*across[at]), slice(*down[at])] = False
        return unwritten


def _stacked(pieces: list[Floats], rows: int) -> Floats:
    if len(pieces) == 1:
        return pieces[0]
    return np.concatenate(pieces) if pieces else np.empty((0, rows))
