"""The form of one file, told from its first rows: separator, header and notation."""

import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from functools import cached_property
from typing import TextIO

import numpy as np

from onescan.core.errors import DataError
from onescan.core.words import counted
from onescan.sources.options import TextOptions
from onescan.sources.text import records as text_records
from onescan.sources.text.files import TextFile
from onescan.sources.text.footer import End
from onescan.sources.text.header import Header, HeaderFinder
from onescan.sources.text.notation import Notation
from onescan.sources.text.records import Flaw, Records, check_quotes, matching, split
from onescan.sources.text.separator import find_separator, usual_width
from onescan.sources.text.workbook import Sheet

_SAMPLE = 2**17
_LONGEST_SAMPLE = 2**29
_MOST_LINES_IN_A_CELL = 2**16
_LONGEST_LINE = 2**28
_RULE = r"[-=+|: ]*(?:---|===)[-=+|: ]*"
# One column of numbers such as 1,5, under a name.
_ONE_COLUMN = re.compile(r"[^,\n]*\n(?:(?:[+-]?\d+(?:,\d+)?|NA)?(?:\n|\Z))*")


class Form:
    """`header` has a cell for each column. `sample` is the first rows, or all if `complete`."""

    def __init__(self, file: TextFile | Sheet, options: TextOptions, transposed: bool) -> None:
        self.file, self.title, self._transposed = file, file.title, transposed
        self.remarks: dict[str, None] = {}
        self._ends: dict[int, End] = {}
        with file.open() as stream:
            self._offset = sum(len(stream.readline()) for _ in range(options.get("skip") or 0))
            text = self._without_signs(self._first_lines(stream))
            self.separator = options.get("separator") or self._hint or _separator_of(text)
            if text_records.ends_in_quotes(text, self.separator):
                text += self._rest_of_record(stream)
            self.complete = not stream.read(1)
        try:
            self._read(text, options)
        except Flaw as flaw:
            raise DataError(flaw.message(0, self.title)) from None

    @property
    def width(self) -> int:
        return len(self.header)

    @cached_property
    def estimated_rows(self) -> int:
        share = 1 if self.complete else self._sampled / (self.file.size - self._offset)
        return round(len(self.sample) / share)

    @property
    def row_length(self) -> float:
        return self._sampled / max(len(self.sample), 1)

    def chunks(self, size: int) -> Iterator[str]:
        """The table's body as runs of whole records."""

        def earlier() -> Iterator[str]:
            return (text for text, last in self._chunks(self._offset, size) if not last)

        length = 0
        for text, last in self._chunks(self._offset, size):
            length += len(text)
            if last:
                end = self._end(earlier, len(text) / length if length > len(text) else 1)
                text = self._without_footer(text, self._ends.setdefault(size, end))
            yield text

    def _chunks(self, offset: int, size: int) -> Iterator[tuple[str, bool]]:
        with self.file.open() as stream:
            stream.read(offset)
            yield from text_records.chunks(stream, size, self.separator)

    def rows(self, text: str) -> Records:
        """The data rows of a chunk, without blank lines and comments. Refuses ragged rows."""
        records = split(text, self.separator)
        if '"' in text and (
            len(records) < text.count("\n") or text_records.ends_in_quotes(text, self.separator)
        ):
            check_quotes(text, self.separator)
        filled, first = records.count(records.is_filled), records.column(0)
        misfit = (records.widths < self.width) | (records.widths > self.fields)
        if self.fields > self.width:
            misfit |= records.count(records.is_filled, self.width) > 0
        skipped = (filled == 0) | (misfit & matching(first, _RULE))
        if "#" in text:
            comments = misfit & matching(first, "(?s)#.*")
            if not re.search('(?m)^"#', text):
                comments |= matching(first, "(?s)# .*")
            if comments.any():
                self.remark("Skipped the comments, which start with #,")
            skipped |= comments
        if (misfit := misfit[~skipped]).any():
            raise self._ragged(records.take(~skipped), int(misfit.argmax()))
        return records.take(~skipped)

    def remark(self, text: str) -> None:
        self.remarks[f"{text} in {self.title}."] = None

    def _ragged(self, records: Records, row: int) -> Flaw:
        width = int(records.widths[row])
        remedy = "Correct the row, and quote any cell that holds the separator."
        if width < self.width and row == len(records) - 1:
            remedy = "The file may be truncated. Copy it again, or correct the row."
        return Flaw(row, f"Expected {counted(self.width, 'field')} but found {width:,} in", remedy)

    def _first_lines(self, stream: TextIO) -> str:
        lines = [stream.read(_SAMPLE)]
        if "\0" in lines[0]:
            raise DataError(
                f"{self.title} is not a text file. Export it as CSV, or give its `encoding`."
            )
        lines[0] += stream.readline(_LONGEST_LINE)
        size, longest = len(lines[0]), max(map(len, lines[0].split("\n")))
        while longest < _LONGEST_LINE and size < _sample_size(longest):
            if not (line := stream.readline(_LONGEST_LINE)):
                break
            lines.append(line)
            size, longest = size + len(line), max(longest, len(line))
        if longest >= _LONGEST_LINE:
            raise DataError(f"{self.title} has a line of over 268 million characters. Split it.")
        return "".join(lines)

    def _rest_of_record(self, stream: TextIO) -> str:
        lines: list[str] = []
        while len(lines) < _MOST_LINES_IN_A_CELL and (line := stream.readline()):
            lines.append(line)
            if not text_records.ends_in_quotes(line, self.separator, True):
                break
        return "".join(lines)

    def _without_signs(self, text: str) -> str:
        """Pass a byte-order mark, a code fence and the `sep=;` line that Excel reads."""
        signs = re.match(r'\ufeff*(?:```\w*\n)?(?:"?sep=(.)"?\n)?', text)
        assert signs is not None
        self._hint, self._offset = signs[1], self._offset + signs.end()
        if not text[signs.end() :].strip():
            raise DataError(f"{self.title} is empty: it has no rows.")
        return text[signs.end() :]

    def _read(self, text: str, options: TextOptions) -> None:
        records = split(text, self.separator)
        self.fields = usual_width(records.take(~matching(records.column(0), "(?s)#(?: .*)?")))
        notation = Notation.stated(options, self.separator)
        kinds = notation.classify(records.cells)
        body = records.take(records.widths == self.fields)
        cells = body.cells.take(body.places(np.arange(self.fields)).ravel())
        self.notation = notation.settled_by(cells)
        if self.separator == "," and self.notation.doubtful:
            # Those who write decimal commas do not also separate with commas.
            self.notation = Notation.stated({**options, "decimal": "."}, self.separator)
        header = HeaderFinder(records, kinds, self.fields, self.notation, self.title).find(options)
        if header.units and self._transposed:  # Samples have no units: it is a variable of text.
            header = replace(header, start=header.start - 1, units=0)
        self.has_header = header.names is not None
        self.header = [""] * self.fields if header.names is None else header.names
        self._remark_on(header, records)
        self._drop_trailing_separators(records.take(slice(header.start, None)))
        start = _length_of(text, header.start, self.separator)
        if self._starts_with_total(text[start:], self._offset + len(text)):
            self.remark("Left out a row of totals or means below the header")
            start = text.index("\n", start) + 1
        self._offset += start
        text = self._without_footer(text[start:], self._end()) if self.complete else text[start:]
        self.sample, self._sampled = self.rows(text), len(text)
        self.quotes_na = '"NA"' in text

    def _drop_trailing_separators(self, body: Records) -> None:
        body = body.take(body.widths == self.fields)
        self.fields = max(self.fields, self.width)
        while self.width > 1 and not self.header[-1]:
            if body.is_filled[body.starts + self.width - 1].any():
                break
            self.header.pop()

    def _remark_on(self, header: Header, records: Records) -> None:
        above = records.take(slice(header.start if header.record is None else header.record))
        if count := int(np.count_nonzero(above.count(above.is_filled))):
            self.remark(f"Skipped {counted(count, 'line')} above the table")
        if header.units:
            self.remark("Skipped a row of units below the header")
        if header.names is None:
            self.remark("Found no header, so numbered the columns")

    def _end(self, rest: Callable[[], Iterable[str]] = tuple, share: float = 1) -> End:
        return End(self.separator, self.width, self.notation, rest, share)

    def _starts_with_total(self, sample: str, offset_of_rest: int) -> bool:
        def later() -> Iterator[str]:
            return (text for text, _ in self._chunks(offset_of_rest, 16 * _SAMPLE))

        end = self._end() if self.complete else self._end(later, len(sample) / self.file.size)
        try:
            return end.starts_with_total(sample)
        except Flaw:
            return False

    def _without_footer(self, text: str, end: End) -> str:
        try:
            text, remarks = end.without_footer(text)
        except Flaw:
            # Reading the rows finds it again, and knows its place.
            return text
        for remark in remarks:
            self.remark(remark)
        return text


def _sample_size(longest_line: int) -> int:
    """Room for many lines, or where they are very long, for a few."""
    return min(max(min(100 * longest_line, 8 * _SAMPLE), 6 * longest_line), _LONGEST_SAMPLE)


def _separator_of(text: str) -> str:
    return ";" if "," in text and _ONE_COLUMN.fullmatch(text) else find_separator(text)


def _length_of(text: str, records: int, separator: str) -> int:
    """How many characters the first records take."""
    end, inside = 0, False
    while records and end < len(text):
        start, end = end, text.find("\n", end) + 1 or len(text)
        inside = text_records.ends_in_quotes(text[start:end], separator, inside)
        records -= not inside
    return end
