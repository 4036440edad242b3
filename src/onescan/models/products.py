"""Second-order terms: which exist, what they are called, and which are promising."""

from collections.abc import Container, Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import combinations_with_replacement

import numpy as np

from onescan.core import progress
from onescan.core.arrays import Bools, Floats, Ints
from onescan.core.errors import ColumnError
from onescan.core.names import Names
from onescan.core.threads import ordered_map
from onescan.models.partial_correlation import EXPLAINED, Residual, strongest
from onescan.summary.moments import is_constant, overflow_is_checked_later
from onescan.summary.rows import Rows, centre

Pair = tuple[str, str]

_TILE = 384


@dataclass(frozen=True, eq=False)
class Ranges:
    """Each number's least and greatest value, and how many rows hold each.

    `sums` has the weighted sums of (value − least) to the powers 0, 1 and 2.
    """

    ends: Floats
    counts: Ints
    sums: Floats

    @classmethod
    @overflow_is_checked_later
    def of(cls, rows: Rows) -> "Ranges":
        values, weights = rows.values, rows.weights_or_ones
        low = np.fmin.reduce(values, axis=1, initial=np.inf)
        ends = np.array([low, np.fmax.reduce(values, axis=1, initial=-np.inf)])
        counts = (values == ends[:, :, None]).sum(axis=2)
        above = centre(values, low)
        sums = [~np.isnan(values) @ weights, above @ weights, np.square(above, out=above) @ weights]
        return cls(ends, counts, np.array(sums))

    def __add__(self, other: "Ranges") -> "Ranges":
        low = np.minimum(self.ends[0], other.ends[0])
        ends = np.array([low, np.maximum(self.ends[1], other.ends[1])])
        counts = self.counts * (self.ends == ends) + other.counts * (other.ends == ends)
        return Ranges(ends, counts, self._sums_above(low) + other._sums_above(low))

    @overflow_is_checked_later
    def _sums_above(self, low: Floats) -> Floats:
        seen, total, squares = self.sums
        step = np.where(seen > 0, self.ends[0] - low, 0)
        return np.array([seen, total + step * seen, squares + step * (2 * total + step * seen)])

    @property
    def mean(self) -> Floats:
        seen, total, _ = self.sums
        return np.where(seen > 0, self.ends[0] + total / np.maximum(seen, np.finfo(float).tiny), 0)

    @property
    @overflow_is_checked_later
    def constant(self) -> Bools:
        seen, total, squares = self.sums
        centred = squares - total * (total / np.maximum(seen, np.finfo(float).tiny))
        return is_constant(self.mean, centred, seen)

    @property
    def span(self) -> Floats:
        span: Floats = np.maximum(self.ends[1] - self.ends[0], 0)
        return span


@dataclass(frozen=True, eq=False)
class Parents:
    """The numbers that vary, in the table's order, which is also their order in a pair."""

    names: tuple[str, ...]
    centres: Floats
    spans: Floats
    # Whether it has over two values. If not, its square is a linear function of it.
    squared: Bools

    @classmethod
    def among(cls, names: Sequence[str], ranges: Ranges, present: Ints) -> "Parents":
        """`present` counts the rows in which each has a value of its own, not an imputed one."""
        squared = ranges.counts.sum(axis=0) < present
        return cls(tuple(names), ranges.mean, ranges.span, squared)._at(~ranges.constant)

    def keep(self, names: Container[str]) -> "Parents":
        return self._at(np.array([name in names for name in self.names], dtype=bool))

    def _at(self, kept: Bools) -> "Parents":
        names = tuple(self.names[at] for at in np.flatnonzero(kept))
        return Parents(names, self.centres[kept], self.spans[kept], self.squared[kept])

    @property
    def pair_count(self) -> int:
        return len(self.names) * (len(self.names) - 1) // 2 + int(self.squared.sum())

    def pairs(self) -> list[Pair]:
        places = combinations_with_replacement(range(len(self.names)), 2)
        return [(self.names[a], self.names[b]) for a, b in places if a != b or self.squared[a]]


class TermNames:
    """Calls a product `a:b` and a square `a^2`, with primes added until the name is new."""

    def __init__(self, columns: Iterable[str]) -> None:
        self._taken = set(columns)
        self._names: dict[Pair, str] = {}

    def of(self, pairs: Iterable[Pair]) -> dict[str, Pair]:
        return {self._name(pair): pair for pair in pairs}

    def _name(self, pair: Pair) -> str:
        if pair not in self._names:
            name = f"{pair[0]}^2" if pair[0] == pair[1] else ":".join(pair)
            while name in self._taken:
                name += "'"
            self._taken.add(name)
            self._names[pair] = name
        return self._names[pair]


def check_term_name(typed: str, parents: Mapping[str, int]) -> None:
    """That `TermNames` could give this name. `parents` has each number's place in their order."""
    known, name = Names([*parents], "the numeric predictors"), typed.strip()
    readings = [*_readings(name), *_readings(name.rstrip("'"))]
    pairs = [(known.one(a), known.one(b)) for a, b in readings if a in known and b in known]
    right = [next(iter(TermNames(()).of([_in_order(pair, parents)]))) for pair in pairs]
    if any(spelling in Names([*set(right)], "") for spelling in (name, name.rstrip("'"))):
        return
    hint = f"Did you mean {right[0]!r}?" if right else "Write a product as a:b, a square as a^2."
    try:
        for parent in readings[0] if readings and not right else ():
            known.one(parent)
    except ColumnError as error:
        hint = str(error)
    raise ColumnError(f"There is no product {typed!r}. {hint}")


def _readings(name: str) -> list[Pair]:
    """A column's own name may have colons."""
    squares = [(name[:-2], name[:-2])] if name.endswith("^2") else []
    return squares + [(name[:at], name[at + 1 :]) for at, mark in enumerate(name) if mark == ":"]


def _in_order(pair: Pair, places: Mapping[str, int]) -> Pair:
    return pair if places[pair[0]] <= places[pair[1]] else (pair[1], pair[0])


Scored = list[tuple[float, Pair]]


def best_of(found: Scored, count: int) -> Scored:
    return sorted(found, key=lambda scored: -scored[0])[:count]


@dataclass(frozen=True, eq=False)
class PairScorer:
    """Finds the `count` products z = ab that correlate best with a residual r, building none.

    Over a block of pairs, Σwrz, Σwz and Σwz² are each one matrix product, such as Aᵀ diag(wr) B.
    """

    parents: Parents
    residual: Residual
    weight: float
    count: int

    def best_in_rows(self, rows: Rows, threads: int) -> Scored:
        """From all the rows, a tile of pairs at a time."""
        prepared = self._prepared(rows)
        cuts = [slice(at, at + _TILE) for at in range(0, len(self.parents.names), _TILE)]
        tiles = list(combinations_with_replacement(cuts, 2))

        def best_in(tile: tuple[slice, slice]) -> Scored:
            return self.best_in_sums(_pair_sums(*prepared, *tile), tile[0].start, tile[1].start)

        best: Scored = []
        with progress.task("Searching products", len(tiles)) as advance:
            for found in ordered_map(best_in, tiles, threads):
                best = best_of(best + found, self.count)
                advance(1)
        return best

    def band_sums(self, band: slice, rows: Rows) -> Floats:
        """The sums of the pairs whose first parent is in `band`. They add across blocks of rows."""
        return _pair_sums(*self._prepared(rows), band, slice(band.start, None))

    def best_in_sums(self, sums: Floats, first: int, second: int) -> Scored:
        """From the sums of a block of pairs, whose parents start at `first` and `second`."""
        shared, totals, squares = sums
        left = squares - totals**2 / self.weight
        a, b = np.ogrid[first : first + left.shape[0], second : second + left.shape[1]]
        exists = (a < b) | ((a == b) & self.parents.squared[a])
        left[~exists | (left <= EXPLAINED * squares)] = np.nan
        scores = np.abs(shared) / np.sqrt(left)
        names, best = self.parents.names, strongest(scores.ravel(), self.count)
        places = zip(*(side.tolist() for side in np.unravel_index(best, left.shape)), strict=True)
        return [(float(scores[i, j]), (names[first + i], names[second + j])) for i, j in places]

    def _prepared(self, rows: Rows) -> tuple[Floats, Floats, Floats]:
        values = centre(rows.keep(self.parents.names).values, self.parents.centres)
        values /= self.parents.spans[:, None]  # So that fourth powers stay in range.
        return values, rows.weights_or_ones, self.residual.of(rows)


def _pair_sums(
    values: Floats, weights: Floats, residuals: Floats, first: slice, second: slice
) -> Floats:
    a, b = values[first], values[second]
    sums, weighted = np.empty((3, len(a), len(b))), a * weights
    np.matmul(weighted * residuals, b.T, out=sums[0])
    np.matmul(weighted, b.T, out=sums[1])
    np.matmul(weighted * a, (b * b).T, out=sums[2])
    return sums
