"""A text file with a variable in each row.

A sample's values are spread over the whole file, so it is parsed once, into a private temporary
file of tiles. Every scan then streams from those, and memory holds no copy of the table.
"""

import re
import tempfile
import threading
import weakref
from bisect import bisect_right
from collections.abc import Iterator
from contextlib import closing
from functools import cached_property, partial
from itertools import islice

import numpy as np
import pyarrow as pa

from onescan.core import progress
from onescan.core.arrays import Floats, Ints
from onescan.core.errors import DataError
from onescan.core.names import Names, unused_name
from onescan.core.threads import ordered_map, thread_count
from onescan.core.words import listed
from onescan.sources.base import Block, Kind, Part, Request, Schema, Source, numbered
from onescan.sources.text.columns import converter, numbers_of, survey, unique_names
from onescan.sources.text.dialect import Dialect
from onescan.sources.text.notation import Cell, is_numeric
from onescan.sources.text.records import ParseError, matching

_CHUNK = 2**23
_MOST_BYTES_IN_MEMORY = 2**26
# Columns that describe a marker with a number, and would otherwise pass for samples.
_ANNOTATION = re.compile(
    r"(entrez|gene|locus|probe)([ ._-]?gene)?[ ._-]?id|entrez|chr|chrom|chromosome|start|end|stop"
    r"|pos|position|length",
    re.IGNORECASE,
)


class TransposedSource(Source):
    def __init__(self, dialect: Dialect, id: str | None) -> None:
        if dialect.complete and not len(dialect.sample):
            raise DataError(f"There are no rows in {dialect.title}, only a header.")
        self._dialect, self._id, self.title = dialect, id, dialect.title
        leading = _leading_columns(dialect)
        end = _end_of_samples(dialect, leading)
        self._columns = np.arange(leading, end)
        if not len(self._columns):
            raise DataError(f"{dialect.title} has no column of samples. Leave out `transposed`.")
        if others := dialect.header[1:leading] + dialect.header[end:]:
            dialect.remark(f"Left out {listed(others)}, which are not samples,")
        ids = dialect.header[leading:end] if dialect.has_header else range(1, end - leading + 1)
        self._ids = pa.array([*map(str, ids)], pa.string())
        self._tiles = _Tiles()
        self._texts: dict[str, pa.Array] = {}
        self._written: dict[int, pa.Array] = {}
        self._booleans: set[str] = set()

    @cached_property
    def schema(self) -> Schema:
        names, texts = self._parse()
        self._texts = {names[at]: cells for at, cells in texts.items()}
        self._places = dict(zip(names, range(len(names)), strict=True))
        kinds = self._kinds()
        if self._id is not None and self._id in (known := Names(names, self.title)):
            label = known.one(self._id)
            return Schema(names, {**kinds, label: Kind.LABEL})
        label = unused_name(self._id or "sample", self._places)
        self._texts[label] = self._ids
        return Schema((label, *names), {**kinds, label: Kind.LABEL})

    def estimated_rows(self) -> int:
        return len(self._ids)

    def remarks(self) -> tuple[str, ...]:
        return tuple(self._dialect.remarks.values())

    def parts(self, request: Request) -> Iterator[Part]:
        schema, notation = self.schema, self._dialect.notation
        try:
            patches = {
                place: numbers_of(self._texts[name], [name], frozenset(self._booleans), notation)[0]
                for place, name in enumerate(request.numbers)
                if name in self._texts
            }
            cells = {name: self._cells(name, schema.kind(name)) for name in request.cells}
        except ParseError as error:
            sample = self._ids[error.row].as_py()
            raise DataError(
                f"{error.before} sample {sample!r} of {self.title}. {error.after}"
            ) from None
        variables = np.fromiter(map(self._places.__getitem__, request.numbers), int)
        read = self._tiles.reader(variables)

        def part(start: int) -> list[Block]:
            stop = min(start + request.block_rows, len(self._ids))
            values = read(start, stop)
            for place, patch in patches.items():
                values[place] = patch[start:stop]
            own = {name: column[start:stop] for name, column in cells.items()}
            return [Block(values, own, self.title, numbered(start, stop - start))]

        return (partial(part, start) for start in range(0, len(self._ids), request.block_rows))

    def _cells(self, name: str, kind: Kind) -> pa.Array:
        if (text := self._texts.get(name)) is None:
            text = self._as_written(self._places[name])
        return converter(name, kind, name in self._booleans, text, self._dialect)(text)

    def _as_written(self, variable: int) -> pa.Array:
        """A row's cells, from the file: the tiles hold only floats, in which 01 is 1."""
        if variable not in self._written:
            tile, row = self._tiles.place_of(variable)
            chunks = self._dialect.chunks(_CHUNK)
            rows = self._dialect.rows(next(islice(chunks, tile, None)))
            self._written[variable] = rows.cells.take(rows.starts[row] + self._columns)
        return self._written[variable]

    def _kinds(self) -> dict[str, Kind]:
        if not (names := list(self._texts)):
            return {}
        cells = pa.concat_arrays(list(self._texts.values()))
        places = np.arange(len(cells)).reshape(len(names), -1).T
        kinds, self._booleans = survey(cells, places, names, self._dialect)
        return kinds

    def _parse(self) -> tuple[tuple[str, ...], dict[int, pa.Array]]:
        names: list[str] = []
        texts: dict[int, pa.Array] = {}
        self._tiles = _Tiles()
        tiles = ordered_map(self._tile, self._dialect.chunks(_CHUNK), thread_count(None))
        task = progress.task(f"Parsing {self.title}", self._dialect.estimated_rows)
        try:
            with closing(tiles), task as advance:
                for own_names, values, own_texts in tiles:
                    texts.update({len(names) + at: cells for at, cells in own_texts.items()})
                    names += own_names
                    self._tiles.append(values)
                    advance(len(own_names))
        except ParseError as error:
            raise DataError(error.message(len(names), self.title)) from None
        return unique_names(names, self._dialect), texts

    def _tile(self, text: str) -> tuple[list[str], Floats, dict[int, pa.Array]]:
        """Some variables' names, samples × their values, and the cells of any that has words."""
        rows, samples = self._dialect.rows(text), len(self._columns)
        cells = rows.cells.take(rows.places(self._columns).ravel())
        values, odd = self._dialect.notation.parse(cells)
        values = values.reshape(len(rows), samples)
        names = rows.column(0).to_pylist() if self._columns[0] else [""] * len(rows)
        keep = np.asarray(np.isnan(values).all(axis=1))
        keep[odd // samples] = True
        if self._id is not None:
            keep |= np.array([name.casefold() == self._id.casefold() for name in names], bool)
        # Taking copies, where a slice would keep the whole chunk alive.
        texts = {
            int(at): cells.take(np.arange(at * samples, (at + 1) * samples))
            for at in np.flatnonzero(keep)
        }
        return names, np.ascontiguousarray(values.T), texts


def _leading_columns(dialect: Dialect) -> int:
    """How many columns name and describe the variables, before the samples begin."""
    sample = dialect.sample
    if not dialect.has_header and matching(sample.column(0), r"[-+]?\d*[.,]\d+").any():
        return 0
    for column in range(1, dialect.width):
        kinds = dialect.notation.classify(sample.column(column))
        if is_numeric(kinds).any() and not _ANNOTATION.fullmatch(dialect.header[column]):
            return column
    return 1


def _end_of_samples(dialect: Dialect, leading: int) -> int:
    """Where the last columns begin that hold only words, beside the first sample's numbers."""

    def kinds(column: int) -> Ints:
        return dialect.notation.classify(dialect.sample.column(column))

    end = dialect.width
    # Where the first column is numbers, such a column could be the variables' names.
    while end > leading + 1 and dialect.has_header and not is_numeric(kinds(0)).all():
        own = kinds(end - 1)[is_numeric(kinds(leading))]
        if is_numeric(own).any() or not (own == Cell.WORD).any():
            break
        end -= 1
    return end


class _Tiles:
    """Matrices of samples × variables, side by side, in memory while small and then on disk."""

    def __init__(self) -> None:
        self._file = tempfile.SpooledTemporaryFile(_MOST_BYTES_IN_MEMORY)  # noqa: SIM115
        weakref.finalize(self, self._file.close)
        self._lock = threading.Lock()
        self._bounds, self._samples = [0], 0

    def append(self, values: Floats) -> None:
        try:
            self._file.write(values.tobytes())
        except OSError as error:
            raise DataError(
                f"Cannot hold the transposed table in {tempfile.gettempdir()}: {error.strerror}. "
                "Set TMPDIR to a folder with more room."
            ) from error
        self._samples = len(values)
        self._bounds.append(self._bounds[-1] + values.shape[1])

    def place_of(self, variable: int) -> tuple[int, int]:
        """Its tile, and its place there."""
        tile = bisect_right(self._bounds, variable) - 1
        return tile, variable - self._bounds[tile]

    def reader(self, variables: Ints) -> "partial[Floats]":
        """A function from a range of samples to these variables × those samples."""
        order = np.argsort(variables, kind="stable")
        cuts = np.searchsorted(variables[order], self._bounds)
        wanted: list[tuple[int, Ints, Ints]] = [
            (tile, places, variables[places] - self._bounds[tile])
            for tile, places in enumerate(np.split(order, cuts[1:-1]))
            if len(places)
        ]
        return partial(self._read, wanted, len(variables))

    def _read(
        self, wanted: list[tuple[int, Ints, Ints]], count: int, start: int, stop: int
    ) -> Floats:
        values = np.empty((stop - start, count))
        for tile, places, columns in wanted:
            first, width = self._bounds[tile], self._bounds[tile + 1] - self._bounds[tile]
            with self._lock:
                self._file.seek(8 * (first * self._samples + start * width))
                content = self._file.read(8 * (stop - start) * width)
            values[:, places] = np.frombuffer(content).reshape(-1, width)[:, columns]
        return values.T
