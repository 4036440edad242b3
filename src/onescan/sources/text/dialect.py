"""The dialect of one file, told from its first rows: separator, header and notation."""

import re
from collections.abc import Generator, Iterator, Sequence
from contextlib import closing, suppress
from dataclasses import replace
from functools import cache, cached_property
from itertools import chain

import numpy as np
import pyarrow as pa

from onescan.core.arrays import Bools, Ints
from onescan.core.errors import DataError
from onescan.core.words import counted, listed
from onescan.sources.options import TextOptions
from onescan.sources.text import records as text_records
from onescan.sources.text.files import TextFile
from onescan.sources.text.footer import Rest, is_leading_total, split_footer
from onescan.sources.text.header import HeaderFinder
from onescan.sources.text.notation import QUOTED_NA, Cell, Notation, is_numeric
from onescan.sources.text.records import ParseError, Records, among, matching, shortened
from onescan.sources.text.separator import find_separator, usual_width
from onescan.sources.text.workbook import Sheet

_SAMPLE, _LONGEST_SAMPLE, _LONGEST_PREAMBLE = 2**17, 2**29, 2**26
_RULE = r"[-=+|: ]*(?:---|===)[-=+|: ]*"


class Dialect:
    """`header` has a cell for each column. `sample` is the first rows, or all if `complete`."""

    def __init__(self, file: TextFile | Sheet, options: TextOptions, transposed: bool) -> None:
        self.file, self.title, self.options = file, file.title, options
        self.quotes = options.get("quotes") is not False
        # By subject, so that a second scan adds none.
        self.remarks: dict[str, str] = {}
        self._ends: dict[int, int] = {}
        with closing(file.texts(_SAMPLE)) as texts:
            lines = text_records.whole_lines(texts)
            text = self._first_lines(lines)
            self.separator = options.get("separator") or self._hint or find_separator(text)
            # Cut as any chunk is, so that it holds all of a footer or none.
            text, self.complete = next(self._cut(chain([text], lines)))
        self.remarks.update(file.remarks())
        try:
            self._read(text, transposed)
        except ParseError as error:
            raise DataError(error.message(0, self.title)) from None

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

    def remark(self, text: str) -> None:
        self.remarks[text] = f"{text} in {self.title}."

    def _leave_out(self, where: str, lines: Sequence[str]) -> None:
        if shown := [shortened(line.rstrip(self.separator + "\n")) for line in lines]:
            note = f"Left out {listed(shown)} {where} in {self.title}."
            # Threads meet the chunks in any order.
            self.remarks[where] = min(note, self.remarks.get(where, note))

    def chunks(self, size: int) -> Iterator[str]:
        """The table's body as runs of whole records."""

        def earlier() -> Iterator[str]:
            return (text for text, last in self._chunks(size) if not last)

        for text, last in self._chunks(size):
            if last and size not in self._ends:
                self._ends[size] = len(self._without_footer(text, earlier))
            self.remarks.update(self.file.remarks())
            yield text[: self._ends[size]] if last else text

    def _chunks(self, size: int) -> Generator[tuple[str, bool], None, None]:
        return self._cut(text_records.whole_lines(self.file.texts(size), self._offset))

    def _cut(self, lines: Iterator[str]) -> Generator[tuple[str, bool], None, None]:
        footer = self.options.get("skip_footer")
        return text_records.chunks(lines, self.separator, self.quotes, footer)

    def split(self, text: str) -> Records:
        return text_records.split(text, self.separator, self.quotes)

    def _ends_in_quotes(self, text: str) -> bool:
        return self.quotes and text_records.ends_in_quotes(text, self.separator)

    def rows(self, text: str, blanks: bool = False) -> Records:
        """The rows of a chunk, and with `blanks` those that have no cell. Refuses ragged rows."""
        records = self.split(text)
        self.check_quotes(text, len(records))
        misfit = (records.widths < self.width) | (records.widths > self.fields)
        if self.fields > self.width:
            misfit |= records.count(records.is_filled, self.width) > 0
        skipped = (records.filled == 0) & (misfit | (not blanks))
        if misfit.any():
            skipped |= misfit & matching(records.column(0), _RULE)
        if "#" in text and self.options.get("comments") is not False:
            skipped |= self._comments(records, misfit, skipped, text)
        if (misfit := misfit[~skipped]).any():
            raise self._ragged(records.take(~skipped), int(misfit.argmax()))
        return records.take(~skipped)

    def _comments(self, records: Records, misfit: Bools, skipped: Bools, text: str) -> Bools:
        first = records.column(0)
        comments = misfit & matching(first, "(?s)#.*")
        if self.options.get("comments") or not re.search('(?m)^"#', text):
            fitting = ~misfit & matching(first, "(?s)# .*")
            for row in np.flatnonzero(fitting & ("comments" not in self.options)).tolist():
                if not is_numeric(self.notation.classify(records.cells[records.span(row)])).any():
                    continue
                hint = "Give `comments=True` if such rows are comments, or else `comments=False`."
                before = int((~(skipped | comments | fitting))[:row].sum())
                raise ParseError(before, f"{shortened(first[row].as_py())!r} starts", hint)
            comments |= fitting
        self._leave_out("and any other comments", self._lines(records.take(comments)))
        return comments

    def _lines(self, records: Records) -> list[str]:
        spans = map(records.span, np.flatnonzero(records.filled).tolist())
        return [self.separator.join(records.cells[span][:60].to_pylist()) for span in spans]

    def _ragged(self, records: Records, row: int) -> ParseError:
        width = int(records.widths[row])
        hint = "Correct the row, and quote any cell that holds the separator."
        if width < self.width and row == len(records) - 1:
            hint = "The file may be truncated. If the line is a note, give `skip_footer`."
        line = shortened(self.separator.join(records.row(row)))
        before = f"Expected {counted(self.width, 'field')} but found {width:,} in"
        return ParseError(row, before, f"It reads {line!r}. {hint}")

    def check_quotes(self, text: str, records: int) -> None:
        """Only a text with fewer records than lines, or that ends in quotes, needs a search."""
        if self.quotes and '"' in text:
            lines = text.count("\n") + (text[-1] != "\n")
            if records < lines or self._ends_in_quotes(text):
                text_records.check_quotes(text, self.separator, self._look_like_rows)

    def _look_like_rows(self, cell: str) -> bool:
        """Whether a cell's last line and its first would fill the columns, with numbers as due."""
        if "quotes" in self.options or self.separator not in cell:
            return False
        first, *_, last = cell.split("\n")
        separator = None if self.separator == text_records.SPACES else self.separator
        if len(cells := last.split(separator) + first.split(separator)[1:]) != len(self.numeric):
            return False
        kinds = self.notation.classify(pa.array([*map(str.strip, cells)]))[self.numeric]
        return bool((kinds == Cell.WORD).sum() <= is_numeric(kinds).sum())

    def start_of_record(self, text: str, end: int) -> int:
        """Where the record starts that ends at `end`."""
        start = text.rfind("\n", 0, end - 1) + 1
        if self.quotes and text.count('"', start, end) % 2:
            return text_records.last_cut(text[:start], self.separator)
        return start

    def end_of_rows(self, text: str, end: int) -> int:
        """Where the last line before `end` ends that has a cell. In one column, `""` is one."""
        blanks, near = "\n \t" + self.separator + '"' * (self.fields > 1), max(end - 999, 0)
        kept = text[near:end].rstrip(blanks)
        last = near + len(kept) if kept else len(text[:near].rstrip(blanks))
        # A quoted cell may end in blank lines.
        while last and (last := text.find("\n", last, end) + 1 or end) < end:
            if '"' not in text[last:end] or not self._ends_in_quotes(text[:last]):
                break
        return last

    def marking_quoted_na(self, text: str) -> str:
        """The text with `"NA"` spelt so that the cell keeps its quotes."""
        ends = re.escape(self.separator) + "\n"
        return re.sub(f'"NA"(?<![^{ends}]....)(?![^{ends}])', '"""NA"""', text)

    def _first_lines(self, lines: Iterator[str]) -> str:
        """Room for many lines below any metadata, or where they are very long, for a few."""
        text, skip, self._offset = "", self.options.get("skip") or 0, 0
        self._lines_above, longest = skip, 0
        for run in lines:
            if skip:
                kept = "".join(run.split("\n", skip)[skip:])
                skip -= min(skip, run.count("\n"))
                self._offset, run = self._offset + len(run) - len(kept), kept
            text, longest = text + run, max(longest, *map(len, run.split("\n")))
            metadata = re.match(r"(?:[#!].*\n|\n)*+", text)
            size = len(text) - min(metadata.end() if metadata else 0, _LONGEST_PREAMBLE)
            enough = max(min(100 * longest, 8 * _SAMPLE), 6 * longest, _SAMPLE // 2)
            if size >= min(enough, _LONGEST_SAMPLE):
                break
        # A byte-order mark, a code fence and the `sep=;` line that Excel reads.
        signs = re.match(r'\ufeff*(?:```\w*\n)?(?:"?sep=(.)"?\n)?', text)
        assert signs is not None
        self._hint, self._offset = signs[1], self._offset + signs.end()
        self._lines_above += signs[0].count("\n")
        if not text[signs.end() :].strip():
            raise DataError(f"{self.title} is empty: it has no rows.")
        return text[signs.end() :]

    def _read(self, text: str, transposed: bool) -> None:
        def start_of(row: int) -> int:
            return text_records.length_of(text, row, self.separator, self.quotes)

        def lines_above(row: int) -> int:
            return self._lines_above + text.count("\n", 0, start_of(row))

        records, options = self.split(text), self.options
        self.fields = usual_width(records.take(~matching(records.column(0), "(?s)#(?: .*)?")))
        self.notation = Notation.stated(options, self.separator)
        if transposed:  # Samples have no units, and a first row of words is a variable.
            options = options | {"skip_after_header": options.get("skip_after_header", 0)}
        finder = HeaderFinder(records, self.fields, self.notation, options, self.title, lines_above)
        names, top, start = finder.find()
        self.has_header, self.header = names is not None, names or [""] * self.fields
        self.numeric = finder.numeric
        self._leave_out("above the table", self._lines(records.take(slice(top))))
        self._leave_out("below the header", self._lines(records.take(slice(top + 1, start))))
        if names is None:
            self.remark("Found no header, so numbered the columns")
        body = records.take(slice(start, None))
        body = body.take((body.widths == self.fields) & (body.filled > 0))
        self._drop_trailing_separators(body)
        skipped = start_of(start)
        self._offset, text = self._offset + skipped, text[skipped:]
        self._settle_notation(body)
        line = text[: text.find("\n") + 1]
        if "skip_after_header" not in self.options:
            self._offset += len(line)
            if is_leading_total(line, self, body, lambda: self.chunks(16 * _SAMPLE)):
                self._leave_out("below the header", [line])
                text = text[len(line) :]
            else:
                self._offset -= len(line)
        text = self._without_footer(text, tuple) if self.complete else text
        self.sample, self._sampled = self.rows(text), len(text)
        self.has_quoted_na = QUOTED_NA in text
        # Quotes tell nothing in a file that gives them to every cell, or to missing numbers.
        self.quotes_levels = self.quotes and text.count('"') < 2 * self.sample.filled.sum()
        if self.has_quoted_na and self.quotes_levels:
            rows = self.rows(self.marking_quoted_na(text))
            self.quotes_levels = not among(rows.cells, [QUOTED_NA])[self.numeric_places(rows)].any()

    def numeric_places(self, rows: Records) -> Ints:
        return rows.places(np.flatnonzero(self.numeric[: self.width]))

    def _drop_trailing_separators(self, body: Records) -> None:
        self.fields = max(self.fields, self.width)
        while self.width > 1 and not self.header[-1]:
            if body.is_filled[body.starts + self.width - 1].any():
                break
            self.header.pop()

    def _settle_notation(self, body: Records) -> None:
        stated = self.notation

        def shown_by(rows: Records) -> Notation | None:
            places = rows.take(rows.widths >= self.width).places(np.arange(self.width))
            return stated.shown_by(rows.cells, places, self.separator)

        @cache
        def read_on() -> Notation:
            with closing(self._chunks(16 * _SAMPLE)) as chunks:
                return next(filter(None, (shown_by(self.split(t)) for t, _ in chunks)), stated)

        # A workbook's numbers have points, whatever its text has.
        if stated.doubtful and not isinstance(self.file, Sheet):
            later = stated if self.complete else replace(stated, read_on=read_on)
            self.notation = shown_by(body) or later

    def _without_footer(self, text: str, earlier: Rest) -> str:
        with suppress(ParseError):  # Reading the rows finds it again, and knows its place.
            rows, lines = split_footer(text, self, earlier)
            self._leave_out("below the table", lines)
            if not lines and self.separator in text[len(rows) :].replace(" ", ""):
                self.remark("Left out the rows of bare separators below the table")
            return rows
        return text
