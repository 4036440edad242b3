"""What a column of text holds, and its cells as labels."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from onescan.core.arrays import Floats, Ints
from onescan.core.words import listed
from onescan.sources.base import Kind
from onescan.sources.text.form import Form
from onescan.sources.text.notation import GAPS, Cell, Notation, is_numeric, truth_values
from onescan.sources.text.records import Flaw, mask, matching

_DAY = r"\d{4}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/.](?:\d\d?|[A-Za-z]{3})[-/.]\d\d(?:\d\d)?"
_TIME = r"\d\d?:\d\d(?::\d\d(?:\.\d+)?)?(?: ?(?:[AP]M|Z|UTC|[+-]\d\d(?::?\d\d)?))?"
_DATE = f"(?:{_DAY})(?:[T ]{_TIME})?|{_TIME}"
_DIGITS, _SIGN = r"[\d.,' ]*\d", r"[\p{Sc}%‰°<>≤≥~]"
# A number with something attached, as in $12, 12 %, (12), 12-, <12 and 12 kg.
_AMOUNT = (
    rf"-?{_SIGN} ?-?{_DIGITS}|\({_SIGN}?{_DIGITS}\)|-?{_DIGITS}(?:-| ?{_SIGN}C?| [\pL/]{{1,4}})"
)

Convert = Callable[[pa.Array], pa.Array]


def unique_names(cells: Sequence[str], form: Form) -> tuple[str, ...]:
    """Blank names become `column7`, and repeated ones `x`, `x.1`, `x.2`."""
    names = [cell or f"column{place}" for place, cell in enumerate(cells, 1)]
    taken = set(names)
    if len(taken) < len(names):
        seen: Counter[str] = Counter()
        renamed = []
        for place, name in enumerate(names):
            while seen[name] and names[place] in taken:
                names[place] = f"{name}.{seen[name]}"
                seen[name] += names[place] in taken
            if names[place] != name:
                taken.add(names[place])
                renamed.append(names[place])
            seen[name] += 1
        form.remark(f"Renamed repeated names to {listed(renamed)}")
    return tuple(names)


@dataclass(frozen=True)
class Survey:
    """The kind of each column that is not plain numbers, and which are booleans, by position."""

    kinds: dict[int, Kind]
    booleans: list[int]
    # The text columns that hold numbers with signs or units.
    amounts: list[int]

    @classmethod
    def of(cls, cells: pa.Array, places: Ints, notation: Notation) -> "Survey":
        """`places` locates each column's cells, as rows × columns."""
        found = notation.classify(cells)[places]
        numbers, words = is_numeric(found).sum(axis=0), (found == Cell.WORD).sum(axis=0)
        kinds = dict.fromkeys(np.flatnonzero(numbers + words == 0).tolist(), Kind.EMPTY)
        wordy = np.flatnonzero(words > numbers)
        texts = cells.take(places[:, wordy].ravel())
        dated, amounts = (
            2 * matching(texts, form).reshape(len(places), len(wordy)).sum(axis=0) > words[wordy]
            for form in (_DATE, _AMOUNT)
        )
        # Amounts among plain numbers are stray words, however many there are.
        plain = amounts & (numbers[wordy] > 0)
        kinds |= dict.fromkeys(wordy[~plain].tolist(), Kind.TEXT)
        kinds |= dict.fromkeys(wordy[dated].tolist(), Kind.DATE)
        booleans = 2 * (found == Cell.BOOLEAN).sum(axis=0) >= np.maximum(numbers, 1)
        booleans &= words <= numbers
        return cls(kinds, np.flatnonzero(booleans).tolist(), wordy[amounts & ~plain].tolist())


def numbers_of(
    cells: pa.Array, names: Sequence[str], booleans: frozenset[str], notation: Notation
) -> Floats:
    """Rows of cells, end to end, as columns × rows. Refuses a word."""
    values, odd = notation.parse(cells)
    if len(odd) and booleans:
        allowed = np.array([name in booleans for name in names])[odd % len(names)]
        values[odd[allowed]] = truth_values(cells.take(odd[allowed]))
        odd = odd[np.isnan(values[odd])]
    if len(odd):
        row, column = divmod(int(odd[0]), len(names))
        raise notation.refusal(row, names[column], cells[int(odd[0])].as_py())
    return values.reshape(-1, len(names)).T


class CellTypes:
    """Chooses from `examples` of a column which cells are missing. The rest stay text."""

    def __init__(self, form: Form) -> None:
        self._form = form

    def converter(
        self, name: str, kind: Kind, is_boolean: bool, examples: pa.Array, notation: Notation
    ) -> Convert:
        stated = notation.stated_gaps
        if kind is Kind.LABEL:
            return partial(_text, gaps=[""])
        if kind is Kind.NUMBER:
            if is_boolean and not (notation.classify(examples) == Cell.WORD).any():
                return partial(_booleans, name=name, notation=notation)
            return partial(_numerals, notation=notation)
        if kind is Kind.DATE:
            return partial(_text, gaps=notation.gaps)
        if stated == ("",):
            return partial(_text, gaps=[""])
        gaps = ["", *GAPS, *stated]
        if "NA" in stated or not _are_initials(examples) or self._numbers_have("NA"):
            return partial(_text, gaps=gaps)
        if self._form.quotes_na or self._numbers_have(""):
            return partial(_text, gaps=[gap for gap in gaps if gap != "NA"])
        return partial(_text_without_na, name=name, gaps=gaps)

    def _numbers_have(self, gap: str) -> bool:
        return bool(mask(pc.equal(self._numeric_cells, gap)).any())

    @cached_property
    def _numeric_cells(self) -> pa.Array:
        sample = self._form.sample
        places = sample.places(np.arange(self._form.width))
        numeric = is_numeric(self._form.notation.classify(sample.cells)[places]).any(axis=0)
        return sample.cells.take(places[:, numeric].ravel())


def _are_initials(examples: pa.Array) -> bool:
    """Whether NA would be at home here, as Namibia or North America is."""
    others = _text(examples, ["", *GAPS]).drop_null().unique()
    return len(others) > 0 and bool(matching(others, "[A-Z]{2,5}").mean() >= 0.5)


def _text(cells: pa.Array, gaps: list[str]) -> pa.Array:
    if not pc.all(pc.string_is_ascii(cells)).as_py():
        # macOS may store an accent apart from its letter, which nobody types so.
        cells = pc.utf8_normalize(cells, "NFC")
    return pc.if_else(pc.is_in(cells, pa.array(gaps)), None, cells)


def _text_without_na(cells: pa.Array, name: str, gaps: list[str]) -> pa.Array:
    if (row := pc.index(cells, "NA").as_py()) >= 0:
        raise Flaw(
            row,
            f"Column {name!r} holds 'NA' in",
            'It could be a gap or a code like the others: give `na` as "NA" for a gap, or as "" '
            "to keep it.",
        )
    return _text(cells, gaps)


def _booleans(cells: pa.Array, name: str, notation: Notation) -> pa.Array:
    values = numbers_of(cells, [name], frozenset([name]), notation)[0]
    return pa.array(values, from_pandas=True).cast(pa.bool_())


def _numerals(cells: pa.Array, notation: Notation) -> pa.Array:
    """Numbers with a decimal point and no thousands marks. No digit changes, and no word."""
    cells = _text(cells, notation.gaps)
    if notation.stated_gaps:
        values, words = notation.parse(cells.fill_null(""))
        missing = np.isnan(values)
        missing[words] = False
        cells = pc.if_else(missing, None, cells)
    present, marks = bytes(cells.buffers()[2] or b""), notation.thousands + notation.decimal + "−"
    changes = {**dict.fromkeys(notation.thousands, ""), notation.decimal: ".", "−": "-"}
    if not any(mark.encode() in present for mark in marks if changes[mark] != mark):
        return cells
    plain = cells
    for old, new in changes.items():
        plain = pc.replace_substring(plain, old, new)
    return pc.if_else(np.isnan(notation.parse(cells.fill_null(""))[0]), cells, plain)
