"""One result for each group."""

from collections.abc import Hashable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Generic, TypeVar

from onescan.core.archive import Saveable, stored
from onescan.core.words import counted

Result = TypeVar("Result")


@stored("groups")
@dataclass(frozen=True, eq=False, repr=False)
class Groups(Saveable, Mapping[Hashable, Result], Generic[Result]):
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

    def __repr__(self) -> str:
        return f"{counted(len(self), 'group')} by {', '.join(self.by)}"
