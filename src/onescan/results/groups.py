"""One result for each group."""

from collections.abc import Hashable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any, Generic, TypeVar

from onescan.core.archive import Saveable, stored
from onescan.core.errors import ColumnError
from onescan.core.printable import printable
from onescan.core.words import counted, listed
from onescan.results.base import Pictured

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
        return self.results[group]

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
        merged: dict[Hashable, Any] = dict(self.results)
        # Even with no group in common, the two sides must have the same columns.
        _ = next(iter(merged.values())) + next(iter(other.values()))
        for group, summary in other.items():
            merged[group] = merged[group] + summary if group in merged else summary
        failed = {**self.failed, **other.failed}
        return Groups(
            self.by, merged, {key: why for key, why in failed.items() if key not in merged}
        )

    def __radd__(self, zero: int) -> "Groups[Result]":
        return self if isinstance(zero, int) and zero == 0 else NotImplemented

    def __repr__(self) -> str:
        return printable(f"{counted(len(self), 'group')} by {', '.join(self.by)}")

    def _repr_html_(self) -> str:
        from onescan.results.overview import groups_html

        return groups_html(self)
