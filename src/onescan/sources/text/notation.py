"""How a file writes its numbers and its gaps."""

import re
from dataclasses import dataclass, replace
from enum import IntEnum
from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from onescan.core.arrays import Bools, Floats, Ints
from onescan.core.names import as_names
from onescan.sources.options import TextOptions
from onescan.sources.text.records import Flaw, mask, matching

# Gaps in any column.
GAPS = (
    *("NA", "N/A", "n/a", "#N/A", "#NA", "<NA>", "NaN", "nan", "NULL", "null", "\\N", "?", "."),
    *("[Not Available]", "[Not Applicable]", "[Not Evaluated]", "[Unknown]", "[Discrepancy]"),
)
# Gaps among numbers, but fair names for a level.
_GAPS_AMONG_NUMBERS = (
    "na",
    "Na",
    "n.a.",
    "N.A.",
    "None",
    "none",
    "Null",
    "-",
    "--",
    "–",
    "—",
    "..",
)
_TRUE, _FALSE = ("true", "True", "TRUE"), ("false", "False", "FALSE")
_SPACES = " \u00a0\u202f\u2009"
_GROUPING = f"'’{_SPACES}"
_EITHER_WAY = r"[+-]?[1-9]\d{0,2}[.,]\d{3}"
_MOST_CELLS_TO_VOTE = 50_000


class Cell(IntEnum):
    BLANK = 0
    GAP = 1
    NUMBER = 2
    BOOLEAN = 3
    WORD = 4


def _pattern(decimal: str, thousands: str) -> str:
    point, mark = re.escape(decimal), f"[{thousands}]"
    grouped = rf"|[1-9]\d{{0,2}}(?:{mark}\d{{2,3}})*{mark}\d{{3}}" if thousands else ""
    digits = rf"(?:(?:\d+{grouped})(?:{point}\d*)?|{point}\d+)(?:[eE][+-]?\d+)?"
    return rf"[+−-]?(?:{digits}|(?i:inf|infinity|nan))"


def _other(decimal: str) -> str:
    return "," if decimal == "." else "."


@dataclass(frozen=True)
class Notation:
    """`doubtful` lists the marks that could be either decimal or thousands, as in 1,234."""

    decimal: str = "."
    thousands: str = "," + _GROUPING
    doubtful: str = ""
    stated_gaps: tuple[str, ...] = ()

    @classmethod
    def stated(cls, options: TextOptions, separator: str) -> "Notation":
        """What the options and the separator tell, before any cell is seen."""
        decimal, thousands = options.get("decimal"), options.get("thousands")
        gaps = tuple(gap.strip() for gap in as_names(options.get("na")))
        if decimal is None and thousands in (".", ","):
            decimal = _other(thousands)
        doubtful = "" if decimal else ".," if separator == ";" else ","
        decimal = decimal or "."
        marks = _other(decimal) + _GROUPING if thousands is None else thousands
        return cls(decimal, marks.replace(" ", _SPACES), doubtful, gaps)

    def settled_by(self, cells: pa.Array) -> "Notation":
        """With the decimal mark that most cells call for, if any do."""
        if not self.doubtful:
            return self
        if len(cells) > _MOST_CELLS_TO_VOTE:
            cells = cells.filter(pc.match_substring_regex(cells, r"^[^\pL]*\d[.,]"))
            cells = cells.take(np.arange(0, len(cells), len(cells) // _MOST_CELLS_TO_VOTE + 1))
        point, comma = (matching(cells, _pattern(mark, _other(mark) + _GROUPING)) for mark in ".,")
        if not (point ^ comma).any():
            return self
        if point.sum() >= comma.sum():
            return replace(self, doubtful="")
        return replace(self, decimal=",", thousands=self.thousands.replace(",", "."), doubtful="")

    @cached_property
    def gaps(self) -> list[str]:
        """The gaps in a column of numbers."""
        return ["", *GAPS, *_GAPS_AMONG_NUMBERS, *self.stated_gaps]

    def classify(self, cells: pa.Array) -> Ints:
        """Each cell's `Cell`. A number in any notation counts, so that none passes for text."""
        kinds = np.full(len(cells), Cell.NUMBER, np.int8)
        gaps = _among(cells, self.gaps)
        kinds[gaps] = Cell.GAP
        kinds[_among(cells, [""])] = Cell.BLANK
        patterns = [_pattern(mark, _other(mark) + _GROUPING + self.thousands) for mark in ".,"]
        odd = np.flatnonzero(~(gaps | matching(cells, "|".join(patterns))))
        kinds[odd] = np.where(_among(cells.take(odd), [*_TRUE, *_FALSE]), Cell.BOOLEAN, Cell.WORD)
        return kinds

    def parse(self, cells: pa.Array) -> tuple[Floats, Ints]:
        """The numbers, with NaN for a gap, and the places of the cells that are neither."""
        gaps = _among(cells, self.gaps)
        if self.decimal == "." and "." not in self.doubtful:
            try:
                return self._floats(_without(cells, gaps)), np.empty(0, int)
            except pa.ArrowInvalid:
                pass
        return self.settled_by(cells)._parse_untidy(cells, gaps)

    def _parse_untidy(self, cells: pa.Array, gaps: Bools) -> tuple[Floats, Ints]:
        good = matching(cells, _pattern(self.decimal, self.thousands)) & ~gaps
        if self.doubtful:
            good &= ~matching(cells, _EITHER_WAY.replace(".,", self.doubtful))
        cells = _without(cells, ~good)
        present = bytes(cells.buffers()[2] or b"")
        for old, new in [*((mark, "") for mark in self.thousands), (self.decimal, "."), ("−", "-")]:
            if old != new and old.encode() in present:
                cells = pc.replace_substring(cells, old, new)
        return self._floats(cells), np.flatnonzero(~(good | gaps))

    def _floats(self, cells: pa.Array) -> Floats:
        values = cells.cast(pa.float64()).to_numpy(zero_copy_only=False, writable=True)
        return self.without_codes(values)

    def without_codes(self, values: Floats) -> Floats:
        """Blank the numbers that were stated to be gaps, however spelt: -999, -999.0."""
        for gap in self.stated_gaps:
            if re.fullmatch(r"[+-]?\d+([.,]\d*)?", gap):
                values[values == float(gap.replace(",", "."))] = np.nan
        return values

    def refusal(self, row: int, name: str, cell: str) -> Flaw:
        shown = repr(cell if len(cell) <= 60 else cell[:60] + "…")
        if self.doubtful and re.fullmatch(_EITHER_WAY, cell):
            remedy = f"Its {cell[-4]!r} could mark decimals or thousands: give `decimal`."
        elif self.classify(pa.array([cell]))[0] == Cell.NUMBER:
            remedy = (
                f"The file's decimal mark was taken to be {self.decimal!r}. "
                "Correct the cell, give `decimal` and `thousands`, or exclude the column."
            )
        else:
            remedy = (
                "It is not a number. Correct it, name it as a gap with `na`, or exclude the column."
            )
        return Flaw(row, f"Column {name!r} holds {shown} in", remedy)


def truth_values(cells: pa.Array) -> Floats:
    """1 for true, 0 for false and NaN for anything else."""
    return np.select([_among(cells, [*_TRUE]), _among(cells, [*_FALSE])], [1.0, 0.0], np.nan)


def is_numeric(kinds: Ints) -> Bools:
    return np.asarray((kinds == Cell.NUMBER) | (kinds == Cell.BOOLEAN))


def _among(cells: pa.Array, values: list[str]) -> Bools:
    return mask(pc.is_in(cells, pa.array(values, pa.string())))


def _without(cells: pa.Array, gaps: Bools) -> pa.Array:
    return pc.if_else(gaps, None, cells) if gaps.any() else cells
