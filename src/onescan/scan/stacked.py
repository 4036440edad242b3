"""A scan of many narrow groups, whose moments are stacked so that one call serves them all."""

from collections.abc import Iterator
from functools import partial

import numpy as np

from onescan.core import memory
from onescan.core.arrays import Floats, Ints, take_rows
from onescan.scan.clean import inspect, request_for, sorted_by_key
from onescan.scan.run import BYTES_OF_BOOKKEEPING, FEWER_GROUPS, Partial
from onescan.sources.base import Block, Source
from onescan.summary.layout import Layout
from onescan.summary.plan import Key, Plan
from onescan.summary.stack import Stack
from onescan.summary.sums import Sums
from onescan.summary.tally import Counts, Tally

# Past this width, a group's own arithmetic outweighs the calls that it takes.
_WIDEST = 64


def can_stack(plan: Plan) -> bool:
    has_one_layout = not plan.factors and plan.missing != "mean"
    return bool(plan.by) and has_one_layout and len(plan.numbers) <= _WIDEST


def stacked_sums(source: Source, plan: Plan) -> Partial[Sums]:
    total = source.reduce(request_for(plan), partial(_digest, plan), _Totals.absorb)
    layout = Layout(plan.numbers)
    return {
        key: (Sums(layout, total.stack.moments(slot)), _tally(total.counts[slot], plan))
        for key, slot in total.slots.items()
    }


class _Totals:
    """Each key's slot in the stack, and in `counts`: rows used, rows dropped, and gaps by input."""

    def __init__(self, plan: Plan) -> None:
        self.slots: dict[Key, int] = {}
        self.stack = Stack.empty(0, len(plan.numbers))
        self.counts: Ints = np.zeros((0, 2 + len(plan.inputs)), dtype=np.int64)

    def absorb(self, other: "_Totals") -> "_Totals":
        if not self.slots:
            return other
        self.add(
            [*other.slots], other.stack.first(len(other.slots)), other.counts[: len(other.slots)]
        )
        return self

    def add(self, keys: list[Key], stack: Stack, counts: Ints) -> None:
        slots = np.array([self.slots.setdefault(key, len(self.slots)) for key in keys], dtype=int)
        if len(self.slots) > len(self.counts):
            size = max(len(self.slots), 3 * len(self.counts) // 2)
            _require_room(size, stack.origins.shape[1])
            self.stack = self.stack.padded(size)
            self.counts = np.pad(self.counts, ((0, size - len(self.counts)), (0, 0)))
        self.stack.add(slots, stack)
        self.counts[slots] += counts


def _digest(plan: Plan, blocks: Iterator[Block]) -> _Totals:
    total = _Totals(plan)
    for block in filter(len, blocks):
        keys, order, starts = sorted_by_key(block, plan)
        _require_room(len(keys), len(plan.numbers))
        total.add(keys, *_of_block(block, plan, order, starts))
    return total


def _of_block(block: Block, plan: Plan, order: Ints, starts: Ints) -> tuple[Stack, Ints]:
    rows, gaps, _ = inspect(block, plan)
    absent = gaps.absent[:, order]
    dropped = absent.any(axis=0)
    weights: Floats | None = None if rows.weights is None else rows.weights[order]
    kept = ~dropped if weights is None else ~dropped & (weights > 0)
    counts = np.zeros((len(starts), 2 + len(plan.inputs)), dtype=np.int64)
    marks = np.vstack([kept, dropped, absent])
    counts[:, np.r_[0, 1, 2 + gaps.places]] = np.add.reduceat(marks, starts, axis=1, dtype=int).T
    values = take_rows(rows.values, order[kept])
    return Stack.of_runs(values, counts[:, 0], None if weights is None else weights[kept]), counts


def _tally(counts: Ints, plan: Plan) -> Tally:
    used, dropped = counts[:2].tolist()
    return Tally(used, dropped, Counts(plan.inputs, counts[2:]) if dropped else {})


def _require_room(groups: int, width: int) -> None:
    size = groups * (4 * 8.0 * (width + 2) ** 2 + BYTES_OF_BOOKKEEPING)
    memory.require(size, f"Summarising {groups:,} groups and folds or more", FEWER_GROUPS)
