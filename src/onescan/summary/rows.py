"""Clean rows in memory: one block of a scan, or all of a table that is too wide to summarise."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import reduce
from itertools import compress

import numpy as np
import pyarrow as pa

from onescan.core import memory
from onescan.core.arrays import Bools, Floats, Ints, is_sparse, take_rows
from onescan.core.messages import option
from onescan.summary.packed import Packed
from onescan.summary.row_counts import NO_ROWS, RowCounts, whole_if_possible
from onescan.summary.terms import Terms

_STRIPE_CELLS = 2**21
# While a table is put together, each slab has a page part filled, and one slab has a copy.
_MOST_SLABS = 32


@dataclass(frozen=True, eq=False)
class Rows:
    """`values` is numeric variables × rows, in any memory order. NaN is a value to be imputed.
    It is a sparse CSC matrix only for a statistic that `takes_sparse`.

    `codes` index each factor's levels in the terms. `folds` gives each row's fold, if asked for.
    `padded` is an array that starts with `values`, and has room after them for the levels.
    """

    terms: Terms
    values: Floats
    codes: Mapping[str, Ints] = field(default_factory=dict)
    weights: Floats | None = None
    folds: Ints | None = None
    padded: Floats | None = None
    row_counts: RowCounts = NO_ROWS
    # The cells of the plan's `identifiers` and `carried` columns.
    labels: Mapping[str, pa.Array] = field(default_factory=dict)
    # Each row's place in the table, from 1.
    row_numbers: Ints | None = None
    # After `imputed`: the variables that had missing values, and where those were.
    missing: tuple[Ints, Bools] | None = None
    # Once fixed effects are absorbed, each factor's levels × rows, which are no longer 0 or 1.
    demeaned: Mapping[str, Floats] = field(default_factory=dict)

    @classmethod
    def empty(cls, terms: Terms) -> "Rows":
        codes = {name: np.zeros(0, dtype=int) for name in terms.levels}
        return cls(terms, np.zeros((len(terms.numbers), 0)), codes)

    def __len__(self) -> int:
        return int(self.values.shape[1])

    @property
    def weight(self) -> float:
        total = float(len(self) if self.weights is None else self.weights.sum())
        # Scaled to a mean of 1, relative weights add up to the number of rows but for rounding.
        is_scaled = self.row_counts.is_relative and math.isclose(total, len(self))
        return float(len(self)) if is_scaled else total

    @property
    def n(self) -> int | float:
        return whole_if_possible(self.weight)

    @property
    def weights_or_ones(self) -> Floats:
        return np.ones(len(self)) if self.weights is None else self.weights

    def counted_as(self, row_counts: RowCounts) -> "Rows":
        """As a model sees them: with their row counts, and relative weights scaled to mean 1."""
        weights = self.weights
        if weights is not None and row_counts.is_relative:
            weights = weights * row_counts.scale_of(float(weights.sum()))
        return replace(self, weights=weights, row_counts=row_counts)

    def labels_of(self, names: tuple[str, ...]) -> list[pa.Array]:
        return [self.labels[name] if len(self) else pa.nulls(0) for name in names]

    def take(self, rows: Ints | Bools | slice) -> "Rows":
        if isinstance(rows, slice):
            values = self.values[:, rows]
            labels = {name: cells[rows] for name, cells in self.labels.items()}
        else:
            values = take_rows(self.values, places := _places(rows))
            labels = {name: cells.take(places) for name, cells in self.labels.items()}
        return Rows(
            self.terms,
            values,
            {name: codes[rows] for name, codes in self.codes.items()},
            None if self.weights is None else self.weights[rows],
            None if self.folds is None else self.folds[rows],
            labels=labels,
            row_numbers=None if self.row_numbers is None else self.row_numbers[rows],
            demeaned={name: own[:, rows] for name, own in self.demeaned.items()},
        )

    def copy(self) -> "Rows":
        return replace(self, values=self.values.copy(order="K"), padded=None)

    def unpacking(self, numbers: tuple[str, ...]) -> "Rows":
        """With these numbers as floats, which can be changed in place."""
        return self

    def keep(self, variables: Iterable[str]) -> "Rows":
        terms = self.terms.keep(variables)
        values = self.values[self.terms.positions(terms.numbers)]
        codes = {name: self.codes[name] for name in terms.levels}
        return Rows(
            terms,
            values,
            codes,
            self.weights,
            self.folds,
            labels=self.labels,
            row_numbers=self.row_numbers,
            demeaned={name: self.demeaned[name] for name in terms.levels if self.demeaned},
        )

    def described_by(self, other: Terms) -> "Rows":
        terms, codes = self.terms.described_by(other), {}
        for name, levels in terms.levels.items():
            codes[name] = _recoded(name, levels, [self])
        return replace(self, terms=terms, codes=codes)

    def as_read(self, terms: Terms) -> "Rows":
        """The same as `as_terms`, with NaN again for each value that was imputed."""
        kept = self.as_terms(terms)
        if self.missing is not None:
            incomplete, is_missing = self.missing
            own = self.terms.positions(terms.inputs.numbers)
            _, here, there = np.intersect1d(own, incomplete, return_indices=True)
            kept.values[here] = np.where(is_missing[there], np.nan, kept.values[here])
        return kept

    def as_terms(self, terms: Terms) -> "Rows":
        """A copy of these variables, with their products. The levels are the rows' own."""
        if not terms.products or terms.products.keys() <= self.terms.products.keys():
            return self.keep(terms.variables)
        kept = self.keep(terms.inputs.variables)
        count, pairs = len(kept.values), [*terms.products.values()]
        job = f"Holding {len(self):,} rows of {len(terms.variables):,} columns and products"
        size = 8.0 * len(self) * len(terms.variables)
        memory.require(size, job, f"Keep fewer columns with {option('screen')}.")
        values = np.empty((count + len(pairs), len(self)))
        values[:count] = kept.values

        def centred(names: tuple[str, ...]) -> Floats:
            own = kept.values[[kept.terms.position[name] for name in names]]
            return centre(own, np.array([terms.centres[name] for name in names]))

        for stripe in stripes(len(pairs), len(self)):
            first, second = map(centred, zip(*pairs[stripe], strict=True))
            with np.errstate(over="ignore"):  # The scan's last check names the product.
                values[count:][stripe] = first * second
        terms = kept.terms.with_products(terms.products, terms.centres)
        return replace(kept, terms=terms, values=values)

    def without_empty_levels(self) -> "Rows":
        if self.demeaned or not self.codes:  # A demeaned level is not 0 where it has no rows.
            return self
        levels, codes = {}, {}
        for name, found in self.terms.levels.items():
            present = np.bincount(self.codes[name], minlength=len(found)) > 0
            codes[name] = (present.cumsum() - 1)[self.codes[name]]
            levels[name] = tuple(compress(found, present))
        return replace(self, terms=replace(self.terms, levels=levels), codes=codes)

    def impute(self) -> tuple[Ints, Floats, Bools]:
        """Put each variable's mean in its missing cells, in place, or 0 if it has no value here.

        Returns the variables with missing values, their imputed values, and where their missing
        values were.
        """
        incomplete, weights = self._incomplete(), self.weights_or_ones
        imputations, is_missing = (
            np.empty(len(incomplete)),
            np.empty((len(incomplete), len(self)), dtype=bool),
        )
        for stripe in stripes(len(incomplete), len(self)):
            values = self.values[incomplete[stripe]]
            is_missing[stripe] = absent = np.isnan(values)
            # Measured from one of its own values, a constant column's mean is exact.
            pivot = np.nan_to_num(np.fmax.reduce(values[:, weights > 0], axis=1, initial=np.nan))
            total = np.where(absent, 0, values - pivot[:, None]) @ weights
            imputations[stripe] = pivot + total / np.maximum(
                ~absent @ weights, np.finfo(float).tiny
            )
            self.values[incomplete[stripe]] = np.where(absent, imputations[stripe, None], values)
        return incomplete, imputations, is_missing

    def imputed(self) -> "Rows":
        """The rows after `impute`, with a record of what it did."""
        incomplete, _, is_missing = self.impute()
        return replace(self, missing=(incomplete, is_missing)) if len(incomplete) else self

    def fill(self, imputations: Floats) -> None:
        """Put these values, one for each number, in the missing cells."""
        for at in self._incomplete():
            np.nan_to_num(self.values[at], copy=False, nan=imputations[at])

    def _incomplete(self) -> Ints:
        return np.flatnonzero(np.isnan(self.values.max(axis=1, initial=0)))

    def as_held(self) -> Floats | Packed:
        """The `matrix`, with any genotypes left packed."""
        return self.matrix()

    def matrix(self) -> Floats:
        """All the terms' columns × rows, levels as 0/1. It may share memory with `values`."""
        if not self.codes:
            return self.values
        if self.demeaned:
            return np.concatenate([self.values, *self.demeaned.values()])
        count, width = len(self.values), self.terms.width
        job = f"Holding {len(self):,} rows of {width:,} columns"
        new_columns = width if self.padded is None else width - count
        memory.require(8.0 * len(self) * new_columns, job, "Omit factors with many levels.")
        if self.padded is None:
            matrix = np.zeros((width, len(self)), order="F" if np.isfortran(self.values) else "C")
            matrix[:count] = self.values
        else:
            matrix = self.padded[:width]
            matrix[count:] = 0
        for name, codes in self.codes.items():
            matrix[self.terms.columns_of(name).start + codes, np.arange(len(self))] = 1
        return matrix


def sums_of(values: Floats) -> Floats:
    """Not finite for a number that has a missing or infinite value."""
    with np.errstate(over="ignore", invalid="ignore"):
        return values @ np.ones(values.shape[1])


def centre(values: Floats, means: Floats) -> Floats:
    """Numbers × rows less their means, with zero for a missing value."""
    centred = values - means[:, None]
    centred[np.isnan(centred)] = 0
    return centred


def _places(rows: Ints | Bools) -> Ints:
    return np.flatnonzero(rows) if rows.dtype == bool else np.asarray(rows)


def stripes(count: int, cells_each: int) -> list[slice]:
    """Slices of `count` items, small enough that a temporary copy of one costs little."""
    step = max(1, _STRIPE_CELLS // max(cells_each, 1))
    return [slice(start, min(start + step, count)) for start in range(0, count, step)]


def concatenate(pieces: list[Rows]) -> Rows:
    """The pieces end to end, each variable's values contiguous. The list is emptied."""
    terms = reduce(Terms.with_levels_of, (piece.terms for piece in pieces))
    codes = {name: _recoded(name, terms.levels[name], pieces) for name in terms.levels}
    weights = _joined([piece.weights for piece in pieces])
    folds = _joined([piece.folds for piece in pieces])
    row_numbers = _joined([piece.row_numbers for piece in pieces])
    labels = {
        name: pa.concat_arrays([piece.labels[name] for piece in pieces if len(piece)])
        for name in max(pieces, key=len).labels
        if any(pieces)
    }
    demeaned = {
        name: np.hstack([piece.demeaned[name] for piece in pieces]) for name in pieces[0].demeaned
    }
    count = len(terms.numbers)
    if is_sparse(pieces[0].values):
        from scipy import sparse

        values = sparse.hstack([piece.values for piece in pieces], "csc")
        return Rows(terms, values, codes, weights, folds, labels=labels, row_numbers=row_numbers)
    # Where levels outnumber the numbers, a later copy of those is the lesser cost.
    is_padded = count < terms.width <= 2 * count
    matrix = np.empty((terms.width if is_padded else count, sum(map(len, pieces))))
    _move_into(matrix[:count], pieces)
    padded = matrix if is_padded else None
    rows = Rows(terms, matrix[:count], codes, weights, folds, padded)
    return replace(rows, labels=labels, row_numbers=row_numbers, demeaned=demeaned)


def _move_into(values: Floats, pieces: list[Rows]) -> None:
    """Blocked transposition, which takes new memory only as fast as the pieces give theirs up.

    Written straight to its place, the first piece would touch every page. So each slab of
    variables is filled as rows × variables, and then transposed where it lies.
    """
    count, end = values.shape
    step = max(_STRIPE_CELLS // max(end, 1), count // _MOST_SLABS + 1)
    slabs = [slice(start, start + step) for start in range(0, count, step)]
    by_rows = [values[slab].reshape(values[slab].shape[::-1]) for slab in slabs]
    if len(slabs) > 1:
        memory.release()
    while pieces:
        if len(slabs) > 1:  # Arrow's pool would keep what a large table's pieces and reader freed.
            pa.default_memory_pool().release_unused()
        piece = pieces.pop()
        for slab, target in zip(slabs, by_rows, strict=True):
            target[end - len(piece) : end] = piece.values[slab].T
        end -= len(piece)
        del piece
    for slab, filled in zip(slabs, by_rows, strict=True):
        values[slab] = filled.copy().T


def _recoded(name: str, levels: Sequence[str], pieces: list[Rows]) -> Ints:
    code_of = {level: code for code, level in enumerate(levels)}
    return np.concatenate(
        [
            np.array([code_of[level] for level in piece.terms.levels[name]], int)[piece.codes[name]]
            for piece in pieces
        ]
    )


def _joined(arrays: list[np.ndarray | None]) -> np.ndarray | None:
    present = [array for array in arrays if array is not None]
    return np.concatenate(present) if present else None
