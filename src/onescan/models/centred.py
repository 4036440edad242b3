"""Held rows less their means, known by their products with a few vectors."""

from collections.abc import Callable
from dataclasses import replace
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from onescan.core import memory
from onescan.core.arrays import Floats, Sparse, is_sparse, row_range
from onescan.core.threads import ordered_map
from onescan.summary import sparse
from onescan.summary.moments import is_constant, overflow_is_checked_later
from onescan.summary.packed import Packed
from onescan.summary.packed_rows import PackedRows
from onescan.summary.rows import Rows, stripes

# Centring after a product costs digits: with mean² this many times the variance, four at most.
_FAR = 1e4
_LEAST_CELLS, _MOST_STRIPES = 2**19, 8
# With fewer non-zeros, SciPy has finished before a kernel three times as fast has loaded.
_LEAST_COMPILED_CELLS = 2**21


class Centred(NamedTuple):
    """The columns × rows matrix A of √weight · (value − mean)."""

    mean: Floats
    squares: Floats
    # V·A for vectors × columns, and V·Aᵀ for vectors × rows.
    mix_columns: Callable[[Floats], Floats]
    mix_rows: Callable[[Floats], Floats]


@overflow_is_checked_later
def centred(rows: Rows, threads: int) -> Centred:
    """A packed, sparse or read-only matrix is left alone, and each product is centred instead."""
    if isinstance(rows, PackedRows):
        return _of_packed(rows.as_held(), rows.weights, threads)
    values, weights = rows.matrix(), rows.weights_or_ones
    roots, weight = np.sqrt(weights), float(weights.sum())
    if is_sparse(values):
        values, origin = sparse.shifted(values, rows.weights)
        values = values if rows.weights is None else sparse.times_rows(values, roots)
    elif values.flags.writeable or rows.weights is not None:
        return _centred_in_place(_writable(values), rows.weights, threads)
    else:
        origin = np.zeros(len(values))
    matrix = Striped(values, threads)
    offset, raw = matrix.mix_rows(roots[None])[0] / weight, matrix.squares()
    mean, squares = origin + offset, np.maximum(raw - weight * offset**2, 0)
    if not is_sparse(values) and (raw > _FAR * squares).any():
        return _centred_in_place(_writable(values), None, threads)
    squares[is_constant(mean, squares, weight)] = 0
    return Centred(
        mean,
        squares,
        lambda vectors: matrix.mix_columns(vectors) - np.outer(vectors @ offset, roots),
        lambda vectors: matrix.mix_rows(vectors) - np.outer(vectors @ roots, offset),
    )


def _of_packed(matrix: Packed, weights: Floats | None, threads: int) -> Centred:
    from onescan.models import packed  # Numba is slow to import.

    counts = np.ones(matrix.shape[1]) if weights is None else weights
    mean, squares = packed.moments(matrix, counts, threads)
    squares[is_constant(mean, squares, counts.sum())] = 0
    # Unlike a dosage, any other column may have a huge mean.
    origin, roots = np.where(matrix.slots < 0, mean, 0), np.sqrt(counts)
    matrix = replace(matrix, dense=matrix.dense - mean[matrix.dense_columns, None])
    offset = mean - origin
    offset[matrix.dense_columns] = matrix.dense @ counts / counts.sum()

    def mix_columns(vectors: Floats) -> Floats:
        mixed: Floats = packed.times(matrix, vectors.T, threads).T - (vectors @ offset)[:, None]
        return mixed * roots

    def mix_rows(vectors: Floats) -> Floats:
        # Vectors with a weighted sum of zero see no mean.
        level = vectors * roots - np.outer(vectors @ roots, counts / counts.sum())
        return packed.transposed_times(matrix, level.T, threads).T

    return Centred(mean, squares, mix_columns, mix_rows)


def _writable(values: Floats) -> Floats:
    if values.flags.writeable:
        return values
    memory.require(values.nbytes, "Centring a copy of the array", "Name fewer columns.")
    return values.copy("K")


def _centred_in_place(values: Floats, weights: Floats | None, threads: int) -> Centred:
    matrix = Striped(values, threads)
    return Centred(*centre_in_place(values, weights), matrix.mix_columns, matrix.mix_rows)


@overflow_is_checked_later
def centre_in_place(matrix: Floats, weights: Floats | None) -> tuple[Floats, Floats]:
    """Leave √weight · (value − mean) in columns × rows. Returns the means and sums of squares."""
    counts = np.ones(matrix.shape[1]) if weights is None else weights
    mean, squares = np.empty(len(matrix)), np.empty(len(matrix))
    for stripe in stripes(*matrix.shape):
        values = matrix[stripe]
        # Measured from one of its own values, a column with a huge mean keeps its digits.
        first = values[:, 0].copy()
        values -= first[:, None]
        offset = values @ counts / counts.sum()
        values -= offset[:, None]
        if weights is not None:
            values *= np.sqrt(weights)
        mean[stripe], squares[stripe] = first + offset, np.einsum("ij,ij->i", values, values)
    constant = is_constant(mean, squares, counts.sum())
    matrix[constant] = squares[constant] = 0
    return mean, squares


class Striped:
    """Columns × rows, dense or sparse, cut for threads in a way that ignores their number."""

    def __init__(self, values: Floats | Sparse, threads: int) -> None:
        self._threads, self._by_rows = threads, is_sparse(values) or np.isfortran(values)
        lines: Any = values.T if self._by_rows else values
        self._compiled = is_sparse(lines) and lines.size >= _LEAST_COMPILED_CELLS
        # Each stripe also costs a pass over the vectors.
        least = max(_LEAST_CELLS, 50 * lines.shape[1])
        count = int(np.clip(lines.size // least, 1, min(_MOST_STRIPES, lines.shape[0])))
        cuts = [
            slice(*ends) for ends in pairwise(np.linspace(0, lines.shape[0], count + 1, dtype=int))
        ]
        self._pieces = [(cut, row_range(lines, cut, copy=not self._compiled)) for cut in cuts]

    def mix_columns(self, vectors: Floats) -> Floats:
        return self._along(vectors) if self._by_rows else self._across(vectors)

    def mix_rows(self, vectors: Floats) -> Floats:
        return self._across(vectors) if self._by_rows else self._along(vectors)

    def squares(self) -> Floats:
        """Each column's sum of squares."""

        @overflow_is_checked_later
        def of(_: slice, piece: Any) -> Floats:
            if is_sparse(piece):
                return np.bincount(piece.indices, piece.data**2, piece.shape[1]).astype(float)
            return np.asarray(np.einsum("ij,ij->j" if self._by_rows else "ij,ij->i", piece, piece))

        return np.sum(self._each(of), axis=0) if self._by_rows else np.hstack(self._each(of))

    def _along(self, vectors: Floats) -> Floats:
        return np.hstack(self._each(lambda _, piece: self._times(vectors, piece, True)))

    def _across(self, vectors: Floats) -> Floats:
        first, *others = self._each(lambda cut, piece: self._times(vectors[:, cut], piece, False))
        for other in others:
            first += other
        return first

    def _times(self, vectors: Floats, piece: Any, transposed: bool) -> Floats:
        if not self._compiled:
            return np.asarray(vectors @ (piece.T if transposed else piece))
        from onescan.models.kernels.jit import prepare
        from onescan.models.kernels.sparse import add_product
        from onescan.models.packed import cache_lines

        found, given = [], cache_lines(vectors.shape[1], float)
        for start in range(0, len(vectors), lanes := given.shape[1]):
            own, totals = (
                vectors[start : start + lanes],
                cache_lines(piece.shape[not transposed], float),
            )
            given[:, : len(own)] = own.T
            arguments = piece.indptr, piece.indices, piece.data, not transposed, given, totals
            prepare(add_product, *arguments)(*arguments)
            found.append(totals[:, : len(own)])
        return (np.hstack(found) if found[1:] else found[0]).T

    def _each(self, work: Callable[[slice, Any], Floats]) -> list[Floats]:
        if len(self._pieces) == 1:
            return [work(*self._pieces[0])]
        return [*ordered_map(lambda piece: work(*piece), self._pieces, self._threads)]
