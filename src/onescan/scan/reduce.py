"""The block loop: one pass over a source, reduced to mergeable totals."""

from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from contextlib import closing
from dataclasses import replace
from functools import partial
from itertools import chain
from typing import Any, Protocol, Self, TypeVar

import numpy as np

from onescan.core import memory
from onescan.core.arrays import Floats, dense
from onescan.core.threads import end_if_unwanted
from onescan.scan.clean import clean, split
from onescan.sources.base import Block, Request, Source
from onescan.summary.plan import Key, Plan
from onescan.summary.row_counts import RowCounts
from onescan.summary.statistic import Statistic

_GROUPS_BETWEEN_MEMORY_CHECKS = 256
BYTES_OF_BOOKKEEPING = 2000
FEWER_GROUPS = "Group by a column with fewer values, or name fewer columns."

# For each group and fold, the statistics that its rows go to, under the labels of their totals.
Routes = Mapping[Key, Sequence[tuple[Hashable, Statistic[Any]]]]


class Accumulator(Protocol):
    def add(self, block: Block) -> None: ...

    def merge(self, other: Self) -> Self: ...


Total = TypeVar("Total", bound=Accumulator)


def reduce_blocks(source: Source, request: Request, empty: Callable[[], Total]) -> Total:
    """Each worker or executor adds its blocks to an `empty()`. Those merge in the table's order."""
    return source.reduce(request, partial(accumulated, empty), _merged)


def reduce_first_blocks(
    source: Source, request: Request, empty: Callable[[], Total], rows: int
) -> Total:
    """The same for the table's first blocks alone: as many as it takes to have this many rows."""
    total, request = empty(), replace(request, first_rows=rows)
    with closing(source.map(request, partial(_first_blocks, rows))) as parts:
        for block in _first_blocks(rows, chain.from_iterable(parts)):
            total.add(block)
    return total


def _first_blocks(rows: int, blocks: Iterator[Block]) -> list[Block]:
    first = []
    for block in filter(len, blocks):
        first.append(block)
        if (rows := rows - len(block)) <= 0:
            break
    return first


def accumulated(empty: Callable[[], Total], blocks: Iterator[Block]) -> Total:
    total = empty()
    for block in filter(len, blocks):
        total.add(block)
        del block  # So that the next one takes its memory, which is in the cache.
    return total


def _merged(total: Total, more: Total) -> Total:
    return total.merge(more)


class Totals:
    """One statistic for each group and fold, or else those that `routes` gives, by their labels."""

    def __init__(self, plan: Plan, routes: Statistic[Any] | Routes) -> None:
        self.plan, self._routes = plan, routes
        self.values: dict[Hashable, Any] = {}
        self.row_counts: dict[Key, RowCounts] = {}
        # With folds, the sums of the response and of its size, which tell if rows changed folds.
        self.checksums: dict[Key, Floats] = {}
        self._statistics: dict[Hashable, Statistic[Any]] = {}

    def add(self, block: Block) -> None:
        self.add_pieces(split(block, self.plan))

    def add_pieces(self, pieces: Iterable[tuple[Key, Block]]) -> None:
        routes = self._routes
        for key, piece in pieces:
            end_if_unwanted()
            if takers := [(key, routes)] if isinstance(routes, Statistic) else routes.get(key):
                rows, sums = clean(piece, self.plan)
                self.count(key, rows.row_counts)
                if self.plan.folds and self.plan.responses:
                    weighted = dense(rows.values[-1:])[0] * rows.weights_or_ones
                    self._check(key, np.array([weighted.sum(), abs(weighted).sum()]))
                for label, statistic in takers:
                    terms = statistic.terms or rows.terms
                    if len(takers) > 1 or terms.variables != rows.terms.variables:
                        value = statistic.of(rows.as_terms(terms))
                    else:
                        value = (
                            statistic.of(rows) if sums is None else statistic.of_summed(rows, sums)
                        )
                    self.put(label, statistic, value)

    def merge(self, other: Self) -> Self:
        for key, counts in other.row_counts.items():
            self.count(key, counts)
        for key, sums in other.checksums.items():
            self._check(key, sums)
        for label, value in other.values.items():
            self.put(label, other._statistics[label], value)
        return self

    def count(self, key: Key, counts: RowCounts) -> None:
        self.row_counts[key] = self.row_counts[key] + counts if key in self.row_counts else counts

    def _check(self, key: Key, sums: Floats) -> None:
        self.checksums[key] = self.checksums.get(key, 0) + sums

    def put(self, label: Hashable, statistic: Statistic[Any], value: object) -> None:
        if label in self.values:
            self.values[label] = statistic.merge(self.values[label], value)
            return
        self.values[label], self._statistics[label] = value, statistic
        count = len(self.values)
        if count % _GROUPS_BETWEEN_MEMORY_CHECKS == 0 or statistic.bytes_each > 1e6:
            more = min(count, _GROUPS_BETWEEN_MEMORY_CHECKS)
            size = 4 * more * (statistic.bytes_each + BYTES_OF_BOOKKEEPING)
            memory.require(size, f"Going past {count:,} groups and folds", FEWER_GROUPS)
