"""Text files with a variable in each column, streamed."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import closing
from dataclasses import replace
from functools import cached_property, partial

import numpy as np
import pyarrow as pa

from onescan.core.arrays import Ints
from onescan.core.errors import ColumnError, DataError
from onescan.core.threads import ordered_map, thread_count
from onescan.core.words import counted, listed
from onescan.sources.arrow import labelled
from onescan.sources.base import Kind, Part, Request, Schema, Source
from onescan.sources.text.columns import CellTypes, Survey, unique_names
from onescan.sources.text.form import Form
from onescan.sources.text.notation import Cell
from onescan.sources.text.parse import Chunk, Parser
from onescan.sources.text.records import Flaw

_CHUNK_ROWS = 8192
_FEWEST_ROWS_TO_TELL_IDS = 30
_SMALLEST_CHUNK, _LARGEST_CHUNK = 2**21, 2**24


class DelimitedSource(Source):
    """The first file with rows gives the schema. Each of the others has a form of its own."""

    def __init__(
        self, forms: Sequence[Callable[[], Form]], sizes: Sequence[int], id: str | None
    ) -> None:
        self._forms, self._sizes, self._id = forms, sizes, id
        self._later_remarks: dict[int, Mapping[str, None]] = {}
        for self._place, form in enumerate(forms):
            self._first = form()
            if len(self._first.sample) or not self._first.complete:
                break
        self.title = self._first.title
        if len(forms) > 1:
            self.title += f" and {counted(len(forms) - 1, 'other file')}"
        if not len(self._first.sample) and self._first.complete:
            raise DataError(f"There are no rows in {self.title}, only a header.")
        self._places = _places_in(self._first)
        self._booleans: set[str] = set()
        self._late_examples: dict[str, pa.Array] = {}

    @cached_property
    def schema(self) -> Schema:
        names, form = tuple(self._places), self._first
        survey = Survey.of(
            form.sample.cells, form.sample.places(np.arange(form.width)), form.notation
        )
        kinds = {names[at]: kind for at, kind in survey.kinds.items()}
        self._booleans.update(names[at] for at in survey.booleans)
        if amounts := [names[at] for at in survey.amounts]:
            form.remark(
                f"Read {listed(amounts)} as text, for the signs or units beside the numbers"
            )
        if not form.complete or len(self._forms) > 1:
            self._look_further(kinds)
        schema = labelled(names, kinds, self.title, self._id)
        if schema.label is None and schema.kind(names[0]) is Kind.TEXT and _starts_with_ids(form):
            kinds = {**schema.kinds, names[0]: Kind.LABEL}
            return replace(schema, kinds=kinds, label_is_guessed=True)
        return schema

    def estimated_rows(self) -> int:
        """Other files are taken to have as many rows for their size as the first."""
        return round(self._first.estimated_rows * sum(self._sizes) / self._sizes[self._place])

    def remarks(self) -> tuple[str, ...]:
        later = (remark for remarks in self._later_remarks.values() for remark in remarks)
        remarks = (*self._first.remarks, *later)
        if len(remarks) <= 6:
            return remarks
        return (*remarks[:5], f"There are {len(remarks) - 5:,} more such notes on the files.")

    def parts(self, request: Request) -> Iterator[Part]:
        schema, types = self.schema, CellTypes(self._first)
        booleans, count = frozenset(self._booleans), None
        for form, places in self._files(request.numbers + request.cells):
            cells = {
                name: types.converter(
                    name, schema.kind(name), name in booleans, self._examples(name), form.notation
                )
                for name in request.cells
            }
            parse, earlier = Parser(form, places, request.numbers, booleans, cells), count
            for text in _chunks(form):
                chunk = Chunk(partial(parse, text), count, earlier, form.title, request.block_rows)
                count = chunk.count
                yield chunk

    def _examples(self, name: str) -> pa.Array:
        return self._late_examples.get(name, self._first.sample.column(self._places[name]))

    def _files(self, needed: Sequence[str]) -> Iterator[tuple[Form, Mapping[str, int]]]:
        """Each file that has rows, and where the first file's columns are in it."""
        yield self._first, self._places
        for number in range(self._place + 1, len(self._forms)):
            form = self._forms[number]()
            self._later_remarks[number] = form.remarks
            if len(form.sample) or not form.complete:
                yield form, self._matching_places(form, needed)

    def _matching_places(self, form: Form, needed: Sequence[str]) -> dict[str, int]:
        places = _places_in(form)
        folded = {name.casefold(): at for name, at in places.items() if name not in self._places}
        for name in self._places.keys() - places.keys():
            if name.casefold() in folded:
                places[name] = folded.pop(name.casefold())
        if absent := [name for name in needed if name not in places]:
            raise ColumnError(
                f"{form.title} lacks {listed(absent)}, which {self._first.title} has. "
                "Exclude those columns, or leave the file out."
            )
        if extra := [name for name, at in places.items() if folded.get(name.casefold()) == at]:
            form.remark(f"Left out {listed(extra)}, which the first file lacks,")
        return places

    def _look_further(self, kinds: dict[str, Kind]) -> None:
        """Read on until each column that is empty in the sample has shown a value."""
        empty = [name for name, kind in kinds.items() if kind is Kind.EMPTY]
        for form, places in self._files(()) if empty else ():
            names = [name for name in empty if name in places and name not in self._late_examples]
            look = partial(_filled_columns, form, np.array([places[name] for name in names], int))
            with closing(ordered_map(look, _chunks(form), thread_count(None))) as found:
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


def _filled_columns(form: Form, columns: Ints, text: str) -> tuple[list[int], pa.Array, Survey]:
    """Which of the columns have values in a chunk, their cells end to end, and their survey."""
    try:
        rows = form.rows(text)
    except Flaw:
        # The scan meets it too, and knows its place.
        rows = form.sample
    places = rows.places(columns)
    kinds = form.notation.classify(rows.cells.take(places.ravel())).reshape(places.shape)
    filled = np.flatnonzero((kinds > Cell.GAP).any(axis=0))
    places = places[:, filled].T
    cells = rows.cells.take(places.ravel())
    survey = Survey.of(cells, np.arange(places.size).reshape(places.shape).T, form.notation)
    return filled.tolist(), cells, survey


def _starts_with_ids(form: Form) -> bool:
    cells = form.sample.column(0)
    # The sample of a wide file has only a few rows.
    enough = form.estimated_rows >= _FEWEST_ROWS_TO_TELL_IDS
    distinct = enough and len(cells.unique()) == len(cells)
    return distinct and bool((form.notation.classify(cells) > Cell.GAP).all())


def _chunks(form: Form) -> Iterator[str]:
    return form.chunks(int(np.clip(_CHUNK_ROWS * form.row_length, _SMALLEST_CHUNK, _LARGEST_CHUNK)))


def _places_in(form: Form) -> dict[str, int]:
    names = list(unique_names(form.header, form))
    # A nameless first column with values in it holds row labels.
    if form.has_header and not form.header[0] and form.sample.is_filled[form.sample.starts].any():
        names[0] = ""
    return dict(zip(names, range(len(names)), strict=True))
