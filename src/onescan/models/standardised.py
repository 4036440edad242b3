"""Held rows, standardised as they are read, so that the table is neither copied nor changed."""

from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass, replace
from functools import reduce
from operator import iadd
from typing import TypeVar

import numpy as np

from onescan.core.arrays import Floats, Ints
from onescan.core.threads import interruptible, ordered_map
from onescan.models.cholesky import forward_solve, independent
from onescan.summary.moments import check_squares, is_constant
from onescan.summary.rows import Rows, stripes

# A stripe and its few temporaries stay in the processor's cache.
_STRIPE_CELLS, _FEWEST_COLUMNS = 2**17, 8

Value = TypeVar("Value")


@dataclass(frozen=True, eq=False)
class StandardisedRows:
    """X = root_weights · (values − values[0] − offset) · scale − basisᵀ·shared, rows × columns.

    A constant column has a `scale` of 0. `basis` is orthonormal.
    """

    values: Floats
    root_weights: Floats
    offset: Floats
    scale: Floats
    basis: Floats
    shared: Floats
    threads: int

    def __len__(self) -> int:
        return len(self.values)

    def columns(self, columns: Ints | slice, rows: slice = slice(None)) -> Floats:
        """Part of X."""
        part = self._scaled(columns, rows)
        if len(self.basis):
            part -= self.basis[:, rows].T @ self.shared[:, columns]
        return part

    def block(self, first: Ints, second: Ints) -> Floats:
        """Part of XᵀX. The basis is projected out of the products, which costs less."""
        left = self._scaled(first)
        right = left if np.array_equal(first, second) else self._scaled(second)
        return left.T @ right - self.shared[:, first].T @ self.shared[:, second]

    def gram(self) -> Floats:
        parts = stripes(len(self), min(self.values.shape[1], 2**9))
        squares = (part.T @ part for part in (self.columns(slice(None), rows) for rows in parts))
        total: Floats = reduce(iadd, squares)
        return total

    def products(self, vectors: Floats, part: slice) -> np.ndarray:
        """vectors · X[:, part] in single precision, for vectors that are `projected`."""
        values, scale = self.values[:, part], self.scale[part]
        # Columns far from zero, or of an extreme size, would lose their digits as they stand.
        spreads = np.abs(values[0]) * scale * np.linalg.norm(self.root_weights)
        constant = np.abs(values[0, scale == 0]).max(initial=0)
        if (
            spreads.max() > 100
            or max(scale.max(), constant) > 1e15
            or scale[scale > 0].min(initial=1) < 1e-15
        ):
            values, scale = (values - values[0]) * scale, np.ones(len(scale))
        products: np.ndarray = (vectors * self.root_weights).astype(np.float32) @ values.astype(
            np.float32
        )
        products *= scale.astype(np.float32)
        return products

    def projected(self, vectors: Floats) -> Floats:
        """Vectors less their parts along the constant and the basis, as X's columns are."""
        basis = np.vstack([self.root_weights / np.linalg.norm(self.root_weights), self.basis])
        projected: Floats = vectors - vectors @ basis.T @ basis
        return projected

    def each_stripe(self, work: Callable[[slice], Value], width: int = 0) -> list[Value]:
        """One pass over the table, a stripe of columns at a time."""
        count, step = (
            self.values.shape[1],
            max(width or _STRIPE_CELLS // len(self), _FEWEST_COLUMNS),
        )
        parts = (slice(start, min(start + step, count)) for start in range(0, count, step))
        with closing(ordered_map(work, parts, self.threads)) as results:
            return list(results)

    def _scaled(self, columns: Ints | slice, rows: slice = slice(None)) -> Floats:
        part: Floats = self.values[rows, columns] - self.values[0, columns]
        part -= self.offset[columns]
        part *= self.scale[columns]
        part *= self.root_weights[rows, None]
        return part


def standardised(rows: Rows, always: Ints, threads: int) -> tuple[StandardisedRows, Floats, Ints]:
    """The rows, the columns' lengths, and the `always` columns that are not aliased."""
    values, weights = rows.matrix().T, rows.weights_or_ones
    (count, width), total = values.shape, weights.sum()
    offset, lengths, none = np.empty(width), np.empty(width), np.empty((0, count))
    table = StandardisedRows(values, np.sqrt(weights), offset, lengths, none, none, threads)

    def measure(part: slice) -> None:
        with np.errstate(over="ignore", invalid="ignore"):
            centred = values[:, part] - values[0, part]
            offset[part] = weights @ centred / total
            centred -= offset[part]
            squares = weights @ np.square(centred, out=centred)
            squares[is_constant(values[0, part] + offset[part], squares, total)] = 0
            lengths[part] = np.sqrt(squares)

    table.each_stripe(measure)
    check_squares(rows.terms.labels, lengths)
    table = replace(table, scale=1 / np.where(lengths > 0, lengths, np.inf))
    fixed = table.columns(always)
    kept, lower = independent(interruptible(lambda: fixed.T @ fixed))
    basis = forward_solve(lower, fixed[:, kept].T)
    shared = np.empty((0, width))
    if len(basis):
        shared = np.hstack(table.each_stripe(lambda part: basis @ table.columns(part)))
    return replace(table, basis=basis, shared=shared), lengths, always[kept]
