"""Labels: a cell's name as a level or group, and which names from two sources are the same.

A label is text. Sources spell one value in different ways, such as 2010 and 2010.0, so a name
that has no exact match is matched by its value, if only one level has that value.
"""

import contextlib
import datetime as dt
import re
from collections.abc import Collection, Hashable, Iterable, Iterator, Mapping, Sequence
from decimal import Decimal
from functools import cached_property, lru_cache
from itertools import product, repeat, starmap

import numpy as np
import pyarrow as pa

from onescan.core.arrays import Ints
from onescan.core.words import listed

# These are also read by SQL engines, so they keep to the syntax that all share.
NUMBER = "[+-]?([0-9]+[.]?[0-9]*|[.][0-9]+)([eE][+-]?[0-9][0-9]?)?"
_CLOCK = ":[0-9][0-9](:[0-9][0-9]([.][0-9]{1,6}0*)?)?"
LOCAL_TIME = f"[0-9]{{4}}-[0-9][0-9]-[0-9][0-9]([T ][0-9][0-9]{_CLOCK})?"
INSTANT = f"[0-9]{{4}}-[0-9][0-9]-[0-9][0-9][T ][0-9][0-9]{_CLOCK}(Z|[+-][0-9][0-9](:?[0-9][0-9])*)"
DURATION = f"(-?[0-9]{{1,8}} days?,? [+]?)?[0-9]{{1,8}}{_CLOCK}"
TRUTH = {"false": 0, "true": 1}
# Stands between the halves of a level of a^b, in which each ^ is doubled.
JOINT = " ^ "
_DIGITS_OF_A_DOUBLE = 17
_FORMAT_1_INTERVAL = (
    r"MonthDayNano\(months=(-?\d{1,6}), days=(-?\d{1,8}), nanoseconds=(-?\d{1,19})\)"
)

Value = int | float | Decimal | dt.datetime | dt.timedelta


def group_value(cell: object) -> Hashable:
    """A cell as a dictionary key that is the same from every typed source: 2.0 is 2."""
    if cell is None or isinstance(cell, str | int | dt.date):
        return cell
    if isinstance(cell, float):
        return int(cell) if cell.is_integer() else float(cell)
    if isinstance(cell, Decimal):
        if cell.is_finite() and cell == int(cell):
            return int(cell)
        is_short = not cell.is_finite() or Decimal(repr(float(cell))) == cell
        return float(cell) if is_short else f"{cell:f}".rstrip("0")
    return str(_duration(*cell) if isinstance(cell, pa.MonthDayNano) else cell)


def _duration(months: int, days: int, nanoseconds: int) -> dt.timedelta:
    """A month has 30 days and a year 365, as PostgreSQL's driver counts them."""
    return dt.timedelta(30 * months + 5 * int(months / 12) + days, microseconds=nanoseconds // 1000)


def level_name(cell: object) -> str:
    return str(cell).lower() if isinstance(cell, bool) else str(group_value(cell))


def halves_of(pair: str) -> tuple[str, str]:
    left, _, right = pair.partition(JOINT)
    return left.replace("^^", "^"), right.replace("^^", "^")


def pair_of(left: str, right: str) -> str:
    return JOINT.join(half.replace("^", "^^") for half in (left, right))


def joints_in(name: str, levels: Collection[str]) -> int:
    """How deeply pairs may nest: 2 for the levels of a^b^c, and 0 for those of no pair."""
    return name.count("^") if "^" in name and all(JOINT in level for level in levels) else 0


def level_order(level: str) -> tuple[float, str]:
    """Sorts numeric codes by value, and then words."""
    try:
        value = float(level)
    except ValueError:
        return np.inf, level
    return (value if np.isfinite(value) else np.inf), level


def value_of(label: str) -> Value | None:
    """The number, time or duration that a label spells, if any. A date is its midnight."""
    if re.fullmatch(NUMBER, label):
        exact = Decimal(label)
        if exact == int(exact):
            return int(exact)
        digits = "".join(map(str, exact.as_tuple().digits)).rstrip("0")
        return float(exact) if len(digits) <= _DIGITS_OF_A_DOUBLE else exact
    if re.fullmatch(f"{LOCAL_TIME}|{INSTANT}", label):
        with contextlib.suppress(ValueError):
            return dt.datetime.fromisoformat(label)
    if re.fullmatch(DURATION, label):
        days, _, clock = label.rpartition(" ")
        parts = zip(("hours", "minutes", "seconds"), map(float, clock.split(":")), strict=False)
        return dt.timedelta(int(days.partition(" ")[0] or 0), **dict(parts))
    if parts_of_interval := re.fullmatch(_FORMAT_1_INTERVAL, label):
        return _duration(*map(int, parts_of_interval.groups()))
    return TRUTH.get(label.lower())


class LevelIndex:
    """Finds the level that a label from any source stands for."""

    def __init__(self, levels: Iterable[str], joints: int = 0) -> None:
        """With `joints`, a pair that is given as one text is matched side by side."""
        self.joints = joints
        self.places = {level: place for place, level in enumerate(levels)}

    @cached_property
    def labels(self) -> pa.Array:
        return pa.array([*self.places], pa.string())

    @cached_property
    def by_value(self) -> dict[Value, list[str]]:
        """The levels that spell each value."""
        spellings: dict[Value, list[str]] = {}
        for level in self.places:
            if (value := value_of(level)) is not None:
                spellings.setdefault(value, []).append(level)
        for value, levels in list(spellings.items()):
            for twin in _float32_twins(value):
                spellings.setdefault(twin, levels)
        return spellings

    @cached_property
    def lookalikes(self) -> list[str]:
        """Some levels that differ only in spelling, such as 250.1 and 250.10."""
        return next((levels for levels in self.by_value.values() if len(levels) > 1), [])

    @cached_property
    def halves(self) -> tuple["LevelIndex", ...]:
        """The levels of a and of b, if these are those of a^b. Each is matched for itself."""
        pairs = [*map(halves_of, self.places)]
        left, right = (dict.fromkeys(pair[at] for pair in pairs) for at in (0, 1))
        is_nested = self.joints and all(JOINT in level for level in left)
        return LevelIndex(left, self.joints - 1 if is_nested else 0), LevelIndex(right)

    def fitting(self, label: str, is_text: bool = True) -> Sequence[str]:
        """The levels that `label` could be. A typed cell has a value but no spelling."""
        own = [label] if label in self.places else []
        if self.joints and not own and JOINT in label:
            sides = product(*map(LevelIndex.fitting, self.halves, halves_of(label)))
            return [pair for pair in starmap(pair_of, sides) if pair in self.places]
        if (own and is_text) or (value := value_of(label)) is None:
            return own
        if isinstance(value, Decimal) and value not in self.by_value:
            value = float(value)  # The levels may come from a source of doubles.
        return self.by_value.get(value, own)

    def exact_places(self, labels: Sequence[str], is_text: bool) -> Ints:
        """The place of each label whose spelling settles it, or else −1: ask `fitting` of those."""
        places = self.places if is_text or not self.lookalikes else {}
        return np.fromiter(map(places.get, labels, repeat(-1)), np.int64, len(labels))


level_index = lru_cache(maxsize=64)(LevelIndex)


def in_order(
    levels: Iterable[str], first: Sequence[str] = (), *, with_absent: bool = False
) -> tuple[str, ...]:
    """Those that `first` names, in its order, and then the others, sorted."""
    rest = tuple(sorted(levels, key=level_order))
    if not first:
        return rest
    index = LevelIndex(rest)
    named = (level for label in first for level in index.fitting(label) or [label] * with_absent)
    return tuple(dict.fromkeys((*named, *rest)))


def _float32_twins(value: Value) -> Iterator[float]:
    """A float32's 0.1 becomes 0.10000000149011612 where it is stored as a double."""
    if isinstance(value, float):
        single = np.float32(value) if abs(value) < 2**24 else np.float32(0)
        shortest, widened = float(str(single)), float(single)
        if value in (shortest, widened) and not shortest.is_integer():
            yield from (shortest, widened)


def same_levels(ours: Iterable[str], theirs: Iterable[str]) -> dict[str, str]:
    """For each of their levels that we spell in another way, our spelling.

    There is none if either side has lookalikes, since its spellings then tell levels apart.
    """
    our, their = LevelIndex(ours), LevelIndex(theirs)
    fits = {level: our.fitting(level) for level in their.places if level not in our.places}
    pairs = {level: fit[0] for level, fit in fits.items() if fit and fit[0] not in their.places}
    is_one_to_one = len(set(pairs.values())) == len(pairs)
    return pairs if pairs and is_one_to_one and not (our.lookalikes or their.lookalikes) else {}


def common_spellings(ours: Iterable[str], theirs: Iterable[str], joints: int = 0) -> dict[str, str]:
    """The renamings that give each level one name, whichever side comes first.

    The longer name is kept, as 01 and true say more than 1, unless it is a widened float32.
    """
    if joints:
        return _common_pairs(LevelIndex(ours, joints), LevelIndex(theirs, joints))
    renamed: dict[str, str] = {}
    for pair in same_levels(ours, theirs).items():
        shorter, longer = sorted(pair, key=lambda label: (len(label), label))
        is_exact = value_of(shorter) == value_of(longer)
        renamed |= {shorter: longer} if is_exact else {longer: shorter}
    return renamed


def _common_pairs(ours: LevelIndex, theirs: LevelIndex) -> dict[str, str]:
    sides = zip(ours.halves, theirs.halves, strict=True)
    left, right = (
        common_spellings(our.places, their.places, min(our.joints, their.joints))
        for our, their in sides
    )
    pairs = {label: halves_of(label) for label in (*ours.places, *theirs.places)}
    return {
        label: pair_of(left.get(a, a), right.get(b, b))
        for label, (a, b) in pairs.items()
        if a in left or b in right
    }


def lookalike_notes(levels: Mapping[str, tuple[str, ...]]) -> tuple[str, ...]:
    return tuple(
        f"Kept {listed(alike)} apart in {name!r}: labels are compared as written."
        for name, found in levels.items()
        if (alike := level_index(found).lookalikes)
    )
