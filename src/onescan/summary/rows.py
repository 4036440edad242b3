"""Clean rows in memory: one block of a scan, or all of a table that is too wide to summarise."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import reduce
from itertools import compress

import numpy as np

from onescan.core import memory
from onescan.core.arrays import Bools, Floats, Ints, take_rows
from onescan.summary.layout import Layout

_STRIPE_CELLS = 2**21


@dataclass(frozen=True, eq=False)
class Rows:
    """`values` is numeric variables × rows, in any memory order. NaN is a gap to be imputed.

    `codes` index each factor's levels in the layout. `folds` gives each row's fold, if asked for.
    """

    layout: Layout
    values: Floats
    codes: Mapping[str, Ints] = field(default_factory=dict)
    weights: Floats | None = None
    folds: Ints | None = None

    def __len__(self) -> int:
        return int(self.values.shape[1])

    @property
    def weight(self) -> float:
        return float(len(self) if self.weights is None else self.weights.sum())

    @property
    def weights_or_ones(self) -> Floats:
        return np.ones(len(self)) if self.weights is None else self.weights

    def take(self, rows: Ints | Bools | slice) -> "Rows":
        by_place = isinstance(rows, np.ndarray) and rows.dtype != bool
        return Rows(
            self.layout,
            take_rows(self.values, np.asarray(rows)) if by_place else self.values[:, rows],
            {name: codes[rows] for name, codes in self.codes.items()},
            None if self.weights is None else self.weights[rows],
            None if self.folds is None else self.folds[rows],
        )

    def keep(self, variables: Iterable[str]) -> "Rows":
        layout = self.layout.keep(variables)
        values = self.values[self.layout.positions(layout.numbers)]
        codes = {name: self.codes[name] for name in layout.levels}
        return Rows(layout, values, codes, self.weights, self.folds)

    def without_empty_levels(self) -> "Rows":
        levels, codes = {}, {}
        for name, found in self.layout.levels.items():
            present = np.bincount(self.codes[name], minlength=len(found)) > 0
            codes[name] = (present.cumsum() - 1)[self.codes[name]]
            levels[name] = tuple(compress(found, present))
        layout = Layout(self.layout.numbers, levels) if levels else self.layout
        return Rows(layout, self.values, codes, self.weights, self.folds)

    def fill_gaps(self) -> tuple[Ints, Floats, Bools]:
        """Put each variable's mean in its gaps, in place, or 0 if it has no value here.

        Returns the variables with gaps, their fills, and where their gaps were.
        """
        gapped = np.flatnonzero(np.isnan(self.values.max(axis=1, initial=0)))
        weights = self.weights_or_ones
        fills, gaps = np.empty(len(gapped)), np.empty((len(gapped), len(self)), dtype=bool)
        for stripe in stripes(len(gapped), len(self)):
            values = self.values[gapped[stripe]]
            gaps[stripe] = absent = np.isnan(values)
            # Measured from one of its own values, a constant column's mean is exact.
            pivot = np.nan_to_num(np.fmax.reduce(values[:, weights > 0], axis=1, initial=np.nan))
            total = np.where(absent, 0, values - pivot[:, None]) @ weights
            fills[stripe] = pivot + total / np.maximum(~absent @ weights, np.finfo(float).tiny)
            self.values[gapped[stripe]] = np.where(absent, fills[stripe, None], values)
        return gapped, fills, gaps

    def matrix(self) -> Floats:
        """All the layout's columns × rows, levels as 0/1. Without factors, `values` itself."""
        if not self.codes:
            return self.values
        job = f"Holding {len(self):,} rows of {self.layout.width:,} columns"
        memory.require(8.0 * len(self) * self.layout.width, job, "Omit factors with many levels.")
        matrix = np.zeros((self.layout.width, len(self)), order="F")
        matrix[: len(self.values)] = self.values
        for name, codes in self.codes.items():
            matrix[self.layout.columns_of(name).start + codes, np.arange(len(self))] = 1
        return matrix


def stripes(count: int, cells_each: int) -> list[slice]:
    """Slices of `count` items, small enough that a temporary copy of one costs little."""
    step = max(1, _STRIPE_CELLS // max(cells_each, 1))
    return [slice(start, min(start + step, count)) for start in range(0, count, step)]


def concatenate(pieces: list[Rows]) -> Rows:
    """The pieces end to end. The list is emptied as it is copied, so memory is not doubled."""
    layout = reduce(Layout.with_levels_of, (piece.layout for piece in pieces))
    codes = {name: _recoded(name, layout.levels[name], pieces) for name in layout.levels}
    weights = _joined([piece.weights for piece in pieces])
    folds = _joined([piece.folds for piece in pieces])
    values = np.empty((len(layout.numbers), sum(map(len, pieces))), order="F")
    end = values.shape[1]
    while pieces:
        piece = pieces.pop()
        values[:, end - len(piece) : end] = piece.values
        end -= len(piece)
    return Rows(layout, values, codes, weights, folds)


def _recoded(name: str, levels: Sequence[str], pieces: list[Rows]) -> Ints:
    code_of = {level: code for code, level in enumerate(levels)}
    return np.concatenate(
        [
            np.array([code_of[level] for level in piece.layout.levels[name]], int)[
                piece.codes[name]
            ]
            for piece in pieces
        ]
    )


def _joined(arrays: list[np.ndarray | None]) -> np.ndarray | None:
    present = [array for array in arrays if array is not None]
    return np.concatenate(present) if present else None
