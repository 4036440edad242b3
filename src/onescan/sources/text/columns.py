"""What a column of text holds, and its cells as labels."""

import re
from collections.abc import Callable, Sequence
from functools import partial
from itertools import compress

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from onescan.core.arrays import Floats
from onescan.core.messages import option
from onescan.core.names import numbered_repeats
from onescan.core.words import listed
from onescan.sources.arrow import composed
from onescan.sources.base import Kind
from onescan.sources.text.faults import ParseError, advice
from onescan.sources.text.notation import FALSE, MISSING, QUOTED_NA, TRUE, Cell, is_numeric
from onescan.sources.text.records import among, matching
from onescan.sources.text.table import Table

_DAY = r"\d{4}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/.](?:\d\d?|[A-Za-z]{3})[-/.]\d\d(?:\d\d)?"
_TIME = r"\d\d?:\d\d(?::\d\d(?:\.\d+)?)?(?: ?(?:[AP]M|Z|UTC|[+-]\d\d(?::?\d\d)?))?"
_DATE = f"(?:{_DAY})(?:[T ]{_TIME})?|{_TIME}"
_DIGITS, _SIGN = r"[\d.,' ]*\d", r"[\p{Sc}%‰°<>≤≥~]"
# A number with something attached, as in $12, 12 %, (12), 12-, <12 and 12 kg.
_AMOUNT = (
    rf"-?{_SIGN} ?-?{_DIGITS}|\({_SIGN}?{_DIGITS}\)|-?{_DIGITS}(?:-| ?{_SIGN}C?| [\pL/]{{1,4}})"
)
# Among these NA is at home, as Namibia or North America.
_CODE = "[A-Z]{2,5}"
_BIT = "[01](?:[.,]0+)?"

Convert = Callable[[pa.Array], pa.Array]


def unique_names(cells: Sequence[str], table: Table) -> tuple[str, ...]:
    """Blank names become `column7`, and repeated ones `x`, `x.1`, `x.2`."""
    names, remarks = numbered_repeats([cell or f"column{at}" for at, cell in enumerate(cells, 1)])
    for remark in remarks:
        table.remark(remark)
    return tuple(names)


class Columns:
    """A column holds what most of its first cells do. `kinds` may omit those of numbers."""

    def __init__(self) -> None:
        self.kinds: dict[str, Kind] = {}
        # Each column of true and false, and whether it holds nothing else but 1 and 0.
        self.booleans: dict[str, bool] = {}
        self._codes: set[str] = set()

    def survey(self, cells: pa.Array, names: Sequence[str], table: Table) -> None:
        """Learn the columns' kinds from rows of their cells, end to end."""
        found = table.notation.classify(cells).reshape(-1, len(names))
        numbers, words = is_numeric(found).sum(axis=0), (found == Cell.WORD).sum(axis=0)
        wordy = np.tile(words > numbers, len(found))
        fits = np.zeros((3, len(cells)), bool)
        fits[:, wordy] = [matching(cells.filter(wordy), form) for form in (_DATE, _AMOUNT, _CODE)]
        fits &= found.ravel() == Cell.WORD
        dates, amounts, codes = 2 * fits.reshape(3, *found.shape).sum(axis=1) > words
        # Amounts among plain numbers are stray words, however many there are.
        texts = (words > numbers) & ~(amounts & (numbers > 0))
        if signed := [*compress(names, amounts & texts)]:
            table.remark(f"Read {listed(signed)} as text, for the signs or units")
        for kind, are in (Kind.EMPTY, numbers + words == 0), (Kind.TEXT, texts), (Kind.DATE, dates):
            self.kinds |= dict.fromkeys(compress(names, are), kind)
        booleans = 2 * (found == Cell.BOOLEAN).sum(axis=0) >= np.maximum(numbers, 1)
        others = words > 0
        if booleans.any():
            is_bit = matching(cells, _BIT) | among(cells, table.notation.zeros)
            others |= ((found == Cell.NUMBER) & ~is_bit.reshape(found.shape)).any(axis=0)
        self.booleans |= dict(compress(zip(names, ~others, strict=True), booleans & ~texts))
        self._codes.update(compress(names, codes))

    def numbers(self, cells: pa.Array, names: Sequence[str], table: Table) -> Floats:
        """Rows of cells, end to end, as columns × rows. Refuses a word."""
        values, odd = table.notation.parse(cells)
        if len(odd) and self.booleans:
            own = odd[np.array([name in self.booleans for name in names])[odd % len(names)]]
            truths = [among(cells.take(own), words) for words in (TRUE, FALSE)]
            values[own] = np.select(truths, [1.0, 0.0], np.nan)
            odd = odd[np.isnan(values[odd])]
        if len(odd):
            row, column = divmod(int(odd[0]), len(names))
            raise table.notation.refusal(row, names[column], cells[int(odd[0])].as_py())
        return values.reshape(-1, len(names)).T

    def converter(self, name: str, kind: Kind, is_verbatim: bool, table: Table) -> Convert:
        """Tells which of a column's cells are missing. The rest stay text, or booleans."""
        notation, stated = table.notation, table.notation.stated_missing
        if is_verbatim:
            return partial(_without, missing=[""])
        if kind is Kind.NUMBER and self.booleans.get(name):
            return partial(self._truths, name=name, table=table)
        if kind is Kind.NUMBER:
            return partial(notation.numerals, name=name)
        missing = ["", *MISSING, *stated, *([QUOTED_NA] if "NA" in stated else [])]
        if kind is Kind.DATE:
            missing = [*notation.missing, "-"]
        elif kind is Kind.LABEL or stated == ("",):
            missing = [""]
        elif name in self._codes and "NA" not in stated:
            is_quoted = re.search(f'"{_CODE}"', table.text) and table.quotes_levels
            return partial(_text, missing=missing, refuse_na_in=None if is_quoted else name)
        return partial(_text, missing=missing)

    def _truths(self, cells: pa.Array, name: str, table: Table) -> pa.Array:
        values = self.numbers(cells, [name], table)[0]
        if (others := ~(np.isin(values, (0, 1)) | np.isnan(values))).any():
            row = int(others.argmax())
            hint = f"The column is of true and false. Correct it, or give it as {option('na')}."
            raise ParseError(row, f"Column {name!r} holds {cells[row].as_py()!r} in", hint)
        return pa.array(values, from_pandas=True).cast(pa.bool_())


def _without(cells: pa.Array, missing: list[str]) -> pa.Array:
    cells = pc.if_else(pc.is_in(cells, pa.array(missing)), None, cells)
    quoted = pc.equal(cells, QUOTED_NA)
    return pc.if_else(quoted, "NA", cells) if pc.any(quoted).as_py() else cells


def _text(cells: pa.Array, missing: list[str], refuse_na_in: str | None = None) -> pa.Array:
    if refuse_na_in is not None and (row := pc.index(cells, "NA").as_py()) >= 0:
        hint = advice("na", {"NA": "it is missing", "": "it is a code like the others"})
        raise ParseError(row, f"Column {refuse_na_in!r} holds 'NA' in", hint)
    # macOS may store an accent apart from its letter, which nobody types so.
    is_ascii = pc.all(pc.string_is_ascii(cells)).as_py()
    return _without(cells if is_ascii else composed(cells), missing)
