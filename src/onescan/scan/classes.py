"""A column with two values, such as an event or a yes/no response: finding and coding them."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import pyarrow as pa

from onescan.core.arrays import Floats
from onescan.core.errors import DataError
from onescan.core.messages import option
from onescan.core.words import counted, listed
from onescan.scan.labels import coded
from onescan.sources.base import Block
from onescan.summary.levels import level_name, level_order

_MOST_KEPT = 20
_ROWS_NAMED = 3
_CODES = {
    **dict.fromkeys(("1", "true", "t", "yes", "y"), True),
    **dict.fromkeys(("0", "false", "f", "no", "n"), False),
}
_MEANINGS = {
    **_CODES,
    **dict.fromkeys(("dead", "died", "deceased", "event", "case", "positive"), True),
    **dict.fromkeys(("alive", "living", "censored", "control", "negative"), False),
}


@dataclass(frozen=True)
class Found:
    """Some rows that have something in common: how many, and where the first few are."""

    label: str
    count: int
    places: tuple[str, ...]

    @classmethod
    def among(cls, block: Block, label: str, marked: np.ndarray) -> "Found":
        rows = np.flatnonzero(marked)
        return cls(label, len(rows), tuple(map(block.place, rows[:_ROWS_NAMED])))

    def __add__(self, other: "Found") -> "Found":
        places = (self.places + other.places)[:_ROWS_NAMED]
        return Found(self.label if self.count else other.label, self.count + other.count, places)

    def __str__(self) -> str:
        more = self.count - len(self.places)
        return ", ".join(self.places) + (f" and {counted(more, 'more row')}" if more else "")


# By folded label, so that "Dead" and "dead " are one value.
Classes = Mapping[str, Found]


def folded(label: object) -> str:
    text = level_name(label).strip().casefold()
    number, _ = level_order(text)
    return level_name(number) if np.isfinite(number) else text


def classes_in(block: Block, column: str) -> Classes:
    levels, codes = coded(block.cells[column])
    found: Classes = {}
    for code in np.argsort(-np.bincount(codes[codes >= 0]), kind="stable")[:_MOST_KEPT]:
        found = merged(
            found, {folded(levels[code]): Found.among(block, levels[code], codes == code)}
        )
    return found


def merged(classes: Classes, more: Classes) -> Classes:
    total = dict(classes)
    for key, found in more.items():
        if key in total:
            total[key] += found
        elif key and len(total) < _MOST_KEPT:
            total[key] = found
    return total


def check_two(classes: Classes, column: str) -> None:
    if len(classes) > 2:
        first, second, *others = sorted(classes.values(), key=lambda found: -found.count)
        rest = [found.label for found in others[1:]]
        further = f" It has {listed(rest, 4)} too." if rest else ""
        raise DataError(
            f"Column {column!r} must have two values, but besides {first.label!r} and "
            f"{second.label!r} it has {others[0].label!r}, in {others[0]}.{further} Recode those "
            f"rows, or leave them out with {option('where')}."
        )


def evident_positive(classes: Classes) -> str | None:
    """The value that counts as 1, where the labels say so themselves. It need not occur."""
    meanings = {_MEANINGS.get(key): key for key in classes}
    if None in meanings or len(meanings) < len(classes):
        return None
    return meanings.get(True, "1")


def are_codes(classes: Classes) -> bool:
    """Whether the values only say yes or no, and so mean what the column's name makes them."""
    return classes.keys() <= _CODES.keys()


def named_positive(classes: Classes, column: str, positive: object) -> str:
    """The value that the user named. 1 and true are the same, as are 0 and false."""
    key, meaning = folded(positive), _MEANINGS.get(folded(positive))
    if key in classes:
        return key
    plain = {"1", "0", "true", "false"}
    for other in classes:
        if {key, other} <= plain and _MEANINGS[other] == meaning:
            return other
    labels = listed([found.label for found in classes.values()])
    raise DataError(
        f"No row has {positive!r} in {column!r}, whose values are {labels}. Correct "
        f"{option('positive')}."
    )


def zero_one(cells: pa.Array, positive: str) -> Floats:
    levels, codes = coded(cells)
    keys = [*map(folded, levels), ""]
    return np.array([key == positive if key else np.nan for key in keys], dtype=float)[codes]
