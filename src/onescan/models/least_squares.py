"""Least squares from cross-products, by a Cholesky factor that passes over dependent columns."""

from dataclasses import dataclass

import numpy as np
from scipy.linalg import solve_triangular

from onescan.core import memory
from onescan.core.arrays import Bools, Floats, Ints
from onescan.core.words import counted
from onescan.summary.moments import Moments, rounding_error

# Fitted on others with standardised slopes b, a column's unexplained share is known only to
# within a few ε · (1 + ‖b‖²). Below these multiples of 1 + ‖b‖², it is taken to be zero.
ALIASED = 1e-13
_PERFECT = 4e-15
# An unexplained share above this cannot be rounding, whatever the slopes.
_PLAINLY_FREE = 1e-3
# Work goes a panel at a time, which is nearly as fast as LAPACK and lets Ctrl-C in.
_PANEL = 128


@dataclass(frozen=True, eq=False)
class LeastSquares:
    """A fit on the correlation scale. `kept` and `aliased` split the columns, in their order.

    `factor` is the lower Cholesky factor of the kept columns' correlations. Each row of
    `aliased_rows` is the row that an aliased column would have had in it.
    """

    kept: Ints
    aliased: Ints
    spread: Floats
    factor: Floats
    aliased_rows: Floats
    # One for each column of the cross-products, in the data's units: 0 unless kept.
    slopes: Floats
    # 1 − R², which is 0 if it is below `resolution`.
    unexplained: float
    resolution: float

    def whitener(self) -> Floats:
        """W, such that WᵀW inverts the kept columns' cross-products."""
        inverse = np.eye(len(self.kept))
        for start in range(0, len(inverse), 2 * _PANEL):
            panel = inverse[start:, start : start + 2 * _PANEL]
            panel[:] = solve_triangular(self.factor[start:, start:], panel, lower=True)
        inverse /= self.spread[self.kept]
        return inverse

    def aliased_fits(self) -> tuple[Floats, Floats]:
        """Each aliased column's standardised slopes on the kept ones, and its 1 − R²."""
        rows = self.aliased_rows
        return _back_solve(self.factor, rows.T).T, 1 - np.vecdot(rows, rows)


def involved(slopes: Floats) -> Bools:
    """Which of an aliased column's standardised slopes are more than rounding."""
    sizes = abs(slopes)
    return sizes > 1e-7 * float(sizes.max(initial=0))


def least_squares(moments: Moments, predictors: Ints, response: int) -> LeastSquares:
    """Of columns that depend on each other, the last in `predictors` is the one left out."""
    job = f"A regression on {counted(len(predictors), 'column')}"
    memory.require(32.0 * len(predictors) ** 2, job, "Name fewer columns, or use select.")
    scatter = moments.scatter
    spread = np.sqrt(scatter.diagonal())
    order = np.r_[predictors, response]
    unit = np.where(spread > 0, spread, 1.0)[order]
    correlation = scatter[np.ix_(order, order)]
    correlation /= unit
    correlation /= unit[:, None]
    errors = rounding_error(moments.mean[order]) * np.sqrt(moments.weight)
    errors = np.divide(errors, unit, out=np.zeros(len(unit)), where=spread[order] > 0)
    rows, free = _factorise(correlation, ALIASED + errors**2)
    is_free = np.isin(np.arange(len(predictors)), free)
    factor, projection, kept = rows[free], rows[-1], predictors[is_free]
    standardised = _back_solve(factor, projection)
    slopes = np.zeros(len(scatter))
    slopes[kept] = standardised * spread[response] / spread[kept]
    resolution = _PERFECT * float(1 + standardised @ standardised)
    unexplained = float(1 - projection @ projection)
    unexplained *= unexplained > resolution
    aliased_rows = rows[:-1][~is_free]
    return LeastSquares(
        kept, predictors[~is_free], spread, factor, aliased_rows, slopes, unexplained, resolution
    )


def _factorise(correlation: Floats, noise: Floats) -> tuple[Floats, list[int]]:
    """Each column's row in the factor, and which are its pivots. The last is never one.

    `noise` is the share of each column's variance that may be rounding, of sums or of values.
    """
    count = len(correlation) - 1
    rows = np.zeros((count + 1, count))
    free: list[int] = []
    for start in range(0, count, _PANEL):
        panel, done = slice(start, min(start + _PANEL, count)), len(free)
        left = correlation[panel, start:] - rows[panel, :done] @ rows[start:, :done].T
        for column in range(panel.start, panel.stop):
            recent = slice(done, len(free))
            rest = left[column - start, column - start :]
            rest -= rows[column:, recent] @ rows[column, recent]
            if _is_free(rest[0], rows, free, column, noise):
                rows[column:, len(free)] = rest / np.sqrt(rest[0])
                free.append(column)
    return rows[:, : len(free)], free


def _is_free(unexplained: float, rows: Floats, free: list[int], column: int, noise: Floats) -> bool:
    if not ALIASED < unexplained < _PLAINLY_FREE:
        return unexplained > ALIASED
    slopes = _back_solve(rows[free, : len(free)], rows[column, : len(free)])
    return bool(unexplained > noise[column] + noise[free] @ slopes**2)


def _back_solve(factor: Floats, right: Floats) -> Floats:
    solved: Floats = solve_triangular(factor, right, lower=True, trans="T", check_finite=False)
    return solved
