"""What runs on the executors. Each task is pickled, so it holds no DataFrame and no session."""

import pickle
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from functools import reduce
from typing import Any

import pyarrow as pa
from pyspark import TaskContext

from onescan.core.arrays import Ints
from onescan.core.errors import Error
from onescan.sources.arrow import columns_to_read, parts_of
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
    """Turns one partition's Arrow batches into blocks."""

    request: Request
    title: str

    def blocks(self, batches: Iterable[pa.RecordBatch]) -> Iterator[Block]:
        partition, names = TaskContext.get().partitionId(), columns_to_read(self.request)
        named = (batch.rename_columns(names) if names else batch for batch in batches)
        for part in parts_of(named, self.request, f"partition {partition} of {self.title}"):
            for block in part():
                numbers = block.row_numbers + partition * _ROWS_A_PARTITION
                yield _PartitionBlock(**vars(replace(block, row_numbers=numbers)))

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
