"""Passes over many narrow groups, side by side so that one call serves them all."""

from collections.abc import Hashable
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from onescan.core import memory
from onescan.core.arrays import Bools, Floats, Ints
from onescan.core.threads import end_if_unwanted
from onescan.scan.clean import MissingCells, inspect, pieces, sorted_by_key
from onescan.scan.reduce import BYTES_OF_BOOKKEEPING, FEWER_GROUPS, Routes, Totals
from onescan.sources.base import Block
from onescan.summary.moments import overflow_is_checked_later
from onescan.summary.plan import Key, Plan
from onescan.summary.row_counts import Counts, RowCounts, is_fractional
from onescan.summary.rows import Rows, stripes
from onescan.summary.runs import Runs, batches
from onescan.summary.sandwich import Sandwich, side_by_side
from onescan.summary.stacked_sums import StackedSums
from onescan.summary.statistic import CrossProducts, Statistic

# Past this width, a group's own arithmetic outweighs the calls that it takes.
_WIDEST = 160
# Stacking goes over the cells more often, and spells levels out, so large groups are better alone.
_MOST_CELLS_A_GROUP = 30_000
_CACHED_CELLS = 2**18
_WEIGHT_SUMS = 4


def can_stack(plan: Plan, statistic: Statistic[Any]) -> bool:
    is_plain = isinstance(statistic, CrossProducts) and statistic.terms is None
    return is_plain and bool(plan.by) and len(plan.numbers) <= _WIDEST


class StackedTotals:
    """Each key's slot in `sums`, and in `counts`: rows used and dropped, then missing values.

    The missing values that dropped a row come first, and then those that were imputed. Last come
    the weights' sum, their squares, their logs, and how many are fractional.
    """

    def __init__(self, plan: Plan, statistic: Statistic[Any]) -> None:
        self._plan, self._statistic = plan, statistic
        self._plain = Totals(plan, statistic)  # For blocks that would not gain by stacking.
        self._clear()

    def _clear(self) -> None:
        plan = self._plan
        self.slots: dict[Key, int] = {}
        self.sums = StackedSums.empty(plan.terms)
        self.counts: Floats = np.zeros((0, 2 + 2 * len(plan.inputs) + _WEIGHT_SUMS))

    def add(self, block: Block) -> None:
        plan = self._plan
        keys, order, starts = sorted_by_key(block, plan)
        rows, dropping, imputing, _ = inspect(block, plan)
        width = rows.terms.width
        if width > _WIDEST or width * len(rows) > _MOST_CELLS_A_GROUP * len(keys):
            self._plain.add_pieces(pieces(block, keys, order, starts))
            return
        for stripe in _stripes(starts, len(order), width + len(imputing.places)):
            first, end = np.searchsorted(starts, [stripe.start + 1, stripe.stop])
            own = np.maximum(starts[first - 1 : end] - stripe.start, 0)
            found = _of_runs(rows, dropping, imputing, order[stripe], own, len(plan.inputs))
            self._add(keys[first - 1 : end], *found)

    def merge(self, other: "StackedTotals") -> "StackedTotals":
        if not (self.slots or self._plain.values):
            return other
        self._plain.merge(other._plain)
        if count := len(other.slots):
            self._add([*other.slots], other.sums.first(count), other.counts[:count])
        return self

    @overflow_is_checked_later
    def _add(self, keys: list[Key], sums: StackedSums, counts: Floats) -> None:
        terms = self.sums.terms.with_levels_of(sums.terms)
        marked = np.union1d(self.sums.marked, sums.marked)
        if terms.width > _WIDEST:
            self.unstacked()
            terms, marked = sums.terms, sums.marked
        slots = np.array([self.slots.setdefault(key, len(self.slots)) for key in keys], dtype=int)
        size, width = len(self.counts), terms.width + len(marked)
        if len(self.slots) > size or width > self.sums.stack.origins.shape[1]:
            size = size if len(self.slots) <= size else max(len(self.slots), 3 * size // 2)
            _require_room(size, width)
            self.sums = self.sums.as_in(terms, marked).padded(size)
            self.counts = np.pad(self.counts, ((0, size - len(self.counts)), (0, 0)))
        self.sums.add(slots, sums.as_in(self.sums.terms, marked))
        self.counts[slots] += counts

    def unstacked(self) -> Totals:
        for key, slot in self.slots.items():
            self._plain.count(key, _row_counts_from(self.counts[slot], self._plan))
            self._plain.put(key, self._statistic, self.sums.sums(slot))
        self._clear()
        return self._plain


class _Taker(NamedTuple):
    label: Hashable
    statistic: Any
    # The places of its rows in the block.
    places: Ints


class RoutedTotals(Totals):
    """For a later pass. A block of many small groups is cleaned once, and not once for each."""

    def __init__(self, plan: Plan, routes: Routes) -> None:
        super().__init__(plan, routes)
        self._takers = routes

    def add(self, block: Block) -> None:
        if (plan := self.plan).folds or not plan.by:
            super().add(block)
            return
        keys, order, starts = sorted_by_key(block, plan)
        if block.values.size > _MOST_CELLS_A_GROUP * len(keys):
            self.add_pieces(pieces(block, keys, order, starts))
            return
        rows, dropping, *_ = inspect(block, plan)
        runs = Runs(np.diff(starts, append=len(order)))
        if len(dropping.places) or rows.weights is not None:
            kept = _are_kept(rows, dropping, order)
            order, runs = order[kept], Runs(runs.sums(kept))
        alike = []
        for key, run in zip(keys, runs.slices, strict=True):
            for label, one in self._takers.get(key, ()):
                # A subclass has sums of its own, which `side_by_side` would leave out.
                if type(one) is Sandwich and len(one.inverse) <= _WIDEST:
                    alike.append(_Taker(label, one, order[run]))
                else:
                    own = _taken(rows, order[run], one).without_empty_levels()
                    self.put(label, one, one.of(own))
        for batch in batches(
            alike, lambda it: it.statistic.key, lambda it: len(it.places) * len(it.statistic.mean)
        ):
            labels, sandwiches, places = zip(*batch, strict=True)
            own = _taken(rows, np.concatenate(places), sandwiches[0])
            found = side_by_side(sandwiches, own, Runs([*map(len, places)]))
            for parts in zip(labels, sandwiches, found, strict=True):
                self.put(*parts)


def _taken(rows: Rows, places: Ints, statistic: Statistic[Any]) -> Rows:
    end_if_unwanted()
    own, terms = rows.take(places), statistic.terms
    return own if terms is None or terms.variables == own.terms.variables else own.as_terms(terms)


def _are_kept(rows: Rows, dropping: MissingCells, order: Ints) -> Bools:
    kept: Bools = ~np.logical_or.reduce(dropping.absent[:, order])
    return kept if rows.weights is None else kept & (rows.weights[order] > 0)


def _stripes(starts: Ints, rows: int, width: int) -> list[slice]:
    """Slices of the sorted rows, each with few enough cells and groups to stay in the cache."""
    by_cells = [stripe.start for stripe in stripes(rows, width)]
    edges = np.union1d([*by_cells, rows], starts[:: 1 + _CACHED_CELLS // (1 + width**2)])
    return [slice(*pair) for pair in pairwise(edges.tolist())]


@overflow_is_checked_later
def _of_runs(
    rows: Rows,
    dropping: MissingCells,
    imputing: MissingCells,
    order: Ints,
    starts: Ints,
    inputs: int,
) -> tuple[StackedSums, Floats]:
    absent = dropping.absent[:, order]
    dropped = absent.any(axis=0)
    kept = _are_kept(rows, dropping, order)
    counts = np.zeros((len(starts), 2 + 2 * inputs + _WEIGHT_SUMS))
    marks = np.vstack([kept, dropped, absent, imputing.absent[:, order] & kept])
    places = np.r_[0, 1, 2 + dropping.places, 2 + inputs + imputing.places]
    counts[:, places] = np.add.reduceat(marks, starts, axis=1, dtype=int).T
    if rows.weights is not None:
        weights = np.where(kept, rows.weights[order], 0)
        logs = np.log(np.where(kept, weights, 1))
        summands = np.array([weights, weights**2, logs, is_fractional(weights)])
        counts[:, -_WEIGHT_SUMS:] = np.add.reduceat(summands, starts, axis=1).T
    lengths = counts[:, 0].astype(np.int64)
    return StackedSums.of_runs(rows.take(order[kept]), lengths, imputing.places), counts


def _row_counts_from(counts: Floats, plan: Plan) -> RowCounts:
    whole = counts[:-_WEIGHT_SUMS].astype(np.int64)
    used, dropped = whole[:2].tolist()
    missing, imputations = whole[2:].reshape(2, -1)
    weight_sum, squares, logs, fractional = counts[-_WEIGHT_SUMS:].tolist()
    imputed = Counts(plan.inputs, imputations) if plan.imputes else {}
    return RowCounts(
        used,
        dropped,
        Counts(plan.inputs, missing) if dropped else {},
        imputed,
        weight_sum=weight_sum,
        squared_weights=squares,
        has_fractional_weight=fractional > 0,
        log_weights=logs,
    )


def _require_room(groups: int, width: int) -> None:
    size = groups * (4 * 8.0 * (width + 2) ** 2 + BYTES_OF_BOOKKEEPING)
    memory.require(size, f"Summarising {groups:,} groups and folds or more", FEWER_GROUPS)
