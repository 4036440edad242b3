"""One attribute of an open array, seen as rows and columns."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from onescan.core.arrays import Bools, Floats, Ints
from onescan.sources.tiledb.axes import Axis

# A block's rows, and the call that gives its columns × rows on a worker thread.
Pending = tuple[range, Callable[[], Floats]]


@dataclass(frozen=True, eq=False)
class Matrix(ABC):
    array: Any
    attribute: Any
    rows: Axis
    columns: Axis
    title: str

    @abstractmethod
    def blocks(self, wanted: Ints, block_rows: int) -> Iterator[Pending]:
        """The columns at the ascending positions `wanted`, for all the rows in order."""

    def remarks(self) -> tuple[str, ...]:
        return ()

    def rows_lead(self, order: str) -> bool:
        """Whether a tile or cell order finishes one row before it starts the next."""
        return order == ("row-major", "col-major")[self.rows.index]

    def oriented(self, rows: object, columns: object) -> tuple[object, object]:
        """A selection in the order of the array's dimensions."""
        return (columns, rows) if self.rows.index else (rows, columns)

    def nulls(self, indexer: Any) -> Bools | None:
        """Which cells of the indexer's last result are null. `multi_index` leaves that out."""
        if not self.attribute.isnullable:
            return None
        nulls: Bools = indexer.pyquery.results()[self.attribute.name][2] == 0
        return nulls


def cut(stripe: range, most: int) -> list[range]:
    """Blocks of at most `most` rows. All but the last are as long as the first."""
    length = math.ceil(len(stripe) / math.ceil(len(stripe) / most))
    return [stripe[start : start + length] for start in range(0, len(stripe), length)]


def runs(positions: Ints) -> list[Ints]:
    """Ascending positions, split wherever one is skipped."""
    return np.split(positions, np.flatnonzero(np.diff(positions) > 1) + 1) if len(positions) else []
