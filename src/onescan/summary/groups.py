"""Which groups from two sources are the same. Each `by` column is matched as levels are."""

from collections.abc import Hashable, Iterable, Sequence
from itertools import product

from onescan.summary.levels import LevelIndex, common_spellings, joints_in, level_name, level_order

Group = tuple[Hashable, ...]


def _labels(group: Group) -> tuple[str | None, ...]:
    return tuple(None if value is None else level_name(value) for value in group)


def _columns(groups: Iterable[Group]) -> list[dict[str, Hashable]]:
    """Each column's values by their labels."""
    return [
        {level_name(value): value for value in column if value is not None}
        for column in zip(*groups, strict=True)
    ]


class GroupIndex:
    def __init__(self, by: Sequence[str], groups: Sequence[Group]) -> None:
        self._groups = {_labels(group): group for group in groups}
        columns = zip(by, _columns(groups), strict=False)
        self.indexes = [LevelIndex(labels, joints_in(name, labels)) for name, labels in columns]

    def fitting(self, group: Group) -> list[Group]:
        """The groups that one from any source could be."""
        choices: list[Sequence[str | None]] = [
            [None] if value is None else index.fitting(level_name(value), isinstance(value, str))
            for value, index in zip(group, self.indexes, strict=True)
        ]
        return [self._groups[labels] for labels in product(*choices) if labels in self._groups]


def common_groups(
    by: Sequence[str], ours: Sequence[Group], theirs: Sequence[Group]
) -> dict[Group, Group]:
    """For each group of either side, the key that both sides share for it."""
    renamed = []
    for name, our, their in zip(by, _columns(ours), _columns(theirs), strict=True):
        values = their | our
        spellings = common_spellings(our, their, joints_in(name, values))
        renamed.append(values | {old: values.get(new, new) for old, new in spellings.items()})
    return {
        group: tuple(
            None if label is None else keys[label]
            for label, keys in zip(_labels(group), renamed, strict=True)
        )
        for group in (*ours, *theirs)
    }


def group_order(group: Group) -> tuple[object, ...]:
    return tuple(map(_rank, group))


def _rank(value: Hashable) -> tuple[object, ...]:
    """Numbers, then other types, then missing values. Files may differ in a column's type."""
    kind = "" if isinstance(value, int | float) else type(value).__name__
    return value is None, kind, level_order(value) if isinstance(value, str) else value
