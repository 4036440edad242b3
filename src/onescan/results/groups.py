"""One result for each group."""

from collections.abc import Hashable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Generic, TypeVar

from onescan.core.archive import Saveable, stored
from onescan.core.errors import ColumnError
from onescan.core.inputs import inputs_of, with_inputs
from onescan.core.printable import printable
from onescan.core.words import counted, listed
from onescan.results.base import Pictured
from onescan.summary.groups import GroupIndex, common_groups

Result = TypeVar("Result")


@stored("groups")
@dataclass(frozen=True, eq=False, repr=False)
class Groups(Pictured, Saveable, Mapping[Hashable, Result], Generic[Result]):
    """`{group: result}`. With several `by` columns, a group is a tuple of their values.

    `failed` gives the reason for each group that could not be fitted, such as too few rows.
    """

    by: tuple[str, ...]
    results: Mapping[Hashable, Result]
    failed: Mapping[Hashable, str] = field(default_factory=dict)

    def __getitem__(self, group: Hashable) -> Result:
        if group not in self.results:  # 6 finds the group that a text file spells 06.
            values = group if isinstance(group, tuple) else (group,)
            if len(values) == len(self.by) and len(fits := self._index.fitting(values)) == 1:
                group = fits[0] if len(self.by) > 1 else fits[0][0]
        return self.results[group]

    @cached_property
    def _index(self) -> GroupIndex:
        return GroupIndex(self._tuples(self.results))

    def _tuples(self, groups: Iterable[Any]) -> list[tuple[Hashable, ...]]:
        return [group if len(self.by) > 1 else (group,) for group in groups]

    def __iter__(self) -> Iterator[Hashable]:
        return iter(self.results)

    def __len__(self) -> int:
        return len(self.results)

    def __add__(self, other: "Groups[Any]") -> "Groups[Any]":
        """Merge summaries group by group. A group that only one side has is kept as it is."""
        if not isinstance(other, Groups):
            return NotImplemented
        if self.by != other.by:
            raise ColumnError(
                f"One side is grouped by {listed(self.by)} and the other by {listed(other.by)}. "
                "Summarise both with the same `by`."
            )
        # Even with no group in common, the two sides must have the same columns.
        _ = next(iter(self.values())) + next(iter(other.values()))
        sides = (self._tuples([*side.results, *side.failed]) for side in (self, other))
        common = {
            (old if len(self.by) > 1 else old[0]): (new if len(self.by) > 1 else new[0])
            for old, new in common_groups(*sides).items()
        }
        merged: dict[Hashable, Any] = {}
        for group, summary in (*self.items(), *other.items()):
            key = common[group]
            merged[key] = merged[key] + summary if key in merged else summary
        failed = {
            common[group]: why for side in (self, other) for group, why in side.failed.items()
        }
        failed = {key: why for key, why in failed.items() if key not in merged}
        return with_inputs(Groups(self.by, merged, failed), inputs_of(self, other))

    def __radd__(self, zero: int) -> "Groups[Result]":
        return self if isinstance(zero, int) and zero == 0 else NotImplemented

    def __repr__(self) -> str:
        return printable(f"{counted(len(self), 'group')} by {', '.join(self.by)}")

    def _repr_html_(self) -> str:
        from onescan.results.overview import groups_html

        return groups_html(self)
