"""The driver's side of a reduction: the merge tree, and watching, stopping and explaining a job."""

import contextlib
import math
import re
import secrets
import sys
import threading
import warnings
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, wait
from functools import partial
from operator import itemgetter
from typing import Any

from py4j.protocol import Py4JError  # type: ignore[import-untyped]
from pyspark import InheritableThread
from pyspark.errors import PySparkException

from onescan.core import progress
from onescan.core.errors import DataError, Error
from onescan.core.passwords import without_passwords
from onescan.sources.spark.tasks import PICKLES, Reduction

# The most results that one task merges, and so the most that reach the driver.
FAN_IN = 16
_SECONDS_BETWEEN_LOOKS = 0.1
_SECONDS_TO_CANCEL = 0.8
_WRONG_PYTHON = re.compile(r"No module named '[\w.]+'|PYTHON_VERSION_MISMATCH|Cannot run program")


def map_in_arrow(frame: Any, task: Callable[[Any], Iterator[Any]], types: object) -> Any:
    with warnings.catch_warnings():
        # No batch passes through pandas.
        warnings.filterwarnings("ignore", "PySpark does not yet fully support pandas")
        return frame.mapInArrow(task, types)


def reduced(frame: Any, reduction: Reduction) -> Any:
    """The merged digests of all the frame's partitions, or an error."""
    title = reduction.reader.title
    with explained(title), progress.task(f"Reading {title}") as advance:
        shown = 0

        def look() -> None:
            nonlocal shown
            for mistake in reduction.mistakes.value:
                raise mistake
            rows = reduction.rows.value
            advance(rows - shown)
            shown = rows

        digests = map_in_arrow(frame, reduction.digested, PICKLES)
        pickles = _watched(frame.sparkSession, partial(_tops, digests, reduction), look)
    return reduction.total(pickles)


def _tops(digests: Any, reduction: Reduction) -> list[bytes]:
    """Merge neighbouring partitions' results, level by level, until few are left."""
    level = digests.rdd
    while (count := level.getNumPartitions()) > FAN_IN:
        level = (
            level.mapPartitionsWithIndex(_numbered)
            .partitionBy(math.ceil(count / FAN_IN), lambda number: number // FAN_IN)
            .mapPartitions(partial(_merged_in_order, reduction))
        )
    return [row[0] for row in level.collect()]


def _numbered(partition: int, rows: Iterable[tuple[bytes]]) -> list[tuple[int, bytes]]:
    return [(partition, row[0]) for row in rows]


def _merged_in_order(
    reduction: Reduction, numbered: Iterable[tuple[int, bytes]]
) -> list[tuple[bytes]]:
    # A shuffle delivers in any order, and the last bits of a sum depend on it.
    return [(reduction.merged(pickled for _, pickled in sorted(numbered, key=itemgetter(0))),)]


def _watched(
    session: Any, work: Callable[[], list[bytes]], look: Callable[[], None]
) -> list[bytes]:
    """Run Spark jobs on another thread, and cancel them if `look` raises or Ctrl-C is pressed."""
    context, tag = session.sparkContext, f"onescan-{secrets.token_hex(8)}"
    outcome: Future[list[bytes]] = Future()

    def run() -> None:
        try:
            context.addJobTag(tag)
            outcome.set_result(work())
        except BaseException as error:
            outcome.set_exception(error)

    def cancel() -> None:
        # A job that is still being planned cannot be cancelled until it starts.
        while not outcome.done():
            context.cancelJobsWithTag(tag)
            wait([outcome], _SECONDS_BETWEEN_LOOKS)

    InheritableThread(run, session=session, daemon=True).start()
    try:
        while not wait([outcome], _SECONDS_BETWEEN_LOOKS).done:
            look()
    except BaseException:
        threading.Thread(target=cancel, daemon=True).start()
        wait([outcome], _SECONDS_TO_CANCEL)
        raise
    return outcome.result()


@contextlib.contextmanager
def explained(title: str) -> Iterator[None]:
    """Turn Spark's pages of stack traces into a line."""
    try:
        yield
    except (Py4JError, PySparkException, ConnectionError) as error:
        text = str(getattr(error, "java_exception", None) or error)
        if wrong := _WRONG_PYTHON.search(text):
            raise Error(
                f"Spark's executors cannot run onescan ({wrong[0]}). Install it on every worker, "
                "and before the session starts set PYSPARK_PYTHON to that Python. On one machine, "
                f"that is {sys.executable}."
            ) from None
        # Spark's own text may quote the URL of a database that the frame reads.
        cause = without_passwords(_cause(text))
        raise DataError(f"Spark could not read all of {title}: {cause}.") from None


def _cause(text: str) -> str:
    """The last line of a Python traceback in the text, or else Spark's own first line."""
    raised = re.findall(r"^  File .*\n(?:  .*\n)*(\S.*)", text, re.MULTILINE)
    line = raised[-1] if raised else text.strip().partition("\n")[0]
    return str(line).rpartition("most recent failure: ")[2][:400].rstrip(". ")
