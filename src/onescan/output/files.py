"""Tables as CSV, TSV and Parquet files, written a batch at a time."""

import glob
import os
import tempfile
from collections.abc import Iterable, Iterator
from itertools import chain
from pathlib import Path
from typing import BinaryIO

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from onescan.core.atomic import PathLike, replacing
from onescan.core.errors import DataError, Error

_SEPARATORS = {".csv": ",", ".tsv": "\t"}
TABLE_SUFFIXES = (*_SEPARATORS, ".parquet")
_ROW_GROUP_BYTES = 32 * 2**20
_FORMULA = r"^\s*[=+\-@]"
_SIGNED_NUMBER = r"^\s*[+\-]?[0-9]*\.?[0-9]*([eE][+\-]?[0-9]+)?$"


def table_suffix(path: PathLike) -> str:
    suffix = Path(path).suffix.lower()
    if suffix not in TABLE_SUFFIXES:
        raise Error(f"Cannot tell the format of {path}. End its name in .csv, .tsv or .parquet.")
    return suffix


def check_writable(path: PathLike) -> None:
    """Refuse now a path that would fail only after the work is done."""
    target = Path(path).expanduser().resolve()
    try:
        if target.exists() and not target.is_file():
            raise Error(f"Cannot write {path}: it is a folder or a device. Name a file.")
        tempfile.TemporaryFile(dir=target.parent).close()
    except OSError as error:
        raise Error(f"Cannot write {path}: {error.strerror}.") from error


def check_not_input(path: PathLike, inputs: Iterable[object]) -> None:
    """Refuse to replace a file that one of `inputs` names, as a path, a folder or a glob."""
    target = Path(path).expanduser()
    if not target.is_file():
        return
    for location in inputs:
        if not isinstance(location, str | os.PathLike):
            continue
        typed = os.path.expanduser(location)  # noqa: PTH111  A pattern, not yet a path.
        for found in filter(os.path.exists, [typed, *glob.iglob(typed, recursive=True)]):  # noqa: PTH207
            in_folder = target.suffix.lower() in TABLE_SUFFIXES and (
                Path(found).resolve() in target.resolve().parents
            )
            if in_folder or target.samefile(found):
                raise Error(f"Writing {path} would destroy the input. Name another file.")


def write_batches(batches: Iterable[pa.RecordBatch], path: PathLike) -> None:
    """Write one or more batches in the format that the path's ending names, all or nothing."""
    suffix = table_suffix(path)
    with replacing(path) as file:
        if suffix in _SEPARATORS:
            write_text(batches, file, _SEPARATORS[suffix])
        else:
            _write_parquet(batches, file)


def write_text(batches: Iterable[pa.RecordBatch], file: BinaryIO, separator: str = ",") -> None:
    from pyarrow import csv

    for number, batch in enumerate(batches):
        names = _inert(pa.array(batch.schema.names)).to_pylist()
        inert = pa.record_batch([_inert(column) for column in batch.columns], names=names)
        # Writing through a buffer keeps the file's own errors, such as a broken pipe, as they are.
        buffer = pa.BufferOutputStream()
        options = csv.WriteOptions(include_header=not number, delimiter=separator)
        try:
            csv.write_csv(inert, buffer, options)
        except pa.ArrowException as error:
            raise DataError(f"A column has no form as text ({error}). Write Parquet.") from error
        file.write(buffer.getvalue())


def write_frame(frame: pd.DataFrame, path: PathLike) -> None:
    """Write a result's table, with its labels as the column `name` and tuples as text."""
    columns = [frame.index.to_series(), *(cells for _, cells in frame.items())]
    arrays = [
        pa.array(cells.map(_joined) if cells.dtype == object else cells, from_pandas=True)
        for cells in columns
    ]
    table = pa.table(arrays, names=["name", *map(str, frame.columns)])
    write_batches(table.to_batches() or [pa.RecordBatch.from_pylist([], table.schema)], path)


def _joined(cell: object) -> object:
    return ", ".join(map(str, cell)) if isinstance(cell, tuple) else cell


def _inert(column: pa.Array) -> pa.Array:
    """Text that a spreadsheet would run as a formula, with the apostrophe that keeps it text."""
    if not (pa.types.is_string(column.type) or pa.types.is_large_string(column.type)):
        return column
    runs = pc.and_not(
        pc.match_substring_regex(column, _FORMULA), pc.match_substring_regex(column, _SIGNED_NUMBER)
    )
    return pc.if_else(runs, pc.utf8_replace_slice(column, 0, 0, "'"), column)


def _write_parquet(batches: Iterable[pa.RecordBatch], file: BinaryIO) -> None:
    from pyarrow import parquet

    groups = _row_groups(batches)
    first = next(groups)
    texts = [field.name for field in first.schema if not pa.types.is_floating(field.type)]
    with parquet.ParquetWriter(file, first.schema, use_dictionary=texts) as writer:
        for group in chain([first], groups):
            writer.write_table(group)


def _row_groups(batches: Iterable[pa.RecordBatch]) -> Iterator[pa.Table]:
    held, size = [], 0
    for batch in batches:
        held.append(batch)
        size += batch.nbytes
        if size >= _ROW_GROUP_BYTES:
            yield pa.Table.from_batches(held)
            held, size = [], 0
    if held:
        yield pa.Table.from_batches(held)
