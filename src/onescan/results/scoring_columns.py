"""Which of a table's columns a model's numbers are, and reading them where they lie in memory."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import pandas as pd

from onescan.core.arrays import Floats, Ints, is_sparse, row_range
from onescan.core.errors import ColumnError
from onescan.core.names import Names, array_names
from onescan.core.words import counted, listed
from onescan.scan.plan import not_numeric
from onescan.sources.base import Kind, Source
from onescan.sources.frame import FrameSource, as_slice
from onescan.sources.matrix import by_rows
from onescan.sources.memory import open_held_table
from onescan.summary.terms import Terms


def numeric_columns(opened: Source, names: tuple[str, ...], by_position: bool) -> dict[str, str]:
    """The data's column for each variable. An array without their names gives them in order."""
    if by_position and _are_in_order(names, opened.schema.names):
        return dict(zip(names, opened.schema.names, strict=True))
    columns = {name: opened.schema.one(name) for name in names}
    for column in filter(opened.schema.kinds.__contains__, columns.values()):
        if opened.schema.kind(column) not in (Kind.NUMBER, Kind.EMPTY):
            raise not_numeric(opened, column, "The model was fitted to numbers there.")
    return columns


def _are_in_order(names: tuple[str, ...], present: Sequence[str]) -> bool:
    if Names(present, "the array").has_all(names):
        return False
    if len(present) != len(names):
        raise ColumnError(
            f"The array has {counted(len(present), 'column')}, and the model needs "
            f"{len(names):,}, in this order: {listed(names)}."
        )
    return True


def reader_in_memory(terms: Terms, data: Any) -> Callable[[slice], Floats] | None:
    """From a range of rows to the terms × those, if the terms are an array's or table's columns.

    The rows must have no label but a pandas index.
    """
    names = terms.numbers
    if not names or terms.levels or terms.products or terms.definitions or terms.log_cpm:
        return None
    if isinstance(data, pd.DataFrame):
        opened = FrameSource(data)
        if opened.schema.label is not None and opened.schema.label in data.columns:
            return None
        return opened.numbers_reader((*numeric_columns(opened, names, False).values(),), False)
    if type(data) is not np.ndarray and not is_sparse(data):
        table = open_held_table(data)
        if table is None or table.schema.label is not None:
            return None
        return table.numbers_reader((*numeric_columns(table, names, False).values(),))
    if data.ndim != 2 or data.dtype.kind not in "biuf":
        return None
    present = array_names(data.shape[1])
    if names != present and Names(present, "the array").has_all(names):
        return matrix_reader(data, as_slice(np.array([int(name[1:]) for name in names])))
    is_whole = names == present or (not is_sparse(data) and _are_in_order(names, present))
    return matrix_reader(data, None) if is_whole else None


def matrix_reader(matrix: Any, columns: slice | Ints | None) -> Callable[[slice], Floats]:
    """The same for these columns of an array, or all. A sparse matrix's pieces stay sparse."""
    matrix = by_rows(matrix)

    def read(rows: slice) -> Floats:
        piece = row_range(matrix, rows)
        piece = piece if columns is None else piece[:, columns]
        values: Floats = piece.T.astype(float, copy=False)
        return values

    return read
