"""The columns as the search sees them: of unit length, less what the `always` columns explain."""

from dataclasses import dataclass

import numpy as np

from onescan.core import memory
from onescan.core.arrays import Floats, Ints
from onescan.core.threads import interruptible
from onescan.models.selection.kernels.state import SINGULAR
from onescan.models.selection.lists import Lists
from onescan.summary.layout import Layout
from onescan.summary.moments import Moments, check_squares
from onescan.summary.rows import Rows, stripes

# Past this size XᵀX is not stored, and its rows are computed as they are needed.
STORED_GRAM_BYTES = 256 * 2**20

_NOTHING = np.empty((0, 0))


@dataclass(frozen=True, eq=False)
class Design:
    """Every column of the layout, the response's too, as (column − mean)/length = Q·shared + X.

    Q is an orthonormal basis of the `fixed` columns. X is held as `gram` = XᵀX, or as `data`
    (rows × columns), or as both. A constant column has zeros throughout.
    """

    layout: Layout
    n: float
    mean: Floats
    lengths: Floats
    fixed: Ints
    shared: Floats
    diagonal: Floats
    gram: Floats
    data: Floats
    basis: Floats

    def block(self, rows: Ints, columns: Ints) -> Floats:
        """Part of XᵀX."""
        if not len(self.gram):
            return self.data[:, rows].T @ self.data[:, columns]
        block: Floats = self.gram[np.ix_(rows, columns)]
        return block

    def blocks(self, columns: Ints) -> Floats:
        """The square of XᵀX for each row of `columns`."""
        if len(self.gram):
            row_starts = columns.astype(np.int64) * len(self.gram)
            return self.gram.take(row_starts[:, :, None] + columns[:, None, :])
        used, places = np.unique(columns, return_inverse=True)
        picked = np.ascontiguousarray(self.data[:, used].T)[places.reshape(columns.shape)]
        return picked @ picked.transpose(0, 2, 1)

    def closest_correlation(self, columns: Ints) -> Floats:
        """Each column's largest absolute correlation with one of these."""
        lengths = np.sqrt(np.maximum(self.diagonal, SINGULAR))
        closest, picked = np.empty(len(lengths)), None if len(self.gram) else self.data[:, columns]
        for part in stripes(len(lengths), len(columns)):
            products = self.gram[columns, part] if picked is None else picked.T @ self.data[:, part]
            closest[part] = np.abs(products / lengths[columns, None]).max(axis=0, initial=0)
        return closest / lengths

    def products_with(self, weights: Floats) -> Floats:
        """XᵀX · weights."""
        used = np.flatnonzero(weights)
        if len(self.gram):
            return weights[used] @ self.gram[used]
        return (self.data[:, used] @ weights[used]) @ self.data


def design_of_moments(layout: Layout, moments: Moments, always: tuple[str, ...]) -> Design:
    job = f"Selection among {layout.width:,} columns"
    memory.require(moments.scatter.nbytes, job, "Give the table itself, or fewer columns.")
    lengths = np.sqrt(moments.scatter.diagonal())
    inverse = _inverse(lengths)
    gram = moments.scatter * inverse
    gram *= inverse[:, None]
    wanted = columns_of(layout, always)
    kept, lower = independent(gram[np.ix_(wanted, wanted)])
    shared = np.linalg.solve(lower, gram[wanted[kept]]).astype(float, copy=False)
    for stripe in stripes(len(gram) if len(shared) else 0, len(gram)):
        gram[stripe] -= shared[:, stripe].T @ shared
    diagonal = gram.diagonal().copy()
    fixed, mean = wanted[kept], moments.mean
    return Design(
        layout, moments.weight, mean, lengths, fixed, shared, diagonal, gram, _NOTHING, _NOTHING
    )


def design_of_rows(rows: Rows, always: tuple[str, ...]) -> Design:
    """The rows are overwritten, since a second copy of a wide table may not fit."""
    if rows.folds is not None:
        rows.fill_gaps()
    data = np.ascontiguousarray(rows.matrix().T)
    mean, lengths = _standardise(data, rows)
    wanted = columns_of(rows.layout, always)
    kept, lower = independent(data[:, wanted].T @ data[:, wanted])
    basis = np.linalg.solve(lower, data[:, wanted[kept]].T).astype(float, copy=False)
    shared = basis @ data
    for stripe in stripes(len(data) if len(shared) else 0, data.shape[1]):
        data[stripe] -= basis[:, stripe].T @ shared
    gram = _NOTHING
    if 8 * data.shape[1] ** 2 <= STORED_GRAM_BYTES:
        gram = interruptible(lambda: data.T @ data)
    diagonal = np.einsum("ij,ij->j", data, data)
    return Design(
        rows.layout, rows.weight, mean, lengths, wanted[kept], shared, diagonal, gram, data, basis
    )


def independent(gram: Floats) -> tuple[Ints, Floats]:
    """The columns that earlier ones do not explain, and their Cholesky factor."""
    kept: list[int] = []
    upper = np.zeros_like(gram)
    for column in range(len(gram)):
        k = len(kept)
        left = gram[column] - upper[:k, column] @ upper[:k]
        if left[column] >= SINGULAR:
            upper[k] = left / np.sqrt(left[column])
            kept.append(column)
    return np.array(kept, dtype=np.int64), np.triu(upper[: len(kept), kept]).T


def columns_of(layout: Layout, names: tuple[str, ...]) -> Ints:
    """These variables' columns. A factor's first level is the baseline, and has none."""
    every = Lists(np.diff(layout.starts), np.arange(layout.width))
    places = np.fromiter(map(layout.position.__getitem__, names), np.int64, len(names))
    columns = every.positions(places)
    return columns[~np.isin(columns, layout.starts[len(layout.numbers) : -1])]


def levels_of(layout: Layout, factor: str) -> Ints:
    """The same for one factor, in time that does not grow with the layout."""
    return np.array(layout.columns_of(factor)[1:], np.int64)


def _standardise(data: Floats, rows: Rows) -> tuple[Floats, Floats]:
    weights = rows.weights_or_ones
    with np.errstate(over="ignore", invalid="ignore"):
        # Measured from its first value, a constant column is exactly zero.
        origin = data[0].copy()
        data -= origin
        offset = weights @ data / weights.sum()
        data -= offset
        if rows.weights is not None:
            data *= np.sqrt(weights)[:, None]
        lengths = np.sqrt(np.einsum("ij,ij->j", data, data))
    check_squares(rows.layout.labels, lengths)
    data *= _inverse(lengths)
    return origin + offset, lengths


def _inverse(lengths: Floats) -> Floats:
    return 1 / np.where(lengths > 0, lengths, np.inf)
