"""A chunk of text as the requested columns."""

import re
import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cached_property

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from pyarrow import csv

from onescan.core.arrays import Floats
from onescan.core.errors import DataError
from onescan.sources.base import Block, numbered
from onescan.sources.text.columns import Convert, numbers_of
from onescan.sources.text.dialect import Dialect
from onescan.sources.text.notation import QUOTED_NA
from onescan.sources.text.records import SPACES, ParseError, mask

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
        dialect: Dialect,
        places: Mapping[str, int],
        numbers: Sequence[str],
        booleans: frozenset[str],
        cells: Mapping[str, Convert],
        blank_rows: bool = False,
    ) -> None:
        self._blank_rows = blank_rows
        self._dialect, self._numbers, self._booleans = dialect, numbers, booleans
        self._columns = np.fromiter(map(places.__getitem__, numbers), int, len(numbers))
        self._cells = {name: (places[name], convert) for name, convert in cells.items()}
        self._for_arrow = (
            dialect.fields <= _MOST_COLUMNS_FOR_ARROW
            and dialect.separator != SPACES
            and dialect.separator.isascii()
        )

    def __call__(self, text: str) -> Parsed:
        if self._cells and self._dialect.quotes_levels and QUOTED_NA in text:
            text = self._dialect.marking_quoted_na(text)
        table = self._tidy(text) if self._for_arrow else None
        return self._cell_by_cell(text) if table is None else self._from(table)

    def _cell_by_cell(self, text: str) -> Parsed:
        rows = self._dialect.rows(text, self._blank_rows)
        rows = rows.take(slice(None if text else 0))
        values = np.empty((0, len(rows)))
        if self._numbers:
            cells = rows.cells.take(rows.places(self._columns).ravel())
            values = numbers_of(cells, self._numbers, self._booleans, self._dialect.notation)
        cells = {name: convert(rows.column(at)) for name, (at, convert) in self._cells.items()}
        return values, cells

    @cached_property
    def _types(self) -> dict[str, pa.DataType]:
        """Fields are named by position."""
        types = {str(at): pa.float64() for at in self._columns}
        for name, at in zip(self._numbers, self._columns, strict=True):
            if name in self._booleans:
                types[str(at)] = pa.string()
        types.update({str(at): pa.string() for at, _ in self._cells.values()})
        types.update(
            {str(at): pa.null() for at in range(self._dialect.width, self._dialect.fields)}
        )
        return types or {"0": pa.string()}

    def _tidy(self, text: str) -> pa.Table | None:
        dialect, content, types = self._dialect, text.encode(), self._types
        if "#" in text and re.search("(?m)^#", text):
            return None
        # Without quotes to look for, Arrow is quicker. It does not know those after a space.
        quoted, notation = dialect.quotes and '"' in text, dialect.notation
        if quoted and f'{dialect.separator} "' in text:
            return None
        # It would take a mark that is in doubt for the decimal one.
        unclear = r"[.]" if notation.read_on else rf"\d[{notation.decimal}]\d\d\d(?:\D|$)"
        if notation.decimal in notation.doubtful and (
            pc.match_substring_regex(pa.scalar(text), unclear).as_py()
        ):
            return None
        try:
            table = csv.read_csv(
                pa.py_buffer(content),
                csv.ReadOptions(
                    use_threads=False,
                    block_size=max(_SMALLEST_BLOCK, _BLOCK_BYTES_A_COLUMN * dialect.fields),
                    column_names=[str(at) for at in range(dialect.fields)],
                ),
                csv.ParseOptions(
                    delimiter=dialect.separator,
                    quote_char=quoted and '"',
                    newlines_in_values=quoted,
                    ignore_empty_lines=dialect.fields > 1 or not self._blank_rows,
                ),
                csv.ConvertOptions(
                    check_utf8=False,
                    column_types=types,
                    include_columns=list(types),
                    null_values=notation.missing,
                    decimal_point=notation.decimal,
                ),
            )
        except pa.ArrowInvalid:
            return None
        if not self._blank_rows and _has_blank_row(table, text, dialect.separator):
            return None
        dialect.check_quotes(text, table.num_rows)
        return table

    def _from(self, table: pa.Table) -> Parsed:
        def text(at: int) -> pa.Array:
            return pc.utf8_trim_whitespace(table[str(at)].combine_chunks())

        notation = self._dialect.notation
        floats = [table[str(at)].combine_chunks() for at in self._columns]
        for place, (name, at) in enumerate(zip(self._numbers, self._columns, strict=True)):
            if floats[place].type == pa.string():
                floats[place] = pa.array(numbers_of(text(at), [name], self._booleans, notation)[0])
        values = np.empty((len(floats), table.num_rows))
        if values.size:
            batch = pa.RecordBatch.from_arrays(floats, list(self._numbers))
            values = batch.to_tensor(null_to_nan=True, row_major=False).to_numpy().T
        values = notation.without_codes(values if values.flags.writeable else values.copy())
        return values, {name: to(text(at)) for name, (at, to) in self._cells.items()}


def _has_blank_row(table: pa.Table, text: str, separator: str) -> bool:
    """The text is searched only if some row is empty in every column that was read."""
    empty = np.ones(table.num_rows, bool)
    for column in table.columns:
        is_text = column.type == pa.string()
        empty &= mask(
            pc.equal(pc.utf8_trim_whitespace(column), "") if is_text else column.is_null()
        )
        if not empty.any():
            return False
    line = rf'(?m)^[\t"\pZ\x{{{ord(separator):x}}}]+$'
    return bool(pc.match_substring_regex(pa.scalar(text), line).as_py())


class Chunk:
    """A part of a file, whose row numbers follow from the chunks before it.

    It is parsed by whichever thread first needs its rows or their count, so none waits in vain.
    """

    def __init__(
        self, parse: Callable[[], Parsed], previous: "Chunk | None", title: str, block_rows: int
    ) -> None:
        self._parse: Callable[[], Parsed] | None = parse
        self._previous, self._title, self._block_rows = previous, title, block_rows
        self._lock, self._rows, self._before, self._elsewhere = threading.RLock(), 0, 0, 0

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
                self._before, self._elsewhere = (
                    previous._before + previous._rows,
                    previous._elsewhere,
                )
                if previous._title != self._title:
                    self._before, self._elsewhere = 0, self._before + self._elsewhere
            self._parse = self._previous = None

    def __call__(self) -> Iterator[Block]:
        self._settle()
        if isinstance(self._outcome, ParseError):
            raise DataError(self._outcome.message(self._before, self._title))
        blocks = -(-self._rows // self._block_rows)
        size = -(-self._rows // blocks) if blocks else 1  # They are of even size.
        for start in range(0, self._rows, size):
            values = self._outcome[0][:, start : start + size]
            cells = {name: own[start : start + size] for name, own in self._outcome[1].items()}
            numbers = numbered(self._before + start, values.shape[1])
            yield Block(values, cells, self._title, numbers, self._elsewhere)
