"""Text files with a variable in each column, streamed."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import closing, suppress
from dataclasses import replace
from functools import cached_property, partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from onescan.core.errors import ColumnError, DataError
from onescan.core.threads import ordered_map, thread_count
from onescan.core.words import counted, listed
from onescan.sources.arrow import labelled
from onescan.sources.base import Kind, Part, Request, Schema, Source
from onescan.sources.text.columns import Convert, converter, survey, unique_names
from onescan.sources.text.dialect import Dialect
from onescan.sources.text.notation import Cell
from onescan.sources.text.parse import Chunk, Parser
from onescan.sources.text.records import ParseError, Records, among, matching

_CHUNK_ROWS = 8192
_WHOLE_FLOAT = r"-?\d+[.,]0"
_FEWEST_ROWS_TO_TELL_IDS = 30
_SMALLEST_CHUNK, _LARGEST_CHUNK = 2**21, 2**24


class DelimitedSource(Source):
    """The first file with rows gives the schema. Each of the others has a dialect of its own."""

    def __init__(
        self, dialects: Sequence[Callable[[], Dialect]], sizes: Sequence[int], id: str | None
    ) -> None:
        self._dialects, self._sizes, self._id = dialects, sizes, id
        self._later_remarks: dict[int, Mapping[str, str]] = {}
        for self._place, dialect in enumerate(dialects):
            self._first = dialect()
            if len(self._first.sample) or not self._first.complete:
                break
        self.title = self._first.title
        if len(dialects) > 1:
            self.title += f" and {counted(len(dialects) - 1, 'other file')}"
        if not len(self._first.sample) and self._first.complete:
            raise DataError(f"There are no rows in {self.title}, only a header.")
        self._places = _places_in(self._first)
        self._booleans: set[str] = set()
        self._integers: dict[str, bool] = {}
        self._late_examples: dict[str, pa.Array] = {}

    @cached_property
    def schema(self) -> Schema:
        names, first = tuple(self._places), self._first
        places = first.sample.places(np.arange(first.width))
        kinds, self._booleans = survey(first.sample.cells, places, names, first)
        if not first.complete or len(self._dialects) > 1:
            self._look_further(kinds)
        schema = labelled(names, kinds, self.title, self._id)
        if schema.label is None and schema.kind(names[0]) is Kind.TEXT and _starts_with_ids(first):
            kinds = {**schema.kinds, names[0]: Kind.LABEL}
            return replace(schema, kinds=kinds, label_is_guessed=True)
        return schema

    def estimated_rows(self) -> int:
        """Other files are taken to have as many rows for their size as the first."""
        return round(self._first.estimated_rows * sum(self._sizes) / self._sizes[self._place])

    def remarks(self) -> tuple[str, ...]:
        later = (remark for remarks in self._later_remarks.values() for remark in remarks.values())
        remarks = (*self._first.remarks.values(), *later)
        if len(remarks) <= 6:
            return remarks
        return (*remarks[:5], f"There are {len(remarks) - 5:,} more such notes on the files.")

    def parts(self, request: Request) -> Iterator[Part]:
        schema, chunk = self.schema, None
        for dialect, places in self._files(request.numbers + request.cells):
            cells = {
                n: self._converter(n, schema.kind(n), dialect, places[n]) for n in request.cells
            }
            booleans = frozenset(self._booleans)
            parse = Parser(dialect, places, request.numbers, booleans, cells, request.blank_rows)
            for text in _chunks(dialect):
                chunk = Chunk(partial(parse, text), chunk, dialect.title, request.block_rows)
                yield chunk

    def _converter(self, name: str, kind: Kind, dialect: Dialect, place: int) -> Convert:
        examples = self._late_examples.get(name, self._first.sample.column(self._places[name]))
        convert = converter(name, kind, name in self._booleans, examples, dialect)
        # pandas writes 2010 as 2010.0 in just those files where the column has a missing value.
        if (
            len(self._dialects) > 1
            and kind is Kind.NUMBER
            and name not in self._booleans
            and _all_match(dialect.sample.column(place), _WHOLE_FLOAT, dialect)
            and self._has_integers(name)
            and _only_whole_floats(dialect, name, place)
        ):
            return lambda cells: pc.replace_substring_regex(convert(cells), r"\.0$", "")
        return convert

    def _has_integers(self, name: str) -> bool:
        """Whether a file writes the column as integers, with none before it that has fractions."""
        if name not in self._integers:
            self._integers[name] = False
            for dialect, places in self._files([name]):
                cells = dialect.sample.column(places[name])
                if not _all_match(cells, _WHOLE_FLOAT, dialect):
                    self._integers[name] = _all_match(cells, r"-?\d+", dialect)
                    break
        return self._integers[name]

    def _files(self, needed: Sequence[str]) -> Iterator[tuple[Dialect, Mapping[str, int]]]:
        """Each file that has rows, and where the first file's columns are in it."""
        yield self._first, self._places
        for number in range(self._place + 1, len(self._dialects)):
            dialect = self._dialects[number]()
            self._later_remarks[number] = dialect.remarks
            if len(dialect.sample) or not dialect.complete:
                yield dialect, self._matching_places(dialect, needed)

    def _matching_places(self, dialect: Dialect, needed: Sequence[str]) -> dict[str, int]:
        places = _places_in(dialect)
        folded = {name.casefold(): at for name, at in places.items() if name not in self._places}
        for name in self._places.keys() - places.keys():
            if name.casefold() in folded:
                places[name] = folded.pop(name.casefold())
        if absent := [name for name in needed if name not in places]:
            raise ColumnError(
                f"{dialect.title} lacks {listed(absent)}, which {self._first.title} has. "
                "Exclude those columns, or leave the file out."
            )
        if extra := [name for name, at in places.items() if folded.get(name.casefold()) == at]:
            dialect.remark(f"Left out {listed(extra)}, which the first file lacks,")
        return places

    def _look_further(self, kinds: dict[str, Kind]) -> None:
        """Read on until each column that is empty in the sample has shown a value."""
        empty = [name for name, kind in kinds.items() if kind is Kind.EMPTY]
        for dialect, places in self._files(()) if empty else ():
            read = partial(_rows_or_sample, dialect)
            with closing(ordered_map(read, _chunks(dialect), thread_count(None))) as chunks:
                for rows in chunks:
                    names = [name for name in empty if name in places]
                    spots = rows.places(np.array([places[name] for name in names], int))
                    own = np.arange(spots.size).reshape(spots.shape)
                    found, booleans = survey(rows.cells.take(spots.ravel()), own, names, dialect)
                    self._booleans |= booleans
                    kinds |= {name: found.get(name, Kind.NUMBER) for name in names}
                    for name in (name for name in names if kinds[name] is not Kind.EMPTY):
                        self._late_examples[name] = rows.column(places[name])
                    if not (empty := [name for name in empty if kinds[name] is Kind.EMPTY]):
                        return


def _all_match(cells: pa.Array, pattern: str, dialect: Dialect) -> bool:
    return bool((matching(cells, pattern) | among(cells, dialect.notation.missing)).all())


def _only_whole_floats(dialect: Dialect, name: str, place: int) -> bool:
    """Whether the rest of a file is like its sample. If it has 250 too, 250.0 is another label."""
    parse = Parser(dialect, {name: place}, (), frozenset(), {name: (lambda cells: cells)})
    columns = (parse(text)[1][name] for text in _chunks(dialect))
    with suppress(ParseError):  # The scan meets it too, and knows its place.
        return dialect.complete or all(_all_match(c, _WHOLE_FLOAT, dialect) for c in columns)
    return False


def _rows_or_sample(dialect: Dialect, text: str) -> Records:
    try:
        return dialect.rows(text)
    except ParseError:  # The scan meets it too, and knows its place.
        return dialect.sample


def _starts_with_ids(dialect: Dialect) -> bool:
    cells = dialect.sample.column(0)
    # The sample of a wide file has only a few rows.
    enough = dialect.estimated_rows >= _FEWEST_ROWS_TO_TELL_IDS
    distinct = enough and len(cells.unique()) == len(cells)
    return distinct and bool((dialect.notation.classify(cells) > Cell.MISSING).all())


def _chunks(dialect: Dialect) -> Iterator[str]:
    size = np.clip(_CHUNK_ROWS * dialect.row_length, _SMALLEST_CHUNK, _LARGEST_CHUNK)
    return dialect.chunks(int(size))


def _places_in(dialect: Dialect) -> dict[str, int]:
    names, rows = list(unique_names(dialect.header, dialect)), dialect.sample
    # A nameless first column with values in it holds row labels.
    if dialect.has_header and not dialect.header[0] and rows.is_filled[rows.starts].any():
        names[0] = ""
    return dict(zip(names, range(len(names)), strict=True))
