"""One Parquet or Arrow file: what it holds, and its batches in shares that workers read apart."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from functools import partial

import pyarrow as pa
import pyarrow.parquet as pq
from pyarrow.types import is_decimal, is_primitive

from onescan.core import memory
from onescan.core.errors import DataError
from onescan.core.threads import starting_threads
from onescan.sources.base import Request
from onescan.sources.objects.path import FilePath, ObjectPath
from onescan.sources.objects.store import VANISHED
from onescan.sources.pandas_index import stored_index

SHARE_ROWS = 2**16
# By one worker at a time, from object storage.
MOST_FETCHED_BYTES = 2**27
# A column's reader takes more memory than this many values, so few are open at once.
_SHORT_GROUP, _WIDE, _COLUMNS_AT_ONCE = 2000, 4096, 512

# Reads some consecutive rows of a file.
Share = Callable[[], Iterator[pa.RecordBatch]]


@contextmanager
def _opened(path: FilePath, verified: bool = True) -> Iterator[pa.NativeFile]:
    """A look at an object's footer need not be `verified`: the next read of it would be."""
    try:
        stream = path.opened(verified) if isinstance(path, ObjectPath) else pa.OSFile(str(path))
        with starting_threads(), stream as file:
            yield file
    except MemoryError:
        raise
    except FileNotFoundError:
        raise DataError(f"Cannot read {path}: {VANISHED}") from None
    except (pa.ArrowException, OSError, ValueError) as error:
        reason = str(error).partition("\n")[0].rstrip(". ")
        raise DataError(
            f"{path} is damaged or cut short. Copy or write it again. Arrow says: {reason!r}."
        ) from error


class ParquetFile:
    def __init__(self, path: FilePath) -> None:
        self.path = path
        # A footer is read again for each scan: those of many files would fill the memory.
        with _opened(path, verified=False) as stream, pq.ParquetFile(stream) as file:
            self.fields: pa.Schema = file.schema_arrow
            self.rows: int | None = file.metadata.num_rows
            self.index_columns, self.range_index = stored_index(self.fields)
        self.fields = self.fields.remove_metadata()
        if len(self.fields) > _WIDE:
            del file
            memory.release()

    def count_rows(self) -> int:
        return self.rows or 0

    def shares(self, columns: list[str], request: Request) -> Iterator[tuple[Share, int | None]]:
        # Its worker parses a short file's footer. Those of objects are best fetched side by side.
        if self.count_rows() <= SHARE_ROWS and not isinstance(self.path, ObjectPath):
            return iter([(partial(_batches, self.path, None, None, columns, request), self.rows)])
        return row_group_shares(self.path, read_footer(self.path), columns, request)


def read_footer(path: FilePath) -> pq.FileMetaData:
    with _opened(path, verified=False) as stream:
        return pq.read_metadata(stream)


def row_group_shares(
    path: FilePath,
    footer: pq.FileMetaData,
    columns: list[str],
    request: Request,
    int96_unit: str | None = None,
) -> Iterator[tuple[Share, int]]:
    """Whole row groups, with small ones taken together, and the rows in each share."""
    groups, rows = [], 0
    for group in range(footer.num_row_groups):
        groups.append(group)
        rows += footer.row_group(group).num_rows
        if rows >= max(SHARE_ROWS, request.block_rows // 2) or group == footer.num_row_groups - 1:
            yield partial(_batches, path, footer, groups, columns, request, int96_unit), rows
            groups, rows = [], 0


def _batches(
    path: FilePath,
    footer: pq.FileMetaData | None,
    groups: list[int] | None,
    columns: list[str],
    request: Request,
    int96_unit: str | None = None,
) -> Iterator[pa.RecordBatch]:
    """Of the whole file, if given no footer. A short, wide file's is larger than its values."""
    with _opened(path) as stream:
        file = pq.ParquetFile(
            stream,
            metadata=footer,
            page_checksum_verification=True,
            coerce_int96_timestamp_unit=int96_unit,
            **_buffering(path, footer, groups or [], columns),
        )
        groups = [*range(file.num_row_groups)] if groups is None else groups
        heights = [file.metadata.row_group(group).num_rows for group in groups]
        if len(columns) <= _WIDE or max(heights, default=0) > _SHORT_GROUP:
            batches = file.iter_batches(request.block_rows, groups, columns, use_threads=False)
            yield from _validated(batches)
            return
        memory.release()
        for group in groups:
            tables = _by_columns(file, group, columns)
            if group == groups[-1]:
                file = footer = None
                memory.release()
            names = [name for table in tables for name in table.column_names]
            tables = [pa.table([column for table in tables for column in table.columns], names)]
            yield from _validated(tables.pop().to_reader(request.block_rows))


def _validated(batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
    """Arrow trusts a file's text and offsets, and would crash on damaged ones."""
    places = None
    for batch in batches:
        if places is None:
            others = (it for it in enumerate(batch.schema.types) if not is_primitive(it[1]))
            places = [at for at, type_ in others if not is_decimal(type_)]
        for at in places:
            batch.column(at).validate(full=True)
        yield batch


def _by_columns(file: pq.ParquetFile, group: int, columns: list[str]) -> list[pa.Table]:
    starts = range(0, len(columns), _COLUMNS_AT_ONCE)
    some = (columns[start : start + _COLUMNS_AT_ONCE] for start in starts)
    return [file.read_row_group(group, own, use_threads=False) for own in some]


def _buffering(
    path: FilePath, footer: pq.FileMetaData, groups: list[int], columns: list[str]
) -> dict[str, int]:
    """Without a buffer, or with pre-buffering, Arrow holds whole row groups in memory.

    For an object that is the price of few requests, which pre-buffering makes side by side.
    """
    if not isinstance(path, ObjectPath):
        return {"buffer_size": 2**14, "pre_buffer": False}
    wanted, row_groups = set(columns), [*map(footer.row_group, groups)]
    paths = (footer.schema.column(place).path for place in range(footer.num_columns))
    places = [at for at, name in enumerate(paths) if {name, name.partition(".")[0]} & wanted]
    size = sum(group.column(at).total_compressed_size for group in row_groups for at in places)
    if size <= MOST_FETCHED_BYTES:
        return {"pre_buffer": True}
    return {"buffer_size": max(MOST_FETCHED_BYTES // len(places), 2**14), "pre_buffer": False}


class ArrowFile:
    """Arrow IPC, as a file (Feather) or as a stream."""

    def __init__(self, path: FilePath) -> None:
        self.path = path
        self.rows: int | None = None
        self._count: int | None = None
        with _opened(path) as file:
            self._is_stream = file.read(6) != b"ARROW1"
            file.seek(0)
            reader = (pa.ipc.open_stream if self._is_stream else pa.ipc.open_file)(file)
            self.fields: pa.Schema = reader.schema
            if not self._is_stream and reader.num_record_batches == 1:
                self.rows = self.count_rows()
            self.index_columns, self.range_index = stored_index(self.fields)

    def count_rows(self) -> int:
        if self._count is None:
            self._count = sum(batch.num_rows for batch in self._read(self.fields.names[:1]))
        return self._count

    def shares(self, columns: list[str], request: Request) -> Iterator[tuple[Share, int | None]]:
        """The whole file, whose rows only reading would count."""
        yield partial(self._read, columns, request.threads), None

    def _read(self, columns: list[str], threads: int = 1) -> Iterator[pa.RecordBatch]:
        wanted = [self.fields.get_field_index(name) for name in columns]
        options = pa.ipc.IpcReadOptions(included_fields=wanted, use_threads=threads > 1)
        with _opened(self.path) as file:
            if self._is_stream:
                in_order = self.path.open() if isinstance(self.path, ObjectPath) else file
                batches = pa.ipc.open_stream(in_order, options=options)
            else:
                reader = pa.ipc.open_file(file, options=options)
                batches = map(reader.get_batch, range(reader.num_record_batches))
            for batch in _validated(batches):
                batch.validate()  # A damaged file may misstate the size of any buffer.
                yield batch
