"""The array types in use."""

import math
from numbers import Integral
from typing import Any

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Ints = NDArray[np.integer[Any]]
Bools = NDArray[np.bool_]
# One of SciPy's sparse arrays, which have no type annotations.
Sparse = Any


def is_sparse(matrix: object) -> bool:
    """Told without SciPy, which is slow to import. AnnData's dense views have `toarray` too."""
    return hasattr(type(matrix), "tocsr")


def dense(matrix: Any) -> Any:
    return matrix.toarray() if is_sparse(matrix) else matrix


def usual_type(dtype: Any) -> Any:
    """The nearest that pandas and Arrow take: in the machine's byte order, and no long double."""
    if not isinstance(dtype, np.dtype) or dtype.kind not in "iuf":
        return dtype
    return np.dtype(f"{dtype.kind}{min(dtype.itemsize, 8)}")


def density_of(matrix: Any) -> float:
    """The share of cells that are stored: all of them, unless it is a sparse matrix."""
    stored = getattr(matrix, "nnz", None)
    return int(stored) / max(math.prod(matrix.shape), 1) if isinstance(stored, Integral) else 1.0


def row_range(matrix: Any, rows: slice, *, copy: bool = True) -> Any:
    """`matrix[rows]` for consecutive rows. SciPy's own slice of a CSR matrix tests every cell.

    Without `copy` such a piece shares the matrix's cells, which SciPy may sort in place.
    """
    if not is_sparse(matrix) or matrix.format != "csr":
        return matrix[rows]
    starts = matrix.indptr[rows.start : rows.stop + 1]
    piece, cells = type(matrix)((len(starts) - 1, matrix.shape[1])), slice(starts[0], starts[-1])
    piece.data, piece.indices = matrix.data[cells], matrix.indices[cells]
    piece.indptr = starts - starts[0]
    return piece.copy() if copy else piece


def take_rows(values: Floats, rows: Ints) -> Floats:
    """Some rows of columns × rows, copied in the memory order that they have."""
    if is_sparse(values):
        return values[:, rows]
    by_rows = values.strides[0] < values.strides[1]
    return values.T[rows].T if by_rows else values.take(rows, axis=1)


def submatrix(matrix: np.ndarray, rows: Ints, columns: Ints) -> np.ndarray:
    """`matrix[np.ix_(rows, columns)]`, twice as fast where the columns are many."""
    if len(columns) < 200:
        return matrix[np.ix_(rows, columns)]  # type: ignore[no-any-return]
    block, columns = np.empty((len(rows), len(columns)), matrix.dtype), columns.astype(np.intp)
    for row, own in zip(rows.tolist(), block, strict=True):
        matrix[row].take(columns, out=own, mode="wrap")  # The default mode would buffer.
    return block
