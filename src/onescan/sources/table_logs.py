"""Refusing the files of Delta, Hudi and Iceberg tables.

Such a table keeps its deleted rows on disk, and only its log tells which rows still count.
"""

import os
import re
from collections.abc import Iterable
from pathlib import Path

from onescan.core.errors import DataError

# A version of the table's metadata, or a snapshot's list of manifests.
_ICEBERG_FILE = re.compile(r"(v\d+|\d{5}(-.+)?)(\.gz)?\.metadata\.json(\.gz)?|snap-\d+-.+\.avro")
_HUDI_PARTITION = ".hoodie_partition_metadata"
_READERS = {
    "a Delta": "polars.scan_delta({!r})",
    "a Hudi": "pyarrow.Table.from_batches(hudi.HudiTable({!r}).read())",
    "an Iceberg": "catalog.load_table(NAME).scan().to_arrow() from pyiceberg",
}


def refuse_logged_tables(files: Iterable[str]) -> None:
    """Raise if a folder above any of these absolute paths is such a table."""
    folders: set[str] = set()
    for path in files:
        while (path := os.path.dirname(path)) not in folders:  # noqa: PTH120 (Path is slow)
            folders.add(path)
    for folder in sorted(folders):
        if kind := _kind_of_table(folder):
            raise DataError(
                f"{folder} is {kind} table, whose files may hold rows that were deleted. "
                f"In Python, give onescan {_READERS[kind].format(folder)} or a Spark DataFrame. "
                "For the command line, write that to a Parquet file outside the table."
            )


def _kind_of_table(folder: str) -> str | None:
    def has(name: str) -> bool:
        return os.access(f"{folder}{os.sep}{name}", os.F_OK)

    if has("_delta_log"):
        return "a Delta"
    if has(".hoodie") or has(_HUDI_PARTITION):
        return "a Hudi"
    if has("metadata") and any(
        _ICEBERG_FILE.fullmatch(file.name) for file in Path(folder, "metadata").glob("*")
    ):
        return "an Iceberg"
    return None
