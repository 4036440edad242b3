"""Text files with a variable in each column, streamed."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import closing
from functools import cached_property, partial

import numpy as np
import pyarrow as pa

from onescan.core.errors import ColumnError, DataError
from onescan.core.threads import ordered_map, thread_count
from onescan.core.words import counted, listed
from onescan.sources.arrow import labelled
from onescan.sources.base import Block, Kind, Part, Request, Schema, Source
from onescan.sources.text.columns import CellTypes, Convert, Survey, unique_names
from onescan.sources.text.form import Form
from onescan.sources.text.notation import Cell
from onescan.sources.text.parse import Chunk, Parser

_CHUNK_ROWS = 8192
_SMALLEST_CHUNK, _LARGEST_CHUNK = 2**21, 2**24


class DelimitedSource(Source):
    """The first file with rows gives the schema. Each of the others has a form of its own."""

    def __init__(self, forms: Sequence[Callable[[], Form]], id: str | None) -> None:
        self._forms, self._id = forms, id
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
        if not form.complete or len(self._forms) > 1:
            self._look_further(kinds)
        return labelled(names, kinds, self.title, self._id)

    def estimated_rows(self) -> int:
        """Other files are taken to be like the first."""
        return self._first.estimated_rows * (len(self._forms) - self._place)

    def remarks(self) -> tuple[str, ...]:
        later = (remark for remarks in self._later_remarks.values() for remark in remarks)
        remarks = (*self._first.remarks, *later)
        if len(remarks) <= 6:
            return remarks
        return (*remarks[:5], f"There are {len(remarks) - 5:,} more such notes on the files.")

    def parts(self, request: Request) -> Iterator[Part]:
        kinds, types = self.schema.kind, CellTypes(self._first)

        def converter(name: str, form: Form) -> Convert:
            examples = self._late_examples.get(name, self._first.sample.column(self._places[name]))
            is_boolean = name in self._booleans
            return types.converter(name, kinds(name), is_boolean, examples, form.notation)

        return self._parts(request, converter)

    def _parts(self, request: Request, converter: Callable[[str, Form], Convert]) -> Iterator[Part]:
        for number in range(self._place, len(self._forms)):
            form, places = self._first, self._places
            if number > self._place:
                form = self._forms[number]()
                self._later_remarks[number] = form.remarks
                if form.complete and not len(form.sample):
                    continue
                places = self._matching_places(form, request)
            cells = {name: converter(name, form) for name in request.cells}
            parse = Parser(form, places, request.numbers, frozenset(self._booleans), cells)
            size = int(np.clip(_CHUNK_ROWS * form.row_length, _SMALLEST_CHUNK, _LARGEST_CHUNK))
            count = None
            for text in form.chunks(size):
                chunk = Chunk(partial(parse, text), count, form.title, request.block_rows)
                count = chunk.count
                yield chunk

    def _matching_places(self, form: Form, request: Request) -> dict[str, int]:
        places = _places_in(form)
        folded = {name.casefold(): at for name, at in places.items() if name not in self._places}
        for name in self._places.keys() - places.keys():
            if name.casefold() in folded:
                places[name] = folded.pop(name.casefold())
        if absent := [name for name in request.numbers + request.cells if name not in places]:
            raise ColumnError(
                f"{form.title} lacks {listed(absent)}, which {self._first.title} has. "
                "Exclude those columns, or leave the file out."
            )
        if extra := [name for name, at in places.items() if folded.get(name.casefold()) == at]:
            form.remark(f"Left out {listed(extra)}, which the first file lacks,")
        return places

    def _look_further(self, kinds: dict[str, Kind]) -> None:
        """Read on until each column that is empty in the sample has shown a value."""
        empty = tuple(name for name, kind in kinds.items() if kind is Kind.EMPTY)
        if not empty:
            return
        notation = self._first.notation

        def examples(part: Part) -> dict[str, pa.Array]:
            blocks: list[Block] = [*part()]
            return {
                name: cells
                for block in blocks
                for name, cells in block.cells.items()
                if (notation.classify(cells) > Cell.GAP).any()
            }

        parts = self._parts(Request((), empty, 2**30), lambda name, form: lambda cells: cells)
        with closing(ordered_map(examples, parts, thread_count(None))) as found:
            for columns in found:
                for name in columns.keys() - self._late_examples.keys():
                    cells = self._late_examples[name] = columns[name]
                    survey = Survey.of(cells, np.arange(len(cells))[:, None], notation)
                    kinds[name] = survey.kinds.get(0, Kind.NUMBER)
                    self._booleans.update(name for _ in survey.booleans)
                if len(self._late_examples) == len(empty):
                    return


def _places_in(form: Form) -> dict[str, int]:
    names = list(unique_names(form.header, form))
    # A nameless first column with values in it holds row labels.
    if form.has_header and not form.header[0] and form.sample.is_filled[form.sample.starts].any():
        names[0] = ""
    return dict(zip(names, range(len(names)), strict=True))
