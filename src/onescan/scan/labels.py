"""Cells as factor levels and as groups."""

import datetime
from collections.abc import Hashable, Iterable, Iterator
from decimal import Decimal

import numpy as np
import pyarrow as pa

from onescan.core.arrays import Ints
from onescan.summary.layout import level_order


def group_value(cell: object) -> Hashable:
    """A cell as a dictionary key that is the same from every source: 2.0 is 2."""
    if isinstance(cell, float | Decimal):
        return int(cell) if float(cell).is_integer() else float(cell)
    return cell if cell is None or isinstance(cell, int | datetime.date) else str(cell)


def level_name(cell: object) -> str:
    return str(cell).lower() if isinstance(cell, bool) else str(group_value(cell))


def coded(column: pa.Array) -> tuple[tuple[str, ...], Ints]:
    """A factor's sorted levels, and each row's code. A gap's is −1."""
    encoded = column.dictionary_encode()
    names = [level_name(cell) for cell in encoded.dictionary.to_pylist()]
    levels = tuple(sorted(set(names), key=level_order))
    code_of = {level: code for code, level in enumerate(levels)}
    codes = np.array([*(code_of[name] for name in names), -1])
    return levels, codes[encoded.indices.fill_null(-1).to_numpy()]


def grouped(columns: Iterable[pa.Array]) -> Iterator[tuple[tuple[Hashable, ...], Ints]]:
    """Each distinct combination of the columns' values, with its rows in order."""
    encoded = [column.dictionary_encode(null_encoding="encode") for column in columns]
    codes = np.array([column.indices.to_numpy() for column in encoded])
    values = [[group_value(cell) for cell in column.dictionary.to_pylist()] for column in encoded]
    order = np.lexsort(codes)
    starts = np.flatnonzero(np.diff(codes[:, order]).any(axis=0)) + 1
    for rows in np.split(order, starts):
        yield (
            tuple(found[code] for found, code in zip(values, codes[:, rows[0]], strict=True)),
            rows,
        )
