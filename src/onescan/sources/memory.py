"""Tables that a program already holds: which library's each is, and those that Arrow can read."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from onescan.core.arrays import Floats, is_sparse
from onescan.core.errors import DataError, Error
from onescan.sources.arrow import block_of, columns_to_read, parts_of, schema_of
from onescan.sources.base import Part, Request, Schema, Source, numbered
from onescan.sources.frame import FrameSource
from onescan.sources.matrix import open_matrix, transpose
from onescan.sources.options import SourceOptions, allow_only
from onescan.sources.pandas_index import stored_index

Batches = Callable[[list[str]], Iterable[pa.RecordBatch]]

# The types that Arrow takes with no copy. By name, since Polars is slow to compare its types.
_SHARED_BY_POLARS = {
    *(f"{kind}{bits}" for kind in ("Int", "UInt", "Float") for bits in (8, 16, 32, 64)),
    *("Boolean", "String", "Enum", "Date", "Datetime"),
}


def open_object(data: Any, opening: SourceOptions) -> Source:
    library = type(data).__module__.partition(".")[0]
    if library == "anndata" and hasattr(data, "isbacked"):  # A slice's X and obs are its types too.
        from onescan.sources.anndata import open_anndata

        return open_anndata(data, opening)
    allow_only(opening, "a table in memory", "id", "transposed")
    if isinstance(data, np.ndarray) and data.dtype.names:
        data = {name: data[name] for name in data.dtype.names}
    if is_sparse(data) or isinstance(data, np.ndarray | list | tuple):
        return open_matrix(data, opening)
    opened = _open_polars(data, opening["id"]) if library == "polars" else _open(data, opening)
    return transpose(opened) if opening["transposed"] else opened


def open_held_table(data: Any) -> "ArrowSource | None":
    """The source of an Arrow table or a Polars frame, whose rows are in memory. Or else None."""
    if isinstance(data, pa.Table):
        return _open_table(data, None, False)
    is_polars = type(data).__module__.startswith("polars.dataframe")
    return _open_polars(data, None) if is_polars else None


class ArrowSource(Source):
    """Whatever can give Arrow batches of some of its columns."""

    def __init__(
        self,
        fields: pa.Schema,
        batches: Batches,
        rows: int | None = None,
        id: str | None = None,
        title: str = "the table",
        index: Sequence[str] = (),
    ) -> None:
        self.title, self._batches, self._rows = title, batches, rows
        self._schema = schema_of(fields, title, id, index)
        self.is_one_shot = isinstance(batches, _Once)

    @property
    def schema(self) -> Schema:
        return self._schema

    def estimated_rows(self) -> int | None:
        return self._rows

    def parts(self, request: Request) -> Iterator[Part]:
        columns = columns_to_read(request) or list(self.schema.names[:1])
        try:
            yield from parts_of(self._batches(columns), request, self.title)
        except (pa.ArrowException, OSError) as error:
            raise DataError(f"Cannot read {self.title}: {error}") from error

    def numbers_reader(self, numbers: tuple[str, ...]) -> Callable[[slice], Floats]:
        """For a table in memory: a function from a range of rows to these numbers × those rows."""
        batches, request = [*self._batches([*dict.fromkeys(numbers)])], Request(numbers)
        table = pa.Table.from_batches(batches) if batches else pa.table({})

        def read(rows: slice) -> Floats:
            pieces = table[rows].to_batches()
            batch = pieces[0] if len(pieces) == 1 else pa.concat_batches(pieces)
            return block_of(batch, request, self.title, rows.start).values

        return read


def _open(data: Any, opening: SourceOptions) -> Source:
    id, transposed = opening["id"], bool(opening["transposed"])
    if isinstance(data, Mapping):
        data = _frame_of(data)
    if isinstance(data, pd.Series):
        data = data.to_frame("x0" if data.name is None else data.name)
    if isinstance(data, pd.DataFrame):
        return FrameSource(data, id)
    if isinstance(data, pa.Array | pa.ChunkedArray):
        data = pa.table({"x0": data})
    if isinstance(data, pa.RecordBatchReader):
        return ArrowSource(data.schema, _Once(data), id=id, title="the stream")
    if type(data).__module__.startswith("pyarrow._dataset") and hasattr(data, "scanner"):
        batches = partial(_dataset_batches, data)
        return _indexed(data.schema, batches, None, data.count_rows, "the dataset", id, transposed)
    if hasattr(data, "__arrow_c_stream__"):
        return _open_table(data if isinstance(data, pa.Table) else pa.table(data), id, transposed)
    raise Error(
        f"Cannot read a {type(data).__name__} as a table. Give a path, a database's URL or "
        "connection, a data frame or an array."
    )


def _open_table(table: pa.Table, id: str | None, transposed: bool) -> ArrowSource:
    def selected(names: list[str]) -> Any:
        return table.select(names).to_batches()

    return _indexed(table.schema, selected, len(table), table.__len__, "the table", id, transposed)


def _indexed(
    fields: pa.Schema,
    batches: Batches,
    rows: int | None,
    count_rows: Callable[[], int],
    title: str,
    id: str | None,
    transposed: bool,
) -> ArrowSource:
    """The source, with a column for the labels of a RangeIndex that pandas recorded."""
    index = stored_index(fields)[1]
    if not (index and index.labels_rows(transposed) and len(index.labels) == count_rows()):
        return ArrowSource(fields, batches, rows, id, title)

    def labelled(names: list[str]) -> Iterator[pa.RecordBatch]:
        rows_before = 0
        for batch in batches([name for name in names if name != index.name] or fields.names[:1]):
            yield batch.append_column(index.name, index.at(numbered(rows_before, len(batch))))
            rows_before += len(batch)

    wider = fields.append(pa.field(index.name, pa.int64()))
    return ArrowSource(wider, labelled, rows, id, title, [index.name])


def _frame_of(columns: Mapping[Any, Any]) -> pd.DataFrame:
    plain = {
        name: column.to_pandas() if hasattr(type(column), "to_pandas") else column
        for name, column in columns.items()
    }
    try:
        return pd.DataFrame(plain, copy=False)
    except (ValueError, TypeError) as error:
        raise DataError(f"The columns do not make a table: {error}.") from error


def _open_polars(data: Any, id: str | None) -> ArrowSource:
    import polars as pl

    frame = data.to_frame(data.name or "x0") if isinstance(data, pl.Series) else data
    rows = frame.height if isinstance(frame, pl.DataFrame) else None
    if rows is not None and {type(one).__name__ for one in frame.dtypes} <= _SHARED_BY_POLARS:
        return _open_table(frame.to_arrow(compat_level=pl.CompatLevel.newest()), id, False)
    # Arrow has no 128-bit integers.
    lazy = frame.lazy().with_columns(pl.col(pl.Int128, pl.UInt128).cast(pl.Float64))
    # Before 1.37 a failed read ends the batches with no error, which would lose rows.
    streams = rows is None and tuple(map(int, pl.__version__.split(".")[:2])) >= (1, 37)

    def batches(names: list[str]) -> Iterator[pa.RecordBatch]:
        # By position, as Polars takes some names as patterns.
        place = {name: at for at, name in enumerate(fields.names)}
        chosen = lazy.select(pl.nth([place[name] for name in names]))
        try:
            for piece in chosen.collect_batches() if streams else [chosen.collect()]:
                yield from piece.to_arrow().to_batches()
        except (pl.exceptions.PolarsError, OSError) as error:
            raise DataError(f"Polars cannot read the table: {error}") from error

    try:
        empty = lazy.clear() if rows is None else lazy.head(0)  # The first is slow when wide.
        fields = empty.collect().to_arrow().schema
    except (pl.exceptions.PolarsError, OSError) as error:
        raise DataError(f"Polars cannot read the table: {error}") from error
    return ArrowSource(fields, batches, rows, id)


def _dataset_batches(dataset: Any, names: list[str]) -> Iterable[pa.RecordBatch]:
    from pyarrow import dataset as ds

    # Arrow's defaults read far ahead, and hold most of a large file in memory.
    is_parquet = isinstance(getattr(dataset, "format", None), ds.ParquetFileFormat)
    options = ds.ParquetFragmentScanOptions(pre_buffer=False) if is_parquet else None
    batches: Iterable[pa.RecordBatch] = dataset.to_batches(
        columns=names, batch_readahead=1, fragment_readahead=1, fragment_scan_options=options
    )
    return batches


class _Once:
    """A reader's batches. A second pass would see none, or only those that the first left."""

    def __init__(self, reader: pa.RecordBatchReader) -> None:
        self._unread = [reader]

    def __call__(self, names: list[str]) -> Iterator[pa.RecordBatch]:
        if not self._unread:
            raise DataError(
                "This needs a second pass, and an Arrow reader gives its rows only once. "
                "Give reader.read_all(), or write the rows to a Parquet file."
            )
        return (batch.select(names) for batch in self._unread.pop())
