"""Centred cross-products from generated sums, in as many statements as they need."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from onescan.core import progress
from onescan.core.arrays import Floats, Ints
from onescan.sources.sql.pilot import Pilot
from onescan.sources.sql.statements import Statements, Summands, count, product, shift, term
from onescan.summary.plan import Key

# Pairs are taken in bands of this many terms, so that a statement reads few columns.
_BAND = 38


@dataclass(eq=False)
class Products:
    """One key's sums of every term, with `scatter` for terms × the terms asked for.

    A term's mean is `origin + offset`, where `origin` is its shift. `squares` are centred.
    """

    weight: float
    origin: Floats
    offset: Floats
    squares: Floats
    scatter: Floats

    @classmethod
    def unknown(cls, summands: int, asked: int) -> "Products":
        origin, offset, squares = np.full((3, summands), np.nan)
        return cls(0, origin, offset, squares, np.zeros((summands, asked)))


def generated_products(
    statements: Statements, pilot: dict[Key, Pilot], summands: Summands, beside: Sequence[int]
) -> dict[Key, Products]:
    """Each statement centres its own products, so it needs no other's sums to the last bit."""
    width = len(summands)
    column_of = np.full(width, -1)
    column_of[list(beside)] = range(len(beside))
    results = {
        key: Products.unknown(width, len(beside))
        for key, one in pilot.items()
        if one.row_counts.used
    }
    tiles = list(_tiles(width, beside, statements.room))
    with progress.task(f"Summing {statements.relation.title}", len(tiles)) as advance:
        for pairs in tiles:
            places, ends = np.unique(pairs, return_inverse=True)
            for key, sums in _tile_sums(statements, pilot, summands, places, pairs):
                weight, origin, offset, products = sums
                _note_means(statements, results[key], pilot[key], places, origin, offset)
                results[key].weight = weight
                centred = products - weight * offset[ends].prod(axis=1)
                _note_products(results[key], column_of, pairs, centred)
            advance(1)
    return results


def _tiles(width: int, beside: Sequence[int], room: int) -> Iterator[Ints]:
    """Arrays of pairs. A pair takes one output, and each term in it two more."""
    pairs: list[tuple[int, int]] = []
    places: set[int] = set()
    for pair in _pairs(width, beside):
        if len(pairs) + 2 * len(places) + 5 > room:
            yield np.array(pairs)
            pairs, places = [], set()
        pairs.append(pair)
        places.update(pair)
    yield np.array(pairs, dtype=int).reshape(-1, 2)


def _pairs(width: int, beside: Sequence[int]) -> Iterator[tuple[int, int]]:
    asked = set(beside)
    for start in range(0, max(len(beside), 1), _BAND):
        for left in range(width):
            if not start and left not in asked:
                yield left, left
            band = beside[start : start + _BAND]
            yield from ((left, right) for right in band if left not in asked or left >= right)


def _tile_sums(
    statements: Statements, pilot: dict[Key, Pilot], summands: Summands, places: Ints, pairs: Ints
) -> Iterator[tuple[Key, tuple[float, Floats, Floats, Floats]]]:
    numbers = places[places < len(summands.shifts)].tolist()
    outputs = [count(), statements.total(), *map(shift, numbers)]
    outputs += [statements.total(term(place)) for place in places]
    outputs += [statements.total(product(term(left), term(right))) for left, right in pairs]
    found = statements.grouped(outputs, statements.shifted(summands, places.tolist(), numbers))
    check_counts(statements, pilot, {key: row[0] for key, row in found})
    for key, row in found:
        weight, values = float(row[1]), np.array(row[2:], dtype=float)
        shifts, sums, products = np.split(values, [len(numbers), len(numbers) + len(places)])
        origin = np.pad(shifts, (0, len(places) - len(numbers)))
        yield key, (weight, origin, sums / weight, products)


def check_counts(statements: Statements, pilot: dict[Key, Pilot], rows: dict[Key, int]) -> None:
    """A query may be random, and a user's own transaction may see what others commit."""
    if rows != {key: one.row_counts.used for key, one in pilot.items() if one.row_counts.used}:
        raise statements.changed()


def _note_means(
    statements: Statements,
    result: Products,
    pilot: Pilot,
    places: Ints,
    origin: Floats,
    offset: Floats,
) -> None:
    spread = np.ones(len(result.origin))
    spread[: len(pilot.low)] = pilot.high - pilot.low + 1e-3 * np.abs(pilot.high)
    moved = (origin - result.origin[places]) + (offset - result.offset[places])
    if (np.abs(moved) > 1e-9 * (spread[places] + np.abs(offset))).any():
        raise statements.changed()
    result.origin[places], result.offset[places] = origin, offset


def _note_products(result: Products, column_of: Ints, pairs: Ints, centred: Floats) -> None:
    left, right = pairs.T
    result.squares[left[left == right]] = centred[left == right]
    for row, column in ((left, column_of[right]), (right, column_of[left])):
        asked = column >= 0
        result.scatter[row[asked], column[asked]] = centred[asked]
