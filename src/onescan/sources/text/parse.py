"""A chunk of text as the requested columns."""

import threading
from collections.abc import Callable, Iterator, Mapping

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv

from onescan.core.arrays import Floats
from onescan.core.errors import DataError
from onescan.sources.base import Block, Request, numbered
from onescan.sources.text.columns import Columns, Convert
from onescan.sources.text.faults import ParseError, WordError
from onescan.sources.text.notation import QUOTED_NA
from onescan.sources.text.records import SPACES, mask
from onescan.sources.text.table import Table

# Arrow's reader has a cost for each column of each chunk. Past here, splitting is quicker.
_MOST_COLUMNS_FOR_ARROW = 1500
# It converts a block a column at a time, which is quickest while the block stays in cache.
_SMALLEST_BLOCK, _BLOCK_BYTES_A_COLUMN = 2**19, 2**13

# The numbers, as columns × rows, and the cells.
Parsed = tuple[Floats, Mapping[str, pa.Array]]


class Parser:
    """Tries Arrow's typed reader, and takes a chunk cell by cell if that meets anything untidy."""

    def __init__(
        self,
        table: Table,
        places: Mapping[str, int],
        request: Request,
        columns: Columns,
        cells: Mapping[str, Convert],
    ) -> None:
        self._table, self._request, self._columns = table, request, columns
        self._numbers = np.fromiter(map(places.__getitem__, request.numbers), int)
        self._cells = {name: (places[name], convert) for name, convert in cells.items()}
        # Arrow's fields are named by position. Trailing separators must hold nothing.
        texts = [*cells, *(columns.booleans.keys() & request.numbers)]
        self._other_types = {str(places[name]): pa.string() for name in texts}
        self._other_types |= {str(at): pa.null() for at in range(table.width, table.fields)}

    def __call__(self, text: str) -> Parsed:
        try:
            return self._parsed(text)
        except WordError as error:
            error.after += self._table.ways_to_skip(text, error.row, self._request.blank_rows)
            raise

    def _parsed(self, text: str) -> Parsed:
        table, names = self._table, self._request.numbers
        if self._cells and QUOTED_NA in text and table.quotes_levels:
            text = table.marking_quoted_na(text)
        # Arrow can still split the cells where it cannot read them, as with thousands marks.
        for number in (pa.float64(), pa.string()) if self._suits_arrow(text) else ():
            if (tidy := self._tidy(text, number)) is not None:
                return self._from(tidy)
        rows = table.rows(text, self._request.blank_rows and bool(text))
        values = np.empty((0, len(rows)))
        if names:
            values = self._columns.numbers(rows.columns(self._numbers), names, table)
        return values, {name: to(rows.column(at)) for name, (at, to) in self._cells.items()}

    def _suits_arrow(self, text: str) -> bool:
        """It knows no runs of spaces, comments, or quotes after a space."""
        separator, fields = self._table.dialect.separator, self._table.fields
        is_plain = fields <= _MOST_COLUMNS_FOR_ARROW and separator.isascii() and separator != SPACES
        has_comments = "#" in text and _has(text, "(?m)^#")
        return is_plain and not has_comments and not ('"' in text and f'{separator} "' in text)

    def _tidy(self, text: str, number: pa.DataType) -> pa.Table | None:
        dialect, notation, fields = self._table.dialect, self._table.notation, self._table.fields
        quoted, mark = dialect.quotes and '"' in text, notation.decimal
        types = {str(at): number for at in self._numbers} | self._other_types or {"0": pa.string()}
        try:
            table = csv.read_csv(
                pa.py_buffer(text.encode()),
                csv.ReadOptions(
                    use_threads=False,
                    block_size=max(_SMALLEST_BLOCK, _BLOCK_BYTES_A_COLUMN * fields),
                    column_names=[str(at) for at in range(fields)],
                ),
                csv.ParseOptions(
                    delimiter=dialect.separator,
                    quote_char=quoted and '"',
                    newlines_in_values=quoted,
                    ignore_empty_lines=fields > 1 or not self._request.blank_rows,
                ),
                csv.ConvertOptions(
                    check_utf8=False,
                    column_types=types,
                    include_columns=list(types),
                    null_values=notation.missing,
                    # While its mark is in doubt, no decimal may pass.
                    decimal_point="^" if mark in notation.doubtful else mark,
                ),
            )
        except pa.ArrowInvalid:
            return None
        blank_line = rf'(?m)^[\t"\pZ\x{{{ord(dialect.separator):x}}}]+$'
        if not self._request.blank_rows and _has_empty_row(table) and _has(text, blank_line):
            return None
        dialect.check_quotes(text, table.num_rows, self._table.look_like_rows)
        return table

    def _from(self, tidy: pa.Table) -> Parsed:
        def text(at: int) -> pa.Array:
            return pc.utf8_trim_whitespace(tidy[str(at)].combine_chunks())

        def floats(name: str, at: int) -> pa.Array:
            if tidy[str(at)].type == pa.float64():
                return tidy[str(at)].combine_chunks()
            return pa.array(self._columns.numbers(text(at), [name], self._table)[0])

        names = list(self._request.numbers)
        values = np.empty((len(names), tidy.num_rows))
        if values.size:
            batch = pa.RecordBatch.from_arrays([*map(floats, names, self._numbers)], names)
            values = batch.to_tensor(null_to_nan=True, row_major=False).to_numpy().T
        values = self._table.notation.without_codes(values)
        return values, {name: to(text(at)) for name, (at, to) in self._cells.items()}


def _has(text: str, pattern: str) -> bool:
    return bool(pc.match_substring_regex(pa.scalar(text), pattern).as_py())


def _has_empty_row(table: pa.Table) -> bool:
    empty = np.ones(table.num_rows, bool)
    for column in table.columns:
        is_text = column.type == pa.string()
        empty &= mask(pc.equal(pc.utf8_trim(column, " \t"), "") if is_text else column.is_null())
        if not empty.any():
            return False
    return True


class Chunk:
    """A part of a file, whose row numbers follow from the chunks before it.

    It is parsed by whichever thread first needs its rows or their count, so none waits in vain.
    """

    def __init__(
        self, parse: Callable[[], Parsed], previous: "Chunk | None", title: str, block_rows: int
    ) -> None:
        self._parse: Callable[[], Parsed] | None = parse
        self._previous, self._title, self._block_rows = previous, title, block_rows
        # Its rows, and those of all files before it and before its own file.
        self._lock, self._rows, self._start, self._origin = threading.RLock(), 0, 0, 0

    def _settle(self) -> None:
        with self._lock:
            if self._parse is None:
                return
            try:
                self._outcome: Parsed | ParseError = self._parse()
                self._rows = self._outcome[0].shape[1]
            except ParseError as error:
                self._outcome = error
            if (previous := self._previous) is not None:
                previous._settle()
                self._start = previous._start + previous._rows
                self._origin = previous._origin if previous._title == self._title else self._start
            self._parse = self._previous = None

    def __call__(self) -> Iterator[Block]:
        self._settle()
        before, blocks = self._start - self._origin, -(-self._rows // self._block_rows)
        if isinstance(self._outcome, ParseError):
            raise DataError(self._outcome.message(before, self._title))
        size = -(-self._rows // blocks) if blocks else 1  # They are of even size.
        for start in range(0, self._rows, size):
            values = self._outcome[0][:, start : start + size]
            cells = {name: own[start : start + size] for name, own in self._outcome[1].items()}
            numbers = numbered(before + start, values.shape[1])
            yield Block(values, cells, self._title, numbers, self._origin)
