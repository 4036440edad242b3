"""What a column of text holds, and its cells as labels."""

from collections import Counter
from collections.abc import Callable, Sequence
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from onescan.core.arrays import Floats, Ints
from onescan.core.words import listed
from onescan.sources.arrow import composed
from onescan.sources.base import Kind
from onescan.sources.text.dialect import Dialect
from onescan.sources.text.notation import MISSING, QUOTED_NA, Cell, Notation, is_numeric
from onescan.sources.text.records import ParseError, among, matching

_DAY = r"\d{4}[-/.]\d\d?[-/.]\d\d?|\d\d?[-/.](?:\d\d?|[A-Za-z]{3})[-/.]\d\d(?:\d\d)?"
_TIME = r"\d\d?:\d\d(?::\d\d(?:\.\d+)?)?(?: ?(?:[AP]M|Z|UTC|[+-]\d\d(?::?\d\d)?))?"
_DATE = f"(?:{_DAY})(?:[T ]{_TIME})?|{_TIME}"
_DIGITS, _SIGN = r"[\d.,' ]*\d", r"[\p{Sc}%‰°<>≤≥~]"
# A number with something attached, as in $12, 12 %, (12), 12-, <12 and 12 kg.
_AMOUNT = (
    rf"-?{_SIGN} ?-?{_DIGITS}|\({_SIGN}?{_DIGITS}\)|-?{_DIGITS}(?:-| ?{_SIGN}C?| [\pL/]{{1,4}})"
)

Convert = Callable[[pa.Array], pa.Array]


def unique_names(cells: Sequence[str], dialect: Dialect) -> tuple[str, ...]:
    """Blank names become `column7`, and repeated ones `x`, `x.1`, `x.2`."""
    names = [cell or f"column{place}" for place, cell in enumerate(cells, 1)]
    taken = set(names)
    if len(taken) < len(names):
        seen, renamed = Counter[str](), []
        for place, name in enumerate(names):
            while seen[name] and names[place] in taken:
                names[place] = f"{name}.{seen[name]}"
                seen[name] += names[place] in taken
            if seen[name]:
                taken.add(names[place])
                renamed.append(names[place])
            seen[name] += 1
        dialect.remark(f"Renamed repeated names to {listed(renamed)}")
    return tuple(names)


def survey(
    cells: pa.Array, places: Ints, names: Sequence[str], dialect: Dialect
) -> tuple[dict[str, Kind], set[str]]:
    """The kind of each column that is not numbers, and which are booleans.

    `places` locates the columns' cells, as rows × columns.
    """
    found = dialect.notation.classify(cells)[places]
    numbers, words = is_numeric(found).sum(axis=0), (found == Cell.WORD).sum(axis=0)
    wordy = np.flatnonzero(words > numbers)
    texts = cells.take(places[:, wordy].ravel())
    dated, amounts = (
        2 * matching(texts, pattern).reshape(len(places), len(wordy)).sum(axis=0) > words[wordy]
        for pattern in (_DATE, _AMOUNT)
    )
    # Amounts among plain numbers are stray words, however many there are.
    plain = amounts & (numbers[wordy] > 0)
    if signed := [names[at] for at in wordy[amounts & ~plain]]:
        dialect.remark(f"Read {listed(signed)} as text, for the signs or units beside the numbers")
    empty = np.flatnonzero(numbers + words == 0)
    columns = {Kind.EMPTY: empty, Kind.TEXT: wordy[~plain], Kind.DATE: wordy[dated]}
    booleans = 2 * (found == Cell.BOOLEAN).sum(axis=0) >= np.maximum(numbers, 1)
    kinds = {names[at]: kind for kind, some in columns.items() for at in some.tolist()}
    return kinds, {names[at] for at in np.flatnonzero(booleans & (words <= numbers)).tolist()}


def numbers_of(
    cells: pa.Array, names: Sequence[str], booleans: frozenset[str], notation: Notation
) -> Floats:
    """Rows of cells, end to end, as columns × rows. Refuses a word."""
    values, odd = notation.parse(cells)
    if len(odd) and booleans:
        allowed = np.array([name in booleans for name in names])[odd % len(names)]
        values[odd[allowed]] = notation.truth_values(cells.take(odd[allowed]))
        odd = odd[np.isnan(values[odd])]
    if len(odd):
        row, column = divmod(int(odd[0]), len(names))
        raise notation.refusal(row, names[column], cells[int(odd[0])].as_py())
    return values.reshape(-1, len(names)).T


def converter(
    name: str, kind: Kind, is_boolean: bool, examples: pa.Array, dialect: Dialect
) -> Convert:
    """Chooses from `examples` of a column which cells are missing. The rest stay text."""
    notation, stated = dialect.notation, dialect.notation.stated_missing
    if kind is Kind.NUMBER:
        if is_boolean and not (notation.classify(examples) == Cell.WORD).any():
            return partial(_booleans, name=name, notation=notation)
        return partial(notation.numerals, name=name)
    if kind is Kind.DATE:
        return partial(_text, missing=[*notation.missing, "-"])
    if kind is Kind.LABEL or stated == ("",):
        return partial(_text, missing=[""])
    missing = ["", *MISSING, *stated, *([QUOTED_NA] if "NA" in stated else [])]
    if "NA" in stated or not _are_initials(examples):
        return partial(_text, missing=missing)
    numbers = dialect.sample.cells.take(dialect.numeric_places(dialect.sample).ravel())
    if among(numbers, ["NA"]).any() or (dialect.has_quoted_na and dialect.quotes_levels):
        return partial(_text, missing=missing)
    if among(numbers, [""]).any():
        return partial(_text, missing=[cell for cell in missing if cell != "NA"])
    return partial(_text_without_na, name=name, missing=missing)


def _are_initials(examples: pa.Array) -> bool:
    """Whether NA would be at home here, as Namibia or North America is."""
    others = _text(examples, ["", *MISSING]).drop_null().unique()
    return len(others) > 0 and bool(matching(others, "[A-Z]{2,5}").mean() >= 0.5)


def _text(cells: pa.Array, missing: list[str]) -> pa.Array:
    if not pc.all(pc.string_is_ascii(cells)).as_py():
        # macOS may store an accent apart from its letter, which nobody types so.
        cells = composed(cells)
    cells = pc.if_else(pc.is_in(cells, pa.array(missing)), None, cells)
    quoted = pc.equal(cells, QUOTED_NA)
    return pc.if_else(quoted, "NA", cells) if pc.any(quoted).as_py() else cells


def _text_without_na(cells: pa.Array, name: str, missing: list[str]) -> pa.Array:
    if (row := pc.index(cells, "NA").as_py()) >= 0:
        hint = "Give `na='NA'` if it is missing, or `na=''` if it is a code like the others."
        raise ParseError(row, f"Column {name!r} holds 'NA' in", hint)
    return _text(cells, missing)


def _booleans(cells: pa.Array, name: str, notation: Notation) -> pa.Array:
    values = numbers_of(cells, [name], frozenset([name]), notation)[0]
    return pa.array(values, from_pandas=True).cast(pa.bool_())
