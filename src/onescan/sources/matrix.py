"""Matrices of numbers, dense or sparse, and tables turned on their side."""

import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import closing
from dataclasses import replace
from functools import partial
from itertools import filterfalse, repeat
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from onescan.core import memory
from onescan.core.arrays import (
    Floats,
    Ints,
    Sparse,
    dense,
    density_of,
    is_sparse,
    row_range,
    usual_type,
)
from onescan.core.errors import ColumnError, DataError
from onescan.core.names import array_names, as_tuple, numbered_repeats, unused_name, without
from onescan.core.words import listed
from onescan.sources.arrow import labelled
from onescan.sources.base import Block, Kind, Part, Request, Schema, Source, numbered
from onescan.sources.frame import FrameSource, as_slice, cut
from onescan.sources.genes import ANNOTATION, unassigned_among
from onescan.sources.options import SourceOptions
from onescan.summary.rows import Rows
from onescan.summary.terms import Terms

_STRIPE_CELLS = 2**25


class MatrixSource(Source):
    """Anything that slices as a rows × columns array, and a frame of other columns `beside` it."""

    def __init__(
        self,
        matrix: Any,
        columns: Sequence[str],
        title: str,
        beside: pd.DataFrame | None = None,
        id: str | None = None,
        remarks: tuple[str, ...] = (),
    ) -> None:
        self.title, self._matrix, self._remarks = title, matrix, remarks
        self._layout = Terms(columns := as_tuple(columns))
        self.density = density_of(matrix)
        self._beside = None if beside is None else FrameSource(beside, None, title)
        self._side = side = Schema((), title) if self._beside is None else self._beside.schema
        label = [] if side.label is None else [side.label]
        names = side.names + columns if side.names else columns
        self._schema = labelled(names, side.kinds, title, id, label, side.names, columns)

    @property
    def schema(self) -> Schema:
        return self._schema

    def estimated_rows(self) -> int:
        return int(self._matrix.shape[0])

    def remarks(self) -> tuple[str, ...]:
        return self._remarks

    def rows_in_memory(self, numbers: tuple[str, ...]) -> Rows | None:
        matrix, beside = self._matrix, set(self._side.names)
        is_plain = isinstance(matrix, np.ndarray) and not np.ma.isMaskedArray(matrix)
        if not is_plain or (beside and not beside.isdisjoint(numbers)):
            return None
        return Rows(self._layout, np.asarray(matrix).T)

    def parts(self, request: Request) -> Iterator[Part]:
        place = self._layout.position
        places = np.fromiter(map(place.get, request.numbers, repeat(-1)), np.int64)
        own, others = np.flatnonzero(places >= 0), np.flatnonzero(places < 0)
        beside: Callable[[slice], Block] = self._no_columns
        if self._beside is not None:
            numbers = tuple(request.numbers[at] for at in others)
            beside = self._beside.reader(
                numbers, (*filterfalse(place.__contains__, request.cells),)
            )
        cells = {name: place[name] for name in request.cells if name in place}
        read = partial(
            self._read, as_slice(places[own]), own, others, cells, beside, request.sparse
        )
        if not isinstance(self._matrix, np.ndarray):  # Its rows are copied with all their columns.
            most = max(8, int(_STRIPE_CELLS / max(self._layout.width * self.density, 1)))
            request = replace(request, block_rows=min(request.block_rows, most))
        return cut(self.estimated_rows(), request, read)

    def _no_columns(self, rows: slice) -> Block:
        count = rows.stop - rows.start
        return Block(np.empty((0, count)), {}, self.title, numbered(rows.start, count))

    def _read(
        self,
        columns: slice | Ints,
        own: Ints,
        others: Ints,
        cells: Mapping[str, int],
        beside: Callable[[slice], Block],
        stays_sparse: bool,
        rows: slice,
    ) -> Block:
        stripe, side = row_range(self._matrix, rows), beside(rows)
        own_cells = {
            name: pa.array(_dense(stripe[:, at : at + 1]).ravel(), from_pandas=True)
            for name, at in cells.items()
        }
        piece = _sparse_columns(stripe, columns) if stays_sparse else _floats(stripe[:, columns])
        values = piece.T
        if len(others) and stays_sparse:
            from scipy import sparse

            values = sparse.vstack([values, _sparse(side.values.T).T], "csc")
            values = values[np.argsort(np.r_[own, others])]
        elif len(others):
            both = np.empty((len(own) + len(others), len(side)), order="F")
            both[own], both[others] = values, side.values
            values = both
        return Block(values, {**side.cells, **own_cells}, self.title, side.row_numbers)


def _dense(piece: Any) -> Any:
    piece = dense(piece)
    return piece.astype(usual_type(piece.dtype), copy=False)


def _sparse(piece: Any) -> Sparse:
    from scipy import sparse

    matrix = sparse.csr_array(piece, dtype=float)
    matrix.sum_duplicates()
    return matrix


def _sparse_columns(stripe: Any, columns: slice | Ints) -> Sparse:
    """No cell is stored twice, but a row's cells may be in any order. `stripe` is overwritten."""
    every = np.arange(stripe.shape[1])
    if not np.array_equal(np.sort(wanted := every[columns]), every):
        return _sparse(stripe[:, columns])
    # Another order, as with the response last, only renumbers the cells.
    matrix = _sparse(stripe)
    places = np.argsort(wanted).astype(matrix.indices.dtype)
    return type(matrix)((matrix.data, places.take(matrix.indices), matrix.indptr), matrix.shape)


def _floats(piece: Any) -> Floats:
    """A copy, in the piece's own memory order."""
    floats: Floats = np.asarray(np.ma.filled(dense(piece).astype(float), np.nan))
    return floats


def open_matrix(data: Any, opening: SourceOptions) -> Source:
    """A NumPy or SciPy array, whose columns are `x0`, `x1` and so on."""
    matrix = data if is_sparse(data) or np.ma.isMaskedArray(data) else _array(data)
    if matrix.ndim not in (1, 2):
        raise DataError(f"The array has {matrix.ndim} dimensions. A table has rows and columns.")
    matrix = matrix.reshape(-1, 1) if matrix.ndim == 1 else matrix
    matrix = by_rows(matrix.T if opening["transposed"] else matrix)
    names = array_names(matrix.shape[1])
    if matrix.dtype.kind in "biuf":
        return MatrixSource(matrix, names, "the array", id=opening["id"])
    if matrix.dtype.kind != "O":
        raise DataError(f"The array holds {matrix.dtype.name} values, not real numbers.")
    return FrameSource(pd.DataFrame(matrix, columns=[*names]), opening["id"], "the array")


def _array(data: Any) -> Any:
    if isinstance(data, np.ndarray):
        return np.asarray(data)
    try:
        return np.asarray(data, dtype=float)
    except (ValueError, TypeError) as error:
        raise DataError("A list must hold paths, or rows of numbers of one length.") from error


def by_rows(matrix: Any) -> Any:
    """The matrix in a form whose rows are quick to slice."""
    if not is_sparse(matrix):
        return matrix
    matrix = matrix.tocsr()
    if matrix.dtype == bool and not matrix.has_canonical_format:
        matrix = matrix.copy()
        matrix.sum_duplicates()  # As floats, a cell that is stored twice would be 2.
    return matrix


def transpose(table: Source) -> Source:
    """A table with a variable in each row, named by its label or else its first text column."""
    schema = table.schema
    texts = [name for name in schema.names if schema.kind(name) is Kind.TEXT]
    key = schema.label if schema.label is not None else next(iter(texts), None)
    numbers = tuple(name for name in schema.names if schema.kind(name) is Kind.NUMBER)
    samples = without(numbers, about := [*filter(re.compile(ANNOTATION).fullmatch, numbers)])
    if not samples:
        raise ColumnError(f"{table.title} has no numeric column to turn into a row.")
    values, cells = _whole(table, Request(samples, () if key is None else (key,)))
    if None in cells:
        raise ColumnError(f"Row {cells.index(None) + 1:,} of {table.title} has no name in {key!r}.")
    names = [*map(str, cells)] or [f"x{row}" for row in range(values.shape[1])]
    rest = [name for name in schema.kinds if name != key]
    unassigned = unassigned_among(names)
    if unassigned:
        values = values[:, ~np.isin(names, unassigned)]
    names, renamed = numbered_repeats(without((*names,), unassigned))
    left_out = {"numbers": rest, "samples": about, "genes": unassigned}
    remarks = (
        *(
            f"Left out {listed(some)} before transposing: not {kind}."
            for kind, some in left_out.items()
            if some
        ),
        *(f"{remark} in {table.title}." for remark in renamed),
    )
    beside = pd.DataFrame(index=pd.Index(samples, name=unused_name("sample", names)))
    return MatrixSource(values, names, f"{table.title} (transposed)", beside, remarks=remarks)


def _whole(table: Source, request: Request) -> tuple[Floats, list[object]]:
    job, hint = f"Transposing {table.title}", "Store it with a variable in each column."
    memory.require(16.0 * (table.estimated_rows() or 0) * len(request.numbers), job, hint)
    with closing(table.map(request, list)) as parts:
        blocks = [block for part in parts for block in part]
    values = np.hstack([np.empty((len(request.numbers), 0)), *(block.values for block in blocks)])
    columns = (column for block in blocks for column in block.cells.values())
    return values, [cell for column in columns for cell in column.to_pylist()]
