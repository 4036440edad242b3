"""One pass over a source, reduced to a value for each group and fold."""

from collections.abc import Callable, Hashable, Iterable, Iterator
from dataclasses import dataclass
from typing import Generic, TypeVar

from onescan.core import memory
from onescan.core.errors import DataError
from onescan.core.threads import end_if_unwanted
from onescan.scan.clean import clean, request_for, split
from onescan.sources.base import Block, Source
from onescan.summary.levels import level_order
from onescan.summary.plan import Key, Plan
from onescan.summary.row_counts import RowCounts
from onescan.summary.rows import Rows

Value = TypeVar("Value")
Group = tuple[Hashable, ...]
Partial = dict[Key, tuple[Value, RowCounts]]

_GROUPS_BETWEEN_MEMORY_CHECKS = 256
BYTES_OF_BOOKKEEPING = 2000
FEWER_GROUPS = "Group by a column with fewer values, or name fewer columns."


@dataclass(frozen=True)
class Reducer(Generic[Value]):
    """A mergeable statistic of rows. It may be sent to other machines, so it holds no source."""

    plan: Plan
    of_rows: Callable[[Rows], Value]
    add: Callable[[Value, Value], Value]
    bytes_each: float = 0

    def digest(self, blocks: Iterator[Block]) -> Partial[Value]:
        total: Partial[Value] = {}
        for block in blocks:
            self.take_in(total, split(block, self.plan))
        return total

    def take_in(self, total: Partial[Value], pieces: Iterable[tuple[Key, Block]]) -> None:
        for key, piece in pieces:
            end_if_unwanted()
            rows, row_counts = clean(piece, self.plan)
            self.merge(total, {key: (self.of_rows(rows), row_counts)})

    def merge(self, total: Partial[Value], more: Partial[Value]) -> Partial[Value]:
        for key, (value, row_counts) in more.items():
            if key in total:
                total[key] = self.add(total[key][0], value), total[key][1] + row_counts
                continue
            total[key] = value, row_counts
            if len(total) % _GROUPS_BETWEEN_MEMORY_CHECKS == 0 or self.bytes_each > 1e6:
                more_groups = min(len(total), _GROUPS_BETWEEN_MEMORY_CHECKS)
                memory.require(
                    4 * more_groups * (self.bytes_each + BYTES_OF_BOOKKEEPING),
                    f"Going past {len(total):,} groups and folds",
                    FEWER_GROUPS,
                )
        return total


def scan(source: Source, reducer: Reducer[Value]) -> Partial[Value]:
    return source.reduce(request_for(reducer.plan), reducer.digest, reducer.merge)


def by_group(
    partial: Partial[Value], source: Source, plan: Plan
) -> dict[Group, tuple[dict[int, Value], RowCounts]]:
    """Each group's values by fold, with its whole account. Refuses a scan that kept too little."""
    _check_enough_rows(
        sum((row_counts for _, row_counts in partial.values()), RowCounts()), source, plan
    )
    opening = RowCounts(left_out=plan.left_out, weights=plan.weights, remarks=source.remarks())
    groups: dict[Group, tuple[dict[int, Value], RowCounts]] = {}
    for key in sorted(partial, key=_key_order):
        folds, row_counts = groups.get(key.group, ({}, opening))
        folds[key.fold] = partial[key][0]
        groups[key.group] = folds, row_counts + partial[key][1]
    return groups


def _key_order(key: Key) -> tuple[object, ...]:
    return (*map(_rank, key.group), key.fold)


def _rank(value: Hashable) -> tuple[object, ...]:
    """Numbers, then other types, then missing values. Files may differ in a column's type."""
    kind = "" if isinstance(value, int | float) else type(value).__name__
    return value is None, kind, level_order(value) if isinstance(value, str) else value


def _check_enough_rows(row_counts: RowCounts, source: Source, plan: Plan) -> None:
    total = row_counts.used + row_counts.dropped
    if not total:
        weighted = "" if plan.weights is None else f" with {plan.weights!r} above zero"
        raise DataError(f"There are no rows{weighted} in {source.title}.")
    if not row_counts.used or (plan.missing == "auto" and row_counts.dropped > total / 2):
        remedies = ["Exclude those columns"]
        remedies += ['fill the gaps with missing="mean"'] if plan.missing != "mean" else []
        remedies += ['go on without the rows with missing="drop"'] if row_counts.used else []
        raise DataError(
            f"{row_counts.dropped:,} of {total:,} rows would be dropped, for gaps in "
            f"{row_counts.most_missing()}. {', or '.join(remedies)}."
        )
