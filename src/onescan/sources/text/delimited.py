"""Text files with a variable in each column, streamed."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import closing, suppress
from dataclasses import replace
from functools import cached_property, partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from onescan.core.arrays import Ints
from onescan.core.errors import ColumnError, DataError
from onescan.core.threads import ordered_map, thread_count
from onescan.core.words import counted, listed
from onescan.sources.arrow import labelled
from onescan.sources.base import Kind, Part, Request, Schema, Source
from onescan.sources.text.columns import Convert, Survey, converter, unique_names
from onescan.sources.text.dialect import Dialect
from onescan.sources.text.notation import Cell, among
from onescan.sources.text.parse import Chunk, Parser
from onescan.sources.text.records import ParseError, matching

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
        names, dialect = tuple(self._places), self._first
        survey = Survey.of(
            dialect.sample.cells, dialect.sample.places(np.arange(dialect.width)), dialect.notation
        )
        kinds = {names[at]: kind for at, kind in survey.kinds.items()}
        self._booleans.update(names[at] for at in survey.booleans)
        if amounts := [names[at] for at in survey.amounts]:
            dialect.remark(
                f"Read {listed(amounts)} as text, for the signs or units beside the numbers"
            )
        if not dialect.complete or len(self._dialects) > 1:
            self._look_further(kinds)
        schema = labelled(names, kinds, self.title, self._id)
        if (
            schema.label is None
            and schema.kind(names[0]) is Kind.TEXT
            and _starts_with_ids(dialect)
        ):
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
        _ = self.schema
        booleans, count = frozenset(self._booleans), None
        for dialect, places in self._files(request.numbers + request.cells):
            cells = {name: self._converter(name, dialect, places[name]) for name in request.cells}
            parse, earlier = Parser(dialect, places, request.numbers, booleans, cells), count
            for text in _chunks(dialect):
                chunk = Chunk(
                    partial(parse, text), count, earlier, dialect.title, request.block_rows
                )
                count = chunk.count
                yield chunk

    def _converter(self, name: str, dialect: Dialect, place: int) -> Convert:
        examples = self._late_examples.get(name, self._first.sample.column(self._places[name]))
        kind, is_boolean = self.schema.kind(name), name in self._booleans
        convert = converter(name, kind, is_boolean, examples, dialect)
        if len(self._dialects) == 1 or kind is not Kind.NUMBER or is_boolean:
            return convert
        # pandas writes 2010 as 2010.0 in just those files where the column has a missing value.
        if not (
            _all_match(dialect.sample.column(place), _WHOLE_FLOAT, dialect)
            and self._has_integers(name)
            and _only_whole_floats(dialect, name, place)
        ):
            return convert
        return lambda cells: pc.replace_substring_regex(convert(cells), r"\.0$", "")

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
            names = [name for name in empty if name in places and name not in self._late_examples]
            look = partial(
                _filled_columns, dialect, np.array([places[name] for name in names], int)
            )
            with closing(ordered_map(look, _chunks(dialect), thread_count(None))) as found:
                for columns, cells, survey in found:
                    self._learn([names[column] for column in columns], cells, survey, kinds)
                    if len(self._late_examples) == len(empty):
                        return

    def _learn(
        self, names: list[str], cells: pa.Array, survey: Survey, kinds: dict[str, Kind]
    ) -> None:
        booleans, rows = set(survey.booleans), len(cells) // max(len(names), 1)
        for at, name in enumerate(names):
            if name not in self._late_examples:
                self._late_examples[name] = cells.slice(at * rows, rows)
                kinds[name] = survey.kinds.get(at, Kind.NUMBER)
                if at in booleans:
                    self._booleans.add(name)


def _all_match(cells: pa.Array, pattern: str, dialect: Dialect) -> bool:
    return bool((matching(cells, pattern) | among(cells, dialect.notation.missing)).all())


def _only_whole_floats(dialect: Dialect, name: str, place: int) -> bool:
    """Whether the rest of a file is like its sample. If it has 250 too, 250.0 is another label."""
    parse = Parser(dialect, {name: place}, (), frozenset(), {name: (lambda cells: cells)})
    columns = (parse(text).cells[name] for text in _chunks(dialect))
    with suppress(ParseError):  # The scan meets it too, and knows its place.
        return dialect.complete or all(_all_match(c, _WHOLE_FLOAT, dialect) for c in columns)
    return False


def _filled_columns(
    dialect: Dialect, columns: Ints, text: str
) -> tuple[list[int], pa.Array, Survey]:
    """Which of the columns have values in a chunk, their cells end to end, and their survey."""
    try:
        rows = dialect.rows(text)
    except ParseError:
        # The scan meets it too, and knows its place.
        rows = dialect.sample
    places = rows.places(columns)
    kinds = dialect.notation.classify(rows.cells.take(places.ravel())).reshape(places.shape)
    filled = np.flatnonzero((kinds > Cell.MISSING).any(axis=0))
    places = places[:, filled].T
    cells = rows.cells.take(places.ravel())
    survey = Survey.of(cells, np.arange(places.size).reshape(places.shape).T, dialect.notation)
    return filled.tolist(), cells, survey


def _starts_with_ids(dialect: Dialect) -> bool:
    cells = dialect.sample.column(0)
    # The sample of a wide file has only a few rows.
    enough = dialect.estimated_rows >= _FEWEST_ROWS_TO_TELL_IDS
    distinct = enough and len(cells.unique()) == len(cells)
    return distinct and bool((dialect.notation.classify(cells) > Cell.MISSING).all())


def _chunks(dialect: Dialect) -> Iterator[str]:
    return dialect.chunks(
        int(np.clip(_CHUNK_ROWS * dialect.row_length, _SMALLEST_CHUNK, _LARGEST_CHUNK))
    )


def _places_in(dialect: Dialect) -> dict[str, int]:
    names = list(unique_names(dialect.header, dialect))
    # A nameless first column with values in it holds row labels.
    if (
        dialect.has_header
        and not dialect.header[0]
        and dialect.sample.is_filled[dialect.sample.starts].any()
    ):
        names[0] = ""
    return dict(zip(names, range(len(names)), strict=True))
