"""Tables already in memory: NumPy, pandas, Polars and Arrow."""

from collections.abc import Iterator
from functools import cached_property, partial

import numpy as np
import pyarrow as pa

from onescan.sources.arrow import columns_to_read, parts_of, schema_of
from onescan.sources.base import Block, Part, Request, Schema, Source, numbered


class ArraySource(Source):
    """A rows × columns array, whose columns are `x0`, `x1` and so on."""

    title = "the array"

    def __init__(self, array: np.ndarray) -> None:
        self._array = array

    @cached_property
    def schema(self) -> Schema:
        return Schema(tuple(f"x{column}" for column in range(self._array.shape[1])))

    def estimated_rows(self) -> int:
        return len(self._array)

    def parts(self, request: Request) -> Iterator[Part]:
        columns = np.array([int(name[1:]) for name in request.numbers], dtype=int)

        def read(start: int) -> list[Block]:
            rows = self._array[start : start + request.block_rows]
            cells = {
                name: pa.array(rows[:, int(name[1:])], from_pandas=True) for name in request.cells
            }
            values = rows.take(columns, axis=1).astype(float, copy=False).T
            return [Block(values, cells, self.title, numbered(start, len(rows)))]

        return (partial(read, at) for at in range(0, len(self._array), request.block_rows))


class TableSource(Source):
    title = "the table"

    def __init__(self, table: pa.Table, id: str | None = None) -> None:
        self._table, self._id = table, id

    @cached_property
    def schema(self) -> Schema:
        return schema_of(self._table.schema, self.title, self._id)

    def estimated_rows(self) -> int:
        return int(self._table.num_rows)

    def parts(self, request: Request) -> Iterator[Part]:
        batches = self._table.select(columns_to_read(request)).to_batches()
        return parts_of(batches, request, self.title)
