"""Rows as a design matrix, in which a factor costs the same however many levels it has.

The columns are a constant 1, the terms' numbers less their means, and a 0/1 column for each level.
"""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from onescan.core.arrays import Floats, Ints
from onescan.summary.rows import Rows
from onescan.summary.terms import Terms

_TILE_ROWS = 4096


class Design(NamedTuple):
    # Any constant and the numbers, × rows. A missing value is 0, the mean.
    dense: Floats
    # Factors × rows: the column of each row's level.
    levels: Ints
    width: int

    def take(self, rows: Ints | slice) -> "Design":
        return Design(self.dense[:, rows], self.levels[:, rows], self.width)

    def tiles(self) -> Iterator[tuple[slice, "Design"]]:
        """Runs of rows so short that what is made of one stays in the cache."""
        for start in range(0, self.dense.shape[1], _TILE_ROWS):
            yield (at := slice(start, start + _TILE_ROWS)), self.take(at)

    def copy(self) -> "Design":
        return self._replace(dense=self.dense.copy())

    def whole(self) -> Floats:
        """All the columns × rows, with the levels as 0/1."""
        if not len(self.levels):
            return self.dense
        whole = np.zeros((self.width, rows := self.dense.shape[1]))
        whole[: len(self.dense)] = self.dense
        whole[self.levels, np.arange(rows)] = 1
        return whole

    def total(self, factors: Floats) -> Floats:
        """The sum of each row times its factor."""
        total = np.zeros(self.width)
        total[: len(self.dense)] = self.dense @ factors
        for columns in self.levels:
            total += np.bincount(columns, factors, self.width)
        return total

    def times(self, coefficients: Floats) -> Floats:
        """From columns, or columns × outputs, to rows, or outputs × rows."""
        found: Floats = coefficients[: len(self.dense)].T @ self.dense
        for columns in self.levels:
            found += coefficients[columns].T
        return found

    def quadratic(self, matrix: Floats) -> Floats:
        """zᵀ·matrix·z for each row z."""
        count = len(self.dense)
        half = matrix[:count, :count] @ self.dense
        for columns in self.levels:
            half += 2 * matrix[columns, :count].T
        found: Floats = np.einsum("ij,ij->j", half, self.dense)
        for first in self.levels:
            found += matrix[first, self.levels].sum(axis=0)
        return found

    def square(self, factors: Floats) -> Floats:
        """The sum of the outer products of each row times its factor."""
        if len(self.levels):  # Each tile would pay for all the pairs of levels.
            return self.copy().scaled(factors).square()
        square = np.zeros((len(self.dense),) * 2)
        for at, tile in self.tiles():
            scaled = tile.dense * factors[at]
            square += scaled @ scaled.T
        return square

    def scaled(self, factors: Floats) -> "Scores":
        """Each row times its factor. This overwrites the design."""
        dense = np.multiply(self.dense, factors, out=self.dense).T
        if not len(self.levels):
            return Scores(dense)
        from scipy import sparse  # Slow to import, and only factors need it.

        columns, each = self.levels.T.ravel() - len(self.dense), len(self.levels)
        parts = factors.repeat(each), columns, np.arange(0, len(columns) + 1, each)
        return Scores(dense, sparse.csr_array(parts, (len(factors), self.width - len(self.dense))))


class Scores(NamedTuple):
    """Rows × the design's columns, with those of the levels as a sparse matrix."""

    dense: Floats
    levels: Any = None

    def square(self) -> Floats:
        """The sum of each row's outer product."""
        square: Floats = self.dense.T @ self.dense
        if self.levels is None:
            return square
        beside = self.levels.T @ self.dense
        return np.block([[square, beside.T], [beside, (self.levels.T @ self.levels).toarray()]])

    def whole(self) -> Floats:
        return self.dense if self.levels is None else np.hstack([self.dense, self.levels.toarray()])


def known_rows(rows: Rows, terms: Terms, weight_scale: float | None = None) -> Rows:
    """The rows as a fit saw them: with its levels, and any relative weights scaled.

    A row with another level came after the fit, and is left out.
    """
    if rows.weights is not None and weight_scale is not None:
        rows = replace(rows, weights=rows.weights * weight_scale)
    if not rows.codes:
        return rows
    codes = {}
    for name, levels in terms.levels.items():
        code_of = dict(zip(levels, range(len(levels)), strict=True))
        new = np.array([code_of.get(level, -1) for level in rows.terms.levels[name]], int)
        codes[name] = new[rows.codes[name]]
    known = np.min([*codes.values()], axis=0) >= 0
    rows = replace(rows, terms=terms, codes=codes)
    return rows if known.all() else rows.take(known)


def design_of(rows: Rows, mean: Floats, may_be_incomplete: bool = True) -> Design:
    """For `known_rows`, and the means of their terms' columns, or columns × rows of them."""
    terms, count = rows.terms, len(rows.values)
    dense = np.empty((1 + count, len(rows)))
    dense[0] = 1
    np.subtract(rows.values, mean[:count] if mean.ndim > 1 else mean[:count, None], out=dense[1:])
    for incomplete in np.flatnonzero(np.isnan(dense @ dense[0])) if may_be_incomplete else ():
        np.nan_to_num(dense[incomplete], copy=False)
    if rows.demeaned:
        dense = np.concatenate([dense, *rows.demeaned.values()])
        return Design(dense, np.empty((0, len(rows)), int), len(dense))
    return Design(dense, level_columns(rows, 1), 1 + terms.width)


def level_columns(rows: Rows, first: int = 0) -> Ints:
    """Factors × rows: the column of each row's level, if the terms' columns start at `first`."""
    levels = [first + rows.terms.columns_of(name).start + own for name, own in rows.codes.items()]
    return np.array(levels, int).reshape(len(levels), len(rows))


def level_shares(terms: Terms, mean: Floats) -> Floats:
    """The mean of each of the design's columns but the constant, which has 0 here.

    This and the functions below also take several fits, along a first axis.
    """
    shares = np.zeros((*mean.shape[:-1], 1 + terms.width))
    shares[..., 1 + len(terms.numbers) :] = mean[..., len(terms.numbers) :]
    return shares


def on_design(terms: Terms, mean: Floats, slopes: Floats) -> Floats:
    """From slopes of the centred columns, with or without a further axis, to the design's."""
    if slopes.ndim == mean.ndim:
        return on_design(terms, mean, slopes[..., None])[..., 0]
    constant = -level_shares(terms, mean)[..., None, 1:] @ slopes
    return np.concatenate([constant, slopes], axis=-2)


def centred_square(terms: Terms, mean: Floats, square: Floats) -> Floats:
    """Cross-products of the design, as they would be with the levels' columns centred too."""
    shares = level_shares(terms, mean)
    half: Floats = square - shares[..., None] * square[..., :1, :]
    half -= half[..., :1] * shares[..., None, :]
    return half


def residual_on_design(terms: Terms, mean: Floats, slopes: Floats, response: int) -> Floats:
    """The coefficients that give the response less its fit through the means."""
    multipliers = -slopes
    multipliers[..., response] = 1
    return on_design(terms, mean, multipliers)
