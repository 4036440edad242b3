"""Text cut into records, and records into cells.

Cells are held in one flat array, so the cost does not depend on the number of columns.
"""

import csv
import io
import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import TextIO

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from onescan.core.arrays import Bools, Ints

# As a separator, a space stands for any run of spaces and tabs.
SPACES = " "
_LONGEST_QUOTED_CELL = 2**22
_SHORTEST_LAST_CHUNK = 2**16
_FEWEST_LAST_LINES = 24


class Flaw(Exception):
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


def matching(cells: pa.Array, pattern: str) -> Bools:
    return mask(pc.match_substring_regex(cells, f"^(?:{pattern})$"))


def split(text: str, separator: str) -> Records:
    """Every record of `text`, blank ones too."""
    text = text.removesuffix("\n")
    lines = pc.split_pattern(pa.array([text], pa.string()), "\n").values
    if separator == SPACES:
        lists = pc.ascii_split_whitespace(pc.ascii_trim_whitespace(lines))
    else:
        lists = pc.split_pattern(lines, separator)
    cells, bounds = _trimmed(lists.values, text, separator), lists.offsets.to_numpy()
    if '"' in text:
        quoted = pc.starts_with(cells, '"')
        inside = cells.filter(quoted)
        if not matching(inside, '"[^"]*"').all():
            return _split_with_quotes(text, separator)
        inside = pc.utf8_trim_whitespace(pc.utf8_slice_codeunits(inside, 1, -1))
        cells = pc.replace_with_mask(cells, quoted, inside)
    return Records(cells, bounds[:-1].astype(np.int64), np.diff(bounds))


def _trimmed(cells: pa.Array, text: str, separator: str) -> pa.Array:
    padded = not text.isascii() or any(space in text and space != separator for space in " \t")
    return pc.utf8_trim_whitespace(cells) if padded else cells


def _split_with_quotes(text: str, separator: str) -> Records:
    """For quotes that hold separators, newlines or quotes."""
    lines: Iterator[str] = io.StringIO(text + "\n")
    if separator == SPACES:
        lines = (line.replace("\t", " ").strip() + "\n" for line in lines)
    # The module's own limit is 131,072 characters, and it can be set only for the whole process.
    csv.field_size_limit(max(csv.field_size_limit(), _LONGEST_QUOTED_CELL))
    rows: list[list[str]] = []
    try:
        for row in csv.reader(lines, delimiter=separator, skipinitialspace=True):
            rows.append(row or [""])
    except csv.Error:
        raise unclosed_quote(len(rows)) from None
    cells = pa.array([cell for row in rows for cell in row], pa.string())
    widths = np.array([len(row) for row in rows], np.int64)
    return Records(pc.utf8_trim_whitespace(cells), np.cumsum(widths) - widths, widths)


def unclosed_quote(row: int) -> Flaw:
    return Flaw(
        row, "A quote is not closed in", "The file is truncated, or the quote is stray: remove it."
    )


def check_quotes(text: str, separator: str) -> None:
    """Refuse a stray quote, which would swallow the rows up to the next one."""
    ends = "\n" + (" \t" if separator == SPACES else separator)
    quoted = re.compile(rf'(?<![^{re.escape(ends)}]) *"([^"]*(?:""[^"]*)*)("?) *(.?)', re.DOTALL)
    at, inner_lines = 0, 0
    while cell := quoted.search(text, at):
        inside, closing, after = cell.groups()
        spaced = separator == SPACES and text[cell.end(2) : cell.end(2) + 1] == " "
        if not closing or ("\n" in inside and after not in ends and not spaced):
            raise unclosed_quote(text.count("\n", 0, cell.start()) - inner_lines)
        at, inner_lines = cell.end(2), inner_lines + inside.count("\n")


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


def read_records(stream: TextIO, size: int, separator: str) -> str:
    """Whole records of at least `size` characters, or the rest of the stream."""
    pieces = [stream.read(size) + stream.readline()]
    inside, extra = ends_in_quotes(pieces[0], separator), 0
    while inside and extra < _LONGEST_QUOTED_CELL and (line := stream.readline()):
        pieces.append(line)
        inside, extra = ends_in_quotes(line, separator, inside), extra + len(line)
    return "".join(pieces)


def chunks(stream: TextIO, size: int, separator: str) -> Iterator[tuple[str, bool]]:
    """Runs of whole records, each with whether it is the last. That one holds any footer whole."""
    text = read_records(stream, size, separator)
    while len(following := read_records(stream, size, separator)) >= _SHORTEST_LAST_CHUNK:
        if len(following) < size and following.count("\n") < _FEWEST_LAST_LINES:
            break
        yield text, False
        text = following
    yield text + following, True
