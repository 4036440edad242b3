"""What runs on the executors. Each task is pickled, so it holds no DataFrame and no session."""

import pickle
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import reduce
from typing import Any

import pyarrow as pa
from pyspark import TaskContext

from onescan.core.arrays import Ints
from onescan.core.errors import Error
from onescan.sources.arrow import in_utc, parts_of
from onescan.sources.base import Block, Request

# What a task hands back: pickles, one to a row.
PICKLES = "pickled binary"
_ROWS_A_PARTITION = 2**36


@dataclass(frozen=True, eq=False)
class _PartitionBlock(Block):
    """Partitions number their rows apart, or small ones would all fill the same few folds."""

    def take(self, rows: Ints) -> Block:
        return _PartitionBlock(**vars(super().take(rows)))

    def place(self, row: int) -> str:
        return f"row {self.row_numbers[row] % _ROWS_A_PARTITION:,} of {self.origin}"


@dataclass(frozen=True, eq=False)
class Reader:
    """Makes blocks of a partition's batches: a list of each row's numbers, and then the cells."""

    request: Request
    title: str

    def blocks(self, batches: Iterable[pa.RecordBatch]) -> Iterator[Block]:
        partition, request = TaskContext.get().partitionId(), self.request
        origin = f"partition {partition} of {self.title}"
        sent = Request((), tuple(map(str, range(len(request.cells) + 1))), request.block_rows)
        for part in parts_of((in_utc(b.rename_columns(sent.cells)) for b in batches), sent, origin):
            for block in part():
                packed, *cells = block.cells.values()
                values = packed.flatten().to_numpy(zero_copy_only=False, writable=True)
                yield _PartitionBlock(
                    values.reshape(len(block), len(request.numbers)).T,
                    dict(zip(request.cells, cells, strict=True)),
                    origin,
                    block.row_numbers + partition * _ROWS_A_PARTITION,
                )

    def pickled(self, batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        return (_as_row(block) for block in self.blocks(batches))

    def converted(
        self, convert: Callable[[Block], pa.RecordBatch], batches: Iterable[pa.RecordBatch]
    ) -> Iterator[pa.RecordBatch]:
        return map(convert, self.blocks(batches))


@dataclass(frozen=True, eq=False)
class Reduction:
    """Digests partitions and merges their results.

    A user's mistake becomes the result, since Spark would retry an exception and log each try. The
    accumulators `rows` and `mistakes` tell the driver how it goes while other tasks still run.
    """

    reader: Reader
    digest: Callable[[Iterator[Block]], Any]
    merge: Callable[[Any, Any], Any]
    rows: Any
    mistakes: Any

    def digested(self, batches: Iterable[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        yield _as_row(self._outcome(lambda: self.digest(self._counted(batches))))

    def merged(self, pickles: Iterable[bytes]) -> bytes:
        return pickle.dumps(self._outcome(lambda: self.total(pickles)))

    def total(self, pickles: Iterable[bytes]) -> Any:
        return reduce(self.merge, map(_value_of, pickles), self.digest(iter(())))

    def _counted(self, batches: Iterable[pa.RecordBatch]) -> Iterator[Block]:
        for block in self.reader.blocks(batches):
            self.rows.add(len(block))
            yield block

    def _outcome(self, work: Callable[[], Any]) -> Any:
        try:
            return work()
        except Error as mistake:
            self.mistakes.add((mistake,))
            return mistake


def _value_of(pickled: bytes) -> Any:
    value = pickle.loads(pickled)
    if isinstance(value, Error):
        raise value
    return value


def _as_row(value: object) -> pa.RecordBatch:
    return pa.record_batch({"pickled": pa.array([pickle.dumps(value)], pa.binary())})
