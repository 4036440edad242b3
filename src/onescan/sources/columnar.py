"""Parquet or Arrow files as one table: columns matched by name, and folders' names as columns."""

import contextlib
import copy
import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import partial
from itertools import accumulate
from pathlib import Path
from typing import Any
from urllib.parse import unquote

import pyarrow as pa

from onescan.core.errors import ColumnError
from onescan.core.words import counted, listed
from onescan.sources.arrow import (
    block_of,
    check_unique,
    columns_to_read,
    kind_of,
    parts_of,
    plain,
    schema_of,
)
from onescan.sources.base import Block, Kind, Part, Request, Schema, Source
from onescan.sources.files import Format
from onescan.sources.options import Opening
from onescan.sources.parquet import SHARE_ROWS, ArrowFile, ParquetFile, Share

File = ParquetFile | ArrowFile

_NO_VALUE = ("__HIVE_DEFAULT_PARTITION__", "NULL", "")
# Codes such as 007 stay text.
_NUMBER = re.compile(r"-?(0|[1-9]\d{0,17})(\.\d+)?")
_MOST_FILES_IN_A_PART = 32


def open_columnar(paths: list[Path], root: Path, format_: Format, opening: Opening) -> Source:
    opening.allow_only(f"{format_}s", "id", "transposed")
    kind = ParquetFile if format_ is Format.PARQUET else ArrowFile
    title = str(paths[0]) if len(paths) == 1 else f"{counted(len(paths), 'file')} in {root}"
    files: list[File] = []
    for path in paths:
        files.append(file := kind(path))
        # Many files share one schema, which is then held and examined once.
        if len(files) > 1 and file.fields.equals(files[-2].fields):
            file.fields = files[-2].fields
    opened = ColumnarSource(files, _partitions(paths, root), title, opening.id)
    if not opening.transposed:
        return opened
    from onescan.sources.matrix import transpose

    return transpose(opened)


class ColumnarSource(Source):
    """A column that a file lacks is a gap in that file's rows."""

    def __init__(
        self, files: list[File], partitions: Mapping[str, pa.Array], title: str, id: str | None
    ) -> None:
        self.title, self._files, self._partitions = title, files, partitions
        self._chosen: Sequence[int] = range(len(files))
        self._starts = [0, *accumulate(file.rows or 0 for file in files)]
        self._types: dict[str, pa.DataType] = {}
        # Columns whose kind differs between files, each with a file of either kind.
        self._clashes: dict[str, str] = {}
        self._unite_types()
        fields = pa.schema(self._types.items(), files[0].fields.metadata)
        self._schema = schema_of(fields, title, id)

    @property
    def schema(self) -> Schema:
        return self._schema

    def estimated_rows(self) -> int | None:
        counts = [self._files[number].rows for number in self._chosen]
        return None if None in counts else sum(filter(None, counts))

    def remarks(self) -> tuple[str, ...]:
        shared = set.intersection(*(set(file.fields.names) for file in self._unlike_files()))
        absent = [
            name for name in self._types if name not in shared and name not in self._partitions
        ]
        return (f"Some files lack {listed(absent)}: their rows have gaps there.",) if absent else ()

    def filtered(self, condition: str) -> Source | None:
        """Skips the files whose folders' names rule them out."""
        from onescan.sources.where import Filtered, parse_condition, possible_rows

        stored = {name for file in self._unlike_files() for name in file.fields.names}
        known = {name: cells for name, cells in self._partitions.items() if name not in stored}
        if not known:
            return None
        parsed, fewer = parse_condition(condition, self.names), copy.copy(self)
        fewer._chosen = possible_rows(parsed, pa.table(known)).tolist()
        return Filtered(fewer, parsed)

    def parts(self, request: Request) -> Iterator[Part]:
        for name in filter(self._clashes.__contains__, request.numbers):
            raise ColumnError(
                f"Column {name!r} is {self._clashes[name]}. Give it one type, or exclude it."
            )
        # A share that outweighs all the rest is decoded here, and its blocks dealt to the workers.
        too_large = max((self.estimated_rows() or 0) // 2, 2 * SHARE_ROWS)
        waiting: list[tuple[int, Share]] = []
        rows = 0
        starts = _Starts(self._starts)
        for number, share in self._shares(request):
            is_large = share.rows is None or share.rows > too_large
            if not is_large:
                waiting.append((number, share))
                rows += share.rows or 0
            if waiting and (
                is_large or rows >= SHARE_ROWS or len(waiting) >= _MOST_FILES_IN_A_PART
            ):
                yield partial(self._blocks, waiting, request)
                waiting, rows = [], 0
            if is_large:
                batches, origin = self._batches(number, share, request), self._files[number].path
                before = starts.of(number)
                if self._files[number].rows is None:
                    batches = starts.counting(batches)
                yield from parts_of(batches, request, str(origin), share.rows_before, before)
        if waiting:
            yield partial(self._blocks, waiting, request)

    def _shares(self, request: Request) -> Iterator[tuple[int, Share]]:
        wanted = columns_to_read(request)
        for number in self._chosen:
            file = self._files[number]
            names = file.fields.names
            # One column is read in any case, to count the rows.
            columns = list(filter(set(names).__contains__, wanted)) or names[:1]
            for share in file.shares(columns, request):
                yield number, share

    def _blocks(self, shares: list[tuple[int, Share]], request: Request) -> Iterator[Block]:
        for number, share in shares:
            rows_before, origin = share.rows_before, str(self._files[number].path)
            for batch in self._batches(number, share, request):
                block = block_of(batch, request, origin, rows_before)
                yield replace(block, rows_before_origin=self._starts[number])
                rows_before += batch.num_rows

    def _batches(self, number: int, share: Share, request: Request) -> Iterator[pa.RecordBatch]:
        """The share's batches, with every requested column."""
        names = set(self._files[number].fields.names)
        constants = {
            name: self._partitions[name][number]
            if name in self._partitions
            else pa.scalar(None, self._types[name])
            for name in columns_to_read(request)
            if name not in names
        }
        as_text = [name for name in request.cells if name in self._clashes]
        for batch in share.batches():
            if constants or as_text:
                columns = dict(zip(batch.schema.names, batch.columns, strict=True))
                columns |= {name: pa.repeat(cell, len(batch)) for name, cell in constants.items()}
                columns |= {name: plain(columns[name]).cast(pa.string()) for name in as_text}
                batch = pa.record_batch(columns)
            yield batch

    def _unlike_files(self) -> list[File]:
        return list({id(file.fields): file for file in self._files}.values())

    def _unite_types(self) -> None:
        seen_in: dict[str, Path] = {}
        for file in self._unlike_files():
            check_unique(file.fields.names, str(file.path))
            for name, type_ in zip(file.fields.names, file.fields.types, strict=True):
                known = self._types.get(name)
                if known is None or pa.types.is_null(known):
                    self._types[name], seen_in[name] = _undictionaried(type_), file.path
                elif known != type_ and kind_of(type_) not in (kind_of(known), Kind.EMPTY):
                    self._clashes[name] = f"{known} in {seen_in[name]} and {type_} in {file.path}"
                    if kind_of(type_) is Kind.NUMBER:
                        self._types[name], seen_in[name] = type_, file.path
        for name, values in self._partitions.items():
            self._types.setdefault(name, values.type)


class _Starts:
    """The rows before each file, in a scan of files that may show their number only when read."""

    def __init__(self, known: list[int]) -> None:
        self._known, self._counted = known, 0

    def of(self, number: int) -> int:
        return self._known[number] + self._counted

    def counting(self, batches: Iterator[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        for batch in batches:
            self._counted += batch.num_rows
            yield batch


def _undictionaried(type_: pa.DataType) -> pa.DataType:
    return pa.string() if pa.types.is_dictionary(type_) else type_


def _partitions(paths: Sequence[Path], root: Path) -> dict[str, pa.Array]:
    """Each file's value of every `name=value` folder below `root`."""
    found: dict[str, list[str | None]] = {}
    for number, path in enumerate(paths):
        for folder in path.absolute().parts[len(root.parts) : -1]:
            name, equals, value = map(unquote, folder.partition("="))
            if name and equals:
                if name not in found:
                    found[name] = [None] * len(paths)
                found[name][number] = None if value in _NO_VALUE else value
    return {name: _typed(values) for name, values in found.items()}


def _typed(texts: list[str | None]) -> pa.Array:
    cells, present = pa.array(texts, pa.string()), {text for text in texts if text is not None}
    type_: Any = pa.string()
    if all(map(_NUMBER.fullmatch, present)):
        type_ = pa.float64() if any("." in text for text in present) else pa.int64()
    elif {text.lower() for text in present} <= {"true", "false"}:
        type_ = pa.bool_()
    else:
        with contextlib.suppress(pa.ArrowInvalid):
            return cells.cast(pa.date32())
    return cells.cast(type_)
