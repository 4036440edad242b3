"""Text cut into records, and records into cells.

Cells are held in one flat array, so the cost does not depend on the number of columns.
"""

import re
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from onescan.core.arrays import Bools, Ints
from onescan.core.errors import DataError

# As a separator, a space stands for any run of spaces and tabs.
SPACES = " "
MOST_LINES_IN_A_FOOTER = 24
_LONGEST_QUOTED_CELL, _LONGEST_LINE = 2**22, 2**28


class ParseError(Exception):
    """A fault in a chunk's row. Its message is finished once the row's number is known."""

    def __init__(self, row: int, before: str, after: str) -> None:
        self.row, self.before, self.after = row, before, after

    def message(self, rows_before: int, title: str) -> str:
        return f"{self.before} row {rows_before + self.row + 1:,} of {title}. {self.after}"


@dataclass(frozen=True, eq=False)
class Records:
    """Trimmed cells. Record `r` is `cells[starts[r] : starts[r] + widths[r]]`."""

    cells: pa.Array
    starts: Ints
    widths: Ints

    def __len__(self) -> int:
        return len(self.starts)

    def take(self, rows: Ints | Bools | slice) -> "Records":
        return Records(self.cells, self.starts[rows], self.widths[rows])

    def span(self, row: int) -> slice:
        return slice(int(self.starts[row]), int(self.starts[row] + self.widths[row]))

    def row(self, row: int) -> list[str]:
        cells: list[str] = self.cells[self.span(row)].to_pylist()
        return cells

    def places(self, columns: Ints) -> Ints:
        """Where the columns' cells are, as rows × columns."""
        return self.starts[:, None] + columns

    def column(self, column: int) -> pa.Array:
        return self.cells.take(self.starts + column)

    @cached_property
    def is_filled(self) -> Bools:
        return mask(pc.greater(pc.binary_length(self.cells), 0))

    @cached_property
    def filled(self) -> Ints:
        """How many of each record's cells are not blank."""
        return self.count(self.is_filled)

    def count(self, flags: Bools, skip: int = 0) -> Ints:
        """How many of each record's cells are flagged, after its first `skip`."""
        ends = self.starts + self.widths
        starts = np.minimum(self.starts + skip, ends)
        if not len(self):
            return self.widths
        bounds = np.column_stack([starts, ends]).ravel()
        counts = np.add.reduceat(np.append(flags, False), bounds, dtype=np.int32)[::2]
        return np.where(starts < ends, counts, 0)


def mask(flags: pa.Array) -> Bools:
    return np.asarray(flags.fill_null(False).to_numpy(zero_copy_only=False))


def among(cells: pa.Array, values: Sequence[str]) -> Bools:
    return mask(pc.is_in(cells, pa.array(values, pa.string())))


def matching(cells: pa.Array, pattern: str) -> Bools:
    if not len(cells):
        return np.zeros(0, bool)
    return mask(pc.match_substring_regex(cells, f"^(?:{pattern})$"))


def shortened(text: str) -> str:
    return text if len(text) <= 60 else text[:60] + "…"


def split(text: str, separator: str, quotes: bool = True) -> Records:
    """Every record of `text`, blank ones too."""
    text = text.removesuffix("\n")
    lines = pc.split_pattern(pa.array([text], pa.string()), "\n").values
    if separator == SPACES:
        lists = pc.ascii_split_whitespace(pc.ascii_trim_whitespace(lines))
    else:
        lists = pc.split_pattern(lines, separator)
    cells, bounds = lists.values, lists.offsets.to_numpy()
    if not text.isascii() or any(space in text and space != separator for space in " \t"):
        cells = pc.utf8_trim_whitespace(cells)
    if quotes and '"' in text:
        quoted = pc.starts_with(cells, '"')
        inside = cells.filter(quoted)
        if not matching(inside, '"[^"]*"').all():
            return _split_around_quotes(text, separator)
        inside = pc.utf8_trim_whitespace(pc.utf8_slice_codeunits(inside, 1, -1))
        cells = pc.replace_with_mask(cells, quoted, inside)
    return Records(cells, bounds[:-1].astype(np.int64), np.diff(bounds))


def _quoted_cell(separator: str) -> re.Pattern[str]:
    """Captures the mark before a cell, what its quotes hold, the closing one, and what follows."""
    ends = re.escape("\n" + (" \t" if separator == SPACES else separator))
    return re.compile(rf'([{ends}]) *+"([^"]*+(?:""[^"]*+)*+)("?)([^{ends}]*+)')


def _split_around_quotes(text: str, separator: str) -> Records:
    """Quoted cells that hold separators, newlines or quotes are set aside and then put back."""
    pieces, stand_in = _quoted_cell(separator).split("\n" + text), '"\0'
    inside = pc.replace_substring(pa.array(pieces[2::5], pa.string()), '""', '"')
    inside = pc.binary_join_element_wise(inside, pa.array(pieces[4::5], pa.string()), "")
    pieces[2::5], pieces[3::5], pieces[4::5] = ([new] * len(inside) for new in (stand_in, "", ""))
    plain = split("".join(pieces)[1:] + "\n", separator, False)
    places = pc.equal(plain.cells, stand_in)
    cells = pc.replace_with_mask(plain.cells, places, pc.utf8_trim_whitespace(inside))
    return Records(cells, plain.starts, plain.widths)


def check_quotes(text: str, separator: str, look_like_rows: Callable[[str], bool]) -> None:
    """Refuse a stray quote, which would swallow the rows up to the next one."""
    for cell in _quoted_cell(separator).finditer("\n" + text):
        _, inside, closing, after = cell.groups()
        if not closing or (after and "\n" in inside and after.strip()):
            fault, hint = "is not closed", "Unless the file is truncated, give `quotes=False`."
        elif "\n" in inside and look_like_rows(inside):
            fault = "takes in lines that look like rows"
            hint = "Give `quotes=False` if they are rows, or `quotes=True` if they are one cell."
        else:
            continue
        row = len(split(text[: cell.start()] + "\n", separator)) - 1
        raise ParseError(row, f"The quote before {shortened(inside)!r} {fault} in", hint)


def ends_in_quotes(text: str, separator: str, starts_in_quotes: bool = False) -> bool:
    """Looks back only as far as a quote that can do nothing but close a cell."""
    toggled, end = False, len(text)
    while (last := text.rfind('"', 0, end)) >= 0:
        end = last
        while end and text[end - 1] == '"':
            end -= 1
        if (last - end) % 2:
            continue
        before = end
        while before and text[before - 1] == " " and separator != SPACES:
            before -= 1
        if before and text[before - 1] not in ("\n", separator):
            return toggled
        toggled = not toggled
    return toggled != starts_in_quotes


def length_of(text: str, records: int, separator: str, quotes: bool) -> int:
    """How many characters the first records take."""
    end, inside = 0, False
    while records and end < len(text):
        start, end = end, text.find("\n", end) + 1 or len(text)
        inside = quotes and ends_in_quotes(text[start:end], separator, inside)
        records -= not inside
    return end


def whole_lines(texts: Iterable[str], skip: int = 0) -> Iterator[str]:
    """The same text after its first `skip` characters, cut only at the ends of lines."""
    held: list[str] = []
    for text in texts:
        text, skip = text[skip:], max(skip - len(text), 0)
        if end := text.rfind("\n") + 1:
            yield "".join([*held, text[:end]])
            held.clear()
        held.append(text[end:])
        if sum(map(len, held)) > _LONGEST_LINE:
            raise DataError("The file has a line of over 268 million characters. Split it.")
    if last := "".join(held):
        yield last


def last_cut(text: str, separator: str) -> int:
    """The end of the last whole record of these lines. A quote left open too long is stray."""
    end = len(text)
    while ends_in_quotes(text[:end], separator):
        if (quote := text.rfind('"', 0, end)) < len(text) - _LONGEST_QUOTED_CELL:
            return len(text)
        end = text.rfind("\n", 0, quote) + 1
    return end


def _whole_records(runs: Iterator[str], separator: str) -> Iterator[str]:
    held = ""
    for run in runs:
        if end := last_cut(text := held + run, separator):
            yield text[:end]
        held = text[end:]
    if held:
        yield held


def chunks(
    runs: Iterator[str], separator: str, quotes: bool, footer: int | None = None
) -> Generator[tuple[str, bool], None, None]:
    """Runs of whole records, each with whether it is the last. That one holds any footer whole."""
    runs = _whole_records(runs, separator) if quotes else runs
    text, blanks, held = next(runs, ""), "\n \t" + separator, list[str]()
    for run in runs:
        if held and run.lstrip(blanks):
            yield text, False
            text, held = "".join(held), []
        held.append(run)
    last, most = "".join(held), max(2 * (footer or 0), MOST_LINES_IN_A_FOOTER)
    if len(last.rstrip(blanks).rsplit("\n", most)) > most:
        yield text, False
        text = ""
    yield text + last, True
