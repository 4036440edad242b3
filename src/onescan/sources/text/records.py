"""Text cut into records, and records into cells.

Cells are held in one flat array, so the cost does not depend on the number of columns.
"""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import islice

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from onescan.core.arrays import Bools, Ints
from onescan.core.errors import DataError
from onescan.sources.text.faults import ParseError, advice, shortened

# As a separator, a space stands for any run of spaces and tabs.
SPACES = " "
MOST_LINES_IN_A_FOOTER = 24
_LONGEST_QUOTED_CELL, _LONGEST_LINE = 2**22, 2**28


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
        return list(self.cells[self.span(row)].to_pylist())

    def places(self, columns: Ints) -> Ints:
        """Where the columns' cells are, as rows × columns."""
        return self.starts[:, None] + columns

    def column(self, column: int) -> pa.Array:
        return self.cells.take(self.starts + column)

    def columns(self, columns: Ints) -> pa.Array:
        """The columns' cells, a row at a time."""
        return self.cells.take(self.places(columns).ravel())

    @cached_property
    def is_filled(self) -> Bools:
        return mask(pc.greater(pc.binary_length(self.cells), 0))

    @cached_property
    def filled(self) -> Ints:
        """How many of each record's cells are not blank."""
        return self.count(self.is_filled)

    def count(self, flags: Bools, skip: int = 0) -> Ints:
        """How many of each record's cells are flagged, after its first `skip`."""
        before, ends = np.append(False, flags).cumsum(dtype=np.int32), self.starts + self.widths
        return np.asarray(before[ends] - before[np.minimum(self.starts + skip, ends)])


def mask(flags: pa.Array) -> Bools:
    return np.asarray(flags.fill_null(False).to_numpy(zero_copy_only=False))


def among(cells: pa.Array, values: Sequence[str]) -> Bools:
    return mask(pc.is_in(cells, pa.array(values, pa.string())))


def matching(cells: pa.Array, pattern: str) -> Bools:
    if not len(cells):  # Compiling the pattern is most of the cost.
        return np.zeros(0, bool)
    return mask(pc.match_substring_regex(cells, f"(?s)^(?:{pattern})$"))


@dataclass(frozen=True)
class Dialect:
    """A separator, and whether quotes enclose cells. A record is a line unless quotes span more."""

    separator: str
    quotes: bool = True

    def split(self, text: str) -> Records:
        """Every record of `text`, blank ones too."""
        text = text.removesuffix("\n")
        lines = pc.split_pattern(pa.array([text], pa.string()), "\n").values
        if self.separator == SPACES:
            lists = pc.ascii_split_whitespace(pc.ascii_trim_whitespace(lines))
        else:
            lists = pc.split_pattern(lines, self.separator)
        cells, bounds = lists.values, lists.offsets.to_numpy()
        if not text.isascii() or any(space in text and space != self.separator for space in " \t"):
            cells = pc.utf8_trim_whitespace(cells)
        if self.quotes and '"' in text:
            quoted = pc.starts_with(cells, '"')
            inside = cells.filter(quoted)
            if not matching(inside, '"[^"]*"').all():
                return self._split_around_quotes(text)
            inside = pc.utf8_trim_whitespace(pc.utf8_slice_codeunits(inside, 1, -1))
            cells = pc.replace_with_mask(cells, quoted, inside)
        return Records(cells, bounds[:-1].astype(np.int64), np.diff(bounds))

    def full_rows(self, text: str, width: int) -> Records:
        """The records that are surely rows, for a look at the data that must not fail."""
        records = self.split(text)
        comments = "#" in text and matching(records.column(0), "# .*")
        return records.take((records.widths >= width) & (records.filled > 0) & ~np.bool_(comments))

    @cached_property
    def _quoted_cell(self) -> re.Pattern[str]:
        """Captures the mark before a cell, what its quotes hold, the closing one, and the rest."""
        ends = re.escape("\n" + (" \t" if self.separator == SPACES else self.separator))
        return re.compile(rf'([{ends}]) *+"([^"]*+(?:""[^"]*+)*+)("?)([^{ends}]*+)')

    def _split_around_quotes(self, text: str) -> Records:
        """Quoted cells that hold separators, newlines or quotes are set aside and put back."""
        pieces, dummy = self._quoted_cell.split("\n" + text), '"\0'
        inside = pc.replace_substring(pa.array(pieces[2::5], pa.string()), '""', '"')
        inside = pc.binary_join_element_wise(inside, pa.array(pieces[4::5], pa.string()), "")
        pieces[2::5], pieces[3::5], pieces[4::5] = ([new] * len(inside) for new in (dummy, "", ""))
        plain = Dialect(self.separator, False).split("".join(pieces)[1:] + "\n")
        places = pc.equal(plain.cells, dummy)
        cells = pc.replace_with_mask(plain.cells, places, pc.utf8_trim_whitespace(inside))
        return Records(cells, plain.starts, plain.widths)

    def check_quotes(self, text: str, records: int, look_like_rows: Callable[[str], bool]) -> None:
        """Refuse a stray quote, which would swallow the rows up to the next one."""
        if not (self.quotes and '"' in text):
            return
        if records > text.count("\n", 0, -1) and not self._is_in_quotes(text, len(text)):
            return  # Each line is a record.
        for cell in self._quoted_cell.finditer("\n" + text):
            _, inside, closing, after = cell.groups()
            if not closing or (after and "\n" in inside and after.strip()):
                fault, hint = "is not closed", advice("quotes", {False: "the file is not cut off"})
            elif "\n" in inside and self.separator in inside and look_like_rows(inside):
                fault = "takes in lines that look like rows"
                hint = advice("quotes", {False: "they are rows", True: "they are one cell"})
            else:
                continue
            row = len(self.split(text[: cell.start()] + "\n")) - 1
            raise ParseError(row, f"The quote before {shortened(inside)!r} {fault} in", hint)

    def _is_in_quotes(self, text: str, end: int) -> bool:
        """Looks back from `end` only as far as a quote that can do nothing but close a cell."""
        is_open = False
        while (last := text.rfind('"', 0, end)) >= 0:
            end = last
            while end and text[end - 1] == '"':
                end -= 1
            if (last - end) % 2 == 0:  # An odd number of quotes in a row.
                while end and text[end - 1] == " " and self.separator != SPACES:
                    end -= 1
                if end and text[end - 1] not in ("\n", self.separator):
                    break
                is_open = not is_open
        return is_open

    def last_cut(self, text: str, end: int) -> int:
        """Where the last whole record before `end` ends. A quote left open too long is stray."""
        end = cut = text.rfind("\n", 0, end) + 1
        while self.quotes and self._is_in_quotes(text, cut):
            if (quote := text.rfind('"', 0, cut)) < end - _LONGEST_QUOTED_CELL:
                return end
            cut = text.rfind("\n", 0, quote) + 1
        return cut

    def runs(self, texts: Iterable[str]) -> Iterator[str]:
        """The same text, cut only at the ends of records."""
        held = ""
        for text in texts:
            held += text
            if "\n" in text and (end := self.last_cut(held, len(held))):
                run, held = held[:end], held[end:]
                yield run
            elif len(held) > _LONGEST_LINE:
                raise DataError("The file has a line of over 268 million characters. Split it.")
        if held:
            yield held

    def chunks(self, texts: Iterable[str], footer: int | None = None) -> Iterator[tuple[str, bool]]:
        """Runs of records, each with whether it is the last. That one holds any footer whole."""
        runs = self.runs(texts)
        text, blanks, held = next(runs, ""), "\n \t" + self.separator, list[str]()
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

    def head(self, text: str, records: int) -> str:
        """The text of the first records."""
        return "".join(islice(self.runs(line[0] for line in re.finditer(".*\n?", text)), records))

    def backwards(self, text: str) -> Iterator[slice]:
        """Where each record lies that is not blank, from the last to the first."""
        blanks, end = "\n \t" + self.separator, len(text)
        if not text[-999:].strip(blanks):  # Excel may write a million blank rows.
            end = text.find("\n", len(text.rstrip(blanks))) + 1 or end
        while end:
            start = text.rfind("\n", 0, end - 1) + 1
            if text.count('"', start, end) % 2:
                start = self.last_cut(text, start)
            if text[start:end].strip(blanks + '"'):
                yield slice(start, end)
            end = start
