"""Many short lists of numbers, such as models, stored end to end."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from onescan.core.archive import stored
from onescan.core.arrays import Bools, Ints


@stored("lists")
@dataclass(frozen=True, eq=False)
class Lists:
    """List i is the next `sizes[i]` of `items`."""

    sizes: Ints
    items: Ints

    def __post_init__(self) -> None:
        if self.sizes.sum() != len(self.items):
            raise ValueError("sizes that do not add up")

    def __len__(self) -> int:
        return len(self.sizes)

    def __iter__(self) -> Iterator[Ints]:
        return (
            self.items[start:end] for start, end in zip(self.starts, self.starts[1:], strict=False)
        )

    @cached_property
    def starts(self) -> Ints:
        return np.r_[0, np.cumsum(self.sizes, dtype=np.int64)]

    @property
    def owners(self) -> Ints:
        """The list that each item is in."""
        return np.repeat(np.arange(len(self)), self.sizes)

    def positions(self, lists: Ints) -> Ints:
        """Where the items of these lists are, in order."""
        sizes = self.sizes[lists].astype(np.int64)
        return np.repeat(self.starts[lists] - (np.cumsum(sizes) - sizes), sizes) + np.arange(
            sizes.sum()
        )

    def take(self, lists: Ints) -> "Lists":
        return Lists(self.sizes[lists], self.items[self.positions(lists)])

    def through(self, meanings: "Lists") -> "Lists":
        """Each item replaced by its list in `meanings`; then sorted, without repeats."""
        expanded = meanings.take(self.items)
        return _of_pairs(np.repeat(self.owners, expanded.sizes), expanded.items, len(self))

    def with_parents(self, parents: Mapping[int, tuple[int, ...]], count: int) -> "Lists":
        if not parents:
            return self
        held = [(at, *parents.get(at, ())) for at in range(count)]
        return self.through(Lists(np.array([*map(len, held)]), np.concatenate(held)))

    def distinct(self) -> tuple[Ints, Ints]:
        """The first of each set of equal lists, whatever their order, and which each list equals."""
        keys = np.random.default_rng(0).integers(
            2**64, size=self.items.max(initial=0) + 1, dtype=np.uint64
        )
        sums = np.r_[np.uint64(0), np.cumsum(keys[self.items])]
        _, first, which = np.unique(
            np.diff(sums[self.starts]), return_index=True, return_inverse=True
        )
        return first, which

    def sorted(self) -> "Lists":
        return _of_pairs(self.owners, self.items, len(self))

    def compact(self) -> "Lists":
        """The same, in the smallest integer types."""
        return Lists(smallest(self.sizes), smallest(self.items))

    def marks(self, items: Ints) -> Bools:
        """items × lists: whether each list has each of these items."""
        row_of = np.full(max(int(self.items.max(initial=0)), int(items.max(initial=0))) + 1, -1)
        row_of[items] = np.arange(len(items))
        rows = row_of[self.items]
        marks = np.zeros((len(items), len(self)), dtype=bool)
        marks[rows[rows >= 0], self.owners[rows >= 0]] = True
        return marks


def joined(parts: list[Lists]) -> Lists:
    return Lists(
        np.concatenate([part.sizes for part in parts]),
        np.concatenate([part.items for part in parts]),
    )


def smallest(values: Ints) -> Ints:
    return values.astype(np.min_scalar_type(-int(values.max(initial=0)) - 2))


def _of_pairs(owners: Ints, items: Ints, count: int) -> Lists:
    span = int(items.max(initial=0)) + 1
    owners, items = np.divmod(np.unique(owners * span + items), span)
    return Lists(np.bincount(owners, minlength=count), items)
