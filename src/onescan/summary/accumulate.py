"""The block kernel: from rows to their summary."""

from itertools import pairwise

import numpy as np

from onescan.core import arrays
from onescan.core.arrays import Floats, Ints, is_sparse
from onescan.core.threads import end_if_unwanted
from onescan.summary import sparse
from onescan.summary.moments import Moments, moved, overflow_is_checked_later
from onescan.summary.rows import Rows, sums_of
from onescan.summary.summary import Summary
from onescan.summary.terms import require_room

_FAR = 16
_TILE = 1024
_CACHED_CELLS, _RUN_CELLS = 2**18, 2**13


@overflow_is_checked_later
def summary_of(rows: Rows, *, impute: bool = False, sums: Floats | None = None) -> Summary:
    """The summary of these rows, whose values are overwritten. `sums` spares adding them up."""
    rows = rows.without_empty_levels()
    terms, values, imputations = rows.terms, rows.values, {}
    if not len(rows):
        return Summary.empty(terms)
    if rows.demeaned:
        return Summary(terms, moments_of(rows.matrix(), rows.weights))
    if impute:
        incomplete, means, is_missing = rows.impute()
        imputations = {
            terms.numbers[at]: mean for at, mean in zip(incomplete, means.tolist(), strict=True)
        }
        values = np.vstack([values, is_missing]) if imputations else values
    if rows.codes or imputations:
        require_room(terms, 3, len(imputations))
    if is_sparse(values):
        return Summary(terms, _sparse_moments(rows))
    moments = moments_of(values, rows.weights, sums)
    if rows.codes:
        moments = _with_levels(moments, values, rows)
    return Summary(terms, moments, imputations)


@overflow_is_checked_later
def moments_of(
    values: Floats, weights: Floats | None = None, sums: Floats | None = None
) -> Moments:
    """The moments of columns × rows, which are left centred on the result's origin."""

    def weighted_sums() -> Floats:
        return sums_of(values) if weights is None else values @ weights

    weight = float(values.shape[1] if weights is None else weights.sum())
    origin = (weighted_sums() if sums is None else sums) / weight
    values -= origin[:, None]
    scaled = values if weights is None else values * np.sqrt(weights)
    scatter = _cross_products(scaled)
    squares, offset = scatter.diagonal().copy(), np.zeros(len(values))
    # The origin's rounding matters only beside a spread that is much smaller than the mean.
    if (weight * origin**2 > _FAR**2 * squares).any():
        offset = weighted_sums() / weight
        if (weight * offset**2 > np.finfo(float).eps * squares).any():
            scatter -= weight * np.outer(offset, offset)
    if len(constant := _zero_constants(scatter, squares)):
        origin[constant] += values[constant, 0]
        values[constant] = offset[constant] = 0
    return Moments(weight, origin, offset, scatter)


@overflow_is_checked_later
def moments_of_view(values: Floats) -> Moments:
    """The same for values that must not change, through a buffer that stays in the cache."""
    width, height = values.shape
    # The squares about the mean of 1/k of the rows are at most k times the centred ones.
    first = values[:, : height // 32 + 1]
    origin = sums_of(first) / first.shape[1]
    # NumPy is quick only on long runs of memory, so rows that lie together are taken many at once.
    run = max(_RUN_CELLS // width, 1) if values.strides[0] < values.strides[1] else 1
    step = run * max(_CACHED_CELLS // (width * run), 1)
    np.setbufsize(256)  # It would copy runs that are shorter. The decorator restores the size.
    origins, centred = np.empty_like(values[:, :run]), np.empty_like(values[:, :step])
    origins[:] = origin[:, None]
    ones, sums, products = np.ones(step), np.zeros(width), np.zeros((width, width))
    for start, end in pairwise(sorted({*range(0, height, step), height - height % run, height})):
        tile, shape = centred[:, : end - start], (width, -1, min(run, end - start))
        runs = values[:, start:end].reshape(shape)
        np.subtract(runs, origins[:, None, : shape[2]], out=tile.reshape(shape))
        sums += tile @ ones[: end - start]
        products += tile @ tile.T
    return _renormalised(_about_mean(float(height), origin, sums, products))


def _about_mean(weight: float, origin: Floats, sums: Floats, products: Floats) -> Moments:
    """From sums and products about an origin that is within a few deviations of the mean."""
    squares = products.diagonal().copy()
    products -= np.outer(*[sums / np.sqrt(weight)] * 2)
    _zero_constants(products, squares)
    return Moments(weight, origin, sums / weight, products)


def _renormalised(moments: Moments) -> Moments:
    """With the mean in the origin, and nothing at all beside a constant column."""
    origin, offset = moved(moments.origin, moments.offset, np.zeros(len(moments.origin)))
    constant = moments.scatter.diagonal() == 0
    offset[constant] = moments.scatter[constant] = moments.scatter[:, constant] = 0
    return Moments(moments.weight, origin, offset, moments.scatter)


def _sparse_moments(rows: Rows) -> Moments:
    """Centred after the products, so that zeros cost nothing."""
    weights = rows.weights_or_ones
    values, origin = sparse.shifted(rows.values, rows.weights)
    scaled = values if rows.weights is None else sparse.times_rows(values, np.sqrt(weights))
    products = sparse.cross_products(scaled)
    moments = _about_mean(float(weights.sum()), origin, values @ weights, products)
    return _renormalised(_with_levels(moments, values, rows) if rows.codes else moments)


def _zero_constants(scatter: Floats, squares: Floats) -> Ints:
    """Later steps tell a constant column by a variance of exactly zero. Returns their places."""
    constant = np.flatnonzero((scatter.diagonal() <= 1e-10 * squares) & np.isfinite(squares))
    scatter[constant] = scatter[:, constant] = 0
    return constant


def _cross_products(values: Floats) -> Floats:
    """values · valuesᵀ, in tiles so that Ctrl-C need not wait for all of a wide block."""
    width = len(values)
    edges = np.linspace(0, width, 2 + width // _TILE, dtype=int) if width > _TILE else (0, width)
    sides = [slice(*pair) for pair in pairwise(edges)]
    products = np.empty((width, width))
    for count, down in enumerate(sides, 1):
        for across in sides[:count]:
            end_if_unwanted()
            np.matmul(values[down], values[across].T, out=products[down, across])
            if across != down:
                products[across, down] = products[down, across].T
    return products


def _with_levels(dense: Moments, centred: Floats, rows: Rows) -> Moments:
    """Add the levels' columns, by counting: their cost does not grow with the number of levels."""
    from scipy.sparse import csr_array  # Slow to import, and only factors need it.

    terms, count = rows.terms, len(rows.terms.numbers)
    level_count = terms.width - count
    hits = np.column_stack(
        [codes + terms.columns_of(name).start - count for name, codes in rows.codes.items()]
    )
    row_starts = np.arange(0, hits.size + 1, hits.shape[1])
    marks = csr_array((np.ones(hits.size), hits.ravel(), row_starts), (len(rows), level_count))
    weighted = marks.T if rows.weights is None else marks.multiply(rows.weights[:, None]).T
    together = (weighted @ marks).toarray()
    totals = together.diagonal().copy()
    beside = arrays.dense(weighted @ centred.T) - np.outer(totals, dense.offset)
    together -= np.outer(totals, totals) / dense.weight

    width = len(dense.origin) + level_count
    levels = slice(count, terms.width)
    others: Ints = np.r_[:count, terms.width : width]
    moments = dense.spread(others, width)
    moments.origin[levels] = totals / dense.weight
    moments.scatter[levels, levels] = together
    moments.scatter[levels, others] = beside
    moments.scatter[others, levels] = beside.T
    for name, found in terms.levels.items():
        if len(found) == 1:
            only = terms.columns_of(name).start
            moments.origin[only] = 1
            moments.scatter[only] = moments.scatter[:, only] = 0
    return moments
